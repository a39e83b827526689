//! All ranks' operations under one numbering, with the two ends of each message joined.

use super::fault::{Fault, Flaw, Site};
use super::specification::Specification;
use crate::schedule::{Message, Op, Program, Route, Schedule, Step, Target};
use crate::shape::Rank;
use smallvec::SmallVec;
use std::collections::HashSet;
use std::ops::Range;

/// An index into [`Team::actions`].
pub(super) type Id = usize;

pub(super) struct Member {
    pub(super) schedule: Schedule,
    pub(super) program: Program,
    pub(super) in_place: bool,
}

/// An operation among those of the whole team.
pub(super) struct Action<'a> {
    pub(super) op: &'a Op,
    pub(super) rank: Rank,
    pub(super) round: usize,
    /// The lane that it writes, if it sends.
    pub(super) lane: Option<usize>,
    /// The senders of its messages, in the order of its operands.
    pub(super) writers: SmallVec<[Id; 2]>,
    /// Those who read what it sends.
    pub(super) readers: SmallVec<[Id; 2]>,
}

pub(super) struct Team<'a> {
    pub(super) specification: &'a Specification<'a>,
    pub(super) members: Vec<&'a Member>,
    pub(super) actions: Vec<Action<'a>>,
    pub(super) lanes: usize,
    firsts: Vec<Id>,
}

/// The peers and the message at one end of an operation; none if that end is local.
fn ends(route: &Route) -> impl Iterator<Item = (Rank, Message)> {
    let (peers, message) = match route {
        Route::Local(_) => (&[][..], Message::default()),
        Route::Node(peers, message) => (&peers[..], *message),
        Route::Network(peer, message) => (std::slice::from_ref(peer), *message),
    };
    peers.iter().map(move |&peer| (peer, message))
}

impl<'a> Team<'a> {
    pub(super) fn connect(specification: &'a Specification<'a>, members: Vec<&'a Member>) -> Result<Self, Fault> {
        let mut actions = Vec::with_capacity(members.iter().map(|member| member.program.ops.len()).sum());
        let mut firsts = Vec::new();
        for (rank, member) in (0..).zip(&members) {
            firsts.push(actions.len());
            for (index, op) in (0..).zip(&member.program.ops) {
                let round = member.program.round_ends.partition_point(|&end| end <= index);
                actions.push(Action {
                    op,
                    rank,
                    round,
                    lane: None,
                    writers: SmallVec::new(),
                    readers: SmallVec::new(),
                });
            }
        }
        firsts.push(actions.len());
        let mut team = Self { specification, lanes: members.len(), members, actions, firsts };
        team.join_messages()?;
        Ok(team)
    }

    fn join_messages(&mut self) -> Result<(), Fault> {
        // What is addressed to each rank.
        let mut posted: Vec<Vec<(Rank, Message, Id, bool)>> = vec![Vec::new(); self.members.len()];
        for id in 0..self.actions.len() {
            let Action { op, rank, .. } = self.actions[id];
            self.actions[id].lane = match op.target {
                Route::Local(_) => None,
                Route::Node(..) => Some(rank as usize),
                Route::Network(peer, _) => match posted[peer as usize].last() {
                    Some(&(sender, _, earlier, _)) if sender == rank => self.actions[earlier].lane,
                    _ => {
                        self.lanes += 1;
                        Some(self.lanes - 1)
                    }
                },
            };
            ends(&op.target).for_each(|(peer, message)| posted[peer as usize].push((rank, message, id, false)));
        }
        self.check_numbers()?;
        posted.iter_mut().for_each(|mail| mail.sort_unstable());
        for id in 0..self.actions.len() {
            let Action { op, rank, .. } = self.actions[id];
            let mail = &mut posted[rank as usize];
            for (peer, message) in op.sources.iter().flat_map(|source| ends(&source.route)) {
                let found = mail.binary_search_by_key(&(peer, message.number), |entry| (entry.0, entry.1.number));
                let Some(index) = found.ok().filter(|&index| mail[index].1 == message && !mail[index].3) else {
                    return Err(self.fault(
                        id,
                        Flaw::Unmatched,
                        format!("awaits a message that rank {peer} never sends"),
                    ));
                };
                mail[index].3 = true;
                self.actions[id].writers.push(mail[index].2);
                self.actions[mail[index].2].readers.push(id);
            }
        }
        for (peer, mail) in posted.iter().enumerate() {
            if let Some(&(_, _, id, _)) = mail.iter().find(|entry| !entry.3) {
                return Err(self.fault(id, Flaw::Unmatched, format!("sends a message that rank {peer} never takes")));
            }
        }
        Ok(())
    }

    /// A reader takes whatever has the number that it awaits, even if that is meant for another.
    fn check_numbers(&self) -> Result<(), Fault> {
        let mut numbers = HashSet::new();
        for (id, action) in self.actions.iter().enumerate() {
            if let Route::Node(_, message) = action.op.target
                && !numbers.insert((action.rank, message.number))
            {
                return Err(self.fault(id, Flaw::Unmatched, "writes a second message under one topic"));
            }
        }
        Ok(())
    }

    pub(super) fn ranks(&self) -> Range<Rank> {
        0..self.members.len() as u32
    }

    pub(super) fn member(&self, rank: Rank) -> &'a Member {
        self.members[rank as usize]
    }

    pub(super) fn parts(&self) -> u32 {
        self.members[0].program.parts
    }

    pub(super) fn actions_of(&self, rank: Rank) -> Range<Id> {
        self.firsts[rank as usize]..self.firsts[rank as usize + 1]
    }

    /// The actions of one round, if the rank has that round.
    pub(super) fn round(&self, rank: Rank, round: usize) -> Option<Range<Id>> {
        let (first, ends) = (self.firsts[rank as usize], &self.member(rank).program.round_ends);
        let end = *ends.get(round)? as usize;
        Some(first + round.checked_sub(1).map_or(0, |before| ends[before] as usize)..first + end)
    }

    /// The step that an action came from: wiring gives a step one operation for each lane that it writes.
    pub(super) fn site(&self, id: Id) -> Site<'a> {
        let Action { rank, round, .. } = self.actions[id];
        let lanes = |step: &Step| match &step.target {
            Target::Local(_) => 1,
            Target::Peers(peers) => {
                let far = peers.iter().filter(|&&peer| !self.specification.placement.same_node(rank, peer)).count();
                far + usize::from(far < peers.len())
            }
        };
        let steps = self.member(rank).schedule.rounds[round].iter().enumerate();
        let first = self.round(rank, round).expect("an action is in a round").start;
        let step = steps.flat_map(|entry| std::iter::repeat_n(entry, lanes(entry.1))).nth(id - first);
        let (number, step) = step.expect("an action comes from a step");
        Site { rank, round, number, step }
    }

    pub(super) fn fault(&self, id: Id, flaw: Flaw, problem: impl std::fmt::Display) -> Fault {
        self.site(id).fault(flaw, problem)
    }
}
