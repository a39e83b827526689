//! The messages that go beside the writes: control messages, signals and short puts.

use super::slots::{Carried, Header};
use super::state::Ofi;
use crate::WorldRank;
use crate::network::{Event, Remote};

impl Ofi {
    /// Sends from a slot that the provider does not hold, through the main endpoint.
    pub(super) fn send(&mut self, slot: usize, peer: WorldRank, kind: u32, body: [&[u8]; 2], delivered: bool) -> isize {
        let header = Header { job_key: self.job_key, sender: self.rank.0, kind };
        let message = self.slots.fill(slot, &[bytemuck::bytes_of(&header), body[0], body[1]]);
        // SAFETY: a closed endpoint admits nothing and has nothing to retry, and the slot is kept until it completes.
        unsafe { self.request(slot, peer, message, delivered).send() }
    }

    /// Sends a put with its signal as one message: one crossing, where a delivered write and a send take three.
    pub(super) fn carry(&mut self, slot: usize, peer: WorldRank, data: &[u8], target: Remote, signal: u32) -> isize {
        let carried = Carried { address: target.address, key: target.key, signal: signal.into() };
        self.send(slot, peer, Header::PUT, [bytemuck::bytes_of(&carried), data], false)
    }

    /// Does what a message asks. Strays from other jobs, and words from beyond a report of loss, mean nothing.
    pub(super) fn open_message(&mut self, slot: usize, bytes: usize) -> Option<Event> {
        let (header, body) = self.slots.message(slot, bytes)?;
        let peer = WorldRank(header.sender);
        let usable = self.peers.get(peer.0 as usize)?.usable;
        if header.job_key != self.job_key || (!usable && self.loss(peer).is_some()) {
            return None;
        }
        self.peers[peer.0 as usize].is_connected = true;
        match header.kind {
            Header::CONTROL => return Some(Event::Control { peer, bytes: body.into() }),
            Header::SIGNAL => return Some(Event::Signal(u32::from_ne_bytes(body.try_into().ok()?))),
            Header::PUT => {
                let (carried, data) = body.split_at_checked(size_of::<Carried>())?;
                let Carried { address, key, signal } = bytemuck::pod_read_unaligned(carried);
                if self.regions.store(address, key, data) {
                    return Some(Event::Signal(signal as u32));
                }
                self.suspect(peer, "it wrote outside the memory that it was granted".to_owned());
            }
            Header::CLOSED => {
                let door = u16::from_ne_bytes(body.try_into().ok()?);
                self.hear_of_closing(peer, door);
            }
            _ => {}
        }
        None
    }
}
