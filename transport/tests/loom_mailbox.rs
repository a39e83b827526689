//! The queue of `shm::mailbox` under loom: messages arrive whole and in order, also where the ring wraps.

use allhands_transport::shm::mailbox::{pop, push};
use allhands_transport::shm::ring::Words;
use loom::sync::atomic::AtomicU64;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};

/// The ring has three words, so the second message wraps, and overwrites the first.
const QUEUE_BYTES: usize = 40;
const MESSAGES: [&[u8]; 2] = [b"first", b"another"];

struct Queue {
    words: [AtomicU64; QUEUE_BYTES / 8],
    /// The ordering that is made `Relaxed`.
    weakened: Option<Ordering>,
}

impl Queue {
    fn order(&self, order: Ordering) -> Ordering {
        if self.weakened == Some(order) { Relaxed } else { order }
    }
}

impl Words for Queue {
    fn load(&self, offset: usize, order: Ordering) -> u64 {
        self.words[offset / 8].load(self.order(order))
    }

    fn store(&self, offset: usize, value: u64, order: Ordering) {
        self.words[offset / 8].store(value, self.order(order));
    }
}

fn model(weakened: Option<Ordering>) {
    loom::model(move || {
        let queue = Rc::new(Queue { words: std::array::from_fn(|_| AtomicU64::new(0)), weakened });
        let (one, other) = (queue.clone(), queue.clone());
        // Loom runs the first thread first, and only then tries the reader at each earlier moment.
        let writer = loom::thread::spawn(move || MESSAGES.iter().take_while(|it| push(&*one, QUEUE_BYTES, it)).count());
        let reader = loom::thread::spawn(move || Vec::from_iter((0..2).filter_map(|_| pop(&*other, QUEUE_BYTES))));
        let (sent, mut received) = (writer.join().unwrap(), reader.join().unwrap());
        received.extend(std::iter::from_fn(|| pop(&*queue, QUEUE_BYTES)));
        assert!(sent > 0 && received == MESSAGES[..sent], "a message was garbled");
    });
}

#[test]
fn messages_arrive_whole_and_in_order() {
    model(None);
}

#[test]
#[should_panic(expected = "a message was garbled")]
fn the_release_is_needed() {
    model(Some(Release));
}

#[test]
#[should_panic(expected = "a message was garbled")]
fn the_acquire_is_needed() {
    model(Some(Acquire));
}
