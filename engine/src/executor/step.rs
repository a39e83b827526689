//! What one piece of one instruction does: find its operands, find room for its result, compute, publish, release.
//!
//! [`Step::run`] is the only code that moves a collective's data, whatever the algorithm, the storage or the transport.
//! Between seeing a peer's stamp and writing its own, a rank is on every other rank's critical path, so each processor
//! instruction there counts. [`Step::run_short`] therefore calls the same function with the kinds of its operands and
//! of its target spelt out, and the compiler drops from each of those copies whatever cannot happen in it.

use super::frame::{Frame, Piece, Step};
use super::{Devices, Ports};
use crate::plan::{Instruction, Operands, Run, Source, Target};
use crate::{Error, ErrorKind, Result};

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
                        |step, into, storage| {
                            if SHORT {
                                step.copy_plain(operand.data, into, piece.bytes, false);
                                return Ok(());
                            }
                            let copied = step.copy(instruction, operand, (into, storage), piece, ahead);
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
