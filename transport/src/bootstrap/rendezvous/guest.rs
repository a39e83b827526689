//! The part of every rank but 0: call until rank 0 answers, and wait to hear that all have come.

use super::proof::{Challenge, Signature, Signer};
use super::{Rendezvous, read_reply};
use crate::{Error, Result};
use bytemuck::{Zeroable, bytes_of, bytes_of_mut};
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(50);
/// The longest wait on one address, before the next gets its turn.
const ATTEMPT: Duration = Duration::from_secs(3);

pub(super) fn visit(rendezvous: &Rendezvous) -> Result<TcpStream> {
    let Rendezvous { address, rank, patience, .. } = rendezvous;
    let start = Instant::now();
    let mut host = loop {
        // The name is looked up each time, since a container gets its name only when it starts.
        let cause = match connect(address).and_then(|host| introduce(host, rendezvous)) {
            Ok(host) => break host?,
            Err(cause) => cause,
        };
        if start.elapsed() >= *patience {
            return Err(Error::Launcher(format!(
                "rank 0 is missing: rank {rank} has had no answer from {address} for {patience:?} ({cause}). Check \
                 ALLHANDS_RENDEZVOUS and the firewall, and that the job has not started with another rank {rank}; \
                 ALLHANDS_TIMEOUT sets the time"
            )));
        }
        std::thread::sleep(PAUSE.max(start.elapsed() / 20).min(ATTEMPT));
    };
    // Rank 0 began to wait before this moment, so it gives its verdict in time.
    let verdict = host.set_read_timeout(Some(*patience + ATTEMPT)).and_then(|()| read_reply(&mut host));
    verdict.map_err(|cause| super::left(0, cause.to_string()))?.map(|_| host)
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in address.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, ATTEMPT));
    }
    let host = outcome?;
    // While nobody listens on a port of this host, the kernel may hand out that very port, and connect it to itself.
    if host.local_addr()? == host.peer_addr()? {
        rustix::net::sockopt::set_socket_linger(&host, Some(Duration::ZERO))?;
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(host)
}

/// The outer error is the connection's, and is worth another attempt.
fn introduce(mut host: TcpStream, rendezvous: &Rendezvous) -> io::Result<Result<TcpStream>> {
    let Rendezvous { address, rank, size, secret, .. } = rendezvous;
    let refuse = |text: String| Ok(Err(Error::Launcher(text)));
    let (mut challenge, mut signature) = (Challenge::zeroed(), Signature::default());
    host.set_read_timeout(Some(ATTEMPT))?;
    host.read_exact(bytes_of_mut(&mut challenge))?;
    if !challenge.is_ours() {
        return refuse(format!("what listens at {address} is not rank 0 of this version: check ALLHANDS_RENDEZVOUS"));
    }
    let claim = challenge.answer(rank.0, *size, secret).map_err(io::Error::other)?;
    host.write_all(bytes_of(&claim))?;
    host.read_exact(&mut signature)?;
    if !challenge.is_signed(&claim, Signer::Host, secret, &signature) {
        return refuse(format!("rank 0 at {address} has another ALLHANDS_SECRET than rank {rank}: give all the same"));
    }
    Ok(Ok(host))
}
