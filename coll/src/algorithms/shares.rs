//! Where the members' shares of a buffer lie.

use super::Group;
use crate::schedule::{Builder, Span};
use std::ops::Range;

/// Gives each member of a group a share of a buffer, one after another.
///
/// A span gives each member one block. A function can give them unequal runs, as when members stand for whole nodes.
pub trait Shares {
    /// The shares of consecutive members.
    fn of_all(&self, members: Range<u32>) -> Span;

    /// One member's share.
    fn of(&self, member: u32) -> Span {
        self.of_all(member..member + 1)
    }
}

impl Shares for Span {
    fn of_all(&self, members: Range<u32>) -> Span {
        self.slice(members)
    }
}

impl<Function: Fn(Range<u32>) -> Span> Shares for Function {
    fn of_all(&self, members: Range<u32>) -> Span {
        self(members)
    }
}

/// Shares `span`'s blocks among `members` as evenly as they go.
pub fn evenly(span: Span, members: u32) -> impl Shares {
    move |run: Range<u32>| span.slice(rescale(run, members, span.blocks))
}

/// The items that a run of sharers gets, when `sharers` share `items` evenly.
pub(super) fn rescale(run: Range<u32>, sharers: u32, items: u32) -> Range<u32> {
    let first_item = |sharer| (u64::from(sharer) * u64::from(items) / u64::from(sharers)) as u32;
    first_item(run.start)..first_item(run.end)
}

/// Who gets `item`: the inverse of [`rescale`].
pub(super) fn sharer(item: u32, sharers: u32, items: u32) -> u32 {
    ((u64::from(item + 1) * u64::from(sharers)).div_ceil(items.into()) - 1) as u32
}

/// Scratch for the shares of `members` members from this rank on, going round, with the sizes that they have in `like`.
pub(super) fn staging<'a>(
    builder: &mut Builder,
    group: Group<'a>,
    members: u32,
    like: &'a dyn Shares,
) -> impl Shares + 'a {
    let me = group.index();
    let shares = move |members: u32| group.unwrap(me..me + members).map(move |run| like.of_all(run));
    let scratch = builder.scratch(shares(members));
    move |run: Range<u32>| {
        let start: u32 = shares((run.start + group.size() - me) % group.size()).map(|span| span.blocks).sum();
        scratch.slice(start..start + like.of_all(run).blocks)
    }
}
