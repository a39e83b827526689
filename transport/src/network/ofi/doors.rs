//! Further TCP endpoints, up to two for each [`Loan`] of callers' memory.
//!
//! The only way to stop a transfer in libfabric is to close its endpoint, which drops whatever else is on its
//! connections. To send that again, every sender would have to keep its data until the receiver had confirmed it. So
//! instead, all that touches a caller's memory goes through a *door*: an endpoint that serves one loan, and whose
//! closing costs nobody else anything. A door whose loan has ended well keeps its connections for its peer's next.
//!
//! A door either sends or is written to, so two doors never dial each other at once. When endpoints do, libfabric 1.17
//! sometimes drops both connections, and with them a transfer between two living ranks.
//!
//! Doors share the main endpoint's domain and queue, so polling costs the same. Peers know a door by its TCP port,
//! which travels in the top bits of a [`Remote`]'s offset.

use super::endpoint::{Endpoint, Object};
use super::offer::Offer;
use crate::WorldRank;
use crate::network::{Loan, RegionId, Remote};
use allhands_sys::fabric::{fi_addr_t, fid_ep};
use rustix::process::{Resource, getrlimit};
use slab::Slab;
use std::collections::{HashMap, HashSet};

/// The most doors of a rank. Further loans are refused, and their data goes through bounce buffers.
const MAX_DOORS: u64 = 256;

/// A door takes two or three descriptors, and the doors leave most of a process's to others.
const DESCRIPTORS_PER_DOOR: u64 = 16;

const PORT_SHIFT: u32 = 48;

/// Marks a [`RegionId`] that names a door. TCP needs no region for local memory.
const IS_DOOR: u32 = 1 << 31;

/// Where a socket address of either IP version has its port.
const PORT_BYTES: std::ops::Range<usize> = 2..4;

/// Which end of its transfers a door is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Source,
    Target,
}

pub(super) struct Door {
    pub(super) endpoint: Object<fid_ep>,
    pub(super) port: u16,
    pub(super) peer: WorldRank,
    end: End,
    owner: Option<u64>,
    pub(super) in_flight: u32,
}

/// What is known of a peer's door.
#[derive(Clone, Copy)]
pub(super) enum Far {
    Open(fi_addr_t),
    /// A transfer to it has failed, and the peer has yet to say that it closed it.
    InDoubt,
    Closed,
}

pub(super) struct Doors {
    offer: Offer,
    limit: usize,
    pub(super) own: Slab<Door>,
    pub(super) far: HashMap<(WorldRank, u16), Far>,
    /// Whether one could not be opened, so that a peer's may be out of reach too.
    pub(super) has_failed: bool,
    /// The ports that a peer has been told are closed for good.
    retired: HashSet<(WorldRank, u16)>,
}

impl Doors {
    pub(super) fn new(offer: Offer) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let limit = (descriptors / DESCRIPTORS_PER_DOOR).min(MAX_DOORS) as usize;
        Self { offer, limit, own: Slab::new(), far: HashMap::new(), has_failed: false, retired: HashSet::new() }
    }

    pub(super) fn of(&self, loan: Loan, end: End) -> Option<usize> {
        self.find(|door| (door.peer, door.end) == (loan.peer, end) && door.owner == Some(loan.owner))
    }

    pub(super) fn find(&self, is_wanted: impl Fn(&Door) -> bool) -> Option<usize> {
        self.own.iter().find(|(_, door)| is_wanted(door)).map(|(index, _)| index)
    }

    /// The loan's door, if it has or can get one.
    pub(super) fn assign(&mut self, endpoint: &Endpoint, loan: Loan, end: End) -> Option<usize> {
        let spare = || self.find(|door| (door.peer, door.end) == (loan.peer, end) && door.is_spare());
        let index = self.of(loan, end).or_else(spare).or_else(|| self.open(endpoint, loan.peer, end))?;
        self.own[index].owner = Some(loan.owner);
        Some(index)
    }

    #[cold]
    fn open(&mut self, endpoint: &Endpoint, peer: WorldRank, end: End) -> Option<usize> {
        if self.own.len() == self.limit {
            self.own.remove(self.find(Door::is_spare)?);
        }
        let opened = endpoint.open_another(&self.offer).and_then(|door| Ok((door.name()?, door)));
        self.has_failed |= opened.is_err();
        let (name, endpoint) = opened.inspect_err(|error| tracing::debug!("a loan is refused: {error}")).ok()?;
        let port = u16::from_be_bytes(name.get(PORT_BYTES)?.try_into().ok()?);
        let is_new = !self.retired.contains(&(peer, port));
        is_new.then(|| self.own.insert(Door { endpoint, port, peer, end, owner: None, in_flight: 0 }))
    }

    pub(super) fn end_loans(&mut self, owner: u64) {
        self.own.iter_mut().for_each(|(_, door)| _ = door.owner.take_if(|current| *current == owner));
    }

    /// Stops a door's transfers. It keeps its place until they have been accounted for.
    pub(super) fn close(&mut self, index: usize) {
        let door = &mut self.own[index];
        door.endpoint.close();
        self.retired.insert((door.peer, door.port));
    }

    /// How a peer names `target` if it is to come through this door.
    pub(super) fn mark_target(&self, index: usize, target: Remote) -> Remote {
        Remote { address: target.address | u64::from(self.own[index].port) << PORT_SHIFT, ..target }
    }
}

impl Door {
    fn is_spare(&self) -> bool {
        self.owner.is_none() && self.in_flight == 0
    }
}

/// The port of the door that a target names, or zero, and the target as the provider knows it.
pub(super) fn unmark_target(target: Remote) -> (u16, Remote) {
    ((target.address >> PORT_SHIFT) as u16, Remote { address: target.address & ((1 << PORT_SHIFT) - 1), ..target })
}

/// What makes local memory leave through a door.
pub(super) fn mark_source(index: usize) -> RegionId {
    RegionId(IS_DOOR | index as u32)
}

pub(super) fn unmark_source(region: RegionId) -> Option<usize> {
    (region.0 & IS_DOOR != 0).then_some((region.0 & !IS_DOOR) as usize)
}

/// The name of a peer's door, from that of its main endpoint.
pub(super) fn far_name(main: &[u8], port: u16) -> Option<Vec<u8>> {
    let mut name = main.to_vec();
    name.get_mut(PORT_BYTES)?.copy_from_slice(&port.to_be_bytes());
    Some(name)
}
