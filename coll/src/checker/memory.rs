//! Lays each rank's blocks out as cells, and checks what every operation touches.

use super::fault::{Fault, Flaw, describe};
use super::specification::Size;
use super::team::{Action, Id, Team};
use crate::schedule::{Buffer, Route, Span};
use crate::shape::{Collective, Rank};
use std::ops::Range;

/// One cell for each block of each buffer of each rank.
pub(super) struct Layout {
    /// Each cell's size, if its rank knows it.
    pub(super) sizes: Vec<Option<Size>>,
    /// The cells that give each action its length.
    pub(super) extents: Vec<Range<usize>>,
    /// For each rank, the cells of its input, its output and its scratch buffers.
    buffers: Vec<Vec<Range<usize>>>,
    /// For each rank, the blocks of its input that its result may lie over.
    overlaid: Vec<Option<Range<u32>>>,
}

impl Layout {
    /// The cells of a span, if it lies within its buffer.
    pub(super) fn cells(&self, rank: Rank, span: Span) -> Option<Range<usize>> {
        if span.blocks == 0 {
            return Some(0..0);
        }
        let span = self.under(rank, span).filter(|under| under.blocks == 1).unwrap_or(span);
        let buffer = self.buffers[rank as usize].get(match span.buffer {
            Buffer::Input => 0,
            Buffer::Output => 1,
            Buffer::Scratch(index) => index as usize + 2,
        })?;
        let start = buffer.start + span.start as usize;
        Some(start..start + span.blocks as usize).filter(|cells| cells.end <= buffer.end)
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
                let cells = self.known_cells(rank, span).filter(|_| !matches!(span.buffer, Buffer::Scratch(_)));
                let problem = || format!("sizes scratch {index} like {}, whose size it does not know", describe(span));
                self.sizes.extend_from_within(cells.ok_or_else(|| Fault::of_rank(Flaw::Size, rank, problem()))?);
            }
            self.buffers[rank as usize].push(first..self.sizes.len());
        }
        Ok(())
    }
}

/// The buffer in which a rank finds what it brings.
pub(super) fn input_buffer(team: &Team, rank: Rank) -> Buffer {
    let shares_blocks = team.member(rank).in_place && team.specification.overlaid(rank).is_none();
    let has_one_buffer = shares_blocks || team.specification.shape.collective == Collective::Bcast;
    if has_one_buffer { Buffer::Output } else { Buffer::Input }
}

/// The local spans of an action that hold data, and whether each is written.
fn touches<'a>(action: &Action<'a>) -> impl Iterator<Item = (Span, bool)> + 'a {
    let routes = action.op.sources.iter().map(|source| (&source.route, false)).chain([(&action.op.target, true)]);
    routes.filter_map(|(route, written)| if let Route::Local(span) = route { Some((*span, written)) } else { None })
}

pub(super) fn check(team: &Team) -> Result<Layout, Fault> {
    let mut layout = Layout { sizes: Vec::new(), extents: Vec::new(), buffers: Vec::new(), overlaid: Vec::new() };
    team.ranks().try_for_each(|rank| layout.add_rank(team, rank))?;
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
        (0..)
            .map_while(|round| team.round(rank, round))
            .try_for_each(|round| races(team, &layout, round, &mut uses))?;
    }
    Ok(layout)
}

fn trespass(team: &Team, rank: Rank, span: Span, written: bool) -> Option<&'static str> {
    if span.blocks == 0 || matches!(span.buffer, Buffer::Scratch(_)) {
        return None;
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
