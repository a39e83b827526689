//! What protocols need of shared memory beyond [`Words`], in a form for which the model checker can stand in.

use super::View;
use super::ring::Words;
use std::sync::atomic::{AtomicU64, Ordering, fence};

/// Words with fences and counters.
pub trait Atomics: Words {
    /// Adds to the word at a byte offset.
    fn add(&self, offset: usize, value: u64, order: Ordering);

    /// A fence of the calling thread's.
    #[inline(always)]
    fn fence(&self, order: Ordering) {
        fence(order);
    }
}

impl Atomics for View {
    #[inline(always)]
    fn add(&self, offset: usize, value: u64, order: Ordering) {
        self.word(offset).fetch_add(value, order);
    }
}

impl<const WORDS: usize> Words for [AtomicU64; WORDS] {
    #[inline(always)]
    fn load(&self, offset: usize, order: Ordering) -> u64 {
        self[offset / 8].load(order)
    }

    #[inline(always)]
    fn store(&self, offset: usize, value: u64, order: Ordering) {
        self[offset / 8].store(value, order);
    }
}

impl<const WORDS: usize> Atomics for [AtomicU64; WORDS] {
    #[inline(always)]
    fn add(&self, offset: usize, value: u64, order: Ordering) {
        self[offset / 8].fetch_add(value, order);
    }
}
