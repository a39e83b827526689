//! Requests for one connection that wait to share a doorbell.

use super::bounds::{CHAIN_LENGTH, MAX_INLINE};
use allhands_sys::verbs::{ibv_send_wr, ibv_sge};
use std::ptr::null_mut;

/// A request with everything that it points to.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Entry {
    pub(super) request: ibv_send_wr,
    pub(super) element: ibv_sge,
    /// The caller's inline data, whose source is free before the driver copies it.
    pub(super) data: [u8; MAX_INLINE],
}

pub(super) struct Chain {
    entries: [Entry; CHAIN_LENGTH],
    length: usize,
    /// Whose requests they are.
    pub(super) peer: u32,
}

impl Chain {
    pub(super) fn new() -> Self {
        let entry = Entry { request: ibv_send_wr::default(), element: ibv_sge::default(), data: [0; MAX_INLINE] };
        Self { entries: [entry; CHAIN_LENGTH], length: 0, peer: 0 }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// A doorbell belongs to one queue pair, so a request for another peer ends the chain.
    #[inline]
    pub(super) fn takes(&self, peer: u32) -> bool {
        self.length == 0 || (self.peer == peer && self.length < CHAIN_LENGTH)
    }

    /// The next entry, with whatever it last held.
    #[inline]
    pub(super) fn push(&mut self, peer: u32) -> &mut Entry {
        self.peer = peer;
        self.length += 1;
        &mut self.entries[self.length - 1]
    }

    pub(super) fn last_for(&mut self, peer: u32) -> Option<&mut Entry> {
        self.entries[..self.length].last_mut().filter(|_| self.peer == peer)
    }

    /// Empties the chain and returns its requests as a list, which is valid until the chain is next used or moved.
    /// An element whose address is zero stands for its entry's own data.
    #[inline]
    pub(super) fn take(&mut self) -> *mut ibv_send_wr {
        let mut next = null_mut();
        for entry in self.entries[..std::mem::take(&mut self.length)].iter_mut().rev() {
            if entry.element.addr == 0 {
                entry.element.addr = entry.data.as_ptr() as u64;
            }
            entry.request.sg_list = &mut entry.element;
            entry.request.next = next;
            next = &mut entry.request;
        }
        next
    }
}
