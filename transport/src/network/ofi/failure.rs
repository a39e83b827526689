//! From the first evidence against a peer to the report that it is lost.
//!
//! The report waits: what the peer sent before it ended must come out first. Transfers that the provider never fails
//! keep their slots, and their tokens return when their memory is taken back.

use super::library::describe;
use super::loss::Loss;
use super::slots::{Header, TRANSFERS, Transfer};
use super::state::Ofi;
use crate::network::liveness::Evidence;
use crate::network::{Event, Token};
use crate::{Error, WorldRank, descriptors};
use std::time::{Duration, Instant};

/// The time between looks at the liveness sockets.
const CHECK_INTERVAL: Duration = Duration::from_millis(5);

/// The looks, each after a poll that left nothing behind, for which a suspect's last messages may still come in.
const QUIET_CHECKS: u32 = 10;

/// The looks after which the provider is not expected to fail a suspect's transfers by itself.
const MAX_CHECKS: u32 = 100;

/// The most slots that transfers to lost peers may keep. Beyond it the endpoint closes, or else all calls would stall.
const MAX_STRANDED: usize = TRANSFERS - 32;

impl Ofi {
    pub(super) fn is_lost(&self, peer: WorldRank) -> bool {
        self.losses.get(&peer).is_some_and(|loss| loss.reported)
    }

    /// The error of an operation on a peer that is reported lost.
    pub(super) fn loss(&self, peer: WorldRank) -> Option<Error> {
        let own = self.losses.get(&peer).filter(|loss| loss.reported).map(|loss| &loss.reason);
        own.or(self.closed.as_ref()).map(|reason| Error::Lost { peer, reason: reason.clone() })
    }

    pub(super) fn suspect(&mut self, peer: WorldRank, reason: String) -> &mut Loss {
        self.peers[peer.0 as usize].usable = false;
        self.losses.entry(peer).or_insert_with(|| {
            self.suspects.push(peer);
            Loss { reason, ..Loss::default() }
        })
    }

    /// Starts to ask whether a contact lives.
    pub(super) fn watch(&mut self, peer: WorldRank) {
        self.liveness.watch(peer, &self.contacts[&peer].probe_port);
    }

    /// Whether this rank is out of descriptors, in which case no peer is to blame and polling fails from now on.
    pub(super) fn is_short(&mut self) -> bool {
        self.shortage = self.shortage.take().or_else(descriptors::shortage);
        self.shortage.is_some()
    }

    #[cold]
    pub(super) fn transfer_failed(&mut self, transfer: Transfer, status: isize) {
        // A connection that exists needs no descriptor, so its failure is the peer's even on a rank that has none left.
        let needs_socket =
            !self.peers[transfer.peer.0 as usize].is_connected || transfer.door.is_some() || transfer.far_door != 0;
        match transfer.door {
            Some(door) if self.doors().own[door.into()].endpoint.0.is_null() => {
                self.abandon(transfer.peer, transfer.token);
            }
            _ if needs_socket && self.is_short() => self.abandon(transfer.peer, transfer.token),
            _ if transfer.far_door != 0 => self.doubt(transfer, status),
            _ => self.blame(transfer.peer, transfer.token, status),
        }
    }

    /// A failed transfer breaks the promise that each arrives once, whether or not the peer lives.
    pub(super) fn blame(&mut self, peer: WorldRank, token: Option<Token>, status: isize) {
        let is_first = !self.losses.contains_key(&peer);
        let loss = self.suspect(peer, format!("a transfer to it failed: {}", describe(status)));
        loss.may_live |= is_first;
        if !loss.reported {
            self.watch(peer);
        }
        self.abandon(peer, token);
    }

    /// Returns the token of a transfer that did not arrive: after the report, if one is coming.
    pub(super) fn abandon(&mut self, peer: WorldRank, token: Option<Token>) {
        match self.losses.get_mut(&peer).filter(|loss| !loss.reported) {
            Some(loss) => loss.abandoned.extend(token),
            None => self.events.extend(token.map(Event::Abandoned)),
        }
    }

    /// Whether [`Self::check_peers`] has anything to do.
    #[inline]
    pub(super) fn has_worries(&self) -> bool {
        self.liveness.is_watching()
            || !self.suspects.is_empty()
            || self.shortage.is_some()
            || !self.doubts.is_empty()
            || !self.unsent_closings.is_empty()
    }

    /// Polls until a peer is reported lost, or has had `patience` to be.
    pub(super) fn await_loss(&mut self, peer: WorldRank, patience: Duration) {
        let start = Instant::now();
        while !self.is_lost(peer) && self.closed.is_none() && start.elapsed() < patience {
            self.empty_queue();
            self.check_peers();
            std::thread::sleep(CHECK_INTERVAL / 5);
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
            let loss = self.suspect(peer, reason);
            (loss.process_gone, loss.out_of_reach) = (evidence == Evidence::ProcessGone, evidence == Evidence::LinkCut);
            loss.may_live = false;
        }
        self.send_closings();
        self.settle_doubts();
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
        if (!idle || loss.may_live) && checks < MAX_CHECKS {
            // A process that is ending closes its connections one after the other, so it is asked again.
            if loss.may_live {
                self.watch(peer);
            }
            return false;
        }
        loss.harmless = idle && process_gone;
        self.close_doors_to(peer);
        self.losses.get_mut(&peer).expect("every suspect has a record").report(peer, &mut self.events);
        if self.slots.transfers.iter().flatten().filter(|it| self.is_lost(it.peer)).count() > MAX_STRANDED {
            self.close(peer);
        }
        true
    }

    /// Sends what needs an answer, so that a connection that still stands keeps a transfer in flight.
    fn ping(&mut self, peer: WorldRank) {
        match self.slots.free.last() {
            Some(&slot) if self.contacts.contains_key(&peer) => {
                if self.send(slot, peer, Header::PING, [&[]; 2], true) == 0 {
                    self.occupy(Transfer::to(peer));
                }
            }
            // Without the ping, an idle connection cannot be told from none.
            _ => self.losses.get_mut(&peer).expect("every suspect has a record").process_gone = false,
        }
    }
}
