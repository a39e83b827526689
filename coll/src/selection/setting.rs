//! What the parts of a call cost on a machine. Playing a call and estimating it both add these up.

use super::{Distance, Hop, LaneSizes, MIN_PULL, Machine, Transfer};

/// A piece this long stalls each end for two misses, while the prefetcher starts and the stores drain. Shorter ones
/// overlap more with what follows.
const STALLING_BYTES: f64 = 16_384.0;
/// How many cores are taken to fill the link between two packages.
const CORES_PER_LINK: f64 = 8.0;
/// How many L3 caches are taken to fetch one line in the time of a miss.
const CACHES_AT_ONCE: f64 = 2.0;
/// How many ranks are taken to share a core on a crowded node.
const RANKS_PER_CORE: f64 = 4.0;
/// How many turns of other ranks a reader there waits for, and how much of the critical path does not hide behind
/// their work. Both are fitted to 8 ranks on 2 cores.
const SWITCHES_PER_HOP: f64 = 2.0;
const EXPOSED_PATH: f64 = 0.1;

/// Assumed: finding a block of a view, and starting to copy it, takes this part of a step.
const STEPS_PER_VIEWED_BLOCK: f64 = 0.125;
/// The bytes of a length, and the lengths that a tally is as long as.
const WORD_BYTES: f64 = 8.0;
pub(super) const TALLY_WORDS: f64 = 4.0;

/// The call and the machine.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub machine: &'a Machine,
    pub lanes: &'a LaneSizes,
    pub ranks: u32,
    pub is_crowded: bool,
    /// Whether the call's buffers are in the caches, so that it costs no memory bandwidth.
    pub is_cached: bool,
    /// A piece longer than this waits for a grant before it crosses the network.
    pub eager_bytes: f64,
    pub block_bytes: f64,
    /// How many slices the call runs in. This is one of them.
    pub slices: f64,
    pub transfer: Transfer,
}

impl Setting<'_> {
    /// Into how many pieces a message of `blocks` is cut, their bytes, and whether they are long enough to be pulled.
    pub(super) fn cut(&self, blocks: f64) -> (f64, f64, bool) {
        let (total, chunk) = (blocks * self.block_bytes, self.transfer.chunk as f64);
        let count = if total > chunk { (total / chunk).ceil() } else { 1.0 };
        (count, total / count, self.transfer.pull && total.min(chunk) >= MIN_PULL as f64)
    }

    /// The same setting for messages whose blocks are lengths, or the words of a tally.
    pub(super) fn of_words(self) -> Self {
        Self { block_bytes: WORD_BYTES, ..self }
    }

    /// What it costs besides copying them that so many blocks do not lie end to end.
    pub(super) fn walk_ns(&self, blocks: f64) -> f64 {
        blocks * STEPS_PER_VIEWED_BLOCK * self.machine.core.step_ns
    }

    pub(super) fn copy_ns(&self, bytes: f64) -> f64 {
        bytes / self.machine.core.gigabytes_per_second
    }

    /// How long a node's memory takes to read or write this many bytes of its ranks' buffers. Lanes are small and
    /// reused at once, so they are taken to stay in the caches.
    pub(super) fn memory_ns(&self, bytes: f64) -> f64 {
        if self.is_cached { 0.0 } else { bytes / self.machine.memory_gigabytes_per_second }
    }

    /// How long a piece occupies a NIC.
    pub(super) fn wire_ns(&self, bytes: f64) -> f64 {
        (bytes / self.machine.network.gigabytes_per_second).max(1e3 / self.machine.nic_million_messages_per_second)
    }

    /// What a piece costs the core at either end. Its writer may have taken the lines of `prepared_bytes` beforehand.
    pub(super) fn end_ns(&self, distance: Distance, bytes: f64, is_pulled: bool, prepared_bytes: f64) -> f64 {
        let hop = self.machine.hop(distance);
        match distance {
            // A grant is one more message to post or to take.
            Distance::Network if bytes > self.eager_bytes => 2.0 * hop.overhead_ns + self.copy_ns(bytes),
            Distance::Network => hop.overhead_ns + self.copy_ns(bytes),
            _ if is_pulled || bytes <= self.lanes.beside_stamp as f64 => hop.overhead_ns,
            _ if bytes <= self.lanes.in_slot as f64 => hop.overhead_ns + hop.latency_ns / 8.0,
            _ if prepared_bytes > 0.0 => {
                hop.overhead_ns + through_ring(hop, bytes) - 0.75 * through_ring(hop, prepared_bytes)
            }
            _ => hop.overhead_ns + through_ring(hop, bytes),
        }
    }

    /// What pulling a piece costs its reader besides.
    pub(super) fn pull_ns(&self, bytes: f64) -> f64 {
        self.machine.pull.overhead_ns + bytes / self.machine.pull.gigabytes_per_second
    }

    /// How long a piece is under way.
    pub(super) fn flight_ns(&self, distance: Distance) -> f64 {
        // These switches count in full while only a part of the remaining path does.
        let switches = if self.is_crowded { SWITCHES_PER_HOP / EXPOSED_PATH } else { 0.0 };
        self.machine.hop(distance).latency_ns + switches * self.machine.core.switch_ns
    }

    /// How much longer that is for a piece that ranks under this many L3 caches read.
    pub(super) fn spreading_ns(&self, distance: Distance, caches: f64) -> f64 {
        (caches - 1.0).max(0.0) * self.machine.hop(distance).latency_ns / CACHES_AT_ONCE
    }

    pub(super) fn ring_bytes(&self) -> f64 {
        self.lanes.ring as f64
    }

    /// How much slower a writer is whose pieces of one turn have this many bytes: if they fill the ring, it has nothing
    /// to do while they are read.
    pub(super) fn ring_slowdown(&self, bytes: f64) -> f64 {
        1.0 + (bytes / self.ring_bytes() - 0.5).clamp(0.0, 1.0)
    }

    /// The time of a call, given its critical path, the blocks that pass between a node's packages, and how long the
    /// average rank keeps a core that it shares.
    pub(super) fn call_ns(&self, path_ns: f64, crossing_blocks: f64, busy_ns: impl FnOnce() -> f64) -> f64 {
        // All that crosses between packages queues on one link. What travels with its stamp is paid for as latency.
        let crossing_bytes = crossing_blocks * (self.block_bytes - self.lanes.in_slot as f64).max(0.0);
        let path_ns = path_ns + crossing_bytes / (CORES_PER_LINK * self.machine.node.gigabytes_per_second);
        // On a crowded node most of the critical path hides behind the work of other ranks, but for its switches.
        let shared = || busy_ns() * RANKS_PER_CORE.min(self.ranks.into()) + path_ns * EXPOSED_PATH;
        self.machine.core.call_ns + if self.is_crowded { shared() } else { path_ns }
    }
}

/// Writing a piece's data to a ring, or reading it.
pub(super) fn through_ring(hop: &Hop, bytes: f64) -> f64 {
    hop.latency_ns * (0.4 + 1.6 * (bytes / STALLING_BYTES).min(1.0)) + bytes / hop.gigabytes_per_second
}
