//! Figures for common networks. Only loopback TCP was measured with allhands; the rest are other people's figures.
//!
//! From a benchmark of MPI, the overhead is the time between short messages, and the latency is half a short round
//! trip less two overheads. The message rate of a whole NIC is assumed in every preset.

use super::{Core, Hop, Machine};

/// A kind of network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fabric {
    /// What `allhands explain --fabric` calls it.
    pub name: &'static str,
    /// Its figures.
    pub hop: Hop,
    /// The message rate of a node's NIC.
    pub million_messages_per_second: f64,
    /// Where the hop's figures come from.
    pub source: &'static str,
}

const INFINIBAND_100: Fabric = Fabric {
    name: "infiniband-100",
    hop: Hop::new(540.0, 180.0, 12.0),
    million_messages_per_second: 100.0,
    source: "0.9 µs and 5.5 million messages a second with Open MPI \
        (https://gist.github.com/jfgrimm/3af692a5475bdd4ed836b5a18197a209); \
        UCX rates an mlx5 port at 11,794 MB/s (https://github.com/open-mpi/ompi/issues/10687)",
};

const INFINIBAND_200: Fabric = Fabric {
    name: "infiniband-200",
    hop: Hop::new(600.0, 180.0, 21.3),
    million_messages_per_second: 150.0,
    source: "21.3 GB/s on ConnectX-6 HDR (https://github.com/openucx/ucx/issues/8851); \
        UCX assumes a latency of 600 ns (https://github.com/openucx/ucx/issues/10669); overhead as for infiniband-100",
};

const SLINGSHOT: Fabric = Fabric {
    name: "slingshot",
    hop: Hop::new(900.0, 350.0, 23.3),
    million_messages_per_second: 100.0,
    source: "46.6 GB/s and 2.9 million messages a second, both ways together, on Slingshot 11 \
        (https://github.com/EESSI/docs, docs/blog/posts/2025/09/eessi-cray-slingshot11.md); \
        LUMI expects 1.6 µs (https://github.com/Lumi-supercomputer/reframe/issues/7)",
};

const EFA: Fabric = Fabric {
    name: "efa",
    hop: Hop::new(8900.0, 500.0, 5.8),
    million_messages_per_second: 10.0,
    source: "9.9 µs for a byte and 726 µs for 4 MiB between two ranks on hpc6a \
        (https://github.com/aws/aws-parallelcluster/issues/6449); the overhead is assumed",
};

const TCP: Fabric = Fabric {
    name: "tcp",
    hop: Hop::new(500.0, 3000.0, 10.0),
    million_messages_per_second: 5.0,
    source: "libfabric's TCP provider over loopback (docs/tuning.md); a real Ethernet is slower",
};

impl Fabric {
    /// Every preset.
    pub const ALL: [Self; 5] = [INFINIBAND_100, INFINIBAND_200, SLINGSHOT, EFA, TCP];

    /// The preset that stands in for a transport, such as `verbs` or `ofi:tcp`, until it has been measured.
    pub fn of_transport(transport: &str) -> Self {
        let provider = transport.strip_prefix("ofi:").and_then(|providers| providers.split(';').next());
        match provider {
            Some("tcp" | "net" | "sockets" | "udp") => TCP,
            Some("cxi") => SLINGSHOT,
            Some("efa") => EFA,
            _ => INFINIBAND_100,
        }
    }
}

impl Machine {
    /// The built-in node on the given network. `docs/tuning.md` says which figures were measured and which assumed.
    pub const fn on(fabric: &Fabric) -> Self {
        Self {
            core: Core { call_ns: 30.0, step_ns: 25.0, switch_ns: 3000.0, gigabytes_per_second: 17.0 },
            cache: Hop::new(110.0, 10.0, 15.0),
            package: Hop::new(160.0, 15.0, 10.0),
            node: Hop::new(280.0, 25.0, 6.0),
            pull: Hop::new(110.0, 900.0, 8.5),
            network: fabric.hop,
            memory_gigabytes_per_second: 350.0,
            nic_million_messages_per_second: fabric.million_messages_per_second,
        }
    }
}
