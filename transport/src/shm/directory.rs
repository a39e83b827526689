//! Where a rank's lanes are, and how its mates find them without a message.
//!
//! A rank's segment is a hash table of its open lanes (see [`header`]), the list of its *shelves*, the first shelf, its
//! rings, and the table of its `pair` lanes. A shelf holds some dozens of lanes. Further shelves are
//! extents, which are made and mapped when they are first needed.

use super::View;
use super::cache::{prefetch_to_read, prefetch_to_write};
use super::header::{self, CHAINS, chain_of};
use super::ring::{ACKS_AT, MAX_READERS, MAX_RING_BYTES, MAX_RINGS, SLOT_BYTES, SLOTS_AT, Words};
use crate::Result;
use crate::node::{Extent, Mapping, Node};
use std::cell::RefCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The word that is set once the rank's program has ended.
const FINALIZED_AT: usize = CHAINS * 8;
/// The bell of the rank's mail, and the offset of the extent with the queues that it writes.
const BELL_AT: usize = FINALIZED_AT + 8;
const QUEUES_AT: usize = BELL_AT + 8;
/// The word at which the list of the shelves starts.
const SHELVES: usize = QUEUES_AT / 8 + 1;
/// The lanes that the library may open on its own behalf, beyond those that the program may.
pub(super) const OWN_LANES: usize = 1 << 16;
/// The table of pair lanes: the rank's bell, and then for each mate the offset of the lane to it, or zero.
pub(super) const OFFSETS_AT: usize = MAX_READERS / 8;
const TABLE_BYTES: usize = OFFSETS_AT + MAX_READERS * 8;
const SHELF_BYTES: usize = 1 << 20;
/// Parts of the segment start at multiples of the largest page size.
const ALIGNMENT: usize = 64 << 10;

/// An odd number of slots, so that the same word of many lanes does not fall into one set of the cache.
const fn lane_bytes(mates: usize) -> usize {
    ((ACKS_AT + mates * 8).div_ceil(SLOT_BYTES) | 1) * SLOT_BYTES
}

fn first_shelf_at(capacity: usize) -> usize {
    let shelves = (capacity + OWN_LANES).div_ceil(SHELF_BYTES / lane_bytes(MAX_READERS));
    ((SHELVES + shelves) * 8).next_multiple_of(ALIGNMENT)
}

/// The length of the segment of a rank that may open `capacity` lanes.
pub fn segment_bytes(capacity: usize) -> usize {
    first_shelf_at(capacity) + SHELF_BYTES + MAX_RINGS * MAX_RING_BYTES + TABLE_BYTES.next_multiple_of(ALIGNMENT)
}

/// The directories of a node's ranks. A rank is named by its index in [`Node::ranks`], and a lane by its number.
pub(super) struct Directory {
    pub(super) node: Node,
    pub(super) capacity: usize,
    first_shelf_at: usize,
    lane_bytes: usize,
    lanes_per_shelf: usize,
    /// Each rank's further shelves, as far as they are mapped here.
    shelves: RefCell<Vec<Vec<Option<Mapping>>>>,
}

impl Directory {
    pub(super) fn new(node: Node, capacity: usize) -> Self {
        assert!(node.segment_bytes() >= segment_bytes(capacity), "the segments are too short");
        let lane_bytes = lane_bytes(node.size().min(MAX_READERS));
        let shelves = RefCell::new(std::iter::repeat_with(Vec::new).take(node.size()).collect());
        let (first_shelf_at, lanes_per_shelf) = (first_shelf_at(capacity), SHELF_BYTES / lane_bytes);
        Self { node, capacity: capacity + OWN_LANES, first_shelf_at, lane_bytes, lanes_per_shelf, shelves }
    }

    /// The start of a rank's rings.
    #[inline(always)]
    pub(super) fn rings(&self, rank: usize) -> *mut u8 {
        self.node.segment(rank).wrapping_add(self.first_shelf_at + SHELF_BYTES)
    }

    /// A rank's table of the lanes that carry messages.
    #[inline]
    pub(super) fn pairs(&self, rank: usize) -> View {
        View::new(self.rings(rank).wrapping_add(MAX_RINGS * MAX_RING_BYTES))
    }

    /// Makes this rank's lane `number`, which is the first that it does not have yet.
    pub(super) fn add(&self, number: usize) -> Result<View> {
        let (own, shelf) = (self.node.index(), number / self.lanes_per_shelf);
        if shelf > 0 && self.table(own).load((SHELVES + shelf) * 8, Relaxed) == 0 {
            // The Release in `list` publishes it.
            self.table(own).store((SHELVES + shelf) * 8, self.node.allocate(SHELF_BYTES)?.offset, Relaxed);
        }
        self.lane(own, number)
    }

    /// Starts to take ownership of the line that [`Directory::list`] will write.
    pub(super) fn prepare_chain(&self, id: u64) {
        prefetch_to_write(self.table(self.node.index()).at(chain_of(id)));
    }

    /// Lets the mates find this rank's lane `number` under `id`.
    pub(super) fn list(&self, number: usize, lane: View, id: u64) {
        header::list(&self.table(self.node.index()), &lane, number, id);
    }

    /// Takes this rank's lane `number` out of its chain.
    pub(super) fn unlist(&self, number: usize, id: u64) {
        let own = self.node.index();
        header::unlist(self.table(own), number, id, |it| self.lane(own, it).expect("a rank's own lanes are mapped"));
    }

    /// A rank's lane of channel `id`. It may be missed while that rank changes the chain, so whoever needs it polls.
    pub(super) fn find(&self, rank: usize, id: u64) -> Result<Option<View>> {
        // Its first piece is mostly what the finder is after.
        let lane = |number| self.lane(rank, number).inspect(|lane| prefetch_to_read(lane.at(SLOTS_AT)));
        header::find(&self.table(rank), id, self.capacity, lane)
    }

    pub(super) fn mark_finalized(&self) {
        // Release pairs with the Acquire in `has_finalized`.
        self.table(self.node.index()).store(FINALIZED_AT, 1, Release);
    }

    pub(super) fn has_finalized(&self, rank: usize) -> bool {
        self.table(rank).load(FINALIZED_AT, Acquire) != 0
    }

    pub(super) fn bell(&self, rank: usize) -> &AtomicU64 {
        self.word(rank, BELL_AT)
    }

    pub(super) fn queues(&self, rank: usize) -> &AtomicU64 {
        self.word(rank, QUEUES_AT)
    }

    fn word(&self, rank: usize, offset: usize) -> &AtomicU64 {
        // SAFETY: the word is aligned, lies in a segment that the node keeps mapped, and is only accessed as an atomic.
        unsafe { AtomicU64::from_ptr(self.table(rank).at(offset).cast()) }
    }

    fn table(&self, rank: usize) -> View {
        View::new(self.node.segment(rank))
    }

    fn lane(&self, rank: usize, number: usize) -> Result<View> {
        if number < self.lanes_per_shelf {
            return Ok(View::new(self.node.segment(rank).wrapping_add(self.first_shelf_at + number * self.lane_bytes)));
        }
        let (shelf, shelves) = (number / self.lanes_per_shelf, &mut self.shelves.borrow_mut()[rank]);
        shelves.resize_with(shelves.len().max(shelf + 1), || None);
        let mapping = match &mut shelves[shelf] {
            Some(mapping) => mapping,
            unmapped => {
                let offset = self.table(rank).load((SHELVES + shelf) * 8, Relaxed);
                unmapped.insert(self.node.map(rank, Extent { offset, bytes: SHELF_BYTES as u64 })?)
            }
        };
        Ok(View::new(mapping.start().wrapping_add(number % self.lanes_per_shelf * self.lane_bytes)))
    }
}
