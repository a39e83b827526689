//! Writing a piece: finding room for it, and showing it to its readers.

use super::cache::{LINE_BYTES, linger, prefetch_to_write};
use super::ring::{HEADER_BYTES, Label, Location, Reservation};
use super::{Lane, Lanes};
use crate::Result;

/// A writer whose lane is full lingers this many times before it looks again.
const FULL_PAUSE: u32 = 32;
/// With more ranks than this, their rings together are larger than a reader's cache, and no lane needs to rotate.
const MAX_ROTATING_RANKS: usize = 8;

/// Room for one piece.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// Where to write it.
    pub data: *mut u8,
    reservation: Reservation,
}

impl Lanes {
    /// Finds room for a piece, unless the lane's readers have yet to free it.
    #[inline(always)]
    pub fn reserve(&mut self, lane: &mut Lane, label: &Label) -> Result<Option<Room>> {
        let (own, state) = (lane.own, lane.state_mut());
        let room = match state.ring {
            _ if label.is_inline() => state.writer.reserve_slot(&state.views, label).map(|reservation| Room {
                data: own.at(state.writer.geometry().slot_offset(label.slot) + HEADER_BYTES),
                reservation,
            }),
            Some(ring) if !self.pool.has_spilled() => self.reserve_in_ring(lane, ring, label),
            _ => None,
        };
        match room {
            Some(room) => Ok(Some(room)),
            None => self.reserve_anywhere(lane, label.slot, label.bytes, label.total),
        }
    }

    /// Has a lane that has gone round its ring move on to another, whose lines have left its readers' caches by now.
    #[inline]
    pub fn rotate(&mut self, lane: &mut Lane) -> Result<()> {
        let state = lane.state();
        let written = state.last_in_ring.wrapping_sub(state.last_before_ring);
        if written < self.geometry.ring_bytes as u64 || state.mates.len() > MAX_ROTATING_RANKS {
            return Ok(());
        }
        // SAFETY: as in `reserve_anywhere`.
        unsafe { self.pool.rotate(lane.state, &self.directory) }
    }

    #[inline(always)]
    fn reserve_in_ring(&self, lane: &mut Lane, ring: usize, label: &Label) -> Option<Room> {
        let state = lane.state_mut();
        let reservation = state.writer.reserve_ring(&state.views, label, self.geometry.ring_bytes)?;
        state.last_in_ring = reservation.ticket;
        let data = self.directory.rings(self.node().index()).wrapping_add(ring + reservation.position);
        Some(Room { data, reservation })
    }

    /// Takes the label in parts, which keeps it in registers where this is not called.
    #[cold]
    fn reserve_anywhere(&mut self, lane: &mut Lane, slot: u64, bytes: usize, total: usize) -> Result<Option<Room>> {
        let label = &Label { slot, stamp: 0, bytes, total };
        lane.state_mut().find_readers(&self.directory)?;
        // SAFETY: states are borrowed only inside methods of a lane or of `self`, and this is the only one that runs.
        unsafe {
            match lane.state().ring {
                _ if label.is_inline() => return Ok(None),
                Some(_) if !self.pool.has_spilled() => return Ok(None),
                Some(_) => self.pool.tidy(&self.directory)?,
                None => self.pool.find_ring(lane.state, &self.directory)?,
            }
            if let Some(ring) = lane.state().ring {
                return Ok(self.reserve_in_ring(lane, ring, label));
            }
            Ok(self
                .pool
                .spill(lane.state, label, &self.directory)?
                .map(|(reservation, data)| Room { data, reservation }))
        }
    }

    /// Shows `readers` the piece that has been written to the room that was last reserved.
    #[inline(always)]
    pub fn publish(&self, lane: &mut Lane, label: &Label, Room { reservation, .. }: Room, readers: &[u32]) {
        let (own, state) = (lane.own, lane.state_mut());
        let (writer, position) = (&mut state.writer, reservation.position);
        match state.ring {
            _ if label.is_inline() => writer.publish(&own, label, reservation, Location::Slot, readers),
            Some(ring) => writer.publish(&own, label, reservation, Location::Ring((ring + position) as u64), readers),
            None => writer.publish(
                &own,
                label,
                reservation,
                Location::Spilled(self.pool.last_extent(), position as u64),
                readers,
            ),
        }
    }

    /// Takes ownership of the cache lines that the lane's next `bytes` of pieces will fill. Readers last held those
    /// lines, and the time in which they read what was just published is on no critical path.
    #[inline(always)]
    pub fn prepare_ring(&self, lane: &Lane, bytes: usize) {
        let Some(ring) = lane.state().ring else { return };
        let (start, writer) = (self.directory.rings(self.node().index()).wrapping_add(ring), &lane.state().writer);
        let lines = (0..bytes).step_by(LINE_BYTES);
        lines.for_each(|ahead| prefetch_to_write(start.wrapping_add(writer.position_ahead(ahead))));
    }

    /// Lets the readers of a lane that is full get on. A writer that polled their acknowledgements without a break would
    /// make each of those cost them a cache miss.
    pub fn pause_for_readers(&self) {
        (0..FULL_PAUSE).for_each(|_| linger());
    }

    /// Whether every piece of the lane up to `ticket` has been read.
    pub fn has_been_read(&self, lane: &mut Lane, ticket: u64) -> Result<bool> {
        lane.state_mut().has_been_read(ticket, &self.directory)
    }
}
