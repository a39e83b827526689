//! The size of every queue, and why none of them can overrun.

/// Receives in a rank's shared queues. While one is empty the senders' NICs wait and retry, which is slow.
const MOST_RECEIVES: usize = 4096;
/// Those of one queue where locked memory is short.
const FEWEST_RECEIVES: usize = 256;
/// Each has a buffer of 512 bytes, and together they take at most a sixteenth of what a rank may lock.
const LOCKABLE_BYTES_PER_RECEIVE: u64 = 16 * 512;
/// Greetings that can arrive between two polls. Further ones are dropped, and sent again.
pub(super) const GREETING_RECEIVES: usize = 128;
/// Greetings on their way out.
pub(super) const GREETING_SENDS: usize = 32;
/// Buffers for outgoing control messages that are too long to go inline.
pub(super) const CONTROL_BUFFERS: usize = 64;
/// The share of them that one peer can hold up by not polling.
pub(super) const CONTROL_BUFFERS_PER_PEER: u32 = 8;

/// Requests in one connection's send queue.
pub(super) const SEND_DEPTH: u32 = 64;
/// At least one request in so many is signalled, because only a completion frees the slots before it.
pub(super) const SIGNAL_INTERVAL: u32 = 16;
/// The requests into which one put may be cut. With a read they fit behind a run of unsignalled ones, which may
/// never be freed.
pub(super) const MAX_PIECES: u32 = SEND_DEPTH - SIGNAL_INTERVAL - 1;
/// Requests behind one doorbell.
pub(super) const CHAIN_LENGTH: usize = 16;
/// The longest inline data that is asked for: with its headers, a write fills four 64-byte blocks of a send queue.
pub(super) const MAX_INLINE: usize = 220;

/// With this many requests outstanding on all connections together, every further one is signalled. So this also
/// bounds the connections whose last request is unsignalled, each of which may need one more to close it.
pub(super) const UNSIGNALLED_BUDGET: u32 = 768;
/// With this many outstanding, callers are told to wait.
pub(super) const CALLER_BUDGET: u32 = 2560;
/// Probes and confirmations go on up to here, so that peers who do not poll cannot hide another's death.
pub(super) const UPKEEP_BUDGET: u32 = 2816;

/// Entries in the completion queue beside those of the shared receives. A failed connection completes its unsignalled
/// requests too, so there is room for every request at once.
pub(super) const OTHER_COMPLETIONS: usize =
    (UPKEEP_BUDGET + UNSIGNALLED_BUDGET) as usize + GREETING_RECEIVES + GREETING_SENDS;
/// The longest completion queue.
pub(super) const MOST_COMPLETIONS: usize = OTHER_COMPLETIONS + MOST_RECEIVES;
/// Completions taken in one call to the driver.
pub(super) const POLL_BATCH: usize = 32;

/// The locked memory to ask of an administrator for an endpoint with a few connections, before any region.
pub(super) const ENDPOINT_LOCKED_BYTES: usize = 768 << 10;

/// The receives of each of a rank's rails, under a limit on locked memory.
pub(super) fn receives(locked_bytes: Option<u64>, rails: usize) -> usize {
    let affordable = locked_bytes.map_or(usize::MAX, |limit| (limit / LOCKABLE_BYTES_PER_RECEIVE) as usize);
    (affordable.min(MOST_RECEIVES) / rails).max(FEWEST_RECEIVES)
}
