//! Finding the bytes of a [view](View), and the memory of a call that has views or a tally.
//!
//! A call whose table would not fit the scratch runs once for each *slice*. Every block is cut into as many slices, each
//! of its own length divided by their number. So whoever knows a block's length knows its slices, and a few long blocks
//! among many empty ones take no more passes than their bytes demand.

use super::combine::Scratch;
use super::stages::Stage;
use crate::Result;
use crate::plan::{LENGTHS, Layout, Local, Plan, Run, Source, Tally, Target, VIEW, Views};
use allhands_coll::schedule::{Buffer, View};
use std::cell::Cell;

const WORD: usize = size_of::<usize>();

/// The tally, the running sums of the lengths of the table's blocks, and the table.
#[derive(Default)]
pub(super) struct Memory {
    scratch: Scratch,
    start: usize,
    blocks: usize,
}

impl Memory {
    fn at(&self, offset: usize) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start + offset)
    }

    fn sums_start(&self) -> *mut usize {
        self.at(size_of::<Tally>()).cast()
    }

    fn table_offset(&self) -> usize {
        (size_of::<Tally>() + (self.blocks + 1) * WORD).next_multiple_of(64)
    }

    pub(super) fn tally(&self) -> Tally {
        // SAFETY: the memory is aligned, and starts with a tally that has been set.
        unsafe { self.at(0).cast::<Tally>().read() }
    }

    pub(super) fn set_tally(&mut self, tally: Tally) {
        // SAFETY: the memory is aligned and long enough, and no round is open.
        unsafe { self.at(0).cast::<Tally>().write(tally) }
    }
}

/// What is known of a view in the current round.
#[derive(Clone, Copy, Default)]
struct Place {
    /// Where its bytes start, if they lie end to end.
    offset: Option<usize>,
    /// The block at which the last walk ended, and the view's bytes before that.
    block: u32,
    before: usize,
}

/// Where a piece of a view is.
pub(super) enum Found {
    /// In the walker's own memory.
    Here(*mut u8),
    /// This far into the caller's input or output.
    InBuffer(usize, usize),
    /// Only a walk finds its bytes.
    Scattered,
}

#[derive(Default)]
pub(super) struct Walker {
    pub(super) memory: Memory,
    pub(super) stage: Stage,
    pub(super) slice: usize,
    pub(super) slices: usize,
    places: Vec<Cell<Place>>,
}

impl Walker {
    /// Makes room for any call of a plan. Rounding its slices up adds at most a byte for each block of the table.
    pub(super) fn provide_for(&mut self, plan: &Plan) -> Result<()> {
        let (program, memory) = (&plan.lowered.program, &mut self.memory);
        memory.blocks = program.table_blocks as usize;
        let table = if memory.blocks > 0 { plan.scratch_bytes + memory.blocks } else { 0 };
        memory.start = memory.scratch.reserve(memory.table_offset() + table)?.expose_provenance();
        self.places.resize(self.places.len().max(program.views.len()), Cell::default());
        Ok(())
    }

    pub(super) fn begin(&mut self, run: &Run) -> Result<()> {
        (self.stage, self.slice, self.slices) = (Stage::Lengths, 0, run.slices());
        self.provide_for(run.plan)
    }

    /// Turns the lengths that the table has been told into running sums, and returns the slices that it needs.
    pub(super) fn sum_lengths(&mut self, run: &Run) -> usize {
        // SAFETY: there is room for these words, and the checker has shown that all but the first have been written.
        let sums = unsafe {
            self.memory.sums_start().write(0);
            std::slice::from_raw_parts_mut(self.memory.sums_start(), self.memory.blocks + 1)
        };
        let mut total = 0usize;
        for sum in sums {
            total = total.saturating_add(*sum);
            *sum = total;
        }
        total.div_ceil(run.plan.scratch_bytes.max(1)).max(1)
    }

    /// The start and the length of the current slice of a block of `bytes`.
    #[inline(always)]
    fn cut(&self, bytes: usize) -> (usize, usize) {
        if self.slices == 1 || bytes == 0 {
            return (0, bytes);
        }
        let each = bytes.div_ceil(self.slices);
        let start = bytes.min(each * self.slice);
        (start, each.min(bytes - start))
    }

    /// Gives `visit` the offset and the length of the current slice of a view's blocks, from number `first` on, for as
    /// long as it returns true.
    #[inline(always)]
    fn visit(&self, run: &Run, views: &Views, view: View, first: u32, mut visit: impl FnMut(usize, usize) -> bool) {
        let placement = &views.placement;
        let mut blocks = view.blocks(first, placement.size(), placement.hierarchy_for_blocks()).map(|it| it as usize);
        match view.buffer().map(|buffer| run.layout(views, usize::from(buffer == Buffer::Output))) {
            Some(Layout::Equal { bytes, step }) => {
                let (start, bytes) = self.cut(bytes);
                blocks.all(|block| visit(block * step + start, bytes))
            }
            Some(listed) => blocks.map(|block| listed.block(block)).all(|(offset, bytes)| {
                let (start, bytes) = self.cut(bytes);
                visit(offset + start, bytes)
            }),
            None if views.tally.is_none() => {
                let bytes = self.cut(run.bytes).1;
                blocks.all(|block| visit(block * bytes, bytes))
            }
            None => {
                // SAFETY: data moves only after the sums have been made, and nothing writes them then.
                let sums = unsafe { std::slice::from_raw_parts(self.memory.sums_start(), self.memory.blocks + 1) };
                blocks.all(|block| match sums[block + 1] - sums[block] {
                    bytes if self.slices == 1 || bytes == 0 => visit(sums[block], bytes),
                    bytes => visit(sums[block] / self.slices + block, self.cut(bytes).1),
                })
            }
        };
    }

    /// The length of an instruction in the current slice. Its views are made ready to be found.
    pub(super) fn measure(&self, run: &Run, views: &Views, index: usize) -> usize {
        let (lowered, instruction) = (&run.plan.lowered, &run.plan.lowered.instructions[index]);
        let extent = lowered.program.ops[index].extent;
        let mut length = match extent.buffer {
            Buffer::Lengths(_) => extent.blocks as usize * WORD,
            Buffer::Tally => size_of::<Tally>(),
            _ => run.length(instruction),
        };
        let source = if let [(Source::Local(local), _)] = *instruction.terms { Some(local) } else { None };
        let target = if let Target::Local(local) = instruction.target { Some(local) } else { None };
        for local in source.into_iter().chain(target).filter(|local| local.buffer == VIEW) {
            let (mut start, mut total, mut is_whole) = (0, 0, true);
            self.visit(run, views, lowered.program.views[local.offset as usize], 0, |offset, bytes| {
                start = if total == 0 { offset } else { start };
                is_whole &= bytes == 0 || offset == start + total;
                total += bytes;
                true
            });
            self.places[local.offset as usize].set(Place { offset: is_whole.then_some(start), ..Place::default() });
            length = total;
        }
        length
    }

    /// Where byte `at` of a view, of its lengths or of the tally is.
    pub(super) fn find(&self, run: &Run, local: Local, at: usize) -> Found {
        if !matches!(local.buffer, VIEW | LENGTHS) {
            return Found::Here(self.memory.at(at));
        }
        let view = &run.plan.lowered.program.views[local.offset as usize];
        match (local.buffer, view.buffer(), self.places[local.offset as usize].get().offset) {
            (LENGTHS, None, _) => {
                Found::Here(self.memory.at(size_of::<Tally>() + (1 + view.first as usize) * WORD + at))
            }
            (VIEW, None, Some(offset)) => Found::Here(self.table().wrapping_add(offset + at)),
            (VIEW, Some(buffer), Some(offset)) => Found::InBuffer(usize::from(buffer == Buffer::Output), offset + at),
            _ => Found::Scattered,
        }
    }

    fn table(&self) -> *mut u8 {
        self.memory.at(self.memory.table_offset())
    }

    /// Copies `bytes` of a view, from its byte `at` on, to `plain` if `PACKS` and otherwise from there.
    ///
    /// # Safety
    /// The run's buffers are as its plan needs them, the view has been [measured](Walker::measure) in this round and
    /// has those bytes, and `plain` is valid for as many.
    pub(super) unsafe fn copy<const PACKS: bool>(
        &self,
        run: &Run,
        local: Local,
        at: usize,
        plain: *mut u8,
        bytes: usize,
    ) {
        let views = run.plan.lowered.views.as_deref().expect("the plan has a view");
        let (view, placement) = (run.plan.lowered.program.views[local.offset as usize], &views.placement);
        let buffer = view.buffer().map(|buffer| usize::from(buffer == Buffer::Output));
        if let (LENGTHS, Some(buffer)) = (local.buffer, buffer) {
            let blocks = view.blocks((at / WORD) as u32, placement.size(), placement.hierarchy_for_blocks());
            let layout = run.layout(views, buffer);
            for (word, block) in (0..bytes / WORD).zip(blocks) {
                // SAFETY: the caller's promise, and the checker has shown that a caller's lengths are only read.
                unsafe { plain.cast::<usize>().add(word).write_unaligned(layout.block(block as usize).1) };
            }
            return;
        }

        let (base, pattern) = buffer.map_or((self.table(), None), |buffer| (run.buffers[buffer], run.patterns[buffer]));
        let cell = &self.places[local.offset as usize];
        // Pieces come in order, so each walk goes on where the last one ended.
        let mut place = Some(cell.get()).filter(|place| place.before <= at).unwrap_or_default();
        self.visit(run, views, view, place.block, |offset, length| {
            let (start, end) = (place.before.max(at), (place.before + length).min(at + bytes));
            if start < end {
                let (offset, plain) = (offset + start - place.before, plain.wrapping_add(start - at));
                // SAFETY: the caller's promise. Binding has checked the caller's blocks, and the slices fit the table.
                unsafe {
                    match pattern {
                        Some(pattern) if PACKS => pattern.pack(base, offset, plain, end - start),
                        Some(pattern) => pattern.unpack(plain, base, offset, end - start),
                        None if PACKS => copy_block(base.add(offset), plain, end - start),
                        None => copy_block(plain, base.add(offset), end - start),
                    }
                }
            }
            let goes_on = place.before + length < at + bytes;
            if goes_on {
                (place.block, place.before) = (place.block + 1, place.before + length);
            }
            goes_on
        });
        cell.set(place);
    }
}

/// # Safety
/// Both are valid for `bytes`, and apart.
#[inline(always)]
unsafe fn copy_block(from: *const u8, into: *mut u8, bytes: usize) {
    use allhands_kernels::copy;
    // SAFETY: the caller's promise.
    unsafe { if bytes <= copy::SHORT { copy::short(from, into, bytes) } else { copy::ordinary()(from, into, bytes) } }
}
