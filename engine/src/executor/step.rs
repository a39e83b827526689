//! What one piece of one instruction does: find its operands, find room for its result, compute, publish, release.
//!
//! [`Step::run`] is the only code that moves a collective's data, whatever the algorithm, the form or the transport.
//! Between seeing a peer's stamp and writing its own, a rank is on every other rank's critical path, so each processor
//! instruction there counts. [`Step::run_short`] therefore calls the same function with the kinds of its operands and
//! of its target spelt out, and the compiler drops from each of those copies whatever cannot happen in it.

use super::operand::{Form, Operand};
use super::target::Room;
use super::{Devices, Ports};
use crate::plan::{Instruction, Local, Operands, Run, Source, Target};
use crate::signature::stamp;
use crate::way::Way;
use crate::{Error, ErrorKind, Result};
use allhands_coll::schedule::Message;
use allhands_kernels::copy::{self, SHORT as INLINE_COPY};
use allhands_transport::shm::ring::Label;

/// The most that is pulled in one system call, and the same where a later instruction waits for the pieces.
const PULLED_AT_ONCE: usize = 1 << 20;
const FORWARDED_AT_ONCE: usize = 128 << 10;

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
                _ => Step { run: self.run, frame: self.frame, ports: self.ports, devices: self.devices }
                    .run_other_short(instruction, piece.bytes, piece.spins),
            }
        }
    }

    /// # Safety
    /// As for [`Step::run`].
    #[inline(never)]
    unsafe fn run_other_short(&mut self, instruction: &Instruction, bytes: usize, spins: u32) -> Result<bool> {
        let piece = Piece::whole(bytes, spins);
        // SAFETY: the caller's promise.
        unsafe { self.run::<true>(instruction, instruction.operands, instruction.target, piece, &mut 0) }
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
        // SAFETY: the caller's promise, and whatever is found or reserved is valid for the piece.
        unsafe {
            match operands {
                Operands::One(source) => {
                    let Some(operand) = self.find::<SHORT>(source, piece, reply)? else { return Ok(false) };
                    if let Source::Local(_) = source
                        && let Some(is_done) = self.hand_over::<SHORT>(instruction, operand, target, piece)?
                    {
                        return Ok(is_done);
                    }
                    let Some(room) = self.reserve::<SHORT>(target, piece)? else { return Ok(false) };
                    let copied = self.copy::<SHORT>(instruction, source, operand, &room, piece, ahead);
                    self.confirm::<SHORT>(source, operand.is_lent()).and(copied)?;
                    self.publish::<SHORT>(instruction, room, piece)?;
                    self.release::<SHORT>(source, operand.ticket, piece);
                }
                Operands::Two(first, second) => {
                    let Some(left) = self.find::<SHORT>(first, piece, reply)? else { return Ok(false) };
                    let Some(right) = self.find::<SHORT>(second, piece, reply)? else { return Ok(false) };
                    let Some(room) = self.reserve::<SHORT>(target, piece)? else { return Ok(false) };
                    let (into, terms) = (room.data(), [(left.address()?, 0), (right.address()?, 1)]);
                    match self.run.plan.kernel {
                        Some(kernel) => kernel(into, terms[0].0, terms[1].0, piece.bytes),
                        None => self.devices.tiles.fold_two(self.run, into, terms, piece.bytes)?,
                    }
                    self.confirm::<SHORT>(first, left.is_lent())?;
                    self.confirm::<SHORT>(second, right.is_lent())?;
                    self.publish::<SHORT>(instruction, room, piece)?;
                    self.release::<SHORT>(first, left.ticket, piece);
                    self.release::<SHORT>(second, right.ticket, piece);
                }
                Operands::Many => {
                    if !self.find_all::<SHORT>(instruction, piece)? {
                        return Ok(false);
                    }
                    let Some(room) = self.reserve::<SHORT>(target, piece)? else { return Ok(false) };
                    self.devices.tiles.fold(self.run, room.data(), piece.bytes)?;
                    for (index, &(source, _)) in instruction.terms.iter().enumerate() {
                        self.confirm::<SHORT>(source, self.devices.tickets[index].1)?;
                    }
                    self.publish::<SHORT>(instruction, room, piece)?;
                    for (index, &(source, _)) in instruction.terms.iter().enumerate() {
                        self.release::<SHORT>(source, self.devices.tickets[index].0, piece);
                    }
                }
            }
        }
        Ok(true)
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

    /// # Safety
    /// The operand and the room are valid for the piece, and apart unless they are the same.
    #[inline(always)]
    unsafe fn copy<const SHORT: bool>(
        &mut self,
        instruction: &Instruction,
        source: Source,
        operand: Operand,
        room: &Room,
        piece: Piece,
        ahead: &mut u64,
    ) -> Result<()> {
        let (from, into, bytes) = (operand.data, room.data(), piece.bytes);
        let streams = !SHORT && self.frame.way == Way::Streaming && matches!(room, Room::Near(..));
        // SAFETY: the caller's promise. A pattern lives as long as its call.
        unsafe {
            match (operand.form, room.form()) {
                // A bulk piece may have landed where it belongs.
                (Form::Plain, Form::Plain) if !SHORT && from == into => {}
                (Form::Plain | Form::Mapped, Form::Plain) if bytes <= INLINE_COPY => copy::short(from, into, bytes),
                (Form::Plain | Form::Mapped, Form::Plain) if streams => (self.devices.stream)(from, into, bytes),
                (Form::Plain | Form::Mapped, Form::Plain) => (self.devices.copy)(from, into, bytes),
                (Form::Plain | Form::Mapped, Form::Gaps(pattern, at)) => (*pattern).unpack(from, into, at, bytes),
                (Form::Gaps(pattern, at), Form::Plain) if !streams => (*pattern).pack(from, at, into, bytes),
                (Form::Private { .. }, Form::Plain) if piece.number < *ahead => {}
                (Form::Private { ready, is_split }, Form::Plain) => {
                    // Pieces that lie end to end on both sides take one system call.
                    let most = match instruction.is_first && self.frame.block.is_none() {
                        true if instruction.is_last && matches!(room, Room::Local(..)) => PULLED_AT_ONCE,
                        true if matches!(room, Room::Local(..)) => FORWARDED_AT_ONCE,
                        _ => 0,
                    };
                    let pieces = (most / self.frame.chunk).min(ready.div_ceil(self.frame.chunk)).max(1);
                    let bytes = (pieces * self.frame.chunk).min(piece.total - piece.start);
                    self.pull(source, from, into, bytes, is_split)?;
                    *ahead = piece.number + pieces as u64;
                    self.prefetch(source, piece, pieces as u64);
                }
                _ => self.copy_through_tile(source, operand, room, bytes, streams)?,
            }
        }
        Ok(())
    }

    /// A copy of which neither side has a plain address here, or that is both packed and streamed.
    ///
    /// # Safety
    /// As for [`Step::copy`].
    #[inline(never)]
    unsafe fn copy_through_tile(
        &mut self,
        source: Source,
        operand: Operand,
        room: &Room,
        bytes: usize,
        streams: bool,
    ) -> Result<()> {
        let (tile, tile_bytes) = self.devices.tiles.for_copying(bytes, matches!(operand.form, Form::Private { .. }))?;
        for start in (0..bytes).step_by(tile_bytes.max(1)) {
            let length = tile_bytes.min(bytes - start);
            // SAFETY: the caller's promise, and the tile is as long.
            unsafe {
                match operand.form {
                    Form::Gaps(pattern, at) => (*pattern).pack(operand.data, at + start, tile, length),
                    _ => self.pull(source, operand.data.wrapping_add(start), tile, length, false)?,
                }
                match room.form() {
                    Form::Gaps(pattern, at) => (*pattern).unpack(tile, room.data(), at + start, length),
                    _ if streams => (self.devices.stream)(tile, room.data().add(start), length),
                    _ => (self.devices.copy)(tile, room.data().add(start), length),
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// `into` is valid for `bytes`.
    unsafe fn pull(&self, source: Source, from: *const u8, into: *mut u8, bytes: usize, is_split: bool) -> Result<()> {
        let Source::Near(mate, _) = source else { unreachable!("only node mates lend their memory") };
        // SAFETY: the caller's promise.
        Ok(unsafe { self.devices.lanes.pull(&self.ports.lane, mate as usize, from, into, bytes, is_split) }?)
    }

    /// Asks for the slots of the pieces after `piece` that have been pulled with it, so that their misses overlap.
    fn prefetch(&self, source: Source, piece: Piece, pieces: u64) {
        let Source::Near(mate, message) = source else { return };
        for number in piece.number + 1..piece.number + pieces {
            self.ports.lane.prefetch(mate as usize, &Piece { number, ..piece }.label(self.run, message));
        }
    }

    /// A lender that has given up may have changed its buffer, or unmapped it and so made the read fail.
    #[inline(always)]
    fn confirm<const SHORT: bool>(&self, source: Source, is_lent: bool) -> Result<()> {
        match source {
            Source::Near(mate, _) if !SHORT && is_lent && self.ports.lane.has_failed(mate as usize) => {
                let peer = self.devices.lanes.node().ranks()[self.ports.lane.node_index(mate as usize)];
                let cause = format!("world rank {peer} gave up on the call while its data was being read");
                Err(Error::new(ErrorKind::Lost, cause).blaming(peer))
            }
            _ => Ok(()),
        }
    }
}
