//! An edge's first short pieces, which travel as control messages.
//!
//! Asking for a lane takes a round trip, which is most of the time of a team that lives for one call. So the lane is
//! asked for only once an edge has carried a piece for a call and another for the barrier that might close its team.

use super::wire::{EARLY, EarlyHeader};
use super::{EdgeId, Link};
use crate::network::{MAX_CONTROL_BYTES, Posted};
use crate::{Result, WorldRank};

/// How many pieces of an edge may be early.
pub(super) const EARLY_PIECES: u8 = 2;
const HEAD_BYTES: usize = 1 + size_of::<EarlyHeader>();

/// One that has arrived and not been consumed.
#[derive(Debug)]
pub(super) struct Early {
    pub(super) stamp: u64,
    pub(super) bytes: usize,
    /// In words that are aligned for any element.
    data: Vec<u128>,
}

impl Early {
    pub(super) fn start(&self) -> *const u8 {
        self.data.as_ptr().cast()
    }
}

impl Link {
    /// Sends a whole message as a control message, if the network takes it at once.
    pub(super) fn send_early(&mut self, id: EdgeId, stamp: u64, data: &[u8]) -> bool {
        let (edge, mut message) = (&mut self.edges[id.0], [EARLY; MAX_CONTROL_BYTES]);
        let Some(message) = message.get_mut(..HEAD_BYTES + data.len()) else { return false };
        message[1..HEAD_BYTES].copy_from_slice(bytemuck::bytes_of(&EarlyHeader { channel: edge.channel, stamp }));
        message[HEAD_BYTES..].copy_from_slice(data);
        let is_sent = matches!(self.network.send_control(edge.peer, message), Ok(Posted::Yes));
        edge.early_sent += u8::from(is_sent);
        // An endpoint that fails here fails again when the call drains it.
        _ = self.network.flush();
        is_sent
    }

    /// Keeps an early piece, which may come before this rank has made its channel.
    pub(super) fn take_early(&mut self, peer: WorldRank, message: &[u8]) -> Result<()> {
        let Some((head, bytes)) = message.split_at_checked(HEAD_BYTES) else {
            self.lose(peer, "it sent a malformed control message".to_owned());
            return Ok(());
        };
        let EarlyHeader { channel, stamp } = bytemuck::pod_read_unaligned(&head[1..]);
        if !self.names.contains_key(&(channel, peer)) && self.is_late(channel, peer) {
            return Ok(());
        }
        let (id, mut data) = (self.edge(channel, peer)?, vec![0; bytes.len().div_ceil(size_of::<u128>())]);
        bytemuck::cast_slice_mut(&mut data)[..bytes.len()].copy_from_slice(bytes);
        match &mut self.edges[id.0].early {
            early if early.len() < usize::from(EARLY_PIECES) => early.push(Early { stamp, bytes: bytes.len(), data }),
            _ => self.lose(peer, "it sent a control message out of turn".to_owned()),
        }
        self.note_arrival(id);
        Ok(())
    }
}
