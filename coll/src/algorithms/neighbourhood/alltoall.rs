//! Every block goes straight along its edge, all at once. Takes any counts and displacements.
//!
//! 1 round. A rank sends d b bytes. No scratch.

use super::{along_edges, neighbours};
use crate::algorithms::Algorithm;
use crate::placement::Neighbours;
use crate::schedule::{Builder, Count};
use crate::shape::Rank;

pub(in crate::algorithms) const ALGORITHM: Algorithm =
    along_edges("flat", |builder, call| alltoall(builder, call.rank, neighbours(call)))
        .writes(Count::EachMate, Count::Zero);

/// Sends each destination its block of the input, and stores what each source sends in its block of the output.
pub fn alltoall(builder: &mut Builder, rank: Rank, neighbours: &Neighbours) {
    let input = builder.input(0..neighbours.destinations.len() as u32);
    let output = builder.output(0..neighbours.sources.len() as u32);
    for (block, destination) in neighbours.outgoing().filter(|edge| edge.1 != rank) {
        builder.send(input.block(block), [destination]);
    }
    for (sent, received) in neighbours.loops(rank) {
        builder.copy(input.block(sent), output.block(received));
    }
    for (block, source) in neighbours.incoming().filter(|edge| edge.1 != rank) {
        builder.receive(source, output.block(block));
    }
}
