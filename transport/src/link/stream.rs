//! Edges whose reader knows neither who will send next nor how much: those that carry messages.

use super::{EdgeId, Link};
use crate::WorldRank;

/// The channel of those edges. No other has this identifier.
pub const STREAM_CHANNEL: u64 = 0;

impl Link {
    /// Notes that a piece has arrived on an edge.
    #[inline(always)]
    pub(super) fn note_arrival(&mut self, id: EdgeId) {
        let edge = &mut self.edges[id.0];
        if edge.channel == STREAM_CHANNEL && !std::mem::replace(&mut edge.is_announced, true) {
            self.announced.push_back(id);
        }
    }

    /// Whether [`Link::next_sender`] has an answer.
    #[inline(always)]
    pub fn has_senders(&self) -> bool {
        !self.announced.is_empty()
    }

    /// A peer from which pieces of the [`STREAM_CHANNEL`] have arrived since this last named it.
    pub fn next_sender(&mut self) -> Option<WorldRank> {
        let edge = &mut self.edges[self.announced.pop_front()?.0];
        edge.is_announced = false;
        Some(edge.peer)
    }

    /// The next piece of an edge and its length, if it has arrived. It is a whole message, with this stamp.
    #[inline]
    pub fn peek_eager(&self, id: EdgeId, stamp: u64) -> Option<(*const u8, usize)> {
        let edge = &self.edges[id.0];
        let early = edge.early.iter().find(|early| early.stamp == stamp).map(|early| early.bytes);
        let bytes = early.or_else(|| edge.incoming.as_ref()?.length_of_next(stamp))?;
        Some((self.look_eager(id, stamp, bytes, bytes)?, bytes))
    }
}
