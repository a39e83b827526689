//! Lays each rank's blocks out as cells, and checks what every operation touches.

use super::fault::{Fault, Flaw, describe};
use super::relaying;
use super::specification::Size;
use super::team::{Action, Id, Team};
use crate::schedule::{Buffer, Route, Span, View};
use crate::shape::{Collective, Rank};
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

    fn known_cells(&self, rank: Rank, span: Span) -> Option<Range<usize>> {
        self.cells(rank, span).filter(|cells| self.sizes[cells.clone()].iter().all(Option::is_some))
    }

    fn add_rank(&mut self, team: &Team, rank: Rank) -> Result<(), Fault> {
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
        if let Some(index) = program.views.iter().position(|&view| !relaying::is_sound(team, rank, view)) {
            return Err(Fault::of_rank(Flaw::Access, rank, format!("has no such blocks as view {index} names")));
        }
        // Only where all blocks are alike does a table know their size untold.
        let is_alike = specification.shape.collective == Collective::Alltoall;
        let size = is_alike.then(|| specification.size(rank, Buffer::Output, rank, |_| false)).flatten();
        self.sizes.extend(std::iter::repeat_n(size, program.table_blocks as usize));
        self.tables.push(first..self.sizes.len());
        self.sizes.push(Some(relaying::TALLY));
        Ok(())
    }

    fn add_views(&mut self, team: &Team, rank: Rank) {
        self.views.push(Vec::new());
        for &view in &team.member(rank).program.views {
            let (first, count) = (self.sizes.len(), view.count() as usize);
            self.reals.extend(self.reals.len()..first);
            for block in relaying::blocks(team, view) {
                let real = self.cell(rank, view, block);
                self.reals.push(real);
                self.sizes.push(self.sizes[real]);
            }
            self.sizes.extend(std::iter::repeat_n(Some(relaying::WORD), count));
            self.views[rank as usize].push([first..first + count, first + count..self.sizes.len()]);
        }
    }
}

/// The buffer in which a rank finds what it brings.
pub(super) fn input_buffer(team: &Team, rank: Rank) -> Buffer {
    let shares_blocks = team.member(rank).in_place && team.specification.overlaid(rank).is_none();
    let has_one_buffer = shares_blocks || team.specification.shape.collective == Collective::Bcast;
    if has_one_buffer { Buffer::Output } else { Buffer::Input }
}

/// The local spans of an action that hold data, and whether each is written.
pub(super) fn touches<'a>(action: &Action<'a>) -> impl Iterator<Item = (Span, bool)> + 'a {
    let routes = action.op.sources.iter().map(|source| (&source.route, false)).chain([(&action.op.target, true)]);
    routes.filter_map(|(route, written)| if let Route::Local(span) = route { Some((*span, written)) } else { None })
}

pub(super) fn check(team: &Team) -> Result<Layout, Fault> {
    let mut layout = Layout::default();
    team.ranks().try_for_each(|rank| layout.add_rank(team, rank))?;
    relaying::tell_lengths(team, &mut layout)?;
    team.ranks().for_each(|rank| layout.add_views(team, rank));
    for (id, action) in team.actions.iter().enumerate() {
        let unknown = || team.fault(id, Flaw::Size, "has a length that the rank does not know");
        let extent = layout.known_cells(action.rank, action.op.extent).ok_or_else(unknown)?;
        for (span, written) in touches(action) {
            let fault = |flaw, problem| team.fault(id, flaw, format!("{problem}: {}", describe(span)));
            let cells = layout.cells(action.rank, span).ok_or_else(|| fault(Flaw::Access, "runs past a buffer"))?;
            if let Some(problem) = trespass(team, action.rank, span, written) {
                return Err(fault(Flaw::Access, problem));
            }
            if layout.sizes[cells] != layout.sizes[extent.clone()] {
                return Err(fault(Flaw::Size, "has a span whose size may differ from the step's"));
            }
        }
        layout.extents.push(extent);
    }
    let sizes = |id: Id| &layout.sizes[layout.extents[id].clone()];
    for (id, action) in team.actions.iter().enumerate() {
        if let Some(&writer) = action.writers.iter().find(|&&writer| sizes(writer) != sizes(id)) {
            return Err(team.fault(id, Flaw::Size, format!("may differ in size from {}", team.site(writer))));
        }
    }
    let mut uses = Vec::new();
    for rank in team.ranks() {
        (0..).map_while(|round| team.round(rank, round)).try_for_each(|round| {
            races(team, &layout, round.clone(), &mut uses).and_then(|()| relaying::races(team, &layout, round))
        })?;
    }
    Ok(layout)
}

fn trespass(team: &Team, rank: Rank, span: Span, written: bool) -> Option<&'static str> {
    match span.buffer {
        Buffer::View(_) => {
            let view = relaying::view_of(team, rank, span)?;
            let buffer = view.buffer()?;
            let of_block = |start| trespass(team, rank, Span { buffer, start, blocks: 1 }, written);
            return relaying::blocks(team, view).find_map(of_block);
        }
        Buffer::Input | Buffer::Output if span.blocks > 0 => {}
        _ => return None,
    }
    let (specification, parts) = (team.specification, team.parts());
    let within = |blocks: Range<u32>| blocks.start <= span.start && span.range().end <= blocks.end;
    let is_input = span.buffer == input_buffer(team, rank) && within(specification.input(rank, parts));
    let is_writable =
        span.buffer == Buffer::Output && within(specification.writable(rank, parts, team.member(rank).in_place));
    if !is_input && !is_writable {
        Some("touches memory that the rank does not have")
    } else if written && !is_writable {
        Some("writes the caller's input")
    } else if specification.is_displaced() && span.blocks > 1 {
        Some("spans several blocks of a buffer with displacements")
    } else {
        None
    }
}

/// Finds a round's conflicts from its spans alone, and then demands that the wiring has ordered each.
fn races(team: &Team, layout: &Layout, round: Range<Id>, uses: &mut Vec<(Span, bool, Id)>) -> Result<(), Fault> {
    uses.clear();
    for id in round {
        let action = &team.actions[id];
        let touched = touches(action).filter(|(span, _)| span.blocks > 0);
        uses.extend(touched.map(|(span, by)| (layout.under(action.rank, span).unwrap_or(span), by, id)));
    }
    uses.sort_unstable_by_key(|&(span, _, id)| (span.buffer, span.start, id));
    for (index, &(span, written, id)) in uses.iter().enumerate() {
        let overlaps = |(other, ..): &&(Span, bool, Id)| other.buffer == span.buffer && other.start < span.range().end;
        let conflicts = uses[index + 1..].iter().take_while(overlaps).filter(|other| written || other.1);
        for &(other_span, other_writes, other) in conflicts {
            let fault = |how| Err(team.fault(other, Flaw::Race, format!("races with {}: {how}", team.site(id))));
            // Only a result is written to the input's blocks, and over several it lies at no known offset.
            let is_askew = |span: Span, written| written && span.buffer == Buffer::Input && span.blocks > 1;
            if is_askew(span, written) || is_askew(other_span, other_writes) {
                return fault("the result may lie over the input that is being read");
            }
            if other_span.start != span.start {
                return fault("their spans overlap but start at different blocks");
            }
            let earlier = (id - team.actions_of(team.actions[id].rank).start) as u32;
            if other != id && !(team.actions[other].op.after.contains(&earlier) && team.actions[id].op.followed) {
                return fault("the wiring does not make it follow");
            }
        }
    }
    Ok(())
}
