//! Queue pairs are a budget. A rank that needs one more than it may have closes its oldest connection first.
//!
//! Closing takes both ends, because only a sender knows that all its requests are over. An end that is closing starts
//! no more, and says *close* once its last has completed. Whoever hears that, and has nothing under way itself,
//! destroys its queue pair and starts the next *generation*. Any greeting of that generation tells the other end to do
//! the same. Nothing is in flight then, so no request is lost or repeated.
//!
//! Ranks cannot wait for each other in a circle: at most half of a budget goes to requests that have no answer yet, and
//! every other queue pair can be closed as soon as its peer polls.

use super::Verbs;
use super::address::Greeting;
use super::connection::{Close, State};
use super::queue_pair::QueuePair;
use crate::network::{Event, Options};
use crate::{Error, Result};
use std::collections::VecDeque;
use std::time::Duration;

/// One for this rank's own request and one for a peer's.
const FEWEST_CONNECTIONS: usize = 2;
/// One queue pair in so many is left to the kernel, to file systems and to an MPI in the same job.
const LEFT_TO_OTHERS: usize = 8;
/// A connection lasts at least this long, so that it serves more than one message.
const SHORTEST_LIFE: Duration = Duration::from_millis(2);
/// It also stays open for this many polls after the decision to close it, so that whoever waited for it gets a turn.
const LAST_POLLS: u8 = 4;
/// A peer that has not agreed to close by then may be outside the library, and another is asked as well.
const CLOSING_PATIENCE: Duration = Duration::from_millis(20);
/// A connection that is still forming by then makes way for one that is waiting.
const FORMING_PATIENCE: Duration = Duration::from_millis(500);

/// The connections that each rank may have, if all of a host's ranks use the NIC.
pub(super) fn share(max_queue_pairs: usize, options: &Options) -> Result<usize> {
    // A rank also has its datagram queue pair.
    let share = ((max_queue_pairs - max_queue_pairs / LEFT_TO_OTHERS) / options.host_ranks.max(1)).saturating_sub(1);
    if share < FEWEST_CONNECTIONS {
        return Err(Error::Unavailable(format!(
            "its {max_queue_pairs} queue pairs (max_qp) are too few for the {} ranks of this host, which need {} each; \
             start fewer ranks on a host",
            options.host_ranks,
            FEWEST_CONNECTIONS + 1
        )));
    }
    Ok(options.connections.map_or(share, |chosen| share.min(chosen as usize).max(FEWEST_CONNECTIONS)))
}

/// A peer is in each list at most once for each time that it was wanted or asked.
#[derive(Default)]
pub(super) struct Budget {
    pub(super) limit: usize,
    /// The peers that have a queue pair, oldest first.
    pub(super) open: Vec<u32>,
    /// The peers for which this rank has something, and those that have asked, while they wait for a queue pair.
    own_wishes: VecDeque<u32>,
    peers_wishes: VecDeque<u32>,
    /// The two kinds take turns.
    is_own_turn: bool,
    closing: Vec<u32>,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.own_wishes.is_empty() && self.peers_wishes.is_empty() && self.closing.is_empty()
    }

    pub(super) fn has_plenty(&self) -> bool {
        self.open.len() < self.limit / 2
    }
}

impl Verbs {
    pub(super) fn queue_own_wish(&mut self, peer: u32) {
        self.budget.own_wishes.push_back(peer);
        self.needs_attention = true;
    }

    pub(super) fn queue_peers_wish(&mut self, peer: u32, theirs: u32) {
        if self.connections.known(peer).offer.replace(theirs).is_none() {
            self.budget.peers_wishes.push_back(peer);
            self.needs_attention = true;
        }
    }

    /// How many more requests this rank may leave unanswered.
    fn spare_requests(&mut self) -> usize {
        let is_unanswered = |&&peer: &&u32| matches!(self.connections.known(peer).state, State::Unpaired);
        (self.budget.limit / 2).saturating_sub(self.budget.open.iter().filter(is_unanswered).count())
    }

    /// Gives queue pairs to those that wait, as far as the budget goes.
    pub(super) fn open_waiting(&mut self) {
        loop {
            let Self { budget, connections, .. } = self;
            for (wishes, is_own) in [(&mut budget.own_wishes, true), (&mut budget.peers_wishes, false)] {
                // A wish is void once the peer has been served for the other kind, or is lost.
                while let Some(connection) = wishes.front().map(|&peer| connections.known(peer))
                    && !(matches!(connection.state, State::Idle)
                        && if is_own { connection.wanted } else { connection.offer.is_some() })
                {
                    wishes.pop_front();
                }
            }
            if budget.open.len() >= budget.limit {
                return;
            }
            let is_own = !budget.own_wishes.is_empty()
                && (budget.is_own_turn || budget.peers_wishes.is_empty())
                && (budget.has_plenty() || self.spare_requests() > 0);
            let wishes = if is_own { &self.budget.own_wishes } else { &self.budget.peers_wishes };
            let Some(&peer) = wishes.front() else { return };
            self.budget.is_own_turn = !is_own;
            self.open_connection(peer);
        }
    }

    fn open_connection(&mut self, peer: u32) {
        let queue_pair = match QueuePair::reliable(&self.nic, &self.receives, self.limits.max_inline) {
            Ok(queue_pair) => queue_pair,
            Err(error) if self.budget.open.len() >= FEWEST_CONNECTIONS => {
                self.budget.limit = self.budget.open.len();
                return tracing::warn!("going on with {} connections: {error}", self.budget.limit);
            }
            Err(error) => return self.fail(error),
        };
        self.budget.open.push(peer);
        self.counts.connections += 1;
        // So that a put never has to grow it.
        self.withholding.reserve(self.budget.open.len());
        let connection = self.connections.known(peer);
        connection.queue_pair = Some(queue_pair);
        connection.enter(State::Unpaired);
        match connection.offer.take() {
            Some(theirs) => self.bind(peer, theirs, Greeting::REQUEST),
            None => self.greet_soon(peer),
        }
    }

    /// Decides to close a connection. `next_generation` is known if the peer has finished with it.
    pub(super) fn close(&mut self, peer: u32, next_generation: Option<u32>) {
        self.needs_attention = true;
        match &mut self.connections.known(peer).close {
            Some(close) => close.next_generation = close.next_generation.max(next_generation),
            open => {
                *open = Some(Close { polls_left: LAST_POLLS, next_generation });
                self.budget.closing.push(peer);
            }
        }
    }

    /// Advances all that waits for the budget. No batch of completions may be half read.
    pub(super) fn keep_budget(&mut self, events: &mut Vec<Event>) {
        let mut closing = std::mem::take(&mut self.budget.closing);
        closing.retain(|&peer| self.go_on_closing(peer, events));
        self.budget.closing.append(&mut closing);
        self.open_waiting();
        if !self.budget.own_wishes.is_empty() || !self.budget.peers_wishes.is_empty() {
            self.make_room();
        }
    }

    /// Starts to close as many connections as are needed, oldest first.
    fn make_room(&mut self) {
        let own = self.budget.own_wishes.len().min(self.spare_requests());
        let lacks_requests = own < self.budget.own_wishes.len();
        let is_prompt = |&&peer: &&u32| {
            let connection = self.connections.known(peer);
            !matches!(connection.state, State::Closing) || connection.since.elapsed() < CLOSING_PATIENCE
        };
        let coming = self.budget.closing.iter().filter(is_prompt).count();
        let mut needed = (own + self.budget.peers_wishes.len()).saturating_sub(coming);
        for index in 0..self.budget.open.len() {
            let peer = self.budget.open[index];
            let connection = self.connections.known(peer);
            let life = match connection.state {
                _ if connection.close.is_some() => continue,
                State::Connected if needed > 0 => SHORTEST_LIFE,
                State::Paired if needed > 0 => FORMING_PATIENCE,
                State::Unpaired if needed > 0 || lacks_requests => FORMING_PATIENCE,
                _ => continue,
            };
            if connection.since.elapsed() >= life {
                needed = needed.saturating_sub(1);
                self.close(peer, None);
            }
        }
    }

    /// Returns whether there is more to do.
    fn go_on_closing(&mut self, peer: u32, events: &mut Vec<Event>) -> bool {
        let connection = self.connections.known(peer);
        let close = connection.close.as_mut().expect("it is listed as closing");
        let has_peer_finished = close.next_generation.is_some();
        match connection.state {
            State::Idle | State::Lost(_) => return false,
            // The peer sends nothing before this end has accepted.
            State::Unpaired => {}
            State::Connected if close.polls_left > 0 => {
                close.polls_left -= 1;
                return true;
            }
            _ if connection.departed && connection.sends.awaits_completion() => {
                self.mark_lost(peer, "it has closed its network".into());
                return false;
            }
            _ if connection.departed || has_peer_finished && connection.sends.len() == 0 => {}
            State::Paired | State::Connected => {
                connection.enter(State::Closing);
                if connection.sends.ends_unsignalled() {
                    self.request_completion(peer);
                }
                if !has_peer_finished {
                    self.greet_soon(peer);
                }
                return true;
            }
            State::Closing => {
                if connection.since.elapsed() >= FORMING_PATIENCE {
                    self.check_process(peer);
                }
                return true;
            }
        }
        let next_generation = connection.close.take().and_then(|close| close.next_generation);
        connection.generation = next_generation.unwrap_or(connection.generation + 1);
        connection.enter(State::Idle);
        self.destroy_queue_pair(peer, events);
        self.abandon_sends(peer, events);
        self.greet_soon(peer);
        false
    }
}
