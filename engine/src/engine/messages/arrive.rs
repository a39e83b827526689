//! Reading a peer's stream, and doing what each record asks for.

use super::{Role, State};
use crate::engine::Engine;
use crate::message::mailbox::{Body, Held};
use crate::message::record::{Control, ENVELOPE_BYTES, Envelope, FLUSH_TAG, Kind, Offer};
use crate::message::{MessageId, Storage};
use crate::{Error, ErrorKind, Result};

/// The most records of one peer's that are read in one turn.
const RECORDS_PER_TURN: usize = 64;

impl Engine {
    /// Reads some of a peer's records, and says whether any of them moved a message.
    #[inline(never)]
    pub(in crate::engine) fn read_from(&mut self, index: usize) -> bool {
        self.try_read_from(index).unwrap_or_else(|error| {
            self.lose_peer(index, &error);
            true
        })
    }

    #[inline(always)]
    fn try_read_from(&mut self, index: usize) -> Result<bool> {
        let (mut moved, was_awaited) = (false, self.messages.posted > 0);
        for _ in 0..RECORDS_PER_TURN {
            // What follows the last record that is awaited is better left in its lane, for a receive to take from there.
            let has_all = was_awaited && self.messages.posted == 0 && !self.awaits_records();
            let peer = &mut self.messages.peers[index];
            if peer.loss.is_some() || has_all {
                break;
            }
            let Some((record, length)) = peer.stream.peek(&mut self.devices)? else { return Ok(moved) };
            peer.is_active = true;
            let Some(bytes) = length.checked_sub(ENVELOPE_BYTES) else { return Err(self.malformed(index)) };
            // SAFETY: the record is aligned, is that long, and stays until it is consumed.
            let (envelope, body) = unsafe { (record.cast::<Envelope>().read(), record.add(ENVELOPE_BYTES)) };
            if envelope == Envelope::default() {
                // SAFETY: as above, and a control record has no padding.
                let control = Control::decode(unsafe { std::slice::from_raw_parts(body, bytes) });
                peer.stream.consume(&mut self.devices, length);
                moved |= self.obey(index, control.ok_or_else(|| self.malformed(index))?)?;
            } else {
                // SAFETY: as above.
                unsafe { self.take_eager(index, envelope, body, bytes) }?;
                self.messages.peers[index].stream.consume(&mut self.devices, length);
                moved = true;
            }
        }
        self.messages.polling.has_unread(index, &self.messages.peers[index]);
        Ok(moved)
    }

    /// # Safety
    /// `data` holds `bytes`.
    #[inline(always)]
    unsafe fn take_eager(&mut self, peer: usize, envelope: Envelope, data: *const u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.match_posted(peer, envelope, bytes) {
                Some(number) => self.accept_eager(number, peer, envelope, data, bytes),
                None => self.hold(peer, Held { envelope, bytes, body: Body::Here(Storage::copy_of(data, bytes)?) }),
            }
        }
        Ok(())
    }

    fn take_offer(&mut self, peer: usize, envelope: Envelope, bytes: usize, offer: Offer) {
        if envelope.tag == FLUSH_TAG {
            return self.grant_nothing(peer, offer.id);
        }
        match self.match_posted(peer, envelope, bytes) {
            Some(number) => self.accept_offer(number, peer, envelope, bytes, offer),
            None => self.hold(peer, Held { envelope, bytes, body: Body::AtSender(offer) }),
        }
    }

    /// Takes the oldest receive that a message matches out of its mailbox. The probes before it end.
    #[inline(always)]
    fn match_posted(&mut self, peer: usize, envelope: Envelope, bytes: usize) -> Option<usize> {
        loop {
            let index = self.messages.take_posted(peer, envelope)?;
            let operation = &mut self.messages.operations[index];
            (operation.peer, operation.state) = (Some(peer), State::Done);
            if operation.role == Role::Receive {
                return Some(index);
            }
            let arrived = self.arrived(index, peer, envelope, bytes);
            self.complete(index, Ok(Some(arrived)));
        }
    }

    #[inline(never)]
    fn hold(&mut self, peer: usize, held: Held) {
        let context = held.envelope.context;
        if self.messages.dropped.contains(&context.plain()) {
            return self.discard(peer, held, "its receiver has freed the team");
        }
        self.messages.peers[peer].held += 1;
        self.messages.mailbox(context).hold(peer, held);
        if context.is(Kind::Active) {
            self.messages.active.wake(context);
        }
    }

    /// Acts on a control record, and says whether it moved a message.
    fn obey(&mut self, peer: usize, control: Control) -> Result<bool> {
        match control {
            Control::Offer { envelope, bytes, offer } => self.take_offer(peer, envelope, bytes, offer),
            Control::Grant { id, channel, is_last } => self.take_grant(self.offered(peer, id)?, peer, channel, is_last),
            Control::Refusal { id, reason } => {
                let error = Error::new(ErrorKind::Mismatch, reason).blaming(self.messages.peers[peer].rank);
                self.fail_operation(self.offered(peer, id)?, error);
            }
            Control::Withdrawal { id, context } => {
                let mailbox = self.messages.mailboxes.get_mut(&context);
                let is_it = |held: &Held| matches!(held.body, Body::AtSender(offer) if offer.id == id);
                let at = mailbox.as_ref().and_then(|mailbox| mailbox.held(peer).position(is_it));
                if let Some(held) = mailbox.zip(at).map(|(mailbox, at)| mailbox.take((peer, at))) {
                    self.messages.peers[peer].held -= 1;
                    self.discard(peer, held, "it was withdrawn");
                }
            }
            Control::Credit(bytes) => self.messages.peers[peer].credit += bytes,
            Control::Farewell(reason) => {
                let rank = self.messages.peers[peer].rank;
                return Err(
                    Error::new(ErrorKind::Lost, format_args!("world rank {rank} gave up: {reason}")).blaming(rank)
                );
            }
            // A rank that these woke would stop sleeping for a while.
            about_waits => {
                self.hear_about_waits(peer, about_waits);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The send that a peer's answer names.
    fn offered(&self, peer: usize, id: MessageId) -> Result<usize> {
        let operation = self.messages.get(id).filter(|it| it.state == State::Offered && it.peer == Some(peer));
        operation.map(|_| id.index).ok_or_else(|| self.malformed(peer))
    }

    #[cold]
    fn malformed(&self, peer: usize) -> Error {
        let (peer, reason) = (self.messages.peers[peer].rank, "it sent a malformed message".to_owned());
        allhands_transport::Error::Lost { peer, reason }.into()
    }
}
