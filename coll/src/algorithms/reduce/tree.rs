//! Partial results go up a tree. A rank has one step, which reduces its children's messages straight into the message
//! to its parent, so long vectors are pipelined.
//!
//! The tree's depth in hops, 1 round on a rank. A rank sends n bytes. No scratch. Reorders, unless the tree is flat or
//! k-nomial with k a power of two.

use crate::algorithms::topology::aligned;
use crate::algorithms::{Algorithm, Group, Takes, Topology, vectors};
use crate::schedule::{Builder, Count, Span, Tree};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("tree", |builder, call| {
    let (input, output) = vectors(builder, 1);
    reduce(builder, call.team, call.shape.root, call.parameter.topology(), input, output);
})
.takes(Takes::Tree)
.reorders()
.writes(Count::One, Count::Zero);

/// Reduces the members' `input` into `output` at the member `root`, all in the open round.
pub fn reduce(builder: &mut Builder, group: Group, root: u32, topology: Topology, input: Span, output: Span) {
    if let Some(total) = total(builder, group, root, topology, input) {
        builder.reduce(total, output);
    }
}

/// As [`reduce`], but hands the root its last step's operands, to store or send as it likes.
pub fn total(builder: &mut Builder, group: Group, root: u32, topology: Topology, input: Span) -> Option<Tree> {
    let (partial, parent) = match topology {
        Topology::Flat if group.index() == root => (group.sum(0..group.size(), input), None),
        Topology::Knomial(radix) if topology.keeps_order() => summation(group, root, radix, input),
        _ => {
            let vertex = topology.vertex(group, root);
            (vertex.child_ranks(group).map(Tree::peer).fold(Tree::local(input), Tree::join), vertex.parent)
        }
    };
    let Some(parent) = parent else { return Some(partial) };
    builder.reduce_and_send(partial, input, group.rank(parent));
    None
}

/// This rank's operands and parent in the summation tree itself.
fn summation(group: Group, root: u32, radix: u32, input: Span) -> (Tree, Option<u32>) {
    let me = group.index();
    let (own, above): (Vec<_>, Vec<_>) = aligned(group.size(), radix, me, root).partition(|split| split.head == me);
    let partial = own.into_iter().rev().fold(Tree::local(input), |below, split| {
        Tree::fixed(split.runs().map(|(_, head)| if head == me { below.clone() } else { Tree::peer(group.rank(head)) }))
    });
    (partial, above.last().map(|split| split.head))
}
