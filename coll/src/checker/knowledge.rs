//! Follows what each rank can know about the others: who has entered, and whose output is complete.
//!
//! An operation knows what its rank knew when the round began, what its messages knew, and what the operations that it
//! follows knew. Its neighbours in the round tell it nothing, since they may run later.

use super::fault::{Fault, Flaw};
use super::team::{Action, Id, Team};
use crate::schedule::{Buffer, Route, Span};
use crate::shape::{Collective, Mode, Rank};
use std::ops::Range;

/// A table of sets of ranks.
struct Sets {
    words: Vec<u64>,
    width: usize,
}

impl Sets {
    fn insert(&mut self, set: usize, rank: Rank) {
        self.words[set * self.width + rank as usize / 64] |= 1 << (rank % 64);
    }

    fn absorb(&mut self, set: usize, other: usize) {
        (0..self.width).for_each(|word| self.words[set * self.width + word] |= self.words[other * self.width + word]);
    }

    fn missing(&self, set: usize, ranks: Range<Rank>) -> impl Iterator<Item = Rank> {
        ranks.filter(move |rank| self.words[set * self.width + *rank as usize / 64] >> (rank % 64) & 1 == 0)
    }
}

/// Spreads the news that each rank has finished its first `rounds[rank]` rounds. The result has a set for each action,
/// and then one for each rank as it returns.
fn spread(team: &Team, order: &[Id], rounds: &[usize]) -> Sets {
    let (width, of_rank) = (team.members.len().div_ceil(64), |rank: Rank| team.actions.len() + rank as usize);
    let mut sets = Sets { words: vec![0; (team.actions.len() + team.members.len()) * width], width };
    team.ranks().filter(|&rank| rounds[rank as usize] == 0).for_each(|rank| sets.insert(of_rank(rank), rank));
    for &id in order {
        let action = &team.actions[id];
        let (own, first) = (of_rank(action.rank), team.actions_of(action.rank).start);
        sets.absorb(id, own);
        action.writers.iter().for_each(|&writer| sets.absorb(id, writer));
        action.op.after.iter().for_each(|&earlier| sets.absorb(id, first + earlier as usize));
        if let Some(round) = team.round(action.rank, action.round).filter(|round| round.end == id + 1) {
            round.for_each(|done| sets.absorb(own, done));
            if rounds[action.rank as usize] == action.round + 1 {
                sets.insert(own, action.rank);
            }
        }
    }
    sets
}

pub(super) fn check(team: &Team, order: &[Id]) -> Result<(), Fault> {
    let shape = team.specification.shape;
    let at_return = |rank: Rank| team.actions.len() + rank as usize;
    if shape.entry == Mode::All || shape.collective == Collective::Barrier {
        let entered = spread(team, order, &vec![0; team.members.len()]);
        let is_data = |span: Span| span.blocks > 0 && !matches!(span.buffer, Buffer::Lengths(_) | Buffer::Tally);
        for (id, _) in team.actions.iter().enumerate().filter(|(_, action)| is_data(action.op.extent)) {
            if let Some(late) = entered.missing(id, team.ranks()).next() {
                return Err(team.fault(id, Flaw::Entry, format!("may move data before rank {late} has entered")));
            }
        }
        for rank in team.ranks().filter(|_| shape.collective == Collective::Barrier) {
            if let Some(late) = entered.missing(at_return(rank), team.specification.partners(rank)).next() {
                return Err(Fault::of_rank(Flaw::Entry, rank, format!("may return before rank {late} has entered")));
            }
        }
    }
    if shape.exit == Mode::All {
        let writes_output = |&id: &Id| {
            let (Action { op, rank, .. }, output) = (&team.actions[id], Buffer::Output);
            matches!(op.target, Route::Local(span) if team.member(*rank).program.buffer_under(span) == output && span.blocks > 0)
        };
        let last_write = |rank| team.actions_of(rank).rev().find(writes_output);
        let rounds: Vec<_> =
            team.ranks().map(|rank| last_write(rank).map_or(0, |id| team.actions[id].round + 1)).collect();
        let complete = spread(team, order, &rounds);
        for rank in team.ranks() {
            if let Some(write) = complete.missing(at_return(rank), team.ranks()).find_map(last_write) {
                return Err(Fault::of_rank(Flaw::Exit, rank, format!("may return before {}", team.site(write))));
            }
        }
    }
    Ok(())
}
