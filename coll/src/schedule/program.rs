//! A schedule wired to lanes: what the checker verifies and the engine runs.
//!
//! Wiring spells out what a schedule leaves implicit: which lane carries each message and under which number, which
//! steps follow which, and which take turns. It still knows no count and no address.

use super::numbering::Message;
use super::{Buffer, Span, View};
use crate::shape::Rank;
use smallvec::SmallVec;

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
    /// See [`super::Schedule::parts`].
    pub parts: u32,
    /// See [`super::Schedule::scratch`].
    pub scratch: Vec<Vec<Span>>,
    /// See [`super::Schedule::views`].
    pub views: Vec<View>,
    /// See [`super::Schedule::table_blocks`].
    pub table_blocks: u32,
    /// The operations in order.
    pub ops: Vec<Op>,
    /// Where in `ops` each round ends.
    pub round_ends: Vec<u32>,
    /// For each lane that several operations of a round use, those operations.
    pub queues: Vec<Vec<u32>>,
    /// How far the call moves the lanes of this node on: at least 1, and the same on all its ranks.
    pub slots: u32,
}

impl Program {
    /// The operations of the rounds from the first to the last in which it reduces a tally, if it does.
    pub fn tally(&self) -> Option<std::ops::Range<usize>> {
        let is_tally = |op: &Op| op.extent.buffer == Buffer::Tally;
        let (first, last) = (self.ops.iter().position(is_tally)?, self.ops.iter().rposition(is_tally)?);
        let ends = || self.round_ends.iter().map(|&end| end as usize);
        Some(ends().take_while(|&end| end <= first).last().unwrap_or(0)..ends().find(|&end| end > last)?)
    }

    /// The buffer that a span's blocks are in, if it is a view of the caller's, and otherwise the span's own.
    pub fn buffer_under(&self, span: Span) -> Buffer {
        let view = if let Buffer::View(index) = span.buffer { self.views.get(index as usize) } else { None };
        view.and_then(View::buffer).unwrap_or(span.buffer)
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
}
