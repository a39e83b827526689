//! What windows need of the watch. They wait outside any call, but fail through their teams.

use super::message::Cause;
use crate::Error;
use crate::engine::channel::Phase;
use crate::engine::{ChannelId, Engine};
use allhands_coll::shape::Rank;

impl Engine {
    /// Why a team has failed, if it has.
    pub(crate) fn failure(&self, id: ChannelId) -> Option<Error> {
        self.channels[id.0].failure.as_ref().map(|(_, error)| error.clone())
    }

    /// Whether a team has begun to close, as all do when the job finishes.
    pub(crate) fn is_closing(&self, id: ChannelId) -> bool {
        self.channels[id.0].phase == Phase::Closing
    }

    /// A failure of the team that another rank has found, or else the loss of `rank`.
    pub(crate) fn trouble_with(&mut self, id: ChannelId, rank: Rank) -> Option<Error> {
        self.gather_cause(id.0);
        self.channels[id.0].watch.cause.as_ref().map(Cause::error).or_else(|| self.loss(id.0, rank))
    }

    /// Poisons a team, and returns the error that it gives from now on.
    pub(crate) fn fail_team(&mut self, id: ChannelId, error: Error) -> Error {
        match self.channels[id.0].watch.cause.as_ref().map(Cause::error) {
            Some(cause) => self.poison(id.0, cause),
            None => self.fail(id.0, error),
        }
        self.failure(id).expect("the team is poisoned")
    }
}
