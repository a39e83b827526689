//! How many ranks of other nodes an algorithm makes one rank talk to, each of which takes a connection.
//!
//! Choosing cannot afford to build every rank's program, so these are bounds from the counts of the team. They hold for
//! any root, and a test holds each against the programs.

use crate::algorithms::{Parameter, Topology, Variant, district_count, leader_count, stretch};
use crate::placement::Placement;
use crate::shape::{Collective::*, Shape};

/// The most ranks of other nodes that any rank sends to or receives from, in MPI's modes.
pub fn far_peers(variant: Variant, shape: &Shape, placement: &Placement) -> u32 {
    let (members, fewest) = (variant.members(placement), placement.hierarchy().node_sizes().0);
    let (radix, log) = (variant.parameter().radix(), members.next_power_of_two().ilog2());
    let digits = (radix.min(members) - 1).saturating_mul(members.saturating_sub(1).max(1).ilog(radix) + 1);
    let in_tree = match variant.parameter() {
        Parameter::Radix(radix) => neighbours(Topology::Knomial(radix), members),
        parameter => neighbours(parameter.topology(), members),
    };
    let peers = match (shape.collective, variant.name()) {
        (_, "ring") => 2,
        (_, "double-tree") => 6,
        (_, "dissemination") | (Barrier, "hierarchical") => digits.saturating_mul(2),
        (_, "knomial") | (Allgather | Allgatherv, "hierarchical") => digits.saturating_add(radix),
        _ if variant.is_relay() => {
            let districts = district_count(shape.collective, placement);
            let tally = if shape.collective.has_private_counts() { log + 1 } else { 0 };
            ((members - 1) * districts).div_ceil(fewest) + (members - 1).div_ceil(fewest / districts) + tally
        }
        (_, "tree" | "tree-eager" | "tree-pipelined" | "hierarchical") => in_tree,
        (_, "hierarchical-leaders") => in_tree.saturating_mul(leader_count(placement)),
        (_, "hierarchical-split") => 2 * log + stretch(shape, placement).map_or(0, |ranks| ranks.div_ceil(fewest) + 1),
        (_, "bruck" | "circulant" | "recursive-doubling" | "hierarchical-doubling" | "hierarchical-halving") => 2 * log,
        (_, "reduce-scatter-allgather" | "reduce-scatter-gather" | "halving") => 2 * log + 3,
        (_, "scatter-allgather") => 3 * log,
        _ => u32::MAX,
    };
    peers.min(placement.size() - fewest)
}

/// The parent and the children of a member of a tree.
fn neighbours(topology: Topology, members: u32) -> u32 {
    match topology {
        Topology::Flat => members - 1,
        Topology::Chain => 2,
        Topology::Kary(arity) => arity.saturating_add(1),
        Topology::Knomial(radix) => (radix - 1).saturating_mul(members.saturating_sub(1).max(1).ilog(radix) + 1),
    }
}
