//! Persistent calls.

use crate::data::Staging;
use crate::held::Held;
use crate::{Call, Data, Error, Input, Output, Result, Team};
use allhands_engine::engine::CallId;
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
    inner: Option<team::Persistent>,
    running: Option<CallId>,
    buffers: Held<(I, O)>,
    staging: Staging,
    element: PhantomData<*mut T>,
}

impl Team {
    /// Sets a call up for repeated use. That counts as a call on the team, but waits for no other rank.
    pub fn persist<T: Data, I, O>(&self, call: Call<'_, T, I, O>) -> Result<Persistent<T, I, O>>
    where
        I: Input<T> + 'static,
        O: Output<T> + 'static,
    {
        let (buffers, staging) = (Held::new(call.buffers, I::IS_INLINE || O::IS_INLINE), Staging::default());
        let mut made = Persistent { inner: None, running: None, buffers, staging, element: PhantomData };
        // SAFETY: the result keeps the buffers, hands out only their elements, and drops them last.
        made.inner = Some(unsafe {
            call.arguments.describe(made.buffers.get(), &mut made.staging, self.inner.members(), |it| {
                self.inner.persist(it, true)
            })
        }?);
        Ok(made)
    }
}

impl<T, I, O> Persistent<T, I, O> {
    fn inner(&self) -> &team::Persistent {
        self.inner.as_ref().expect("it is not being dropped")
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
            self.inner().start()
        }?;
        if self.running.is_none() { self.deliver(Ok(())) } else { Ok(()) }
    }

    #[inline(always)]
    fn deliver(&mut self, outcome: Result<()>) -> Result<()> {
        self.running = None;
        // SAFETY: the output is held in place, and the run is over.
        outcome.and_then(|()| unsafe { self.staging.deliver() })
    }

    /// Advances every call of this rank once, and says whether this one is not running.
    pub fn test(&mut self) -> Result<bool> {
        let Some(call_id) = self.running else { return Ok(true) };
        let Some(outcome) = self.inner().team().test(call_id) else { return Ok(false) };
        self.deliver(outcome).map(|()| true)
    }

    /// Waits until the current run, if there is one, is over.
    #[inline]
    pub fn wait(&mut self) -> Result<()> {
        self.running.map_or(Ok(()), |call_id| self.deliver(self.inner().team().wait(call_id)))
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

impl<T, I, O> Drop for Persistent<T, I, O> {
    fn drop(&mut self) {
        if self.running.is_some() && std::thread::panicking() {
            self.inner().team().runtime().abandon("this rank panicked");
        }
        if let Err(error) = self.wait() {
            eprintln!("allhands: a persistent call that nobody waited for failed: {error}");
        }
        self.inner = None;
        // SAFETY: the engine has let go of the buffers, and nothing has taken them.
        drop(unsafe { self.buffers.take() });
    }
}
