//! Messages in the report and the trace.

use super::{Operation, Role};
use crate::engine::{Activity, Engine, Episode};
use crate::message::record::Kind;
use crate::message::{ANY, MAX_TAG, MessageId, Outcome};
use std::time::Instant;

impl Engine {
    /// An operation with a rank of its team, if it is being recorded and is one of the program's own.
    fn episode(&self, number: usize, rank: u32) -> Option<Episode> {
        let Operation { role, ref half, team, context, start, .. } = self.messages.operations[number];
        let activity = match (role, context.is(Kind::Active)) {
            _ if half.tag > MAX_TAG && half.tag != ANY || !self.is_team_of(team, context) => return None,
            (Role::Send, false) => Activity::Send,
            (Role::Send, true) => Activity::SendActive,
            (Role::Receive, _) => Activity::Receive,
            (Role::Probe, _) => Activity::Probe,
        };
        let peer = (rank != ANY).then(|| self.channels[team.0].members.partners().start + rank);
        Some(Episode { activity, start: start?, peer })
    }

    /// Notes an operation that ends now, unless it was cancelled.
    #[cold]
    pub(super) fn record_message(&mut self, number: usize, outcome: &Outcome) {
        let Operation { role, ref half, team, .. } = self.messages.operations[number];
        let (rank, bytes) = match (outcome, role) {
            (Ok(Some(arrived)), _) => (arrived.rank, arrived.bytes),
            (Ok(None), Role::Receive | Role::Probe) => return,
            _ => (half.rank, half.memory.bytes),
        };
        if let Some(episode) = self.episode(number, rank) {
            self.record_activity(team, episode, bytes, outcome.as_ref().err());
        }
    }

    /// The wait for a message of a thread that has been blocked for `waited`.
    pub(in crate::engine) fn episode_of_wait(&self, id: MessageId, waited: std::time::Duration) -> Option<Episode> {
        let number = self.unfinished_half(id)?.index;
        let episode = self.episode(number, self.messages.operations[number].half.rank)?;
        Some(Episode { start: Instant::now().checked_sub(waited)?.max(episode.start), ..episode })
    }
}
