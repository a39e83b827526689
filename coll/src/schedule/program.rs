//! A schedule wired to lanes: what the checker verifies and the engine runs.
//!
//! Wiring spells out what a schedule leaves implicit: which lane carries each message and under which number, which
//! steps follow which, and which take turns. It still knows no count and no address.

use super::{Buffer, Operand, Schedule, Span, Step, Target};
use crate::placement::Placement;
use crate::shape::Rank;
use smallvec::{SmallVec, smallvec};
use std::collections::BTreeMap;

/// How both ends name a message, within one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// Its place among the messages of its lane.
    pub number: u32,
    /// Inside a node, how many messages its writer sends in that round: the slots between two of its pieces.
    pub stride: u32,
}

/// One end of an operation: where an operand comes from or the result goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    /// This rank's memory.
    Local(Span),
    /// Shared memory: the one writer of an operand, or all readers of a result.
    Node(SmallVec<[Rank; 4]>, Message),
    /// The network.
    Network(Rank, Message),
}

/// An operand and the combinations that follow it: see [`super::Term`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// Where it comes from.
    pub route: Route,
    /// How many combinations follow.
    pub merges: u8,
}

/// An operation's place among those that share a lane with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    /// An index into [`Program::queues`].
    pub queue: u32,
    /// The operation's index in that queue.
    pub position: u32,
}

/// A step whose result goes down at most one lane.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Op {
    /// The operands, in postfix order.
    pub sources: SmallVec<[Source; 2]>,
    /// Where the result goes.
    pub target: Route,
    /// A span of the operation's length.
    pub extent: Span,
    /// By how many pieces its turns trail.
    pub lag: u32,
    /// Earlier operations of the round that it follows piece by piece, because they touch the same memory.
    pub after: SmallVec<[u32; 2]>,
    /// Whether a later operation of the round follows it. If none does, its operand may be lent instead of copied.
    pub followed: bool,
    /// The lanes that it shares with other operations of the round.
    pub turns: SmallVec<[Turn; 2]>,
}

/// One rank's operations.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// See [`Schedule::parts`].
    pub parts: u32,
    /// See [`Schedule::scratch`].
    pub scratch: Vec<Vec<Span>>,
    /// The operations in order.
    pub ops: Vec<Op>,
    /// Where in `ops` each round ends.
    pub round_ends: Vec<u32>,
    /// For each lane that several operations of a round use, those operations.
    pub queues: Vec<Vec<u32>>,
    /// The most messages that any rank of this node writes to shared memory: how far all its lanes move on.
    /// On an inter-team it is always 1.
    pub slots: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    ToNode,
    To(Rank),
    From(Rank),
}

impl Program {
    /// Wires `rank`'s schedule. `schedule_of` gives its node mates' schedules, which say where in their lanes its
    /// messages will be; a rank never searches a lane.
    pub fn wire(
        schedule: &Schedule,
        rank: Rank,
        placement: &Placement,
        mut schedule_of: impl FnMut(Rank) -> Schedule,
    ) -> Self {
        let mut program = Self { parts: schedule.parts, scratch: schedule.scratch.clone(), ..Self::default() };
        let mut lanes: BTreeMap<Lane, Vec<Message>> = BTreeMap::new();
        for &mate in placement.node_mates(rank) {
            let other = (mate != rank).then(|| schedule_of(mate));
            let written = node_messages(other.as_ref().unwrap_or(schedule), mate, placement);
            program.slots = program.slots.max(written.len() as u32);
            let mine = written.into_iter().filter(|(_, readers)| mate == rank || readers.contains(&rank));
            let lane = if mate == rank { Lane::ToNode } else { Lane::From(mate) };
            lanes.insert(lane, mine.map(|(message, _)| message).collect());
        }
        // The bystanders of an inter-team's rooted call do not know the root, so cannot count its messages.
        if placement.is_inter() {
            program.slots = 1;
        }

        let mut used: BTreeMap<Lane, u32> = BTreeMap::new();
        let mut next_message = |lane: Lane| {
            let index = used.entry(lane).or_default();
            *index += 1;
            match lanes.get(&lane) {
                // A receive that no send matches gets a number that never comes, for the checker to find.
                Some(known) => known.get(*index as usize - 1).copied().unwrap_or(Message { number: !0, stride: 0 }),
                None => Message { number: *index - 1, stride: 0 },
            }
        };
        for round in &schedule.rounds {
            let first = program.ops.len();
            for step in round {
                program.add(step, |peer| placement.same_node(rank, peer), &mut next_message);
            }
            program.order_by_memory(schedule, first);
            program.order_by_lane(first);
            program.round_ends.push(program.ops.len() as u32);
        }
        program
    }

    /// Whether operation `index` may now do piece `piece`, given how many pieces each operation has and has done.
    pub fn may_advance(&self, index: u32, piece: u64, pieces: impl Fn(u32) -> u64, done: impl Fn(u32) -> u64) -> bool {
        let op = &self.ops[index as usize];
        let has_turn = |turn: &Turn| {
            // Turns are taken in order, so only the nearest earlier one needs a look.
            let queue = &self.queues[turn.queue as usize];
            let mut earlier = &queue[..turn.position as usize];
            for tick in (0..=piece + u64::from(op.lag)).rev() {
                for &other in earlier.iter().rev() {
                    match tick.checked_sub(self.ops[other as usize].lag.into()) {
                        Some(its_piece) if its_piece < pieces(other) => return done(other) > its_piece,
                        _ => {}
                    }
                }
                earlier = queue;
            }
            true
        };
        op.after.iter().all(|&other| done(other) >= pieces(other).min(piece + 1)) && op.turns.iter().all(has_turn)
    }

    fn add(&mut self, step: &Step, is_near: impl Fn(Rank) -> bool, next_message: &mut impl FnMut(Lane) -> Message) {
        let sources: SmallVec<[Source; 2]> = (step.terms.iter())
            .map(|term| Source {
                merges: term.merges,
                route: match term.operand {
                    Operand::Local(span) => Route::Local(span),
                    Operand::Peer(peer) if is_near(peer) => {
                        Route::Node(smallvec![peer], next_message(Lane::From(peer)))
                    }
                    Operand::Peer(peer) => Route::Network(peer, next_message(Lane::From(peer))),
                },
            })
            .collect();
        let mut push = |target| {
            let (sources, after, turns) = (sources.clone(), SmallVec::new(), SmallVec::new());
            self.ops.push(Op { sources, target, extent: step.extent, lag: step.lag, after, followed: false, turns });
        };
        match &step.target {
            Target::Local(span) => push(Route::Local(*span)),
            Target::Peers(peers) => {
                // The far peers go first, since they take the longest to reach.
                for &peer in peers.iter().filter(|&&peer| !is_near(peer)) {
                    push(Route::Network(peer, next_message(Lane::To(peer))));
                }
                let near: SmallVec<[Rank; 4]> = peers.iter().copied().filter(|&peer| is_near(peer)).collect();
                if !near.is_empty() {
                    push(Route::Node(near, next_message(Lane::ToNode)));
                }
            }
        }
    }

    fn order_by_memory(&mut self, schedule: &Schedule, first: usize) {
        type Users = BTreeMap<(Buffer, u32), Vec<u32>>;
        let (mut readers, mut writers) = (Users::new(), Users::new());
        let place = |route: &Route| match route {
            Route::Local(span) if span.blocks > 0 => Some(schedule.start(*span)),
            _ => None,
        };
        for index in first..self.ops.len() {
            let op = &self.ops[index];
            let reads: SmallVec<[_; 2]> = op.sources.iter().filter_map(|source| place(&source.route)).collect();
            let written = place(&op.target);
            let conflicts = reads.iter().chain(&written).filter_map(|place| writers.get(place));
            let mut after: SmallVec<[u32; 2]> =
                conflicts.chain(written.and_then(|place| readers.get(&place))).flatten().copied().collect();
            after.sort_unstable();
            after.dedup();
            for &other in &after {
                self.ops[other as usize].followed = true;
            }
            self.ops[index].after = after;
            for place in reads {
                readers.entry(place).or_default().push(index as u32);
            }
            if let Some(place) = written {
                writers.entry(place).or_default().push(index as u32);
            }
        }
    }

    fn order_by_lane(&mut self, first: usize) {
        let mut users: BTreeMap<Lane, Vec<u32>> = BTreeMap::new();
        for (index, op) in (0..).zip(&self.ops).skip(first) {
            let incoming = op.sources.iter().filter_map(|source| match &source.route {
                Route::Local(_) => None,
                Route::Node(writer, _) => Some(Lane::From(writer[0])),
                Route::Network(peer, _) => Some(Lane::From(*peer)),
            });
            let outgoing = match op.target {
                Route::Local(_) => None,
                Route::Node(..) => Some(Lane::ToNode),
                Route::Network(peer, _) => Some(Lane::To(peer)),
            };
            for lane in incoming.chain(outgoing) {
                users.entry(lane).or_default().push(index);
            }
        }
        for queue in users.into_values().filter(|queue| queue.len() > 1) {
            for (position, &index) in (0..).zip(&queue) {
                self.ops[index as usize].turns.push(Turn { queue: self.queues.len() as u32, position });
            }
            self.queues.push(queue);
        }
    }
}

/// The messages that `writer` puts in its shared-memory lane, each with its peers.
fn node_messages<'a>(schedule: &'a Schedule, writer: Rank, placement: &Placement) -> Vec<(Message, &'a [Rank])> {
    let mut messages: Vec<(Message, &[Rank])> = Vec::new();
    for round in &schedule.rounds {
        let first = messages.len();
        for step in round {
            if let Target::Peers(peers) = &step.target
                && peers.iter().any(|&peer| placement.same_node(writer, peer))
            {
                messages.push((Message { number: messages.len() as u32, stride: 0 }, peers));
            }
        }
        let stride = (messages.len() - first) as u32;
        messages[first..].iter_mut().for_each(|(message, _)| message.stride = stride);
    }
    messages
}
