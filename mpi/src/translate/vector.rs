//! Buffers whose blocks each have a count and a displacement, and in `MPI_Alltoallw` a datatype.

use super::transfer::Described;
use super::{Attempt, Obstacle, Result, Side, product};
use crate::arguments::Buffer;
use crate::datatype::{Datatype, host_datatype_at};
use crate::staging::Staged;
use allhands_engine::call::Blocks;
use std::ffi::c_int;
use std::sync::Arc;

/// Four arrays of `length` in a communicator's workspace.
#[inline(always)]
pub(super) fn arrays(numbers: &mut Box<[usize]>, length: usize) -> [&mut [usize]; 4] {
    #[cold]
    fn grow(numbers: &mut Box<[usize]>, length: usize) {
        *numbers = vec![0; length].into();
    }
    if numbers.len() < 4 * length {
        grow(numbers, 4 * length);
    }
    let start = numbers.as_mut_ptr();
    // SAFETY: they are four separate parts of `numbers`.
    [0, 1, 2, 3].map(|index| unsafe { std::slice::from_raw_parts_mut(start.add(index * length), length) })
}

/// Turns a buffer's counts and displacements into bytes. Says whether all were fit for that: none negative or huge.
#[inline(always)]
unsafe fn scale<T: Copy + Into<i64>>(buffer: &Buffer, size: usize, [counts, displacements]: [&mut [usize]; 2]) -> bool {
    let mut bits = 0;
    for (index, (count, displacement)) in counts.iter_mut().zip(displacements).enumerate() {
        // SAFETY: the caller's promise that the arrays hold a `T` for each partner.
        let given =
            [buffer.counts, buffer.displacements].map(|it| unsafe { *it.cast::<T>().add(index) }.into() as usize);
        [*count, *displacement] = given.map(|number| number.wrapping_mul(size));
        bits |= given[0] | given[1];
    }
    // No number is above `bits`.
    product(bits, size).is_ok()
}

/// A block that is not empty.
struct Block<'a> {
    elements: *mut u8,
    count: usize,
    bytes: usize,
    datatype: &'a Arc<Datatype>,
}

impl<'a> Attempt<'a, '_> {
    /// The counts of a reduce-scatter.
    #[inline(always)]
    pub(super) unsafe fn counts(&self, counts: &'a mut [usize]) -> Result<&'a [usize]> {
        let given = self.arguments.receive.counts;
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
            if !self.is_short() {
                return self.any_blocks(side, counts, displacements);
            }
            let datatype = self.datatype(buffer.datatype)?;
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
    unsafe fn block(&self, side: Side, index: usize) -> Result<Option<Block<'a>>> {
        let (arguments, buffer, is_typed) = (self.arguments, self.buffer(side), self.arguments.is_alltoallw());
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
