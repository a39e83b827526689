//! Blocks go down the tree, a whole subtree's in one message, so each node receives one.
//!
//! 2 rounds on a rank. A rank with children needs scratch for its subtree's blocks; the root only for those that do not
//! leave in rank order.

use super::branch::Branch;
use super::packing::{Packed, own_position};
use crate::algorithms::{Algorithm, Call, Takes};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("hierarchical", |builder, call| {
    let (input, output) = call.blocks(builder);
    scatter(builder, call, &Branch::of_team(call, call.shape.root), if call.is_root() { input } else { output });
})
.takes(Takes::Radix)
.scratch(|_, placement| placement.size().into())
.writes(Count::EachMate, Count::Zero)
.hierarchical();

/// Deals out the blocks that the tree's root has in `by_rank`. Elsewhere, `by_rank` only gives the sizes.
pub(super) fn scatter(builder: &mut Builder, call: &Call, branch: &Branch, by_rank: Span) {
    if branch.parent.is_some() {
        return pass_down(builder, call, branch, by_rank);
    }
    let parcels: Vec<_> =
        branch.children.iter().map(|child| Packed::view(builder, call, by_rank, child.subtree.clone())).collect();
    parcels.iter().for_each(|parcel| parcel.pack(builder, call, by_rank));
    builder.end_round();
    branch.child_ranks().zip(parcels).for_each(|(child, parcel)| builder.send(parcel.span, [child]));
    builder.copy(by_rank.block(call.rank), call.own_output(builder));
}

/// Hands out the blocks of this rank's subtree.
fn deal(builder: &mut Builder, call: &Call, branch: &Branch, from: Packed) {
    branch.children.iter().for_each(|child| builder.send(from.of(child.subtree.clone()), [child.rank]));
    builder.copy(from.of(own_position(call)), call.own_output(builder));
}

/// The part of every rank but the tree's root. Block `r` of `sizes` is as long as rank `r`'s.
fn pass_down(builder: &mut Builder, call: &Call, branch: &Branch, sizes: Span) {
    let parent = branch.parent.expect("only the root has no parent");
    if branch.children.is_empty() {
        return builder.receive(parent, call.own_output(builder));
    }
    let staged = Packed::scratch(builder, call, sizes, branch.subtree.clone());
    builder.receive(parent, staged.span);
    builder.end_round();
    deal(builder, call, branch, staged);
}
