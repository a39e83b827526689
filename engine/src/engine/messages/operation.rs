//! The sends, receives and probes that are not over, or whose outcome has not been taken.

use crate::engine::ChannelId;
use crate::message::record::Context;
use crate::message::{Half, MessageId, Outcome, Storage};
use std::ops::{Index, IndexMut};
use std::time::Instant;

/// The serial number of an entry that is free.
const FREE: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum Role {
    Send,
    Receive,
    Probe,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum State {
    /// In its peer's outbox.
    Queued,
    Leaving,
    Offered,
    /// Among the receives that wait for its peer, or for any rank.
    Posted,
    /// Its data is a call of the pair's channel.
    Moving,
    Done,
}

/// Who wants to know how an operation ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum Owner {
    Caller,
    /// Its team's last call waits for it.
    Team,
    Nobody,
}

/// A send, a receive or a probe.
pub(in crate::engine) struct Operation {
    pub(super) serial: u64,
    pub(in crate::engine) role: Role,
    pub(in crate::engine) state: State,
    pub(in crate::engine) owner: Owner,
    pub(in crate::engine) half: Half,
    /// It outlives its team only if nobody owns it.
    pub(in crate::engine) team: ChannelId,
    pub(in crate::engine) context: Context,
    /// None for any rank, until one matches.
    pub(in crate::engine) peer: Option<usize>,
    /// An offer that was given up has its outcome before it is done.
    pub(super) outcome: Option<Outcome>,
    /// The memory of `half`, if it is the library's.
    pub(super) storage: Option<Storage>,
    /// The send that was started with this receive.
    pub(in crate::engine) partner: Option<MessageId>,
    /// When it began, if there is a report or a trace.
    pub(super) start: Option<Instant>,
}

impl Operation {
    #[inline(always)]
    pub(in crate::engine) fn is_running(&self) -> bool {
        self.outcome.is_none() && self.owner == Owner::Caller
    }
}

/// The operations by their numbers. Unlike a slab, it fills and clears an entry where it lies: moving one in and out
/// takes as long as matching it.
#[derive(Default)]
pub(in crate::engine) struct Operations {
    entries: Vec<Operation>,
    free: Vec<usize>,
    next_serial: u64,
}

impl Operations {
    /// Adds one of the caller's that is in no list yet.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        role: Role,
        team: ChannelId,
        context: Context,
        peer: Option<usize>,
        half: &Half,
    ) -> MessageId {
        let (index, serial) = (self.free.pop().unwrap_or_else(|| self.grow()), self.next_serial);
        self.next_serial += 1;
        let entry = &mut self.entries[index];
        (entry.serial, entry.role, entry.state, entry.owner) = (serial, role, State::Done, Owner::Caller);
        (entry.team, entry.context, entry.peer, entry.partner, entry.start) = (team, context, peer, None, None);
        entry.half = half.clone();
        MessageId { index, serial }
    }

    #[cold]
    fn grow(&mut self) -> usize {
        self.entries.push(Operation {
            serial: FREE,
            role: Role::Send,
            state: State::Done,
            owner: Owner::Nobody,
            half: Half::empty(0, 0),
            team: ChannelId(0),
            context: Context::default(),
            peer: None,
            outcome: None,
            storage: None,
            partner: None,
            start: None,
        });
        self.entries.len() - 1
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, index: usize) {
        let entry = &mut self[index];
        (entry.serial, entry.outcome, entry.storage, entry.half.pattern) = (FREE, None, None, None);
        self.free.push(index);
    }

    /// The one of this name, unless it has been removed.
    #[inline(always)]
    pub(super) fn get(&self, id: MessageId) -> Option<&Operation> {
        self.entries.get(id.index).filter(|entry| entry.serial == id.serial && id.serial != FREE)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &Operation)> {
        self.entries.iter().enumerate().filter(|(_, entry)| entry.serial != FREE)
    }

    pub(in crate::engine) fn is_empty(&self) -> bool {
        self.free.len() == self.entries.len()
    }
}

impl Index<usize> for Operations {
    type Output = Operation;

    #[inline(always)]
    fn index(&self, index: usize) -> &Operation {
        debug_assert_ne!(self.entries[index].serial, FREE);
        &self.entries[index]
    }
}

impl IndexMut<usize> for Operations {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut Operation {
        debug_assert_ne!(self.entries[index].serial, FREE);
        &mut self.entries[index]
    }
}
