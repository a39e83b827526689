//! Calls that do not reduce. They are described in bytes, which is all that MPI requires to match.

use super::{Attempt, Copies, Obstacle, Result, Side, Workspace, product};
use crate::arguments::Buffer;
use crate::staging::{Access, Staged};
use allhands_coll::shape::{Collective::*, Holds};
use allhands_engine::call::{Blocks, Call, Irregular, Memory};
use std::mem::MaybeUninit;

/// A buffer as the engine sees it.
pub(super) type Described<'a> = (*mut u8, Blocks<'a>);

impl<'a, const IS_SHORT: bool> Attempt<'a, '_, IS_SHORT> {
    #[inline(always)]
    pub(super) unsafe fn transfer(
        &mut self,
        workspace: &'a mut Workspace,
        irregular: &'a mut MaybeUninit<Irregular<'a>>,
    ) -> Result<Call<'a>> {
        let collective = self.shape.collective;
        let [sent, received] = match self.holds {
            [sent, _] if self.in_place && matches!(collective, Scatter | Scatterv) => [sent, None],
            [_, received] if self.in_place => [None, received],
            holds => holds,
        };
        let [counts, displacements, output_counts, output_displacements] =
            self.arrays(&mut workspace.numbers, if collective.is_vector() { self.partners } else { 0 })?;
        // SAFETY: the program's promise.
        let (input, output) = unsafe {
            let input = match sent {
                Some(holds) => Some(self.describe(Side::Send, holds, [counts, displacements])?),
                None => None,
            };
            let output = match received {
                Some(holds) => Some(self.describe(Side::Receive, holds, [output_counts, output_displacements])?),
                None => None,
            };
            (input, output)
        };
        if !IS_SHORT
            && self.copies == Copies::Both
            && !self.is_inter
            && let (Some(input), Some(output)) = (input, output)
        {
            check_own_block(input.1, output.1, self.communicator.groups.rank as usize)?;
        }

        // A rank that has one buffer gives it as both.
        let absent = (std::ptr::null_mut(), Blocks::Equal(0));
        let (input, output) = (input.or(output).unwrap_or(absent), output.or(input).unwrap_or(absent));
        let (count, irregular) = match (input.1, output.1) {
            (Blocks::Equal(sent), Blocks::Equal(received)) if sent == received => (sent, None),
            (input, output) => (0, Some(&*irregular.write(Irregular { input, output }))),
        };
        let (input, output) = (Memory::unbounded(input.0), Memory::unbounded(output.0));
        Ok(Call {
            shape: self.shape,
            in_place: self.in_place,
            input,
            output,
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

    #[inline(always)]
    unsafe fn describe(&mut self, side: Side, holds: Holds, arrays: [&'a mut [usize]; 2]) -> Result<Described<'a>> {
        // SAFETY: the program's promise.
        unsafe {
            if holds == Holds::Many && self.shape.collective.is_vector() {
                self.vector_blocks(side, arrays)
            } else {
                self.equal_blocks(side, if holds == Holds::Many { self.partners } else { 1 })
            }
        }
    }

    #[inline(always)]
    unsafe fn equal_blocks(&mut self, side: Side, blocks: usize) -> Result<Described<'a>> {
        let &Buffer { address, count, datatype, .. } = self.buffer(side);
        let empty = Ok((address, Blocks::Equal(0)));
        // No elements need no datatype.
        if count == 0 && !IS_SHORT {
            return empty;
        }
        // SAFETY: the program's promise.
        let (count, datatype) = (self.count(count)?, unsafe { self.datatype(datatype) }?);
        let bytes = count.checked_mul(datatype.layout.size).ok_or(Obstacle::Overflow)?;
        if bytes == 0 && !IS_SHORT {
            return empty;
        }
        self.check_address(side, address, address, datatype)?;
        let total = if IS_SHORT { 0 } else { product(bytes, blocks)? };
        if let Some(start) = self.usable(side, address, datatype, total) {
            return Ok((start, Blocks::Equal(bytes)));
        }
        let (stage, count, access) = (self.new_stage(total)?, count * blocks, self.access(side));
        // SAFETY: the program's promise.
        unsafe { self.stage(Staged { elements: address, count, stage, access, is_padded: false }, datatype) };
        Ok((stage, Blocks::Equal(bytes)))
    }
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
