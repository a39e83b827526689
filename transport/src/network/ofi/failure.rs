//! From the first evidence against a peer to the report that it is lost.
//!
//! The report waits. What the peer sent before it ended must come out first, and the provider must let go of the
//! caller's memory. If it never does, only closing the endpoint gets that memory back.

use super::loss::Loss;
use super::slots::{Header, TRANSFERS};
use super::transfers::{Ofi, UNRESOLVED};
use crate::network::liveness::Evidence;
use crate::network::{Event, Token};
use crate::{Error, WorldRank};
use std::time::{Duration, Instant};

/// The time between looks at the liveness sockets.
const CHECK_INTERVAL: Duration = Duration::from_millis(5);

/// The looks, each after a poll that left nothing behind, for which a suspect's last messages may still come in.
const QUIET_CHECKS: u32 = 10;

/// The looks after which the provider is not expected to fail a suspect's transfers by itself.
const MAX_CHECKS: u32 = 100;

/// The looks after which the endpoint closes to get the caller's memory back. Closing makes this rank look dead, so
/// the caller has the second from the report until then to tell the others who was lost.
const CLOSING_CHECKS: u32 = MAX_CHECKS + 200;

impl Ofi {
    /// The error of an operation on a peer that is reported lost.
    pub(super) fn loss(&self, peer: WorldRank) -> Option<Error> {
        let own = self.losses.get(&peer).filter(|loss| loss.reported).map(|loss| &loss.reason);
        own.or(self.closed.as_ref()).map(|reason| Error::Lost { peer, reason: reason.clone() })
    }

    pub(super) fn suspect(&mut self, peer: WorldRank, reason: String) -> &mut Loss {
        self.peers[peer.0 as usize].usable = false;
        self.losses.entry(peer).or_insert_with(|| {
            self.suspects.push(peer);
            Loss { reason, process_gone: false, checks: 0, abandoned: Vec::new(), reported: false, harmless: false }
        })
    }

    /// A failed transfer breaks the promise that each arrives once, whether or not the peer lives.
    pub(super) fn transfer_failed(&mut self, peer: WorldRank, token: Option<Token>, status: isize) {
        let loss = self.suspect(peer, format!("a transfer to it failed: {}", super::describe(status)));
        if loss.reported {
            return self.events.extend(token.map(Event::Abandoned));
        }
        loss.abandoned.extend(token);
        if let Some(probe_port) = self.probe_ports.get(&peer) {
            self.liveness.watch(peer, probe_port);
        }
    }

    #[cold]
    pub(super) fn check_peers(&mut self) {
        if self.last_check.elapsed() < CHECK_INTERVAL {
            return;
        }
        self.last_check = Instant::now();
        for (peer, evidence) in self.liveness.check() {
            let reason = match evidence {
                Evidence::ProcessGone => "its process has ended or closed its network".to_owned(),
                Evidence::LinkCut => format!("its host has not answered for {:?}", self.liveness.link_timeout),
            };
            self.suspect(peer, reason).process_gone = evidence == Evidence::ProcessGone;
        }
        for peer in std::mem::take(&mut self.suspects) {
            if self.closed.is_none() && !self.settle(peer) {
                self.suspects.push(peer);
            }
        }
    }

    /// Takes a suspect one step on, and returns whether it is done with.
    fn settle(&mut self, peer: WorldRank) -> bool {
        let loss = self.losses.get_mut(&peer).expect("every suspect has a record");
        loss.checks += 1;
        let (checks, process_gone) = (loss.checks, loss.process_gone);
        if checks < QUIET_CHECKS {
            return false;
        }
        if checks == QUIET_CHECKS {
            self.ping(peer);
            return false;
        }
        let idle = self.peers[peer.0 as usize].in_flight == 0;
        if !idle && checks < MAX_CHECKS {
            return false;
        }
        loss.harmless = idle && process_gone;
        loss.report(peer, &mut self.events);
        let holds_memory = self.slots.transfers.iter().flatten().any(|it| it.peer == peer && it.token.is_some());
        if holds_memory && checks >= CLOSING_CHECKS {
            self.close(peer);
        }
        !holds_memory || self.closed.is_some()
    }

    /// Sends what needs an answer, so that a connection that still stands keeps a transfer in flight.
    fn ping(&mut self, peer: WorldRank) {
        match self.slots.free.last() {
            Some(&slot) if self.peers[peer.0 as usize].address != UNRESOLVED => {
                let status = self.send(slot, peer, Header::PING, &[], true);
                if status == 0 {
                    self.occupy(peer, None, None);
                }
            }
            // Without the ping, an idle connection cannot be told from none.
            _ => self.losses.get_mut(&peer).expect("every suspect has a record").process_gone = false,
        }
    }

    /// Closes the endpoint because of one peer, which loses them all.
    pub(super) fn close(&mut self, culprit: WorldRank) {
        self.shut_down();
        self.liveness.close();
        self.suspects.clear();
        self.unsent_signals.clear();
        self.unposted_receives.clear();
        let collateral = format!("libfabric could cut off world rank {culprit} only by cutting off every rank");
        let others = (0..self.peers.len() as u32).map(WorldRank).filter(|&peer| peer != culprit && peer != self.rank);
        for peer in std::iter::once(culprit).chain(others) {
            match self.losses.get_mut(&peer) {
                Some(loss) => loss.report(peer, &mut self.events),
                None => self.events.push(Event::Lost { peer, reason: collateral.clone() }),
            }
        }
        for slot in 0..TRANSFERS {
            if self.slots.transfers[slot].is_some() {
                let token = self.vacate(slot).token;
                self.events.extend(token.map(Event::Abandoned));
            }
        }
        self.peers.iter_mut().for_each(|peer| peer.usable = false);
        self.closed = Some(collateral);
    }
}
