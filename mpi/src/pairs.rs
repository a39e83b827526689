//! The predefined pairs of a value and an `int` that have padding, such as `MPI_DOUBLE_INT`.
//!
//! The kernels of `MPI_MINLOC` and `MPI_MAXLOC` work on whole structures. But the padding is no part of the datatype,
//! and a program may keep other data there. So the result goes to a stage, from which only its fields are copied.

use crate::datatype::{Layout, pair_fields};
use allhands_engine::call::{Call, Memory};
use std::ffi::c_int;
use std::mem::MaybeUninit;

/// The most pairs in a call on the short path.
pub(crate) const FEW: usize = 32;

/// Copies the values and the indices of `count` pairs.
///
/// # Safety
/// Both arrays have that many, and they are apart.
#[inline(always)]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, count: usize, &Layout { size, extent, .. }: &Layout) {
    let copy = |size: usize| {
        let ((value, index), mut start) = (pair_fields(size), 0);
        while start < count * extent as usize {
            // SAFETY: the caller's promise.
            unsafe {
                from.add(start).copy_to_nonoverlapping(to.add(start), value);
                from.add(start + index).copy_to_nonoverlapping(to.add(start + index), size_of::<c_int>());
            }
            start += extent as usize;
        }
    };
    // The compiler makes a loop of plain moves for each size that it knows.
    match size {
        12 => copy(12),
        6 => copy(6),
        _ => copy(size),
    }
}

/// Makes a blocking call by `run`, with its output staged on the stack.
///
/// # Safety
/// The call's output is at most [`FEW`] pairs of `layout`, for which the engine has a kernel.
#[inline(never)]
pub(crate) unsafe fn run_staged(
    call: &mut Call,
    layout: &Layout,
    run: impl FnOnce(&Call) -> allhands_engine::Result<()>,
) -> allhands_engine::Result<()> {
    let mut room = MaybeUninit::<[u128; FEW]>::uninit();
    let (output, stage) = (call.output.start, room.as_mut_ptr().cast::<u8>());
    call.output = Memory::unbounded(stage);
    // SAFETY: the caller's promise, and no such pair is larger than a `u128`.
    unsafe {
        if call.in_place {
            copy(output, stage, call.count, layout);
        }
        run(call).inspect(|()| copy(stage, output, call.count, layout))
    }
}
