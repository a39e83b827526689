//! Looks for deadlock in the two ways that the engine runs a program.
//!
//! Turns fix the order of the pieces on every lane, and doing one piece never disables another. So if one order of the
//! operations finishes, all do, and a single run settles each pattern of sizes.

use super::fault::{Fault, Flaw};
use super::layout::Layout;
use super::specification::Size;
use super::team::{Id, Team};
use crate::shape::Rank;
use std::cell::Cell;

/// How many links of a chain of waits a message shows.
const WAITS_SHOWN: usize = 6;

/// Sizes are counted in fractions of a piece, so that spans may end inside one.
const PIECE: u64 = 4;

fn deadlock(team: &Team, first: Id, circumstance: &str, awaited: impl Fn(Id) -> Id) -> Fault {
    let mut chain = vec![first];
    while chain.len() < WAITS_SHOWN && !chain[..chain.len() - 1].contains(&chain[chain.len() - 1]) {
        chain.push(awaited(chain[chain.len() - 1]));
    }
    let sites: Vec<String> = chain.into_iter().map(|id| team.site(id).to_string()).collect();
    Fault::new(Flaw::Deadlock, format!("deadlock {circumstance}: {}", sites.join(" waits for ")))
}

/// Runs each rank's operations strictly one after another, as the engine does in small calls, and returns the order in
/// which they ran. Lanes are deep enough here, since a call that a full lane holds up goes on side by side.
pub(super) fn in_program_order(team: &Team) -> Result<Vec<Id>, Fault> {
    let mut next: Vec<Id> = team.ranks().map(|rank| team.actions_of(rank).start).collect();
    let obstacle = |id: Id, next: &[Id]| {
        team.actions[id].writers.iter().copied().find(|&other| next[team.actions[other].rank as usize] <= other)
    };
    let mut order = Vec::with_capacity(team.actions.len());
    loop {
        let before = order.len();
        for rank in team.ranks() {
            for id in next[rank as usize]..team.actions_of(rank).end {
                if obstacle(id, &next).is_some() {
                    break;
                }
                next[rank as usize] += 1;
                order.push(id);
            }
        }
        let Some(stuck) = team.ranks().find(|&rank| next[rank as usize] < team.actions_of(rank).end) else {
            return Ok(order);
        };
        if order.len() == before {
            return Err(deadlock(team, next[stuck as usize], "in program order", |id| {
                let other = obstacle(id, &next).expect("no rank can move");
                next[team.actions[other].rank as usize]
            }));
        }
    }
}

/// Runs the operations of each round side by side on the meanest transport, under several patterns of sizes.
pub(super) fn on_meanest_transport(team: &Team, layout: &Layout) -> Result<(), Fault> {
    let longest = layout.extents.iter().map(|cells| cells.len() as u64).max().unwrap_or(0);
    let lag = team.actions.iter().map(|action| u64::from(action.op.lag)).max().unwrap_or(0);
    // Enough pieces for the longest step to fill the pipeline.
    let several = (lag + 3).div_ceil(longest.max(1)).max(2) * PIECE;
    let uneven = |seed: u64| {
        move |Size(one, other)| {
            let mut random = fastrand::Rng::with_seed(u64::from(one) << 40 ^ u64::from(other) << 16 ^ seed);
            if random.u8(..3) == 0 { 0 } else { random.u64(1..=several + PIECE) }
        }
    };
    let patterns: [(&str, &dyn Fn(Size) -> u64); 5] = [
        ("with one piece in each step", &|_| 0),
        ("with several pieces in a block", &|_| several),
        ("with several blocks in a piece", &|_| PIECE / 2),
        ("with unequal blocks", &uneven(team.actions.len() as u64)),
        ("with unequal blocks", &uneven(team.actions.len() as u64 + 1)),
    ];
    let mut tried: Vec<Vec<u64>> = Vec::new();
    for (circumstance, length) in patterns {
        let pieces = |cells: &std::ops::Range<usize>| {
            layout.sizes[cells.clone()].iter().flatten().map(|&size| length(size)).sum::<u64>().div_ceil(PIECE).max(1)
        };
        let pieces: Vec<u64> = layout.extents.iter().map(pieces).collect();
        if !tried.contains(&pieces) {
            Run::new(team, &pieces).finish(circumstance)?;
            tried.push(pieces);
        }
    }
    Ok(())
}

/// What a blocked action needs next.
#[derive(Clone, Copy)]
enum Event {
    Piece(Id),
    NextRound(Rank),
}

const NOBODY: Id = Id::MAX;

struct Run<'a> {
    team: &'a Team<'a>,
    pieces: &'a [u64],
    done: Vec<u64>,
    /// Each lane's latest piece.
    lanes: Vec<Option<(Id, u64)>>,
    rounds: Vec<usize>,
    /// For each rank, the actions of its round and the readers of their messages that have not finished.
    unfinished: Vec<usize>,
    ready: Vec<Id>,
    /// For each event a list of the actions that wait for it, linked through `next_waiter`.
    first_waiter: Vec<Id>,
    next_waiter: Vec<Id>,
}

impl<'a> Run<'a> {
    fn new(team: &'a Team<'a>, pieces: &'a [u64]) -> Self {
        let (actions, ranks) = (team.actions.len(), team.members.len());
        Self {
            team,
            pieces,
            done: vec![0; actions],
            lanes: vec![None; team.lanes],
            rounds: vec![0; ranks],
            unfinished: vec![0; ranks],
            ready: Vec::new(),
            first_waiter: vec![NOBODY; actions + ranks],
            next_waiter: vec![NOBODY; actions],
        }
    }

    fn finish(mut self, circumstance: &str) -> Result<(), Fault> {
        self.team.ranks().for_each(|rank| self.open_round(rank));
        while let Some(id) = self.ready.pop() {
            while self.is_open(id) {
                if let Some(event) = self.obstacle(id) {
                    self.next_waiter[id] = std::mem::replace(self.waiters(event), id);
                    break;
                }
                self.advance(id);
            }
        }
        let Some(stuck) = (0..self.done.len()).find(|&id| self.is_open(id)) else { return Ok(()) };
        Err(deadlock(self.team, stuck, circumstance, |id| self.awaited(id)))
    }

    fn is_open(&self, id: Id) -> bool {
        self.done[id] < self.pieces[id]
    }

    fn obstacle(&self, id: Id) -> Option<Event> {
        let (action, piece) = (&self.team.actions[id], self.done[id]);
        let first = self.team.actions_of(action.rank).start;
        // A refusal is caused by the last operation whose progress was asked for.
        let asked = Cell::new(id);
        let done = |index: u32| {
            asked.set(first + index as usize);
            self.done[asked.get()]
        };
        let program = &self.team.member(action.rank).program;
        if !program.may_advance((id - first) as u32, piece, |index| self.pieces[first + index as usize], done) {
            return Some(Event::Piece(asked.get()));
        }
        let behind = |others: &[Id], piece| others.iter().copied().find(|&other| self.done[other] <= piece);
        let occupant = action.lane.and_then(|lane| self.lanes[lane]);
        let taker = || occupant.and_then(|(sent, piece)| behind(&self.team.actions[sent].readers, piece));
        behind(&action.writers, piece).or_else(taker).map(Event::Piece).or_else(|| {
            let mut readers = action.readers.iter().map(|&reader| &self.team.actions[reader]);
            let absent = readers.find(|reader| self.rounds[reader.rank as usize] < reader.round)?;
            Some(Event::NextRound(absent.rank))
        })
    }

    fn advance(&mut self, id: Id) {
        let action = &self.team.actions[id];
        if let Some(lane) = action.lane {
            self.lanes[lane] = Some((id, self.done[id]));
        }
        self.done[id] += 1;
        self.wake(Event::Piece(id));
        if self.is_open(id) {
            return;
        }
        for &finished in action.writers.iter().chain([&id]) {
            let rank = self.team.actions[finished].rank;
            self.unfinished[rank as usize] -= 1;
            if self.unfinished[rank as usize] == 0 {
                self.rounds[rank as usize] += 1;
                self.open_round(rank);
            }
        }
    }

    fn open_round(&mut self, rank: Rank) {
        for id in self.team.round(rank, self.rounds[rank as usize]).into_iter().flatten().rev() {
            self.unfinished[rank as usize] += 1 + self.team.actions[id].readers.len();
            self.ready.push(id);
        }
        self.wake(Event::NextRound(rank));
    }

    fn waiters(&mut self, event: Event) -> &mut Id {
        &mut self.first_waiter[match event {
            Event::Piece(id) => id,
            Event::NextRound(rank) => self.done.len() + rank as usize,
        }]
    }

    fn wake(&mut self, event: Event) {
        let mut waiter = std::mem::replace(self.waiters(event), NOBODY);
        while waiter != NOBODY {
            self.ready.push(waiter);
            waiter = self.next_waiter[waiter];
        }
    }

    /// After a deadlock, an unfinished action that holds up this one.
    fn awaited(&self, id: Id) -> Id {
        let action = &self.team.actions[id];
        let is_begun = self.rounds[action.rank as usize] == action.round;
        let rank = match if is_begun { self.obstacle(id) } else { None } {
            Some(Event::Piece(other)) => return other,
            Some(Event::NextRound(rank)) => rank,
            None => action.rank,
        };
        let round = self.team.round(rank, self.rounds[rank as usize]).expect("the rank is stuck in a round");
        let readers = round.clone().flat_map(|id| self.team.actions[id].readers.iter().copied());
        round.chain(readers).find(|&id| self.is_open(id)).expect("something keeps the round open")
    }
}
