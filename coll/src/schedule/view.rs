//! Blocks that do not lie end to end, as one operand or target.
//!
//! A step for each block would make a schedule as long as the team. A *view* names many blocks by a few numbers, and the
//! engine walks them as it packs or unpacks a piece.
//!
//! # Relaying blocks of unknown lengths
//!
//! A rank keeps other ranks' blocks in its *table*, which only views reach. Where counts are private it cannot know their
//! lengths, so such a schedule has three parts, each in rounds of its own:
//!
//! 1. Every block of the table is *told* its length, by a step from [`Buffer::Lengths`] to [`Buffer::Lengths`].
//! 2. The ranks reduce their [`Buffer::Tally`]. It shows whether every sender's counts are its receivers', and into how
//!    many slices the blocks must be cut for every table to fit the scratch.
//! 3. The data moves, once for each slice. Both ends of a message now know its length, so an empty one is left out.
//!
//! A schedule without a table may have a tally too, for the sake of its empty messages.

use super::Buffer;
use crate::placement::Hierarchy;

/// Which blocks the numbers of a view mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Viewed {
    /// Those of the caller's input or output that belong to these ranks. The numbers go round the team.
    Ranks(Buffer),
    /// The same for the ranks at these positions of the [hierarchy](crate::placement::Placement::hierarchy_for_blocks).
    Positions(Buffer),
    /// Those of the table.
    Table,
}

/// Evenly spaced numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// How many there are.
    pub count: u32,
    /// The distance between two.
    pub stride: u32,
}

/// Some blocks, in the order in which a message carries them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    /// What its numbers mean.
    pub of: Viewed,
    /// The first of them.
    pub first: u32,
    /// From each number of the outer axis, the inner one is run through.
    pub outer: Axis,
    /// See [`View::outer`].
    pub inner: Axis,
}

impl View {
    /// `count` consecutive numbers.
    pub fn run(of: Viewed, first: u32, count: u32) -> Self {
        Self { of, first, outer: Axis { count: 1, stride: 0 }, inner: Axis { count, stride: 1 } }
    }

    /// How many blocks it has.
    pub fn count(&self) -> u32 {
        self.outer.count * self.inner.count
    }

    /// The caller's buffer that its blocks are in, unless they are the table's.
    pub fn buffer(&self) -> Option<Buffer> {
        match self.of {
            Viewed::Ranks(buffer) | Viewed::Positions(buffer) => Some(buffer),
            Viewed::Table => None,
        }
    }

    /// Its blocks after the first `skipped`, in a team of `ranks`.
    #[inline]
    pub fn blocks(self, skipped: u32, ranks: u32, hierarchy: &Hierarchy) -> impl Iterator<Item = u32> {
        let Self { of, first, outer, inner } = self;
        let (mut start, mut index) = (first + skipped / inner.count * outer.stride, skipped % inner.count);
        (skipped..self.count()).map(move |_| {
            let number = start + index * inner.stride;
            index += 1;
            if index == inner.count {
                (start, index) = (start + outer.stride, 0);
            }
            let round = if number < ranks { number } else { number - ranks };
            match of {
                Viewed::Ranks(_) => round,
                Viewed::Positions(_) => hierarchy.rank(round),
                Viewed::Table => number,
            }
        })
    }
}
