//! Who is in a team.

use crate::call::{ROOT_BYSTANDER, ROOT_SELF};
use crate::signature::mix;
use crate::{Error, Result};
use allhands_coll::placement::{Neighbours, Placement};
use allhands_coll::shape::{Collective, Rank};
use allhands_transport::WorldRank;
use rustc_hash::FxHashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// A list of world ranks. Most teams' are evenly spaced, and then take no memory for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum WorldRanks {
    /// The step wraps, so that the ranks may descend.
    Spaced {
        first: u32,
        step: u32,
        count: u32,
    },
    Listed(Arc<[WorldRank]>),
}

impl WorldRanks {
    pub(crate) fn new(ranks: Vec<WorldRank>) -> Self {
        let step = |pair: &[WorldRank]| pair[1].0.wrapping_sub(pair[0].0);
        let first_step = ranks.get(..2).map_or(1, step);
        match ranks.first() {
            Some(first) if ranks.windows(2).all(|pair| step(pair) == first_step) => {
                Self::Spaced { first: first.0, step: first_step, count: ranks.len() as u32 }
            }
            _ => Self::Listed(ranks.into()),
        }
    }

    /// One number for the list, and for the size of an inter-team's first group.
    pub(crate) fn digest(&self, first_group: Option<u32>) -> u64 {
        let add = |digest, word: u32| mix(digest, word.into());
        match self {
            Self::Spaced { first, step, count } => [!0, *first, *step, *count].into_iter().fold(0, add),
            Self::Listed(ranks) => ranks.iter().map(|rank| rank.0).fold(0, add),
        }
        .wrapping_add(first_group.map_or(0, |size| mix(1, size.into())))
    }
}

/// A team's ranks, as one of them sees them. Teams of the same ranks share it.
#[derive(Debug)]
pub struct Members {
    /// This rank.
    pub rank: Rank,
    /// Where they sit.
    pub placement: Placement,
    pub(crate) world: WorldRanks,
    pub(crate) digest: u64,
    /// The inverse of a list of world ranks, once it has been needed.
    pub(crate) ranks: OnceLock<FxHashMap<WorldRank, Rank>>,
}

impl Members {
    /// The number of ranks, in both groups of an inter-team.
    #[inline]
    pub fn size(&self) -> usize {
        self.placement.size() as usize
    }

    /// A rank's number in the job.
    #[inline]
    pub fn world_rank(&self, rank: Rank) -> WorldRank {
        match &self.world {
            WorldRanks::Spaced { first, step, .. } => WorldRank(first.wrapping_add(step.wrapping_mul(rank))),
            WorldRanks::Listed(ranks) => ranks[rank as usize],
        }
    }

    /// Each rank's number in the job.
    pub fn world_ranks(&self) -> impl Iterator<Item = WorldRank> {
        (0..self.placement.size()).map(|rank| self.world_rank(rank))
    }

    /// The rank that has this number in the job, if it is in the team.
    pub(crate) fn rank_of(&self, peer: WorldRank) -> Option<Rank> {
        match self.world {
            WorldRanks::Spaced { first, step, count } => {
                let (distance, step) = (i64::from(peer.0) - i64::from(first), i64::from(step as i32));
                Rank::try_from(distance / step).ok().filter(|&rank| rank < count && distance % step == 0)
            }
            WorldRanks::Listed(_) => {
                self.ranks.get_or_init(|| self.world_ranks().zip(0..).collect()).get(&peer).copied()
            }
        }
    }

    /// This rank's group: the whole team, unless it is an inter-team.
    #[inline]
    pub fn own_group(&self) -> Range<Rank> {
        self.placement.groups(self.rank).map_or(0..self.placement.size(), |(own, _)| own)
    }

    /// The ranks that this one exchanges data with: the whole team, or an inter-team's other group.
    #[inline]
    pub fn partners(&self) -> Range<Rank> {
        self.placement.groups(self.rank).map_or(0..self.placement.size(), |(_, other)| other)
    }

    /// The same ranks as a grid or a graph, on which this one has these neighbours.
    pub fn with_neighbours(&self, neighbours: Neighbours) -> Arc<Self> {
        let placement = self.placement.clone().with_neighbours(self.rank, [neighbours]);
        Arc::new(Self { placement, world: self.world.clone(), ranks: OnceLock::new(), ..*self })
    }

    /// This rank's neighbours, if the team is a grid or a graph.
    #[inline]
    pub fn neighbours(&self) -> Option<&Neighbours> {
        self.placement.neighbours(self.rank)
    }

    /// The same, for a call that needs them.
    #[inline]
    pub fn require_neighbours(&self) -> Result<&Neighbours> {
        self.neighbours().ok_or_else(|| Error::argument("the team has no neighbours; make a grid or a graph of it"))
    }

    /// How many blocks a collective's input and output have, where they hold many.
    #[inline(always)]
    pub fn blocks(&self, collective: Collective) -> Result<[usize; 2]> {
        if !collective.is_neighbourhood() {
            return Ok([self.partners().len(); 2]);
        }
        let neighbours = self.require_neighbours().map_err(|error| error.within(collective))?;
        Ok([neighbours.destinations.len(), neighbours.sources.len()])
    }

    /// One number for all that this rank's plans depend on. Unlike `digest`, it may differ from rank to rank.
    pub(crate) fn plans_digest(&self) -> u64 {
        self.neighbours().map_or(self.digest, |neighbours| {
            let mut hasher = DefaultHasher::new();
            (self.digest, neighbours).hash(&mut hasher);
            hasher.finish()
        })
    }

    /// A node mate's index among this rank's node mates.
    pub(crate) fn mate(&self, rank: Rank) -> u32 {
        self.placement.index_on_node(rank)
    }

    /// The rank at an index among this rank's node mates.
    pub(crate) fn rank_of_mate(&self, mate: usize) -> Rank {
        self.placement.node_mates(self.rank)[mate]
    }

    /// The team rank that a caller's root names. A bystander gets some other rank of its own group.
    pub(crate) fn resolve_root(&self, root: u32) -> Result<Rank> {
        let (partners, is_inter) = (self.partners(), self.placement.is_inter());
        match root {
            _ if (root as usize) < partners.len() => Ok(partners.start + root),
            ROOT_SELF => Ok(self.rank),
            ROOT_BYSTANDER if is_inter => (self.own_group().find(|&rank| rank != self.rank))
                .ok_or_else(|| Error::argument("this rank is alone in its group, so it cannot be a bystander")),
            ROOT_BYSTANDER => Err(Error::argument("only an inter-team has bystanders; name the root's rank")),
            _ => Err(Error::argument(format_args!(
                "the root is {root}, but the {} has ranks 0 to {}",
                if is_inter { "other group" } else { "team" },
                partners.len() - 1
            ))),
        }
    }
}
