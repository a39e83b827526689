//! Which port, GID and partition a rank uses. Pure: the attributes come in as data.

use crate::network::Options;
use crate::{Error, Result};
use std::cmp::Reverse;
use std::fmt;
use std::net::Ipv6Addr;

/// The bit of a partition key that marks a full member. Two limited members cannot talk to each other.
pub(super) const FULL_MEMBER: u16 = 0x8000;

/// How packets from a GID travel, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fabric {
    InfiniBand,
    RoceV2,
    RoceV1,
}

impl fmt::Display for Fabric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::InfiniBand => "InfiniBand",
            Self::RoceV2 => "RoCE v2",
            Self::RoceV1 => "RoCE v1",
        })
    }
}

/// An entry of a port's GID table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Gid {
    pub(super) index: u8,
    pub(super) value: Ipv6Addr,
    pub(super) fabric: Fabric,
    /// The Ethernet interface whose address this is.
    pub(super) interface: Option<String>,
}

impl Gid {
    fn is_link_local(&self) -> bool {
        let ipv4 = self.value.to_ipv4_mapped();
        self.fabric != Fabric::InfiniBand && ipv4.map_or(self.value.is_unicast_link_local(), |ip| ip.is_link_local())
    }

    /// Lower is better: routable first, and IPv4, which clusters configure, before IPv6, which appears by itself.
    fn preference(&self) -> (Fabric, bool, bool) {
        (self.fabric, self.is_link_local(), self.value.to_ipv4_mapped().is_none())
    }
}

/// What a port reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Port {
    pub(super) device: String,
    pub(super) number: u8,
    pub(super) active: bool,
    pub(super) lid: u16,
    /// As `enum ibv_mtu`: 1 is 256 bytes and 5 is 4096.
    pub(super) mtu: u8,
    pub(super) megabits: u32,
    pub(super) max_message: u32,
    pub(super) needs_global_route: bool,
    pub(super) gids: Vec<Gid>,
    pub(super) partition_keys: Vec<u16>,
}

impl Port {
    pub(super) fn describe(&self) -> String {
        let Some(gid) = self.gids.iter().min_by_key(|gid| gid.preference()) else {
            return format!("{self} ({})", if self.active { "no address" } else { "not active" });
        };
        format!("{self} ({})", self.address(gid))
    }

    /// Its kind, its rate and the address that goes with one of its GIDs.
    pub(super) fn address(&self, gid: &Gid) -> String {
        let address = match gid.fabric {
            Fabric::InfiniBand => format!("LID {}", self.lid),
            Fabric::RoceV2 | Fabric::RoceV1 => format!("GID {} is {}", gid.index, gid.value.to_canonical()),
        };
        format!("{}, {} Gb/s, {address}", gid.fabric, f64::from(self.megabits) / 1000.0)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.device, self.number)
    }
}

/// The rate that a port's `active_width` and `active_speed` encode.
pub(super) fn megabits(width: u8, speed: u8) -> u32 {
    const LANES: [u32; 5] = [1, 4, 8, 12, 2];
    const LANE_MEGABITS: [u32; 8] = [2_500, 5_000, 10_000, 10_000, 14_000, 25_000, 50_000, 100_000];
    let decode = |table: &[u32], bit: u8| table.get(bit.trailing_zeros() as usize).copied().unwrap_or(0);
    decode(&LANES, width) * decode(&LANE_MEGABITS, speed)
}

/// A port with everything chosen that addressing needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Choice {
    pub(super) port: Port,
    pub(super) gid: Gid,
    pub(super) partition_index: u16,
    pub(super) service_level: u8,
    pub(super) traffic_class: u8,
}

impl Choice {
    /// Its kind and rate. Lower is better.
    pub(super) fn class(&self) -> impl Ord + use<> {
        (self.gid.preference(), Reverse(self.port.megabits))
    }

    pub(super) fn distance(&self, options: &Options) -> u32 {
        let known = options.device_distances.iter().find(|(device, _)| *device == self.port.device);
        known.map_or(u32::MAX, |(_, distance)| *distance)
    }
}

/// The usable ports in the order in which this rank tries them.
///
/// The kind of network counts before distance: a near Ethernet or management port would cut the rank off from those
/// on the cluster's real fabric. A host's ranks take turns among the ports that tie.
pub(super) fn choose(ports: &[Port], options: &Options) -> Result<Vec<Choice>> {
    let mut choices = Vec::new();
    let mut refusals = Vec::new();
    for port in ports {
        match settle(port, options) {
            Ok(choice) => choices.push(choice),
            Err(why) => refusals.push(format!("{port} {why}")),
        }
    }
    if choices.is_empty() {
        let detail = if ports.is_empty() { "none was found".to_owned() } else { refusals.join("; ") };
        return Err(Error::Unavailable(format!("no InfiniBand or RoCE port can be used: {detail}")));
    }
    let merit = |choice: &Choice| (choice.class(), choice.distance(options));
    choices.sort_by_cached_key(|choice| (merit(choice), choice.port.device.clone(), choice.port.number));
    for tied in choices.chunk_by_mut(|left, right| merit(left) == merit(right)) {
        tied.rotate_left(options.host_index % tied.len());
    }
    Ok(choices)
}

/// Applies the user's settings to one port, or says why it will not do.
fn settle(port: &Port, options: &Options) -> std::result::Result<Choice, String> {
    if !port.active {
        return Err("is not active (check its cable and the subnet manager)".into());
    }
    if let Some(number) = options.port.filter(|&number| number != port.number) {
        return Err(format!("is not the chosen port {number}"));
    }
    let mut gids: Vec<&Gid> = port.gids.iter().collect();
    if let Some(name) = options.device.as_deref().filter(|name| !name.eq_ignore_ascii_case(&port.device)) {
        gids.retain(|gid| gid.interface.as_deref().is_some_and(|interface| interface.eq_ignore_ascii_case(name)));
        if gids.is_empty() {
            return Err(format!("is not the chosen device {name:?} (see ALLHANDS_DEVICE)"));
        }
    }
    let gid = match options.gid_index {
        Some(index) => gids.iter().find(|gid| gid.index == index).ok_or_else(|| {
            format!("has no GID at index {index}, only at {:?}", gids.iter().map(|gid| gid.index).collect::<Vec<_>>())
        })?,
        None => gids.iter().min_by_key(|gid| gid.preference()).ok_or("has no GID (give its interface an address)")?,
    };
    let wanted = |key: u16| options.partition_key.is_none_or(|chosen| (chosen ^ key) & !FULL_MEMBER == 0);
    let partitions = (0..).zip(&port.partition_keys).filter(|&(_, &key)| key & !FULL_MEMBER != 0 && wanted(key));
    let (partition_index, _) = partitions.min_by_key(|&(_, key)| key & FULL_MEMBER == 0).ok_or_else(|| {
        let chosen = options.partition_key.map_or("any partition".into(), |key| format!("partition {key:#06x}"));
        format!("is not a member of {chosen}")
    })?;
    Ok(Choice {
        port: port.clone(),
        gid: (*gid).clone(),
        partition_index,
        service_level: options.service_level,
        traffic_class: options.traffic_class,
    })
}
