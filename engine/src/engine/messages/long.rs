//! The data of a message that was offered. It moves as a bcast on a channel of just its two ranks.
//!
//! Each directed pair has its own channel. The receiver starts its calls there in the order in which it grants, and
//! the sender in the order in which the grants arrive. So both make the same calls, and none waits for the program.

use super::{Role, State};
use crate::Result;
use crate::call::{Call, Memory};
use crate::engine::{CallId, ChannelId, Engine, Purpose, mix};
use crate::message::record::{Control, Envelope, Offer, clip};
use crate::message::{Arrived, MessageId};
use allhands_coll::algorithms::Variant;
use allhands_coll::shape::Collective;
use std::collections::VecDeque;
use std::mem::MaybeUninit;

/// How many of the pairs' channels a rank keeps open. Any other lives for one message.
const KEPT_CHANNELS: usize = 512;
const KEY: u64 = u64::from_le_bytes(*b"messages");

/// The long messages of one direction.
#[derive(Default)]
pub(super) struct Transfers {
    /// The open channel, and its number among those that the direction has had.
    channel: Option<ChannelId>,
    number: u64,
    /// Oldest first.
    moving: VecDeque<Transfer>,
}

struct Transfer {
    operation: usize,
    arrived: Option<Arrived>,
    channel: ChannelId,
    call: CallId,
}

impl Transfers {
    pub(super) fn is_busy(&self) -> bool {
        !self.moving.is_empty()
    }
}

impl Engine {
    pub(super) fn may_keep_channel(&self) -> bool {
        self.messages.kept_channels < KEPT_CHANNELS
    }

    /// Grants an offer that has no data to move.
    pub(super) fn grant_nothing(&mut self, peer: usize, id: MessageId) {
        self.tell_peer(peer, &Control::Grant { id, channel: 0, is_last: false });
    }

    /// Answers the offer that a receive has matched, and starts to receive its data.
    pub(super) fn accept_offer(&mut self, number: usize, peer: usize, envelope: Envelope, bytes: usize, offer: Offer) {
        self.messages.operations[number].peer = Some(peer);
        if let Some(loss) = self.messages.peers[peer].loss.clone() {
            return self.fail_operation(number, loss);
        }
        let is_here = bytes == 0 || self.messages.peers[peer].rank == self.rank;
        let (side, is_new) = (Role::Receive as usize, self.messages.peers[peer].transfers[1].channel.is_none());
        let is_last = is_new && (offer.is_last || !self.may_keep_channel());
        let opened = self.check_fit(number, peer, envelope, bytes).and_then(|arrived| {
            Ok((arrived, if is_here { None } else { Some(self.pair_channel(peer, side, is_last)?) }))
        });
        match opened {
            Ok((arrived, Some(channel))) => {
                let number_there = self.messages.peers[peer].transfers[side].number;
                self.tell_peer(peer, &Control::Grant { id: offer.id, channel: number_there, is_last });
                match self.messages.peers[peer].loss.clone() {
                    None => self.transfer(number, peer, channel, Some(arrived), is_last),
                    Some(loss) => self.fail_operation(number, loss),
                }
            }
            Ok((arrived, None)) => {
                self.copy_own(offer.id, number, bytes);
                self.grant_nothing(peer, offer.id);
                self.complete(number, Ok(Some(arrived)));
            }
            Err(error) => {
                self.tell_peer(peer, &Control::Refusal { id: offer.id, reason: clip(&error) });
                self.complete(number, Err(error));
            }
        }
    }

    /// Copies a message that this rank has offered to itself.
    fn copy_own(&mut self, send: MessageId, receive: usize, bytes: usize) {
        let mut tile = MaybeUninit::<[u8; 8192]>::uninit();
        for offset in (0..bytes).step_by(size_of_val(&tile)) {
            let (operations, length) = (&self.messages.operations, size_of_val(&tile).min(bytes - offset));
            // SAFETY: an offer's data stays until it is answered, and the message fits the receive's room.
            unsafe {
                operations[send.index].half.read(offset, tile.as_mut_ptr().cast(), length);
                operations[receive].half.write(offset, tile.as_ptr().cast(), length);
            }
        }
    }

    /// Starts to send the data of an offer that has been granted.
    pub(super) fn take_grant(&mut self, number: usize, peer: usize, channel: u64, is_last: bool) {
        if self.messages.operations[number].half.memory.bytes == 0 || self.messages.peers[peer].rank == self.rank {
            return self.complete(number, Ok(None));
        }
        let side = Role::Send as usize;
        if self.messages.peers[peer].transfers[side].number != channel {
            self.retire_channel(peer, side);
            self.messages.peers[peer].transfers[side].number = channel;
        }
        match self.pair_channel(peer, side, is_last) {
            Ok(channel) => self.transfer(number, peer, channel, None, is_last),
            // The receiver's call would wait for ever, and the pair's later ones behind it.
            Err(error) => {
                self.tell_peer(peer, &Control::Farewell(clip(&error)));
                self.lose_peer(peer, &error);
            }
        }
    }

    /// The channel of a direction, which is opened if there is none, or if the receiver's has failed.
    fn pair_channel(&mut self, peer: usize, side: usize, is_last: bool) -> Result<ChannelId> {
        let has_failed = |it: ChannelId| side == Role::Receive as usize && self.channels[it.0].failure.is_some();
        match self.messages.peers[peer].transfers[side].channel {
            Some(channel) if has_failed(channel) => self.retire_channel(peer, side),
            Some(channel) => return Ok(channel),
            None => {}
        }
        let mut ranks = vec![self.rank, self.messages.peers[peer].rank];
        ranks.rotate_left(side);
        let name = format!("of the long messages from world rank {} to {}", ranks[0], ranks[1]);
        if !is_last || !self.devices.lanes.has_room() {
            self.devices.lanes.widen();
        }
        let key = mix(KEY, self.messages.peers[peer].transfers[side].number);
        let channel = self.open_at_once(self.members(ranks, None)?, key, name)?;
        self.channels[channel.0].is_pair = true;
        // `ALLHANDS_ALGORITHM` may name one that two ranks cannot run.
        self.force(channel, Collective::Bcast, Variant::parse(Collective::Bcast, "flat").ok());
        self.messages.peers[peer].transfers[side].channel = Some(channel);
        self.messages.kept_channels += 1;
        Ok(channel)
    }

    /// Leaves a direction with no channel. The one that it had closes after its last message.
    pub(super) fn retire_channel(&mut self, peer: usize, side: usize) {
        let transfers = &mut self.messages.peers[peer].transfers[side];
        let Some(channel) = transfers.channel.take() else { return };
        transfers.number += 1;
        self.messages.kept_channels -= 1;
        if transfers.moving.back().is_none_or(|last| last.channel != channel) {
            self.release(channel);
        }
    }

    fn transfer(&mut self, number: usize, peer: usize, channel: ChannelId, arrived: Option<Arrived>, is_last: bool) {
        if self.messages.operations[number].role == Role::Send {
            self.channels[channel.0].executor.set_sender_busy(self.messages.is_receiving());
        }
        let operation = &mut self.messages.operations[number];
        operation.state = State::Moving;
        let (half, side) = (operation.half.clone(), operation.role as usize);
        let count = arrived.map_or(half.memory.bytes, |arrived| arrived.bytes);
        let (output, patterns) = (Memory { bytes: count, ..half.memory }, [None, half.pattern.as_ref()]);
        let call = Call { output, patterns, count, ..Call::new(Collective::Bcast) };
        // SAFETY: the operation's memory stays until it is complete, and the root of a bcast only reads it.
        match unsafe { self.start_slowly(channel, &call, Purpose::Message, 0) } {
            Ok(Some(call)) => {
                let transfer = Transfer { operation: number, arrived, channel, call };
                self.messages.peers[peer].transfers[side].moving.push_back(transfer);
                self.messages.polling.moving += 1;
                self.list_peer(peer);
            }
            Ok(None) => self.complete(number, Ok(arrived)),
            Err(error) => {
                // The peer makes the call regardless, so the channel's calls are out of step.
                self.poison(channel.0, error.clone());
                self.fail_operation(number, error);
            }
        }
        if is_last {
            self.retire_channel(peer, side);
        }
    }

    /// Completes the operations with a peer whose data has moved, and says whether there were any.
    #[inline]
    pub(in crate::engine) fn end_transfers(&mut self, peer: usize) -> bool {
        let mut moved = false;
        for side in 0..2 {
            while let Some(&Transfer { operation, arrived, channel, call }) =
                self.messages.peers[peer].transfers[side].moving.front()
                && let Some(outcome) = self.channels[channel.0].outcome(call.0)
            {
                let transfers = &mut self.messages.peers[peer].transfers[side];
                transfers.moving.pop_front();
                self.messages.polling.moving -= 1;
                if transfers.channel != Some(channel)
                    && transfers.moving.front().is_none_or(|next| next.channel != channel)
                {
                    self.release(channel);
                }
                match outcome {
                    Ok(()) => self.complete(operation, Ok(arrived)),
                    Err(error) => self.fail_operation(operation, error),
                }
                moved = true;
            }
        }
        moved
    }

    /// Fails the transfers with a peer that is lost.
    pub(super) fn fail_transfers(&mut self, peer: usize, error: &crate::Error) {
        for side in 0..2 {
            let transfers = &self.messages.peers[peer].transfers[side];
            let channels: Vec<_> = transfers.moving.iter().map(|it| it.channel).chain(transfers.channel).collect();
            channels.into_iter().for_each(|channel| self.poison(channel.0, error.clone()));
            self.retire_channel(peer, side);
        }
    }
}
