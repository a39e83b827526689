//! The data goes down the tree piece by piece, so all tiers work at once, and each byte enters each node once. With
//! several leaders, each takes one part of the data down a tree of its own.
//!
//! 1 round. A leader sends its part to each child elsewhere, and publishes it once for its node. No scratch.

use super::branch::Branch;
use super::{leader, leader_count};
use crate::algorithms::{Algorithm, Call, Takes, vectors};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ONE_LEADER: Algorithm =
    Algorithm::new("hierarchical", |builder, call| bcast(builder, call, 1))
        .takes(Takes::Tree)
        .writes(Count::Zero, Count::One)
        .hierarchical();

pub(in crate::algorithms) const SEVERAL_LEADERS: Algorithm =
    Algorithm::new("hierarchical-leaders", |builder, call| bcast(builder, call, leader_count(call.placement)))
        .takes(Takes::Tree)
        .writes(Count::Zero, Count::Few)
        .hierarchical();

fn bcast(builder: &mut Builder, call: &Call, parts: u32) {
    let ((_, data), root) = (vectors(builder, parts), call.shape.root);
    for part in 0..parts {
        // The root hands the part to its leader, and then needs it from nobody.
        let head = leader(call.placement, root, part);
        let branch = Branch::of_team(call, head);
        builder.under_topic(part, |builder| {
            if !call.is_root() {
                builder.receive(branch.parent.unwrap_or(root), data.block(part));
            }
            let handed = call.is_root().then_some(head);
            builder.send(data.block(part), handed.into_iter().chain(branch.child_ranks()).filter(|&rank| rank != root));
        });
    }
}

/// Spreads `data` from the tree's root, in the open round.
pub(super) fn descend(builder: &mut Builder, branch: &Branch, topic: u32, data: Span) {
    builder.under_topic(topic, |builder| {
        if let Some(parent) = branch.parent {
            builder.receive(parent, data);
        }
        builder.send(data, branch.child_ranks());
    });
}
