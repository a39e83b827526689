//! Sends and receives.
//!
//! A short message is *eager*: one record carries it. If no receive is posted, the receiver keeps a copy, and credits
//! bound how much it may have to keep of one sender's. A message that is long, or that finds no credit, is *offered*: its
//! data stays where it is until a receive has matched it. It then moves as a bcast between the two ranks (`long`), and
//! so in whichever way suits a collective of that size.
//!
//! A failure concerns one operation or one peer, and never poisons a team.

mod active;
mod arrive;
mod closing;
mod ending;
mod long;
mod operation;
mod poll;
mod receive;
mod recording;
mod send;
mod sparse;

use super::{ChannelId, Engine};
use crate::call::Memory;
use crate::message::mailbox::{Mailbox, Receives};
use crate::message::record::{Context, Encoded, Kind, MAX_CONTROL_BYTES};
use crate::message::stream::Stream;
use crate::message::{ANY, Arrived, Half, MAX_TAG, MessageId};
use crate::{Error, Result};
use allhands_transport::WorldRank;
use allhands_transport::link::{self, STREAM_CHANNEL};
use operation::Operations;
pub(super) use operation::{Operation, Owner, Role, State};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::time::Instant;

/// The credit that a sender starts with, in its longest eager messages.
const WINDOW_MESSAGES: usize = 32;
/// What an eager message costs in credit besides its bytes: about what keeping it takes.
const MESSAGE_CHARGE: usize = 96;
/// The smallest lane between nodes that takes every control record.
const MIN_LANE_BYTES: usize = 2048;

/// A rank that this one has had to do with.
pub(super) struct Peer {
    pub(super) rank: WorldRank,
    stream: Stream,
    /// What the stream has had no room for, in order.
    outbox: VecDeque<Outgoing>,
    /// The eager sends that the network still needs this rank for.
    leaving: Vec<usize>,
    /// The longest eager message, the credit for them, and what this rank has received and not yet credited.
    eager_limit: usize,
    credit: usize,
    owed: usize,
    /// How many of its messages wait here, and the receives that wait for it by name.
    held: usize,
    posted: Receives,
    /// A context whose mailbox is known to list it among its receivers.
    last_context: Context,
    /// The long messages to it and from it.
    transfers: [long::Transfers; 2],
    pub(super) loss: Option<Error>,
    /// How many of this rank's questions it has not answered.
    pub(super) questions: u8,
    /// Whether it is on the list of peers with work, and whether it has sent anything since the bell was tidied.
    is_listed: bool,
    is_active: bool,
}

enum Outgoing {
    Send(usize),
    Control(Encoded),
}

/// One rank's messages.
#[derive(Default)]
pub(super) struct Messages {
    pub(super) peers: Vec<Peer>,
    /// By world rank, one more than a peer's index, or zero. Its pages cost nothing until they are used.
    indices: Vec<u32>,
    pub(super) operations: Operations,
    /// How many operations their callers may still wait for, and how many receives are posted: all, and from any rank.
    pub(super) open: usize,
    posted: usize,
    posted_for_any: usize,
    mailboxes: FxHashMap<Context, Mailbox>,
    /// The teams that failed and were freed, whose late messages are dropped.
    dropped: FxHashSet<Context>,
    polling: poll::Polling,
    active: active::Inboxes,
    /// How many of the pairs' channels stay open between messages.
    kept_channels: usize,
    /// Why this rank can send and receive no more.
    pub(super) failure: Option<Error>,
}

/// How far a message got when it was started.
pub enum Begun {
    /// It is over.
    Over(Option<Arrived>),
    /// It is not, or its outcome is to be taken.
    Running(MessageId),
}

impl Engine {
    /// Starts a message. With `spins`, its caller will wait for it, and a receive polls its lane that many times first.
    ///
    /// # Safety
    /// Its buffers stay valid, and nothing else writes them or reads what is received, until it is over.
    #[inline(always)]
    pub unsafe fn start_message(
        &mut self,
        team: ChannelId,
        [send, receive]: [Option<&Half>; 2],
        spins: Option<u32>,
    ) -> Result<Begun> {
        let context = self.context(team, Kind::Plain);
        let from = match receive {
            Some(half) => Some((half, self.check_receive(team, half, send)?)),
            None => None,
        };
        let sending = match send {
            Some(half) if half.tag > MAX_TAG => return Err(bad_tag("send", half.tag)),
            // SAFETY: the caller's promise.
            Some(half) => unsafe { self.send_in(team, context, half) }?,
            None => None,
        };
        let Some((half, peer)) = from else { return Ok(sending.map_or(Begun::Over(None), Begun::Running)) };
        if let (None, Some(peer), Some(spins)) = (sending, peer, spins)
            // SAFETY: the caller's promise.
            && let Some(arrived) = unsafe { self.receive_at_once(peer, context, half, spins) }
        {
            return Ok(Begun::Over(Some(arrived)));
        }
        // SAFETY: the caller's promise.
        let id = unsafe { self.post(Role::Receive, team, context, peer, half) };
        self.messages.operations[id.index].partner = sending;
        Ok(Begun::Running(id))
    }

    #[inline(always)]
    pub(super) fn context(&self, team: ChannelId, kind: Kind) -> Context {
        Context::new(self.channels[team.0].id(), kind)
    }

    pub(super) fn plain_context(&self, team: ChannelId) -> Context {
        self.context(team, Kind::Plain)
    }

    /// Whether a team has failed and been freed.
    pub(super) fn has_dropped(&self, team: Context) -> bool {
        self.messages.dropped.contains(&team)
    }

    /// The peer that a receive names, once its arguments are known to be right.
    #[inline(always)]
    fn check_receive(&mut self, team: ChannelId, half: &Half, send: Option<&Half>) -> Result<Option<usize>> {
        let is_plain = |half: &Half| half.pattern.is_none() && half.memory.bytes > 0;
        let starts_in = |one: Memory, other: Memory| one.start.addr().wrapping_sub(other.start.addr()) < other.bytes;
        if half.tag > MAX_TAG && half.tag != ANY {
            Err(bad_tag("receive", half.tag))
        } else if let Some(send) = send.filter(|send| is_plain(send) && is_plain(half))
            && (starts_in(send.memory, half.memory) || starts_in(half.memory, send.memory))
        {
            Err(Error::argument("exchange: the input and the output overlap; give two separate buffers"))
        } else if half.rank == ANY {
            self.check_open(team, half, "receive").map(|()| None)
        } else {
            self.peer_named(team, half, "receive").map(Some)
        }
    }

    #[inline(always)]
    fn check_open(&self, team: ChannelId, half: &Half, name: &str) -> Result<()> {
        let channel = &self.channels[team.0];
        if channel.phase != super::channel::Phase::Open {
            Err(Error::argument(format_args!("{name}: team {} has been freed", channel.name)))
        } else if half.memory.start.is_null() && half.memory.bytes > 0 {
            Err(Error::argument(format_args!(
                "{name}: the buffer is null, but it is to hold {} bytes",
                half.memory.bytes
            )))
        } else {
            Ok(())
        }
    }

    /// The peer that a send or a receive names.
    #[inline(always)]
    fn peer_named(&mut self, team: ChannelId, half: &Half, name: &str) -> Result<usize> {
        self.check_open(team, half, name)?;
        let members = &self.channels[team.0].members;
        let partners = members.partners();
        if half.rank as usize >= partners.len() {
            return Err(bad_rank(name, half.rank, partners.len(), members.placement.is_inter()));
        }
        self.peer(members.world_rank(partners.start + half.rank))
    }

    /// A rank's index among the peers.
    #[inline(always)]
    pub(super) fn peer(&mut self, rank: WorldRank) -> Result<usize> {
        match self.messages.indices.get(rank.0 as usize) {
            Some(&number @ 1..) => Ok(number as usize - 1),
            _ => self.add_peer(rank),
        }
    }

    #[cold]
    fn add_peer(&mut self, rank: WorldRank) -> Result<usize> {
        let stream = match self.node().ranks().binary_search(&rank) {
            Ok(_) if rank == self.rank => Stream::Own(VecDeque::new()),
            Ok(mate) => Stream::Near { mate, sender: None, receiver: None },
            Err(_) => {
                let (ranks, most) = (self.world_size() as usize, self.config.max_lane_bytes.max(MIN_LANE_BYTES));
                let link = self.devices.link();
                let lane_bytes = link::lane_bytes(ranks, !link.limits().cheap_registration).min(most);
                Stream::Far { edge: link.edge(STREAM_CHANNEL, rank)?, lane_bytes, sent: 0, read: 0 }
            }
        };
        if self.messages.indices.is_empty() {
            self.messages.indices = vec![0; self.world_size() as usize];
        }
        let (messages, eager_limit) = (&mut self.messages, stream.longest_body(&self.devices));
        debug_assert!(eager_limit >= MAX_CONTROL_BYTES);
        messages.indices[rank.0 as usize] = messages.peers.len() as u32 + 1;
        messages.peers.push(Peer {
            rank,
            stream,
            outbox: VecDeque::new(),
            leaving: Vec::new(),
            eager_limit,
            credit: WINDOW_MESSAGES * (eager_limit + MESSAGE_CHARGE),
            owed: 0,
            held: 0,
            posted: Receives::default(),
            last_context: Context::default(),
            transfers: Default::default(),
            loss: messages.failure.clone(),
            questions: 0,
            is_listed: false,
            is_active: true,
        });
        Ok(messages.peers.len() - 1)
    }

    #[inline(always)]
    fn add_operation(
        &mut self,
        role: Role,
        team: ChannelId,
        context: Context,
        peer: Option<usize>,
        half: &Half,
    ) -> MessageId {
        let id = self.messages.operations.add(role, team, context, peer, half);
        if self.recorder.is_some() {
            self.messages.operations[id.index].start = Some(Instant::now());
        }
        self.messages.open += 1;
        id
    }
}

impl Messages {
    #[inline(always)]
    pub(super) fn get(&self, id: MessageId) -> Option<&Operation> {
        self.operations.get(id)
    }

    /// An operation that its caller is still waiting for.
    #[inline(always)]
    pub(super) fn running(&self, id: MessageId) -> Option<&Operation> {
        self.get(id).filter(|operation| operation.is_running())
    }

    #[inline(always)]
    fn mailbox(&mut self, context: Context) -> &mut Mailbox {
        self.mailboxes.entry(context).or_default()
    }
}

#[cold]
fn bad_tag(name: &str, tag: u32) -> Error {
    match tag {
        ANY => Error::argument(format_args!("{name}: only a receive may take any tag; give one from 0 to {MAX_TAG}")),
        _ => Error::argument(format_args!("{name}: the tag is {tag}, but tags go from 0 to {MAX_TAG}")),
    }
}

#[cold]
fn bad_rank(name: &str, rank: u32, ranks: usize, is_inter: bool) -> Error {
    let (group, last) = (if is_inter { "other group" } else { "team" }, ranks - 1);
    match rank {
        ANY => Error::argument(format_args!("{name}: only a receive may name any rank; give one from 0 to {last}")),
        _ => Error::argument(format_args!("{name}: the rank is {rank}, but the {group} has ranks 0 to {last}")),
    }
}
