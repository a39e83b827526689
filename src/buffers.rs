//! What a call can read and write.

use allhands_engine::call;
use std::sync::Arc;

pub(crate) mod sealed {
    /// # Safety
    /// The elements live as long as `self` does. Unless it is inline, they stay where they are when it is moved.
    pub unsafe trait Read<T> {
        const IS_INLINE: bool = false;
        const IN_PLACE: bool = false;
        fn elements(&self) -> &[T];
    }

    /// # Safety
    /// As for [`Read`].
    pub unsafe trait Write<T> {
        const IS_INLINE: bool = false;
        fn elements_mut(&mut self) -> &mut [T];
    }
}

/// A call's input: a borrowed slice; an array, `Vec`, boxed slice or [`Registered`](crate::Registered) buffer, borrowed
/// or owned; an `Arc<[T]>`; [`InPlace`]; or `()` on a rank that has none.
pub trait Input<T>: sealed::Read<T> {}
impl<T, B: sealed::Read<T>> Input<T> for B {}

/// A call's output: a mutably borrowed slice; an array, `Vec`, boxed slice or [`Registered`](crate::Registered) buffer,
/// mutably borrowed or owned; or `()` on a rank that has none.
pub trait Output<T>: sealed::Write<T> {}
impl<T, B: sealed::Write<T>> Output<T> for B {}

/// Stands for the input when the output holds it too.
///
/// Where either would hold a block for each rank, the output does, with this rank's block in its own place. A
/// reduce-scatter leaves its result at the start. Of the rooted calls, only the root may work in place.
///
/// ```
/// # let world = allhands::init()?;
/// let mut values = [3, 4];
/// world.allreduce(allhands::InPlace, &mut values, allhands::Op::Max)?;
/// assert_eq!(values, [3, 4]);
/// # Ok::<(), allhands::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct InPlace;

macro_rules! inputs {
    ($($buffer:ty $(where $length:ident)?),*) => {$(
        // SAFETY: the elements are behind a pointer that the buffer borrows or owns.
        unsafe impl<T $(, const $length: usize)?> sealed::Read<T> for $buffer {
            #[inline(always)]
            fn elements(&self) -> &[T] {
                &self[..]
            }
        }
    )*};
}

macro_rules! outputs {
    ($($buffer:ty $(where $length:ident)?),*) => {$(
        // SAFETY: the elements are behind a pointer that the buffer borrows or owns.
        unsafe impl<T $(, const $length: usize)?> sealed::Write<T> for $buffer {
            #[inline(always)]
            fn elements_mut(&mut self) -> &mut [T] {
                &mut self[..]
            }
        }
    )*};
}

pub(crate) use {inputs, outputs};

inputs!(&[T], &[T; N] where N, &Vec<T>, Vec<T>, &Box<[T]>, Box<[T]>, Box<[T; N]> where N, Arc<[T]>, &Arc<[T]>);
outputs!(&mut [T], &mut [T; N] where N, &mut Vec<T>, Vec<T>, &mut Box<[T]>, Box<[T]>, Box<[T; N]> where N);

// SAFETY: it says that it is inline.
unsafe impl<T, const N: usize> sealed::Read<T> for [T; N] {
    const IS_INLINE: bool = true;

    #[inline(always)]
    fn elements(&self) -> &[T] {
        self
    }
}

// SAFETY: it says that it is inline.
unsafe impl<T, const N: usize> sealed::Write<T> for [T; N] {
    const IS_INLINE: bool = true;

    #[inline(always)]
    fn elements_mut(&mut self) -> &mut [T] {
        self
    }
}

// SAFETY: it has no elements.
unsafe impl<T> sealed::Read<T> for InPlace {
    const IN_PLACE: bool = true;

    fn elements(&self) -> &[T] {
        &[]
    }
}

// SAFETY: it has no elements.
unsafe impl<T> sealed::Read<T> for () {
    fn elements(&self) -> &[T] {
        &[]
    }
}

// SAFETY: it has no elements.
unsafe impl<T> sealed::Write<T> for () {
    fn elements_mut(&mut self) -> &mut [T] {
        &mut []
    }
}

/// Where each rank's block lies in a buffer, in elements. Plain counts convert to blocks that follow each other.
#[derive(Clone, Copy, Debug)]
pub struct Blocks<'a>(pub(crate) call::Blocks<'a>);

impl<'a> Blocks<'a> {
    /// Blocks that start at the given displacements, in any order. Those of an output must not overlap.
    pub fn displaced(counts: &'a [usize], displacements: &'a [usize]) -> Self {
        Self(call::Blocks::Each { counts, displacements: Some(displacements) })
    }
}

impl<'a, C: AsRef<[usize]> + ?Sized> From<&'a C> for Blocks<'a> {
    fn from(counts: &'a C) -> Self {
        Self(call::Blocks::Each { counts: counts.as_ref(), displacements: None })
    }
}
