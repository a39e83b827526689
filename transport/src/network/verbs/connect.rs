//! Connections, made on first use.
//!
//! A rank that wants one makes a queue pair and repeats a *request* until it hears back. Whoever learns the other's
//! queue pair binds its own to it and answers *accept*. Whoever hears *accept* may send, and first sends a
//! *confirmation* over the connection itself, which cannot be lost. Nobody sends before it knows that the other end
//! is bound: the NIC would give up on a peer that is only busy elsewhere, and call it dead.
//!
//! Each side makes one queue pair whoever asked first, so two requests that cross need no tie-break. When it may make
//! one is for [`super::budget`] to say.

use super::Verbs;
use super::address::{Address, Greeting, route};
use super::connection::{Connection, Failures, State, Timer};
use super::immediate::CONFIRMATION;
use super::queue_pair::QueuePair;
use crate::{Error, Result, WorldRank};
use std::time::{Duration, Instant};

/// The pause before a greeting is repeated. It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(4);
/// There is no last attempt, since a peer answers only while it is in the library.
const LONGEST_PAUSE: Duration = Duration::from_millis(128);

impl Verbs {
    /// The record of a peer that is not lost. The first call looks the peer up.
    pub(super) fn contact(&mut self, peer: WorldRank) -> Result<&mut Connection> {
        self.health()?;
        if peer.0 >= self.connections.ranks() {
            return Err(Error::System(format!("a job of {} ranks has no rank {peer}", self.connections.ranks())));
        }
        if self.connections.get(peer.0).is_none() {
            let unreachable = |why| Error::Setting(format!("cannot reach world rank {peer} over verbs: {why}"));
            let address = Address::parse(&(self.directory)(peer)?)
                .ok_or_else(|| unreachable("it uses another transport or version; set ALLHANDS_TRANSPORT".into()))?;
            let route = route(&self.nic.choice, &address).map_err(unreachable)?;
            self.connections.get_or_add(peer.0).contact = Some((address, route));
        }
        match self.connections.known(peer.0) {
            Connection { state: State::Lost(reason), .. } => Err(Error::Lost { peer, reason: reason.clone() }),
            connection => Ok(connection),
        }
    }

    /// Starts to connect to a peer that is not connected, unless that is under way.
    #[cold]
    pub(super) fn want(&mut self, peer: WorldRank) -> Result<()> {
        let connection = self.contact(peer)?;
        if connection.departed || std::mem::replace(&mut connection.wanted, true) {
            return Ok(());
        }
        match connection.state {
            State::Idle => self.queue_own_wish(peer.0),
            State::Unpaired | State::Paired => self.greet_soon(peer.0),
            _ => return Ok(()),
        }
        self.open_waiting();
        self.greet();
        self.health()
    }

    pub(super) fn on_greeting(&mut self, greeting: &Greeting) {
        let peer = greeting.from;
        // The sender made the same check, and has told its caller.
        let Ok(route) = route(&self.nic.choice, &greeting.address) else { return };
        let connection = self.connections.get_or_add(peer);
        if connection.contact.get_or_insert((greeting.address, route)).0 != greeting.address {
            return;
        }
        if greeting.kind == Greeting::REFUSE {
            return self.mark_lost(peer, "it has cut this rank off".into());
        }
        if greeting.generation < connection.generation || matches!(connection.state, State::Lost(_)) {
            return self.greet_soon(peer);
        }
        let is_idle = matches!(connection.state, State::Idle);
        if greeting.generation > connection.generation {
            if !is_idle {
                // The peer's end is gone. If this was a request for the next connection, it will be repeated.
                return self.close(peer, Some(greeting.generation));
            }
            (connection.generation, connection.offer) = (greeting.generation, None);
        }
        match greeting.kind {
            Greeting::REQUEST if is_idle => self.queue_peers_wish(peer, greeting.queue_pair),
            _ if is_idle => {}
            Greeting::REQUEST | Greeting::ACCEPT => self.bind(peer, greeting.queue_pair, greeting.kind),
            Greeting::CLOSE => self.close(peer, Some(greeting.generation + 1)),
            _ => {}
        }
    }

    /// Acts on a request or an accept that names the peer's queue pair.
    pub(super) fn bind(&mut self, peer: u32, theirs: u32, kind: u32) {
        let connection = self.connections.known(peer);
        if let (State::Unpaired, Some(queue_pair), Some((address, route))) =
            (&connection.state, &connection.queue_pair, &connection.contact)
        {
            // Queue pair numbers are used again. Numbering packets from the job's key and from both ends keeps out late
            // ones of an earlier job or connection.
            let ends = u64::from(queue_pair.number() + theirs % (1 << 24)) << 32 | u64::from(connection.generation);
            let first_packet = ((self.job_key ^ ends).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as u32;
            let link_timeout = self.liveness.link_timeout;
            match queue_pair.pair(&self.nic, route, theirs, address.reads, first_packet, link_timeout) {
                Ok(()) => {
                    connection.pairing_failures = Failures::default();
                    connection.enter(State::Paired);
                }
                // On RoCE the kernel waits only a second for the peer's Ethernet address. Whoever wants the
                // connection keeps greeting, and each greeting brings another attempt.
                Err(cause)
                    if cause.raw_os_error() == Some(libc::ETIMEDOUT)
                        && !connection.pairing_failures.add(link_timeout) =>
                {
                    return tracing::debug!("the way to rank {peer} is not known yet: {cause}");
                }
                Err(cause) => self.mark_lost(peer, format!("{} cannot connect to it: {cause}", self.nic.choice.port)),
            }
        }
        let connection = self.connections.known(peer);
        match (&connection.state, kind) {
            (State::Paired, Greeting::ACCEPT) => {
                connection.enter(State::Connected);
                self.announce(peer, CONFIRMATION);
            }
            // Either a repeat, or the confirmation found no room. One that is on its way is not doubled.
            (State::Connected, Greeting::ACCEPT) if !connection.sends.awaits_completion() => {
                self.announce(peer, CONFIRMATION)
            }
            (State::Connected | State::Closing, _) => {}
            _ => self.greet_soon(peer),
        }
    }

    pub(super) fn greet_soon(&mut self, peer: u32) {
        let timer = Timer { due: Instant::now(), pause: FIRST_PAUSE };
        self.needs_attention = true;
        match &mut self.connections.known(peer).timer {
            Some(running) => running.due = timer.due,
            idle => {
                *idle = Some(timer);
                self.greeting.push(peer);
            }
        }
    }

    /// Sends the greetings that are due.
    pub(super) fn greet(&mut self) {
        let now = Instant::now();
        let mut peers = std::mem::take(&mut self.greeting);
        peers.retain(|&peer| {
            let again = self.greet_one(peer, now);
            if !again {
                self.connections.known(peer).timer = None;
            }
            again
        });
        self.greeting = peers;
    }

    /// Returns whether the peer is to be greeted again.
    fn greet_one(&mut self, peer: u32, now: Instant) -> bool {
        let connection = self.connections.known(peer);
        let (Some(timer), Some((address, route))) = (&mut connection.timer, &connection.contact) else { return false };
        let (kind, again) = match connection.state {
            State::Idle => (Greeting::CLOSED, false),
            State::Unpaired => (Greeting::REQUEST, connection.wanted),
            State::Paired => (Greeting::ACCEPT, connection.wanted),
            State::Connected => return false,
            State::Closing if connection.sends.len() > 0 => return true,
            State::Closing => (Greeting::CLOSE, true),
            State::Lost(_) => (Greeting::REFUSE, false),
        };
        if now < timer.due {
            return true;
        }
        let greeting = Greeting {
            job_key: self.job_key,
            from: self.rank,
            to: peer,
            kind,
            queue_pair: connection.queue_pair.as_ref().map_or(0, QueuePair::number),
            generation: connection.generation,
            padding: 0,
            address: self.address,
        };
        match self.datagrams.send(&self.nic, route, address.queue_pair, bytemuck::bytes_of(&greeting)) {
            Ok(false) => true,
            Ok(true) => {
                // The jitter keeps the ranks that all greet one root from overflowing its queue in step.
                let due = now + timer.pause.mul_f32(0.5 + fastrand::f32());
                *timer = Timer { due, pause: LONGEST_PAUSE.min(timer.pause * 2) };
                connection.greeting_failures = Failures::default();
                again
            }
            Err(_) if !connection.greeting_failures.add(self.liveness.link_timeout) => {
                timer.due = Instant::now() + LONGEST_PAUSE;
                again
            }
            Err(cause) => {
                self.mark_lost(peer, format!("{} has no route to it: {cause}", self.nic.choice.port));
                false
            }
        }
    }
}
