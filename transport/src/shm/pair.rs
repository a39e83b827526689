//! Lanes with one reader, for messages: one for each directed pair of node mates, made when it is first used.
//!
//! Such a lane is an extent of its writer's, with slots and a ring of its own. It follows the slot protocol of
//! [`ring`], but its reader does not know a piece's length beforehand.
//!
//! A reader finds its active writers by its *bell*, which has a bit for each rank of the node. A writer sets its bit if
//! it finds it clear, and the reader clears the bits of lanes that have been idle. The two can cross, so the bell is only
//! a hint: a reader also looks at its other lanes in turn. No ordering of the bell's accesses matters.

use super::cache::{LINE_BYTES, linger, prefetch, prefetch_to_read, prefetch_to_write};
use super::directory::OFFSETS_AT;
use super::lane::fills_second_line;
use super::ring::{self, ACKS_AT, Geometry, HEADER_BYTES, Label, Location, Reservation, Words, Writer};
use super::ring::{MAX_SHORT_BYTES, SLOT_BYTES, SLOTS_AT};
use super::{Lanes, View};
use crate::Result;
use crate::node::{Extent, Mapping};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Where the ring starts, counted as the slots are. A lane has no notes, so its extent starts with its slots.
const RING_AT: usize = ACKS_AT + 2 * SLOT_BYTES;
/// The bounds of a lane's ring, and what the rings to all mates may take together before they are made smaller.
const RING_BYTES: [usize; 2] = [32 << 10, 128 << 10];
const RING_BUDGET: usize = 2 << 20;
/// The longest piece: a short one, and room for what describes it.
const MAX_PIECE_BYTES: usize = MAX_SHORT_BYTES + LINE_BYTES;
const MIN_PIECE_BYTES: usize = 512;

/// The writer's end of a lane.
pub struct Sender {
    view: View,
    /// How many pieces it has published.
    sent: u64,
    /// The word of the reader's bell, and this rank's bit in it.
    bell: View,
    bit: u64,
    writer: Writer,
    _mapping: Mapping,
}

/// The reader's end of a lane.
pub struct Receiver {
    view: View,
    /// How many pieces it has consumed, and the ticket of the one that it has found.
    read: u64,
    ticket: u64,
    geometry: Geometry,
    _mapping: Mapping,
}

/// This rank's bell. Its bits are numbered as [`Node::ranks`](crate::node::Node::ranks).
#[derive(Clone, Copy)]
pub struct Bell(View);

/// Shows in a writer's table where its lane to `reader` is, now that it is ready.
pub fn list(table: &impl Words, reader: usize, offset: u64) {
    // Release pairs with the Acquire in `find`.
    table.store(OFFSETS_AT + reader * 8, offset, Release);
}

/// What has been [listed](list).
pub fn find(table: &impl Words, reader: usize) -> Option<u64> {
    Some(table.load(OFFSETS_AT + reader * 8, Acquire)).filter(|&offset| offset != 0)
}

impl Lanes {
    fn pair_geometry(&self) -> Geometry {
        let ring_bytes = (RING_BUDGET / self.node().size().next_power_of_two()).clamp(RING_BYTES[0], RING_BYTES[1]);
        Geometry { ring_bytes: ring_bytes.min(self.geometry.ring_bytes).max(MIN_PIECE_BYTES), ..self.geometry }
    }

    fn map_pair(&self, writer: usize, offset: u64) -> Result<(View, Mapping)> {
        let mapping = self.node().map(writer, Extent { offset, bytes: self.pair_bytes() as u64 })?;
        Ok((View::new(mapping.start().wrapping_sub(SLOTS_AT)), mapping))
    }

    fn pair_bytes(&self) -> usize {
        RING_AT - SLOTS_AT + self.pair_geometry().ring_bytes
    }

    /// The longest piece that a [`Sender`] takes.
    pub fn longest_pair_piece(&self) -> usize {
        self.pair_geometry().ring_bytes.min(MAX_PIECE_BYTES)
    }

    /// Makes this rank's lane to the rank at this index of the node. It is done once, and waits for nobody.
    ///
    /// # Safety
    /// The result is used only while `self` lives.
    pub unsafe fn open_sender(&self, mate: usize) -> Result<Sender> {
        let (own, extent) = (self.node().index(), self.node().allocate(self.pair_bytes())?);
        let (view, _mapping) = self.map_pair(own, extent.offset).inspect_err(|_| self.node().release(extent))?;
        let mut writer = Writer::new(self.pair_geometry());
        writer.start(&view, 0, 1);
        list(&self.directory.pairs(own), mate, extent.offset);
        let bell = View::new(self.directory.pairs(mate).at(own / 64 * 8));
        Ok(Sender { view, sent: 0, bell, bit: 1 << (own % 64), writer, _mapping })
    }

    /// Finds the lane from the rank at this index of the node, if it has made it.
    pub fn open_receiver(&self, mate: usize) -> Result<Option<Receiver>> {
        let offset = find(&self.directory.pairs(mate), self.node().index());
        let open = |(view, _mapping)| Receiver { view, read: 0, ticket: 0, geometry: self.pair_geometry(), _mapping };
        offset.map(|offset| self.map_pair(mate, offset).map(open)).transpose()
    }

    /// This rank's bell.
    ///
    /// # Safety
    /// The result is used only while `self` lives.
    #[inline]
    pub unsafe fn bell(&self) -> Bell {
        Bell(self.directory.pairs(self.node().index()))
    }
}

impl Bell {
    /// The bits of 64 mates, from mate `64 * word` on.
    #[inline(always)]
    pub fn word(self, word: usize) -> u64 {
        assert!(word * 8 < OFFSETS_AT);
        self.0.load(word * 8, Relaxed)
    }

    /// Clears some of them.
    pub fn clear(self, word: usize, bits: u64) {
        assert!(word * 8 < OFFSETS_AT);
        self.0.word(word * 8).fetch_and(!bits, Relaxed);
    }
}

impl Sender {
    /// Has `write` fill a piece of `bytes` and publishes it, unless the reader has yet to free the room.
    #[inline(always)]
    pub fn send(&mut self, bytes: usize, write: impl FnOnce(*mut u8)) -> bool {
        let label = Label { slot: self.sent, stamp: self.sent + 1, bytes, total: bytes };
        let (view, geometry) = (self.view, *self.writer.geometry());
        let slot = view.at(geometry.slot_offset(label.slot));
        if label.is_inline() {
            let Some(reservation) = self.writer.reserve_slot(&[Some(view)], &label) else { return false };
            write(slot.wrapping_add(HEADER_BYTES));
            self.publish(&label, reservation, Location::Slot);
        } else {
            let Some(reservation) = self.writer.reserve_ring(&[Some(view)], &label, geometry.ring_bytes) else {
                return false;
            };
            prefetch_to_write(slot);
            write(view.at(RING_AT + reservation.position));
            self.publish(&label, reservation, Location::Ring(reservation.position as u64));
            // The reader last held the lines of the next piece, and the time in which it reads this one is free.
            let ahead = (0..bytes).step_by(LINE_BYTES);
            ahead.for_each(|ahead| prefetch_to_write(view.at(RING_AT + self.writer.position_ahead(ahead))));
        }
        true
    }

    #[inline(always)]
    fn publish(&mut self, label: &Label, reservation: Reservation, location: Location) {
        self.writer.publish(&self.view, label, reservation, location, &[0]);
        self.sent += 1;
        if self.bell.load(0, Relaxed) & self.bit == 0 {
            self.bell.word(0).fetch_or(self.bit, Relaxed);
        }
    }

    /// Where the next piece will be announced.
    #[inline(always)]
    pub fn next_slot(&self) -> *const u8 {
        self.view.at(self.writer.geometry().slot_offset(self.sent))
    }
}

impl Receiver {
    /// Whether the next piece has come.
    #[inline(always)]
    pub fn has_piece(&self) -> bool {
        self.view.load(self.geometry.slot_offset(self.read), Relaxed) == self.read + 1
    }

    /// Polls up to `spins` more times for the next piece, which may have about `bytes`. The moment that it comes, this
    /// rank starts to take the line at `reply`, which it will probably write next.
    #[inline(always)]
    pub fn wait(&self, bytes: usize, reply: *const u8, mut spins: u32) -> bool {
        let second = if fills_second_line(bytes) { LINE_BYTES } else { 0 };
        let (slot, idle) = (self.view.at(self.geometry.slot_offset(self.read)), std::ptr::from_ref(self).cast());
        loop {
            prefetch_to_read(slot.wrapping_add(second));
            let has_come = self.has_piece();
            // Without a branch, as in `Lanes::receive`.
            let wanted = std::hint::select_unpredictable(has_come, reply, idle);
            prefetch_to_write(wanted);
            prefetch_to_write(wanted.wrapping_add(second));
            if has_come || spins == 0 {
                return has_come;
            }
            spins -= 1;
            linger();
        }
    }

    /// The next piece and its length, if it has come. One that lies outside the lane has no bytes.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<(*const u8, usize)> {
        let (bytes, location, ticket) = self.geometry.peek(&self.view, self.read, self.read + 1)?;
        self.ticket = ticket;
        let slot = self.view.at(self.geometry.slot_offset(self.read) + HEADER_BYTES);
        Some(match location {
            Location::Slot => (slot, bytes as usize),
            Location::Ring(offset) if offset.saturating_add(bytes) <= self.geometry.ring_bytes as u64 => {
                let start = self.view.at(RING_AT + offset as usize);
                prefetch(start, (bytes as usize).min(16 * LINE_BYTES));
                (start, bytes as usize)
            }
            _ => (slot, 0),
        })
    }

    /// Frees the piece that [`Receiver::peek`] found.
    #[inline(always)]
    pub fn consume(&mut self) {
        ring::acknowledge(&self.view, 0, self.ticket);
        self.read += 1;
    }
}
