//! Buffers whose blocks each have a count and a displacement, and in `MPI_Alltoallw` a datatype.

use super::transfer::{Described, Storage, end_of_blocks};
use super::{Attempt, Obstacle, Result, Side, product};
use crate::arguments::Buffer;
use crate::datatype::{Datatype, host_datatype_at};
use crate::staging::Staged;
use allhands_engine::call::Blocks;
use allhands_kernels::pack::Pattern;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

/// Joining the patterns of a call's blocks takes time for each run. With less data for each, a stage is the quicker way.
const MIN_BYTES_PER_RUN: usize = 256;

/// Turns a buffer's counts and displacements into bytes. Says whether all were fit for that: none negative or huge.
#[inline(always)]
unsafe fn scale<T: Copy + Into<i64>>(
    buffer: &Buffer,
    size: usize,
    Storage { counts, displacements, .. }: &mut Storage,
) -> bool {
    let mut bits = 0;
    for (index, (count, displacement)) in counts.iter_mut().zip(&mut **displacements).enumerate() {
        // SAFETY: the caller's promise that the arrays hold a `T` for each partner. Volatile reads keep the compiler from
        // vectorising the loop, which would cost a small team more than the loop itself.
        let read = |array: *const c_void| unsafe { array.cast::<T>().add(index).read_volatile() }.into() as usize;
        let (elements, start) = (read(buffer.counts), read(buffer.displacements));
        (*count, *displacement) = (elements.wrapping_mul(size), start.wrapping_mul(size));
        bits |= elements | start;
    }
    // Then no product has overflowed.
    (bits | size) >> 31 == 0
}

/// A block that is not empty.
struct Block<'a> {
    elements: *mut u8,
    count: usize,
    bytes: usize,
    datatype: &'a Arc<Datatype>,
}

impl<'a, const IS_SHORT: bool> Attempt<'a, '_, IS_SHORT> {
    /// Two arrays of each length in the communicator's workspace.
    #[inline(always)]
    pub(super) fn arrays(
        &self,
        numbers: &'a mut Box<[usize]>,
        [first, second]: [usize; 2],
    ) -> Result<[&'a mut [usize]; 4]> {
        let longer = first.max(second);
        if numbers.len() < 4 * longer {
            *numbers = if IS_SHORT { return Err(Obstacle::Unusual) } else { vec![0; 4 * longer].into() };
        }
        let start = numbers.as_mut_ptr();
        // SAFETY: they are four separate parts of `numbers`.
        let array = |index: usize, length| unsafe { std::slice::from_raw_parts_mut(start.add(index * longer), length) };
        Ok([array(0, first), array(1, first), array(2, second), array(3, second)])
    }

    /// The counts of a reduce-scatter.
    #[inline(always)]
    pub(super) unsafe fn counts(&self, numbers: &'a mut Box<[usize]>) -> Result<&'a [usize]> {
        let given = self.arguments.receive.counts;
        let [counts, ..] = self.arrays(numbers, [self.communicator.groups.size as usize; 2])?;
        if given.is_null() {
            return Err(Obstacle::NullArray);
        }
        for (index, count) in counts.iter_mut().enumerate() {
            // SAFETY: the program's promise.
            *count = self.count(unsafe { self.arguments.entry(given, index) })?;
        }
        Ok(counts)
    }

    #[inline(always)]
    pub(super) unsafe fn vector_blocks(&mut self, side: Side, mut storage: Storage<'a>) -> Result<Described<'a>> {
        let buffer = self.buffer(side);
        if buffer.counts.is_null() || buffer.displacements.is_null() {
            return Err(Obstacle::NullArray);
        }
        // SAFETY: the program's promise that the arrays have an entry for each partner.
        unsafe {
            match self.scaled_blocks(side, &mut storage) {
                Some(pattern) => {
                    let blocks = Blocks::Each { counts: storage.counts, displacements: Some(storage.displacements) };
                    Ok(Described { start: buffer.address, blocks, pattern })
                }
                None if IS_SHORT && !self.is_alltoallw => Err(Obstacle::Unusual),
                None => self.any_blocks(side, storage),
            }
        }
    }

    /// Describes blocks of one known datatype that lie after the buffer's address. Returns their pattern, if any.
    #[inline(always)]
    unsafe fn scaled_blocks(&mut self, side: Side, storage: &mut Storage) -> Option<Option<&'a Arc<Pattern>>> {
        let buffer = self.buffer(side);
        if self.is_alltoallw || buffer.address == self.layer.constants.in_place {
            return None;
        }
        // On the long path the datatype may mean nothing, because all blocks are empty.
        let datatype = self.known_datatype(buffer.datatype).filter(|it| IS_SHORT || !it.is_dense)?;
        let size = datatype.layout.size;
        // SAFETY: the caller's promise.
        let fits = unsafe {
            if self.arguments.is_large {
                scale::<i64>(buffer, size, storage)
            } else {
                scale::<c_int>(buffer, size, storage)
            }
        };
        if !fits || size == 0 {
            return None;
        } else if datatype.is_dense {
            return Some(None);
        }
        let (counts, displacements) = (&*storage.counts, &*storage.displacements);
        self.pattern(side, datatype, || end_of_blocks(counts, Some(displacements)) / size).map(Some)
    }

    /// Uses the blocks where they lie if none has gaps. Otherwise joins their patterns, or stages them all.
    #[inline(always)]
    unsafe fn any_blocks(&mut self, side: Side, storage: Storage<'a>) -> Result<Described<'a>> {
        let Storage { counts, displacements: starts, joined } = storage;
        let (mut lowest, mut total, mut runs, mut is_usable) = (usize::MAX, 0usize, 0, true);
        for (index, (count, start)) in counts.iter_mut().zip(&mut *starts).enumerate() {
            (*count, *start) = (0, 0);
            // SAFETY: the caller's promise.
            if let Some(Block { elements, bytes, datatype, .. }) = unsafe { self.block(side, index) }? {
                let usable = self.usable(side, elements, datatype, bytes);
                (*count, *start) = (bytes, usable.unwrap_or(elements).expose_provenance());
                (lowest, total, runs) = (lowest.min(*start), total.saturating_add(bytes), runs + datatype.runs);
                is_usable &= usable.is_some();
            }
        }
        if is_usable {
            // MPI's displacements may be negative, and the engine's may not.
            starts.iter_mut().for_each(|start| *start = start.saturating_sub(lowest));
            return Ok(Described::dense(lowest as *mut u8, Blocks::Each { counts, displacements: Some(starts) }));
        } else if IS_SHORT {
            return Err(Obstacle::Unusual);
        }

        let (blocks, partners) = (Blocks::Each { counts, displacements: None }, counts.len());
        // SAFETY: the caller's promise.
        unsafe {
            if total / runs >= MIN_BYTES_PER_RUN
                && !self.must_copy(side)
                && !self.may_forward(side)
                && let Some(pattern) = self.join(side)
            {
                let pattern = Some(&*joined.insert(Arc::new(pattern)));
                return Ok(Described { start: self.buffer(side).address, blocks, pattern });
            }
            let (start, access) = (self.new_stage(total)?, self.access(side));
            let mut stage = start;
            for index in 0..partners {
                if let Some(Block { elements, count, bytes, datatype }) = self.block(side, index)? {
                    self.stage(Staged { elements, count, stage, access, is_padded: false }, datatype);
                    stage = stage.add(bytes);
                }
            }
            Ok(Described::dense(start, blocks))
        }
    }

    /// All the blocks as one element, from the buffer's address.
    #[inline(always)]
    unsafe fn join(&mut self, side: Side) -> Option<Pattern> {
        let mut parts = Vec::new();
        for index in 0..self.blocks(side) {
            // SAFETY: the caller's promise.
            if let Some(Block { elements, count, datatype, .. }) = unsafe { self.block(side, index) }.ok()? {
                let offset = elements.addr().wrapping_sub(self.buffer(side).address.addr()) as isize;
                parts.push((offset, datatype.pattern.as_ref()?.repeat(count, datatype.layout.extent)?));
            }
        }
        Pattern::join(parts, 0)
    }

    /// An empty block needs neither a datatype nor a place, and a missing neighbour's not even a count.
    #[inline(always)]
    unsafe fn block(&mut self, side: Side, index: usize) -> Result<Option<Block<'a>>> {
        let (arguments, buffer, is_typed) = (self.arguments, self.buffer(side), self.is_alltoallw);
        if self.is_missing(side, index) {
            return Ok(None);
        }
        // SAFETY: the program's promise that the arrays have an entry for each partner.
        unsafe {
            let count @ 1.. = self.count(arguments.entry(buffer.counts, index))? else { return Ok(None) };
            let datatype = self.datatype(match is_typed {
                true if buffer.datatypes.is_null() => return Err(Obstacle::NullArray),
                true => host_datatype_at(buffer.datatypes, index, arguments.is_fortran),
                false => buffer.datatype,
            })?;
            let bytes @ 1.. = product(count, datatype.layout.size)? else { return Ok(None) };
            let unit = if is_typed { 1 } else { datatype.layout.extent };
            let offset = arguments.displacement(buffer.displacements, index).wrapping_mul(unit);
            let elements = buffer.address.wrapping_offset(offset);
            self.check_address(side, buffer.address, elements, datatype)?;
            Ok(Some(Block { elements, count, bytes, datatype }))
        }
    }
}
