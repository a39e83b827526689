//! The room that a rank's lanes share for pieces that do not fit a slot.
//!
//! A lane borrows a whole *ring*, and keeps it until another lane needs one and all its pieces there have been read. No
//! lane ever waits for another's readers. One that finds every ring in use *spills* its pieces into an extent instead,
//! a few at a time, which goes back to the system once they have been read.

use super::directory::Directory;
use super::lane::State;
use super::ring::{Geometry, Label, MAX_RING_BYTES, Reservation};
use crate::Result;
use crate::node::{Extent, Mapping};
use rustix::mm::{Advice, madvise};
use std::ptr::NonNull;

/// A rank touches this many rings before its lanes take them from each other, which costs a cache miss each time.
const EAGER_RINGS: usize = 2;
/// How much a lane may have spilled and unread, unless one piece is longer.
const SPILL_WINDOW: usize = 16 << 10;
const SPILL_EXTENT_BYTES: usize = 4 * MAX_RING_BYTES;

/// An extent that is filled from its start.
struct Spill {
    extent: Extent,
    mapping: Mapping,
    used: usize,
    /// For each piece that may be unread: its lane, that lane's channel, and its ticket.
    pieces: Vec<(NonNull<State>, u64, u64)>,
}

/// Every pointer here is to a state that outlives the pool, and that is borrowed only for one call of a method.
pub(super) struct Pool {
    geometry: Geometry,
    /// The lane that has each ring that has been touched, if any has.
    holders: Vec<Option<NonNull<State>>>,
    /// The ring to try to take next.
    hand: usize,
    spills: Vec<Spill>,
}

impl Pool {
    pub(super) fn new(geometry: Geometry) -> Self {
        Self { geometry, holders: Vec::with_capacity(geometry.rings), hand: 0, spills: Vec::new() }
    }

    /// Gives a lane that has none a ring, if one can be had.
    ///
    /// # Safety
    /// No state is borrowed.
    #[cold]
    pub(super) unsafe fn find_ring(&mut self, mut lane: NonNull<State>, directory: &Directory) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.tidy(directory) }?;
        let touched = self.holders.len();
        let mut found = self.holders.iter().position(Option::is_none);
        for _ in 0..if touched < EAGER_RINGS.min(self.geometry.rings) { 0 } else { touched } {
            if found.is_some() {
                break;
            }
            self.hand = (self.hand + 1) % touched;
            // SAFETY: the caller's promise.
            let holder = unsafe { self.holders[self.hand].expect("no ring is free").as_mut() };
            if holder.has_been_read(holder.last_in_ring, directory)? {
                (holder.ring, found) = (None, Some(self.hand));
            }
        }
        if found.is_none() && touched < self.geometry.rings {
            let start = directory.rings(directory.node.index()).wrapping_add(touched * MAX_RING_BYTES);
            // One fault of a reader's then maps many pages, where it would otherwise take one for each.
            // SAFETY: the range is this rank's ring, and the advice changes no contents. Without it, faults do the same.
            _ = unsafe { madvise(start.cast(), self.geometry.ring_bytes, Advice::LinuxPopulateWrite) };
            self.holders.push(None);
            found = Some(touched);
        }
        if let Some(ring) = found {
            self.holders[ring] = Some(lane);
            // SAFETY: the caller's promise.
            unsafe { lane.as_mut() }.ring = Some(ring * MAX_RING_BYTES);
        }
        Ok(())
    }

    /// Takes back the ring of a lane whose pieces have all been read.
    pub(super) fn give_back(&mut self, lane: &mut State) {
        if let Some(offset) = lane.ring.take() {
            self.holders[offset / MAX_RING_BYTES] = None;
        }
    }

    /// Finds room for a piece of a lane that has no ring, unless the lane has too much unread.
    ///
    /// # Safety
    /// No state is borrowed.
    #[cold]
    pub(super) unsafe fn spill(
        &mut self,
        mut lane: NonNull<State>,
        label: &Label,
        directory: &Directory,
    ) -> Result<Option<(Reservation, *mut u8)>> {
        // SAFETY: the caller's promise.
        let state = unsafe { lane.as_mut() };
        let window = SPILL_WINDOW.min(self.geometry.ring_bytes).max(label.bytes.next_power_of_two());
        let Some(mut reservation) = state.writer.reserve_ring(&state.views, label, window) else { return Ok(None) };
        if self.spills.last().is_none_or(|spill| spill.used + label.bytes > SPILL_EXTENT_BYTES) {
            let node = &directory.node;
            let extent = node.allocate(SPILL_EXTENT_BYTES)?;
            let mapping = node.map(node.index(), extent).inspect_err(|_| node.release(extent))?;
            self.spills.push(Spill { extent, mapping, used: 0, pieces: Vec::new() });
        }
        let spill = self.spills.last_mut().expect("one was just made");
        let offset = spill.used;
        spill.used += label.bytes.next_multiple_of(super::ring::SLOT_BYTES);
        spill.pieces.push((lane, state.id, reservation.ticket));
        reservation.position = offset;
        Ok(Some((reservation, spill.mapping.start().wrapping_add(offset))))
    }

    /// The extent that the last piece was spilled into.
    pub(super) fn last_extent(&self) -> Extent {
        self.spills.last().expect("a piece was spilled").extent
    }

    /// Whether [`Pool::tidy`] may have something to do.
    #[inline(always)]
    pub(super) fn has_spilled(&self) -> bool {
        self.spills.len() > 1
    }

    /// Returns the full extents whose pieces have all been read. The last one stays, to be filled up.
    ///
    /// # Safety
    /// No state is borrowed.
    pub(super) unsafe fn tidy(&mut self, directory: &Directory) -> Result<()> {
        for index in (0..self.spills.len().saturating_sub(1)).rev() {
            let pieces = &mut self.spills[index].pieces;
            while let Some(&(mut lane, id, ticket)) = pieces.last() {
                // SAFETY: the caller's promise.
                let lane = unsafe { lane.as_mut() };
                if lane.id == id && lane.is_open && !lane.has_been_read(ticket, directory)? {
                    break;
                }
                pieces.pop();
            }
            if pieces.is_empty() {
                directory.node.release(self.spills.remove(index).extent);
            }
        }
        Ok(())
    }
}
