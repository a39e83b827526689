//! What every `Network` must do, and what is particular to each.
//!
//! `TEST_NETWORKS=verbs,ofi:verbs` runs the `conformance` tests on other networks than the default ones.

mod budget;
mod choice;
mod conformance;
mod harness;
#[path = "../../../stand-ins/fabric/host.rs"]
mod host;
mod loans;
mod mlx5;
mod processes;
mod providers;
mod rails;
mod simulated;
#[path = "../../../stand-ins/harness.rs"]
mod stand_in;
mod verbs;
mod verbs_rig;
