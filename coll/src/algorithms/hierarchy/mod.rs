//! Collectives composed over the tiers of a machine: L3 cache, package, node and network.
//!
//! Most follow one tree, [`branch::Branch`], which is a tree between the nodes, with one between the packages of each
//! node, and so on down; a tier with one member adds nothing to it. The others go up that tree to each node's leader,
//! run an ordinary pattern between the leaders, and come down again. Nodes may be uneven and ranks in any order.
//!
//! Where several tiers share a round, every rank lists its steps in one common order, and a message has the same lag
//! at both ends. The team can then always do the next piece in that order, so nothing deadlocks.
//!
//! In the costs, N is the number of nodes and m that of the ranks on one.

pub(super) mod allgather;
pub(super) mod allreduce;
pub(super) mod barrier;
pub(super) mod bcast;
pub(super) mod gather;
pub(super) mod reduce;
pub(super) mod reduce_scatter;
pub(super) mod relay;
pub(super) mod scatter;
pub(super) mod split;

mod branch;
mod districts;
mod packing;
mod partial;

pub(crate) use branch::NODE_RADIX;
pub(crate) use districts::district_count;
pub(crate) use split::{host_count, package_size, stretch};

use super::{Call, Group};
use crate::placement::{Hierarchy, Placement, Tier};
use crate::shape::{Collective, Order, Rank, Shape};

/// The most ranks of a node that share the leader's work. A few cores fill a NIC, and each leader adds steps to all.
const MOST_LEADERS: u32 = 4;

/// By how many pieces results coming down trail the operands going up, so that neither waits for the other's turn.
const RETURN_LAG: u32 = 4;

/// The tiers that a call's trees follow.
fn tiers<'a>(call: &Call<'a>) -> &'a Hierarchy {
    let has_blocks = !call.shape.collective.is_elementwise() && call.shape.collective != Collective::Barrier;
    if has_blocks { call.placement.hierarchy_for_blocks() } else { call.placement.hierarchy() }
}

/// Into how many parts a vector is split, each with its own leader on every node that has enough ranks.
pub(crate) fn leader_count(placement: &Placement) -> u32 {
    placement.hierarchy().node_sizes().1.min(MOST_LEADERS)
}

/// The leader of part `part` on the node of `first`, who leads part 0. They are spread over its caches and packages.
fn leader(placement: &Placement, first: Rank, part: u32) -> Rank {
    let hierarchy = placement.hierarchy();
    let node = hierarchy.domain(Tier::Node, first);
    let size = node.end - node.start;
    let offset = hierarchy.position(first) - node.start + part * (size / leader_count(placement)).max(1);
    hierarchy.rank(node.start + offset % size)
}

/// The lowest rank of this rank's node.
fn own_leader(call: &Call) -> Rank {
    call.placement.node_mates(call.rank)[0]
}

/// The lowest ranks of all nodes, if this rank is one of them.
fn leaders<'a>(call: &Call<'a>) -> Option<Group<'a>> {
    let node = call.placement.seat(call.rank).node;
    (own_leader(call) == call.rank).then(|| Group::list(call.placement.hierarchy().leaders(), node))
}

/// Whether a node may be reduced to one vector: in the fixed order, only if the nodes are the leaves of a summation
/// tree that completes the team's.
fn nodes_reduce_whole(shape: &Shape, placement: &Placement) -> Result<(), String> {
    let (nodes, size) = (placement.nodes(), placement.hierarchy().node_sizes().1);
    let is_subtree =
        |(mates, node): (&Vec<Rank>, u32)| mates[0] == node * size && mates[mates.len() - 1] < (node + 1) * size;
    if shape.order == Order::Any || nodes.len() == 1 || size.is_power_of_two() && nodes.iter().zip(0..).all(is_subtree)
    {
        return Ok(());
    }
    Err("in the fixed order it needs nodes of 2^k consecutive ranks; allow any order (ALLHANDS_ORDER=any, for \
         commutative operators) or choose the algorithm \"hierarchical\""
        .into())
}
