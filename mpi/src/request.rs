//! Non-blocking and persistent calls.
//!
//! The program holds a *token*: a generalized request of the host's that never completes, and that the layer reuses.
//! So the handle is unique and converts to Fortran like any other, and yet a warm call costs the host nothing.

use crate::arguments::Name;
use crate::communicator::Communicator;
use crate::directory::Directory;
use crate::host::{self, Class, Handle};
use crate::progress::{self, Progress};
use crate::quota::Counted;
use crate::report::{Refusal, Result};
use crate::staging::Staging;
use allhands_engine::engine::CallId;
use allhands_engine::team::Persistent;
use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

/// How many tokens the program holds. The shim reads it, and looks no handle up while it is zero.
#[unsafe(export_name = "core_tokens_in_use")]
static TOKENS_IN_USE: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub(crate) enum State {
    Inactive,
    Running(CallId),
    /// The engine has finished, but the stages have not been drained.
    Arrived,
    Over,
}

/// How far a caller goes to learn whether a call has ended.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    Look,
    Test,
    Wait,
}

/// A token and what it stands for. MPI lets one thread at a time use a request.
pub(crate) struct Request {
    pub(crate) token: Handle,
    /// The call that made it, unless it is new.
    pub(crate) name: Option<Name>,
    pub(crate) state: State,
    /// Why a call that is over has failed.
    pub(crate) failure: Option<Box<Refusal>>,
    /// Before the stages, whose registration it ends.
    pub(crate) persistent: Option<Counted<Persistent>>,
    pub(crate) staging: Option<Box<Staging>>,
    /// Null while the token is spare. It is not an `Arc`, whose locked counting would drain the store buffer.
    communicator: *const Communicator,
}

impl Request {
    /// That of a request in use.
    #[inline(always)]
    pub(crate) fn communicator(&self) -> &Communicator {
        // SAFETY: a communicator is kept while a request names it.
        unsafe { self.communicator.as_ref() }.expect("the token is in use")
    }

    /// Records how a start went.
    #[inline(always)]
    pub(crate) fn started(&mut self, progress: &Arc<Progress>, call: Option<CallId>) {
        self.state = call.inspect(|_| progress.leave_running()).map_or(State::Arrived, State::Running);
    }

    /// Starts a persistent call.
    ///
    /// # Safety
    /// Its buffers are valid until it is over.
    pub(crate) unsafe fn start(&mut self, progress: &Arc<Progress>) -> Result<()> {
        let (Some(persistent), State::Inactive) = (&self.persistent, self.state) else {
            return Err(Refusal::fail(Class::Request, "only a persistent request that is inactive can be started"));
        };
        // SAFETY: the caller's promise.
        let call = unsafe {
            self.staging.as_mut().map_or(Ok(()), |staging| staging.fill())?;
            progress.enter(|_| persistent.start())?
        };
        self.started(progress, call);
        Ok(())
    }

    /// Moves an active request to [`State::Over`] if its call has ended.
    #[inline(always)]
    pub(crate) fn settle(&mut self, progress: &Arc<Progress>, effort: Effort) {
        match self.state {
            State::Running(call) => {
                let team = self.persistent.as_ref().map_or_else(|| &*self.communicator().team, |it| it.team());
                let outcome = progress.enter(|runtime| match effort {
                    Effort::Look => runtime.with(|engine| engine.outcome(team.channel(), call)),
                    Effort::Test => team.test(call),
                    Effort::Wait => Some(team.wait(call)),
                });
                match outcome {
                    None => return,
                    Some(Ok(())) => {}
                    Some(Err(error)) => return self.fail(error.into()),
                }
            }
            State::Arrived => {}
            State::Inactive | State::Over => return,
        }
        self.state = State::Over;
        if self.staging.is_some() {
            self.drain();
        }
    }

    #[inline(never)]
    fn drain(&mut self) {
        // SAFETY: the call is over, and its buffers are valid until the program learns so.
        if let Some(Err(refusal)) = self.staging.as_mut().map(|staging| unsafe { staging.drain() }) {
            self.fail(refusal);
        }
    }

    #[cold]
    fn fail(&mut self, refusal: Refusal) {
        (self.state, self.failure) = (State::Over, Some(Box::new(refusal)));
    }

    #[inline(never)]
    fn clear(&mut self) {
        (self.persistent, self.staging) = Default::default();
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        // SAFETY: the token came from `host_new_token`.
        unsafe { host::host_free_token(self.token) }
    }
}

#[derive(Default)]
struct Pool {
    spare: Vec<*mut Request>,
    /// The communicators that the program has freed, and that requests still name.
    freed: BTreeMap<*const Communicator, Arc<Communicator>>,
}

/// Every token. There are as many as the program has held at once.
pub(crate) struct Requests {
    all: Directory<UnsafeCell<Request>>,
    pool: UnsafeCell<Pool>,
    /// Guards the pool and the communicators' counts in a threaded program.
    lock: Option<Mutex<()>>,
}

impl Requests {
    pub(crate) fn new(is_threaded: bool) -> Self {
        Self { all: Directory::default(), pool: Default::default(), lock: is_threaded.then(Mutex::default) }
    }

    #[inline(always)]
    pub(crate) fn find(&self, handle: Handle) -> *mut Request {
        self.all.get(handle).map_or(std::ptr::null_mut(), UnsafeCell::get)
    }

    #[inline(always)]
    fn with_pool<R>(&self, action: impl FnOnce(&mut Pool) -> R) -> R {
        // Out of line, so that a program of one thread pays two tests for the lock and saves no register.
        #[cold]
        fn lock(lock: &Mutex<()>) -> MutexGuard<'_, ()> {
            lock.lock().expect("no holder panics")
        }
        #[cold]
        fn unlock(_: MutexGuard<()>) {}

        let guard = self.lock.as_ref().map(lock);
        // SAFETY: the lock is held, or the program calls MPI from one thread at a time.
        let result = action(unsafe { &mut *self.pool.get() });
        _ = guard.map(unlock);
        result
    }

    /// An inactive request on `communicator`.
    #[inline(always)]
    pub(crate) fn take(&self, communicator: &Communicator, name: Name) -> Result<*mut Request> {
        loop {
            let taken = self.with_pool(|pool| {
                let request = pool.spare.pop()?;
                // SAFETY: nobody else knows a spare request.
                unsafe { ((*request).communicator, (*request).name) = (communicator, Some(name)) };
                communicator.requests.set(communicator.requests.get() + 1);
                TOKENS_IN_USE.store(TOKENS_IN_USE.load(Relaxed) + 1, Relaxed);
                Some(request)
            });
            match taken {
                Some(request) => return Ok(request),
                None => self.add_spare()?,
            }
        }
    }

    #[cold]
    fn add_spare(&self) -> Result<()> {
        let mut token = 0;
        if !host::host_new_token(&mut token) {
            return Err(Refusal::fail(Class::NoMemory, "the host has run out of requests"));
        }
        let (name, failure, persistent, staging) = Default::default();
        let request = Request {
            token,
            name,
            state: State::Inactive,
            failure,
            persistent,
            staging,
            communicator: std::ptr::null(),
        };
        let request = self.all.insert(token, request.into()).get();
        self.with_pool(|pool| pool.spare.push(request));
        Ok(())
    }

    /// Takes back an inactive request. A program that completes a copy of a handle gives one back twice.
    #[inline(always)]
    pub(crate) fn give_back(&self, request: &mut Request) {
        if request.persistent.is_some() || request.staging.is_some() {
            request.clear();
        }
        // SAFETY: a communicator is kept while a request names it.
        let Some(communicator) = (unsafe { std::mem::take(&mut request.communicator).as_ref() }) else { return };
        let is_last = self.with_pool(|pool| {
            pool.spare.push(request);
            let tokens = TOKENS_IN_USE.load(Relaxed) - 1;
            TOKENS_IN_USE.store(tokens, Relaxed);
            if tokens == 0 {
                // Under the lock, so that it cannot undo the `leave_running` of a later call.
                progress::note_idle();
            }
            communicator.requests.set(communicator.requests.get() - 1);
            communicator.is_freed.load(Relaxed) && communicator.requests.get() == 0
        });
        if is_last {
            self.drop_freed(communicator);
        }
    }

    #[cold]
    fn drop_freed(&self, communicator: *const Communicator) {
        // It is dropped outside the lock.
        _ = self.with_pool(|pool| pool.freed.remove(&communicator));
    }

    /// Takes a communicator that the program is freeing, and drops it once no request names it.
    pub(crate) fn keep_while_named(&self, communicator: Arc<Communicator>) {
        self.with_pool(|pool| {
            communicator.is_freed.store(true, Relaxed);
            if communicator.requests.get() > 0 {
                pool.freed.insert(Arc::as_ptr(&communicator), communicator.clone());
            }
        });
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        TOKENS_IN_USE.store(0, Relaxed);
    }
}
