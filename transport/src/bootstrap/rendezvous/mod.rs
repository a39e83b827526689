//! A start with no launcher: every rank connects to rank 0, which then serves them an allgather.
//!
//! The connections close when start-up ends, so from then on rank 0 is a rank like any other.

mod guest;
mod host;
mod proof;

use super::{decode, encode};
use crate::settings::Scope::Local;
use crate::settings::{Environment, parse_number, parse_seconds};
use crate::{Error, Result, WorldRank};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

/// Rank 0 holds a descriptor for each rank, and what it sends grows with the square of their number.
const MAX_RANKS: u32 = 4096;
/// How long ranks wait for each other where `ALLHANDS_TIMEOUT` is unset.
const PATIENCE: Duration = Duration::from_secs(120);
/// The longest reply of rank 0's.
const MAX_REPLY_BYTES: usize = 1 << 20;

/// The variables, as far as they are set.
pub(crate) struct Variables {
    address: Option<String>,
    rank: Option<u32>,
    ranks: Option<u32>,
    secret: Option<String>,
}

impl Variables {
    pub(crate) fn read(environment: &mut Environment) -> Result<Self> {
        Ok(Self {
            address: environment.optional("ALLHANDS_RENDEZVOUS", Local, parse_address)?,
            rank: environment.optional("ALLHANDS_RANK", Local, parse_number)?,
            ranks: environment.optional("ALLHANDS_RANKS", Local, parse_ranks)?,
            secret: environment.secret("ALLHANDS_SECRET"),
        })
    }

    /// Whether the user has said that the job has one rank, whatever a launcher's variables suggest.
    pub(super) fn is_alone(&self) -> bool {
        self.ranks == Some(1)
    }
}

fn parse_address(text: &str) -> std::result::Result<String, String> {
    match text.rsplit_once(':').map(|(host, port)| (host.trim(), parse_number::<u16>(port))) {
        Some((host, Ok(port @ 1..))) if !host.is_empty() && !host.contains(['/', ' ']) => Ok(format!("{host}:{port}")),
        _ => Err("expected rank 0's host and a port from 1, such as node1:29400 or [fd00::1]:29400".into()),
    }
}

fn parse_ranks(text: &str) -> std::result::Result<u32, String> {
    let ranks = parse_number(text).ok().filter(|ranks| (1..=MAX_RANKS).contains(ranks));
    ranks.ok_or_else(|| format!("expected 1 to {MAX_RANKS} ranks; a larger job needs a launcher such as srun"))
}

/// Where and as whom this process joins.
pub(super) struct Rendezvous {
    address: String,
    pub(super) rank: WorldRank,
    pub(super) size: u32,
    secret: String,
    patience: Duration,
}

impl Rendezvous {
    /// `None` if `ALLHANDS_RENDEZVOUS` is unset.
    pub(super) fn new(variables: &Variables, environment: &mut Environment) -> Result<Option<Self>> {
        let Some(address) = variables.address.clone() else { return Ok(None) };
        let unset = |name, meaning| {
            Error::Setting(format!("ALLHANDS_RENDEZVOUS is set, but {name} is not: set it to {meaning}"))
        };
        let rank = variables.rank.ok_or_else(|| unset("ALLHANDS_RANK", "this process's rank, from 0"))?;
        let size = variables.ranks.ok_or_else(|| unset("ALLHANDS_RANKS", "the number of ranks"))?;
        let secret =
            variables.secret.clone().ok_or_else(|| unset("ALLHANDS_SECRET", "a random text, the same on all ranks"))?;
        if rank >= size {
            return Err(Error::Setting(format!(
                "ALLHANDS_RANK is {rank}, but ALLHANDS_RANKS is {size}: ranks count from 0"
            )));
        }
        // A bad timeout is reported to all ranks once they have met.
        let timeout = environment.optional("ALLHANDS_TIMEOUT", Local, parse_seconds).unwrap_or_default();
        let patience = timeout.map_or(PATIENCE, |time| time.unwrap_or(Duration::from_secs(u32::MAX.into())));
        Ok(Some(Self { address, rank: WorldRank(rank), size, secret, patience }))
    }

    /// Waits until all ranks have met.
    pub(super) fn meet(&self) -> Result<Star> {
        let star = match (self.rank.0, self.size) {
            (_, 1) => Star::Host(Vec::new()),
            (0, _) => Star::Host(host::gather_guests(self)?),
            _ => Star::Guest(guest::visit(self)?),
        };
        let streams = match &star {
            Star::Host(guests) => guests.as_slice(),
            Star::Guest(host) => std::slice::from_ref(host),
        };
        // Guests outwait rank 0, so that they hear from it who is late.
        let patience = self.patience.max(PATIENCE) * if self.rank.0 == 0 { 1 } else { 2 };
        for stream in streams {
            let timed = stream.set_read_timeout(Some(patience)).and(stream.set_write_timeout(Some(patience)));
            timed.and(stream.set_nodelay(true)).map_err(|cause| Error::system("set up a connection", cause))?;
        }
        Ok(star)
    }
}

/// One rank's connections.
pub(super) enum Star {
    /// Rank 0's, to the others in their order.
    Host(Vec<TcpStream>),
    /// Another rank's, to rank 0.
    Guest(TcpStream),
}

impl Star {
    pub(super) fn allgather(&mut self, own: &[u8], all: &mut [u8]) -> Result<()> {
        match self {
            Self::Guest(host) => {
                let reply = host.write_all(own).and_then(|()| read_reply(host));
                let blocks = reply.map_err(|cause| left(0, cause.to_string()))??;
                (blocks.len() == all.len()).then(|| all.copy_from_slice(&blocks)).ok_or_else(super::garbled)
            }
            Self::Host(guests) => {
                all[..own.len()].copy_from_slice(own);
                let mut blocks = (1..).zip(guests.iter_mut()).zip(all.chunks_mut(own.len()).skip(1));
                let failed = blocks.find_map(|((rank, guest), block)| Some((rank, guest.read_exact(block).err()?)));
                let reply = failed
                    .map_or_else(|| Reply::Blocks(all.to_vec()), |(rank, cause)| Reply::Left(rank, cause.to_string()));
                reply.send(guests.iter()).map(drop)
            }
        }
    }
}

/// What rank 0 says to all the others.
#[derive(serde::Serialize, serde::Deserialize)]
enum Reply {
    Blocks(Vec<u8>),
    /// Why the ranks do not form a job.
    Refusal(String),
    Left(u32, String),
}

impl Reply {
    /// Returns what it means, which is the same for rank 0.
    fn send<'a>(self, guests: impl Iterator<Item = &'a TcpStream>) -> Result<Vec<u8>> {
        let body = encode(&self);
        let frame = [&(body.len() as u32).to_le_bytes(), body.as_slice()].concat();
        for mut guest in guests {
            // A guest that has gone is missed in the next round, or by the job's first call.
            _ = guest.write_all(&frame);
        }
        self.meaning()
    }

    fn meaning(self) -> Result<Vec<u8>> {
        match self {
            Self::Blocks(blocks) => Ok(blocks),
            Self::Refusal(text) => Err(Error::Launcher(text)),
            Self::Left(rank, cause) => Err(left(rank, cause)),
        }
    }
}

/// The outer error is the connection's.
fn read_reply(host: &mut TcpStream) -> io::Result<Result<Vec<u8>>> {
    let mut length = [0; 4];
    host.read_exact(&mut length)?;
    let mut body = vec![0; MAX_REPLY_BYTES.min(u32::from_le_bytes(length) as usize)];
    host.read_exact(&mut body)?;
    Ok(decode(&body).and_then(Reply::meaning))
}

fn left(rank: u32, cause: String) -> Error {
    Error::Lost { peer: WorldRank(rank), reason: format!("it ended or stopped before it had joined the job ({cause})") }
}
