//! From a communicator to its team.
//!
//! A communicator is *enrolled* when its ranks have agreed on a key and all hold a seat. Agreeing waits for every rank,
//! so it happens where the program waits anyway: in the constructor, or else in the first blocking collective. The team
//! is opened by the first collective after that, so a communicator that has none costs only a small record.

use crate::compare::Turns;
use crate::host::{self, Class, Groups, Handle};
use crate::layer::Layer;
use crate::report::{Reason, Refusal, Result};
use crate::seat::{Need, Offer, Seat, Seated};
use crate::translate::Workspace;
use allhands_coll::shape::Collective;
use allhands_engine::call::{Call, Memory, Reduction};
use allhands_engine::engine::{CallId, Purpose};
use allhands_engine::team::Team;
use allhands_kernels::reduce::{Datatype, Operator};
use allhands_transport::WorldRank;
use std::cell::UnsafeCell;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// The longest name that errors show.
const NAME_BYTES: usize = 64;

/// A communicator that has a team. Requests keep it alive after the program has freed it.
pub(crate) struct Communicator {
    pub(crate) team: Seated<Team>,
    pub(crate) handle: Handle,
    pub(crate) groups: Groups,
    /// With the members, this tells the team from every other of the job.
    pub(crate) key: u64,
    /// It is used only during a blocking collective.
    pub(crate) turns: UnsafeCell<Turns>,
    pub(crate) is_freed: AtomicBool,
    /// It is used only while a collective starts, which MPI allows one thread at a time.
    pub(crate) workspace: UnsafeCell<Workspace>,
}

// SAFETY: see `workspace`; the rest is shared safely.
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

/// How far a handle has come.
#[derive(Default)]
pub(crate) enum Standing {
    #[default]
    Unknown,
    Passed(Reason),
    Enrolled(u64, Seat),
    Served(Arc<Communicator>),
}

/// The agreement for a communicator from `MPI_Comm_idup`, which runs in the background on its parent's team.
pub(crate) struct Inheritance {
    offer: Offer,
    running: Option<(Arc<Communicator>, CallId)>,
}

impl Inheritance {
    /// Waits until the engine has let go of the terms. All ranks have started the call if the communicator exists.
    pub(crate) fn settle(&mut self, layer: &Layer) {
        if let Some((parent, ticket)) = self.running.take()
            && layer.progress.wait(&parent.team, ticket).is_err()
        {
            self.offer.terms[1] = 1;
        }
    }
}

/// Every `handle` here is a live communicator on which the calling thread alone may make a collective call.
impl Layer {
    /// Finds the team for a collective call, which `may_wait` for the other ranks.
    #[inline(always)]
    pub(crate) unsafe fn communicator(&self, handle: Handle, may_wait: bool) -> Result<&Arc<Communicator>> {
        // SAFETY: the caller's promise.
        unsafe { self.served(handle).map_or_else(|| self.serve(handle, may_wait), Ok) }
    }

    /// The communicator, if it has its team already.
    #[inline(always)]
    pub(crate) unsafe fn served(&self, handle: Handle) -> Option<&Arc<Communicator>> {
        // SAFETY: the caller's promise.
        match unsafe { &*self.communicators.get(handle)?.get() } {
            Standing::Served(communicator) => Some(communicator),
            _ => None,
        }
    }

    #[cold]
    unsafe fn serve(&self, handle: Handle, may_wait: bool) -> Result<&Arc<Communicator>> {
        if handle == self.constants.null_communicator || handle == 0 {
            return Err(Refusal::Pass(Reason::NotRunning));
        }
        // SAFETY: the caller's promise, for all of this function.
        unsafe {
            let standing = self.standing(handle);
            if let Standing::Unknown = *standing {
                let inheritance = host::host_inheritance(handle).cast::<Inheritance>().as_mut();
                let inherited = inheritance.and_then(|it| {
                    it.settle(self);
                    it.offer.conclude()
                });
                let groups = host::host_groups(handle);
                *standing = match inherited {
                    Some((key, seat)) => Standing::Enrolled(key, seat),
                    None if members(handle).is_none() => Standing::Passed(Reason::Foreign),
                    None if may_wait || groups.size + groups.remote_size == 1 => (self.agree(handle, Need::Now)?)
                        .map_or(Standing::Passed(Reason::TooMany), |(key, seat)| Standing::Enrolled(key, seat)),
                    None => return Err(Refusal::Pass(Reason::NotEnrolled)),
                };
                host::host_watch(handle);
            }
            *standing = match std::mem::take(&mut *standing) {
                Standing::Enrolled(key, seat) => Standing::Served(self.open(handle, key, seat)?),
                other => other,
            };
            match &*standing {
                Standing::Served(communicator) => Ok(communicator),
                Standing::Passed(reason) => Err(Refusal::Pass(*reason)),
                Standing::Unknown | Standing::Enrolled(..) => unreachable!("both have been dealt with"),
            }
        }
    }

    fn standing(&self, handle: Handle) -> *mut Standing {
        self.communicators.get(handle).unwrap_or_else(|| self.communicators.insert(handle, Default::default())).get()
    }

    /// Waits for the communicator's ranks, and returns a key and a seat if all have one.
    pub(crate) unsafe fn agree(&self, handle: Handle, need: Need) -> Result<Option<(u64, Seat)>> {
        let mut offer = self.seats.offer(need);
        // SAFETY: the caller's promise.
        match unsafe { host::host_maximum(handle, &mut offer.terms) } {
            0 => Ok(offer.conclude()),
            code => Err(Refusal::fail(Class::Other, format_args!("the host's allreduce failed with code {code}"))),
        }
    }

    /// As [`Layer::agree`], over a team that exists already.
    pub(crate) fn agree_within(&self, communicator: &Communicator) -> Result<Option<Seat>> {
        let mut offer = self.seats.offer(Need::Now);
        // Each group of an intercommunicator hears only of the other, so it takes a second round to hear of itself.
        for _ in 0..=usize::from(communicator.is_inter()) {
            let mine = offer.terms;
            let call = Call { input: Memory::unbounded(mine.as_ptr().cast()), ..maximum(&mut offer.terms) };
            // SAFETY: both arrays outlive the call.
            self.progress.enter(|_| unsafe { communicator.team.run_for(&call, Purpose::MakeTeam) })?;
            offer.terms[1] |= mine[1];
        }
        Ok(offer.conclude().map(|(_, seat)| seat))
    }

    unsafe fn open(&self, handle: Handle, key: u64, seat: Seat) -> Result<Arc<Communicator>> {
        let mut name = [0u8; NAME_BYTES];
        // SAFETY: the caller's promise, and the buffer's length is given.
        let (groups, members) = unsafe {
            host::host_name(handle, name.as_mut_ptr().cast(), NAME_BYTES);
            (host::host_groups(handle), members(handle))
        };
        let name = match CStr::from_bytes_until_nul(&name).unwrap_or_default() {
            _ if handle == self.constants.world => "world".to_owned(),
            name if name.is_empty() => format!("#{key}"),
            name => name.to_string_lossy().into_owned(),
        };
        let (ranks, first_group) = members.expect("an enrolled communicator lies within the world");
        let team = self.progress.enter(|runtime| Team::open(runtime.clone(), ranks, first_group, key, name))?;
        let (is_freed, turns, workspace) = Default::default();
        Ok(Arc::new(Communicator { team: seat.occupy(team), handle, groups, key, turns, is_freed, workspace }))
    }

    /// Enrols a communicator that a blocking constructor has just made, from `parent` alone if that is given.
    pub(crate) unsafe fn adopt(&self, handle: Handle, parent: Handle) {
        // SAFETY: the caller's promise, for both communicators.
        unsafe {
            let parent = self.communicators.get(parent).map(|standing| &*standing.get());
            // Looking ranks up can take the host a time that is quadratic in their number.
            let is_native = matches!(parent, Some(Standing::Enrolled(..) | Standing::Served(_)));
            if (is_native || members(handle).is_some())
                && let Ok(Some((key, seat))) = self.agree(handle, Need::Perhaps)
            {
                *self.standing(handle) = Standing::Enrolled(key, seat);
                host::host_watch(handle);
            }
        }
    }

    /// Starts the agreement for a duplicate of `handle`, without waiting.
    pub(crate) unsafe fn bequeath(&self, handle: Handle) -> Option<Box<Inheritance>> {
        // SAFETY: the caller's promise.
        let parent = unsafe { self.communicator(handle, false) }.ok().filter(|parent| !parent.is_inter())?;
        let mut inheritance = Box::new(Inheritance { offer: self.seats.offer(Need::Perhaps), running: None });
        let call = Call { in_place: true, ..maximum(&mut inheritance.offer.terms) };
        // SAFETY: the terms are boxed, and are left alone until `settle`.
        let ticket = self.progress.enter(|_| unsafe { parent.team.start(&call) }).ok()?;
        inheritance.running = ticket.inspect(|_| self.progress.leave_running()).map(|ticket| (parent.clone(), ticket));
        Some(inheritance)
    }

    /// Forgets a communicator that the host is freeing.
    pub(crate) unsafe fn forget(&self, handle: Handle) {
        // SAFETY: no call is being made on it.
        if let Standing::Served(communicator) = unsafe { self.standing(handle).replace(Standing::Unknown) } {
            communicator.is_freed.store(true, Relaxed);
            self.requests.release_freed();
        }
    }
}

/// An allreduce into an offer's terms, which lacks its input.
fn maximum(terms: &mut [u64; 2]) -> Call<'static> {
    Call {
        output: Memory::unbounded(terms.as_mut_ptr().cast()),
        element_bytes: size_of::<u64>(),
        count: terms.len(),
        reduction: Reduction::Builtin(Datatype::U64, Operator::Max),
        ..Call::new(Collective::Allreduce)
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
