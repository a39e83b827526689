//! The operands of a [`Step`]: finding each where it is, and releasing it once it has been used.

use super::frame::{Piece, Step};
use super::walker::Found;
use crate::plan::{Far, Instruction, Local, Source, VIEW};
use crate::{Error, ErrorKind, Result};
use allhands_kernels::pack::Pattern;
use allhands_transport::shm::{Arrival, Holder};

/// A poll of the network takes about as long as this many of a slot.
const SPINS_PER_POLL: u32 = 4;

/// What an address means.
#[derive(Clone, Copy)]
pub(super) enum Storage {
    Plain,
    /// It lies in a node mate's own buffer, which is mapped here.
    Mapped,
    /// It is an address in a node mate's process: see [`Holder::Private`].
    Private {
        ready: usize,
        is_split: bool,
    },
    /// It is the base of a buffer with gaps, and the data starts this far into that buffer's packed bytes.
    Gaps(*const Pattern, usize),
    /// It means nothing: the data starts this far into a view, or into its lengths.
    Scattered(Local, usize),
}

/// An operand that is there.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub(super) data: *const u8,
    pub(super) storage: Storage,
    /// What to acknowledge to a node mate.
    pub(super) ticket: u64,
}

impl Operand {
    #[inline(always)]
    pub(super) fn is_lent(&self) -> bool {
        matches!(self.storage, Storage::Mapped | Storage::Private { .. })
    }

    /// Where a reduction can read it.
    #[inline(always)]
    pub(super) fn address(&self) -> Result<*const u8> {
        match self.storage {
            Storage::Plain | Storage::Mapped => Ok(self.data),
            _ => Err(Error::new(ErrorKind::Mismatch, "a peer lent private memory to a reduction, which none may")),
        }
    }
}

impl Step<'_> {
    /// Where a piece of this rank's memory is.
    #[inline(always)]
    pub(super) fn locate<const SHORT: bool>(&self, local: Local, piece: Piece) -> (*mut u8, Storage) {
        if !SHORT && local.buffer >= VIEW {
            return match self.ports.walker().find(self.run, local, piece.start) {
                Found::Here(data) => (data, Storage::Plain),
                Found::InBuffer(buffer, offset) => self.in_buffer(buffer, offset),
                Found::Scattered => (std::ptr::null_mut(), Storage::Scattered(local, piece.start)),
            };
        }
        let (base, offset) =
            (self.frame.buffers[usize::from(local.buffer & 3)], self.run.mark(local.offset) + piece.start);
        if SHORT || local.buffer > 1 {
            return (base.wrapping_add(offset), Storage::Plain);
        }
        let offset = self.frame.shift + self.frame.block.map_or(offset, |block| offset / self.frame.chunk * block);
        self.in_buffer(local.buffer.into(), offset)
    }

    #[inline(always)]
    fn in_buffer(&self, buffer: usize, offset: usize) -> (*mut u8, Storage) {
        let base = self.frame.buffers[buffer];
        match self.run.patterns[buffer] {
            None => (base.wrapping_add(offset), Storage::Plain),
            Some(pattern) => (base, Storage::Gaps(&raw const **pattern, offset)),
        }
    }

    /// An operand, if it has come. One of the wrong length never does, and the watch finds out why. `reply` is the
    /// message that this rank will send its node next.
    #[inline(always)]
    pub(super) fn find<const SHORT: bool>(
        &mut self,
        source: Source,
        piece: Piece,
        reply: Option<u32>,
    ) -> Result<Option<Operand>> {
        Ok(match source {
            Source::Local(local) => {
                let (data, storage) = self.locate::<SHORT>(local, piece);
                Some(Operand { data, storage, ticket: 0 })
            }
            Source::Near(mate, message) => {
                let reply = reply.filter(|_| SHORT).map(|reply| self.run.first_slot.wrapping_add(reply.into()));
                let (lane, label) = (&mut self.ports.lane, piece.label(self.run, message));
                let arrival = self.devices.lanes.receive(lane, mate as usize, &label, reply, piece.spins)?;
                arrival.and_then(|Arrival { data, ticket, holder }| {
                    let storage = match holder {
                        Holder::Lanes => Storage::Plain,
                        _ if SHORT => return None,
                        Holder::Mapped => Storage::Mapped,
                        Holder::Private { ready, is_split } => Storage::Private { ready, is_split },
                    };
                    Some(Operand { data, storage, ticket })
                })
            }
            Source::Far(far) => {
                self.find_far(far, piece)?.map(|data| Operand { data, storage: Storage::Plain, ticket: 0 })
            }
        })
    }

    #[inline]
    fn find_far(&mut self, far: Far, piece: Piece) -> Result<Option<*const u8>> {
        let (is_eager, stamp) = (self.is_eager(piece.total), piece.stamp(self.run, far.message));
        let link = self.devices.link();
        let edge = self.ports.edge(far, link)?;
        Ok(match is_eager {
            true if piece.spins > 0 => link.wait_for_eager(edge, stamp, piece.bytes, piece.spins / SPINS_PER_POLL),
            true => link.look_eager(edge, stamp, piece.bytes, piece.total),
            false => link.look_bulk(edge, stamp),
        })
    }

    /// Whether a message of this length crosses the network without waiting for a grant.
    #[inline(always)]
    pub(super) fn is_eager(&self, total: usize) -> bool {
        total.min(self.frame.chunk) <= self.ports.eager_limit
    }

    /// Gathers the operands of a fold, and says whether all have come.
    #[inline(always)]
    pub(super) fn find_all<const SHORT: bool>(&mut self, instruction: &Instruction, piece: Piece) -> Result<bool> {
        // Asking for every slot first lets the cache misses overlap.
        for &(source, _) in &instruction.terms {
            if let Source::Near(mate, message) = source {
                self.ports.lane.prefetch(mate as usize, &piece.label(self.run, message));
            }
        }
        self.devices.tiles.terms.clear();
        self.devices.tickets.clear();
        for &(source, merges) in &instruction.terms {
            let Some(operand) = self.find::<SHORT>(source, piece, None)? else { return Ok(false) };
            self.devices.tiles.terms.push((operand.address()?, merges));
            self.devices.tickets.push((operand.ticket, operand.is_lent()));
        }
        if SHORT {
            self.ports.lane.prepare_slot(self.run.first_slot.wrapping_add(instruction.reply.into()), piece.bytes);
        }
        Ok(true)
    }

    /// Lets an operand's sender reuse its room.
    #[inline(always)]
    pub(super) fn release<const SHORT: bool>(&mut self, source: Source, ticket: u64, piece: Piece) {
        match source {
            Source::Local(_) => {}
            Source::Near(mate, _) => self.ports.lane.acknowledge(mate as usize, ticket),
            Source::Far(far) => {
                let (edge, stamp) = (self.ports.edges[&far.rank], piece.stamp(self.run, far.message));
                match SHORT || self.is_eager(piece.total) {
                    true => self.devices.link().consume_eager(edge, stamp, piece.bytes),
                    false => self.devices.link().consume_bulk(edge, stamp),
                }
            }
        }
    }
}
