//! Posting transfers.
//!
//! Every transfer takes a slot and completes, even an inline put. That costs no system call, and it is the only way
//! to know that the provider holds nothing back.

use super::doors::{End, Far, mark_source, unmark_source, unmark_target};
use super::loans::PATIENCE;
use super::slots::{Header, MAX_INLINE, TRANSFERS, Transfer};
use super::state::Ofi;
use crate::network::{
    Access, Atomic, Completion, Event, Limits, Loan, Local, MAX_CONTROL_BYTES, Network, Posted, Put, Region, RegionId,
    Remote, Token,
};
use crate::{Error, Result, WorldRank};

impl Ofi {
    #[inline]
    fn answer(&mut self, status: isize, transfer: Transfer) -> Result<Posted> {
        Ok(if self.posted(status, transfer) { Posted::Yes } else { Posted::Busy })
    }

    /// The door through which local memory was lent, if any, and that memory as the regions know it.
    #[inline]
    fn door_of(local: Local) -> (Option<u16>, Local) {
        match local.region.and_then(unmark_source) {
            Some(door) => (Some(door as u16), Local { region: None, ..local }),
            None => (None, local),
        }
    }
}

impl Network for Ofi {
    fn name(&self) -> &str {
        &self.name
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn address(&self) -> Vec<u8> {
        self.published.clone()
    }

    unsafe fn register(&mut self, start: *mut u8, bytes: usize, access: Access) -> Result<Region> {
        // SAFETY: the caller's promise.
        unsafe { self.regions.add(&self.endpoint, start, bytes, access) }
    }

    fn deregister(&mut self, region: RegionId) {
        self.regions.remove(region);
    }

    unsafe fn put(&mut self, put: Put) -> Result<Posted> {
        let Put { peer, source, target, signal, completion } = put;
        let Some(slot) = self.admit(peer)? else { return Ok(Posted::Busy) };
        let (token, delivered) = match completion {
            Completion::Inline => (None, false),
            Completion::Eventually(token) | Completion::Sent(token) => (Some(token), false),
            Completion::Delivered(token) => (Some(token), true),
        };
        let by_message = Transfer { token, ..Transfer::to(peer) };
        if source.bytes == 0 {
            // Providers differ on empty writes and on whether those need a key.
            let (kind, value) = signal.map_or((Header::PING, 0), |value| (Header::SIGNAL, value));
            let status = self.send(slot, peer, kind, [&value.to_ne_bytes(), &[]], delivered);
            return self.answer(status, by_message);
        }
        // SAFETY: the source is valid during the call.
        let data = || unsafe { std::slice::from_raw_parts(source.start, source.bytes) };
        let (far_door, target) = if self.doors.is_some() { unmark_target(target) } else { (0, target) };
        let (with_write, after_write) = if self.habits.signals_by_send { (None, signal) } else { (signal, None) };
        if let Some(signal) = after_write.filter(|_| source.bytes <= MAX_INLINE && !delivered && far_door == 0) {
            let status = self.carry(slot, peer, data(), target, signal);
            return self.answer(status, by_message);
        }

        let (door, source) = Self::door_of(source);
        let source = if token.is_some() { self.regions.span(source) } else { self.slots.fill(slot, &[data()]) };
        let mut request = self.request(slot, peer, source, delivered || after_write.is_some());
        if let Some(door) = door {
            request.port = self.doors().own[door.into()].endpoint.0;
        }
        if far_door != 0 {
            match self.far_door(peer, far_door) {
                Far::Open(address) => request.peer = address,
                Far::InDoubt => return Ok(Posted::Busy),
                Far::Closed => {
                    self.abandon(peer, token);
                    return Ok(Posted::Yes);
                }
            }
        }
        // SAFETY: the peer was admitted, so the endpoint is open; the slot or the caller keeps the source.
        let status = unsafe { request.write(target, with_write) };
        self.answer(status, Transfer { peer, token, signal: after_write, door, far_door })
    }

    unsafe fn get(&mut self, peer: WorldRank, from: Remote, into: Local, token: Token) -> Result<Posted> {
        let Some(slot) = self.admit(peer)? else { return Ok(Posted::Busy) };
        let transfer = Transfer { token: Some(token), ..Transfer::to(peer) };
        if into.bytes == 0 {
            let status = self.send(slot, peer, Header::PING, [&[]; 2], false);
            return self.answer(status, transfer);
        }
        let (door, into) = Self::door_of(into);
        let mut request = self.request(slot, peer, self.regions.span(into), false);
        if let Some(door) = door {
            request.port = self.doors().own[door.into()].endpoint.0;
        }
        // SAFETY: the peer was admitted, so the endpoint is open; the caller keeps the memory.
        let status = unsafe { request.read(from) };
        self.answer(status, Transfer { door, ..transfer })
    }

    unsafe fn atomic(&mut self, peer: WorldRank, at: Remote, op: Atomic, old: Local, token: Token) -> Result<Posted> {
        if !self.limits.atomics {
            return Err(Error::Unavailable(format!("{} has no atomic operations", self.name)));
        }
        let Some(slot) = self.admit(peer)? else { return Ok(Posted::Busy) };
        let request = self.request(slot, peer, self.slots.span(slot, size_of::<[u64; 2]>()), false);
        // SAFETY: the peer was admitted, so the endpoint is open; the slot keeps the operands and the caller `old`.
        let status = unsafe { request.atomic(at, op, self.regions.span(old)) };
        self.answer(status, Transfer { token: Some(token), ..Transfer::to(peer) })
    }

    fn send_control(&mut self, peer: WorldRank, bytes: &[u8]) -> Result<Posted> {
        assert!(bytes.len() <= MAX_CONTROL_BYTES);
        let Some(slot) = self.admit(peer)? else { return Ok(Posted::Busy) };
        let status = self.send(slot, peer, Header::CONTROL, [bytes, &[]], false);
        self.answer(status, Transfer::to(peer))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn hasten(&mut self) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        if self.closed.is_none() {
            self.advance(events)?;
        }
        if !self.events.is_empty() {
            events.append(&mut self.events);
        }
        Ok(())
    }

    fn is_drained(&self) -> bool {
        self.slots.free.len() == TRANSFERS
            || (!self.losses.is_empty() && self.slots.transfers.iter().flatten().all(|it| self.is_lost(it.peer)))
    }

    fn probe(&mut self, peer: WorldRank) -> Result<()> {
        if self.peers[peer.0 as usize].usable || self.resolve(peer)? {
            // A provider that cannot make a socket may say no more than that it is busy.
            let may_lack_socket =
                !self.peers[peer.0 as usize].is_connected || self.doors.as_ref().is_some_and(|doors| doors.has_failed);
            if !(self.limits.cheap_registration && may_lack_socket && self.is_short()) {
                self.watch(peer);
            }
        }
        Ok(())
    }

    fn sever(&mut self, peer: WorldRank) {
        self.give_up(peer);
        // A process that has just ended is harmless, and finding that out may spare all the others.
        self.await_loss(peer, PATIENCE);
        if self.closed.is_none() && !self.losses[&peer].harmless {
            self.close(peer);
        }
    }

    fn is_cut_off(&self, peer: WorldRank) -> bool {
        self.losses.get(&peer).map_or(self.closed.is_some(), |loss| loss.out_of_reach || loss.may_live)
    }

    fn give_up(&mut self, peer: WorldRank) {
        if self.closed.is_none() && !self.losses.contains_key(&peer) {
            // An error here comes again with the next transfer.
            _ = self.probe(peer);
            self.suspect(peer, "this rank cut it off".to_owned()).out_of_reach = true;
        }
    }

    fn lend_source(&mut self, loan: Loan, source: Local) -> Option<Local> {
        match self.doors {
            Some(_) => Some(Local { region: Some(mark_source(self.door_for(loan, End::Source)?)), ..source }),
            None => Some(source),
        }
    }

    fn lend_target(&mut self, loan: Loan, target: Remote) -> Option<Remote> {
        match self.doors {
            Some(_) => self.door_for(loan, End::Target).map(|door| self.doors().mark_target(door, target)),
            None => Some(target),
        }
    }

    fn take_back(&mut self, loan: Loan, has_target: bool) {
        if self.closed.is_none() && !self.recall(loan, has_target) {
            self.sever(loan.peer);
        }
    }

    fn end_loans(&mut self, owner: u64) {
        self.doors.iter_mut().for_each(|doors| doors.end_loans(owner));
    }
}
