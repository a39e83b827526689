//! The topology of a machine, read from hwloc or the kernel and handed on as plain data.
//!
//! This crate is internal to `allhands`: its interface may change in any release.

mod binding;
mod cpu_set;
mod kernel;
mod limits;
mod load;

pub use binding::{affinity, bind};
pub use cpu_set::CpuSet;
pub use kernel::{Device, devices_of_class, has_rdma_device};
pub use limits::{Quota, available_memory, processor_quota};
pub use load::{Detail, Source};

use serde::{Deserialize, Serialize};

/// A topology that cannot be read, or a binding that the system refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// The part of a machine that a job may use. Every list is in hwloc's order, in which neighbours share the most.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    /// Whether it is the machine that this process runs on, so that binding to its cores means something.
    pub is_this_system: bool,
    /// The hardware threads.
    pub processors: CpuSet,
    /// The sockets.
    pub packages: Vec<Domain>,
    /// The NUMA domains that have processors.
    pub numa_domains: Vec<Domain>,
    /// The L3 caches.
    pub caches: Vec<Domain>,
    /// The cores.
    pub cores: Vec<Domain>,
    /// The network devices, if [`Detail::WithNics`] asked for them.
    pub nics: Vec<Nic>,
    /// Their cards, named by PCI address as in `0000:c1:00.0`. hwloc knows these even where it knows no device on them.
    pub cards: Vec<Nic>,
}

/// Processors that share something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Domain {
    /// Its number among its kind in the whole machine, so the same for processes with different cpusets.
    pub index: u32,
    /// Those of its processors that the job may use: at least one.
    pub processors: CpuSet,
}

/// A network device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nic {
    /// Such as `mlx5_0` or `eth0`.
    pub name: String,
    /// Whether it is an RDMA device rather than an IP interface.
    pub is_rdma: bool,
    /// The processors that its bus is attached to, whether or not the job may use them.
    pub near: CpuSet,
    /// All processors of the sockets that those are in.
    pub package: CpuSet,
}

impl Nic {
    /// How far it is from a process that runs on `processors`: 0 if attached to all of them, 1 if to some, 2 if it
    /// shares a socket with them and 3 otherwise.
    pub fn distance(&self, processors: &CpuSet) -> u32 {
        let tests = [self.near.includes(processors), self.near.meets(processors), self.package.meets(processors)];
        tests.iter().take_while(|&&passed| !passed).count() as u32
    }
}

/// Where a process sits, as a number for each kind of domain that tells it from the machine's others. A process that may
/// run in several domains of a kind has none of that kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    /// Its socket.
    pub package: Option<u32>,
    /// Its NUMA domain.
    pub numa_domain: Option<u32>,
    /// Its L3 cache.
    pub cache: Option<u32>,
}

impl Topology {
    /// The part that lies within `processors`: with [`affinity`], the part that `taskset` or a launcher left.
    pub fn within(mut self, processors: &CpuSet) -> Self {
        self.processors = self.processors.intersection(processors);
        for domains in [&mut self.packages, &mut self.numa_domains, &mut self.caches, &mut self.cores] {
            domains.iter_mut().for_each(|domain| domain.processors = domain.processors.intersection(processors));
            domains.retain(|domain| !domain.processors.is_empty());
        }
        self
    }

    /// Where a process sits that may run on `processors`, as [`Domain::index`]es.
    pub fn locate(&self, processors: &CpuSet) -> Location {
        let processors = processors.intersection(&self.processors);
        // NUMA domains nest where memory expanders or high-bandwidth memory serve the same processors.
        let smallest = |domains: &[Domain]| {
            let around = domains.iter().filter(|domain| domain.processors.includes(&processors));
            around.min_by_key(|domain| domain.processors.len()).map(|domain| domain.index)
        };
        if processors.is_empty() {
            return Location::default();
        }
        Location {
            package: smallest(&self.packages),
            numa_domain: smallest(&self.numa_domains),
            cache: smallest(&self.caches),
        }
    }

    /// The core for each of `ranks` ranks, or nothing if no core is left.
    ///
    /// The ranks are laid over all the cores in even blocks: a half-full machine then uses every socket's memory and
    /// every cache, and neighbouring ranks still share the most. Ranks share a core only if they outnumber the cores.
    pub fn hand_out_cores(&self, ranks: usize) -> Vec<&Domain> {
        (0..ranks).filter_map(|rank| self.cores.get(rank * self.cores.len() / ranks)).collect()
    }
}
