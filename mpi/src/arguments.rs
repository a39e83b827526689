//! A collective's arguments as the shim records them. `shim/core.h` declares the same structures.

use crate::host::{Class, Handle};
pub(crate) use crate::operation::Form;
use crate::operation::Operation;
use crate::report::Refusal;
use allhands_coll::shape::Collective;
use allhands_engine::Error;
use std::ffi::{c_int, c_void};

/// The numbers below this are those of [`Collective`]. The neighbourhood collectives follow it, in their order.
const ALLTOALLW: usize = 16;
const NEIGHBOR_ALLTOALLW: usize = 21;
/// How many numbers `enum collective` has in the shim.
pub(crate) const NUMBERS: usize = NEIGHBOR_ALLTOALLW + 1;

/// What the engine runs for a number.
#[inline(always)]
pub(crate) fn collective(number: usize) -> Collective {
    match number {
        ..ALLTOALLW => Collective::ALL[number],
        ALLTOALLW => Collective::Alltoallv,
        NEIGHBOR_ALLTOALLW => Collective::NeighborAlltoallv,
        _ => Collective::NEIGHBOURHOOD[number - ALLTOALLW - 1],
    }
}

/// Whether each block has a datatype of its own, and displacements are in bytes.
#[inline(always)]
pub(crate) fn is_alltoallw(number: usize) -> bool {
    matches!(number, ALLTOALLW | NEIGHBOR_ALLTOALLW)
}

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
    pub(crate) collective: u8,
    /// Whether the arrays hold 64-bit numbers.
    pub(crate) is_large: bool,
    /// Whether the arrays of datatypes hold Fortran's handles.
    pub(crate) is_fortran: bool,
}

/// Which of MPI's calls the program made.
#[derive(Clone, Copy)]
pub(crate) struct Name {
    number: u8,
    form: Form,
    is_large: bool,
}

impl Name {
    /// Says in a failure which call it was. Where a host might have run the call, says how to leave it to the host.
    #[cold]
    pub(crate) fn explain(self, refusal: Refusal) -> Refusal {
        let Refusal::Fail(class, error) = refusal else { return refusal };
        let base = Operation::from_number(self.number).name();
        let (initial, rest) = if self.form == Form::NonBlocking { ("i", base) } else { base.split_at(1) };
        let init = if self.form == Form::Persistent { "_init" } else { "" };
        let large = if self.is_large { "_c" } else { "" };
        let mut message = format!("MPI_{}{rest}{init}{large}: {error}", initial.to_uppercase());
        if matches!(class, Class::NotSame | Class::Count | Class::Truncate | Class::Buffer | Class::Datatype) {
            message += &format!("\nallhands: if your MPI runs this call, ALLHANDS_PASS={base} leaves it to your MPI");
        }
        Refusal::Fail(class, Error::new(error.kind(), message))
    }
}

impl Arguments {
    /// Its `enum collective` in the shim.
    #[inline(always)]
    pub(crate) fn number(&self) -> usize {
        self.collective.into()
    }

    #[inline(always)]
    pub(crate) fn name(&self, form: Form) -> Name {
        Name { number: self.collective, form, is_large: self.is_large }
    }

    /// Reads an array of displacements. Those of `MPI_Neighbor_alltoallw` are addresses in every form.
    ///
    /// # Safety
    /// As for [`Arguments::entry`].
    #[inline(always)]
    pub(crate) unsafe fn displacement(&self, array: *const c_void, index: usize) -> isize {
        // SAFETY: the caller's promise.
        unsafe {
            if self.number() == NEIGHBOR_ALLTOALLW {
                *array.cast::<isize>().add(index)
            } else {
                self.entry(array, index) as isize
            }
        }
    }

    /// Reads an array of counts.
    ///
    /// # Safety
    /// `array` is one of this call's, and has the index.
    #[inline(always)]
    pub(crate) unsafe fn entry(&self, array: *const c_void, index: usize) -> i64 {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_large { *array.cast::<i64>().add(index) } else { (*array.cast::<c_int>().add(index)).into() }
        }
    }
}
