//! The language that algorithms are written in.
//!
//! A [`Schedule`] is one rank's steps over symbolic buffers. Every step has one form: *take these operands, combine
//! them by this bracketing, put the result there*. An operand is a local span or a peer's message, read in place; the
//! target is a local span or a message to some peers. Send, receive, copy and reduce are its special cases.
//!
//! # Blocks
//!
//! An elementwise collective (bcast, reduce, allreduce, the scans) has its vector split into [`Schedule::parts`]
//! near-equal blocks. A bcast has only an output, which at the root holds the data.
//!
//! In the other collectives block `r` belongs to rank `r`: it comes from `r`, or goes to it. A buffer that holds one
//! block, such as the input of a gather, holds the rank's *own* block, not block 0. So *in place* means the same
//! everywhere: input and output are one buffer. Where the caller gives displacements (gatherv, scatterv, allgatherv,
//! alltoallv), a span of its buffers is at most one block long, and it takes a [`View`] to name more. A rank names only
//! blocks whose size it knows.
//!
//! A reduce-scatter in place is the exception: it names both buffers, and they start at one address. Its result lies
//! over block 0 of the input or, with a count per rank, over any blocks up to the rank's own.
//!
//! # Rounds and pieces
//!
//! A round starts when the rank's round before it is over. Long steps are cut into pieces, and the steps of a round
//! advance side by side, piece by piece: that is all the pipelining there is, and it needs no loop in the schedule.
//!
//! - If two steps of a round touch the same memory and one writes it, their spans must start at the same block. The
//!   later step then follows the earlier one piece by piece.
//! - Messages between two ranks are matched in order.
//! - Steps that share a lane take turns: piece 0 of each in order, then piece 1, and so on. A step with a
//!   [`Step::lag`] takes its turns that many pieces later, which lets the levels of a hierarchy overlap. A rank has
//!   one lane for all it sends inside its node, and one for each peer elsewhere.
//!
//! # Topics
//!
//! A message for several readers is written once. A reader cannot tell which of its writer's messages that is by
//! counting those that it got itself, so the message has a *topic*, which both ends name: see [`Builder::under_topic`].
//!
//! # Deadlock
//!
//! A schedule must finish on the meanest transport: a lane holds one piece, a piece leaves only when its receivers are
//! in the round that takes it, and a round is over only when its pieces have been taken. A rank's messages and rounds
//! must not depend on whether it works in place, for its peers do not know.

mod builder;
mod numbering;
mod program;
mod view;
mod wiring;

pub use builder::{Builder, Tree};
pub use numbering::{Count, Message, Writes};
pub use program::{Op, Program, Route, Source, Turn};
pub use view::{Axis, View, Viewed};

use crate::shape::Rank;
use smallvec::SmallVec;

/// A rank's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Buffer {
    /// The caller's data, which is only read. In place, a schedule names the output instead, unless it
    /// [is overlaid](Schedule::is_overlaid).
    Input,
    /// The caller's result.
    Output,
    /// An entry of [`Schedule::scratch`].
    Scratch(u32),
    /// The blocks of an entry of [`Schedule::views`]. A span of it has them all, as has one of its lengths.
    View(u32),
    /// A word for each of those blocks, which holds its length.
    Lengths(u32),
    /// One block that sums up a rank's counts: see [`View`].
    Tally,
}

/// Consecutive blocks of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// The buffer.
    pub buffer: Buffer,
    /// The first block.
    pub start: u32,
    /// The number of blocks.
    pub blocks: u32,
}

impl Span {
    /// No data: what a signal carries.
    pub const EMPTY: Self = Self { buffer: Buffer::Output, start: 0, blocks: 0 };

    /// The tally.
    pub const TALLY: Self = Self { buffer: Buffer::Tally, start: 0, blocks: 1 };

    /// The lengths of the blocks of this view.
    pub fn lengths(self) -> Self {
        let Buffer::View(index) = self.buffer else { panic!("{self:?} is no view") };
        Self { buffer: Buffer::Lengths(index), ..self }
    }

    /// The given blocks of this span, counted from its start.
    pub fn slice(self, blocks: std::ops::Range<u32>) -> Self {
        assert!(blocks.start <= blocks.end && blocks.end <= self.blocks, "{blocks:?} is outside {self:?}");
        Self { buffer: self.buffer, start: self.start + blocks.start, blocks: blocks.end - blocks.start }
    }

    /// One block of this span, counted from its start.
    pub fn block(self, index: u32) -> Self {
        self.slice(index..index + 1)
    }

    /// The numbers of its blocks.
    pub fn range(self) -> std::ops::Range<u32> {
        self.start..self.start + self.blocks
    }
}

/// Something that a step reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// This rank's memory.
    Local(Span),
    /// The next message from a peer. A step reads at most one from each.
    Peer(Rank),
}

/// An operand in postfix order: push it, then `merges` times replace the top two by `lower op upper`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// What is pushed.
    pub operand: Operand,
    /// How many combinations follow.
    pub merges: u8,
}

/// Where a step's result goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// This rank's memory. It may be one of the operands.
    Local(Span),
    /// One message that all these peers read. Several peers need a topic and a single, local operand.
    Peers(SmallVec<[Rank; 4]>),
}

/// The one kind of step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The operands and their bracketing.
    pub terms: SmallVec<[Term; 2]>,
    /// Where the result goes.
    pub target: Target,
    /// A span as long as each operand and the result. It is not touched.
    pub extent: Span,
    /// By how many pieces the step's turns on its lanes trail.
    pub lag: u32,
    /// The topic of the messages that it reads and writes, if they have one.
    pub topic: Option<u32>,
}

/// One rank's part in a collective.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    /// Into how many blocks an elementwise collective's vector is split; the same on all ranks.
    pub parts: u32,
    /// Each scratch buffer, as the spans of the caller's buffers whose sizes its blocks have.
    pub scratch: Vec<Vec<Span>>,
    /// The views that its spans name.
    pub views: Vec<View>,
    /// How many blocks its table has.
    pub table_blocks: u32,
    /// The steps, round by round. No round is empty.
    pub rounds: Vec<Vec<Step>>,
    /// Whether the output starts where the input does.
    pub is_overlaid: bool,
    /// About how many messages a rank writes inside its node; the same on all ranks.
    pub writes: Writes,
}

impl Schedule {
    /// The buffer and the block at which a span starts, under one name for each address.
    pub fn start(&self, span: Span) -> (Buffer, u32) {
        match span.buffer {
            Buffer::Output if self.is_overlaid => (Buffer::Input, 0),
            Buffer::View(index) => match self.views.get(index as usize) {
                Some(&View { of: Viewed::Ranks(buffer), first, .. }) => (buffer, first),
                _ => (span.buffer, 0),
            },
            buffer => (buffer, span.start),
        }
    }

    /// The blocks of scratch that it needs, with its table.
    pub fn scratch_blocks(&self) -> u64 {
        self.scratch.iter().flatten().map(|span| u64::from(span.blocks)).sum::<u64>() + u64::from(self.table_blocks)
    }
}
