//! A [`Step`] with one operand: copying, packing, unpacking or pulling it to where it must go.

use super::frame::{Piece, Step};
use super::operand::{Operand, Storage};
use crate::Result;
use crate::plan::{Instruction, Operands, Source, Target};
use crate::way::Way;
use allhands_kernels::copy;

/// The most that is pulled in one system call, and the same where a later instruction waits for the pieces.
const PULLED_AT_ONCE: usize = 1 << 20;
const FORWARDED_AT_ONCE: usize = 128 << 10;

impl Step<'_> {
    /// # Safety
    /// Both are valid for `bytes`, and apart.
    #[inline(always)]
    pub(super) unsafe fn copy_plain(&self, from: *const u8, into: *mut u8, bytes: usize, streams: bool) {
        // SAFETY: the caller's promise.
        unsafe {
            match bytes {
                ..=copy::SHORT => copy::short(from, into, bytes),
                _ if streams => (self.devices.stream)(from, into, bytes),
                _ => (self.devices.copy)(from, into, bytes),
            }
        }
    }

    /// Copies between any two kinds of storage. `ahead` counts the instruction's pieces that have been pulled.
    ///
    /// # Safety
    /// The operand and `into` are valid for the piece, and apart unless they are the same.
    #[inline(never)]
    pub(super) unsafe fn copy(
        &mut self,
        instruction: &Instruction,
        operand: Operand,
        (into, storage): (*mut u8, Storage),
        piece: Piece,
        ahead: &mut u64,
    ) -> Result<()> {
        let (from, bytes, chunk) = (operand.data, piece.bytes, self.frame.chunk);
        let streams = self.frame.way == Way::Streaming && matches!(instruction.target, Target::Near(_));
        // SAFETY: the caller's promise. A pattern lives as long as its call.
        unsafe {
            match (operand.storage, storage) {
                // A bulk piece may have landed where it belongs.
                (Storage::Plain, Storage::Plain) if from == into => {}
                (Storage::Plain | Storage::Mapped, Storage::Plain) => self.copy_plain(from, into, bytes, streams),
                (Storage::Plain | Storage::Mapped, Storage::Gaps(pattern, at)) => {
                    (*pattern).unpack(from, into, at, bytes)
                }
                (Storage::Gaps(pattern, at), Storage::Plain) if !streams => (*pattern).pack(from, at, into, bytes),
                (Storage::Plain | Storage::Mapped, Storage::Scattered(view, at)) => {
                    self.ports.walker().copy::<false>(self.run, view, at, from.cast_mut(), bytes)
                }
                (Storage::Scattered(view, at), Storage::Plain) => {
                    self.ports.walker().copy::<true>(self.run, view, at, into, bytes)
                }
                (Storage::Private { .. }, Storage::Plain) if piece.number < *ahead => {}
                (Storage::Private { ready, is_split }, Storage::Plain) => {
                    // Pieces that lie end to end on both sides take one system call.
                    let is_whole = instruction.is_first && self.frame.block.is_none();
                    let most = match instruction.target {
                        Target::Local(_) if is_whole && instruction.is_last => PULLED_AT_ONCE,
                        Target::Local(_) if is_whole => FORWARDED_AT_ONCE,
                        _ => 0,
                    };
                    let pieces = (most / chunk).min(ready.div_ceil(chunk)).max(1);
                    self.pull(instruction, from, into, (pieces * chunk).min(piece.total - piece.start), is_split)?;
                    *ahead = piece.number + pieces as u64;
                    self.prefetch(instruction, piece, *ahead);
                }
                _ => self.copy_through_tile(instruction, operand, (into, storage), bytes, streams)?,
            }
        }
        Ok(())
    }

    /// A copy of which neither side has a plain address here, or that is both packed and streamed.
    ///
    /// # Safety
    /// As for [`Step::copy`].
    unsafe fn copy_through_tile(
        &mut self,
        instruction: &Instruction,
        operand: Operand,
        (into, storage): (*mut u8, Storage),
        bytes: usize,
        streams: bool,
    ) -> Result<()> {
        let (tile, tile_bytes) =
            self.devices.tiles.for_copying(bytes, matches!(operand.storage, Storage::Private { .. }))?;
        for start in (0..bytes).step_by(tile_bytes.max(1)) {
            let length = tile_bytes.min(bytes - start);
            // SAFETY: the caller's promise, and the tile is as long.
            unsafe {
                match operand.storage {
                    Storage::Gaps(pattern, at) => (*pattern).pack(operand.data, at + start, tile, length),
                    Storage::Scattered(view, at) => {
                        self.ports.walker().copy::<true>(self.run, view, at + start, tile, length)
                    }
                    _ => self.pull(instruction, operand.data.wrapping_add(start), tile, length, false)?,
                }
                match storage {
                    Storage::Gaps(pattern, at) => (*pattern).unpack(tile, into, at + start, length),
                    Storage::Scattered(view, at) => {
                        self.ports.walker().copy::<false>(self.run, view, at + start, tile, length)
                    }
                    _ => self.copy_plain(tile, into.add(start), length, streams),
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// `into` is valid for `bytes`.
    unsafe fn pull(
        &self,
        instruction: &Instruction,
        from: *const u8,
        into: *mut u8,
        bytes: usize,
        is_split: bool,
    ) -> Result<()> {
        let Operands::One(Source::Near(mate, _)) = instruction.operands else { unreachable!("only node mates lend") };
        // SAFETY: the caller's promise.
        Ok(unsafe { self.devices.lanes.pull(&self.ports.lane, mate as usize, from, into, bytes, is_split) }?)
    }

    /// Asks for the slots of the pieces that have been pulled with `piece`, so that their misses overlap.
    fn prefetch(&self, instruction: &Instruction, piece: Piece, end: u64) {
        let Operands::One(Source::Near(mate, message)) = instruction.operands else { return };
        for number in piece.number + 1..end {
            self.ports.lane.prefetch(mate as usize, &Piece { number, ..piece }.label(self.run, message));
        }
    }
}
