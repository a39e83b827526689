//! Non-blocking and persistent calls.
//!
//! The program holds a *token*: a generalized request of the host's that never completes, and that the layer reuses.
//! So the handle is unique and converts to Fortran like any other, and yet a warm call costs the host nothing.

use crate::communicator::Communicator;
use crate::directory::Directory;
use crate::host::{self, Class, Handle};
use crate::layer::Layer;
use crate::report::{Refusal, Result};
use crate::seat::Seated;
use crate::staging::Staging;
use allhands_engine::engine::CallId;
use allhands_engine::team::{Persistent, Team};
use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

/// How many tokens the program holds. The shim reads it, and looks no handle up while it is zero.
#[unsafe(export_name = "core_tokens_in_use")]
static TOKENS_IN_USE: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub(crate) enum State {
    #[default]
    Inactive,
    Running(CallId),
    /// The engine has finished, but the stages have not been drained.
    Arrived,
    Over(Result<()>),
}

/// A token and what it stands for. MPI lets one thread at a time use a request.
pub(crate) struct Request {
    pub(crate) token: Handle,
    pub(crate) state: State,
    /// Before the stages, whose registration it ends.
    pub(crate) persistent: Option<Seated<Persistent>>,
    pub(crate) staging: Option<Box<Staging>>,
    /// A spare token keeps it until the program frees it, since counting references would drain the store buffer.
    pub(crate) communicator: Option<Arc<Communicator>>,
}

impl Request {
    /// The ticket to wait for, if any, of an active request that has no stages and is not persistent.
    #[inline(always)]
    pub(crate) fn plain_wait(&self) -> Option<Option<CallId>> {
        match self.state {
            _ if self.persistent.is_some() || self.staging.is_some() => None,
            State::Running(ticket) => Some(Some(ticket)),
            State::Arrived => Some(None),
            State::Inactive | State::Over(_) => None,
        }
    }

    #[inline(always)]
    pub(crate) fn team(&self) -> &Team {
        match &self.persistent {
            Some(persistent) => persistent.team(),
            None => &self.communicator.as_ref().expect("the token is in use").team,
        }
    }

    /// Records how a start went.
    #[inline(always)]
    pub(crate) fn started(&mut self, layer: &Layer, ticket: Option<CallId>) {
        self.state = ticket.inspect(|_| layer.progress.leave_running()).map_or(State::Arrived, State::Running);
    }

    /// Starts a persistent call.
    ///
    /// # Safety
    /// Its buffers are valid until it is over.
    pub(crate) unsafe fn start(&mut self, layer: &Layer) -> Result<()> {
        let (Some(persistent), State::Inactive) = (&self.persistent, &self.state) else {
            return Err(Refusal::fail(Class::Request, "only a persistent request that is inactive can be started"));
        };
        // SAFETY: the caller's promise.
        let ticket = unsafe {
            self.staging.as_mut().map_or(Ok(()), |staging| staging.fill())?;
            layer.progress.enter(|_| persistent.start())?
        };
        self.started(layer, ticket);
        Ok(())
    }

    /// Moves an active request to [`State::Over`] if its call has ended, or once it has if this `may_wait`.
    #[inline(always)]
    pub(crate) fn settle(&mut self, layer: &Layer, may_wait: bool) {
        let outcome = match self.state {
            State::Running(ticket) if may_wait => Some(layer.progress.wait(self.team(), ticket)),
            State::Running(ticket) => layer.progress.outcome(self.team(), ticket),
            State::Arrived => Some(Ok(())),
            State::Inactive | State::Over(_) => None,
        };
        if let Some(outcome) = outcome {
            // SAFETY: the call is over, and its buffers are valid until the program learns so.
            let drain = |()| self.staging.as_mut().map_or(Ok(()), |staging| unsafe { staging.drain() });
            self.state = State::Over(outcome.map_err(Refusal::from).and_then(drain));
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        // SAFETY: the token came from `host_new_token`.
        unsafe { host::host_free_token(self.token) }
    }
}

/// Every token. There are as many as the program has held at once.
pub(crate) struct Requests {
    all: Directory<UnsafeCell<Request>>,
    spare: UnsafeCell<Vec<*mut Request>>,
    /// Guards `spare` in a threaded program.
    lock: Option<Mutex<()>>,
}

impl Requests {
    pub(crate) fn new(is_threaded: bool) -> Self {
        Self { all: Directory::default(), spare: Default::default(), lock: is_threaded.then(Mutex::default) }
    }

    #[inline(always)]
    pub(crate) fn find(&self, handle: Handle) -> *mut Request {
        self.all.get(handle).map_or(std::ptr::null_mut(), UnsafeCell::get)
    }

    #[inline(always)]
    fn with_spare<R>(&self, change: isize, action: impl FnOnce(&mut Vec<*mut Request>) -> R) -> R {
        let _guard = self.lock.as_ref().map(|lock| lock.lock().expect("no holder panics"));
        TOKENS_IN_USE.store(TOKENS_IN_USE.load(Relaxed).wrapping_add_signed(change), Relaxed);
        // SAFETY: the lock is held, or the program calls MPI from one thread at a time.
        action(unsafe { &mut *self.spare.get() })
    }

    /// An inactive request on `communicator`.
    #[inline(always)]
    pub(crate) fn take(&self, communicator: &Arc<Communicator>) -> Result<*mut Request> {
        let request = self.with_spare(1, Vec::pop).map_or_else(|| self.create(), Ok)?;
        // SAFETY: nobody else knows a spare request.
        let kept = unsafe { &mut (*request).communicator };
        if !kept.as_ref().is_some_and(|kept| Arc::ptr_eq(kept, communicator)) {
            *kept = Some(communicator.clone());
        }
        Ok(request)
    }

    #[cold]
    fn create(&self) -> Result<*mut Request> {
        let mut token = 0;
        if !host::host_new_token(&mut token) {
            return self.with_spare(-1, |_| Err(Refusal::fail(Class::NoMemory, "the host has run out of requests")));
        }
        let request = Request { token, state: State::Inactive, persistent: None, staging: None, communicator: None };
        Ok(self.all.insert(token, request.into()).get())
    }

    /// Takes back a request whose call is not running.
    #[inline(always)]
    pub(crate) fn give_back(&self, request: &mut Request) {
        request.state = State::Inactive;
        if request.persistent.is_some() || request.staging.is_some() {
            (request.persistent, request.staging) = Default::default();
        }
        // A freed communicator is dropped here, outside the lock.
        _ = self.with_spare(-1, |spare| {
            spare.push(request);
            request.communicator.take_if(|it| it.is_freed.load(Relaxed))
        });
    }

    /// Makes the spare tokens let go of the communicators that the program has freed. The caller still holds those.
    pub(crate) fn release_freed(&self) {
        let release = |&request: &*mut Request| {
            // SAFETY: nobody else knows a spare request.
            _ = unsafe { &mut (*request).communicator }.take_if(|it| it.is_freed.load(Relaxed))
        };
        self.with_spare(0, |spare| spare.iter().for_each(release));
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        TOKENS_IN_USE.store(0, Relaxed);
    }
}
