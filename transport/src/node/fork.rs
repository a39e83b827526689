//! What a fork does to a rank.
//!
//! A child shares its parent's lanes, and must leave them alone. It would also share the buffers that the library has
//! allocated for the program, which expects them to be as private as any other memory. So each is copied before a fork,
//! and in the child the copy takes its place. `system` and `posix_spawn` run no fork handlers, and so copy nothing.
//!
//! A child also lets go of the socket that shows other nodes that its parent exists.

use rustix::mm::{MapFlags, MremapFlags, ProtFlags, mmap_anonymous, mremap_fixed, munmap};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// What a child must not share with its parent.
struct Private {
    /// The length of each buffer, by its address.
    buffers: BTreeMap<usize, usize>,
    descriptors: BTreeSet<RawFd>,
}

/// What a thread holds while it forks: the lock, and the copy of each buffer for which there was memory.
type Forking = (MutexGuard<'static, Private>, Vec<Option<*mut c_void>>);

static FORKS: AtomicUsize = AtomicUsize::new(0);
static PRIVATE: Mutex<Private> = Mutex::new(Private { buffers: BTreeMap::new(), descriptors: BTreeSet::new() });

thread_local! {
    static FORKING: RefCell<Option<Forking>> = const { RefCell::new(None) };
}

/// A number that changes in a forked child. Asking for the pid would cost a system call.
#[inline]
pub fn generation() -> usize {
    static REGISTER: Once = Once::new();
    // SAFETY: the handlers are plain functions of this library.
    REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) });
    FORKS.load(Relaxed)
}

/// Keeps a shared mapping private to this process's side of every fork, until this is dropped.
#[derive(Debug)]
pub(crate) struct Unshared(usize);

impl Unshared {
    /// # Safety
    /// The range is a whole mapping, and outlives the result.
    pub(crate) unsafe fn new(start: *mut u8, bytes: usize) -> Self {
        generation();
        private().buffers.insert(start.expose_provenance(), bytes);
        Self(start.addr())
    }
}

impl Drop for Unshared {
    fn drop(&mut self) {
        private().buffers.remove(&self.0);
    }
}

/// A descriptor that is closed in every forked child.
#[derive(Debug)]
pub(crate) struct Uninherited {
    descriptor: Option<OwnedFd>,
    generation: usize,
}

impl Uninherited {
    pub(crate) fn new(descriptor: OwnedFd) -> Self {
        let generation = generation();
        private().descriptors.insert(descriptor.as_raw_fd());
        Self { descriptor: Some(descriptor), generation }
    }
}

impl Drop for Uninherited {
    fn drop(&mut self) {
        let (mut private, descriptor) = (private(), self.descriptor.take().expect("it is dropped once"));
        if generation() == self.generation {
            private.descriptors.remove(&descriptor.as_raw_fd());
        } else {
            // In a child the number may by now name another file.
            std::mem::forget(descriptor);
        }
    }
}

fn private() -> MutexGuard<'static, Private> {
    PRIVATE.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before() {
    let private = private();
    // SAFETY: the buffer is mapped while it is listed, and the copy is new and as long.
    let copy = |(&start, &bytes): (&usize, &usize)| unsafe {
        let copy =
            mmap_anonymous(std::ptr::null_mut(), bytes, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE).ok()?;
        copy.copy_from_nonoverlapping(start as *const c_void, bytes);
        Some(copy)
    };
    let copies = private.buffers.iter().map(copy).collect();
    _ = FORKING.try_with(|forking| forking.replace(Some((private, copies))));
}

extern "C" fn in_parent() {
    let Ok(Some((private, copies))) = FORKING.try_with(RefCell::take) else { return };
    for (&bytes, copy) in private.buffers.values().zip(copies) {
        // SAFETY: nothing else knows the copy.
        _ = copy.map(|copy| unsafe { munmap(copy, bytes) });
    }
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    let Ok(Some((mut private, copies))) = FORKING.try_with(RefCell::take) else { return };
    for descriptor in std::mem::take(&mut private.descriptors) {
        // SAFETY: it is open while it is listed, and its owner forgets it in a child.
        unsafe { rustix::io::close(descriptor) };
    }
    for ((start, bytes), copy) in std::mem::take(&mut private.buffers).into_iter().zip(copies) {
        // SAFETY: the copy replaces the buffer, and has its contents. Without one the buffer goes, so that touching it
        // ends the child instead of changing the parent's data.
        unsafe {
            if copy.is_none_or(|copy| {
                mremap_fixed(copy, bytes, bytes, MremapFlags::MAYMOVE, start as *mut c_void).is_err()
            }) {
                _ = munmap(start as *mut c_void, bytes);
            }
        }
    }
}
