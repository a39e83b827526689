//! Short messages between node mates that belong to no channel, for when channels have failed.
//!
//! A rank that first sends one allocates a queue for each of its mates. Each queue has one writer and one reader, so a
//! rank that dies in mid-step blocks nobody else. The writer then sets a bit in the reader's *bell*, which is all that a
//! rank looks at while it has no mail.

use super::directory::Directory;
use super::ring::Words;
use super::{Lanes, View};
use crate::Result;
use crate::network::MAX_CONTROL_BYTES;
use crate::node::{Extent, Mapping};
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// The length of a queue: the counts of the words that were ever written and read, and then a ring of words.
pub const QUEUE_BYTES: usize = 1 << 10;
const WRITTEN_AT: usize = 0;
const READ_AT: usize = 8;
const RING_AT: usize = 16;

const _: () = assert!(RING_AT + 8 + MAX_CONTROL_BYTES <= QUEUE_BYTES);

fn ring_words(queue_bytes: usize) -> u64 {
    (queue_bytes - RING_AT) as u64 / 8
}

fn word_at(position: u64, queue_bytes: usize) -> usize {
    RING_AT + 8 * (position % ring_words(queue_bytes)) as usize
}

/// Appends a message to a queue of `queue_bytes`, if there is room.
pub fn push(queue: &impl Words, queue_bytes: usize, message: &[u8]) -> bool {
    let start = queue.load(WRITTEN_AT, Relaxed);
    let end = start + 1 + message.len().div_ceil(8) as u64;
    // Acquire pairs with the Release in `pop`.
    if end.wrapping_sub(queue.load(READ_AT, Acquire)) > ring_words(queue_bytes) {
        return false;
    }
    let words = message.chunks(8).map(|chunk| chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    for (position, word) in (start..).zip([message.len() as u64].into_iter().chain(words)) {
        queue.store(word_at(position, queue_bytes), word, Relaxed);
    }
    // Release pairs with the Acquire in `pop`.
    queue.store(WRITTEN_AT, end, Release);
    true
}

/// Takes a queue's oldest message.
pub fn pop(queue: &impl Words, queue_bytes: usize) -> Option<Vec<u8>> {
    let start = queue.load(READ_AT, Relaxed);
    // Acquire pairs with the Release in `push`.
    if start >= queue.load(WRITTEN_AT, Acquire) {
        return None;
    }
    let word = |position| queue.load(word_at(position, queue_bytes), Relaxed);
    let length = (word(start) as usize).min(MAX_CONTROL_BYTES);
    let end = start + 1 + length.div_ceil(8) as u64;
    let message = (start + 1..end).flat_map(|position| word(position).to_le_bytes()).take(length).collect();
    // Release pairs with the Acquire in `push`.
    queue.store(READ_AT, end, Release);
    Some(message)
}

/// The queues that each rank of the node writes, as far as they are mapped here.
#[derive(Default)]
pub(super) struct Mailboxes(BTreeMap<usize, Mapping>);

impl Mailboxes {
    fn queue(&mut self, directory: &Directory, from: usize, to: usize) -> Result<Option<View>> {
        if let Entry::Vacant(entry) = self.0.entry(from) {
            // Acquire pairs with the Release in `send_mail`.
            let offset = directory.queues(from).load(Acquire);
            if offset == 0 {
                return Ok(None);
            }
            let extent = Extent { offset, bytes: (directory.node.size() * QUEUE_BYTES) as u64 };
            entry.insert(directory.node.map(from, extent)?);
        }
        Ok(Some(View::new(self.0[&from].start().wrapping_add(to * QUEUE_BYTES))))
    }
}

/// Ranks share the bits of a bell.
fn bit_of(rank: usize) -> u64 {
    1 << (rank % 64)
}

impl Lanes {
    /// Sends at most [`MAX_CONTROL_BYTES`] to the rank at this index of the node, unless its queue is full.
    pub fn send_mail(&mut self, to: usize, message: &[u8]) -> Result<bool> {
        assert!(message.len() <= MAX_CONTROL_BYTES);
        let (directory, own) = (&self.directory, self.directory.node.index());
        if directory.queues(own).load(Relaxed) == 0 {
            let extent = directory.node.allocate(directory.node.size() * QUEUE_BYTES)?;
            directory.queues(own).store(extent.offset, Release);
        }
        let queue = self.mailboxes.queue(directory, own, to)?.expect("the queues were just made");
        let is_sent = push(&queue, QUEUE_BYTES, message);
        if is_sent {
            // Release pairs with the swap in `take_mail`.
            directory.bell(to).fetch_or(bit_of(own), Release);
        }
        Ok(is_sent)
    }

    /// Whether [`Lanes::take_mail`] may find something.
    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        self.bell.word(0).load(Relaxed) != 0
    }

    /// The messages that have come, each with its sender's index in the node.
    pub fn take_mail(&mut self) -> Result<Vec<(usize, Vec<u8>)>> {
        let (node, mut mail) = (&self.directory.node, Vec::new());
        let rung = self.bell.word(0).swap(0, AcqRel);
        for from in (0..node.size()).filter(|&from| rung & bit_of(from) != 0) {
            if let Some(queue) = self.mailboxes.queue(&self.directory, from, node.index())? {
                mail.extend(std::iter::from_fn(|| pop(&queue, QUEUE_BYTES)).map(|message| (from, message)));
            }
        }
        Ok(mail)
    }
}
