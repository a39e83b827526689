//! Bruck's dissemination: a rank holds the blocks of the next s ranks, and doubles s each round by taking those of the
//! rank s ahead. Blocks land in their final places, so a run that goes round the end travels as two messages and no
//! rotation follows.
//!
//! log P rounds at any P. A rank sends (P − 1) b bytes. No scratch, but an allgatherv packs the blocks in P b.

use super::packed;
use crate::algorithms::group::strides;
use crate::algorithms::{Algorithm, Group, Shares};
use crate::schedule::{Builder, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("bruck", |builder, call| {
    allgather(builder, call.team, call.own_input(builder), &call.blocks(builder).1);
});

pub(in crate::algorithms) const VECTOR: Algorithm =
    Algorithm::new("bruck", |builder, call| packed(builder, call, allgather))
        .linear()
        .scratch(|_, placement| placement.size().into());

/// Collects the members' `own` in everybody's `shares`.
pub fn allgather(builder: &mut Builder, group: Group, own: Span, shares: &impl Shares) {
    let doubling = strides(group.size(), 2).map(|held| group.size().min(2 * held));
    disseminate(builder, group, own, shares, doubling);
}

/// A round for each of `counts`, after which a rank holds that many shares. A count may at most double the one before.
pub(super) fn disseminate(
    builder: &mut Builder,
    group: Group,
    own: Span,
    shares: &impl Shares,
    counts: impl Iterator<Item = u32>,
) {
    let (me, mut held) = (group.index(), 1);
    builder.copy(own, shares.of(me));
    for count in counts {
        if held > 1 {
            builder.end_round();
        }
        for run in group.unwrap(me..me + count - held) {
            builder.send(if held == 1 { own } else { shares.of_all(run) }, [group.rank(group.behind(held))]);
        }
        for run in group.unwrap(me + held..me + count) {
            builder.receive(group.rank(me + held), shares.of_all(run));
        }
        held = count;
    }
}
