//! Each block starts just past its owner and goes once round the ring, gathering a contribution from every rank.
//!
//! P − 1 rounds. A rank sends (P − 1) b bytes. Scratch: P b. Reorders.

use super::into_output;
use crate::algorithms::{Algorithm, Group, Shares};
use crate::schedule::{Builder, Count, Span, Tree};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("ring", |builder, call| {
    let (input, _) = call.blocks(builder);
    let work = builder.scratch([input]);
    let pattern = |builder: &mut Builder, own| reduce_scatter(builder, call.team, &input, &work, own);
    into_output(builder, call, |_| work.block(call.rank), pattern);
})
.linear()
.reorders()
.scratch(|_, placement| placement.size().into())
.writes(Count::One, Count::Zero);

/// Reduces each member's share of `input` into that member's `own`. Partial results go to `work`, which may be `input`.
pub fn reduce_scatter(builder: &mut Builder, group: Group, input: &impl Shares, work: &impl Shares, own: Span) {
    let (previous, next) = (group.rank(group.behind(1)), group.rank(group.ahead(1)));
    let mut partial = input.of(group.behind(1));
    for distance in 2..=group.size() {
        if distance > 2 {
            builder.end_round();
        }
        builder.send(partial, [next]);
        let owner = group.behind(distance);
        partial = if owner == group.index() { own } else { work.of(owner) };
        builder.reduce(Tree::peer(previous).join(Tree::local(input.of(owner))), partial);
    }
    builder.copy(partial, own);
}
