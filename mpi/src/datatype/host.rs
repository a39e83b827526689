//! What the host says about its datatypes. `shim/datatypes.h` documents each function.

use crate::host::Handle;
use std::ffi::{c_int, c_void};

/// Where the bytes of a datatype's element lie.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Layout {
    /// Its bytes, less the gaps. This alone is the same for all datatypes of one type signature.
    pub(crate) size: usize,
    /// The lower bound, from which the extent counts.
    pub(crate) lower: isize,
    pub(crate) extent: isize,
    /// The offset of its lowest byte.
    pub(crate) first: isize,
    /// The offset past its highest byte.
    pub(crate) end: isize,
}

impl Layout {
    /// # Safety
    /// The datatype is live or null.
    pub(crate) unsafe fn of(datatype: Handle) -> Option<Self> {
        let mut layout = Self::default();
        // SAFETY: the caller's promise.
        unsafe { host_layout(datatype, &mut layout) }.then_some(layout)
    }
}

/// What a predefined datatype holds, which decides the operators that MPI defines on it. The host says its width.
#[derive(Clone, Copy)]
#[repr(C)]
#[expect(dead_code, reason = "the shim makes them")]
pub(crate) enum Kind {
    Signed,
    Unsigned,
    /// A signed integer that is no truth value. MPI's addresses, offsets and counts are like Fortran's in this.
    FortranInteger,
    Bits,
    Logical,
    Real,
    Complex,
    SignedWithInt,
    RealWithInt,
    TwoReals,
    /// It is built on `long double`.
    LongReal,
}

/// The call that made a datatype.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
#[expect(dead_code, reason = "the shim makes them")]
pub(super) enum Constructor {
    Predefined,
    /// A duplicate, or the same bytes with another extent.
    Alias,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Unknown,
}

/// A datatype's constructor, and how many arguments that had.
#[repr(C)]
pub(super) struct Envelope {
    pub(super) constructor: Constructor,
    pub(super) numbers: usize,
    pub(super) datatypes: usize,
}

/// A handle of the layer's own, which keeps a datatype alive whatever the program frees.
#[repr(transparent)]
pub(crate) struct Held(pub(crate) Handle);

impl Held {
    /// # Safety
    /// The datatype is live.
    pub(crate) unsafe fn new(datatype: Handle) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { host_hold(datatype) })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the handle came from `host_hold` or `host_contents`.
        unsafe { host_release(self.0) }
    }
}

unsafe extern "C" {
    fn host_layout(datatype: Handle, layout: &mut Layout) -> bool;
    pub(super) fn host_is_committed(datatype: Handle) -> bool;
    pub(super) fn host_envelope(datatype: Handle) -> Envelope;
    pub(super) fn host_contents(datatype: Handle, numbers: *mut isize, datatypes: *mut Handle) -> bool;
    pub(crate) fn host_datatype_at(datatypes: *const c_void, index: usize, is_fortran: bool) -> Handle;
    pub(super) fn host_watch_datatype(datatype: Handle);
    fn host_hold(datatype: Handle) -> Handle;
    fn host_release(datatype: Handle);
    pub(super) fn host_convert(typed: *mut u8, count: usize, datatype: Handle, packed: *mut u8, packs: bool) -> c_int;
}
