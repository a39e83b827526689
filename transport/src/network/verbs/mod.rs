//! InfiniBand and RoCE, straight on libibverbs.
//!
//! A rank has one completion queue, one shared receive queue, one datagram queue pair whose address it publishes, and
//! a reliable connection to each peer that it has talked to. A put is one RDMA write, with an immediate if it signals.
//!
//! | files | job |
//! | --- | --- |
//! | `port`, `address`, `send_queue`, `bounds` | decisions, with no I/O |
//! | `survey`, `nic`, `queue_pair`, `datagram`, `receive`, `buffers`, `handle` | the library's objects |
//! | `connect`, `post`, `chain`, `work`, `progress`, `loss` | a connection's life |

mod address;
mod bounds;
mod buffers;
mod chain;
mod connect;
mod datagram;
mod handle;
mod immediate;
mod loss;
mod nic;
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

use super::{
    Access, Atomic, Directory, Event, Limits, Local, MAX_CONTROL_BYTES, Network, Opened, Options, Posted, Put, Region,
    RegionId, Remote, Token,
};
use crate::network::liveness::Liveness;
use crate::{Error, Result, WorldRank};
use address::Address;
use allhands_sys::verbs::{IBV_FORK_DISABLED, Library, ibv_mr};
use bounds::{CONTROL_BUFFERS, MAX_PIECES};
use buffers::Buffers;
use chain::Chain;
use connect::{Connections, State};
use datagram::Datagrams;
use handle::{Handle, check};
use nic::Nic;
use queue_pair::QueuePair;
use receive::SharedReceives;
use std::net::Ipv4Addr;
use survey::Devices;

/// Opens the best port that will open.
pub fn open(options: &Options, directory: Directory) -> Result<Opened> {
    let (network, notices) = Verbs::open(options, directory)?;
    let nic = super::Nic { name: network.nic.choice.port.to_string(), equals: 1, ..Default::default() };
    Ok(Opened { network: Box::new(network), notices, nics: vec![nic] })
}

/// Describes each InfiniBand or RoCE port of this host in a line that starts with its name, such as `mlx5_0:1`.
pub fn devices() -> Result<Vec<String>> {
    let devices = Devices::list()?;
    let mut lines = Vec::new();
    for name in devices.names() {
        match devices.ports(name) {
            Ok(ports) => lines.extend(ports.iter().map(port::Port::describe)),
            Err(cause) => lines.push(format!("{name} (will not open: {cause})")),
        }
    }
    Ok(lines)
}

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
    regions: Vec<Option<Handle<ibv_mr>>>,
    nic: Nic,
}

// SAFETY: the chain's pointers are rebuilt before each use, and libibverbs objects belong to no thread.
unsafe impl Send for Verbs {}

impl Verbs {
    /// Like [`open`], for callers that want [`Verbs::counts`]. The strings are notices for the user.
    pub fn open(options: &Options, directory: Directory) -> Result<(Self, Vec<String>)> {
        let devices = Devices::list()?;
        let (mut ports, mut failures) = (Vec::new(), Vec::new());
        // The user's choice may also name an interface, which only the GID tables reveal.
        let named = devices.names().find(|name| options.device.as_deref() == Some(name));
        for name in devices.names().filter(|&name| named.is_none_or(|named| named == name)) {
            match devices.ports(name) {
                Ok(found) => ports.extend(found),
                Err(cause) => failures.push(format!("{name}: {}", nic::refused("open the device")(cause))),
            }
        }
        let choices = port::choose(&ports, options).map_err(|error| {
            if failures.is_empty() { error } else { Error::Unavailable(format!("{error}; {}", failures.join("; "))) }
        })?;
        let mut notices = Vec::from_iter(prepare_for_fork(devices.library));
        let mut directory = Some(directory);
        for choice in choices {
            let name = choice.port.to_string();
            match Nic::open(&devices, choice).and_then(|nic| Self::start(nic, options, &mut directory)) {
                Ok(endpoint) => {
                    notices.extend(failures.iter().map(|failure| format!("using {name} and passing over {failure}")));
                    return Ok((endpoint, notices));
                }
                Err(error) => failures.push(format!("{name}: {error}")),
            }
        }
        Err(Error::Unavailable(format!("no InfiniBand or RoCE port will open: {}", failures.join("; "))))
    }

    /// Takes the directory only on success.
    fn start(nic: Nic, options: &Options, directory: &mut Option<Directory>) -> Result<Self> {
        let receives = SharedReceives::new(&nic)?;
        let control_buffers = Buffers::new(&nic, CONTROL_BUFFERS, MAX_CONTROL_BYTES.next_multiple_of(64))?;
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
            address: Address::new(&nic.choice, datagrams.queue_pair.number(), nic.reads, &probe_port),
            limits,
            directory: directory.take().expect("only one endpoint starts"),
            liveness,
            counts: Counts::default(),
            chain: Chain::new(),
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
        if !self.greeting.is_empty() {
            self.greet();
            self.poll_liveness();
        }
        self.release_lost(events);
        self.ring();
        self.health()
    }
}

/// Keeps a fork from moving registered pages away from the NIC, on kernels that would. Returns a notice if it cannot.
fn prepare_for_fork(library: &Library) -> Option<String> {
    // SAFETY: neither call has a precondition.
    let prepared = unsafe {
        let needed = library.ibv_is_fork_initialized.is_none_or(|status| status() == IBV_FORK_DISABLED);
        if needed { check((library.ibv_fork_init)()) } else { Ok(()) }
    };
    let cause = prepared.err()?;
    Some(format!("a fork could corrupt RDMA transfers ({cause}); if this program forks, set RDMAV_FORK_SAFE=1"))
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
        // Drivers refuse an empty region, and an empty transfer needs no key.
        // SAFETY: the caller's promise; regions are dropped before the NIC.
        let region = (bytes != 0).then(|| unsafe { self.nic.register(start, bytes, access) }).transpose()?;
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
        let in_order = self.greeting.is_empty() && self.newly_lost.is_empty() && self.failure.is_none();
        if in_order && self.chain.is_empty() { Ok(()) } else { self.attend(events) }
    }

    fn is_drained(&self) -> bool {
        self.chain.is_empty()
    }

    fn probe(&mut self, peer: WorldRank) -> Result<()> {
        self.probe_peer(peer)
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
