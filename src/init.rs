//! Joining a job.

use crate::{Error, Result, Team, Threads};
use allhands_engine::team::{self, Runtime};
use allhands_transport::job::Bootstrap;
use allhands_transport::settings::Environment;

/// Joins the job that a launcher started, and returns the team of all its ranks.
///
/// The job ends on this rank when its last team, window, call and registered buffer are dropped, which waits for the
/// other ranks to end too. A rank that exits before that, as by [`std::process::exit`], counts as lost.
pub fn init() -> Result<Team> {
    Options::new().init()
}

/// How to join a job.
///
/// ```
/// use allhands::{Options, Threads};
///
/// let world = Options::new().threads(Threads::Progress).init()?;
/// world.barrier()?;
/// # Ok::<(), allhands::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    threads: Threads,
}

impl Options {
    /// The defaults: one thread calls the library.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets which threads call the library.
    pub fn threads(mut self, threads: Threads) -> Self {
        self.threads = threads;
        self
    }

    /// Joins the job that a launcher started. A launcher serves a process once.
    pub fn init(&self) -> Result<Team> {
        self.join(Bootstrap::Launcher)
    }

    /// Forms a job of `size` ranks by the caller's own means, such as an MPI communicator.
    ///
    /// `allgather(mine, all)` must fill `all` with every rank's `mine`, in rank order. It is called only from here.
    ///
    /// ```
    /// let alone = allhands::Options::new().init_with(0, 1, |mine, all| {
    ///     all.copy_from_slice(mine);
    ///     Ok::<(), String>(())
    /// })?;
    /// assert_eq!(alone.size(), 1);
    /// # Ok::<(), allhands::Error>(())
    /// ```
    pub fn init_with<E: std::fmt::Display>(
        &self,
        rank: usize,
        size: usize,
        mut allgather: impl FnMut(&[u8], &mut [u8]) -> Result<(), E>,
    ) -> Result<Team> {
        let Some(size) = u32::try_from(size).ok().filter(|_| rank < size) else {
            return Err(Error::argument(format_args!("a job of {size} ranks cannot have rank {rank}")));
        };
        let allgather = &mut |mine: &[u8], all: &mut [u8]| allgather(mine, all).map_err(|cause| cause.to_string());
        self.join(Bootstrap::Allgather { rank: rank as u32, size, allgather })
    }

    fn join(&self, bootstrap: Bootstrap) -> Result<Team> {
        // SAFETY: no handle is `Send` or `Sync`, and `Team::into_send` refuses at the single level.
        let runtime = unsafe { Runtime::join(bootstrap, Environment::from_process(), self.threads) }?;
        team::Team::world(runtime).map(Team::new)
    }
}
