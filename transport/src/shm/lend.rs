//! Pieces that stay in the caller's buffer, for their readers to copy once.
//!
//! A buffer that the library allocated is an extent, which readers map. Any other they read through the kernel.

use super::ring::{Label, Location};
use super::split::{self, Request};
use super::{Lane, Lanes, lane::SPLIT_AT};
use crate::Result;
use crate::node::Extent;
use crate::node::fork::Unshared;

impl Lanes {
    /// Allocates a zeroed, page-aligned buffer that node mates can read in place.
    pub fn allocate(&mut self, bytes: usize) -> Result<*mut u8> {
        let node = self.node();
        let extent = node.allocate(bytes.max(1))?;
        let mapping = node.map(node.index(), extent).inspect_err(|_| node.release(extent))?;
        let start = mapping.start();
        // SAFETY: the mapping is dropped after it.
        let unshared = unsafe { Unshared::new(start, mapping.bytes()) };
        self.buffers.insert(start.addr(), (extent, unshared, mapping));
        Ok(start)
    }

    /// Frees what [`Lanes::allocate`] returned, and says whether `start` was that.
    pub fn deallocate(&mut self, start: *mut u8) -> bool {
        self.buffers.remove(&start.addr()).map(|(extent, ..)| self.node().release(extent)).is_some()
    }

    /// Whether these bytes lie in one buffer from [`Lanes::allocate`].
    #[inline]
    pub fn is_mapped(&self, data: *const u8, bytes: usize) -> bool {
        self.extent_of(data, bytes).is_some()
    }

    #[inline]
    fn extent_of(&self, data: *const u8, bytes: usize) -> Option<(Extent, u64)> {
        let (start, (extent, ..)) = self.buffers.range(..=data.addr()).next_back()?;
        let offset = (data.addr() - start) as u64;
        (offset + bytes as u64 <= extent.bytes).then_some((*extent, offset))
    }

    /// Shows `readers` a piece where it is, and returns its ticket, unless its slot is still unread. `ready` bytes of
    /// the message are there from `data` on, and stay until all their pieces have been read. With `is_split`, this
    /// rank will [help](Lanes::help) while it waits for that.
    pub fn lend(
        &self,
        lane: &mut Lane,
        label: &Label,
        (data, ready): (*const u8, usize),
        is_split: bool,
        readers: &[u32],
    ) -> Result<Option<u64>> {
        let (own, state) = (lane.own, lane.state_mut());
        let Some(reservation) = state.writer.reserve_slot(&state.views, label) else {
            return state.find_readers(&self.directory).map(|()| None);
        };
        let location = match self.extent_of(data, label.bytes) {
            Some((extent, offset)) => Location::Mapped(extent, offset),
            None => Location::Lent { address: data as u64, ready: ready as u64, is_split },
        };
        state.writer.publish(&own, label, reservation, location, readers);
        Ok(Some(reservation.ticket))
    }

    /// Copies what `mate` has lent at `from`. With `is_split`, the mate is asked to write the second half meanwhile.
    /// On return, also with an error, the mate does not touch `into`.
    ///
    /// # Safety
    /// `into` is writable for `bytes`, and nothing else uses that memory during the call.
    pub unsafe fn pull(
        &self,
        lane: &Lane,
        mate: usize,
        from: *const u8,
        into: *mut u8,
        bytes: usize,
        is_split: bool,
    ) -> Result<()> {
        let (node, rank) = (self.node(), lane.node_index(mate));
        // SAFETY: the caller's promise, and the kernel checks the mate's address.
        let pull = |at: usize, bytes| unsafe { node.pull(rank, (from.addr() + at) as u64, into.add(at), bytes) };
        if !is_split {
            return pull(0, bytes);
        }
        let (words, half) = (split::LaneWords(lane.own.at(SPLIT_AT).cast()), bytes / 2);
        let [from, into] = [from.addr(), into.addr()].map(|start| (start + half) as u64);
        split::ask(&words, rank, Request { from, into, bytes: (bytes - half) as u64 });
        let first = pull(0, half);
        let is_written = split::conclude(&words, rank, || {
            std::thread::yield_now();
            node.is_alive(rank)
        });
        if is_written { first } else { first.and_then(|()| pull(half, bytes - half)) }
    }

    /// Writes the half of a message that a reader asks for, if one does.
    pub fn help(&self, lane: &mut Lane) -> Result<()> {
        let (node, state) = (self.node(), lane.state_mut());
        state.find_readers(&self.directory)?;
        for mate in state.writer.laggards() {
            let Some(view) = state.views[mate] else { continue };
            // The reader copies what this fails to, and so finds the cause.
            split::serve(&split::LaneWords(view.at(SPLIT_AT).cast()), node.index(), |Request { from, into, bytes }| {
                node.push(state.mates[mate] as usize, from, into, bytes as usize)
            });
        }
        Ok(())
    }
}
