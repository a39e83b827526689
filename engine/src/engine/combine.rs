//! Evaluating a step's bracketing over operands that lie wherever they arrived.

use super::planner::MAX_ELEMENT_BYTES;
use crate::call::{Call, Reduction, UserOperator};
use crate::{Error, ErrorKind, Result};
use allhands_kernels::reduce::{Kernel, kernel};
use std::sync::Arc;

/// Partial results are kept in tiles of about this size, so that they stay in the first-level cache.
const TILE_BYTES: usize = 4096;

/// A cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// Aligned memory that grows when asked. Its contents do not survive that.
#[derive(Default)]
pub(super) struct Scratch(Vec<Line>);

impl Scratch {
    #[inline(always)]
    pub(super) fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
        if self.bytes() < bytes {
            self.grow(bytes)?;
        }
        Ok(self.start())
    }

    #[inline(always)]
    pub(super) fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<Line>()
    }

    #[cold]
    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.0 = Vec::new();
        (self.0.try_reserve_exact(bytes.div_ceil(size_of::<Line>())))
            .map_err(|_| Error::new(ErrorKind::System, format_args!("there is no memory for {bytes} bytes of scratch")))
    }
}

/// The most values that are on the stack at once while operands in postfix order are evaluated.
pub(super) fn depth<T>(operands: &[(T, u8)]) -> usize {
    let deepen = |(height, most): (usize, usize), &(_, merges): &(T, u8)| {
        (height + 1 - usize::from(merges), most.max(height + 1))
    };
    operands.iter().fold((0, 0), deepen).1
}

enum Function {
    None,
    Builtin(Kernel),
    User(Arc<dyn UserOperator>),
}

/// A call's operator.
pub(super) struct Combiner {
    function: Function,
    tile: usize,
}

impl Combiner {
    pub(super) fn new(call: &Call) -> Result<Self> {
        let element = call.element_bytes;
        let function = match call.reduction {
            _ if !call.shape.collective.reduces() => return Ok(Self { function: Function::None, tile: TILE_BYTES }),
            Reduction::None => return Err(Error::argument("a reduction needs an operator")),
            Reduction::Builtin(datatype, operator) => {
                assert_eq!(datatype.bytes(), element, "the element's size contradicts its type");
                let undefined = || Error::argument(format_args!("{operator} is not defined on {datatype}"));
                Function::Builtin(kernel(datatype, operator).ok_or_else(undefined)?)
            }
            Reduction::User(_) if !(1..=MAX_ELEMENT_BYTES).contains(&element) => {
                let cause = format!("an element has {element} bytes, but a reduction takes 1 to {MAX_ELEMENT_BYTES}");
                return Err(Error::argument(cause));
            }
            Reduction::User(operator) => Function::User(operator.clone()),
        };
        Ok(Self { function, tile: (TILE_BYTES / element).max(1) * element })
    }

    /// The built-in kernel, if that is what the operator is.
    #[inline(always)]
    pub(super) fn kernel(&self) -> Option<Kernel> {
        if let Function::Builtin(kernel) = self.function { Some(kernel) } else { None }
    }

    /// Evaluates two or more operands, given in postfix order with the combinations that follow each.
    ///
    /// # Safety
    /// All pointers are valid for `bytes`. `into` is one of the operands or overlaps none.
    pub(super) unsafe fn fold(
        &self,
        into: *mut u8,
        operands: &[(*const u8, u8)],
        bytes: usize,
        tiles: &mut Scratch,
    ) -> Result<()> {
        let (depth, pitch) = (depth(operands), self.tile.min(bytes).next_multiple_of(size_of::<Line>()));
        // A tile for each level of the stack, and a spare.
        let tiles = tiles.reserve((depth + 1) * pitch)?;
        let mut stack = smallvec::SmallVec::<[*const u8; 16]>::new();
        let mut offset = 0;
        while offset < bytes {
            let length = self.tile.min(bytes - offset);
            stack.clear();
            for (index, &(operand, merges)) in operands.iter().enumerate() {
                let mut right = operand.wrapping_add(offset);
                for merge in 1..=merges {
                    let left = stack.pop().expect("a combination has two operands");
                    let is_last = index + 1 == operands.len() && merge == merges;
                    let result =
                        if is_last { into.wrapping_add(offset) } else { tiles.wrapping_add(stack.len() * pitch) };
                    // SAFETY: the caller's promise, and tiles overlap nothing but the left operand that they are.
                    unsafe { self.apply(result, left, right, length, tiles.wrapping_add(depth * pitch)) }?;
                    right = result;
                }
                stack.push(right);
            }
            offset += length;
        }
        Ok(())
    }

    /// # Safety
    /// All are valid for `bytes`; `into` may be `left` or `right`, and there is no other overlap.
    #[inline(always)]
    unsafe fn apply(
        &self,
        into: *mut u8,
        left: *const u8,
        right: *const u8,
        bytes: usize,
        spare: *mut u8,
    ) -> Result<()> {
        match &self.function {
            Function::None => unreachable!("only a reduction combines"),
            // SAFETY: the caller's promise.
            Function::Builtin(kernel) => unsafe { kernel(into, left, right, bytes) },
            // SAFETY: the caller's promise. A user's operator overwrites its right operand, so it gets a copy.
            Function::User(operator) => unsafe {
                let result = if into.cast_const() == left { spare } else { into };
                right.copy_to(result, bytes);
                operator.apply(left, result, bytes).map_err(|reason| Error::new(ErrorKind::Operator, reason))?;
                result.copy_to(into, bytes);
            },
        }
        Ok(())
    }
}
