//! A rank's memfd: its mappings, the extents in it, and the lock that shows its owner alive.

use crate::{Error, Result};
use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, FlockOperation, MemfdFlags, Mode, SealFlags};
use rustix::io::retry_on_intr;
use rustix::process::{Flock, FlockType, Resource, getrlimit};
use std::collections::BTreeMap;
use std::fs::File;

/// A signal undoes a whole `fallocate`, so under a profiler's timer only short ones ever finish.
const BACKING_STEP: u64 = 1 << 20;

/// A range of a rank's file, beyond its segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Extent {
    /// Where it starts, at a page boundary.
    pub offset: u64,
    /// The length that was asked for.
    pub bytes: u64,
}

/// Shared memory, mapped until this is dropped.
#[derive(Debug)]
pub struct Mapping(MmapRaw);

impl Mapping {
    /// The first byte, at a page boundary.
    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    /// The length.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

#[derive(Debug)]
pub(super) struct MemoryFile(pub(super) File);

impl MemoryFile {
    /// A sparse file that can never shrink, so that no mapping of it can fault.
    pub(super) fn create(bytes: u64) -> Result<Self> {
        check_file_limit(bytes)?;
        let create = || {
            let file = rustix::fs::memfd_create("allhands", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
            rustix::fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
            retry_on_intr(|| rustix::fs::ftruncate(&file, bytes))?;
            rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
            Ok(Self(file.into()))
        };
        create().map_err(|cause| Error::refused("create shared memory", cause))
    }

    /// Takes the lock that [`MemoryFile::is_claimed`] sees.
    ///
    /// The kernel drops a record lock when its process ends or closes any descriptor of the file, and a forked child
    /// does not inherit it. Unlike a pidfd it costs no second descriptor for each peer, and every kernel has it.
    pub(super) fn claim(&self) -> Result<()> {
        retry_on_intr(|| rustix::fs::fcntl_lock(&self.0, FlockOperation::NonBlockingLockExclusive))
            .map_err(|cause| Error::refused("lock shared memory", cause))
    }

    /// Whether another process holds the lock. A failure to ask is no evidence of death.
    pub(super) fn is_claimed(&self) -> bool {
        !matches!(rustix::process::fcntl_getlk(&self.0, &Flock::from(FlockType::WriteLock)), Ok(None))
    }

    pub(super) fn map_segment(&self, offset: u64, bytes: usize) -> Result<Mapping> {
        let mapping = self.map_extent(Extent { offset, bytes: bytes as u64 }, 0)?;
        // A core dump would otherwise fill in every hole of every segment. Nothing else depends on the advice.
        let _ = mapping.0.advise(Advice::DontDump);
        Ok(mapping)
    }

    /// Maps an extent, which a peer may have named, if it lies between `floor` and the end of the file.
    pub(super) fn map_extent(&self, Extent { offset, bytes }: Extent, floor: u64) -> Result<Mapping> {
        let length =
            rustix::fs::fstat(&self.0).map_err(|cause| Error::refused("measure shared memory", cause))?.st_size;
        let is_inside = offset >= floor && offset.checked_add(bytes).is_some_and(|end| end <= length as u64);
        if !is_inside || !offset.is_multiple_of(page_bytes()) {
            let purpose = format!("map {bytes} bytes of shared memory at offset {offset}");
            return Err(Error::system(&purpose, "their owner has allocated no such range"));
        }
        MmapOptions::new().offset(offset).len(bytes as usize).map_raw(&self.0).map(Mapping).map_err(|cause| {
            let mend = "it takes address space, not memory, so raise `ulimit -v` if that is set";
            Error::system(&format!("map {bytes} bytes of shared memory"), format_args!("{cause}; {mend}"))
        })
    }

    fn back(&self, offset: u64, bytes: u64) -> rustix::io::Result<()> {
        (0..bytes).step_by(BACKING_STEP as usize).try_for_each(|done| {
            let step = BACKING_STEP.min(bytes - done);
            retry_on_intr(|| rustix::fs::fallocate(&self.0, FallocateFlags::empty(), offset + done, step))
        })
    }

    fn discard(&self, offset: u64, bytes: u64) -> rustix::io::Result<()> {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        retry_on_intr(|| rustix::fs::fallocate(&self.0, flags, offset, bytes))
    }
}

/// Which ranges of a file are in use. The gaps between them are holes, and are reused first fit.
#[derive(Debug)]
pub(super) struct Heap {
    floor: u64,
    /// The end of each extent, by its offset.
    used: BTreeMap<u64, u64>,
}

impl Heap {
    pub(super) fn new(floor: u64) -> Self {
        Self { floor, used: BTreeMap::new() }
    }

    pub(super) fn floor(&self) -> u64 {
        self.floor
    }

    pub(super) fn allocate(&mut self, file: &MemoryFile, bytes: usize) -> Result<Extent> {
        let purpose = || format!("allocate {bytes} bytes of shared memory");
        let length = whole_pages(bytes)?;
        // The kernel answers a request beyond its means by killing a process, not by refusing.
        if let Some(available) = allhands_topology::available_memory().filter(|&available| available < length) {
            return Err(Error::system(&purpose(), format_args!("only {available} bytes of memory are available")));
        }
        let mut offset = self.floor;
        for (&start, &end) in &self.used {
            if start - offset >= length {
                break;
            }
            offset = end;
        }
        check_file_limit(offset + length)?;
        // A mapping that outlived its extent may have written into the hole.
        if let Err(cause) = file.discard(offset, length).and_then(|()| file.back(offset, length)) {
            let _ = file.discard(offset, length);
            return Err(Error::refused(&purpose(), cause));
        }
        self.used.insert(offset, offset + length);
        Ok(Extent { offset, bytes: bytes as u64 })
    }

    pub(super) fn release(&mut self, file: &MemoryFile, extent: Extent) {
        if let Some(end) = self.used.remove(&extent.offset) {
            // At worst the pages stay until the range is reused.
            let _ = file.discard(extent.offset, end - extent.offset);
        }
    }
}

fn page_bytes() -> u64 {
    rustix::param::page_size() as u64
}

/// `bytes` rounded up to at least one page.
pub(super) fn whole_pages(bytes: usize) -> Result<u64> {
    let rounded = (bytes.max(1) as u64).checked_next_multiple_of(page_bytes());
    rounded.filter(|&rounded| rounded <= isize::MAX as u64).ok_or_else(|| {
        Error::system(&format!("allocate {bytes} bytes of shared memory"), "no process can address so many")
    })
}

/// Growing a file past this limit raises SIGXFSZ, even when the file is memory.
fn check_file_limit(bytes: u64) -> Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if limit < bytes => Err(Error::system(
            &format!("grow shared memory to {bytes} bytes"),
            format_args!("files are limited to {limit} bytes; raise `ulimit -f`"),
        )),
        _ => Ok(()),
    }
}
