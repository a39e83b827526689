//! Buffers that the network knows, so that collectives and windows move them with no copy. Making one is local.

use crate::team::Runtime;
use crate::{Error, ErrorKind, Result};
use allhands_transport::network::{Access, RegionId};
use std::sync::Arc;

/// The registration of a caller's memory. Drop it only when no call uses that memory.
pub struct Registration {
    runtime: Arc<Runtime>,
    start: *mut u8,
    bytes: usize,
    region: Option<RegionId>,
}

impl Registration {
    /// Registers memory. Overlaps are refused, on every transport alike, because a call might use either registration
    /// and lose it when the other buffer is given up.
    ///
    /// # Safety
    /// The memory stays mapped and writable until the result is dropped.
    pub unsafe fn new(runtime: &Arc<Runtime>, start: *mut u8, bytes: usize) -> Result<Self> {
        let end = start.addr().checked_add(bytes);
        let end = end.ok_or_else(|| Error::argument(format_args!("no buffer at {start:p} can have {bytes} bytes")))?;
        let register = |engine: &mut crate::engine::Engine| {
            let (traffic, link) = engine.traffic();
            if traffic.registered.range(..end).next_back().is_some_and(|(_, &other_end)| other_end > start.addr()) {
                return Err(Error::argument("the buffer overlaps one that is registered; end that registration first"));
            }
            // SAFETY: the caller's promise.
            let region =
                link.map(|link| unsafe { link.register(start, bytes, Access::RemoteWrite, None) }).transpose()?;
            traffic.registered.insert(start.addr(), end);
            Ok(region.map(|region| region.id))
        };
        let region = if bytes > 0 { runtime.with(register)? } else { None };
        Ok(Self { runtime: runtime.clone(), start, bytes, region })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if self.bytes > 0 && self.runtime.is_usable() {
            self.runtime.with(|engine| {
                let (traffic, link) = engine.traffic();
                traffic.registered.remove(&self.start.addr());
                if let Some((link, region)) = link.zip(self.region) {
                    link.deregister(self.start, region);
                }
            });
        }
    }
}

/// Zeroed, registered memory of the library's, aligned to a page, which node mates read in place. Drop it only when no
/// call uses it.
pub struct Allocation {
    /// First, so that it ends before the memory does.
    _registration: Registration,
    pages: Pages,
}

struct Pages(*mut u8, Arc<Runtime>);

impl Allocation {
    /// Allocates.
    pub fn new(runtime: &Arc<Runtime>, bytes: usize) -> Result<Self> {
        let refusal = |cause| Error::new(ErrorKind::System, format_args!("there is no memory for a buffer: {cause}"));
        let start = runtime.try_with(|engine| engine.lanes().allocate(bytes).map_err(refusal))?;
        let pages = Pages(start, runtime.clone());
        // SAFETY: the pages outlive the registration.
        Ok(Self { _registration: unsafe { Registration::new(runtime, start, bytes) }?, pages })
    }

    /// The first byte.
    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.pages.0
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if self.1.is_usable() {
            self.1.with(|engine| engine.lanes().deallocate(self.0));
        }
    }
}
