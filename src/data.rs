//! The types that calls can move, and the checking of those that do not allow every pattern of bits.
//!
//! Ranks may disagree on a type, and a failed call leaves anything in its output. So the engine never writes a `bool`
//! where the program can see it: it writes a copy, which is checked first.

use crate::{Error, ErrorKind, Result};
use bytemuck::{CheckedBitPattern, Zeroable};
use std::any::{TypeId, type_name};

/// A type that calls can move: any [`AnyBitPattern`](trait@crate::AnyBitPattern) type, `bool` or `char`.
///
/// A `bool` or a `char` arrives in a copy of the output, and is checked there. If a peer sent bits that are not one,
/// the output stays as it was and this rank's call returns [`ErrorKind::Mismatch`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent as plain bytes",
    note = "give a struct of numbers `#[derive(Clone, Copy, allhands::AnyBitPattern)]`, or use the calls of the `serde` feature"
)]
pub trait Data: CheckedBitPattern + 'static {}
#[diagnostic::do_not_recommend]
impl<T: CheckedBitPattern + 'static> Data for T {}

/// Whether any bits are a `T`. The optimiser makes this a constant.
#[inline(always)]
pub(crate) fn is_plain<T: Data>() -> bool {
    TypeId::of::<T>() == TypeId::of::<T::Bits>()
}

pub(crate) fn bits_of<T: Data>(elements: &[T]) -> &[T::Bits] {
    // SAFETY: the trait promises that the two have one layout, and any bits are a `T::Bits`.
    unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), elements.len()) }
}

/// The elements that arrived as `bits`.
pub(crate) fn checked<T: Data>(bits: &[T::Bits]) -> Result<&[T]> {
    if !is_plain::<T>()
        && let Some(index) = bits.iter().position(|bits| !T::is_valid_bit_pattern(bits))
    {
        let name = type_name::<T>();
        let cause = format_args!("element {index} that arrived is not a {name}; give the same type on every rank");
        return Err(Error::new(ErrorKind::Mismatch, cause));
    }
    // SAFETY: the two have one layout, and every element is valid.
    Ok(unsafe { std::slice::from_raw_parts(bits.as_ptr().cast(), bits.len()) })
}

/// The same for a vector, which keeps its memory.
pub(crate) fn checked_vec<T: Data>(bits: Vec<T::Bits>) -> Result<Vec<T>> {
    checked::<T>(&bits)?;
    let mut bits = std::mem::ManuallyDrop::new(bits);
    // SAFETY: the two have one layout, and every element is valid.
    Ok(unsafe { Vec::from_raw_parts(bits.as_mut_ptr().cast(), bits.len(), bits.capacity()) })
}

/// Room for as many elements as a peer has announced, which may be too many.
pub(crate) fn room<B: Zeroable + Copy>(count: usize) -> Result<Vec<B>> {
    let mut room = Vec::new();
    room.try_reserve_exact(count).map_err(|_| {
        Error::new(ErrorKind::System, format_args!("there is no memory for {count} elements of {}", type_name::<B>()))
    })?;
    room.resize(count, B::zeroed());
    Ok(room)
}

/// The copy of an output that the engine writes in its place, if its type needs one.
#[derive(Default)]
pub(crate) struct Staging(Option<Box<dyn Stage>>);

trait Stage {
    unsafe fn refresh(&mut self);
    unsafe fn deliver(&self) -> Result<()>;
}

struct Staged<T: Data> {
    copy: Vec<T::Bits>,
    output: *mut T,
}

impl<T: Data> Stage for Staged<T> {
    unsafe fn refresh(&mut self) {
        // SAFETY: the caller vouches for the output, which is as long as its copy.
        unsafe { self.copy.as_mut_ptr().copy_from_nonoverlapping(self.output.cast(), self.copy.len()) }
    }

    unsafe fn deliver(&self) -> Result<()> {
        let elements = checked::<T>(&self.copy)?;
        // SAFETY: as above.
        unsafe { self.output.copy_from_nonoverlapping(elements.as_ptr(), elements.len()) };
        Ok(())
    }
}

impl Staging {
    /// Where the engine is to write `output`. The address holds for as long as both `self` and the output do.
    #[inline(always)]
    pub(crate) fn place<T: Data>(&mut self, output: &mut [T]) -> *mut u8 {
        if is_plain::<T>() {
            return output.as_mut_ptr().cast();
        }
        let mut copy = bits_of(output).to_vec();
        let start = copy.as_mut_ptr().cast();
        self.0 = Some(Box::new(Staged { copy, output: output.as_mut_ptr() }));
        start
    }

    /// Copies the output again, before another run.
    ///
    /// # Safety
    /// The output is still where it was, and the engine is not using the copy.
    #[inline(always)]
    pub(crate) unsafe fn refresh(&mut self) {
        // SAFETY: the caller's promise.
        self.0.iter_mut().for_each(|staged| unsafe { staged.refresh() });
    }

    /// Checks what has arrived, and moves it to the output.
    ///
    /// # Safety
    /// As for [`Staging::refresh`].
    #[inline(always)]
    pub(crate) unsafe fn deliver(&self) -> Result<()> {
        // SAFETY: the caller's promise.
        self.0.as_ref().map_or(Ok(()), |staged| unsafe { staged.deliver() })
    }
}
