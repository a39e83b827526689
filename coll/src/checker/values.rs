//! Runs the team on symbols and compares its outputs with the specification.
//!
//! The rounds are free of races, so every order in which the engine may run them gives these same values.

use super::fault::{Fault, Flaw};
use super::layout::Layout;
use super::memory::input_buffer;
use super::specification::{Wanted, is_fixed_split};
use super::team::{Id, Team};
use crate::schedule::{Buffer, Route, Span};
use crate::shape::{Order, Rank};
use std::collections::HashSet;

/// An index into [`Values`]. Copies of a value share it, so moving a block costs one word.
type Value = u32;
const UNWRITTEN: Value = Value::MAX;
const OVERWRITTEN: Value = Value::MAX - 1;

/// The block that a tally is.
const TALLY: u32 = u32::MAX;

/// Expressions with more leaves than this are summarised in messages.
const LEAVES_SHOWN: u32 = 40;

/// A block of an input, or the combination of two values, with a summary that makes the usual comparison immediate.
#[derive(Clone, Copy)]
struct Expression {
    operands: Option<(Value, Value)>,
    /// The rank and the block of its leftmost leaf.
    first: Rank,
    block: u32,
    leaves: u32,
    /// Whether it is the summation tree over that block of `leaves` ranks from `first` on.
    is_fixed: bool,
}

#[derive(Default)]
struct Values(Vec<Expression>);

impl Values {
    fn add(&mut self, expression: Expression) -> Value {
        self.0.push(expression);
        self.0.len() as Value - 1
    }

    fn join(&mut self, left: Value, right: Value) -> Value {
        let (one, other) = (self.0[left as usize], self.0[right as usize]);
        let is_fixed = (one.is_fixed && other.is_fixed)
            && (one.block, one.first + one.leaves) == (other.block, other.first)
            && is_fixed_split(one.leaves, other.leaves);
        let leaves = one.leaves.saturating_add(other.leaves);
        self.add(Expression { operands: Some((left, right)), leaves, is_fixed, ..one })
    }

    fn is_fixed(&self, value: Value, wanted: &Wanted) -> bool {
        let Expression { first, block, leaves, is_fixed, .. } = self.0[value as usize];
        is_fixed && block == wanted.block && (first..first + leaves) == wanted.ranks
    }

    fn has_each_once(&self, value: Value, wanted: &Wanted) -> bool {
        if self.0[value as usize].leaves as usize != wanted.ranks.len() {
            return false;
        }
        let (mut seen, mut open) = (vec![false; wanted.ranks.end as usize], vec![value]);
        while let Some(value) = open.pop() {
            match self.0[value as usize] {
                Expression { operands: Some((left, right)), .. } => open.extend([left, right]),
                Expression { first, block, .. } if block != wanted.block || !wanted.ranks.contains(&first) => {
                    return false;
                }
                Expression { first, .. } if std::mem::replace(&mut seen[first as usize], true) => return false,
                _ => {}
            }
        }
        true
    }

    fn show(&self, value: Value) -> String {
        match self.0[value as usize] {
            Expression { leaves, .. } if leaves > LEAVES_SHOWN => format!("a combination of {leaves} blocks"),
            Expression { operands: Some((left, right)), .. } => format!("({} + {})", self.show(left), self.show(right)),
            Expression { first, block, .. } => format!("rank{first}[{block}]"),
        }
    }
}

pub(super) fn check(team: &Team, layout: &Layout, order: &[Id]) -> Result<(), Fault> {
    let (specification, parts) = (team.specification, team.parts());
    let first_cell = |rank, span| layout.cells(rank, span).expect("the spans have been checked").start;
    let cell = |rank, buffer, start| first_cell(rank, Span { buffer, start, blocks: 1 });
    let mut values = Values::default();
    let mut cells = vec![UNWRITTEN; layout.sizes.len()];
    for rank in team.ranks() {
        for block in specification.input(rank, parts) {
            let leaf = Expression { operands: None, first: rank, block, leaves: 1, is_fixed: true };
            cells[cell(rank, input_buffer(team, rank), block)] = values.add(leaf);
        }
        let leaf = Expression { operands: None, first: rank, block: TALLY, leaves: 1, is_fixed: true };
        cells[first_cell(rank, Span::TALLY)] = values.add(leaf);
    }

    // Each message gets cells of its own, after those of the buffers.
    let mut results = vec![0; team.actions.len()];
    let (mut operands, mut stack) = (Vec::new(), Vec::new());
    // Lengths have been followed already, to find the sizes.
    for &id in order.iter().filter(|&&id| !matches!(team.actions[id].op.extent.buffer, Buffer::Lengths(_))) {
        let action = &team.actions[id];
        let blocks = action.op.extent.blocks as usize;
        if blocks > 0
            && action.op.sources.len() > 1
            && !specification.shape.collective.reduces()
            && action.op.extent != Span::TALLY
        {
            return Err(team.fault(id, Flaw::Form, "combines data, but the collective has no operator"));
        }
        let mut writers = action.writers.iter();
        operands.clear();
        operands.extend(action.op.sources.iter().map(|source| match source.route {
            Route::Local(span) => (first_cell(action.rank, span), source.merges),
            _ => (results[*writers.next().expect("each message has a writer")], source.merges),
        }));
        results[id] = match action.op.target {
            Route::Local(span) => first_cell(action.rank, span),
            _ => {
                cells.resize(cells.len() + blocks, UNWRITTEN);
                cells.len() - blocks
            }
        };
        for block in 0..blocks {
            for &(first, merges) in &operands {
                let mut value = cells[layout.real(first + block)];
                if value == OVERWRITTEN {
                    return Err(team.fault(id, Flaw::Access, "reads input that the result may have overwritten"));
                } else if value == UNWRITTEN {
                    return Err(team.fault(id, Flaw::Access, "reads a block that nothing has written"));
                }
                for _ in 0..merges {
                    value = values.join(stack.pop().expect("the brackets have been checked"), value);
                }
                stack.push(value);
            }
            cells[layout.real(results[id] + block)] = stack.pop().expect("the brackets have been checked");
        }
        if let Route::Local(span) = action.op.target
            && let Some(under) = layout.under(action.rank, span).filter(|under| under.blocks > 1)
        {
            cells[first_cell(action.rank, under)..][..under.blocks as usize].fill(OVERWRITTEN);
        }
    }

    let is_any_order = specification.shape.order == Order::Any;
    let mut counted = HashSet::new();
    let all_tallies = Wanted { ranks: team.ranks(), block: TALLY };
    for rank in team.ranks() {
        let has_tally = team.member(rank).program.tally().is_some();
        if has_tally && !values.has_each_once(cells[first_cell(rank, Span::TALLY)], &all_tallies) {
            return Err(Fault::of_rank(Flaw::Result, rank, "does not get every rank's tally, each once"));
        }
        for block in specification.output(rank, parts) {
            let Some(wanted) = specification.wanted(rank, block) else { continue };
            let place = cell(rank, Buffer::Output, block);
            let value = cells[place];
            let mut is_complete =
                || !counted.insert((value, wanted.ranks.clone(), wanted.block)) || values.has_each_once(value, &wanted);
            if value != UNWRITTEN && (values.is_fixed(value, &wanted) || is_any_order && is_complete()) {
                continue;
            }
            let (first, last, number) = (wanted.ranks.start, wanted.ranks.end - 1, wanted.block);
            let expected = match (first == last, is_any_order) {
                (true, _) => format!("rank{first}[{number}]"),
                (false, true) => format!("block {number} of ranks {first} to {last}, each once"),
                (false, false) => format!("the summation tree over block {number} of ranks {first} to {last}"),
            };
            let found = if value == UNWRITTEN { "nothing".into() } else { values.show(value) };
            let problem = format!("leaves {found} in block {block} of the output, instead of {expected}");
            let wrote = |&id: &Id| (results[id]..results[id] + layout.extents[id].len()).contains(&place);
            return Err(match team.actions_of(rank).rev().find(wrote) {
                Some(id) => team.fault(id, Flaw::Result, problem),
                None => Fault::of_rank(Flaw::Result, rank, problem),
            });
        }
    }
    Ok(())
}
