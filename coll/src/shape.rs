//! What a schedule depends on: the collective and its modes, but no address and no count.

use std::fmt;

/// A rank within a team. An inter-team numbers its first group, then its second.
pub type Rank = u32;

/// The collectives, under MPI's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Collective {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    ReduceScatterBlock,
    ReduceScatter,
    Scan,
    Exscan,
    NeighborAllgather,
    NeighborAllgatherv,
    NeighborAlltoall,
    NeighborAlltoallv,
}

/// What a caller's buffer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    /// The whole vector, or the rank's own block.
    One,
    /// A block for each rank that it exchanges data with, or for each of its neighbours.
    Many,
}

use Collective::*;

impl Collective {
    /// The collectives of the whole team, which every team has, in the order of their numbers.
    pub const ALL: [Self; 16] = [
        Barrier,
        Bcast,
        Reduce,
        Allreduce,
        Gather,
        Gatherv,
        Scatter,
        Scatterv,
        Allgather,
        Allgatherv,
        Alltoall,
        Alltoallv,
        ReduceScatterBlock,
        ReduceScatter,
        Scan,
        Exscan,
    ];

    /// Those that run along the edges of a grid or a graph. Their numbers follow.
    pub const NEIGHBOURHOOD: [Self; 4] = [NeighborAllgather, NeighborAllgatherv, NeighborAlltoall, NeighborAlltoallv];

    /// Both kinds, each at its number.
    pub const NUMBERED: [Self; 20] = {
        let mut numbered = [Barrier; 20];
        let (all, neighbourhood) = numbered.split_at_mut(Self::ALL.len());
        all.copy_from_slice(&Self::ALL);
        neighbourhood.copy_from_slice(&Self::NEIGHBOURHOOD);
        numbered
    };

    /// MPI's name in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Barrier => "barrier",
            Bcast => "bcast",
            Reduce => "reduce",
            Allreduce => "allreduce",
            Gather => "gather",
            Gatherv => "gatherv",
            Scatter => "scatter",
            Scatterv => "scatterv",
            Allgather => "allgather",
            Allgatherv => "allgatherv",
            Alltoall => "alltoall",
            Alltoallv => "alltoallv",
            ReduceScatterBlock => "reduce_scatter_block",
            ReduceScatter => "reduce_scatter",
            Scan => "scan",
            Exscan => "exscan",
            NeighborAllgather => "neighbor_allgather",
            NeighborAllgatherv => "neighbor_allgatherv",
            NeighborAlltoall => "neighbor_alltoall",
            NeighborAlltoallv => "neighbor_alltoallv",
        }
    }

    /// Whether a call names a root.
    #[inline]
    pub const fn is_rooted(self) -> bool {
        matches!(self, Bcast | Reduce | Gather | Gatherv | Scatter | Scatterv)
    }

    /// Whether it is one of [`Collective::NEIGHBOURHOOD`].
    #[inline]
    pub const fn is_neighbourhood(self) -> bool {
        matches!(self, NeighborAllgather | NeighborAllgatherv | NeighborAlltoall | NeighborAlltoallv)
    }

    /// Whether a call names an operator.
    #[inline]
    pub const fn reduces(self) -> bool {
        matches!(self, Reduce | Allreduce | ReduceScatterBlock | ReduceScatter | Scan | Exscan)
    }

    /// Whether the data is one vector, which an algorithm may split as it likes, rather than a block per rank.
    #[inline]
    pub const fn is_elementwise(self) -> bool {
        matches!(self, Bcast | Reduce | Allreduce | Scan | Exscan)
    }

    /// Whether each rank's block has a count of its own.
    #[inline]
    pub const fn is_vector(self) -> bool {
        matches!(
            self,
            Gatherv | Scatterv | Allgatherv | Alltoallv | ReduceScatter | NeighborAllgatherv | NeighborAlltoallv
        )
    }

    /// Whether, in place, the result lies over the start of the input instead of in its own block's place.
    #[inline]
    pub const fn overlays(self) -> bool {
        matches!(self, ReduceScatterBlock | ReduceScatter)
    }

    /// What a rank's input and output hold, where it has them. A rank *faces* the root if it exchanges data with it:
    /// in an ordinary team every rank does, the root too. The first rank of an exclusive scan has no result.
    #[inline(always)]
    pub fn buffers(self, is_root: bool, faces_root: bool, is_first: bool) -> [Option<Holds>; 2] {
        use Holds::{Many, One};
        match self {
            Barrier => [None, None],
            Bcast => [None, (is_root || faces_root).then_some(One)],
            Reduce => [faces_root.then_some(One), is_root.then_some(One)],
            Allreduce | Scan => [Some(One), Some(One)],
            Exscan => [Some(One), (!is_first).then_some(One)],
            Gather | Gatherv => [faces_root.then_some(One), is_root.then_some(Many)],
            Scatter | Scatterv => [is_root.then_some(Many), faces_root.then_some(One)],
            Allgather | Allgatherv | NeighborAllgather | NeighborAllgatherv => [Some(One), Some(Many)],
            Alltoall | Alltoallv | NeighborAlltoall | NeighborAlltoallv => [Some(Many), Some(Many)],
            ReduceScatterBlock | ReduceScatter => [Some(Many), Some(One)],
        }
    }

    /// Whether some counts are known only to the two ranks concerned, so that no choice may depend on them.
    #[inline]
    pub const fn has_private_counts(self) -> bool {
        matches!(self, Gatherv | Scatterv | Alltoallv) || self.is_neighbourhood()
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl std::str::FromStr for Collective {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase().replace('-', "_");
        let name = if name == "broadcast" { "bcast" } else { &name };
        Self::ALL.into_iter().find(|collective| collective.name() == name).ok_or_else(|| {
            format!("{:?} is no collective; choose from {}", text.trim(), Self::ALL.map(Self::name).join(", "))
        })
    }
}

/// How far a call synchronises on entry or on exit, as in GASNet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Mode {
    /// Permits less waiting than [`Mode::Mine`]. Buffers are still the caller's again when the call is over.
    None,
    /// MPI's meaning: a rank's buffers are touched only between its own entry and exit.
    #[default]
    Mine,
    /// On entry, no data moves before every rank has entered. On exit, no rank returns before all data has moved.
    All,
}

/// How a reduction may bracket and order its operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Order {
    /// By the summation tree: each range of ranks splits at the largest power of two below its length.
    #[default]
    Fixed,
    /// In any way. Floating-point results may then depend on the algorithm.
    Any,
}

/// One rank's view of a call, less its addresses and counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Shape {
    /// Zero where the collective has no root.
    pub root: Rank,
    /// The collective.
    pub collective: Collective,
    /// Synchronisation on entry.
    pub entry: Mode,
    /// Synchronisation on exit.
    pub exit: Mode,
    /// [`Order::Any`] also where the order cannot show, as with integers.
    pub order: Order,
}

impl Shape {
    /// The collective with root 0, MPI's modes and the fixed order.
    #[inline]
    pub const fn new(collective: Collective) -> Self {
        Self { root: 0, collective, entry: Mode::Mine, exit: Mode::Mine, order: Order::Fixed }
    }
}
