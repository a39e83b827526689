//! What each collective means, after the MPI standard. No algorithm shares code with this file.

use super::fault::{Fault, Flaw};
use crate::placement::{Neighbours, Placement};
use crate::schedule::Buffer;
use crate::shape::Collective::*;
use crate::shape::{Rank, Shape};
use std::ops::Range;

/// Blocks are equally long for every choice of counts exactly if they have the same `Size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Size(pub(super) u32, pub(super) u32);

/// Block `block` of the inputs of `ranks`: as it is if that is one rank, and otherwise reduced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Wanted {
    pub(super) ranks: Range<Rank>,
    pub(super) block: u32,
}

/// Whether the summation tree over `left + right` ranks has `left` of them on its left.
pub(super) fn is_fixed_split(left: u32, right: u32) -> bool {
    left.is_power_of_two() && right <= left
}

pub(super) struct Specification<'a> {
    pub(super) shape: Shape,
    pub(super) placement: &'a Placement,
}

impl<'a> Specification<'a> {
    pub(super) fn new(shape: &Shape, placement: &'a Placement) -> Result<Self, Fault> {
        if shape.root >= placement.size() {
            return Err(Fault::new(Flaw::Form, format!("root {} is not among {} ranks", shape.root, placement.size())));
        }
        if placement.is_inter() && matches!(shape.collective, Scan | Exscan | ReduceScatter | ReduceScatterBlock) {
            return Err(Fault::new(Flaw::Form, format!("an inter-team has no {}", shape.collective)));
        }
        if shape.collective.is_neighbourhood() && (0..placement.size()).any(|rank| placement.neighbours(rank).is_none())
        {
            return Err(Fault::new(Flaw::Form, format!("a {} needs every rank's neighbours", shape.collective)));
        }
        Ok(Self { shape: *shape, placement })
    }

    pub(super) fn has_in_place(&self) -> bool {
        let collective = self.shape.collective;
        !self.placement.is_inter() && !matches!(collective, Barrier | Bcast) && !collective.is_neighbourhood()
    }

    fn neighbours(&self, rank: Rank) -> &Neighbours {
        self.placement.neighbours(rank).expect("they have been checked")
    }

    /// The rank, and the block of its input, that fill a block of `rank`'s output in a neighbourhood collective.
    fn origin(&self, rank: Rank, block: u32) -> Option<(Rank, u32)> {
        let Neighbours { sources, coordinates, .. } = self.neighbours(rank);
        let source = (*sources.get(block as usize)?)?;
        let sent = match self.shape.collective {
            NeighborAllgather | NeighborAllgatherv => 0,
            // What comes from below was sent upwards along the same axis, and the other way round.
            _ if coordinates.is_some() => block + 1 - 2 * (block % 2),
            _ => {
                let earlier = sources[..block as usize].iter().filter(|&&other| other == Some(source)).count();
                (0..).zip(&self.neighbours(source).destinations).filter(|edge| *edge.1 == Some(rank)).nth(earlier)?.0
            }
        };
        Some((source, sent))
    }

    /// The ranks with which `rank` exchanges: the whole team, or the other group.
    pub(super) fn partners(&self, rank: Rank) -> Range<Rank> {
        self.placement.groups(rank).map_or(0..self.placement.size(), |(_, other)| other)
    }

    pub(super) fn is_bystander(&self, rank: Rank) -> bool {
        self.shape.collective.is_rooted() && rank != self.shape.root && !self.partners(self.shape.root).contains(&rank)
    }

    /// A bystander is not told the root, so it is given a wrong one wherever its group has one to give.
    pub(super) fn as_seen_by(&self, rank: Rank) -> Shape {
        let own = self.placement.groups(rank).filter(|_| self.is_bystander(rank));
        let wrong = own.and_then(|(own, _)| (rank + 1..own.end).chain(own.start..rank).find(|&r| r != self.shape.root));
        Shape { root: wrong.unwrap_or(self.shape.root), ..self.shape }
    }

    /// How many block numbers `rank`'s buffers have.
    pub(super) fn blocks(&self, rank: Rank, parts: u32) -> u32 {
        match self.shape.collective {
            Barrier => 0,
            collective if collective.is_neighbourhood() => {
                self.input(rank, parts).end.max(self.output(rank, parts).end)
            }
            collective if collective.is_elementwise() => parts,
            _ => self.placement.size(),
        }
    }

    /// The blocks that `rank` brings.
    pub(super) fn input(&self, rank: Rank, parts: u32) -> Range<u32> {
        let (is_root, faces_root) = (rank == self.shape.root, self.partners(self.shape.root).contains(&rank));
        match self.shape.collective {
            Bcast if is_root => 0..parts,
            Reduce if faces_root => 0..parts,
            Allreduce | Scan | Exscan => 0..parts,
            Gather | Gatherv if faces_root => rank..rank + 1,
            Allgather | Allgatherv => rank..rank + 1,
            Scatter | Scatterv if is_root => self.partners(rank),
            Alltoall | Alltoallv | ReduceScatter | ReduceScatterBlock => self.partners(rank),
            NeighborAllgather | NeighborAllgatherv => 0..1,
            NeighborAlltoall | NeighborAlltoallv => 0..self.neighbours(rank).destinations.len() as u32,
            _ => 0..0,
        }
    }

    /// The blocks that `rank` is given.
    pub(super) fn output(&self, rank: Rank, parts: u32) -> Range<u32> {
        let (is_root, faces_root) = (rank == self.shape.root, self.partners(self.shape.root).contains(&rank));
        match self.shape.collective {
            Bcast if faces_root && !is_root => 0..parts,
            Reduce if is_root => 0..parts,
            Allreduce | Scan => 0..parts,
            Exscan if rank > 0 => 0..parts,
            Gather | Gatherv if is_root => self.partners(rank),
            Allgather | Allgatherv | Alltoall | Alltoallv => self.partners(rank),
            Scatter | Scatterv if faces_root => rank..rank + 1,
            ReduceScatter | ReduceScatterBlock => rank..rank + 1,
            collective if collective.is_neighbourhood() => 0..self.neighbours(rank).sources.len() as u32,
            _ => 0..0,
        }
    }

    /// The blocks of its output that `rank` may write.
    pub(super) fn writable(&self, rank: Rank, parts: u32, in_place: bool) -> Range<u32> {
        match self.shape.collective {
            Scatter | Scatterv if in_place && rank == self.shape.root => 0..0,
            _ => self.output(rank, parts),
        }
    }

    /// The blocks of its input that the result of a rank in place may lie over, unless it has its own block's place.
    /// If that is one block, the result covers it exactly.
    pub(super) fn overlaid(&self, rank: Rank) -> Option<Range<u32>> {
        match self.shape.collective {
            ReduceScatterBlock => Some(0..1),
            ReduceScatter => Some(0..rank + 1),
            _ => None,
        }
    }

    /// What a block of `rank`'s output must hold in the end, unless it is a missing neighbour's.
    pub(super) fn wanted(&self, rank: Rank, block: u32) -> Option<Wanted> {
        let (ranks, block) = match self.shape.collective {
            Barrier => unreachable!("a barrier has no output"),
            Bcast | Scatter | Scatterv => (self.shape.root..self.shape.root + 1, block),
            Gather | Gatherv | Allgather | Allgatherv => (block..block + 1, block),
            Alltoall | Alltoallv => (block..block + 1, rank),
            Reduce | Allreduce | ReduceScatter | ReduceScatterBlock => (self.partners(rank), block),
            Scan => (0..rank + 1, block),
            Exscan => (0..rank, block),
            NeighborAllgather | NeighborAllgatherv | NeighborAlltoall | NeighborAlltoallv => {
                self.origin(rank, block).map(|(source, sent)| (source..source + 1, sent))?
            }
        };
        Some(Wanted { ranks, block })
    }

    /// Whether the caller gives displacements, so that neighbouring blocks need not be neighbours in memory.
    pub(super) fn is_displaced(&self) -> bool {
        matches!(self.shape.collective, Gatherv | Scatterv | Allgatherv | Alltoallv)
            || self.shape.collective.is_neighbourhood()
    }

    /// The size of a block of the caller's buffers, if `rank` knows it.
    pub(super) fn size(&self, rank: Rank, buffer: Buffer, block: u32, in_place: impl Fn(Rank) -> bool) -> Option<Size> {
        let is_partner = self.partners(rank).contains(&block);
        let is_input = buffer == Buffer::Input;
        let direction = |sender: Rank| Size(self.partners(sender).start, 0);
        let (sender, receiver) = if is_input { (rank, block) } else { (block, rank) };
        let is_inter = self.placement.is_inter();
        match self.shape.collective {
            _ if self.is_bystander(rank) => None,
            Barrier => None,
            Bcast | Reduce | Allreduce | Scan | Exscan | ReduceScatter => Some(Size(block, 0)),
            Gather | Scatter | ReduceScatterBlock => Some(Size(0, 0)),
            Gatherv | Scatterv if rank == self.shape.root => is_partner.then_some(Size(block, 0)),
            Gatherv | Scatterv => (block == rank).then_some(Size(block, 0)),
            Allgather => (!is_inter || is_input != is_partner).then(|| direction(block)),
            Allgatherv if is_inter && is_input => (block == rank).then_some(Size(block, 0)),
            Allgatherv => is_partner.then_some(Size(block, 0)),
            Alltoall => is_partner.then(|| direction(sender)),
            // Whoever works in place sends each peer as much as it receives from it.
            Alltoallv if in_place(rank) || in_place(block) => Some(Size(rank.min(block), rank.max(block))),
            Alltoallv => is_partner.then_some(Size(sender, receiver)),
            // Only the two ends of an edge agree on a size, so a missing neighbour's block has none and cannot be written.
            NeighborAllgather | NeighborAllgatherv | NeighborAlltoall | NeighborAlltoallv => match is_input {
                true => Some(Size(rank, block)),
                false => self.origin(rank, block).map(|(source, sent)| Size(source, sent)),
            },
        }
    }
}
