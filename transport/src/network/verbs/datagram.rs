//! The datagram queue pair on which greetings come and go, unreliably.

use super::address::Route;
use super::bounds::{GREETING_RECEIVES, GREETING_SENDS};
use super::buffers::Buffers;
use super::handle::{Handle, check};
use super::nic::Nic;
use super::queue_pair::QueuePair;
use super::work::Work;
use crate::{Error, Result};
use allhands_sys::verbs::*;
use std::io;
use std::ptr::null_mut;

/// Every received datagram starts with room for a global route header.
const HEADER_BYTES: usize = 40;
/// Longer than a greeting: a stray that did not fit would stop the queue pair.
const BUFFER_BYTES: usize = 256;

pub(super) struct Datagrams {
    pub(super) queue_pair: QueuePair,
    /// The route of each send in flight.
    sending: [Option<Handle<ibv_ah>>; GREETING_SENDS],
    /// Those of the receives, then those of the sends.
    buffers: Buffers,
    key: u32,
}

impl Datagrams {
    pub(super) fn new(nic: &Nic, job_key: u64) -> Result<Self> {
        // The NIC then drops other jobs' datagrams itself. Keys with the top bit set are for privileged users.
        let key = (job_key >> 32 ^ job_key) as u32 & 0x7fff_ffff;
        let buffers = Buffers::new(nic, GREETING_RECEIVES + GREETING_SENDS, BUFFER_BYTES, 0)?;
        let datagrams = Self { queue_pair: QueuePair::datagram(nic, key)?, sending: Default::default(), buffers, key };
        (0..GREETING_RECEIVES as u32).try_for_each(|buffer| datagrams.listen(nic, buffer))?;
        Ok(datagrams)
    }

    /// Hands a receive buffer to the NIC.
    pub(super) fn listen(&self, nic: &Nic, buffer: u32) -> Result<()> {
        let mut element = self.buffers.element(buffer as usize, BUFFER_BYTES);
        let wr_id = Work::GreetingReceive(buffer).encode();
        let mut request = ibv_recv_wr { wr_id, next: null_mut(), sg_list: &mut element, num_sge: 1 };
        // SAFETY: the buffers outlive the queue pair.
        check(unsafe { (nic.driver.post_recv)(self.queue_pair.0.raw(), &mut request, &mut null_mut()) })
            .map_err(|cause| Error::system("post a receive for connection requests", cause))
    }

    /// # Safety
    /// The buffer's receive has completed with `bytes`, and is not posted again while the result lives.
    pub(super) unsafe fn received(&self, buffer: u32, bytes: u32) -> &[u8] {
        // SAFETY: the caller's promise.
        unsafe { self.buffers.read(buffer as usize, bytes as usize) }.get(HEADER_BYTES..).unwrap_or_default()
    }

    /// Sends a greeting to a peer's datagram queue pair, or returns false for want of room.
    pub(super) fn send(&mut self, nic: &Nic, route: &Route, to: u32, greeting: &[u8]) -> io::Result<bool> {
        let Some(slot) = self.sending.iter().position(Option::is_none) else { return Ok(false) };
        // SAFETY: the domain outlives the handle.
        let path = unsafe {
            let path = (nic.library.ibv_create_ah)(nic.domain.raw(), &mut nic.address_vector(route));
            Handle::new(path, nic.library.ibv_destroy_ah)
        }?;
        let mut element = self.buffers.write(GREETING_RECEIVES + slot, greeting);
        let mut request = ibv_send_wr {
            wr_id: Work::GreetingSend(slot as u32).encode(),
            sg_list: &mut element,
            num_sge: 1,
            opcode: IBV_WR_SEND,
            send_flags: IBV_SEND_SIGNALED,
            ..Default::default()
        };
        request.wr.ud.ah = path.raw();
        request.wr.ud.remote_qpn = to;
        request.wr.ud.remote_qkey = self.key;
        // SAFETY: the buffer and the path are kept until the completion.
        check(unsafe { (nic.driver.post_send)(self.queue_pair.0.raw(), &mut request, &mut null_mut()) })?;
        self.sending[slot] = Some(path);
        Ok(true)
    }

    pub(super) fn sent(&mut self, slot: u32) {
        self.sending[slot as usize] = None;
    }
}
