//! Finding that a peer is gone, and letting go of it.
//!
//! A probe asks the peer's NIC for an acknowledgement, whose absence shows a cut link after the link's timeout. It also
//! asks the peer's kernel, as it does over libfabric. That shows a death at once, and where there is no connection, and
//! where a forked child keeps a dead rank's queue pairs alive.
//!
//! A peer is *marked* as lost wherever the evidence turns up, and *released* once no batch of completions is half read.

use super::Verbs;
use super::connection::{Connection, State};
use super::immediate::FAREWELL;
use super::nic::Alarm;
use super::send_queue::Held;
use crate::network::Event;
use crate::network::liveness::Evidence;
use crate::{Error, Result, WorldRank};
use std::time::{Duration, Instant};

/// How long closing waits for peers to acknowledge what was sent. Only a lossy link or a peer that has
/// run out of receives takes long.
const LINGER: Duration = Duration::from_secs(10);
/// After this much of that time, closing asks whether those peers exist.
const SILENCE: Duration = Duration::from_millis(500);

impl Verbs {
    pub(super) fn health(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub(super) fn probe_peer(&mut self, peer: WorldRank) -> Result<()> {
        let has_plenty = self.budget.has_plenty();
        let connection = self.contact(peer)?;
        match connection.state {
            _ if connection.departed => self.mark_lost(peer.0, "it has closed its network".into()),
            State::Connected if !connection.sends.awaits_completion() => self.request_completion(peer.0),
            // No connection in use is closed for the sake of a probe.
            State::Idle | State::Unpaired | State::Paired if has_plenty => self.want(peer)?,
            _ => {}
        }
        self.ring();
        self.check_process(peer.0);
        // Reading alarms takes a system call, so it is left to a rank that has already waited long.
        self.heed_alarms();
        // A connection rides out a short outage by itself.
        if !self.port_active && !self.connections.known(peer.0).is_sending() {
            self.mark_lost(peer.0, format!("this rank's port {} is down", self.nic.choice.port));
        }
        Ok(())
    }

    /// Asks a peer's kernel whether its process exists.
    pub(super) fn check_process(&mut self, peer: u32) {
        if let Some((address, _)) = &self.connections.known(peer).contact {
            self.liveness.watch(WorldRank(peer), address.probe_port());
            self.needs_attention = true;
        }
    }

    /// Only a refusal counts: a firewall may drop TCP between hosts whose RDMA works.
    pub(super) fn poll_liveness(&mut self, events: &mut Vec<Event>) {
        for (peer, _) in self.liveness.check().into_iter().filter(|&(_, evidence)| evidence == Evidence::ProcessGone) {
            // What completed before its end has still completed.
            self.drain(events);
            let connection = self.connections.known(peer.0);
            let owes_nothing = connection.departed || connection.has_said_close();
            connection.departed = true;
            if !owes_nothing && let Some((address, _)) = &connection.contact {
                let reason = format!("its process has ended ({} refuses connections)", address.probe_port());
                self.mark_lost(peer.0, reason);
            }
        }
    }

    pub(super) fn heed_alarms(&mut self) {
        while let Some(alarm) = self.nic.next_alarm() {
            match alarm {
                Alarm::PortActive(active) => self.port_active = active,
                Alarm::QueuePair(number, cause) if number != self.datagrams.queue_pair.number() => {
                    self.mark_queue_pair_lost(
                        number,
                        &format!("the connection failed ({}: {cause})", self.nic.choice.port),
                    );
                }
                Alarm::QueuePair(_, cause) | Alarm::Fatal(cause) => self.fail(self.broken(&cause)),
            }
        }
    }

    #[cold]
    pub(super) fn mark_lost(&mut self, peer: u32, reason: String) {
        let connection = self.connections.get_or_add(peer);
        if !matches!(connection.state, State::Lost(_)) {
            connection.enter(State::Lost(reason));
            self.needs_attention = true;
            self.newly_lost.push(peer);
        }
    }

    pub(super) fn mark_queue_pair_lost(&mut self, number: u32, reason: &str) {
        for peer in self.connections.matching(|connection| connection.uses(number)) {
            self.mark_lost(peer, reason.to_owned());
        }
    }

    /// Gives up on the whole endpoint.
    #[cold]
    pub(super) fn fail(&mut self, error: Error) {
        if self.failure.is_none() {
            for peer in self.connections.matching(|_| true) {
                self.mark_lost(peer, error.to_string());
            }
            (self.failure, self.needs_attention) = (Some(error), true);
        }
    }

    /// Destroys the newly lost peers' queue pairs, which is what stops the NIC, and only then returns their tokens.
    pub(super) fn release_lost(&mut self, events: &mut Vec<Event>) {
        while let Some(peer) = self.newly_lost.pop() {
            self.destroy_queue_pair(peer, events);
            if let State::Lost(reason) = &self.connections.known(peer).state {
                events.push(Event::Lost { peer: WorldRank(peer), reason: reason.clone() });
            }
            self.abandon_sends(peer, events);
        }
    }

    pub(super) fn destroy_queue_pair(&mut self, peer: u32, events: &mut Vec<Event>) {
        let Some(queue_pair) = &self.connections.known(peer).queue_pair else { return };
        if let Err(cause) = queue_pair.halt(&self.nic) {
            tracing::debug!("cannot halt the connection to rank {peer}: {cause}");
        }
        // What is staged for it must not wait for its successor.
        self.ring();
        // Some drivers discard a destroyed queue pair's completions, and the shared receives with them.
        self.drain(events);
        self.connections.known(peer).queue_pair = None;
        self.budget.open.retain(|&open| open != peer);
        // Others keep them, and their room in the completion queue is about to be given away.
        self.drain(events);
    }

    pub(super) fn abandon_sends(&mut self, peer: u32, events: &mut Vec<Event>) {
        let connection = self.connections.known(peer);
        events.extend(std::mem::take(&mut connection.delivery).acknowledged.into_iter().map(Event::Abandoned));
        self.outstanding -= connection.sends.retire_all(|held| match held {
            Held::Nothing | Held::ReadBack => {}
            Held::Token(token) | Held::Undelivered(token) => events.push(Event::Abandoned(token)),
            Held::ControlBuffer(buffer) => self.free_control_buffers.push(buffer),
        });
    }

    /// Waits a little for what is on its way, since destroying a queue pair also discards its retransmissions. The
    /// farewell's completion covers all before it, and spares a peer that closes later from waiting for this rank.
    pub(super) fn linger(&mut self) {
        let (start, mut events) = (Instant::now(), Vec::new());
        self.ring();
        self.drain(&mut events);
        let stays = |it: &Connection| it.is_sending() && !it.departed && !it.has_said_close();
        let mut peers = self.connections.matching(stays);
        peers.iter().for_each(|&peer| self.announce(peer, FAREWELL));
        while !peers.is_empty() && start.elapsed() < LINGER {
            self.ring();
            self.drain(&mut events);
            events.clear();
            peers.retain(|&peer| self.connections.get(peer).is_some_and(|known| stays(known) && known.sends.len() > 0));
            if start.elapsed() >= SILENCE {
                peers.iter().for_each(|&peer| self.check_process(peer));
                self.poll_liveness(&mut events);
            }
            std::thread::yield_now();
        }
    }
}
