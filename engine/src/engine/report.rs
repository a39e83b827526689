//! Timing calls and their waits, for the summary at the end and for the `trace`.
//!
//! While there is a recorder every call goes through its channel's queue, so the fast path knows nothing of this. It is
//! the one part of the engine that reads the clock.

use super::Engine;
use super::channel::{Channel, Phase, Queued};
use super::interim::Totals;
use super::trace::{self, Trace};
use crate::Result;
use crate::executor::Patience;
use crate::signature::{Purpose, Signature};
use crate::way::Way;
use allhands_coll::algorithms::Variant;
use allhands_coll::shape::Rank;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The time between two samples of whom a call waits for. Shorter waits go unrecorded.
pub(super) const SAMPLE_INTERVAL: Duration = Duration::from_micros(10);
/// A call that stands still for this long is entered in the trace as unfinished, in case it never ends.
pub(super) const UNFINISHED_AFTER: Duration = Duration::from_millis(1);
/// The most ranks that the summary names, and that a wait's slice does.
const MAX_NAMED: usize = 5;

pub(super) struct Recorder {
    pub(super) trace: Option<Trace>,
    /// By the channel's identifier, for as long as it is open.
    tracks: BTreeMap<u64, Track>,
    tracks_made: u32,
    pub(super) totals: Arc<Totals>,
    /// For each world rank, the time that this one waited for it.
    pub(super) waited_for: BTreeMap<u32, Duration>,
}

pub(super) struct Track {
    pub(super) number: u32,
    /// The calls that are not over, oldest first.
    calls: VecDeque<(u64, Signature, Variant)>,
    /// When the oldest of them got its turn.
    start: Instant,
    /// The channel's count of pieces, and when it reached that.
    moved: (u64, Instant),
    sampled: Instant,
    /// Who was awaited at the last sample since.
    awaited: BTreeSet<Rank>,
}

impl Recorder {
    /// A channel's track, which starts with its first entry.
    pub(super) fn track_of(&mut self, channel: &Channel) -> &mut Track {
        self.tracks.entry(channel.id()).or_insert_with(|| {
            self.tracks_made += 1;
            let (number, now, (calls, awaited)) = (self.tracks_made, Instant::now(), Default::default());
            self.trace.iter_mut().for_each(|trace| trace.name_track(number, &format!("team {}", channel.name)));
            Track { number, calls, start: now, moved: (0, now), sampled: now, awaited }
        })
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.totals.withdraw();
    }
}

/// A call's name and details in the trace.
fn describe((number, signature, variant): (u64, Signature, Variant)) -> (String, Value) {
    let text = signature.to_string();
    let details = json!({"call": number + 1, "arguments": text, "algorithm": variant.to_string()});
    (text.split('(').next().unwrap_or_default().to_owned(), details)
}

impl Engine {
    /// Starts to time calls, if a report or a trace is wanted.
    pub fn start_recording(&mut self) -> Result<()> {
        let trace = self.config.trace.as_ref().map(|it| Trace::create(it, self.rank, self.config.trace_bytes));
        let trace = trace.transpose()?;
        if let Some(folder) = self.config.trace.as_ref().filter(|_| self.node().index() == 0) {
            trace::remove_others(folder, self.seats.len());
        }
        if trace.is_some() || self.config.report {
            let (totals, (tracks, waited_for)) = (Totals::new(self.rank), Default::default());
            if self.config.report {
                totals.publish();
            }
            self.recorder = Some(Box::new(Recorder { trace, tracks, tracks_made: 0, totals, waited_for }));
            self.queue_from = 0;
        }
        Ok(())
    }

    /// Notes that a channel's newest call has begun, and advances the channel. Says whether it has no call left.
    #[cold]
    pub(super) fn start_recorded(&mut self, index: usize) -> Result<bool> {
        self.record_start(index);
        self.channels[index].advance(&mut self.devices, &mut self.tables, Patience { spins: 0, looks_ahead: false })?;
        self.record_progress(index);
        Ok(self.channels[index].queue.is_empty())
    }

    fn record_start(&mut self, index: usize) {
        let (Some(recorder), channel, now) = (&mut self.recorder, &self.channels[index], Instant::now()) else {
            return;
        };
        let track = recorder.track_of(channel);
        if track.calls.is_empty() {
            (track.start, track.moved, track.sampled) = (now, (channel.executor.pieces, now), now);
        }
        track.calls.extend(
            channel.queue.back().map(|Queued { run, .. }| (run.number, run.signature, run.plan.choice.variant)),
        );
    }

    /// Notes what has become of a channel's calls since it was last advanced.
    #[cold]
    pub(super) fn record_progress(&mut self, index: usize) {
        let (Some(recorder), channel) = (&mut self.recorder, &mut self.channels[index]) else { return };
        let Some(track) = recorder.tracks.get_mut(&channel.id()) else { return };
        let (now, oldest) = (Instant::now(), channel.oldest().map_or(u64::MAX, |run| run.number));
        let is_over = |call: &(u64, _, _)| call.0 < oldest;
        let has_moved = channel.executor.pieces != track.moved.0 || track.calls.front().is_some_and(is_over);
        if !has_moved && now - track.sampled < SAMPLE_INTERVAL {
            return;
        }
        // Ranks wait for the program's last rank at the end, which says nothing about its calls.
        if track.calls.front().is_some_and(|call| call.1.purpose() == Some(Purpose::Call)) {
            for &rank in &track.awaited {
                let peer = channel.members.world_rank(rank);
                *recorder.waited_for.entry(peer.0).or_default() += (now - track.sampled) / track.awaited.len() as u32;
            }
        }
        track.sampled = now;
        if !has_moved {
            track.awaited = channel.needs(&mut self.devices).iter().map(|need| need.rank).collect();
            if let Some((trace, &call)) = recorder.trace.as_mut().zip(track.calls.front())
                && now - track.moved.1 >= UNFINISHED_AFTER
                && !trace.has_unfinished(track.number)
            {
                let (name, mut details) = describe(call);
                details["waits for ranks"] = track.awaited.iter().take(MAX_NAMED).copied().collect();
                trace.unfinished(track.number, &name, track.start, details);
            }
            return;
        }

        let mut trace = recorder.trace.as_mut().filter(|trace| !trace.is_full());
        let awaited = std::mem::take(&mut track.awaited);
        if let Some(trace) = trace.as_mut().filter(|_| !awaited.is_empty()) {
            let ranks: Vec<&Rank> = awaited.iter().take(MAX_NAMED).collect();
            trace.slice(track.number, "wait", [track.moved.1, now], json!({"for ranks": ranks}));
        }
        track.moved = (channel.executor.pieces, now);
        while let Some((number, signature, variant)) = track.calls.front().copied().filter(is_over) {
            track.calls.pop_front();
            if let Some(collective) = signature.collective().filter(|_| signature.purpose() == Some(Purpose::Call)) {
                recorder.totals.add(collective, now - track.start);
            }
            if let Some(trace) = &mut trace {
                let (name, mut details) = describe((number, signature, variant));
                if let Some((_, error)) = channel.failure.as_ref().filter(|(first, _)| number >= *first) {
                    details["error"] = error.to_string().into();
                }
                trace.forget_unfinished(track.number);
                trace.slice(track.number, &name, [track.start, now], details);
            }
            track.start = now;
        }
        if channel.failure.is_some() || channel.phase == Phase::Closing && track.calls.is_empty() {
            recorder.tracks.remove(&channel.id());
        }
        trace.into_iter().for_each(Trace::flush);
    }

    /// Ends the trace, and returns this rank's share of the summary if one is wanted.
    pub fn stop_recording(&mut self) -> Option<Summary> {
        let recorder = self.recorder.take()?;
        self.config.report.then_some(())?;
        let mut waits = vec![[0; 2]; self.seats.len()];
        for (&peer, time) in &recorder.waited_for {
            waits[peer as usize][0] = time.as_nanos() as u64;
            waits[self.rank.0 as usize][1] += time.as_nanos() as u64;
        }
        Some(Summary { totals: recorder.totals.clone(), ways: self.devices.ways_used, waits })
    }
}

/// What `ALLHANDS_REPORT` prints.
pub struct Summary {
    totals: Arc<Totals>,
    ways: [u64; Way::ALL.len()],
    /// For each world rank, the nanoseconds that others waited for it and that it waited for others. Ranks add theirs up.
    pub waits: Vec<[u64; 2]>,
}

impl Summary {
    /// The lines to print.
    pub fn text(&self) -> String {
        let mut text = String::new();
        _ = self.totals.write(&mut text);
        let used = Way::ALL.iter().zip(self.ways).filter(|(_, calls)| *calls > 0);
        let used: Vec<String> = used.map(|((name, _), calls)| format!("{name} {calls}")).collect();
        if !used.is_empty() {
            _ = writeln!(text, "allhands: calls that sent long messages inside the node, by way: {}", used.join(", "));
        }
        // A rank that only passes a delay on has waited long itself, which takes it down the list.
        let longest = self.waits.iter().map(|[_, own]| u128::from(*own)).max().unwrap_or(0);
        let mut ranks: Vec<_> = self.waits.iter().enumerate().filter(|(_, [awaited, _])| *awaited > 0).collect();
        ranks.sort_by_key(|(_, it)| std::cmp::Reverse(u128::from(it[0]) * (longest + 1 - u128::from(it[1]))));
        for (rank, nanoseconds) in ranks.into_iter().take(MAX_NAMED) {
            let [awaited, own] = nanoseconds.map(|it| it as f64 / 1e9);
            _ = writeln!(
                text,
                "allhands: others waited {awaited:.6} s for rank {rank}, which itself waited {own:.6} s"
            );
        }
        text
    }
}
