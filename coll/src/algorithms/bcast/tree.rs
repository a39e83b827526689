//! The data goes down a tree. *Eager*, a rank forwards it once it has it all; *pipelined*, piece by piece as it comes.
//!
//! The tree's depth in hops: 2 rounds on a rank if eager, 1 if pipelined. A rank sends n bytes to each child. No
//! scratch.

use crate::algorithms::{Algorithm, Group, Takes, Topology};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const EAGER: Algorithm = Algorithm::new("tree-eager", |builder, call| {
    eager(builder, call.team, call.shape.root, call.parameter.topology(), builder.output(0..1));
})
.takes(Takes::Tree)
.writes(Count::Zero, Count::One);

pub(in crate::algorithms) const PIPELINED: Algorithm = Algorithm::new("tree-pipelined", |builder, call| {
    pipelined(builder, call.team, call.shape.root, call.parameter.topology(), builder.output(0..1));
})
.takes(Takes::Tree)
.writes(Count::Zero, Count::One);

/// Spreads `data` from the member `root`, forwarding it in the round after it came.
pub fn eager(builder: &mut Builder, group: Group, root: u32, topology: Topology, data: Span) {
    let vertex = topology.vertex(group, root);
    builder.under_topic(0, |builder| {
        if let Some(parent) = vertex.parent {
            builder.receive(group.rank(parent), data);
            builder.end_round();
        }
        builder.send(data, vertex.child_ranks(group));
    });
}

/// Spreads `data` from the member `root`, all in the open round.
pub fn pipelined(builder: &mut Builder, group: Group, root: u32, topology: Topology, data: Span) {
    let vertex = topology.vertex(group, root);
    builder.under_topic(0, |builder| {
        if let Some(parent) = vertex.parent {
            builder.receive(group.rank(parent), data);
        }
        builder.send(data, vertex.child_ranks(group));
    });
}
