//! PMI-1, as spoken by Hydra, `srun --mpi=pmi2` and `allhands run`: one line of `key=value` words each way, over an
//! inherited socket.

use super::{Launched, MAX_VALUE_BYTES, Store, variable};
use crate::{Error, Result, WorldRank};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, FdFlags, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags};
use std::ffi::{CStr, c_int, c_void};
use std::os::fd::{BorrowedFd, RawFd};

/// The longest line, with its line end.
pub const MAX_LINE_BYTES: usize = 4096;

/// Hydra 4 cuts a line at 1023 characters and reports success, so values stay well short of that.
const MAX_PIECE_CHARACTERS: usize = 512;

/// Ends each piece of a value but the last.
const CONTINUED: char = '+';

/// A request or a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    command: &'a str,
    words: Vec<(&'a str, &'a str)>,
}

impl<'a> Line<'a> {
    /// Parses one line, with or without its line end. Words without `=`, the tail of a message, are passed over.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let refuse = |reason| {
            let start = String::from_utf8_lossy(&bytes[..bytes.len().min(80)]);
            Error::Launcher(format!("the PMI line {start:?} {reason}"))
        };
        if bytes.len() > MAX_LINE_BYTES {
            return Err(refuse("is too long"));
        }
        let text = str::from_utf8(bytes).map_err(|_| refuse("is not text"))?;
        let words: Vec<_> = text.split_ascii_whitespace().filter_map(|word| word.split_once('=')).collect();
        let &(_, command) = words.iter().find(|(key, _)| *key == "cmd").ok_or_else(|| refuse("has no command"))?;
        Ok(Self { command, words })
    }

    /// The value of `cmd`.
    pub fn command(&self) -> &'a str {
        self.command
    }

    /// The value of the first word with this key.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.words.iter().find(|(name, _)| *name == key).map(|&(_, value)| value)
    }
}

/// Why a barrier fails, as `allhands run` words it, when `rank` will never enter it.
pub fn desertion(rank: usize) -> String {
    format!("rank_{rank}_left_during_start-up")
}

fn deserter(reason: &str) -> Option<WorldRank> {
    reason.strip_prefix("rank_")?.strip_suffix("_left_during_start-up")?.parse().ok().map(WorldRank)
}

struct Client {
    /// Borrowed for good: it was inherited, and closing it tells some launchers that the process has died.
    socket: BorrowedFd<'static>,
    rank: WorldRank,
    space: String,
    piece_characters: usize,
}

pub(super) fn connect() -> Result<Launched> {
    let number = |name| {
        let text = variable(name).unwrap_or_default();
        let number = text.parse::<RawFd>().ok().filter(|&number| number >= 0);
        number.ok_or_else(|| Error::Launcher(format!("the launcher set {name} to {text:?}, which is not a number")))
    };
    let (descriptor, rank, size) = (number("PMI_FD")?, number("PMI_RANK")? as u32, number("PMI_SIZE")? as u32);
    if rank >= size {
        return Err(Error::Launcher(format!("the launcher set PMI_RANK to {rank}, but PMI_SIZE to {size}")));
    }
    // SAFETY: the number is not -1, and the launcher gave this descriptor to the process for its whole life. If the
    // variable is stale, the next call finds no socket there and the descriptor is not used again.
    let socket = unsafe { BorrowedFd::borrow_raw(descriptor) };
    rustix::net::sockopt::socket_type(socket).and_then(|_| rustix::io::fcntl_setfd(socket, FdFlags::CLOEXEC)).map_err(
        |cause| {
            Error::Launcher(format!(
                "PMI_FD={descriptor} is not the launcher's socket ({cause}): a wrapper must leave it open, and a \
                 rank's own child must have PMI_FD, PMI_RANK and PMI_SIZE unset"
            ))
        },
    )?;
    let mut client = Client { socket, rank: WorldRank(rank), space: String::new(), piece_characters: 0 };
    client.begin()?;
    let longest = client.ask("tell its limits", "cmd=get_maxes", "maxes", "vallen_max")?;
    // The launcher's limit counts a terminator, and a piece may end in a mark.
    let room = longest.parse::<usize>().ok().and_then(|longest| longest.checked_sub(2)).filter(|&room| room > 0);
    let room = room.ok_or_else(|| Error::Launcher(format!("the launcher limits values to {longest:?} characters")))?;
    client.piece_characters = room.min(MAX_PIECE_CHARACTERS);
    client.space = client.ask("name the job", "cmd=get_my_kvsname", "my_kvsname", "kvsname")?;
    Ok(Launched { rank: client.rank, size, store: Box::new(client) })
}

/// How the name of the store of `allhands run` starts.
pub const OWN_STORE: &str = "allhands_";

/// The key by which survivors tell `allhands run` that they go on without a rank.
pub fn counted_out_key(rank: usize) -> String {
    format!("ah-counted-out-{rank}")
}

impl Client {
    /// Slurm serves one session for each task. To a second it says nothing, or it hangs up.
    fn begin(&self) -> Result<()> {
        const REQUEST: &str = "cmd=init pmi_version=1 pmi_subversion=1";
        let patience = Timespec { tv_sec: if is_shared_with_mpi() { 5 } else { 20 }, tv_nsec: 0 };
        let answer = self.send(REQUEST).and_then(|()| {
            match retry_on_intr(|| poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&patience))) {
                Ok(0) => Err(Error::Launcher(format!("the launcher has not answered for {} s", patience.tv_sec))),
                _ => self.hear("start a session", REQUEST, "response_to_init", "cmd"),
            }
        });
        answer.map(drop).map_err(|error| {
            Error::Launcher(format!(
                "{error}: Slurm's pmi2 serves only one library in each task. Beside an MPI, start allhands from a \
                 communicator with `init_with`, or use `srun --mpi=pmix`"
            ))
        })
    }

    /// Sends a request, and returns the value of `key` in the reply, which must be a successful `expected`.
    fn ask(&self, purpose: &str, request: &str, expected: &str, key: &str) -> Result<String> {
        self.send(request)?;
        self.hear(purpose, request, expected, key)
    }

    fn hear(&self, purpose: &str, request: &str, expected: &str, key: &str) -> Result<String> {
        let reply = self.receive()?;
        let line = Line::parse(&reply)?;
        let is_good = line.command() == expected && line.get("rc").is_none_or(|code| code == "0");
        line.get(key).filter(|_| is_good).map(str::to_owned).ok_or_else(|| {
            tracing::debug!("the launcher answered `{request:.100}` with {:?}", String::from_utf8_lossy(&reply));
            let reason = line.get("msg").unwrap_or("it gives no reason");
            match deserter(reason) {
                Some(peer) => Error::Lost { peer, reason: "it ended before it had joined the job".to_owned() },
                None => Error::Launcher(format!("the launcher refuses to {purpose} ({})", reason.replace('_', " "))),
            }
        })
    }

    fn send(&self, request: &str) -> Result<()> {
        let line = format!("{request}\n");
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            let sent = self.when_ready(PollFlags::OUT, || rustix::net::send(self.socket, rest, SendFlags::NOSIGNAL))?;
            rest = &rest[sent..];
        }
        Ok(())
    }

    /// The launcher speaks only when asked, so nothing follows the line end.
    fn receive(&self) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        let mut part = [0; MAX_LINE_BYTES];
        while !line.contains(&b'\n') && line.len() <= MAX_LINE_BYTES {
            match self.when_ready(PollFlags::IN, || rustix::net::recv(self.socket, &mut part, RecvFlags::empty()))? {
                (0, _) => return Err(hung_up("end of file")),
                (bytes, _) => line.extend_from_slice(&part[..bytes]),
            }
        }
        Ok(line)
    }

    /// Some launchers hand over a non-blocking socket.
    fn when_ready<T>(&self, event: PollFlags, mut call: impl FnMut() -> rustix::io::Result<T>) -> Result<T> {
        loop {
            match retry_on_intr(&mut call) {
                Err(Errno::AGAIN) => retry_on_intr(|| poll(&mut [PollFd::new(&self.socket, event)], None)),
                outcome => return outcome.map_err(hung_up),
            }
            .map_err(hung_up)?;
        }
    }

    /// The store is one flat space for all ranks, and perhaps for an MPI too.
    fn name(&self, rank: WorldRank, key: &str, piece: usize) -> String {
        format!("kvsname={} key=ah-{key}-{rank}-{piece}", self.space)
    }
}

impl Store for Client {
    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        let text = hex::encode(value);
        for (piece, start) in (0..text.len()).step_by(self.piece_characters).enumerate() {
            let end = text.len().min(start + self.piece_characters);
            let mut request = format!("cmd=put {} value={}", self.name(self.rank, key, piece), &text[start..end]);
            request.extend((end < text.len()).then_some(CONTINUED));
            self.ask("store a value", &request, "put_result", "cmd")?;
        }
        Ok(())
    }

    fn fence(&mut self) -> Result<()> {
        self.ask("wait for the other ranks", "cmd=barrier_in", "barrier_out", "cmd").map(drop).map_err(super::deserted)
    }

    fn get(&mut self, rank: WorldRank, key: &str) -> Result<Vec<u8>> {
        let mut text = String::new();
        for piece in 0.. {
            let request = format!("cmd=get {}", self.name(rank, key, piece));
            let value = self.ask(&format!("look up world rank {rank}"), &request, "get_result", "value")?;
            text.push_str(&value);
            if value.len() < 2 || !value.ends_with(CONTINUED) || text.len() > 2 * MAX_VALUE_BYTES {
                break;
            }
            text.pop();
        }
        hex::decode(text).map_err(|cause| Error::Launcher(format!("the launcher garbled a value: {cause}")))
    }

    fn abort(&mut self, status: i32) {
        // A launcher that cannot be told has gone already.
        let _ = self.send(&format!("cmd=abort exitcode={status}"));
    }

    fn count_out(&mut self, rank: WorldRank) {
        if self.space.starts_with(OWN_STORE) {
            let request = format!("cmd=put kvsname={} key={} value=1", self.space, counted_out_key(rank.0 as usize));
            // At worst the job's status is that of the lost rank.
            _ = self.ask("note a lost rank", &request, "put_result", "cmd");
        }
    }

    fn finish(&mut self) -> Result<()> {
        if is_shared_with_mpi() {
            return Ok(());
        }
        self.ask("let this rank leave", "cmd=finalize", "finalize_ack", "cmd").map(drop)
    }
}

/// Whether the program has started an MPI that speaks on the same socket, as all but Open MPI do. The launcher hangs
/// up after the first `finalize`, so that is left to the MPI.
fn is_shared_with_mpi() -> bool {
    // SAFETY: the name is a C string.
    let find = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    let (query, mut is_started) = (find(c"PMPI_Initialized"), 0);
    if !query.is_null() && find(c"ompi_mpi_comm_world").is_null() {
        // SAFETY: the MPI standard gives the function this type, and allows calling it at any time.
        unsafe {
            std::mem::transmute::<*mut c_void, unsafe extern "C" fn(*mut c_int) -> c_int>(query)(&mut is_started)
        };
    }
    is_started != 0
}

fn hung_up(cause: impl std::fmt::Display) -> Error {
    Error::Launcher(format!("the launcher hung up ({cause})"))
}
