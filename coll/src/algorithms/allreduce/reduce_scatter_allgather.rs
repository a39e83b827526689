//! Rabenseifner's allreduce: recursive halving leaves each rank a finished part, and the same exchanges in reverse
//! collect the parts. See `butterfly.rs` for odd numbers of ranks.
//!
//! 2 log P rounds at any P. A rank sends under 2 n bytes, or up to twice that if it plays a ghost, for which it needs n
//! of scratch.

use crate::algorithms::butterfly::{Butterfly, ghost_vectors};
use crate::algorithms::{Algorithm, Group, vectors};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("reduce-scatter-allgather", |builder, call| {
    let (input, output) = vectors(builder, call.team.size().next_power_of_two());
    allreduce(builder, call.team, input, output);
})
.scratch(|_, placement| ghost_vectors(placement) * u64::from(placement.size().next_power_of_two()))
.writes(Count::Logarithm, Count::Logarithm);

/// Reduces the members' `input`, which should have a block or more for each, into everybody's `output`.
pub fn allreduce(builder: &mut Builder, group: Group, input: Span, output: Span) {
    let (butterfly, me) = (Butterfly::new(group), group.index());
    butterfly.reduce(builder, input, output, true);

    let half = butterfly.width / 2;
    let ghost = butterfly.is_ghost(me ^ half).then_some(me ^ half);
    for stride in (0..butterfly.width.ilog2()).rev().map(|level| 1 << level) {
        if stride == half && ghost.is_some() {
            continue;
        }
        builder.end_round();
        let share =
            |role| Some(output.slice(butterfly.share(role, 2 * stride, output.blocks))).filter(|span| span.blocks > 0);
        // A ghost would hold just what its player does. So it needs nothing, and one message serves both their
        // partners.
        let partners =
            [me].into_iter().chain(ghost).map(|role| role ^ stride).filter(|&role| !butterfly.is_ghost(role));
        builder.under_topic(stride.ilog2(), |builder| {
            if let Some(ours) = share(me) {
                builder.send(ours, partners.map(|role| group.rank(role)));
            }
            if let Some(theirs) = share(me ^ stride) {
                builder.receive(group.rank(butterfly.player(me ^ stride)), theirs);
            }
        });
    }
}
