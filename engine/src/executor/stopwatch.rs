//! Timing long calls, so that their senders can choose a [`Way`].
//!
//! A sender's own time says little, since it may be done long before its readers. So every rank of a long call shows
//! in its notes when it started and ended. A sender reads one reader's times at its next long call, and counts from the
//! later start to the later end, which leaves out the wait for a rank that came late.

use super::Devices;
use crate::notes::Notes;
use crate::plan::{Plan, Run, Ways};
use crate::way::{Chooser, Way};
use allhands_transport::shm::Lane;
use std::cell::Cell;
use std::rc::Rc;

/// A sample whose reader has not shown its times after this many later calls is given up.
const LONGEST_DELAY: u8 = 8;

/// Reading a reader's times is a cache miss. Outside trials, calls below this size pay for one only now and then.
const ALWAYS_SAMPLED: usize = 128 << 10;
const SAMPLE_EVERY: u64 = 4;

/// The cases that have a chooser each.
const PLAIN: usize = 0;
const BUSY: usize = 1;
const MAPPED: usize = 2;

/// A call that this rank sent in.
struct Sample {
    plan: Rc<Plan>,
    /// Which of the plan's choosers chose.
    chooser: [usize; 2],
    way: Way,
    bytes: usize,
    hash: u64,
    times: [u64; 2],
    delay: u8,
}

#[derive(Default)]
pub(super) struct Stopwatch {
    /// The way of the call that runs.
    pub(super) way: Way,
    /// When that call started, if it is long, and which chooser chose its way.
    running: Option<(u64, Option<[usize; 2]>)>,
    /// The last call whose reader's times have not been seen yet.
    pending: Option<Sample>,
    pub(super) is_sender_busy: bool,
}

fn chooser(plan: &Plan, [class, case]: [usize; 2]) -> Option<&Cell<Chooser>> {
    if let Ways::Measured(choosers) = &plan.ways { Some(&choosers.get(class)?[case]) } else { None }
}

impl Stopwatch {
    pub(super) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Chooses the way of a long call and starts to time it, unless that has been done.
    #[inline]
    pub(super) fn start(&mut self, run: &Run, lane: &Lane, devices: &mut Devices) {
        if self.is_running() || run.bytes < devices.min_pull || !run.plan.lowered.uses_node {
            return;
        }
        let now = (devices.clock)();
        self.learn(lane, devices);
        let index;
        (self.way, index) = match &run.plan.ways {
            Ways::Forced(way) => (*way, None),
            Ways::Measured(choosers) => {
                let class = (choosers.len() - 1).min((run.bytes / devices.min_pull).ilog2() as usize);
                let is_mapped = run.buffers.iter().any(|&start| devices.lanes.is_mapped(start, 1));
                let case = if is_mapped {
                    MAPPED
                } else if self.is_sender_busy {
                    BUSY
                } else {
                    PLAIN
                };
                let chooser = choosers[class][case].get();
                let is_sampled =
                    chooser.is_trying() || run.bytes >= ALWAYS_SAMPLED || (run.hash >> 32).is_multiple_of(SAMPLE_EVERY);
                (chooser.choose(), is_sampled.then_some([class, case]))
            }
        };
        devices.ways_used[self.way as usize] += u64::from(run.plan.lowered.last_reader.is_some());
        self.running = Some((now, index));
    }

    /// Ends a call, and returns its way if it was long.
    pub(super) fn stop(&mut self, run: &Run, lane: &Lane, devices: &Devices) -> Option<Way> {
        let (start, index) = self.running.take()?;
        let (way, times) = (std::mem::take(&mut self.way), [start, (devices.clock)()]);
        Notes(lane.notes()).post_times(run.hash, times);
        if let Some(chooser) = index.filter(|_| self.pending.is_none()) {
            let (plan, bytes, hash) = (run.plan.clone(), run.bytes, run.hash);
            self.pending = Some(Sample { plan, chooser, way, bytes, hash, times, delay: 0 });
        }
        Some(way)
    }

    fn learn(&mut self, lane: &Lane, devices: &Devices) {
        let Some(sample) = &mut self.pending else { return };
        let reader = sample.plan.lowered.last_reader.and_then(|mate| devices.lanes.notes_of(lane, mate as usize));
        sample.delay += 1;
        if let Some([start, end]) = reader.and_then(|notes| Notes(notes).times(sample.hash))
            && let Some(cell) = chooser(&sample.plan, sample.chooser)
        {
            let mut chooser = cell.get();
            let nanoseconds = end.max(sample.times[1]).saturating_sub(start.max(sample.times[0]));
            chooser.learn(sample.way, nanoseconds, sample.bytes);
            cell.set(chooser);
        } else if sample.delay < LONGEST_DELAY {
            return;
        }
        self.pending = None;
    }
}
