//! Persistent calls.

use crate::any::{self, sealed::Progress};
use crate::data::Staging;
use crate::held::Held;
use crate::{Call, Data, Error, Input, Output, Received, Result, Team};
use allhands_engine::engine::Pending;
use allhands_engine::message::{Arrived, Message, Outcome};
use allhands_engine::team;
use std::marker::PhantomData;

/// A call that is set up once and started often. It owns its buffers, which can be reached between runs.
///
/// Ranks may start their persistent calls in different orders. Dropping one waits for its current run.
///
/// ```
/// use allhands::{Call, Op};
///
/// # let world = allhands::init()?;
/// let mut norm = world.persist(Call::allreduce(vec![0.0], vec![0.0], Op::Max))?;
/// for step in 1..4 {
///     norm.input_mut()?[0] = f64::from(step);
///     norm.start()?;
///     // Compute meanwhile.
///     assert_eq!(norm.output()?, [f64::from(step)]);
/// }
/// # Ok::<(), allhands::Error>(())
/// ```
pub struct Persistent<T, I, O> {
    /// Absent only while it is dropped: its registrations must end before the buffers do.
    inner: Option<Inner>,
    running: Option<Pending>,
    /// Whether its last run was over at once, and has not been waited for.
    is_fresh: bool,
    arrived: Option<Arrived>,
    buffers: Held<(I, O)>,
    staging: Staging,
    element: PhantomData<*mut T>,
}

enum Inner {
    Collective(team::Persistent),
    Message(team::Team, Message),
}

impl Team {
    /// Sets a call up for repeated use. That waits for no other rank. For a collective it counts as a call on the team.
    pub fn persist<T: Data, I, O>(&self, call: Call<'_, T, I, O>) -> Result<Persistent<T, I, O>>
    where
        I: Input<T> + 'static,
        O: Output<T> + 'static,
    {
        let (buffers, staging) = (Held::new(call.buffers, I::IS_INLINE || O::IS_INLINE), Staging::default());
        let mut made = Persistent {
            inner: None,
            running: None,
            is_fresh: false,
            arrived: None,
            buffers,
            staging,
            element: PhantomData,
        };
        // SAFETY: the result keeps the buffers, hands out only their elements, and drops them last.
        made.inner = Some(unsafe {
            let (team, arguments, buffers, staging) =
                (&self.inner, call.arguments, made.buffers.get(), &mut made.staging);
            match arguments.ends {
                None => Inner::Collective(
                    arguments.describe(buffers, staging, team.members(), |it| team.persist(it, true))?,
                ),
                Some(ends) => Inner::Message(team.clone(), arguments.message(ends, buffers, staging)?),
            }
        });
        Ok(made)
    }
}

impl<T, I, O> Persistent<T, I, O> {
    #[inline(always)]
    fn inner(&self) -> &Inner {
        self.inner.as_ref().expect("it is not being dropped")
    }

    #[inline(always)]
    fn team(&self) -> &team::Team {
        match self.inner() {
            Inner::Collective(call) => call.team(),
            Inner::Message(team, _) => team,
        }
    }

    /// Starts a run, without waiting for any other rank. The run before must have been waited for.
    #[inline]
    pub fn start(&mut self) -> Result<()> {
        if self.running.is_some() {
            return Err(Error::argument("the persistent call is still running; wait for it before starting it again"));
        }
        // SAFETY: the buffers are reached only through `wait`.
        self.running = unsafe {
            self.staging.refresh();
            match self.inner() {
                Inner::Collective(call) => call.start()?.map(Pending::Call),
                Inner::Message(team, message) => team.start_message(message)?.map(Pending::Message),
            }
        };
        self.is_fresh = self.running.is_none();
        if self.is_fresh { self.deliver(Ok(None)) } else { Ok(()) }
    }

    #[inline(always)]
    fn deliver(&mut self, outcome: Outcome) -> Result<()> {
        (self.running, self.arrived) = (None, None);
        self.arrived = outcome?;
        // SAFETY: the output is held in place, and the run is over.
        unsafe { self.staging.deliver() }
    }

    /// Advances every call of this rank once, and says whether this one is not running.
    pub fn test(&mut self) -> Result<bool> {
        self.is_fresh = false;
        let Some(pending) = self.running else { return Ok(true) };
        let Some(outcome) = self.team().test_pending(pending) else { return Ok(false) };
        self.deliver(outcome).map(|()| true)
    }

    /// Waits until the current run, if there is one, is over.
    #[inline]
    pub fn wait(&mut self) -> Result<()> {
        self.is_fresh = false;
        self.running.map_or(Ok(()), |pending| self.deliver(self.team().wait_pending(pending)))
    }

    /// What the last run has received, after [waiting](Persistent::wait): see [`Request::received`](crate::Request::received).
    pub fn received(&mut self) -> Result<Option<Received>> {
        self.wait().map(|()| self.arrived.map(Received::new))
    }

    /// Ends the current run's receive: see [`Request::cancel`](crate::Request::cancel).
    pub fn cancel(&mut self) -> bool {
        matches!(self.running, Some(Pending::Message(id)) if self.team().cancel(id))
    }

    #[inline]
    fn buffers(&mut self) -> Result<&mut (I, O)> {
        self.wait()?;
        // SAFETY: no run is using the buffers.
        Ok(unsafe { self.buffers.get() })
    }
}

impl<T, I: Output<T>, O> Persistent<T, I, O> {
    /// The input, after [waiting](Persistent::wait).
    #[inline]
    pub fn input_mut(&mut self) -> Result<&mut [T]> {
        Ok(self.buffers()?.0.elements_mut())
    }
}

impl<T, I, O: Output<T>> Persistent<T, I, O> {
    /// The output, after [waiting](Persistent::wait).
    #[inline]
    pub fn output(&mut self) -> Result<&[T]> {
        Ok(self.output_mut()?)
    }

    /// The output, after [waiting](Persistent::wait): where a bcast or a call in place takes its data from.
    #[inline]
    pub fn output_mut(&mut self) -> Result<&mut [T]> {
        Ok(self.buffers()?.1.elements_mut())
    }
}

impl<T, I, O> any::sealed::Waitable for Persistent<T, I, O> {
    fn progress(&self) -> Progress<'_> {
        let at_rest = if self.is_fresh { Progress::Over } else { Progress::Idle };
        self.running.map_or(at_rest, |pending| any::running(self.team(), pending))
    }
}

impl<T, I, O> Drop for Persistent<T, I, O> {
    fn drop(&mut self) {
        if self.running.is_some() && std::thread::panicking() {
            self.team().runtime().abandon("this rank panicked");
        }
        if let Err(error) = self.wait() {
            eprintln!("allhands: a persistent call that nobody waited for failed: {error}");
        }
        self.inner = None;
        // SAFETY: the engine has let go of the buffers, and nothing has taken them.
        drop(unsafe { self.buffers.take() });
    }
}
