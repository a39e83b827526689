//! Buffers with gaps: how one is described, and the loops that pack it.
//!
//! The bytes of a buffer in the order in which they are sent, with no gaps, are its *packed* bytes.

mod moves;
mod overlap;
mod run;
#[cfg(test)]
mod tests;

use std::ops::Range;

use run::Run;

/// Where the bytes of one element lie, as offsets from a base address. Element `i` lies `i` extents further on, without
/// end. A clone shares the description.
///
/// The constructors return `None` if a size or an offset would not fit an `isize`.
///
/// ```
/// use allhands_kernels::pack::Pattern;
///
/// // The columns of a matrix with two rows of three bytes.
/// let column = Pattern::bytes(1).repeat(2, 3).unwrap().with_extent(1);
/// let mut packed = [0; 6];
/// unsafe { column.pack(b"abcdef".as_ptr(), 0, packed.as_mut_ptr(), 6) };
/// assert_eq!(&packed, b"adbecf");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    element: Run,
    extent: isize,
    /// The offsets that the first element touches.
    span: Range<isize>,
    /// All the elements as one run, whose count means nothing.
    endless: Run,
}

impl Pattern {
    /// An element of `bytes` adjacent bytes, whose extent is its size.
    ///
    /// # Panics
    /// If `bytes` does not fit an `isize`.
    pub fn bytes(bytes: usize) -> Self {
        let extent = isize::try_from(bytes).expect("no object is larger than isize::MAX");
        Self::new(Run::adjacent(0, bytes), 0..extent, extent)
    }

    /// An element that is `count` of this one, each `stride` bytes after the last. Its extent is `count` strides.
    pub fn repeat(&self, count: usize, stride: isize) -> Option<Self> {
        let extent = isize::try_from(count).ok()?.checked_mul(stride)?;
        if isize::try_from(self.size().checked_mul(count)?).ok()? == 0 {
            return Some(Self::bytes(0).with_extent(extent));
        }
        Some(Self::new(self.element.repeat(count, stride), spread(&self.span, count, stride)?, extent))
    }

    /// An element that is one element of each part in turn, each at its offset.
    pub fn join(parts: impl IntoIterator<Item = (isize, Self)>, extent: isize) -> Option<Self> {
        let (mut runs, mut size, mut span) = (Vec::new(), 0isize, None::<Range<isize>>);
        for (offset, part) in parts.into_iter().filter(|(_, part)| part.size() > 0) {
            size = size.checked_add_unsigned(part.size())?;
            let (start, end) = (part.span.start.checked_add(offset)?, part.span.end.checked_add(offset)?);
            let whole = span.map_or(start..end, |span| span.start.min(start)..span.end.max(end));
            whole.end.checked_sub(whole.start)?;
            span = Some(whole);
            part.element.append_to(&mut runs, offset);
        }
        Some(Self::new(Run::of(runs), span.unwrap_or(0..0), extent))
    }

    /// The same element, with the next one `extent` bytes after it.
    pub fn with_extent(self, extent: isize) -> Self {
        Self::new(self.element, self.span, extent)
    }

    fn new(element: Run, span: Range<isize>, extent: isize) -> Self {
        Self { endless: element.endless(extent), element, extent, span }
    }

    /// The packed bytes of one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.element.size()
    }

    /// The distance from one element to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        self.extent
    }

    /// Whether packing changes nothing: for any number of elements, packed byte `i` is at offset `i`.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.adjacent(usize::MAX) == Some(0)
    }

    /// The offset of the first `bytes` packed bytes, if they lie within one run of adjacent bytes, as the first always does.
    #[inline]
    pub fn adjacent(&self, bytes: usize) -> Option<isize> {
        let mut first = &self.endless;
        let is_endless = first.parts.is_none() && first.stride == first.bytes as isize;
        while let Some(parts) = &first.parts {
            first = &parts[0];
        }
        (is_endless || bytes <= first.bytes).then_some(self.endless.offset)
    }

    /// The offset of a packed byte, and how many bytes from it on are known to be adjacent: one or more.
    ///
    /// # Panics
    /// If the element is empty.
    pub fn run_at(&self, packed_offset: usize) -> (isize, usize) {
        self.endless.locate(packed_offset)
    }

    /// From the lowest offset to past the highest of the elements that hold the first `bytes` packed bytes. `None` if
    /// that does not fit an `isize`.
    pub fn reach(&self, bytes: usize) -> Option<Range<isize>> {
        if bytes == 0 || self.size() == 0 {
            return Some(0..0);
        }
        spread(&self.span, bytes.div_ceil(self.size()), self.extent)
    }

    /// Whether the first `elements` elements are known to hold no byte twice, which makes them fit to receive into.
    ///
    /// It holds for any section or transpose of an array, and for fields that do not interleave. The time that it takes
    /// depends on the description, not on the counts.
    pub fn is_surely_apart(&self, elements: usize) -> bool {
        self.repeat(elements, self.extent).is_some_and(|all| overlap::span_if_apart(&all.element).is_some())
    }

    /// Copies the packed bytes `packed_offset..packed_offset + bytes` of the buffer at `base` to `into`.
    ///
    /// # Safety
    /// Those bytes of the buffer are readable; its gaps need not be, and `base` itself may be null. `into` is writable
    /// for `bytes` bytes, which are none of them. If the element is empty, `bytes` is zero.
    #[inline]
    pub unsafe fn pack(&self, base: *const u8, packed_offset: usize, into: *mut u8, bytes: usize) {
        // SAFETY: the contract is the same, and packing only reads the buffer.
        unsafe { moves::pack(&self.endless, base.cast_mut(), packed_offset, into, bytes) }
    }

    /// Copies `from` to the packed bytes `packed_offset..packed_offset + bytes` of the buffer at `base`.
    ///
    /// # Safety
    /// As for [`pack`](Self::pack), with the buffer writable and `from` readable.
    #[inline]
    pub unsafe fn unpack(&self, from: *const u8, base: *mut u8, packed_offset: usize, bytes: usize) {
        // SAFETY: the contract is the same, and unpacking only reads the packed bytes.
        unsafe { moves::range::<false>(&self.endless, base, packed_offset, from.cast_mut(), bytes) }
    }
}

/// What `count` copies of `span` cover, `stride` apart. There is at least one.
fn spread(span: &Range<isize>, count: usize, stride: isize) -> Option<Range<isize>> {
    let last = isize::try_from(count - 1).ok()?.checked_mul(stride)?;
    let (start, end) = (span.start.checked_add(last.min(0))?, span.end.checked_add(last.max(0))?);
    end.checked_sub(start).map(|_| start..end)
}
