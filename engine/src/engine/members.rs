//! Who is in a team.

use super::signature::mix;
use crate::call::{ROOT_BYSTANDER, ROOT_SELF};
use crate::{Error, Result};
use allhands_coll::placement::Placement;
use allhands_coll::shape::Rank;
use allhands_transport::WorldRank;
use std::ops::Range;

/// A team's ranks, as one of them sees them.
#[derive(Debug)]
pub struct Members {
    /// This rank.
    pub rank: Rank,
    /// Each rank's number in the job.
    pub world: Vec<WorldRank>,
    /// Where they sit.
    pub placement: Placement,
}

impl Members {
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

    /// A node mate's place among this rank's node mates.
    pub(crate) fn mate(&self, rank: Rank) -> u32 {
        self.placement.node_mates(self.rank).binary_search(&rank).expect("the rank is on this node") as u32
    }

    /// The rank at a place among this rank's node mates.
    pub(super) fn rank_of_mate(&self, mate: usize) -> Rank {
        self.placement.node_mates(self.rank)[mate]
    }

    pub(super) fn digest(&self) -> u64 {
        let groups = self.placement.groups(0).map_or(0, |(first, _)| first.end);
        self.world.iter().fold(groups.into(), |digest, rank| mix(digest, rank.0.into()))
    }

    /// The team rank that a caller's root names. A bystander gets some other rank of its own group.
    pub(super) fn resolve_root(&self, root: u32) -> Result<Rank> {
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
