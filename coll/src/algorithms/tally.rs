//! The reduction by which ranks learn that their private counts agree: see [`crate::schedule::View`].
//!
//! Each node's leader folds its mates' tallies, the leaders run recursive doubling, and each tells its node. That is
//! about log N + 2 hops, and only the leaders need lanes for it. A tally's operands may be combined in any order.

use super::group::strides;
use super::{Call, Group};
use crate::placement::Placement;
use crate::schedule::{Builder, Span, Tree};
use crate::shape::{Collective, Shape};

/// Up to this many empty messages to other nodes cost a rank less than the tally that would spare them.
const FEW_FAR_RANKS: u32 = 8;

/// Whether an algorithm that sends each block straight to its owner starts with a tally, and then leaves out the empty.
pub(crate) fn spares_empty_blocks(shape: &Shape, placement: &Placement) -> bool {
    shape.collective == Collective::Alltoallv && placement.size() - placement.hierarchy().node_sizes().0 > FEW_FAR_RANKS
}

/// Reduces everybody's tally for everybody, in a phase of its own.
pub(super) fn tally(builder: &mut Builder, call: &Call) {
    let placement = call.placement;
    let mates = Group::list(placement.node_mates(call.rank), placement.index_on_node(call.rank));
    builder.end_phase();
    if mates.index() == 0 {
        builder.reduce(mates.sum(0..mates.size(), Span::TALLY), Span::TALLY);
        builder.end_round();
        between_leaders(builder, Group::list(placement.hierarchy().leaders(), placement.seat(call.rank).node));
        builder.end_round();
        builder.under_topic(0, |builder| builder.send(Span::TALLY, mates.peers()));
    } else {
        builder.send(Span::TALLY, [mates.rank(0)]);
        builder.end_round();
        builder.under_topic(0, |builder| builder.receive(mates.rank(0), Span::TALLY));
    }
    builder.end_phase();
}

/// The leaders beyond a power of two each let one of the others speak for them.
fn between_leaders(builder: &mut Builder, leaders: Group) {
    let (me, width) = (leaders.index(), 1 << leaders.size().ilog2());
    let fold = |builder: &mut Builder, other: u32| {
        builder.reduce(Tree::local(Span::TALLY).join(Tree::peer(leaders.rank(other))), Span::TALLY);
        builder.end_round();
    };
    if me >= width {
        builder.send(Span::TALLY, [leaders.rank(me - width)]);
        builder.end_round();
        return builder.receive(leaders.rank(me - width), Span::TALLY);
    }
    let extra = Some(me + width).filter(|&extra| extra < leaders.size());
    extra.into_iter().for_each(|extra| fold(builder, extra));
    for partner in strides(width, 2).map(|stride| me ^ stride) {
        builder.send(Span::TALLY, [leaders.rank(partner)]);
        fold(builder, partner);
    }
    builder.send(Span::TALLY, extra.map(|extra| leaders.rank(extra)));
}
