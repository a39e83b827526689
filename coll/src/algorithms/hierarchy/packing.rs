//! Blocks travel in the order of their ranks' [positions](crate::placement::Hierarchy), so that a subtree's are one
//! message however the ranks are placed. The caller's buffers are in rank order; here the two meet.

use super::tiers;
use crate::algorithms::Call;
use crate::schedule::{Builder, Span};
use std::ops::Range;

/// The blocks of the ranks at consecutive positions.
#[derive(Clone, Copy)]
pub(super) struct Packed {
    pub(super) span: Span,
    first: u32,
}

impl Packed {
    /// Scratch with the sizes that those blocks have in `by_rank`.
    pub(super) fn scratch(builder: &mut Builder, call: &Call, by_rank: Span, positions: Range<u32>) -> Self {
        let runs = tiers(call).runs(positions.clone());
        Self { span: builder.scratch(runs.map(|run| by_rank.slice(run))), first: positions.start }
    }

    /// The blocks where they are in `by_rank`, if they are in order there, and otherwise scratch.
    pub(super) fn view(builder: &mut Builder, call: &Call, by_rank: Span, positions: Range<u32>) -> Self {
        match tiers(call).runs(positions.clone()).next() {
            Some(run) if run.len() == positions.len() => Self { span: by_rank.slice(run), first: positions.start },
            _ => Self::scratch(builder, call, by_rank, positions),
        }
    }

    pub(super) fn of(self, positions: Range<u32>) -> Span {
        self.span.slice(positions.start - self.first..positions.end - self.first)
    }

    /// Fills it from `by_rank`, unless it is a view of that.
    pub(super) fn pack(self, builder: &mut Builder, call: &Call, by_rank: Span) {
        self.pairs(call, by_rank).for_each(|(packed, plain)| builder.copy(plain, packed));
    }

    /// Empties it into `by_rank`, unless it is a view of that.
    pub(super) fn unpack(self, builder: &mut Builder, call: &Call, by_rank: Span) {
        self.pairs(call, by_rank).for_each(|(packed, plain)| builder.copy(packed, plain));
    }

    fn pairs(self, call: &Call, by_rank: Span) -> impl Iterator<Item = (Span, Span)> {
        tiers(call).runs(self.first..self.first + self.span.blocks).scan(0, move |end, run| {
            let start = std::mem::replace(end, *end + run.end - run.start);
            Some((self.span.slice(start..*end), by_rank.slice(run)))
        })
    }
}

/// This rank's own position, as a range.
pub(super) fn own_position(call: &Call) -> Range<u32> {
    let position = tiers(call).position(call.rank);
    position..position + 1
}
