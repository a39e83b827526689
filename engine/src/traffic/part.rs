//! One rank's part of a window, as its node sees it, and the atomic operations on its words.

use allhands_transport::node::Mapping;
use allhands_transport::shm::APART_BYTES;
use allhands_transport::shm::ring::Words;
use allhands_transport::shm::words::Atomics;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{self, Acquire, Release, SeqCst};

/// An operation on an aligned 64-bit word, which yields the word's old value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Atomic {
    /// Adds, wrapping.
    Add(u64),
    /// Stores.
    Swap(u64),
    /// Stores `new` if the word holds `expected`.
    CompareSwap {
        /// The value that the word must hold.
        expected: u64,
        /// Its replacement.
        new: u64,
    },
}

impl Atomic {
    pub(crate) fn apply(self, word: &AtomicU64) -> u64 {
        match self {
            Self::Add(value) => word.fetch_add(value, SeqCst),
            Self::Swap(value) => word.swap(value, SeqCst),
            Self::CompareSwap { expected, new } => {
                word.compare_exchange(expected, new, SeqCst, SeqCst).unwrap_or_else(|old| old)
            }
        }
    }
}

/// A mapped part: its data, and then its [`Flags`]. The network's key covers only the data.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) mapping: Arc<Mapping>,
    pub(crate) bytes: usize,
}

impl Part {
    /// Saturates, so that an absurd length is refused by the allocator.
    pub(crate) fn footprint(bytes: usize, mates: usize) -> usize {
        (bytes.div_ceil(APART_BYTES) + 1 + mates).saturating_mul(APART_BYTES)
    }

    pub(crate) fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset + 8 <= self.mapping.bytes());
        // SAFETY: the word is aligned, and mapped for as long as `self` lives.
        unsafe { AtomicU64::from_ptr(self.mapping.start().add(offset).cast()) }
    }

    #[inline]
    pub(crate) fn flags(&self) -> Flags<'_, Self> {
        Flags { memory: self, start: self.bytes.next_multiple_of(APART_BYTES) }
    }
}

impl Words for Part {
    #[inline]
    fn load(&self, offset: usize, order: Ordering) -> u64 {
        self.word(offset).load(order)
    }

    #[inline]
    fn store(&self, offset: usize, value: u64, order: Ordering) {
        self.word(offset).store(value, order);
    }
}

impl Atomics for Part {
    #[inline]
    fn add(&self, offset: usize, value: u64, order: Ordering) {
        self.word(offset).fetch_add(value, order);
    }
}

/// A word that says whether a part's owner has freed the window, and one for each node mate's count of signals to it.
pub(crate) struct Flags<'a, Memory> {
    memory: &'a Memory,
    start: usize,
}

impl<Memory: Atomics> Flags<'_, Memory> {
    #[inline]
    fn signals_at(&self, mate: usize) -> usize {
        self.start + (1 + mate) * APART_BYTES
    }

    /// Signals the owner on behalf of `mate`, who has written what it wants seen.
    #[inline]
    pub(crate) fn signal(&self, mate: usize) {
        // Release pairs with the Acquire in `signals_from`.
        self.memory.add(self.signals_at(mate), 1, Release);
    }

    /// How many signals `mate` has sent.
    #[inline]
    pub(crate) fn signals_from(&self, mate: usize) -> u64 {
        self.memory.load(self.signals_at(mate), Acquire)
    }

    /// Says that the owner sends no more signals.
    pub(crate) fn mark_freed(&self) {
        // Release pairs with the Acquire in `is_freed`, so that the last signal is seen first.
        self.memory.store(self.start, 1, Release);
    }

    pub(crate) fn is_freed(&self) -> bool {
        self.memory.load(self.start, Acquire) != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Memory, check, race};

    /// The signaller's part, and its target's.
    fn parts() -> [Memory; 2] {
        [(); 2].map(|()| Memory::new([0, APART_BYTES]))
    }

    fn flags(memory: &Memory) -> Flags<'_, Memory> {
        Flags { memory, start: 0 }
    }

    #[test]
    fn a_signal_follows_its_data_and_a_freed_window_its_last_signal() {
        let model = || {
            let signaller = |[own, target]: [Memory; 2]| {
                target.write(1);
                flags(&target).signal(0);
                flags(&own).mark_freed();
            };
            race(parts(), signaller, |[theirs, own]| {
                let has_freed = flags(&theirs).is_freed();
                assert!(if flags(&own).signals_from(0) == 1 { own.read() == 1 } else { !has_freed });
            });
        };
        check(4, &[model]);
    }
}
