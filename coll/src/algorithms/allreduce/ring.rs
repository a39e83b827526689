//! A reduce-scatter round a ring, then an allgather round it: the fewest bytes, and only to one neighbour.
//!
//! 2 (P − 1) rounds. A rank sends under 2 n bytes. No scratch. Reorders.

use crate::algorithms::{Algorithm, Group, Shares, allgather, evenly, reduce_scatter, vectors};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("ring", |builder, call| {
    let (input, output) = vectors(builder, call.team.size());
    allreduce(builder, call.team, input, output);
})
.linear()
.reorders()
.writes(Count::One, Count::Zero);

/// Reduces the members' `input`, which needs a block or more for each, into everybody's `output`.
pub fn allreduce(builder: &mut Builder, group: Group, input: Span, output: Span) {
    let (input, output) = (evenly(input, group.size()), evenly(output, group.size()));
    let own = output.of(group.index());
    reduce_scatter::ring::reduce_scatter(builder, group, &input, &output, own);
    builder.end_round();
    allgather::ring::allgather(builder, group, own, &output);
}
