//! Small registered buffers of one size, for messages that the transport itself sends and receives.

use super::handle::Handle;
use super::nic::Nic;
use crate::network::Remote;
use crate::{Error, Result};
use allhands_sys::verbs::{ibv_access_flags, ibv_mr, ibv_sge};
use memmap2::{MmapMut, MmapRaw};

pub(super) struct Buffers {
    region: Handle<ibv_mr>,
    // Pages of their own, since registration may withhold them from a forked child.
    memory: MmapRaw,
    size: usize,
}

impl Buffers {
    /// The buffers must be dropped before the NIC.
    pub(super) fn new(nic: &Nic, count: usize, size: usize, rights: ibv_access_flags) -> Result<Self> {
        let memory = MmapMut::map_anon(count * size).map_err(|cause| Error::system("map message buffers", cause))?;
        let memory = MmapRaw::from(memory);
        // SAFETY: the region is dropped before the memory.
        let region = unsafe { nic.register(memory.as_mut_ptr(), memory.len(), rights) }?;
        Ok(Self { region, memory, size })
    }

    fn start(&self, index: usize, bytes: usize) -> *mut u8 {
        assert!(bytes <= self.size && (index + 1) * self.size <= self.memory.len());
        self.memory.as_mut_ptr().wrapping_add(index * self.size)
    }

    /// How peers name the first buffer.
    pub(super) fn remote(&self) -> Remote {
        Remote::new(self.memory.as_ptr() as u64, self.region.rkey.into())
    }

    /// Describes the first `bytes` of a buffer to the NIC.
    pub(super) fn element(&self, index: usize, bytes: usize) -> ibv_sge {
        ibv_sge { addr: self.start(index, bytes) as u64, length: bytes as u32, lkey: self.region.lkey }
    }

    /// # Safety
    /// The NIC does not hold the buffer while the result lives.
    pub(super) unsafe fn read(&self, index: usize, bytes: usize) -> &[u8] {
        let bytes = bytes.min(self.size);
        // SAFETY: in bounds, and nothing else writes there.
        unsafe { std::slice::from_raw_parts(self.start(index, bytes), bytes) }
    }

    /// Fills a buffer that the NIC does not hold, and describes the message.
    pub(super) fn write(&mut self, index: usize, message: &[u8]) -> ibv_sge {
        // SAFETY: in bounds, and `&mut self` keeps the message from lying in these buffers.
        unsafe { self.start(index, message.len()).copy_from_nonoverlapping(message.as_ptr(), message.len()) };
        self.element(index, message.len())
    }
}
