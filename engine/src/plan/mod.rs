//! From a call to what the executor runs.
//!
//! A [`Plan`] holds no count and no address. Its instructions name *marks*: entries of a small table of byte offsets,
//! which each call fills from its own counts. So one plan serves all calls of a kind and size class, on all teams of
//! the same ranks, and a new count costs as much as a repeated one.
//!
//! Starting a call measures it (`size`), finds its plan (`planner`) and binds the two into a [`Run`] (`run`). Only the
//! first call of a kind chooses an algorithm and lowers its program to instructions (`lower`).

mod blocks;
mod lower;
mod marks;
mod neighbourhood;
mod planner;
mod run;
mod size;
mod views;

pub use planner::MAX_ELEMENT_BYTES;
pub(crate) use planner::Planner;
pub(crate) use run::{Run, SavedRun};
pub(crate) use size::Size;
pub(crate) use views::{LENGTHS, Layout, Tally, VIEW, Views};

use crate::signature::Signature;
use crate::way::{Chooser, Way};
use allhands_coll::schedule::{Message, Program};
use allhands_coll::selection::Choice;
use allhands_coll::shape::Rank;
use allhands_kernels::reduce::Kernel;
use allhands_transport::WorldRank;
use marks::Recipe;
use size::Sides;
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

/// An index into a call's table of offsets.
pub(crate) type Mark = u32;

/// This rank's memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Local {
    /// 0 for the input, 1 for the output, 2 for scratch; or [`VIEW`] and beyond.
    pub(crate) buffer: u8,
    pub(crate) offset: Mark,
}

/// A message to or from another node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Far {
    pub(crate) peer: WorldRank,
    pub(crate) rank: Rank,
    pub(crate) message: u32,
}

/// Where an operand comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    Local(Local),
    /// A node mate's message.
    Near(u32, Message),
    Far(Far),
}

/// Where a result goes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    Local(Local),
    /// One message, which the instruction's readers take.
    Near(Message),
    Far(Far),
}

/// What an instruction reads.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Operands {
    One(Source),
    Two(Source, Source),
    /// See [`Instruction::terms`].
    Many,
}

/// An operation of the program, at the same index.
#[derive(Debug)]
pub(crate) struct Instruction {
    pub(crate) operands: Operands,
    pub(crate) target: Target,
    /// Its length is the distance between these marks.
    pub(crate) extent: [Mark; 2],
    /// The number of this rank's next message to its node. After its last, that is the first of the next call.
    pub(crate) reply: u32,
    /// Whether it waits for no other instruction of its round, and whether none waits for it.
    pub(crate) is_first: bool,
    pub(crate) is_last: bool,
    /// All operands in postfix order, each with the combinations that follow it.
    pub(crate) terms: Box<[(Source, u8)]>,
    /// The node mates that read its result.
    pub(crate) readers: Box<[u32]>,
}

/// A program as instructions over marks. Plans that differ only in size class or operator share it.
#[derive(Debug)]
pub(crate) struct Lowered {
    pub(crate) instructions: Box<[Instruction]>,
    pub(crate) program: Program,
    recipe: Recipe,
    /// With these, every round runs side by side, and nothing is sent before the call's turn.
    pub(crate) views: Option<Box<Views>>,
    /// The peers on other nodes that it sends to.
    pub(crate) far_targets: Box<[Far]>,
    /// The node mate that reads its last message, if it has one.
    pub(crate) last_reader: Option<u32>,
    /// Whether it has a message either way, inside the node and between nodes.
    pub(crate) uses_node: bool,
    pub(crate) uses_network: bool,
    /// How many instructions, from the first, only copy or send the caller's data, and where its last send ends.
    pub(crate) independent: usize,
    pub(crate) sends_end: usize,
    /// Whether it waits for no message.
    pub(crate) only_sends: bool,
}

impl Lowered {
    /// The instructions of the round that holds instruction `index`.
    pub(crate) fn round_of(&self, index: usize) -> Range<usize> {
        let ends = &self.program.round_ends;
        let round = ends.partition_point(|&end| end as usize <= index);
        round.checked_sub(1).map_or(0, |earlier| ends[earlier] as usize)..ends[round] as usize
    }

    /// The length of its table of marks.
    pub(crate) fn marks(&self) -> usize {
        self.recipe.marks()
    }

    /// The mark that is the length of its scratch, if it has any.
    #[inline(always)]
    pub(crate) fn scratch_end(&self) -> Option<Mark> {
        self.recipe.scratch_end()
    }
}

/// How the calls of a plan send their long messages inside the node.
#[derive(Debug)]
pub(crate) enum Ways {
    Forced(Way),
    /// For each size class that the plan serves, choosers for the caller's own buffers, for those of a sender that is
    /// busy elsewhere too, and for the library's.
    Measured(Box<[[Cell<Chooser>; 3]]>),
}

/// All that a call needs but its counts, addresses and user's operator.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) lowered: Rc<Lowered>,
    pub(crate) choice: Choice,
    sides: Sides,
    /// How many blocks of the call's size the input and the output hold, unless they are listed.
    blocks: [usize; 2],
    /// The signature of all its calls. Its size is `UNSHARED`, or else zero.
    signature: Signature,
    head_digest: u64,
    /// The built-in operator, if it has one, or what combines its tallies.
    pub(crate) kernel: Option<Kernel>,
    /// Pieces, parts and slices are multiples of this.
    pub(crate) grain: usize,
    /// The longest piece.
    pub(crate) chunk: usize,
    /// An instruction that is shorter than this is one piece, which is copied and takes its turn in program order.
    pub(crate) short_below: usize,
    /// The same for a plan that needs no scratch and no network, and otherwise zero.
    pub(crate) simple_below: usize,
    /// A call that is longer than this would need too much scratch, and runs on one slice of its data after another.
    unsliced: usize,
    slice: usize,
    /// The most scratch that a call can need, as far as that is known and within the bound.
    pub(crate) scratch_bytes: usize,
    pub(crate) ways: Ways,
    /// Whether a long message may be lent from private memory. A reduction reads its operands in place, so it cannot.
    pub(crate) may_pull: bool,
}

impl Plan {
    /// The marks that a call needs room for. One in several passes has two tables, and any may sort its blocks in a
    /// quarter of one.
    pub(crate) fn marks(&self) -> usize {
        let table = self.lowered.marks();
        table + if self.unsliced == usize::MAX { table / 4 } else { table }
    }
}
