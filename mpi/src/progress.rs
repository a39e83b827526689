//! Sharing the engine between the program and a helper thread, at no cost to the program.
//!
//! A program may leave a call unfinished and then sit in a host call that cannot be polled, while a peer waits for it.
//! So a thread dozes while anything is unfinished, and advances the engine whenever it finds the program outside the
//! layer. It never calls MPI or a user's operator. On one node it does not exist before the first such call, and sleeps
//! for good when all is done. On several it always dozes, since a peer's first send to a rank needs an answer from it.
//!
//! Unless the program is threaded, the engine has no lock. The two sides exclude each other by Dekker's flags, and the
//! helper pays for both sides' fences with `membarrier`.

use crate::report::say;
use allhands_engine::engine::Engine;
use allhands_engine::team::Runtime;
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::thread::{MembarrierCommand, membarrier};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence, fence};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

/// How long the helper sleeps while the program advances the engine itself, or while nothing moves.
const LONGEST_NAP: Duration = Duration::from_millis(2);
/// How long it sleeps after something has moved. Each fruitless nap doubles the next.
const SHORTEST_NAP: Duration = Duration::from_micros(30);

/// Whether a call may be unfinished. The shim reads it, to leave the host's calls alone otherwise.
#[unsafe(export_name = "core_is_busy")]
static IS_BUSY: AtomicBool = AtomicBool::new(false);

/// Dekker's flags. They mean nothing where the engine has a lock.
static IS_PROGRAM_INSIDE: AtomicBool = AtomicBool::new(false);
static IS_HELPER_INSIDE: AtomicBool = AtomicBool::new(false);

/// Notes that no call is unfinished.
#[inline(always)]
pub(crate) fn note_idle() {
    IS_BUSY.store(false, Relaxed);
}

/// Whether an engine without a lock can be shared with the helper.
pub(crate) fn can_spare_lock() -> bool {
    membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
}

pub(crate) struct Progress {
    runtime: Arc<Runtime>,
    has_lock: bool,
    has_network: bool,
    is_helper_asleep: AtomicBool,
    is_stopping: AtomicBool,
    helper: Mutex<Option<JoinHandle<()>>>,
}

impl Progress {
    pub(crate) fn new(runtime: Arc<Runtime>) -> Arc<Self> {
        let progress = Arc::new(Self {
            has_network: runtime.with(|engine| engine.link().is_some()),
            has_lock: runtime.is_threaded(),
            runtime,
            is_helper_asleep: true.into(),
            is_stopping: false.into(),
            helper: Mutex::new(None),
        });
        if progress.has_network {
            progress.wake_helper();
        }
        progress
    }

    /// Runs `action` with the right to use the runtime and its teams. It may be nested.
    #[inline(always)]
    pub(crate) fn enter<R>(&self, action: impl FnOnce(&Arc<Runtime>) -> R) -> R {
        let was_inside = IS_PROGRAM_INSIDE.load(Relaxed);
        IS_PROGRAM_INSIDE.store(true, Relaxed);
        // Pairs with `heavy_fence` in `step`.
        compiler_fence(SeqCst);
        // Pairs with the Release in `step`.
        if IS_HELPER_INSIDE.load(Acquire) {
            wait_for_helper();
        }
        let result = action(&self.runtime);
        // Pairs with the Acquire in `step`.
        IS_PROGRAM_INSIDE.store(was_inside, Release);
        result
    }

    /// Notes that a call has been left unfinished.
    #[inline(always)]
    pub(crate) fn leave_running(self: &Arc<Self>) {
        IS_BUSY.store(true, Relaxed);
        // Pairs with `heavy_fence` in `help`.
        if self.has_lock {
            fence(SeqCst)
        } else {
            compiler_fence(SeqCst)
        }
        if self.is_helper_asleep.load(Relaxed) {
            self.wake_helper();
        }
    }

    /// Advances the unfinished calls, and says whether anything moved.
    pub(crate) fn advance(&self) -> bool {
        self.enter(advance)
    }

    /// Ends the helper for good.
    pub(crate) fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
        if let Some(helper) = self.helper.lock().expect("no holder panics").take() {
            helper.thread().unpark();
            _ = helper.join();
        }
        IS_BUSY.store(false, Relaxed);
    }

    #[cold]
    fn wake_helper(self: &Arc<Self>) {
        self.is_helper_asleep.store(false, Relaxed);
        match &mut *self.helper.lock().expect("no holder panics") {
            _ if self.is_stopping.load(Relaxed) => IS_BUSY.store(false, Relaxed),
            Some(helper) => helper.thread().unpark(),
            absent => {
                // The thread inherits the mask, and so never runs the program's signal handlers.
                let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
                let progress = self.clone();
                let spawned = std::thread::Builder::new().name("allhands".to_owned()).spawn(move || progress.help());
                _ = mask.map(|mask| mask.thread_set_mask());
                let warn =
                    |cause: &_| say(format_args!("cannot start a thread ({cause}), so calls advance only in waits"));
                *absent = spawned.inspect_err(warn).ok();
            }
        }
    }

    fn has_work(&self) -> bool {
        self.has_network || IS_BUSY.load(Relaxed)
    }

    fn help(&self) {
        let mut nap = LONGEST_NAP;
        while !self.is_stopping.load(Relaxed) {
            std::thread::park_timeout(nap);
            // Only an unfinished call is worth the program's core, and not an answer to the network.
            let is_urgent = self.has_work() && self.step() && IS_BUSY.load(Relaxed);
            nap = if is_urgent { SHORTEST_NAP } else { LONGEST_NAP.min(2 * nap) };
            if !self.has_work() {
                self.is_helper_asleep.store(true, Relaxed);
                self.heavy_fence();
                // `unpark` orders the stores of `wake_helper` and `stop` before these loads. A nap may have used up its
                // token, so the flags decide.
                while !IS_BUSY.load(Relaxed) && self.is_helper_asleep.load(Relaxed) && !self.is_stopping.load(Relaxed) {
                    std::thread::park();
                }
                self.is_helper_asleep.store(false, Relaxed);
                nap = LONGEST_NAP;
            }
        }
    }

    /// Advances the engine if the program is not using it, and says whether anything moved.
    fn step(&self) -> bool {
        if self.has_lock {
            return advance(&self.runtime);
        } else if IS_PROGRAM_INSIDE.load(Relaxed) {
            return false;
        }
        IS_HELPER_INSIDE.store(true, Relaxed);
        self.heavy_fence();
        let moved = !IS_PROGRAM_INSIDE.load(Acquire) && advance(&self.runtime);
        IS_HELPER_INSIDE.store(false, Release);
        moved
    }

    fn heavy_fence(&self) {
        fence(SeqCst);
        if !self.has_lock {
            membarrier(MembarrierCommand::PrivateExpedited).expect("the process has registered");
        }
    }
}

#[cold]
fn wait_for_helper() {
    while IS_HELPER_INSIDE.load(Acquire) {
        std::thread::yield_now();
    }
}

fn advance(runtime: &Arc<Runtime>) -> bool {
    let moved = runtime.with(|engine| engine.progress(0));
    // Only `test` keeps watch for mismatches, stalls and deaths.
    if moved {
        runtime.with(note_if_idle)
    } else {
        runtime.test(note_if_idle)
    }
    moved
}

/// This runs under the engine's lock, so it cannot undo the `leave_running` of a later call.
#[inline(always)]
fn note_if_idle(engine: &mut Engine) {
    if engine.is_idle() {
        note_idle();
    }
}
