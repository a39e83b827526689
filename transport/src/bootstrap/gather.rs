//! Start-up over an allgather, which hands every rank all that any rank says.
//!
//! Values therefore travel in *columns*: the first 64 bytes of every rank's, then the next 64, and so on. A rank holds one
//! column at a time, and the number of calls depends on the longest value, not on the number of ranks.

use super::MAX_VALUE_BYTES;
use crate::{Error, Result, WorldRank};

/// Gathers an equally long block from every rank into the second argument, in rank order.
pub type Allgather<'a> = &'a mut dyn FnMut(&[u8], &mut [u8]) -> std::result::Result<(), String>;

/// A column then takes 8 MiB in a job of 131,072 ranks.
const COLUMN_BYTES: usize = 64;

/// Set in every length, so that builds which gather in other ways refuse each other at the first call.
const IN_COLUMNS: u32 = 1 << 31;

/// Where a value from every rank is kept, to be looked up later.
pub(crate) trait Table: Send {
    /// Makes room, once and before any write.
    fn reserve(&mut self, bytes: usize) -> Result<()>;
    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()>;
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()>;
}

impl Table for Vec<u8> {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.resize(bytes, 0);
        Ok(())
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        self[offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        into.copy_from_slice(&self[offset..][..into.len()]);
        Ok(())
    }
}

/// The shape of a gathered value: every rank's is padded with zeros to the longest.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    ranks: usize,
    longest: usize,
}

impl Columns {
    pub(super) fn bytes(self) -> usize {
        self.ranks * self.longest
    }

    /// A rank's value, from a table that has the columns one after another.
    pub(super) fn read(self, table: &dyn Table, rank: WorldRank) -> Result<Vec<u8>> {
        let mut value = vec![0; self.longest];
        for (number, piece) in value.chunks_mut(COLUMN_BYTES).enumerate() {
            table.read(number * COLUMN_BYTES * self.ranks + rank.0 as usize * piece.len(), piece)?;
        }
        Ok(value)
    }
}

type Gather<'a> = dyn FnMut(&[u8], &mut [u8]) -> Result<()> + 'a;

/// One rank's part in the gathering.
pub(super) struct Gatherer<'a> {
    pub(super) rank: WorldRank,
    pub(super) size: u32,
    pub(super) allgather: Box<Gather<'a>>,
}

impl Gatherer<'_> {
    /// Finds the shape of the ranks' values.
    pub(super) fn measure(&mut self, value: &[u8]) -> Result<Columns> {
        let mut heads = vec![[0u32; 3]; self.size as usize];
        let own = [self.rank.0, self.size, value.len() as u32 | IN_COLUMNS];
        (self.allgather)(bytemuck::bytes_of(&own), bytemuck::cast_slice_mut(&mut heads))?;
        if !(0..).zip(&heads).all(|(place, &[rank, ranks, _])| rank == place && ranks == self.size) {
            return Err(failed("it must return every rank's block in rank order, and all must give the same size"));
        }
        match heads.iter().map(|&[_, _, length]| (length ^ IN_COLUMNS) as usize).max() {
            Some(longest @ ..=MAX_VALUE_BYTES) => Ok(Columns { ranks: heads.len(), longest }),
            _ => Err(super::garbled()),
        }
    }

    /// Gathers the values, and shows `take` each column with its place in a table.
    pub(super) fn gather(&mut self, value: &[u8], columns: Columns, mut take: impl FnMut(usize, &[u8])) -> Result<()> {
        let mut value = value.to_vec();
        value.resize(columns.longest, 0);
        let mut room = vec![0; columns.longest.min(COLUMN_BYTES) * columns.ranks];
        for (number, piece) in value.chunks(COLUMN_BYTES).enumerate() {
            let column = &mut room[..piece.len() * columns.ranks];
            (self.allgather)(piece, column)?;
            take(number * COLUMN_BYTES * columns.ranks, column);
        }
        Ok(())
    }
}

pub(super) fn failed(cause: &str) -> Error {
    Error::Launcher(format!("the allgather given for start-up failed: {cause}"))
}
