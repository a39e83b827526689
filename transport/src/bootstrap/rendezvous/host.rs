//! Rank 0's part: let in those who know the secret, and say who is missing or doubled.
//!
//! Nothing here waits for one connection, so a stranger that says nothing delays nobody.

use super::proof::{Challenge, Claim, Signature, Signer};
use super::{Rendezvous, Reply};
use crate::{Error, Result};
use bytemuck::{Zeroable, bytes_of, bytes_of_mut};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Instant;

/// The most connections that have yet to prove themselves. One more closes the oldest, which may call again.
const MAX_STRANGERS: usize = 128;
/// The most ranks that a message lists.
const MAX_NAMED: usize = 8;

struct Caller {
    stream: TcpStream,
    from: IpAddr,
    challenge: Challenge,
    claim: Claim,
    /// How much of the claim has arrived.
    received: usize,
}

#[derive(Default)]
struct Callers {
    strangers: VecDeque<Caller>,
    guests: Vec<Caller>,
    wrong_secrets: usize,
}

/// The connections of ranks 1 and up, in order.
pub(super) fn gather_guests(rendezvous: &Rendezvous) -> Result<Vec<TcpStream>> {
    let (listener, start, mut callers) = (listen(&rendezvous.address)?, Instant::now(), Callers::default());
    let expected = rendezvous.size as usize - 1;
    while let Some(left) = rendezvous.patience.checked_sub(start.elapsed()).filter(|_| callers.guests.len() < expected)
    {
        let mut watched: Vec<_> = callers.strangers.iter().map(|it| PollFd::new(&it.stream, PollFlags::IN)).collect();
        watched.push(PollFd::new(&listener, PollFlags::IN));
        match poll(&mut watched, Timespec::try_from(left).ok().as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(cause) => return Err(Error::refused("wait for the other ranks", cause)),
        }
        let ready: Vec<_> = watched.iter().map(|it| !it.revents().is_empty()).collect();
        for (stranger, &is_ready) in std::mem::take(&mut callers.strangers).into_iter().zip(&ready) {
            match is_ready {
                true => callers.hear(stranger, &rendezvous.secret),
                false => callers.strangers.push_back(stranger),
            }
        }
        callers.accept(&listener)?;
        if callers.guests.len() >= expected {
            callers.guests.retain(Caller::is_waiting);
        }
    }
    callers.guests.retain(Caller::is_waiting);
    callers.guests.sort_by_key(|guest| guest.claim.rank);
    let verdict = callers.fault(rendezvous).map_or(Reply::Blocks(Vec::new()), Reply::Refusal);
    let streams: Vec<_> = callers.guests.into_iter().map(|guest| guest.stream).collect();
    let blocking = streams.iter().try_for_each(|stream| stream.set_nonblocking(false));
    blocking.map_err(|cause| Error::system("set up a connection", cause))?;
    verdict.send(streams.iter()).map(|_| streams)
}

/// A name stands for all of the host's addresses, since it may resolve to another one here than elsewhere.
fn listen(address: &str) -> Result<TcpListener> {
    let is_exact = address.parse::<SocketAddr>().is_ok() || address.to_ascii_lowercase().starts_with("localhost:");
    let listener = address.to_socket_addrs().and_then(|found| {
        let widen = |mut found: SocketAddr| {
            if !is_exact {
                found.set_ip(if found.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() });
            }
            found
        };
        let listener = TcpListener::bind(found.map(widen).collect::<Vec<_>>().as_slice())?;
        listener.set_nonblocking(true).map(|()| listener)
    });
    listener.map_err(|cause| {
        let mend = match cause.kind() {
            ErrorKind::AddrInUse => "rank 0 is doubled, or another program has that port",
            _ => "on rank 0, ALLHANDS_RENDEZVOUS must name its own host or 0.0.0.0, and a port from 1024",
        };
        Error::Launcher(format!("rank 0 cannot listen at {address} ({cause}): {mend}"))
    })
}

impl Caller {
    /// A guest that has ended does not count, so that it can be started again.
    fn is_waiting(&self) -> bool {
        self.stream.peek(&mut [0]).is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock)
    }
}

impl Callers {
    fn accept(&mut self, listener: &TcpListener) -> Result<()> {
        match listener.accept() {
            Ok((mut stream, from)) => {
                let challenge = Challenge::new()?;
                if stream.set_nonblocking(true).and_then(|()| stream.write_all(bytes_of(&challenge))).is_ok() {
                    self.strangers.drain(..(self.strangers.len() + 1).saturating_sub(MAX_STRANGERS));
                    let from = from.ip().to_canonical();
                    self.strangers.push_back(Caller { stream, from, challenge, claim: Claim::zeroed(), received: 0 });
                }
                Ok(())
            }
            Err(cause) => match Errno::from_io_error(&cause) {
                Some(cause @ (Errno::MFILE | Errno::NFILE)) if self.strangers.pop_front().is_none() => {
                    Err(Error::refused("accept a connection from every rank", cause))
                }
                // Nobody is calling, or the caller has gone already.
                _ => Ok(()),
            },
        }
    }

    fn hear(&mut self, mut caller: Caller, secret: &str) {
        match caller.stream.read(&mut bytes_of_mut(&mut caller.claim)[caller.received..]) {
            Ok(bytes @ 1..) => caller.received += bytes,
            Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            _ => return,
        }
        let Caller { stream, challenge, claim, received, .. } = &mut caller;
        if *received < size_of::<Claim>() {
            self.strangers.push_back(caller);
        } else if !challenge.is_signed(claim, Signer::Guest, secret, &claim.signature) {
            // A stranger gets no signature to try guesses against.
            _ = stream.write_all(&Signature::default());
            self.wrong_secrets += 1;
        } else if stream.write_all(&challenge.sign(claim, Signer::Host, secret)).is_ok() {
            self.guests.push(caller);
        }
    }

    /// Why the guests, sorted by rank, are not the job's other ranks.
    fn fault(&self, Rendezvous { size, patience, address, .. }: &Rendezvous) -> Option<String> {
        if let Some(Caller { claim, .. }) = self.guests.iter().find(|guest| guest.claim.size != *size) {
            return Some(format!(
                "ranks differ in ALLHANDS_RANKS: rank 0 has {size}, rank {} has {}",
                claim.rank, claim.size
            ));
        }
        let alike = self.guests.chunk_by(|one, other| one.claim.rank == other.claim.rank);
        let doubled = alike.filter(|alike| alike.len() > 1).take(MAX_NAMED).map(|alike| {
            format!("rank {} is doubled, from {} and from {}", alike[0].claim.rank, alike[0].from, alike[1].from)
        });
        let is_missing = |rank: &u32| self.guests.binary_search_by_key(rank, |guest| guest.claim.rank).is_err();
        let missing: Vec<_> = (1..*size).filter(is_missing).collect();
        let mut faults: Vec<_> = doubled.collect();
        let mend = match faults.is_empty() {
            true => format!("Rank 0 waited at {address} for {patience:?}, which ALLHANDS_TIMEOUT sets"),
            false => "Give each process an ALLHANDS_RANK of its own".to_owned(),
        };
        faults.extend(missing.iter().take(MAX_NAMED).map(|rank| format!("rank {rank} is missing")));
        faults.extend((missing.len() > MAX_NAMED).then(|| format!("{} more are missing", missing.len() - MAX_NAMED)));
        if faults.is_empty() {
            return None;
        }
        faults
            .extend((self.wrong_secrets > 0).then(|| format!("{} callers lacked ALLHANDS_SECRET", self.wrong_secrets)));
        Some(format!("the job cannot start: {}. {mend}", faults.join("; ")))
    }
}
