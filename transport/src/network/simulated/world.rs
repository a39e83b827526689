//! The state of the simulated link, and delivery.

use super::{Faults, Traffic};
use crate::WorldRank;
use crate::network::{Access, Atomic, Completion, Event, Local, RegionId, Remote, Token};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::atomic::{AtomicU64, Ordering};

/// One transfer in this many is a straggler, and takes up to [`STRAGGLER_FACTOR`] times as long.
const STRAGGLER_ODDS: u32 = 16;
const STRAGGLER_FACTOR: u64 = 8;

/// The polls after which a sender looks again at a transfer that waits for its target to poll.
const RETRY_POLLS: u64 = 16;

/// The reasons for a loss which show that a rank has ended.
pub(super) const ENDINGS: [&str; 2] = ["it was killed", "it has exited"];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Life {
    #[default]
    Running,
    Exited,
    Killed,
}

pub(super) struct Registration {
    pub(super) start: *mut u8,
    pub(super) bytes: usize,
    pub(super) access: Access,
    pub(super) remote: Remote,
    /// The local transfers in flight that name it.
    pub(super) users: usize,
}

pub(super) enum Work {
    /// `copy` holds an inline put's data.
    Put {
        target: Remote,
        signal: Option<u32>,
        copy: Option<Box<[u8]>>,
    },
    Get(Remote),
    Atomic(Remote, Atomic),
    Control(Box<[u8]>),
    Probe,
}

pub(super) struct Transfer {
    pub(super) from: WorldRank,
    pub(super) to: WorldRank,
    pub(super) work: Work,
    /// The sender's memory, which exactly the transfers with a token borrow.
    pub(super) local: Option<Local>,
    pub(super) completion: Completion,
}

impl Transfer {
    fn token(&self) -> Option<Token> {
        match self.completion {
            Completion::Inline => None,
            Completion::Eventually(token) | Completion::Sent(token) | Completion::Delivered(token) => Some(token),
        }
    }
}

#[derive(Default)]
pub(super) struct Rank {
    pub(super) opened: bool,
    pub(super) life: Life,
    polls: u64,
    /// The transfers to or from this rank, by the poll at which each is due. The first end to get there delivers.
    agenda: BinaryHeap<Reverse<(u64, u64)>>,
    pub(super) in_flight: BTreeSet<u64>,
    pub(super) unflushed: Vec<u64>,
    /// Transfers numbered below this have been hastened.
    pub(super) hastened: u64,
    pub(super) withheld: Vec<Token>,
    pub(super) events: Vec<Event>,
    pub(super) regions: BTreeMap<u32, Registration>,
    pub(super) registrations: u32,
    pub(super) lost: BTreeMap<WorldRank, String>,
    pub(super) probing: BTreeSet<WorldRank>,
    pub(super) traffic: BTreeMap<WorldRank, Traffic>,
}

pub(super) struct World {
    pub(super) faults: Faults,
    pub(super) random: fastrand::Rng,
    pub(super) ranks: Vec<Rank>,
    pub(super) transfers: BTreeMap<u64, Transfer>,
    pub(super) next_number: u64,
    cuts: BTreeSet<(WorldRank, WorldRank)>,
    pub(super) violations: Vec<String>,
}

// SAFETY: the pointers name memory that callers lent to the network, which any thread may act for.
unsafe impl Send for World {}

impl World {
    pub(super) fn new(seed: u64, ranks: u32, faults: Faults) -> Self {
        Self {
            faults,
            random: fastrand::Rng::with_seed(seed),
            ranks: (0..ranks).map(|_| Rank::default()).collect(),
            transfers: BTreeMap::new(),
            next_number: 0,
            cuts: BTreeSet::new(),
            violations: Vec::new(),
        }
    }

    pub(super) fn rank(&mut self, rank: WorldRank) -> &mut Rank {
        &mut self.ranks[rank.0 as usize]
    }

    pub(super) fn region(&mut self, rank: WorldRank, id: RegionId) -> &mut Registration {
        self.rank(rank).regions.get_mut(&id.0).expect("the region is not registered")
    }

    pub(super) fn accept(&mut self, transfer: Transfer) {
        let (number, from) = (self.next_number, transfer.from);
        self.next_number += 1;
        if let Some(id) = transfer.local.and_then(|local| local.region) {
            self.region(from, id).users += 1;
        }
        let hold = self.faults.hold_back && matches!(transfer.work, Work::Put { .. });
        if !matches!(transfer.work, Work::Probe) {
            self.rank(from).in_flight.insert(number);
        }
        self.transfers.insert(number, transfer);
        if hold { self.rank(from).unflushed.push(number) } else { self.launch(number) }
    }

    pub(super) fn flush(&mut self, rank: WorldRank) {
        for number in std::mem::take(&mut self.rank(rank).unflushed) {
            self.launch(number);
        }
    }

    fn launch(&mut self, number: u64) {
        let Some(&Transfer { from, to, .. }) = self.transfers.get(&number) else { return };
        let factor = if self.random.u32(..STRAGGLER_ODDS) == 0 { STRAGGLER_FACTOR } else { 1 };
        let delay = self.random.u64(..=factor * u64::from(self.faults.max_delay));
        self.schedule(from, number, delay);
        self.schedule(to, number, delay);
    }

    fn schedule(&mut self, rank: WorldRank, number: u64, delay: u64) {
        let rank = self.rank(rank);
        if rank.life == Life::Running {
            rank.agenda.push(Reverse((rank.polls + delay, number)));
        }
    }

    /// One poll's worth of time at `rank`.
    pub(super) fn advance(&mut self, rank: WorldRank) {
        self.flush(rank);
        let now = self.rank(rank).polls;
        self.rank(rank).polls += 1;
        while let Some(&Reverse((_, number))) = self.rank(rank).agenda.peek().filter(|entry| entry.0.0 <= now) {
            self.rank(rank).agenda.pop();
            let Some(transfer) = self.transfers.get(&number) else { continue };
            let (from, to, is_probe) = (transfer.from, transfer.to, matches!(transfer.work, Work::Probe));
            match self.obstacle(from, to) {
                Some(reason) if rank == from => self.lose(from, to, reason.to_owned()),
                Some(_) => {}
                None if rank == to || is_probe || !self.faults.limits.target_must_poll => self.deliver(number),
                None => self.schedule(rank, number, RETRY_POLLS),
            }
        }
    }

    fn obstacle(&mut self, from: WorldRank, to: WorldRank) -> Option<&'static str> {
        match self.rank(to).life {
            Life::Killed => Some(ENDINGS[0]),
            Life::Exited => Some(ENDINGS[1]),
            Life::Running => self.cuts.contains(&(from.min(to), from.max(to))).then_some("its link is cut"),
        }
    }

    fn retire(&mut self, number: u64) -> Transfer {
        let transfer = self.transfers.remove(&number).expect("the transfer is in flight");
        self.rank(transfer.from).in_flight.remove(&number);
        if let Some(id) = transfer.local.and_then(|local| local.region) {
            self.region(transfer.from, id).users -= 1;
        }
        transfer
    }

    fn deliver(&mut self, number: u64) {
        let transfer = self.retire(number);
        let (from, to) = (transfer.from, transfer.to);
        if let Err(fault) = self.perform(&transfer) {
            self.violations.push(format!("rank {from} to rank {to}: {fault}"));
            self.rank(from).events.extend(transfer.token().map(Event::Abandoned));
            return self.lose(from, to, format!("it refused an access: {fault}"));
        }
        let hold_back = self.faults.hold_back;
        let sender = self.rank(from);
        match transfer.completion {
            Completion::Eventually(token) if hold_back && number >= sender.hastened => sender.withheld.push(token),
            _ => sender.events.extend(transfer.token().map(Event::Done)),
        }
    }

    fn perform(&mut self, transfer: &Transfer) -> Result<(), String> {
        let Transfer { from, to, ref work, local, .. } = *transfer;
        let (here, bytes) = local.map_or((std::ptr::null_mut(), 0), |local| (local.start, local.bytes));
        match *work {
            Work::Put { target, signal, ref copy } => {
                let (source, bytes) =
                    copy.as_ref().map_or((here.cast_const(), bytes), |copy| (copy.as_ptr(), copy.len()));
                if bytes > 0 {
                    // SAFETY: the source is lent until the completion, and the target lies in a registration.
                    unsafe { self.locate(to, target, bytes, Access::RemoteWrite)?.copy_from(source, bytes) };
                }
                self.rank(to).events.extend(signal.map(Event::Signal));
            }
            Work::Get(_) if bytes == 0 => {}
            // SAFETY: as for a put.
            Work::Get(source) => unsafe { here.copy_from(self.locate(to, source, bytes, Access::RemoteAll)?, bytes) },
            Work::Atomic(at, op) => {
                let word = self.locate(to, at, bytes, Access::RemoteAll)?.cast::<u64>();
                if !word.is_aligned() {
                    return Err("an atomic's word is not aligned".to_owned());
                }
                // SAFETY: the word is aligned and lies in a registration.
                let word = unsafe { AtomicU64::from_ptr(word) };
                // The fabric's lock orders these.
                let old = match op {
                    Atomic::Add(term) => word.fetch_add(term, Ordering::Relaxed),
                    Atomic::CompareSwap { expected, new } => word
                        .compare_exchange(expected, new, Ordering::Relaxed, Ordering::Relaxed)
                        .unwrap_or_else(|old| old),
                };
                // SAFETY: eight aligned bytes are lent until the completion.
                unsafe { here.cast::<u64>().write(old) };
            }
            Work::Control(ref bytes) => {
                self.rank(to).events.push(Event::Control { peer: from, bytes: bytes[..].into() })
            }
            Work::Probe => drop(self.rank(from).probing.remove(&to)),
        }
        Ok(())
    }

    /// A key's low half is its region's number.
    fn locate(&mut self, rank: WorldRank, at: Remote, bytes: usize, needs: Access) -> Result<*mut u8, String> {
        let region = self.rank(rank).regions.get(&(at.key as u32)).filter(|region| region.remote.key == at.key);
        let region = region.ok_or_else(|| format!("key {:#x} names no region", at.key))?;
        if region.access != needs && region.access != Access::RemoteAll {
            return Err(format!("the region grants {:?}, not {needs:?}", region.access));
        }
        let offset = at.address.wrapping_sub(region.remote.address) as usize;
        if offset.checked_add(bytes).is_none_or(|end| end > region.bytes) {
            return Err(format!("{bytes} bytes at offset {} leave a region of {}", offset as isize, region.bytes));
        }
        Ok(region.start.wrapping_add(offset))
    }

    pub(super) fn cut(&mut self, one: WorldRank, other: WorldRank) {
        self.cuts.insert((one.min(other), one.max(other)));
    }

    fn between(&self, from: WorldRank, to: WorldRank) -> Vec<u64> {
        let posted = self.ranks[from.0 as usize].in_flight.iter().copied();
        posted.filter(|number| self.transfers[number].to == to).collect()
    }

    /// `rank` finds out that it has lost `peer`.
    pub(super) fn lose(&mut self, rank: WorldRank, peer: WorldRank, reason: String) {
        if self.rank(rank).lost.contains_key(&peer) {
            return;
        }
        self.rank(rank).lost.insert(peer, reason.clone());
        // An ended peer's last words come before the report.
        while self.rank(peer).life != Life::Running && self.obstacle(peer, rank).is_none() {
            let Some(&number) = self.between(peer, rank).first() else { break };
            self.deliver(number);
        }
        self.cut(rank, peer);
        self.rank(rank).events.push(Event::Lost { peer, reason });
        for number in self.between(rank, peer) {
            let token = self.retire(number).token();
            self.rank(rank).events.extend(token.map(Event::Abandoned));
        }
    }

    /// What still needs the rank's memory or its flush never arrives. After a kill the rest may not either.
    pub(super) fn end(&mut self, rank: WorldRank, life: Life) {
        if self.rank(rank).life != Life::Running {
            return;
        }
        self.rank(rank).life = life;
        for number in self.rank(rank).in_flight.clone() {
            let stuck = self.transfers[&number].local.is_some() || self.rank(rank).unflushed.contains(&number);
            if stuck || (life == Life::Killed && self.random.bool()) {
                self.retire(number);
            }
        }
        self.rank(rank).regions.clear();
    }
}
