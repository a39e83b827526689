//! The slot protocol: one writer, many readers, no read-modify-write.
//!
//! Every piece takes a *slot* of its writer's lane, whose first word is its **stamp**: a digest of the call and of the
//! piece's place in it. Writer and readers work out slot and stamp on their own, so a reader polls one cache line for
//! one value, and data of another call can never satisfy it.
//!
//! | word | holds |
//! | --- | --- |
//! | 0 | the stamp, written last |
//! | 1 | the piece's ticket, with its tag in the low byte: the length of a short message, or the kind of its [`Location`] |
//! | 2.. | a short message itself; otherwise the message's length and the piece's location |
//!
//! The **ticket** counts the bytes of ring that the writer has ever used. A reader that is done with a piece stores the
//! ticket in its own lane. The writer reads those acknowledgements only when it is about to reuse something.

use crate::node::Extent;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

/// The bytes of a slot: two cache lines, which processors fetch as a pair.
pub const SLOT_BYTES: usize = 128;
/// The bytes before a slot's payload, which leave 48 in the stamp's cache line.
pub const HEADER_BYTES: usize = 16;
/// The longest message that travels in its slot.
pub const MAX_INLINE: usize = SLOT_BYTES - HEADER_BYTES;
/// A piece up to this long is *short*: passing its cache lines takes longer than copying it.
pub const MAX_SHORT_BYTES: usize = 8 << 10;
/// The most slots that a lane may have.
pub const MAX_SLOTS: usize = 64;
/// The largest data ring, and so the longest piece.
pub const MAX_RING_BYTES: usize = 256 << 10;
/// The most rings that a rank may have. Only those that it has used take memory.
pub const MAX_RINGS: usize = 16;
/// How many of them a lane rotates through. Together they are larger than a core's own cache.
pub const ROTATED_RINGS: usize = 8;
/// The most ranks that may share a lane.
pub const MAX_READERS: usize = 2048;

/// Where in a lane the slots start. Its header and notes lie before them.
pub const SLOTS_AT: usize = 7 << 10;
/// Where the acknowledgements start, a word for each mate. They end the lane.
pub const ACKS_AT: usize = SLOTS_AT + MAX_SLOTS * SLOT_BYTES;

/// Tickets are multiples of this, which frees their low byte.
const GRAIN: u64 = 256;
const IN_RING: u64 = 251;
const SPILLED: u64 = 252;
const MAPPED: u64 = 253;
const LENT: u64 = 254;
const SPLIT: u64 = 255;

/// A lane's memory as atomic words. The model checker substitutes its own.
pub trait Words {
    /// Loads the word at a byte offset.
    fn load(&self, offset: usize, order: Ordering) -> u64;
    /// Stores the word at a byte offset.
    fn store(&self, offset: usize, value: u64, order: Ordering);
}

/// The sizes of a rank's lanes and rings, the same on all ranks. Tests shrink them.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// A power of two up to [`MAX_SLOTS`].
    pub slots: usize,
    /// A power of two from 256 to [`MAX_RING_BYTES`].
    pub ring_bytes: usize,
    /// How many rings the rank's lanes share, up to [`MAX_RINGS`].
    pub rings: usize,
    /// Where tickets start: a multiple of 256.
    pub first_ticket: u64,
}

impl Default for Geometry {
    fn default() -> Self {
        Self { slots: MAX_SLOTS, ring_bytes: MAX_RING_BYTES, rings: MAX_RINGS, first_ticket: 0 }
    }
}

/// Which piece is meant. Both ends compute it.
#[derive(Clone, Copy, Debug)]
pub struct Label {
    /// Taken modulo the number of slots. Two pieces that meet in a slot only wait for each other.
    pub slot: u64,
    /// What the slot's first word will be.
    pub stamp: u64,
    /// The length of this piece.
    pub bytes: usize,
    /// The length of the whole message.
    pub total: usize,
}

impl Label {
    /// Whether the piece travels in its slot.
    #[inline(always)]
    pub fn is_inline(&self) -> bool {
        self.total <= MAX_INLINE && self.bytes == self.total
    }
}

/// Where a piece's data is. A reader must check the numbers, which are its writer's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// In its slot, after the header.
    Slot,
    /// This far into the writer's rings.
    Ring(u64),
    /// This far into an extent that the writer copied it to, for want of a ring.
    Spilled(Extent, u64),
    /// This far into an extent that is the caller's buffer.
    Mapped(Extent, u64),
    /// In the writer's private memory.
    Lent {
        /// Its address there.
        address: u64,
        /// How much of the message, from this piece on, may be read there.
        ready: u64,
        /// Whether the writer offers to do half of the copying.
        is_split: bool,
    },
}

/// A slot and a ticket for one piece.
#[derive(Clone, Copy, Debug)]
pub struct Reservation {
    /// How far into its ring or extent the piece goes, unless it goes in its slot.
    pub position: usize,
    /// What its readers will acknowledge.
    pub ticket: u64,
    slot: usize,
}

/// What a reader finds in a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// Not this piece.
    Nothing,
    /// The piece, and the ticket to acknowledge.
    Piece(Location, u64),
    /// The message has this length instead of the expected one.
    WrongLength(u64),
}

#[inline(always)]
fn is_before(ticket: u64, other: u64) -> bool {
    (ticket.wrapping_sub(other) as i64) < 0
}

impl Geometry {
    /// Where a piece's slot is.
    #[inline(always)]
    pub fn slot_offset(&self, slot: u64) -> usize {
        SLOTS_AT + self.slot_index(slot) * SLOT_BYTES
    }

    #[inline(always)]
    fn slot_index(&self, slot: u64) -> usize {
        slot as usize & (self.slots - 1) & (MAX_SLOTS - 1)
    }

    /// A reader's prefetcher runs on past the end of a piece, and would take the next one's lines from their writer. So
    /// a short piece is followed by a gap: a page, in a ring of full size.
    #[inline(always)]
    fn gap_after(&self, label: &Label) -> u64 {
        if label.bytes <= MAX_SHORT_BYTES { (self.ring_bytes / MAX_SLOTS) as u64 & !(GRAIN - 1) } else { 0 }
    }

    /// Looks for a piece in its writer's lane.
    #[inline(always)]
    pub fn look(&self, writer: &impl Words, label: &Label) -> Found {
        match self.peek(writer, label.slot, label.stamp) {
            Some((total, location, ticket)) if total == label.total as u64 => Found::Piece(location, ticket),
            Some((total, ..)) => Found::WrongLength(total),
            None => Found::Nothing,
        }
    }

    /// The length of the message that a piece belongs to, the piece's location and its ticket, if it has come.
    #[inline(always)]
    pub fn peek(&self, writer: &impl Words, slot: u64, stamp: u64) -> Option<(u64, Location, u64)> {
        let slot = self.slot_offset(slot);
        // Acquire pairs with the Release in `Writer::publish`.
        if writer.load(slot, Acquire) != stamp {
            return None;
        }
        let word = |index: usize| writer.load(slot + 8 * index, Relaxed);
        let first = word(1);
        let (ticket, tag) = (first & !(GRAIN - 1), first % GRAIN);
        let (total, location) = match tag {
            _ if tag <= MAX_INLINE as u64 => (tag, Location::Slot),
            IN_RING => (word(2), Location::Ring(word(3))),
            SPILLED => (word(2), Location::Spilled(Extent { offset: word(4), bytes: word(5) }, word(3))),
            MAPPED => (word(2), Location::Mapped(Extent { offset: word(4), bytes: word(5) }, word(3))),
            _ => (word(2), Location::Lent { address: word(3), ready: word(4), is_split: tag == SPLIT }),
        };
        Some((total, location, ticket))
    }
}

/// Tells the lane's `writer`-th rank, through the reader's own lane, that its pieces up to `ticket` have been read.
#[inline(always)]
pub fn acknowledge(reader: &impl Words, writer: usize, ticket: u64) {
    // Release pairs with the Acquire in `Writer::refresh`.
    reader.store(ACKS_AT + writer * 8, ticket, Release);
}

/// One reader's pieces with tickets in `read + 1..=owed` may be unread.
#[derive(Clone, Copy, Debug)]
struct Debt {
    read: u64,
    owed: u64,
}

/// The writer's private side of a lane. Its methods take the readers' lanes, as far as they have been found.
#[derive(Debug)]
pub struct Writer {
    geometry: Geometry,
    index: usize,
    /// The last ticket given out.
    head: u64,
    /// Where the next piece may start in the data ring.
    next: u64,
    /// Every piece up to this ticket is known to have been read.
    frontier: u64,
    debts: Vec<Debt>,
    occupants: [u64; MAX_SLOTS],
}

impl Writer {
    /// A writer that has yet to [start](Writer::start).
    pub fn new(geometry: Geometry) -> Self {
        Self { geometry, index: 0, head: 0, next: 0, frontier: 0, debts: Vec::new(), occupants: [0; MAX_SLOTS] }
    }

    /// Starts afresh as number `index` of `ranks`, and clears the acknowledgements in its lane.
    pub fn start(&mut self, lane: &impl Words, index: usize, ranks: usize) {
        let first = self.geometry.first_ticket;
        (0..ranks).for_each(|writer| acknowledge(lane, writer, first));
        (self.index, self.head, self.next, self.frontier) = (index, first, first, first);
        self.occupants.fill(first);
        self.debts.clear();
        self.debts.resize(ranks, Debt { read: first, owed: first });
    }

    /// The lane's geometry.
    #[inline(always)]
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// Reserves the slot of a piece that needs no ring, unless what is there is still unread.
    #[inline(always)]
    pub fn reserve_slot(&mut self, lanes: &[Option<impl Words>], label: &Label) -> Option<Reservation> {
        let slot = self.geometry.slot_index(label.slot);
        let reservation = Reservation { position: 0, slot, ticket: self.head.wrapping_add(GRAIN) };
        self.has_been_read(lanes, self.occupants[slot]).then_some(reservation)
    }

    /// Reserves a slot, and room in a ring of `ring_bytes`, unless what is in either is still unread.
    #[inline(always)]
    pub fn reserve_ring(
        &mut self,
        lanes: &[Option<impl Words>],
        label: &Label,
        ring_bytes: usize,
    ) -> Option<Reservation> {
        let slot = self.geometry.slot_index(label.slot);
        let (ring, bytes) = (ring_bytes as u64, (label.bytes as u64).next_multiple_of(GRAIN));
        assert!(bytes <= ring, "a piece is longer than its ring");
        let left = ring - (self.next & (ring - 1));
        let start = if bytes > left { self.next.wrapping_add(left) } else { self.next };
        let ticket = start.wrapping_add(bytes);
        let (mut needed, overwritten) = (self.occupants[slot], ticket.wrapping_sub(ring));
        if is_before(needed, overwritten) {
            needed = if is_before(overwritten, self.head) { overwritten } else { self.head };
        }
        let reservation = Reservation { position: (start & (ring - 1)) as usize, slot, ticket };
        self.has_been_read(lanes, needed).then_some(reservation)
    }

    /// Shows `readers` the piece that is at `location`.
    #[inline(always)]
    pub fn publish(&mut self, lane: &impl Words, label: &Label, at: Reservation, location: Location, readers: &[u32]) {
        let slot = SLOTS_AT + at.slot * SLOT_BYTES;
        let describe = |tag: u64, words: &[u64]| {
            lane.store(slot + 16, label.total as u64, Relaxed);
            words.iter().enumerate().for_each(|(index, &word)| lane.store(slot + 24 + 8 * index, word, Relaxed));
            tag
        };
        let tag = match location {
            Location::Slot => label.total as u64,
            Location::Ring(offset) => describe(IN_RING, &[offset]),
            Location::Spilled(extent, offset) => describe(SPILLED, &[offset, extent.offset, extent.bytes]),
            Location::Mapped(extent, offset) => describe(MAPPED, &[offset, extent.offset, extent.bytes]),
            Location::Lent { address, ready, is_split } => {
                describe(if is_split { SPLIT } else { LENT }, &[address, ready])
            }
        };
        lane.store(slot + 8, at.ticket | tag, Relaxed);
        // Release pairs with the Acquire in `Geometry::peek`.
        lane.store(slot, label.stamp, Release);

        for &reader in readers {
            let debt = &mut self.debts[reader as usize];
            if debt.read == debt.owed {
                debt.read = self.head;
            }
            debt.owed = at.ticket;
        }
        self.head = at.ticket;
        let gap = if let Location::Ring(_) = location { self.geometry.gap_after(label) } else { 0 };
        self.next = at.ticket.wrapping_add(gap);
        self.occupants[at.slot % MAX_SLOTS] = at.ticket;
    }

    /// How far into the ring the byte is that lies `bytes` into the next piece.
    #[inline(always)]
    pub fn position_ahead(&self, bytes: usize) -> usize {
        (self.next as usize).wrapping_add(bytes) & (self.geometry.ring_bytes - 1)
    }

    /// Whether every piece up to `ticket` has been read.
    #[inline(always)]
    pub fn has_been_read(&mut self, lanes: &[Option<impl Words>], ticket: u64) -> bool {
        !is_before(self.frontier, ticket) || !is_before(self.refresh(lanes), ticket)
    }

    /// The readers that had pieces left when last asked.
    pub fn laggards(&self) -> impl Iterator<Item = usize> {
        self.debts.iter().enumerate().filter(|(_, debt)| debt.read != debt.owed).map(|(reader, _)| reader)
    }

    #[inline(never)]
    fn refresh(&mut self, lanes: &[Option<impl Words>]) -> u64 {
        self.frontier = self.head;
        for (debt, lane) in self.debts.iter_mut().zip(lanes).filter(|(debt, _)| debt.read != debt.owed) {
            // Acquire pairs with the Release in `acknowledge`.
            let read = lane.as_ref().map_or(debt.read, |lane| lane.load(ACKS_AT + self.index * 8, Acquire));
            if is_before(debt.read, read) && !is_before(debt.owed, read) {
                debt.read = read;
            }
            if debt.read != debt.owed && is_before(debt.read, self.frontier) {
                self.frontier = debt.read;
            }
        }
        self.frontier
    }
}
