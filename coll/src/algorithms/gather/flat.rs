//! Everybody sends its block to the root, which places each as it arrives. Takes any counts and displacements.
//!
//! 1 round. The root reads (P − 1) b bytes. No scratch.

use crate::algorithms::{Algorithm, Group, Shares};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("flat", |builder, call| {
    let (_, output) = call.blocks(builder);
    gather(builder, call.team, call.shape.root, call.own_input(builder), &output);
})
.linear()
.writes(Count::One, Count::Zero);

/// Collects the members' `own` in `shares` at the member `root`.
pub fn gather(builder: &mut Builder, group: Group, root: u32, own: Span, shares: &impl Shares) {
    if group.index() != root {
        return builder.send(own, [group.rank(root)]);
    }
    builder.copy(own, shares.of(root));
    group.others().for_each(|member| builder.receive(group.rank(member), shares.of(member)));
}
