//! A communicator that has a team. [`crate::registry`] leads from a handle to it.

use crate::compare::Turns;
use crate::host::{Groups, Handle};
use crate::quota::Counted;
use crate::workspace::Workspace;
use allhands_coll::placement::Dispute;
use allhands_engine::team::Team;
use allhands_transport::WorldRank;
use std::cell::{Cell, UnsafeCell};
use std::sync::atomic::AtomicBool;

/// Requests and duplicates may keep it after the program has freed it.
pub(crate) struct Communicator {
    pub(crate) team: Counted<Team>,
    pub(crate) handle: Handle,
    pub(crate) groups: Groups,
    /// The same on all its ranks, and on no other communicator of the job.
    pub(crate) key: u64,
    pub(crate) first_member: WorldRank,
    /// What is wrong with its graph, if anything. Only a neighbourhood collective minds.
    pub(crate) dispute: Option<Dispute>,
    /// It is used only during a blocking collective.
    pub(crate) turns: UnsafeCell<Turns>,
    pub(crate) is_freed: AtomicBool,
    /// How many requests name it. [`crate::request::Requests`] counts them, under its lock.
    pub(crate) requests: Cell<usize>,
    /// It is used only while a collective starts, which MPI allows one thread at a time.
    pub(crate) workspace: UnsafeCell<Workspace>,
}

// SAFETY: see `turns`, `requests` and `workspace`; the rest is shared safely.
unsafe impl Sync for Communicator {}

impl Communicator {
    /// The ranks that a call exchanges data with.
    #[inline(always)]
    pub(crate) fn partners(&self) -> usize {
        (if self.is_inter() { self.groups.remote_size } else { self.groups.size }) as usize
    }

    #[inline(always)]
    pub(crate) fn is_inter(&self) -> bool {
        self.groups.remote_size > 0
    }
}
