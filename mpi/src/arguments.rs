//! A collective's arguments as the shim records them. `shim/core.h` declares the same structures.

use crate::host::Handle;
use allhands_coll::shape::Collective;
use std::ffi::{c_int, c_void};

/// The numbers below this are those of [`Collective`].
const ALLTOALLW: u8 = 16;

/// The arguments that describe one buffer. A reduction's count and type are with the receive buffer.
#[repr(C)]
pub(crate) struct Buffer {
    pub(crate) address: *mut u8,
    pub(crate) count: i64,
    pub(crate) counts: *const c_void,
    pub(crate) displacements: *const c_void,
    pub(crate) datatype: Handle,
    pub(crate) datatypes: *const c_void,
}

/// One call, in any form and from any language.
#[repr(C)]
pub(crate) struct Arguments {
    pub(crate) send: Buffer,
    pub(crate) receive: Buffer,
    pub(crate) operator: Handle,
    pub(crate) communicator: Handle,
    pub(crate) root: c_int,
    collective: u8,
    /// Whether the arrays hold 64-bit numbers.
    is_large: bool,
    /// Whether the arrays of datatypes hold Fortran's handles.
    pub(crate) is_fortran: bool,
}

impl Arguments {
    /// The collective, unless it is a neighbourhood one.
    #[inline(always)]
    pub(crate) fn collective(&self) -> Option<Collective> {
        Collective::ALL
            .get(usize::from(self.collective))
            .copied()
            .or(self.is_alltoallw().then_some(Collective::Alltoallv))
    }

    /// Whether each block has a datatype of its own, and displacements are in bytes.
    #[inline(always)]
    pub(crate) fn is_alltoallw(&self) -> bool {
        self.collective == ALLTOALLW
    }

    /// Reads an array of counts or displacements.
    ///
    /// # Safety
    /// `array` is one of this call's, and has the index.
    #[inline(always)]
    pub(crate) unsafe fn number(&self, array: *const c_void, index: usize) -> i64 {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_large { *array.cast::<i64>().add(index) } else { (*array.cast::<c_int>().add(index)).into() }
        }
    }
}
