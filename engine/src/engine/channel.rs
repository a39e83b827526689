//! A channel: the calls of one team, or the starts of one persistent call, run in the order in which they began.

use super::findings::Findings;
use crate::caller::Caller;
use crate::executor::{Devices, Executor, Need, Patience};
use crate::members::Members;
use crate::notes::{Entry, Notes};
use crate::plan::{Run, SavedRun};
use crate::signature::Purpose;
use crate::{Error, Result};
use allhands_transport::network::RegionId;
use std::collections::VecDeque;
use std::sync::Arc;

/// How many calls a team on several nodes remembers: more than a lane between nodes holds messages.
pub(super) const FAR_HISTORY: usize = 8192;
/// How many tables of marks are kept for calls that have to wait.
const SPARE_TABLES: usize = 256;

/// What a persistent call does at each start.
pub(super) struct Persistent {
    pub(super) run: SavedRun,
    /// The registrations that were made for it.
    pub(super) regions: Vec<(*mut u8, RegionId)>,
}

/// A call that is not over.
pub(super) struct Queued {
    pub(super) run: SavedRun,
    /// Who started it, if it reduces.
    pub(super) caller: Option<Caller>,
    /// How many of its instructions were done before it was the oldest.
    pub(super) done: usize,
}

/// Whether a channel takes calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Open,
    /// Its last call has begun.
    Closing,
}

/// The fields that every call uses come first, and stay together.
#[repr(C)]
pub(super) struct Channel {
    pub(super) executor: Executor,
    /// The calls that are not over, oldest first.
    pub(super) queue: VecDeque<Queued>,
    /// How many of them, from the oldest on, are known to send no more.
    pub(super) senders_done: usize,
    /// How many calls have begun, a digest of them all, and the first slot of the next.
    pub(super) entered: u64,
    pub(super) hash: u64,
    pub(super) next_slot: u64,
    /// Its index among the engine's groups.
    pub(super) group: usize,
    /// What poisoned the channel, and the first call that it spoils.
    pub(super) failure: Option<(u64, Error)>,
    pub(super) phase: Phase,
    /// On several nodes, the calls that the notes have no room for. Call `n` is at `n % FAR_HISTORY`.
    pub(super) far_history: Option<Vec<Entry>>,
    pub(super) persistent: Option<Box<Persistent>>,
    pub(super) members: Arc<Members>,
    pub(super) name: String,
    /// Whether somebody waits for its last call, and so will hear if that fails.
    pub(super) is_awaited: bool,
    /// Whether a handle still names it.
    pub(super) is_held: bool,
    /// Whether its other ranks may never open it if it makes no call.
    pub(super) is_lazy: bool,
    /// Whether it carries the long messages of one pair of ranks, which hear of its failure through those.
    pub(super) is_pair: bool,
    /// How many peers have yet to confirm that its messages have arrived. Its last call waits for them.
    pub(super) flushes: u32,
    /// Where it is on the engine's list of channels with work.
    pub(super) listed_at: Option<usize>,
    pub(super) watch: Findings,
}

impl Channel {
    /// The same on all its ranks, and never used again.
    #[inline(always)]
    pub(super) fn id(&self) -> u64 {
        self.executor.ports.id
    }

    #[inline(always)]
    pub(super) fn notes(&self) -> Notes<'_> {
        Notes(self.executor.ports.lane.notes())
    }

    /// Refuses a new call if the channel has failed or been freed.
    #[inline(always)]
    pub(super) fn admit(&self) -> Result<()> {
        if self.failure.is_none() && self.phase == Phase::Open { Ok(()) } else { Err(self.refusal()) }
    }

    #[cold]
    fn refusal(&self) -> Error {
        let freed = || Error::argument(format_args!("team {} has been freed", self.name));
        self.failure.as_ref().map_or_else(freed, |(_, error)| error.clone())
    }

    /// Enters a call in the channel's hash and history.
    #[inline(always)]
    pub(super) fn enter(&mut self, run: &mut Run, purpose: Purpose) {
        run.enter(purpose, self.entered, self.hash, self.next_slot);
        let entry = Entry { hash: run.hash, signature: run.signature };
        self.notes().record(run.number, entry);
        if let Some(history) = &mut self.far_history {
            match history.get_mut(run.number as usize % FAR_HISTORY) {
                Some(old) => *old = entry,
                None => history.push(entry),
            }
        }
        (self.hash, self.entered, self.next_slot) =
            (run.hash, run.number + 1, run.first_slot.wrapping_add(run.slots()));
    }

    /// The first of this rank's calls that are remembered without a gap.
    pub(super) fn first_remembered(&self) -> u64 {
        self.far_history.as_ref().map_or(self.notes().first_remembered(), |history| self.entered - history.len() as u64)
    }

    /// This rank's call `number`, if it has entered it and still remembers it.
    pub(super) fn entry(&self, number: u64) -> Option<Entry> {
        let history = self.far_history.as_ref().filter(|_| (self.first_remembered()..self.entered).contains(&number));
        history.map(|history| history[number as usize % FAR_HISTORY]).or_else(|| self.notes().entry(number))
    }

    /// The oldest call that is not over.
    #[inline(always)]
    pub(super) fn oldest(&self) -> Option<&SavedRun> {
        self.queue.front().map(|queued| &queued.run)
    }

    /// How call `number` ended, if it has.
    #[inline(always)]
    pub(super) fn outcome(&self, number: u64) -> Option<Result<()>> {
        match &self.failure {
            Some((first, error)) if number >= *first => (!self.watch.holds_buffers).then(|| Err(error.clone())),
            _ => self.oldest().is_none_or(|oldest| number < oldest.number).then_some(Ok(())),
        }
    }

    /// Advances the queued calls, and gives their marks to `tables` as they end. After an error the oldest of them is
    /// the one that failed.
    pub(super) fn advance(
        &mut self,
        devices: &mut Devices,
        tables: &mut Vec<Vec<usize>>,
        patience: Patience,
    ) -> Result<()> {
        while let Some(Queued { run, caller, .. }) = self.queue.front() {
            if self.flushes > 0 && self.queue.len() == 1 {
                break;
            }
            // SAFETY: whoever started the call promised that its buffers stay valid until it is over.
            let mut advance = || unsafe { self.executor.advance(&run.run(), devices, patience) };
            let is_over = match caller {
                Some(caller) if run.operator.as_ref().is_some_and(|it| it.stays_on_its_thread()) => {
                    caller.is_this_thread() && advance()?
                }
                Some(caller) => caller.round_alike(advance)?,
                None => advance()?,
            };
            if !is_over {
                break;
            }
            let done = self.queue.pop_front().expect("it was just run");
            if tables.len() < SPARE_TABLES {
                tables.push(done.run.marks);
            }
            self.senders_done = self.senders_done.saturating_sub(1);
            self.executor.resume_at(self.queue.front().map_or(0, |next| next.done));
            // Before a receiver copies its next long message, its own sends get a turn: their readers may be idle.
            if self.is_pair && self.members.rank != 0 {
                break;
            }
        }
        self.send_ahead(devices)
    }

    /// Lets queued calls send what they can before their turn, so that many short ones take one round trip together.
    #[inline]
    pub(super) fn send_ahead(&mut self, devices: &mut Devices) -> Result<()> {
        while self.queue.len() > 1
            && let Some(Queued { run, done, .. }) = self.queue.get_mut(self.senders_done)
        {
            let has_sent_all = match self.senders_done {
                0 => self.executor.has_sent_all(&run.run()),
                // The library's own calls show that a rank has finished its earlier ones.
                _ if run.signature.purpose() != Some(Purpose::Call) => false,
                _ => {
                    // SAFETY: as in `advance`, and the calls before it send no more.
                    *done = unsafe { self.executor.send_ahead(&run.run(), *done, devices) }?;
                    *done >= run.plan.lowered.sends_end
                }
            };
            if !has_sent_all {
                break;
            }
            self.senders_done += 1;
        }
        Ok(())
    }

    /// What the oldest call lacks.
    pub(super) fn needs(&mut self, devices: &mut Devices) -> Vec<Need> {
        let Some(queued) = self.queue.front() else { return Vec::new() };
        self.executor.needs(&queued.run.run(), &self.members, devices)
    }

    /// `call 812 on team world`.
    pub(super) fn describe(&self, number: u64) -> String {
        format!("call {} on team {}", number + 1, self.name)
    }
}
