//! What every function does on its way in and out: statuses, the last error, and no unwinding into C.

use crate::abort::abort;
use crate::arguments::constant;
use crate::objects;
use allhands_engine::{Error, ErrorKind, Result};
use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const OK: c_int = 0;
const INTERNAL: c_int = 9;

/// Whether the mode is `AH_ERRORS_ABORT`.
static ERRORS_ABORT: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct LastError {
    message: CString,
    peer: Option<usize>,
}

thread_local! {
    static LAST_ERROR: RefCell<LastError> = RefCell::default();
}

/// Runs the body of one of the header's functions, and returns its status.
#[inline(always)]
pub(crate) fn enter(body: impl FnOnce() -> Result<()>) -> c_int {
    if objects::is_in_callback() {
        return failed(Error::argument("an operator cannot call allhands, and a handler can call only ah_reply"));
    }
    enter_from_callback(body)
}

/// The same for a function that touches neither a handle nor the engine.
#[inline(always)]
pub(crate) fn enter_from_callback(body: impl FnOnce() -> Result<()>) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => OK,
        Ok(Err(error)) => failed(error),
        Err(panic) => panicked(panic),
    }
}

#[cold]
fn failed(error: Error) -> c_int {
    let status = match error.kind() {
        ErrorKind::Argument => 1,
        ErrorKind::Setting => 2,
        ErrorKind::Unavailable => 3,
        ErrorKind::System => 4,
        ErrorKind::Mismatch => 5,
        ErrorKind::Lost => 6,
        ErrorKind::Timeout => 7,
        ErrorKind::Operator => 8,
        ErrorKind::Deadlock => 10,
        _ => INTERNAL,
    };
    report(status, &error.to_string(), error.peer())
}

#[cold]
fn panicked(panic: Box<dyn Any + Send>) -> c_int {
    let cause = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    report(INTERNAL, &format!("a fault in allhands itself: {}", cause.unwrap_or("a panic")), None)
}

fn report(status: c_int, message: &str, peer: Option<usize>) -> c_int {
    if ERRORS_ABORT.load(Relaxed) {
        abort(status, Some(message));
    }
    let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
    // A thread that is exiting has nowhere to keep it.
    _ = LAST_ERROR.try_with(|last| last.replace(LastError { message, peer }));
    status
}

#[unsafe(no_mangle)]
extern "C" fn ah_set_error_mode(mode: c_int) -> c_int {
    enter(|| constant(mode, 0, &[false, true], "an AH_ERRORS_ mode").map(|aborts| ERRORS_ABORT.store(aborts, Relaxed)))
}

#[unsafe(no_mangle)]
extern "C" fn ah_error_message() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().message.as_ptr()).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn ah_error_peer() -> c_int {
    LAST_ERROR.try_with(|last| last.borrow().peer).ok().flatten().map_or(-1, |peer| peer as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn ah_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
