//! What the checker reports, in words.

use crate::schedule::{Buffer, Operand, Span, Step, Target};
use crate::shape::Rank;
use std::fmt;

/// The rule that a schedule breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// A step, or the call itself, makes no sense.
    Form,
    /// A message lacks one of its ends.
    Unmatched,
    /// Memory is touched that is absent, read-only or not yet written.
    Access,
    /// Sizes differ for some counts, or are not known to the rank.
    Size,
    /// Two steps of a round touch the same memory in no defined order.
    Race,
    /// More scratch is used than was declared.
    Scratch,
    /// Working in place shows to the peers.
    InPlace,
    /// Ranks wait for each other.
    Deadlock,
    /// An output ends with the wrong value.
    Result,
    /// Data moves, or a barrier ends, before all have entered.
    Entry,
    /// A rank may return before all outputs are complete.
    Exit,
}

/// A broken rule, and where. Rounds and steps count from zero, as ranks do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Fault {
    /// The rule.
    pub flaw: Flaw,
    text: String,
}

impl Fault {
    pub(super) fn new(flaw: Flaw, text: impl Into<String>) -> Self {
        Self { flaw, text: text.into() }
    }

    pub(super) fn of_rank(flaw: Flaw, rank: Rank, problem: impl fmt::Display) -> Self {
        Self::new(flaw, format!("rank {rank} {problem}"))
    }

    pub(super) fn when(self, circumstance: &str) -> Self {
        if circumstance.is_empty() { self } else { Self::new(self.flaw, format!("{circumstance}, {}", self.text)) }
    }
}

/// A step and its place in the team's schedules.
pub(super) struct Site<'a> {
    pub(super) rank: Rank,
    pub(super) round: usize,
    pub(super) number: usize,
    pub(super) step: &'a Step,
}

impl Site<'_> {
    pub(super) fn fault(&self, flaw: Flaw, problem: impl fmt::Display) -> Fault {
        Fault::new(flaw, format!("{self} {problem}"))
    }
}

impl fmt::Display for Site<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rank, round, number, step } = self;
        let operands = step.terms.iter().map(|term| match term.operand {
            Operand::Local(span) => describe(span),
            Operand::Peer(peer) => format!("rank {peer}"),
        });
        let from = operands.collect::<Vec<_>>().join(" and ");
        let to = match &step.target {
            Target::Local(span) => describe(*span),
            Target::Peers(peers) if peers.len() == 1 => format!("rank {}", peers[0]),
            Target::Peers(peers) => format!("ranks {peers:?}"),
        };
        write!(formatter, "rank {rank}, round {round}, step {number} (from {from} to {to})")
    }
}

pub(super) fn describe(span: Span) -> String {
    let buffer = match span.buffer {
        Buffer::Input => "the input".into(),
        Buffer::Output => "the output".into(),
        Buffer::Scratch(index) => format!("scratch {index}"),
        Buffer::View(index) => format!("view {index}"),
        Buffer::Lengths(index) => format!("the lengths of view {index}"),
        Buffer::Tally => return "the tally".into(),
    };
    match span.blocks {
        0 => "a signal".into(),
        1 => format!("block {} of {buffer}", span.start),
        _ => format!("blocks {} to {} of {buffer}", span.start, span.range().end - 1),
    }
}
