//! Why a call is not served, and the tally that `ALLHANDS_REPORT` prints.

use crate::host::Class;
use allhands_engine::{Error, ErrorKind};
use std::fmt::{self, Display};
use std::io::Write as _;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Why a call goes to the host. Each holds on all of a communicator's ranks or on none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    NotRunning,
    Listed,
    HostsTurn,
    NoTopology,
    Foreign,
    TooMany,
    Unknown,
    Operator,
    Element,
    Deferred,
}

const EXPLANATIONS: &[&str] = &[
    "allhands was not running",
    "ALLHANDS_PASS lists them",
    "it was the host's turn under ALLHANDS_COMPARE",
    "a neighbourhood collective was called on a communicator without a topology",
    "the communicator has processes from outside MPI_COMM_WORLD",
    "too many communicators and persistent calls were in use; raise ALLHANDS_MAX_TEAMS",
    "the communicator was being freed, or came from a call that the layer does not see",
    "the operator is not served on that datatype",
    "the elements of a reduction were empty or over 64 KiB",
    "a reduction with a user's operator was non-blocking or persistent",
];

/// Why the layer did not complete a call.
pub(crate) enum Refusal {
    Pass(Reason),
    Fail(Class, Error),
}

pub(crate) type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    #[cold]
    pub(crate) fn fail(class: Class, message: impl Display) -> Self {
        Self::Fail(class, Error::argument(message))
    }
}

impl From<Error> for Refusal {
    #[cold]
    fn from(error: Error) -> Self {
        let class = match error.kind() {
            ErrorKind::Argument => Class::Argument,
            ErrorKind::Mismatch => Class::NotSame,
            _ => Class::Other,
        };
        Self::Fail(class, error)
    }
}

static HANDLED: AtomicU64 = AtomicU64::new(0);
static PASSED: [AtomicU64; EXPLANATIONS.len()] = [const { AtomicU64::new(0) }; EXPLANATIONS.len()];

/// Returns the new count.
#[inline(always)]
pub(crate) fn count_handled(is_threaded: bool) -> u64 {
    if is_threaded {
        HANDLED.fetch_add(1, Relaxed) + 1
    } else {
        // A locked addition would wait for the stores to shared memory that the call has just made.
        let count = HANDLED.load(Relaxed) + 1;
        HANDLED.store(count, Relaxed);
        count
    }
}

pub(crate) fn count_passed(reason: Reason) {
    PASSED[reason as usize].fetch_add(1, Relaxed);
}

/// Writes the counts. A signal handler may be the caller.
pub(crate) fn write(text: &mut dyn fmt::Write) -> fmt::Result {
    let passed = PASSED.each_ref().map(|count| count.load(Relaxed));
    writeln!(
        text,
        "allhands: handled {} collectives, passed on {}",
        HANDLED.load(Relaxed),
        passed.iter().sum::<u64>()
    )?;
    let mut reasons = passed.into_iter().zip(EXPLANATIONS).filter(|&(count, _)| count > 0);
    reasons.try_for_each(|(count, explanation)| writeln!(text, "allhands: passed on {count}: {explanation}"))
}

pub(crate) fn print() {
    let mut text = String::new();
    _ = write(&mut text);
    _ = std::io::stderr().write_all(text.as_bytes());
}

/// Prints in one write, so that ranks' lines do not interleave. A closed stderr is no reason to fail a job.
pub(crate) fn say(message: impl Display) {
    _ = std::io::stderr().write_all(format!("allhands: {message}\n").as_bytes());
}
