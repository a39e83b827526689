//! Advancing the calls that wait in queues.
//!
//! One turn serves the channel that was last asked about and a few of the others, which take turns. So a wait or a test
//! costs the same however many calls are open, and yet every open call advances while a rank waits for any.

use super::{CallId, ChannelId, Engine};
use crate::Result;
use crate::executor::Patience;
use allhands_transport::link::Link;

/// How many channels that nobody has asked about get their turn in one call of [`Engine::progress`].
const CHANNELS_PER_TURN: usize = 8;

impl Engine {
    /// How a call ended, if it has. If it has not, its channel goes first in the next [`Engine::progress`].
    #[inline(always)]
    pub fn outcome(&mut self, id: ChannelId, call: CallId) -> Option<Result<()>> {
        let outcome = self.channels[id.0].outcome(call.0);
        if outcome.is_none() {
            self.awaited = Some(id.0);
        }
        outcome
    }

    /// Advances some channels, and says whether anything moved. The one that is awaited, or is the only one with work,
    /// is polled up to `spins` times.
    #[inline]
    pub fn progress(&mut self, spins: u32) -> bool {
        let mut moved = self.devices.link.is_some() && self.poll_network();
        if self.recovery_has_work() {
            moved |= self.attend_to_recovery();
        }
        moved |= self.poll_messages(spins);
        let spins = if self.awaits_records() { 0 } else { spins };
        let awaited =
            self.awaited.take().filter(|&index| self.channels.get(index).is_some_and(|it| it.listed_at.is_some()));
        let first = awaited.or(self.listed.first().copied().filter(|_| self.listed.len() == 1));
        let others = (self.listed.len() - usize::from(first.is_some())).min(CHANNELS_PER_TURN);
        if let Some(index) = first {
            moved |= self.advance(index, if others == 0 { spins } else { spins / CHANNELS_PER_TURN as u32 });
        }
        for _ in 0..others {
            // From the end, since a channel that is done is replaced by the last.
            let previous = |at: usize| at.min(self.listed.len()).checked_sub(1).or(self.listed.len().checked_sub(1));
            let next =
                previous(self.turn).and_then(|at| if Some(self.listed[at]) == first { previous(at) } else { Some(at) });
            let Some(at) = next else { break };
            self.turn = at;
            moved |= self.advance(self.listed[at], 0);
        }
        self.fruitless = if moved { 0 } else { self.fruitless + CHANNELS_PER_TURN };
        if moved && let Some(Err(error)) = self.devices.link.as_mut().map(Link::drain) {
            self.fail_all(&error.into());
        }
        moved
    }

    /// Whether every channel has had a turn in vain since something moved, or since this last said so.
    #[inline]
    pub(crate) fn has_tried_all(&mut self) -> bool {
        let has_tried_all = self.fruitless >= self.listed.len();
        self.fruitless *= usize::from(!has_tried_all);
        has_tried_all
    }

    /// Advances a channel that is listed, and says whether it moved.
    fn advance(&mut self, index: usize, spins: u32) -> bool {
        self.turns_taken += 1;
        let channel = &mut self.channels[index];
        let before = (channel.executor.pieces, channel.queue.len());
        let outcome = channel.advance(&mut self.devices, &mut self.tables, Patience { spins, looks_ahead: true });
        let moved = (channel.executor.pieces, channel.queue.len()) != before;
        if let Err(error) = outcome {
            self.fail(index, error);
        }
        if self.recorder.is_some() {
            self.record_progress(index);
        }
        let is_done = self.channels[index].queue.is_empty();
        if is_done {
            self.unlist(index);
            self.remove_if_over(index);
        }
        moved || is_done
    }

    /// Puts a channel on the list of those with work, unless it is there.
    #[inline]
    pub(super) fn list(&mut self, index: usize) {
        self.channels[index].listed_at.get_or_insert_with(|| {
            self.listed.push(index);
            self.listed.len() - 1
        });
    }

    fn unlist(&mut self, index: usize) {
        let at = self.channels[index].listed_at.take().expect("the channel is listed");
        self.listed.swap_remove(at);
        if let Some(&moved) = self.listed.get(at) {
            self.channels[moved].listed_at = Some(at);
        }
    }

    #[inline(never)]
    fn poll_network(&mut self) -> bool {
        let link = self.devices.link();
        match link.poll() {
            Ok(happened) => {
                if !link.is_quiet() {
                    link.take_others().into_iter().for_each(|event| self.hear(event));
                }
                self.windows.advance(self.devices.link());
                happened
            }
            // Every later poll fails too. If that counted as moving, no wait would ever reach the watch and its clock.
            Err(error) => {
                self.fail_all(&error.into());
                false
            }
        }
    }

    /// Whether no call is unfinished.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.listed.is_empty() && !self.holds_buffers() && self.messages.open == 0
    }
}
