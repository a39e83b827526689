//! Rabenseifner's reduce: recursive halving leaves each rank a finished part, and the same edges in reverse bring the
//! parts to the root. See `butterfly.rs` for odd numbers of ranks.
//!
//! 2 log P rounds at any P. At a power of two the root reads under 2 n bytes. Scratch: n off the root, and n for a
//! ghost.

use crate::algorithms::butterfly::{Butterfly, ghost_vectors};
use crate::algorithms::{Algorithm, Group, vectors};
use crate::schedule::{Builder, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("reduce-scatter-gather", |builder, call| {
    let (input, output) = vectors(builder, call.team.size().next_power_of_two());
    reduce(builder, call.team, call.shape.root, input, output);
})
.scratch(|_, placement| (1 + ghost_vectors(placement)) * u64::from(placement.size().next_power_of_two()));

/// Reduces the members' `input`, which should have a block or more for each, into `output` at the member `root`.
pub fn reduce(builder: &mut Builder, group: Group, root: u32, input: Span, output: Span) {
    let (butterfly, me) = (Butterfly::new(group), group.index());
    let work = if me == root { output } else { builder.scratch([input]) };
    butterfly.reduce(builder, input, work, true);

    // Who collects the share of the roles that agree with `role` modulo `roles`: the lowest of them, unless the root.
    let collector = |role: u32, roles: u32| if role % roles == root % roles { root } else { role % roles };
    for stride in (0..butterfly.width.ilog2()).rev().map(|level| 1 << level) {
        let share =
            |role| Some(work.slice(butterfly.share(role, 2 * stride, work.blocks))).filter(|span| span.blocks > 0);
        let partner = collector(me ^ stride, 2 * stride);
        if butterfly.is_ghost(partner) {
            continue;
        }
        builder.end_round();
        if collector(me, stride) != me {
            return share(me).into_iter().for_each(|ours| builder.send(ours, [group.rank(partner)]));
        }
        if let Some(theirs) = share(partner) {
            builder.receive(group.rank(partner), theirs);
        }
    }
}
