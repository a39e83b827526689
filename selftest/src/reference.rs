//! What each rank contributes to a case, and what it must get. No algorithm shares code with this.

use super::Case;
use allhands_coll::shape::{Collective::*, Rank};
use allhands_engine::engine::{Members, mix};
use fastrand::Rng;
use std::ops::Range;

/// Data repeats after this many elements, which keeps the reference cheap. It is prime, so that a piece that lands a
/// chunk or a slice away from its place still shows.
const PERIOD: usize = 251;

/// A run of elements in a buffer.
pub(super) struct Block {
    pub(super) count: usize,
    /// Its first elements, which repeat to its end.
    pub(super) period: Vec<u8>,
}

/// What one of a rank's buffers holds.
pub(super) enum Contents {
    Nothing,
    One(Block),
    /// A block for each partner.
    Many(Vec<Block>),
}

/// One run of a case, on one rank.
pub(super) struct Reference<'a> {
    pub(super) case: &'a Case,
    pub(super) members: &'a Members,
    /// Each run has other data.
    pub(super) run: u64,
}

impl Reference<'_> {
    /// The rank's input, and the output that it must get.
    pub(super) fn contents(&self) -> (Contents, Contents) {
        let (rank, root, partners) = (self.members.rank, self.case.shape.root, self.members.partners());
        let (is_root, faces_root) = (rank == root, partners.contains(&root));
        let one = |has: bool, block: &dyn Fn() -> Block| if has { Contents::One(block()) } else { Contents::Nothing };
        let many = |has: bool, block: &dyn Fn(Rank) -> Block| match has {
            true => Contents::Many(partners.clone().map(block).collect()),
            false => Contents::Nothing,
        };
        let mine = || self.sent(rank, None);
        let (sent_to, sent_by) = (|to| self.sent(rank, Some(to)), |from| self.sent(from, None));
        let total = |to| self.reduced(partners.clone(), to);
        match self.case.shape.collective {
            Barrier => (Contents::Nothing, Contents::Nothing),
            Bcast => (one(is_root, &mine), one(is_root || faces_root, &|| sent_by(root))),
            Reduce => (one(faces_root, &mine), one(is_root, &|| total(None))),
            Allreduce => (one(true, &mine), one(true, &|| total(None))),
            Gather | Gatherv => (one(faces_root, &mine), many(is_root, &sent_by)),
            Scatter | Scatterv => (many(is_root, &sent_to), one(faces_root, &|| self.sent(root, Some(rank)))),
            Allgather | Allgatherv => (one(true, &mine), many(true, &sent_by)),
            Alltoall | Alltoallv => (many(true, &sent_to), many(true, &|from| self.sent(from, Some(rank)))),
            ReduceScatterBlock | ReduceScatter => (many(true, &sent_to), one(true, &|| total(Some(rank)))),
            Scan => (one(true, &mine), one(true, &|| self.reduced(0..rank + 1, None))),
            Exscan => (one(true, &mine), one(rank > 0, &|| self.reduced(0..rank, None))),
            _ => unreachable!("cases are drawn only for the collectives of the whole team"),
        }
    }

    /// What a rank contributes for one other, or for all.
    fn sent(&self, from: Rank, to: Option<Rank>) -> Block {
        let (count, element) = (self.count(from, to), self.case.element);
        let mut period = vec![0; count.min(PERIOD) * element.bytes];
        let seed = [self.run, from.into(), to.map_or(u64::MAX, u64::from)].into_iter().fold(self.case.seed, mix);
        (element.draw)(&mut Rng::with_seed(seed), &mut period);
        Block { count, period }
    }

    fn count(&self, from: Rank, to: Option<Rank>) -> usize {
        let Case { shape, count, in_place, seed, .. } = *self.case;
        let is_second_group = self.members.placement.is_inter() && {
            let (first, _) = self.members.placement.groups(0).expect("an inter-team has groups");
            !first.contains(&from)
        };
        let (one, other) = match (shape.collective, to) {
            (Gatherv | Allgatherv, _) => (from, 0),
            (Scatterv | ReduceScatter, Some(to)) => (to, 0),
            // In place, a block that arrives takes the room of the one that left.
            (Alltoallv, Some(to)) if in_place => (from.min(to), from.max(to)),
            (Alltoallv, Some(to)) => (from, to),
            (Allgather | Alltoall, _) if is_second_group && seed.is_multiple_of(2) => return count / 2,
            _ => return count,
        };
        let mut random = Rng::with_seed(mix(mix(seed, one.into()), other.into()));
        [0, count, count, random.usize(..=count)][random.usize(..4)]
    }

    /// The summation tree: a range splits after the largest power of two below its length.
    fn reduced(&self, ranks: Range<Rank>, to: Option<Rank>) -> Block {
        if ranks.len() == 1 {
            return self.sent(ranks.start, to);
        }
        let middle = ranks.start + (1 << (ranks.len() - 1).ilog2());
        let (left, mut right) = (self.reduced(ranks.start..middle, to), self.reduced(middle..ranks.end, to));
        (self.case.element.combine)(&left.period, &mut right.period);
        right
    }
}
