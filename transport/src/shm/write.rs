//! Writing a piece: finding room for it, and showing it to its readers.

use super::cache::{LINE_BYTES, prefetch_to_write};
use super::ring::{HEADER_BYTES, Label, Location, Reservation};
use super::{Lane, Lanes};
use crate::Result;

/// Room for one piece.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// Where to write it.
    pub data: *mut u8,
    reservation: Reservation,
    location: Location,
}

impl Lanes {
    /// Finds room for a piece, unless the lane's readers have yet to free it.
    #[inline(always)]
    pub fn reserve(&mut self, lane: &mut Lane, label: &Label) -> Result<Option<Room>> {
        let (own, state) = (lane.own, lane.state_mut());
        let room = match state.ring {
            _ if label.is_inline() => state.writer.reserve_slot(&state.views, label).map(|reservation| {
                let data = own.at(state.writer.geometry().slot_offset(label.slot) + HEADER_BYTES);
                Room { data, reservation, location: Location::Slot }
            }),
            Some(ring) if !self.pool.has_spilled() => self.reserve_in_ring(lane, ring, label),
            _ => return self.reserve_anywhere(lane, label),
        };
        if room.is_none() {
            lane.state_mut().find_readers(&self.directory)?;
        }
        Ok(room)
    }

    #[inline(always)]
    fn reserve_in_ring(&self, lane: &mut Lane, ring: usize, label: &Label) -> Option<Room> {
        let state = lane.state_mut();
        let reservation = state.writer.reserve_ring(&state.views, label, self.geometry.ring_bytes)?;
        state.last_in_ring = reservation.ticket;
        let offset = ring + reservation.position;
        let data = self.directory.rings(self.node().index()).wrapping_add(offset);
        Some(Room { data, reservation, location: Location::Ring(offset as u64) })
    }

    #[cold]
    fn reserve_anywhere(&mut self, lane: &mut Lane, label: &Label) -> Result<Option<Room>> {
        lane.state_mut().find_readers(&self.directory)?;
        // SAFETY: states are borrowed only inside methods of a lane or of `self`, and this is the only one that runs.
        unsafe {
            match lane.state().ring {
                Some(_) => self.pool.tidy(&self.directory)?,
                None => self.pool.find_ring(lane.state, &self.directory)?,
            }
            if let Some(ring) = lane.state().ring {
                return Ok(self.reserve_in_ring(lane, ring, label));
            }
            let spilled = self.pool.spill(lane.state, label, &self.directory)?;
            Ok(spilled.map(|(reservation, location, data)| Room { data, reservation, location }))
        }
    }

    /// Shows `readers` the piece that has been written to `room`.
    #[inline(always)]
    pub fn publish(&self, lane: &mut Lane, label: &Label, room: Room, readers: &[u32]) {
        let own = lane.own;
        lane.state_mut().writer.publish(&own, label, room.reservation, room.location, readers);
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

    /// Whether every piece of the lane up to `ticket` has been read.
    pub fn has_been_read(&self, lane: &mut Lane, ticket: u64) -> Result<bool> {
        lane.state_mut().has_been_read(ticket, &self.directory)
    }
}
