//! The one receive queue that all connections share. Each signal and each control message uses up one receive.

use super::buffers::Buffers;
use super::handle::{Handle, check};
use super::nic::{Nic, refused};
use super::work::Work;
use crate::network::MAX_CONTROL_BYTES;
use crate::{Error, Result};
use allhands_sys::verbs::*;
use std::ptr::null_mut;

/// Receives that go back to the NIC together, so that most signals reach the caller without that cost.
const REFILL: usize = 16;

pub(super) struct SharedReceives {
    pub(super) queue: Handle<ibv_srq>,
    pub(super) buffers: Buffers,
    used: [u32; REFILL],
    used_count: usize,
}

impl SharedReceives {
    pub(super) fn new(nic: &Nic) -> Result<Self> {
        let buffers = Buffers::new(nic, nic.receives, MAX_CONTROL_BYTES.next_multiple_of(64), 0)?;
        let attr = ibv_srq_attr { max_wr: nic.receives as u32, max_sge: 1, srq_limit: 0 };
        let mut request = ibv_srq_init_attr { srq_context: null_mut(), attr };
        // SAFETY: the domain outlives the queue.
        let queue = unsafe {
            Handle::new((nic.library.ibv_create_srq)(nic.domain.raw(), &mut request), nic.library.ibv_destroy_srq)
        }
        .map_err(refused("make a shared receive queue"))?;
        let mut receives = Self { queue, buffers, used: [0; REFILL], used_count: 0 };
        (0..nic.receives as u32).try_for_each(|buffer| receives.recycle(nic, buffer))?;
        Ok(receives)
    }

    /// Takes back a buffer whose receive has completed.
    #[inline]
    pub(super) fn recycle(&mut self, nic: &Nic, buffer: u32) -> Result<()> {
        self.used[self.used_count] = buffer;
        self.used_count += 1;
        if self.used_count == REFILL { self.refill(nic) } else { Ok(()) }
    }

    fn refill(&mut self, nic: &Nic) -> Result<()> {
        self.used_count = 0;
        let mut elements = self.used.map(|buffer| self.buffers.element(buffer as usize, MAX_CONTROL_BYTES));
        let mut requests = [ibv_recv_wr::default(); REFILL];
        let mut next = null_mut();
        for ((request, element), buffer) in requests.iter_mut().zip(&mut elements).zip(self.used) {
            *request = ibv_recv_wr { wr_id: Work::Receive(buffer).encode(), next, sg_list: element, num_sge: 1 };
            next = request;
        }
        // SAFETY: the list is complete, and the buffers outlive the queue.
        check(unsafe { (nic.driver.post_srq_recv)(self.queue.raw(), next, &mut null_mut()) })
            .map_err(|cause| Error::system("post receives", cause))
    }
}
