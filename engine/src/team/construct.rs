//! Making teams from a team. Each of these is a collective call on the parent.

use super::Team;
use crate::call::{Call, Memory, Reduction};
use crate::engine::{Purpose, mix};
use crate::{Error, ErrorKind, Result};
use allhands_coll::shape::{Collective, Rank};
use allhands_kernels::reduce::{Datatype, Operator};
use bytemuck::Pod;

/// A level of the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// The ranks that share memory.
    Node,
    /// Those of a node that share a socket and a NUMA domain.
    Package,
    /// Those of a package that share an L3 cache.
    Cache,
}

impl Team {
    /// A team of the same ranks, whose calls are independent of this one's.
    pub fn duplicate(&self) -> Result<Self> {
        self.duplicate_for(Purpose::MakeTeam)
    }

    pub(crate) fn duplicate_for(&self, purpose: Purpose) -> Result<Self> {
        let mut full = self.fullness(true)?;
        // Each group of an inter-team hears only of the other, so it takes a second round to hear of itself.
        for _ in 0..=usize::from(self.members().placement.is_inter()) {
            let mine = full;
            let (input, output) =
                (Memory::unbounded((&raw const mine).cast()), Memory::unbounded((&raw mut full).cast()));
            let (reduction, element_bytes) = (Reduction::Builtin(Datatype::U64, Operator::Max), size_of::<u64>());
            let call = Call { input, output, element_bytes, count: 1, reduction, ..Call::new(Collective::Allreduce) };
            // SAFETY: both words outlive the call.
            unsafe { self.run_for(&call, purpose) }?;
            full = full.max(mine);
        }
        refuse_if_full(full)?;
        let (key, name) = self.runtime().with(|engine| engine.next_child(self.channel()));
        self.open_like(key, name)
    }

    /// A team for each colour, ordered by key and then by rank. A rank with no colour gets none.
    pub fn split(&self, colour: Option<u64>, key: i64) -> Result<Option<Self>> {
        let all = self.exchange([colour.is_some().into(), colour.unwrap_or(0), key as u64], colour.is_some())?;
        let Some(colour) = colour else { return Ok(None) };
        let mut ranks: Vec<Rank> = (0..).zip(&all).filter(|(_, it)| it[..2] == [1, colour]).map(|it| it.0).collect();
        ranks.sort_by_key(|&rank| all[rank as usize][2] as i64);
        self.child(ranks, None).map(Some)
    }

    /// The ranks that share a level of the machine with this one, in their present order.
    pub fn split_by(&self, level: Level) -> Result<Self> {
        let seat = self.members().placement.seat(self.members().rank);
        let (package, cache) = match level {
            Level::Node => (0, 0),
            Level::Package => (seat.package, 0),
            Level::Cache => (seat.package, seat.cache),
        };
        let colour = u64::from(seat.node) << 32 | u64::from(package) << 16 | u64::from(cache);
        Ok(self.split(Some(colour), 0)?.expect("the rank has a colour"))
    }

    /// A team of the listed ranks in that order; with `second`, an inter-team of two groups. Every rank of this team
    /// gives the same lists, and one that is in neither gets none.
    pub fn select(&self, first: &[usize], second: Option<&[usize]>) -> Result<Option<Self>> {
        let (size, listed) = (self.members().size(), [first, second.unwrap_or_default()].concat());
        let mut is_listed = vec![false; size];
        for &rank in &listed {
            match is_listed.get_mut(rank) {
                Some(seen @ false) => *seen = true,
                Some(true) => return Err(Error::argument(format_args!("rank {rank} is listed twice"))),
                None => {
                    return Err(Error::argument(format_args!("rank {rank} is listed, but the team has {size} ranks")));
                }
            }
        }
        if second.is_some_and(|second| first.is_empty() || second.is_empty()) {
            return Err(Error::argument("each group of an inter-team needs a rank"));
        }
        let digest = listed.iter().fold(first.len() as u64, |digest, &rank| mix(digest, rank as u64));
        let all = self.exchange([2, digest, 0], is_listed[self.members().rank as usize])?;
        if let Some(other) = all.iter().position(|theirs| theirs[1] != all[0][1]) {
            let cause =
                format!("ranks 0 and {other} listed different ranks for a new team; all must give the same list");
            return Err(Error::new(ErrorKind::Mismatch, cause));
        }
        let ranks = listed.into_iter().map(|rank| rank as Rank).collect();
        is_listed[self.members().rank as usize]
            .then(|| self.child(ranks, second.map(|_| first.len() as u32)))
            .transpose()
    }

    /// Everybody's `mine`, in rank order.
    pub(crate) fn gather_for<T: Pod>(&self, mine: T, purpose: Purpose) -> Result<Vec<T>> {
        let mut all = vec![mine; self.members().size()];
        let output = Memory { start: all.as_mut_ptr().cast(), bytes: size_of_val(&all[..]) };
        let call = Call { in_place: true, output, count: size_of::<T>(), ..Call::new(Collective::Allgather) };
        // SAFETY: `all` is not touched until the call returns.
        unsafe { self.run_for(&call, purpose) }?;
        Ok(all)
    }

    /// One more than this rank's world rank if it `joins` a new team and has no room for one, and otherwise zero.
    pub(super) fn fullness(&self, joins: bool) -> Result<u64> {
        let is_full = joins && !self.runtime().try_with(|engine| Ok(engine.has_room()))?;
        Ok(if is_full { u64::from(self.members().world_rank(self.members().rank).0) + 1 } else { 0 })
    }

    /// Everybody's kind of request and its two terms, once all who join a team have room for it.
    fn exchange(&self, [kind, first, second]: [u64; 3], joins: bool) -> Result<Vec<[u64; 4]>> {
        if self.members().placement.is_inter() {
            return Err(Error::argument("an inter-team cannot be split; split the team that it was made from"));
        }
        let all = self.gather_for([kind, first, second, self.fullness(joins)?], Purpose::MakeTeam)?;
        if let Some(other) = all.iter().position(|theirs| (theirs[0] == 2) != (all[0][0] == 2)) {
            let cause = format!("of ranks 0 and {other}, one split the team and the other listed ranks for a new one");
            return Err(Error::new(ErrorKind::Mismatch, cause));
        }
        all.iter().try_for_each(|theirs| refuse_if_full(theirs[3]))?;
        Ok(all)
    }

    fn child(&self, ranks: Vec<Rank>, first_group: Option<u32>) -> Result<Self> {
        let (key, name) = self.runtime().with(|engine| engine.next_child(self.channel()));
        let world = ranks.into_iter().map(|rank| self.members().world_rank(rank)).collect();
        Self::open(self.runtime().clone(), world, first_group, key, name)
    }
}

/// A rank that could not open a new team would leave its other members waiting, so none of them opens it.
pub(super) fn refuse_if_full(fullness: u64) -> Result<()> {
    let Some(rank) = fullness.checked_sub(1) else { return Ok(()) };
    let cause = format!("world rank {rank} has as many teams, windows and persistent calls as it may");
    Err(Error::new(ErrorKind::Setting, cause + "; free some or raise ALLHANDS_MAX_TEAMS"))
}
