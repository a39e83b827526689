//! Posting transfers.
//!
//! Every transfer takes a slot and completes, even an inline put. That costs no system call, and it is the only way
//! to know that the provider holds nothing back.

use super::address::Address;
use super::discovery::Offer;
use super::endpoint::{Endpoint, Request};
use super::loss::Loss;
use super::regions::Regions;
use super::slots::{Header, RECEIVES, SLOT_BYTES, Slots, Span, TRANSFERS, TRANSFERS_PER_PEER, Transfer};
use crate::network::liveness::Liveness;
use crate::network::{
    Access, Atomic, Completion, Directory, Event, Limits, Local, MAX_CONTROL_BYTES, Network, Options, Posted, Put,
    Region, RegionId, Remote, Token,
};
use crate::{Error, Result, WorldRank};
use allhands_sys::fabric::*;
use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Instant;

/// The address of a peer that is not in the address vector yet.
pub(super) const UNRESOLVED: fi_addr_t = fi_addr_t::MAX;

#[derive(Clone, Copy)]
pub(super) struct Peer {
    pub(super) address: fi_addr_t,
    pub(super) in_flight: u32,
    /// Resolved and under no suspicion: the one test on the fast path.
    pub(super) usable: bool,
}

/// One rank's endpoint.
pub(super) struct Ofi {
    // Dropped in this order: registrations before their domain, and the slots after the provider that borrows them.
    regions: Regions,
    pub(super) endpoint: Endpoint,
    pub(super) slots: Slots,

    name: String,
    provider: String,
    published: Vec<u8>,
    limits: Limits,
    pub(super) rank: WorldRank,
    pub(super) job_key: u64,
    signal_by_send: bool,
    /// Transfers up to this long are injected: TCP then sends them in one piece with its header, which is faster.
    max_inject: usize,
    pub(super) signals_use_receives: bool,

    directory: Directory,
    pub(super) peers: Vec<Peer>,
    /// Slots whose write is delivered, and whose signal the provider has yet to take.
    pub(super) unsent_signals: Vec<usize>,
    pub(super) unposted_receives: Vec<usize>,
    /// What happened outside the completion queue: at most one for each slot and each rank.
    pub(super) events: Vec<Event>,
    pub(super) polls: u32,

    pub(super) liveness: Liveness,
    pub(super) probe_ports: HashMap<WorldRank, String>,
    pub(super) losses: HashMap<WorldRank, Loss>,
    /// The losses that are not reported yet, or whose transfers still hold the caller's memory.
    pub(super) suspects: Vec<WorldRank>,
    pub(super) last_check: Instant,
    /// Why the endpoint is closed.
    pub(super) closed: Option<String>,
}

impl Ofi {
    pub(super) fn new(endpoint: Endpoint, offer: &Offer, options: &Options, directory: Directory) -> Result<Self> {
        // A chosen device may join network namespaces of one host, and each of those has a loopback of its own.
        let host = match offer.host() {
            Some(host) if options.device.is_some() => Some(host),
            _ if options.one_host => Some(Ipv4Addr::LOCALHOST.into()),
            host => host,
        };
        let (liveness, probe_port) = Liveness::listen(host, options.link_timeout)?;
        // SAFETY: the endpoint has just been opened.
        let (name, atomics) = unsafe { (endpoint.name()?, endpoint.has_atomics(offer)) };
        let regions = Regions::new(offer);
        let family = offer.family();
        let mut network = Self {
            name: format!("ofi:{family}"),
            provider: offer.provider().to_owned(),
            published: Address { provider: offer.provider(), probe_port: &probe_port, name: &name }.encode(),
            limits: Limits {
                max_transfer: offer.max_transfer().min(1 << 30),
                max_inline: SLOT_BYTES,
                needs_local_region: regions.has_mode(MEMORY_LOCAL),
                cheap_registration: family == "tcp",
                atomics,
                target_must_poll: true,
            },
            rank: options.rank,
            job_key: options.job_key,
            // cxi has completion data on messages, but on writes only in some versions and on request.
            signal_by_send: options.signal_by_send || offer.domain().cq_data_size < size_of::<u32>() || family == "cxi",
            max_inject: if matches!(offer.provider(), "tcp" | "net") { offer.max_inject() } else { 0 },
            signals_use_receives: offer.info().mode & FLAG_RX_CQ_DATA != 0,
            regions,
            endpoint,
            slots: Slots::new()?,
            directory,
            peers: vec![Peer { address: UNRESOLVED, in_flight: 0, usable: false }; options.ranks as usize],
            unsent_signals: Vec::new(),
            unposted_receives: (TRANSFERS..TRANSFERS + RECEIVES).collect(),
            events: Vec::new(),
            polls: 0,
            liveness,
            probe_ports: HashMap::new(),
            losses: HashMap::new(),
            suspects: Vec::new(),
            last_check: Instant::now(),
            closed: None,
        };
        if network.limits.needs_local_region {
            let (start, bytes) = (network.slots.memory.as_mut_ptr(), network.slots.memory.len());
            // SAFETY: the slots outlive the regions.
            let region = Some(unsafe { network.register(start, bytes, Access::Local) }?.id);
            network.slots.descriptor = network.regions.span(Local { start, bytes, region }).descriptor as usize;
        }
        network.post_receives()?;
        Ok(network)
    }

    /// Stops all traffic. A registration that is bound to the endpoint can close only after it.
    pub(super) fn shut_down(&mut self) {
        self.endpoint.port.close();
        self.regions.close_all();
    }

    /// The slot for a new transfer to `peer`, if one may start now. It is taken by [`Self::occupy`].
    #[inline]
    fn admit(&mut self, peer: WorldRank) -> Result<Option<usize>> {
        if !self.peers[peer.0 as usize].usable && !self.resolve(peer)? {
            return Ok(None);
        }
        Ok(self.slots.free.last().copied().filter(|_| self.peers[peer.0 as usize].in_flight < TRANSFERS_PER_PEER))
    }

    /// Enters a peer in the address vector, and returns whether it is usable.
    #[cold]
    fn resolve(&mut self, peer: WorldRank) -> Result<bool> {
        if let Some(loss) = self.loss(peer) {
            return Err(loss);
        }
        if self.losses.contains_key(&peer) {
            return Ok(false);
        }
        let published = (self.directory)(peer)?;
        let theirs = Address::decode(&published).filter(|theirs| theirs.provider == self.provider);
        let Some((address, theirs)) = theirs.and_then(|theirs| Some((self.endpoint.insert(theirs.name)?, theirs)))
        else {
            return Err(Error::Setting(format!(
                "world rank {peer} has no address for libfabric's provider {:?}, which world rank {} uses; give \
                 every rank the same ALLHANDS_TRANSPORT, ALLHANDS_DEVICE and version of libfabric",
                self.provider, self.rank
            )));
        };
        self.probe_ports.insert(peer, theirs.probe_port.to_owned());
        self.peers[peer.0 as usize] = Peer { address, in_flight: 0, usable: true };
        Ok(true)
    }

    pub(super) fn occupy(&mut self, peer: WorldRank, token: Option<Token>, signal: Option<u32>) {
        let slot = self.slots.free.pop().expect("the transfer was admitted");
        self.slots.transfers[slot] = Some(Transfer { peer, token, signal });
        self.peers[peer.0 as usize].in_flight += 1;
    }

    pub(super) fn vacate(&mut self, slot: usize) -> Transfer {
        let transfer = self.slots.transfers[slot].take().expect("a transfer completes once");
        self.peers[transfer.peer.0 as usize].in_flight -= 1;
        self.slots.free.push(slot);
        transfer
    }

    /// Records the provider's answer to a new transfer. After a failure the caller hears of the loss by polling.
    #[inline]
    fn posted(&mut self, status: isize, peer: WorldRank, token: Option<Token>, signal: Option<u32>) -> Posted {
        match status {
            0 => {
                self.occupy(peer, token, signal);
                return Posted::Yes;
            }
            STATUS_AGAIN => {}
            _ => self.transfer_failed(peer, None, status),
        }
        Posted::Busy
    }

    fn request(&self, slot: usize, peer: WorldRank, local: Span, delivered: bool) -> Request {
        let flags = FLAG_COMPLETION | if delivered { FLAG_DELIVERY_COMPLETE } else { FLAG_INJECT_COMPLETE };
        let flags = if (1..=self.max_inject).contains(&local.bytes) { flags | FLAG_INJECT } else { flags };
        Request { peer: self.peers[peer.0 as usize].address, local, context: self.slots.context(slot), flags }
    }

    pub(super) fn send(&mut self, slot: usize, peer: WorldRank, kind: u32, body: &[u8], delivered: bool) -> isize {
        let header = Header { job_key: self.job_key, sender: self.rank.0, kind };
        let message = self.slots.fill(slot, &[bytemuck::bytes_of(&header), body]);
        // SAFETY: a closed endpoint admits nothing and has nothing to retry, and the slot is kept until it completes.
        unsafe { self.endpoint.send(self.request(slot, peer, message, delivered)) }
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
        if source.bytes == 0 {
            // Providers differ on empty writes and on whether those need a key.
            let (kind, value) = signal.map_or((Header::PING, 0), |value| (Header::SIGNAL, value));
            let status = self.send(slot, peer, kind, &value.to_ne_bytes(), delivered);
            return Ok(self.posted(status, peer, token, None));
        }
        let source = match token {
            // SAFETY: the source is valid during the call.
            None => self.slots.fill(slot, &[unsafe { std::slice::from_raw_parts(source.start, source.bytes) }]),
            Some(_) => self.regions.span(source),
        };
        let (with_write, after_write) = if self.signal_by_send { (None, signal) } else { (signal, None) };
        let request = self.request(slot, peer, source, delivered || after_write.is_some());
        // SAFETY: the peer was admitted, so the endpoint is open; the slot or the caller keeps the source.
        let status = unsafe { self.endpoint.write(request, target, with_write) };
        Ok(self.posted(status, peer, token, after_write))
    }

    unsafe fn get(&mut self, peer: WorldRank, from: Remote, into: Local, token: Token) -> Result<Posted> {
        let Some(slot) = self.admit(peer)? else { return Ok(Posted::Busy) };
        let status = match into.bytes {
            0 => self.send(slot, peer, Header::PING, &[], false),
            // SAFETY: the peer was admitted, so the endpoint is open; the caller keeps the memory.
            _ => unsafe { self.endpoint.read(self.request(slot, peer, self.regions.span(into), false), from) },
        };
        Ok(self.posted(status, peer, Some(token), None))
    }

    unsafe fn atomic(&mut self, peer: WorldRank, at: Remote, op: Atomic, old: Local, token: Token) -> Result<Posted> {
        if !self.limits.atomics {
            return Err(Error::Unavailable(format!("{} has no atomic operations", self.name)));
        }
        let Some(slot) = self.admit(peer)? else { return Ok(Posted::Busy) };
        let request = self.request(slot, peer, self.slots.span(slot, size_of::<[u64; 2]>()), false);
        // SAFETY: the peer was admitted, so the endpoint is open; the slot keeps the operands and the caller `old`.
        let status = unsafe { self.endpoint.atomic(request, at, op, self.regions.span(old)) };
        Ok(self.posted(status, peer, Some(token), None))
    }

    fn send_control(&mut self, peer: WorldRank, bytes: &[u8]) -> Result<Posted> {
        assert!(bytes.len() <= MAX_CONTROL_BYTES);
        let Some(slot) = self.admit(peer)? else { return Ok(Posted::Busy) };
        let status = self.send(slot, peer, Header::CONTROL, bytes, false);
        Ok(self.posted(status, peer, None, None))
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
        let is_lost = |peer| self.losses.get(&peer).is_some_and(|loss| loss.reported);
        self.slots.free.len() == TRANSFERS
            || (!self.losses.is_empty() && self.slots.transfers.iter().flatten().all(|transfer| is_lost(transfer.peer)))
    }

    fn probe(&mut self, peer: WorldRank) -> Result<()> {
        if self.peers[peer.0 as usize].usable || self.resolve(peer)? {
            self.liveness.watch(peer, &self.probe_ports[&peer]);
        }
        Ok(())
    }

    fn sever(&mut self, peer: WorldRank) {
        if self.closed.is_none() && !self.suspect(peer, "this rank cut it off".to_owned()).harmless {
            self.close(peer);
        }
    }
}

impl Drop for Ofi {
    fn drop(&mut self) {
        self.shut_down();
    }
}
