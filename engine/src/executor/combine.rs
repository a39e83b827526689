//! Evaluating a step's bracketing over operands that lie wherever they arrived.

use crate::plan::{Instruction, Run};
use crate::{Error, ErrorKind, Result};

/// Partial results are kept in tiles of about this size, so that they stay in the first-level cache.
const TILE_BYTES: usize = 4096;

/// A cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Aligned memory that grows when asked. Its contents do not survive that.
#[derive(Default)]
pub(super) struct Scratch(Vec<CacheLine>);

impl Scratch {
    #[inline(always)]
    pub(super) fn reserve(&mut self, bytes: usize) -> Result<*mut u8> {
        if self.bytes() < bytes {
            self.grow(bytes)?;
        }
        Ok(self.0.as_mut_ptr().cast())
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<CacheLine>()
    }

    #[cold]
    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.0 = Vec::new();
        (self.0.try_reserve_exact(bytes.div_ceil(size_of::<CacheLine>())))
            .map_err(|_| Error::new(ErrorKind::System, format_args!("there is no memory for {bytes} bytes of scratch")))
    }
}

/// What one piece needs while it is computed.
#[derive(Default)]
pub(super) struct Tiles {
    /// The operands of a fold, in postfix order, each with the combinations that follow it.
    pub(super) terms: Vec<(*const u8, u8)>,
    /// The values that wait for their right operand. The n-th has the tile after the n-th, since the first is a spare.
    stack: Vec<*const u8>,
    memory: Scratch,
}

/// The bytes of a tile for elements of this size, and the distance between two tiles.
#[inline(always)]
fn tile_for(element: usize) -> (usize, usize) {
    let tile =
        if element.is_power_of_two() { TILE_BYTES.max(element) } else { (TILE_BYTES / element).max(1) * element };
    (tile, tile.next_multiple_of(size_of::<CacheLine>()))
}

impl Tiles {
    /// Makes room for the folds of these instructions, whose elements have `grain` bytes.
    pub(super) fn provide_for(&mut self, instructions: &[Instruction], grain: usize) -> Result<()> {
        let (mut depth, mut terms) = (1, 0);
        for instruction in instructions {
            let mut height = 0;
            for (_, merges) in &instruction.terms {
                depth = depth.max(height + 1);
                height = height + 1 - usize::from(*merges);
            }
            terms = terms.max(instruction.terms.len());
        }
        self.terms.reserve(terms.saturating_sub(self.terms.len()));
        self.stack.resize(self.stack.len().max(depth), std::ptr::null());
        self.memory.reserve((depth + 1) * tile_for(grain).1).map(drop)
    }

    /// A tile through which to copy `bytes`, and its length. What is pulled takes one system call, and so one tile.
    pub(super) fn for_copying(&mut self, bytes: usize, is_pulled: bool) -> Result<(*mut u8, usize)> {
        let length = if is_pulled { bytes } else { bytes.min(TILE_BYTES) };
        Ok((self.memory.reserve(length)?, length))
    }

    /// Combines two operands by a user's operator.
    ///
    /// # Safety
    /// As for [`Tiles::fold`].
    #[inline(never)]
    pub(super) unsafe fn fold_two(
        &mut self,
        run: &Run,
        into: *mut u8,
        left: *const u8,
        right: *const u8,
        bytes: usize,
    ) -> Result<()> {
        let (tile, spare) = (tile_for(run.plan.grain).0, self.memory.reserve(0)?);
        let mut at = 0;
        while at < bytes {
            // SAFETY: the caller's promise, and the plan was provided for.
            unsafe { apply(run, into.add(at), left.add(at), right.add(at), tile.min(bytes - at), spare) }?;
            at += tile;
        }
        Ok(())
    }

    /// Evaluates the [terms](Tiles::terms).
    ///
    /// # Safety
    /// They and `into` are valid for `bytes`, and `into` is one of them or overlaps none. The run's plan has been
    /// [provided for](Tiles::provide_for).
    pub(super) unsafe fn fold(&mut self, run: &Run, into: *mut u8, bytes: usize) -> Result<()> {
        let ((tile, pitch), spare) = (tile_for(run.plan.grain), self.memory.reserve(0)?);
        let mut at = 0;
        while at < bytes {
            let (length, mut height) = (tile.min(bytes - at), 0);
            for (index, &(operand, merges)) in self.terms.iter().enumerate() {
                let mut right = operand.wrapping_add(at);
                for _ in 0..merges {
                    height -= 1;
                    let is_last = height == 0 && index + 1 == self.terms.len();
                    let result = if is_last { into.wrapping_add(at) } else { spare.wrapping_add((height + 1) * pitch) };
                    // SAFETY: the caller's promise, and a tile overlaps nothing but the left operand that it is.
                    unsafe { apply(run, result, self.stack[height], right, length, spare) }?;
                    right = result;
                }
                self.stack[height] = right;
                height += 1;
            }
            at += length;
        }
        Ok(())
    }
}

/// # Safety
/// All are valid for `bytes`; `into` may be `left` or `right`, and there is no other overlap.
#[inline(always)]
unsafe fn apply(
    run: &Run,
    into: *mut u8,
    left: *const u8,
    right: *const u8,
    bytes: usize,
    spare: *mut u8,
) -> Result<()> {
    let copy = |from: *const u8, into: *mut u8| match bytes {
        _ if from == into => {}
        // SAFETY: the caller's promise.
        ..=allhands_kernels::copy::SHORT => unsafe { allhands_kernels::copy::short(from, into, bytes) },
        // SAFETY: the same.
        _ => unsafe { allhands_kernels::copy::ordinary()(from, into, bytes) },
    };
    match (run.plan.kernel, run.operator) {
        // SAFETY: the caller's promise.
        (Some(kernel), _) => unsafe { kernel(into, left, right, bytes) },
        (None, Some(operator)) => {
            // A user's operator overwrites its right operand, so it gets a copy.
            let result = if into.cast_const() == left { spare } else { into };
            copy(right, result);
            if bytes > allhands_kernels::copy::SHORT && into.cast_const() != left {
                // Its loop may be too slow to keep many misses in flight, and the left operand may be another core's.
                allhands_transport::shm::prefetch(left, bytes);
            }
            // SAFETY: the caller's promise.
            unsafe { operator.apply(left, result, bytes) }.map_err(|reason| Error::new(ErrorKind::Operator, reason))?;
            copy(result, into);
        }
        (None, None) => unreachable!("only a reduction combines"),
    }
    Ok(())
}
