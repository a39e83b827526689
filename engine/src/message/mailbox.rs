//! Matching: the messages that wait for a receive, and the receives that wait for a message.
//!
//! Both are kept by peer, so a match costs the same however many other peers have something waiting. A peer is named by
//! its index among the engine's, and holds the [`Receives`] that name it, so that matching one needs no look-up.

use super::record::{Context, Envelope, Offer};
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
    pub(crate) context: Context,
    pub(crate) tag: u32,
}

/// Receives and probes that wait, oldest first.
#[derive(Default)]
pub(crate) struct Receives(VecDeque<Posted>);

impl Receives {
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub(crate) fn post(&mut self, posted: Posted) {
        self.0.push_back(posted);
    }

    pub(crate) fn cancel(&mut self, id: MessageId) {
        self.0.retain(|posted| posted.id != id);
    }

    /// The place and the name of the oldest one that a message matches.
    #[inline(always)]
    pub(crate) fn find(&self, envelope: Envelope) -> Option<(usize, MessageId)> {
        let matches = |it: &Posted| it.context == envelope.context && (it.tag == envelope.tag || it.tag == ANY);
        match self.0.front()? {
            oldest if matches(oldest) => Some((0, oldest.id)),
            _ => self.0.iter().position(matches).map(|at| (at, self.0[at].id)),
        }
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, at: usize) {
        _ = if at == 0 { self.0.pop_front() } else { self.0.remove(at) };
    }
}

/// One context's messages.
#[derive(Default)]
pub(crate) struct Mailbox {
    queues: FxHashMap<usize, VecDeque<Held>>,
    /// The peers that have messages here, in the order in which a receive from any rank serves them.
    senders: VecDeque<usize>,
    /// The receives from any rank.
    pub(crate) from_any: Receives,
    /// The peers that this rank has sent to since it last flushed them.
    pub(crate) receivers: FxHashSet<usize>,
}

impl Mailbox {
    pub(crate) fn hold(&mut self, peer: usize, message: Held) {
        let held = self.queues.entry(peer).or_default();
        if held.is_empty() {
            self.senders.push_back(peer);
        }
        held.push_back(message);
    }

    /// Undoes the taking of a peer's oldest message.
    pub(crate) fn put_back(&mut self, peer: usize, message: Held) {
        self.hold(peer, message);
        self.queues.entry(peer).or_default().rotate_right(1);
    }

    /// The sender and the place of the first message that a receive matches.
    #[inline]
    pub(crate) fn find(&self, peer: Option<usize>, tag: u32) -> Option<(usize, usize)> {
        let of = |peer: usize| {
            let at = self.queues.get(&peer)?.iter().position(|held| held.envelope.tag == tag || tag == ANY)?;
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
        self.queues.get(&peer).into_iter().flatten()
    }

    pub(crate) fn get(&mut self, (peer, at): (usize, usize)) -> Option<&mut Held> {
        self.queues.get_mut(&peer)?.get_mut(at)
    }

    /// Takes the message at a place. If its sender was first in turn it is now last, so that none starves.
    pub(crate) fn take(&mut self, (peer, at): (usize, usize)) -> Held {
        let held = self.queues.get_mut(&peer).expect("the message was found");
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
