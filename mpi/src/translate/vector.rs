//! Buffers whose blocks each have a count and a displacement, and in `MPI_Alltoallw` a datatype.

use super::transfer::Described;
use super::{Attempt, Obstacle, Result, Side, product};
use crate::arguments::Buffer;
use crate::datatype::{Datatype, host_datatype_at};
use crate::staging::Staged;
use allhands_engine::call::Blocks;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

/// Turns a buffer's counts and displacements into bytes. Says whether all were fit for that: none negative or huge.
#[inline(always)]
unsafe fn scale<T: Copy + Into<i64>>(buffer: &Buffer, size: usize, [counts, displacements]: [&mut [usize]; 2]) -> bool {
    let mut bits = 0;
    for (index, (count, displacement)) in counts.iter_mut().zip(displacements).enumerate() {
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
    /// Four arrays of `length` in the communicator's workspace.
    #[inline(always)]
    pub(super) fn arrays(&self, numbers: &'a mut Box<[usize]>, length: usize) -> Result<[&'a mut [usize]; 4]> {
        if numbers.len() < 4 * length {
            *numbers = if IS_SHORT { return Err(Obstacle::Unusual) } else { vec![0; 4 * length].into() };
        }
        let start = numbers.as_mut_ptr();
        // SAFETY: they are four separate parts of `numbers`.
        let array = |index: usize| unsafe { std::slice::from_raw_parts_mut(start.add(index * length), length) };
        Ok([array(0), array(1), array(2), array(3)])
    }

    /// The counts of a reduce-scatter.
    #[inline(always)]
    pub(super) unsafe fn counts(&self, numbers: &'a mut Box<[usize]>) -> Result<&'a [usize]> {
        let given = self.arguments.receive.counts;
        let [counts, ..] = self.arrays(numbers, self.communicator.groups.size as usize)?;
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
    pub(super) unsafe fn vector_blocks(&mut self, side: Side, arrays: [&'a mut [usize]; 2]) -> Result<Described<'a>> {
        let (buffer, [counts, displacements]) = (self.buffer(side), arrays);
        if buffer.counts.is_null() || buffer.displacements.is_null() {
            return Err(Obstacle::NullArray);
        }
        // SAFETY: the program's promise that the arrays have an entry for each partner.
        unsafe {
            if !IS_SHORT || self.is_alltoallw {
                return self.any_blocks(side, counts, displacements);
            }
            let datatype = self.datatype(buffer.datatype)?;
            if !datatype.is_dense {
                return Err(Obstacle::Unusual);
            }
            self.check_address(side, buffer.address, buffer.address, datatype)?;
            let (size, arrays) = (datatype.layout.size, [&mut *counts, &mut *displacements]);
            if !if self.arguments.is_large {
                scale::<i64>(buffer, size, arrays)
            } else {
                scale::<c_int>(buffer, size, arrays)
            } {
                return Err(Obstacle::Unusual);
            }
        }
        Ok((buffer.address, Blocks::Each { counts, displacements: Some(displacements) }))
    }

    /// Uses the blocks where they lie if none has gaps, and otherwise stages them all.
    #[inline(always)]
    unsafe fn any_blocks(
        &mut self,
        side: Side,
        counts: &'a mut [usize],
        starts: &'a mut [usize],
    ) -> Result<Described<'a>> {
        let (mut lowest, mut total, mut is_usable) = (usize::MAX, 0usize, true);
        for (index, (count, start)) in counts.iter_mut().zip(&mut *starts).enumerate() {
            (*count, *start) = (0, 0);
            // SAFETY: the caller's promise.
            if let Some(Block { elements, bytes, datatype, .. }) = unsafe { self.block(side, index) }? {
                let usable = self.usable(side, elements, datatype, bytes);
                (*count, *start) = (bytes, usable.unwrap_or(elements).expose_provenance());
                (lowest, total, is_usable) =
                    (lowest.min(*start), total.saturating_add(bytes), is_usable && usable.is_some());
            }
        }
        if is_usable {
            // MPI's displacements may be negative, and the engine's may not.
            starts.iter_mut().for_each(|start| *start = start.saturating_sub(lowest));
            return Ok((lowest as *mut u8, Blocks::Each { counts, displacements: Some(starts) }));
        }
        let (start, access) = (self.new_stage(total)?, self.access(side));
        let mut stage = start;
        for index in 0..counts.len() {
            // SAFETY: the caller's promise.
            unsafe {
                if let Some(Block { elements, count, bytes, datatype }) = self.block(side, index)? {
                    self.stage(Staged { elements, count, stage, access, is_padded: false }, datatype);
                    stage = stage.add(bytes);
                }
            }
        }
        Ok((start, Blocks::Each { counts, displacements: None }))
    }

    /// An empty block needs neither a datatype nor a place.
    #[inline(always)]
    unsafe fn block(&mut self, side: Side, index: usize) -> Result<Option<Block<'a>>> {
        let (arguments, buffer, is_typed) = (self.arguments, self.buffer(side), self.is_alltoallw);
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
            let offset = (arguments.entry(buffer.displacements, index) as isize).wrapping_mul(unit);
            let elements = buffer.address.wrapping_offset(offset);
            self.check_address(side, buffer.address, elements, datatype)?;
            Ok(Some(Block { elements, count, bytes, datatype }))
        }
    }
}
