//! Verbs endpoints whose counts can be read, in this process or in a child that can be stopped and killed.

use crate::harness::{PATIENCE, VERBS_LINK_TIMEOUT};
use allhands_transport::WorldRank;
use allhands_transport::network::verbs::Verbs;
use allhands_transport::network::{Access, Completion, Event, Local, Network, Options, Posted, Put, Region, Remote};
use memmap2::{MmapMut, MmapRaw};
use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) const MEMORY_BYTES: usize = 1 << 20;
const JOB_KEY: u64 = 0x5eed_0123_4567_89ab;

/// The addresses that a rank can look up.
pub(crate) type Book = Arc<Mutex<HashMap<u32, Vec<u8>>>>;

pub(crate) struct Rank {
    pub(crate) network: Verbs,
    pub(crate) events: Vec<Event>,
    pub(crate) region: Region,
    pub(crate) memory: MmapRaw,
    pub(crate) book: Book,
}

pub(crate) fn options(rank: u32) -> Options {
    Options { link_timeout: VERBS_LINK_TIMEOUT, ..Options::new(WorldRank(rank), 64, JOB_KEY) }
}

impl Rank {
    /// A rank that knows nobody yet.
    pub(crate) fn open(options: &Options) -> Self {
        let book = Book::default();
        let known = Arc::clone(&book);
        let directory =
            move |peer: WorldRank| Ok(known.lock().unwrap().get(&peer.0).expect("a needless lookup").clone());
        let (mut network, _) = Verbs::open(options, Box::new(directory)).unwrap();
        let memory = MmapRaw::from(MmapMut::map_anon(MEMORY_BYTES).unwrap());
        // SAFETY: the network is dropped before the memory.
        let region = unsafe { network.register(memory.as_mut_ptr(), MEMORY_BYTES, Access::RemoteAll) }.unwrap();
        Self { network, events: Vec::new(), region, memory, book }
    }

    pub(crate) fn learn(&self, peer: u32, address: Vec<u8>) {
        self.book.lock().unwrap().insert(peer, address);
    }

    pub(crate) fn poll(&mut self) {
        self.network.poll(&mut self.events).unwrap();
    }

    /// Puts `word` inline, with its low half as the signal.
    pub(crate) fn put_word(&mut self, peer: u32, target: Remote, mut word: u64, completion: Completion) -> Posted {
        let source = Local { start: (&raw mut word).cast(), bytes: 8, region: None };
        // SAFETY: verbs copies so short a source before it returns.
        unsafe {
            self.network.put(Put { peer: WorldRank(peer), source, target, signal: Some(word as u32), completion })
        }
        .unwrap()
    }

    /// Puts the whole memory.
    pub(crate) fn put_all(&mut self, peer: u32, target: Remote, completion: Completion) -> Posted {
        let source = Local { start: self.memory.as_mut_ptr(), bytes: MEMORY_BYTES, region: Some(self.region.id) };
        // SAFETY: the memory outlives the network.
        unsafe { self.network.put(Put { peer: WorldRank(peer), source, target, signal: None, completion }) }.unwrap()
    }

    pub(crate) fn word(&self, index: usize) -> u64 {
        assert!(index < MEMORY_BYTES / 8);
        // SAFETY: in bounds and aligned.
        unsafe { self.memory.as_ptr().cast::<u64>().add(index).read_volatile() }
    }

    pub(crate) fn fill(&mut self, byte: u8) {
        // SAFETY: the mapping is that long.
        unsafe { self.memory.as_mut_ptr().write_bytes(byte, MEMORY_BYTES) }
    }

    pub(crate) fn loss(&self) -> Option<(u32, &str)> {
        self.events.iter().find_map(|event| match event {
            Event::Lost { peer, reason } => Some((peer.0, reason.as_str())),
            _ => None,
        })
    }

    /// Polls until `done`, which may poll others.
    #[track_caller]
    pub(crate) fn until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !done(self) {
            assert!(start.elapsed() < PATIENCE, "still waiting; the last event is {:?}", self.events.last());
            self.poll();
            std::thread::yield_now();
        }
    }

    /// Probes a peer until it is lost or the time is up, and returns whether it is lost.
    pub(crate) fn finds_dead(&mut self, peer: u32, within: Duration) -> bool {
        let start = Instant::now();
        while self.loss().is_none() && start.elapsed() < within {
            self.network.probe(WorldRank(peer)).unwrap();
            std::thread::sleep(Duration::from_millis(20));
            self.poll();
        }
        self.loss().is_some_and(|(lost, _)| lost == peer)
    }

    /// Connects to a peer and waits until nothing is outstanding.
    pub(crate) fn connect(&mut self, peer: u32, target: Remote, mut meanwhile: impl FnMut()) {
        let token = allhands_transport::network::Token(u64::MAX);
        self.until(|rank| {
            meanwhile();
            rank.put_word(peer, target, 0, Completion::Delivered(token)) == Posted::Yes
        });
        self.until(|rank| rank.events.contains(&Event::Done(token)));
        self.events.clear();
    }
}

/// Rank 0 connected to rank 1, which cannot look anybody up.
pub(crate) fn connected_pair() -> (Rank, Rank) {
    let (mut first, mut second) = (Rank::open(&options(0)), Rank::open(&options(1)));
    first.learn(1, second.network.address());
    first.connect(1, second.region.remote, || second.poll());
    second.until(|rank| !rank.events.is_empty());
    second.events.clear();
    (first, second)
}

/// A forked process, which is killed on drop.
pub(crate) struct Child(libc::pid_t);

impl Child {
    pub(crate) fn fork(work: impl FnOnce()) -> Self {
        // SAFETY: these tests run one at a time, so no other thread holds a lock.
        let pid = unsafe { libc::fork() };
        assert!(pid >= 0);
        if pid == 0 {
            let failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err();
            // SAFETY: no precondition.
            unsafe { libc::_exit(failed.into()) }
        }
        Self(pid)
    }

    /// Starts rank 1, which only polls, and returns its address and memory.
    pub(crate) fn rank() -> (Self, Vec<u8>, Remote) {
        let (mut ours, mut theirs) = UnixStream::pair().unwrap();
        let child = Self::fork(move || {
            let mut rank = Rank::open(&options(1));
            theirs.write_all(&[bytemuck::bytes_of(&rank.region.remote), &rank.network.address()].concat()).unwrap();
            drop(theirs);
            rank.until(|_| {
                std::thread::sleep(Duration::from_millis(1));
                false
            });
        });
        let mut bytes = Vec::new();
        ours.read_to_end(&mut bytes).unwrap();
        let address = bytes.split_off(size_of::<Remote>());
        (child, address, bytemuck::pod_read_unaligned(&bytes))
    }

    pub(crate) fn signal(&self, signal: i32) {
        // SAFETY: the process is our child, and has not been reaped.
        assert_eq!(unsafe { libc::kill(self.0, signal) }, 0);
    }

    pub(crate) fn stop(&self) {
        self.signal(libc::SIGSTOP);
        assert!(libc::WIFSTOPPED(self.wait(libc::WUNTRACED)));
    }

    pub(crate) fn succeeds(self) -> bool {
        std::mem::ManuallyDrop::new(self).wait(0) == 0
    }

    fn wait(&self, flags: i32) -> i32 {
        let mut status = 0;
        // SAFETY: `status` is writable.
        assert_eq!(unsafe { libc::waitpid(self.0, &mut status, flags) }, self.0);
        status
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        self.wait(0);
    }
}
