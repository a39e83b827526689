//! Windows: memory that the ranks of a team read and write one-sidedly, in bytes and raw pointers.
//!
//! Node mates map each other's parts, so their puts and gets are plain copies. The rest is `traffic`, which every wait
//! advances. A window has a team of its own: its failures poison that team, and its memory is reclaimed when that team
//! has closed, which shows that no rank can reach it any more.

mod create;
mod registered;
mod wait;

pub use crate::traffic::Atomic;
pub use registered::{Allocation, Registration};

use crate::team::Team;
use crate::traffic::{Action, Operation, Part};
use crate::{Error, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};

/// Names a transfer that still holds its caller's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    rank: usize,
    serial: u64,
}

/// What the handle knows of a rank.
struct Member {
    bytes: usize,
    /// For a rank of this node: its part, and its index among the mates.
    near: Option<(Part, usize)>,
    /// How many of its signals have been waited for.
    taken: AtomicU64,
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

    /// Starts to write into a rank's part, and with `signal` to tell it so. `None` means that `data` is free again.
    ///
    /// # Safety
    /// `data` stays valid for `bytes`, and unchanged, until [`Window::wait`] or [`Window::test`] says so.
    #[inline]
    pub unsafe fn put(
        &self,
        rank: usize,
        offset: usize,
        data: *const u8,
        bytes: usize,
        signal: bool,
    ) -> Result<Option<Pending>> {
        let Some(part) = self.0.locate("put", rank, offset, bytes)? else {
            let put = Operation::new(self.0.number, Action::Put { signal }, offset, data.cast_mut(), bytes);
            // SAFETY: the caller's promise.
            return if bytes > 0 || signal { unsafe { self.0.submit(rank, put) } } else { Ok(None) };
        };
        // SAFETY: the range was checked, and the caller vouches for the data, which may lie in the window itself.
        unsafe { std::ptr::copy(data, part.mapping.start().add(offset), bytes) };
        if signal {
            // Release pairs with the Acquire in `take_near_signal`.
            part.signals_from(self.0.own_mate).fetch_add(1, Release);
        }
        Ok(None)
    }

    /// Starts to read from a rank's part. `None` means that the data is there.
    ///
    /// # Safety
    /// `into` stays valid for `bytes`, and untouched, until [`Window::wait`] or [`Window::test`] says so.
    #[inline]
    pub unsafe fn get(&self, rank: usize, offset: usize, into: *mut u8, bytes: usize) -> Result<Option<Pending>> {
        let Some(part) = self.0.locate("get", rank, offset, bytes)? else {
            let get = Operation::new(self.0.number, Action::Get, offset, into, bytes);
            // SAFETY: the caller's promise.
            return if bytes > 0 { unsafe { self.0.submit(rank, get) } } else { Ok(None) };
        };
        if rank == self.0.team.members().rank as usize {
            self.0.serve_peers();
        }
        // Pairs with the fence in `flush`, and makes a loop that watches a word read it anew.
        fence(Acquire);
        // SAFETY: the range was checked, and the caller vouches for the room, which may lie in the window itself.
        unsafe { std::ptr::copy(part.mapping.start().add(offset), into, bytes) };
        Ok(None)
    }

    /// Starts an atomic operation on the word at `offset`. `None` means that its old value is in `old`.
    ///
    /// # Safety
    /// `old` stays valid and untouched until [`Window::wait`] or [`Window::test`] says so.
    #[inline]
    pub unsafe fn atomic(&self, rank: usize, offset: usize, atomic: Atomic, old: *mut u64) -> Result<Option<Pending>> {
        let near = self.0.locate("atomic", rank, offset, 8)?;
        if !offset.is_multiple_of(8) {
            return Err(Error::argument(format_args!("atomic: the offset {offset} is not a multiple of 8 bytes")));
        }
        let Some(part) = near.filter(|_| !self.0.has_nic_atomics) else {
            // The NIC must see what this rank has copied into a mate's part.
            fence(SeqCst);
            // SAFETY: the caller's promise.
            return unsafe {
                self.0.submit(rank, Operation::new(self.0.number, Action::Atomic(atomic), offset, old.cast(), 8))
            };
        };
        self.0.serve_peers();
        // SAFETY: the caller's promise.
        unsafe { old.write_unaligned(atomic.apply(part.word(offset))) };
        Ok(None)
    }

    /// Flushes, and waits until every rank has freed the window. The memory goes with the last handle.
    pub fn free(&self) -> Result<()> {
        self.0.withdraw()?;
        self.0.team.close()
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
        if offset.checked_add(bytes).is_none_or(|end| end > member.bytes) {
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

    /// A rank that spins on a word of its own node may be waiting for a request that only it can serve.
    #[inline]
    fn serve_peers(&self) {
        if self.spans_nodes {
            self.team.runtime().test(|_| ());
        }
    }

    /// # Safety
    /// The operation's local memory is the network's until the operation is over or the window has failed.
    unsafe fn submit(&self, rank: usize, operation: Operation) -> Result<Option<Pending>> {
        let pending = self.team.runtime().with(|engine| {
            self.check_sound(engine)?;
            if engine.is_closing(self.team.channel()) {
                return Err(Error::argument("the window has been freed"));
            }
            let (traffic, link) = engine.traffic();
            let link = link.expect("the window spans nodes");
            // SAFETY: the caller's promise.
            let serial = unsafe { traffic.submit(link, rank, operation) };
            let is_pending = traffic.holds(serial);
            self.check_sound(engine).map(|()| is_pending.then_some(Pending { rank, serial }))
        });
        pending.inspect(|_| self.team.runtime().wake_progress())
    }

    /// Ends this rank's use of the window, and lets ranks that wait for its signals find that out.
    fn withdraw(&self) -> Result<()> {
        self.flush(None)?;
        self.is_over.store(true, Relaxed);
        // Release pairs with the Acquire in `will_not_signal`, so that the last signal is seen first.
        self.own.is_freed().store(1, Release);
        Ok(())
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
