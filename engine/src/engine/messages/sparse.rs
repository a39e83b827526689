//! The engine's part of a sparse exchange, whose messages are matched apart from the program's own.

use super::Role;
use crate::Result;
use crate::engine::{ChannelId, Engine};
use crate::message::record::{FLUSH_TAG, Kind};
use crate::message::{ANY, Arrived, Half, MAX_TAG, MessageId};

impl Engine {
    /// Starts the sends of the exchange that is a team's next call, and adds those that are not over to `started`.
    /// Returns the exchange's tag, and for each receiver a message that is over once its sends have arrived.
    ///
    /// # Safety
    /// The data stays valid and unchanged until those in `started` are over.
    pub(crate) unsafe fn start_sparse(
        &mut self,
        team: ChannelId,
        sends: &[Half],
        started: &mut Vec<MessageId>,
    ) -> Result<(u32, Vec<MessageId>)> {
        self.channels[team.0].admit()?;
        sends.iter().try_for_each(|half| self.peer_named(team, half, "sparse exchange").map(drop))?;
        // A quick rank may already be sending for the next exchange.
        let (context, tag) = (self.context(team, Kind::Sparse), self.channels[team.0].entered as u32 & MAX_TAG);
        for half in sends {
            // SAFETY: the caller's promise.
            started.extend(unsafe { self.send_in(team, context, &Half { tag, ..half.clone() }) }?);
        }
        Ok((tag, self.flush_context(team, context, FLUSH_TAG)))
    }

    /// The messages of an exchange that have arrived, in the order of their senders' ranks.
    pub(crate) fn sparse_arrivals(&self, team: ChannelId, tag: u32) -> Vec<Arrived> {
        let Some(mailbox) = self.messages.mailboxes.get(&self.context(team, Kind::Sparse)) else { return Vec::new() };
        let of = |peer: usize| {
            let (rank, held) =
                (self.rank_in(team, peer), mailbox.held(peer).filter(move |held| held.envelope.tag == tag));
            held.map(move |held| Arrived { rank, tag, bytes: held.bytes, element: held.envelope.element() })
        };
        let mut arrivals: Vec<Arrived> = mailbox.senders().flat_map(of).collect();
        arrivals.sort_by_key(|arrived| arrived.rank);
        arrivals
    }

    /// Starts to receive one of them.
    ///
    /// # Safety
    /// The room stays valid and untouched until the receive is over.
    pub(crate) unsafe fn receive_sparse(&mut self, team: ChannelId, half: &Half) -> Result<MessageId> {
        debug_assert!(half.rank != ANY);
        let peer = self.peer_named(team, half, "sparse exchange")?;
        // SAFETY: the caller's promise.
        Ok(unsafe { self.post(Role::Receive, team, self.context(team, Kind::Sparse), Some(peer), half) })
    }
}
