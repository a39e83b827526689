//! How an operation ends: it completes, fails, is cancelled or is given up. And how its caller finds out.

use super::{Operation, Outgoing, Owner, Role, State, Stream};
use crate::engine::{ChannelId, Engine};
use crate::message::mailbox::{Body, Held};
use crate::message::record::{Context, Control, FLUSH_TAG, Kind, clip};
use crate::message::{ANY, MessageId, Outcome, REPLY, SETTLE_TAG, Storage};
use crate::{Error, ErrorKind};

impl Engine {
    /// Ends an operation that is in no list any more.
    #[inline(always)]
    pub(super) fn complete(&mut self, number: usize, outcome: Outcome) {
        let operation = &mut self.messages.operations[number];
        operation.state = State::Done;
        match operation.owner {
            Owner::Caller if operation.outcome.is_none() => self.give_outcome(number, outcome),
            Owner::Caller => {}
            Owner::Team | Owner::Nobody => self.forget(number),
        }
    }

    #[inline(always)]
    fn give_outcome(&mut self, number: usize, outcome: Outcome) {
        if self.messages.operations[number].start.is_some() {
            self.record_message(number, &outcome);
        }
        self.messages.operations[number].outcome = Some(outcome);
        self.messages.open -= 1;
    }

    #[cold]
    fn forget(&mut self, number: usize) {
        let Operation { owner, team, context, .. } = self.messages.operations[number];
        self.messages.operations.remove(number);
        if owner == Owner::Team && self.is_team_of(team, context) {
            self.channels[team.0].flushes -= 1;
        }
    }

    /// Whether a channel is still the one that a context belongs to.
    pub(in crate::engine) fn is_team_of(&self, team: ChannelId, context: Context) -> bool {
        self.channels.contains(team.0) && self.context(team, Kind::Plain) == context.plain()
    }

    /// As [`Engine::complete`], with an error that is to say which operation failed.
    #[cold]
    pub(super) fn fail_operation(&mut self, number: usize, error: Error) {
        let error = error.within(self.describe_operation(number));
        self.complete(number, Err(error));
    }

    /// `receive from rank 2 with tag 7 on team world`.
    pub(in crate::engine) fn describe_operation(&self, number: usize) -> String {
        let Operation { role, ref half, team, context, .. } = self.messages.operations[number];
        let rank = if half.rank == ANY { "any rank".to_owned() } else { format!("rank {}", half.rank) };
        let tag = if half.tag == ANY { "any tag".to_owned() } else { format!("tag {}", half.tag) };
        let verb = match role {
            Role::Send => format!("send of {} to {rank}", half.element.times(half.memory.bytes)),
            Role::Receive => format!("receive from {rank}"),
            Role::Probe => format!("probe for a message from {rank}"),
        };
        let what = match half.tag {
            SETTLE_TAG => format!("flush of the active messages to {rank}"),
            FLUSH_TAG if context.is(Kind::Sparse) => format!("sparse exchange with {rank}"),
            FLUSH_TAG => format!("flush of the messages to {rank}"),
            _ if context.is(Kind::Sparse) => format!("{verb} in a sparse exchange"),
            tag if context.is(Kind::Active) => format!("{verb} for handler {}", tag % REPLY),
            _ => format!("{verb} with {tag}"),
        };
        if self.is_team_of(team, context) { format!("{what} on team {}", self.channels[team.0].name) } else { what }
    }

    /// The half of a message that is not over, if either is not. If both are not, that is its receive.
    #[inline(always)]
    pub(in crate::engine) fn unfinished_half(&self, id: MessageId) -> Option<MessageId> {
        let operation = self.messages.get(id)?;
        if operation.is_running() {
            Some(id)
        } else {
            operation.partner.filter(|&it| self.messages.running(it).is_some())
        }
    }

    /// Whether a message is over. If it is not, the next [`Engine::progress`] attends to it.
    #[inline(always)]
    pub fn is_message_over(&mut self, id: MessageId) -> bool {
        let Some(half) = self.unfinished_half(id) else { return true };
        let peer = self.messages.operations[half.index].peer.map(|peer| &self.messages.peers[peer].stream);
        self.messages.polling.awaits_mate |= peer.is_none_or(|stream| matches!(stream, Stream::Near { .. }));
        false
    }

    /// How a message ended, if it has. That is told once: from then on it has ended well, with nothing received.
    #[inline(always)]
    pub fn take_outcome(&mut self, id: MessageId) -> Option<Outcome> {
        if !self.is_message_over(id) {
            return None;
        }
        let (outcome, partner) = self.take_half(id);
        Some(match partner {
            None => outcome,
            Some(partner) => {
                let sent = self.take_half(partner).0;
                outcome.and_then(|arrived| sent.map(|_| arrived))
            }
        })
    }

    #[inline(always)]
    fn take_half(&mut self, id: MessageId) -> (Outcome, Option<MessageId>) {
        let operations = &mut self.messages.operations;
        if operations.get(id).is_none() {
            return (Ok(None), None);
        }
        let operation = &mut operations[id.index];
        let taken = (operation.outcome.take().unwrap_or(Ok(None)), operation.partner.take());
        operation.owner = Owner::Nobody;
        if operation.state == State::Done {
            operations.remove(id.index);
        }
        taken
    }

    /// Ends a receive that no message has matched, and says whether it was one.
    pub fn cancel(&mut self, id: MessageId) -> bool {
        let is_posted = self.messages.running(id).is_some_and(|operation| operation.state == State::Posted);
        if is_posted {
            self.unlist_operation(id.index);
            self.complete(id.index, Ok(None));
        }
        is_posted
    }

    fn unlist_operation(&mut self, number: usize) {
        let messages = &mut self.messages;
        let Operation { serial, state, context, peer, .. } = messages.operations[number];
        match (state, peer) {
            (State::Posted, _) => {
                messages.receives(context, peer).cancel(MessageId { index: number, serial });
                messages.posted_for_any -= usize::from(peer.is_none());
                messages.posted -= 1;
            }
            (State::Queued, Some(peer)) => {
                messages.peers[peer].outbox.retain(|it| !matches!(it, &Outgoing::Send(queued) if queued == number));
            }
            (State::Leaving, Some(peer)) => messages.peers[peer].leaving.retain(|&leaving| leaving != number),
            _ => {}
        }
    }

    /// Fails both halves of a message, as far as they are not over and their data is not moving.
    pub fn give_up_on(&mut self, id: MessageId, error: &Error) {
        let partner = self.messages.get(id).and_then(|operation| operation.partner);
        for id in [id].into_iter().chain(partner) {
            match self.messages.running(id).map(|operation| operation.state) {
                Some(State::Offered) => self.withdraw(id, error),
                Some(State::Queued | State::Leaving | State::Posted) => {
                    self.unlist_operation(id.index);
                    self.fail_operation(id.index, error.clone());
                }
                Some(State::Moving | State::Done) | None => {}
            }
        }
    }

    /// The offer's grant may be on its way, so it goes on with a copy of its data until it has an answer.
    fn withdraw(&mut self, id: MessageId, error: &Error) {
        let (described, operation) = (self.describe_operation(id.index), &mut self.messages.operations[id.index]);
        let (peer, context) = (operation.peer.expect("a send has a peer"), operation.context);
        match Storage::new(operation.half.memory.bytes) {
            Ok(mut storage) => {
                let memory = storage.memory();
                // SAFETY: the send is not over, so its data is there. The storage is as long.
                unsafe { operation.half.read(0, memory.start, memory.bytes) };
                (operation.half.memory, operation.half.pattern, operation.storage) = (memory, None, Some(storage));
                self.give_outcome(id.index, Err(error.clone().within(described)));
                self.tell_peer(peer, &Control::Withdrawal { id, context });
            }
            Err(_) => {
                self.tell_peer(peer, &Control::Farewell(clip(error)));
                self.lose_peer(peer, error);
            }
        }
    }

    /// Drops a message that was held.
    pub(super) fn discard(&mut self, peer: usize, held: Held, reason: &str) {
        match held.body {
            Body::Here(_) => self.credit(peer, held.bytes),
            Body::AtSender(offer) => self.tell_peer(peer, &Control::Refusal { id: offer.id, reason: clip(reason) }),
            Body::Arriving(id) => self.disown(id, Owner::Nobody),
        }
    }

    /// Fails all that waits for a peer, now and later. The eager messages that it sent before can still be received.
    #[cold]
    pub(in crate::engine) fn lose_peer(&mut self, index: usize, error: &Error) {
        if self.messages.peers[index].loss.is_some() {
            return;
        }
        self.messages.peers[index].loss = Some(error.clone());
        self.messages.peers[index].outbox.clear();
        let is_waiting = |it: &Operation| it.peer == Some(index) && !matches!(it.state, State::Moving | State::Done);
        let waiting: Vec<usize> =
            self.messages.operations.iter().filter(|it| is_waiting(it.1)).map(|it| it.0).collect();
        for number in waiting {
            self.unlist_operation(number);
            self.fail_operation(number, error.clone());
        }
        self.fail_transfers(index, error);
    }

    /// Fails every message, now and later, and tells the peers if their streams have room.
    #[cold]
    pub(in crate::engine) fn fail_messages(&mut self, error: &Error) {
        self.messages.failure.get_or_insert_with(|| error.clone());
        for peer in 0..self.messages.peers.len() {
            self.tell_peer(peer, &Control::Farewell(clip(error)));
            self.lose_peer(peer, error);
        }
        self.give_up_on_all(error);
    }

    /// Gives up on every message that a caller could still wait for.
    pub(super) fn give_up_on_all(&mut self, error: &Error) {
        self.messages.ids(Operation::is_running).into_iter().for_each(|id| self.give_up_on(id, error));
    }

    /// The same, for a program that has ended.
    pub(in crate::engine) fn end_messages(&mut self) {
        self.give_up_on_all(&Error::new(ErrorKind::Argument, "the job was finalized before it was over"));
    }
}

impl super::Messages {
    pub(in crate::engine) fn ids(&self, is_wanted: impl Fn(&Operation) -> bool) -> Vec<MessageId> {
        let wanted = self.operations.iter().filter(|(_, operation)| is_wanted(operation));
        wanted.map(|(index, operation)| MessageId { index, serial: operation.serial }).collect()
    }
}
