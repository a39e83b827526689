//! Träff's reduce-scatter on a circulant graph. A rank looks after the blocks of the next s ranks, at first all P. Each
//! round it halves s, rounding up, and hands the far blocks to the rank s ahead, for which they are the nearest.
//! It is from "Optimal, Non-pipelined Reduce-scatter and Allreduce Algorithms" (2024).
//!
//! log P rounds at any P. A rank sends (P − 1) b bytes. Scratch: P b. Reorders.

use super::into_output;
use crate::algorithms::{Algorithm, Group, Shares};
use crate::schedule::{Builder, Span, Tree};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("circulant", |builder, call| {
    let (input, _) = call.blocks(builder);
    let work = builder.scratch([input]);
    let pattern = |builder: &mut Builder, own| reduce_scatter(builder, call.team, &input, &work, own);
    into_output(builder, call, |_| work.block(call.rank), pattern);
})
.reorders()
.scratch(|_, placement| placement.size().into());

/// Reduces each member's share of `input` into that member's `own`. Partial results go to `work`, which may be `input`.
pub fn reduce_scatter(builder: &mut Builder, group: Group, input: &impl Shares, work: &impl Shares, own: Span) {
    let (me, mut held, mut partial): (_, _, &dyn Shares) = (group.index(), group.size(), input);
    if held == 1 {
        builder.copy(input.of(me), own);
    }
    while held > 1 {
        if held < group.size() {
            builder.end_round();
        }
        let kept = held.div_ceil(2);
        for run in group.unwrap(me + kept..me + held) {
            builder.send(partial.of_all(run), [group.rank(me + kept)]);
        }
        for run in group.unwrap(me..me + held - kept) {
            let sum = Tree::peer(group.rank(group.behind(kept))).join(Tree::local(partial.of_all(run.clone())));
            builder.reduce(sum, if kept == 1 { own } else { work.of_all(run) });
        }
        // Of an odd number of blocks, the middle one sits the round out.
        if held % 2 == 1 {
            builder.copy(partial.of(group.ahead(kept - 1)), work.of(group.ahead(kept - 1)));
        }
        (held, partial) = (kept, work);
    }
}
