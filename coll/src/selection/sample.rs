//! The picked ranks' operations under one numbering, with the messages between them joined.

use super::Distance;
use super::picks::{Picks, count_caches, readers};
use super::setting::TALLY_WORDS;
use crate::placement::Placement;
use crate::schedule::{Buffer, Op, Program, Route};
use crate::shape::Rank;
use smallvec::SmallVec;
use std::ops::Range;

/// What the model needs to know of an operation.
pub(super) struct Task {
    /// An index into [`Sample::rounds`].
    pub round: usize,
    pub blocks: f64,
    /// Whether those are words of lengths or of a tally, and how many blocks of views it walks.
    pub is_words: bool,
    pub viewed: f64,
    /// How many of its operands are local, and how many come from the network.
    pub local_inputs: f64,
    pub far_inputs: f64,
    /// Each message that it reads: how far that comes, and from which task if the sender is in the sample.
    pub inputs: SmallVec<[(Distance, Option<u32>); 1]>,
    /// How far its result goes, if it is a message.
    pub output: Option<Distance>,
    /// How many L3 caches of its node read that message.
    pub caches: u32,
    /// See [`Op::followed`].
    pub followed: bool,
    /// The tasks of its round that it follows piece by piece.
    pub after: SmallVec<[u32; 2]>,
    /// The tasks, of any rank, that need its result.
    pub dependents: SmallVec<[u32; 2]>,
}

impl Task {
    /// The messages that it reads from sampled ranks.
    pub(super) fn seen_inputs(&self) -> impl Iterator<Item = (Distance, usize)> {
        self.inputs.iter().filter_map(|&(distance, from)| Some((distance, from? as usize)))
    }
}

/// A round of a sampled rank.
pub(super) struct Round {
    /// An index into [`Sample::actors`].
    pub actor: usize,
    pub tasks: Range<usize>,
}

/// A sampled rank.
pub(super) struct Actor {
    pub rank: Rank,
    pub rounds: Range<usize>,
    /// How many messages it writes to shared memory.
    pub node_messages: usize,
}

/// The tasks are the operations of [`Picks::programs`], in order.
pub(super) struct Sample {
    pub picks: Picks,
    pub actors: Vec<Actor>,
    pub rounds: Vec<Round>,
    pub tasks: Vec<Task>,
    /// The most ranks of other nodes that one rank receives from.
    pub lanes: usize,
}

/// A message's writer, its reader if it crosses the network, and its number.
type Name = (Rank, Option<Rank>, u32);

impl Sample {
    pub(super) fn new(mut picks: Picks, placement: &Placement) -> Self {
        let programs = std::mem::take(&mut picks.programs);
        let tasks = Vec::with_capacity(programs.iter().map(|(_, program)| program.ops.len()).sum());
        let rounds = Vec::with_capacity(programs.iter().map(|(_, program)| program.round_ends.len()).sum());
        let mut sample = Self { picks, actors: Vec::with_capacity(programs.len()), rounds, tasks, lanes: 0 };
        programs.iter().for_each(|(rank, program)| sample.add(*rank, program, placement));
        sample.picks.programs = programs;
        if sample.actors.len() > 1 {
            sample.join_messages();
        }
        sample
    }

    /// See [`Program::parts`].
    pub(super) fn parts(&self) -> u32 {
        self.picks.programs[0].1.parts
    }

    /// Whose task this is.
    pub(super) fn rank_of(&self, task: usize) -> Rank {
        self.actors[self.rounds[self.tasks[task].round].actor].rank
    }

    fn add(&mut self, rank: Rank, program: &Program, placement: &Placement) {
        let (first_task, first_round) = (self.tasks.len(), self.rounds.len());
        let (mut lanes, mut node_messages) = (0, 0);
        for &end in &program.round_ends {
            let tasks = self.tasks.len()..first_task + end as usize;
            for op in &program.ops[tasks.start - first_task..end as usize] {
                let mut task = Task::new(op, self.rounds.len(), rank, placement);
                for &other in &op.after {
                    task.after.push(first_task as u32 + other);
                    let index = self.tasks.len() as u32;
                    self.tasks[first_task + other as usize].dependents.push(index);
                }
                self.tasks.push(task);
                let opens_lane = |route: &Route| matches!(route, Route::Network(_, message) if message.number == 0);
                lanes += op.sources.iter().filter(|source| opens_lane(&source.route)).count();
                node_messages += usize::from(matches!(op.target, Route::Node(..)));
            }
            self.rounds.push(Round { actor: self.actors.len(), tasks });
        }
        self.lanes = self.lanes.max(lanes);
        self.actors.push(Actor { rank, rounds: first_round..self.rounds.len(), node_messages });
    }

    fn join_messages(&mut self) {
        let Self { picks, actors, tasks, .. } = self;
        let is_sampled = |rank| actors.binary_search_by_key(&rank, |actor| actor.rank).is_ok();
        let ops = || (0..).zip(picks.programs.iter().flat_map(|(rank, it)| it.ops.iter().map(|op| (*rank, op))));
        let mut sent: Vec<(Name, u32)> = Vec::new();
        for (index, (rank, op)) in ops() {
            match op.target {
                Route::Node(_, message) if readers(op).any(is_sampled) => {
                    sent.push(((rank, None, message.number), index))
                }
                Route::Network(peer, message) if is_sampled(peer) => {
                    sent.push(((rank, Some(peer), message.number), index))
                }
                _ => {}
            }
        }
        sent.sort_unstable();
        for (index, (rank, op)) in ops() {
            let names = op.sources.iter().filter_map(|source| match &source.route {
                Route::Local(_) => None,
                Route::Node(writer, message) => Some((writer[0], None, message.number)),
                Route::Network(peer, message) => Some((*peer, Some(rank), message.number)),
            });
            for (input, name) in names.enumerate().filter(|(_, name)| is_sampled(name.0)) {
                let from = sent[sent.partition_point(|message| message.0 < name)].1;
                tasks[index as usize].inputs[input].1 = Some(from);
                tasks[from as usize].dependents.push(index);
            }
        }
    }
}

impl Task {
    fn new(op: &Op, round: usize, rank: Rank, placement: &Placement) -> Self {
        let (mut inputs, mut local_inputs, mut far_inputs) = (SmallVec::new(), 0.0, 0.0);
        for source in &op.sources {
            match &source.route {
                Route::Local(_) => local_inputs += 1.0,
                Route::Node(writer, _) => inputs.push((Distance::between(placement, writer[0], rank), None)),
                Route::Network(..) => {
                    far_inputs += 1.0;
                    inputs.push((Distance::Network, None));
                }
            }
        }
        let caches = match &op.target {
            Route::Node(mates, _) if mates.len() > 1 => count_caches(placement, readers(op)) as u32,
            _ => 1,
        };
        let routes = op.sources.iter().map(|source| &source.route).chain([&op.target]);
        let views =
            routes.filter(|route| matches!(route, Route::Local(span) if matches!(span.buffer, Buffer::View(_))));
        Self {
            round,
            blocks: if op.extent.buffer == Buffer::Tally { TALLY_WORDS } else { op.extent.blocks.into() },
            is_words: matches!(op.extent.buffer, Buffer::Lengths(_) | Buffer::Tally),
            viewed: views.count() as f64 * f64::from(op.extent.blocks),
            local_inputs,
            far_inputs,
            inputs,
            output: readers(op).map(|peer| Distance::between(placement, rank, peer)).max(),
            caches,
            followed: op.followed,
            after: SmallVec::new(),
            dependents: SmallVec::new(),
        }
    }
}
