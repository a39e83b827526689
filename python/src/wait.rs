//! Waiting without the GIL, while signal handlers still run.

use crate::error::Result;
use allhands_engine::team::Team;
use allhands_engine::{Error, ErrorKind};
use pyo3::prelude::*;
use std::cell::{Cell, OnceCell};
use std::time::{Duration, Instant};

/// The time between two looks for signals. Each takes the GIL.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// A call of this many bytes takes long enough to release the GIL even if it need not wait. A shorter one keeps it,
/// because winning it back from a busy thread takes 5 ms.
pub(crate) const LONG_BYTES: usize = 16 << 10;
const INTERRUPTED: &str = "this rank was interrupted";

struct Waiter<'a> {
    team: &'a Team,
    end: &'a dyn Fn(),
    last_look: Cell<Option<Instant>>,
    exception: OnceCell<PyErr>,
}

thread_local! {
    static WAITER: Cell<*const Waiter<'static>> = const { Cell::new(std::ptr::null()) };
}

/// Lets pointers into `Python::detach`, whose bound is only there to keep Python's objects out.
struct Detached<T>(T);
// SAFETY: `detach` stays on its thread, and no closure given to `without_gil` uses an object of Python's.
unsafe impl<T> Send for Detached<T> {}

pub(crate) fn without_gil<R: Send>(py: Python, body: impl FnOnce() -> R) -> R {
    let body = Detached(body);
    py.detach(move || { body }.0())
}

/// Runs `body` without the GIL. If a signal handler raises meanwhile, `end` must make `body` return.
pub(crate) fn interruptibly<R: Send>(
    py: Python,
    team: &Team,
    end: impl Fn(),
    body: impl FnOnce() -> allhands_engine::Result<R>,
) -> Result<R> {
    struct Restore(*const Waiter<'static>);
    impl Drop for Restore {
        fn drop(&mut self) {
            WAITER.set(self.0);
        }
    }
    let waiter = Waiter { team, end: &end, last_look: Cell::new(None), exception: OnceCell::new() };
    // A signal handler may itself wait.
    let outer = Restore(WAITER.replace((&raw const waiter).cast()));
    let outcome = without_gil(py, body);
    drop(outer);
    waiter.exception.into_inner().map_or_else(|| Ok(outcome?), |exception| Err(exception.into()))
}

/// For a collective, which cannot be taken back: an interruption fails the team, and so tells its other ranks.
pub(crate) fn on_team<R: Send>(
    py: Python,
    team: &Team,
    body: impl FnOnce() -> allhands_engine::Result<R>,
) -> Result<R> {
    interruptibly(py, team, || team.runtime().with(|engine| engine.give_up(team.channel(), INTERRUPTED)), body)
}

/// For what goes on even on a team that has failed: an interruption fails all that this rank has.
pub(crate) fn on_job<R: Send>(py: Python, team: &Team, body: impl FnOnce() -> allhands_engine::Result<R>) -> Result<R> {
    interruptibly(py, team, || team.runtime().with(|engine| engine.fail_all(&interruption())), body)
}

pub(crate) fn interruption() -> Error {
    Error::new(ErrorKind::Lost, INTERRUPTED)
}

/// What the engine calls during a long wait.
pub(crate) fn look_for_signals() {
    // SAFETY: the pointer is set only while `interruptibly` holds the waiter on this thread's stack.
    let Some(waiter) = (unsafe { WAITER.get().as_ref() }) else { return };
    if waiter.exception.get().is_some() || waiter.last_look.get().is_some_and(|last| last.elapsed() < LOOK_INTERVAL) {
        return;
    }
    let threads = Python::try_attach(|py| {
        py.check_signals()?;
        py.import("threading")?.call_method0("active_count")?.extract::<usize>()
    });
    waiter.last_look.set(Some(Instant::now()));
    match threads {
        None | Some(Ok(1)) => {}
        // Another thread may yet send what the peers wait for, so this wait proves no deadlock.
        Some(Ok(_)) => waiter.team.runtime().with(|engine| engine.set_shared(waiter.team.channel())),
        Some(Err(exception)) => {
            _ = waiter.exception.set(exception);
            (waiter.end)();
        }
    }
}
