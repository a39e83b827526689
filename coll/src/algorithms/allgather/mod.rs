//! Allgather and allgatherv: everybody gets everybody's block.

pub mod bruck;
pub mod circulant;
pub mod flat;
pub mod knomial;
pub mod ring;

use super::{Call, Group};
use crate::schedule::{Builder, Span, View, Viewed};

/// Up to this many ranks an allgatherv unpacks with a step for each, which keeps a short call on the engine's fast path.
pub(crate) const UNPACKED_ONE_BY_ONE: u32 = 64;

/// An allgatherv by a pattern that sends runs of blocks, which the caller's displacements may have put anywhere: it
/// works in scratch, and a last round unpacks.
fn packed(builder: &mut Builder, call: &Call, pattern: fn(&mut Builder, Group, Span, &Span)) {
    let (_, output) = call.blocks(builder);
    let packed = builder.scratch([output]);
    pattern(builder, call.team, call.own_input(builder), &packed);
    builder.end_round();
    unpack(builder, call, packed, Viewed::Ranks(output.buffer));
}

/// Copies everybody's blocks to their displacements, from the order of their ranks or positions.
pub(super) fn unpack(builder: &mut Builder, call: &Call, packed: Span, order: Viewed) {
    let (view, (_, output)) = (View::run(order, 0, packed.blocks), call.blocks(builder));
    if packed.blocks > UNPACKED_ONE_BY_ONE {
        let blocks = builder.view(view);
        return builder.copy(packed, blocks);
    }
    let ranks = view.blocks(0, packed.blocks, call.placement.hierarchy_for_blocks());
    (0..).zip(ranks).for_each(|(index, rank)| builder.copy(packed.block(index), output.block(rank)));
}
