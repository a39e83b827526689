//! Where a team's ranks sit.

mod hierarchy;
mod neighbours;
mod seating;

pub use hierarchy::{Hierarchy, Tier};
pub use neighbours::{Axis, Dispute, Neighbours};

use crate::shape::Rank;
use seating::Seating;
use std::ops::Range;
use std::sync::Arc;

/// One rank's seat. Packages and caches are numbered within their node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Seat {
    /// Ranks of one node share memory.
    pub node: u32,
    /// The socket or NUMA domain, whichever is finer.
    pub package: u32,
    /// The L3 cache.
    pub cache: u32,
}

/// The seats of a team's ranks, the same on all of them.
///
/// It is a handle. All placements of a process that are seated alike share their tables, whichever ranks they hold.
#[derive(Clone, Debug)]
pub struct Placement {
    seating: Arc<Seating>,
    size: u32,
    first_group: Option<u32>,
    /// A rank, and the neighbours of the ranks from it on, as far as they are known here.
    neighbours: Option<(Rank, Arc<[Neighbours]>)>,
}

impl Placement {
    /// Seats in rank order. Nodes are renumbered from zero in the order of their lowest ranks.
    pub fn new(seats: impl IntoIterator<Item = Seat>) -> Self {
        let seating = Seating::shared(seats.into_iter().collect());
        Self { size: seating.seats.len() as u32, seating, first_group: None, neighbours: None }
    }

    /// A number that only placements seated alike have in common, within one process.
    pub fn seating_number(&self) -> u64 {
        self.seating.number
    }

    /// Ranks on the given nodes, each node with one package and one cache.
    pub fn of_nodes(nodes: impl IntoIterator<Item = u32>) -> Self {
        Self::new(nodes.into_iter().map(|node| Seat { node, ..Seat::default() }))
    }

    /// Makes this an inter-team whose first group is the ranks below `size`.
    pub fn with_first_group(self, size: u32) -> Self {
        Self { first_group: Some(size), ..self }
    }

    /// Makes this a grid or a graph, given the neighbours of the ranks from `first` on. A rank knows only its own.
    pub fn with_neighbours(self, first: Rank, neighbours: impl Into<Arc<[Neighbours]>>) -> Self {
        Self { neighbours: Some((first, neighbours.into())), ..self }
    }

    /// A rank's neighbours, if the team is a grid or a graph and they are known here.
    #[inline]
    pub fn neighbours(&self, rank: Rank) -> Option<&Neighbours> {
        let (first, known) = self.neighbours.as_ref()?;
        known.get(rank.wrapping_sub(*first) as usize)
    }

    /// The number of ranks, in both groups of an inter-team.
    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// A rank's seat.
    #[inline]
    pub fn seat(&self, rank: Rank) -> Seat {
        self.seating.seats[rank as usize]
    }

    /// Each node's ranks, ascending.
    pub fn nodes(&self) -> &[Vec<Rank>] {
        &self.seating.nodes
    }

    /// The ranks on `rank`'s node, itself included, ascending.
    pub fn node_mates(&self, rank: Rank) -> &[Rank] {
        &self.seating.nodes[self.seat(rank).node as usize]
    }

    /// A rank's index among its [node mates](Self::node_mates).
    pub fn index_on_node(&self, rank: Rank) -> u32 {
        let mates = self.node_mates(rank);
        let is_run = (mates[mates.len() - 1] - mates[0]) as usize == mates.len() - 1;
        if is_run { rank - mates[0] } else { mates.partition_point(|&mate| mate < rank) as u32 }
    }

    /// The ranks as a tree of nodes, packages and caches.
    pub fn hierarchy(&self) -> &Hierarchy {
        &self.seating.hierarchy
    }

    /// The hierarchy for moving a block per rank. Where nodes hold consecutive ranks but deal them round their packages
    /// or caches, it leaves those tiers out: keeping them would mean sorting every block of the team once more.
    pub fn hierarchy_for_blocks(&self) -> &Hierarchy {
        self.seating.nodes_only.as_ref().unwrap_or(&self.seating.hierarchy)
    }

    /// Whether two ranks share memory.
    #[inline]
    pub fn same_node(&self, one: Rank, other: Rank) -> bool {
        self.seat(one).node == self.seat(other).node
    }

    /// For an inter-team, `rank`'s own group and the other one.
    #[inline]
    pub fn groups(&self, rank: Rank) -> Option<(Range<Rank>, Range<Rank>)> {
        let (first, second) = (0..self.first_group?, self.first_group?..self.size());
        Some(if first.contains(&rank) { (first, second) } else { (second, first) })
    }

    /// Whether the team is two groups that exchange with each other.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.first_group.is_some()
    }
}
