//! The sockets behind a liveness check. Nothing here waits or looks a name up.

use crate::node::fork::Uninherited;
use nix::net::if_::InterfaceFlags;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

/// Nobody accepts, so this many connections stay with the kernel until the rank ends.
const BACKLOG: i32 = 16;

/// How long the process port's refusal may trail the host port's, having taken another path.
const OVERTAKING: Duration = Duration::from_millis(5);

/// Where a rank is asked.
#[derive(Clone, Copy)]
pub(super) struct Ports {
    process: SocketAddr,
    host: u16,
    /// Tells network stacks apart: one kernel's namespace from another, and one host from another.
    pub(super) stack: u32,
}

impl Ports {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut words = text.split('/');
        let (process, host) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        Some(Self { process, host, stack: u32::from_str_radix(words.next()?, 16).ok()? })
    }
}

impl std::fmt::Display for Ports {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}/{:x}", self.process, self.host, self.stack)
    }
}

/// This rank's own two ports.
pub(super) struct Listener {
    pub(super) ports: Ports,
    /// A forked child that kept it would make its dead parent look alive.
    _process: Uninherited,
    host: OwnedFd,
    /// Descriptors that are given up for a question, so that a rank that has used up all others still finds deaths.
    spares: Vec<OwnedFd>,
}

impl Listener {
    pub(super) fn open(address: Option<IpAddr>) -> Result<Self> {
        let any_port = SocketAddr::new(address.unwrap_or_else(public_address), 0);
        let bind = || {
            let socket = socket(any_port)?;
            net::bind(&socket, &any_port)?;
            Ok((SocketAddr::try_from(net::getsockname(&socket)?)?, socket))
        };
        let ((process_address, process), (host_address, host)) = (bind()?, bind()?);
        net::listen(&process, BACKLOG)?;
        let ports = Ports { process: process_address, host: host_address.port(), stack: network_stack() };
        let mut listener = Self { ports, _process: Uninherited::new(process), host, spares: Vec::new() };
        listener.restock();
        Ok(listener)
    }

    /// Takes spare descriptors again, as far as there are any.
    pub(super) fn restock(&mut self) {
        while self.spares.len() < 2
            && let Ok(spare) = self.host.try_clone()
        {
            self.spares.push(spare);
        }
    }

    /// Dials a rank's ports, unless this rank lacks the means.
    pub(super) fn ask(&mut self, peer: &Ports) -> Option<Question> {
        let process = self.dial(peer.process).ok()?;
        let source = net::getsockname(&process).and_then(SocketAddr::try_from).ok()?;
        if source.ip() == peer.process.ip() && peer.stack != self.ports.stack {
            tracing::debug!("cannot check a rank of another host at {peer}: this host has that address too");
            return None;
        }
        let host = self.dial(SocketAddr::new(peer.process.ip(), peer.host)).ok()?;
        Some(Question { process, host, began: Instant::now(), host_answered: None })
    }

    fn dial(&mut self, address: SocketAddr) -> Result<OwnedFd> {
        let socket = socket(address).or_else(|cause| {
            drop(self.spares.pop().ok_or(cause)?);
            socket(address)
        })?;
        // Closing then leaves no port in TIME_WAIT.
        sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?;
        match net::connect(&socket, &address) {
            // No route is a kind of silence.
            Ok(()) | Err(Errno::INPROGRESS | Errno::NETUNREACH | Errno::HOSTUNREACH) => Ok(socket),
            Err(cause) => Err(cause),
        }
    }
}

/// What a question comes to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Answer {
    Exists,
    Gone,
    Silence,
}

/// A connection on its way to each of a rank's ports.
pub(super) struct Question {
    process: OwnedFd,
    host: OwnedFd,
    began: Instant,
    host_answered: Option<Instant>,
}

impl Question {
    /// The answer, unless it may still come.
    pub(super) fn answer(&mut self, patience: Duration) -> Option<Answer> {
        // The clock comes first, so that a pause of this rank's cannot make an old look count as a late one.
        let (is_late, is_settled) =
            (self.began.elapsed() >= patience, self.host_answered.is_some_and(|at| at.elapsed() >= OVERTAKING));
        let is_refused = |socket| sockopt::socket_error(socket) == Ok(Err(Errno::CONNREFUSED));
        if is_refused(&self.process) {
            return Some(Answer::Gone);
        } else if is_settled || net::getpeername(&self.process).is_ok() {
            return Some(Answer::Exists);
        } else if self.host_answered.is_none() && is_refused(&self.host) {
            self.host_answered = Some(Instant::now());
        }
        (is_late && self.host_answered.is_none()).then_some(Answer::Silence)
    }
}

fn socket(address: SocketAddr) -> Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    net::socket_with(family, SocketType::STREAM, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC, None)
}

/// The address of the interface with the default route, or else of a real device, or else of any.
fn public_address() -> IpAddr {
    let routes = std::fs::read_to_string("/proc/thread-self/net/route").unwrap_or_default();
    let has_default_route = |name| routes.lines().any(|route| route.starts_with(&format!("{name}\t00000000\t")));
    let candidates = nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|interface| {
        let (address, name) = (interface.address?, interface.interface_name);
        // A link-local address means nothing without its interface.
        let v4 = address.as_sockaddr_in().map(|it| it.ip()).filter(|it| !it.is_link_local());
        let v6 = address.as_sockaddr_in6().map(|it| it.ip()).filter(|it| !it.is_unicast_link_local());
        let address = v4.map(IpAddr::V4).or(v6.map(IpAddr::V6)).filter(|it| !it.is_loopback())?;
        let is_device = std::path::Path::new(&format!("/sys/class/net/{name}/device")).exists();
        let order = (!has_default_route(name), !is_device, address.is_ipv6());
        interface.flags.contains(InterfaceFlags::IFF_RUNNING).then_some((order, address))
    });
    candidates.min_by_key(|(order, _)| *order).map_or(Ipv4Addr::LOCALHOST.into(), |(_, address)| address)
}

fn network_stack() -> u32 {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok();
    let namespace = std::fs::metadata("/proc/thread-self/ns/net").map(|file| file.ino()).ok();
    rustc_hash::FxBuildHasher.hash_one((boot, namespace)) as u32
}
