//! Each rank reduces its own part straight from the others' messages, and publishes it as it goes.
//!
//! 1 round of two pipelined hops. A rank reads under 2 n bytes, and inside a node writes n. No scratch.

use crate::algorithms::{Algorithm, Group, Shares, allgather, evenly, reduce_scatter, vectors};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("flat-split", |builder, call| {
    let (input, output) = vectors(builder, call.team.size());
    allreduce(builder, call.team, input, output);
})
.linear()
.writes(Count::EachMate, Count::One);

/// Reduces the members' `input`, which needs a block or more for each, into everybody's `output`.
pub fn allreduce(builder: &mut Builder, group: Group, input: Span, output: Span) {
    let (input, output) = (evenly(input, group.size()), evenly(output, group.size()));
    let own = output.of(group.index());
    reduce_scatter::flat::reduce_scatter(builder, group, &input, own);
    allgather::flat::allgather(builder, group, own, &output);
}
