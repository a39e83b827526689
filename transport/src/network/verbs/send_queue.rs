//! The books of one connection's send queue: what fits, what to signal, and what a completion releases. Pure.

use super::bounds::{CALLER_BUDGET, SEND_DEPTH, SIGNAL_INTERVAL, UNSIGNALLED_BUDGET, UPKEEP_BUDGET};
use crate::network::Token;

/// What a request keeps until it is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Held {
    Nothing,
    Token(Token),
    /// The token of a put that is over only once it has been [read back](super::delivery).
    Undelivered(Token),
    ReadBack,
    ControlBuffer(u8),
}

/// The counts wrap. `outstanding`, in the methods, is the sum of [`SendQueue::len`] over all connections.
pub(super) struct SendQueue {
    posted: u32,
    /// What `posted` was after the last signalled request.
    signalled: u32,
    retired: u32,
    held: [Held; SEND_DEPTH as usize],
}

impl SendQueue {
    pub(super) fn new() -> Self {
        Self { posted: 0, signalled: 0, retired: 0, held: [Held::Nothing; SEND_DEPTH as usize] }
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.posted.wrapping_sub(self.retired)
    }

    /// The last slot is kept for a signalled request that closes a run of unsignalled ones.
    #[inline]
    pub(super) fn admits_caller(&self, requests: u32, outstanding: u32) -> bool {
        self.len() + requests < SEND_DEPTH && outstanding + requests <= CALLER_BUDGET
    }

    /// Whether the transport may add a signalled request of its own. It always may where the last is unsignalled.
    pub(super) fn admits_upkeep(&self, outstanding: u32) -> bool {
        self.ends_unsignalled() || (self.len() < SEND_DEPTH && outstanding < UPKEEP_BUDGET)
    }

    pub(super) fn ends_unsignalled(&self) -> bool {
        self.signalled != self.posted
    }

    /// Whether a completion is due, be it a success or the news of the peer's death.
    pub(super) fn awaits_completion(&self) -> bool {
        self.signalled != self.retired
    }

    /// Enters an admitted request, and returns its sequence number and whether to signal it.
    #[inline]
    pub(super) fn push(&mut self, held: Held, urgent: bool, outstanding: u32) -> (u32, bool) {
        self.held[(self.posted % SEND_DEPTH) as usize] = held;
        self.posted = self.posted.wrapping_add(1);
        let run = self.posted.wrapping_sub(self.signalled);
        let signal = urgent || run >= SIGNAL_INTERVAL || outstanding >= UNSIGNALLED_BUDGET;
        if signal {
            self.signalled = self.posted;
        }
        (self.posted, signal)
    }

    /// Notes that the last request is signalled after all.
    pub(super) fn signal_last(&mut self) {
        self.signalled = self.posted;
    }

    /// Releases the requests up to the one numbered `sequence`, and returns how many they were.
    #[inline]
    pub(super) fn retire(&mut self, sequence: u32, mut release: impl FnMut(Held)) -> u32 {
        let count = sequence.wrapping_sub(self.retired);
        assert!(count <= self.len(), "a completion for a request that is not outstanding");
        (0..count).for_each(|step| release(self.held[(self.retired.wrapping_add(step) % SEND_DEPTH) as usize]));
        self.retired = sequence;
        count
    }

    pub(super) fn retire_all(&mut self, release: impl FnMut(Held)) -> u32 {
        self.signalled = self.posted;
        self.retire(self.posted, release)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::VecDeque;

    /// Many connections, whose counts are about to wrap, with a NIC that completes in fits and starts.
    #[test]
    fn no_queue_overruns_and_every_token_returns_in_order() {
        for (seed, connections) in [1, 3, 60, 2000].into_iter().enumerate() {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            let start = u32::MAX - 40;
            let fresh = || SendQueue { posted: start, signalled: start, retired: start, ..SendQueue::new() };
            let mut queues: Vec<_> = (0..connections).map(|_| (fresh(), VecDeque::new(), 0, 0)).collect();
            let (mut outstanding, mut refused) = (0, 0);
            for step in 0..400_000 {
                let (queue, due, issued, returned) = &mut queues[random.usize(..connections)];
                let nic_is_running = step / 50_000 % 2 == 1;
                let (held, urgent) = match random.u8(..20) {
                    0..10 if nic_is_running => {
                        if let Some(sequence) = due.pop_front() {
                            outstanding -= queue.retire(sequence, |held| {
                                if let Held::Token(token) = held {
                                    assert_eq!(token, Token(*returned));
                                    *returned += 1;
                                }
                            });
                        }
                        continue;
                    }
                    10 if queue.admits_upkeep(outstanding) => (Held::Nothing, true),
                    _ if queue.admits_caller(1, outstanding) => {
                        *issued += 1;
                        (Held::Token(Token(*issued - 1)), false)
                    }
                    _ => {
                        refused += 1;
                        assert!(outstanding >= CALLER_BUDGET || !due.is_empty(), "a full queue would never drain");
                        continue;
                    }
                };
                let (sequence, signal) = queue.push(held, urgent, outstanding);
                due.extend(signal.then_some(sequence));
                outstanding += 1;
                assert!(queue.len() <= SEND_DEPTH && outstanding <= UPKEEP_BUDGET + UNSIGNALLED_BUDGET);
            }
            assert!(refused > 0 && queues.iter().any(|(.., returned)| *returned > 0));
        }
    }
}
