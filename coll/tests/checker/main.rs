//! The checker rejects wrong schedules, and accepts every registered algorithm.

mod hierarchy;
mod mutants;
mod overlay;
mod registry;
