//! Blocks go up the tree, a whole subtree's in one message, so each node sends one.
//!
//! 2 rounds on a rank. A rank with children needs scratch for its subtree's blocks; the root only for those that do not
//! arrive in rank order.

use super::branch::Branch;
use super::packing::{Packed, own_position};
use crate::algorithms::{Algorithm, Call, Takes};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("hierarchical", gather)
    .takes(Takes::Radix)
    .scratch(|_, placement| placement.size().into())
    .writes(Count::One, Count::Zero)
    .hierarchical();

fn gather(builder: &mut Builder, call: &Call) {
    let (branch, (input, output)) = (Branch::of_team(call, call.shape.root), call.blocks(builder));
    if !call.is_root() {
        return pass_up(builder, call, &branch, input);
    }
    builder.copy(call.own_input(builder), call.own_output(builder));
    let mut arrivals = Vec::new();
    for child in branch.children.iter().rev() {
        let packed = Packed::view(builder, call, output, child.subtree.clone());
        builder.receive(child.rank, packed.span);
        arrivals.push(packed);
    }
    builder.end_round();
    arrivals.into_iter().for_each(|packed| packed.unpack(builder, call, output));
}

/// Puts this rank's block and those from below it in `into`.
pub(super) fn collect(builder: &mut Builder, call: &Call, branch: &Branch, into: Packed) {
    builder.copy(call.own_input(builder), into.of(own_position(call)));
    branch.children.iter().rev().for_each(|child| builder.receive(child.rank, into.of(child.subtree.clone())));
}

/// The part of every rank but the tree's root. Block `r` of `sizes` is as long as rank `r`'s.
pub(super) fn pass_up(builder: &mut Builder, call: &Call, branch: &Branch, sizes: Span) {
    if branch.children.is_empty() {
        return builder.send(call.own_input(builder), branch.parent);
    }
    let staged = Packed::scratch(builder, call, sizes, branch.subtree.clone());
    collect(builder, call, branch, staged);
    builder.end_round();
    builder.send(staged.span, branch.parent);
}
