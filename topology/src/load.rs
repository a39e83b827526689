//! Copies what is needed out of hwloc, and lets hwloc go.

use crate::{CpuSet, Domain, Error, Nic, Topology};
use hwlocality::object::TopologyObject;
use hwlocality::object::attributes::ObjectAttributes;
use hwlocality::object::types::{OSDeviceType, ObjectType};
use hwlocality::topology::builder::{BuildFlags, TopologyBuilder, TypeFilter};
use std::path::PathBuf;

/// hwloc takes minutes to build a synthetic machine much larger than this.
const MAX_SYNTHETIC_PROCESSORS: u64 = 8192;

/// `x86` visits every processor in turn, which is slow when all ranks do it and tells nothing that Linux does not.
/// The others wake GPU drivers and X servers.
const UNWANTED_COMPONENTS: [&str; 7] = ["x86", "cuda", "gl", "levelzero", "nvml", "opencl", "rsmi"];

/// Where a topology comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// This machine, within the cpuset of the process's control group.
    #[default]
    ThisSystem,
    /// An hwloc synthetic description, such as `pack:2 l3:2 core:4 pu:1`.
    Synthetic(String),
    /// A file written by `lstopo FILE.xml`.
    Xml(PathBuf),
}

impl Source {
    /// A pretend machine: a description if the text reads like one, and otherwise the path of a file.
    pub fn pretend(text: &str) -> Self {
        let text = text.trim();
        let is_description = text.contains(':') || text.split_whitespace().all(|word| word.parse::<u32>().is_ok());
        if is_description && !text.contains('/') && !text.to_ascii_lowercase().ends_with(".xml") {
            Self::Synthetic(text.split_whitespace().collect::<Vec<_>>().join(" "))
        } else {
            Self::Xml(text.into())
        }
    }
}

/// How much to load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Processors, caches and memory.
    Processors,
    /// The NICs too, for which hwloc scans the buses.
    WithNics,
}

impl Topology {
    /// Reads a topology.
    pub fn load(source: &Source, detail: Detail) -> Result<Self, Error> {
        let machine = build(source, detail).map_err(|cause| {
            Error(match source {
                Source::ThisSystem => format!("hwloc cannot read this machine's topology: {cause}"),
                Source::Synthetic(text) => {
                    format!("{text:?} is not a topology such as \"pack:2 l3:2 core:4 pu:1\": {cause}")
                }
                Source::Xml(path) => format!("cannot read {path:?} as a topology written by lstopo: {cause}"),
            })
        })?;
        let domains = |kind| -> Vec<Domain> {
            let domain = |(index, object)| Domain { index, processors: processors_of(object) };
            (0..).zip(machine.objects_with_type(kind)).map(domain).collect()
        };
        let cores = domains(ObjectType::Core);
        let packages = domains(ObjectType::Package);
        let whole = Self {
            is_this_system: machine.is_this_system(),
            processors: processors_of(machine.root_object()),
            numa_domains: domains(ObjectType::NUMANode),
            caches: domains(ObjectType::L3Cache),
            // Some virtual machines show hardware threads and no cores.
            cores: if cores.is_empty() { domains(ObjectType::PU) } else { cores },
            nics: machine.os_devices().filter_map(|device| nic(device, &packages)).collect(),
            cards: machine.pci_devices().filter_map(|device| card(device, &packages)).collect(),
            packages,
        };
        Ok(whole.within(&copy(&machine.allowed_cpuset())))
    }
}

fn build(source: &Source, detail: Detail) -> Result<hwlocality::Topology, Box<dyn std::error::Error>> {
    // Disallowed processors stay until the domains are numbered, so that every cpuset gives the same numbers.
    let mut builder = TopologyBuilder::new().with_flags(BuildFlags::INCLUDE_DISALLOWED)?;
    if detail == Detail::WithNics {
        builder = builder.with_io_type_filter(TypeFilter::KeepImportant)?;
    }
    match source {
        Source::ThisSystem => {
            for name in UNWANTED_COMPONENTS {
                // Naming a component that this hwloc lacks fails and consumes the builder, so a spare one asks first.
                if TopologyBuilder::new().without_component(name).is_ok() {
                    builder = builder.without_component(name)?;
                }
            }
        }
        Source::Synthetic(text) => {
            let arity = |level: &str| level.split('(').next()?.rsplit(':').next()?.parse().ok();
            if text.split_whitespace().filter_map(arity).fold(1, u64::saturating_mul) > MAX_SYNTHETIC_PROCESSORS {
                return Err(format!("it has more than {MAX_SYNTHETIC_PROCESSORS} processors").into());
            }
            builder = builder.from_synthetic(text)?;
        }
        Source::Xml(path) => {
            // hwloc's own error does not say that a file is missing, and it would wait for a pipe's writer.
            if !path.metadata()?.is_file() {
                return Err("it is no regular file".into());
            }
            std::fs::File::open(path)?;
            builder = builder.from_xml_file(path)?;
        }
    }
    Ok(builder.build()?)
}

fn nic(device: &TopologyObject, packages: &[Domain]) -> Option<Nic> {
    let Some(ObjectAttributes::OSDevice(attributes)) = device.attributes() else { return None };
    let is_rdma = match attributes.device_type() {
        OSDeviceType::OpenFabrics => true,
        OSDeviceType::Network => false,
        _ => return None,
    };
    place(device, device.name()?.to_string_lossy().into_owned(), is_rdma, packages)
}

fn card(device: &TopologyObject, packages: &[Domain]) -> Option<Nic> {
    let Some(ObjectAttributes::PCIDevice(pci)) = device.attributes() else { return None };
    let is_network = matches!(pci.class_id(), 0x0200..=0x02ff | 0x0c06);
    let address = format!("{:04x}:{:02x}:{:02x}.{:x}", pci.domain(), pci.bus_id(), pci.bus_device(), pci.function());
    place(device, address, false, packages).filter(|_| is_network)
}

fn place(device: &TopologyObject, name: String, is_rdma: bool, packages: &[Domain]) -> Option<Nic> {
    let near = processors_of(device.first_non_io_ancestor()?);
    let around = packages.iter().filter(|package| package.processors.meets(&near));
    let package = around.flat_map(|package| package.processors.iter()).collect();
    Some(Nic { name, is_rdma, near, package })
}

fn processors_of(object: &TopologyObject) -> CpuSet {
    object.cpuset().map(|set| copy(&set)).unwrap_or_default()
}

fn copy(set: &hwlocality::cpu::cpuset::CpuSet) -> CpuSet {
    set.iter_set().map(|processor| usize::from(processor) as u32).collect()
}
