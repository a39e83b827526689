//! What opening a network needs to know.

use super::MAX_RAILS;
use crate::{Result, WorldRank};
use std::time::Duration;

/// Fetches the address that a peer published. Each call may be a round trip to the launcher.
pub type Directory = Box<dyn FnMut(WorldRank) -> Result<Vec<u8>> + Send>;

/// The job, the settings and the locality with which a rank opens its network.
#[derive(Clone, Debug)]
pub struct Options {
    /// This rank.
    pub rank: WorldRank,
    /// The number of ranks in the job.
    pub ranks: u32,
    /// A random number that the job's ranks share, which keeps strays from other jobs out.
    pub job_key: u64,
    /// Whether every rank shares this one's loopback interface, so that TCP stays on it.
    pub one_host: bool,
    /// This rank's index among its host's ranks, which spreads them over equally near NICs.
    pub host_index: usize,
    /// The number of its host's ranks, which share each NIC's queue pairs.
    pub host_ranks: usize,
    /// Which of the equally good NICs to open, counting from the one that this rank takes in its turn.
    pub rail: usize,
    /// The most NICs to open, from 1 to [`MAX_RAILS`].
    pub rails: usize,
    /// The most connections that the user allows this rank on one NIC.
    pub connections: Option<u32>,
    /// The RDMA devices that hwloc knows, each with its distance from this rank: lower is nearer.
    pub device_distances: Vec<(String, u32)>,
    /// The device or interface that the user chose.
    pub device: Option<String>,
    /// The port that the user chose.
    pub port: Option<u8>,
    /// The devices and ports that the user listed after that one.
    pub further_devices: Vec<(String, Option<u8>)>,
    /// The entry of the GID table that the user chose.
    pub gid_index: Option<u8>,
    /// The service level, from 0 to 15.
    pub service_level: u8,
    /// The partition key that the user chose.
    pub partition_key: Option<u16>,
    /// The traffic class of routed packets.
    pub traffic_class: u8,
    /// Makes libfabric signal by a delivered write and then a send, as it does without remote completion data.
    pub signal_by_send: bool,
    /// How long a peer's host may stay silent before the link counts as cut.
    pub link_timeout: Duration,
}

impl Options {
    /// The defaults for one rank of a job on a single host.
    pub fn new(rank: WorldRank, ranks: u32, job_key: u64) -> Self {
        Self {
            rank,
            ranks,
            job_key,
            one_host: true,
            host_index: rank.0 as usize,
            host_ranks: ranks as usize,
            rail: 0,
            rails: MAX_RAILS,
            connections: None,
            device_distances: Vec::new(),
            device: None,
            port: None,
            further_devices: Vec::new(),
            gid_index: None,
            service_level: 0,
            partition_key: None,
            traffic_class: 0,
            signal_by_send: false,
            link_timeout: Duration::from_secs(20),
        }
    }

    /// These options once for each device that the user listed, or just once.
    pub(super) fn for_each_device(&self) -> Vec<Self> {
        let first = Self { further_devices: Vec::new(), ..self.clone() };
        let further = self.further_devices.iter().map(|(device, port)| Self {
            device: Some(device.clone()),
            port: *port,
            ..first.clone()
        });
        std::iter::once(first.clone()).chain(further).collect()
    }
}
