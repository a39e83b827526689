//! From a schedule to a program.

use super::numbering::{Message, Numbering};
use super::program::{Op, Program, Route, Source, Turn};
use super::{Buffer, Operand, Schedule, Step, Target};
use crate::placement::Placement;
use crate::shape::Rank;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

impl Program {
    /// Wires `rank`'s schedule, in time proportional to its length. It needs no other rank's.
    pub fn wire(schedule: &Schedule, rank: Rank, placement: &Placement) -> Self {
        Wiring::run(schedule, rank, placement)
    }
}

/// A peer, or with [`Direction::ToNode`] all node mates, and the direction.
type Lane = (Direction, Rank);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Direction {
    ToNode,
    To,
    From,
}

#[derive(Default)]
struct LaneState {
    /// Its messages so far, less those with a topic.
    messages: u32,
    /// The last operation that used it, and that one's queue if it has one.
    last: Option<(u32, Option<u32>)>,
}

struct Wiring<'a> {
    program: Program,
    rank: Rank,
    placement: &'a Placement,
    numbering: Numbering,
    /// This rank's index among its node's.
    own_index: u32,
    lanes: FxHashMap<Lane, LaneState>,
    /// The first operation of the round.
    first: u32,
}

impl<'a> Wiring<'a> {
    fn run(schedule: &Schedule, rank: Rank, placement: &'a Placement) -> Program {
        let numbering = Numbering::new(schedule.writes, placement.node_mates(rank).len() as u32);
        let steps = schedule.rounds.iter().map(Vec::len).sum::<usize>();
        let program = Program {
            parts: schedule.parts,
            scratch: schedule.scratch.clone(),
            views: schedule.views.clone(),
            table_blocks: schedule.table_blocks,
            ops: Vec::with_capacity(steps),
            round_ends: Vec::with_capacity(schedule.rounds.len()),
            queues: Vec::new(),
            slots: numbering.slots(),
        };
        let widest = schedule.rounds.iter().map(|round| round.iter().map(|step| step.terms.len()).sum()).max();
        let lanes = FxHashMap::with_capacity_and_hasher(widest.unwrap_or(0) + 2, Default::default());
        let own_index = placement.index_on_node(rank);
        let mut wiring = Self { program, rank, placement, numbering, own_index, lanes, first: 0 };
        let mut uses = Vec::new();
        for round in &schedule.rounds {
            round.iter().for_each(|step| wiring.add(step));
            wiring.order_by_memory(schedule, &mut uses);
            wiring.first = wiring.program.ops.len() as u32;
            wiring.program.round_ends.push(wiring.first);
        }
        wiring.program
    }

    /// Adds an operation for each lane that the step writes. The far peers go first, since they take the longest to
    /// reach.
    fn add(&mut self, step: &Step) {
        let peers = match &step.target {
            Target::Local(span) => return self.push(step, |_, _| Route::Local(*span)),
            Target::Peers(peers) => peers,
        };
        let mut near: SmallVec<[Rank; 4]> = SmallVec::new();
        for &peer in peers {
            if self.placement.same_node(self.rank, peer) {
                near.push(peer);
            } else {
                self.push(step, |wiring, turns| wiring.far_end((Direction::To, peer), turns));
            }
        }
        if let Some(&reader) = near.first() {
            self.push(step, |wiring, turns| {
                wiring.take_turn((Direction::ToNode, 0), turns);
                Route::Node(near, wiring.near_message((Direction::To, reader), step.topic))
            });
        }
    }

    fn push(&mut self, step: &Step, target: impl FnOnce(&mut Self, &mut SmallVec<[Turn; 2]>) -> Route) {
        let (mut sources, mut turns) = (SmallVec::with_capacity(step.terms.len()), SmallVec::new());
        for term in &step.terms {
            let route = match term.operand {
                Operand::Local(span) => Route::Local(span),
                Operand::Peer(peer) if self.placement.same_node(self.rank, peer) => {
                    self.take_turn((Direction::From, peer), &mut turns);
                    Route::Node(smallvec![peer], self.near_message((Direction::From, peer), step.topic))
                }
                Operand::Peer(peer) => self.far_end((Direction::From, peer), &mut turns),
            };
            sources.push(Source { route, merges: term.merges });
        }
        let (target, after) = (target(self, &mut turns), SmallVec::new());
        self.program.ops.push(Op {
            sources,
            target,
            extent: step.extent,
            lag: step.lag,
            after,
            followed: false,
            turns,
        });
    }

    fn far_end(&mut self, lane: Lane, turns: &mut SmallVec<[Turn; 2]>) -> Route {
        self.take_turn(lane, turns);
        Route::Network(lane.1, Message { number: self.count(lane), stride: 0 })
    }

    fn near_message(&mut self, lane: Lane, topic: Option<u32>) -> Message {
        if let Some(topic) = topic {
            return self.numbering.of_topic(topic);
        }
        let (own, other) = (self.own_index, self.placement.index_on_node(lane.1));
        let (writer, reader) = if lane.0 == Direction::From { (other, own) } else { (own, other) };
        self.numbering.of_pair(writer, reader, self.count(lane))
    }

    /// Counts a message, and returns how many came before it.
    fn count(&mut self, lane: Lane) -> u32 {
        let state = self.lanes.entry(lane).or_default();
        state.messages += 1;
        state.messages - 1
    }

    /// Queues the operation that is being made behind the others of its round on this lane.
    fn take_turn(&mut self, lane: Lane, turns: &mut SmallVec<[Turn; 2]>) {
        let Program { ops, queues, .. } = &mut self.program;
        let (index, state) = (ops.len() as u32, self.lanes.entry(lane).or_default());
        let queue = state.last.filter(|last| last.0 >= self.first).map(|(earlier, queue)| {
            let queue = queue.unwrap_or_else(|| {
                ops[earlier as usize].turns.push(Turn { queue: queues.len() as u32, position: 0 });
                queues.push(vec![earlier]);
                queues.len() as u32 - 1
            });
            turns.push(Turn { queue, position: queues[queue as usize].len() as u32 });
            queues[queue as usize].push(index);
            queue
        });
        state.last = Some((index, queue));
    }

    /// Makes each operation of the round follow the earlier ones that touch its memory, unless both only read it.
    fn order_by_memory(&mut self, schedule: &Schedule, uses: &mut Vec<((Buffer, u32), u32, bool)>) {
        let ops = &mut self.program.ops;
        uses.clear();
        for (index, op) in (self.first..).zip(&ops[self.first as usize..]) {
            let routes = op.sources.iter().map(|source| (&source.route, false)).chain([(&op.target, true)]);
            for (route, is_written) in routes {
                if let Route::Local(span) = route
                    && span.blocks > 0
                    && (span.buffer != Buffer::Input || schedule.is_overlaid)
                {
                    uses.push((schedule.start(*span), index, is_written));
                }
            }
        }
        uses.sort();
        for users in uses.chunk_by(|one, other| one.0 == other.0).filter(|users| users.len() > 1) {
            for &(_, writer, _) in users.iter().filter(|user| user.2) {
                for &(_, other, _) in users.iter().filter(|user| user.1 != writer) {
                    let (earlier, later) = (writer.min(other), writer.max(other));
                    ops[earlier as usize].followed = true;
                    if let Err(at) = ops[later as usize].after.binary_search(&earlier) {
                        ops[later as usize].after.insert(at, earlier);
                    }
                }
            }
        }
    }
}
