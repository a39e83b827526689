//! What a rank shows of a channel in its lane's notes, where node mates can read it without the rank's help, and even
//! after its death: its recent calls, the call that it waits in, why the channel failed, and how long its calls took.

use crate::signature::Signature;
use allhands_transport::network::MAX_CONTROL_BYTES;
use allhands_transport::shm::words::Atomics;
use allhands_transport::shm::{CLEARED_NOTE_WORDS, NOTE_WORDS};
use serde::{Deserialize, Serialize};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The number of the next call.
const ENTERED: usize = 0;
/// One more than the number of the call whose stall this rank has offered to report.
const CLAIM: usize = 1;
/// One more than the number of the call that this rank last waited long in, and that call's entry.
const PINNED: usize = 2;
/// The length of the cause of failure, and its bytes.
const CAUSE: usize = 6;
/// For some of the last long calls: the hash, the start and the end.
const TIMES: usize = 80;
const TIMED_CALLS: u64 = 4;
const FIRST_ENTRY: usize = TIMES + 4 * TIMED_CALLS as usize;
/// How many calls are remembered: a power of two, and more than a sender can run ahead of a node mate.
const DEPTH: u64 = 256;

const _: () = assert!(CAUSE < CLEARED_NOTE_WORDS && CAUSE + 1 + MAX_CONTROL_BYTES / 8 <= TIMES);
const _: () = assert!(FIRST_ENTRY + 3 * DEPTH as usize <= NOTE_WORDS);

/// One remembered call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The rolling hash with the call in it.
    pub(crate) hash: u64,
    pub(crate) signature: Signature,
}

/// A view of one rank's notes. Only their owner may write.
pub(crate) struct Notes<'a, Memory = [AtomicU64; NOTE_WORDS]>(pub(crate) &'a Memory);

impl<Memory> Clone for Notes<'_, Memory> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Memory> Copy for Notes<'_, Memory> {}

impl<Memory: Atomics> Notes<'_, Memory> {
    #[inline(always)]
    fn entry_at(number: u64) -> usize {
        FIRST_ENTRY + 3 * (number % DEPTH) as usize
    }

    #[inline(always)]
    fn write(self, at: usize, entry: Entry) {
        // Pairs with the fence in `read`: whoever sees these words overwritten also sees the count that allowed it.
        self.0.fence(Release);
        self.0.store(8 * at, entry.hash, Relaxed);
        self.0.store(8 * (at + 1), entry.signature.head, Relaxed);
        self.0.store(8 * (at + 2), entry.signature.size, Relaxed);
    }

    fn read(self, at: usize) -> Entry {
        let [hash, head, size] = [0, 1, 2].map(|word| self.0.load(8 * (at + word), Relaxed));
        self.0.fence(Acquire);
        Entry { hash, signature: Signature { head, size } }
    }

    /// Records call `number`, counted from zero.
    #[inline(always)]
    pub(crate) fn record(self, number: u64, entry: Entry) {
        self.write(Self::entry_at(number), entry);
        // Release pairs with the Acquire in `entered`.
        self.0.store(8 * ENTERED, number + 1, Release);
    }

    /// Keeps the call that this rank waits in readable, however many non-blocking calls queue up behind it.
    pub(crate) fn pin(self, number: u64, entry: Entry) {
        if self.pinned() != Some(number) {
            self.0.store(8 * PINNED, 0, Relaxed);
            self.write(PINNED + 1, entry);
            // Release pairs with the Acquire in `pinned`.
            self.0.store(8 * PINNED, number + 1, Release);
        }
    }

    /// The call that the rank last waited long in.
    pub(crate) fn pinned(self) -> Option<u64> {
        self.0.load(8 * PINNED, Acquire).checked_sub(1)
    }

    /// How many calls the rank has entered.
    pub(crate) fn entered(self) -> u64 {
        self.0.load(8 * ENTERED, Acquire)
    }

    /// The first of the calls that are remembered without a gap.
    pub(crate) fn first_remembered(self) -> u64 {
        self.entered().saturating_sub(DEPTH - 1)
    }

    /// Call `number`, if the rank has entered it and still remembers it.
    pub(crate) fn entry(self, number: u64) -> Option<Entry> {
        let recent = (number < self.entered()).then(|| self.read(Self::entry_at(number)));
        let is_pinned = || self.pinned() == Some(number);
        let pinned = || is_pinned().then(|| self.read(PINNED + 1)).filter(|_| is_pinned());
        recent.filter(|_| number >= self.first_remembered()).or_else(pinned)
    }

    /// Offers to report the stall of call `number`.
    pub(crate) fn claim(self, number: u64) {
        self.0.store(8 * CLAIM, number + 1, Relaxed);
    }

    /// The last call whose stall the rank offered to report.
    pub(crate) fn claimed(self) -> Option<u64> {
        self.0.load(8 * CLAIM, Relaxed).checked_sub(1)
    }

    /// Shows why the channel failed, in at most [`MAX_CONTROL_BYTES`]. It is done once.
    pub(crate) fn post_cause(self, bytes: &[u8]) {
        for (word, chunk) in (CAUSE + 1..TIMES).zip(bytes.chunks(8)) {
            self.0.store(8 * word, chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), Relaxed);
        }
        // Release pairs with the Acquire in `cause`.
        self.0.store(8 * CAUSE, bytes.len() as u64, Release);
    }

    /// What the rank has [posted](Notes::post_cause), unchecked.
    pub(crate) fn cause(self) -> Option<Vec<u8>> {
        let length = self.0.load(8 * CAUSE, Acquire) as usize;
        let bytes = (CAUSE + 1..TIMES).flat_map(|word| self.0.load(8 * word, Relaxed).to_le_bytes());
        (length > 0).then(|| bytes.take(length).collect())
    }

    fn times_at(hash: u64) -> usize {
        TIMES + 4 * (hash % TIMED_CALLS) as usize
    }

    /// Shows when the call with this hash started and ended.
    pub(crate) fn post_times(self, hash: u64, [start, end]: [u64; 2]) {
        let at = Self::times_at(hash);
        self.0.store(8 * (at + 1), start, Relaxed);
        self.0.store(8 * (at + 2), end, Relaxed);
        // Release pairs with the Acquire in `times`.
        self.0.store(8 * at, hash, Release);
    }

    /// What the rank has [posted](Notes::post_times). They are only advice, and may be a later call's.
    pub(crate) fn times(self, hash: u64) -> Option<[u64; 2]> {
        let at = Self::times_at(hash);
        (self.0.load(8 * at, Acquire) == hash).then(|| [1, 2].map(|word| self.0.load(8 * (at + word), Relaxed)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Memory, check, race};

    fn entry(number: u64) -> Entry {
        Entry { hash: number + 1, signature: Signature { head: number + 1, size: number + 1 } }
    }

    fn memory(words: impl Iterator<Item = usize>) -> Memory {
        Memory::new(words.chain(0..=CAUSE + 1).map(|word| 8 * word))
    }

    /// Whoever asks for call 0 gets all of it or nothing.
    fn read_first(memory: Memory) {
        assert!(Notes(&memory).entry(0).is_none_or(|found| found == entry(0)));
    }

    #[test]
    fn no_call_is_read_torn_while_it_is_written_or_overwritten() {
        let recent = || {
            let record = |it: Memory| [0, DEPTH - 1, DEPTH].into_iter().for_each(|at| Notes(&it).record(at, entry(at)));
            let last = FIRST_ENTRY + 3 * (DEPTH as usize - 1);
            race(memory((FIRST_ENTRY..FIRST_ENTRY + 3).chain(last..last + 3)), record, read_first);
        };
        let pinned = || race(memory(0..0), |it| (0..2).for_each(|at| Notes(&it).pin(at, entry(at))), read_first);
        check(6, &[recent, pinned]);
    }

    #[test]
    fn a_cause_and_the_times_are_read_whole() {
        let cause = || {
            let read = |it: Memory| assert!(Notes(&it).cause().is_none_or(|cause| cause == b"cause"));
            race(memory(0..0), |it| Notes(&it).post_cause(b"cause"), read);
        };
        let times = || {
            let read = |it: Memory| assert!(Notes(&it).times(TIMED_CALLS).is_none_or(|times| times == [5, 6]));
            race(memory(TIMES..TIMES + 3), |it| Notes(&it).post_times(TIMED_CALLS, [5, 6]), read);
        };
        check(4, &[cause, times]);
    }
}
