//! Bulk pieces: the receiver grants room, and the sender fills it with one put.
//!
//! The room is the final buffer where that is registered, or cheap to register, and a bounce buffer otherwise. No
//! registration is ever remembered by the address of a buffer that the caller did not register.

use super::pool::Block;
use super::wire::{Control, Grant, Signal};
use super::{EdgeId, Link, Payload, Staged, Transfer};
use crate::Result;
use crate::network::{Access, Local, Region, RegionId, Remote};

/// Room that was granted.
#[derive(Debug)]
pub(super) struct Landing {
    pub(super) stamp: u64,
    pub(super) has_arrived: bool,
    pub(super) room: Granted,
}

#[derive(Debug)]
pub(super) enum Granted {
    Bounce(Block),
    /// The final buffer, with the registration made for this piece alone, if any.
    Final(*mut u8, Option<RegionId>),
}

/// A caller's buffer that the network can reach.
pub(super) struct Registration {
    bytes: usize,
    region: Region,
    /// The one channel that may use it, unless all may.
    owner: Option<u64>,
}

impl Link {
    /// Registers a caller's buffer, so that bulk pieces move to and from it with no copy.
    ///
    /// With an `owner`, only that channel's pieces do. Another channel's call could outlast the registration, or find
    /// by its address memory that has been mapped anew in a gap between the owner's blocks.
    ///
    /// # Safety
    /// The memory stays mapped and writable until [`Link::deregister`].
    pub unsafe fn register(
        &mut self,
        start: *mut u8,
        bytes: usize,
        access: Access,
        owner: Option<u64>,
    ) -> Result<Region> {
        // SAFETY: the caller's promise.
        let region = unsafe { self.network.register(start, bytes, access) }?;
        self.regions.insert((start as usize, region.id.0), Registration { bytes, region, owner });
        Ok(region)
    }

    /// Ends a registration that no call in flight uses.
    pub fn deregister(&mut self, start: *mut u8, region: RegionId) {
        if self.regions.remove(&(start as usize, region.0)).is_some() {
            self.network.deregister(region);
        }
    }

    /// The registration that covers these bytes, as seen from their start: one for all channels, or for this one.
    pub fn registered(&self, start: *const u8, bytes: usize, channel: Option<u64>) -> Option<Region> {
        // The nearest registration may be a short one inside the one that is needed.
        self.regions.range(..=(start as usize, u32::MAX)).rev().find_map(|(&(base, _), it)| {
            let (offset, is_allowed) = (start as usize - base, it.owner.is_none() || it.owner == channel);
            (is_allowed && offset + bytes <= it.bytes)
                .then(|| Region { remote: it.region.remote.offset(offset), ..it.region })
        })
    }

    /// Whether bounce buffers may be taken to deepen a pipeline, beyond the one that each message needs.
    pub fn has_spare_buffers(&self) -> bool {
        self.bounce_bytes < self.geometry.spare_bytes
    }

    /// Grants room for a piece: at `into` if there is one and the network can reach it.
    ///
    /// # Safety
    /// `into` stays valid for `bytes`, and untouched, until the piece is consumed or the channel abandoned.
    pub unsafe fn grant(
        &mut self,
        id: EdgeId,
        stamp: u64,
        bytes: usize,
        total: usize,
        into: Option<*mut u8>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let direct = into.map(|into| unsafe { self.lend_room(id, into, bytes) }).transpose()?;
        let (room, target) = match direct.flatten() {
            Some(direct) => direct,
            None => {
                let block = self.take_bounce(bytes)?;
                let target = block.remote();
                (Granted::Bounce(block), target)
            }
        };
        let landing = self.landings.insert(Landing { stamp, has_arrived: false, room });
        self.edges[id.0].landings.push(landing);
        self.send_about(id, Control::Grant(Grant { stamp, total: total as u64, landing: landing as u32, target }))
    }

    /// The final buffer as room for a piece, if the network can reach it.
    ///
    /// # Safety
    /// As for [`Link::grant`].
    unsafe fn lend_room(&mut self, id: EdgeId, into: *mut u8, bytes: usize) -> Result<Option<(Granted, Remote)>> {
        let loan = self.edges[id.0].loan();
        let (region, own) = match self.registered(into, bytes, Some(loan.owner)) {
            Some(region) => (region, None),
            None if self.limits.cheap_registration => {
                // SAFETY: the caller's promise; the registration ends with the landing.
                let region = unsafe { self.network.register(into, bytes, Access::RemoteWrite) }?;
                (region, Some(region.id))
            }
            None => return Ok(None),
        };
        let target = self.network.lend_target(loan, region.remote);
        if let (None, Some(own)) = (target, own) {
            self.network.deregister(own);
        }
        Ok(target.map(|target| (Granted::Final(into, own), target)))
    }

    /// Where a granted piece is, once it has arrived.
    pub fn look_bulk(&self, id: EdgeId, stamp: u64) -> Option<*const u8> {
        let mut landings = self.edges[id.0].landings.iter().map(|&landing| &self.landings[landing]);
        landings.find(|landing| landing.stamp == stamp && landing.has_arrived).map(|landing| match &landing.room {
            Granted::Bounce(block) => block.start.cast_const(),
            Granted::Final(start, _) => start.cast_const(),
        })
    }

    /// Frees the piece that [`Link::look_bulk`] found.
    pub fn consume_bulk(&mut self, id: EdgeId, stamp: u64) {
        let landings = &mut self.edges[id.0].landings;
        let index = landings.iter().position(|&landing| self.landings[landing].stamp == stamp);
        let landing = landings.remove(index.expect("the piece was found"));
        self.edges[id.0].bulk_consumed += 1;
        self.free_landing(landing);
    }

    pub(super) fn free_landing(&mut self, landing: usize) {
        match self.landings.remove(landing).room {
            Granted::Bounce(block) => self.return_bounce(block),
            Granted::Final(_, Some(region)) => self.network.deregister(region),
            Granted::Final(_, None) => {}
        }
    }

    /// Whether the peer has granted room for this piece of a message of this length.
    pub fn is_granted(&self, id: EdgeId, stamp: u64, total: usize) -> bool {
        self.edges[id.0].grants.iter().any(|grant| grant.stamp == stamp && grant.total == total as u64)
    }

    /// Sends a granted piece straight from `data`, if the network can read it there.
    ///
    /// # Safety
    /// The data stays valid and unchanged until the edge [is settled](Link::is_settled) or its channel abandoned.
    pub unsafe fn lend_bulk(&mut self, id: EdgeId, stamp: u64, data: *const u8, bytes: usize) -> Result<bool> {
        let region = self.registered(data, bytes, Some(self.edges[id.0].channel)).map(|region| region.id);
        if region.is_none() && self.limits.needs_local_region {
            return Ok(false);
        }
        let source = Local { start: data.cast_mut(), bytes, region };
        let Some(source) = self.network.lend_source(self.edges[id.0].loan(), source) else { return Ok(false) };
        self.fill_grant(id, stamp, source, Payload::Lent)?;
        Ok(true)
    }

    /// Stages a granted piece in a bounce buffer, unless enough are in flight.
    pub fn stage_bulk(&mut self, id: EdgeId, bytes: usize) -> Result<Option<Staged>> {
        if self.edges[id.0].staged > 0 && !self.has_spare_buffers() {
            return Ok(None);
        }
        self.borrow_buffer(bytes).map(Some)
    }

    /// Sends a staged piece.
    pub fn send_bulk(&mut self, id: EdgeId, staged: Staged, stamp: u64) -> Result<()> {
        self.edges[id.0].staged += 1;
        self.fill_grant(id, stamp, staged.block.local(staged.bytes), Payload::Bounce(staged.block))
    }

    fn fill_grant(&mut self, id: EdgeId, stamp: u64, source: Local, payload: Payload) -> Result<()> {
        let grants = &mut self.edges[id.0].grants;
        let grant = grants.remove(grants.iter().position(|grant| grant.stamp == stamp).expect("the piece is granted"));
        self.statistics.bulk_pieces += 1;
        self.edges[id.0].sent.bulk += 1;
        self.submit(Transfer { edge: id, source, target: grant.target, signal: Signal::Bulk(grant.landing), payload })
    }

    /// Lends a bounce buffer to a layer above.
    pub fn borrow_buffer(&mut self, bytes: usize) -> Result<Staged> {
        let block = self.take_bounce(bytes)?;
        Ok(Staged { data: block.start, block, bytes })
    }

    /// Takes back what [`Link::borrow_buffer`] lent.
    pub fn return_buffer(&mut self, buffer: Staged) {
        self.return_bounce(buffer.block);
    }

    fn take_bounce(&mut self, bytes: usize) -> Result<Block> {
        let block = self.pool.take(self.network.as_mut(), bytes)?;
        self.bounce_bytes += block.size;
        self.statistics.bounced_bytes += bytes as u64;
        Ok(block)
    }

    pub(super) fn return_bounce(&mut self, block: Block) {
        self.bounce_bytes -= block.size;
        self.pool.give_back(block);
    }
}
