//! Moving bytes between the ranks of a job: shared memory inside a node, RDMA writes between nodes.
//!
//! This crate is internal to `allhands`: its interface may change in any release.

pub mod bootstrap;
mod descriptors;
mod error;
pub mod job;
pub mod link;
pub mod network;
pub mod node;
mod random;
pub mod settings;
pub mod shm;

pub use error::{Error, Result};
use random::random;

/// A rank of the whole job, as the launcher numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorldRank(pub u32);

impl std::fmt::Display for WorldRank {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}
