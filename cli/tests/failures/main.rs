//! Mistakes, stalls and deaths end in the right error, and nothing else does.
//!
//! The full matrices run on the simulated link under a clock of the tests' own. Real processes run samples.

mod bits;
mod calls;
mod campaign;
mod deaths;
mod innocence;
mod mismatches;
mod processes;
mod recording;
mod stage;
mod stalls;
#[path = "../support/mod.rs"]
mod support;
mod surroundings;
