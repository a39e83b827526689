//! One rank's timeline, in the JSON trace format that Perfetto opens: a track for each team, a slice for each call,
//! and inside it a slice for each wait.

use crate::Result;
use allhands_transport::WorldRank;
use serde_json::{Value, json};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

/// Events gather until they take this much, and are then written at once.
const BUFFER_BYTES: usize = 64 << 10;
/// Follows every write and is overwritten by the next, so that a killed rank leaves a whole file.
const END: &[u8] = b"\n]\n";

pub(super) struct Trace {
    /// None once a write has failed.
    file: Option<File>,
    path: PathBuf,
    rank: WorldRank,
    /// One moment by the monotonic clock and in microseconds since 1970, which lets ranks' files line up.
    origin: (Instant, f64),
    written: usize,
    limit: usize,
    buffer: Vec<u8>,
    is_full: bool,
}

impl Trace {
    /// Starts `rank-N.json` in `folder`. It takes no more events once it has `limit` bytes.
    pub(super) fn create(folder: &Path, rank: WorldRank, limit: usize) -> Result<Self> {
        let path = folder.join(format!("rank-{rank}.json"));
        let file = std::fs::create_dir_all(folder).and_then(|()| File::create(&path)).map_err(|cause| {
            let mend = "name a folder that every rank may write to";
            allhands_transport::Error::Setting(format!("ALLHANDS_TRACE: cannot create {path:?} ({cause}); {mend}"))
        })?;
        let origin = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as f64);
        let name = json!({"ph": "M", "name": "process_name", "pid": rank.0, "args": {"name": format!("rank {rank}")}});
        let buffer = format!("[\n{name}").into_bytes();
        let mut trace = Self { file: Some(file), path, rank, origin, written: 0, limit, buffer, is_full: false };
        trace.flush();
        Ok(trace)
    }

    pub(super) fn is_full(&self) -> bool {
        self.is_full
    }

    pub(super) fn name_track(&mut self, track: u32, name: &str) {
        self.push(json!({"ph": "M", "name": "thread_name", "tid": track, "args": {"name": name}}));
    }

    pub(super) fn slice(&mut self, track: u32, name: &str, [start, end]: [Instant; 2], details: Value) {
        let (start, end) = (self.microseconds(start), self.microseconds(end));
        self.push(json!({"ph": "X", "name": name, "tid": track, "ts": start, "dur": end - start, "args": details}));
    }

    fn microseconds(&self, time: Instant) -> f64 {
        self.origin.1 + (time - self.origin.0).as_nanos() as f64 / 1e3
    }

    fn push(&mut self, mut event: Value) {
        if self.is_full {
            return;
        } else if self.written + self.buffer.len() >= self.limit {
            let now = self.microseconds(Instant::now());
            event = json!({"ph": "i", "s": "p", "name": "the trace is full", "tid": 0, "ts": now});
            self.is_full = true;
        }
        event["pid"] = self.rank.0.into();
        self.buffer.extend_from_slice(b",\n");
        serde_json::to_writer(&mut self.buffer, &event).expect("a vector takes any value");
        if self.buffer.len() >= BUFFER_BYTES || self.is_full {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        let (offset, length) = (self.written as u64, self.buffer.len());
        self.buffer.extend_from_slice(END);
        if let Some(Err(cause)) = self.file.as_ref().map(|file| file.write_all_at(&self.buffer, offset)) {
            _ = writeln!(std::io::stderr(), "allhands: the trace {:?} ends early: {cause}", self.path);
            (self.file, self.is_full) = (None, true);
        }
        self.written += length;
        self.buffer.clear();
    }
}
