//! The strided buffers of the Rust and C interfaces: sections of an array, which become patterns.

use crate::{Error, Result};
use allhands_coll::shape::Collective;
use allhands_kernels::pack::Pattern;
use std::sync::Arc;

/// Which elements of an array a call uses, and in what order. No element is used twice.
#[derive(Clone, Debug)]
pub struct Strides {
    pattern: Arc<Pattern>,
    element_bytes: usize,
    count: usize,
    span: usize,
}

impl Strides {
    /// From a count and a stride, in elements, for each axis. The last axis varies fastest.
    pub fn new(element_bytes: usize, axes: &[(usize, usize)]) -> Result<Self> {
        if axes.iter().any(|&(count, _)| count == 0) {
            return Ok(Self { pattern: Arc::new(Pattern::bytes(0)), element_bytes, count: 0, span: 0 });
        }
        let too_large = || Error::argument("the strides span more than memory can hold; is one negative or unset?");
        let axes = axes.iter().copied().filter(|&(count, _)| count > 1);
        let (mut by_stride, mut span) = (axes.clone().collect::<Vec<_>>(), 1usize);
        by_stride.sort_unstable_by_key(|&(_, stride)| stride);
        for (count, stride) in by_stride {
            if stride < span {
                return Err(Error::argument(format_args!(
                    "an axis with a stride of {stride} overlaps: with the other axes, its stride must be at least {span}"
                )));
            }
            span = (count - 1).checked_mul(stride).and_then(|last| last.checked_add(span)).ok_or_else(too_large)?;
        }
        let repeat = |inner: Pattern, (count, stride): (usize, usize)| {
            inner.repeat(count, stride.checked_mul(element_bytes)?.try_into().ok()?)
        };
        let pattern = axes.clone().rev().try_fold(Pattern::bytes(element_bytes), repeat).ok_or_else(too_large)?;
        Ok(Self { pattern: Arc::new(pattern), element_bytes, count: axes.map(|(count, _)| count).product(), span })
    }

    /// How many elements it uses.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// How many elements an array needs to hold them.
    #[inline]
    pub fn span(&self) -> usize {
        self.span
    }

    /// The size of an element.
    #[inline]
    pub fn element_bytes(&self) -> usize {
        self.element_bytes
    }

    /// Where its bytes lie, unless there are no gaps.
    pub fn gaps(&self) -> Option<&Arc<Pattern>> {
        (self.pattern.adjacent(self.pattern.size()) != Some(0)).then_some(&self.pattern)
    }

    /// The pattern for a call's input or output, unless there are no gaps. It is an error if such a call takes no strides.
    pub fn pattern(
        &self,
        collective: Collective,
        is_input: bool,
        element_bytes: usize,
    ) -> Result<Option<&Arc<Pattern>>> {
        let refuse = |cause: std::fmt::Arguments| Err(Error::argument(format_args!("{collective}: {cause}")));
        if collective.reduces() || collective == Collective::Barrier {
            refuse(format_args!("only the collectives that move data without reducing it take strides"))
        } else if collective == Collective::Bcast && is_input {
            refuse(format_args!("its one buffer is the output, on the root too; give the strides as the output's"))
        } else if element_bytes != self.element_bytes {
            let made = self.element_bytes;
            refuse(format_args!("the strides were made for elements of {made} bytes, but the type has {element_bytes}"))
        } else {
            Ok(self.gaps())
        }
    }
}
