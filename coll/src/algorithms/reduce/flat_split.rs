//! Each rank reduces its own part straight from the others' messages, and passes it to the root as it goes.
//!
//! 1 round of two pipelined hops. A rank sends n bytes and the root reads under 2 n. Scratch: n / P.

use crate::algorithms::{Algorithm, Group, Shares, evenly, gather, reduce_scatter, vectors};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("flat-split", |builder, call| {
    let (input, output) = vectors(builder, call.team.size());
    reduce(builder, call.team, call.shape.root, input, output);
})
.linear()
.scratch(|_, _| 1)
.writes(Count::EachMate, Count::One);

/// Reduces the members' `input`, which needs a block or more for each, into `output` at the member `root`.
pub fn reduce(builder: &mut Builder, group: Group, root: u32, input: Span, output: Span) {
    let (me, input, output) = (group.index(), evenly(input, group.size()), evenly(output, group.size()));
    // Reducing straight into the message would wait for the lane, and the lane for a peer doing the same.
    let own = if me == root { output.of(me) } else { builder.scratch([input.of(me)]) };
    reduce_scatter::flat::reduce_scatter(builder, group, &input, own);
    builder.under_topic(0, |builder| gather::flat::gather(builder, group, root, own, &output));
}
