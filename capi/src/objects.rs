//! What handles name.

use allhands_engine::call::UserOperator;
use allhands_engine::engine::CallId;
use allhands_engine::message::{Arrived, Message, MessageId, Outcome};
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
    Persistent(Persistent, Mutex<Run<CallId>>),
    Transfer(Window, Pending),
    Message(Team, MessageId, Place),
    PersistentMessage(Box<PersistentMessage>),
}

/// Where a request stands.
#[derive(Clone, Copy)]
pub(crate) enum Run<Id> {
    /// It has not been started since it was last waited for.
    Idle,
    /// It ended at once, and has not been waited for.
    Over,
    Running(Id),
}

impl<Id> Run<Id> {
    pub(crate) fn map<Other>(self, convert: impl FnOnce(Id) -> Other) -> Run<Other> {
        match self {
            Self::Idle => Run::Idle,
            Self::Over => Run::Over,
            Self::Running(id) => Run::Running(convert(id)),
        }
    }
}

pub(crate) struct PersistentMessage {
    pub(crate) team: Team,
    pub(crate) message: Message,
    pub(crate) run: Mutex<Run<MessageId>>,
    pub(crate) received: Place,
}

// SAFETY: its pointers are to the caller's memory, and are followed only by the thread that has locked `run`.
unsafe impl Send for PersistentMessage {}
// SAFETY: as above.
unsafe impl Sync for PersistentMessage {}

/// Where the caller wants to be told what has arrived, or null.
#[derive(Clone, Copy)]
pub(crate) struct Place(pub(crate) *mut Received);

// SAFETY: it is the caller's memory, which only the thread that attends to the request writes.
unsafe impl Send for Place {}
// SAFETY: as above.
unsafe impl Sync for Place {}

/// `AH_NO_NEIGHBOR`.
pub(crate) const NO_NEIGHBOR: c_int = -2;

/// `ah_received`.
#[repr(C)]
pub(crate) struct Received {
    rank: c_int,
    tag: c_int,
    count: usize,
}

impl From<Option<Arrived>> for Received {
    #[inline(always)]
    fn from(arrived: Option<Arrived>) -> Self {
        arrived.map_or(Self { rank: NO_NEIGHBOR, tag: 0, count: 0 }, |Arrived { rank, tag, bytes, element }| Self {
            rank: rank as c_int,
            tag: tag as c_int,
            count: bytes / element.bytes(),
        })
    }
}

impl Received {
    /// Says what has arrived, which after a failure is nothing, and passes the failure on.
    ///
    /// # Safety
    /// `place` is null or valid.
    #[inline(always)]
    pub(crate) unsafe fn fill(place: *mut Self, outcome: Outcome) -> allhands_engine::Result<()> {
        if !place.is_null() {
            // SAFETY: the caller's promise.
            unsafe { place.write_unaligned(outcome.as_ref().ok().copied().flatten().into()) };
        }
        outcome.map(drop)
    }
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

/// Until an operator or a handler has run, no call pays for looking at its thread's storage. A thread sees its own store.
static HAS_ANY_RUN: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a user's operator or handler, and so inside the engine.
#[inline(always)]
pub(crate) fn is_in_callback() -> bool {
    #[inline(never)]
    fn look() -> bool {
        IS_RUNNING.get()
    }
    HAS_ANY_RUN.load(Relaxed) && look()
}

/// Runs a user's operator or handler.
pub(crate) fn call_back(function: impl FnOnce() -> c_int) -> c_int {
    HAS_ANY_RUN.store(true, Relaxed);
    IS_RUNNING.set(true);
    let status = function();
    IS_RUNNING.set(false);
    status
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
        // SAFETY: the caller vouches for the elements, and the user for the function.
        let status = call_back(|| unsafe { (self.combine)(left, right, bytes / self.element_bytes, self.context) });
        if status == 0 { Ok(()) } else { Err(format!("the user's operator returned {status}")) }
    }

    fn commutes(&self) -> bool {
        self.commutes
    }
}
