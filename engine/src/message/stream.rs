//! The ordered records from this rank to one other and back, on whichever transport joins the two.

use super::Storage;
use super::record::{ENVELOPE_BYTES, Envelope};
use crate::Result;
use crate::executor::Devices;
use allhands_transport::link::{EdgeId, eager_limit};
use allhands_transport::shm::pair::{Receiver, Sender};
use std::collections::VecDeque;
use std::mem::MaybeUninit;

/// The longest record that is put together on the stack, for the network to copy at once.
const STACK_BYTES: usize = 448;

/// Both directions.
#[expect(clippy::large_enum_variant, reason = "a box would put a load on the path of every short message")]
pub(crate) enum Stream {
    /// With this rank itself.
    Own(VecDeque<Storage>),
    /// With the rank at this index of the node.
    Near { mate: usize, sender: Option<Sender>, receiver: Option<Receiver> },
    /// With a rank of another node. A record's stamp is its number.
    Far { edge: EdgeId, lane_bytes: usize, sent: u64, read: u64 },
}

impl Stream {
    /// The longest body of a record.
    pub(crate) fn longest_body(&self, devices: &Devices) -> usize {
        match self {
            Self::Own(_) | Self::Near { .. } => devices.lanes.longest_pair_piece() - ENVELOPE_BYTES,
            Self::Far { lane_bytes, .. } => eager_limit(*lane_bytes) - ENVELOPE_BYTES,
        }
    }

    /// Sends a record whose body `fill` writes, unless the lane is full or not open yet.
    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        devices: &mut Devices,
        envelope: Envelope,
        bytes: usize,
        fill: impl Fn(*mut u8),
    ) -> Result<bool> {
        #[inline(always)]
        fn write(room: *mut u8, envelope: Envelope, fill: &impl Fn(*mut u8)) {
            (*fill)(room.wrapping_add(ENVELOPE_BYTES));
            // SAFETY: every stream gives aligned room for an envelope and the body.
            unsafe { room.cast::<Envelope>().write(envelope) };
        }
        match self {
            Self::Near { sender: Some(sender), .. } => Ok(sender.send(
                ENVELOPE_BYTES + bytes,
                #[inline(always)]
                |room| write(room, envelope, &fill),
            )),
            _ => self.write_otherwise(devices, ENVELOPE_BYTES + bytes, &|room| write(room, envelope, &fill)),
        }
    }

    #[inline(never)]
    fn write_otherwise(&mut self, devices: &mut Devices, bytes: usize, write: &dyn Fn(*mut u8)) -> Result<bool> {
        match self {
            Self::Own(records) => {
                let mut record = Storage::new(bytes)?;
                write(record.memory().start);
                records.push_back(record);
                Ok(true)
            }
            Self::Near { mate, sender, .. } => {
                // SAFETY: the engine owns both the lanes and the stream, which does nothing with them when it is dropped.
                Ok(sender.insert(unsafe { devices.lanes.open_sender(*mate) }?).send(bytes, write))
            }
            Self::Far { edge, lane_bytes, sent, .. } => {
                let (link, mut record) = (devices.link(), MaybeUninit::<[u128; STACK_BYTES / 16]>::uninit());
                let is_sent = bytes <= STACK_BYTES && {
                    write(record.as_mut_ptr().cast());
                    // SAFETY: the record was just written.
                    unsafe { link.send_at_once(*edge, *sent, record.as_ptr().cast(), bytes) }
                };
                if !is_sent {
                    let Some(staged) = link.stage_eager(*edge, bytes, *lane_bytes)? else { return Ok(false) };
                    write(staged.data);
                    link.send_eager(*edge, staged, *sent, bytes)?;
                }
                *sent += 1;
                Ok(true)
            }
        }
    }

    /// Whether all that was written will arrive even if this rank now leaves the library.
    #[inline(always)]
    pub(crate) fn has_left(&self, devices: &mut Devices) -> Result<bool> {
        match self {
            Self::Far { edge, .. } => Ok(devices.link().drain()? && devices.link().is_settled(*edge)),
            _ => Ok(true),
        }
    }

    /// The next record and its length, if it has come. It stays until it is consumed.
    #[inline(always)]
    pub(crate) fn peek(&mut self, devices: &mut Devices) -> Result<Option<(*const u8, usize)>> {
        Ok(match self {
            Self::Near { receiver: Some(receiver), .. } => receiver.peek(),
            Self::Near { mate, receiver, .. } => {
                *receiver = devices.lanes.open_receiver(*mate)?;
                receiver.as_mut().and_then(Receiver::peek)
            }
            Self::Far { edge, read, .. } => devices.link().peek_eager(*edge, *read),
            Self::Own(records) => records.front_mut().map(Storage::memory).map(|it| (it.start.cast_const(), it.bytes)),
        })
    }

    /// Frees the record that [`Stream::peek`] found.
    #[inline(always)]
    pub(crate) fn consume(&mut self, devices: &mut Devices, bytes: usize) {
        match self {
            Self::Near { receiver, .. } => receiver.iter_mut().for_each(Receiver::consume),
            Self::Far { edge, read, .. } => {
                devices.link().consume_eager(*edge, *read, bytes);
                *read += 1;
            }
            Self::Own(records) => _ = records.pop_front(),
        }
    }
}
