//! Every block goes straight to its owner, which reduces from the messages in one pass.
//!
//! 1 round. A rank sends and reads (P − 1) b bytes. Scratch: b in place with a count per rank, otherwise none.

use super::into_output;
use crate::algorithms::{Algorithm, Group, Shares};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("flat", |builder, call| {
    let (input, _) = call.blocks(builder);
    let pattern = |builder: &mut Builder, own| reduce_scatter(builder, call.team, &input, own);
    into_output(builder, call, |builder| builder.scratch([input.block(call.rank)]), pattern);
})
.linear()
.scratch(|shape, _| shape.collective.is_vector().into())
.writes(Count::EachMate, Count::Zero);

/// Reduces each member's share of `input` into that member's `own`.
pub fn reduce_scatter(builder: &mut Builder, group: Group, input: &impl Shares, own: Span) {
    // An owner needs a piece from everybody at once, and a lane may hold only one: all must serve owners in one order.
    group.others().for_each(|owner| builder.send(input.of(owner), [group.rank(owner)]));
    builder.reduce(group.sum(0..group.size(), input.of(group.index())), own);
}
