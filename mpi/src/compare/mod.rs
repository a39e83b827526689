//! `ALLHANDS_COMPARE`: timing the layer against the host on the program's own blocking calls.
//!
//! The two take [`turns`]. No message and no wait is added while the program runs: each rank only notes when it entered
//! and left a sampled call. At the end the ranks [`collect`] those moments, [`estimate`] from them what the calls cost
//! without the waits for late ranks, and rank 0 prints the [`summary`].

mod collect;
mod estimate;
mod summary;
mod turns;

use crate::host::{self, Groups, Handle};
use crate::operation::Operation;
use crate::report::{self, Reason, say};
use crate::routing;
use estimate::Visit;
use std::sync::{Mutex, MutexGuard};
use summary::Summary;
pub(crate) use turns::Side;
use turns::{Turn, mix, size_class, turn};

/// The most samples that a rank keeps: 56 MiB, which only a program with very many communicators reaches.
const MAX_VISITS: usize = 1 << 20;

static RECORD: Mutex<Record> = Mutex::new(Record {
    visits: Vec::new(),
    inside: 0,
    uncompared: 0,
    overhead: 0,
    began: Moment { own: 0, common: 0 },
});

unsafe extern "C" {
    pub(crate) safe fn host_now() -> i64;
    fn host_clock_offset() -> i64;
}

/// What this rank has seen, in nanoseconds of its own clock.
struct Record {
    visits: Vec<Visit>,
    inside: i64,
    uncompared: u64,
    overhead: i64,
    began: Moment,
}

/// One moment by this rank's clock and by rank 0's.
#[derive(Clone, Copy)]
struct Moment {
    own: i64,
    common: i64,
}

impl Moment {
    /// # Safety
    /// Every rank of the world makes this call.
    unsafe fn now() -> Self {
        // SAFETY: the caller's promise.
        let (offset, own) = (unsafe { host_clock_offset() }, host_now());
        Self { own, common: own + offset }
    }
}

/// A communicator's part of the comparison.
#[derive(Default)]
pub(crate) struct Turns {
    series: Vec<Series>,
    /// The call that is being made: its series, whether it is a sample, and all but its end.
    open: Option<(usize, bool, Visit)>,
}

struct Series {
    key: (Operation, Option<u8>),
    seed: u64,
    calls: u64,
    /// Its newest entry in [`Record::visits`].
    last_sample: Option<usize>,
}

fn record() -> MutexGuard<'static, Record> {
    RECORD.lock().expect("no holder panics")
}

/// Starts the comparison if one is wanted. The layer began to start at `since`.
///
/// # Safety
/// Every rank of the world makes this call.
pub(crate) unsafe fn begin(since: i64) {
    if routing::settings().is_some_and(|settings| settings.compares) {
        let mut record = record();
        // SAFETY: the caller's promise.
        (record.overhead, record.began) = (host_now() - since, unsafe { Moment::now() });
    }
}

pub(crate) fn count_uncompared() {
    record().uncompared += 1;
}

impl Turns {
    /// Notes that a call begins on the communicator that has this key, and says whose turn it is.
    pub(crate) fn enter(&mut self, communicator: u64, ranks: u32, operation: Operation, bytes: u64) -> Side {
        let key = (operation, operation.has_shared_size().then(|| size_class(bytes)));
        let index = self.series.iter().position(|series| series.key == key).unwrap_or_else(|| {
            let seed = mix(mix(communicator, operation.number().into()), key.1.unwrap_or(0).into());
            self.series.push(Series { key, seed, calls: 0, last_sample: None });
            self.series.len() - 1
        });
        let Series { seed, calls, .. } = self.series[index];
        let Turn { side, is_sample } = turn(seed, calls);
        if side == Side::Host {
            report::count_passed(Reason::HostsTurn);
        }
        let visit = Visit { call: mix(!seed, calls), operation, side, ranks, bytes, calls: 1, entered: 0, left: 0 };
        self.open.insert((index, is_sample, visit)).2.entered = host_now();
        side
    }

    /// Notes that the call returned at `left`. One that failed keeps its place in line, since the rank may repeat it.
    pub(crate) fn leave(&mut self, left: i64, succeeded: bool) {
        let Some((index, is_sample, visit)) = self.open.take().filter(|_| succeeded) else { return };
        let (series, mut record) = (&mut self.series[index], record());
        series.calls += 1;
        record.inside += left - visit.entered;
        if is_sample && record.visits.len() < MAX_VISITS {
            series.last_sample = Some(record.visits.len());
            record.visits.push(Visit { left, ..visit });
        } else if let Some(sample) = series.last_sample {
            record.visits[sample].calls += 1;
        }
    }
}

/// Ends the comparison, if there is one, and has rank 0 print it.
///
/// # Safety
/// Every rank of the world makes this call.
pub(crate) unsafe fn finish(world: Handle) {
    let Some(settings) = routing::settings().filter(|settings| settings.compares) else { return };
    let mut record = record();
    // SAFETY: the caller's promise.
    let (Groups { rank, size, .. }, began, ended) =
        (unsafe { host::host_groups(world) }, record.began, unsafe { Moment::now() });
    // Two nodes' clocks are taken to drift apart evenly.
    let drift = ((ended.common - began.common) - (ended.own - began.own)) as f64 / (ended.own - began.own) as f64;
    let common = |own: i64| began.common + (own - began.own) + ((own - began.own) as f64 * drift) as i64;
    let mut visits = std::mem::take(&mut record.visits);
    visits.iter_mut().for_each(|it| (it.entered, it.left) = (common(it.entered), common(it.left)));
    // SAFETY: the caller's promise.
    let (table, inside) = unsafe { collect::collect(visits, record.inside, size as usize) };
    if rank == 0 {
        let summary = Summary {
            table,
            ranks: size as u32,
            elapsed: (ended.own - began.own) as f64,
            overhead: record.overhead as f64,
            inside: inside / f64::from(size),
            uncompared: record.uncompared,
            passed: settings.pass.clone(),
        };
        say(summary.lines().join("\nallhands: "));
    }
}
