//! The network of a rank with several rails.
//!
//! No put is ever cut up here. Callers already send a long message as pieces that may overtake each other, each with
//! its own signal, so the pieces can take turns on the rails with no further protocol.

use super::Book;
use crate::network::{
    Access, Atomic, Completion, Event, Limits, Loan, Local, MAX_RAILS, Network, Posted, Put, Region, RegionId, Remote,
    Token,
};
use crate::{Error, Result, WorldRank};
use slab::Slab;
use std::collections::BTreeSet;

/// A shorter transfer stays on the first rail, so that short messages need one connection only.
const MIN_STRIPE_BYTES: usize = 8 << 10;
/// Callers cut longer transfers. It is no less than a collective's longest piece, so that ranks with one rail and
/// with several cut their messages alike.
const MAX_STRIPE_BYTES: usize = 256 << 10;

/// The way to one peer.
#[derive(Clone, Copy, Default)]
struct Route {
    /// Each of this rank's rails with its counterpart.
    pairs: [(u8, u8); MAX_RAILS],
    /// Zero until the peer has been looked up.
    count: u8,
    /// The pair whose turn it is.
    next: u8,
}

pub(super) struct Striped {
    rails: Vec<Box<dyn Network>>,
    book: Book,
    limits: Limits,
    routes: Vec<Route>,
    /// Each rail's name for a region.
    regions: Slab<[RegionId; MAX_RAILS]>,
    /// The peers whose loss has been reported.
    lost: BTreeSet<WorldRank>,
}

impl Striped {
    pub(super) fn new(rails: Vec<Box<dyn Network>>, book: Book, ranks: u32) -> Self {
        let all = || rails.iter().map(|rail| rail.limits());
        let limits = Limits {
            max_transfer: all().map(|limits| limits.max_transfer).fold(MAX_STRIPE_BYTES, usize::min),
            max_inline: all().map(|limits| limits.max_inline).fold(usize::MAX, usize::min),
            needs_local_region: all().any(|limits| limits.needs_local_region),
            cheap_registration: all().all(|limits| limits.cheap_registration),
            // Two NICs' atomics are not atomic against each other. Where rails meet, all peers reach the first.
            atomics: rails[0].limits().atomics && !book.pages().own.is_apart(),
            target_must_poll: all().any(|limits| limits.target_must_poll),
        };
        let routes = vec![Route::default(); ranks as usize];
        Self { rails, book, limits, routes, regions: Slab::new(), lost: BTreeSet::new() }
    }

    #[inline]
    fn route(&mut self, peer: WorldRank) -> Result<Route> {
        match self.routes.get(peer.0 as usize) {
            Some(&route) if route.count != 0 => Ok(route),
            _ => self.find_route(peer),
        }
    }

    #[cold]
    fn find_route(&mut self, peer: WorldRank) -> Result<Route> {
        let ranks = self.routes.len();
        let no_such_rank = || Error::System(format!("a job of {ranks} ranks has no rank {peer}"));
        let route = self.routes.get_mut(peer.0 as usize).ok_or_else(no_such_rank)?;
        let (pairs, _) = self.book.pages().pairs_with(peer)?;
        for (slot, &(ours, theirs)) in route.pairs.iter_mut().zip(&pairs) {
            *slot = (ours as u8, theirs as u8);
        }
        route.count = pairs.len() as u8;
        Ok(*route)
    }

    fn first_rail(&mut self, peer: WorldRank) -> Result<&mut dyn Network> {
        let (ours, _) = self.route(peer)?.pairs[0];
        Ok(self.rails[usize::from(ours)].as_mut())
    }

    /// Offers a transfer to the first pair of rails, or if it `is_long` to each pair from the one whose turn it is.
    /// So a rail that is full or still connecting holds nothing up.
    #[inline]
    fn offer(
        &mut self,
        peer: WorldRank,
        is_long: bool,
        local: Local,
        remote: Remote,
        mut post: impl FnMut(&mut dyn Network, Local, Remote) -> Result<Posted>,
    ) -> Result<Posted> {
        let route = self.route(peer)?;
        let (first, tries) = if is_long { (route.next, route.count) } else { (0, 1) };
        for turn in (first..route.count).chain(0..first).take(tries.into()) {
            let (ours, theirs) = route.pairs[usize::from(turn)];
            let region = local.region.and_then(|id| Some(self.regions.get(id.0 as usize)?[usize::from(ours)]));
            let key = if theirs == 0 { remote.key } else { remote.further_keys[usize::from(theirs) - 1] };
            let rail = self.rails[usize::from(ours)].as_mut();
            if post(rail, Local { region, ..local }, Remote::new(remote.address, key))? == Posted::Yes {
                if is_long {
                    self.routes[peer.0 as usize].next = (turn + 1) % route.count;
                }
                return Ok(Posted::Yes);
            }
        }
        Ok(Posted::Busy)
    }

    /// A peer that is lost on one rail is given up on all, and reported once.
    #[cold]
    fn share_losses(&mut self, events: &mut Vec<Event>, from: usize) {
        for event in events.split_off(from) {
            if let Event::Lost { peer, .. } = event {
                if !self.lost.insert(peer) {
                    continue;
                }
                self.give_up(peer);
            }
            events.push(event);
        }
    }
}

impl Network for Striped {
    fn name(&self) -> &str {
        self.rails[0].name()
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn address(&self) -> Vec<u8> {
        self.book.pages().own.encode()
    }

    unsafe fn register(&mut self, start: *mut u8, bytes: usize, access: Access) -> Result<Region> {
        let (mut ids, mut remote) = ([RegionId(0); MAX_RAILS], Remote::default());
        for rail in 0..self.rails.len() {
            // SAFETY: the caller's promise.
            let region = unsafe { self.rails[rail].register(start, bytes, access) }.inspect_err(|_| {
                self.rails[..rail].iter_mut().zip(ids).for_each(|(rail, id)| rail.deregister(id));
            })?;
            ids[rail] = region.id;
            match rail {
                0 => remote = region.remote,
                _ => remote.further_keys[rail - 1] = region.remote.key,
            }
        }
        Ok(Region { id: RegionId(self.regions.insert(ids) as u32), remote })
    }

    fn deregister(&mut self, region: RegionId) {
        let ids = self.regions.remove(region.0 as usize);
        self.rails.iter_mut().zip(ids).for_each(|(rail, id)| rail.deregister(id));
    }

    unsafe fn put(&mut self, put: Put) -> Result<Posted> {
        // The sender of such a put waits for it, so none is still under way when its first rail says farewell.
        let is_awaited = matches!(put.completion, Completion::Sent(_) | Completion::Delivered(_));
        let is_long = is_awaited && put.source.bytes >= MIN_STRIPE_BYTES;
        // SAFETY: the caller's promise.
        self.offer(put.peer, is_long, put.source, put.target, |rail, source, target| unsafe {
            rail.put(Put { source, target, ..put })
        })
    }

    unsafe fn get(&mut self, peer: WorldRank, from: Remote, into: Local, token: Token) -> Result<Posted> {
        // SAFETY: the caller's promise.
        self.offer(peer, into.bytes >= MIN_STRIPE_BYTES, into, from, |rail, into, from| unsafe {
            rail.get(peer, from, into, token)
        })
    }

    unsafe fn atomic(&mut self, peer: WorldRank, at: Remote, op: Atomic, old: Local, token: Token) -> Result<Posted> {
        if !self.limits.atomics {
            return Err(Error::Unavailable("this rank's NICs have no atomic operations in common".into()));
        }
        // SAFETY: the caller's promise.
        self.offer(peer, false, old, at, |rail, old, at| unsafe { rail.atomic(peer, at, op, old, token) })
    }

    fn send_control(&mut self, peer: WorldRank, bytes: &[u8]) -> Result<Posted> {
        self.first_rail(peer)?.send_control(peer, bytes)
    }

    fn flush(&mut self) -> Result<()> {
        self.rails.iter_mut().try_for_each(|rail| rail.flush())
    }

    fn hasten(&mut self) -> Result<()> {
        self.rails.iter_mut().try_for_each(|rail| rail.hasten())
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let from = events.len();
        let outcome = self.rails.iter_mut().try_for_each(|rail| rail.poll(events));
        if events[from..].iter().any(|event| matches!(event, Event::Lost { .. })) {
            self.share_losses(events, from);
        }
        outcome
    }

    fn is_drained(&self) -> bool {
        self.rails.iter().all(|rail| rail.is_drained())
    }

    fn probe(&mut self, peer: WorldRank) -> Result<()> {
        self.first_rail(peer)?.probe(peer)
    }

    fn sever(&mut self, peer: WorldRank) {
        self.rails.iter_mut().for_each(|rail| rail.sever(peer));
    }

    fn is_cut_off(&self, peer: WorldRank) -> bool {
        self.rails.iter().all(|rail| rail.is_cut_off(peer))
    }

    fn give_up(&mut self, peer: WorldRank) {
        self.rails.iter_mut().for_each(|rail| rail.give_up(peer));
    }

    fn take_back(&mut self, loan: Loan, has_target: bool) {
        match self.limits.cheap_registration {
            // TCP can take back only what it was told of, and a piece's rail is not known when it is lent.
            true => self.sever(loan.peer),
            false => self.rails.iter_mut().for_each(|rail| rail.take_back(loan, has_target)),
        }
    }
}
