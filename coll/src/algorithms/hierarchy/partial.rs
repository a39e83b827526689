//! Reducing up the tree without leaving the summation tree.
//!
//! A rank combines the whole subtrees of the summation tree that lie below it, and sends its parent one message for
//! each. That is one message where nodes hold 2^k consecutive ranks, a few for other blocks, and every vector where
//! ranks interleave. In any order it is always one.

use super::branch::Branch;
use super::tiers;
use crate::algorithms::Call;
use crate::placement::Placement;
use crate::schedule::{Builder, Span, Tree};
use crate::shape::{Order, Rank, Shape};
use std::ops::Range;

/// How many spans like the input [`ascend`] may set aside: one for each tier of the summation tree.
pub(super) fn scratch_vectors(shape: &Shape, placement: &Placement) -> u64 {
    if shape.order == Order::Any { 0 } else { placement.size().next_power_of_two().ilog2().into() }
}

/// Reduces `input` up the tree in the open round. The root is handed its last step's operands, to store or send. In
/// the fixed order the tree must hold one whole subtree of the summation tree.
pub(super) fn ascend(builder: &mut Builder, call: &Call, branch: &Branch, input: Span) -> Option<Tree> {
    let deliver = |builder: &mut Builder, result| {
        let Some(parent) = branch.parent else { return Some(result) };
        builder.reduce_and_send(result, input, parent);
        None
    };
    if call.shape.order == Order::Any {
        let nearest_first = branch.children.iter().rev().map(|child| Tree::peer(child.rank));
        return deliver(builder, nearest_first.fold(Tree::local(input), Tree::join));
    }

    let mut operands = vec![(call.rank..call.rank + 1, None)];
    for child in &branch.children {
        let partials = subtrees(call, child.subtree.clone());
        operands.extend(partials.into_iter().map(|ranks| (ranks, Some(child.rank))));
    }
    operands.sort_unstable_by_key(|(ranks, _)| ranks.start);
    let mut operands = operands.into_iter();
    let mut sum = Sum { input, size: call.team.size(), open: Vec::new(), unread: Vec::new(), spare: Vec::new() };
    subtrees(call, branch.subtree.clone()).into_iter().find_map(|whole| {
        while sum.open.first().is_none_or(|(ranks, _)| *ranks != whole) {
            let (ranks, sender) = operands.next().expect("the children's subtrees make up their parent's");
            sum.add(builder, ranks, sender);
        }
        sum.unread.clear();
        deliver(builder, sum.open.remove(0).1)
    })
}

/// A subtree of the summation tree, being put together from left to right.
struct Sum {
    input: Span,
    size: u32,
    /// The parts that still lack their right neighbours.
    open: Vec<(Range<Rank>, Tree)>,
    /// The children whose messages those parts name.
    unread: Vec<Rank>,
    spare: Vec<Span>,
}

impl Sum {
    fn add(&mut self, builder: &mut Builder, mut ranks: Range<Rank>, sender: Option<Rank>) {
        // A step reads one message from a child, so before its next, what there is so far must be worked out.
        if sender.is_some_and(|child| self.unread.contains(&child)) {
            self.store(builder);
        }
        self.unread.extend(sender);
        let mut tree = sender.map_or(Tree::local(self.input), Tree::peer);
        while let Some((left, _)) = self.open.last()
            && let width = 2 * (left.end - left.start)
            && ranks.end == self.size.min(left.start + width)
        {
            let (left, left_tree) = self.open.pop().expect("it was just seen");
            (ranks, tree) = (left.start..ranks.end, left_tree.join(tree));
        }
        self.open.push((ranks, tree));
    }

    fn store(&mut self, builder: &mut Builder) {
        self.unread.clear();
        let own = Tree::local(self.input);
        for (depth, (_, tree)) in self.open.iter_mut().filter(|(_, tree)| *tree != own).enumerate() {
            if depth == self.spare.len() {
                self.spare.push(builder.scratch([self.input]));
            }
            builder.reduce(std::mem::replace(tree, Tree::local(self.spare[depth])), self.spare[depth]);
        }
    }
}

/// The largest subtrees of the summation tree among the ranks at some positions, which may go round. Ascending.
pub(super) fn subtrees(call: &Call, positions: Range<u32>) -> Vec<Range<Rank>> {
    let (hierarchy, size) = (tiers(call), call.team.size());
    let (start, length) = (positions.start % size, positions.end - positions.start);
    let mut runs = Vec::new();
    for positions in [start..size.min(start + length), 0..(start + length).saturating_sub(size)] {
        if hierarchy.is_block(positions.clone()) {
            runs.push(positions)
        } else {
            runs.extend(hierarchy.runs(positions))
        }
    }
    runs.retain(|run| !run.is_empty());
    runs.sort_unstable_by_key(|run| run.start);

    let mut subtrees = Vec::new();
    for joined in runs.chunk_by(|one, other| one.end == other.start) {
        let (mut start, end) = (joined[0].start, joined[joined.len() - 1].end);
        while start < end {
            // A subtree is an aligned run of 2^k ranks, which only the end of the team may cut short.
            let room = if end == size { (end - start).next_power_of_two() } else { end - start };
            let next = size.min(start + (1 << room.ilog2().min(start.trailing_zeros())));
            subtrees.push(start..next);
            start = next;
        }
    }
    subtrees
}
