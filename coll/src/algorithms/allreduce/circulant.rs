//! Träff's allreduce: the circulant reduce-scatter, then the circulant allgather. A ring's bytes in a tree's rounds.
//!
//! 2 log P rounds at any P. A rank sends under 2 n bytes. No scratch. Reorders.

use crate::algorithms::{Algorithm, Group, Shares, allgather, evenly, reduce_scatter, vectors};
use crate::schedule::{Builder, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("circulant", |builder, call| {
    let (input, output) = vectors(builder, call.team.size());
    allreduce(builder, call.team, input, output);
})
.reorders();

/// Reduces the members' `input`, which needs a block or more for each, into everybody's `output`.
pub fn allreduce(builder: &mut Builder, group: Group, input: Span, output: Span) {
    let (input, output) = (evenly(input, group.size()), evenly(output, group.size()));
    let own = output.of(group.index());
    reduce_scatter::circulant::reduce_scatter(builder, group, &input, &output, own);
    builder.end_round();
    allgather::circulant::allgather(builder, group, own, &output);
}
