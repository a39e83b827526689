//! What a failure does to a window. The loss of a rank ends the dealings with that rank, and any other failure all.

use super::Handle;
use crate::engine::Engine;
use crate::{Error, Result};
use std::sync::atomic::Ordering::Relaxed;

impl Handle {
    /// Returns the window's failure, if it has one, once nothing touches its callers' memory.
    pub(super) fn check_sound(&self, engine: &mut Engine) -> Result<()> {
        let own = engine.traffic().0.window(self.number).failure.clone();
        let of_team = || engine.failure(self.team.channel()).filter(|error| error.lost_rank().is_none());
        match own.or_else(of_team).or_else(|| engine.failure_of_job()) {
            Some(error) => Err(self.fail(engine, error)),
            None => Ok(()),
        }
    }

    /// Acts on the error that a wait has found, and returns what the wait is to say.
    #[cold]
    pub(super) fn suffer(&self, engine: &mut Engine, error: Error) -> Error {
        let Some(rank) = error.lost_rank().and_then(|peer| self.team.members().rank_of(peer)) else {
            return self.fail(engine, error);
        };
        let error = error.within(format_args!("team {}", engine.name(self.team.channel())));
        self.members[rank as usize].is_lost.store(true, Relaxed);
        let (traffic, link) = engine.traffic();
        traffic.cancel(link, self.number, Some(rank as usize), &error);
        traffic.window(self.number).peers[rank as usize].loss.clone().expect("the rank has just been lost")
    }

    /// The error of a rank that a wait has found lost.
    #[cold]
    pub(super) fn known_loss(&self, rank: usize) -> Error {
        let loss = self.team.runtime().with(|engine| engine.traffic().0.window(self.number).peers[rank].loss.clone());
        loss.expect("the rank is lost")
    }

    /// An error in the words that the window has used before, if it is the loss of a rank that a wait has found.
    pub(super) fn as_known(&self, error: Error) -> Error {
        let rank = error.lost_rank().and_then(|peer| self.team.members().rank_of(peer)).map(|rank| rank as usize);
        rank.filter(|&rank| self.members[rank].is_lost.load(Relaxed)).map_or(error, |rank| self.known_loss(rank))
    }

    #[cold]
    fn fail(&self, engine: &mut Engine, error: Error) -> Error {
        self.is_over.store(true, Relaxed);
        let of_team = engine.fail_team(self.team.channel(), error.clone());
        // The team may have failed before, by a loss that the window outlived.
        let error = if of_team.lost_rank().is_some() { error } else { of_team };
        let (traffic, link) = engine.traffic();
        traffic.cancel(link, self.number, None, &error);
        error
    }
}
