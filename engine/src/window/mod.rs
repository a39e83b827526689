//! Windows: memory that the ranks of a team read and write one-sidedly, in bytes and raw pointers.
//!
//! Node mates map each other's parts, so their puts and gets are plain copies. The rest is `traffic`, which every wait
//! advances. A window has a team of its own: its failures poison that team, and its memory is reclaimed when that team
//! has closed, which shows that no rank can reach it any more. The `loss` of a rank ends only the dealings with that one.

mod create;
mod gaps;
mod loss;
mod registered;
mod signals;
mod transfer;
mod wait;

pub use crate::traffic::Atomic;
pub use gaps::Gaps;
pub use registered::{Allocation, Registration};

use crate::engine::{Activity, Episode};
use crate::team::Team;
use crate::traffic::Part;
use crate::{Error, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Instant;

/// Names a transfer that still holds its caller's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    rank: usize,
    serial: u64,
    activity: Activity,
}

/// What the handle knows of a rank.
struct Member {
    bytes: usize,
    /// For a rank of this node: its part, and its index among the mates.
    near: Option<(Part, usize)>,
    /// How many of its signals have been waited for.
    taken: AtomicU64,
    /// Whether a wait has found it lost.
    is_lost: AtomicBool,
}

/// A handle on a window, for one thread at a time. When the last clone is dropped the window is flushed, and then
/// freed in the background.
///
/// Towards one rank, a signal, a get and an atomic each follow all the puts that were started before them.
#[derive(Clone)]
pub struct Window(Arc<Handle>);

struct Handle {
    team: Team,
    /// Its name in this rank's traffic.
    number: u32,
    members: Vec<Member>,
    own: Part,
    own_mate: usize,
    spans_nodes: bool,
    /// A NIC's atomics are not atomic against a processor's, so then even a rank's own go through its NIC.
    has_nic_atomics: bool,
    /// Whether it is known to be freed or to have failed.
    is_over: AtomicBool,
    /// The rank that a wait for any signal looks at first.
    next_signaller: AtomicUsize,
    /// Whether a report or a trace is wanted.
    is_recorded: bool,
}

impl Window {
    /// The window's own team, whose ranks are those of the team that made it. Make no calls on it.
    pub fn team(&self) -> &Team {
        &self.0.team
    }

    /// The length of a rank's part.
    pub fn bytes(&self, rank: usize) -> Result<usize> {
        Ok(self.0.member(rank)?.bytes)
    }

    /// Where a rank's part is mapped, at a page boundary, if the rank is on this node.
    pub fn address(&self, rank: usize) -> Result<Option<*mut u8>> {
        Ok(self.0.member(rank)?.near.as_ref().map(|(part, _)| part.mapping.start()))
    }

    /// Flushes, and waits until every rank has freed the window. The memory goes with the last handle.
    pub fn free(&self) -> Result<()> {
        let flushed = self.0.withdraw()?;
        self.0.team.close().map_err(|error| self.0.as_known(error)).and(flushed)
    }
}

impl Handle {
    #[inline]
    fn member(&self, rank: usize) -> Result<&Member> {
        let size = self.members.len();
        self.members
            .get(rank)
            .ok_or_else(|| Error::argument(format_args!("the window has {size} ranks, so no rank {rank}")))
    }

    /// Checks an access, and returns the part if it is mapped here.
    #[inline]
    fn locate(&self, verb: &str, rank: usize, offset: usize, bytes: usize) -> Result<Option<&Part>> {
        self.check_usable()?;
        let member = self.member(rank).map_err(|error| error.within(verb))?;
        if member.is_lost.load(Relaxed) {
            return Err(self.known_loss(rank));
        } else if offset.checked_add(bytes).is_none_or(|end| end > member.bytes) {
            return Err(Error::argument(format_args!(
                "{verb}: {bytes} bytes at byte {offset} do not fit rank {rank}'s part of the window, which has {} bytes",
                member.bytes
            )));
        }
        Ok(member.near.as_ref().map(|(part, _)| part))
    }

    #[inline]
    fn check_usable(&self) -> Result<()> {
        if !self.is_over.load(Relaxed) {
            return Ok(());
        }
        self.team.runtime().with(|engine| self.check_sound(engine))?;
        Err(Error::argument("the window has been freed"))
    }

    /// Does `body`, and enters it in the report and the trace if those are wanted.
    #[inline(always)]
    fn recorded<R>(
        &self,
        activity: Activity,
        rank: Option<usize>,
        bytes: usize,
        body: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let start = self.is_recorded.then(Instant::now);
        let outcome = body();
        if let Some(start) = start {
            self.record(Episode { activity, start, peer: rank.map(|rank| rank as u32) }, bytes, outcome.as_ref().err());
        }
        outcome
    }

    #[cold]
    fn record(&self, episode: Episode, bytes: usize, error: Option<&Error>) {
        self.team.runtime().with(|engine| engine.record_activity(self.team.channel(), episode, bytes, error));
    }

    /// Ends this rank's use of the window, and lets ranks that wait for its signals find that out. The inner result
    /// says whether all its transfers found their targets alive.
    fn withdraw(&self) -> Result<Result<()>> {
        let flushed = self.flush(None);
        self.check_usable()?;
        self.is_over.store(true, Relaxed);
        self.own.flags().mark_freed();
        Ok(flushed)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let runtime = self.team.runtime();
        if std::thread::panicking() {
            runtime.abandon("this rank panicked");
        }
        if runtime.is_usable()
            && !self.is_over.load(Relaxed)
            && let Err(error) = self.withdraw()
            && !runtime.is_finished()
        {
            eprintln!("allhands: a window that nobody flushed failed: {error}");
        }
    }
}
