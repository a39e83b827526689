//! Matching: the messages that wait for a receive, and the receives that wait for a message.
//!
//! Both are kept by peer, so a match costs the same however many other peers have something waiting. A peer is named by
//! its index among the engine's.

use super::record::{Envelope, Offer};
use super::{ANY, MessageId, Storage};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

/// A message that no receive has taken.
pub(crate) struct Held {
    pub(crate) envelope: Envelope,
    pub(crate) bytes: usize,
    pub(crate) body: Body,
}

/// Where its data is.
pub(crate) enum Body {
    Here(Storage),
    AtSender(Offer),
    /// This receive of the library's is bringing it in, for a handler.
    Arriving(MessageId),
}

/// A receive or a probe that no message has matched.
#[derive(Clone, Copy)]
pub(crate) struct Posted {
    pub(crate) id: MessageId,
    pub(crate) tag: u32,
}

#[derive(Default)]
struct Queue {
    held: VecDeque<Held>,
    posted: VecDeque<Posted>,
}

/// One context's messages.
#[derive(Default)]
pub(crate) struct Mailbox {
    queues: FxHashMap<usize, Queue>,
    /// The peers that have messages here, in the order in which a receive from any rank serves them.
    senders: VecDeque<usize>,
    /// The receives from any rank.
    from_any: VecDeque<Posted>,
    /// The peers that this rank has sent to since it last flushed them.
    pub(crate) receivers: FxHashSet<usize>,
}

impl Mailbox {
    /// Has a receive from a peer, or from any, wait.
    #[inline]
    pub(crate) fn post(&mut self, peer: Option<usize>, posted: Posted) {
        self.posted(peer).push_back(posted);
    }

    pub(crate) fn cancel(&mut self, peer: Option<usize>, id: MessageId) {
        self.posted(peer).retain(|posted| posted.id != id);
    }

    #[inline]
    fn posted(&mut self, peer: Option<usize>) -> &mut VecDeque<Posted> {
        peer.map_or(&mut self.from_any, |peer| &mut self.queues.entry(peer).or_default().posted)
    }

    /// Takes the oldest receive that a message matches.
    #[inline]
    pub(crate) fn take_posted(&mut self, peer: usize, tag: u32) -> Option<MessageId> {
        let first = |list: &VecDeque<Posted>| {
            let at = list.iter().position(|posted| posted.tag == tag || posted.tag == ANY)?;
            Some((list[at].id.serial, at))
        };
        let wild = first(&self.from_any);
        if let Some(queue) = self.queues.get_mut(&peer)
            && let Some(named) = first(&queue.posted).filter(|&named| wild.is_none_or(|wild| named < wild))
        {
            return queue.posted.remove(named.1).map(|posted| posted.id);
        }
        self.from_any.remove(wild?.1).map(|posted| posted.id)
    }

    pub(crate) fn hold(&mut self, peer: usize, message: Held) {
        let held = &mut self.queues.entry(peer).or_default().held;
        if held.is_empty() {
            self.senders.push_back(peer);
        }
        held.push_back(message);
    }

    /// Undoes the taking of a peer's oldest message.
    pub(crate) fn put_back(&mut self, peer: usize, message: Held) {
        self.hold(peer, message);
        self.queues.entry(peer).or_default().held.rotate_right(1);
    }

    /// The sender and the place of the first message that a receive matches.
    #[inline]
    pub(crate) fn find(&self, peer: Option<usize>, tag: u32) -> Option<(usize, usize)> {
        let of = |peer: usize| {
            let at = self.queues.get(&peer)?.held.iter().position(|held| held.envelope.tag == tag || tag == ANY)?;
            Some((peer, at))
        };
        match peer {
            _ if self.senders.is_empty() => None,
            Some(peer) => of(peer),
            None => self.senders.iter().copied().find_map(of),
        }
    }

    /// The peers that have messages here.
    pub(crate) fn senders(&self) -> impl ExactSizeIterator<Item = usize> {
        self.senders.iter().copied()
    }

    /// A peer's messages, oldest first.
    pub(crate) fn held(&self, peer: usize) -> impl Iterator<Item = &Held> {
        self.queues.get(&peer).into_iter().flat_map(|queue| &queue.held)
    }

    pub(crate) fn get(&mut self, (peer, at): (usize, usize)) -> Option<&mut Held> {
        self.queues.get_mut(&peer)?.held.get_mut(at)
    }

    /// Takes the message at a place. If its sender was first in turn it is now last, so that none starves.
    pub(crate) fn take(&mut self, (peer, at): (usize, usize)) -> Held {
        let held = &mut self.queues.get_mut(&peer).expect("the message was found").held;
        let message = held.remove(at).expect("the message was found");
        if self.senders.front() == Some(&peer) {
            self.senders.pop_front();
            self.senders.extend((!held.is_empty()).then_some(peer));
        } else if held.is_empty() {
            self.senders.retain(|&sender| sender != peer);
        }
        message
    }
}
