//! What a rank tells the others about where it runs.

use super::Settings;
use crate::{Error, Result, random};
use allhands_topology::{CpuSet, Detail, Location, Quota, Source, Topology};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;

/// A rank's card. It has two parts, so that few of either differ, however many ranks there are.
#[derive(Clone, Copy)]
pub(super) struct Card<'a> {
    pub(super) site: &'a Site,
    pub(super) binding: &'a Binding,
}

/// What the ranks of a node usually have in common.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Site {
    pub(super) container: Container,
    pub(super) pretend_node: u32,
    pub(super) quota: Option<Quota>,
    /// The job's key on rank 0, and zero on the others.
    pub(super) key: u64,
}

/// What a rank usually has in common with one rank of every other node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Binding {
    pub(super) affinity: CpuSet,
    /// One location on a real machine. On a pretend one, that of each core, since the rank's core depends on how many
    /// ranks its node turns out to have.
    pub(super) locations: Vec<Location>,
}

/// Ranks can share memory if all of this is equal: they then reach each other's sockets and mean the same by a pid.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Container {
    /// Names the running kernel, and so the real host.
    pub(super) boot: String,
    pub(super) host_name: String,
    pub(super) network_namespace: u64,
    pub(super) pid_namespace: u64,
    pub(super) ipc_namespace: u64,
    pub(super) user: u32,
}

/// This rank's card.
pub(super) fn of_this_rank(settings: &Settings, rank: u32, size: u32) -> Result<(Site, Binding)> {
    let affinity = affinity()?;
    let locations = match settings.topology {
        Source::ThisSystem => vec![Location::of(&affinity)],
        _ => {
            let topology = load(settings, Detail::Processors)?;
            topology.cores.iter().map(|core| topology.locate(&core.processors)).collect()
        }
    };
    let site = Site {
        container: Container::of_this_process()?,
        pretend_node: settings.pretend_nodes.node_of(rank, size)?,
        quota: allhands_topology::processor_quota(),
        key: if rank == 0 { random()? } else { 0 },
    };
    Ok((site, Binding { affinity, locations }))
}

impl Binding {
    /// Where it sits as rank `index` of a node of `ranks`, by the rule of [`Topology::hand_out_cores`].
    pub(super) fn location(&self, index: usize, ranks: usize) -> Location {
        self.locations.get(index * self.locations.len() / ranks).copied().unwrap_or_default()
    }
}

impl Container {
    fn of_this_process() -> Result<Self> {
        const BOOT: &str = "/proc/sys/kernel/random/boot_id";
        let boot = std::fs::read_to_string(BOOT)
            .map_err(|cause| Error::system(&format!("read {BOOT}, which tells hosts apart"), cause))?;
        // A kernel built without a kind of namespace has no such file, and every process is in the same one.
        let namespace = |kind| std::fs::metadata(format!("/proc/thread-self/ns/{kind}")).map_or(0, |file| file.ino());
        Ok(Self {
            boot,
            host_name: host_name(),
            network_namespace: namespace("net"),
            pid_namespace: namespace("pid"),
            ipc_namespace: namespace("ipc"),
            user: rustix::process::geteuid().as_raw(),
        })
    }
}

/// Each RDMA device, and each network card by its PCI address, with its distance from rank `index` of a node of `ranks`.
pub(super) fn device_distances(settings: &Settings, index: usize, ranks: usize) -> Result<Vec<(String, u32)>> {
    if settings.topology == Source::ThisSystem && !allhands_topology::has_rdma_device() {
        return Ok(Vec::new());
    }
    let topology = load(settings, Detail::WithNics)?;
    let processors = match topology.hand_out_cores(ranks).get(index) {
        Some(core) if settings.topology != Source::ThisSystem => core.processors.clone(),
        _ => affinity()?,
    };
    Ok(topology
        .nics
        .iter()
        .filter(|nic| nic.is_rdma)
        .chain(&topology.cards)
        .map(|nic| (nic.name.clone(), nic.distance(&processors)))
        .collect())
}

pub(super) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn affinity() -> Result<CpuSet> {
    allhands_topology::affinity().map_err(|cause| Error::System(cause.to_string()))
}

fn load(settings: &Settings, detail: Detail) -> Result<Topology> {
    Topology::load(&settings.topology, detail).map_err(|cause| match settings.topology {
        Source::ThisSystem => Error::System(cause.to_string()),
        _ => Error::Setting(format!("ALLHANDS_TOPOLOGY: {cause}")),
    })
}
