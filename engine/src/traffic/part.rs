//! One rank's part of a window, as its node sees it, and the atomic operations on its words.

use allhands_transport::node::Mapping;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// Words that different ranks write lie this far apart, since processors fetch cache lines in pairs.
const LINE_BYTES: usize = 128;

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

/// A mapped part: its data, a line that says whether its owner has freed the window, and a line for each node mate's
/// count of signals. The network's key covers only the data.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) mapping: Arc<Mapping>,
    pub(crate) bytes: usize,
}

impl Part {
    /// Saturates, so that an absurd length is refused by the allocator.
    pub(crate) fn footprint(bytes: usize, mates: usize) -> usize {
        (bytes.div_ceil(LINE_BYTES) + 1 + mates).saturating_mul(LINE_BYTES)
    }

    pub(crate) fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset + 8 <= self.mapping.bytes());
        // SAFETY: the word is aligned, and mapped for as long as `self` lives.
        unsafe { AtomicU64::from_ptr(self.mapping.start().add(offset).cast()) }
    }

    pub(crate) fn is_freed(&self) -> &AtomicU64 {
        self.word(self.bytes.next_multiple_of(LINE_BYTES))
    }

    pub(crate) fn signals_from(&self, mate: usize) -> &AtomicU64 {
        self.word(self.bytes.next_multiple_of(LINE_BYTES) + (1 + mate) * LINE_BYTES)
    }
}
