//! Every block goes straight to its owner, all at once. Takes any counts and displacements.
//!
//! 1 round. A rank sends (P − 1) b bytes. No scratch, even in place.

use super::{partners, prepare};
use crate::algorithms::{Algorithm, Group, Shares};
use crate::schedule::{Builder, Count};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("flat", |builder, call| {
    let (input, output) = prepare(builder, call);
    alltoall(builder, call.team, &input, &output);
})
.linear()
.writes(Count::EachMate, Count::Zero);

/// Sends each member its share of `input`, and stores what it sends in its share of `output`.
pub fn alltoall(builder: &mut Builder, group: Group, input: &impl Shares, output: &impl Shares) {
    partners(group).for_each(|partner| builder.send(input.of(partner), [group.rank(partner)]));
    builder.copy(input.of(group.index()), output.of(group.index()));
    partners(group).for_each(|partner| builder.receive(group.rank(partner), output.of(partner)));
}
