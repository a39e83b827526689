//! The host's datatypes. Each is described once, at its first use, and forgotten when the host frees it.

mod flatten;
mod host;
mod kernels;

pub(crate) use flatten::pair_fields;
pub(crate) use host::{Held, Kind, Layout, host_datatype_at};

use crate::directory::Directory;
use crate::host::Handle;
use allhands_kernels::pack::Pattern;
use kernels::Kernels;
use std::sync::{Arc, Mutex, OnceLock};

/// What the layer knows of a datatype.
pub(crate) struct Datatype {
    pub(crate) handle: Handle,
    pub(crate) layout: Layout,
    /// Whether an array of it is its own packed form: it starts at its address, and is in order and without gaps.
    pub(crate) is_dense: bool,
    /// Without one, the host packs it.
    pub(crate) pattern: Option<Arc<Pattern>>,
    /// No fewer than the runs in its pattern.
    pub(crate) runs: usize,
    /// How many elements are sure to hold no byte twice. It is found when the datatype is first received into.
    apart: OnceLock<usize>,
    /// The predefined operators on it.
    pub(crate) kernels: Kernels,
}

/// Which way a copy goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    /// From the program's elements.
    Pack,
    /// To them.
    Unpack,
}

/// The host's code for why it could not pack or unpack.
pub(crate) struct PackError(std::ffi::c_int);

impl std::fmt::Display for PackError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "the host cannot pack a datatype: code {}", self.0)
    }
}

impl Datatype {
    unsafe fn new(handle: Handle) -> Option<Self> {
        // SAFETY: the caller's promise that the handle is live or null.
        let (layout, (pattern, runs)) = unsafe { (Layout::of(handle)?, flatten::flatten(handle)) };
        let is_dense = layout.size > 0 && pattern.as_ref().is_some_and(Pattern::is_dense);
        let (pattern, apart) = (pattern.map(Arc::new), OnceLock::new());
        Some(Self { handle, layout, is_dense, pattern, runs, apart, kernels: Kernels::default() })
    }

    /// The offset of an array's first `bytes` packed bytes, if they lie in order and without gaps.
    #[inline(always)]
    pub(crate) fn adjacent(&self, bytes: usize) -> Option<isize> {
        self.pattern.as_ref()?.adjacent(bytes)
    }

    /// Whether an array of `elements` is sure to hold no byte twice.
    #[inline(always)]
    pub(crate) fn is_apart(&self, elements: usize) -> bool {
        elements <= *self.apart.get_or_init(|| self.pattern.as_deref().map_or(0, |it| most_apart(it, &self.layout)))
    }

    /// Copies between `count` elements and their packed form. If the host must do that, it is given `handle`.
    ///
    /// # Safety
    /// Both are valid, and `handle` is a live datatype that equals this one.
    #[inline]
    pub(crate) unsafe fn convert(
        &self,
        handle: Handle,
        direction: Direction,
        (elements, count): (*mut u8, usize),
        packed: *mut u8,
    ) -> Result<(), PackError> {
        let bytes = count * self.layout.size;
        // SAFETY: the caller's promise.
        unsafe {
            match (&self.pattern, direction) {
                (Some(pattern), Direction::Pack) => pattern.pack(elements, 0, packed, bytes),
                (Some(pattern), Direction::Unpack) => pattern.unpack(packed, elements, 0, bytes),
                (None, _) => match host::host_convert(elements, count, handle, packed, direction == Direction::Pack) {
                    0 => {}
                    code => return Err(PackError(code)),
                },
            }
        }
        Ok(())
    }
}

/// The most elements that are sure to hold no byte twice. Those of a matrix's columns are as many as it has.
fn most_apart(pattern: &Pattern, layout: &Layout) -> usize {
    let span = layout.end.abs_diff(layout.first);
    if !pattern.is_surely_apart(1) {
        return 0;
    } else if layout.extent.unsigned_abs() >= span {
        return usize::MAX;
    } else if !pattern.is_surely_apart(2) {
        return 1;
    }
    let bits = (0..=span.ilog2()).rev().map(|bit| 1 << bit);
    bits.fold(0, |most, bit| if pattern.is_surely_apart(most | bit) { most | bit } else { most })
}

/// The datatypes that are predefined or have been used.
#[derive(Default)]
pub(crate) struct Datatypes {
    known: Directory<Arc<Datatype>>,
    /// Two threads may use a datatype for the first time at once.
    describing: Mutex<()>,
}

impl Datatypes {
    /// A datatype that has been described.
    #[inline(always)]
    pub(crate) fn get(&self, handle: Handle) -> Option<&Arc<Datatype>> {
        self.known.get(handle)
    }

    /// A datatype, unless it is null or not committed.
    ///
    /// # Safety
    /// It is live or null, and the result is not used after the program has freed it.
    #[inline(always)]
    pub(crate) unsafe fn describe(&self, handle: Handle) -> Option<&Arc<Datatype>> {
        // SAFETY: the caller's promise.
        self.get(handle).or_else(|| unsafe { self.describe_new(handle) })
    }

    #[cold]
    unsafe fn describe_new(&self, handle: Handle) -> Option<&Arc<Datatype>> {
        let _guard = self.describing.lock().expect("no holder panics");
        // SAFETY: the caller's promise.
        self.get(handle).or_else(|| unsafe {
            let datatype = host::host_is_committed(handle).then(|| Datatype::new(handle))??;
            host::host_watch_datatype(handle);
            Some(self.known.insert(handle, Arc::new(datatype)))
        })
    }

    /// Describes a predefined datatype that has operators.
    ///
    /// # Safety
    /// It is live, or null where the host lacks it.
    pub(crate) unsafe fn define(&self, handle: Handle, kind: Kind) {
        // SAFETY: the caller's promise.
        let datatype = unsafe { Datatype::new(handle) };
        // Some have two names.
        if let Some(datatype) = datatype.filter(|_| self.get(handle).is_none()) {
            self.known.insert(
                handle,
                Arc::new(Datatype { kernels: Kernels::new(handle, kind, datatype.layout), ..datatype }),
            );
        }
    }

    /// # Safety
    /// The host is freeing the datatype, so no call is being made with it.
    pub(crate) unsafe fn forget(&self, handle: Handle) {
        // SAFETY: the caller's promise. Calls that are still running have their own reference.
        unsafe { self.known.remove(handle) };
    }
}
