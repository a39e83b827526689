//! The trees that rooted patterns follow.
//!
//! Members are numbered by their distance ahead of the root, so every root uses the same offsets between ranks, and
//! hence the same few lanes. Every subtree is a run of consecutive members, its head first.

use super::Group;
use crate::shape::Rank;
use std::ops::Range;

/// The form of a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topology {
    /// Everybody is a child of the root.
    Flat,
    /// Everybody has one child.
    Chain,
    /// Everybody has up to k children, with subtrees of near-equal size.
    Kary(u32),
    /// The members reached grow k-fold with each level.
    Knomial(u32),
}

/// This rank's place in a tree. Indices count on from the root's, and so may [go round](Group::unwrap).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vertex {
    /// The parent's index; none at the root.
    pub parent: Option<u32>,
    /// This rank and all below it.
    pub subtree: Range<u32>,
    /// The children's subtrees, those with the most levels to go first.
    pub children: Vec<Range<u32>>,
}

impl Vertex {
    /// The children's team ranks.
    pub fn child_ranks(&self, group: Group) -> impl Iterator<Item = Rank> {
        self.children.iter().map(move |child| group.rank(child.start))
    }
}

impl Topology {
    /// The 2-nomial tree.
    pub const BINOMIAL: Self = Self::Knomial(2);

    /// Whether a reduction along it can follow the summation tree.
    pub fn keeps_order(self) -> bool {
        self == Self::Flat || matches!(self, Self::Knomial(radix) if radix.is_power_of_two())
    }

    /// The most hops from the root to one of `members`.
    pub fn depth(self, members: u32) -> u32 {
        match self {
            _ if members <= 2 => members - 1,
            Self::Flat => 1,
            Self::Chain => members - 1,
            Self::Kary(arity) => 1 + self.depth((members - 1).div_ceil(arity)),
            // Each hop clears one digit of a member's number, and the least number with d digits set is 11...1.
            Self::Knomial(radix) => (u64::from(members - 1) * u64::from(radix - 1) + 1).ilog(radix.into()),
        }
    }

    /// This rank's place in the tree over `group` whose root has index `root`.
    pub fn vertex(self, group: Group, root: u32) -> Vertex {
        let (me, all) = (root + group.behind(root), root..root + group.size());
        let (mut parent, mut subtree) = (None, all.clone());
        if me != root && self == Self::Chain {
            (parent, subtree) = (Some(me - 1), me..all.end);
        } else if me != root && self == Self::Flat {
            (parent, subtree) = (Some(root), me..me + 1);
        }
        while subtree.start != me {
            parent = Some(subtree.start);
            subtree = self.child_holding(&subtree, me);
        }
        let mut children = Vec::new();
        let mut end = subtree.end;
        while end > me + 1 {
            let child = self.child_holding(&subtree, end - 1);
            end = child.start;
            children.push(child);
        }
        if !matches!(self, Self::Knomial(_)) {
            children.reverse();
        }
        Vertex { parent, subtree, children }
    }

    /// Of the children of `subtree`'s head, the one with `member` in its own subtree.
    fn child_holding(self, subtree: &Range<u32>, member: u32) -> Range<u32> {
        let (head, below) = (subtree.start, subtree.end - subtree.start - 1);
        let (first, width) = match self {
            Self::Flat => (member, 1),
            Self::Chain => (head + 1, below),
            Self::Kary(arity) => (head + 1, below.div_ceil(arity)),
            Self::Knomial(radix) => (head, radix.pow((member - head).ilog(radix))),
        };
        let start = member - (member - first) % width;
        start..subtree.end.min(start + width)
    }
}

/// One level of the [`aligned`] tree: a run of members, split into shorter runs.
#[derive(Clone, Copy)]
pub(super) struct Split {
    /// The member that heads the whole run.
    pub(super) head: u32,
    start: u32,
    end: u32,
    stride: u32,
}

impl Split {
    /// The shorter runs, each with the member that heads it.
    pub(super) fn runs(self) -> impl Iterator<Item = (Range<u32>, u32)> {
        (self.start..self.end).step_by(self.stride as usize).map(move |start| self.run_of(start))
    }

    /// The shorter run that holds `member`, and its head.
    pub(super) fn run_of(self, member: u32) -> (Range<u32>, u32) {
        let start = member - member % self.stride;
        (start..self.end.min(start + self.stride), (start + self.head % self.stride).min(self.end - 1))
    }
}

/// The way from the root down to member `me` in the k-nomial tree whose subtrees are the same runs for every root.
///
/// A tree turned to put the root first would cut up the summation tree, and differently for each root. Here the runs
/// stay put and only their heads move: each is where in its run the head above is in its own.
pub(super) fn aligned(size: u32, radix: u32, me: u32, root: u32) -> impl Iterator<Item = Split> {
    let top = (size > 1).then(|| Split { head: root, start: 0, end: size, stride: radix.pow((size - 1).ilog(radix)) });
    std::iter::successors(top, move |above| {
        let (run, head) = above.run_of(me);
        (above.stride > 1).then(|| Split { head, start: run.start, end: run.end, stride: above.stride / radix })
    })
}
