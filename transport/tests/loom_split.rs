//! The protocol of `shm::split` under loom: exactly one of the two ranks copies the second half, and the reader has its
//! buffer to itself when it goes on.

use allhands_transport::shm::split::{self, Request, Words};
use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

const WRITER: usize = 1;

struct Shared {
    words: [AtomicU64; 4],
    /// The second half of the reader's buffer.
    half: UnsafeCell<u64>,
    /// The ordering that is made `Relaxed`.
    weakened: Option<Ordering>,
}

impl Shared {
    fn order(&self, order: Ordering) -> Ordering {
        if self.weakened == Some(order) { Relaxed } else { order }
    }

    /// Replaces the half, and returns what it held.
    fn write(&self, value: u64) -> u64 {
        // SAFETY: the cell panics before it hands out a pointer that races.
        self.half.with_mut(|cell| unsafe { cell.replace(value) })
    }
}

impl Words for Shared {
    fn load(&self, index: usize, order: Ordering) -> u64 {
        self.words[index].load(self.order(order))
    }

    fn store(&self, index: usize, value: u64, order: Ordering) {
        self.words[index].store(value, self.order(order));
    }

    fn claim(&self, from: u64, to: u64) -> bool {
        self.words[0].compare_exchange(from, to, self.order(Acquire), Relaxed).is_ok()
    }
}

fn request(number: u64) -> Request {
    Request { from: number, into: 10 + number, bytes: 20 + number }
}

/// The reader asks twice, while the rank `helper` looks twice for a request. Its copies succeed if `works`.
fn model(helper: usize, works: bool, weakened: Option<Ordering>) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let words = std::array::from_fn(|_| AtomicU64::new(0));
        let shared = Rc::new(Shared { words, half: UnsafeCell::new(0), weakened });
        let theirs = shared.clone();
        loom::thread::spawn(move || {
            for _ in 0..2 {
                split::serve(&*theirs, helper, |asked| {
                    assert_eq!((helper, asked), (WRITER, request(asked.from)), "violation: not this request");
                    works && theirs.write(asked.from) == 0
                });
            }
        });
        for number in 1..=2 {
            split::ask(&*shared, WRITER, request(number));
            let is_written = split::conclude(&*shared, WRITER, || {
                loom::thread::yield_now();
                true
            });
            assert_eq!(shared.write(0), if is_written { number } else { 0 }, "violation: the half is stale");
        }
    });
}

#[test]
fn the_half_is_written_exactly_if_the_reader_is_told_so() {
    model(WRITER, true, None);
    model(WRITER, false, None);
}

#[test]
fn only_the_rank_that_was_asked_helps() {
    model(WRITER + 1, true, None);
}

#[test]
#[should_panic(expected = "violation")]
fn the_state_needs_its_release() {
    model(WRITER, true, Some(Release));
}

#[test]
#[should_panic(expected = "violation")]
fn the_state_needs_its_acquire() {
    model(WRITER, true, Some(Acquire));
}
