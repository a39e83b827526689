//! Reading completions, and posting what they call for.

use super::library::check;
use super::slots::{Header, SLOT_BYTES, TRANSFERS, Transfer};
use super::state::Ofi;
use crate::Result;
use crate::network::Event;
use allhands_sys::fabric::*;
use std::mem::MaybeUninit;

/// The completions read at once.
const BATCH: usize = 64;

impl Ofi {
    /// One poll of an open endpoint. With nothing amiss it calls the provider once and reads no clock.
    pub(super) fn advance(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let status = self.read_queue(events);
        if !matches!(status, STATUS_AGAIN | STATUS_AVAIL) {
            check("fi_cq_read", status)?;
        }
        if !self.unposted_receives.is_empty() {
            self.post_receives()?;
        }
        if !self.unsent_signals.is_empty() {
            self.send_signals();
        }
        if status != STATUS_AVAIL && status < BATCH as isize && self.has_worries() {
            self.check_peers();
            return self.shortage.clone().map_or(Ok(()), Err);
        }
        Ok(())
    }

    /// Handles one batch of completions, and returns their number or the provider's status.
    #[inline]
    fn read_queue(&mut self, events: &mut Vec<Event>) -> isize {
        let mut entries = [MaybeUninit::uninit(); BATCH];
        let status = self.endpoint.completions(&mut entries);
        if status == STATUS_AVAIL {
            self.complete_failure();
        }
        for entry in &entries[..status.max(0) as usize] {
            // SAFETY: the provider filled this many.
            self.complete(unsafe { entry.assume_init_ref() }, events);
        }
        status
    }

    /// Handles all completions, and keeps their events for the next poll. It ends because it posts no receives and the
    /// layers above give no credits meanwhile. A queue that fails here fails again at that poll.
    #[cold]
    pub(super) fn empty_queue(&mut self) {
        let mut events = Vec::new();
        while matches!(self.read_queue(&mut events), STATUS_AVAIL | 1..) {}
        self.events.append(&mut events);
    }

    pub(super) fn send_signals(&mut self) {
        let mut waiting = std::mem::take(&mut self.unsent_signals);
        waiting.retain(|&slot| {
            let Some(Transfer { peer, signal: Some(signal), .. }) = self.slots.transfers[slot] else {
                unreachable!("the slot waits to send its signal")
            };
            let is_usable = self.peers[peer.0 as usize].usable;
            let status = is_usable.then(|| self.send(slot, peer, Header::SIGNAL, [&signal.to_ne_bytes(), &[]], false));
            if status == Some(STATUS_AGAIN) {
                return true;
            }
            // The slot that is freed last is the one taken next.
            self.vacate(slot);
            status.inspect(|&status| _ = self.posted(status, Transfer::to(peer)));
            false
        });
        self.unsent_signals = waiting;
    }

    pub(super) fn post_receives(&mut self) -> Result<()> {
        while let Some(&slot) = self.unposted_receives.last() {
            // SAFETY: a closed endpoint has no receives to post, and the slots outlive an open one.
            match unsafe { self.endpoint.receive(self.slots.span(slot, SLOT_BYTES), self.slots.context(slot)) } {
                STATUS_AGAIN => break,
                status => check("fi_recv", status)?,
            }
            self.unposted_receives.pop();
        }
        Ok(())
    }

    fn complete(&mut self, entry: &fi_cq_data_entry, events: &mut Vec<Event>) {
        let slot = self.slots.find(entry.op_context);
        if entry.flags & FLAG_REMOTE_WRITE != 0 {
            if entry.flags & FLAG_REMOTE_CQ_DATA != 0 {
                events.push(Event::Signal(entry.data as u32));
            }
            self.unposted_receives.extend(slot.filter(|&slot| self.habits.signals_use_receives && slot >= TRANSFERS));
            return;
        }
        let Some(slot) = slot else { return };
        match self.slots.transfers.get_mut(slot) {
            Some(Some(Transfer { token, signal: Some(_), .. })) => {
                events.extend(token.take().map(Event::Done));
                self.unsent_signals.push(slot);
            }
            Some(_) => {
                let Transfer { peer, token, .. } = self.vacate(slot);
                self.peers[peer.0 as usize].is_connected = true;
                events.extend(token.map(Event::Done));
            }
            None => {
                events.extend(self.open_message(slot, entry.len));
                self.unposted_receives.push(slot);
            }
        }
    }

    #[cold]
    fn complete_failure(&mut self) {
        let Some(entry) = self.endpoint.failure() else { return };
        match self.slots.find(entry.op_context) {
            Some(slot) if slot < TRANSFERS => {
                let transfer = self.vacate(slot);
                self.transfer_failed(transfer, entry.err as isize);
            }
            // What failed on its way in names no sender. A probe will.
            slot => self.unposted_receives.extend(slot),
        }
    }
}
