//! Running the instructions of a round side by side, in whatever order the program allows and the peers' data permits.

use super::driver::{Executor, Stop};
use super::frame::{Frame, Step};
use super::{Cursor, Devices};
use crate::Result;
use crate::plan::{Instruction, Operands, Run, Source, Target};
use crate::signature::mix;
use crate::way::Way;

/// About what a core's own caches hold.
const CACHED_BYTES: usize = 1 << 20;

impl Executor {
    /// The run as its current pass sees it, and that pass's frame.
    pub(super) fn current_pass<'a>(&self, run: &Run<'a>, scratch: *mut u8) -> (Run<'a>, Frame) {
        let (mut pass, mut frame) = (*run, Frame { way: self.stopwatch.way, ..Frame::whole(run, scratch) });
        if self.pass > 0 {
            pass.hash = mix(run.hash, !self.pass);
            pass.first_slot = run.first_slot.wrapping_add(self.pass * u64::from(run.plan.lowered.program.slots));
        }
        if let (_, Some(slice)) = run.passes() {
            pass.marks = run.marks_of_pass(self.pass);
            frame.shift = slice * self.pass as usize;
            if run.has_equal_blocks() {
                (frame.chunk, frame.block) = (slice.min(run.bytes - frame.shift), Some(run.bytes));
            }
        }
        (pass, frame)
    }

    /// The cursor of an instruction whose round has so far run in program order.
    #[inline(always)]
    pub(super) fn cursor(&self, run: &Run, frame: &Frame, index: usize) -> Cursor {
        let total = run.length(&run.plan.lowered.instructions[index]);
        Cursor {
            total,
            pieces: total.div_ceil(frame.chunk).max(1) as u64,
            done: u64::from(index < self.next),
            ahead: 0,
        }
    }

    /// Runs the current round side by side. [`Stop::Long`] means that it is over, and that another follows.
    ///
    /// # Safety
    /// The run's buffers and `scratch` are as its plan needs them.
    #[inline(never)]
    pub(super) unsafe fn run_round(
        &mut self,
        whole: &Run,
        scratch: *mut u8,
        devices: &mut Devices,
        patience: u32,
    ) -> Result<Stop> {
        let lowered = &*whole.plan.lowered;
        if let Some(views) = lowered.views.as_deref().filter(|_| self.round.is_empty()) {
            self.between_rounds(whole, views, devices)?;
        }
        if self.round.is_empty() && self.next == lowered.instructions.len() {
            if self.pass + 1 >= whole.passes().0 {
                return Ok(Stop::End);
            }
            (self.pass, self.next) = (self.pass + 1, 0);
        }
        let mut workspace = self.workspace.take().or_else(|| devices.workspaces.pop()).unwrap_or_default();
        self.stopwatch.start(whole, &self.ports.lane, devices);
        let (run, frame) = self.current_pass(whole, scratch);
        if self.round.is_empty() && !lowered.instructions.is_empty() {
            self.round = lowered.round_of(self.next);
            let cursor = |index: usize| match &lowered.views {
                None => self.cursor(&run, &frame, index),
                Some(views) => self.cursor_with_views(&run, views, index),
            };
            workspace.cursors.clear();
            workspace.cursors.extend(self.round.clone().map(cursor));
        }
        // SAFETY: the caller's promise.
        let stop = unsafe { self.sweep_round(&run, &frame, &mut workspace.cursors, devices, patience) };
        self.workspace = Some(workspace);
        stop
    }

    /// # Safety
    /// The frame's buffers are as the pass needs them.
    unsafe fn sweep_round(
        &mut self,
        run: &Run,
        frame: &Frame,
        cursors: &mut [Cursor],
        devices: &mut Devices,
        patience: u32,
    ) -> Result<Stop> {
        // Sweeps do not poll the network, so a call that uses it must not stay here. A short one has had its polls.
        let is_patient =
            !run.plan.lowered.uses_network && (self.stopwatch.is_running() || self.next == self.round.start);
        let mut spins = if is_patient { patience } else { 0 };
        loop {
            let before = self.pieces;
            // SAFETY: the caller's promise.
            let mut sweep = |wanted| unsafe { self.sweep(run, frame, cursors, devices, wanted) };
            if frame.way.lends() {
                // Lending costs nothing, and lets the peers go at their own pace. Long copies only fill the waits: made
                // early, they would push what the peers are about to read out of the cache.
                while sweep(Wanted::Sends)? {}
                _ = sweep(Wanted::AllButLongCopies)? || sweep(Wanted::All)?;
            } else {
                sweep(Wanted::All)?;
            }
            if frame.way == Way::Split && self.ports.lent_near.is_some() {
                devices.lanes.help(&mut self.ports.lane)?;
            }
            if self.next == self.round.end && self.has_its_memory_back(run, devices)? {
                self.round = 0..0;
                return Ok(Stop::Long);
            } else if self.pieces != before && !run.plan.lowered.uses_network {
                spins = patience;
            } else if spins > 0 {
                spins -= 1;
            } else if self.pieces == before {
                return Ok(Stop::HeldUp);
            }
        }
    }

    /// Offers each unfinished instruction of the round that is `wanted` one piece, and says whether any took it.
    ///
    /// # Safety
    /// As for [`Executor::sweep_round`].
    unsafe fn sweep(
        &mut self,
        run: &Run,
        frame: &Frame,
        cursors: &mut [Cursor],
        devices: &mut Devices,
        wanted: Wanted,
    ) -> Result<bool> {
        let (lowered, first, before) = (&*run.plan.lowered, self.round.start, self.pieces);
        let mut step = Step { run, frame, ports: &mut self.ports, devices };
        for index in self.next..self.round.end {
            let (instruction, cursor) = (&lowered.instructions[index], cursors[index - first]);
            let total = cursor.total;
            if lowered.uses_network && cursor.done < cursor.pieces {
                // SAFETY: the caller's promise.
                unsafe { step.grant(instruction, total, &mut cursors[index - first]) }?;
            }
            let of = |other: u32| cursors[other as usize - first];
            if cursor.done < cursor.pieces
                && wanted.includes(instruction, total)
                && lowered.program.may_advance(index as u32, cursor.done, |it| of(it).pieces, |it| of(it).done)
            {
                let (piece, cursor) = (frame.piece(cursor.done, total), &mut cursors[index - first]);
                // SAFETY: the caller's promise, and the program allows the piece.
                if unsafe { step.run_any(instruction, piece, &mut cursor.ahead) }? {
                    cursor.done += 1;
                    self.pieces += 1;
                }
            }
            if index == self.next && cursors[index - first].done == cursor.pieces {
                self.next += 1;
            }
        }
        Ok(self.pieces != before)
    }

    /// Whether the peers are done with what the round lent them.
    fn has_its_memory_back(&mut self, run: &Run, devices: &mut Devices) -> Result<bool> {
        let ports = &mut self.ports;
        if let Some(ticket) = ports.lent_near
            && devices.lanes.has_been_read(&mut ports.lane, ticket)?
        {
            ports.lent_near = None;
        }
        ports.has_lent_far = ports.has_lent_far
            && run.plan.lowered.instructions[self.round.clone()]
                .iter()
                .any(|it| matches!(&it.target, Target::Far(far) if !ports.is_settled(far, devices.link())));
        Ok(ports.lent_near.is_none() && !ports.has_lent_far)
    }
}

/// Which instructions a sweep is for.
#[derive(Clone, Copy)]
enum Wanted {
    All,
    /// Those that only send this rank's memory to node mates.
    Sends,
    /// All but those that copy more within this rank than stays in the cache.
    AllButLongCopies,
}

impl Wanted {
    #[inline(always)]
    fn includes(self, instruction: &Instruction, bytes: usize) -> bool {
        let is_own = matches!(instruction.operands, Operands::One(Source::Local(_)));
        match self {
            Self::All => true,
            Self::Sends => is_own && matches!(instruction.target, Target::Near(_)),
            Self::AllButLongCopies => {
                !(is_own && matches!(instruction.target, Target::Local(_)) && bytes > CACHED_BYTES)
            }
        }
    }
}
