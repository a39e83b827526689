//! Taking a caller's memory back, and what a rank does when a peer has.

use super::doors::{End, Far, far_name};
use super::loss::Doubt;
use super::slots::{Header, TRANSFERS, Transfer};
use super::state::Ofi;
use crate::WorldRank;
use crate::network::{Event, Loan};
use std::time::{Duration, Instant};

/// How long a rank waits for a way to get memory back without closing its endpoint.
pub(super) const PATIENCE: Duration = Duration::from_millis(500);

impl Ofi {
    /// The door for a loan. A peer under suspicion gets none, since its doors are about to close.
    pub(super) fn door_for(&mut self, loan: Loan, end: End) -> Option<usize> {
        let is_sound = self.closed.is_none() && !self.losses.contains_key(&loan.peer);
        self.doors.as_mut().filter(|_| is_sound)?.assign(&self.endpoint, loan, end)
    }

    /// Says whether the loan could be ended without cutting its peer off.
    pub(super) fn recall(&mut self, loan: Loan, has_target: bool) -> bool {
        let Some(doors) = &self.doors else {
            // Nothing but closing takes away a peer's right to write, but a NIC soon ends its own transfers.
            return !has_target && self.finish(PATIENCE, |it| it.peer == loan.peer && it.token.is_some());
        };
        let [source, target] = [End::Source, End::Target].map(|end| doors.of(loan, end));
        self.unsent_closings.extend(target.map(|index| (loan.peer, doors.own[index].port)));
        self.send_closings();
        source.into_iter().chain(target).for_each(|index| self.close_door(index));
        true
    }

    pub(super) fn close_doors_to(&mut self, peer: WorldRank) {
        while let Some(index) = self.doors.as_ref().and_then(|doors| doors.find(|door| door.peer == peer)) {
            self.close_door(index);
        }
    }

    fn close_door(&mut self, index: usize) {
        self.doors().close(index);
        // The queue may still name the door's slots, so it is emptied before they serve again.
        self.empty_queue();
        for slot in 0..TRANSFERS {
            if self.slots.transfers[slot].is_some_and(|transfer| transfer.door == Some(index as u16)) {
                let Transfer { peer, token, .. } = self.vacate(slot);
                self.abandon(peer, token);
            }
        }
        self.unsent_signals.retain(|&slot| self.slots.transfers[slot].is_some());
        self.doors().own.remove(index);
    }

    /// Tells peers which doors have closed, as far as there is room to.
    pub(super) fn send_closings(&mut self) {
        for (peer, port) in std::mem::take(&mut self.unsent_closings) {
            let Ok(admitted) = self.admit(peer) else { continue };
            let status = admitted.map(|slot| self.send(slot, peer, Header::CLOSED, [&port.to_ne_bytes(), &[]], false));
            if !status.is_some_and(|status| self.posted(status, Transfer::to(peer))) {
                self.unsent_closings.push((peer, port));
            }
        }
    }

    /// What is known of a usable peer's door.
    pub(super) fn far_door(&mut self, peer: WorldRank, port: u16) -> Far {
        let doors = self.doors.as_mut().expect("only then do targets name a door");
        *doors.far.entry((peer, port)).or_insert_with(|| {
            let name = far_name(&self.contacts[&peer].name, port);
            Far::Open(name.and_then(|name| self.endpoint.insert(&name)).expect("it is like the peer's own name"))
        })
    }

    /// Takes the failure of a transfer to a peer's door.
    pub(super) fn doubt(&mut self, Transfer { peer, far_door: port, token, .. }: Transfer, status: isize) {
        let far = self.doors().far.get_mut(&(peer, port)).expect("the transfer looked it up");
        if matches!(far, Far::Closed) {
            return self.abandon(peer, token);
        }
        *far = Far::InDoubt;
        self.doubts.push(Doubt { peer, port, token, status, since: Instant::now() });
        self.watch(peer);
    }

    pub(super) fn hear_of_closing(&mut self, peer: WorldRank, port: u16) {
        let Some(doors) = &mut self.doors else { return };
        doors.far.insert((peer, port), Far::Closed);
        let explained: Vec<_> = self.doubts.extract_if(.., |doubt| (doubt.peer, doubt.port) == (peer, port)).collect();
        explained.into_iter().for_each(|doubt| self.abandon(peer, doubt.token));
    }

    /// Counts a failure against its peer once no explanation is to be expected.
    pub(super) fn settle_doubts(&mut self) {
        let is_due = |doubt: &mut Doubt| {
            self.losses.contains_key(&doubt.peer) || doubt.since.elapsed() >= self.liveness.link_timeout
        };
        for Doubt { peer, token, status, .. } in self.doubts.extract_if(.., is_due).collect::<Vec<_>>() {
            self.blame(peer, token, status);
        }
    }

    /// Returns the tokens that wait for an explanation, because the endpoint has closed.
    pub(super) fn drop_doubts(&mut self) {
        self.events.extend(self.doubts.drain(..).filter_map(|doubt| doubt.token).map(Event::Abandoned));
    }
}
