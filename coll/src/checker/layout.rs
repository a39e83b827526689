//! Lays each rank's blocks out as cells.

use super::fault::{Fault, Flaw, describe};
use super::specification::Size;
use super::team::{Action, Team};
use crate::schedule::{Axis, Buffer, Route, Span, View};
use crate::shape::Collective::{Allgatherv, Alltoall, Alltoallv, Gatherv, Scatterv};
use crate::shape::Rank;
use std::ops::Range;

/// One cell for each block of each buffer of each rank.
#[derive(Default)]
pub(super) struct Layout {
    /// Each cell's size, if its rank knows it.
    pub(super) sizes: Vec<Option<Size>>,
    /// The cells that give each action its length.
    pub(super) extents: Vec<Range<usize>>,
    /// For each rank, the cells of its input, its output and its scratch buffers.
    buffers: Vec<Vec<Range<usize>>>,
    /// For each rank, the blocks of its input that its result may lie over.
    overlaid: Vec<Option<Range<u32>>>,
    /// For each rank, the cells of its table, which its tally follows, and those of each view and of its lengths.
    tables: Vec<Range<usize>>,
    views: Vec<Vec<[Range<usize>; 2]>>,
    /// The cell that each one stands for, as far as the last view's.
    reals: Vec<usize>,
}

impl Layout {
    /// The cells of a span, if it lies within its buffer.
    pub(super) fn cells(&self, rank: Rank, span: Span) -> Option<Range<usize>> {
        if span.blocks == 0 {
            return Some(0..0);
        }
        let span = self.under(rank, span).filter(|under| under.blocks == 1).unwrap_or(span);
        let (buffers, tally) =
            (&self.buffers[rank as usize], self.tables.get(rank as usize).map(|it| it.end..it.end + 1));
        let whole = |index: u32, kind: usize| {
            let cells = &self.views.get(rank as usize)?.get(index as usize)?[kind];
            (cells.len() == span.blocks as usize).then_some(cells)
        };
        let buffer = match span.buffer {
            Buffer::Input => buffers.first(),
            Buffer::Output => buffers.get(1),
            Buffer::Scratch(index) => buffers.get(index as usize + 2),
            Buffer::View(index) => whole(index, 0),
            Buffer::Lengths(index) => whole(index, 1),
            Buffer::Tally => tally.as_ref(),
        }?;
        let start = buffer.start + span.start as usize;
        Some(start..start + span.blocks as usize).filter(|cells| cells.end <= buffer.end)
    }

    /// The cell of the block that a view's cell shows. Any other cell is real itself.
    pub(super) fn real(&self, cell: usize) -> usize {
        self.reals.get(cell).copied().unwrap_or(cell)
    }

    /// The real cell of one of a view's blocks.
    pub(super) fn cell(&self, rank: Rank, view: View, block: u32) -> usize {
        let cells = view
            .buffer()
            .map_or(self.table(rank), |it| self.buffers[rank as usize][usize::from(it == Buffer::Output)].clone());
        cells.start + block as usize
    }

    pub(super) fn table(&self, rank: Rank) -> Range<usize> {
        self.tables[rank as usize].clone()
    }

    /// The input that may be lost when `span` is written. A result that covers one block exactly shares its cell.
    pub(super) fn under(&self, rank: Rank, span: Span) -> Option<Span> {
        let is_result = span == Span { buffer: Buffer::Output, start: rank, blocks: 1 };
        let blocks = self.overlaid[rank as usize].clone().filter(|_| is_result)?;
        Some(Span { buffer: Buffer::Input, start: blocks.start, blocks: blocks.len() as u32 })
    }

    pub(super) fn known_cells(&self, rank: Rank, span: Span) -> Option<Range<usize>> {
        self.cells(rank, span).filter(|cells| self.sizes[cells.clone()].iter().all(Option::is_some))
    }

    pub(super) fn add_rank(&mut self, team: &Team, rank: Rank) -> Result<(), Fault> {
        let specification = team.specification;
        self.buffers.push(Vec::new());
        self.overlaid.push(specification.overlaid(rank).filter(|_| team.member(rank).in_place));
        for buffer in [Buffer::Input, Buffer::Output] {
            let first = self.sizes.len();
            let size = |block| specification.size(rank, buffer, block, |rank| team.member(rank).in_place);
            self.sizes.extend((0..specification.blocks(rank, team.parts())).map(size));
            self.buffers[rank as usize].push(first..self.sizes.len());
        }
        for (index, spans) in team.member(rank).program.scratch.iter().enumerate() {
            let first = self.sizes.len();
            for &span in spans {
                let cells =
                    self.known_cells(rank, span).filter(|_| matches!(span.buffer, Buffer::Input | Buffer::Output));
                let problem = || format!("sizes scratch {index} like {}, whose size it does not know", describe(span));
                self.sizes.extend_from_within(cells.ok_or_else(|| Fault::of_rank(Flaw::Size, rank, problem()))?);
            }
            self.buffers[rank as usize].push(first..self.sizes.len());
        }
        let (first, program) = (self.sizes.len(), &team.member(rank).program);
        if let Some(index) = program.views.iter().position(|&view| !is_sound(team, rank, view)) {
            return Err(Fault::of_rank(Flaw::Access, rank, format!("has no such blocks as view {index} names")));
        }
        // Only where all blocks are alike does a table know their size untold.
        let is_alike = specification.shape.collective == Alltoall;
        let size = is_alike.then(|| specification.size(rank, Buffer::Output, rank, |_| false)).flatten();
        self.sizes.extend(std::iter::repeat_n(size, program.table_blocks as usize));
        self.tables.push(first..self.sizes.len());
        self.sizes.push(Some(TALLY));
        Ok(())
    }

    pub(super) fn add_views(&mut self, team: &Team, rank: Rank) {
        self.views.push(Vec::new());
        for &view in &team.member(rank).program.views {
            let (first, count) = (self.sizes.len(), view.count() as usize);
            self.reals.extend(self.reals.len()..first);
            for block in blocks(team, view) {
                let real = self.cell(rank, view, block);
                self.reals.push(real);
                self.sizes.push(self.sizes[real]);
            }
            self.sizes.extend(std::iter::repeat_n(Some(WORD), count));
            self.views[rank as usize].push([first..first + count, first + count..self.sizes.len()]);
        }
    }
}

/// The local spans of an action that hold data, and whether each is written.
pub(super) fn touches<'a>(action: &Action<'a>) -> impl Iterator<Item = (Span, bool)> + 'a {
    let routes = action.op.sources.iter().map(|source| (&source.route, false)).chain([(&action.op.target, true)]);
    routes.filter_map(|(route, written)| if let Route::Local(span) = route { Some((*span, written)) } else { None })
}

/// The sizes of a length and of a tally.
const WORD: Size = Size(u32::MAX, 0);
const TALLY: Size = Size(u32::MAX, 1);

/// The view that a span of a view or of lengths names, if that is sound and the span is all of it.
pub(super) fn view_of(team: &Team, rank: Rank, span: Span) -> Option<View> {
    let (Buffer::View(index) | Buffer::Lengths(index)) = span.buffer else { return None };
    team.member(rank).program.views.get(index as usize).copied().filter(|view| span.range() == (0..view.count()))
}

pub(super) fn blocks<'a>(team: &'a Team, view: View) -> impl Iterator<Item = u32> + 'a {
    let placement = team.specification.placement;
    view.blocks(0, placement.size(), placement.hierarchy_for_blocks())
}

/// Whether a view has blocks, and all of them exist.
fn is_sound(team: &Team, rank: Rank, view: View) -> bool {
    let reach = |axis: Axis| u64::from(axis.count.saturating_sub(1)) * u64::from(axis.stride);
    let has_views =
        matches!(team.specification.shape.collective, Gatherv | Scatterv | Allgatherv | Alltoall | Alltoallv);
    let end = match view.buffer() {
        None => team.member(rank).program.table_blocks,
        Some(Buffer::Input | Buffer::Output) if has_views => 2 * team.ranks().end,
        Some(_) => 0,
    };
    view.count() > 0 && u64::from(view.first) + reach(view.outer) + reach(view.inner) < end.into()
}
