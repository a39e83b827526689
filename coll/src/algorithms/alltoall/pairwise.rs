//! Ranks swap blocks with one partner at a time, so no link carries two messages at once. Takes any counts and
//! displacements.
//!
//! P − 1 rounds. A rank sends (P − 1) b bytes. No scratch, even in place.

use super::{partners, prepare};
use crate::algorithms::{Algorithm, Group, Shares};
use crate::schedule::{Builder, Count};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("pairwise", |builder, call| {
    let (input, output) = prepare(builder, call);
    alltoall(builder, call.team, &input, &output);
})
.linear()
.writes(Count::EachMate, Count::Zero);

/// Sends each member its share of `input`, and stores what it sends in its share of `output`.
pub fn alltoall(builder: &mut Builder, group: Group, input: &impl Shares, output: &impl Shares) {
    builder.copy(input.of(group.index()), output.of(group.index()));
    for (turn, partner) in partners(group).enumerate() {
        if turn > 0 {
            builder.end_round();
        }
        builder.send(input.of(partner), [group.rank(partner)]);
        builder.receive(group.rank(partner), output.of(partner));
    }
}
