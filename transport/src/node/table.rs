//! What a node's ranks look up about the job's other ranks, kept once for the node.
//!
//! It is the first extent of the node's first rank, which alone writes it. Ranks read it by system call, so it takes
//! none of their address space, and they do so only after a round of start-up that began when it was written.

use super::Node;
use super::memory::{Heap, MemoryFile};
use crate::bootstrap::Table;
use crate::{Error, Result};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

struct NodeTable {
    /// Weak, because a rank that keeps its file open looks alive.
    file: Weak<MemoryFile>,
    offset: u64,
    /// Only on the rank that writes.
    heap: Option<Arc<Mutex<Heap>>>,
}

impl Node {
    /// This rank's way to the table. It is filled before anything else is allocated.
    pub(crate) fn table(&self) -> Box<dyn Table> {
        let (file, heap) = (Arc::downgrade(&self.members[0].file), (self.index == 0).then(|| self.heap.clone()));
        Box::new(NodeTable { file, offset: self.heap().floor(), heap })
    }
}

impl NodeTable {
    fn file(&self) -> Result<Arc<MemoryFile>> {
        self.file.upgrade().ok_or_else(|| Error::system("look a rank up", "this rank has left the job"))
    }

    fn access(&self, access: impl FnOnce(&File) -> std::io::Result<()>) -> Result<()> {
        access(&self.file()?.0).map_err(|cause| Error::system("use the node's table of ranks", cause))
    }
}

impl Table for NodeTable {
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        if let Some(heap) = &self.heap {
            let extent = heap.lock().unwrap_or_else(PoisonError::into_inner).allocate(&*self.file()?, bytes)?;
            assert_eq!(extent.offset, self.offset, "the table is the first extent");
        }
        Ok(())
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.heap.as_ref().map_or(Ok(()), |_| self.access(|file| file.write_all_at(bytes, self.offset + offset as u64)))
    }

    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.access(|file| file.read_exact_at(into, self.offset + offset as u64))
    }
}
