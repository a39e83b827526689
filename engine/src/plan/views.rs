//! What a plan with [views](allhands_coll::schedule::View) or a tally needs besides its marks.

use super::Run;
use super::marks::sums_of;
use allhands_coll::placement::Placement;
use allhands_coll::schedule::{Buffer, Op, Program};
use allhands_coll::shape::{Holds, Rank};
use std::ops::Range;

/// The [buffers](super::Local::buffer) beyond the input, the output and scratch. The offset of the first two is no mark,
/// but the number of a view.
pub(crate) const VIEW: u8 = 3;
pub(crate) const LENGTHS: u8 = 4;
pub(super) const TALLY: u8 = 5;

#[derive(Debug)]
pub(crate) struct Views {
    pub(crate) rank: Rank,
    pub(crate) placement: Placement,
    /// The instructions that reduce the tally.
    pub(crate) tally: Option<Range<usize>>,
    /// Whether all its data goes through views, so that no instruction names a mark of the caller's blocks.
    names_no_block: bool,
}

impl Views {
    pub(super) fn of(program: &Program, rank: Rank, placement: &Placement) -> Option<Box<Self>> {
        let tally = program.tally();
        let is_viewed = |op: &Op| {
            op.extent.blocks == 0 || matches!(op.extent.buffer, Buffer::View(_) | Buffer::Lengths(_) | Buffer::Tally)
        };
        (tally.is_some() || !program.views.is_empty()).then(|| {
            let names_no_block = program.scratch.is_empty() && program.ops.iter().all(is_viewed);
            Box::new(Self { rank, placement: placement.clone(), tally, names_no_block })
        })
    }

    /// Copies the marks of a call that has to wait. On a large team those are megabytes, so where the blocks lie end to
    /// end within 4 GiB, only their running sums are kept: the input's and the output's in the halves of a word.
    pub(super) fn save(&self, marks: &[usize], into: &mut Vec<usize>) {
        let ranks = self.placement.size() as usize;
        let columns = |buffer| marks[sums_of(buffer, ranks)..sums_of(buffer + 1, ranks)].split_at(ranks + 1);
        let fits = |(sums, starts): (&[usize], &[usize])| sums[..ranks] == *starts && sums[ranks] <= u32::MAX as usize;
        into.clear();
        if self.names_no_block && marks.len() == sums_of(2, ranks) && fits(columns(0)) && fits(columns(1)) {
            // A buffer that the call lacks has whatever an earlier call left there.
            let halves = |(&input, output): (&usize, &usize)| (input as u32 as usize) | (output << u32::BITS);
            into.push(0);
            into.extend(columns(0).0.iter().zip(columns(1).0).map(halves));
        } else {
            into.extend_from_slice(marks);
        }
    }
}

/// What the ranks reduce to compare their counts: see `executor/tally.rs`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Tally {
    pub(crate) difference: u64,
    pub(crate) sent: u64,
    pub(crate) expected: u64,
    /// Into how many slices the blocks must be cut for the fullest table to fit.
    pub(crate) slices: u64,
}

impl Tally {
    /// The [kernel](allhands_kernels::reduce::Kernel) that combines two.
    ///
    /// # Safety
    /// Each pointer is valid for a tally.
    pub(crate) unsafe fn combine(into: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
        assert_eq!(bytes, size_of::<Self>());
        // SAFETY: the caller's promise, and any bits are a tally.
        unsafe {
            let [left, right] = [left, right].map(|operand| operand.cast::<Self>().read_unaligned());
            into.cast::<Self>().write_unaligned(Self {
                difference: left.difference.wrapping_add(right.difference),
                sent: left.sent.wrapping_add(right.sent),
                expected: left.expected.wrapping_add(right.expected),
                slices: left.slices.max(right.slices),
            });
        }
    }
}

/// Where the blocks of one of the caller's buffers are.
#[derive(Clone, Copy)]
pub(crate) enum Layout<'a> {
    /// Each has `bytes`, and starts `step` after the one before.
    Equal { bytes: usize, step: usize },
    /// The running sums of their lengths, and their starts.
    Listed { sums: &'a [usize], starts: &'a [usize] },
    /// Only the sums, as [`Views::save`] keeps them.
    Saved { sums: &'a [usize], shift: u32 },
}

impl Layout<'_> {
    /// A block's offset and length.
    #[inline(always)]
    pub(crate) fn block(&self, block: usize) -> (usize, usize) {
        match *self {
            Self::Equal { bytes, step } => (block * step, bytes),
            Self::Listed { sums, starts } => (starts[block], sums[block + 1] - sums[block]),
            Self::Saved { sums, shift } => {
                let [start, end] = [block, block + 1].map(|at| (sums[at] >> shift) as u32 as usize);
                (start, end - start)
            }
        }
    }
}

impl<'a> Run<'a> {
    /// Into how many slices a call with views cuts its blocks, unless a tally is to say.
    pub(crate) fn slices(&self) -> usize {
        if self.has_equal_blocks() { self.bytes.div_ceil(self.plan.slice).max(1) } else { 1 }
    }

    /// The blocks of the input or the output. In place, both are the one buffer's.
    pub(crate) fn layout(&self, views: &Views, buffer: usize) -> Layout<'a> {
        let (sides, ranks) = (&self.plan.sides, views.placement.size() as usize);
        let buffer = if sides.in_place { 1 } else { buffer };
        let listed = |buffer: usize| match self.marks.get(sums_of(buffer, ranks)..sums_of(buffer + 1, ranks)) {
            Some(table) => Layout::Listed { sums: &table[..=ranks], starts: &table[ranks + 1..] },
            None => Layout::Saved { sums: &self.marks[1..], shift: buffer as u32 * u32::BITS },
        };
        match [buffer, 1 - buffer].map(|buffer| sides.holds[buffer] == Some(Holds::Many)) {
            [true, _] if sides.collective.is_vector() => listed(buffer),
            [true, _] => Layout::Equal { bytes: self.bytes, step: self.bytes },
            [false, true] => Layout::Equal { bytes: listed(1 - buffer).block(views.rank as usize).1, step: 0 },
            [false, false] => Layout::Equal { bytes: self.bytes, step: 0 },
        }
    }
}
