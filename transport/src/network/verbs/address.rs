//! What ranks tell each other in order to connect, and the route that follows from it. Pure.

use super::port::{Choice, FULL_MEMBER, Fabric};
use crate::network::Remote;
use bytemuck::{Pod, Zeroable};
use std::net::Ipv6Addr;

/// Opens every address, and changes with the wire format.
const MAGIC: [u8; 4] = *b"ahv2";
/// Enough routers for any cluster. A hop limit of 0 or 1 would keep packets inside their subnet.
const HOP_LIMIT: u8 = 64;

/// The one address that a rank publishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Address {
    magic: [u8; 4],
    /// The datagram queue pair that takes greetings.
    pub(super) queue_pair: u32,
    /// The address and key of the word that peers read to see their puts delivered.
    readable: [u64; 2],
    gid: [u8; 16],
    lid: u16,
    partition_key: u16,
    fabric: u8,
    mtu: u8,
    needs_global_route: u8,
    /// How many gets and atomics the rank serves at once on a connection.
    pub(super) reads: u8,
    /// `HOST:PORT` of the socket that shows that the process exists, padded with zeros.
    probe_port: [[u8; 8]; 9],
}

impl Address {
    pub(super) fn new(choice: &Choice, queue_pair: u32, reads: u8, readable: Remote, probe_port: &str) -> Self {
        // A host's name has at most 64 bytes.
        let mut padded = [[0; 8]; 9];
        padded.as_flattened_mut()[..probe_port.len()].copy_from_slice(probe_port.as_bytes());
        Self {
            magic: MAGIC,
            queue_pair,
            readable: [readable.address, readable.key],
            gid: choice.gid.value.octets(),
            lid: choice.port.lid,
            partition_key: choice.port.partition_keys[usize::from(choice.partition_index)],
            fabric: choice.gid.fabric as u8,
            mtu: choice.port.mtu,
            needs_global_route: choice.port.needs_global_route.into(),
            reads,
            probe_port: padded,
        }
    }

    pub(super) fn readable(&self) -> Remote {
        Remote::new(self.readable[0], self.readable[1])
    }

    pub(super) fn probe_port(&self) -> &str {
        str::from_utf8(self.probe_port.as_flattened()).unwrap_or_default().trim_end_matches('\0')
    }

    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        bytemuck::try_pod_read_unaligned(bytes).ok().filter(Self::is_valid)
    }

    fn is_valid(&self) -> bool {
        self.magic == MAGIC && self.fabric().is_some() && (1..=5).contains(&self.mtu)
    }

    fn fabric(&self) -> Option<Fabric> {
        [Fabric::InfiniBand, Fabric::RoceV2, Fabric::RoceV1].into_iter().find(|&fabric| fabric as u8 == self.fabric)
    }
}

/// A datagram that forms or closes a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Greeting {
    pub(super) job_key: u64,
    pub(super) from: u32,
    pub(super) to: u32,
    /// One of the constants below.
    pub(super) kind: u32,
    /// The sender's end of the connection.
    pub(super) queue_pair: u32,
    /// How many connections between the two ranks the sender has closed.
    pub(super) generation: u32,
    pub(super) padding: u32,
    /// The sender's own address, so that the receiver needs no directory.
    pub(super) address: Address,
}

impl Greeting {
    /// The sender has a queue pair for the receiver, and does not know its counterpart.
    pub(super) const REQUEST: u32 = 1;
    /// The sender's queue pair takes the receiver's packets.
    pub(super) const ACCEPT: u32 = 2;
    /// The sender has cut the receiver off.
    pub(super) const REFUSE: u32 = 3;
    /// All the sender's requests on the connection are over, and it will make no more.
    pub(super) const CLOSE: u32 = 4;
    /// The sender has no queue pair for the receiver.
    pub(super) const CLOSED: u32 = 5;

    /// Reads a greeting, unless it is malformed or meant for another job or rank.
    pub(super) fn parse(bytes: &[u8], job_key: u64, rank: u32, ranks: u32) -> Option<Self> {
        bytemuck::try_pod_read_unaligned(bytes).ok().filter(|greeting: &Self| {
            (greeting.job_key, greeting.to) == (job_key, rank)
                && greeting.from < ranks
                && (Self::REQUEST..=Self::CLOSED).contains(&greeting.kind)
                && greeting.generation < u32::MAX
                && greeting.address.is_valid()
        })
    }
}

/// The way to a peer's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub(super) lid: u16,
    pub(super) global: Option<GlobalRoute>,
    pub(super) service_level: u8,
    pub(super) mtu: u8,
}

/// The header that carries a packet beyond a subnet, and every packet on Ethernet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct GlobalRoute {
    pub(super) gid: Ipv6Addr,
    pub(super) source_index: u8,
    pub(super) hop_limit: u8,
    pub(super) traffic_class: u8,
}

/// Finds the route, or says why no packet could arrive.
pub(super) fn route(from: &Choice, to: &Address) -> Result<Route, String> {
    let (ours, gid) = (from.gid.fabric, Ipv6Addr::from(to.gid));
    let theirs = to.fabric().ok_or("its address is malformed")?;
    if ours != theirs {
        return Err(format!("it uses {theirs} and this rank {ours}; set ALLHANDS_DEVICE to ports of one network"));
    }
    if ours == Fabric::RoceV2 && gid.to_ipv4_mapped().is_some() != from.gid.value.to_ipv4_mapped().is_some() {
        return Err(format!("its GID {gid} and this rank's {} mix IPv4 and IPv6; choose a GID index", from.gid.value));
    }
    let key = from.port.partition_keys[usize::from(from.partition_index)];
    if (key ^ to.partition_key) & !FULL_MEMBER != 0 || (key | to.partition_key) & FULL_MEMBER == 0 {
        return Err(format!(
            "its partition key {:#06x} does not admit this rank's {key:#06x}; choose a partition of which both are \
             full members",
            to.partition_key
        ));
    }
    let same_subnet = to.gid[..8] == from.gid.value.octets()[..8];
    let demanded = from.port.needs_global_route || to.needs_global_route != 0;
    let global = (ours != Fabric::InfiniBand || !same_subnet || demanded).then_some(GlobalRoute {
        gid,
        source_index: from.gid.index,
        hop_limit: HOP_LIMIT,
        traffic_class: from.traffic_class,
    });
    Ok(Route { lid: to.lid, global, service_level: from.service_level, mtu: from.port.mtu.min(to.mtu) })
}
