//! How the unknowns are spread over the ranks, and moving them from one spread to another.

use allhands::{Blocks, Data, Result, Team};
use std::ops::Range;

/// A rank's share of `count` unknowns.
pub(crate) fn share(count: usize, rank: usize, ranks: usize) -> Range<usize> {
    count * rank / ranks..count * (rank + 1) / ranks
}

/// Brings each rank the range that it wants, from the ranks that have parts of it. No two have the same unknown.
pub(crate) struct Exchange {
    /// Counts and displacements.
    sent: (Vec<usize>, Vec<usize>),
    received: (Vec<usize>, Vec<usize>),
}

impl Exchange {
    pub(crate) fn new(team: &Team, has: &Range<usize>, wants: &Range<usize>) -> Result<Self> {
        let mut all = vec![0; 4 * team.size()];
        team.allgather([has.start, has.end, wants.start, wants.end], &mut all)?;
        let within = |own: &Range<usize>, theirs: &[usize]| {
            let [start, end] = [theirs[0], theirs[1]].map(|at| at.clamp(own.start, own.end));
            (end - start, start - own.start)
        };
        Ok(Self {
            sent: all.chunks(4).map(|theirs| within(has, &theirs[2..])).unzip(),
            received: all.chunks(4).map(|theirs| within(wants, &theirs[..2])).unzip(),
        })
    }

    pub(crate) fn run<T: Data>(&self, team: &Team, had: &[T], wanted: &mut [T]) -> Result<()> {
        let [sent, received] = [&self.sent, &self.received].map(|(counts, starts)| Blocks::displaced(counts, starts));
        team.alltoallv(had, sent, wanted, received)
    }
}
