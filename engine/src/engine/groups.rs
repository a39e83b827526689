//! What the teams of the same ranks share: their members, their choices and their plans.

use super::{ChannelId, Engine};
use crate::members::{Members, WorldRanks};
use crate::plan::Planner;
use crate::{Error, Result};
use allhands_coll::algorithms::Variant;
use allhands_coll::placement::Placement;
use allhands_coll::shape::Collective;
use allhands_transport::WorldRank;
use std::sync::Arc;

/// How many groups are kept after their last team has gone, since programs make the same teams again and again.
const UNUSED_GROUPS: usize = 16;

pub(super) struct Group {
    pub(super) planner: Planner,
    /// Each node mate's index in the node, and this rank's index among them.
    pub(super) mates: Box<[u32]>,
    pub(super) own: usize,
    channels: usize,
    /// Whether one team has it to itself, because it forces an algorithm.
    is_private: bool,
}

impl Engine {
    /// The members of a team of these world ranks, one of which is this rank. With `first_group` it is an inter-team.
    pub fn members(&self, ranks: Vec<WorldRank>, first_group: Option<u32>) -> Result<Arc<Members>> {
        let world = WorldRanks::new(ranks.clone());
        let digest = world.digest(first_group);
        if let Some(&group) = self.shared_groups.get(&digest) {
            return Ok(self.groups[group].planner.members.clone());
        }
        let mut sorted = ranks.clone();
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::argument(format_args!("world rank {} is listed twice", pair[0])));
        } else if let Some(last) = sorted.last().filter(|last| last.0 as usize >= self.seats.len()) {
            return Err(Error::argument(format_args!("the job has {} ranks, so no rank {last}", self.seats.len())));
        } else if first_group.is_some_and(|size| size == 0 || size as usize >= ranks.len()) {
            return Err(Error::argument("each group of an inter-team needs a rank"));
        }
        let rank = ranks.iter().position(|&rank| rank == self.rank);
        let rank = rank.ok_or_else(|| Error::argument("this rank is not among the team's ranks"))? as u32;
        let placement = Placement::new(ranks.iter().map(|rank| self.seats[rank.0 as usize]));
        let placement = if let Some(size) = first_group { placement.with_first_group(size) } else { placement };
        Ok(Arc::new(Members { rank, placement, world, digest, ranks: Default::default() }))
    }

    /// Counts one more channel in the group of these members, and returns that group.
    pub(super) fn join_group(&mut self, members: &Arc<Members>) -> usize {
        let known = self.shared_groups.get(&members.plans_digest()).copied();
        let group = known.unwrap_or_else(|| self.add_group(members, false));
        self.groups[group].channels += 1;
        if self.groups[group].channels == 1 {
            self.unused_groups.retain(|&unused| unused != group);
        }
        group
    }

    pub(super) fn leave_group(&mut self, index: usize) {
        let group = &mut self.groups[index];
        group.channels -= 1;
        if group.is_private {
            self.groups.remove(index);
        } else if group.channels == 0 {
            self.unused_groups.push_back(index);
            if self.unused_groups.len() > UNUSED_GROUPS {
                let oldest = self.groups.remove(self.unused_groups.pop_front().expect("there are many"));
                self.shared_groups.remove(&oldest.planner.members.plans_digest());
            }
        }
    }

    #[cold]
    fn add_group(&mut self, members: &Arc<Members>, is_private: bool) -> usize {
        let on_node = self.node().ranks();
        let index = |&mate: &u32| on_node.binary_search(&members.world_rank(mate)).expect("seats name nodes") as u32;
        let mates = members.placement.node_mates(members.rank).iter().map(index).collect();
        let max_transfer = self.devices.link.as_ref().map_or(usize::MAX, |link| link.limits().max_transfer);
        let planner = Planner::new(members.clone(), &self.config, &self.conditions, max_transfer);
        let own = members.mate(members.rank) as usize;
        let group = self.groups.insert(Group { planner, mates, own, channels: is_private.into(), is_private });
        if !is_private {
            self.shared_groups.insert(members.plans_digest(), group);
        }
        group
    }

    /// Frees the plans, and the memory that is kept for their calls. A simulation does so to hold more ranks.
    pub fn forget_plans(&mut self) {
        self.groups.iter_mut().for_each(|(_, group)| group.planner.forget_all());
        (self.marks, self.tables) = (vec![0], Vec::new());
        self.devices.free_spares();
    }

    /// Forces an algorithm on a team's later calls, or stops doing so. Every rank must do the same.
    pub fn force(&mut self, id: ChannelId, collective: Collective, variant: Option<Variant>) {
        let (group, members) = (self.channels[id.0].group, self.channels[id.0].members.clone());
        if !self.groups[group].is_private {
            self.channels[id.0].group = self.add_group(&members, true);
            self.leave_group(group);
        }
        self.groups[self.channels[id.0].group].planner.force(collective, variant);
    }
}
