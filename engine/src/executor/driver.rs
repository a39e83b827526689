//! Which piece comes next, in blocking, non-blocking and persistent calls alike.
//!
//! A short call's instructions run in program order. A long call, or a short one that is held up, runs the instructions
//! of each [round](super::round) side by side.

use super::frame::{Frame, Piece, Step};
use super::stopwatch::Stopwatch;
use super::{Devices, Ports, SPARE_WALKERS, Workspace};
use crate::Result;
use crate::plan::Run;
use crate::way::Way;
use allhands_transport::link::eager_limit;
use allhands_transport::shm::Lane;
use std::ops::Range;
use std::ptr::null_mut;

/// The most of its ring that a rank makes ready for its next call. More gained nothing.
const MAX_PREPARED_BYTES: usize = 32 << 10;

/// How long [`Executor::advance`] may wait for a piece.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// Polls, beyond the first.
    pub(crate) spins: u32,
    /// Whether a short call that is still held up should then look past the piece that holds it.
    pub(crate) looks_ahead: bool,
}

/// A channel's ports, and the state of its oldest call.
pub(crate) struct Executor {
    pub(crate) ports: Ports,
    /// Counts the pieces done, so that a watcher can tell motion from a stall.
    pub(crate) pieces: u64,
    pub(super) pass: u64,
    /// The first instruction that is not done.
    pub(super) next: usize,
    /// The instructions of the current round, if it is run side by side.
    pub(super) round: Range<usize>,
    pub(super) workspace: Option<Box<Workspace>>,
    pub(super) stopwatch: Stopwatch,
}

impl Executor {
    pub(crate) fn new(id: u64, lane: Lane, lane_bytes: usize) -> Self {
        let (edges, eager_limit) = (Default::default(), eager_limit(lane_bytes));
        let ports =
            Ports { id, lane, lane_bytes, eager_limit, edges, lent_near: None, has_lent_far: false, walker: None };
        Self { ports, pieces: 0, pass: 0, next: 0, round: 0..0, workspace: None, stopwatch: Stopwatch::default() }
    }

    /// Frees the scratch of a call that failed, once the network cannot touch it any more.
    pub(crate) fn drop_workspace(&mut self) {
        (self.workspace, self.ports.walker) = (None, None);
    }

    /// As [`Executor::advance`] for a call that has not been advanced yet, with what most calls need compiled in place.
    ///
    /// # Safety
    /// As for [`Executor::advance`].
    #[inline(always)]
    pub(crate) unsafe fn begin(&mut self, run: &Run, devices: &mut Devices, spins: u32) -> Result<bool> {
        if run.bytes < run.plan.simple_below && run.has_no_gaps() {
            // SAFETY: the caller's promise, and such a plan has no scratch.
            match unsafe { self.run_in_order::<true>(run, null_mut(), run.plan.simple_below, devices, spins) }? {
                Stop::End => {
                    self.next = 0;
                    return Ok(true);
                }
                Stop::HeldUp => return Ok(false),
                Stop::Long => {}
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.advance(run, devices, Patience { spins, looks_ahead: false }) }
    }

    /// Does what can be done of the channel's oldest call, and says whether it is over.
    ///
    /// # Safety
    /// The run's buffers are as its plan needs them.
    #[inline(never)]
    pub(crate) unsafe fn advance(&mut self, run: &Run, devices: &mut Devices, patience: Patience) -> Result<bool> {
        let lowered = &*run.plan.lowered;
        let scratch =
            lowered.scratch_end().map_or(Ok(null_mut()), |end| self.borrow_scratch(run.mark(end), devices))?;
        let short_below = self.short_below(run);
        // SAFETY: the caller's promise, and the scratch is as long as the marks say.
        unsafe {
            loop {
                let is_short = run.bytes < short_below;
                if is_short && self.round.is_empty() {
                    let stop = match devices.specialises && run.has_no_gaps() {
                        true => self.run_in_order::<true>(run, scratch, short_below, devices, patience.spins),
                        false => self.run_in_order::<false>(run, scratch, short_below, devices, patience.spins),
                    };
                    match stop? {
                        Stop::End => break,
                        Stop::HeldUp if !patience.looks_ahead || lowered.round_of(self.next).end == self.next + 1 => {
                            return Ok(false);
                        }
                        Stop::HeldUp | Stop::Long => {}
                    }
                }
                match self.run_round(run, scratch, devices, patience.spins)? {
                    Stop::End => break,
                    Stop::HeldUp => return Ok(false),
                    Stop::Long => {}
                }
            }
        }
        if lowered.uses_network && !self.has_left(run, devices)? {
            return Ok(false);
        } else if self.workspace.is_some() {
            self.finish(run, devices);
        }
        self.next = 0;
        Ok(true)
    }

    /// Whether the oldest call will send no more.
    pub(crate) fn has_sent_all(&self, run: &Run) -> bool {
        self.next >= run.plan.lowered.sends_end && self.pass + 1 == run.passes().0
    }

    /// Does the first instructions of a short call that is not the oldest, from instruction `next` on, as far as they
    /// wait for nobody. Returns how far it came, which is where to [resume](Executor::resume_at) the call.
    ///
    /// # Safety
    /// As for [`Executor::advance`], and the calls before it will send no more, so that the lanes keep their order.
    pub(crate) unsafe fn send_ahead(&mut self, run: &Run, mut next: usize, devices: &mut Devices) -> Result<usize> {
        let (lowered, short_below, frame) = (&*run.plan.lowered, self.short_below(run), &Frame::whole(run, null_mut()));
        let mut step = Step { run, frame, ports: &mut self.ports, devices };
        while next < lowered.independent.min(lowered.sends_end) {
            let instruction = &lowered.instructions[next];
            let piece = Piece::whole(run.length(instruction), 0);
            // SAFETY: the caller's promise, and these instructions touch no scratch.
            if run.bytes.max(piece.bytes) >= short_below || !unsafe { step.run_any(instruction, piece, &mut 0) }? {
                break;
            }
            (next, self.pieces) = (next + 1, self.pieces + 1);
        }
        Ok(next)
    }

    /// Says whether this rank receives on other channels while it sends in the calls to come. Their own times would not
    /// show what [`Way::Split`] takes from those.
    pub(crate) fn set_sender_busy(&mut self, is_busy: bool) {
        self.stopwatch.is_sender_busy = is_busy;
    }

    /// Makes the next call the oldest.
    pub(crate) fn resume_at(&mut self, next: usize) {
        self.next = next;
    }

    #[inline(always)]
    fn short_below(&self, run: &Run) -> usize {
        let far_below = if run.plan.lowered.uses_network { self.ports.eager_limit + 1 } else { usize::MAX };
        run.plan.short_below.min(far_below)
    }

    #[inline(never)]
    fn borrow_scratch(&mut self, bytes: usize, devices: &mut Devices) -> Result<*mut u8> {
        self.workspace.get_or_insert_with(|| devices.workspaces.pop().unwrap_or_default()).scratch.reserve(bytes)
    }

    /// # Safety
    /// The run's buffers and `scratch` are as its plan needs them.
    #[inline(always)]
    unsafe fn run_in_order<const SPECIALISED: bool>(
        &mut self,
        run: &Run,
        scratch: *mut u8,
        short_below: usize,
        devices: &mut Devices,
        spins: u32,
    ) -> Result<Stop> {
        let (frame, instructions) = (&Frame::whole(run, scratch), &run.plan.lowered.instructions);
        let mut next = self.next;
        let stop = loop {
            let Some(instruction) = instructions.get(next) else { break Stop::End };
            let piece = Piece::whole(run.length(instruction), spins);
            if piece.bytes >= short_below {
                break Stop::Long;
            }
            // SAFETY: the caller's promise, and program order is one of the orders that a program allows.
            let is_done = unsafe {
                match SPECIALISED {
                    true => Step { run, frame, ports: &mut self.ports, devices }.run_short(instruction, piece),
                    false => Step { run, frame, ports: &mut self.ports, devices }.run_any(instruction, piece, &mut 0),
                }
            };
            if !is_done? {
                break Stop::HeldUp;
            }
            next += 1;
        };
        self.pieces += (next - self.next) as u64;
        self.next = next;
        Ok(stop)
    }

    /// Whether all that the call sends will arrive even if this rank now leaves the library, after at most one poll.
    #[inline(never)]
    fn has_left(&self, run: &Run, devices: &mut Devices) -> Result<bool> {
        let (link, targets) = (devices.link(), &run.plan.lowered.far_targets);
        for is_last_try in [false, true] {
            if link.drain()? && targets.iter().all(|far| self.ports.is_settled(far, link)) {
                return Ok(true);
            } else if is_last_try || !link.poll_quietly() {
                break;
            }
        }
        Ok(false)
    }

    /// Ends a call that had a workspace, as every long one has.
    #[inline(never)]
    fn finish(&mut self, run: &Run, devices: &mut Devices) {
        let way = self.stopwatch.stop(run, &self.ports.lane, devices);
        if matches!(way, Some(Way::Ring | Way::Rotating)) && run.plan.lowered.only_sends {
            // It is done well before its readers, and spends that time on the cache misses that would otherwise hold
            // up its next call's first pieces.
            devices.lanes.prepare_ring(&self.ports.lane, run.bytes.min(MAX_PREPARED_BYTES));
        }
        self.workspace.take().into_iter().for_each(|workspace| devices.take_back(workspace));
        devices.walkers.extend(self.ports.walker.take().filter(|_| devices.walkers.len() < SPARE_WALKERS));
        self.pass = 0;
    }
}

/// Why the driver stopped.
pub(super) enum Stop {
    End,
    HeldUp,
    /// What comes next is not for program order.
    Long,
}
