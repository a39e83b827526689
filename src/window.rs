//! Windows: one-sided access to other ranks' memory.

use crate::{AnyBitPattern, Error, Result, Strides, Team};
use allhands_engine::window::{self, Atomic, Gaps, Pending};
use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;

/// Memory that every rank of a team can read and write without the owner's taking part. Each rank owns one *part*.
///
/// Offsets and lengths count elements. A range outside the target's part is an [`ErrorKind::Argument`] error, which
/// changes nothing. A mismatch or a timeout poisons the window, but not the team that made it. When a rank is lost,
/// only what involves that rank fails.
///
/// Towards one rank, a signal, a get and an atomic each follow all the puts that this rank started before them. Two
/// puts to one place need a [flush](Window::flush) between them. A get that races with a put yields a mix of old and
/// new bytes. A rank reads and writes its own part as it does any other's.
///
/// Dropping a window flushes it. Its memory is freed in the background, once every rank has dropped it.
///
/// ```
/// # let world = allhands::init()?;
/// let (rank, size) = (world.rank(), world.size());
/// let window = world.window::<f64>(2)?;
/// window.put_signal((rank + 1) % size, 0, &[1.5, 2.5])?;
/// window.wait_signal((rank + size - 1) % size)?;
/// let mut arrived = [0.0; 2];
/// window.get(rank, 0, &mut arrived)?;
/// assert_eq!(arrived, [1.5, 2.5]);
/// window.free()?;
/// # Ok::<(), allhands::Error>(())
/// ```
///
/// [`ErrorKind::Argument`]: crate::ErrorKind::Argument
pub struct Window<T> {
    pub(crate) inner: window::Window,
    /// The strides of this handle's puts and gets, if it has any.
    gaps: Option<Gaps>,
    /// Keeps the window on its thread.
    element: PhantomData<*mut T>,
}

/// The size of an element of page-aligned memory.
pub(crate) const fn element_bytes<T>() -> usize {
    const { assert!(size_of::<T>() > 0 && align_of::<T>() <= 4096, "elements have a size, and align to 4 KiB at most") };
    size_of::<T>()
}

impl Team {
    /// Makes a window to which this rank gives `len` zeroed elements. Every rank calls this with the same type, and
    /// any length.
    pub fn window<T: AnyBitPattern>(&self, len: usize) -> Result<Window<T>> {
        let inner = window::Window::allocate(&self.inner, len, element_bytes::<T>())?;
        Ok(Window { inner, gaps: None, element: PhantomData })
    }
}

impl<T: AnyBitPattern> Window<T> {
    /// The length of a rank's part.
    pub fn len_of(&self, rank: usize) -> Result<usize> {
        Ok(self.inner.bytes(rank)? / size_of::<T>())
    }

    /// The part of this rank or of another on its node, for direct access while the window lives.
    ///
    /// Other ranks may write it at any time, so make a reference only while the program's own signals or barriers
    /// keep them away.
    pub fn direct(&self, rank: usize) -> Option<NonNull<[T]>> {
        let start = NonNull::new(self.inner.address(rank).ok()??.cast())?;
        Some(NonNull::slice_from_raw_parts(start, self.len_of(rank).ok()?))
    }

    /// Another handle on this window, whose puts and gets use only these elements of the caller's buffer.
    pub fn local_strides(&self, strides: &Strides<T>) -> Self {
        self.with_gaps(Gaps { local: Some(strides.0.clone()), ..self.gaps.clone().unwrap_or_default() })
    }

    /// Another handle on this window, whose puts and gets use only these elements of the part, from their offset on.
    /// The caller's buffer has as many elements as the strides pick, or has [strides](Window::local_strides) that do.
    ///
    /// ```
    /// use allhands::Strides;
    ///
    /// # let world = allhands::init()?;
    /// // Each part is a matrix with three rows of four. This writes the second column of one.
    /// let (window, column) = (world.window::<u32>(12)?, Strides::new(&[(3, 4)])?);
    /// window.remote_strides(&column).put(world.rank(), 1, &[7, 8, 9])?;
    /// let mut row = [0; 4];
    /// window.get(world.rank(), 4, &mut row)?;
    /// assert_eq!(row, [0, 8, 0, 0]);
    /// # Ok::<(), allhands::Error>(())
    /// ```
    pub fn remote_strides(&self, strides: &Strides<T>) -> Self {
        self.with_gaps(Gaps { remote: Some(strides.0.clone()), ..self.gaps.clone().unwrap_or_default() })
    }

    fn with_gaps(&self, gaps: Gaps) -> Self {
        Self { inner: self.inner.clone(), gaps: Some(gaps), element: PhantomData }
    }

    /// Writes `data` into a rank's part. It may still be on its way when this returns.
    #[inline]
    pub fn put(&self, rank: usize, offset: usize, data: &[T]) -> Result<()> {
        // SAFETY: the data is borrowed until the transfer has let go of it.
        self.finish(unsafe { self.begin_put(rank, offset, data, false) })
    }

    /// As [`Window::put`], and then sends the rank a signal. The data may be empty.
    #[inline]
    pub fn put_signal(&self, rank: usize, offset: usize, data: &[T]) -> Result<()> {
        // SAFETY: the data is borrowed until the transfer has let go of it.
        self.finish(unsafe { self.begin_put(rank, offset, data, true) })
    }

    /// Fills `into` from a rank's part.
    #[inline]
    pub fn get(&self, rank: usize, offset: usize, into: &mut [T]) -> Result<()> {
        // SAFETY: the room is borrowed until the transfer has let go of it.
        self.finish(unsafe { self.begin_get(rank, offset, into) })
    }

    /// Waits for the next signal from a rank, and takes it. All that the rank put here up to that signal is visible.
    #[inline]
    pub fn wait_signal(&self, from: usize) -> Result<()> {
        self.inner.wait_signal(Some(from)).map(drop)
    }

    /// Takes the next signal from a rank if it has come, and says whether it had.
    pub fn test_signal(&self, from: usize) -> Result<bool> {
        Ok(self.inner.test_signal(Some(from))?.is_some())
    }

    /// Waits for a signal from any rank, takes it, and returns that rank. Ranks that have all signalled take turns.
    pub fn wait_any_signal(&self) -> Result<usize> {
        self.inner.wait_signal(None)
    }

    /// Takes a signal from any rank if one has come, and returns that rank.
    pub fn test_any_signal(&self) -> Result<Option<usize>> {
        self.inner.test_signal(None)
    }

    /// Waits until all that this rank has started towards `rank` is over, and visible there.
    pub fn flush(&self, rank: usize) -> Result<()> {
        self.inner.flush(Some(rank))
    }

    /// Flushes towards every rank. After this and a barrier, every rank sees every put.
    pub fn flush_all(&self) -> Result<()> {
        self.inner.flush(None)
    }

    /// Flushes, waits until every rank has freed or dropped the window, and frees its memory.
    pub fn free(self) -> Result<()> {
        self.inner.free()
    }

    /// # Safety
    /// The data stays valid and unchanged while the transfer is pending.
    #[inline]
    pub(crate) unsafe fn begin_put(
        &self,
        rank: usize,
        offset: usize,
        data: &[T],
        signal: bool,
    ) -> Result<Option<Pending>> {
        let bytes = self.bytes_used("put", data.len())?;
        // SAFETY: the caller's promise, and the slice holds all that its strides pick.
        unsafe { self.inner.put(rank, Self::in_bytes(offset), data.as_ptr().cast(), bytes, self.gaps.as_ref(), signal) }
    }

    /// # Safety
    /// The room stays valid and untouched while the transfer is pending.
    #[inline]
    pub(crate) unsafe fn begin_get(&self, rank: usize, offset: usize, into: &mut [T]) -> Result<Option<Pending>> {
        let bytes = self.bytes_used("get", into.len())?;
        // SAFETY: the caller's promise, the slice holds all that its strides pick, and any bits are a `T`.
        unsafe { self.inner.get(rank, Self::in_bytes(offset), into.as_mut_ptr().cast(), bytes, self.gaps.as_ref()) }
    }

    /// The bytes that a transfer moves to or from a buffer of `length` elements.
    #[inline]
    fn bytes_used(&self, verb: &str, length: usize) -> Result<usize> {
        match self.gaps.as_ref().and_then(|gaps| gaps.local.as_ref()) {
            None => Ok(length * size_of::<T>()),
            Some(strides) if strides.span() <= length => Ok(strides.count() * size_of::<T>()),
            Some(strides) => Err(Error::argument(format_args!(
                "{verb}: the buffer has {length} elements, but its strides span {}",
                strides.span()
            ))),
        }
    }

    /// Saturates to an offset that no part has.
    #[inline]
    fn in_bytes(offset: usize) -> usize {
        offset.saturating_mul(size_of::<T>())
    }

    #[inline]
    fn finish(&self, started: Result<Option<Pending>>) -> Result<()> {
        started?.map_or(Ok(()), |pending| self.inner.wait(pending))
    }
}

/// These are atomic against each other, from any rank, but not against puts, gets or direct access. Each returns the
/// word's old value.
///
/// ```
/// # let world = allhands::init()?;
/// let tasks = world.window::<u64>(1)?;
/// let mine = tasks.fetch_add(0, 0, 1)?;
/// assert!(mine < world.size() as u64);
/// # Ok::<(), allhands::Error>(())
/// ```
impl Window<u64> {
    /// Adds to a word, wrapping.
    pub fn fetch_add(&self, rank: usize, offset: usize, value: u64) -> Result<u64> {
        self.atomic(rank, offset, Atomic::Add(value))
    }

    /// Replaces a word.
    pub fn swap(&self, rank: usize, offset: usize, value: u64) -> Result<u64> {
        self.atomic(rank, offset, Atomic::Swap(value))
    }

    /// Replaces a word with `new` if it holds `expected`.
    pub fn compare_swap(&self, rank: usize, offset: usize, expected: u64, new: u64) -> Result<u64> {
        self.atomic(rank, offset, Atomic::CompareSwap { expected, new })
    }

    #[inline]
    fn atomic(&self, rank: usize, offset: usize, atomic: Atomic) -> Result<u64> {
        let mut old = 0;
        // SAFETY: `old` is not touched until the transfer has let go of it.
        self.finish(unsafe { self.inner.atomic(rank, Self::in_bytes(offset), atomic, &raw mut old) })?;
        Ok(old)
    }
}

impl<T> fmt::Debug for Window<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members = self.inner.team().members();
        formatter.debug_struct("Window").field("rank", &members.rank).field("size", &members.size()).finish()
    }
}
