//! The first words of a lane, by which its owner's mates find it and learn that it has closed or failed.
//!
//! Only the owner writes them. Its open lanes form the *chains* of a hash table, whose words each hold one more than the
//! number of a lane, or zero.

use super::ring::Words;
use super::words::Atomics;
use crate::Result;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

/// The word that holds the identifier of the lane's channel.
pub const ID_AT: usize = 0;
/// The word that names the next lane of its chain.
pub const NEXT_AT: usize = 8;
/// The word that holds the identifier for as long as the owner looks at its mates' lanes.
pub const OPEN_AT: usize = 16;
/// The word that is set once the owner has given up on the channel, and so has taken back what it lent.
pub const FAILED_AT: usize = 24;

/// The words of the table.
pub const CHAINS: usize = 2048;

/// Where in the table a channel's chain starts. Identifiers are hashes already.
#[inline]
pub(super) fn chain_of(id: u64) -> usize {
    id as usize % CHAINS * 8
}

/// Starts a lane's use for channel `id`, before it is [listed](list).
#[inline]
pub fn open(lane: &impl Words, id: u64) {
    lane.store(OPEN_AT, id, Relaxed);
    lane.store(FAILED_AT, 0, Relaxed);
}

/// Lets the mates find lane `number` under `id`, with all that its owner has written so far.
#[inline]
pub fn list<W: Words>(table: &W, lane: &W, number: usize, id: u64) {
    // All three pair with the Acquires in `find`. A finder may be standing on this lane since its last use.
    lane.store(NEXT_AT, table.load(chain_of(id), Relaxed), Release);
    lane.store(ID_AT, id, Release);
    table.store(chain_of(id), number as u64 + 1, Release);
}

/// Takes lane `number` out of its chain.
#[inline]
pub fn unlist<W: Words>(table: W, number: usize, id: u64, lane: impl Fn(usize) -> W) {
    let (mut holder, mut at) = (table, chain_of(id));
    while let Some(next) = (holder.load(at, Relaxed) as usize).checked_sub(1).filter(|&next| next != number) {
        (holder, at) = (lane(next), NEXT_AT);
    }
    // Release pairs with the Acquires in `find`.
    holder.store(at, lane(number).load(NEXT_AT, Relaxed), Release);
}

/// The lane of channel `id`, among at most `capacity`. It may be missed while its owner changes the chain.
#[inline]
pub fn find<W: Words>(table: &W, id: u64, capacity: usize, lane: impl Fn(usize) -> Result<W>) -> Result<Option<W>> {
    let mut link = table.load(chain_of(id), Acquire) as usize;
    for _ in 0..capacity {
        let Some(number) = link.checked_sub(1).filter(|&number| number < capacity) else { break };
        let lane = lane(number)?;
        if lane.load(ID_AT, Acquire) == id {
            return Ok(Some(lane));
        }
        link = lane.load(NEXT_AT, Acquire) as usize;
    }
    Ok(None)
}

/// Tells the mates that the owner reads their lanes no more.
#[inline]
pub fn close(lane: &impl Words) {
    // Release pairs with the Acquire in `is_closed`.
    lane.store(OPEN_AT, 0, Release);
}

/// Whether a lane's owner has [closed](close) channel `id`.
#[inline]
pub fn is_closed(lane: &impl Words, id: u64) -> bool {
    lane.load(OPEN_AT, Acquire) != id
}

/// Takes back whatever the owner has lent.
pub fn mark_failed(lane: &impl Atomics) {
    // Release pairs with the Acquire in `has_failed`.
    lane.store(FAILED_AT, 1, Release);
    // Pairs with the fence there: the mark is visible before any later change to a lent buffer.
    lane.fence(SeqCst);
}

/// Whether a lane's owner has [given up](mark_failed). A lent piece is good only if this is false after it was read.
#[inline]
pub fn has_failed(lane: &impl Atomics) -> bool {
    lane.fence(SeqCst);
    lane.load(FAILED_AT, Acquire) != 0
}
