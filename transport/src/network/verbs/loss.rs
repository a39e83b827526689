//! Finding that a peer is gone, and letting go of it.
//!
//! A connected peer's NIC acknowledges for it as long as its process exists. Before there is a connection no NIC speaks
//! for it, so a probe asks its kernel instead, as it does over libfabric.
//!
//! A peer is *marked* as lost wherever the evidence turns up, and *released* once no batch of completions is half read.

use super::Verbs;
use super::connect::{Connection, State};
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

impl Verbs {
    pub(super) fn health(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub(super) fn probe_peer(&mut self, peer: WorldRank) -> Result<()> {
        match self.connections.get(peer.0) {
            Some(connection) if matches!(connection.state, State::Connected) => {
                if connection.departed {
                    self.mark_lost(peer.0, "it has closed its network".into());
                } else if !connection.sends.awaits_completion() {
                    self.request_completion(peer.0);
                }
                self.ring();
            }
            _ => {
                self.want(peer)?;
                if let Some((address, _)) = &self.connections.known(peer.0).contact {
                    self.liveness.watch(peer, address.probe_port());
                }
            }
        }
        // Reading alarms takes a system call, so it is left to a rank that has already waited long.
        self.heed_alarms();
        // A connection rides out a short outage by itself.
        if !self.port_active && !matches!(self.connections.known(peer.0).state, State::Connected) {
            self.mark_lost(peer.0, format!("this rank's port {} is down", self.nic.choice.port));
        }
        self.poll_liveness();
        Ok(())
    }

    /// Only a refusal counts: a firewall may drop TCP between hosts whose RDMA works.
    pub(super) fn poll_liveness(&mut self) {
        for (peer, evidence) in self.liveness.check() {
            let connection = self.connections.known(peer.0);
            if let (Evidence::ProcessGone, State::Unpaired | State::Paired, Some((address, _))) =
                (evidence, &connection.state, &connection.contact)
            {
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
            connection.state = State::Lost(reason);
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
            self.failure = Some(error);
        }
    }

    /// Destroys the newly lost peers' queue pairs, which is what stops the NIC, and only then returns their tokens.
    pub(super) fn release_lost(&mut self, events: &mut Vec<Event>) {
        while let Some(peer) = self.newly_lost.pop() {
            if let Some(queue_pair) = &self.connections.known(peer).queue_pair {
                if let Err(cause) = queue_pair.halt(&self.nic) {
                    tracing::debug!("cannot halt the connection to rank {peer}: {cause}");
                }
                // Some drivers discard a destroyed queue pair's completions, and the shared receives with them.
                self.drain(events);
                self.connections.known(peer).queue_pair = None;
                // Others keep them, and their room in the completion queue is about to be given away.
                self.drain(events);
            }
            let connection = self.connections.known(peer);
            if let State::Lost(reason) = &connection.state {
                events.push(Event::Lost { peer: WorldRank(peer), reason: reason.clone() });
            }
            self.outstanding -= connection.sends.retire_all(|held| match held {
                Held::Nothing => {}
                Held::Token(token) => events.push(Event::Abandoned(token)),
                Held::ControlBuffer(buffer) => self.free_control_buffers.push(buffer),
            });
        }
    }

    /// Waits a little for what is on its way, since destroying a queue pair also discards its retransmissions. The
    /// farewell's completion covers all before it, and spares a peer that closes later from waiting for this rank.
    pub(super) fn linger(&mut self) {
        let stays = |connection: &Connection| matches!(connection.state, State::Connected) && !connection.departed;
        let mut peers = self.connections.matching(stays);
        peers.iter().for_each(|&peer| self.announce(peer, FAREWELL));
        let (deadline, mut events) = (Instant::now() + LINGER, Vec::new());
        while !peers.is_empty() && Instant::now() < deadline {
            self.ring();
            self.drain(&mut events);
            events.clear();
            peers.retain(|&peer| self.connections.get(peer).is_some_and(|known| stays(known) && known.sends.len() > 0));
            std::thread::yield_now();
        }
    }
}
