//! The block goes straight along every edge, and is written once for all destinations in the node. A repeated edge
//! has a message of its own, so that its count is checked like any other.
//!
//! 1 round. A rank receives d b bytes. No scratch.

use super::{along_edges, neighbours};
use crate::algorithms::Algorithm;
use crate::placement::Neighbours;
use crate::schedule::{Builder, Count};
use crate::shape::Rank;
use rustc_hash::FxHashSet;

pub(in crate::algorithms) const ALGORITHM: Algorithm =
    along_edges("flat", |builder, call| allgather(builder, call.rank, neighbours(call))).writes(Count::One, Count::One);

/// Sends the input to every destination, and stores what each source sends in its block of the output.
pub fn allgather(builder: &mut Builder, rank: Rank, neighbours: &Neighbours) {
    let (input, output) = (builder.input(0..1), builder.output(0..neighbours.sources.len() as u32));
    let mut seen = FxHashSet::default();
    let destinations = neighbours.outgoing().map(|edge| edge.1).filter(|&destination| destination != rank);
    let (first, repeated): (Vec<Rank>, Vec<Rank>) = destinations.partition(|&destination| seen.insert(destination));
    builder.under_topic(0, |builder| builder.send(input, first));
    repeated.into_iter().for_each(|destination| builder.send(input, [destination]));
    neighbours.loops(rank).for_each(|(_, received)| builder.copy(input, output.block(received)));
    seen.clear();
    for (block, source) in neighbours.incoming().filter(|edge| edge.1 != rank) {
        match seen.insert(source) {
            true => builder.under_topic(0, |builder| builder.receive(source, output.block(block))),
            false => builder.receive(source, output.block(block)),
        }
    }
}
