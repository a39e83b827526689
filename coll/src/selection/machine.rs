//! The figures that the cost model knows a machine by.

use crate::placement::Placement;
use crate::shape::Rank;

/// One way of moving a message between two ranks. A gigabyte a second is a byte a nanosecond.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hop {
    /// The time that a piece is under way, while neither rank is busy with it.
    pub latency_ns: f64,
    /// What a piece costs the core at each end, whatever its length.
    pub overhead_ns: f64,
    /// In a node, how fast a core reads or writes the lane. On the network, the rate of a node's NIC in each direction.
    pub gigabytes_per_second: f64,
}

impl Hop {
    pub(super) const fn new(latency_ns: f64, overhead_ns: f64, gigabytes_per_second: f64) -> Self {
        Self { latency_ns, overhead_ns, gigabytes_per_second }
    }
}

/// What a core does on its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Core {
    /// Entering and leaving a call.
    pub call_ns: f64,
    /// One piece of one step, without its data.
    pub step_ns: f64,
    /// Handing the core to another rank, where ranks outnumber cores.
    pub switch_ns: f64,
    /// Copying, or folding one more operand into a reduction.
    pub gigabytes_per_second: f64,
}

/// How far apart two ranks sit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    /// They share an L3 cache.
    #[default]
    Cache,
    /// They share a socket or NUMA domain.
    Package,
    /// They share a node.
    Node,
    /// They share only the network.
    Network,
}

impl Distance {
    /// How far apart these two sit.
    pub fn between(placement: &Placement, one: Rank, other: Rank) -> Self {
        match (placement.seat(one), placement.seat(other)) {
            (one, other) if one.node != other.node => Self::Network,
            (one, other) if one.package != other.package => Self::Node,
            (one, other) if one.cache != other.cache => Self::Package,
            _ => Self::Cache,
        }
    }
}

/// A cluster of equal nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Machine {
    /// Each core.
    pub core: Core,
    /// Shared memory under one L3 cache.
    pub cache: Hop,
    /// Shared memory between the caches of a package.
    pub package: Hop,
    /// Shared memory between packages.
    pub node: Hop,
    /// Reading a peer's buffer through the kernel. The reader pays the overhead; the latency is that of its answer.
    pub pull: Hop,
    /// Between nodes.
    pub network: Hop,
    /// What a node's ranks can read from memory and write to it, all together.
    pub memory_gigabytes_per_second: f64,
    /// How many pieces a node's NIC passes in each direction, however short they are.
    pub nic_million_messages_per_second: f64,
}

impl Machine {
    /// The hop between ranks that sit this far apart.
    pub fn hop(&self, distance: Distance) -> &Hop {
        match distance {
            Distance::Cache => &self.cache,
            Distance::Package => &self.package,
            Distance::Node => &self.node,
            Distance::Network => &self.network,
        }
    }
}

/// The lengths, in bytes, at which the transports change their way of moving a piece.
#[derive(Clone, Copy, Debug)]
pub struct LaneSizes {
    /// In a node, a piece up to this long shares its stamp's cache line.
    pub beside_stamp: usize,
    /// One up to this long travels in its slot.
    pub in_slot: usize,
    /// A writer takes the lines for one up to this long beforehand.
    pub short: usize,
    /// What a rank can write to shared memory before it must wait for its readers.
    pub ring: usize,
    /// The longest piece that crosses the network without a grant, given the team's size and whether lanes are pinned.
    pub eager: fn(u32, bool) -> usize,
}

/// Round figures, for a model of no transport in particular.
impl Default for LaneSizes {
    fn default() -> Self {
        Self { beside_stamp: 48, in_slot: 112, short: 8 << 10, ring: 256 << 10, eager: |_, _| 8000 }
    }
}
