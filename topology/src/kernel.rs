//! What every rank asks at start-up, read from the kernel's own files.
//!
//! hwloc knows the same, but first loads all its plugins, which takes longer than the rest of start-up. Only the
//! environment can prevent that, and the environment belongs to the program and its MPI.

use crate::{CpuSet, Location};
use std::fs::{read_dir, read_to_string};
use std::path::{Path, PathBuf};

impl Location {
    /// Where a process sits on this machine that may run on `processors`. A domain's number is its lowest processor.
    pub fn of(processors: &CpuSet) -> Self {
        Self::under(Path::new("/sys/devices/system/cpu"), processors)
    }

    fn under(root: &Path, processors: &CpuSet) -> Self {
        let Some(first) = processors.iter().next() else { return Self::default() };
        let processor = root.join(format!("cpu{first}"));
        let domain = |list: PathBuf| {
            let members = CpuSet::parse(&read_to_string(list).ok()?)?;
            members.iter().next().filter(|_| members.includes(processors))
        };
        let is_third = |cache: &PathBuf| read_to_string(cache.join("level")).is_ok_and(|level| level.trim() == "3");
        let cache = entries(&processor.join("cache"), "index").find(is_third);
        Self {
            package: domain(processor.join("topology/core_siblings_list")),
            numa_domain: entries(&processor, "node").find_map(|node| domain(node.join("cpulist"))),
            cache: cache.and_then(|cache| domain(cache.join("shared_cpu_list"))),
        }
    }
}

/// A device as the kernel lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// Such as `mlx5_0` or `rdmap16s27`.
    pub name: String,
    /// Such as `efa`, or empty for a device without hardware.
    pub driver: String,
}

/// The devices in `/sys/class/CLASS`. As for rdma-core, `SYSFS_PATH` names another place than `/sys`.
pub fn devices_of_class(class: &str) -> Vec<Device> {
    let root = PathBuf::from(std::env::var_os("SYSFS_PATH").unwrap_or_else(|| "/sys".into()));
    let last_part = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let device = |path: PathBuf| Device {
        name: last_part(&path),
        driver: last_part(&path.join("device/driver").read_link().unwrap_or_default()),
    };
    entries(&root.join("class").join(class), "").map(device).collect()
}

/// Whether this machine has any RDMA device. Slingshot's have a class of their own.
pub fn has_rdma_device() -> bool {
    ["infiniband", "cxi"].iter().any(|class| !devices_of_class(class).is_empty())
}

/// What a folder holds under names that start with `prefix`. A kernel may lack the folder.
fn entries(folder: &Path, prefix: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let all = read_dir(folder).into_iter().flatten().flatten();
    all.filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix)).map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Detail, Source, Topology};

    /// Checks that the files and hwloc put the same sets of processors in the same domains.
    fn assert_agree(root: &Path, machine: &Topology) {
        let all: Vec<u32> = machine.processors.iter().take(32).collect();
        let sets = all.iter().flat_map(|&one| all.iter().map(move |&other| CpuSet::from_iter([one, other])));
        let mut numbers = std::collections::BTreeSet::new();
        for set in sets {
            let kinds = |at: Location| [at.package, at.numa_domain, at.cache];
            let (ours, theirs) = (kinds(Location::under(root, &set)), kinds(machine.locate(&set)));
            assert_eq!(ours.map(|number| number.is_some()), theirs.map(|number| number.is_some()), "{set}");
            numbers.extend((0..3).map(|kind| (kind, ours[kind], theirs[kind])));
        }
        for (one, other) in numbers.iter().flat_map(|one| numbers.iter().map(move |other| (one, other))) {
            assert!(one.0 != other.0 || (one.1 == other.1) == (one.2 == other.2), "{one:?} and {other:?}");
        }
    }

    #[test]
    fn this_machine_reads_as_in_hwloc() {
        let machine = Topology::load(&Source::ThisSystem, Detail::Processors).unwrap();
        assert_agree(Path::new("/sys/devices/system/cpu"), &machine);
    }

    #[test]
    fn a_machine_of_many_domains_reads_as_in_hwloc() {
        let text = "pack:2 numa:2 l3:2 core:2 pu:2(indexes=core:pu)";
        let machine = Topology::load(&Source::pretend(text), Detail::Processors).unwrap();
        let root = tempfile::tempdir().unwrap();
        for (domains, file, level) in [
            (&machine.packages, "topology/core_siblings_list", None),
            (&machine.numa_domains, "node7/cpulist", None),
            (&machine.cores, "cache/index3/shared_cpu_list", Some("2\n")),
            (&machine.caches, "cache/index2/shared_cpu_list", Some("3\n")),
        ] {
            for members in domains.iter().map(|domain| &domain.processors) {
                for list in members.iter().map(|processor| root.path().join(format!("cpu{processor}/{file}"))) {
                    std::fs::create_dir_all(list.parent().unwrap()).unwrap();
                    std::fs::write(&list, format!("{members}\n")).unwrap();
                    level.inspect(|level| std::fs::write(list.with_file_name("level"), level).unwrap());
                }
            }
        }
        assert_agree(root.path(), &machine);
        assert_eq!(Location::under(root.path(), &CpuSet::from_iter([99])), Location::default());
    }
}
