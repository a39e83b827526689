//! Closing the endpoint: at the end of the job, or as the last way to stop a transfer.

use super::slots::{TRANSFERS, Transfer};
use super::state::Ofi;
use crate::WorldRank;
use crate::network::Event;
use allhands_sys::fabric::{FLAG_TRANSMIT_COMPLETE, MEMORY_ENDPOINT};
use std::time::{Duration, Instant};

/// How long closing waits for transfers that a NIC has yet to finish, since it drops them.
const LINGER: Duration = Duration::from_secs(1);

impl Ofi {
    /// Polls until no awaited transfer is in flight, and says whether that came about in time.
    pub(super) fn finish(&mut self, patience: Duration, is_awaited: impl Fn(&Transfer) -> bool) -> bool {
        let start = Instant::now();
        while self.slots.transfers.iter().flatten().any(&is_awaited) {
            if start.elapsed() >= patience {
                return false;
            }
            self.empty_queue();
            self.send_signals();
            std::thread::yield_now();
        }
        true
    }

    /// Stops all traffic.
    fn shut_down(&mut self) {
        if self.habits.sent == FLAG_TRANSMIT_COMPLETE {
            let hopeless: Vec<WorldRank> = self.losses.keys().copied().collect();
            self.finish(LINGER, |transfer| !hopeless.contains(&transfer.peer));
        }
        self.doors.iter_mut().flat_map(|doors| &mut doors.own).for_each(|(_, door)| door.endpoint.close());
        // An endpoint refuses to close while regions are bound to it. Other regions may be in use until it has.
        if self.regions.has_mode(MEMORY_ENDPOINT) {
            self.regions.close_all();
        }
        self.endpoint.port.close();
        self.regions.close_all();
    }

    /// Closes the endpoint because of one peer, which loses them all.
    pub(super) fn close(&mut self, culprit: WorldRank) {
        self.shut_down();
        self.liveness.close();
        self.suspects.clear();
        self.unsent_signals.clear();
        self.unsent_closings.clear();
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
        self.drop_doubts();
        self.peers.iter_mut().for_each(|peer| peer.usable = false);
        self.closed = Some(collateral);
    }
}

impl Drop for Ofi {
    fn drop(&mut self) {
        self.shut_down();
    }
}
