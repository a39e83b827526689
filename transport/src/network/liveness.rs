//! Evidence that a peer is dead, which libfabric never gives and verbs gives only once connected.
//!
//! Each rank listens on a TCP socket, its probe port, that never carries data. The kernel answers for it while the
//! process exists, even stopped in a debugger. So a refused connection means that the process is gone, and no answer
//! to connecting or to keepalives means that the link is cut. The kernel answers at most `net.core.somaxconn` peers
//! for a process that does not poll.

use crate::{Error, Result, WorldRank};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType, sockopt};
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

/// The shortest time between two connections to one probe port.
const REST: Duration = Duration::from_millis(100);

/// The time between keepalives, and the kernel's least.
const KEEPALIVE: Duration = Duration::from_secs(1);

/// Why a peer counts as dead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Evidence {
    ProcessGone,
    LinkCut,
}

/// A question to one probe port.
struct Watch {
    probe_port: SocketAddr,
    /// None while resting.
    socket: Option<OwnedFd>,
    dialled: Instant,
    /// Whether the last attempt has yet to be examined.
    fresh: bool,
    /// Since when no connection has got through.
    unanswered: Option<Instant>,
    /// Whether to dial after the rest, or to forget the peer.
    wanted: bool,
}

pub(super) struct Liveness {
    listener: Option<TcpListener>,
    /// At most one for each rank.
    watches: BTreeMap<WorldRank, Watch>,
    pub(super) link_timeout: Duration,
}

impl Liveness {
    /// Listens on `host`, or else on every interface under the host's name. Also returns the probe port's address.
    pub(super) fn listen(host: Option<IpAddr>, link_timeout: Duration) -> Result<(Self, String)> {
        let listen = || {
            let listener = TcpListener::bind((host.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), 0))?;
            listener.set_nonblocking(true)?;
            net::listen(&listener, i32::MAX)?;
            std::io::Result::Ok((listener.local_addr()?, listener))
        };
        let (bound, listener) = listen().map_err(|cause| Error::system("listen for liveness checks", cause))?;
        let probe_port = match host {
            Some(_) => bound.to_string(),
            None => format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), bound.port()),
        };
        Ok((Self { listener: Some(listener), watches: BTreeMap::new(), link_timeout }, probe_port))
    }

    /// Makes this rank look dead.
    pub(super) fn close(&mut self) {
        self.listener = None;
        self.watches.clear();
    }

    /// Hangs up on those who asked, which tells them that we live and makes room in the kernel's queue.
    pub(super) fn answer(&self) {
        while self.listener.as_ref().is_some_and(|listener| listener.accept().is_ok()) {}
    }

    pub(super) fn is_watching(&self) -> bool {
        !self.watches.is_empty()
    }

    pub(super) fn watch(&mut self, peer: WorldRank, probe_port: &str) {
        if let Some(watch) = self.watches.get_mut(&peer) {
            watch.wanted = true;
        } else if let Some(probe_port) = probe_port.to_socket_addrs().ok().and_then(|mut found| found.find(reachable)) {
            let mut watch = Watch {
                probe_port,
                socket: None,
                dialled: Instant::now(),
                fresh: true,
                unanswered: None,
                wanted: true,
            };
            watch.dial(self.link_timeout);
            self.watches.insert(peer, watch);
        } else {
            tracing::debug!("cannot check that world rank {peer} lives: {probe_port} has no address");
        }
    }

    /// Returns the deaths that have come to light.
    pub(super) fn check(&mut self) -> Vec<(WorldRank, Evidence)> {
        let mut deaths = Vec::new();
        self.watches.retain(|&peer, watch| {
            if let Some(evidence) = watch.examine(self.link_timeout) {
                deaths.push((peer, evidence));
                return false;
            }
            let rested = watch.socket.is_none() && watch.dialled.elapsed() >= REST;
            if rested && watch.wanted {
                watch.dial(self.link_timeout);
            }
            !rested || watch.wanted
        });
        deaths
    }
}

/// A link-local address means nothing without its interface.
fn reachable(address: &SocketAddr) -> bool {
    !matches!(address.ip(), IpAddr::V6(host) if host.is_unicast_link_local())
}

impl Watch {
    fn dial(&mut self, link_timeout: Duration) {
        (self.dialled, self.fresh) = (Instant::now(), true);
        let family = if self.probe_port.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let prepare = || {
            let socket =
                net::socket_with(family, SocketType::STREAM, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC, None)?;
            sockopt::set_socket_keepalive(&socket, true)?;
            sockopt::set_tcp_keepidle(&socket, KEEPALIVE)?;
            sockopt::set_tcp_keepintvl(&socket, KEEPALIVE)?;
            sockopt::set_tcp_user_timeout(&socket, link_timeout.as_millis().clamp(1, i32::MAX as u128) as u32)?;
            rustix::io::Result::Ok(socket)
        };
        match prepare().and_then(|socket| match net::connect(&socket, &self.probe_port) {
            Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
            Err(error) => Err(error),
        }) {
            Ok(socket) => self.socket = Some(socket),
            Err(Errno::NETUNREACH | Errno::HOSTUNREACH) => {}
            // Our own lack of descriptors or ports says nothing about the peer.
            Err(_) => return self.unanswered = None,
        }
        self.unanswered.get_or_insert(self.dialled);
    }

    fn examine(&mut self, link_timeout: Duration) -> Option<Evidence> {
        if let Some(socket) = &self.socket {
            match net::recv(socket, &mut [0_u8], RecvFlags::empty()) {
                Err(Errno::AGAIN | Errno::INTR) if net::getpeername(socket).is_ok() => self.unanswered = None,
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(Errno::CONNREFUSED) => return Some(Evidence::ProcessGone),
                // The peer hung up, so it is polling.
                Ok(_) => (self.socket, self.unanswered, self.wanted) = (None, None, false),
                // The probe port has closed, or a middlebox forgot us. Dialling again tells which.
                Err(Errno::CONNRESET | Errno::PIPE) => (self.socket, self.unanswered) = (None, None),
                Err(_) if self.unanswered.is_none() => return Some(Evidence::LinkCut),
                Err(_) => self.socket = None,
            }
        }
        // A failure from before this rank's own absence is stale, so it takes an attempt that is current.
        let current = std::mem::take(&mut self.fresh) || self.socket.is_some();
        (current && self.unanswered.is_some_and(|since| since.elapsed() >= link_timeout)).then_some(Evidence::LinkCut)
    }
}
