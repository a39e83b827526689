//! The root sends everybody its block. Takes any counts and displacements.
//!
//! 1 round. The root sends (P − 1) b bytes. No scratch.

use crate::algorithms::{Algorithm, Group, Shares};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("flat", |builder, call| {
    let (input, _) = call.blocks(builder);
    scatter(builder, call.team, call.shape.root, &input, call.own_output(builder));
})
.linear()
.writes(Count::EachMate, Count::Zero);

/// Deals what the member `root` has in `shares` into the members' `own`.
pub fn scatter(builder: &mut Builder, group: Group, root: u32, shares: &impl Shares, own: Span) {
    if group.index() != root {
        return builder.receive(group.rank(root), own);
    }
    // The ranks after the root come first, since roots mostly take turns in that order.
    let members = (1..group.size()).map(|step| (root + step) % group.size());
    members.for_each(|member| builder.send(shares.of(member), [group.rank(member)]));
    builder.copy(shares.of(root), own);
}
