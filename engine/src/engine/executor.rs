//! Running a plan: which piece comes next.
//!
//! A small call is run in program order. A large one, or a small one that is held up, runs each round's instructions
//! side by side in whatever order the program allows and the peers' data permits.

use super::combine::Scratch;
use super::fused::{self, Fused, Site};
use super::piece::{Devices, Frame, Mover};
use super::plan::{From, Instruction, Pass, Plan, To};
use super::signature::{Signature, mix};
use crate::Result;
use allhands_transport::link::Link;
use allhands_transport::shm::Lane;
use std::ops::Range;
use std::rc::Rc;

/// The most pieces of one message that have room granted at a time.
const GRANT_DEPTH: u64 = 4;
/// The same where the room is the final buffer, and so costs nothing.
const DIRECT_GRANT_DEPTH: u64 = 16;

/// A call that has started.
pub(super) struct Run {
    pub(super) plan: Rc<Plan>,
    pub(super) input: *mut u8,
    pub(super) output: *mut u8,
    /// The channel's rolling hash with this call in it.
    pub(super) hash: u64,
    pub(super) first_slot: u64,
    pub(super) number: u64,
    pub(super) signature: Signature,
}

/// How long [`Executor::advance`] may wait for a piece.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    /// Polls, beyond the first.
    pub(super) spins: u32,
    /// Whether a small call that is still held up should then look past the piece that holds it.
    pub(super) looks_ahead: bool,
}

/// How far one instruction of the current round is.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    pub(super) done: u64,
    /// The pieces that have room granted, or that have been pulled.
    ahead: u64,
}

/// A channel's lane, its scratch and the state of its oldest call.
pub(super) struct Executor {
    pub(super) lane: Lane,
    pub(super) lane_bytes: usize,
    pub(super) scratch: Scratch,
    /// Counts the pieces done, so that a watcher can tell motion from a stall.
    pub(super) pieces: u64,
    pub(super) pass: u64,
    /// The first instruction that is not done.
    pub(super) next: usize,
    /// The instructions of the current round, if it is run side by side, and their cursors.
    pub(super) round: Range<usize>,
    pub(super) cursors: Vec<Cursor>,
    pub(super) lent: Option<u64>,
}

impl Executor {
    pub(super) fn new(lane: Lane, lane_bytes: usize) -> Self {
        let (scratch, cursors) = (Scratch::default(), Vec::new());
        Self { lane, lane_bytes, scratch, pieces: 0, pass: 0, next: 0, round: 0..0, cursors, lent: None }
    }

    /// The frame of the current pass, given where its scratch is.
    #[inline(always)]
    pub(super) fn frame(&self, run: &Run, scratch: *mut u8) -> Frame {
        let buffers = [run.input, run.output, scratch, scratch];
        let mut site = Site { buffers, hash: run.hash, first_slot: run.first_slot };
        if let Some(earlier) = &run.plan.earlier {
            let shift = earlier.slice * self.pass as usize;
            site.buffers[..2].iter_mut().for_each(|start| *start = start.wrapping_add(shift));
            site.hash = mix(run.hash, !self.pass);
            site.first_slot = run.first_slot.wrapping_add(self.pass * u64::from(run.plan.program.slots));
        }
        Frame { site, chunk: run.plan.pass(self.pass).chunk, lane_bytes: self.lane_bytes }
    }

    /// Does what can be done of the channel's oldest call, and says whether it is over.
    ///
    /// # Safety
    /// The run's buffers are as its plan needs them.
    pub(super) unsafe fn advance(&mut self, run: &Run, devices: &mut Devices, patience: Patience) -> Result<bool> {
        let plan = &*run.plan;
        if self.lane.missing_mate().is_some() && !devices.lanes.attach(&mut self.lane) {
            return Ok(false);
        }
        loop {
            let pass = plan.pass(self.pass);
            let scratch = self.scratch.reserve(pass.scratch_bytes)?;
            let frame = self.frame(run, scratch);
            // SAFETY: the caller's promise, and the scratch was just reserved.
            let is_over = unsafe {
                if pass.is_simple && self.round.is_empty() {
                    self.in_order(plan, pass, &frame, devices, patience)?
                } else {
                    self.side_by_side(plan, pass, &frame, devices, patience)?
                }
            };
            if !is_over {
                return Ok(false);
            } else if self.pass + 1 == plan.passes() {
                break;
            }
            (self.pass, self.next) = (self.pass + 1, 0);
        }
        if plan.uses_network && !owes_nothing(plan, devices.link())? {
            return Ok(false);
        }
        if let Some(block) = &plan.epilogue {
            // SAFETY: the block lies in the output.
            unsafe { run.output.add(block.start).copy_to(run.output, block.len()) };
        }
        self.lane.prepare_ring(plan.prepared_bytes);
        (self.pass, self.next) = (0, 0);
        Ok(true)
    }

    /// # Safety
    /// The frame's buffers are as the pass needs them.
    #[inline(always)]
    unsafe fn in_order(
        &mut self,
        plan: &Plan,
        pass: &Pass,
        frame: &Frame,
        devices: &mut Devices,
        patience: Patience,
    ) -> Result<bool> {
        let (mut next, mut spins) = (self.next, plan.spins(patience.spins));
        loop {
            // SAFETY: the caller's promise; program order is one of the orders that a program allows.
            next += unsafe { fused::run(&pass.fused[next..], &frame.site, &mut self.lane, devices, patience.spins) };
            let Some(instruction) = pass.instructions.get(next) else { break };
            let mut mover =
                Mover { frame, combiner: &plan.combiner, lane: &mut self.lane, devices, lent: &mut self.lent };
            // SAFETY: the same.
            if unsafe { mover.try_piece(instruction, 0) }? {
                next += 1;
            } else if spins > 0 && matches!(pass.fused[next], Fused::Unfused | Fused::Send { .. }) {
                spins -= 1;
            } else {
                break;
            }
        }
        self.pieces += (next - self.next) as u64;
        self.next = next;
        if next == pass.instructions.len() {
            return Ok(true);
        }
        if patience.looks_ahead && round_of(plan, next).end > next + 1 {
            // SAFETY: the caller's promise.
            return unsafe { self.side_by_side(plan, pass, frame, devices, Patience { spins: 0, ..patience }) };
        }
        Ok(false)
    }

    /// # Safety
    /// The frame's buffers are as the pass needs them.
    #[inline(never)]
    unsafe fn side_by_side(
        &mut self,
        plan: &Plan,
        pass: &Pass,
        frame: &Frame,
        devices: &mut Devices,
        patience: Patience,
    ) -> Result<bool> {
        let mut spins = plan.spins(patience.spins);
        loop {
            if self.round.is_empty() {
                if self.next == pass.instructions.len() {
                    return Ok(true);
                }
                if let Some((_, block)) = pass.interlude.as_ref().filter(|interlude| interlude.0 == self.next) {
                    let shift = plan.earlier.as_ref().map_or(0, |earlier| earlier.slice * self.pass as usize);
                    let output = frame.site.buffers[1].wrapping_sub(shift);
                    // SAFETY: the block lies in the output, which the rounds so far have finished with.
                    unsafe { output.add(block.start).copy_to(output, block.len()) };
                }
                self.round = round_of(plan, self.next);
                let cursor = |index| Cursor { done: u64::from(index < self.next), ahead: 0 };
                self.cursors.clear();
                self.cursors.extend(self.round.clone().map(cursor));
            }
            let before = self.pieces;
            // SAFETY: the caller's promise.
            let mut sweep =
                |wanted: fn(&Instruction) -> bool| unsafe { self.sweep(plan, pass, frame, devices, wanted) };
            if plan.choice.pull {
                // Lending costs nothing, and lets the peers go at their own pace. Long copies only fill the waits: made
                // early, they would push what the peers are about to read out of the cache.
                while sweep(Instruction::is_loan)? {}
                _ = sweep(|it| !it.is_long_copy())? || sweep(|_| true)?;
            } else {
                sweep(|_| true)?;
            }
            if self.next == self.round.end && self.has_its_memory_back(pass, devices) {
                self.round = 0..0;
            } else if self.pieces != before && !plan.uses_network {
                spins = patience.spins;
            } else if spins > 0 {
                spins -= 1;
            } else if self.pieces == before {
                return Ok(false);
            }
        }
    }

    /// Offers each unfinished instruction of the round that is `wanted` one piece, and says whether any took it.
    ///
    /// # Safety
    /// The frame's buffers are as the pass needs them.
    unsafe fn sweep(
        &mut self,
        plan: &Plan,
        pass: &Pass,
        frame: &Frame,
        devices: &mut Devices,
        wanted: fn(&Instruction) -> bool,
    ) -> Result<bool> {
        let (first, before) = (self.round.start, self.pieces);
        for index in self.next..self.round.end {
            let (instruction, piece) = (&pass.instructions[index], self.cursors[index - first].done);
            if plan.uses_network && !instruction.may_pull_ahead {
                // SAFETY: the caller's promise.
                unsafe { grant(instruction, &mut self.cursors[index - first], frame, devices) }?;
            }
            let pieces = |other: u32| pass.instructions[other as usize].pieces;
            let done = |other: u32| self.cursors[other as usize - first].done;
            if piece < instruction.pieces
                && wanted(instruction)
                && plan.program.may_advance(index as u32, piece, pieces, done)
            {
                let (combiner, lane, lent) = (&plan.combiner, &mut self.lane, &mut self.lent);
                let (mut mover, cursor) =
                    (Mover { frame, combiner, lane, devices, lent }, &mut self.cursors[index - first]);
                // SAFETY: the caller's promise, and the program allows the piece.
                let is_done = unsafe {
                    match instruction.may_pull_ahead {
                        true => mover.try_pulling_ahead(instruction, piece, &mut cursor.ahead),
                        false => mover.try_piece(instruction, piece),
                    }
                };
                if is_done? {
                    cursor.done += 1;
                    self.pieces += 1;
                }
            }
            if index == self.next && self.cursors[index - first].done == instruction.pieces {
                self.next += 1;
            }
        }
        Ok(self.pieces != before)
    }

    /// Whether the peers are done with what the round lent them.
    fn has_its_memory_back(&mut self, pass: &Pass, devices: &mut Devices) -> bool {
        self.lent.take_if(|ticket| self.lane.has_been_read(*ticket));
        let is_back = |instruction: &Instruction| match instruction.target {
            To::Bulk(far) if instruction.is_direct => devices.link().is_settled(far.edge),
            _ => true,
        };
        self.lent.is_none() && pass.instructions[self.round.clone()].iter().all(is_back)
    }
}

/// The instructions of the round that holds instruction `index`.
pub(super) fn round_of(plan: &Plan, index: usize) -> Range<usize> {
    let ends = &plan.program.round_ends;
    let round = ends.partition_point(|&end| end as usize <= index);
    round.checked_sub(1).map_or(0, |earlier| ends[earlier] as usize)..ends[round] as usize
}

/// Grants room for an instruction's next bulk pieces: for one always, and for more while that is cheap.
///
/// # Safety
/// The frame's buffers are as the instruction needs them.
unsafe fn grant(instruction: &Instruction, cursor: &mut Cursor, frame: &Frame, devices: &mut Devices) -> Result<()> {
    let link = devices.link();
    let is_free = instruction.is_direct && link.limits().cheap_registration;
    while cursor.ahead < instruction.pieces {
        let (piece, ahead) = (cursor.ahead, cursor.ahead.saturating_sub(cursor.done));
        if ahead > 0
            && if is_free { ahead == DIRECT_GRANT_DEPTH } else { ahead == GRANT_DEPTH || !link.has_spare_buffers() }
        {
            break;
        }
        for (from, _) in &instruction.sources {
            let From::Bulk(far) = from else { continue };
            let into = match &instruction.target {
                To::Local(place) if instruction.is_direct => Some(frame.address(place, piece)),
                _ => None,
            };
            let bytes = frame.piece_bytes(instruction, piece);
            // SAFETY: nothing earlier in the round touches a direct target, and what is later follows this piece.
            unsafe { link.grant(far.edge, frame.stamp(far, piece), bytes, instruction.bytes, into) }?;
        }
        cursor.ahead += 1;
    }
    Ok(())
}

/// Whether all that the call sends will arrive even if this rank now leaves the library.
#[inline]
pub(super) fn owes_nothing(plan: &Plan, link: &mut Link) -> Result<bool> {
    Ok(link.drain()? && plan.far_targets.iter().all(|far| link.is_settled(far.edge)))
}
