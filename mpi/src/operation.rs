//! The collectives and sizes of MPI, as settings and reports name them.

use std::fmt;

/// In the order of `enum collective` in the shim, each with whether MPI makes its size the same on every rank.
const COLLECTIVES: [(&str, bool); 22] = [
    ("barrier", false),
    ("bcast", true),
    ("reduce", true),
    ("allreduce", true),
    ("gather", true),
    ("gatherv", false),
    ("scatter", true),
    ("scatterv", false),
    ("allgather", true),
    ("allgatherv", true),
    ("alltoall", true),
    ("alltoallv", false),
    ("reduce_scatter_block", true),
    ("reduce_scatter", true),
    ("scan", true),
    ("exscan", true),
    ("alltoallw", false),
    ("neighbor_allgather", false),
    ("neighbor_allgatherv", false),
    ("neighbor_alltoall", false),
    ("neighbor_alltoallv", false),
    ("neighbor_alltoallw", false),
];

/// One of the collectives that the layer serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) struct Operation(u8);

impl Operation {
    /// From an `enum collective` of the shim's.
    pub(crate) fn from_number(number: u8) -> Self {
        Self(number)
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..COLLECTIVES.len() as u8).map(Self)
    }

    pub(crate) fn number(self) -> u8 {
        self.0
    }

    pub(crate) fn name(self) -> &'static str {
        COLLECTIVES[usize::from(self.0)].0
    }

    /// Whether every rank of an intracommunicator knows the call's size, so that a decision may rest on it.
    pub(crate) fn has_shared_size(self) -> bool {
        COLLECTIVES[usize::from(self.0)].1
    }
}

/// How a call is driven: `enum form` in the shim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub(crate) enum Form {
    Blocking,
    NonBlocking,
    Persistent,
}

/// Shows a size exactly, in the largest unit that divides it.
pub(crate) struct Bytes(pub(crate) u64);

impl fmt::Display for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let divides = |&(shift, _): &(u32, _)| self.0 > 0 && self.0.trailing_zeros() >= shift;
        let (shift, unit) = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(divides).unwrap_or((0, ""));
        write!(formatter, "{}{unit}", self.0 >> shift)
    }
}
