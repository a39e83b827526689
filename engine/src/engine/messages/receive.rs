//! Receiving and probing: taking a message that has arrived, or else waiting in the mailbox for one.

use super::{MESSAGE_CHARGE, Operation, Role, State, Stream, WINDOW_MESSAGES};
use crate::engine::{ChannelId, Engine};
use crate::message::mailbox::{Body, Held, Mailbox, Posted, Receives};
use crate::message::record::{Context, Control, ENVELOPE_BYTES, Envelope, Kind};
use crate::message::{ANY, Arrived, Half, MessageId};
use crate::{Error, ErrorKind, Result};

impl Engine {
    /// Takes a peer's next record straight from its lane, if that is the message which a blocking receive wants and
    /// nothing else has a claim on it.
    ///
    /// # Safety
    /// The receive's room is valid.
    #[inline(always)]
    pub(super) unsafe fn receive_at_once(
        &mut self,
        index: usize,
        context: Context,
        half: &Half,
        spins: u32,
    ) -> Option<Arrived> {
        let peer = &mut self.messages.peers[index];
        let Stream::Near { sender, receiver: Some(receiver), .. } = &mut peer.stream else { return None };
        if peer.held + peer.posted.len() + self.messages.posted_for_any + peer.outbox.len() > 0
            || peer.loss.is_some()
            || self.recorder.is_some()
        {
            return None;
        }
        let reply = sender.as_ref().map_or(std::ptr::from_ref(half).cast(), |sender| sender.next_slot());
        receiver.wait(ENVELOPE_BYTES + half.memory.bytes, reply, spins).then_some(())?;
        let (record, length) = receiver.peek()?;
        let bytes = length.checked_sub(ENVELOPE_BYTES).filter(|&bytes| bytes <= half.memory.bytes)?;
        // SAFETY: the record is aligned, and as long as an envelope.
        let envelope = unsafe { record.cast::<Envelope>().read() };
        let tag = if half.tag == ANY { envelope.tag } else { half.tag };
        (envelope == Envelope::new(context, tag, half.element)).then_some(())?;
        // SAFETY: the caller's promise, and the message fits.
        unsafe { half.write(0, record.add(ENVELOPE_BYTES), bytes) };
        receiver.consume();
        peer.is_active = true;
        self.credit(index, bytes);
        Some(Arrived { rank: half.rank, tag, bytes, element: half.element })
    }

    /// Counts an eager message as received. The credit goes back in halves of the window.
    #[inline(always)]
    pub(super) fn credit(&mut self, index: usize, bytes: usize) {
        let peer = &mut self.messages.peers[index];
        peer.owed += bytes + MESSAGE_CHARGE;
        if peer.owed >= WINDOW_MESSAGES / 2 * peer.eager_limit {
            self.return_credit(index);
        }
    }

    #[cold]
    fn return_credit(&mut self, index: usize) {
        let owed = std::mem::take(&mut self.messages.peers[index].owed);
        self.tell_peer(index, &Control::Credit(owed));
    }

    /// Starts a receive or a probe.
    ///
    /// # Safety
    /// A receive's room stays valid and untouched until it is over.
    #[inline(always)]
    pub(super) unsafe fn post(
        &mut self,
        role: Role,
        team: ChannelId,
        context: Context,
        peer: Option<usize>,
        half: &Half,
    ) -> MessageId {
        let id = self.add_operation(role, team, context, peer, half);
        let messages = &self.messages;
        let must_wait = peer.is_some_and(|peer| messages.peers[peer].held == 0 && messages.peers[peer].loss.is_none());
        if must_wait || !self.end_at_once(id.index) {
            let messages = &mut self.messages;
            messages.receives(context, peer).post(Posted { id, context, tag: half.tag });
            messages.operations[id.index].state = State::Posted;
            messages.posted_for_any += usize::from(peer.is_none());
            messages.posted += 1;
        }
        id
    }

    /// Gives a new receive or probe a message that is here, or fails it if none can come. Says whether it did either.
    #[inline(never)]
    fn end_at_once(&mut self, number: usize) -> bool {
        let messages = &mut self.messages;
        let Operation { role, context, peer, half: Half { tag, .. }, .. } = messages.operations[number];
        let loss = peer.map_or(&messages.failure, |peer| &messages.peers[peer].loss);
        let mailbox = messages.mailboxes.entry(context).or_default();
        match (mailbox.find(peer, tag), loss) {
            (Some(place), _) if role == Role::Probe => {
                let &mut Held { envelope, bytes, .. } = mailbox.get(place).expect("it was just found");
                let arrived = self.arrived(number, place.0, envelope, bytes);
                self.complete(number, Ok(Some(arrived)));
            }
            (Some(place), _) => {
                let held = mailbox.take(place);
                messages.peers[place.0].held -= 1;
                self.accept_held(number, place.0, held);
            }
            (None, Some(loss)) => {
                let loss = loss.clone();
                self.fail_operation(number, loss);
            }
            (None, None) => return false,
        }
        true
    }

    /// Starts to wait for a message without receiving it.
    pub fn start_probe(&mut self, team: ChannelId, rank: u32, tag: u32) -> Result<MessageId> {
        let (half, context) = (Half::empty(rank, tag), self.context(team, Kind::Plain));
        let peer = self.check_receive(team, &half, None)?;
        // SAFETY: a probe has no room.
        Ok(unsafe { self.post(Role::Probe, team, context, peer, &half) })
    }

    pub(super) fn accept_held(&mut self, number: usize, peer: usize, Held { envelope, bytes, body }: Held) {
        match body {
            // SAFETY: the storage holds the message.
            Body::Here(mut storage) => unsafe {
                self.accept_eager(number, peer, envelope, storage.memory().start, bytes)
            },
            Body::AtSender(offer) => self.accept_offer(number, peer, envelope, bytes, offer),
            Body::Arriving(_) => unreachable!("only active messages arrive unasked, and no receive matches those"),
        }
    }

    /// Ends a receive with an eager message.
    ///
    /// # Safety
    /// `data` holds `bytes`.
    #[inline(always)]
    pub(super) unsafe fn accept_eager(
        &mut self,
        number: usize,
        peer: usize,
        envelope: Envelope,
        data: *const u8,
        bytes: usize,
    ) {
        let outcome = self.check_fit(number, peer, envelope, bytes);
        if outcome.is_ok() {
            // SAFETY: the caller's promise, and that of whoever posted the receive. The message fits.
            unsafe { self.messages.operations[number].half.write(0, data, bytes) };
        }
        self.complete(number, outcome.map(Some));
        self.credit(peer, bytes);
    }

    /// What a receive or a probe has matched.
    #[inline(always)]
    pub(super) fn arrived(&self, number: usize, peer: usize, envelope: Envelope, bytes: usize) -> Arrived {
        let operation = &self.messages.operations[number];
        let rank = if operation.half.rank == ANY { self.rank_in(operation.team, peer) } else { operation.half.rank };
        Arrived { rank, tag: envelope.tag, bytes, element: envelope.element() }
    }

    /// The same, unless the receive has no room for it or wants another type.
    #[inline(always)]
    pub(super) fn check_fit(&self, number: usize, peer: usize, envelope: Envelope, bytes: usize) -> Result<Arrived> {
        let (arrived, half) = (self.arrived(number, peer, envelope, bytes), &self.messages.operations[number].half);
        match arrived.element == half.element && bytes <= half.memory.bytes {
            true => Ok(arrived),
            false => Err(self.misfit(number, arrived).blaming(self.messages.peers[peer].rank)),
        }
    }

    #[cold]
    fn misfit(&self, number: usize, Arrived { rank, tag, bytes, element }: Arrived) -> Error {
        let operation = &self.messages.operations[number];
        let (half, channel) = (&operation.half, &self.channels[operation.team.0]);
        let (own, sent) = (channel.members.rank - channel.members.own_group().start, element.times(bytes));
        let (wanted, mend) = match element == half.element {
            true => ("has room for only", "give the receive more room, or probe for the length first"),
            false => ("receives", "give both the same type"),
        };
        let what = if operation.context.is(Kind::Sparse) {
            "in a sparse exchange".to_owned()
        } else {
            format!("with tag {tag}")
        };
        let room = half.element.times(half.memory.bytes);
        let text = format!("rank {rank} sent {sent} {what}, but rank {own} {wanted} {room}; {mend}");
        Error::new(ErrorKind::Mismatch, text).within(format_args!("a message on team {}", channel.name))
    }

    /// What a team's sends and receives call a peer.
    #[inline]
    pub(super) fn rank_in(&self, team: ChannelId, peer: usize) -> u32 {
        let members = &self.channels[team.0].members;
        members.rank_of(self.messages.peers[peer].rank).map_or(ANY, |rank| rank.wrapping_sub(members.partners().start))
    }
}

impl super::Messages {
    /// The receives that wait for a peer, or for any rank in a context.
    #[inline(always)]
    pub(super) fn receives(&mut self, context: Context, peer: Option<usize>) -> &mut Receives {
        match peer {
            Some(peer) => &mut self.peers[peer].posted,
            None => &mut self.mailbox(context).from_any,
        }
    }

    /// Takes the oldest receive or probe that a peer's message matches, and returns its number.
    #[inline(always)]
    pub(super) fn take_posted(&mut self, peer: usize, envelope: Envelope) -> Option<usize> {
        let named = self.peers[peer].posted.find(envelope);
        if self.posted_for_any > 0
            && let Some(Mailbox { from_any, .. }) = self.mailboxes.get_mut(&envelope.context)
            && let Some((at, id)) = from_any.find(envelope)
            && named.is_none_or(|(_, named)| id.serial < named.serial)
        {
            from_any.remove(at);
            self.posted_for_any -= 1;
            self.posted -= 1;
            return Some(id.index);
        }
        let (at, id) = named?;
        self.peers[peer].posted.remove(at);
        self.posted -= 1;
        Some(id.index)
    }
}
