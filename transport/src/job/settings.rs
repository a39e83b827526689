//! The settings that start-up and the transports read.

use crate::bootstrap::rendezvous;
use crate::network::{Choice, MAX_RAILS, Options};
use crate::settings::Scope::{Local, Shared};
use crate::settings::{Environment, parse_flag, parse_number, parse_seconds, parse_word};
use crate::{Error, Result, WorldRank};
use allhands_topology::Source;
use std::time::Duration;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// How a job's ranks are grouped and connected. [`Settings::default`] is what an empty environment gives.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `ALLHANDS_TRANSPORT`: the network between nodes.
    pub transport: Choice,
    /// How to open it, as the only rank of a job. Start-up fills in the rest.
    pub network: Options,
    /// `ALLHANDS_RANKS_PER_NODE` or `ALLHANDS_NODES`.
    pub pretend_nodes: PretendNodes,
    /// `ALLHANDS_SINGLE_COPY`: whether cross-process reads may be tried. Off on one rank is off for its node.
    pub single_copy: bool,
    /// `ALLHANDS_TOPOLOGY`: the machine, real or pretend.
    pub topology: Source,
    /// `ALLHANDS_LOG`.
    log: Option<Targets>,
}

/// How real nodes are split further. Ranks that cannot share memory are never joined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PretendNodes {
    /// They are not.
    None,
    /// Into blocks of this many ranks, which is not zero.
    RanksPerNode(u32),
    /// Into this many blocks, whose sizes differ by one at most.
    Count(u32),
    /// By a letter for each rank.
    Map(String),
}

impl Settings {
    /// Reads the variables.
    pub fn read(environment: &mut Environment) -> Result<Self> {
        let transport = environment.get("ALLHANDS_TRANSPORT", Shared, "auto", |text| {
            text.parse::<Choice>().map_err(|cause| cause.to_string())
        })?;
        let mut devices =
            environment.optional("ALLHANDS_DEVICE", Local, parse_devices)?.unwrap_or_default().into_iter();
        let (device, port) = devices.next().unzip();
        let ranks_per_node = environment.optional("ALLHANDS_RANKS_PER_NODE", Shared, parse_count)?;
        let pretend_nodes = match (ranks_per_node, environment.optional("ALLHANDS_NODES", Shared, parse_nodes)?) {
            (None, nodes) => nodes.unwrap_or(PretendNodes::None),
            (Some(ranks), None) => PretendNodes::RanksPerNode(ranks),
            (Some(_), Some(_)) => {
                return Err(Error::Setting(
                    "ALLHANDS_RANKS_PER_NODE and ALLHANDS_NODES are both set, perhaps one by `--nodes`: keep one"
                        .into(),
                ));
            }
        };
        let parse_signal = |text: &str| parse_word(text, &[("auto", false), ("send", true)]);
        let network = Options {
            device,
            port: port.flatten(),
            further_devices: devices.collect(),
            rails: environment.get("ALLHANDS_RAILS", Local, &MAX_RAILS.to_string(), parse_rails)?,
            connections: environment.optional("ALLHANDS_CONNECTIONS", Local, parse_connections)?,
            gid_index: environment.optional("ALLHANDS_GID_INDEX", Local, parse_number)?,
            service_level: environment.get("ALLHANDS_SERVICE_LEVEL", Local, "0", parse_service_level)?,
            partition_key: environment.optional("ALLHANDS_PARTITION_KEY", Shared, parse_number)?,
            traffic_class: environment.get("ALLHANDS_TRAFFIC_CLASS", Local, "0", parse_number)?,
            signal_by_send: environment.get("ALLHANDS_OFI_SIGNAL", Shared, "auto", parse_signal)?,
            link_timeout: environment.get("ALLHANDS_LINK_TIMEOUT", Local, "20", parse_link_timeout)?,
            ..Options::new(WorldRank(0), 1, 0)
        };
        rendezvous::Variables::read(environment)?;
        // The MPI layer gives these their meaning. A native program may run in the same environment.
        environment.get("ALLHANDS_PASS", Local, "none", |_| Ok(()))?;
        environment.get("ALLHANDS_COMPARE", Local, "0", parse_flag)?;
        Ok(Self {
            transport,
            network,
            pretend_nodes,
            single_copy: environment.get("ALLHANDS_SINGLE_COPY", Local, "on", parse_flag)?,
            topology: environment
                .optional("ALLHANDS_TOPOLOGY", Local, |text| Ok(Source::pretend(text)))?
                .unwrap_or_default(),
            log: environment.optional("ALLHANDS_LOG", Local, parse_log)?,
        })
    }

    /// Sends the log to stderr if `ALLHANDS_LOG` is set. A subscriber that the program installed stays in charge.
    pub fn start_log(&self) {
        if let Some(filter) = self.log.clone() {
            let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(std::io::stderr);
            let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(filter));
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::read(&mut Environment::default()).expect("the defaults are valid")
    }
}

impl PretendNodes {
    /// A number that the ranks of one pretend node share.
    pub(super) fn node_of(&self, rank: u32, size: u32) -> Result<u32> {
        let misfit = |what| Err(Error::Setting(format!("ALLHANDS_NODES {what}, but the job has {size} ranks")));
        match self {
            Self::None => Ok(0),
            Self::RanksPerNode(ranks) => Ok(rank / ranks),
            Self::Count(nodes) if *nodes > size => misfit(format!("asks for {nodes} nodes")),
            Self::Count(nodes) => Ok((u64::from(rank) * u64::from(*nodes) / u64::from(size)) as u32),
            Self::Map(map) if map.len() != size as usize => misfit(format!("places {} ranks", map.len())),
            Self::Map(map) => Ok(map.as_bytes()[rank as usize].into()),
        }
    }
}

type Parsed<T> = std::result::Result<T, String>;

fn parse_devices(text: &str) -> Parsed<Vec<(String, Option<u8>)>> {
    let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
    let devices: Vec<_> = names.map(parse_device).collect::<Parsed<_>>()?;
    let is_repeated = (1..devices.len()).any(|index| devices[..index].contains(&devices[index]));
    let is_good = (1..=MAX_RAILS).contains(&devices.len()) && !is_repeated;
    is_good
        .then_some(devices)
        .ok_or_else(|| format!("expected 1 to {MAX_RAILS} different devices, such as mlx5_0,mlx5_1"))
}

fn parse_rails(text: &str) -> Parsed<usize> {
    let rails = parse_number::<u8>(text).ok().map(usize::from).filter(|rails| (1..=MAX_RAILS).contains(rails));
    rails.ok_or_else(|| format!("expected a number of NICs from 1 to {MAX_RAILS}"))
}

fn parse_connections(text: &str) -> Parsed<u32> {
    parse_number(text).ok().filter(|&count| count >= 2).ok_or_else(|| "expected a number from 2".into())
}

fn parse_device(text: &str) -> Parsed<(String, Option<u8>)> {
    let Some((device, port)) = text.split_once(':') else { return Ok((text.to_owned(), None)) };
    match (device.trim(), parse_number(port)) {
        (device, Ok(port @ 1..)) if !device.is_empty() => Ok((device.to_owned(), Some(port))),
        _ => Err("expected a device such as mlx5_0 or lo, or a device and a port from 1, such as mlx5_0:1".into()),
    }
}

fn parse_count(text: &str) -> Parsed<u32> {
    Some(parse_number(text)?).filter(|&count| count > 0).ok_or_else(|| "expected at least 1".into())
}

fn parse_nodes(text: &str) -> Parsed<PretendNodes> {
    let map = text.replace(|mark: char| mark.is_whitespace() || mark == ',', "").to_ascii_uppercase();
    if !map.is_empty() && map.bytes().all(|letter| letter.is_ascii_uppercase()) {
        return Ok(PretendNodes::Map(map));
    }
    let expected = |_| "expected a number of nodes from 1, or a letter for each rank such as ABBA".into();
    parse_count(text).map(PretendNodes::Count).map_err(expected)
}

fn parse_service_level(text: &str) -> Parsed<u8> {
    parse_number(text).ok().filter(|&level| level < 16).ok_or_else(|| "expected a level from 0 to 15".into())
}

fn parse_link_timeout(text: &str) -> Parsed<Duration> {
    parse_seconds(text)?.filter(|time| !time.is_zero()).ok_or_else(|| "expected a limited time above zero".into())
}

fn parse_log(text: &str) -> Parsed<Targets> {
    let expected = || "expected a level such as debug, or a list such as warn,allhands_transport=trace".to_owned();
    let text: String = text.to_ascii_lowercase().split_whitespace().collect();
    let filter: Targets = text.parse().map_err(|_| expected())?;
    // A misspelt level would be taken for a target, and silence the log.
    let is_meant = |target: &str| target.starts_with("allhands") || text.contains(&format!("{target}="));
    if filter.iter().all(|(target, _)| is_meant(target)) { Ok(filter) } else { Err(expected()) }
}
