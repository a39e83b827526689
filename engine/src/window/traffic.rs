//! What a rank's windows have to do with the network, and what they hear from it. Nothing here waits.

use super::message::Message;
use super::wait::Vigil;
use super::{Atomic, Part};
use crate::engine::ChannelId;
use crate::team::Team;
use crate::{Error, ErrorKind, Result};
use allhands_transport::WorldRank;
use allhands_transport::link::{Link, OTHER_TOKEN, Staged};
use allhands_transport::network::{Access, Event, RegionId, Remote, Token};
use allhands_transport::node::{Extent, Node};
use slab::Slab;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::Ordering::Relaxed;

/// A window takes one of these numbers for each of its ranks, and a signal is its sender's number. They are handed out
/// in a circle, so that a signal which nobody waited for is long gone before its number means another window.
const NUMBERS: u32 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Put { signal: bool },
    Get,
    Atomic(Atomic),
}

/// A transfer that holds its caller's memory.
pub(super) struct Operation {
    pub(super) number: u32,
    pub(super) action: Action,
    pub(super) offset: usize,
    pub(super) local: *mut u8,
    pub(super) bytes: usize,
    /// The bytes that the network has accepted.
    pub(super) posted: usize,
    /// Its pieces that need the caller's memory, and one more while it is queued.
    pub(super) holds: u32,
    /// The next piece's bounce buffer, kept while the network is busy.
    pub(super) bounce: Option<Staged>,
    /// A NIC has no swap, so it compares with this guess at the word until that is right.
    pub(super) guess: u64,
}

impl Operation {
    pub(super) fn new(number: u32, action: Action, offset: usize, local: *mut u8, bytes: usize) -> Self {
        Self { number, action, offset, local, bytes, posted: 0, holds: 1, bounce: None, guess: 0 }
    }
}

/// A part of an operation that is with the network.
pub(super) struct Piece {
    pub(super) number: u32,
    pub(super) rank: usize,
    pub(super) peer: WorldRank,
    pub(super) serial: u64,
    pub(super) action: Action,
    pub(super) local: *mut u8,
    pub(super) way: Way,
}

pub(super) enum Way {
    /// The network uses the caller's memory.
    Lent,
    Bounce(Staged),
    Message,
}

/// A window's dealings with one rank.
#[derive(Default)]
pub(super) struct Peer {
    pub(super) remote: Remote,
    /// This rank's number there.
    pub(super) number: u32,
    /// The operations that are not wholly posted, oldest first: no more than the caller has requests.
    pub(super) queue: VecDeque<u64>,
    pub(super) pieces_in_flight: u32,
    pub(super) undelivered_puts: u32,
    pub(super) pieces_done: u64,
    pub(super) signals_sent: u64,
    pub(super) signals_seen: u64,
    /// How many signals it sent in all, once it is known to have freed the window.
    pub(super) last_signal: Option<u64>,
    /// There is never a second unanswered question, so an absent peer's queues stay short.
    pub(super) is_asked: bool,
    /// Kept from one test to the next.
    pub(super) vigil: Option<Box<Vigil>>,
}

impl Peer {
    pub(super) fn new(remote: Remote, number: u32) -> Self {
        Self { remote, number, ..Self::default() }
    }
}

/// This rank's side of a window.
pub(super) struct Exposed {
    channel: ChannelId,
    part: Part,
    extent: Extent,
    region: Option<RegionId>,
    pub(super) world: Vec<WorldRank>,
    pub(super) peers: Vec<Peer>,
    pub(super) has_nic_atomics: bool,
    /// The ranks with an operation queued or a piece in flight.
    pub(super) unsettled: BTreeSet<usize>,
    /// Once set, nothing more is posted, and nothing is written to a caller's memory by this rank's processor.
    pub(super) failure: Option<Error>,
}

/// All of a rank's windows.
#[derive(Default)]
pub(crate) struct Traffic {
    /// By their first numbers.
    pub(super) windows: BTreeMap<u32, Exposed>,
    next_number: u32,
    pub(super) operations: BTreeMap<u64, Operation>,
    pub(super) next_serial: u64,
    pub(super) pieces: Slab<Piece>,
    /// The windows and ranks whose queues are not empty.
    pub(super) queued: BTreeSet<(u32, usize)>,
    /// The end of each buffer that the caller has registered, by its start.
    pub(super) registered: BTreeMap<usize, usize>,
}

impl Traffic {
    /// Opens a part to the ranks of other nodes, if there is a link, and returns its first number and its address.
    pub(super) fn expose(
        &mut self,
        link: Option<&mut Link>,
        team: &Team,
        part: Part,
        extent: Extent,
    ) -> Result<(u32, Remote)> {
        let (channel, world) = (team.channel(), Vec::from_iter(team.members().world_ranks()));
        let number = self.take_numbers(world.len() as u32)?;
        // SAFETY: the part stays mapped until `reclaim` has deregistered it, or the engine has dropped its network.
        let register =
            |link: &mut Link| unsafe { link.register(part.mapping.start(), part.bytes, Access::RemoteAll, None) };
        let region = link.filter(|_| part.bytes > 0).map(register).transpose()?;
        let (region, remote) = region.map(|region| (region.id, region.remote)).unzip();
        let (peers, has_nic_atomics, unsettled, failure) = Default::default();
        self.windows.insert(
            number,
            Exposed { channel, part, extent, region, world, peers, has_nic_atomics, unsettled, failure },
        );
        Ok((number, remote.unwrap_or_default()))
    }

    fn take_numbers(&mut self, count: u32) -> Result<u32> {
        let end_of = |(first, window): (&u32, &Exposed)| first + window.world.len() as u32;
        let is_free = |&first: &u32| {
            first + count <= NUMBERS
                && self.windows.range(..first + count).next_back().is_none_or(|it| end_of(it) <= first)
        };
        let later = self.windows.range(self.next_number..).map(end_of);
        let first =
            [self.next_number].into_iter().chain(later).chain([0]).chain(self.windows.iter().map(end_of)).find(is_free);
        let first = first.ok_or_else(|| Error::new(ErrorKind::System, "too many windows are open; free some"))?;
        self.next_number = first + count;
        Ok(first)
    }

    pub(super) fn introduce(&mut self, number: u32, peers: Vec<Peer>, has_nic_atomics: bool) {
        let window = self.window(number);
        (window.peers, window.has_nic_atomics) = (peers, has_nic_atomics);
    }

    pub(super) fn window(&mut self, number: u32) -> &mut Exposed {
        self.windows.get_mut(&number).expect("a window outlives its handles")
    }

    /// Frees the window, if any, of a channel that has closed well: every rank has flushed it, and is done with it.
    pub(crate) fn reclaim(&mut self, channel: ChannelId, node: &Node, link: Option<&mut Link>) {
        let Some((&number, _)) = self.windows.iter().find(|(_, window)| window.channel == channel) else { return };
        let window = self.windows.remove(&number).expect("it was just found");
        if let Some((link, region)) = link.zip(window.region) {
            link.deregister(window.part.mapping.start(), region);
        }
        node.release(window.extent);
    }

    /// Whether an operation still holds its caller's memory.
    pub(super) fn holds(&self, serial: u64) -> bool {
        self.operations.contains_key(&serial)
    }

    /// Ends a failed window's operations. On return nothing touches their callers' memory.
    pub(super) fn cancel(&mut self, link: &mut Link, number: u32, error: &Error) {
        let window = self.window(number);
        window.failure.get_or_insert_with(|| error.clone());
        window.peers.iter_mut().for_each(|peer| peer.queue.clear());
        self.queued.retain(|&(other, _)| other != number);
        for (_, piece) in self.pieces.iter().filter(|(_, piece)| piece.number == number) {
            if matches!(piece.way, Way::Lent) && self.holds(piece.serial) {
                link.network().sever(piece.peer);
            }
        }
        self.operations.retain(|_, operation| {
            let is_cancelled = operation.number == number;
            operation.bounce.take_if(|_| is_cancelled).into_iter().for_each(|bounce| link.return_buffer(bounce));
            !is_cancelled
        });
    }

    /// Takes a signal, token or control message that is for windows.
    pub(crate) fn hear(&mut self, link: &mut Link, event: Event) {
        let index = |token: u64| (token & !OTHER_TOKEN) as usize;
        match event {
            Event::Signal(number) => {
                if let Some((window, rank)) = self.sender(number) {
                    window.peers[rank].signals_seen += 1;
                }
            }
            Event::Done(Token(token)) => self.complete(link, index(token), None),
            // Its operation stands still, until whoever waits for it finds the loss.
            Event::Abandoned(Token(token)) => {
                if let Way::Bounce(bounce) = std::mem::replace(&mut self.pieces[index(token)].way, Way::Message) {
                    link.return_buffer(bounce);
                }
            }
            Event::Control { peer, bytes } => {
                if Message::decode(&bytes).and_then(|message| self.obey(link, peer, message)).is_none() {
                    tracing::debug!(%peer, "a control message for no window was dropped");
                }
            }
            Event::Lost { .. } => {}
        }
    }

    /// The window and the rank that a number stands for.
    fn sender(&mut self, number: u32) -> Option<(&mut Exposed, usize)> {
        let (first, window) = self.windows.range_mut(..=number).next_back()?;
        let rank = (number - first) as usize;
        (rank < window.peers.len()).then_some((window, rank))
    }

    fn verified_sender(&mut self, number: u32, peer: WorldRank) -> Option<(&mut Exposed, usize)> {
        self.sender(number).filter(|(window, rank)| window.world[*rank] == peer)
    }

    fn obey(&mut self, link: &mut Link, peer: WorldRank, message: Message) -> Option<()> {
        match message {
            Message::Request { number, piece, offset, atomic } => {
                let part = self.verified_sender(number, peer).map(|(window, _)| &window.part);
                let part = part.filter(|part| offset.is_multiple_of(8) && offset / 8 < part.bytes / 8);
                send(link, peer, Message::Reply { piece, old: part.map(|part| atomic.apply(part.word(offset))) });
            }
            Message::Reply { piece: index, old } => {
                let piece = self.pieces.get(index).filter(|it| it.peer == peer && matches!(it.way, Way::Message))?;
                if old.is_none() || !matches!(piece.action, Action::Atomic(_)) {
                    let cause = format_args!("world rank {peer} has no such word in its part of the window");
                    let error = Error::new(ErrorKind::Mismatch, cause).blaming(peer);
                    self.windows.get_mut(&piece.number)?.failure.get_or_insert(error);
                }
                self.complete(link, index, old);
            }
            Message::Question { number } => {
                let (window, rank) = self.verified_sender(number, peer)?;
                let Peer { number, signals_sent, .. } = window.peers[rank];
                let last_signal = (window.part.is_freed().load(Relaxed) != 0).then_some(signals_sent);
                send(link, peer, Message::Answer { number, last_signal });
            }
            Message::Answer { number, last_signal } => {
                let (window, rank) = self.verified_sender(number, peer)?;
                (window.peers[rank].is_asked, window.peers[rank].last_signal) = (false, last_signal);
            }
        }
        Some(())
    }
}

/// Polling reports a dead peer or a dead endpoint, so errors need no handling here.
pub(super) fn send(link: &mut Link, peer: WorldRank, message: Message) {
    _ = link.send_other(peer, &message.encode());
    _ = link.drain();
}
