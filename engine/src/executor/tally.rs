//! Finding out, in one short reduction, whether ranks that each know only their own counts agree on all of them.
//!
//! A rank adds a digest of each block that it sends, and subtracts one of each that it expects. The sum over the team is
//! zero if all agree, and otherwise is not but for a chance of 2^-64. The same reduction is then repeated over half of
//! the pairs of ranks, and half of those, until one pair is left. So all ranks name the same mistake, before any data has
//! moved and with no new connection.

use crate::plan::{Run, Tally, Views};
use crate::signature::mix;
use allhands_coll::shape::{Collective, Rank};
use std::ops::Range;

/// Two ranks that give one block different lengths.
#[derive(Clone, Copy)]
pub(crate) struct Disagreement {
    pub(crate) sender: Rank,
    pub(crate) sent: u64,
    pub(crate) receiver: Rank,
    pub(crate) expected: u64,
}

/// What a reduced tally shows.
pub(super) enum Verdict {
    Agreed,
    /// Some pair disagrees, and it takes another tally to say which.
    Undecided,
    Disagreed(Disagreement),
}

/// The pairs among which one is known to disagree, if any is. A pair's number is its sender's rank times the team's
/// size, plus its receiver's.
#[derive(Default)]
pub(super) struct Search(Option<Range<u64>>);

impl Search {
    /// The pairs that the next tally is over.
    fn asked(&self) -> Range<u64> {
        self.0.clone().map_or(0..u64::MAX, |pairs| pairs.start..pairs.start + (pairs.end - pairs.start).div_ceil(2))
    }

    /// This rank's part of the next tally.
    pub(super) fn tally(&self, run: &Run, views: &Views, slices: usize) -> Tally {
        let (me, size, asked) = (views.rank, views.placement.size(), self.asked());
        let (all, root) = (0..size, run.signature.root().unwrap_or(0));
        let (if_root, to_root) = (if me == root { all.clone() } else { 0..0 }, root..root + 1);
        let [receivers, senders] = match run.signature.collective() {
            Some(Collective::Gatherv) => [to_root, if_root],
            Some(Collective::Scatterv) => [if_root, to_root],
            _ => [all.clone(), all],
        };
        let sum = |buffer: usize, others: Range<Rank>, pair: fn(u64, u64, u64) -> u64| {
            let (layout, mut digests, mut total) = (run.layout(views, buffer), 0u64, 0u64);
            for other in others.filter(|&other| other != me) {
                let (pair, bytes) = (pair(me.into(), other.into(), size.into()), layout.block(other as usize).1 as u64);
                if bytes > 0 && asked.contains(&pair) {
                    digests = digests.wrapping_add(mix(mix(mix(run.hash, pair), bytes), 0));
                    total = total.wrapping_add(bytes);
                }
            }
            (digests, total)
        };
        let (given, sent) = sum(0, receivers, |me, other, size| me * size + other);
        let (taken, expected) = sum(1, senders, |me, other, size| other * size + me);
        Tally { difference: given.wrapping_sub(taken), sent, expected, slices: slices as u64 }
    }

    /// Takes in the team's tally.
    pub(super) fn judge(&mut self, tally: Tally, ranks: u32) -> Verdict {
        let (asked, ranks) = (self.asked(), u64::from(ranks));
        self.0 = Some(match self.0.clone() {
            None if tally.difference == 0 => return Verdict::Agreed,
            None => 0..ranks * ranks,
            Some(pairs) if pairs == asked => {
                let (sender, receiver) = ((pairs.start / ranks) as Rank, (pairs.start % ranks) as Rank);
                return Verdict::Disagreed(Disagreement {
                    sender,
                    sent: tally.sent,
                    receiver,
                    expected: tally.expected,
                });
            }
            Some(pairs) if tally.difference == 0 => asked.end..pairs.end,
            Some(_) => asked,
        });
        Verdict::Undecided
    }
}
