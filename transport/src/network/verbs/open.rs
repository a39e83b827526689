//! From the host's devices to a rank's open rails.

use super::handle::check;
use super::meeting::ports_meet;
use super::nic::{self, Nic};
use super::plan::{Planned, plan};
use super::port::{self, Choice, Port};
use super::survey::Devices;
use super::{Verbs, bounds};
use crate::network::{self, Directory, Opened, Options, rails};
use crate::{Error, Result};
use allhands_sys::verbs::{IBV_FORK_DISABLED, Library};
use rustix::process::{Resource, getrlimit};

/// Opens the best ports that will open.
pub fn open(options: &Options, directory: Directory) -> Result<Opened> {
    let mut host = Host::survey(options)?;
    let choices = std::mem::take(&mut host.choices);
    let (planned, spare) = plan(choices, options, |choices| ports_meet(&host.devices, choices, options));
    let (count, mut planned, mut spare) = (planned.len(), planned.into_iter(), Some(spare));
    let mut opened = rails::open(options, directory, |_, directory| {
        // Only the first rail falls back on lesser ports.
        let lesser = spare.take().filter(|_| options.further_devices.is_empty());
        let tries = if lesser.is_some() { usize::MAX } else { 1 };
        let candidates = planned.by_ref().chain(lesser.unwrap_or_default()).take(tries);
        let (endpoint, Planned { reason, apart, .. }) = host.open_first(candidates, count, options, directory)?;
        let nic = network::Nic { reason, apart, equals: 1 + planned.len(), ..endpoint.describe() };
        Ok(Opened { network: Box::new(endpoint), notices: Vec::new(), nics: vec![nic] })
    })?;
    opened.notices.append(&mut host.notices);
    Ok(opened)
}

/// Describes each InfiniBand or RoCE port of this host in a line that starts with its name, such as `mlx5_0:1`.
pub fn devices() -> Result<Vec<String>> {
    let devices = Devices::list()?;
    let mut lines = Vec::new();
    for name in devices.names() {
        match devices.ports(name) {
            Ok(ports) => lines.extend(ports.iter().map(Port::describe)),
            Err(cause) => lines.push(format!("{name} (will not open: {cause})")),
        }
    }
    Ok(lines)
}

impl Verbs {
    /// Opens the one best port, for callers that want [`Verbs::counts`]. The strings are notices for the user.
    pub fn open(options: &Options, directory: Directory) -> Result<(Self, Vec<String>)> {
        let mut host = Host::survey(options)?;
        let choices = std::mem::take(&mut host.choices).into_iter();
        let candidates = choices.map(|choice| Planned { choice, reason: String::new(), apart: None });
        let (endpoint, _) = host.open_first(candidates, 1, options, directory)?;
        Ok((endpoint, host.notices))
    }

    fn describe(&self) -> network::Nic {
        let (nic, limits) = (&self.nic, self.limits);
        let details = format!(
            "{}; {}; MTU {}, max_qp {}, {} connections a rank, {} receives, inline {} B, longest transfer {} B, \
             atomics {}, relaxed ordering {}",
            nic.choice.port.address(&nic.choice.gid),
            nic.model,
            128 << nic.choice.port.mtu,
            nic.max_queue_pairs,
            self.budget.limit,
            nic.receives,
            limits.max_inline,
            limits.max_transfer,
            if limits.atomics { "yes" } else { "no" },
            if nic.library.ibv_reg_mr_iova2.is_some() { "asked for" } else { "not in this libibverbs" },
        );
        let peer_budget = Some(self.budget.limit as u32);
        network::Nic { name: nic.choice.port.to_string(), details, peer_budget, ..network::Nic::default() }
    }
}

struct Host {
    devices: Devices,
    /// The usable ports, best first, or one for each device that the user listed.
    choices: Vec<Choice>,
    /// Why devices and ports have been passed over.
    failures: Vec<String>,
    notices: Vec<String>,
}

impl Host {
    fn survey(options: &Options) -> Result<Self> {
        let (devices, listed) = (Devices::list()?, options.for_each_device());
        let (mut ports, mut failures) = (Vec::new(), Vec::new());
        // The user's choice may also name an interface, which only the GID tables reveal.
        let names = |options: &Options, name: &str| options.device.as_deref() == Some(name);
        let names_devices = listed.iter().all(|options| devices.names().any(|name| names(options, name)));
        for name in devices.names().filter(|name| !names_devices || listed.iter().any(|it| names(it, name))) {
            match devices.ports(name) {
                Ok(found) => ports.extend(found),
                Err(cause) => failures.push(format!("{name}: {}", nic::refused("open the device")(cause))),
            }
        }
        let choices = match &listed[..] {
            [options] => port::choose(&ports, options),
            _ => listed.iter().map(|options| Ok(port::choose(&ports, options)?.remove(0))).collect(),
        };
        let choices = choices.map_err(|error| {
            if failures.is_empty() { error } else { Error::Unavailable(format!("{error}; {}", failures.join("; "))) }
        })?;
        if let Some(index) =
            (1..choices.len()).find(|&index| choices[..index].iter().any(|it| it.port == choices[index].port))
        {
            return Err(Error::Setting(format!(
                "ALLHANDS_DEVICE names {} twice; list each port once",
                choices[index].port
            )));
        }
        let notices = Vec::from_iter(prepare_for_fork(devices.library));
        Ok(Self { devices, choices, failures, notices })
    }

    /// Opens the first candidate that will open, as one of so many rails.
    fn open_first(
        &mut self,
        candidates: impl Iterator<Item = Planned>,
        rails: usize,
        options: &Options,
        directory: Directory,
    ) -> Result<(Verbs, Planned)> {
        let (receives, mut directory) =
            (bounds::receives(getrlimit(Resource::Memlock).current, rails), Some(directory));
        let mut failures = std::mem::take(&mut self.failures);
        for planned in candidates {
            let nic = Nic::open(&self.devices, planned.choice.clone(), receives);
            let name = &planned.choice.port;
            match nic.and_then(|nic| Verbs::start(nic, options, &mut directory)) {
                Ok(endpoint) => {
                    self.notices.extend(failures.iter().map(|it| format!("using {name} and passing over {it}")));
                    return Ok((endpoint, planned));
                }
                Err(error) => failures.push(format!("{name}: {error}")),
            }
        }
        Err(Error::Unavailable(format!("no InfiniBand or RoCE port will open: {}", failures.join("; "))))
    }
}

/// Keeps a fork from moving registered pages away from the NIC, on kernels that would. Returns a notice if it cannot.
fn prepare_for_fork(library: &Library) -> Option<String> {
    // SAFETY: neither call has a precondition.
    let prepared = unsafe {
        let needed = library.ibv_is_fork_initialized.is_none_or(|status| status() == IBV_FORK_DISABLED);
        if needed { check((library.ibv_fork_init)()) } else { Ok(()) }
    };
    let cause = prepared.err()?;
    Some(format!("a fork could corrupt RDMA transfers ({cause}); if this program forks, set RDMAV_FORK_SAFE=1"))
}
