//! The solver's state after some iteration, kept twice in the ranks' memory.

use crate::spread::{Exchange, share};
use allhands::{InPlace, Op, Result, Team};
use std::ops::Range;

/// What conjugate gradients know of one point of the grid.
#[derive(Clone, Copy, allhands::AnyBitPattern)]
#[repr(C)]
pub(crate) struct Unknown {
    pub(crate) value: f64,
    pub(crate) residual: f64,
    pub(crate) direction: f64,
}

/// What a rank holds of the state: its own share, and a copy of its partner's.
#[derive(Default)]
pub(crate) struct Checkpoint {
    pub(crate) iteration: usize,
    shares: [(Range<usize>, Vec<Unknown>); 2],
}

/// Stands where no unknown has arrived.
const MISSING: Unknown = Unknown { value: f64::NAN, residual: 0.0, direction: 0.0 };

impl Checkpoint {
    pub(crate) fn take(team: &Team, count: usize, iteration: usize, unknowns: Vec<Unknown>) -> Result<Self> {
        // Half the team away, so that it is most likely on another node.
        let partner = (team.rank() + team.size() / 2) % team.size();
        let [own, theirs] = [team.rank(), partner].map(|rank| share(count, rank, team.size()));
        let mut copy = vec![MISSING; theirs.len()];
        Exchange::new(team, &own, &theirs)?.run(team, &unknowns, &mut copy)?;
        Ok(Self { iteration, shares: [(own, unknowns), (theirs, copy)] })
    }

    /// The iteration and this rank's share in `team`, which may have shrunk since. There is none before the first
    /// checkpoint, nor if a rank and its partner are both lost: the solver must then start again.
    pub(crate) fn restore(&self, team: &Team, count: usize) -> Result<Option<(usize, Vec<Unknown>)>> {
        let own = share(count, team.rank(), team.size());
        let mut unknowns = vec![MISSING; own.len()];
        for (range, held) in &self.shares {
            Exchange::new(team, range, &own)?.run(team, held, &mut unknowns)?;
        }
        let mut missing = [unknowns.iter().filter(|it| it.value.is_nan()).count()];
        team.allreduce(InPlace, &mut missing, Op::Sum)?;
        Ok((missing == [0]).then_some((self.iteration, unknowns)))
    }
}
