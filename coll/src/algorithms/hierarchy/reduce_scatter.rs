//! Reduces each rank's block up and down the tree: a reduce to rank 0, then a scatter.
//!
//! 2 log_k N hops on any placement, but P b bytes on each hop up. Scratch: 2 P b, and in the fixed order at most
//! P b log P more.

use super::branch::Branch;
use super::partial::{ascend, scratch_vectors};
use super::scatter::scatter;
use crate::algorithms::{Algorithm, Call, Takes};
use crate::schedule::{Builder, Count};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("hierarchical", reduce_scatter)
    .takes(Takes::Radix)
    .scratch(|shape, placement| (2 + scratch_vectors(shape, placement)) * u64::from(placement.size()))
    .writes(Count::EachMate, Count::Zero)
    .hierarchical();

fn reduce_scatter(builder: &mut Builder, call: &Call) {
    let (branch, (input, _)) = (Branch::of_team(call, 0), call.blocks(builder));
    let total = ascend(builder, call, &branch, input).map(|operands| {
        let total = builder.scratch([input]);
        builder.reduce(operands, total);
        total
    });
    builder.end_round();
    scatter(builder, call, &branch, total.unwrap_or(input));
}
