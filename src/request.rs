//! Non-blocking calls.

use crate::any::{self, sealed::Progress};
use crate::data::Staging;
use crate::held::Held;
use crate::{Call, Data, Error, Input, Output, Received, Result, Team};
use allhands_engine::any::Running;
use allhands_engine::engine::{CallId, Pending};
use allhands_engine::message::{Arrived, MessageId, Outcome};
use allhands_engine::{team, window};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

/// A non-blocking call, which holds its input `I` and output `O` until it is over.
///
/// The call advances whenever this rank waits for or tests any call, or all the time with
/// [`Threads::Progress`](crate::Threads). Dropping a request waits for it, and prints its error if nobody has seen it.
#[must_use = "dropping a request waits for it"]
pub struct Request<I, O> {
    state: State,
    buffers: Held<(I, O)>,
    staging: Staging,
    thread: PhantomData<*const ()>,
}

enum State {
    Running(team::Team, Pending),
    Succeeded(Option<Arrived>),
    Failed { error: Error, is_seen: bool },
}

impl State {
    #[inline(always)]
    fn over(outcome: Outcome) -> Self {
        outcome.map_or_else(|error| Self::Failed { error, is_seen: false }, Self::Succeeded)
    }

    #[inline(always)]
    fn wait(&mut self) {
        if let Self::Running(team, pending) = self {
            *self = Self::over(team.wait_pending(*pending));
        }
    }

    #[inline(always)]
    fn report(&mut self) -> Result<bool> {
        match self {
            Self::Running(..) => Ok(false),
            Self::Succeeded(_) => Ok(true),
            Self::Failed { error, is_seen } => {
                *is_seen = true;
                Err(error.clone())
            }
        }
    }

    #[inline(always)]
    fn end(&mut self) {
        if let Self::Failed { error, is_seen: false } = std::mem::replace(self, Self::Succeeded(None)) {
            eprintln!("allhands: a request that nobody waited for failed: {error}");
        }
    }
}

impl<I, O> Request<I, O> {
    /// # Safety
    /// What the buffers borrow stays borrowed until the call is over, even if the request is forgotten.
    #[inline(always)]
    unsafe fn start<T: Data>(team: &Team, call: Call<'_, T, I, O>) -> Self
    where
        I: Input<T>,
        O: Output<T>,
    {
        let (mut buffers, mut staging) = (Held::new(call.buffers, I::IS_INLINE || O::IS_INLINE), Staging::default());
        // SAFETY: the request keeps the buffers, whose elements do not move with it, until the call is over.
        let started = unsafe {
            let (team, arguments, buffers) = (&team.inner, call.arguments, buffers.get());
            match arguments.ends {
                None => (arguments.describe(buffers, &mut staging, team.members(), |it| team.start(it)))
                    .map(|started| started.map(Pending::Call)),
                Some(ends) => (arguments.message(ends, buffers, &mut staging).and_then(|it| team.start_message(&it)))
                    .map(|started| started.map(Pending::Message)),
            }
        };
        let state = match started {
            Ok(Some(pending)) => State::Running(team.inner.clone(), pending),
            started => State::over(started.map(|_| None)),
        };
        Self { state, buffers, staging, thread: PhantomData }
    }

    /// Waits until the call is over and its result is in the output.
    #[inline(always)]
    fn settle(&mut self) {
        self.state.wait();
        let staging = std::mem::take(&mut self.staging);
        if let State::Succeeded(_) = self.state
            // SAFETY: the request holds the output in place, and the engine has let go of it.
            && let Err(error) = unsafe { staging.deliver() }
        {
            self.state = State::over(Err(error));
        }
    }

    /// Advances every call of this rank once, and says whether this one is over.
    pub fn test(&mut self) -> Result<bool> {
        if let State::Running(team, pending) = &self.state
            && let Some(outcome) = team.test_pending(*pending)
        {
            self.state = State::over(outcome);
        }
        self.state.report()
    }

    /// Waits until the call is over, and says what it has received: nothing, unless it is a message that came from a
    /// rank and was not cancelled.
    pub fn received(&mut self) -> Result<Option<Received>> {
        self.settle();
        self.state.report()?;
        Ok(if let State::Succeeded(arrived) = self.state { arrived.map(Received::new) } else { None })
    }

    /// Ends a receive that no message has matched yet, and says whether it did. The output then stays as it was. Anything
    /// else, such as the send of an exchange, goes on.
    pub fn cancel(&mut self) -> bool {
        matches!(&self.state, State::Running(team, Pending::Message(id)) if team.cancel(*id))
    }

    /// Waits until the call is over, and returns its input and output.
    #[inline]
    pub fn wait(self) -> Result<(I, O)> {
        let (outcome, buffers) = self.finish();
        outcome.map(|()| buffers)
    }

    /// As [`Request::wait`], but returns the buffers even if the call failed.
    #[inline]
    pub fn finish(mut self) -> (Result<()>, (I, O)) {
        self.settle();
        let outcome = self.state.report().map(drop);
        self.state.end();
        // SAFETY: the engine has let go of the buffers. The destructor is skipped, so they are taken once, and the
        // other fields hold nothing.
        (outcome, unsafe { ManuallyDrop::new(self).buffers.take() })
    }
}

impl<I, O> any::sealed::Waitable for Request<I, O> {
    fn progress(&self) -> Progress<'_> {
        if let State::Running(team, pending) = &self.state { any::running(team, *pending) } else { Progress::Over }
    }
}

impl<I, O> Drop for Request<I, O> {
    fn drop(&mut self) {
        if let (State::Running(team, _), true) = (&self.state, std::thread::panicking()) {
            team.runtime().abandon("this rank panicked");
        }
        self.settle();
        self.state.end();
        // SAFETY: the engine has let go of the buffers, and nothing has taken them.
        drop(unsafe { self.buffers.take() });
    }
}

impl Team {
    /// Starts a call that owns its buffers, without waiting for any other rank. If its arguments are wrong, the
    /// request is over at once and holds the error. To borrow buffers instead, see [`scope`].
    ///
    /// ```
    /// use allhands::{Call, Op};
    ///
    /// # let world = allhands::init()?;
    /// let request = world.start(Call::allreduce(vec![1u64], vec![0], Op::Sum));
    /// // Compute meanwhile.
    /// let (_, total) = request.wait()?;
    /// assert_eq!(total, [world.size() as u64]);
    /// # Ok::<(), allhands::Error>(())
    /// ```
    #[inline]
    pub fn start<T: Data, I, O>(&self, call: Call<'_, T, I, O>) -> Request<I, O>
    where
        I: Input<T> + 'static,
        O: Output<T> + 'static,
    {
        // SAFETY: the buffers borrow nothing that ends, and forgetting the request leaks them.
        unsafe { Request::start(self, call) }
    }
}

/// Starts calls whose buffers are borrowed for `'env`: see [`scope`].
pub struct Scope<'env> {
    started: RefCell<Vec<Started>>,
    pub(crate) transfers: RefCell<Vec<(window::Window, window::Pending)>>,
    /// Invariant, so that `'env` cannot shrink to something inside the scope.
    environment: PhantomData<&'env mut &'env ()>,
}

/// What a scope has started on one team.
struct Started {
    team: team::Team,
    /// A team's collectives end in order, so its latest stands for them all.
    latest: Option<CallId>,
    messages: Vec<MessageId>,
}

/// Runs `body`, in which non-blocking calls may borrow their buffers. All of them are over when it returns.
///
/// ```
/// use allhands::{Call, Op};
///
/// # let world = allhands::init()?;
/// let (mine, mut least, mut most) = ([2.0], [0.0], [0.0]);
/// allhands::scope(|scope| {
///     let first = scope.start(&world, Call::allreduce(&mine, &mut least, Op::Min));
///     let second = scope.start(&world, Call::allreduce(&mine, &mut most, Op::Max));
///     first.wait().and(second.wait()).map(drop)
/// })?;
/// assert_eq!((least, most), ([2.0], [2.0]));
/// # Ok::<(), allhands::Error>(())
/// ```
pub fn scope<'env, R>(body: impl FnOnce(&Scope<'env>) -> R) -> R {
    body(&Scope { started: RefCell::default(), transfers: RefCell::default(), environment: PhantomData })
}

impl<'env> Scope<'env> {
    /// As [`Team::start`], with buffers that outlive the scope.
    #[inline]
    pub fn start<T: Data, I, O>(&self, team: &Team, call: Call<'_, T, I, O>) -> Request<I, O>
    where
        I: Input<T> + 'env,
        O: Output<T> + 'env,
    {
        // SAFETY: the borrows outlast the scope, which waits for the call even if its request is forgotten.
        let request = unsafe { Request::start(team, call) };
        if let State::Running(team, pending) = &request.state {
            self.remember(team, *pending);
        }
        request
    }

    fn remember(&self, team: &team::Team, pending: Pending) {
        let mut all = self.started.borrow_mut();
        let at = all.iter().position(|started| started.team.is(team)).unwrap_or_else(|| {
            all.push(Started { team: team.clone(), latest: None, messages: Vec::new() });
            all.len() - 1
        });
        let Started { latest, messages, .. } = &mut all[at];
        match pending {
            Pending::Call(call_id) => *latest = Some(call_id),
            Pending::Message(id) => {
                // A scope may last for a whole run.
                if messages.len() == messages.capacity() {
                    messages.retain(|&id| !team.is_message_over(id));
                    messages.reserve(messages.len().max(16));
                }
                messages.push(id);
            }
        }
    }
}

/// A rank that is panicking waits for nobody.
pub(crate) fn wait_for_transfer(window: &window::Window, pending: window::Pending) -> Result<()> {
    if std::thread::panicking() {
        window.team().runtime().abandon("this rank panicked");
    }
    window.wait(pending)
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        for (window, pending) in self.transfers.take() {
            // A failure poisons the window, so its next use reports it.
            _ = wait_for_transfer(&window, pending);
        }
        for Started { team, latest, messages } in self.started.take() {
            if std::thread::panicking() {
                team.runtime().abandon("this rank panicked");
            }
            // A failure poisons the team, so its next call reports it.
            _ = latest.map(|call_id| team.wait(call_id));
            // Its request may have left the scope, and takes the outcome itself.
            messages.into_iter().for_each(|id| _ = allhands_engine::any::wait_any(&[Running::Message(&team, id)]));
        }
    }
}
