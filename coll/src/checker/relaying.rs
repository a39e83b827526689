//! The rules for [views](crate::schedule::View), lengths and the tally.
//!
//! A view has cells of its own, which [stand for](Layout::real) those of its blocks. So sizes and values are checked as
//! for any span. The size of a block of a table is the size of whichever block told it its length, and a message into
//! it must have that size for all counts. That is what shows that the lengths take the same way as the data.
//!
//! Leaving out an empty message at both ends only takes waits away, so it needs no further search for deadlock.

use super::fault::{Fault, Flaw};
use super::layout::{Layout, blocks, touches, view_of};
use super::team::{Id, Team};
use crate::schedule::{Buffer, Route, Span, View, Viewed};
use std::collections::HashMap;

/// Gives each block of each table its size.
pub(super) fn tell_lengths(team: &Team, layout: &mut Layout) -> Result<(), Fault> {
    for (id, action) in team.actions.iter().enumerate() {
        let Route::Local(into @ Span { buffer: Buffer::Lengths(_), .. }) = action.op.target else { continue };
        let teller = action.writers.first().map_or(action, |&writer| &team.actions[writer]);
        let told = match teller.op.sources[..] {
            [ref only] => match only.route {
                Route::Local(span @ Span { buffer: Buffer::Lengths(_), .. }) => view_of(team, teller.rank, span),
                _ => None,
            },
            _ => None,
        };
        let row = view_of(team, action.rank, into).filter(|it| *it == View::run(Viewed::Table, it.first, it.count()));
        let Some((told, row)) = told.filter(|view| view.buffer().is_some()).zip(row) else {
            return Err(team.fault(
                id,
                Flaw::Form,
                "does not tell a run of the table the lengths of a caller's blocks",
            ));
        };
        for (from, to) in blocks(team, told).zip(blocks(team, row)) {
            let [from, to] = [layout.cell(teller.rank, told, from), layout.cell(action.rank, row, to)];
            let size = layout.sizes[from];
            if std::mem::replace(&mut layout.sizes[to], size).is_some() {
                return Err(team.fault(id, Flaw::Size, "tells a block of the table a length that it has already"));
            }
        }
    }
    match team.ranks().find(|&rank| layout.sizes[layout.table(rank)].contains(&None)) {
        Some(rank) => Err(Fault::of_rank(Flaw::Size, rank, "is not told the length of every block of its table")),
        None => Ok(()),
    }
}

/// Demands that lengths, the tally and the data follow each other, and that all ranks have a tally if any needs one.
pub(super) fn check_order(team: &Team) -> Result<(), Fault> {
    let is_private = team.specification.shape.collective.has_private_counts();
    let has_tally = |rank| team.member(rank).program.tally().is_some();
    let is_needed =
        team.ranks().any(|rank| has_tally(rank) || is_private && team.member(rank).program.table_blocks > 0);
    for rank in team.ranks() {
        if has_tally(rank) != (is_needed && is_private) {
            return Err(Fault::of_rank(Flaw::Form, rank, "must have a tally if, and only if, private counts need one"));
        }
        let (tally, actions) = (team.member(rank).program.tally().unwrap_or(0..0), team.actions_of(rank));
        for (index, id) in actions.enumerate() {
            let extent = team.actions[id].op.extent;
            let is_in_place = match extent.buffer {
                Buffer::Tally => true,
                Buffer::Lengths(_) => index < tally.start,
                _ => index >= tally.end || index < tally.start && extent.blocks == 0,
            };
            if !is_in_place {
                return Err(team.fault(
                    id,
                    Flaw::Form,
                    "is out of order: lengths come before the tally, and data after",
                ));
            }
        }
    }
    Ok(())
}

/// Two steps of a round that meet through a view must both have the same blocks there, and follow each other.
pub(super) fn races(team: &Team, layout: &Layout, round: std::ops::Range<Id>) -> Result<(), Fault> {
    let is_view = |span: Span| matches!(span.buffer, Buffer::View(_));
    let spans = || round.clone().flat_map(|id| touches(&team.actions[id]).map(move |(span, by)| (id, span, by)));
    if !spans().any(|(_, span, _)| is_view(span)) {
        return Ok(());
    }
    let rank = team.actions[round.start].rank;
    let cells = |span| layout.cells(rank, span).expect("the spans have been checked").map(|cell| layout.real(cell));
    let mut users: HashMap<usize, Vec<(Id, Span, bool)>> = HashMap::new();
    for (id, span, writes) in spans() {
        for cell in cells(span) {
            let earlier = users.entry(cell).or_default();
            for &(other, its_span, _) in
                earlier.iter().filter(|it| (writes || it.2) && (is_view(span) || is_view(it.1)))
            {
                let index = (other - team.actions_of(rank).start) as u32;
                let follows = team.actions[id].op.after.contains(&index) && team.actions[other].op.followed;
                if !follows || !cells(span).eq(cells(its_span)) {
                    return Err(team.fault(id, Flaw::Race, format!("races with {} through a view", team.site(other))));
                }
            }
            earlier.push((id, span, writes));
        }
    }
    Ok(())
}
