//! The ranks that share memory.
//!
//! Each rank owns one memfd, which all its peers hold too. The file starts with the rank's *segment*, mapped by
//! everyone for the whole job, and grows by *extents* that are mapped on demand. It has no name in any file system, so
//! nothing outlives the job, however that ends.

pub mod fork;
mod meeting;
mod memory;
mod table;

pub(crate) use meeting::Meeting;
pub use memory::{Extent, Mapping};

use crate::{Error, Result, WorldRank};
use memory::{Heap, MemoryFile};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// One rank's view of its node. Methods that take an `index` panic unless it is below [`Node::size`].
#[derive(Debug)]
pub struct Node {
    index: usize,
    ranks: Arc<[WorldRank]>,
    members: Arc<[Member]>,
    segment_bytes: usize,
    heap: Arc<Mutex<Heap>>,
    can_pull: bool,
    is_crowded: bool,
}

#[derive(Debug)]
struct Member {
    pid: u32,
    /// Whether it is a rank of this very process, whose death only [`Node::mark_dead`] can tell.
    is_here: bool,
    is_dead: AtomicBool,
    file: Arc<MemoryFile>,
    segment: Mapping,
}

impl Node {
    /// One view for each of `ranks`, which ascend, all in this process and over a single descriptor.
    ///
    /// They can pull and are not crowded, until told otherwise.
    pub fn in_process(ranks: &[WorldRank], segment_bytes: usize) -> Result<Vec<Node>> {
        assert!(ranks.is_sorted_by(|left, right| left < right), "a node's ranks ascend");
        let stride = memory::whole_pages(segment_bytes)?;
        let all_segments = stride.saturating_mul(ranks.len() as u64);
        let file = Arc::new(MemoryFile::create(all_segments)?);
        let member = |index| {
            let segment = file.map_segment(index * stride, segment_bytes)?;
            Ok(Member { pid: std::process::id(), is_here: true, is_dead: false.into(), file: file.clone(), segment })
        };
        let members: Arc<[Member]> = (0..ranks.len() as u64).map(member).collect::<Result<_>>()?;
        let heap = Arc::new(Mutex::new(Heap::new(all_segments)));
        let ranks: Arc<[WorldRank]> = ranks.into();
        let view = |index| Node {
            index,
            ranks: ranks.clone(),
            members: members.clone(),
            segment_bytes,
            heap: heap.clone(),
            can_pull: true,
            is_crowded: false,
        };
        Ok((0..ranks.len()).map(view).collect())
    }

    /// The number of ranks on the node.
    #[inline]
    pub fn size(&self) -> usize {
        self.ranks.len()
    }

    /// This rank's place in [`Node::ranks`].
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// The node's ranks, ascending.
    #[inline]
    pub fn ranks(&self) -> &[WorldRank] {
        &self.ranks
    }

    /// A rank's segment: page aligned, zero until written, and mapped for as long as this view lives.
    #[inline]
    pub fn segment(&self, index: usize) -> *mut u8 {
        self.members[index].segment.start()
    }

    /// The length of every segment. Only the pages that are touched take memory.
    #[inline]
    pub fn segment_bytes(&self) -> usize {
        self.segment_bytes
    }

    /// A rank's process.
    pub fn pid(&self, index: usize) -> u32 {
        self.members[index].pid
    }

    /// Whether a rank can still act, at the cost of one system call.
    ///
    /// A stopped process is alive. One that has ended, reaped or not, or has dropped its `Node`, is not. What it wrote
    /// before stays readable, so look once more for its data before reporting it lost.
    pub fn is_alive(&self, index: usize) -> bool {
        let member = &self.members[index];
        // Acquire pairs with the Release in `mark_dead`.
        !member.is_dead.load(Ordering::Acquire) && (member.is_here || member.file.is_claimed())
    }

    /// Makes a rank count as dead, in every view that [`Node::in_process`] made with this one.
    pub fn mark_dead(&self, index: usize) {
        // Release pairs with the Acquire in `is_alive`.
        self.members[index].is_dead.store(true, Ordering::Release);
    }

    /// What [marks this rank dead](Node::mark_dead), for use when its view is out of reach.
    pub fn killer(&self) -> impl Fn() + Send + use<> {
        let (members, index) = (self.members.clone(), self.index);
        // Release pairs with the Acquire in `is_alive`.
        move || members[index].is_dead.store(true, Ordering::Release)
    }

    /// Whether every rank of the node can [`pull`](Node::pull) from every other.
    #[inline]
    pub fn can_pull(&self) -> bool {
        self.can_pull
    }

    /// Overrides [`Node::can_pull`]. Every rank of the node must be told the same.
    pub fn set_can_pull(&mut self, can_pull: bool) {
        self.can_pull = can_pull;
    }

    /// Whether the ranks of the real host outnumber the processors that they may use, so that spinning only delays.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.is_crowded
    }

    /// Overrides [`Node::is_crowded`].
    pub fn set_crowded(&mut self, is_crowded: bool) {
        self.is_crowded = is_crowded;
    }

    /// Copies `bytes` from `address` in a rank's own address space. A bad address is an error.
    ///
    /// # Safety
    /// `into` is writable for `bytes`, and nothing else uses that memory during the call.
    pub unsafe fn pull(&self, index: usize, address: u64, into: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        let outcome = unsafe { read_process(self.pid(index), address, into, bytes) };
        let peer = self.ranks[index];
        // Asked afterwards, because the pid of a rank that died earlier may by now name a stranger.
        let is_gone = outcome.as_ref().is_err_and(|cause| cause.raw_os_error() == Some(libc::ESRCH));
        if is_gone || !self.is_alive(index) {
            return Err(Error::Lost { peer, reason: format!("its process {} has ended", self.pid(index)) });
        }
        outcome.map_err(|cause| Error::system(&format!("read {bytes} bytes from world rank {peer}"), cause))
    }

    /// Copies `bytes` from an address of this process to one in a rank's own address space, at that rank's request.
    /// Returns whether all were copied. The kernel checks both ranges.
    pub(crate) fn push(&self, index: usize, from: u64, into: u64, bytes: usize) -> bool {
        let [local, remote] = [from, into].map(|start| libc::iovec { iov_base: start as *mut _, iov_len: bytes });
        // SAFETY: it only reads this process. The pid of a rank that has died may name a stranger, hence the check.
        let write = || unsafe { libc::process_vm_writev(self.pid(index) as libc::pid_t, &local, 1, &remote, 1, 0) };
        self.is_alive(index) && write() == bytes as isize
    }

    /// Adds zeroed, page-aligned memory to this rank's file. It is backed now, so that a shortage is an error here
    /// and not a signal at first touch.
    pub fn allocate(&self, bytes: usize) -> Result<Extent> {
        self.heap().allocate(&self.members[self.index].file, bytes)
    }

    /// Returns an extent of this rank's to the system. A mapping that outlives it stays harmless to touch.
    pub fn release(&self, extent: Extent) {
        self.heap().release(&self.members[self.index].file, extent);
    }

    /// Maps an extent that the rank at `index`, which may be this one, allocated.
    pub fn map(&self, index: usize, extent: Extent) -> Result<Mapping> {
        let floor = self.heap().floor();
        self.members[index].file.map_extent(extent, floor)
    }

    fn heap(&self) -> MutexGuard<'_, Heap> {
        self.heap.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// # Safety
/// As for [`Node::pull`].
unsafe fn read_process(pid: u32, address: u64, into: *mut u8, bytes: usize) -> std::io::Result<()> {
    let mut done = 0;
    // One call moves just under 2 GiB at most, and stops short of a bad page without an error.
    while done < bytes {
        let local = libc::iovec { iov_base: into.wrapping_add(done).cast(), iov_len: bytes - done };
        let remote = libc::iovec { iov_base: address.wrapping_add(done as u64) as *mut _, iov_len: bytes - done };
        // SAFETY: the caller vouches for the local range, and the kernel checks the remote one.
        match unsafe { libc::process_vm_readv(pid as libc::pid_t, &local, 1, &remote, 1, 0) } {
            0 => return Err(std::io::ErrorKind::UnexpectedEof.into()),
            moved @ 1.. => done += moved as usize,
            _ => match std::io::Error::last_os_error() {
                cause if cause.kind() == std::io::ErrorKind::Interrupted => {}
                cause => return Err(cause),
            },
        }
    }
    Ok(())
}
