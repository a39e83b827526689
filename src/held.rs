//! Keeping buffers in place while the engine uses them.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

/// Buffers whose elements stay where they are when this is moved. It frees nothing: end it with [`Held::take`].
///
/// Neither variant lets the compiler assume that a borrowed output is not aliased.
pub(crate) enum Held<B> {
    /// The elements are behind pointers.
    Here(MaybeUninit<B>),
    /// Some are part of the buffers themselves, as an array's are.
    Boxed(NonNull<B>),
}

impl<B> Held<B> {
    /// `is_inline` is whether any of the buffers says so.
    #[inline(always)]
    pub(crate) fn new(buffers: B, is_inline: bool) -> Self {
        match is_inline {
            true => Self::Boxed(Box::leak(Box::new(buffers)).into()),
            false => Self::Here(MaybeUninit::new(buffers)),
        }
    }

    /// # Safety
    /// The engine is not using the buffers, and they have not been taken.
    #[inline(always)]
    pub(crate) unsafe fn get(&mut self) -> &mut B {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Here(buffers) => buffers.assume_init_mut(),
                Self::Boxed(buffers) => buffers.as_mut(),
            }
        }
    }

    /// # Safety
    /// As for [`Held::get`].
    #[inline(always)]
    pub(crate) unsafe fn take(&mut self) -> B {
        // SAFETY: the caller's promise, and the pointer came from a box.
        unsafe {
            match self {
                Self::Here(buffers) => buffers.assume_init_read(),
                Self::Boxed(buffers) => *Box::from_raw(buffers.as_ptr()),
            }
        }
    }
}
