//! One rank's side of the simulated link: the checks on its caller.

use super::Fabric;
use super::world::{ENDINGS, Life, Registration, Transfer, Work, World};
use crate::network::{
    Access, Atomic, Completion, Event, Limits, Local, MAX_CONTROL_BYTES, Network, Posted, Put, Region, RegionId,
    Remote, Token,
};
use crate::{Error, Result, WorldRank};
use std::sync::MutexGuard;

pub(super) struct Endpoint {
    pub(super) fabric: Fabric,
    pub(super) rank: WorldRank,
    pub(super) limits: Limits,
}

impl Endpoint {
    fn alive(&self) -> Result<MutexGuard<'_, World>> {
        let mut world = self.fabric.world();
        match world.rank(self.rank).life {
            Life::Running => Ok(world),
            _ => Err(Error::System(format!("world rank {} was killed", self.rank))),
        }
    }

    fn towards(&self, peer: WorldRank) -> Result<MutexGuard<'_, World>> {
        let mut world = self.alive()?;
        match world.rank(self.rank).lost.get(&peer) {
            Some(reason) => Err(Error::Lost { peer, reason: reason.clone() }),
            None => Ok(world),
        }
    }

    fn post(&self, to: WorldRank, work: Work, local: Option<Local>, completion: Completion) -> Result<Posted> {
        let mut world = self.towards(to)?;
        if let Some(local) = local.filter(|local| local.bytes > 0) {
            self.check_local(&mut world, local);
        }
        let faults = world.faults;
        if world.rank(self.rank).in_flight.len() >= faults.queue_depth || world.random.u8(..100) < faults.busy_percent {
            return Ok(Posted::Busy);
        }
        let traffic = world.rank(self.rank).traffic.entry(to).or_default();
        match &work {
            Work::Put { copy, .. } => {
                traffic.puts += 1;
                traffic.bytes +=
                    (local.map_or(0, |local| local.bytes) + copy.as_ref().map_or(0, |copy| copy.len())) as u64;
            }
            Work::Control(_) => traffic.controls += 1,
            _ => traffic.fetches += 1,
        }
        world.accept(Transfer { from: self.rank, to, work, local, completion });
        Ok(Posted::Yes)
    }

    fn check_local(&self, world: &mut World, local: Local) {
        assert!(local.bytes <= self.limits.max_transfer, "{} bytes exceed max_transfer", local.bytes);
        let Some(id) = local.region else {
            return assert!(!self.limits.needs_local_region, "the local side of a transfer needs a region");
        };
        let region = world.region(self.rank, id);
        let offset = local.start.addr().checked_sub(region.start.addr());
        assert!(offset.is_some_and(|offset| offset + local.bytes <= region.bytes), "the local side leaves its region");
    }
}

impl Network for Endpoint {
    fn name(&self) -> &str {
        "simulated"
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn address(&self) -> Vec<u8> {
        self.rank.0.to_le_bytes().to_vec()
    }

    unsafe fn register(&mut self, start: *mut u8, bytes: usize, access: Access) -> Result<Region> {
        let mut world = self.alive()?;
        // An arbitrary base catches callers that take it for an address or for zero.
        let (address, secret) = (world.random.u64(..1 << 40) << 12, world.random.u64(..) << 32);
        let rank = world.rank(self.rank);
        rank.registrations += 1;
        let id = rank.registrations;
        let remote = Remote::new(address, secret | u64::from(id));
        rank.regions.insert(id, Registration { start, bytes, access, remote, users: 0 });
        Ok(Region { id: RegionId(id), remote })
    }

    fn deregister(&mut self, region: RegionId) {
        let Ok(mut world) = self.alive() else { return };
        if world.region(self.rank, region).users == 0 {
            world.rank(self.rank).regions.remove(&region.0);
        } else if std::thread::panicking() {
            world.end(self.rank, Life::Killed);
        } else {
            panic!("a region was deregistered while a transfer uses it");
        }
    }

    unsafe fn put(&mut self, put: Put) -> Result<Posted> {
        let Put { peer, source, target, signal, completion } = put;
        if completion != Completion::Inline {
            return self.post(peer, Work::Put { target, signal, copy: None }, Some(source), completion);
        }
        assert!(source.bytes <= self.limits.max_inline, "{} bytes exceed max_inline", source.bytes);
        // SAFETY: the source is valid during the call.
        let copy = (source.bytes > 0).then(|| unsafe { std::slice::from_raw_parts(source.start, source.bytes) }.into());
        self.post(peer, Work::Put { target, signal, copy }, None, completion)
    }

    unsafe fn get(&mut self, peer: WorldRank, from: Remote, into: Local, token: Token) -> Result<Posted> {
        self.post(peer, Work::Get(from), Some(into), Completion::Delivered(token))
    }

    unsafe fn atomic(&mut self, peer: WorldRank, at: Remote, op: Atomic, old: Local, token: Token) -> Result<Posted> {
        if !self.limits.atomics {
            return Err(Error::Unavailable("this simulated link has no atomic operations".into()));
        }
        assert!(old.bytes == 8 && old.start.cast::<u64>().is_aligned(), "an atomic's result needs 8 aligned bytes");
        self.post(peer, Work::Atomic(at, op), Some(old), Completion::Delivered(token))
    }

    fn send_control(&mut self, peer: WorldRank, bytes: &[u8]) -> Result<Posted> {
        assert!(bytes.len() <= MAX_CONTROL_BYTES, "{} bytes exceed MAX_CONTROL_BYTES", bytes.len());
        self.post(peer, Work::Control(bytes.into()), None, Completion::Inline)
    }

    fn flush(&mut self) -> Result<()> {
        self.alive()?.flush(self.rank);
        Ok(())
    }

    fn hasten(&mut self) -> Result<()> {
        let mut world = self.alive()?;
        let next_number = world.next_number;
        let rank = world.rank(self.rank);
        rank.hastened = next_number;
        rank.events.extend(rank.withheld.drain(..).map(Event::Done));
        Ok(())
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let mut world = self.alive()?;
        world.advance(self.rank);
        events.append(&mut world.rank(self.rank).events);
        Ok(())
    }

    fn is_drained(&self) -> bool {
        let world = self.fabric.world();
        let rank = &world.ranks[self.rank.0 as usize];
        let has_left = |number| world.transfers[number].local.is_none() && !rank.unflushed.contains(number);
        rank.in_flight.iter().all(has_left)
    }

    fn probe(&mut self, peer: WorldRank) -> Result<()> {
        let mut world = self.towards(peer)?;
        if world.rank(self.rank).probing.insert(peer) {
            world.accept(Transfer {
                from: self.rank,
                to: peer,
                work: Work::Probe,
                local: None,
                completion: Completion::Inline,
            });
        }
        Ok(())
    }

    fn is_cut_off(&self, peer: WorldRank) -> bool {
        self.fabric.world().rank(self.rank).lost.get(&peer).is_some_and(|reason| !ENDINGS.contains(&&**reason))
    }

    fn sever(&mut self, peer: WorldRank) {
        if let Ok(mut world) = self.alive() {
            world.cut(self.rank, peer);
            world.lose(self.rank, peer, "this rank cut it off".to_owned());
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.fabric.world().end(self.rank, Life::Exited);
    }
}
