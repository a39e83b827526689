//! Starting puts, gets and atomics.

use super::{Atomic, Gaps, Handle, Pending, Window};
use crate::engine::Activity;
use crate::traffic::{Action, Operation};
use crate::{Error, Result};
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::fence;

impl Window {
    /// Starts to write into a rank's part, and with `signal` to tell it so. `None` means that `data` is free again.
    ///
    /// # Safety
    /// The `bytes` of `data` stay valid and unchanged until [`Window::wait`] or [`Window::test`] says so. With `gaps`,
    /// none of them is one that is written.
    #[inline]
    pub unsafe fn put(
        &self,
        rank: usize,
        offset: usize,
        data: *const u8,
        bytes: usize,
        gaps: Option<&Gaps>,
        signal: bool,
    ) -> Result<Option<Pending>> {
        self.0.recorded(Activity::Put, Some(rank), bytes, || {
            let reach = gaps.map_or(Ok(bytes), |gaps| gaps.reach("put", bytes))?;
            let Some(part) = self.0.locate("put", rank, offset, reach)? else {
                let put = Operation::new(self.0.number, Action::Put { signal }, offset, data.cast_mut(), bytes);
                // SAFETY: the caller's promise.
                return if bytes > 0 || signal { unsafe { self.0.submit(rank, put, gaps) } } else { Ok(None) };
            };
            // SAFETY: the range was checked, and the caller vouches for the data, which may lie in the window itself.
            unsafe {
                match gaps {
                    None => std::ptr::copy(data, part.mapping.start().add(offset), bytes),
                    Some(gaps) => gaps.copy(data.cast_mut(), part.mapping.start().add(offset), bytes, true),
                }
            }
            if signal {
                part.flags().signal(self.0.own_mate);
            }
            Ok(None)
        })
    }

    /// Starts to read from a rank's part. `None` means that the data is there.
    ///
    /// # Safety
    /// The `bytes` of `into` stay valid and untouched until [`Window::wait`] or [`Window::test`] says so. With `gaps`,
    /// none of them is one that is read.
    #[inline]
    pub unsafe fn get(
        &self,
        rank: usize,
        offset: usize,
        into: *mut u8,
        bytes: usize,
        gaps: Option<&Gaps>,
    ) -> Result<Option<Pending>> {
        self.0.recorded(Activity::Get, Some(rank), bytes, || {
            let reach = gaps.map_or(Ok(bytes), |gaps| gaps.reach("get", bytes))?;
            let Some(part) = self.0.locate("get", rank, offset, reach)? else {
                let get = Operation::new(self.0.number, Action::Get, offset, into, bytes);
                // SAFETY: the caller's promise.
                return if bytes > 0 { unsafe { self.0.submit(rank, get, gaps) } } else { Ok(None) };
            };
            if rank == self.0.team.members().rank as usize {
                self.0.serve_peers();
            }
            // Pairs with the fence in `flush`, and makes a loop that watches a word read it anew.
            fence(Acquire);
            // SAFETY: the range was checked, and the caller vouches for the room, which may lie in the window itself.
            unsafe {
                match gaps {
                    None => std::ptr::copy(part.mapping.start().add(offset), into, bytes),
                    Some(gaps) => gaps.copy(into, part.mapping.start().add(offset), bytes, false),
                }
            }
            Ok(None)
        })
    }

    /// Starts an atomic operation on the word at `offset`. `None` means that its old value is in `old`.
    ///
    /// # Safety
    /// `old` stays valid and untouched until [`Window::wait`] or [`Window::test`] says so.
    #[inline]
    pub unsafe fn atomic(&self, rank: usize, offset: usize, atomic: Atomic, old: *mut u64) -> Result<Option<Pending>> {
        self.0.recorded(Activity::Atomic, Some(rank), 8, || {
            let near = self.0.locate("atomic", rank, offset, 8)?;
            if !offset.is_multiple_of(8) {
                return Err(Error::argument(format_args!("atomic: the offset {offset} is not a multiple of 8 bytes")));
            }
            let Some(part) = near.filter(|_| !self.0.has_nic_atomics) else {
                // The NIC must see what this rank has copied into a mate's part.
                fence(SeqCst);
                let operation = Operation::new(self.0.number, Action::Atomic(atomic), offset, old.cast(), 8);
                // SAFETY: the caller's promise.
                return unsafe { self.0.submit(rank, operation, None) };
            };
            self.0.serve_peers();
            // SAFETY: the caller's promise.
            unsafe { old.write_unaligned(atomic.apply(part.word(offset))) };
            Ok(None)
        })
    }
}

impl Handle {
    /// A rank that spins on a word of its own node may be waiting for a request that only it can serve.
    #[inline]
    fn serve_peers(&self) {
        if self.spans_nodes {
            self.team.runtime().test(|_| ());
        }
    }

    /// # Safety
    /// The operation's local memory is the network's until the operation is over or the window has failed.
    unsafe fn submit(&self, rank: usize, mut operation: Operation, gaps: Option<&Gaps>) -> Result<Option<Pending>> {
        if let Some(gaps) = gaps {
            [operation.local_gaps, operation.remote_gaps] = gaps.patterns().map(Option::<&_>::cloned);
        }
        let activity = match operation.action {
            Action::Put { .. } => Activity::Put,
            Action::Get => Activity::Get,
            Action::Atomic(_) => Activity::Atomic,
        };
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
            self.check_sound(engine).map(|()| is_pending.then_some(Pending { rank, serial, activity }))
        });
        pending.inspect(|_| self.team.runtime().wake_progress())
    }
}
