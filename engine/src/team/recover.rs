//! Going on after a failure.

use super::Team;
use crate::agreement::{Decision, Reason};
use crate::engine::vote;
use crate::{Error, ErrorKind, Result};

/// What a shrunk team's name ends with.
const SHRUNK: &str = " (shrunk)";

impl Team {
    /// Whether every rank of the team has called this and has `succeeded`. All survivors get the same answer.
    pub fn agree(&self, succeeded: bool) -> Result<bool> {
        self.runtime().try_with(|engine| engine.begin_agreeing(self.channel(), succeeded))?;
        let (decision, _) = self.runtime().wait(|engine| engine.decision(self.channel()))?;
        Ok(decision.is_success())
    }

    /// A team of the survivors in their present order, and the ranks of this one that are lost. This one fails.
    pub fn shrink(&self) -> Result<(Self, Vec<usize>)> {
        loop {
            self.runtime().try_with(|engine| engine.begin_shrinking(self.channel()))?;
            let (decision, key) = self.runtime().wait(|engine| engine.decision(self.channel()))?;
            if let Some(survivors) = self.survivors(&decision, key)? {
                if let Some(launcher) = self.runtime().launcher().filter(|_| survivors.members().rank == 0) {
                    let lost = decision.lost.gone().filter(|&(_, reason)| reason != Reason::Left);
                    lost.for_each(|(rank, _)| launcher.count_out(self.members().world_rank(rank)));
                }
                return Ok((survivors, decision.lost.gone().map(|(rank, _)| rank as usize).collect()));
            }
        }
    }

    /// Opens the team that a shrink has decided on. There is none if some ranks were in [`Team::agree`] instead: they
    /// have been told no, and shrink next.
    pub fn survivors(&self, decision: &Decision, key: u64) -> Result<Option<Self>> {
        if decision.votes & (vote::YES | vote::NO) != 0 {
            return Ok(None);
        } else if decision.votes & vote::FULL != 0 {
            let cause = "a rank has no room for the shrunk team; free some teams or raise ALLHANDS_MAX_TEAMS";
            return Err(Error::new(ErrorKind::Setting, cause));
        }
        let (members, placement) = (self.members(), &self.members().placement);
        let living: Vec<_> = decision.lost.living(placement.size()).collect();
        let first_group = placement.groups(0).map(|(first, _)| living.partition_point(|rank| first.contains(rank)));
        if first_group.is_some_and(|size| size == 0 || size == living.len()) {
            let cause = "one group of the inter-team is lost altogether; shrink the team that it was made from";
            return Err(Error::new(ErrorKind::Lost, cause));
        }
        let name = self.runtime().with(|engine| engine.name(self.channel()).trim_end_matches(SHRUNK).to_owned());
        let ranks = living.into_iter().map(|rank| members.world_rank(rank)).collect();
        Self::open(self.runtime().clone(), ranks, first_group.map(|size| size as u32), key, name + SHRUNK).map(Some)
    }
}

impl Decision {
    /// The answer of [`Team::agree`].
    pub fn is_success(&self) -> bool {
        self.votes == vote::YES && self.lost.count() == 0
    }
}
