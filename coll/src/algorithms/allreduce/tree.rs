//! A reduce up a tree, then a pipelined bcast down it: the fewest messages, 2 (P − 1).
//!
//! Twice the tree's depth in hops, 2 rounds on a rank. A rank sends n bytes to its parent and to each child. No
//! scratch. Reorders, unless the tree is flat or k-nomial with k a power of two.

use crate::algorithms::{Algorithm, Group, Takes, Topology, bcast, reduce, vectors};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("tree", |builder, call| {
    let (input, output) = vectors(builder, 1);
    allreduce(builder, call.team, call.parameter.topology(), input, output);
})
.takes(Takes::Tree)
.reorders()
.writes(Count::One, Count::One);

/// Reduces the members' `input` into everybody's `output`.
pub fn allreduce(builder: &mut Builder, group: Group, topology: Topology, input: Span, output: Span) {
    reduce::tree::reduce(builder, group, 0, topology, input, output);
    builder.end_round();
    bcast::tree::pipelined(builder, group, 0, topology, output);
}
