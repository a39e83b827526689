//! The two-tree bcast of Sanders, Speck and Träff: each half of the vector is pipelined down a binary tree of its own.
//! A rank with children in one tree is a leaf of the other, so no rank's link lies idle.
//!
//! log P + 1 hops at most, 1 round on a rank. A rank sends at most n bytes. No scratch.

use crate::algorithms::{Algorithm, Group, Shares, evenly, vectors};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("double-tree", |builder, call| {
    let (_, data) = vectors(builder, 2);
    bcast(builder, call.team, call.shape.root, data);
})
.writes(Count::Zero, Count::Few);

/// Spreads `data`, which needs two blocks or more, from the member `root`, all in the open round.
pub fn bcast(builder: &mut Builder, group: Group, root: u32, data: Span) {
    let (me, last) = (group.behind(root), group.size() - 1);
    // The members after the root are labelled 1 to `last`. Odd labels are the leaves, and the second tree's labels are
    // the first's moved on by one.
    for shift in (0..2).filter(|_| last > 0) {
        let half = evenly(data, 2).of(shift);
        let rank = |label: u32| group.rank(root + (label + last - 1 - shift) % last + 1);
        builder.under_topic(shift, |builder| {
            if me == 0 {
                builder.send(half, [rank(1 << last.ilog2())]);
            } else {
                let label = (me - 1 + shift) % last + 1;
                builder.receive(parent(label, last).map_or(group.rank(root), rank), half);
                builder.send(half, children(label, last).map(rank));
            }
        });
    }
}

/// In the binary search tree over 1 to `last` in which a label's height is its number of trailing zeros.
fn parent(label: u32, last: u32) -> Option<u32> {
    let ancestor = |height: u32| (label >> height | 1) << height;
    (label.trailing_zeros() + 1..=last.ilog2()).map(ancestor).find(|&ancestor| ancestor <= last)
}

fn children(label: u32, last: u32) -> impl Iterator<Item = u32> {
    let distances = (0..label.trailing_zeros()).rev().map(|height| 1 << height);
    let left = distances.clone().map(|distance| label - distance).next();
    left.into_iter().chain(distances.map(|distance| label + distance).find(|&right| right <= last))
}
