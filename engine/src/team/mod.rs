//! Teams: the three ways to drive a [`Call`], for the Rust, C and MPI interfaces to wrap.

mod abort;
mod backoff;
mod construct;
mod messages;
mod neighbourhood;
mod recover;
mod runtime;
pub mod simulation;
mod summary;

pub use abort::abort;
pub(crate) use backoff::Backoff;
pub use construct::Level;
pub use neighbourhood::MAX_DEGREE;
pub use runtime::{Runtime, Settings, Threads};

use crate::Result;
use crate::call::Call;
use crate::engine::{CallId, ChannelId, Engine, Members, Pending, Purpose};
use allhands_transport::WorldRank;
use runtime::Shared;
use std::sync::Arc;

/// A handle on a channel. When the last clone is dropped the channel closes, in the background.
#[derive(Clone)]
pub struct Team {
    handle: Arc<Handle>,
    /// These repeat what the handle leads to, which spares every call two loads that each wait for the last.
    shared: Arc<Shared>,
    channel: ChannelId,
    spins: u32,
}

struct Handle {
    runtime: Arc<Runtime>,
    channel: ChannelId,
    members: Arc<Members>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.runtime.abandon("this rank panicked");
        }
        if self.runtime.is_usable() {
            // A handler may own a team, so none is dropped inside the engine.
            let _handlers = self.runtime.with(|engine| {
                let handlers = engine.take_handlers(self.channel);
                engine.release(self.channel);
                handlers
            });
        }
    }
}

impl Team {
    /// The team of all ranks. Make it once.
    pub fn world(runtime: Arc<Runtime>) -> Result<Self> {
        let ranks = (0..runtime.with(|engine| engine.world_size())).map(WorldRank).collect();
        Self::open(runtime, ranks, None, 0, "world".to_owned())
    }

    /// A team of the given world ranks, this one among them; with `first_group`, an inter-team. It waits for nobody.
    /// All members give the same arguments, with a `key` that they have never given for these members.
    pub fn open(
        runtime: Arc<Runtime>,
        ranks: Vec<WorldRank>,
        first_group: Option<u32>,
        key: u64,
        name: String,
    ) -> Result<Self> {
        let members = runtime.try_with(|engine| engine.members(ranks, first_group))?;
        Self::open_among(runtime, members, key, name)
    }

    /// Another team of the same ranks. It waits for nobody, and `key` is as for [`Team::open`].
    pub fn open_like(&self, key: u64, name: String) -> Result<Self> {
        Self::open_among(self.runtime().clone(), self.handle.members.clone(), key, name)
    }

    /// A team of these members, in the same way.
    pub fn open_among(runtime: Arc<Runtime>, members: Arc<Members>, key: u64, name: String) -> Result<Self> {
        let channel = runtime.try_with(|engine| engine.open(members.clone(), key, name))?;
        Ok(Self::new(Handle { runtime, channel, members }))
    }

    fn new(handle: Handle) -> Self {
        Self {
            shared: handle.runtime.shared.clone(),
            channel: handle.channel,
            spins: handle.runtime.spins(),
            handle: Arc::new(handle),
        }
    }

    /// The runtime.
    #[inline(always)]
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.handle.runtime
    }

    /// The channel.
    #[inline(always)]
    pub fn channel(&self) -> ChannelId {
        self.channel
    }

    /// Whether both are handles on one channel.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.handle, &other.handle)
    }

    /// Who is in the team.
    #[inline(always)]
    pub fn members(&self) -> &Members {
        &self.handle.members
    }

    /// Makes a blocking call.
    ///
    /// # Safety
    /// The call's buffers are valid, and nothing else writes them or reads the output, until it returns.
    #[inline(always)]
    pub unsafe fn run(&self, call: &Call) -> Result<()> {
        // SAFETY: the caller's promise.
        match unsafe { self.begin(call, self.spins) }? {
            None => Ok(()),
            Some(call_id) => self.wait(call_id),
        }
    }

    /// Makes a blocking call on the library's own behalf.
    ///
    /// # Safety
    /// As for [`Team::run`].
    pub unsafe fn run_for(&self, call: &Call, purpose: Purpose) -> Result<()> {
        // SAFETY: the caller's promise, and this returns only when the call is over.
        let started =
            self.runtime().try_with(|engine| unsafe { engine.start_slowly(self.channel(), call, purpose, 0) });
        started?.map_or(Ok(()), |call_id| self.wait(call_id))
    }

    /// Starts a non-blocking call, without waiting for any peer. `None` means that it is over already. The call's
    /// counts and displacements are copied.
    ///
    /// # Safety
    /// As for [`Team::run`], until [`Team::wait`] or [`Team::test`] says that the call is over.
    #[inline(always)]
    pub unsafe fn start(&self, call: &Call) -> Result<Option<CallId>> {
        // SAFETY: the caller's promise.
        let started = unsafe { self.begin(call, 0) }?;
        if started.is_some() {
            self.runtime().wake_progress();
        }
        Ok(started)
    }

    /// # Safety
    /// As for [`Team::start`].
    #[inline(never)]
    unsafe fn begin(&self, call: &Call, spins: u32) -> Result<Option<CallId>> {
        // SAFETY: the caller's promise.
        self.shared.try_with(|engine| unsafe { engine.start(self.channel(), call, Purpose::Call, spins) })
    }

    /// Waits until a call is over.
    #[inline(never)]
    pub fn wait(&self, call_id: CallId) -> Result<()> {
        self.runtime()
            .wait_for(&[(self.channel, Pending::Call(call_id))], |engine| engine.outcome(self.channel, call_id))
    }

    /// Says how a call ended if it has, after advancing its team and some others if it had not.
    pub fn test(&self, call_id: CallId) -> Option<Result<()>> {
        let outcome = |engine: &mut Engine| engine.outcome(self.channel(), call_id);
        self.runtime().with(outcome).or_else(|| self.runtime().test(outcome))
    }

    /// Makes a persistent form of a call. It counts as a call of this team, but waits for nobody.
    ///
    /// # Safety
    /// With `register`, the call's buffers stay mapped for as long as the result lives.
    pub unsafe fn persist(&self, call: &Call, register: bool) -> Result<Persistent> {
        // SAFETY: the caller's promise.
        let channel = self.runtime().try_with(|engine| unsafe { engine.persist(self.channel(), call, register) })?;
        let handle = Handle { runtime: self.runtime().clone(), channel, members: self.handle.members.clone() };
        Ok(Persistent(Self::new(handle)))
    }

    /// Frees the team and waits until every rank has, which exposes a mismatch that no later call would.
    pub fn close(&self) -> Result<()> {
        let call_id = self.runtime().try_with(|engine| engine.close(self.channel()))?;
        call_id.map_or(Ok(()), |call_id| self.wait(call_id))?;
        self.runtime().with(|engine| engine.drain_mailboxes(self.channel))
    }
}

/// A call with a channel of its own, which ranks may start in any order relative to other calls. Drop it only when
/// it is not running.
pub struct Persistent(Team);

impl Persistent {
    /// Starts it. `None` means that it is over already.
    ///
    /// # Safety
    /// As for [`Team::start`], with the buffers that it was made with.
    pub unsafe fn start(&self) -> Result<Option<CallId>> {
        let Self(team) = self;
        // SAFETY: the caller's promise.
        let started = team.runtime().try_with(|engine| unsafe { engine.restart(team.channel(), 0) });
        started.inspect(|it| _ = it.map(|_| team.runtime().wake_progress()))
    }

    /// Its channel, on which to [wait](Team::wait) for its runs and to [test](Team::test) them.
    #[inline(always)]
    pub fn team(&self) -> &Team {
        &self.0
    }
}
