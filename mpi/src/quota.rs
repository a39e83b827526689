//! The limit on teams and persistent calls.
//!
//! The default limit is out of a program's reach, so nothing is counted. Under one that `ALLHANDS_MAX_TEAMS` sets,
//! running out must be a decision of all ranks and not an error on some. So before a communicator or a persistent call
//! gets a channel, each of its ranks takes a permit if it has one, and they agree on whether all did.

use crate::host::{self, Class, Handle};
use crate::progress::Progress;
use crate::report::{Reason, Refusal, Result};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The layer's default for `ALLHANDS_MAX_TEAMS`. The hosts themselves allow at most half as many communicators.
pub(crate) const DEFAULT_MAX_TEAMS: usize = 1 << 17;

/// How surely a channel will be used.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    /// By a communicator that has just been made. These leave half of the permits for what is needed now.
    Perhaps,
    Now,
}

pub(crate) struct Quota {
    /// Half the engine's channels, which leaves the others for those that are closing.
    permits: Option<usize>,
    taken: AtomicUsize,
    progress: Arc<Progress>,
}

impl Quota {
    pub(crate) fn new(max_teams: usize, progress: Arc<Progress>) -> Arc<Self> {
        let permits = (max_teams != DEFAULT_MAX_TEAMS).then(|| max_teams.div_ceil(2));
        Arc::new(Self { permits, taken: 0.into(), progress })
    }

    pub(crate) fn is_limited(&self) -> bool {
        self.permits.is_some()
    }

    /// A permit for every rank of the communicator, or for none. Under a limit this waits for them.
    ///
    /// # Safety
    /// The program is in a collective call on the communicator.
    pub(crate) unsafe fn permit(self: &Arc<Self>, communicator: Handle, need: Need) -> Result<Permit> {
        let Some(permits) = self.permits else { return Ok(Permit(self.clone())) };
        let limit = if let Need::Now = need { permits } else { permits / 2 };
        let has_room = self.progress.enter(|runtime| runtime.with(|engine| engine.has_room()));
        let take = |taken: usize| (has_room && taken < limit).then_some(taken + 1);
        let permit = self.taken.fetch_update(Relaxed, Relaxed, take).ok().map(|_| Permit(self.clone()));
        // SAFETY: the caller's promise.
        let is_any_short = unsafe { maximum(communicator, permit.is_none().into()) }? != 0;
        permit.filter(|_| !is_any_short).ok_or(Refusal::Pass(Reason::TooMany))
    }
}

/// The greatest `value` among a communicator's ranks.
///
/// # Safety
/// The program is in a collective call on the communicator.
pub(crate) unsafe fn maximum(communicator: Handle, value: u64) -> Result<u64> {
    let mut values = [value, 0];
    // SAFETY: the caller's promise.
    match unsafe { host::host_maximum(communicator, &mut values) } {
        0 => Ok(values[0]),
        code => Err(Refusal::fail(Class::Other, format_args!("the host's allreduce failed with code {code}"))),
    }
}

/// The right to open one channel.
pub(crate) struct Permit(Arc<Quota>);

impl Permit {
    /// Ties the permit to the `Team` or `Persistent` that was opened with it.
    pub(crate) fn spend_on<T>(self, channel: T) -> Counted<T> {
        Counted { channel: ManuallyDrop::new(channel), permit: self }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.0.is_limited() {
            self.0.taken.fetch_sub(1, Relaxed);
        }
    }
}

/// A channel with its permit. Dropping it closes the channel in the background.
pub(crate) struct Counted<T> {
    channel: ManuallyDrop<T>,
    permit: Permit,
}

impl<T> Deref for Counted<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.channel
    }
}

impl<T> Drop for Counted<T> {
    fn drop(&mut self) {
        // SAFETY: the channel is not used again.
        self.permit.0.progress.enter(|_| unsafe { ManuallyDrop::drop(&mut self.channel) });
    }
}
