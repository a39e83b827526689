//! How ranks first hear of each other: through a launcher's key-value store, or an allgather of the caller's.
//!
//! Start-up is a few *rounds*. In each, every rank hands in a card and all get the same verdict on the cards. With a
//! store only rank 0 reads them. Whoever does keeps equal cards once, and none after the round.
//!
//! What differs from rank to rank, such as an address, is *published* instead, and looked up by those who need it: in
//! the store, or else in a table.

mod distinct;
mod gather;
pub mod pmi;
mod pmix;

pub(crate) use distinct::Distinct;
pub use gather::Allgather;
pub(crate) use gather::Table;

use crate::{Error, Result, WorldRank};
use distinct::Sorter;
use gather::{Columns, Gatherer};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// How a job starts.
pub enum Bootstrap<'a> {
    /// By whichever launcher started this process. With none, it is a job of one rank.
    Launcher,
    /// By the caller's own means, such as an MPI communicator.
    Allgather {
        /// This rank.
        rank: u32,
        /// The number of ranks.
        size: u32,
        /// Called equally often on every rank, and only while joining.
        allgather: Allgather<'a>,
    },
}

/// The longest card or verdict. A layout of a million ranks placed at random fits.
const MAX_VALUE_BYTES: usize = 16 << 20;

/// A launcher's key-value store.
trait Store: Send {
    /// Publishes a value of this rank's, which the others can read after the next fence.
    fn put(&mut self, key: &str, value: &[u8]) -> Result<()>;
    /// Waits for every rank.
    fn fence(&mut self) -> Result<()>;
    fn get(&mut self, rank: WorldRank, key: &str) -> Result<Vec<u8>>;
    /// Asks the launcher to end every rank.
    fn abort(&mut self, status: i32);
    /// Tells a launcher that cares that the job goes on without a rank.
    fn count_out(&mut self, _rank: WorldRank) {}
    /// Tells the launcher that this rank's end is no accident.
    fn finish(&mut self) -> Result<()>;
}

/// What a launcher tells a process.
struct Launched {
    rank: WorldRank,
    size: u32,
    store: Box<dyn Store>,
}

/// What the ranks have published, which stays readable for the whole job.
#[derive(Clone, Default)]
pub(crate) struct Archive(Arc<Mutex<Sources>>);

#[derive(Default)]
struct Sources {
    store: Option<Box<dyn Store>>,
    /// By key, where there is no store.
    tables: HashMap<&'static str, (Columns, Box<dyn Table>)>,
}

impl Archive {
    /// What a rank published under `key`, perhaps with zeros after it.
    pub(crate) fn look_up(&self, key: &str, rank: WorldRank) -> Result<Vec<u8>> {
        let sources = &mut *self.lock();
        match (sources.tables.get(key), &mut sources.store) {
            (Some((columns, table)), _) => columns.read(table.as_ref(), rank),
            (None, Some(store)) => store.get(rank, key),
            (None, None) => Err(Error::Launcher(format!("cannot look up world rank {rank} after leaving the job"))),
        }
    }

    /// Frees the table of a key that is looked up no more.
    pub(crate) fn forget(&self, key: &str) {
        self.lock().tables.remove(key);
    }

    pub(crate) fn abort(&self, status: i32) {
        if let Some(store) = &mut self.lock().store {
            store.abort(status);
        }
    }

    pub(crate) fn count_out(&self, rank: WorldRank) {
        self.lock().store.iter_mut().for_each(|store| store.count_out(rank));
    }

    pub(crate) fn finish(&self) -> Result<()> {
        self.lock().store.take().map_or(Ok(()), |mut store| store.finish())
    }

    fn lock(&self) -> MutexGuard<'_, Sources> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One rank's part in the rounds.
pub(crate) struct Rounds<'a> {
    pub(crate) rank: WorldRank,
    pub(crate) size: u32,
    /// `pmi`, `pmix`, `allgather` or `none`.
    pub(crate) kind: &'static str,
    pub(crate) archive: Archive,
    /// Used where the archive has no store.
    gatherer: Gatherer<'a>,
}

impl<'a> Rounds<'a> {
    pub(crate) fn begin(bootstrap: Bootstrap<'a>) -> Result<Self> {
        let archive = Archive::default();
        let (kind, rank, size, allgather) = match bootstrap {
            Bootstrap::Allgather { rank, size, .. } if rank >= size => {
                let cause = format!("rank {rank} is not in a job of {size} ranks: ranks count from 0");
                return Err(Error::Launcher(cause));
            }
            Bootstrap::Allgather { rank, size, allgather } => ("allgather", WorldRank(rank), size, Some(allgather)),
            Bootstrap::Launcher => match find_launcher()? {
                Some((kind, Launched { rank, size, store })) => {
                    archive.lock().store = Some(store);
                    (kind, rank, size, None)
                }
                None => ("none", WorldRank(0), 1, None),
            },
        };
        Ok(Self { rank, size, kind, archive, gatherer: Gatherer { rank, size, allgather } })
    }

    /// Lets every rank look this one's `value` up after the next round. Without a store, everyone's go into `table`.
    ///
    /// The inner error is the table's. It is this rank's alone, and belongs on its next card.
    pub(crate) fn publish(
        &mut self,
        key: &'static str,
        value: &[u8],
        table: Option<Box<dyn Table>>,
    ) -> Result<Result<()>> {
        let sources = &mut *self.archive.lock();
        if let Some(store) = &mut sources.store {
            return store.put(key, value).map(Ok);
        }
        let columns = self.gatherer.measure(value)?;
        let mut table = table.map(|mut table| table.reserve(columns.bytes()).map(|()| table)).transpose();
        self.gatherer.gather(value, columns, |offset, column| {
            if let Ok(Some(open)) = &mut table
                && let Err(error) = open.write(offset, column)
            {
                table = Err(error);
            }
        })?;
        Ok(table.map(|table| sources.tables.extend(table.map(|table| (key, (columns, table))))))
    }

    /// Hands in a card, and returns what `judge` makes of everyone's. It may run on any rank, so it must be pure.
    ///
    /// A card has several parts if each is alike on many ranks, but the whole is not. Zeros may be added to a part.
    pub(crate) fn decide<const PARTS: usize>(
        &mut self,
        round: &'static str,
        card: [Vec<u8>; PARTS],
        judge: impl FnOnce([Distinct<Vec<u8>>; PARTS]) -> Vec<u8>,
    ) -> Result<Vec<u8>> {
        let Some(store) = &mut self.archive.lock().store else {
            let mut all = [(); PARTS].map(|()| Distinct::empty(self.size));
            for (all, part) in all.iter_mut().zip(&card) {
                let (columns, ranks) = (self.gatherer.measure(part)?, self.size as usize);
                self.gatherer.gather(part, columns, |_, column| all.append(column.chunks(column.len() / ranks)))?;
            }
            return Ok(judge(all));
        };
        let verdict_key = format!("{round}-verdict");
        store.put(round, &encode(&card.as_slice()))?;
        store.fence()?;
        if self.rank.0 != 0 {
            store.fence()?;
            return store.get(WorldRank(0), &verdict_key);
        }
        let mut all = [(); PARTS].map(|()| Sorter::default());
        for rank in (0..self.size).map(WorldRank) {
            // The judge refuses what cannot be read, and so tells everyone.
            let mut parts = decode::<Vec<Vec<u8>>>(&store.get(rank, round)?).unwrap_or_default().into_iter();
            all.iter_mut().for_each(|all| all.push(parts.next().unwrap_or_default()));
        }
        let verdict = judge(all.map(Sorter::finish));
        store.put(&verdict_key, &verdict)?;
        store.fence()?;
        Ok(verdict)
    }
}

pub(crate) fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data can be encoded")
}

/// Ignores what follows the value.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| garbled())
}

pub(crate) fn garbled() -> Error {
    Error::Launcher("another rank's start-up message cannot be read: run the same build of allhands on all".into())
}

/// Adds the likely cause to the failure of a barrier. Other launchers than ours do not say which rank it lacks.
fn deserted(error: Error) -> Error {
    let Error::Launcher(text) = error else { return error };
    Error::Launcher(format!("{text}: most likely another rank ended before it had joined the job; see its own output"))
}

fn find_launcher() -> Result<Option<(&'static str, Launched)>> {
    static IS_JOINED: AtomicBool = AtomicBool::new(false);
    // PMI-1 comes first, because `allhands run` inside another launcher's job inherits that one's variables.
    let (kind, connect): (_, fn() -> Result<Launched>) = if variable("PMI_FD").is_some() {
        ("pmi", pmi::connect)
    } else if variable("PMIX_NAMESPACE").is_some() {
        ("pmix", pmix::connect)
    } else {
        return refuse_mute_launcher().map(|()| None);
    };
    if IS_JOINED.swap(true, Ordering::Relaxed) {
        return Err(Error::Launcher("a process can join its launcher's job only once: keep the first handle".into()));
    }
    connect().map(|launched| Some((kind, launched)))
}

/// Several processes that cannot find each other must not each run as a job of one rank.
fn refuse_mute_launcher() -> Result<()> {
    const SRUN: &str = "start it with `srun --mpi=pmix` or `srun --mpi=pmi2`, or alone with `allhands run -n 1`";
    const OTHER: &str = "start it with `allhands run`, `mpiexec`, `mpirun` or `srun --mpi=pmix`";
    // A step of one task may run inside an allocation of many.
    let tasks = if variable("SLURM_STEP_NUM_TASKS").is_some() { "SLURM_STEP_NUM_TASKS" } else { "SLURM_NTASKS" };
    for (name, mend) in [(tasks, SRUN), ("PMI_SIZE", OTHER), ("OMPI_COMM_WORLD_SIZE", OTHER)] {
        if let Some(size @ 2..) = variable(name).and_then(|text| text.parse::<u32>().ok()) {
            return Err(Error::Launcher(format!(
                "{name} says that this process is one of {size}, but its launcher offers neither PMI nor PMIx: {mend}"
            )));
        }
    }
    match variable("PMI_PORT") {
        Some(_) => Err(Error::Launcher("the launcher offers PMI on a port only: leave out `-pmi-port`".into())),
        None => Ok(()),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}
