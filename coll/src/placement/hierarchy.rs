//! A team's ranks as a tree of nodes, packages and caches.

use super::Seat;
use crate::shape::Rank;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// What the ranks of a *domain* share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Tier {
    Rank,
    Cache,
    Package,
    Node,
    Team,
}

/// The ranks lined up so that every domain has consecutive *positions*.
///
/// The domains within a domain stand in the order of their lowest ranks, so where ranks are placed in blocks, a rank's
/// position is its number. No question here takes time in proportion to the team unless its answer is that long.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    ranks: Vec<Rank>,
    positions: Vec<u32>,
    /// For each tier, the position at which each domain starts, and then the team's size.
    starts: [Vec<u32>; 5],
    /// For each position, the end of the stretch from there in which ranks rise by one.
    run_ends: Vec<u32>,
    /// Whether the ranks before a position are all those below its number.
    is_cut: Vec<bool>,
    leaders: Vec<Rank>,
    node_sizes: (u32, u32),
}

impl Hierarchy {
    pub(super) fn new(seats: &[Seat], nodes: &[Vec<Rank>]) -> Self {
        let size = seats.len() as u32;
        let seat = |rank: &Rank| seats[*rank as usize];
        let mut ranks = Vec::with_capacity(seats.len());
        for mates in nodes {
            let mut lowest = FxHashMap::default();
            let mut stretches: Vec<_> = mates.chunk_by(|one, other| seat(one) == seat(other)).collect();
            stretches.sort_by_cached_key(|stretch| {
                let Seat { package, cache, .. } = seat(&stretch[0]);
                [None, Some(cache)].map(|cache| *lowest.entry((package, cache)).or_insert(stretch[0]))
            });
            ranks.extend(stretches.into_iter().flatten());
        }

        let mut positions = vec![0; seats.len()];
        let mut starts: [Vec<u32>; 5] = Default::default();
        let (mut is_cut, mut highest, mut previous) = (vec![true], 0, None::<Seat>);
        for (position, rank) in (0..).zip(&ranks) {
            let opened = match previous.replace(seat(rank)) {
                None => Tier::Team,
                Some(before) if before.node != seat(rank).node => Tier::Node,
                Some(before) if before.package != seat(rank).package => Tier::Package,
                Some(before) if before.cache != seat(rank).cache => Tier::Cache,
                Some(_) => Tier::Rank,
            };
            starts[..=opened as usize].iter_mut().for_each(|starts| starts.push(position));
            positions[*rank as usize] = position;
            highest = highest.max(*rank);
            is_cut.push(highest == position);
        }
        starts.iter_mut().for_each(|starts| starts.push(size));

        let mut run_ends = Vec::with_capacity(seats.len());
        for run in ranks.chunk_by(|one, other| one + 1 == *other) {
            let end = run_ends.len() + run.len();
            run_ends.resize(end, end as u32);
        }
        let sizes = || nodes.iter().map(|mates| mates.len() as u32);
        let node_sizes = (sizes().min().unwrap_or(0), sizes().max().unwrap_or(0));
        let leaders = nodes.iter().map(|mates| mates[0]).collect();
        Self { ranks, positions, starts, run_ends, is_cut, leaders, node_sizes }
    }

    /// Whether each rank's position is its number.
    pub(super) fn is_in_rank_order(&self) -> bool {
        self.ranks.is_sorted()
    }

    /// The rank at a position.
    pub fn rank(&self, position: u32) -> Rank {
        self.ranks[position as usize]
    }

    /// A rank's position.
    pub fn position(&self, rank: Rank) -> u32 {
        self.positions[rank as usize]
    }

    /// Each node's lowest rank.
    pub fn leaders(&self) -> &[Rank] {
        &self.leaders
    }

    /// The fewest and the most ranks on a node.
    pub fn node_sizes(&self) -> (u32, u32) {
        self.node_sizes
    }

    /// The positions of `rank`'s domain.
    pub fn domain(&self, tier: Tier, rank: Rank) -> Range<u32> {
        let starts = &self.starts[tier as usize];
        let next = starts.partition_point(|&start| start <= self.position(rank));
        starts[next - 1]..starts[next]
    }

    /// Where the domains of a tier start within some positions, and where the last one ends.
    pub fn bounds(&self, tier: Tier, within: Range<u32>) -> &[u32] {
        let starts = &self.starts[tier as usize];
        &starts[starts.partition_point(|&at| at < within.start)..starts.partition_point(|&at| at <= within.end)]
    }

    /// The ranks at some positions, in that order, as runs of consecutive ranks.
    pub fn runs(&self, mut positions: Range<u32>) -> impl Iterator<Item = Range<Rank>> {
        std::iter::from_fn(move || {
            let first = positions.clone().next()?;
            positions.start = self.run_ends[first as usize].min(positions.end);
            Some(self.rank(first)..self.rank(first) + positions.start - first)
        })
    }

    /// Whether the ranks at some positions are those with the same numbers, in whatever order, as are all before them.
    pub fn is_block(&self, positions: Range<u32>) -> bool {
        self.is_cut[positions.start as usize] && self.is_cut[positions.end as usize]
    }
}
