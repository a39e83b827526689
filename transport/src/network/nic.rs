//! What a rank can say about a NIC that it has opened.

use serde::{Deserialize, Serialize};

/// The most NICs that a rank uses.
pub const MAX_RAILS: usize = 4;

/// A NIC that a rank has opened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nic {
    /// Such as `mlx5_0:1` or `cxi2`.
    pub name: String,
    /// Why this rank took it.
    pub reason: String,
    /// Its kind, versions and limits, for a bug report.
    pub details: String,
    /// How many NICs, with this one, are as good a choice for this rank.
    pub equals: usize,
    /// The most peers to which this rank can be connected through it at once, if there is such a limit.
    pub peer_budget: Option<u32>,
    /// Present if the host's NICs do not all reach each other.
    pub apart: Option<Apart>,
}

/// What a peer needs in order to find a NIC's counterpart on its own host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Apart {
    /// The leading bytes of its address.
    pub subnet: Vec<u8>,
    /// Its place among the host's NICs, in the order of their names.
    pub position: u8,
    /// Whether no other is nearer to the rank.
    pub is_near: bool,
}
