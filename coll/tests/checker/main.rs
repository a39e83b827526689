//! The checker rejects wrong schedules, and accepts every registered algorithm.

mod hierarchy;
mod mutants;
mod neighbourhood;
mod overlay;
mod registry;
mod relaying;
