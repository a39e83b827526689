//! Partial results go up the tree piece by piece, so all tiers work at once. With several leaders, each reduces one
//! part of the vector up a tree of its own and hands it to the root.
//!
//! 1 round. See `partial.rs` for the messages. Scratch: none in any order, otherwise at most n log P.

use super::branch::Branch;
use super::partial::{ascend, scratch_vectors};
use super::{RETURN_LAG, leader, leader_count};
use crate::algorithms::{Algorithm, Call, Takes, vectors};
use crate::schedule::{Builder, Count};

pub(in crate::algorithms) const ONE_LEADER: Algorithm =
    Algorithm::new("hierarchical", |builder, call| reduce(builder, call, 1))
        .takes(Takes::Tree)
        .scratch(scratch_vectors)
        .writes(Count::One, Count::Zero)
        .hierarchical();

pub(in crate::algorithms) const SEVERAL_LEADERS: Algorithm =
    Algorithm::new("hierarchical-leaders", |builder, call| reduce(builder, call, leader_count(call.placement)))
        .takes(Takes::Tree)
        .scratch(|shape, placement| (1 + scratch_vectors(shape, placement)) * u64::from(leader_count(placement)))
        .writes(Count::Few, Count::One)
        .hierarchical();

fn reduce(builder: &mut Builder, call: &Call, parts: u32) {
    let ((input, output), root) = (vectors(builder, parts), call.shape.root);
    let head = |part| leader(call.placement, root, part);
    let mut finished = Vec::new();
    for part in 0..parts {
        if let Some(total) = ascend(builder, call, &Branch::of_team(call, head(part)), input.block(part)) {
            let into = if call.is_root() { output.block(part) } else { builder.scratch([input.block(part)]) };
            builder.reduce(total, into);
            finished.push(into);
        }
    }
    builder.lag(RETURN_LAG);
    if call.is_root() {
        (0..parts).filter(|&part| head(part) != root).for_each(|part| builder.receive(head(part), output.block(part)));
    } else {
        finished.into_iter().for_each(|total| builder.send(total, [root]));
    }
}
