//! Signals go up to each node's leader, the leaders disseminate, and signals come down again.
//!
//! log_k N rounds on the network, no scratch.

use super::branch::Branch;
use super::{leaders, own_leader};
use crate::algorithms::barrier::dissemination;
use crate::algorithms::{Algorithm, Call, Takes};
use crate::schedule::{Builder, Count};

pub(in crate::algorithms) const ALGORITHM: Algorithm =
    Algorithm::new("hierarchical", barrier).takes(Takes::Radix).writes(Count::One, Count::One).hierarchical();

fn barrier(builder: &mut Builder, call: &Call) {
    let branch = Branch::of_node(call, own_leader(call));
    branch.child_ranks().for_each(|child| builder.await_signal(child));
    builder.end_round();
    if let Some(parent) = branch.parent {
        builder.signal([parent]);
        builder.under_topic(0, |builder| builder.await_signal(parent));
    }
    if let Some(leaders) = leaders(call) {
        dissemination::barrier(builder, leaders, call.parameter.radix());
    }
    builder.end_round();
    builder.under_topic(0, |builder| builder.signal(branch.child_ranks()));
}
