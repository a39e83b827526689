//! A call's table of byte offsets, and the recipe that fills it.
//!
//! Mark 0 is zero. The marks of the caller's blocks follow, and then those of scratch.
//!
//! - Where blocks are equal, or are the parts of a vector, the table has only the block boundaries that this rank's
//!   steps name, so filling it takes time in proportion to those steps and not to the team.
//! - Where blocks are *listed*, each buffer has a running sum of their lengths, and their starts.
//! - A mark of scratch is an earlier mark plus the length of some of the caller's blocks.

use super::Mark;
use crate::members::Members;
use allhands_coll::shape::{Collective, Collective::*};
use std::ops::Range;

/// How a call's blocks are numbered in its table.
pub(super) struct Listing {
    /// How many numbers there are: the team's ranks, or as many as this rank has neighbours.
    pub(super) width: usize,
    /// Those that the input and the output have, where they hold many.
    pub(super) blocks: [Range<u32>; 2],
}

impl Listing {
    #[inline(always)]
    pub(super) fn by_rank(members: &Members) -> Self {
        Self { width: members.size(), blocks: [members.partners(), members.partners()] }
    }

    pub(super) fn of(collective: Collective, members: &Members) -> Self {
        let Some(neighbours) = members.neighbours().filter(|_| collective.is_neighbourhood()) else {
            return Self::by_rank(members);
        };
        let is_gather = matches!(collective, NeighborAllgather | NeighborAllgatherv);
        let (sent, received) = (if is_gather { 1 } else { neighbours.destinations.len() }, neighbours.sources.len());
        Self { width: sent.max(received), blocks: [0..sent as u32, 0..received as u32] }
    }
}

/// Where the running sums of a buffer's listed blocks start, in a listing of this `width`. Their starts follow.
#[inline(always)]
pub(super) fn sums_of(buffer: usize, width: usize) -> usize {
    1 + buffer * (2 * width + 1)
}

/// The mark `base`, plus the distance between two others.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sum {
    pub(super) base: Mark,
    pub(super) extent: [Mark; 2],
}

#[derive(Debug)]
pub(super) struct Recipe {
    /// The marks that are there before this is followed: zero, and those of listed blocks.
    pub(super) given: usize,
    /// The number of equal blocks that lie before each of the next marks.
    pub(super) boundaries: Box<[u32]>,
    /// Into how many blocks the call's bytes are split.
    pub(super) parts: usize,
    /// The marks of scratch. The last is its end.
    pub(super) sums: Box<[Sum]>,
}

impl Recipe {
    #[inline(always)]
    pub(super) fn marks(&self) -> usize {
        self.given + self.boundaries.len() + self.sums.len()
    }

    #[inline(always)]
    pub(super) fn scratch_end(&self) -> Option<Mark> {
        (!self.sums.is_empty()).then(|| self.marks() as Mark - 1)
    }

    /// Completes the table for a vector or blocks of `bytes`, and returns it.
    #[inline(always)]
    pub(super) fn fill<'a>(&self, marks: &'a mut [usize], bytes: usize, grain: usize) -> &'a [usize] {
        let marks = &mut marks[..self.marks()];
        match (self.parts, &self.boundaries[..], marks.len() - self.given) {
            // What nearly every short call has: the end of its vector or block, and perhaps one more boundary.
            (1, &[], 0) => {}
            (1, &[only], 1) => marks[self.given] = only as usize * bytes,
            (1, &[one, other], 2) => {
                marks[self.given..].copy_from_slice(&[one as usize * bytes, other as usize * bytes])
            }
            _ => self.fill_any(marks, bytes, grain),
        }
        marks
    }

    /// Some parts of a vector take a `grain` more. They are spread evenly, since on a large team those may be all that
    /// have any data.
    #[inline(never)]
    fn fill_any(&self, marks: &mut [usize], bytes: usize, grain: usize) {
        let (each, over) = match self.parts {
            1 => (bytes, 0),
            parts => (bytes / grain / parts * grain, bytes / grain % parts),
        };
        // In units of 2^-32, which spares a division for each mark.
        let share = if over == 0 { 0 } else { ((over as u64) << 32).div_ceil(self.parts as u64) };
        for (mark, &blocks) in marks[self.given..].iter_mut().zip(&self.boundaries) {
            *mark = blocks as usize * each + ((u64::from(blocks) * share) >> 32) as usize * grain;
        }
        for (index, Sum { base, extent: [start, end] }) in (self.given + self.boundaries.len()..).zip(&self.sums) {
            marks[index] = marks[*base as usize].saturating_add(marks[*end as usize] - marks[*start as usize]);
        }
    }
}
