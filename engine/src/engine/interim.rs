//! The report of a job that does not reach its end: one rank's calls so far.
//!
//! A signal handler may print it, so nothing here allocates or locks.

use allhands_coll::shape::Collective;
use allhands_transport::WorldRank;
use std::fmt::{self, Write};
use std::io::{Cursor, Write as _};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::time::Duration;

/// The totals that an interim report shows, or null if none is wanted. They are never freed.
static PUBLISHED: AtomicPtr<Totals> = AtomicPtr::new(null_mut());
static PREFACE: OnceLock<fn(&mut dyn Write) -> fmt::Result> = OnceLock::new();

/// A row of the report that is no collective's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Put,
    Get,
    Atomic,
    WaitSignal,
    Flush,
    Send,
    Receive,
    Probe,
    SendActive,
}

impl Activity {
    /// In the order of their numbers.
    const NAMES: &[&str] = &["put", "get", "atomic", "wait_signal", "flush", "send", "receive", "probe", "send_active"];

    pub(super) fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// One rank's number of calls and their nanoseconds, for each collective and each other activity.
pub(super) struct Totals {
    rank: WorldRank,
    /// A forked child has a copy of these, and must not report them.
    process: u32,
    collectives: [[AtomicU64; 2]; Collective::NUMBERED.len()],
    activities: [[AtomicU64; 2]; Activity::NAMES.len()],
}

impl Totals {
    pub(super) fn new(rank: WorldRank) -> Arc<Self> {
        Arc::new(Self {
            rank,
            process: std::process::id(),
            collectives: Default::default(),
            activities: Default::default(),
        })
    }

    pub(super) fn add(&self, collective: Collective, time: Duration) {
        add_to(&self.collectives[collective as usize], 1, time);
    }

    pub(super) fn add_activity(&self, activity: Activity, calls: u64, time: Duration) {
        add_to(&self.activities[activity as usize], calls, time);
    }

    pub(super) fn write(&self, text: &mut dyn Write) -> fmt::Result {
        writeln!(text, "allhands: on rank {:<12} {:>12} {:>12} {:>14}", self.rank.0, "calls", "seconds", "mean us")?;
        let collectives = Collective::NUMBERED.iter().map(|collective| collective.name()).zip(&self.collectives);
        for (name, row) in collectives.chain(Activity::NAMES.iter().copied().zip(&self.activities)) {
            let [calls, nanoseconds] = row.each_ref().map(|it| it.load(Relaxed));
            if calls > 0 {
                let (seconds, mean) = (nanoseconds as f64 / 1e9, nanoseconds as f64 / 1e3 / calls as f64);
                writeln!(text, "allhands: {name:<20} {calls:>12} {seconds:>12.6} {mean:>14.2}")?;
            }
        }
        Ok(())
    }

    /// Makes these the process's totals. Rank 0 then prints them at a SIGTERM, unless the program attends to that.
    pub(super) fn publish(self: &Arc<Self>) {
        // Pairs with the Acquire in `print_interim_report`.
        PUBLISHED.store(Arc::into_raw(self.clone()).cast_mut(), Release);
        if self.rank == WorldRank(0) && termination_handler() == libc::SIG_DFL {
            // SAFETY: the handler calls only what is safe in one.
            unsafe { libc::signal(libc::SIGTERM, on_termination as *const () as usize) };
        }
    }

    /// Undoes [`Totals::publish`], if that was called.
    pub(super) fn withdraw(self: &Arc<Self>) {
        _ = PUBLISHED.compare_exchange(Arc::as_ptr(self).cast_mut(), null_mut(), Relaxed, Relaxed);
        restore_termination();
    }
}

fn add_to([total, nanoseconds]: &[AtomicU64; 2], calls: u64, time: Duration) {
    total.fetch_add(calls, Relaxed);
    nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
}

fn termination_handler() -> libc::sighandler_t {
    // SAFETY: zeros are a valid action, and this only reads the one in force.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGTERM, null(), &mut action);
        action.sa_sigaction
    }
}

/// Gives SIGTERM its default effect again and returns true, unless the program has set a handler meanwhile.
fn restore_termination() -> bool {
    let is_ours = termination_handler() == on_termination as *const () as usize;
    if is_ours {
        // SAFETY: the default action needs no code.
        unsafe { libc::signal(libc::SIGTERM, libc::SIG_DFL) };
    }
    is_ours
}

/// A handler that the program set later may call this one as its predecessor. The program then decides what follows.
extern "C" fn on_termination(signal: libc::c_int) {
    print_interim_report("terminated");
    if restore_termination() {
        // SAFETY: this has no precondition. The signal is blocked here, and takes effect when the handler returns.
        unsafe { libc::raise(signal) };
    }
}

/// Text on the stack, with room for every row.
struct Page(Cursor<[u8; 4096]>);

impl Write for Page {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write_all(text.as_bytes()).map_err(|_| fmt::Error)
    }
}

/// Has interim reports begin with what `preface` writes. It must neither allocate nor lock.
pub fn begin_interim_reports_with(preface: fn(&mut dyn Write) -> fmt::Result) {
    _ = PREFACE.set(preface);
}

/// Prints this rank's calls so far if `ALLHANDS_REPORT` is on. `state` is what became of the rank, such as "aborted".
pub fn print_interim_report(state: &str) {
    // SAFETY: published totals are never freed.
    let Some(totals) = (unsafe { PUBLISHED.load(Acquire).as_ref() }).filter(|it| it.process == std::process::id())
    else {
        return;
    };
    let mut page = Page(Cursor::new([0; _]));
    _ = writeln!(page, "allhands: the report of rank {} up to when it was {state}:", totals.rank);
    _ = PREFACE.get().map(|preface| preface(&mut page));
    _ = totals.write(&mut page);
    // The standard library's stderr takes a lock. A closed one is no reason to fail.
    // SAFETY: the page holds that many bytes.
    unsafe { libc::write(libc::STDERR_FILENO, page.0.get_ref().as_ptr().cast(), page.0.position() as usize) };
}
