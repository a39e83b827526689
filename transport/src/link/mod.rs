//! Lanes between nodes, built on any [`Network`].
//!
//! An *edge* is what one channel has to do with one peer: a lane each way for [eager](eager_limit) pieces, and the
//! grants for bulk ones. Nothing here waits. What the network refuses is kept and offered again at the next poll.

mod bulk;
mod eager;
mod early;
mod poll;
mod pool;
mod stop;
mod stream;
pub mod wire;

pub use eager::{eager_limit, lane_bytes};
pub use stream::STREAM_CHANNEL;

use crate::network::{Completion, Event, Limits, Loan, Local, Network, Posted, Put, Remote, Token};
use crate::{Error, Result, WorldRank};
use bulk::{Landing, Registration};
use eager::{Incoming, Outgoing};
use early::Early;
use pool::{Block, Pool};
use slab::Slab;
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};
use wire::{Control, Counts, Grant, Signal};

/// Tokens with this bit belong to a layer above.
pub const OTHER_TOKEN: u64 = 1 << 63;

/// The link's bounds. Tests shrink them.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// Bounce buffers beyond this many bytes are taken only where a message has none.
    pub spare_bytes: usize,
    /// Where the lanes' counters start, the same on all ranks: a multiple of [`wire::UNIT`].
    pub first_position: u64,
}

impl Default for Geometry {
    fn default() -> Self {
        Self { spare_bytes: 2 << 20, first_position: 0 }
    }
}

/// What a link has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// Eager pieces sent.
    pub eager_pieces: u64,
    /// Bulk pieces sent.
    pub bulk_pieces: u64,
    /// Bulk bytes that went through a bounce buffer, in either direction.
    pub bounced_bytes: u64,
    /// The bytes of the lanes that are open now.
    pub lane_bytes: u64,
}

/// Names an edge until its channel closes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EdgeId(usize);

#[derive(Debug)]
struct Edge {
    channel: u64,
    peer: WorldRank,
    outgoing: Outgoing,
    incoming: Option<Incoming>,
    /// The pieces that have come without a lane and not been consumed, and how many have left so.
    early: Vec<Early>,
    early_sent: u8,
    /// Whether it is on the link's list of edges with news.
    is_announced: bool,
    /// Room at the peer that has not been filled yet.
    grants: Vec<Grant>,
    /// Room here that has not been consumed yet.
    landings: Vec<usize>,
    /// Puts that the network has not accepted, and puts from the caller's memory that are not over.
    unsettled: u32,
    /// Bulk puts from bounce buffers that are not over.
    staged: u32,
    /// The pieces that have been put, and the bulk ones that have been consumed.
    sent: Counts,
    bulk_consumed: u64,
    /// What the peer has put in all, once it has stopped.
    final_counts: Option<Counts>,
}

impl Edge {
    fn loan(&self) -> Loan {
        Loan { peer: self.peer, owner: self.channel }
    }
}

/// Room in which to write an outgoing piece.
#[derive(Debug)]
pub struct Staged {
    /// Where the piece goes.
    pub data: *mut u8,
    block: Block,
    bytes: usize,
}

impl Staged {
    /// The room, as the local side of a transfer.
    pub fn local(&self) -> Local {
        self.block.local(self.bytes)
    }
}

#[derive(Debug)]
enum Payload {
    Eager(Block),
    Bounce(Block),
    Lent,
}

#[derive(Debug)]
struct Transfer {
    edge: EdgeId,
    source: Local,
    target: Remote,
    signal: Signal,
    payload: Payload,
}

/// One rank's edges.
pub struct Link {
    /// First, so that the NIC has stopped before the pool is unmapped.
    network: Box<dyn Network>,
    limits: Limits,
    geometry: Geometry,
    pool: Pool,
    edges: Slab<Edge>,
    names: BTreeMap<(u64, WorldRank), EdgeId>,
    transfers: Slab<Transfer>,
    landings: Slab<Landing>,
    /// The callers' registrations, by address.
    regions: BTreeMap<(usize, u32), Registration>,
    bounce_bytes: usize,
    /// Refused transfers, which credits and grants bound.
    backlog: VecDeque<usize>,
    /// Refused control messages.
    outbox: VecDeque<(WorldRank, SmallVec<[u8; 64]>)>,
    /// The edges on which half a window has been consumed since the last poll.
    owing: Vec<EdgeId>,
    /// The edges of the [`STREAM_CHANNEL`] on which pieces have arrived.
    announced: VecDeque<EdgeId>,
    /// The last failed channels that were given up, and those of their edges that are not free yet.
    retired: VecDeque<u64>,
    draining: Vec<EdgeId>,
    events: Vec<Event>,
    others: Vec<Event>,
    lost: BTreeMap<WorldRank, String>,
    /// A failure that came when nobody could take it, for the next poll.
    error: Option<Error>,
    statistics: Statistics,
}

// SAFETY: the pointers name the pool's own memory, or buffers that callers have handed over.
unsafe impl Send for Link {}

impl Link {
    /// A link with no edges.
    pub fn new(network: Box<dyn Network>, geometry: Geometry) -> Self {
        Self {
            limits: network.limits(),
            network,
            geometry,
            pool: Pool::default(),
            edges: Slab::new(),
            names: BTreeMap::new(),
            transfers: Slab::new(),
            landings: Slab::new(),
            regions: BTreeMap::new(),
            bounce_bytes: 0,
            backlog: VecDeque::new(),
            outbox: VecDeque::new(),
            owing: Vec::new(),
            announced: VecDeque::new(),
            retired: VecDeque::new(),
            draining: Vec::new(),
            events: Vec::new(),
            others: Vec::new(),
            lost: BTreeMap::new(),
            error: None,
            statistics: Statistics::default(),
        }
    }

    /// The network, for layers above. Their tokens carry [`OTHER_TOKEN`] and their signals are [`Signal::Other`].
    pub fn network(&mut self) -> &mut dyn Network {
        self.network.as_mut()
    }

    /// The network's limits.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// What the link has done.
    pub fn statistics(&self) -> Statistics {
        self.statistics
    }

    /// The edge of a channel to a peer. It holds no lane until one is needed.
    pub fn edge(&mut self, channel: u64, peer: WorldRank) -> Result<EdgeId> {
        if let Some(&id) = self.names.get(&(channel, peer)) {
            return Ok(id);
        }
        if self.edges.len() == wire::MAX_EDGES {
            let cause = format!("{} are open over all teams, which is the limit; free some teams", wire::MAX_EDGES);
            return Err(Error::system("open another network lane", cause));
        }
        let (outgoing, grants, landings) = (Outgoing::Unused, Vec::new(), Vec::new());
        let edge = Edge {
            channel,
            peer,
            outgoing,
            incoming: None,
            early: Vec::new(),
            early_sent: 0,
            is_announced: false,
            grants,
            landings,
            unsettled: 0,
            staged: 0,
            sent: Counts::default(),
            bulk_consumed: 0,
            final_counts: None,
        };
        let id = EdgeId(self.edges.insert(edge));
        self.names.insert((channel, peer), id);
        Ok(id)
    }

    /// The peer at the other end.
    pub fn peer(&self, id: EdgeId) -> WorldRank {
        self.edges[id.0].peer
    }

    /// Whether the edge's pieces are all with the network, and the memory lent to it is free again.
    #[inline]
    pub fn is_settled(&self, id: EdgeId) -> bool {
        let edge = &self.edges[id.0];
        edge.unsettled == 0 && edge.staged == 0
    }

    /// Hands the network what it held back, and says whether it will all arrive even if this rank stops polling.
    #[inline]
    pub fn drain(&mut self) -> Result<bool> {
        self.network.flush()?;
        Ok(self.network.is_drained())
    }

    /// The length that the peer gives the message to which a piece belongs, if it has said so by sending the piece
    /// or by granting room for it.
    pub fn length_at_peer(&self, id: EdgeId, stamp: u64, incoming: bool) -> Option<u64> {
        let edge = &self.edges[id.0];
        let early = edge.early.iter().find(|early| early.stamp == stamp);
        match incoming {
            true if early.is_some() => early.map(|early| early.bytes as u64),
            true => edge.incoming.as_ref()?.waiting().find(|header| header.stamp == stamp).map(|header| header.total),
            false => edge.grants.iter().find(|grant| grant.stamp == stamp).map(|grant| grant.total),
        }
    }

    /// Why a peer is lost, if it is.
    pub fn loss(&self, peer: WorldRank) -> Option<Error> {
        self.lost.get(&peer).map(|reason| Error::Lost { peer, reason: reason.clone() })
    }

    /// Frees the edges of a channel on which every piece has been consumed.
    pub fn close(&mut self, channel: u64) {
        self.edges_of(channel).into_iter().for_each(|id| self.free_edge(id));
        self.network.end_loans(channel);
    }

    fn free_edge(&mut self, id: EdgeId) {
        let edge = self.edges.remove(id.0);
        self.names.remove(&(edge.channel, edge.peer));
        if let Some(lane) = edge.incoming {
            self.statistics.lane_bytes -= lane.ring.size as u64;
            self.pool.give_back(lane.ring);
        }
        edge.landings.into_iter().for_each(|landing| self.free_landing(landing));
    }

    /// Sends a control message of a layer above, which the peer finds in [`Link::take_others`].
    pub fn send_other(&mut self, peer: WorldRank, bytes: &[u8]) -> Result<()> {
        self.offer_control(peer, &[&[wire::OTHER], bytes].concat())
    }

    /// The events that belong to layers above: their control messages, signals and tokens, and every loss.
    pub fn take_others(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.others)
    }

    /// Whether all control messages to peers that are not lost will arrive even if this rank stops polling.
    pub fn has_sent_all(&self) -> bool {
        self.outbox.iter().all(|(peer, _)| self.lost.contains_key(peer)) && self.network.is_drained()
    }

    fn lose(&mut self, peer: WorldRank, reason: String) {
        self.lost.entry(peer).or_insert_with(|| {
            self.others.push(Event::Lost { peer, reason: reason.clone() });
            reason
        });
    }

    fn edges_of(&self, channel: u64) -> Vec<EdgeId> {
        self.names.range((channel, WorldRank(0))..=(channel, WorldRank(u32::MAX))).map(|(_, &id)| id).collect()
    }

    fn send_about(&mut self, id: EdgeId, control: Control) -> Result<()> {
        let Edge { channel, peer, .. } = self.edges[id.0];
        self.offer_control(peer, &control.encode(channel))
    }

    fn offer_control(&mut self, peer: WorldRank, bytes: &[u8]) -> Result<()> {
        match self.network.send_control(peer, bytes) {
            Ok(Posted::Yes) => {}
            Ok(Posted::Busy) => self.outbox.push_back((peer, bytes.into())),
            // A peer that has left needs no credit. Whoever needs the peer will find the loss.
            Err(Error::Lost { peer, reason }) => self.lose(peer, reason),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn submit(&mut self, transfer: Transfer) -> Result<()> {
        if matches!(transfer.payload, Payload::Lent) {
            self.edges[transfer.edge.0].unsettled += 1;
        }
        let number = self.transfers.insert(transfer);
        self.offer(number)
    }

    fn offer(&mut self, number: usize) -> Result<()> {
        let Transfer { edge, source, target, signal, ref payload } = self.transfers[number];
        let completion = match payload {
            _ if source.bytes <= self.limits.max_inline => Completion::Inline,
            Payload::Eager(_) => Completion::Eventually(Token(number as u64)),
            Payload::Bounce(_) | Payload::Lent => Completion::Sent(Token(number as u64)),
        };
        let put = Put { peer: self.edges[edge.0].peer, source, target, signal: Some(signal.encode()), completion };
        // SAFETY: the transfer keeps its block until it retires, and a lender waits for that.
        let outcome = unsafe { self.network.put(put) };
        match outcome {
            Ok(Posted::Yes) if completion == Completion::Inline => self.retire(number),
            Ok(Posted::Yes) => {}
            // The edge stays unsettled, so a call that sends to a lost peer does not succeed.
            Ok(Posted::Busy) | Err(_) => {
                self.edges[edge.0].unsettled += 1;
                self.backlog.push_back(number);
            }
        }
        match outcome {
            Err(Error::Lost { peer, reason }) => self.lose(peer, reason),
            outcome => _ = outcome?,
        }
        Ok(())
    }

    fn retire(&mut self, number: usize) {
        let Transfer { edge, payload, .. } = self.transfers.remove(number);
        match payload {
            // The only kind that may outlive its edge.
            Payload::Eager(block) => self.pool.give_back(block),
            Payload::Bounce(block) => {
                self.edges[edge.0].staged -= 1;
                self.return_bounce(block);
            }
            Payload::Lent => self.edges[edge.0].unsettled -= 1,
        }
    }
}
