//! Reading a piece: waiting for its slot, and finding its data.

use super::cache::{LINE_BYTES, linger, prefetch_to_read, prefetch_to_write};
use super::lane::{NOTES_AT, fills_second_line};
use super::ring::{Found, HEADER_BYTES, Label, Location, MAX_RING_BYTES, MAX_RINGS, Words};
use super::{Lane, Lanes, View};
use crate::node::Extent;
use crate::{Error, Result};
use std::sync::atomic::Ordering::Relaxed;

/// How many extents of each mate's stay mapped.
const MAPPED_EXTENTS: usize = 8;
const RINGS_BYTES: u64 = (MAX_RINGS * MAX_RING_BYTES) as u64;
/// How many slots ahead a reader fetches.
const READ_AHEAD: u64 = 4;

/// Whose memory a piece is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// The library's.
    Lanes,
    /// A buffer of the writer's that is mapped here. The piece is good only if the writer [has not
    /// failed](Lane::has_failed) after it was read.
    Mapped,
    /// The same, but the address is one in the writer's process, for [`Lanes::pull`].
    Private {
        /// How much of the message may be read there.
        ready: usize,
        /// Whether the writer offers to do half of the copying.
        is_split: bool,
    },
}

/// A piece that has come.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// Its first byte, until it is acknowledged or another piece of that mate's is looked for.
    pub data: *const u8,
    /// What to [acknowledge](Lane::acknowledge).
    pub ticket: u64,
    /// Whose memory that is.
    pub holder: Holder,
}

impl Lanes {
    /// Polls up to `spins` more times for a piece of `mate`'s. One of the wrong length never comes. The moment that it
    /// does, this rank starts to [take](Lane::prepare_slot) the slot of its `reply`.
    #[inline(always)]
    pub fn receive(
        &mut self,
        lane: &mut Lane,
        mate: usize,
        label: &Label,
        reply: Option<u64>,
        mut spins: u32,
    ) -> Result<Option<Arrival>> {
        let view = match lane.state().views[mate] {
            Some(view) => view,
            None => match self.await_lane(lane, mate, spins)? {
                Some(view) => view,
                None => return Ok(None),
            },
        };
        let geometry = *lane.state().writer.geometry();
        let (slot, second) =
            (geometry.slot_offset(label.slot), if fills_second_line(label.bytes) { LINE_BYTES } else { 0 });
        let idle = lane.own.at(NOTES_AT);
        let reply = reply.map_or(idle, |reply| lane.own.at(geometry.slot_offset(reply)));
        loop {
            prefetch_to_read(view.at(slot + second));
            let has_come = view.load(slot, Relaxed) == label.stamp;
            // Without a branch, because the one that ends the loop is mispredicted, which takes some twenty cycles.
            let wanted = std::hint::select_unpredictable(has_come, reply, idle);
            prefetch_to_write(wanted);
            prefetch_to_write(wanted.wrapping_add(second));
            if has_come {
                break;
            } else if spins == 0 {
                return Ok(None);
            }
            spins -= 1;
            linger();
        }
        // A writer that runs ahead has written that slot already, and any other is about to take it in any case.
        prefetch_to_read(view.at(geometry.slot_offset(label.slot.wrapping_add(READ_AHEAD))));
        let (data, ticket) = match geometry.look(&view, label) {
            Found::Piece(Location::Slot, ticket) => (view.at(slot + HEADER_BYTES), ticket),
            Found::Piece(Location::Ring(offset), ticket) if fits(offset, label.bytes, RINGS_BYTES) => {
                (self.directory.rings(lane.node_index(mate)).wrapping_add(offset as usize), ticket)
            }
            _ => return self.receive_rare(lane, mate, *label),
        };
        Ok(Some(Arrival { data, ticket, holder: Holder::Lanes }))
    }

    /// A piece whose stamp has come, and that is neither in its slot nor in a ring.
    #[inline(never)]
    fn receive_rare(&mut self, lane: &mut Lane, mate: usize, label: Label) -> Result<Option<Arrival>> {
        let (rank, bytes) = (lane.node_index(mate), label.bytes);
        let Found::Piece(location, ticket) = self.inspect(lane, mate, &label) else { return Ok(None) };
        let (data, holder) = match location {
            Location::Slot | Location::Ring(_) => return Err(self.malformed(rank)),
            Location::Spilled(extent, offset) => (self.map(rank, extent, offset, bytes)?, Holder::Lanes),
            Location::Mapped(extent, offset) => (self.map(rank, extent, offset, bytes)?, Holder::Mapped),
            Location::Lent { address, ready, is_split } => {
                (address as *const u8, Holder::Private { ready: ready as usize, is_split })
            }
        };
        Ok(Some(Arrival { data, ticket, holder }))
    }

    /// What is in the slot of a piece of `mate`'s, for whoever wants to know why a call stands still.
    pub fn inspect(&self, lane: &mut Lane, mate: usize, label: &Label) -> Found {
        let view = lane.state_mut().view(mate, &self.directory);
        view.ok().flatten().map_or(Found::Nothing, |view| self.geometry.look(&view, label))
    }

    #[cold]
    fn await_lane(&self, lane: &mut Lane, mate: usize, spins: u32) -> Result<Option<View>> {
        for _ in 0..spins {
            if let Some(view) = lane.state_mut().view(mate, &self.directory)? {
                return Ok(Some(view));
            }
            linger();
        }
        lane.state_mut().view(mate, &self.directory)
    }

    /// The address of `bytes` that lie `offset` into an extent of a rank's. A mapping that outlives its extent is
    /// harmless: the same range of the file shows the same pages, whatever they are used for next.
    fn map(&mut self, rank: usize, extent: Extent, offset: u64, bytes: usize) -> Result<*const u8> {
        if !fits(offset, bytes, extent.bytes) {
            return Err(self.malformed(rank));
        }
        let mapped = &mut self.mapped[rank];
        match mapped.iter().position(|(known, _)| *known == extent) {
            Some(age) => mapped[..=age].rotate_right(1),
            None => {
                mapped.truncate(MAPPED_EXTENTS - 1);
                mapped.insert(0, (extent, self.directory.node.map(rank, extent)?));
            }
        }
        Ok(mapped[0].1.start().wrapping_add(offset as usize))
    }

    #[cold]
    fn malformed(&self, rank: usize) -> Error {
        let reason = "it named a piece outside its shared memory, which something must have overwritten".to_owned();
        Error::Lost { peer: self.node().ranks()[rank], reason }
    }
}

#[inline(always)]
fn fits(offset: u64, bytes: usize, length: u64) -> bool {
    offset <= length && bytes as u64 <= length - offset
}
