//! Going on after a failure: running [agreements](crate::agreement), and what follows from them.
//!
//! A team's agreements are numbered apart from its calls, so they work however those have failed. Their `letter`s go by
//! `post`, which needs no lane, and any wait or test reads them, also after this rank has returned from the agreement.
//! The watch supplies the `evidence` against ranks. Those that a decision counts out are put behind a `fence`.

mod evidence;
mod fence;
mod letter;
mod post;
mod state;

pub(super) use state::Recovery;
pub(crate) use state::vote;

use super::{ChannelId, Engine};
use crate::agreement::{Agreement, Decision, Outcome, Reason};
use crate::{Error, ErrorKind, Result};
use letter::{Body, Letter};
use state::Open;
use std::collections::BTreeMap;
use std::time::Duration;

/// How long a rank that has decided stays for its letters to leave. Their receivers may be dead.
const LINGER: Duration = Duration::from_millis(400);

impl Engine {
    /// Enters a team's next agreement, to say whether this rank has `succeeded`.
    pub fn begin_agreeing(&mut self, id: ChannelId, succeeded: bool) -> Result<()> {
        self.admit_agreement(id)?;
        if self.channels[id.0].failure.is_none() {
            self.enter_without_moving(id, super::Purpose::Agree)?;
        }
        self.begin_agreement(id.0, if succeeded { vote::YES } else { vote::NO }, false);
        Ok(())
    }

    /// Fails a team, which ends the calls that its ranks may still wait in, and enters its next agreement.
    pub fn begin_shrinking(&mut self, id: ChannelId) -> Result<()> {
        self.admit_agreement(id)?;
        let size = self.channels[id.0].members.placement.size();
        let loss = (0..size).find_map(|rank| self.evidence(id.0, rank).and_then(|_| self.loss(id.0, rank)));
        self.excuse(id.0, loss.unwrap_or_else(|| Error::new(ErrorKind::Lost, "this team has been shrunk")));
        let room = if self.has_room() { 0 } else { vote::FULL };
        self.begin_agreement(id.0, vote::SHRINK | room, false);
        Ok(())
    }

    fn admit_agreement(&self, id: ChannelId) -> Result<()> {
        let channel = &self.channels[id.0];
        self.failure_of_job().map_or(Ok(()), Err)?;
        if self.is_closing(id) || self.watch.is_finishing {
            return Err(Error::argument(format_args!("team {} has been freed", channel.name)));
        } else if self.recovery.open.contains_key(&channel.id()) {
            return Err(Error::argument(format_args!("another thread is in agree or shrink on team {}", channel.name)));
        }
        Ok(())
    }

    /// The decision of a team's last agreement, with a key that is new for each, once it has ended.
    pub fn decision(&mut self, id: ChannelId) -> Option<Result<(Decision, u64)>> {
        let team = self.channels[id.0].id();
        if self.recovery.open.contains_key(&team) {
            return None;
        }
        let record = &self.recovery.records[&team];
        let (outcome, since) = record.last.as_ref().expect("an agreement has ended");
        let ending = match (self.failure_of_job(), outcome) {
            (None, Outcome::Decided(decision)) => Ok((decision.clone(), super::mix(!team, record.ended))),
            (failure, _) => Err(failure.expect("a rank that has no decision leaves the job")),
        };
        (self.has_posted_all() || self.watch.clock >= *since + LINGER).then_some(ending)
    }

    fn begin_agreement(&mut self, index: usize, vote: u8, frees_window: bool) {
        let channel = &self.channels[index];
        let (team, rank, size) = (channel.id(), channel.members.rank, channel.members.placement.size());
        // Where all is well, that spares a system call for each node mate.
        let suspected = if channel.failure.is_some() { 0..size } else { 0..0 };
        let suspects: Vec<_> = suspected.filter_map(|rank| Some((rank, self.evidence(index, rank)?))).collect();
        let serial = self.recovery.records.get(&team).map_or(0, |record| record.ended);
        let (agreement, waits) = (Agreement::new(rank, size, vote), BTreeMap::new());
        self.recovery.open.insert(team, Open { channel: index, serial, frees_window, agreement, waits });
        self.recovery.review_early();
        self.suspect(team, &suspects);
    }

    /// Whether [`Engine::attend_to_recovery`] may have something to do.
    #[inline(always)]
    pub(super) fn recovery_has_work(&self) -> bool {
        self.recovery.has_work | self.devices.lanes.has_mail()
    }

    /// Reads letters, advances agreements and frees failed channels. Says whether any letter had come.
    #[cold]
    pub(super) fn attend_to_recovery(&mut self) -> bool {
        self.recovery.has_work = false;
        self.send_backlog();
        let has_read = self.read_letters();
        self.recovery.open.keys().copied().collect::<Vec<_>>().into_iter().for_each(|it| self.advance_agreement(it));
        while let Some(at) = self.recovery.leavers.iter().position(|&it| !self.channels[it].watch.holds_buffers) {
            let index = self.recovery.leavers.swap_remove(at);
            match self.windows.is_sound(self.channels[index].id()) {
                Some(is_sound) => self.begin_agreement(index, if is_sound { vote::YES } else { vote::NO }, true),
                None => self.remove(index),
            }
        }
        self.recovery.has_work |= !self.recovery.leavers.is_empty();
        has_read
    }

    /// Frees a failed channel that no handle names, once its callers have their buffers back. A window's stays open to
    /// the living ranks until they have all freed it.
    #[cold]
    pub(super) fn remove_failed(&mut self, index: usize) {
        if self.recovery.failure.is_none() {
            self.recovery.leavers.push(index);
            self.recovery.has_work = true;
        }
    }

    fn advance_agreement(&mut self, team: u64) {
        let (Some(open), mut outbox) = (self.recovery.open.get_mut(&team), Vec::new()) else { return };
        open.agreement.advance(&mut outbox);
        let members = &self.channels[open.channel].members;
        let address =
            |(to, it)| (members.world_rank(to), Letter::About(open.subject(team, members, to), Body::Message(it)));
        let letters: Vec<_> = outbox.into_iter().map(address).collect();
        let (index, frees_window, outcome) = (open.channel, open.frees_window, open.agreement.outcome().cloned());
        letters.iter().for_each(|(peer, letter)| self.post_letter(*peer, letter));
        let Some(outcome) = outcome else { return };

        self.recovery.open.remove(&team);
        let record = self.recovery.records.entry(team).or_default();
        (record.ended, record.last) = (record.ended + 1, Some((outcome.clone(), self.watch.clock)));
        match outcome {
            Outcome::Decided(decision) if frees_window => {
                // A rank that is counted out but alive could write into memory that had found another use.
                let is_deserted = decision.lost.gone().all(|(_, it)| matches!(it, Reason::Left | Reason::Ended));
                if decision.votes == vote::YES && is_deserted {
                    self.remove(index);
                }
            }
            Outcome::Decided(decision) => self.enforce(index, &decision),
            _ if frees_window || self.recovery.failure.is_some() => {}
            Outcome::CountedOut(reason) => self.leave_job(Some(reason)),
            Outcome::Outnumbered => self.leave_job(None),
        }
    }
}
