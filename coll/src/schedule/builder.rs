//! Writing a schedule down.

use super::numbering::TOPICS;
use super::{Buffer, Operand, Schedule, Span, Step, Target, Term, View};
use crate::shape::{Collective, Rank};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// Operands with their bracketing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree(SmallVec<[Term; 2]>);

impl Tree {
    /// A local operand.
    pub fn local(span: Span) -> Self {
        Self(smallvec![Term { operand: Operand::Local(span), merges: 0 }])
    }

    /// The next message from `peer`.
    pub fn peer(peer: Rank) -> Self {
        Self(smallvec![Term { operand: Operand::Peer(peer), merges: 0 }])
    }

    /// `(self op right)`.
    pub fn join(mut self, right: Self) -> Self {
        self.0.extend(right.0);
        self.0.last_mut().expect("a tree has an operand").merges += 1;
        self
    }

    /// The summation tree over one or more operands.
    pub fn fixed(operands: impl IntoIterator<Item = Self>) -> Self {
        // As in a binary counter, operand number n closes one full subtree for each trailing zero of n.
        let mut open: Vec<Self> = Vec::new();
        for (number, mut tree) in (1u32..).zip(operands) {
            for _ in 0..number.trailing_zeros() {
                tree = open.pop().expect("a subtree is open").join(tree);
            }
            open.push(tree);
        }
        open.into_iter().rev().reduce(|right, left| left.join(right)).expect("a tree has an operand")
    }
}

/// Collects one rank's steps.
#[derive(Debug)]
pub struct Builder {
    schedule: Schedule,
    round: Vec<Step>,
    input: Buffer,
    lag: u32,
    topic: Option<u32>,
    first_topic: u32,
}

impl Builder {
    /// An empty schedule whose vector is one block.
    pub fn new(collective: Collective, in_place: bool) -> Self {
        let is_overlaid = in_place && collective.overlays();
        let input = if in_place && !is_overlaid { Buffer::Output } else { Buffer::Input };
        let schedule = Schedule { parts: 1, is_overlaid, ..Schedule::default() };
        Self { schedule, round: Vec::new(), input, lag: 0, topic: None, first_topic: 0 }
    }

    /// See [`Schedule::is_overlaid`].
    pub fn is_overlaid(&self) -> bool {
        self.schedule.is_overlaid
    }

    /// Splits an elementwise collective's vector into `parts` blocks.
    pub fn split(&mut self, parts: u32) {
        self.schedule.parts = parts;
    }

    /// Blocks of the caller's input.
    pub fn input(&self, blocks: Range<u32>) -> Span {
        Span { buffer: self.input, ..self.output(blocks) }
    }

    /// Blocks of the caller's output.
    pub fn output(&self, blocks: Range<u32>) -> Span {
        Span { buffer: Buffer::Output, start: blocks.start, blocks: blocks.end - blocks.start }
    }

    /// A new scratch buffer with the sizes of these spans' blocks, one after another.
    pub fn scratch(&mut self, like: impl IntoIterator<Item = Span>) -> Span {
        let mut sizes = Vec::new();
        for span in like {
            let Buffer::Scratch(index) = span.buffer else {
                sizes.push(span);
                continue;
            };
            let mut first = 0;
            for run in &self.schedule.scratch[index as usize] {
                let (start, end) = (span.start.max(first), span.range().end.min(first + run.blocks));
                if start < end {
                    sizes.push(run.slice(start - first..end - first));
                }
                first += run.blocks;
            }
        }
        let blocks = sizes.iter().map(|span| span.blocks).sum();
        self.schedule.scratch.push(sizes);
        Span { buffer: Buffer::Scratch(self.schedule.scratch.len() as u32 - 1), start: 0, blocks }
    }

    /// Adds `blocks` to the table, and returns the number of the first.
    pub fn table(&mut self, blocks: u32) -> u32 {
        self.schedule.table_blocks += blocks;
        self.schedule.table_blocks - blocks
    }

    /// The blocks of a view.
    pub fn view(&mut self, view: View) -> Span {
        self.schedule.views.push(view);
        Span { buffer: Buffer::View(self.schedule.views.len() as u32 - 1), start: 0, blocks: view.count() }
    }

    /// Sends `data` to `peers`, if there are any. Several need a [topic](Self::under_topic).
    pub fn send(&mut self, data: Span, peers: impl IntoIterator<Item = Rank>) {
        let peers: SmallVec<[Rank; 4]> = peers.into_iter().collect();
        if !peers.is_empty() {
            self.step(Tree::local(data), Target::Peers(peers), data);
        }
    }

    /// Stores the next message from `peer`.
    pub fn receive(&mut self, peer: Rank, into: Span) {
        self.reduce(Tree::peer(peer), into);
    }

    /// Copies, unless the data is there already.
    pub fn copy(&mut self, data: Span, into: Span) {
        self.reduce(Tree::local(data), into);
    }

    /// Stores the value of `tree`.
    pub fn reduce(&mut self, tree: Tree, into: Span) {
        let is_there =
            |span: Span| span.blocks == into.blocks && self.schedule.start(span) == self.schedule.start(into);
        if !matches!(tree.0[..], [Term { operand: Operand::Local(span), .. }] if is_there(span)) {
            self.step(tree, Target::Local(into), into);
        }
    }

    /// Reduces straight into a message to `peer`. Each operand is as long as `extent`.
    pub fn reduce_and_send(&mut self, tree: Tree, extent: Span, peer: Rank) {
        self.step(tree, Target::Peers(smallvec![peer]), extent);
    }

    /// Sends `peers` an empty message.
    pub fn signal(&mut self, peers: impl IntoIterator<Item = Rank>) {
        self.send(Span::EMPTY, peers);
    }

    /// Waits for an empty message.
    pub fn await_signal(&mut self, peer: Rank) {
        self.receive(peer, Span::EMPTY);
    }

    /// Sets the lag of the steps that follow in this round.
    pub fn lag(&mut self, pieces: u32) {
        self.lag = pieces;
    }

    /// Gives the messages of the steps that `write` adds a topic below 32. A rank writes at most one message under each
    /// topic in a phase, and its readers must read it under the same.
    pub fn under_topic(&mut self, topic: u32, write: impl FnOnce(&mut Self)) {
        assert!(topic < TOPICS, "topic {topic} is too high");
        let outer = self.topic.replace(self.first_topic + topic);
        write(self);
        self.topic = outer;
    }

    /// Ends the round and the phase, which frees the topics for use by another pattern. All ranks must do so alike.
    pub fn end_phase(&mut self) {
        self.end_round();
        self.first_topic += TOPICS;
    }

    /// Ends the round, if it has a step.
    pub fn end_round(&mut self) {
        self.lag = 0;
        if !self.round.is_empty() {
            // A ring has thousands of short rounds, which take no more room than they need.
            let round =
                if self.round.len() < 4 { self.round.drain(..).collect() } else { std::mem::take(&mut self.round) };
            self.schedule.rounds.push(round);
        }
    }

    /// The schedule.
    pub fn finish(mut self) -> Schedule {
        self.end_round();
        self.schedule
    }

    fn step(&mut self, tree: Tree, target: Target, extent: Span) {
        self.round.push(Step { terms: tree.0, target, extent, lag: self.lag, topic: self.topic });
    }
}
