//! The room that a rank's lanes share for pieces that do not fit a slot.
//!
//! A lane borrows a whole *ring*, and keeps it until another lane needs one and all its pieces there have been read. No
//! lane ever waits for another's readers. One that finds every ring in use *spills* its pieces into an extent instead,
//! a few at a time, which goes back to the system once they have been read.
//!
//! A lane may also *rotate*: after each lap of its ring, it moves to the one that has been unused the longest. Where a
//! piece lies is in its slot, so readers notice nothing.

use super::directory::Directory;
use super::lane::State;
use super::ring::{Geometry, Label, MAX_RING_BYTES, ROTATED_RINGS, Reservation};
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

/// Who has a ring.
#[derive(Clone, Copy)]
enum Borrower {
    Nobody,
    Lane(NonNull<State>),
    /// A lane that has moved on. The ring is free once its pieces up to this ticket have been read.
    Former(NonNull<State>, u64),
}

/// Every pointer here is to a state that outlives the pool, and that is borrowed only for one call of a method.
pub(super) struct Pool {
    geometry: Geometry,
    /// For each ring that has been touched.
    borrowers: Vec<Borrower>,
    /// The ring to try to take next.
    hand: usize,
    spills: Vec<Spill>,
}

impl Pool {
    pub(super) fn new(geometry: Geometry) -> Self {
        Self { geometry, borrowers: Vec::with_capacity(geometry.rings), hand: 0, spills: Vec::new() }
    }

    /// Gives a lane that has none a ring, if one can be had.
    ///
    /// # Safety
    /// No state is borrowed.
    #[cold]
    pub(super) unsafe fn find_ring(&mut self, lane: NonNull<State>, directory: &Directory) -> Result<()> {
        // SAFETY: the caller's promise, here and below.
        unsafe { self.tidy(directory) }?;
        let mut found = self.borrowers.iter().position(|borrower| matches!(borrower, Borrower::Nobody));
        if found.is_none() && self.borrowers.len() >= EAGER_RINGS.min(self.geometry.rings) {
            // SAFETY: as above.
            found = unsafe { self.next_read(directory, true) }?;
        }
        if let Some(ring) = found.or_else(|| self.touch(directory)) {
            // SAFETY: as above.
            unsafe { self.give(ring, lane) };
        }
        Ok(())
    }

    /// Moves a lane from its ring to the next that no lane uses, if there is one.
    ///
    /// # Safety
    /// No state is borrowed.
    #[cold]
    pub(super) unsafe fn rotate(&mut self, lane: NonNull<State>, directory: &Directory) -> Result<()> {
        // SAFETY: the caller's promise, here and below.
        let &State { ring: Some(offset), last_in_ring, .. } = (unsafe { lane.as_ref() }) else { return Ok(()) };
        let spare = self.borrowers.iter().filter(|borrower| !matches!(borrower, Borrower::Lane(_))).count();
        // All at once, so that only one call waits for their pages.
        (spare + 1..ROTATED_RINGS).for_each(|_| _ = self.touch(directory));
        // SAFETY: as above.
        if let Some(ring) = unsafe { self.next_read(directory, false) }? {
            self.borrowers[offset / MAX_RING_BYTES] = Borrower::Former(lane, last_in_ring);
            // SAFETY: as above.
            unsafe { self.give(ring, lane) };
        }
        Ok(())
    }

    /// The next ring in turn that has no unread piece. One that a lane uses counts only if it `may_take` that.
    ///
    /// # Safety
    /// No state is borrowed.
    unsafe fn next_read(&mut self, directory: &Directory, may_take: bool) -> Result<Option<usize>> {
        for _ in 0..self.borrowers.len() {
            self.hand = (self.hand + 1) % self.borrowers.len();
            // SAFETY: the caller's promise.
            let is_read = unsafe {
                match self.borrowers[self.hand] {
                    Borrower::Nobody => true,
                    Borrower::Former(mut lane, ticket) => lane.as_mut().has_been_read(ticket, directory)?,
                    Borrower::Lane(mut lane) => {
                        let lane = lane.as_mut();
                        may_take && lane.has_been_read(lane.last_in_ring, directory)?
                    }
                }
            };
            if is_read {
                return Ok(Some(self.hand));
            }
        }
        Ok(None)
    }

    /// Adds a ring that has never been used, unless there is none left.
    fn touch(&mut self, directory: &Directory) -> Option<usize> {
        let ring = Some(self.borrowers.len()).filter(|&ring| ring < self.geometry.rings)?;
        let start = directory.rings(directory.node.index()).wrapping_add(ring * MAX_RING_BYTES);
        // One fault of a reader's then maps many pages, where it would otherwise take one for each.
        // SAFETY: the range is this rank's ring, and the advice changes no contents. Without it, faults do the same.
        _ = unsafe { madvise(start.cast(), self.geometry.ring_bytes, Advice::LinuxPopulateWrite) };
        self.borrowers.push(Borrower::Nobody);
        Some(ring)
    }

    /// # Safety
    /// No state is borrowed, and the ring has no unread piece.
    unsafe fn give(&mut self, ring: usize, mut lane: NonNull<State>) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Borrower::Lane(mut former) = std::mem::replace(&mut self.borrowers[ring], Borrower::Lane(lane)) {
                former.as_mut().ring = None;
            }
            let lane = lane.as_mut();
            (lane.ring, lane.last_before_ring) = (Some(ring * MAX_RING_BYTES), lane.last_in_ring);
        }
    }

    /// Takes back the rings of a lane whose pieces have all been read.
    pub(super) fn give_back(&mut self, lane: &mut State) {
        lane.ring = None;
        for borrower in &mut self.borrowers {
            if matches!(*borrower, Borrower::Lane(it) | Borrower::Former(it, _) if std::ptr::eq(it.as_ptr(), lane)) {
                *borrower = Borrower::Nobody;
            }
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
