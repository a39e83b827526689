//! Sending: a message leaves at once if it is eager and its stream has room, and else waits in its peer's outbox.

use super::{MESSAGE_CHARGE, Outgoing, Owner, Role, State};
use crate::Result;
use crate::engine::{ChannelId, Engine};
use crate::message::record::{Context, Control, Envelope, MAX_CONTROL_BYTES, Offer};
use crate::message::{Half, MAX_TAG, MessageId, copy_plain};

impl Engine {
    /// Starts a send. `None` means that it is over.
    ///
    /// # Safety
    /// Its data stays valid and unchanged until it is over.
    #[inline(always)]
    pub(super) unsafe fn send_in(
        &mut self,
        team: ChannelId,
        context: Context,
        half: &Half,
    ) -> Result<Option<MessageId>> {
        let index = self.peer_named(team, half, "send")?;
        let (peer, bytes) = (&mut self.messages.peers[index], half.memory.bytes);
        let is_clear = peer.last_context == context && peer.outbox.is_empty() && peer.loss.is_none();
        if is_clear && self.recorder.is_none() && bytes <= peer.eager_limit && bytes + MESSAGE_CHARGE <= peer.credit {
            let envelope = Envelope::new(context, half.tag, half.element);
            if peer.stream.write(
                &mut self.devices,
                envelope,
                bytes,
                #[inline(always)]
                // SAFETY: the caller's promise, and the room is as long.
                |into| unsafe { half.read(0, into, bytes) },
            )? {
                peer.credit -= bytes + MESSAGE_CHARGE;
                return match peer.stream.has_left(&mut self.devices)? && !matches!(peer.stream, super::Stream::Own(_)) {
                    true => Ok(None),
                    false => self.await_leaving(team, context, index, half),
                };
            }
        }
        self.look_for_credit(index, bytes);
        // SAFETY: the caller's promise.
        let id = unsafe { self.queue_send(team, context, index, half) };
        self.take_if_over(id)
    }

    /// A rank that only sends has not read the credit that its receiver has given back.
    #[inline(never)]
    fn look_for_credit(&mut self, index: usize, bytes: usize) {
        let peer = &self.messages.peers[index];
        if bytes <= peer.eager_limit && bytes + MESSAGE_CHARGE > peer.credit {
            self.progress(0);
            self.read_from(index);
        }
    }

    #[inline(never)]
    fn await_leaving(
        &mut self,
        team: ChannelId,
        context: Context,
        peer: usize,
        half: &Half,
    ) -> Result<Option<MessageId>> {
        let id = self.add_operation(Role::Send, team, context, Some(peer), half);
        self.messages.operations[id.index].state = State::Leaving;
        self.messages.peers[peer].leaving.push(id.index);
        self.push_to(peer);
        self.take_if_over(id)
    }

    fn take_if_over(&mut self, id: MessageId) -> Result<Option<MessageId>> {
        self.take_outcome(id).map_or(Ok(Some(id)), |outcome| outcome.map(|_| None))
    }

    /// Sends a message behind all that this rank has for its peer. A tag beyond [`MAX_TAG`] is always offered.
    ///
    /// # Safety
    /// As for [`Engine::send_in`].
    #[inline(never)]
    pub(super) unsafe fn queue_send(
        &mut self,
        team: ChannelId,
        context: Context,
        index: usize,
        half: &Half,
    ) -> MessageId {
        let id = self.add_operation(Role::Send, team, context, Some(index), half);
        if self.messages.peers[index].last_context != context && half.tag <= MAX_TAG {
            self.messages.mailbox(context).receivers.insert(index);
            self.messages.peers[index].last_context = context;
        }
        let peer = &mut self.messages.peers[index];
        match peer.loss.clone() {
            Some(loss) => self.fail_operation(id.index, loss),
            None => {
                peer.outbox.push_back(Outgoing::Send(id.index));
                self.messages.operations[id.index].state = State::Queued;
                self.push_to(index);
            }
        }
        id
    }

    /// Sends a message of no bytes with a tag of the library's to each peer that a context has sent to since last time.
    pub(super) fn flush_context(&mut self, team: ChannelId, context: Context, tag: u32) -> Vec<MessageId> {
        let receivers = self.messages.mailboxes.get_mut(&context).map(|it| std::mem::take(&mut it.receivers));
        let flush = |peer: usize| {
            self.messages.peers[peer].last_context = Context::default();
            let half = Half::empty(self.rank_in(team, peer), tag);
            // SAFETY: it has no data.
            unsafe { self.queue_send(team, context, peer, &half) }
        };
        receivers.into_iter().flatten().map(flush).collect()
    }

    /// Sends a control record behind all that this rank has for a peer.
    pub(in crate::engine) fn tell_peer(&mut self, index: usize, control: &Control) {
        let (peer, body) = (&mut self.messages.peers[index], control.encode());
        // Only a search can outgrow a record, and the stall report then stands in for it.
        if peer.loss.is_none() && body.len() <= MAX_CONTROL_BYTES {
            peer.outbox.push_back(Outgoing::Control(body));
            self.push_to(index);
        }
    }

    /// Writes what a peer's stream has room for, ends the sends that have left, and says whether either happened.
    pub(super) fn push_to(&mut self, index: usize) -> bool {
        let moved = self.try_push_to(index).unwrap_or_else(|error| {
            self.lose_peer(index, &error);
            true
        });
        self.list_peer(index);
        moved
    }

    fn try_push_to(&mut self, index: usize) -> Result<bool> {
        let mut moved = false;
        while self.write_next(index)? {
            self.messages.peers[index].outbox.pop_front();
            moved = true;
        }
        let peer = &mut self.messages.peers[index];
        if (moved || !peer.leaving.is_empty()) && peer.stream.has_left(&mut self.devices)? {
            while let Some(operation) = self.messages.peers[index].leaving.pop() {
                self.complete(operation, Ok(None));
                moved = true;
            }
        }
        Ok(moved)
    }

    /// Writes the first record of a peer's outbox, if there is one and there is room for it.
    fn write_next(&mut self, index: usize) -> Result<bool> {
        let (is_last, messages) = (!self.may_keep_channel(), &mut self.messages);
        let (peer, devices) = (&mut messages.peers[index], &mut self.devices);
        let mut write_control = |body: &[u8]| {
            // SAFETY: the room is as long as the body.
            let fill = |into| unsafe { copy_plain(body.as_ptr(), into, body.len()) };
            peer.stream.write(devices, Envelope::default(), body.len(), fill)
        };
        let number = match peer.outbox.front() {
            None => return Ok(false),
            Some(Outgoing::Control(body)) => return write_control(body),
            Some(&Outgoing::Send(number)) => number,
        };
        let operation = &mut messages.operations[number];
        let (half, bytes) = (&operation.half, operation.half.memory.bytes);
        let envelope = Envelope::new(operation.context, half.tag, half.element);
        if bytes > peer.eager_limit || bytes + MESSAGE_CHARGE > peer.credit || half.tag > MAX_TAG {
            let offer = Offer { id: MessageId { index: number, serial: operation.serial }, is_last };
            let is_written = write_control(&Control::Offer { envelope, bytes, offer }.encode())?;
            operation.state = if is_written { State::Offered } else { State::Queued };
            return Ok(is_written);
        }
        // SAFETY: whoever started the send promised that its data stays, and the room is as long.
        let is_written = peer.stream.write(devices, envelope, bytes, |into| unsafe { half.read(0, into, bytes) })?;
        if is_written {
            peer.credit -= bytes + MESSAGE_CHARGE;
            peer.leaving.push(number);
            operation.state = State::Leaving;
        }
        Ok(is_written)
    }

    /// Lets go of an operation, which ends in the background.
    pub(super) fn disown(&mut self, id: MessageId, owner: Owner) {
        let operation = &mut self.messages.operations[id.index];
        self.messages.open -= usize::from(operation.is_running());
        operation.owner = owner;
        if operation.state == State::Done {
            self.messages.operations.remove(id.index);
        }
    }
}
