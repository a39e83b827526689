//! Alltoall and alltoallv: everybody gets its block from everybody.

pub mod bruck;
pub mod flat;
pub mod pairwise;

use super::tally::{spares_empty_blocks, tally};
use super::{Call, Group};
use crate::schedule::{Builder, Span};

/// The input and the output of an algorithm that sends each block straight to its owner, after a tally if that pays.
fn prepare(builder: &mut Builder, call: &Call) -> (Span, Span) {
    if spares_empty_blocks(call.shape, call.placement) {
        tally(builder, call);
    }
    call.blocks(builder)
}

/// The other members, as in a round-robin tournament: in turn t, those whose indices add up to t meet.
///
/// In place, a block can arrive only once the one in its place has left, so two ranks must turn to each other together.
pub(super) fn partners(group: Group) -> impl Iterator<Item = u32> {
    let (me, size) = (group.index(), group.size());
    (0..size).map(move |turn| (turn + size - me) % size).filter(move |&partner| partner != me)
}
