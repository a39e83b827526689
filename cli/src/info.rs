//! `allhands info`: what a rank started here would find.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::process::ExitCode;

use allhands_kernels::reduce::InstructionSet;
use allhands_topology::{Detail, Domain, Topology};
use allhands_transport::job::{self, Settings};
use allhands_transport::network;
use allhands_transport::settings::Environment;
use anyhow::Result;
use serde::Serialize;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Scripts read these fields as JSON, so they are kept apart from the internal types that they come from.
#[derive(Serialize)]
struct Report {
    version: &'static str,
    instruction_set: &'static str,
    topology: Machine,
    transports: Vec<Transport>,
    network: Network,
    settings: Vec<Setting>,
}

/// Each part of the machine is given by its processors, written as `taskset -c` reads them.
#[derive(Serialize)]
struct Machine {
    is_this_system: bool,
    processors: String,
    sockets: Vec<String>,
    numa_domains: Vec<String>,
    l3_caches: Vec<String>,
    cores: Vec<String>,
    nics: Vec<Nic>,
}

#[derive(Serialize)]
struct Nic {
    name: String,
    is_rdma: bool,
    near_processors: String,
}

#[derive(Serialize)]
struct Transport {
    name: String,
    usable: bool,
    devices: Vec<String>,
    /// Why it is not usable.
    reason: Option<String>,
}

/// What this rank would open in a job of several nodes.
#[derive(Serialize)]
struct Network {
    rank: u32,
    transport: Option<String>,
    nics: Vec<ChosenNic>,
    /// Why it could open nothing.
    error: Option<String>,
}

#[derive(Serialize)]
struct ChosenNic {
    name: String,
    reason: String,
    details: String,
}

#[derive(Serialize)]
struct Setting {
    name: String,
    value: String,
    is_set: bool,
}

pub(crate) fn main(arguments: Arguments) -> Result<ExitCode> {
    let mut environment = Environment::from_process();
    let settings = allhands_engine::team::Settings::read(&mut environment)?.job;
    settings.start_log();
    let setting = |found: &allhands_transport::settings::Setting| Setting {
        name: found.name.clone(),
        value: found.value.clone(),
        is_set: found.is_set,
    };
    let report = Report {
        version: env!("CARGO_PKG_VERSION"),
        instruction_set: InstructionSet::best().name(),
        topology: machine(&settings)?,
        network: chosen_network(&settings),
        transports: transports(&settings),
        settings: environment.in_force().iter().map(setting).collect(),
    };
    let text = if arguments.json { serde_json::to_string_pretty(&report)? + "\n" } else { report.to_string() };
    io::stdout().write_all(text.as_bytes())?;
    // Last, because the report lists the names that the user may have meant.
    environment.reject_misspelt()?;
    Ok(ExitCode::SUCCESS)
}

fn machine(settings: &Settings) -> Result<Machine> {
    let mut topology = Topology::load(&settings.topology, Detail::WithNics)?;
    if topology.is_this_system {
        topology = topology.within(&allhands_topology::affinity()?);
    }
    let list = |domains: &[Domain]| domains.iter().map(|domain| domain.processors.to_string()).collect();
    let nic = |nic: allhands_topology::Nic| Nic {
        name: nic.name,
        is_rdma: nic.is_rdma,
        near_processors: nic.near.to_string(),
    };
    Ok(Machine {
        is_this_system: topology.is_this_system,
        processors: topology.processors.to_string(),
        sockets: list(&topology.packages),
        numa_domains: list(&topology.numa_domains),
        l3_caches: list(&topology.caches),
        cores: list(&topology.cores),
        nics: topology.nics.into_iter().map(nic).collect(),
    })
}

fn transports(settings: &Settings) -> Vec<Transport> {
    let memory = rustix::fs::memfd_create("allhands", rustix::fs::MemfdFlags::CLOEXEC);
    let shared_memory = network::Finding {
        name: "shm".to_owned(),
        devices: Vec::new(),
        unusable: memory.err().map(|cause| format!("memfd_create failed: {cause}")),
    };
    let transport = |network::Finding { name, devices, unusable }| Transport {
        name,
        usable: unusable.is_none(),
        devices,
        reason: unusable,
    };
    [shared_memory].into_iter().chain(network::survey(&settings.network)).map(transport).collect()
}

fn chosen_network(settings: &Settings) -> Network {
    let job::Preview { rank, opened } = job::preview(settings);
    let error = opened.as_ref().err().map(ToString::to_string);
    let (transport, nics) = opened.ok().unzip();
    let chosen = |network::Nic { name, reason, details, .. }| ChosenNic { name, reason, details };
    Network { rank, transport, nics: nics.into_iter().flatten().map(chosen).collect(), error }
}

impl Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "allhands {}, with {} kernels", self.version, self.instruction_set)?;

        let machine = &self.topology;
        let parts = |parts: &[String]| match parts {
            [] => "none".to_owned(),
            _ => format!("{}: [{}]", parts.len(), parts.join("] [")),
        };
        let nic = |nic: &Nic| {
            let kind = if nic.is_rdma { "RDMA device" } else { "interface" };
            (kind, format!("{}, near processors {}", nic.name, nic.near_processors))
        };
        let rows = [
            ("processors", machine.processors.clone()),
            ("sockets", parts(&machine.sockets)),
            ("NUMA domains", parts(&machine.numa_domains)),
            ("L3 caches", parts(&machine.l3_caches)),
            ("cores", machine.cores.len().to_string()),
        ];
        let title = if machine.is_this_system { "Topology" } else { "Topology (pretend)" };
        section(formatter, title, rows.into_iter().chain(machine.nics.iter().map(nic)).collect())?;

        let state = |transport: &Transport| match &transport.reason {
            Some(reason) => format!("unusable: {reason}"),
            None if transport.devices.is_empty() => "usable".to_owned(),
            None => format!("usable: {}", transport.devices.join(", ")),
        };
        section(formatter, "Transports", self.transports.iter().map(|found| (&*found.name, state(found))).collect())?;

        // Each line names the rank, since a launcher mixes the ranks' reports.
        let Network { rank, transport, nics, error } = &self.network;
        let (rank, transport) = (format!("rank {rank}"), transport.as_deref().unwrap_or_default());
        let chosen = nics.iter().flat_map(|ChosenNic { name, reason, details }| {
            [format!("uses {name} over {transport}: {reason}"), format!("{name}: {details}")]
        });
        let rows = chosen.chain(error.iter().map(|error| format!("uses no NIC: {error}")));
        section(formatter, "NICs between nodes", rows.map(|row| (&*rank, row)).collect())?;

        let value = |setting: &Setting| match (setting.is_set, &*setting.value) {
            (true, value) => value.to_owned(),
            (false, "") => "(unset)".to_owned(),
            (false, value) => format!("{value} (default)"),
        };
        section(formatter, "Settings", self.settings.iter().map(|setting| (&*setting.name, value(setting))).collect())
    }
}

fn section(formatter: &mut fmt::Formatter<'_>, title: &str, rows: Vec<(&str, String)>) -> fmt::Result {
    writeln!(formatter, "\n{title}")?;
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    rows.iter().try_for_each(|(name, value)| writeln!(formatter, "  {name:width$}  {value}"))
}
