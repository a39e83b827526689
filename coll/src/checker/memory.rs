//! Checks what every operation touches.

use super::fault::{Fault, Flaw, describe};
use super::layout::{Layout, blocks, touches, view_of};
use super::relaying;
use super::team::{Id, Team};
use crate::schedule::{Buffer, Span};
use crate::shape::{Collective, Rank};
use std::ops::Range;

/// The buffer in which a rank finds what it brings.
pub(super) fn input_buffer(team: &Team, rank: Rank) -> Buffer {
    let shares_blocks = team.member(rank).in_place && team.specification.overlaid(rank).is_none();
    let has_one_buffer = shares_blocks || team.specification.shape.collective == Collective::Bcast;
    if has_one_buffer { Buffer::Output } else { Buffer::Input }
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
            let view = view_of(team, rank, span)?;
            let buffer = view.buffer()?;
            let of_block = |start| trespass(team, rank, Span { buffer, start, blocks: 1 }, written);
            return blocks(team, view).find_map(of_block);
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
