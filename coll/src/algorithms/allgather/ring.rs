//! Each round, a rank passes the block that it last got to its neighbour. Takes any counts and displacements.
//!
//! P − 1 rounds. A rank sends (P − 1) b bytes. No scratch.

use crate::algorithms::{Algorithm, Group, Shares};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("ring", |builder, call| {
    allgather(builder, call.team, call.own_input(builder), &call.blocks(builder).1);
})
.linear()
.writes(Count::One, Count::Zero);

/// Collects the members' `own` in everybody's `shares`.
pub fn allgather(builder: &mut Builder, group: Group, own: Span, shares: &impl Shares) {
    builder.copy(own, shares.of(group.index()));
    let mut newest = own;
    for distance in 1..group.size() {
        if distance > 1 {
            builder.end_round();
        }
        builder.send(newest, [group.rank(group.ahead(1))]);
        newest = shares.of(group.behind(distance));
        builder.receive(group.rank(group.behind(1)), newest);
    }
}
