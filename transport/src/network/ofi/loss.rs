//! What is known of a peer that has failed, or may have.

use crate::WorldRank;
use crate::network::{Event, Token};
use std::time::Instant;

/// A peer that takes no new transfers.
#[derive(Default)]
pub(super) struct Loss {
    pub(super) reason: String,
    pub(super) process_gone: bool,
    /// Whether its host is silent, or this rank gave it up before there was any evidence.
    pub(super) out_of_reach: bool,
    /// Whether a failed transfer is all the evidence. Such a peer may go on, and take this rank for lost in turn.
    pub(super) may_live: bool,
    pub(super) checks: u32,
    /// The tokens of its failed transfers, which follow the report so that the caller knows why.
    pub(super) abandoned: Vec<Token>,
    pub(super) reported: bool,
    /// Whether it can no longer touch our memory: its process and our connection to it are both gone.
    pub(super) harmless: bool,
}

impl Loss {
    pub(super) fn report(&mut self, peer: WorldRank, events: &mut Vec<Event>) {
        if !std::mem::replace(&mut self.reported, true) {
            events.push(Event::Lost { peer, reason: self.reason.clone() });
            events.extend(self.abandoned.drain(..).map(Event::Abandoned));
        }
    }
}

/// A transfer that failed on its way to a peer's door. That is no fault if the peer has closed the door.
pub(super) struct Doubt {
    pub(super) peer: WorldRank,
    pub(super) port: u16,
    pub(super) token: Option<Token>,
    pub(super) status: isize,
    pub(super) since: Instant,
}
