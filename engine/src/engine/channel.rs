//! A channel: the calls of one team, or the starts of one persistent call, run in the order in which they began.

use super::cache::Cache;
use super::executor::{Executor, Patience, Run, owes_nothing};
use super::fused::{self, Site};
use super::history::{Depth, Entry, History};
use super::piece::Devices;
use super::plan::Plan;
use super::planner::Planner;
use super::signature::{Purpose, Signature, mix};
use super::watch::Vigil;
use crate::{Error, Result};
use allhands_transport::link::Link;
use std::collections::VecDeque;
use std::rc::Rc;

/// What a persistent call does at each start.
pub(super) struct Standing {
    pub(super) plan: Rc<Plan>,
    pub(super) input: *mut u8,
    pub(super) output: *mut u8,
    /// The registrations that were made for it.
    pub(super) regions: Vec<(*mut u8, allhands_transport::network::RegionId)>,
}

pub(super) struct Channel {
    /// The same on all its ranks, and never used again.
    pub(super) id: u64,
    pub(super) name: String,
    pub(super) planner: Planner,
    pub(super) cache: Cache,
    pub(super) executor: Executor,
    /// The calls that are not over, oldest first.
    pub(super) queue: VecDeque<Run>,
    /// How many calls have begun.
    pub(super) entered: u64,
    /// A digest of all of them.
    pub(super) hash: u64,
    pub(super) depth: Depth,
    pub(super) next_slot: u64,
    pub(super) standing: Option<Standing>,
    /// What poisoned the channel, and the first call that it spoils.
    pub(super) failure: Option<(u64, Error)>,
    /// Whether its last call has begun.
    pub(super) is_closing: bool,
    /// Whether somebody waits for that call, and so will hear if it fails.
    pub(super) is_awaited: bool,
    /// Whether a handle still names it.
    pub(super) is_held: bool,
    /// Whether it is on the engine's list of channels with work.
    pub(super) is_listed: bool,
    pub(super) vigil: Vigil,
}

impl Channel {
    /// Refuses a new call if the channel has failed or been freed.
    #[inline(always)]
    pub(super) fn admit(&self) -> Result<()> {
        match &self.failure {
            Some((_, error)) => Err(error.clone()),
            None if self.is_closing => Err(Error::argument(format_args!("team {} has been freed", self.name))),
            None => Ok(()),
        }
    }

    /// Enters a call in the channel's hash and history.
    pub(super) fn enter(&mut self, plan: Rc<Plan>, input: *mut u8, output: *mut u8, purpose: Purpose) -> Run {
        let (first_slot, signature) = (self.next_slot, plan.signature.for_purpose(purpose));
        self.record(mix(self.hash, plan.digest.wrapping_add(purpose as u64)), signature, plan.slots);
        Run { plan, input, output, hash: self.hash, first_slot, number: self.entered - 1, signature }
    }

    #[inline(always)]
    fn record(&mut self, hash: u64, signature: Signature, slots: u64) {
        History(self.executor.lane.notes(), self.depth).record(self.entered, Entry { hash, signature });
        (self.hash, self.entered, self.next_slot) = (hash, self.entered + 1, self.next_slot.wrapping_add(slots));
    }

    /// Whether a brief call could run at once. `direct_calls` is the engine's.
    #[inline(always)]
    pub(super) fn is_ready_for(&self, plan: &Plan, direct_calls: usize) -> bool {
        plan.is_brief
            && self.queue.len() < direct_calls
            && self.failure.is_none()
            && self.executor.lane.missing_mate().is_none()
            && plan.last.scratch_bytes <= self.executor.scratch.bytes()
    }

    /// Enters a brief call and runs what is fused of it. Returns the call if it is not over.
    ///
    /// # Safety
    /// The channel [is ready for](Self::is_ready_for) the plan, and the buffers are as the plan needs them.
    #[inline(always)]
    pub(super) unsafe fn run_briefly(
        &mut self,
        plan: &Rc<Plan>,
        input: *mut u8,
        output: *mut u8,
        devices: &mut Devices,
        spins: u32,
    ) -> Option<Run> {
        let (scratch, hash, first_slot) = (self.executor.scratch.start(), mix(self.hash, plan.digest), self.next_slot);
        let (site, lane) =
            (Site { buffers: [input, output, scratch, scratch], hash, first_slot }, &mut self.executor.lane);
        // If the way here was long, the readers have taken back what the last call prepared.
        lane.prepare_slot(first_slot, 0);
        // The peers wait for the first message and not for the history, which nobody reads for milliseconds.
        // SAFETY: the caller's promise.
        let sent = usize::from(unsafe { fused::send_first(&plan.last.fused, &site, lane, devices) });
        self.record(hash, plan.signature, plan.slots);
        let (rest, lane) = (&plan.last.fused[sent..], &mut self.executor.lane);
        // SAFETY: the caller's promise.
        let done = sent + unsafe { fused::run(rest, &site, lane, devices, spins) };
        if done == plan.last.fused.len() && (!plan.uses_network || has_left(plan, devices.link())) {
            return None;
        }
        self.executor.next = done;
        Some(Run {
            plan: plan.clone(),
            input,
            output,
            hash,
            first_slot,
            number: self.entered - 1,
            signature: plan.signature,
        })
    }

    /// How call `number` ended, if it has.
    #[inline(always)]
    pub(super) fn outcome(&self, number: u64) -> Option<Result<()>> {
        match &self.failure {
            Some((first, error)) if number >= *first => (!self.vigil.holds_buffers).then(|| Err(error.clone())),
            _ => self.queue.front().is_none_or(|oldest| number < oldest.number).then_some(Ok(())),
        }
    }

    /// Advances the queued calls. After an error the oldest of them is the one that failed.
    #[inline]
    pub(super) fn advance(&mut self, devices: &mut Devices, patience: Patience) -> Result<()> {
        while let Some(run) = self.queue.front() {
            // SAFETY: whoever started the call promised that its buffers stay valid until it is over.
            if !unsafe { self.executor.advance(run, devices, patience) }? {
                break;
            }
            self.queue.pop_front();
        }
        Ok(())
    }

    /// `call 812 on team world`.
    pub(super) fn describe(&self, number: u64) -> String {
        format!("call {} on team {}", number + 1, self.name)
    }
}

/// Whether a brief call's sends are with the network for good, after at most one poll, and nothing else needs attention.
#[inline(never)]
fn has_left(plan: &Plan, link: &mut Link) -> bool {
    let is_sent = |link: &mut Link| link.is_quiet() && owes_nothing(plan, link).is_ok_and(|it| it);
    is_sent(link) || link.poll_quietly() && is_sent(link)
}
