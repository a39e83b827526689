//! Forwards the ranks' output in whole lines.
//!
//! It runs on its own thread: a reader that stalls then holds up the ranks' writes, but neither signals nor clean-up.

use std::io::{self, IsTerminal, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};

use super::readable;

/// A longer line is forwarded in pieces.
const MAX_LINE_BYTES: usize = 4 << 20;

/// The default capacity of a pipe, so that one read empties it.
const READ_BYTES: usize = 64 << 10;

/// How long an unfinished line, such as a prompt, is kept from a terminal.
const PROMPT_DELAY: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stream {
    Output,
    Error,
}

/// The forwarding thread. Its descriptor becomes readable when the thread has ended.
pub(super) struct Output {
    notes: UnixStream,
    thread: JoinHandle<io::Result<()>>,
}

impl Output {
    pub(super) fn forward(mut pipes: Vec<(OwnedFd, Stream)>) -> io::Result<Self> {
        let (notes, notes_reader) = UnixStream::pair()?;
        notes.set_nonblocking(true)?;
        let running = notes_reader.try_clone()?;
        // Last, so that a rank's own words come before the note of its end.
        pipes.push((notes_reader.into(), Stream::Error));
        let thread = thread::Builder::new().spawn(move || Forwarder::new(pipes).run(running))?;
        Ok(Self { notes, thread })
    }

    /// Prints a line of the launcher's own. It is dropped if hundreds are waiting for a stalled reader.
    pub(super) fn note(&self, text: &str) {
        let _ = (&self.notes).write_all(format!("allhands: {text}\n").as_bytes());
    }

    /// Tells the thread to forward what has been written and end.
    pub(super) fn close(&self) {
        let _ = self.notes.shutdown(Shutdown::Write);
    }

    /// Waits for the thread. An error means that output was lost, or that its reader has gone.
    pub(super) fn join(self) -> io::Result<()> {
        self.thread.join().expect("forwarding does not panic")
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.notes.as_fd()
    }
}

struct Source {
    pipe: Option<OwnedFd>,
    stream: Stream,
    /// The start of a line whose end has not come.
    held: Vec<u8>,
    /// When to show `held` regardless.
    due: Option<Instant>,
}

struct Forwarder {
    sources: Vec<Source>,
    /// For each stream, the source whose line it has left unfinished.
    unfinished: [Option<usize>; 2],
    is_terminal: [bool; 2],
    is_broken: [bool; 2],
    /// Whether both streams go to one place, and so share their last line.
    merged: bool,
    outcome: io::Result<()>,
}

impl Forwarder {
    fn new(pipes: Vec<(OwnedFd, Stream)>) -> Self {
        let source = |(pipe, stream)| Source { pipe: Some(pipe), stream, held: Vec::new(), due: None };
        let identity = |file| rustix::fs::fstat(file).map(|status| (status.st_dev, status.st_ino));
        Self {
            sources: pipes.into_iter().map(source).collect(),
            unfinished: [None; 2],
            is_terminal: [stdout().is_terminal(), stderr().is_terminal()],
            is_broken: [false; 2],
            merged: identity(stdout()) == identity(stderr()),
            outcome: Ok(()),
        }
    }

    fn run(mut self, _running: UnixStream) -> io::Result<()> {
        let mut buffer = vec![0; READ_BYTES];
        let notes = self.sources.len() - 1;
        loop {
            // A pipe that was handed to a process outside the job never closes, so the end is not left to that.
            let closing = self.sources[notes].pipe.is_none();
            let due = self.sources.iter().filter_map(|source| source.due).min();
            let pipes: Vec<_> = self.sources.iter().map(|source| source.pipe.as_ref().map(AsFd::as_fd)).collect();
            let ready = readable(&pipes, if closing { Some(Instant::now()) } else { due })?;
            if closing && ready.is_empty() {
                break;
            }
            ready.into_iter().for_each(|index| self.read(index, &mut buffer));
            let now = Instant::now();
            for index in 0..=notes {
                let source = &mut self.sources[index];
                if source.due.is_some_and(|due| due <= now) {
                    self.release(index);
                } else if self.is_broken[source.stream as usize] && index != notes {
                    // The rank then meets a broken pipe, as it would without a launcher.
                    source.pipe = None;
                }
            }
        }
        (0..notes).for_each(|index| self.release(index));
        self.outcome
    }

    fn read(&mut self, index: usize, buffer: &mut [u8]) {
        let source = &mut self.sources[index];
        let Some(pipe) = &source.pipe else { return };
        let count = rustix::io::retry_on_intr(|| rustix::io::read(pipe, &mut *buffer)).unwrap_or(0);
        if count == 0 {
            source.pipe = None;
            return self.release(index);
        }
        let whole = buffer[..count].iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        source.held.extend_from_slice(&buffer[..whole]);
        if whole > 0 || source.held.len() > MAX_LINE_BYTES {
            self.release(index);
        }
        let source = &mut self.sources[index];
        source.held.extend_from_slice(&buffer[whole..count]);
        if whole < count && self.is_terminal[source.stream as usize] {
            source.due.get_or_insert_with(|| Instant::now() + PROMPT_DELAY);
        }
    }

    /// Writes all that a source holds, on a line of its own if another source's line is unfinished.
    fn release(&mut self, index: usize) {
        let source = &mut self.sources[index];
        source.due = None;
        let (mut bytes, stream) = (std::mem::take(&mut source.held), source.stream);
        if bytes.is_empty() || self.is_broken[stream as usize] {
            return;
        }
        let unfinished = &mut self.unfinished[if self.merged { 0 } else { stream as usize }];
        if unfinished.is_some_and(|other| other != index) {
            bytes.insert(0, b'\n');
        }
        *unfinished = (!bytes.ends_with(b"\n")).then_some(index);
        if let Err(cause) = write_all(if stream == Stream::Output { stdout() } else { stderr() }, &bytes) {
            self.is_broken[stream as usize] = true;
            if cause != Errno::PIPE || self.outcome.is_ok() {
                self.outcome = Err(cause.into());
            }
        }
    }
}

/// Waits for room even if whoever shares the file has made it non-blocking.
fn write_all(file: BorrowedFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(file, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&file, PollFlags::OUT)], None),
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}
