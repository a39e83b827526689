//! Signals go up a tree and come down again: the fewest messages, 2 (P − 1).
//!
//! Twice the tree's depth in hops, at most 4 rounds on a rank. No scratch.

use crate::algorithms::{Algorithm, Group, Takes, Topology};
use crate::schedule::{Builder, Count};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("tree", |builder, call| {
    fan_in(builder, call.team, 0, call.parameter.topology());
    builder.end_round();
    fan_out(builder, call.team, 0, call.parameter.topology());
})
.takes(Takes::Tree)
.writes(Count::One, Count::One);

/// The member `root` waits until every member has come.
pub fn fan_in(builder: &mut Builder, group: Group, root: u32, topology: Topology) {
    let vertex = topology.vertex(group, root);
    vertex.child_ranks(group).for_each(|child| builder.await_signal(child));
    if let Some(parent) = vertex.parent {
        builder.end_round();
        builder.signal([group.rank(parent)]);
    }
}

/// Every member waits until the member `root` has come.
pub fn fan_out(builder: &mut Builder, group: Group, root: u32, topology: Topology) {
    let vertex = topology.vertex(group, root);
    builder.under_topic(0, |builder| {
        if let Some(parent) = vertex.parent {
            builder.await_signal(group.rank(parent));
            builder.end_round();
        }
        builder.signal(vertex.child_ranks(group));
    });
}
