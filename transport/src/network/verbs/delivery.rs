//! Knowing that a put is in its target's memory.
//!
//! A NIC acknowledges a write that it has not yet passed on to memory, so a message over another NIC could overtake it.
//! A read cannot. So a put counts as delivered when a later read on its connection has completed. One such read is
//! under way at a time, and the next covers all the puts that were posted meanwhile.

use super::Verbs;
use super::send_queue::Held;
use crate::network::Token;
use allhands_sys::verbs::IBV_WR_RDMA_READ;

/// The bytes of that read. A NIC may answer an empty one without asking memory.
pub(super) const READ_BYTES: usize = 8;

#[derive(Default)]
pub(super) struct Delivery {
    /// The puts whose writes have completed, and whose read has not: at most two send queues' worth.
    pub(super) acknowledged: Vec<Token>,
    pub(super) is_reading: bool,
    /// Whether a put has been posted since the last read.
    pub(super) owes_read: bool,
}

impl Verbs {
    /// Posts the read that is owed, unless one is under way. Its slot is one that the put was admitted with, or the
    /// one that the previous read has just left.
    pub(super) fn read_back(&mut self, peer: u32) {
        let connection = self.connections.known(peer);
        let (delivery, Some((address, _))) = (&mut connection.delivery, &connection.contact) else { return };
        if delivery.owes_read && !delivery.is_reading {
            (delivery.owes_read, delivery.is_reading) = (false, true);
            let (from, into) = (address.readable(), self.readable.element(1, READ_BYTES));
            let entry = self.stage(peer, IBV_WR_RDMA_READ, Held::ReadBack, true);
            entry.set_remote(from);
            entry.set_local(into);
        }
    }
}
