//! Teams.

use crate::data::Staging;
use crate::{Call, Data, Error, Input, Level, Op, Output, Result};
use allhands_engine::team;
use allhands_kernels::exact::{self, Accumulator};
use std::fmt;
use std::marker::PhantomData;

/// An ordered set of ranks that make collective calls together, as an MPI communicator is.
///
/// Every rank of a team makes the same calls on it in the same order, whatever their form. Making a team or a window
/// from it is such a call. A team stays on its thread, unless it is moved by [`Team::into_send`].
///
/// Dropping a team frees it without waiting. A panic that drops one fails all the teams of its job on this rank, even
/// if the panic is caught.
///
/// An *inter-team* is two groups, each of which gets the other's data: see [`Team::inter`].
pub struct Team {
    pub(crate) inner: team::Team,
    thread: PhantomData<*const ()>,
}

impl Team {
    pub(crate) fn new(inner: team::Team) -> Self {
        Self { inner, thread: PhantomData }
    }

    /// For the project's own tools. It is no part of the stable interface.
    ///
    /// # Safety
    /// The team's other handles are used only as [`Team::internal`] allows.
    #[doc(hidden)]
    pub unsafe fn wrap(inner: team::Team) -> Self {
        Self::new(inner)
    }

    /// For the project's own tools. It is no part of the stable interface.
    ///
    /// # Safety
    /// At [`Threads::Single`](crate::Threads), the result and all that is made from it stay on this thread. Nothing
    /// releases a channel or frees memory through it that another handle still names.
    #[doc(hidden)]
    pub unsafe fn internal(&self) -> &team::Team {
        &self.inner
    }

    /// This rank's number in the team, or in its own group of an inter-team.
    #[inline]
    pub fn rank(&self) -> usize {
        (self.inner.members().rank - self.inner.members().own_group().start) as usize
    }

    /// The number of ranks in the team, or in this rank's group of an inter-team.
    #[inline]
    pub fn size(&self) -> usize {
        self.inner.members().own_group().len()
    }

    /// The number of ranks in the other group, if this is an inter-team.
    pub fn remote_size(&self) -> Option<usize> {
        self.inner.members().placement.is_inter().then(|| self.inner.members().partners().len())
    }

    /// Sets what this rank's errors call the team.
    pub fn set_name(&self, name: &str) {
        self.inner.runtime().with(|engine| name.clone_into(engine.name(self.inner.channel())));
    }

    /// Makes a call and waits until it is over. Lend it its output: one that the call owns is dropped with it.
    #[inline(always)]
    pub fn run<T: Data, I: Input<T>, O: Output<T>>(&self, mut call: Call<'_, T, I, O>) -> Result<()> {
        if call.arguments.ends.is_some() {
            return self.run_message(call).map(drop);
        }
        let mut staging = Staging::default();
        // SAFETY: `call` holds its buffers in place, and the engine has let go of them when it returns.
        unsafe {
            call.arguments.describe(&mut call.buffers, &mut staging, self.inner.members(), |it| self.inner.run(it))?;
            staging.deliver()
        }
    }

    /// The sum of all ranks' terms, correctly rounded. Its bits do not depend on how the terms are spread over the
    /// ranks, nor on how many ranks there are.
    ///
    /// ```
    /// # let world = allhands::init()?;
    /// assert_eq!(world.exact_sum(&[1e100, 1.0, -1e100])?, world.size() as f64);
    /// # Ok::<(), allhands::Error>(())
    /// ```
    pub fn exact_sum(&self, terms: &[f64]) -> Result<f64> {
        let mut sum = Accumulator::new();
        sum.add(terms);
        self.round(&sum)
    }

    /// The sum of all ranks' products `left[i] * right[i]`, rounded only once: see [`Team::exact_sum`].
    pub fn exact_dot(&self, left: &[f64], right: &[f64]) -> Result<f64> {
        if left.len() != right.len() {
            return Err(Error::argument(format_args!(
                "exact_dot: the lengths {} and {} differ",
                left.len(),
                right.len()
            )));
        }
        let mut sum = Accumulator::new();
        sum.add_products(left, right);
        self.round(&sum)
    }

    fn round(&self, sum: &Accumulator) -> Result<f64> {
        let mut total = [0; exact::STATE_WORDS];
        self.allreduce(sum.state(), &mut total, Op::Sum)?;
        Ok(exact::round(&total))
    }

    /// A team of the same ranks, whose calls are independent of this one's.
    pub fn duplicate(&self) -> Result<Self> {
        self.inner.duplicate().map(Self::new)
    }

    /// Makes a team for each colour, ordered by key and then by rank. A rank with no colour gets none.
    ///
    /// ```
    /// # let world = allhands::init()?;
    /// let row = world.split(Some(world.rank() as u64 / 4), 0)?.expect("every rank has a colour");
    /// assert_eq!(row.rank(), world.rank() % 4);
    /// # Ok::<(), allhands::Error>(())
    /// ```
    pub fn split(&self, colour: Option<u64>, key: i64) -> Result<Option<Self>> {
        Ok(self.inner.split(colour, key)?.map(Self::new))
    }

    /// The ranks that share a level of the machine with this one, in their present order.
    pub fn split_by(&self, level: Level) -> Result<Self> {
        self.inner.split_by(level).map(Self::new)
    }

    /// A team of the listed ranks, in that order. Every rank gives the same list, and one that is not in it gets none.
    pub fn subset(&self, ranks: &[usize]) -> Result<Option<Self>> {
        Ok(self.inner.select(ranks, None)?.map(Self::new))
    }

    /// An inter-team of two disjoint groups. Every rank gives the same lists, and one that is in neither gets none.
    ///
    /// On it, results come from the other group and blocks belong to the other group's ranks. It has no scans, no
    /// reduce-scatter and no windows, does not work in place, and cannot be split. For its rooted calls see
    /// [`Root`](crate::Root).
    pub fn inter(&self, first: &[usize], second: &[usize]) -> Result<Option<Self>> {
        Ok(self.inner.select(first, Some(second))?.map(Self::new))
    }

    /// Frees the team, and waits until all its ranks have. Unlike dropping it, this returns a mismatch that no call
    /// has exposed yet.
    pub fn free(self) -> Result<()> {
        self.inner.close()
    }

    /// Ends every rank of the job at once, as `MPI_Abort` does. No destructor runs. The job's exit status is `status`,
    /// or 1 where that would look like success.
    ///
    /// In a job from [`Options::init_with`](crate::Options::init_with) it ends this process, which the other ranks then
    /// find lost. Under [`simulate`](crate::simulate()) it panics.
    pub fn abort(&self, status: i32) -> ! {
        match self.inner.runtime().launcher() {
            Some(launcher) => team::abort(Some(launcher), status),
            None => panic!("the job was aborted with status {status}"),
        }
    }

    /// Wraps the team so that it can move to another thread. That needs [`Threads::Multiple`](crate::Threads) or more.
    ///
    /// ```
    /// let world = allhands::Options::new().threads(allhands::Threads::Multiple).init()?;
    /// let other = world.duplicate()?.into_send()?;
    /// let thread = std::thread::spawn(move || other.into_team().barrier());
    /// world.barrier()?;
    /// thread.join().expect("the thread does not panic")?;
    /// # Ok::<(), allhands::Error>(())
    /// ```
    pub fn into_send(self) -> Result<SendTeam> {
        match self.inner.runtime().is_threaded() {
            true => self.inner.leave_thread().map(|()| SendTeam(self.inner)),
            false => {
                Err(Error::argument("a team cannot leave its thread unless the job starts with Threads::Multiple"))
            }
        }
    }
}

impl fmt::Debug for Team {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Team").field("rank", &self.rank()).field("size", &self.size()).finish_non_exhaustive()
    }
}

/// A [`Team`] on its way to another thread.
pub struct SendTeam(team::Team);

impl SendTeam {
    /// The team, on this thread.
    pub fn into_team(self) -> Team {
        Team::new(self.0)
    }
}
