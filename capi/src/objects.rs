//! What handles name.

use allhands_engine::call::UserOperator;
use allhands_engine::engine::CallId;
use allhands_engine::team::{Persistent, Team};
use allhands_engine::window::{Allocation, Pending, Registration, Window};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

/// What a team's handle names.
pub(crate) struct Member {
    pub(crate) team: Team,
    pub(crate) is_world: bool,
}

/// What a request's handle names.
pub(crate) enum Request {
    Once(Team, CallId),
    /// With the identifier of its current run.
    Persistent(Persistent, Mutex<Option<CallId>>),
    Transfer(Window, Pending),
}

/// What a buffer's handle names. It is only ever dropped.
pub(crate) enum Buffer {
    Library { _memory: Allocation },
    Program { _registration: Registration },
}

// SAFETY: its pointers are never followed, and dropping it goes through the runtime's lock where there are threads.
unsafe impl Send for Buffer {}
// SAFETY: a reference gives access to nothing.
unsafe impl Sync for Buffer {}

/// Until an operator has run, no call pays for looking at its thread's storage. A thread sees its own store.
static HAS_ANY_RUN: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a user's operator, and so inside the engine.
#[inline(always)]
pub(crate) fn is_in_operator() -> bool {
    #[inline(never)]
    fn look() -> bool {
        IS_RUNNING.get()
    }
    HAS_ANY_RUN.load(Relaxed) && look()
}

pub(crate) type Combine = unsafe extern "C" fn(*const u8, *mut u8, usize, *mut c_void) -> c_int;

/// What an operator's handle names.
pub(crate) struct UserFunction(pub(crate) Arc<Function>);

pub(crate) struct Function {
    pub(crate) combine: Combine,
    pub(crate) context: *mut c_void,
    pub(crate) element_bytes: usize,
    pub(crate) commutes: bool,
}

// SAFETY: the header tells the user which threads may run the function.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

impl UserOperator for Function {
    unsafe fn apply(&self, left: *const u8, right: *mut u8, bytes: usize) -> Result<(), String> {
        HAS_ANY_RUN.store(true, Relaxed);
        IS_RUNNING.set(true);
        // SAFETY: the caller vouches for the elements, and the user for the function.
        let status = unsafe { (self.combine)(left, right, bytes / self.element_bytes, self.context) };
        IS_RUNNING.set(false);
        if status == 0 { Ok(()) } else { Err(format!("the user's operator returned {status}")) }
    }

    fn commutes(&self) -> bool {
        self.commutes
    }
}
