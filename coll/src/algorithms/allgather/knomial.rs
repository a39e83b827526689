//! Recursive k-nomial exchange: each round, k ranks pool the runs of blocks that they hold. The last round may pool
//! fewer, so under half the ranks are left over. Each of those has its neighbour for a proxy, which keeps every run in
//! one piece.
//!
//! log_k P rounds, and up to 2 more if ranks are left over. A rank reads at most P b bytes. No scratch.

use crate::algorithms::group::strides;
use crate::algorithms::shares::{rescale, sharer};
use crate::algorithms::{Algorithm, Group, Shares, Takes};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("knomial", |builder, call| {
    allgather(builder, call.team, call.parameter.radix(), call.own_input(builder), &call.blocks(builder).1);
})
.takes(Takes::Radix)
.writes(Count::One, Count::Logarithm);

/// Collects the members' `own` in everybody's `shares`.
pub fn allgather(builder: &mut Builder, group: Group, radix: u32, own: Span, shares: &impl Shares) {
    let (me, size) = (group.index(), group.size());
    // The exchange has this many roles. Each stands for one member or two, of which the first plays it.
    let roles = size - size % radix.pow(size.ilog(radix));
    let members = |first: u32, count: u32| rescale(first..first + count, roles, size);
    let player = |role: u32| group.rank(members(role, 1).start);
    let role = sharer(me, roles, size);

    if members(role, 1).start != me {
        builder.send(own, [player(role)]);
        builder.end_round();
        return builder.receive(player(role), shares.of_all(0..size));
    }
    builder.copy(own, shares.of(me));
    let extra = members(role, 1).nth(1);
    if let Some(extra) = extra {
        builder.receive(group.rank(extra), shares.of(extra));
    }
    for (round, stride) in (0..).zip(strides(roles, radix)) {
        let run = |role: u32| shares.of_all(members(role - role % stride, stride));
        let width = stride.saturating_mul(radix);
        let first = role - role % width + role % stride;
        let partners = (first..roles).step_by(stride as usize).take(radix as usize).filter(|&other| other != role);
        let sends_own = stride == 1 && extra.is_none();
        if !sends_own {
            builder.end_round();
        }
        builder.under_topic(round, |builder| {
            builder.send(if sends_own { own } else { run(role) }, partners.clone().map(player));
            partners.for_each(|partner| builder.receive(player(partner), run(partner)));
        });
    }
    if let Some(extra) = extra {
        builder.end_round();
        builder.send(shares.of_all(0..size), [group.rank(extra)]);
    }
}
