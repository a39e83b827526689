//! What a rank shows of a channel in its lane's notes, where node mates can read it without the rank's help, and even
//! after its death: its recent calls, the call that it waits in, and why the channel failed.

use super::signature::Signature;
use allhands_transport::network::MAX_CONTROL_BYTES;
use allhands_transport::shm::{CLEARED_NOTE_WORDS, NOTE_WORDS};
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

/// The number of the next call.
const ENTERED: usize = 0;
/// One more than the number of the call whose stall this rank has offered to report.
const CLAIM: usize = 8;
/// One more than the number of the call that this rank last waited long in, and that call's entry.
const PINNED: usize = 9;
/// The length of the cause of failure, and its bytes.
const CAUSE: usize = 16;
const FIRST_ENTRY: usize = 80;

/// How many calls are remembered: a power of two, and more than a sender can run ahead of its receiver.
#[derive(Clone, Copy)]
pub(super) struct Depth(u64);

impl Depth {
    /// A lane in shared memory holds 64 messages, and one of a persistent call 512.
    pub(super) const SHALLOW: Self = Self(1024);
    /// A team's network lane holds up to 4096 messages.
    pub(super) const DEEP: Self = Self(8192);
}

const _: () = assert!(CAUSE + 1 + MAX_CONTROL_BYTES / 8 <= FIRST_ENTRY && FIRST_ENTRY <= CLEARED_NOTE_WORDS);
const _: () = assert!(FIRST_ENTRY + 3 * Depth::DEEP.0 as usize <= NOTE_WORDS);

/// One remembered call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Entry {
    /// The rolling hash with the call in it.
    pub(super) hash: u64,
    pub(super) signature: Signature,
}

/// A view of one rank's notes. Only their owner may write.
#[derive(Clone, Copy)]
pub(super) struct History<'a>(pub(super) &'a [AtomicU64; NOTE_WORDS], pub(super) Depth);

impl History<'_> {
    #[inline(always)]
    fn place(self, number: u64) -> usize {
        // The second mask spares the bounds checks.
        FIRST_ENTRY + 3 * (number & (self.1.0 - 1) & (Depth::DEEP.0 - 1)) as usize
    }

    #[inline(always)]
    fn write(self, place: usize, entry: Entry) {
        // Pairs with the fence in `read`: whoever sees these words overwritten also sees the count that allowed it.
        fence(Release);
        self.0[place].store(entry.hash, Relaxed);
        self.0[place + 1].store(entry.signature.0[0], Relaxed);
        self.0[place + 2].store(entry.signature.0[1], Relaxed);
    }

    fn read(self, place: usize) -> Entry {
        let [hash, head, size] = [0, 1, 2].map(|word| self.0[place + word].load(Relaxed));
        fence(Acquire);
        Entry { hash, signature: Signature([head, size]) }
    }

    /// Records call `number`, counted from zero.
    #[inline(always)]
    pub(super) fn record(self, number: u64, entry: Entry) {
        self.write(self.place(number), entry);
        // Release pairs with the Acquire in `entered`.
        self.0[ENTERED].store(number + 1, Release);
    }

    /// Keeps the call that this rank waits in readable, however many non-blocking calls queue up behind it.
    pub(super) fn pin(self, number: u64, entry: Entry) {
        if self.pinned() != Some(number) {
            self.0[PINNED].store(0, Relaxed);
            self.write(PINNED + 1, entry);
            // Release pairs with the Acquire in `pinned`.
            self.0[PINNED].store(number + 1, Release);
        }
    }

    /// The call that the rank last waited long in.
    pub(super) fn pinned(self) -> Option<u64> {
        self.0[PINNED].load(Acquire).checked_sub(1)
    }

    /// How many calls the rank has entered.
    pub(super) fn entered(self) -> u64 {
        self.0[ENTERED].load(Acquire)
    }

    /// The first of the calls that are remembered without a gap.
    pub(super) fn first_remembered(self) -> u64 {
        self.entered().saturating_sub(self.1.0 - 1)
    }

    /// Call `number`, if the rank has entered it and still remembers it.
    pub(super) fn entry(self, number: u64) -> Option<Entry> {
        let recent = (number < self.entered()).then(|| self.read(self.place(number)));
        let is_pinned = || self.pinned() == Some(number);
        let pinned = || is_pinned().then(|| self.read(PINNED + 1)).filter(|_| is_pinned());
        recent.filter(|_| number >= self.first_remembered()).or_else(pinned)
    }

    /// Offers to report the stall of call `number`.
    pub(super) fn claim(self, number: u64) {
        self.0[CLAIM].store(number + 1, Relaxed);
    }

    /// The last call whose stall the rank offered to report.
    pub(super) fn claimed(self) -> Option<u64> {
        self.0[CLAIM].load(Relaxed).checked_sub(1)
    }

    /// Shows why the channel failed, in at most [`MAX_CONTROL_BYTES`]. It is done once.
    pub(super) fn post_cause(self, bytes: &[u8]) {
        for (word, chunk) in self.0[CAUSE + 1..FIRST_ENTRY].iter().zip(bytes.chunks(8)) {
            word.store(chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), Relaxed);
        }
        // Release pairs with the Acquire in `cause`.
        self.0[CAUSE].store(bytes.len() as u64, Release);
    }

    /// What the rank has [posted](History::post_cause), unchecked.
    pub(super) fn cause(self) -> Option<Vec<u8>> {
        let length = self.0[CAUSE].load(Acquire) as usize;
        let bytes = self.0[CAUSE + 1..FIRST_ENTRY].iter().flat_map(|word| word.load(Relaxed).to_le_bytes());
        (length > 0).then(|| bytes.take(length).collect())
    }
}
