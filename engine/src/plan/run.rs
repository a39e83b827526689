//! A plan bound to one call's counts and buffers.

use super::blocks::listed_blocks;
use super::marks::{Listing, sums_of};
use super::size::Size;
use super::{Instruction, Mark, Plan};
use crate::call::{Call, Memory, Reduction, UserOperator};
use crate::members::Members;
use crate::signature::{Purpose, Signature, mix};
use crate::{Error, Result};
use allhands_kernels::pack::Pattern;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

/// One call, as the executor needs it. It borrows all that it can, since most calls are over before they return.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub(crate) plan: &'a Rc<Plan>,
    /// As long as the plan needs. A call in several passes has more: see [`Run::marks_of_pass`].
    pub(crate) marks: &'a [usize],
    /// The schedule's input and output, and their patterns if they have gaps.
    pub(crate) buffers: [*mut u8; 2],
    pub(crate) patterns: [Option<&'a Arc<Pattern>>; 2],
    pub(crate) operator: Option<&'a Arc<dyn UserOperator>>,
    /// The bytes of the vector or of the largest block.
    pub(crate) bytes: usize,
    pub(crate) signature: Signature,
    /// Once it has entered its channel: its number there, the channel's hash with it in it, and its first slot.
    pub(crate) number: u64,
    pub(crate) hash: u64,
    pub(crate) first_slot: u64,
}

impl<'a> Run<'a> {
    /// Checks the call's buffers, and completes its marks.
    #[inline(always)]
    pub(crate) fn new(
        plan: &'a Rc<Plan>,
        call: &Call<'a>,
        size: Size,
        members: &Members,
        marks: &'a mut Vec<usize>,
    ) -> Result<Self> {
        let (recipe, bytes) = (&plan.lowered.recipe, size.bytes);
        let (mut memory, mut patterns) = ([call.input, call.output], call.patterns);
        let mut needs = size.listed.unwrap_or(plan.blocks.map(|blocks| blocks.wrapping_mul(bytes)));
        if plan.sides.in_place {
            needs = [0, needs[0].max(needs[1])];
            (memory[0], patterns[0]) = (memory[1], patterns[1]);
        }
        if !plainly_fits(memory, needs) || patterns[0].is_some() | patterns[1].is_some() {
            examine(plan, call, needs, size.listed.map(|_| &marks[..]), members)?;
        }
        let marks = match bytes <= plan.unsliced {
            true => recipe.fill(marks, bytes, plan.grain),
            false if size.listed.is_some() => fill_listed_passes(plan, marks, bytes, members.size()),
            false => fill_passes(plan, marks, bytes),
        };
        Ok(Self {
            plan,
            marks,
            buffers: memory.map(|memory| memory.start),
            patterns,
            operator: if let Reduction::User(operator) = call.reduction { Some(operator) } else { None },
            bytes,
            signature: Signature { head: plan.signature.head, size: plan.signature.size | size.shared },
            number: 0,
            hash: 0,
            first_slot: 0,
        })
    }

    /// Makes this call `number` of a channel with this hash and next slot.
    #[inline(always)]
    pub(crate) fn enter(&mut self, purpose: Purpose, number: u64, hash: u64, first_slot: u64) {
        self.hash = mix(hash ^ self.plan.head_digest.rotate_left(purpose as u32), self.signature.size);
        (self.signature, self.number, self.first_slot) = (self.signature.for_purpose(purpose), number, first_slot);
    }

    /// How often the program runs, and on how many bytes of the vector or of each block in all but the last pass.
    #[inline(always)]
    pub(crate) fn passes(&self) -> (u64, Option<usize>) {
        match self.bytes <= self.plan.unsliced {
            true => (1, None),
            false => (self.bytes.div_ceil(self.plan.slice) as u64, Some(self.plan.slice)),
        }
    }

    /// How far it moves the lanes on.
    #[inline(always)]
    pub(crate) fn slots(&self) -> u64 {
        self.passes().0 * u64::from(self.plan.lowered.program.slots)
    }

    #[inline(always)]
    pub(crate) fn has_no_gaps(&self) -> bool {
        self.patterns[0].is_none() & self.patterns[1].is_none()
    }

    /// Equal blocks have one table for the full slices and one for the last. Listed blocks have one for each pass.
    pub(crate) fn marks_of_pass(&self, pass: u64) -> &'a [usize] {
        let table = if self.plan.sides.collective.is_vector() { pass } else { u64::from(pass + 1 == self.passes().0) };
        &self.marks[table as usize * self.plan.lowered.marks()..]
    }

    /// Whether it has an equal block for each rank, and not one vector or listed blocks.
    pub(crate) fn has_equal_blocks(&self) -> bool {
        !self.plan.sides.collective.is_elementwise() && !self.plan.sides.collective.is_vector()
    }

    /// The bytes that the caller's input and output have for certain, from their starts.
    pub(crate) fn needs(&self, size: Size) -> [usize; 2] {
        let needs = size.listed.unwrap_or(self.plan.blocks.map(|blocks| blocks * self.bytes));
        if self.plan.sides.in_place { [0, needs[0].max(needs[1])] } else { needs }
    }

    #[inline(always)]
    pub(crate) fn mark(&self, mark: Mark) -> usize {
        debug_assert!((mark as usize) < self.marks.len());
        // SAFETY: lowering gave out only marks of its recipe, and the table has all of those.
        unsafe { *self.marks.get_unchecked(mark as usize) }
    }

    #[inline(always)]
    pub(crate) fn length(&self, instruction: &Instruction) -> usize {
        self.mark(instruction.extent[1]) - self.mark(instruction.extent[0])
    }

    /// A copy that can outlive the call's arguments. It takes over `marks`, for their room.
    #[inline(always)]
    pub(crate) fn save(&self, mut marks: Vec<usize>) -> SavedRun {
        match &self.plan.lowered.views {
            None => self.marks.clone_into(&mut marks),
            Some(views) => views.save(self.marks, &mut marks),
        }
        let Self { buffers, bytes, signature, number, hash, first_slot, .. } = *self;
        let (plan, patterns, operator) =
            (self.plan.clone(), self.patterns.map(|it| it.cloned()), self.operator.cloned());
        SavedRun { plan, marks, buffers, patterns, operator, bytes, signature, number, hash, first_slot }
    }
}

/// A [`Run`] that owns what that borrows: a call that waits in a queue, or a persistent one.
pub(crate) struct SavedRun {
    pub(crate) plan: Rc<Plan>,
    pub(crate) marks: Vec<usize>,
    buffers: [*mut u8; 2],
    patterns: [Option<Arc<Pattern>>; 2],
    pub(crate) operator: Option<Arc<dyn UserOperator>>,
    bytes: usize,
    pub(crate) signature: Signature,
    pub(crate) number: u64,
    pub(crate) hash: u64,
    first_slot: u64,
}

impl SavedRun {
    #[inline(always)]
    pub(crate) fn run(&self) -> Run<'_> {
        let Self { ref plan, ref marks, buffers, bytes, signature, number, hash, first_slot, .. } = *self;
        let (patterns, operator) = (self.patterns.each_ref().map(Option::as_ref), self.operator.as_ref());
        Run { plan, marks, buffers, patterns, operator, bytes, signature, number, hash, first_slot }
    }
}

/// Fills a table for the full slices and one for the last, and returns both.
#[cold]
fn fill_passes<'a>(plan: &Plan, marks: &'a mut [usize], bytes: usize) -> &'a [usize] {
    let recipe = &plan.lowered.recipe;
    let (full, last) = marks.split_at_mut(recipe.marks());
    last[0] = 0;
    recipe.fill(full, plan.slice, plan.grain);
    recipe.fill(last, (bytes - 1) % plan.slice + 1, plan.grain);
    &marks[..2 * recipe.marks()]
}

/// Fills a table for each pass of a reduce-scatter, in which every block is cut down to its share of that slice.
///
/// In place, a pass writes its slice of the result over bytes that lie no further into their own blocks, and so have
/// been read by the end of that pass.
#[cold]
fn fill_listed_passes<'a>(plan: &Plan, marks: &'a mut Vec<usize>, bytes: usize, ranks: usize) -> &'a [usize] {
    let (recipe, passes) = (&plan.lowered.recipe, bytes.div_ceil(plan.slice));
    marks.resize(marks.len().max(passes * recipe.marks()), 0);
    // Backwards, since the first table has the whole blocks until its own turn.
    for pass in (0..passes).rev() {
        marks.copy_within(..recipe.given, pass * recipe.marks());
        let (table, mut whole, mut total) = (&mut marks[pass * recipe.marks()..], 0, 0);
        for sum in &mut table[sums_of(0, ranks)..][1..=ranks] {
            let block = *sum - std::mem::replace(&mut whole, *sum);
            total += block.saturating_sub(pass * plan.slice).min(plan.slice);
            *sum = total;
        }
        recipe.fill(table, plan.slice, plan.grain);
    }
    &marks[..passes * recipe.marks()]
}

/// Whether the buffers are long enough, and apart at first sight.
#[inline(always)]
fn plainly_fits([input, output]: [Memory; 2], [read, written]: [usize; 2]) -> bool {
    let (from, to) = (input.start.addr(), output.start.addr());
    (read == 0 || input.bytes >= read && from != 0 && from.wrapping_sub(to) >= written)
        && (written == 0 || output.bytes >= written && to != 0 && to.wrapping_sub(from) >= read)
}

/// Refuses buffers that are null, short or overlapping. `listed` has the marks if the blocks are listed.
#[inline(never)]
fn examine(plan: &Plan, call: &Call, needs: [usize; 2], listed: Option<&[usize]>, members: &Members) -> Result<()> {
    let memory = [call.input, call.output];
    for (buffer, name) in [(0, "input"), (1, "output")] {
        let (Memory { start, bytes }, need) = (memory[buffer], needs[buffer]);
        if bytes < need {
            let cause = format!("the {name} is too short: it has {bytes} bytes and the call needs {need}");
            return Err(Error::argument(cause));
        } else if start.is_null() && need > 0 && call.patterns[buffer].is_none() {
            return Err(Error::argument(format_args!("the {name} is null, but the call needs {need} bytes of it")));
        }
    }
    if needs.contains(&0) && call.patterns == [None, None] {
        return Ok(());
    } else if call.patterns != [None, None] {
        if plan.sides.collective.reduces() {
            return Err(Error::argument("a reduction takes no buffer with gaps; pack its elements first"));
        }
        // Each may rightly lie in the other's gaps, so only the first bytes are compared.
        let first = |buffer: usize| {
            let offset = call.patterns[buffer].map_or(Some(0), |pattern| pattern.adjacent(1));
            offset.map(|offset| memory[buffer].start.wrapping_offset(offset))
        };
        return if !needs.contains(&0) && listed.is_none() && first(0) == first(1) {
            Err(overlap(plan))
        } else {
            Ok(())
        };
    }

    // Displaced blocks of one buffer may rightly lie in the gaps of the other.
    let mut blocks: Vec<(usize, usize, usize)> = Vec::new();
    for buffer in 0..2 {
        let at = |offset: usize| memory[buffer].start.addr().saturating_add(offset);
        let mut add = |block: Range<usize>| blocks.push((at(block.start), at(block.end), buffer));
        match listed.filter(|_| plan.sides.sizes_of(buffer == 1) == buffer) {
            Some(marks) => listed_blocks(marks, buffer, &Listing::of(plan.sides.collective, members)).for_each(add),
            None => add(0..needs[buffer]),
        }
    }
    blocks.sort_unstable();
    let mut reach = [0; 2];
    for (start, end, buffer) in blocks {
        if start < reach[1 - buffer] {
            return Err(overlap(plan));
        }
        reach[buffer] = reach[buffer].max(end);
    }
    Ok(())
}

fn overlap(plan: &Plan) -> Error {
    let other_mend = if plan.sides.collective.is_neighbourhood() { "" } else { ", or work in place" };
    Error::argument(format_args!("the input and the output overlap; separate them{other_mend}"))
}
