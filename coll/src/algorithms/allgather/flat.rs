//! Everybody publishes its block once, straight to all the others. Takes any counts and displacements.
//!
//! 1 round. A rank reads (P − 1) b bytes. No scratch.

use crate::algorithms::{Algorithm, Group, Shares};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("flat", |builder, call| {
    allgather(builder, call.team, call.own_input(builder), &call.blocks(builder).1);
})
.linear()
.writes(Count::Zero, Count::One);

/// Collects the members' `own` in everybody's `shares`.
pub fn allgather(builder: &mut Builder, group: Group, own: Span, shares: &impl Shares) {
    builder.under_topic(0, |builder| {
        builder.send(own, group.peers());
        builder.copy(own, shares.of(group.index()));
        group.others().for_each(|member| builder.receive(group.rank(member), shares.of(member)));
    });
}
