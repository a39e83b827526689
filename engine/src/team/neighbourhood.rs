//! Making a grid or a graph of a team's ranks. Each is a collective call on the team, and takes one or two short
//! allreduces, so its cost grows with a rank's degree and with the logarithm of the team.

use super::Team;
use super::construct::refuse_if_full;
use crate::call::{Call, Memory, Reduction};
use crate::engine::{Members, Purpose, mix};
use crate::{Error, ErrorKind, Result};
use allhands_coll::placement::{Axis, Neighbours};
use allhands_coll::shape::{Collective, Rank};
use allhands_kernels::reduce::{Datatype, Operator};

/// The most sources that a rank may have, and the most destinations.
pub const MAX_DEGREE: usize = 1 << 19;

impl Team {
    /// The same ranks on a grid. Every rank gives the same size and periodicity for each axis.
    pub fn grid(&self, sizes: &[usize], periodic: &[bool]) -> Result<Self> {
        let (ranks, product) =
            (self.members().size(), sizes.iter().try_fold(1usize, |all, &size| all.checked_mul(size)));
        if sizes.len() != periodic.len() {
            let (axes, flags) = (sizes.len(), periodic.len());
            return Err(Error::argument(format_args!(
                "grid: it has {axes} sizes, but says of {flags} axes whether they are periodic"
            )));
        } else if sizes.len() > MAX_DEGREE / 2 {
            return Err(Error::argument(format_args!("grid: it may have {} axes", MAX_DEGREE / 2)));
        } else if product != Some(ranks) {
            return Err(Error::argument(format_args!(
                "grid: the sizes {sizes:?} do not multiply to the team's {ranks} ranks; change them, or start from a subset"
            )));
        }
        let axes: Vec<Axis> =
            sizes.iter().zip(periodic).map(|(&size, &is_periodic)| Axis { size: size as u32, is_periodic }).collect();
        let digest =
            axes.iter().fold(1, |digest, axis| mix(digest, u64::from(axis.size) << 1 | u64::from(axis.is_periodic)));
        self.agree_on_layout(digest, || format!("sizes {sizes:?} and periodic {periodic:?}"))?;
        self.child_with(Neighbours::on_grid(&axes, self.members().rank))
    }

    /// The same ranks on a graph, of which each gives its own edges. `None` is a neighbour that is missing.
    pub fn graph(&self, sources: &[Option<usize>], destinations: &[Option<usize>]) -> Result<Self> {
        let Members { rank, placement, .. } = self.members();
        let neighbours =
            Neighbours::on_graph(self.listed("sources", sources)?, self.listed("destinations", destinations)?);
        self.agree_on_layout(0, || "a graph".to_owned())?;
        if let Some(dispute) =
            neighbours.find_dispute(*rank, placement.size(), |words| self.combine(words, Operator::Sum))?
        {
            let other = if dispute.from == *rank { dispute.to } else { dispute.from };
            return Err(Error::new(ErrorKind::Mismatch, dispute)
                .within("graph")
                .blaming(self.members().world_rank(other)));
        }
        self.child_with(neighbours)
    }

    fn listed(&self, name: &str, ranks: &[Option<usize>]) -> Result<Box<[Option<Rank>]>> {
        let size = self.members().size();
        if ranks.len() > MAX_DEGREE {
            Err(Error::argument(format_args!("graph: it has {} {name}, and may have {MAX_DEGREE}", ranks.len())))
        } else if let Some(rank) = ranks.iter().flatten().find(|&&rank| rank >= size) {
            Err(Error::argument(format_args!("graph: rank {rank} is among the {name}, but the team has {size} ranks")))
        } else {
            Ok(ranks.iter().map(|rank| rank.map(|rank| rank as Rank)).collect())
        }
    }

    /// Succeeds on all ranks if they have the same `digest` and room for a team, and otherwise on none.
    fn agree_on_layout(&self, digest: u64, describe: impl FnOnce() -> String) -> Result<()> {
        if self.members().placement.is_inter() {
            return Err(Error::argument(
                "an inter-team cannot be a grid or a graph; use the team that it was made from",
            ));
        }
        let [highest, not_lowest, fullness] = self.combine([digest, !digest, self.fullness(true)?], Operator::Max)?;
        if highest == !not_lowest {
            return refuse_if_full(fullness);
        }
        let all = self.gather_for(digest, Purpose::MakeTeam)?;
        let (own, other) = (self.members().rank, all.iter().position(|&theirs| theirs != digest).unwrap_or(0));
        let theirs = if all[other] == 0 { "a graph" } else { "another grid" };
        let cause =
            format!("rank {own} asked for {}, but rank {other} for {theirs}; all must give the same", describe());
        Err(Error::new(ErrorKind::Mismatch, cause).blaming(self.members().world_rank(other as Rank)))
    }

    fn combine<const WORDS: usize>(&self, mut words: [u64; WORDS], operator: Operator) -> Result<[u64; WORDS]> {
        let (output, reduction) =
            (Memory::unbounded((&raw mut words).cast()), Reduction::Builtin(Datatype::U64, operator));
        let call = Call {
            in_place: true,
            output,
            element_bytes: 8,
            count: WORDS,
            reduction,
            ..Call::new(Collective::Allreduce)
        };
        // SAFETY: the words are not touched until the call returns.
        unsafe { self.run_for(&call, Purpose::MakeTeam) }?;
        Ok(words)
    }

    fn child_with(&self, neighbours: Neighbours) -> Result<Self> {
        let (key, name) = self.runtime().with(|engine| engine.next_child(self.channel()));
        Self::open_among(self.runtime().clone(), self.members().with_neighbours(neighbours), key, name)
    }
}
