//! One rank's endpoint: what it holds, and the accounts that it keeps of its transfers.

use super::address::Address;
use super::doors::Doors;
use super::endpoint::{Endpoint, Request};
use super::habits::Habits;
use super::loss::{Doubt, Loss};
use super::offer::Offer;
use super::regions::Regions;
use super::slots::{MAX_INLINE, RECEIVES, Slots, Span, TRANSFERS, TRANSFERS_PER_PEER, Transfer};
use crate::network::liveness::Liveness;
use crate::network::{Access, Directory, Event, Limits, Local, Options};
use crate::{Error, Result, WorldRank};
use allhands_sys::fabric::*;
use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Instant;

#[derive(Clone, Copy)]
pub(super) struct Peer {
    /// Its place in the address vector, once it is a [`Contact`].
    pub(super) address: fi_addr_t,
    pub(super) in_flight: u32,
    /// A contact, and under no suspicion: the one test on the fast path.
    pub(super) usable: bool,
    /// Whether anything has got through, so that no new descriptor is needed to reach it.
    pub(super) is_connected: bool,
}

/// What a peer in the address vector has published.
pub(super) struct Contact {
    pub(super) name: Vec<u8>,
    pub(super) probe_port: String,
}

/// One rank's endpoint.
pub(super) struct Ofi {
    // Dropped in this order: the domain's objects before it, and the slots after the provider that borrows them.
    pub(super) regions: Regions,
    /// Only TCP's endpoints are cheap enough to have them.
    pub(super) doors: Option<Doors>,
    pub(super) endpoint: Endpoint,
    pub(super) slots: Slots,

    pub(super) name: String,
    provider: String,
    pub(super) published: Vec<u8>,
    pub(super) limits: Limits,
    pub(super) habits: Habits,
    pub(super) rank: WorldRank,
    pub(super) job_key: u64,

    directory: Directory,
    pub(super) peers: Vec<Peer>,
    pub(super) contacts: HashMap<WorldRank, Contact>,
    /// Slots whose write is delivered, and whose signal the provider has yet to take.
    pub(super) unsent_signals: Vec<usize>,
    pub(super) unposted_receives: Vec<usize>,
    /// The ports of closed doors, of which their peers have yet to be told.
    pub(super) unsent_closings: Vec<(WorldRank, u16)>,
    /// What happened outside the caller's polls, or outside the completion queue.
    pub(super) events: Vec<Event>,

    pub(super) liveness: Liveness,
    /// At most [`TRANSFERS_PER_PEER`] for each door, and one more.
    pub(super) doubts: Vec<Doubt>,
    pub(super) losses: HashMap<WorldRank, Loss>,
    /// The losses that are not reported yet.
    pub(super) suspects: Vec<WorldRank>,
    pub(super) last_check: Instant,
    /// This rank's own lack of descriptors, once that has stopped a transfer.
    pub(super) shortage: Option<Error>,
    /// Why the endpoint is closed.
    pub(super) closed: Option<String>,
}

impl Ofi {
    pub(super) fn new(endpoint: Endpoint, offer: Offer, options: &Options, directory: Directory) -> Result<Self> {
        // A chosen device may join network namespaces of one host, and each of those has a loopback of its own.
        let host = match offer.host() {
            Some(host) if options.device.is_some() => Some(host),
            _ if options.one_host => Some(Ipv4Addr::LOCALHOST.into()),
            host => host,
        };
        let (liveness, probe_port) = Liveness::listen(host, options.link_timeout)?;
        let (name, regions, habits) = (endpoint.port.name()?, Regions::new(&offer), Habits::of(&offer));
        let mut network = Self {
            name: format!("ofi:{}", offer.family()),
            provider: offer.provider().to_owned(),
            published: Address { provider: offer.provider(), probe_port: &probe_port, name: &name }.encode(),
            limits: Limits {
                max_transfer: offer.max_transfer().min(1 << 30),
                max_inline: MAX_INLINE,
                needs_local_region: regions.has_mode(MEMORY_LOCAL),
                cheap_registration: offer.family() == "tcp",
                // SAFETY: the endpoint has just been opened.
                atomics: unsafe { endpoint.has_atomics(&offer) },
                target_must_poll: true,
            },
            habits: Habits { signals_by_send: habits.signals_by_send || options.signal_by_send, ..habits },
            rank: options.rank,
            job_key: options.job_key,
            regions,
            doors: offer.is_plain_tcp().then(|| Doors::new(offer)),
            endpoint,
            slots: Slots::new()?,
            directory,
            peers: vec![Peer { address: 0, in_flight: 0, usable: false, is_connected: false }; options.ranks as usize],
            contacts: HashMap::new(),
            unsent_signals: Vec::new(),
            unposted_receives: (TRANSFERS..TRANSFERS + RECEIVES).collect(),
            unsent_closings: Vec::new(),
            events: Vec::new(),
            liveness,
            doubts: Vec::new(),
            losses: HashMap::new(),
            suspects: Vec::new(),
            last_check: Instant::now(),
            shortage: None,
            closed: None,
        };
        if network.limits.needs_local_region {
            let (start, bytes) = (network.slots.memory.as_mut_ptr(), network.slots.memory.len());
            // SAFETY: the slots outlive the regions.
            let region = Some(unsafe { network.regions.add(&network.endpoint, start, bytes, Access::Local) }?.id);
            network.slots.descriptor = network.regions.span(Local { start, bytes, region }).descriptor as usize;
        }
        network.post_receives()?;
        Ok(network)
    }

    pub(super) fn doors(&mut self) -> &mut Doors {
        self.doors.as_mut().expect("a door has been used")
    }

    /// The slot for a new transfer to `peer`, if one may start now. It is taken by [`Self::occupy`].
    #[inline]
    pub(super) fn admit(&mut self, peer: WorldRank) -> Result<Option<usize>> {
        if !self.peers[peer.0 as usize].usable && !self.resolve(peer)? {
            return Ok(None);
        }
        Ok(self.slots.free.last().copied().filter(|_| self.peers[peer.0 as usize].in_flight < TRANSFERS_PER_PEER))
    }

    /// Enters a peer in the address vector, and returns whether it is usable.
    #[cold]
    pub(super) fn resolve(&mut self, peer: WorldRank) -> Result<bool> {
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
        self.contacts.insert(peer, Contact { name: theirs.name.to_vec(), probe_port: theirs.probe_port.to_owned() });
        let entry = &mut self.peers[peer.0 as usize];
        (entry.address, entry.usable) = (address, true);
        Ok(true)
    }

    /// A transfer between the two main endpoints.
    #[inline]
    pub(super) fn request(&self, slot: usize, peer: WorldRank, local: Span, delivered: bool) -> Request {
        let flags = FLAG_COMPLETION | if delivered { FLAG_DELIVERY_COMPLETE } else { self.habits.sent };
        let flags = if (1..=self.habits.max_inject).contains(&local.bytes) { flags | FLAG_INJECT } else { flags };
        let (port, peer) = (self.endpoint.port.0, self.peers[peer.0 as usize].address);
        Request { port, peer, local, context: self.slots.context(slot), flags }
    }

    /// Records the provider's answer to a new transfer, and says whether it took it. After a failure the caller hears
    /// of the loss by polling.
    #[inline]
    pub(super) fn posted(&mut self, status: isize, transfer: Transfer) -> bool {
        match status {
            0 => self.occupy(transfer),
            STATUS_AGAIN => {}
            _ => self.transfer_failed(Transfer { token: None, ..transfer }, status),
        }
        status == 0
    }

    #[inline]
    pub(super) fn occupy(&mut self, transfer: Transfer) {
        let slot = self.slots.free.pop().expect("the transfer was admitted");
        self.slots.transfers[slot] = Some(transfer);
        self.peers[transfer.peer.0 as usize].in_flight += 1;
        if let Some(door) = transfer.door {
            self.doors().own[door.into()].in_flight += 1;
        }
    }

    #[inline]
    pub(super) fn vacate(&mut self, slot: usize) -> Transfer {
        let transfer = self.slots.transfers[slot].take().expect("a transfer completes once");
        self.peers[transfer.peer.0 as usize].in_flight -= 1;
        if let Some(door) = transfer.door {
            self.doors().own[door.into()].in_flight -= 1;
        }
        self.slots.free.push(slot);
        transfer
    }
}
