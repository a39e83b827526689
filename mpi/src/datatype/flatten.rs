//! From the tree of calls that made a datatype to the pattern of its bytes.

use super::host::{Constructor::*, Held, Layout, host_contents, host_envelope};
use crate::host::Handle;
use allhands_kernels::pack::Pattern;
use std::ffi::c_int;

/// The most arguments that the constructors of one datatype may have in all, where those of an indexed type's member
/// count once for each block. This bounds the time to flatten it and the memory that its pattern takes.
const MAX_ARGUMENTS: usize = 1 << 17;
/// The deepest nesting of constructors.
const MAX_DEPTH: usize = 32;

/// The pattern of a datatype, unless it is past the bounds above or has a constructor that is not known here.
/// With it comes a bound on its runs.
///
/// # Safety
/// The datatype is live.
pub(super) unsafe fn flatten(datatype: Handle) -> (Option<Pattern>, usize) {
    let mut flattening = Flattening { arguments_left: MAX_ARGUMENTS };
    // SAFETY: the caller's promise.
    let pattern = unsafe { flattening.pattern(datatype, 0) };
    // An argument makes at most one block, and a predefined pair is two runs.
    (pattern, 2 * (1 + MAX_ARGUMENTS - flattening.arguments_left))
}

/// The bytes of the value, and the offset of the index, in a predefined pair of a value and an `int`.
#[inline(always)]
pub(crate) const fn pair_fields(size: usize) -> (usize, usize) {
    let value = size - size_of::<c_int>();
    (value, value.next_multiple_of(align_of::<c_int>()))
}

struct Flattening {
    arguments_left: usize,
}

impl Flattening {
    unsafe fn pattern(&mut self, datatype: Handle, depth: usize) -> Option<Pattern> {
        // SAFETY: the caller's promise.
        let (layout, envelope) = unsafe { (Layout::of(datatype)?, host_envelope(datatype)) };
        if layout.size == 0 || envelope.constructor == Predefined {
            return predefined(layout);
        } else if envelope.constructor == Unknown || depth == MAX_DEPTH {
            return None;
        }
        self.arguments_left = self.arguments_left.checked_sub(envelope.numbers + envelope.datatypes)?;
        let (mut numbers, mut handles) = (vec![0; envelope.numbers], vec![0; envelope.datatypes]);
        // SAFETY: the arrays are as long as the envelope says.
        unsafe { host_contents(datatype, numbers.as_mut_ptr(), handles.as_mut_ptr()) }.then_some(())?;
        let (members, before): (Vec<Held>, _) = (handles.into_iter().map(Held).collect(), self.arguments_left);
        // SAFETY: they are held.
        let members = members.iter().map(|member| unsafe { self.pattern(member.0, depth + 1) });
        let members = members.collect::<Option<Vec<_>>>()?;
        if matches!(envelope.constructor, Indexed | Hindexed | IndexedBlock | HindexedBlock) {
            let again = (before - self.arguments_left) * (numbers[0] as usize).saturating_sub(1);
            self.arguments_left = self.arguments_left.checked_sub(again)?;
        }

        let member = members.first()?;
        // The constructors with an H count in bytes, and the others in extents.
        let unit = if matches!(envelope.constructor, Vector | Indexed | IndexedBlock) { member.extent() } else { 1 };
        let pattern = match (envelope.constructor, &numbers[..]) {
            (Alias, _) => member.clone(),
            (Contiguous, &[length]) => block(member, length)?,
            (Vector | Hvector, &[count, length, stride]) => {
                block(member, length)?.repeat(count.try_into().ok()?, stride.checked_mul(unit)?)?
            }
            (Indexed | Hindexed | Struct, [count, rest @ ..]) => {
                let (lengths, displacements) = rest.split_at_checked(*count as usize)?;
                let blocks = lengths.iter().zip(members.iter().cycle()).map(|(&length, member)| block(member, length));
                place(blocks, displacements, unit)?
            }
            (IndexedBlock | HindexedBlock, [_, length, displacements @ ..]) => {
                place(std::iter::repeat(block(member, *length)), displacements, unit)?
            }
            (Subarray, [axes, rest @ .., is_fortran]) => subarray(member, *axes as usize, rest, *is_fortran != 0)?,
            _ => return None,
        };
        // Where the host sees the type otherwise, the host is right.
        let agrees = pattern.size() == layout.size && pattern.reach(layout.size)? == (layout.first..layout.end);
        agrees.then(|| pattern.with_extent(layout.extent))
    }
}

/// The only predefined types with gaps are the pairs of a value and an `int`.
fn predefined(layout: Layout) -> Option<Pattern> {
    if layout.size == 0 || layout.size as isize == layout.extent {
        return Some(Pattern::bytes(layout.size).with_extent(layout.extent));
    }
    let (value, index) = pair_fields(layout.size);
    Pattern::join([(0, Pattern::bytes(value)), (index as isize, Pattern::bytes(size_of::<c_int>()))], layout.extent)
}

/// `length` elements in a row.
fn block(member: &Pattern, length: isize) -> Option<Pattern> {
    member.repeat(length.try_into().ok()?, member.extent())
}

/// Blocks at displacements that count `unit` bytes.
fn place(blocks: impl Iterator<Item = Option<Pattern>>, displacements: &[isize], unit: isize) -> Option<Pattern> {
    // A block that overflows ends the list, which the check of its size then finds.
    Pattern::join(displacements.iter().zip(blocks).map_while(|(at, block)| Some((at.checked_mul(unit)?, block?))), 0)
}

/// `numbers` has the array's size along each axis, then the subarray's, then its start.
fn subarray(member: &Pattern, axes: usize, numbers: &[isize], is_fortran: bool) -> Option<Pattern> {
    let (mut pattern, mut stride, mut offset) = (member.clone(), member.extent(), 0isize);
    for step in 0..axes {
        let axis = if is_fortran { step } else { axes - 1 - step };
        let (whole, part, start) = (numbers[axis], numbers[axes + axis], numbers[2 * axes + axis]);
        pattern = pattern.repeat(part.try_into().ok()?, stride)?;
        offset = offset.checked_add(start.checked_mul(stride)?)?;
        stride = stride.checked_mul(whole)?;
    }
    Pattern::join([(offset, pattern)], 0)
}
