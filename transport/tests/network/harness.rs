//! A job whose endpoints are all stepped by the test's thread.

use allhands_transport::network::simulated::{Fabric, Faults};
use allhands_transport::network::*;
use allhands_transport::{Result, WorldRank};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const DEFAULT_NETWORKS: &str = "simulated:verbs,simulated:tcp,ofi:tcp,ofi:tcp+send";

/// Long enough for an emulated guest on a busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// On verbs a packet is then sent again after 0.27 s, and given up after 1.9 s.
pub(crate) const VERBS_LINK_TIMEOUT: Duration = Duration::from_millis(1800);

/// Runs a test on each selected network. A name that ends in `+send` signals by sending.
pub(crate) fn on_each_network(ranks: u32, test: impl Fn(&mut Job)) {
    for name in std::env::var("TEST_NETWORKS").as_deref().unwrap_or(DEFAULT_NETWORKS).split(',') {
        println!("on {name}");
        test(&mut Job::open(name.trim(), ranks, |_| {}));
    }
}

/// Registered memory that lives as long as its job.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    start: *mut u8,
    bytes: usize,
    pub(crate) region: Region,
}

impl Memory {
    pub(crate) fn local(&self, offset: usize, bytes: usize) -> Local {
        assert!(offset + bytes <= self.bytes);
        Local { start: self.start.wrapping_add(offset), bytes, region: Some(self.region.id) }
    }

    pub(crate) fn remote(&self, offset: usize) -> Remote {
        self.region.remote.offset(offset)
    }

    pub(crate) fn read(&self, offset: usize, bytes: usize) -> Vec<u8> {
        // SAFETY: the range lies in the allocation, and tests read only what has landed.
        unsafe { std::slice::from_raw_parts(self.local(offset, bytes).start, bytes) }.to_vec()
    }

    pub(crate) fn write(&self, offset: usize, data: &[u8]) {
        // SAFETY: the range lies in the allocation.
        unsafe { self.local(offset, data.len()).start.copy_from(data.as_ptr(), data.len()) };
    }
}

pub(crate) struct Job {
    networks: Vec<Option<Box<dyn Network>>>,
    /// What each rank's polls have found.
    pub(crate) events: Vec<Vec<Event>>,
    allocations: Vec<Vec<u64>>,
}

impl Job {
    pub(crate) fn new(networks: impl IntoIterator<Item = Box<dyn Network>>) -> Self {
        let networks: Vec<_> = networks.into_iter().map(Some).collect();
        Self { events: vec![Vec::new(); networks.len()], networks, allocations: Vec::new() }
    }

    pub(crate) fn simulate(seed: u64, ranks: u32, faults: Faults) -> (Self, Fabric) {
        let fabric = Fabric::new(seed, ranks, faults);
        (Self::new((0..ranks).map(|rank| fabric.endpoint(WorldRank(rank)))), fabric)
    }

    pub(crate) fn open(name: &str, ranks: u32, adjust: impl Fn(&mut Options)) -> Self {
        match name {
            "simulated:verbs" => return Self::simulate(1, ranks, Faults::verbs_like()).0,
            "simulated:tcp" => return Self::simulate(2, ranks, Faults::tcp_like()).0,
            _ => {}
        }
        let choice: Choice = name.trim_end_matches("+send").parse().unwrap();
        let addresses = Arc::new(Mutex::new(Vec::<Vec<u8>>::new()));
        let job_key = fastrand::u64(..);
        Self::new((0..ranks).map(|rank| {
            let mut options = Options::new(WorldRank(rank), ranks, job_key);
            options.signal_by_send = name.ends_with("+send");
            if choice == Choice::Verbs {
                options.link_timeout = VERBS_LINK_TIMEOUT;
            }
            adjust(&mut options);
            let published = Arc::clone(&addresses);
            let directory = Box::new(move |peer: WorldRank| Ok(published.lock().unwrap()[peer.0 as usize].clone()));
            let network = open(&choice, &options, directory).unwrap().network;
            assert_eq!(network.name(), choice.to_string());
            addresses.lock().unwrap().push(network.address());
            network
        }))
    }

    pub(crate) fn network(&mut self, rank: u32) -> &mut dyn Network {
        self.networks[rank as usize].as_deref_mut().unwrap()
    }

    /// Hands a rank's endpoint to the test, which polls it from now on.
    pub(crate) fn take(&mut self, rank: u32) -> Box<dyn Network> {
        self.networks[rank as usize].take().unwrap()
    }

    pub(crate) fn exit(&mut self, rank: u32) {
        self.networks[rank as usize] = None;
    }

    /// Zeroed, aligned and registered.
    pub(crate) fn memory(&mut self, rank: u32, bytes: usize, access: Access) -> Memory {
        self.allocations.push(vec![0; bytes.div_ceil(8)]);
        let start = self.allocations.last_mut().unwrap().as_mut_ptr().cast();
        // SAFETY: the allocations are dropped after the networks.
        Memory { start, bytes, region: unsafe { self.network(rank).register(start, bytes, access) }.unwrap() }
    }

    pub(crate) fn poll(&mut self, rank: u32) {
        if let Some(network) = &mut self.networks[rank as usize] {
            network.poll(&mut self.events[rank as usize]).unwrap();
        }
    }

    /// Polls every rank until `done`.
    #[track_caller]
    pub(crate) fn until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !done(self) {
            let last = || self.events.iter().map(|events| events.last()).collect::<Vec<_>>();
            assert!(start.elapsed() < PATIENCE, "stuck; each rank's last event: {:?}", last());
            (0..self.networks.len() as u32).for_each(|rank| self.poll(rank));
        }
    }

    /// Gives what should not happen the chance to.
    pub(crate) fn linger(&mut self) {
        let (start, mut polls) = (Instant::now(), 0..500);
        self.until(|_| polls.next().is_none() && start.elapsed() > Duration::from_millis(20));
    }

    #[track_caller]
    pub(crate) fn post(&mut self, rank: u32, mut attempt: impl FnMut(&mut dyn Network) -> Result<Posted>) {
        self.until(|job| attempt(job.network(rank)).unwrap() == Posted::Yes);
    }

    #[track_caller]
    pub(crate) fn put(&mut self, rank: u32, put: Put) {
        // SAFETY: tests put from the job's memory, or inline.
        self.post(rank, |network| unsafe { network.put(put) });
    }

    #[track_caller]
    pub(crate) fn send(&mut self, rank: u32, peer: u32, bytes: &[u8]) {
        self.post(rank, |network| network.send_control(WorldRank(peer), bytes));
    }

    /// Waits for an event and takes it out.
    #[track_caller]
    pub(crate) fn expect(&mut self, rank: u32, event: Event) {
        self.until(|job| job.events[rank as usize].contains(&event));
        let events = &mut self.events[rank as usize];
        events.remove(events.iter().position(|found| *found == event).unwrap());
    }

    /// How often `rank` has been told that `peer` is lost.
    pub(crate) fn losses(&self, rank: u32, peer: u32) -> usize {
        let is_loss = |event: &&Event| matches!(event, Event::Lost { peer: lost, .. } if lost.0 == peer);
        self.events[rank as usize].iter().filter(is_loss).count()
    }

    #[track_caller]
    pub(crate) fn probe_until_lost(&mut self, rank: u32, peer: u32) {
        self.until(|job| {
            // The error may come just before the event.
            let _ = job.network(rank).probe(WorldRank(peer));
            job.losses(rank, peer) > 0
        });
    }

    #[track_caller]
    pub(crate) fn expect_nothing_more(&mut self) {
        self.linger();
        assert!(self.events.iter().all(Vec::is_empty), "{:?}", self.events);
    }
}

pub(crate) fn put(peer: u32, source: Local, target: Remote, signal: Option<u32>, completion: Completion) -> Put {
    Put { peer: WorldRank(peer), source, target, signal, completion }
}

pub(crate) fn control(peer: u32, bytes: &[u8]) -> Event {
    Event::Control { peer: WorldRank(peer), bytes: bytes.into() }
}

pub(crate) fn noise(seed: usize, bytes: usize) -> Vec<u8> {
    let mut data = vec![0; bytes];
    fastrand::Rng::with_seed(seed as u64).fill(&mut data);
    data
}
