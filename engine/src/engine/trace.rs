//! One rank's timeline, in the JSON trace format that Perfetto opens: a track for each team, a slice for each call,
//! and inside it a slice for each wait.
//!
//! Events are written as they happen, and the file is whole after each write. So it survives any end of the rank.

use crate::Result;
use allhands_transport::WorldRank;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

/// Follows every write and is overwritten by the next.
const END: &[u8] = b"\n]\n";

pub(super) struct Trace {
    /// None once a write has failed.
    file: Option<File>,
    path: PathBuf,
    rank: WorldRank,
    /// One moment by the monotonic clock and in microseconds since 1970, which lets ranks' files line up.
    origin: (Instant, f64),
    /// The bytes of the events that stay, and of the whole file.
    written: usize,
    length: usize,
    limit: usize,
    buffer: Vec<u8>,
    /// By track, the call that has begun and not ended. These follow the events that stay.
    unfinished: BTreeMap<u32, String>,
    is_full: bool,
}

fn file_name(rank: usize) -> String {
    format!("rank-{rank}.json")
}

/// Removes the files that an earlier job with more than `ranks` ranks left in `folder`.
pub(super) fn remove_others(folder: &Path, ranks: usize) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let rank = name.trim_matches(|it: char| !it.is_ascii_digit()).parse();
        if rank.is_ok_and(|rank| rank >= ranks && name == file_name(rank)) {
            // Another node may have been quicker.
            _ = std::fs::remove_file(entry.path());
        }
    }
}

impl Trace {
    /// Starts `rank-N.json` in `folder`. It takes no more events once it has `limit` bytes.
    pub(super) fn create(folder: &Path, rank: WorldRank, limit: usize) -> Result<Self> {
        let path = folder.join(file_name(rank.0 as usize));
        // Opening a pipe would wait for a reader.
        let create = |()| match path.metadata() {
            Ok(old) if !old.is_file() => Err(std::io::Error::other("it is no regular file")),
            _ => File::create(&path),
        };
        let file = std::fs::create_dir_all(folder).and_then(create).map_err(|cause| {
            let mend = "name a folder that every rank may write to";
            allhands_transport::Error::Setting(format!("ALLHANDS_TRACE: cannot create {path:?} ({cause}); {mend}"))
        })?;
        let origin = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as f64);
        let name = json!({"ph": "M", "name": "process_name", "pid": rank.0, "args": {"name": format!("rank {rank}")}});
        let buffer = format!("[\n{name}").into_bytes();
        let (written, length, unfinished, is_full) = Default::default();
        let mut trace =
            Self { file: Some(file), path, rank, origin, written, length, limit, buffer, unfinished, is_full };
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

    pub(super) fn has_unfinished(&self, track: u32) -> bool {
        self.is_full || self.unfinished.contains_key(&track)
    }

    /// Writes a slice without an end, which stays until [`Trace::forget_unfinished`].
    pub(super) fn unfinished(&mut self, track: u32, name: &str, start: Instant, details: Value) {
        let start = self.microseconds(start);
        let event = json!({"ph": "B", "name": name, "pid": self.rank.0, "tid": track, "ts": start, "args": details});
        self.unfinished.insert(track, format!(",\n{event}"));
        self.write();
    }

    pub(super) fn forget_unfinished(&mut self, track: u32) {
        self.unfinished.remove(&track);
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
        if self.is_full {
            self.unfinished.clear();
            self.write();
        }
    }

    /// Writes the new events, if there are any.
    pub(super) fn flush(&mut self) {
        if !self.buffer.is_empty() {
            self.write();
        }
    }

    fn write(&mut self) {
        let (offset, length) = (self.written as u64, self.buffer.len());
        self.buffer.extend(self.unfinished.values().flat_map(|event| event.bytes()));
        self.buffer.extend_from_slice(END);
        // Spaces cover the rest of a longer ending.
        self.length = self.length.max(self.written + self.buffer.len());
        self.buffer.resize(self.length - self.written, b' ');
        if let Some(Err(cause)) = self.file.as_ref().map(|file| file.write_all_at(&self.buffer, offset)) {
            _ = writeln!(std::io::stderr(), "allhands: the trace {:?} ends early: {cause}", self.path);
            (self.file, self.is_full) = (None, true);
        }
        self.written += length;
        self.buffer.clear();
    }
}
