//! From a put, get, atomic or control message to the doorbell.

use super::Verbs;
use super::bounds::{CONTROL_BUFFERS_PER_PEER, MAX_PIECES};
use super::chain::Entry;
use super::connection::State;
use super::handle::check;
use super::send_queue::Held;
use super::work::Work;
use crate::network::{Atomic, Completion, Local, MAX_CONTROL_BYTES, Posted, Put, Remote, Token};
use crate::{Error, Result, WorldRank};
use allhands_sys::verbs::*;
use std::ptr::null_mut;

impl Entry {
    #[inline]
    pub(super) fn set_local(&mut self, element: ibv_sge) {
        self.element = element;
        // Some NICs read a length of zero as 2 GiB.
        self.request.num_sge = (element.length != 0).into();
    }

    /// # Safety
    /// `start` is readable for `bytes`.
    #[inline]
    unsafe fn set_inline(&mut self, start: *const u8, bytes: usize) {
        self.set_local(ibv_sge { addr: 0, length: bytes as u32, lkey: 0 });
        if bytes != 0 {
            // SAFETY: the caller's promise.
            self.data[..bytes].copy_from_slice(unsafe { std::slice::from_raw_parts(start, bytes) });
            self.request.send_flags |= IBV_SEND_INLINE;
        }
    }

    #[inline]
    pub(super) fn set_remote(&mut self, remote: Remote) {
        self.request.wr.rdma.remote_addr = remote.address;
        self.request.wr.rdma.rkey = remote.key as u32;
    }

    #[inline]
    fn set_immediate(&mut self, value: u32) {
        self.request.__bindgen_anon_1.imm_data = value.to_be();
    }
}

#[cold]
fn misuse(what: &str, bytes: usize, limit: usize) -> Error {
    Error::System(format!("{what} of {bytes} bytes is beyond the {limit} that verbs allows here"))
}

impl Verbs {
    /// # Safety
    /// As for [`crate::network::Network::put`].
    #[inline]
    pub(super) unsafe fn post_put(&mut self, put: Put) -> Result<Posted> {
        let Put { peer, source, .. } = put;
        let inline = source.bytes <= self.limits.max_inline;
        let (held, urgent) = match put.completion {
            Completion::Inline if inline => (Held::Nothing, false),
            Completion::Inline => return Err(misuse("an inline put", source.bytes, self.limits.max_inline)),
            Completion::Eventually(token) => (Held::Token(token), false),
            Completion::Sent(token) => (Held::Token(token), true),
            Completion::Delivered(token) => (Held::Undelivered(token), false),
        };
        let is_read_back = matches!(held, Held::Undelivered(_));
        let (mut element, mut target) = (if inline { None } else { Some(self.element(source)?) }, put.target);
        let admitted = match &mut element {
            Some(long) if source.bytes > self.nic.piece_bytes => {
                self.stage_pieces(peer, long, &mut target, is_read_back)?
            }
            _ => self.admit(peer, 1 + u32::from(is_read_back))?,
        };
        if !admitted {
            return Ok(Posted::Busy);
        }
        let opcode = if put.signal.is_some() { IBV_WR_RDMA_WRITE_WITH_IMM } else { IBV_WR_RDMA_WRITE };
        let entry = self.stage(peer.0, opcode, held, urgent);
        entry.set_remote(target);
        entry.set_immediate(put.signal.unwrap_or(0));
        match element {
            Some(element) => entry.set_local(element),
            // SAFETY: the caller's promise.
            None => unsafe { entry.set_inline(source.start, source.bytes) },
        }
        if is_read_back {
            self.connections.known(peer.0).delivery.owes_read = true;
            self.read_back(peer.0);
        }
        Ok(Posted::Yes)
    }

    /// Admits a write in pieces and stages all but the last, which is left in `rest` and `target`. A connection
    /// carries out its writes in order, so the last one's signal and completion speak for them all.
    #[cold]
    fn stage_pieces(
        &mut self,
        peer: WorldRank,
        rest: &mut ibv_sge,
        target: &mut Remote,
        is_read_back: bool,
    ) -> Result<bool> {
        let length = rest.length.div_ceil(MAX_PIECES).max(self.nic.piece_bytes as u32);
        let admitted = self.admit(peer, rest.length.div_ceil(length) + u32::from(is_read_back))?;
        while admitted && rest.length > length {
            let entry = self.stage(peer.0, IBV_WR_RDMA_WRITE, Held::Nothing, false);
            entry.set_remote(*target);
            entry.set_local(ibv_sge { length, ..*rest });
            *rest = ibv_sge { addr: rest.addr + u64::from(length), length: rest.length - length, ..*rest };
            *target = target.offset(length as usize);
        }
        Ok(admitted)
    }

    pub(super) fn post_get(&mut self, peer: WorldRank, from: Remote, into: Local, token: Token) -> Result<Posted> {
        let element = self.element(into)?;
        if !self.admit(peer, 1)? {
            return Ok(Posted::Busy);
        }
        let entry = self.stage(peer.0, IBV_WR_RDMA_READ, Held::Token(token), true);
        entry.set_remote(from);
        entry.set_local(element);
        Ok(Posted::Yes)
    }

    pub(super) fn post_atomic(
        &mut self,
        peer: WorldRank,
        at: Remote,
        operation: Atomic,
        old: Local,
        token: Token,
    ) -> Result<Posted> {
        if !self.limits.atomics {
            return Err(Error::Unavailable(format!("{} has no atomic operations", self.nic.choice.port)));
        }
        if old.bytes != 8 || !at.address.is_multiple_of(8) {
            return Err(Error::System("an atomic operation needs 8 aligned bytes on each side".into()));
        }
        let element = self.element(old)?;
        if !self.admit(peer, 1)? {
            return Ok(Posted::Busy);
        }
        let (opcode, operand, swap) = match operation {
            Atomic::Add(term) => (IBV_WR_ATOMIC_FETCH_AND_ADD, term, 0),
            Atomic::CompareSwap { expected, new } => (IBV_WR_ATOMIC_CMP_AND_SWP, expected, new),
        };
        let entry = self.stage(peer.0, opcode, Held::Token(token), true);
        entry.request.wr.atomic.remote_addr = at.address;
        entry.request.wr.atomic.rkey = at.key as u32;
        entry.request.wr.atomic.compare_add = operand;
        entry.request.wr.atomic.swap = swap;
        entry.set_local(element);
        Ok(Posted::Yes)
    }

    pub(super) fn post_control(&mut self, peer: WorldRank, message: &[u8]) -> Result<Posted> {
        if message.len() > MAX_CONTROL_BYTES {
            return Err(misuse("a control message", message.len(), MAX_CONTROL_BYTES));
        }
        if !self.admit(peer, 1)? {
            return Ok(Posted::Busy);
        }
        let rank = self.rank;
        if message.len() <= self.limits.max_inline {
            let entry = self.stage(peer.0, IBV_WR_SEND_WITH_IMM, Held::Nothing, false);
            entry.set_immediate(rank);
            // SAFETY: a slice is readable.
            unsafe { entry.set_inline(message.as_ptr(), message.len()) };
            return Ok(Posted::Yes);
        }
        let connection = self.connections.known(peer.0);
        if connection.control_buffers == CONTROL_BUFFERS_PER_PEER {
            return Ok(Posted::Busy);
        }
        let Some(buffer) = self.free_control_buffers.pop() else { return Ok(Posted::Busy) };
        connection.control_buffers += 1;
        let element = self.control_buffers.write(buffer.into(), message);
        let entry = self.stage(peer.0, IBV_WR_SEND_WITH_IMM, Held::ControlBuffer(buffer), true);
        entry.set_immediate(rank);
        entry.set_local(element);
        Ok(Posted::Yes)
    }

    /// Sends a connected peer a confirmation or a farewell, if there is room.
    pub(super) fn announce(&mut self, peer: u32, news: u32) {
        let rank = self.rank;
        if let Some(entry) = self.stage_upkeep(peer, IBV_WR_SEND_WITH_IMM) {
            entry.set_immediate(rank | news);
        }
    }

    /// Brings about a completion that covers all that was posted to a connected peer. Where that takes a request, it
    /// is a write of no bytes, which the peer's NIC acknowledges without its process.
    pub(super) fn request_completion(&mut self, peer: u32) {
        if let Some(entry) = self.chain.last_for(peer) {
            self.counts.signalled += u64::from(entry.request.send_flags & IBV_SEND_SIGNALED == 0);
            entry.request.send_flags |= IBV_SEND_SIGNALED;
            self.connections.known(peer).sends.signal_last();
        } else if let Some(entry) = self.stage_upkeep(peer, IBV_WR_RDMA_WRITE) {
            entry.set_remote(Remote::default());
        }
    }

    /// Hands the chain to the NIC.
    #[inline]
    pub(super) fn ring(&mut self) {
        if self.chain.is_empty() {
            return;
        }
        let peer = self.chain.peer;
        let requests = self.chain.take();
        let connection = self.connections.known(peer);
        let (true, Some(queue_pair)) = (connection.is_sending(), &connection.queue_pair) else { return };
        self.counts.doorbells += 1;
        // SAFETY: the list is complete, and whoever staged a request vouched for the memory that it names.
        if let Err(cause) = check(unsafe { (self.nic.driver.post_send)(queue_pair.0.raw(), requests, &mut null_mut()) })
        {
            self.post_failed(peer, &cause);
        }
    }

    #[cold]
    fn post_failed(&mut self, peer: u32, cause: &std::io::Error) {
        self.mark_lost(peer, format!("{} refused a request for it: {cause}", self.nic.choice.port));
    }

    #[inline]
    fn element(&self, local: Local) -> Result<ibv_sge> {
        let limit = self.nic.choice.port.max_message as usize;
        if local.bytes > limit {
            return Err(misuse("a transfer", local.bytes, limit));
        }
        let region = local.region.and_then(|id| self.regions.get(id.0 as usize)?.as_ref());
        match region {
            Some(region) => Ok(ibv_sge { addr: local.start as u64, length: local.bytes as u32, lkey: region.lkey }),
            None if local.bytes == 0 => Ok(ibv_sge::default()),
            None => Err(Error::System("the local side of a transfer over verbs must be registered".into())),
        }
    }

    /// Whether so many requests of a caller can be staged now.
    #[inline]
    fn admit(&mut self, peer: WorldRank, requests: u32) -> Result<bool> {
        match self.connections.get(peer.0) {
            Some(connection) if matches!(connection.state, State::Connected) => {
                Ok(connection.sends.admits_caller(requests, self.outstanding))
            }
            _ => self.want(peer).map(|()| false),
        }
    }

    fn stage_upkeep(&mut self, peer: u32, opcode: ibv_wr_opcode) -> Option<&mut Entry> {
        self.connections.known(peer).sends.admits_upkeep(self.outstanding).then(|| {
            let entry = self.stage(peer, opcode, Held::Nothing, true);
            entry.set_local(ibv_sge::default());
            entry
        })
    }

    /// Books an admitted request and returns it for the caller to fill in.
    #[inline(always)]
    pub(super) fn stage(&mut self, peer: u32, opcode: ibv_wr_opcode, held: Held, urgent: bool) -> &mut Entry {
        if !self.chain.takes(peer) {
            self.ring();
        }
        let connection = self.connections.known(peer);
        let (sequence, signalled) = connection.sends.push(held, urgent, self.outstanding);
        if !signalled && held != Held::Nothing && !std::mem::replace(&mut connection.withholds_tokens, true) {
            self.withholding.push(peer);
        }
        self.outstanding += 1;
        self.counts.work_requests += 1;
        self.counts.signalled += u64::from(signalled);
        let entry = self.chain.push(peer);
        entry.request.wr_id = Work::Send { peer, sequence }.encode();
        entry.request.opcode = opcode;
        entry.request.send_flags = if signalled { IBV_SEND_SIGNALED } else { 0 };
        entry
    }
}
