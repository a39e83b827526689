//! Checking what C hands over: pointers, arrays, constants and structures that carry their size.

use allhands_engine::{Error, Result};
use std::ffi::c_int;
use std::fmt::Display;
use std::mem::MaybeUninit;

/// All the addresses that Linux gives a process by default. A larger size is a negative or unset count.
pub(crate) const MAX_BUFFER_BYTES: usize = 1 << 47;
/// A structure that claims to be larger has not had its size set.
const MAX_STRUCTURE_BYTES: usize = 1024;

/// A place for a result.
pub(crate) type Out<'a, T> = Option<&'a mut T>;

#[inline(always)]
pub(crate) fn required<T>(name: &str, pointer: Option<T>) -> Result<T> {
    pointer.ok_or_else(|| null(name))
}

#[cold]
fn null(name: &str) -> Error {
    Error::argument(format_args!("`{name}` is null"))
}

/// The bytes of `count` elements, if a buffer can have so many.
#[inline(always)]
pub(crate) fn bytes(count: usize, element_bytes: usize) -> Result<usize> {
    let bytes = count.checked_mul(element_bytes).filter(|&bytes| bytes <= MAX_BUFFER_BYTES);
    bytes.ok_or_else(|| too_large(count, element_bytes))
}

#[cold]
fn too_large(count: usize, element_bytes: usize) -> Error {
    Error::argument(format_args!(
        "{count} elements of {element_bytes} bytes are more than memory can hold; is a count negative or unset?"
    ))
}

/// # Safety
/// Unless it is null, `start` points to `count` elements that stay as they are for `'a`.
#[inline]
pub(crate) unsafe fn array<'a, T>(name: &str, start: *const T, count: usize) -> Result<&'a [T]> {
    if bytes(count, size_of::<T>())? == 0 {
        Ok(&[])
    } else if start.is_null() {
        Err(null(name))
    } else if !start.is_aligned() {
        Err(Error::argument(format_args!("`{name}` is not aligned to {} bytes", align_of::<T>())))
    } else {
        // SAFETY: the caller's promise, and the checks above.
        Ok(unsafe { std::slice::from_raw_parts(start, count) })
    }
}

/// What a constant means, where the header numbers `meanings` from `first`.
#[inline(always)]
pub(crate) fn constant<T: Copy>(value: c_int, first: c_int, meanings: &[T], family: &str) -> Result<T> {
    meanings.get(value.wrapping_sub(first) as usize).copied().ok_or_else(|| unknown(value, family))
}

#[cold]
pub(crate) fn unknown(value: impl Display, family: &str) -> Error {
    Error::argument(format_args!("{value} is not {family}"))
}

/// A structure whose first member is its size.
///
/// # Safety
/// Any bits are one.
pub(crate) unsafe trait Growing {
    const NAME: &str;
    /// Its size in the first release.
    const FIRST_BYTES: usize;
}

/// Reads a structure. What an older header's lacks is zero, and a newer header's is accepted while its new members are.
///
/// # Safety
/// `start` is null, or points to as many bytes as its size says.
#[inline(always)]
pub(crate) unsafe fn sized<T: Growing>(start: *const T) -> Result<Option<T>> {
    if start.is_null() {
        return Ok(None);
    }
    // SAFETY: the caller's promise. No more is read than the size says.
    unsafe {
        let size = start.cast::<usize>().read_unaligned();
        Ok(Some(match size {
            _ if size == size_of::<T>() => start.read_unaligned(),
            _ if size == T::FIRST_BYTES => padded(start, T::FIRST_BYTES),
            _ => of_another_release(start, size)?,
        }))
    }
}

/// # Safety
/// `start` points to `bytes` bytes, which are no more than a `T` has.
#[inline(always)]
unsafe fn padded<T: Growing>(start: *const T, bytes: usize) -> T {
    let mut whole = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller's promise, and any bits are a `T`.
    unsafe {
        whole.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(start.cast(), bytes);
        whole.assume_init()
    }
}

/// # Safety
/// `start` points to `size` bytes, if a structure can have so many.
#[cold]
unsafe fn of_another_release<T: Growing>(start: *const T, size: usize) -> Result<T> {
    let (name, known) = (T::NAME, size.min(size_of::<T>()));
    if !(T::FIRST_BYTES..=MAX_STRUCTURE_BYTES).contains(&size) {
        return Err(Error::argument(format_args!("the options' size is {size}; set it to sizeof({name})")));
    }
    // SAFETY: the caller's promise.
    unsafe {
        match std::slice::from_raw_parts(start.cast::<u8>(), size)[known..].iter().all(|&byte| byte == 0) {
            true => Ok(padded(start, known)),
            false => Err(Error::argument(format_args!("the {name} set a member that needs a newer allhands"))),
        }
    }
}
