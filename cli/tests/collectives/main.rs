//! Collectives on real processes.

mod arguments;
mod check;
mod concurrency;
#[path = "../../../selftest/tests/support/counting.rs"]
mod counting;
mod footprint;
mod fork;
mod neighbourhood;
mod operators;
mod rdma;
mod resources;
mod settings;
mod strides;
#[path = "../support/mod.rs"]
mod support;
mod teams;
mod ways;

use crate::support::Internal;
use allhands::Team;
use allhands_selftest::Case;

/// Runs one of the exerciser's cases, which compares every byte with its reference.
#[track_caller]
fn pass(team: &Team, case: &Case) {
    allhands_selftest::run_case(std::slice::from_ref(team.engine_team()), case)
        .unwrap_or_else(|failure| panic!("{failure}"));
}
