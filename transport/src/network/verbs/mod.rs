//! InfiniBand and RoCE, straight on libibverbs.
//!
//! A rank has one completion queue, one shared receive queue, one datagram queue pair whose address it publishes, and
//! a reliable connection to each peer that it talks to, within a budget. A put is one RDMA write, with an immediate if
//! it signals. A rank with several rails has all of that once for each.
//!
//! | files | job |
//! | --- | --- |
//! | `port`, `plan`, `address`, `send_queue`, `bounds` | decisions, with no I/O |
//! | `open`, `survey`, `meeting`, `nic`, `queue_pair`, `datagram`, `receive`, `buffers`, `handle` | the library's objects |
//! | `connection`, `connect`, `budget`, `loss` | a connection's life |
//! | `post`, `chain`, `work`, `progress`, `delivery` | a request's life |

mod address;
mod bounds;
mod budget;
mod buffers;
mod chain;
mod connect;
mod connection;
mod datagram;
mod delivery;
mod handle;
mod immediate;
mod loss;
mod meeting;
mod nic;
mod open;
mod plan;
mod port;
mod post;
mod progress;
mod queue_pair;
mod receive;
mod send_queue;
mod survey;
#[cfg(test)]
mod tests;
mod work;

pub use open::{devices, open};

use super::{
    Access, Atomic, Directory, Event, Limits, Local, MAX_CONTROL_BYTES, Network, Options, Posted, Put, Region,
    RegionId, Remote, Token,
};
use crate::network::liveness::Liveness;
use crate::{Error, Result, WorldRank};
use address::Address;
use allhands_sys::verbs::{IBV_ACCESS_RELAXED_ORDERING, IBV_ACCESS_REMOTE_READ, ibv_mr};
use bounds::{CONTROL_BUFFERS, MAX_PIECES};
use budget::Budget;
use buffers::Buffers;
use chain::Chain;
use connection::{Connections, State};
use datagram::Datagrams;
use handle::Handle;
use nic::Nic;
use queue_pair::QueuePair;
use receive::SharedReceives;
use std::net::Ipv4Addr;

/// What an endpoint has asked of its NIC, leaving out the datagrams that form connections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Send requests.
    pub work_requests: u64,
    /// Those that asked for a completion.
    pub signalled: u64,
    /// Calls that handed requests over.
    pub doorbells: u64,
    /// Reliable queue pairs made.
    pub connections: u64,
}

/// One rank's endpoint.
pub struct Verbs {
    rank: u32,
    job_key: u64,
    address: Address,
    limits: Limits,
    directory: Directory,
    liveness: Liveness,
    counts: Counts,
    chain: Chain,
    /// Whether a poll has more to do than to take completions.
    needs_attention: bool,
    budget: Budget,
    /// Requests on all connections that no completion has released.
    outstanding: u32,
    /// The peers with tokens that no signalled request may follow.
    withholding: Vec<u32>,
    /// The peers that are owed a greeting, now or later.
    greeting: Vec<u32>,
    /// The lost peers that are yet to be reported.
    newly_lost: Vec<u32>,
    /// What happened outside a poll.
    backlog: Vec<Event>,
    failure: Option<Error>,
    port_active: bool,
    free_control_buffers: Vec<u8>,
    free_regions: Vec<RegionId>,
    // Dropped in this order: first what moves data, then what it moves data to, then the NIC.
    connections: Connections,
    datagrams: Datagrams,
    receives: SharedReceives,
    control_buffers: Buffers,
    /// What peers read to see their puts delivered, and where this rank's own such reads land.
    readable: Buffers,
    regions: Vec<Option<Handle<ibv_mr>>>,
    nic: Nic,
}

// SAFETY: the chain's pointers are rebuilt before each use, and libibverbs objects belong to no thread.
unsafe impl Send for Verbs {}

impl Verbs {
    /// Takes the directory only on success.
    fn start(nic: Nic, options: &Options, directory: &mut Option<Directory>) -> Result<Self> {
        let budget = Budget::new(budget::share(nic.max_queue_pairs, options)?);
        let receives = SharedReceives::new(&nic)?;
        let control_buffers = Buffers::new(&nic, CONTROL_BUFFERS, MAX_CONTROL_BYTES.next_multiple_of(64), 0)?;
        let readable = Buffers::new(&nic, 2, delivery::READ_BYTES, IBV_ACCESS_REMOTE_READ)?;
        let datagrams = Datagrams::new(&nic, options.job_key)?;
        let limits = Limits {
            max_transfer: (nic.choice.port.max_message as usize).min(nic.piece_bytes * MAX_PIECES as usize),
            max_inline: QueuePair::inline_limit(&nic, &receives)?,
            needs_local_region: true,
            cheap_registration: false,
            atomics: nic.atomics,
            target_must_poll: false,
        };
        let host = options.one_host.then_some(Ipv4Addr::LOCALHOST.into());
        let (liveness, probe_port) = Liveness::listen(host, options.link_timeout)?;
        tracing::debug!(port = %nic.choice.port, gid = ?nic.choice.gid, ?limits, "opened verbs");
        Ok(Self {
            rank: options.rank.0,
            job_key: options.job_key,
            address: Address::new(
                &nic.choice,
                datagrams.queue_pair.number(),
                nic.reads,
                readable.remote(),
                &probe_port,
            ),
            limits,
            directory: directory.take().expect("only one endpoint starts"),
            liveness,
            counts: Counts::default(),
            chain: Chain::new(),
            needs_attention: false,
            budget,
            outstanding: 0,
            withholding: Vec::new(),
            greeting: Vec::new(),
            newly_lost: Vec::new(),
            backlog: Vec::new(),
            failure: None,
            port_active: true,
            free_control_buffers: (0..CONTROL_BUFFERS as u8).collect(),
            free_regions: Vec::new(),
            connections: Connections::new(options.ranks),
            datagrams,
            receives,
            control_buffers,
            readable,
            regions: Vec::new(),
            nic,
        })
    }

    /// What has been asked of the NIC so far.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// The part of a poll that an endpoint in good order skips.
    #[cold]
    fn attend(&mut self, events: &mut Vec<Event>) -> Result<()> {
        if !self.budget.is_at_rest() {
            self.keep_budget(events);
        }
        if !self.greeting.is_empty() {
            self.greet();
        }
        if self.liveness.is_watching() {
            self.poll_liveness(events);
        }
        self.release_lost(events);
        let is_at_rest = self.budget.is_at_rest() && self.greeting.is_empty() && !self.liveness.is_watching();
        self.needs_attention = !is_at_rest || self.failure.is_some();
        self.ring();
        self.health()
    }
}

impl Network for Verbs {
    fn name(&self) -> &str {
        "verbs"
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn address(&self) -> Vec<u8> {
        bytemuck::bytes_of(&self.address).to_vec()
    }

    unsafe fn register(&mut self, start: *mut u8, bytes: usize, access: Access) -> Result<Region> {
        // Nobody polls on data, so the bus may reorder a region's writes. Completions and reads still follow them.
        let rights = self.nic.remote_rights(access) | IBV_ACCESS_RELAXED_ORDERING;
        // Drivers refuse an empty region, and an empty transfer needs no key.
        // SAFETY: the caller's promise; regions are dropped before the NIC.
        let region = (bytes != 0).then(|| unsafe { self.nic.register(start, bytes, rights) }).transpose()?;
        let remote = Remote::new(start as u64, region.as_ref().map_or(0, |region| region.rkey.into()));
        let id = self.free_regions.pop().unwrap_or_else(|| {
            self.regions.push(None);
            RegionId(self.regions.len() as u32 - 1)
        });
        self.regions[id.0 as usize] = region;
        Ok(Region { id, remote })
    }

    fn deregister(&mut self, region: RegionId) {
        self.regions[region.0 as usize] = None;
        self.free_regions.push(region);
    }

    unsafe fn put(&mut self, put: Put) -> Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe { self.post_put(put) }
    }

    unsafe fn get(&mut self, peer: WorldRank, from: Remote, into: Local, token: Token) -> Result<Posted> {
        self.post_get(peer, from, into, token)
    }

    unsafe fn atomic(&mut self, peer: WorldRank, at: Remote, op: Atomic, old: Local, token: Token) -> Result<Posted> {
        self.post_atomic(peer, at, op, old, token)
    }

    fn send_control(&mut self, peer: WorldRank, bytes: &[u8]) -> Result<Posted> {
        self.post_control(peer, bytes)
    }

    fn flush(&mut self) -> Result<()> {
        self.ring();
        Ok(())
    }

    fn hasten(&mut self) -> Result<()> {
        while let Some(peer) = self.withholding.pop() {
            let connection = self.connections.known(peer);
            connection.withholds_tokens = false;
            if matches!(connection.state, State::Connected) && connection.sends.ends_unsignalled() {
                self.request_completion(peer);
            }
        }
        self.flush()
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        self.ring();
        if !self.backlog.is_empty() {
            events.append(&mut self.backlog);
        }
        self.drain(events);
        if !self.needs_attention && self.chain.is_empty() { Ok(()) } else { self.attend(events) }
    }

    fn is_drained(&self) -> bool {
        self.chain.is_empty()
    }

    fn probe(&mut self, peer: WorldRank) -> Result<()> {
        self.probe_peer(peer)
    }

    fn is_cut_off(&self, peer: WorldRank) -> bool {
        self.connections.find(peer.0).is_some_and(|known| matches!(known.state, State::Lost(_)) && !known.departed)
    }

    fn sever(&mut self, peer: WorldRank) {
        if peer.0 < self.connections.ranks() {
            self.mark_lost(peer.0, "this rank has cut it off".into());
            let mut backlog = std::mem::take(&mut self.backlog);
            self.release_lost(&mut backlog);
            self.backlog = backlog;
            self.ring();
        }
    }
}

impl Drop for Verbs {
    fn drop(&mut self) {
        if !self.nic.domain.is_inherited() {
            self.linger();
        }
    }
}
