//! A rank's engine with what surrounds it: the thread level, waiting, the progress thread, start-up and the end.

use super::backoff::Backoff;
use crate::caller::this_thread;
use crate::engine::{ChannelId, Config, Engine, Pending, World};
use crate::{Error, ErrorKind, Result};
use allhands_coll::placement::Seat;
use allhands_coll::selection::Conditions;
use allhands_transport::job::{self, Bootstrap, Launcher};
use allhands_transport::network::Nic;
use allhands_transport::node::fork;
use allhands_transport::settings::Environment;
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How often a call that is held up polls a slot before it attends to anything else.
const SPINS: u32 = 128;
/// How often the progress thread polls the network while no call is unfinished, to answer peers.
const IDLE_POLL: Duration = Duration::from_millis(1);

/// Which threads call the library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Threads {
    /// One. No lock is taken.
    #[default]
    Single,
    /// Any number at once, each on teams of its own.
    Multiple,
    /// As [`Threads::Multiple`], and a thread of the library's advances non-blocking calls while the program computes.
    Progress,
}

/// Every setting, read from one snapshot of the variables.
pub struct Settings {
    /// Those of start-up and the transports.
    pub job: job::Settings,
    /// Those of the engine.
    pub engine: Config,
}

impl Settings {
    /// Reads them all.
    pub fn read(environment: &mut Environment) -> allhands_transport::Result<Self> {
        Ok(Self { job: job::Settings::read(environment)?, engine: Config::read(environment)? })
    }
}

/// The engine and its lock.
pub(super) struct Shared {
    engine: UnsafeCell<Engine>,
    lock: Option<Mutex<()>>,
    /// The thread that has borrowed the engine, or zero. It catches an operator that calls the library.
    borrower: AtomicUsize,
    is_stopping: AtomicBool,
}

// SAFETY: the engine is reached only through `with`, under the lock or under the promise of `Threads::Single`.
unsafe impl Sync for Shared {}

impl Shared {
    /// Runs `action` on the engine, unless this thread is inside another, as it is in a user's operator.
    #[inline(always)]
    pub(super) fn try_with<R>(&self, action: impl FnOnce(&mut Engine) -> Result<R>) -> Result<R> {
        let (thread, guard) = match &self.lock {
            None if self.borrower.load(Relaxed) == 0 => (1, None),
            _ => self.take_lock().map(|(thread, guard)| (thread, Some(guard)))?,
        };
        self.borrower.store(thread, Relaxed);
        // SAFETY: no other thread is here, and the borrower shows that this one is not here already.
        let result = action(unsafe { &mut *self.engine.get() });
        self.borrower.store(0, Relaxed);
        // Spelt out, so that the single level makes no call here.
        if let Some(guard) = guard {
            drop(guard);
        }
        result
    }

    /// This thread's number, and the lock.
    #[inline(never)]
    fn take_lock(&self) -> Result<(usize, MutexGuard<'_, ()>)> {
        let thread = self.thread();
        // Only this thread stores its own number, so it sees that or another.
        let lock = self.lock.as_ref().filter(|_| self.borrower.load(Relaxed) != thread);
        let lock = lock.ok_or_else(|| {
            Error::argument("an operator cannot call allhands, nor can a handler; they must only use their arguments")
        })?;
        let guard = lock.lock().unwrap_or_else(PoisonError::into_inner);
        assert!(self.borrower.load(Relaxed) == 0, "allhands was called after it panicked");
        Ok((thread, guard))
    }

    /// The same for what cannot be refused. In an operator it panics, which fails the operator's call.
    #[inline(always)]
    pub(super) fn with<R>(&self, action: impl FnOnce(&mut Engine) -> R) -> R {
        self.try_with(|engine| Ok(action(engine))).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Without a lock, all threads count as one.
    #[inline(always)]
    fn thread(&self) -> usize {
        if self.lock.is_some() { this_thread() } else { 1 }
    }

    fn advance_until_stopped(&self, is_crowded: bool) {
        let mut backoff = Backoff::new(is_crowded);
        while !self.is_stopping.load(Relaxed) {
            match self.with(|engine| {
                (engine.progress(0) || !engine.has_tried_all(), engine.is_idle(), engine.link().is_some())
            }) {
                (true, ..) => backoff = Backoff::new(is_crowded),
                (false, true, true) => std::thread::park_timeout(IDLE_POLL),
                (false, true, false) => std::thread::park(),
                (false, false, _) => _ = backoff.pause(true).map(|now| self.with(|engine| engine.watch(now))),
            }
        }
    }
}

/// One rank's part in a job. Dropping it [finishes](Runtime::finish) the job.
pub struct Runtime {
    pub(super) shared: Arc<Shared>,
    /// Zero where spinning would keep a peer or another thread from running.
    spins: u32,
    is_crowded: bool,
    launcher: Option<Launcher>,
    nics: OnceLock<Vec<Nic>>,
    progress: Option<JoinHandle<()>>,
    while_waiting: OnceLock<fn()>,
    while_sleeping: OnceLock<fn()>,
    is_finished: AtomicBool,
    /// The [`fork::generation`] when it was made. A forked child shares the lanes, and must leave them alone.
    generation: usize,
}

impl Runtime {
    /// Joins a job. A bad setting on any rank is the same error on all.
    ///
    /// # Safety
    /// With [`Threads::Single`], one thread at a time uses the runtime and all that is made from it.
    pub unsafe fn join(bootstrap: Bootstrap, mut environment: Environment, threads: Threads) -> Result<Arc<Self>> {
        let (settings, failed) = match Settings::read(&mut environment) {
            Ok(settings) => (settings, environment.reject_misspelt().err()),
            Err(error) => (Settings::read(&mut Environment::default())?, Some(error)),
        };
        let agreed = [("the algorithms and the tuning", settings.engine.policy.digest())];
        let job = job::join(bootstrap, &settings.job, &environment, settings.engine.segment_bytes(), &agreed, failed)?;
        if settings.engine.copy.is_some_and(|way| way.lends()) && !job.all_can_pull {
            let cause = "ALLHANDS_COPY asks ranks to read each other's memory, which this system forbids";
            return Err(Error::new(ErrorKind::Setting, format_args!("{cause}; choose auto, ring or streaming")));
        }
        let conditions = Conditions {
            network: job.network.as_ref().map(|network| network.name().to_owned()),
            crowded: job.any_crowded,
            can_pull: job.all_can_pull,
            peer_budget: job.peer_budget,
        };
        let seats = job.seats.iter().map(|it| Seat { node: it.node, package: it.package, cache: it.cache }).collect();
        let world = World { rank: job.rank, key: job.key, seats, conditions, node: job.node, network: job.network };
        // SAFETY: the caller's promise.
        let runtime = unsafe { Self::new(Engine::new(world, settings.engine), Some(job.launcher), threads) }?;
        runtime.nics.get_or_init(|| job.nics);
        Ok(runtime)
    }

    /// Wraps an engine.
    ///
    /// # Safety
    /// As for [`Runtime::join`].
    pub unsafe fn new(mut engine: Engine, launcher: Option<Launcher>, threads: Threads) -> Result<Arc<Self>> {
        engine.set_launcher(launcher.clone());
        engine.set_threaded(threads != Threads::Single);
        engine.start_recording()?;
        let is_crowded = engine.node().is_crowded();
        let shared = Arc::new(Shared {
            engine: UnsafeCell::new(engine),
            lock: (threads != Threads::Single).then(Mutex::default),
            borrower: AtomicUsize::new(0),
            is_stopping: AtomicBool::new(false),
        });
        let progress = (threads == Threads::Progress).then(|| {
            let shared = shared.clone();
            // It usually shares its rank's core, so it never spins.
            std::thread::Builder::new().name("allhands".to_owned()).spawn(move || shared.advance_until_stopped(true))
        });
        let progress =
            progress.transpose().map_err(|cause| allhands_transport::Error::system("start a thread", cause))?;
        Ok(Arc::new(Self {
            shared,
            spins: if is_crowded { 0 } else { SPINS },
            is_crowded,
            launcher,
            nics: OnceLock::new(),
            progress,
            while_waiting: OnceLock::new(),
            while_sleeping: OnceLock::new(),
            is_finished: AtomicBool::new(false),
            generation: fork::generation(),
        }))
    }

    /// Runs `action` on the engine, under the lock if there is one. It must not wait.
    #[inline(always)]
    pub fn with<R>(&self, action: impl FnOnce(&mut Engine) -> R) -> R {
        self.shared.with(action)
    }

    /// As [`Runtime::with`], but from inside a user's operator it is an error.
    #[inline(always)]
    pub fn try_with<R>(&self, action: impl FnOnce(&mut Engine) -> Result<R>) -> Result<R> {
        self.shared.try_with(action)
    }

    /// Whether several threads may call at once.
    pub fn is_threaded(&self) -> bool {
        self.shared.lock.is_some()
    }

    /// What started the job, unless it is simulated.
    pub fn launcher(&self) -> Option<&Launcher> {
        self.launcher.as_ref()
    }

    /// The NICs that this rank has opened.
    pub fn nics(&self) -> &[Nic] {
        self.nics.get().map_or(&[], Vec::as_slice)
    }

    /// Has every long wait call `hook` every few microseconds, outside the lock, and never sleep: to keep an MPI moving,
    /// say. Only the first hook counts.
    pub fn call_while_waiting(&self, hook: fn()) {
        _ = self.while_waiting.set(hook);
    }

    /// Has every wait that is long enough to sleep call `hook` between its sleeps, outside the lock: to run an
    /// interpreter's signal handlers, say. Only the first hook counts.
    pub fn call_while_sleeping(&self, hook: fn()) {
        _ = self.while_sleeping.set(hook);
    }

    /// How often a blocking call polls a slot as it starts.
    #[inline(always)]
    pub fn spins(&self) -> u32 {
        self.spins
    }

    /// Tells the progress thread that a call is unfinished.
    #[inline(always)]
    pub(crate) fn wake_progress(&self) {
        if let Some(progress) = &self.progress {
            progress.thread().unpark();
        }
    }

    /// Advances some teams, and returns what `check` then says.
    #[inline]
    pub fn test<R>(&self, check: impl FnOnce(&mut Engine) -> R) -> R {
        let (is_stuck, answer) = self.with(|engine| {
            let is_stuck = !engine.progress(0) && !engine.is_idle();
            // A caller may test only now and then, so each fruitless test keeps watch.
            if is_stuck {
                engine.watch(Instant::now());
            }
            (is_stuck && engine.has_tried_all(), check(engine))
        });
        if is_stuck {
            self.give_way();
        }
        answer
    }

    /// Yields the core if ranks outnumber cores, since the peer that is awaited may not be able to run otherwise.
    #[inline]
    pub(crate) fn give_way(&self) {
        if self.is_crowded {
            std::thread::yield_now();
        }
    }

    /// Advances every team until `check` has an answer: spinning first, then yielding, then sleeping.
    #[inline]
    pub fn wait<R>(&self, check: impl FnMut(&mut Engine) -> Option<R>) -> R {
        self.wait_for(&[], check)
    }

    /// The same where `check` has an answer just when one of `pending` is over, so that the watch can find a deadlock.
    #[inline]
    pub fn wait_for<R>(&self, pending: &[(ChannelId, Pending)], mut check: impl FnMut(&mut Engine) -> Option<R>) -> R {
        let (mut backoff, mut watched) = (Backoff::new(self.is_crowded), None);
        loop {
            let spins = if backoff.is_yielding() { self.spins / 8 } else { self.spins };
            let turn = self.with(|engine| {
                check(engine).map_or(Ok(()), Err)?;
                let moved = engine.progress(spins);
                check(engine).map_or_else(|| Ok((moved, engine.has_tried_all())), Err)
            });
            match turn {
                Err(answer) => {
                    watched.into_iter().for_each(|number| self.with(|engine| engine.end_wait(number)));
                    return answer;
                }
                Ok((true, _)) => backoff = Backoff::new(self.is_crowded),
                Ok((false, true)) => self.pause(&mut backoff, pending, &mut watched),
                Ok((false, false)) => {}
            }
        }
    }

    #[inline(never)]
    fn pause(&self, backoff: &mut Backoff, pending: &[(ChannelId, Pending)], watched: &mut Option<u64>) {
        if let Some(waited) = backoff.settled().filter(|_| watched.is_none() && !pending.is_empty()) {
            *watched = Some(self.with(|engine| engine.begin_wait(pending, waited)));
        }
        let hook = self.while_waiting.get();
        let now = backoff.pause(hook.is_none());
        if let Some(now) = now {
            self.with(|engine| engine.watch(now));
        }
        if let Some(hook) = hook.filter(|_| now.is_some() || backoff.is_long()) {
            hook();
        }
        if let Some(hook) = self.while_sleeping.get().filter(|_| backoff.settled().is_some()) {
            hook();
        }
    }

    /// Frees every team, waits for the other ranks to do the same, and leaves the job. Returns the first failure that
    /// no call has returned. Later calls fail, and repeating this one does nothing.
    pub fn finish(&self) -> Result<()> {
        if self.is_finished.swap(true, Relaxed) || self.is_forked() {
            return Ok(());
        }
        self.with(Engine::close_all);
        let unheard = self.wait(|engine| engine.is_idle().then(|| engine.take_unheard()));
        self.report();
        self.wait(|engine| engine.may_leave().then_some(()));
        // This waits for no other rank, so a rank that has failed can do it too.
        let left = self.launcher.as_ref().map_or(Ok(()), Launcher::finish);
        unheard.map_or(left.map_err(Error::from), Err)
    }

    /// Gives up on every team without waiting for anybody.
    pub fn abandon(&self, reason: &str) {
        self.is_finished.store(true, Relaxed);
        if self.is_usable() {
            self.with(|engine| engine.fail_all(&Error::new(ErrorKind::Lost, reason)));
        }
    }

    /// Whether this rank has left the job, or has begun to.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.is_finished.load(Relaxed)
    }

    /// Whether this process is a forked child of the rank.
    #[inline]
    pub fn is_forked(&self) -> bool {
        fork::generation() != self.generation
    }

    /// Whether a destructor may use the engine: not in a forked child, nor while a panic of its own unwinds.
    pub(crate) fn is_usable(&self) -> bool {
        !(self.is_forked() || std::thread::panicking() && self.shared.borrower.load(Relaxed) == self.shared.thread())
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if self.is_forked() {
            // Closing the network here would close it for the parent, and the progress thread does not exist here.
            std::mem::forget((self.shared.clone(), self.progress.take()));
            return;
        }
        if std::thread::panicking() {
            self.abandon("this rank panicked");
        } else if let Err(error) = self.finish() {
            eprintln!("allhands: {error}");
        }
        self.shared.is_stopping.store(true, Relaxed);
        self.wake_progress();
        _ = self.progress.take().map(JoinHandle::join);
    }
}
