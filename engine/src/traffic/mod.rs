//! What a rank's windows have to do with the network, and what they hear from it.
//!
//! The engine advances this whenever it polls the network. Nothing here waits: [`crate::window`] does that.

mod message;
mod part;
mod post;

pub use part::Atomic;
pub(crate) use part::Part;

use crate::{Error, ErrorKind, Result};
use allhands_kernels::pack::Pattern;
use allhands_transport::WorldRank;
use allhands_transport::link::{Link, OTHER_TOKEN, Staged};
use allhands_transport::network::{Access, Event, Loan, RegionId, Remote, Token};
use allhands_transport::node::{Extent, Node};
use message::Message;
use slab::Slab;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

/// A window takes one of these numbers for each of its ranks, and a signal is its sender's number. They are handed out
/// in a circle, so that a signal which nobody waited for is long gone before its number means another window.
const NUMBERS: u32 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Put { signal: bool },
    Get,
    Atomic(Atomic),
}

/// A transfer that holds its caller's memory.
pub(crate) struct Operation {
    pub(crate) number: u32,
    pub(crate) rank: usize,
    pub(crate) action: Action,
    pub(crate) offset: usize,
    pub(crate) local: *mut u8,
    pub(crate) bytes: usize,
    /// Where those lie in the caller's memory and in the part, if there are gaps.
    pub(crate) local_gaps: Option<Arc<Pattern>>,
    pub(crate) remote_gaps: Option<Arc<Pattern>>,
    /// The bytes that the network has accepted.
    pub(crate) posted: usize,
    /// Its fragments that need the caller's memory, and one more while it is queued.
    pub(crate) holds: u32,
    /// The next fragment's bounce buffer, kept while the network is busy.
    pub(crate) bounce: Option<Staged>,
    /// A NIC has no swap, so it compares with this guess at the word until that is right.
    pub(crate) guess: u64,
}

impl Operation {
    pub(crate) fn new(number: u32, action: Action, offset: usize, local: *mut u8, bytes: usize) -> Self {
        let (local_gaps, remote_gaps) = (None, None);
        Self {
            number,
            rank: 0,
            action,
            offset,
            local,
            bytes,
            local_gaps,
            remote_gaps,
            posted: 0,
            holds: 1,
            bounce: None,
            guess: 0,
        }
    }
}

/// A part of an operation that is with the network.
pub(crate) struct Fragment {
    pub(crate) number: u32,
    pub(crate) rank: usize,
    pub(crate) peer: WorldRank,
    pub(crate) serial: u64,
    pub(crate) action: Action,
    /// How far into the operation's bytes it starts.
    pub(crate) start: usize,
    pub(crate) carrier: Carrier,
}

/// What holds a fragment's data while the network has it.
pub(crate) enum Carrier {
    /// The network uses the caller's memory.
    Lent,
    Bounce(Staged),
    Message,
}

/// A window's dealings with one rank.
#[derive(Default)]
pub(crate) struct Peer {
    pub(crate) remote: Remote,
    /// This rank's number there.
    pub(crate) number: u32,
    /// The operations that are not wholly posted, oldest first: no more than the caller has requests.
    pub(crate) queue: VecDeque<u64>,
    pub(crate) fragments_in_flight: u32,
    pub(crate) undelivered_puts: u32,
    pub(crate) fragments_done: u64,
    pub(crate) signals_sent: u64,
    pub(crate) signals_seen: u64,
    /// How many signals it sent in all, once it is known to have freed the window.
    pub(crate) last_signal: Option<u64>,
    /// There is never a second unanswered question, so an absent peer's queues stay short.
    pub(crate) is_asked: bool,
    /// Once set, nothing more is posted to it, and nothing that it sends is written to a caller's memory.
    pub(crate) loss: Option<Error>,
}

impl Peer {
    pub(crate) fn new(remote: Remote, number: u32) -> Self {
        Self { remote, number, ..Self::default() }
    }
}

/// This rank's side of a window.
pub(crate) struct Exposed {
    /// The identifier of its team's channel.
    channel: u64,
    part: Part,
    extent: Extent,
    region: Option<RegionId>,
    pub(crate) world: Vec<WorldRank>,
    pub(crate) peers: Vec<Peer>,
    pub(crate) has_nic_atomics: bool,
    /// The ranks with an operation queued or a fragment in flight.
    pub(crate) unsettled: BTreeSet<usize>,
    /// The loss of a rank that was unsettled, until a flush has returned it.
    pub(crate) unflushed: Option<Error>,
    /// The ranks of other nodes that may have a signal to take.
    pub(crate) signallers: BTreeSet<usize>,
    /// Once set, nothing more is posted, and nothing is written to a caller's memory by this rank's processor.
    pub(crate) failure: Option<Error>,
}

/// All of a rank's windows.
#[derive(Default)]
pub(crate) struct Traffic {
    /// By their first numbers.
    pub(crate) windows: BTreeMap<u32, Exposed>,
    next_number: u32,
    pub(crate) operations: BTreeMap<u64, Operation>,
    pub(crate) next_serial: u64,
    pub(crate) fragments: Slab<Fragment>,
    /// The windows and ranks whose queues are not empty.
    pub(crate) queued: BTreeSet<(u32, usize)>,
    /// The end of each buffer that the caller has registered, by its start.
    pub(crate) registered: BTreeMap<usize, usize>,
}

impl Traffic {
    /// Opens a part to the ranks of other nodes, if there is a link, and returns its first number and its address.
    pub(crate) fn expose(
        &mut self,
        link: Option<&mut Link>,
        channel: u64,
        world: Vec<WorldRank>,
        part: Part,
        extent: Extent,
    ) -> Result<(u32, Remote)> {
        let number = self.take_numbers(world.len() as u32)?;
        // SAFETY: the part stays mapped until `reclaim` has deregistered it, or the engine has dropped its network.
        let register =
            |link: &mut Link| unsafe { link.register(part.mapping.start(), part.bytes, Access::RemoteAll, None) };
        let region = link.filter(|_| part.bytes > 0).map(register).transpose()?;
        let (region, remote) = region.map(|region| (region.id, region.remote)).unzip();
        let (peers, has_nic_atomics, unsettled, unflushed, signallers, failure) = Default::default();
        self.windows.insert(
            number,
            Exposed {
                channel,
                part,
                extent,
                region,
                world,
                peers,
                has_nic_atomics,
                unsettled,
                unflushed,
                signallers,
                failure,
            },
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

    pub(crate) fn introduce(&mut self, number: u32, peers: Vec<Peer>, has_nic_atomics: bool) {
        let window = self.window(number);
        (window.peers, window.has_nic_atomics) = (peers, has_nic_atomics);
    }

    pub(crate) fn window(&mut self, number: u32) -> &mut Exposed {
        self.windows.get_mut(&number).expect("a window outlives its handles")
    }

    /// Whether a channel's window, if it has one, has not failed.
    pub(crate) fn is_sound(&self, channel: u64) -> Option<bool> {
        self.windows.values().find(|window| window.channel == channel).map(|window| window.failure.is_none())
    }

    /// Frees the window, if any, of a channel that has closed: every living rank has flushed it, and is done with it.
    pub(crate) fn reclaim(&mut self, channel: u64, node: &Node, mut link: Option<&mut Link>) {
        let Some((&number, _)) = self.windows.iter().find(|(_, window)| window.channel == channel) else { return };
        let window = self.windows.remove(&number).expect("it was just found");
        link.iter_mut().for_each(|link| link.network().end_loans(lender(channel)));
        if let Some((link, region)) = link.zip(window.region) {
            link.deregister(window.part.mapping.start(), region);
        }
        node.release(window.extent);
    }

    /// Whether an operation still holds its caller's memory.
    pub(crate) fn holds(&self, serial: u64) -> bool {
        self.operations.contains_key(&serial)
    }

    /// Asks a rank of another node whether a signal can still come, unless it owes an answer.
    pub(crate) fn ask_about_signals(&mut self, link: &mut Link, number: u32, rank: usize) {
        let window = self.window(number);
        if !std::mem::replace(&mut window.peers[rank].is_asked, true) {
            send(link, window.world[rank], Message::Question { number: window.peers[rank].number });
        }
    }

    /// Ends a window's operations with a rank that is lost, or all if the window has failed. On return nothing touches
    /// their callers' memory.
    pub(crate) fn cancel(&mut self, link: Option<&mut Link>, number: u32, only: Option<usize>, error: &Error) {
        let (window, is_meant) =
            (self.window(number), |other, rank| other == number && only.is_none_or(|it| it == rank));
        match only {
            Some(rank) => {
                window.peers[rank].loss.get_or_insert_with(|| error.clone());
                window.peers[rank].queue.clear();
                if window.unsettled.remove(&rank) {
                    window.unflushed.get_or_insert_with(|| error.clone());
                }
            }
            None => {
                window.failure.get_or_insert_with(|| error.clone());
                window.peers.iter_mut().for_each(|peer| peer.queue.clear());
            }
        }
        let (Some(link), channel) = (link, window.channel) else { return };
        self.queued.retain(|&(other, rank)| !is_meant(other, rank));
        for (_, fragment) in self.fragments.iter().filter(|(_, fragment)| is_meant(fragment.number, fragment.rank)) {
            if matches!(fragment.carrier, Carrier::Lent) && self.holds(fragment.serial) {
                link.network().take_back(loan(channel, fragment.peer), false);
            }
        }
        if only.is_none() {
            link.network().end_loans(lender(channel));
        }
        self.operations.retain(|_, operation| {
            let is_cancelled = is_meant(operation.number, operation.rank);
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
                    window.signallers.insert(rank);
                }
            }
            Event::Done(Token(token)) => self.complete(link, index(token), None),
            // Its operation stands still, until whoever waits for it finds the loss.
            Event::Abandoned(Token(token)) => {
                if let Carrier::Bounce(bounce) =
                    std::mem::replace(&mut self.fragments[index(token)].carrier, Carrier::Message)
                {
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
            Message::Request { number, fragment, offset, atomic } => {
                let part = self.verified_sender(number, peer).map(|(window, _)| &window.part);
                let part = part.filter(|part| offset.is_multiple_of(8) && offset / 8 < part.bytes / 8);
                send(link, peer, Message::Reply { fragment, old: part.map(|part| atomic.apply(part.word(offset))) });
            }
            Message::Reply { fragment: index, old } => {
                let fragment =
                    self.fragments.get(index).filter(|it| it.peer == peer && matches!(it.carrier, Carrier::Message))?;
                if old.is_none() || !matches!(fragment.action, Action::Atomic(_)) {
                    let cause = format_args!("world rank {peer} has no such word in its part of the window");
                    let error = Error::new(ErrorKind::Mismatch, cause).blaming(peer);
                    self.windows.get_mut(&fragment.number)?.failure.get_or_insert(error);
                }
                self.complete(link, index, old);
            }
            Message::Question { number } => {
                let (window, rank) = self.verified_sender(number, peer)?;
                let Peer { number, signals_sent, .. } = window.peers[rank];
                let last_signal = window.part.flags().is_freed().then_some(signals_sent);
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
fn send(link: &mut Link, peer: WorldRank, message: Message) {
    _ = link.send_other(peer, &message.encode());
    _ = link.drain();
}

/// The owner of a window's loans. They are not its channel's, whose calls fail and end on their own.
fn lender(channel: u64) -> u64 {
    !channel
}

fn loan(channel: u64, peer: WorldRank) -> Loan {
    Loan { peer, owner: lender(channel) }
}
