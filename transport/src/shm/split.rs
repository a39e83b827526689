//! Both cores copy: a reader asks the writer to push the second half of a message while it pulls the first.
//!
//! The request is four words in the reader's lane. Whoever changes its state from *asked* first does the copying, so
//! a reader never waits for a writer that is busy elsewhere, only for one that is in mid-copy. It waits for that
//! before it returns, so its buffer is never open to the writer between two steps.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

const IDLE: u64 = 0;
const WRITING: u64 = 1;
const WRITTEN: u64 = 2;
/// This plus the writer's index in the node.
const ASKED: u64 = 3;

/// The words of a request, by their indices. The first is its state. The model checker substitutes its own.
pub trait Words {
    /// Loads a word.
    fn load(&self, index: usize, order: Ordering) -> u64;
    /// Stores a word.
    fn store(&self, index: usize, value: u64, order: Ordering);
    /// Changes the state if it is `from`, with Acquire, and says whether it did.
    fn claim(&self, from: u64, to: u64) -> bool;
}

/// The words in a lane.
pub(super) struct LaneWords(pub(super) *const [AtomicU64; 4]);

impl LaneWords {
    fn word(&self, index: usize) -> &AtomicU64 {
        // SAFETY: this is made for one call, from a lane that is mapped, and is only ever accessed as atomics.
        unsafe { &(*self.0)[index] }
    }
}

impl Words for LaneWords {
    fn load(&self, index: usize, order: Ordering) -> u64 {
        self.word(index).load(order)
    }

    fn store(&self, index: usize, value: u64, order: Ordering) {
        self.word(index).store(value, order);
    }

    fn claim(&self, from: u64, to: u64) -> bool {
        self.word(0).compare_exchange(from, to, Acquire, Relaxed).is_ok()
    }
}

/// What to copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// An address of the writer's.
    pub from: u64,
    /// One of the reader's.
    pub into: u64,
    /// The length.
    pub bytes: u64,
}

/// The reader asks. It must [`conclude`] before it asks again.
pub fn ask(words: &impl Words, writer: usize, request: Request) {
    (1..).zip([request.from, request.into, request.bytes]).for_each(|(index, word)| words.store(index, word, Relaxed));
    // Release pairs with the claim in `serve`.
    words.store(0, ASKED + writer as u64, Release);
}

/// The writer does `copy`, which says whether it worked, if it is being asked to.
pub fn serve(words: &impl Words, writer: usize, copy: impl FnOnce(Request) -> bool) {
    let asked = ASKED + writer as u64;
    if words.load(0, Relaxed) == asked && words.claim(asked, WRITING) {
        let [from, into, bytes] = [1, 2, 3].map(|index| words.load(index, Relaxed));
        // Release pairs with the Acquire in `conclude`.
        words.store(0, if copy(Request { from, into, bytes }) { WRITTEN } else { IDLE }, Release);
    }
}

/// The reader takes its request back, or waits for the copy for as long as `pause` says that the writer lives. Returns
/// whether the writer has done it.
pub fn conclude(words: &impl Words, writer: usize, mut pause: impl FnMut() -> bool) -> bool {
    if words.claim(ASKED + writer as u64, IDLE) {
        return false;
    }
    loop {
        match words.load(0, Acquire) {
            WRITTEN => return true,
            IDLE => return false,
            _ if !pause() => return false,
            _ => {}
        }
    }
}
