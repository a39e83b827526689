//! Calls that do not reduce. They are described in bytes, which is all that MPI requires to match.

use super::{Attempt, Copies, LOWEST_ADDRESS, Obstacle, Result, Side, product};
use crate::arguments::Buffer;
use crate::datatype::Datatype;
use crate::staging::{Access, Staged};
use crate::workspace::Workspace;
use allhands_coll::shape::{Collective::*, Holds};
use allhands_engine::call::{Blocks, Call, Irregular, Memory};
use allhands_kernels::pack::Pattern;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

/// A buffer as the engine sees it. With a pattern, the engine packs it piece by piece, and blocks count packed bytes.
#[derive(Clone, Copy)]
pub(super) struct Described<'a> {
    pub(super) start: *mut u8,
    pub(super) blocks: Blocks<'a>,
    pub(super) pattern: Option<&'a Arc<Pattern>>,
}

impl<'a> Described<'a> {
    #[inline(always)]
    pub(super) fn dense(start: *mut u8, blocks: Blocks<'a>) -> Self {
        Self { start, blocks, pattern: None }
    }

    /// A range of addresses that holds all its `blocks`.
    #[inline(always)]
    fn reach(self, blocks: usize) -> Range<usize> {
        let bytes = match self.blocks {
            Blocks::Equal(bytes) => bytes.saturating_mul(blocks),
            Blocks::Each { counts, displacements } => end_of_blocks(counts, displacements),
        };
        let offsets = self.pattern.map_or(Some(0..bytes as isize), |pattern| pattern.reach(bytes));
        let at = |offset| self.start.addr().wrapping_add_signed(offset);
        offsets.map_or(0..usize::MAX, |offsets| at(offsets.start)..at(offsets.end))
    }
}

/// One buffer's part of the communicator's workspace.
pub(super) struct Storage<'a> {
    pub(super) counts: &'a mut [usize],
    pub(super) displacements: &'a mut [usize],
    pub(super) joined: &'a mut Option<Arc<Pattern>>,
}

impl<'a, const IS_SHORT: bool> Attempt<'a, '_, IS_SHORT> {
    #[inline(always)]
    pub(super) unsafe fn transfer(
        &mut self,
        Workspace { numbers, joined: [joined, output_joined], .. }: &'a mut Workspace,
        irregular: &'a mut MaybeUninit<Irregular<'a>>,
    ) -> Result<Call<'a>> {
        let collective = self.shape.collective;
        let [sent, received] = match self.holds {
            [sent, _] if self.in_place && matches!(collective, Scatter | Scatterv) => [sent, None],
            [_, received] if self.in_place => [None, received],
            holds => holds,
        };
        let lengths =
            if collective.is_vector() { [self.blocks(Side::Send), self.blocks(Side::Receive)] } else { [0; 2] };
        let [counts, displacements, output_counts, output_displacements] = self.arrays(numbers, lengths)?;
        let for_input = Storage { counts, displacements, joined };
        let for_output = Storage { counts: output_counts, displacements: output_displacements, joined: output_joined };
        // SAFETY: the program's promise.
        let (input, output) = unsafe {
            let input = match sent {
                Some(holds) => Some(self.describe(Side::Send, holds, for_input)?),
                None => None,
            };
            let output = match received {
                Some(holds) => Some(self.describe(Side::Receive, holds, for_output)?),
                None => None,
            };
            (input, output)
        };
        if !IS_SHORT
            && self.copies == Copies::Both
            && !self.is_inter
            && self.neighbours.is_none()
            && let (Some(input), Some(output)) = (input, output)
        {
            check_own_block(input.blocks, output.blocks, self.communicator.groups.rank as usize)?;
        }

        // The engine finds overlaps only between buffers without gaps.
        if let (Some(input), Some(output)) = (input, output)
            && (input.pattern.is_some() || output.pattern.is_some())
        {
            let blocks = |holds, side| if holds == Some(Holds::Many) { self.blocks(side) } else { 1 };
            let (read, written) =
                (input.reach(blocks(sent, Side::Send)), output.reach(blocks(received, Side::Receive)));
            if self.copies == Copies::None && read.start < written.end && written.start < read.end {
                return Err(Obstacle::Overlap);
            }
        }

        // A rank that has one buffer gives it as both.
        let absent = Described::dense(std::ptr::null_mut(), Blocks::Equal(0));
        let (input, output) = (input.or(output).unwrap_or(absent), output.or(input).unwrap_or(absent));
        let (count, irregular) = match (input.blocks, output.blocks) {
            (Blocks::Equal(sent), Blocks::Equal(received)) if sent == received => (sent, None),
            (input, output) => (0, Some(&*irregular.write(Irregular { input, output }))),
        };
        Ok(Call {
            shape: self.shape,
            in_place: self.in_place,
            input: Memory::unbounded(input.start),
            output: Memory::unbounded(output.start),
            patterns: [input.pattern, output.pattern],
            count,
            irregular,
            ..Call::new(collective)
        })
    }

    #[inline(always)]
    pub(super) fn buffer(&self, side: Side) -> &'a Buffer {
        if side == Side::Send { &self.arguments.send } else { &self.arguments.receive }
    }

    #[inline(always)]
    pub(super) fn access(&self, side: Side) -> Access {
        let is_sent = side == Side::Send || self.shape.collective == Bcast && self.is_root;
        Access { reads: is_sent || self.in_place, writes: !is_sent }
    }

    /// Whether the engine may send on what it has written to a buffer. If that held a byte twice, other ranks would get
    /// wrong data. It has no room to do so where only the two ends of a block know its size.
    #[inline(always)]
    pub(super) fn may_forward(&self, side: Side) -> bool {
        self.access(side).writes && (self.in_place || !self.shape.collective.has_private_counts())
    }

    /// The pattern of a buffer that has so many `elements`, if the engine may pack it.
    #[inline(always)]
    pub(super) fn pattern(
        &self,
        side: Side,
        datatype: &'a Datatype,
        elements: impl FnOnce() -> usize,
    ) -> Option<&'a Arc<Pattern>> {
        let is_null = self.buffer(side).address.addr().wrapping_add_signed(datatype.layout.first) < LOWEST_ADDRESS;
        let pattern = datatype.pattern.as_ref().filter(|_| !is_null && !self.must_copy(side))?;
        (!self.may_forward(side) || datatype.is_apart(elements())).then_some(pattern)
    }

    #[inline(always)]
    unsafe fn describe(&mut self, side: Side, holds: Holds, storage: Storage<'a>) -> Result<Described<'a>> {
        // SAFETY: the program's promise.
        unsafe {
            if self.edges(side).is_some_and(|edges| edges.iter().all(Option::is_none)) {
                // Programs give anything for a side on which no neighbour is there.
                Ok(Described::dense(std::ptr::null_mut(), Blocks::Equal(0)))
            } else if holds == Holds::Many && self.shape.collective.is_vector() {
                self.vector_blocks(side, storage)
            } else {
                self.equal_blocks(side, holds)
            }
        }
    }

    #[inline(always)]
    unsafe fn equal_blocks(&mut self, side: Side, holds: Holds) -> Result<Described<'a>> {
        let blocks = if holds == Holds::Many { self.blocks(side) } else { 1 };
        let &Buffer { address, count, datatype, .. } = self.buffer(side);
        let empty = Ok(Described::dense(address, Blocks::Equal(0)));
        // No elements need no datatype.
        if count == 0 && !IS_SHORT {
            return empty;
        }
        // SAFETY: the program's promise.
        let (count, datatype) = (self.count(count)?, unsafe { self.datatype(datatype) }?);
        let bytes = count.checked_mul(datatype.layout.size).ok_or(Obstacle::Overflow)?;
        if bytes == 0 && !(IS_SHORT && datatype.is_dense) {
            return empty;
        }
        self.check_address(side, address, address, datatype)?;
        if IS_SHORT && datatype.is_dense {
            return Ok(Described::dense(address, Blocks::Equal(bytes)));
        }
        let total = product(bytes, blocks)?;
        if let Some(start) = self.usable(side, address, datatype, total) {
            return Ok(Described::dense(start, Blocks::Equal(bytes)));
        } else if let pattern @ Some(_) = self.pattern(side, datatype, || count.saturating_mul(blocks)) {
            return Ok(Described { start: address, blocks: Blocks::Equal(bytes), pattern });
        }
        let (start, access) = (self.new_stage(total)?, self.access(side));
        // Where a neighbour may be missing, each block is staged alone.
        let is_apart = self.neighbours.is_some() && holds == Holds::Many;
        let (runs, count) = if is_apart { (blocks, count) } else { (1, count * blocks) };
        for run in 0..runs {
            let elements = address.wrapping_offset(((run * count) as isize).wrapping_mul(datatype.layout.extent));
            let staged = Staged { elements, count, stage: start.wrapping_add(run * bytes), access, is_padded: false };
            if !is_apart || !self.is_missing(side, run) {
                // SAFETY: the program's promise.
                unsafe { self.stage(staged, datatype) };
            }
        }
        Ok(Described::dense(start, Blocks::Equal(bytes)))
    }
}

/// The offset past the last of some blocks.
#[inline(never)]
pub(super) fn end_of_blocks(counts: &[usize], displacements: Option<&[usize]>) -> usize {
    let Some(displacements) = displacements else { return counts.iter().sum() };
    let ends = counts.iter().zip(displacements).filter(|&(&count, _)| count > 0).map(|(count, start)| count + start);
    ends.max().unwrap_or(0)
}

/// The one mistake for which the engine refuses a call whose buffers are all staged.
#[cold]
fn check_own_block(input: Blocks, output: Blocks, rank: usize) -> Result<()> {
    let [sent, received] = [input, output].map(|blocks| match blocks {
        Blocks::Equal(bytes) => bytes,
        Blocks::Each { counts, .. } => counts[rank],
    });
    if sent == received { Ok(()) } else { Err(Obstacle::OwnBlock { sent, received }) }
}
