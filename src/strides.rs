//! Buffers with gaps.

use crate::Result;
use allhands_engine::strides;
use std::fmt;
use std::marker::PhantomData;

/// Which elements of a buffer a call uses, and in what order: a column of a matrix, a face of a grid, or its tiles.
/// Make it once, and give it to [`Call::input_strides`](crate::Call::input_strides) or
/// [`Call::output_strides`](crate::Call::output_strides), or to a [window](crate::Window::remote_strides).
///
/// The call then behaves as if the buffer held only those elements, side by side: its counts and displacements count
/// them. It makes no copy of the buffer, and does not touch the other elements. Ranks may differ in their strides.
///
/// ```
/// use allhands::{Call, Strides};
///
/// # let world = allhands::init()?;
/// // Gathers every rank's second column, of a matrix with three rows of four.
/// let matrix: Vec<u32> = (0..12).collect();
/// let column = Strides::new(&[(3, 4)])?;
/// let mut columns = vec![0; 3 * world.size()];
/// world.run(Call::allgather(&matrix[1..], &mut columns).input_strides(&column))?;
/// assert_eq!(columns[..3], [1, 5, 9]);
/// # Ok::<(), allhands::Error>(())
/// ```
#[derive(Clone)]
pub struct Strides<T>(pub(crate) strides::Strides, PhantomData<fn(T) -> T>);

impl<T> Strides<T> {
    /// Takes a count and a stride for each axis, in elements. The first element is the buffer's first, and the last
    /// axis varies fastest, as in nested loops.
    ///
    /// The axes may come in any order of stride, but must not overlap: each must step past all that those with smaller
    /// strides span. Any section or transpose of an array does.
    pub fn new(axes: &[(usize, usize)]) -> Result<Self> {
        strides::Strides::new(size_of::<T>(), axes).map(|strides| Self(strides, PhantomData))
    }
}

impl<T> fmt::Debug for Strides<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Strides").field("count", &self.0.count()).field("span", &self.0.span()).finish()
    }
}
