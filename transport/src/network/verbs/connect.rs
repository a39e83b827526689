//! Connections, made on first use.
//!
//! A rank that wants one makes a queue pair and repeats a *request* until it hears back. Whoever learns the other's
//! queue pair binds its own to it and answers *accept*. Whoever hears *accept* may send, and first sends a
//! *confirmation* over the connection itself, which cannot be lost. Nobody sends before it knows that the other end
//! is bound: the NIC would give up on a peer that is only busy elsewhere, and call it dead.
//!
//! Each side makes one queue pair whoever asked first, so two requests that cross need no tie-break.

use super::Verbs;
use super::address::{Address, Greeting, Route, route};
use super::immediate::CONFIRMATION;
use super::queue_pair::QueuePair;
use super::send_queue::SendQueue;
use crate::{Error, Result, WorldRank};
use std::time::{Duration, Instant};

/// The pause before a greeting is repeated. It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(4);
/// There is no last attempt, since a peer answers only while it is in the library.
const LONGEST_PAUSE: Duration = Duration::from_millis(128);
/// How often in a row the kernel may fail to find the peer's host before that counts as a cut link.
const ROUTING_FAILURES: u8 = 3;

pub(super) enum State {
    /// This end does not know the other.
    Unpaired,
    /// This end takes the peer's packets, and does not know whether the peer takes ours.
    Paired,
    Connected,
    Lost(String),
}

pub(super) struct Connection {
    pub(super) state: State,
    /// Absent once the peer's loss has been reported.
    pub(super) queue_pair: Option<QueuePair>,
    pub(super) control_buffers: u32,
    /// Whether the peer is in [`Verbs::withholding`].
    pub(super) withholds_tokens: bool,
    /// Whether the peer has said farewell. That is no loss until this rank needs more from it.
    pub(super) departed: bool,
    pub(super) sends: SendQueue,
    /// Absent if the peer was cut off before it was known.
    pub(super) contact: Option<(Address, Route)>,
    /// Present while the peer is in [`Verbs::greeting`].
    timer: Option<Timer>,
    /// Whether this rank has something to send, and so keeps greeting.
    wanted: bool,
}

struct Timer {
    due: Instant,
    pause: Duration,
    failures: u8,
}

/// A pointer for each rank of the job, and the rest only for the peers in use.
pub(super) struct Connections(Vec<Option<Box<Connection>>>);

impl Connections {
    pub(super) fn new(ranks: u32) -> Self {
        Self((0..ranks).map(|_| None).collect())
    }

    pub(super) fn ranks(&self) -> u32 {
        self.0.len() as u32
    }

    #[inline]
    pub(super) fn get(&mut self, peer: u32) -> Option<&mut Connection> {
        self.0.get_mut(peer as usize)?.as_deref_mut()
    }

    #[inline]
    pub(super) fn known(&mut self, peer: u32) -> &mut Connection {
        self.get(peer).expect("a connection is never forgotten")
    }

    pub(super) fn get_or_add(&mut self, peer: u32) -> &mut Connection {
        self.0[peer as usize].get_or_insert_with(|| {
            Box::new(Connection {
                state: State::Unpaired,
                queue_pair: None,
                control_buffers: 0,
                withholds_tokens: false,
                departed: false,
                sends: SendQueue::new(),
                contact: None,
                timer: None,
                wanted: false,
            })
        })
    }

    pub(super) fn matching(&self, test: impl Fn(&Connection) -> bool) -> Vec<u32> {
        (0..).zip(&self.0).filter(|(_, slot)| slot.as_deref().is_some_and(&test)).map(|(peer, _)| peer).collect()
    }
}

impl Connection {
    #[inline]
    pub(super) fn uses(&self, queue_pair: u32) -> bool {
        self.queue_pair.as_ref().is_some_and(|ours| ours.number() == queue_pair)
    }
}

impl Verbs {
    /// Starts to connect to a peer that is not connected, unless that is under way.
    #[cold]
    pub(super) fn want(&mut self, peer: WorldRank) -> Result<()> {
        self.health()?;
        if peer.0 >= self.connections.ranks() {
            return Err(Error::System(format!("a job of {} ranks has no rank {peer}", self.connections.ranks())));
        }
        if self.connections.get(peer.0).is_none() {
            let unreachable = |why| Error::Setting(format!("cannot reach world rank {peer} over verbs: {why}"));
            let address = Address::parse(&(self.directory)(peer)?)
                .ok_or_else(|| unreachable("it uses another transport or version; set ALLHANDS_TRANSPORT".into()))?;
            let route = route(&self.nic.choice, &address).map_err(unreachable)?;
            self.add(peer.0, address, route)?;
        }
        let connection = self.connections.known(peer.0);
        if let State::Lost(reason) = &connection.state {
            return Err(Error::Lost { peer, reason: reason.clone() });
        }
        if !std::mem::replace(&mut connection.wanted, true) {
            self.greet_soon(peer.0);
            self.greet();
        }
        Ok(())
    }

    fn add(&mut self, peer: u32, address: Address, route: Route) -> Result<()> {
        let queue_pair = QueuePair::reliable(&self.nic, &self.receives, self.limits.max_inline)?;
        let connection = self.connections.get_or_add(peer);
        connection.queue_pair = Some(queue_pair);
        connection.contact = Some((address, route));
        self.counts.connections += 1;
        // So that a put never has to grow it.
        self.withholding.reserve(self.counts.connections as usize);
        Ok(())
    }

    pub(super) fn on_greeting(&mut self, greeting: &Greeting) -> Result<()> {
        let peer = greeting.from;
        self.liveness.answer();
        // The sender made the same check, and has told its caller.
        let Ok(route) = route(&self.nic.choice, &greeting.address) else { return Ok(()) };
        if self.connections.get(peer).is_none() {
            if greeting.kind != Greeting::REQUEST {
                return Ok(());
            }
            self.add(peer, greeting.address, route)?;
        }
        let connection = self.connections.known(peer);
        if connection.contact.get_or_insert((greeting.address, route)).0 != greeting.address {
            return Ok(());
        }
        if greeting.kind == Greeting::REFUSE {
            self.mark_lost(peer, "it has cut this rank off".into());
            return Ok(());
        }
        if let (State::Unpaired, Some(queue_pair)) = (&connection.state, &connection.queue_pair) {
            // Numbering from the job's key keeps out late packets of an earlier job that had these queue pairs.
            let first_packet = self.job_key as u32 & 0xff_ffff;
            match queue_pair.pair(&self.nic, &route, greeting.queue_pair, greeting.address.reads, first_packet) {
                Ok(()) => connection.state = State::Paired,
                Err(cause) => self.mark_lost(peer, format!("{} cannot connect to it: {cause}", self.nic.choice.port)),
            }
        }
        let connection = self.connections.known(peer);
        match (&connection.state, greeting.kind) {
            (State::Paired, Greeting::ACCEPT) => {
                connection.state = State::Connected;
                self.announce(peer, CONFIRMATION);
            }
            // Either a repeat, or the confirmation found no room. One that is on its way is not doubled.
            (State::Connected, Greeting::ACCEPT) if !connection.sends.awaits_completion() => {
                self.announce(peer, CONFIRMATION)
            }
            (State::Connected, Greeting::ACCEPT) => {}
            _ => self.greet_soon(peer),
        }
        Ok(())
    }

    fn greet_soon(&mut self, peer: u32) {
        let timer = Timer { due: Instant::now(), pause: FIRST_PAUSE, failures: 0 };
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
        let kind = match connection.state {
            State::Unpaired => Greeting::REQUEST,
            State::Paired => Greeting::ACCEPT,
            State::Connected => return false,
            State::Lost(_) => Greeting::REFUSE,
        };
        if now < timer.due {
            return true;
        }
        let queue_pair = connection.queue_pair.as_ref().map_or(0, QueuePair::number);
        let greeting =
            Greeting { job_key: self.job_key, from: self.rank, to: peer, kind, queue_pair, address: self.address };
        match self.datagrams.send(&self.nic, route, address.queue_pair, &greeting) {
            Ok(false) => true,
            Ok(true) => {
                // The jitter keeps the ranks that all greet one root from overflowing its queue in step.
                let due = now + timer.pause.mul_f32(0.5 + fastrand::f32());
                *timer = Timer { due, pause: LONGEST_PAUSE.min(timer.pause * 2), failures: 0 };
                connection.wanted && kind != Greeting::REFUSE
            }
            Err(_) if timer.failures + 1 < ROUTING_FAILURES => {
                timer.failures += 1;
                timer.due = now + LONGEST_PAUSE;
                true
            }
            Err(cause) => {
                self.mark_lost(peer, format!("{} has no route to it: {cause}", self.nic.choice.port));
                false
            }
        }
    }
}
