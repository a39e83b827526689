//! Calls in flight, which keep their arrays alive.

use crate::buffer::Buffer;
use crate::error::{Result, refuse};
use crate::wait;
use allhands_engine::engine::{Engine, Pending};
use allhands_engine::message::{Arrived, Outcome};
use allhands_engine::team::Team;
use pyo3::exceptions::PyTimeoutError;
use pyo3::prelude::*;
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// The calls whose requests were dropped before they were over.
static DROPPED: Mutex<VecDeque<Arc<Flight>>> = Mutex::new(VecDeque::new());
/// How many of those each new request looks at. More than one, so that the list shrinks.
const SWEPT_AT_ONCE: usize = 2;

/// A message that has arrived.
#[pyclass(frozen, get_all, eq, module = "allhands")]
#[derive(PartialEq)]
pub(crate) struct Received {
    rank: u32,
    tag: u32,
    count: usize,
}

#[pymethods]
impl Received {
    fn __repr__(&self) -> String {
        format!("Received(rank={}, tag={}, count={})", self.rank, self.tag, self.count)
    }
}

impl From<Arrived> for Received {
    fn from(Arrived { rank, tag, bytes, element }: Arrived) -> Self {
        Self { rank, tag, count: bytes / element.bytes() }
    }
}

struct Flight {
    team: Team,
    pending: Pending,
    /// The engine tells a message's outcome once, and several threads may ask.
    outcome: OnceLock<Outcome>,
    buffers: Mutex<[Option<Buffer>; 2]>,
}

impl Flight {
    fn is_over(&self, engine: &mut Engine) -> bool {
        self.outcome.get().is_some()
            || match self.pending {
                Pending::Call(call) => engine.outcome(self.team.channel(), call).map(|it| it.map(|()| None)),
                Pending::Message(id) => engine.take_outcome(id),
            }
            .is_some_and(|outcome| self.outcome.set(outcome).is_ok())
    }

    /// Lets go of the arrays of a call that is over.
    fn end(&self) -> Result<Option<Received>> {
        // An array's destructor may run any code, so not under the lock.
        let buffers = std::mem::take(&mut *lock(&self.buffers));
        drop(buffers);
        Ok(self.outcome.get().expect("the call is over").clone()?.map(Received::from))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Looks at up to `limit` of the calls that nobody waits for, and lets go of those that are over.
pub(crate) fn sweep(py: Python, limit: usize) {
    let count = lock(&DROPPED).len().min(limit);
    for _ in 0..count {
        let Some(flight) = lock(&DROPPED).pop_front() else { return };
        let runtime = flight.team.runtime();
        if runtime.is_forked() || !runtime.with(|engine| flight.is_over(engine)) {
            lock(&DROPPED).push_back(flight);
        } else if let (Err(failure), Pending::Message(_)) = (flight.end(), flight.pending) {
            // A collective's failure stays with its team, but this one would never be heard of.
            PyErr::from(failure).write_unraisable(py, None);
        }
    }
}

/// A call that has been started. Its arrays stay alive until it is over, even if this is dropped.
#[pyclass(frozen, module = "allhands")]
pub(crate) struct Request(Option<Arc<Flight>>);

impl Request {
    pub(crate) fn new(py: Python, team: &Team, pending: Option<Pending>, buffers: [Option<Buffer>; 2]) -> Self {
        let flight =
            |pending| Flight { team: team.clone(), pending, outcome: OnceLock::new(), buffers: buffers.into() };
        let request = Self(pending.map(flight).map(Arc::new));
        sweep(py, SWEPT_AT_ONCE);
        request
    }

    fn flight(&self) -> Result<Option<&Flight>> {
        self.0.as_deref().map(|flight| require_own_process(&flight.team).map(|()| flight)).transpose()
    }
}

/// A forked child shares the rank's lanes, so a call from it would corrupt the rank's own.
#[inline]
pub(crate) fn require_own_process(team: &Team) -> Result<()> {
    if team.runtime().is_forked() {
        refuse!("a forked child cannot use its parent's teams; make the call in the rank's own process");
    }
    Ok(())
}

#[pymethods]
impl Request {
    /// Waits until the call is over, and says what it received. After a timeout or Ctrl-C the call goes on.
    #[pyo3(signature = (timeout=None))]
    fn wait(&self, py: Python, timeout: Option<f64>) -> Result<Option<Received>> {
        let Some(flight) = self.flight()? else { return Ok(None) };
        wait_for_one(py, &[flight], timeout)?;
        flight.end()
    }

    /// Whether the call is over, after advancing this rank's calls once. It raises what `wait` would.
    fn test(&self, py: Python) -> Result<bool> {
        let Some(flight) = self.flight()? else { return Ok(true) };
        let (runtime, check) = (flight.team.runtime(), |engine: &mut Engine| flight.is_over(engine));
        let is_over = runtime.with(check) || wait::without_gil(py, || runtime.test(check));
        if is_over { flight.end().map(|_| true) } else { Ok(false) }
    }

    /// Ends a receive that no message has matched yet, and says whether it was one.
    fn cancel(&self) -> Result<bool> {
        match self.flight()? {
            Some(Flight { team, pending: Pending::Message(id), .. }) => Ok(team.cancel(*id)),
            _ => Ok(false),
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if let Some(flight) = self.0.take().filter(|flight| flight.outcome.get().is_none()) {
            lock(&DROPPED).push_back(flight);
        }
    }
}

/// Waits until one of the requests is over, and returns its index. Its own `wait` then says how it ended.
#[pyfunction(signature = (requests, timeout=None))]
pub(crate) fn wait_any(py: Python, requests: Vec<Py<Request>>, timeout: Option<f64>) -> Result<usize> {
    let mut flights = Vec::new();
    for (index, request) in requests.iter().enumerate() {
        let Some(flight) = request.get().flight()? else { return Ok(index) };
        flights.push(flight);
    }
    let Some(first) = flights.first() else { refuse!("wait_any would wait for ever, since it was given no request") };
    if !flights.iter().all(|it| Arc::ptr_eq(it.team.runtime(), first.team.runtime())) {
        refuse!("wait_any was given requests of different jobs; wait for each job's apart");
    }
    wait_for_one(py, &flights, timeout)
}

fn wait_for_one(py: Python, flights: &[&Flight], timeout: Option<f64>) -> Result<usize> {
    let deadline = match timeout {
        Some(seconds @ 0.0..) => {
            Duration::try_from_secs_f64(seconds).ok().and_then(|it| Instant::now().checked_add(it))
        }
        Some(seconds) => refuse!("the timeout is {seconds}; give seconds from 0 up, or None"),
        None => None,
    };
    let (team, is_interrupted) = (&flights[0].team, Cell::new(false));
    let first_over = |engine: &mut Engine| flights.iter().position(|flight| flight.is_over(engine));
    if let Some(index) = team.runtime().with(first_over) {
        return Ok(index);
    }
    // A wait that will end by itself is no part of a deadlock.
    let watched = flights.iter().filter(|_| deadline.is_none());
    let watched: Vec<_> = watched.map(|flight| (flight.team.channel(), flight.pending)).collect();
    let gives_up = || is_interrupted.get() || deadline.is_some_and(|deadline| Instant::now() >= deadline);
    let check = |engine: &mut Engine| first_over(engine).map(Some).or_else(|| gives_up().then_some(None));
    let body = || Ok(team.runtime().test(first_over).or_else(|| team.runtime().wait_for(&watched, check)));
    let index = wait::interruptibly(py, team, || is_interrupted.set(true), body)?;
    index.ok_or_else(|| PyTimeoutError::new_err("the call is not over yet, and goes on").into())
}
