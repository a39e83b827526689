//! From a communicator to its team.
//!
//! A constructor leaves a small record with a key, which each rank derives for itself from the parent's key and the
//! number of constructors that the parent has seen. The first collective opens the team, and waits for nobody either.
//!
//! Only a constructor makes a record, and freeing removes it. So a handle that the host uses again never finds an old
//! team, and calls on a handle without a record go to the host.

use crate::communicator::Communicator;
use crate::directory::Directory;
use crate::host::{self, Class, Constants, Handle};
use crate::progress::Progress;
use crate::quota::{self, Need, Quota};
use crate::report::{Reason, Refusal, Result};
use crate::topology;
use allhands_coll::placement::Dispute;
use allhands_engine::engine::mix;
use allhands_engine::team::Team;
use allhands_transport::WorldRank;
use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The longest name that errors show.
const NAME_BYTES: usize = 64;

/// How a communicator was made. `enum origin` in the shim.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
#[expect(dead_code, reason = "the shim makes the values")]
pub(crate) enum Origin {
    Regrouped,
    Duplicate,
    /// By `MPI_Comm_idup`, so the host must not be asked about it yet.
    UnfinishedDuplicate,
    /// With a graph in which each rank's edges are listed apart from its neighbours', so that they may disagree.
    ListedGraph,
}

/// What the layer knows of a handle.
struct Record {
    state: State,
    /// The parts of one split share it. Their ranks tell them apart, and so they do their descendants.
    key: u64,
    /// The constructors that have been called on it.
    children: u64,
    dispute: Option<Dispute>,
}

enum State {
    Open(Arc<Communicator>),
    /// It may know a communicator of the same ranks, which spares looking them up.
    Unopened(Option<Arc<Communicator>>),
    Passed(Reason),
}

/// `mix` is symmetric, so without its first round small keys and numbers would collide.
fn derive(key: u64, number: u64) -> u64 {
    mix(mix(key, u64::MAX / 3), number)
}

pub(crate) struct Registry {
    records: Directory<UnsafeCell<Record>>,
    constants: Constants,
    pub(crate) quota: Arc<Quota>,
    progress: Arc<Progress>,
}

/// Every `handle` here is a live communicator on which the calling thread alone may make a collective call.
impl Registry {
    /// Records the predefined communicators, and opens the world's team.
    pub(crate) unsafe fn new(constants: Constants, max_teams: usize, progress: Arc<Progress>) -> Self {
        let quota = Quota::new(max_teams, progress.clone());
        let registry = Self { records: Directory::default(), constants, quota, progress };
        for (handle, key) in [(constants.world, 0), (constants.alone, 1)] {
            registry
                .records
                .insert(handle, Record { state: State::Unopened(None), key, children: 0, dispute: None }.into());
        }
        // SAFETY: the caller's promise. A failure comes again in the first collective.
        _ = unsafe { registry.serve(constants.world, true) };
        registry
    }

    /// Finds the team for a collective call. Only under a limit on teams does it matter whether the call `may_wait`.
    #[inline(always)]
    pub(crate) unsafe fn communicator(&self, handle: Handle, may_wait: bool) -> Result<&Arc<Communicator>> {
        // SAFETY: the caller's promise.
        unsafe { self.served(handle).map_or_else(|| self.serve(handle, may_wait), Ok) }
    }

    /// The communicator, if it has its team already.
    #[inline(always)]
    pub(crate) unsafe fn served(&self, handle: Handle) -> Option<&Arc<Communicator>> {
        // SAFETY: the caller's promise.
        match unsafe { &(*self.records.get(handle)?.get()).state } {
            State::Open(communicator) => Some(communicator),
            _ => None,
        }
    }

    #[inline(never)]
    unsafe fn serve(&self, handle: Handle, may_wait: bool) -> Result<&Arc<Communicator>> {
        // SAFETY: the caller's promise, for all of this function.
        unsafe {
            let record = &mut *self.records.get(handle).ok_or(Refusal::Pass(Reason::Unknown))?.get();
            if let State::Unopened(like) = &record.state {
                if self.quota.is_limited() && !may_wait && handle != self.constants.alone {
                    return Err(Refusal::Pass(Reason::TooMany));
                }
                record.state = match self.open(handle, record.key, record.dispute, like.as_deref(), Need::Now) {
                    Err(Refusal::Pass(reason)) => State::Passed(reason),
                    opened => State::Open(opened?),
                };
            }
            match &record.state {
                State::Open(communicator) => Ok(communicator),
                State::Passed(reason) => Err(Refusal::Pass(*reason)),
                State::Unopened(_) => unreachable!("it has just been opened"),
            }
        }
    }

    unsafe fn open(
        &self,
        handle: Handle,
        key: u64,
        dispute: Option<Dispute>,
        like: Option<&Communicator>,
        need: Need,
    ) -> Result<Arc<Communicator>> {
        // SAFETY: the caller's promise, for all of this function.
        let (permit, name) = unsafe { (self.quota.permit(handle, need)?, self.name(handle, key)) };
        let (team, groups, first_member) = if let Some(like) = like {
            (self.progress.enter(|_| like.team.open_like(key, name)), like.groups, like.first_member)
        } else {
            // SAFETY: as above.
            let (groups, members) = unsafe { (host::host_groups(handle), members(handle)) };
            let (ranks, first_group) = members.expect("a communicator with a key lies within the world");
            let first = ranks[0];
            // SAFETY: as above.
            let neighbours = first_group.is_none().then(|| unsafe { topology::neighbours(handle) }).flatten();
            let team = self.progress.enter(|runtime| {
                let members = runtime.try_with(|engine| engine.members(ranks, first_group))?;
                let members = neighbours.map_or(members.clone(), |neighbours| members.with_neighbours(neighbours));
                Team::open_among(runtime.clone(), members, key, name)
            });
            (team, groups, first)
        };
        let refusal = |cause| Refusal::fail(Class::Other, format_args!("{cause}, or set ALLHANDS_PASS=all"));
        let (team, key) = (permit.spend_on(team.map_err(refusal)?), derive(key, first_member.0.into()));
        // The other ranks may never open it, if this rank's call is refused or it serves only as a model.
        self.progress.enter(|runtime| runtime.with(|engine| engine.set_lazy(team.channel())));
        let (turns, is_freed, requests, workspace) = Default::default();
        Ok(Arc::new(Communicator {
            team,
            handle,
            groups,
            key,
            first_member,
            dispute,
            turns,
            is_freed,
            requests,
            workspace,
        }))
    }

    /// What errors call the team.
    unsafe fn name(&self, handle: Handle, key: u64) -> String {
        let mut name = [0u8; NAME_BYTES];
        // SAFETY: the caller's promise, and the buffer's length is given.
        match unsafe { host::host_name(handle, name.as_mut_ptr(), NAME_BYTES) } {
            _ if handle == self.constants.world => "world".to_owned(),
            0 => format!("#{}", key as u16),
            bytes => String::from_utf8_lossy(&name[..bytes]).into_owned(),
        }
    }

    /// Records what a constructor has returned, which may be null. The call was collective over `parent` unless that
    /// is null.
    pub(crate) unsafe fn record(&self, handle: Handle, parent: Handle, origin: Origin) {
        let (is_finished, is_limited) = (origin != Origin::UnfinishedDuplicate, self.quota.is_limited());
        // SAFETY: the caller's promise, for both communicators.
        unsafe {
            let derived = self.records.get(parent).map(|parent| &mut *parent.get()).and_then(|parent| {
                parent.children += 1;
                (!matches!(parent.state, State::Passed(Reason::Foreign))).then(|| derive(parent.key, parent.children))
            });
            if handle == self.constants.null_communicator || derived.is_none() && !is_finished {
                return;
            }
            let is_duplicate = matches!(origin, Origin::Duplicate | Origin::UnfinishedDuplicate);
            let dispute = match origin {
                Origin::ListedGraph => topology::find_dispute(handle),
                _ => self.records.get(parent).filter(|_| is_duplicate).and_then(|parent| (*parent.get()).dispute),
            };
            let like = (is_duplicate && derived.is_some()).then(|| self.model(parent)).flatten();
            let (key, mut state) = match derived.map_or_else(|| self.agree_on_key(handle), Ok) {
                Ok(key) => (key, State::Unopened(None)),
                Err(reason) => (0, State::Passed(reason)),
            };
            if let State::Unopened(_) = state {
                // The ranks must agree on a permit, and can do so now at no risk of waiting where the host would not.
                let opened = (is_limited && is_finished)
                    .then(|| self.open(handle, key, dispute, like.as_deref(), Need::Perhaps));
                state = opened.and_then(Result::ok).map_or(State::Unopened(like), State::Open);
            }
            if is_finished {
                host::host_watch(handle);
            }
            // A constructor that reaches the layer through both its Fortran and its C name is recorded twice.
            self.remove(handle);
            self.records.insert(handle, Record { state, key, children: 0, dispute }.into());
        }
    }

    /// An open communicator of the same ranks as `handle`, for its duplicates to share their members with.
    unsafe fn model(&self, handle: Handle) -> Option<Arc<Communicator>> {
        // SAFETY: the caller's promise.
        unsafe {
            match &(*self.records.get(handle)?.get()).state {
                State::Unopened(Some(like)) => Some(like.clone()),
                _ => self.communicator(handle, false).ok().cloned(),
            }
        }
    }

    /// A key for a communicator that has no parent to derive one from. This waits for its ranks, as its constructor did.
    unsafe fn agree_on_key(&self, handle: Handle) -> std::result::Result<u64, Reason> {
        static PROPOSALS: AtomicU64 = AtomicU64::new(0);
        // SAFETY: the caller's promise.
        unsafe {
            members(handle).ok_or(Reason::Foreign)?;
            // No other rank proposes the same. The top bit is clear, since some hosts compare as if it were a sign.
            let rank = host::host_groups(self.constants.world).rank;
            let proposal = derive(2 + rank as u64, PROPOSALS.fetch_add(1, Relaxed)) >> 1;
            quota::maximum(handle, proposal).map_err(|_| Reason::Foreign)
        }
    }

    /// Removes the record of a communicator that is being freed, and returns the communicator if it has a team.
    pub(crate) unsafe fn remove(&self, handle: Handle) -> Option<Arc<Communicator>> {
        // SAFETY: no call is being made on it.
        match unsafe { self.records.remove(handle) }?.into_inner().state {
            State::Open(communicator) => Some(communicator),
            _ => None,
        }
    }
}

/// The world ranks, and the size of an intercommunicator's first group, unless some process is from another world.
unsafe fn members(handle: Handle) -> Option<(Vec<WorldRank>, Option<u32>)> {
    // SAFETY: the handle is live.
    let groups = unsafe { host::host_groups(handle) };
    let list = |size: i32, is_remote: bool| {
        let mut ranks = vec![0; size as usize];
        // SAFETY: the handle is live, and the group has that size.
        (size == 0 || unsafe { host::host_world_ranks(handle, is_remote, ranks.as_mut_ptr()) }).then_some(ranks)
    };
    let (mut first, mut second) = (list(groups.size, false)?, list(groups.remote_size, true)?);
    if !second.is_empty() && second < first {
        std::mem::swap(&mut first, &mut second);
    }
    let first_group = (!second.is_empty()).then_some(first.len() as u32);
    Some((first.into_iter().chain(second).map(WorldRank).collect(), first_group))
}
