//! What one piece of one instruction does: find its operands, find room for its result, compute, publish, release.
//!
//! [`Step::run`] is the only code that moves a collective's data, whatever the algorithm, the form or the transport.
//! Between seeing a peer's stamp and writing its own, a rank is on every other rank's critical path, so each processor
//! instruction there counts. [`Step::run_short`] therefore calls the same function with the kinds of its operands and
//! of its target spelt out, and the compiler drops from each of those copies whatever cannot happen in it.

use super::operand::Form;
use super::{Devices, Ports};
use crate::plan::{Instruction, Local, Operands, Run, Source, Target};
use crate::signature::stamp;
use crate::way::Way;
use crate::{Error, ErrorKind, Result};
use allhands_coll::schedule::Message;
use allhands_transport::shm::ring::Label;

/// Where a pass of a call finds its data.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    /// The input, the output and scratch. The fourth saves a bounds check.
    pub(super) buffers: [*mut u8; 4],
    pub(super) chunk: usize,
    /// How far into the vector, or into every block, the pass starts.
    pub(super) shift: usize,
    /// The size of the caller's blocks, if the pass has only a slice of each. Each slice is then one piece.
    pub(super) block: Option<usize>,
    pub(super) way: Way,
}

impl Frame {
    /// The frame of a call that is one pass.
    #[inline(always)]
    pub(super) fn whole(run: &Run, scratch: *mut u8) -> Self {
        let buffers = [run.buffers[0], run.buffers[1], scratch, scratch];
        Self { buffers, chunk: run.plan.chunk, shift: 0, block: None, way: Way::Ring }
    }

    #[inline(always)]
    pub(super) fn piece(&self, number: u64, total: usize) -> Piece {
        let start = number as usize * self.chunk;
        Piece { number, start, bytes: self.chunk.min(total - start), total, spins: 0 }
    }
}

/// A part of an instruction.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) number: u64,
    /// Where it starts in the instruction, its length, and the instruction's.
    pub(super) start: usize,
    pub(super) bytes: usize,
    pub(super) total: usize,
    /// How many more times to poll for each operand that has not come.
    pub(super) spins: u32,
}

impl Piece {
    #[inline(always)]
    pub(super) fn whole(bytes: usize, spins: u32) -> Self {
        Self { number: 0, start: 0, bytes, total: bytes, spins }
    }

    /// How both ends name it inside a node.
    #[inline(always)]
    pub(super) fn label(&self, run: &Run, message: Message) -> Label {
        let slot = run.first_slot.wrapping_add(u64::from(message.number) + self.number * u64::from(message.stride));
        Label { slot, stamp: self.stamp(run, message.number), bytes: self.bytes, total: self.total }
    }

    #[inline(always)]
    pub(super) fn stamp(&self, run: &Run, message: u32) -> u64 {
        stamp(run.hash, message, self.number)
    }
}

/// Runs the pieces of one pass. Where a method is `SHORT`, its instruction is one piece that is copied and not lent,
/// and the call is one pass over buffers without gaps.
pub(super) struct Step<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) frame: &'a Frame,
    pub(super) ports: &'a mut Ports,
    pub(super) devices: &'a mut Devices,
}

impl Step<'_> {
    /// Does a short instruction, or nothing, and says which.
    ///
    /// # Safety
    /// As for [`Step::run`].
    #[inline(always)]
    pub(super) unsafe fn run_short(&mut self, instruction: &Instruction, piece: Piece) -> Result<bool> {
        use {Operands::*, Source as From, Target as To};
        let ahead = &mut 0;
        // SAFETY: the caller's promise.
        unsafe {
            match (instruction.operands, instruction.target) {
                (One(from @ From::Local(_)), to @ To::Near(_)) => {
                    self.run::<true>(instruction, One(from), to, piece, ahead)
                }
                (One(from @ From::Near(..)), to @ To::Local(_)) => {
                    self.run::<true>(instruction, One(from), to, piece, ahead)
                }
                (One(from @ From::Local(_)), to @ To::Local(_)) => {
                    self.run::<true>(instruction, One(from), to, piece, ahead)
                }
                (Two(left @ From::Local(_), right @ From::Near(..)), to @ To::Local(_)) => {
                    self.run::<true>(instruction, Two(left, right), to, piece, ahead)
                }
                (Two(left @ From::Near(..), right @ From::Local(_)), to @ To::Local(_)) => {
                    self.run::<true>(instruction, Two(left, right), to, piece, ahead)
                }
                _ => run_other_short(
                    self.run,
                    self.frame,
                    self.ports,
                    self.devices,
                    instruction,
                    (piece.bytes, piece.spins),
                ),
            }
        }
    }

    /// Does any piece, or nothing, and says which. `ahead` counts the instruction's pieces that have been pulled.
    ///
    /// # Safety
    /// As for [`Step::run`].
    #[inline(never)]
    pub(super) unsafe fn run_any(&mut self, instruction: &Instruction, piece: Piece, ahead: &mut u64) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { self.run::<false>(instruction, instruction.operands, instruction.target, piece, ahead) }
    }

    /// # Safety
    /// The frame's buffers are as long as the plan needs, the program allows the piece now, and `operands` and `target`
    /// are the instruction's. The checker has shown that a target is apart from each operand, or is one of a combination's.
    #[inline(always)]
    unsafe fn run<const SHORT: bool>(
        &mut self,
        instruction: &Instruction,
        operands: Operands,
        target: Target,
        piece: Piece,
        ahead: &mut u64,
    ) -> Result<bool> {
        let reply = Some(instruction.reply);
        // SAFETY: the caller's promise, and whatever is found or produced is valid for the piece.
        unsafe {
            match operands {
                Operands::One(source) => {
                    let Some(operand) = self.find::<SHORT>(source, piece, reply)? else { return Ok(false) };
                    if let Source::Local(_) = source
                        && let Some(is_done) = self.hand_over::<SHORT>(instruction, operand, target, piece)?
                    {
                        return Ok(is_done);
                    }
                    let is_done = self.produce::<SHORT>(
                        instruction,
                        target,
                        piece,
                        #[inline(always)]
                        |step, into, form| {
                            if SHORT {
                                step.copy_plain(operand.data, into, piece.bytes, false);
                                return Ok(());
                            }
                            let copied = step.copy(instruction, operand, (into, form), piece, ahead);
                            step.confirm(source, operand.is_lent()).and(copied)
                        },
                    )?;
                    if is_done {
                        self.release::<SHORT>(source, operand.ticket, piece);
                    }
                    Ok(is_done)
                }
                Operands::Two(first, second) => {
                    let Some(left) = self.find::<SHORT>(first, piece, reply)? else { return Ok(false) };
                    let Some(right) = self.find::<SHORT>(second, piece, reply)? else { return Ok(false) };
                    let both = [left.address()?, right.address()?];
                    let is_done = self.produce::<SHORT>(
                        instruction,
                        target,
                        piece,
                        #[inline(always)]
                        |step, into, _| {
                            match step.run.plan.kernel {
                                Some(kernel) => kernel(into, both[0], both[1], piece.bytes),
                                None => step.devices.tiles.fold_two(step.run, into, both[0], both[1], piece.bytes)?,
                            }
                            step.confirm(first, !SHORT && left.is_lent())?;
                            step.confirm(second, !SHORT && right.is_lent())
                        },
                    )?;
                    if is_done {
                        self.release::<SHORT>(first, left.ticket, piece);
                        self.release::<SHORT>(second, right.ticket, piece);
                    }
                    Ok(is_done)
                }
                Operands::Many => {
                    let sources = || instruction.terms.iter().map(|term| term.0).enumerate();
                    let is_done = self.find_all::<SHORT>(instruction, piece)?
                        && self.produce::<SHORT>(instruction, target, piece, |step, into, _| {
                            step.devices.tiles.fold(step.run, into, piece.bytes)?;
                            sources()
                                .try_for_each(|(at, source)| step.confirm(source, !SHORT && step.devices.tickets[at].1))
                        })?;
                    if is_done {
                        sources()
                            .for_each(|(at, source)| self.release::<SHORT>(source, self.devices.tickets[at].0, piece));
                    }
                    Ok(is_done)
                }
            }
        }
    }

    /// Where a piece of this rank's memory is.
    #[inline(always)]
    pub(super) fn locate<const SHORT: bool>(&self, local: Local, piece: Piece) -> (*mut u8, Form) {
        let (base, offset) =
            (self.frame.buffers[usize::from(local.buffer & 3)], self.run.mark(local.offset) + piece.start);
        if SHORT || local.buffer > 1 {
            return (base.wrapping_add(offset), Form::Plain);
        }
        let offset = self.frame.shift + self.frame.block.map_or(offset, |block| offset / self.frame.chunk * block);
        match self.run.patterns[usize::from(local.buffer)] {
            None => (base.wrapping_add(offset), Form::Plain),
            Some(pattern) => (base, Form::Gaps(&raw const **pattern, offset)),
        }
    }

    /// A lender that has given up may have changed its buffer, or unmapped it and so made the read fail.
    #[inline(always)]
    fn confirm(&self, source: Source, is_lent: bool) -> Result<()> {
        match source {
            Source::Near(mate, _) if is_lent && self.ports.lane.has_failed(mate as usize) => {
                let peer = self.devices.lanes.node().ranks()[self.ports.lane.node_index(mate as usize)];
                let cause = format!("world rank {peer} gave up on the call while its data was being read");
                Err(Error::new(ErrorKind::Lost, cause).blaming(peer))
            }
            _ => Ok(()),
        }
    }
}

/// The short instructions that have no copy of their own. It takes a step in parts, so that those stay in registers.
///
/// # Safety
/// As for [`Step::run`].
#[inline(never)]
unsafe fn run_other_short(
    run: &Run,
    frame: &Frame,
    ports: &mut Ports,
    devices: &mut Devices,
    instruction: &Instruction,
    (bytes, spins): (usize, u32),
) -> Result<bool> {
    let (mut step, piece) = (Step { run, frame, ports, devices }, Piece::whole(bytes, spins));
    // SAFETY: the caller's promise.
    unsafe { step.run::<true>(instruction, instruction.operands, instruction.target, piece, &mut 0) }
}
