//! What a rank does outside any collective call, in the report and the trace.
//!
//! The caller reads the clock when it begins, if the engine [is recording](Engine::is_recording), and tells of it at the
//! end.

use super::interim::Activity;
use super::report::{Recorder, SAMPLE_INTERVAL, UNFINISHED_AFTER};
use super::{ChannelId, Engine};
use crate::{Error, ErrorKind};
use allhands_coll::shape::Rank;
use serde_json::json;
use std::time::Instant;

/// One time that a rank does an activity, or waits in it.
#[derive(Clone, Copy)]
pub(crate) struct Episode {
    pub(crate) activity: Activity,
    pub(crate) start: Instant,
    /// The rank of the team that it is done with, if there is one.
    pub(crate) peer: Option<Rank>,
}

impl Engine {
    /// Whether a report or a trace is wanted.
    pub(crate) fn is_recording(&self) -> bool {
        self.recorder.is_some()
    }

    /// The recorder, and the number of a team's track.
    fn recorder_on(&mut self, id: ChannelId) -> Option<(&mut Recorder, u32)> {
        let recorder = self.recorder.as_deref_mut()?;
        let track = recorder.track_of(&self.channels[id.0]).number;
        Some((recorder, track))
    }

    /// Notes an activity that ends now. One that was refused for its arguments never happened.
    pub(crate) fn record_activity(&mut self, id: ChannelId, episode: Episode, bytes: usize, error: Option<&Error>) {
        let (Episode { activity, start, peer }, now) = (episode, Instant::now());
        let has_happened = error.is_none_or(|error| error.kind() != ErrorKind::Argument);
        let Some((recorder, track)) = self.recorder_on(id).filter(|_| has_happened) else { return };
        recorder.totals.add_activity(activity, 1, now - start);
        if let Some(trace) = recorder.trace.as_mut().filter(|trace| !trace.is_full()) {
            let mut details = json!({"rank": peer, "bytes": bytes});
            if let Some(error) = error {
                details["error"] = error.to_string().into();
            }
            trace.slice(track, activity.name(), [start, now], details);
            trace.flush();
        }
    }

    /// Notes a wait that ends now. If it `is_apart` from the time that its activity was recorded with, it adds to that.
    pub(crate) fn record_wait(&mut self, id: ChannelId, Episode { activity, start, peer }: Episode, is_apart: bool) {
        let (awaited, now) = (peer.map(|peer| self.channels[id.0].members.world_rank(peer)), Instant::now());
        let Some((recorder, track)) = self.recorder_on(id) else { return };
        if is_apart {
            recorder.totals.add_activity(activity, 0, now - start);
        }
        if now - start < SAMPLE_INTERVAL {
            return;
        }
        if let Some(awaited) = awaited {
            *recorder.waited_for.entry(awaited.0).or_default() += now - start;
        }
        if let Some(trace) = recorder.trace.as_mut().filter(|trace| !trace.is_full()) {
            trace.forget_unfinished(track);
            trace.slice(track, "wait", [start, now], json!({"for ranks": peer.as_slice()}));
            trace.flush();
        }
    }

    /// Enters a wait that goes on in the trace, once it has lasted long enough, in case it never ends.
    pub(crate) fn record_unfinished(&mut self, id: ChannelId, Episode { activity, start, peer }: Episode) {
        if let Some((Recorder { trace: Some(trace), .. }, track)) = self.recorder_on(id)
            && !trace.has_unfinished(track)
            && start.elapsed() >= UNFINISHED_AFTER
        {
            trace.unfinished(track, activity.name(), start, json!({"waits for ranks": peer.as_slice()}));
        }
    }
}
