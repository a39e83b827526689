//! How ranks first hear of each other: through a launcher's key-value store, or through an allgather, which is the
//! caller's or that of a rendezvous.
//!
//! Start-up is a few *rounds*. In each, every rank hands in a card and all get the same verdict on the cards. With a
//! store only rank 0 reads them. Whoever does keeps equal cards once, and none after the round.
//!
//! What differs from rank to rank, such as an address, is *published* instead, and looked up by those who need it: in
//! the store, or else in a table.

mod distinct;
mod gather;
mod launcher;
pub mod pmi;
mod pmix;
pub(crate) mod rendezvous;

pub(crate) use distinct::Distinct;
pub use gather::Allgather;
pub(crate) use gather::Table;

use crate::settings::Environment;
use crate::{Error, Result, WorldRank};
use distinct::Sorter;
use gather::{Columns, Gatherer};
use rendezvous::{Rendezvous, Variables};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// How a job starts.
pub enum Bootstrap<'a> {
    /// By `ALLHANDS_RENDEZVOUS`, or else by whichever launcher started this process. With neither, it is alone.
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
    /// `pmi`, `pmix`, `allgather`, `rendezvous` or `none`.
    pub(crate) kind: &'static str,
    pub(crate) archive: Archive,
    /// Used where the archive has no store.
    gatherer: Gatherer<'a>,
}

impl<'a> Rounds<'a> {
    pub(crate) fn begin(bootstrap: Bootstrap<'a>, environment: &Environment) -> Result<Self> {
        match bootstrap {
            Bootstrap::Allgather { rank, size, .. } if rank >= size => {
                Err(Error::Launcher(format!("rank {rank} is not in a job of {size} ranks: ranks count from 0")))
            }
            Bootstrap::Allgather { rank, size, allgather } => {
                let allgather =
                    |own: &[u8], all: &mut [u8]| allgather(own, all).map_err(|cause| gather::failed(&cause));
                Ok(Self::new("allgather", WorldRank(rank), size, allgather))
            }
            Bootstrap::Launcher => Self::find_job(&mut environment.clone()),
        }
    }

    /// Reads its own settings, so that the ranks meet even if another one is bad, and all hear of that.
    fn find_job(environment: &mut Environment) -> Result<Self> {
        let variables = Variables::read(environment)?;
        if let Some(rendezvous) = Rendezvous::new(&variables, environment)? {
            let mut star = rendezvous.meet()?;
            return Ok(Self::new("rendezvous", rendezvous.rank, rendezvous.size, move |own, all| {
                star.allgather(own, all)
            }));
        }
        let alone = Self::new("none", WorldRank(0), 1, |own, all| {
            all.copy_from_slice(own);
            Ok(())
        });
        match launcher::connect()? {
            Some((kind, Launched { rank, size, store })) => {
                alone.archive.lock().store = Some(store);
                Ok(Self { kind, rank, size, ..alone })
            }
            None if variables.is_alone() => Ok(alone),
            None => launcher::refuse_siblings().map(|()| alone),
        }
    }

    fn new(
        kind: &'static str,
        rank: WorldRank,
        size: u32,
        allgather: impl FnMut(&[u8], &mut [u8]) -> Result<()> + 'a,
    ) -> Self {
        let gatherer = Gatherer { rank, size, allgather: Box::new(allgather) };
        Self { rank, size, kind, archive: Archive::default(), gatherer }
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

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}
