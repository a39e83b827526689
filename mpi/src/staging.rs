//! Copies of buffers that the engine cannot use where they lie.
//!
//! Ranks may describe the same bytes by different datatypes, so a gap in one rank's type must not send the call to the
//! host. That rank packs its data into a *stage*, and the others never know.

use crate::datatype::{Datatype, Direction, Held};
use crate::host::{Class, Handle};
use crate::pairs;
use crate::report::{Refusal, Result};
use smallvec::SmallVec;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// Memory on the stack, which spares a short call the heap.
pub(crate) struct Room(MaybeUninit<[u128; 4096 / ALIGNMENT]>);

impl Room {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(MaybeUninit::uninit())
    }
}

/// The alignment of any element, as `malloc` gives it.
pub(crate) const ALIGNMENT: usize = align_of::<u128>();

/// Memory that is freed all at once. It comes from a [`Room`] while that lasts, and then from the heap.
#[derive(Default)]
pub(crate) struct Arena {
    next: *mut u8,
    left: usize,
    heap: Vec<Vec<u128>>,
}

impl Arena {
    /// # Safety
    /// The room outlives the arena, and has no other use.
    #[inline(always)]
    pub(crate) unsafe fn within(room: &mut Room) -> Self {
        Self { next: room.0.as_mut_ptr().cast(), left: size_of::<Room>(), heap: Vec::new() }
    }

    #[inline(always)]
    pub(crate) fn allocate(&mut self, bytes: usize) -> Option<*mut u8> {
        if bytes > self.left {
            return self.allocate_on_heap(bytes);
        }
        let (start, bytes) = (self.next, bytes.next_multiple_of(ALIGNMENT));
        (self.next, self.left) = (start.wrapping_add(bytes), self.left - bytes);
        Some(start)
    }

    #[inline(never)]
    fn allocate_on_heap(&mut self, bytes: usize) -> Option<*mut u8> {
        let mut memory = Vec::<u128>::new();
        memory.try_reserve_exact(bytes.div_ceil(ALIGNMENT)).ok()?;
        let start = memory.as_mut_ptr().cast();
        self.heap.push(memory);
        Some(start)
    }
}

/// Whether a call reads some elements, and whether it writes them.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub(crate) reads: bool,
    pub(crate) writes: bool,
}

impl Access {
    pub(crate) const READ: Self = Self { reads: true, writes: false };
    pub(crate) const WRITE: Self = Self { reads: false, writes: true };
}

/// Some elements of the program's, and their place in a stage.
pub(crate) struct Staged {
    pub(crate) elements: *mut u8,
    pub(crate) count: usize,
    pub(crate) stage: *mut u8,
    pub(crate) access: Access,
    /// Whether they are [`pairs`] that keep their padding in the stage. Others are packed.
    pub(crate) is_padded: bool,
}

impl Staged {
    #[inline(always)]
    unsafe fn copy(&self, datatype: &Datatype, handle: Handle, direction: Direction) -> Result<()> {
        if !self.is_padded {
            // SAFETY: the caller's promise that the program's elements and their place in the stage are valid.
            let outcome = unsafe { datatype.convert(handle, direction, (self.elements, self.count), self.stage) };
            return outcome.map_err(|cause| Refusal::fail(Class::Datatype, cause));
        }
        let (from, to) =
            if direction == Direction::Pack { (self.elements, self.stage) } else { (self.stage, self.elements) };
        // SAFETY: the same.
        unsafe { pairs::copy(from, to, self.count, &datatype.layout) };
        Ok(())
    }
}

/// What a call needs besides the program's buffers. Most need nothing.
pub(crate) struct Staging {
    pub(crate) arena: Arena,
    /// Each with its datatype, and a handle by which the host knows that.
    staged: SmallVec<[(Staged, *const Datatype, Handle); 2]>,
    /// The datatypes of a call that does not block, which the program may free before it is over.
    kept: Option<Vec<(Arc<Datatype>, Option<Held>)>>,
}

impl Staging {
    /// For a call that blocks.
    ///
    /// # Safety
    /// As for [`Arena::within`].
    #[inline(always)]
    pub(crate) unsafe fn within(room: &mut Room) -> Self {
        // SAFETY: the caller's promise.
        Self { arena: unsafe { Arena::within(room) }, staged: SmallVec::new(), kept: None }
    }

    /// For a call that does not.
    pub(crate) fn lasting() -> Self {
        Self { arena: Arena::default(), staged: SmallVec::new(), kept: Some(Vec::new()) }
    }

    /// What a request must keep of it.
    pub(crate) fn boxed(self) -> Option<Box<Self>> {
        (!self.staged.is_empty() || !self.arena.heap.is_empty()).then(|| Box::new(self))
    }

    /// Forgets what has been added.
    pub(crate) fn clear(&mut self) {
        self.staged.clear();
        self.arena.heap.clear();
    }

    /// Adds elements to be copied. Where those of two additions overlap, the later one's are written last.
    ///
    /// # Safety
    /// The datatype is live, and if the call blocks it stays so.
    #[inline(always)]
    pub(crate) unsafe fn add(&mut self, staged: Staged, datatype: &Arc<Datatype>) {
        // Pairs are predefined, and so never freed.
        let kept = self.kept.as_mut().filter(|_| !staged.is_padded);
        // SAFETY: the caller's promise.
        let handle = kept.map_or(datatype.handle, |kept| unsafe { keep(kept, datatype) });
        self.staged.push((staged, Arc::as_ptr(datatype), handle));
    }

    /// Copies in what the call reads.
    ///
    /// # Safety
    /// The program's buffers are valid, and the call is not running.
    #[inline]
    pub(crate) unsafe fn fill(&mut self) -> Result<()> {
        for (staged, datatype, handle) in self.staged.iter().filter(|it| it.0.access.reads) {
            // SAFETY: the caller's promise, and that of `add`.
            unsafe { staged.copy(&**datatype, *handle, Direction::Pack) }?;
        }
        Ok(())
    }

    /// Copies out what the call wrote.
    ///
    /// # Safety
    /// As for [`Staging::fill`].
    #[inline]
    pub(crate) unsafe fn drain(&mut self) -> Result<()> {
        for (staged, datatype, handle) in self.staged.iter().filter(|it| it.0.access.writes) {
            // SAFETY: the caller's promise, and that of `add`.
            unsafe { staged.copy(&**datatype, *handle, Direction::Unpack) }?;
        }
        Ok(())
    }
}

/// Keeps a live datatype's description. If the host must pack it, returns a handle that the program cannot free.
unsafe fn keep(kept: &mut Vec<(Arc<Datatype>, Option<Held>)>, datatype: &Arc<Datatype>) -> Handle {
    if kept.last().is_none_or(|(last, _)| !Arc::ptr_eq(last, datatype)) {
        // SAFETY: the caller's promise.
        kept.push((datatype.clone(), datatype.pattern.is_none().then(|| unsafe { Held::new(datatype.handle) })));
    }
    kept.last().and_then(|(_, held)| held.as_ref()).map_or(datatype.handle, |held| held.0)
}
