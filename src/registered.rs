//! Buffers that cross the network with no copy.

use crate::buffers::{inputs, outputs, sealed};
use crate::window::element_bytes;
use crate::{AnyBitPattern, Error, Result, Team};
use allhands_engine::window::{Allocation, Registration};
use std::fmt;
use std::ops::{Deref, DerefMut};

/// A buffer that the network reads and writes in place, where it would copy any other through bounce buffers.
///
/// It is a slice, and it or any range of it can be the input or output of any team's calls, or of any window's
/// transfers. No peer writes it outside those. On an RDMA network it is locked memory, and costly to make: make it once.
///
/// ```
/// # let world = allhands::init()?;
/// let mine = world.register(vec![1.0; 1 << 16])?;
/// let mut total = world.allocate::<f64>(1 << 16)?;
/// world.allreduce(&mine, &mut total, allhands::Op::Sum)?;
/// assert_eq!(total[0], world.size() as f64);
/// # Ok::<(), allhands::Error>(())
/// ```
pub struct Registered<T> {
    start: *mut T,
    len: usize,
    owner: Owner<T>,
}

inputs!(&Registered<T>, Registered<T>);
outputs!(&mut Registered<T>, Registered<T>);

enum Owner<T> {
    Library {
        _memory: Allocation,
    },
    /// In this order, so that the registration ends before the memory does.
    Program(Registration, Vec<T>),
}

impl Team {
    /// Allocates a registered buffer of `len` zeroed elements. No other rank takes part.
    pub fn allocate<T: AnyBitPattern>(&self, len: usize) -> Result<Registered<T>> {
        let bytes = len.checked_mul(element_bytes::<T>());
        let bytes = bytes.ok_or_else(|| Error::argument(format_args!("no buffer can have {len} elements")))?;
        let memory = Allocation::new(self.inner.runtime(), bytes)?;
        Ok(Registered { start: memory.start().cast(), len, owner: Owner::Library { _memory: memory } })
    }

    /// Registers a vector's elements where they are. No other rank takes part. A refusal hands the vector back.
    pub fn register<T: AnyBitPattern>(&self, mut elements: Vec<T>) -> Result<Registered<T>, Unregistered<T>> {
        let (bytes, len, start) = (size_of_val(&elements[..]), elements.len(), elements.as_mut_ptr());
        // SAFETY: the owner keeps the vector, which never grows, until the registration has ended.
        match unsafe { Registration::new(self.inner.runtime(), start.cast(), bytes) } {
            Ok(registration) => Ok(Registered { start, len, owner: Owner::Program(registration, elements) }),
            Err(error) => Err(Unregistered { error, elements }),
        }
    }
}

/// A vector that [`Team::register`] refused, for want of locked memory, say. `?` turns it into its [`Error`].
#[non_exhaustive]
pub struct Unregistered<T> {
    /// Why.
    pub error: Error,
    /// The vector, which calls can still use at the cost of a copy.
    pub elements: Vec<T>,
}

impl<T> From<Unregistered<T>> for Error {
    fn from(refusal: Unregistered<T>) -> Self {
        refusal.error
    }
}

impl<T> fmt::Debug for Unregistered<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, formatter)
    }
}

impl<T> fmt::Display for Unregistered<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, formatter)
    }
}

impl<T> std::error::Error for Unregistered<T> {}

impl<T: Copy> Registered<T> {
    /// Ends the registration, and returns the vector that was registered, or a copy of what the library allocated.
    pub fn into_vec(self) -> Vec<T> {
        match self.owner {
            Owner::Program(_registration, elements) => elements,
            Owner::Library { .. } => self.to_vec(),
        }
    }
}

impl<T> Deref for Registered<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the owner keeps the elements, which were given or zeroed.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl<T> DerefMut for Registered<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and they are reached only through `self`.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl<T: fmt::Debug> fmt::Debug for Registered<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(formatter)
    }
}
