//! The collective algorithms: a folder per collective, a file per algorithm. `hierarchy` composes them over the levels
//! of a machine, and `inter` between the two groups of an inter-team.
//!
//! Each file has a *pattern*, a pure function that writes one rank's steps for a [`Group`] and some spans, and an
//! `Algorithm`, which applies the pattern to a whole team and has a line in `registry.rs`. A pattern starts in the
//! builder's open round and leaves its last round open, so whoever composes patterns decides what overlaps.
//!
//! In the costs that head each file, P is the number of ranks, n the bytes of the vector and b those of a block.
//! Logarithms are to base 2 and rounded up. "Reorders" means that a reduction departs from the summation tree.

pub mod allgather;
pub mod allreduce;
pub mod alltoall;
pub mod barrier;
pub mod bcast;
pub mod gather;
pub mod neighbourhood;
pub mod reduce;
pub mod reduce_scatter;
pub mod scan;
pub mod scatter;

mod algorithm;
mod butterfly;
mod group;
mod hierarchy;
mod inter;
mod registry;
mod shares;
mod tally;
#[cfg(test)]
mod tests;
mod topology;
mod variant;

pub use group::Group;
pub(crate) use hierarchy::{NODE_RADIX, district_count, host_count, leader_count, package_size, stretch};
pub use shares::{Shares, evenly};
pub(crate) use tally::spares_empty_blocks;
pub use topology::{Topology, Vertex};
pub use variant::{Parameter, Variant, variants};

use crate::placement::Placement;
use crate::schedule::{Builder, Program, Schedule};
use crate::shape::{Collective::*, Mode, Rank, Shape};
use algorithm::{Algorithm, Call, Takes, vectors};

/// Up to this many ranks of one node, the barrier of [`Mode::All`] is flat.
const FLAT_BARRIER_RANKS: u32 = 16;

/// `rank`'s [`schedule`], wired: what the checker verifies and the engine runs.
pub fn program(variant: Variant, shape: &Shape, placement: &Placement, rank: Rank, in_place: bool) -> Program {
    Program::wire(&schedule(variant, shape, placement, rank, in_place), rank, placement)
}

/// `rank`'s schedule, with the synchronisation that the shape's modes ask for. The variant must
/// [apply](Variant::applies).
pub fn schedule(variant: Variant, shape: &Shape, placement: &Placement, rank: Rank, in_place: bool) -> Schedule {
    let team = Group::range(0..placement.size(), rank);
    let call = Call { shape, placement, team, rank, parameter: variant.parameter() };
    let is_small = placement.nodes().len() == 1 && team.size() <= FLAT_BARRIER_RANKS;
    let synchronise = |builder: &mut Builder| match is_small {
        true => barrier::flat::barrier(builder, team),
        false => barrier::dissemination::barrier(builder, team, 2),
    };
    // Where all data starts or ends at the root, half a barrier does: only the root need hear, or tell.
    let topology = match call.parameter {
        Parameter::Tree(topology) => topology,
        _ if is_small => Topology::Flat,
        _ => Topology::BINOMIAL,
    };

    let mut builder = Builder::new(shape.collective, in_place);
    match shape.collective {
        _ if shape.entry != Mode::All => {}
        Barrier => {}
        Bcast | Scatter | Scatterv if !placement.is_inter() => {
            barrier::tree::fan_in(&mut builder, team, shape.root, topology);
        }
        _ => synchronise(&mut builder),
    }
    builder.end_phase();
    (variant.algorithm().build)(&mut builder, &call);
    builder.end_phase();
    match shape.collective {
        _ if shape.exit != Mode::All => {}
        Barrier => {}
        Reduce | Gather | Gatherv if !placement.is_inter() => {
            barrier::tree::fan_out(&mut builder, team, shape.root, topology);
        }
        _ => synchronise(&mut builder),
    }
    Schedule { writes: variant.algorithm().writes, ..builder.finish() }
}
