//! Blocks go up a tree. A rank collects its subtree's and sends them as one message, or as two if they go round the end
//! of the team; so the root receives them in their final places.
//!
//! The tree's depth in hops, 2 rounds on a rank. A rank sends b bytes for each rank of its subtree, and between root
//! and leaves needs that much scratch.

use crate::algorithms::shares::staging;
use crate::algorithms::{Algorithm, Group, Shares, Takes, Topology};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("tree", |builder, call| {
    let (input, output) = call.blocks(builder);
    let shares = if call.is_root() { output } else { input };
    gather(builder, call.team, call.shape.root, call.parameter.topology(), call.own_input(builder), &shares);
})
.takes(Takes::Tree)
.scratch(|_, placement| u64::from(placement.size()) - 1)
.writes(Count::One, Count::Zero);

/// Collects the members' `own` in `shares` at the member `root`. Elsewhere, `shares` only gives the sizes.
pub fn gather(builder: &mut Builder, group: Group, root: u32, topology: Topology, own: Span, shares: &impl Shares) {
    let vertex = topology.vertex(group, root);
    let collect = |builder: &mut Builder, into: &dyn Shares| {
        builder.copy(own, into.of(group.index()));
        for child in &vertex.children {
            group.unwrap(child.clone()).for_each(|run| builder.receive(group.rank(child.start), into.of_all(run)));
        }
    };
    match vertex.parent.map(|parent| group.rank(parent)) {
        None => collect(builder, shares),
        Some(parent) if vertex.children.is_empty() => builder.send(own, [parent]),
        Some(parent) => {
            let staged = staging(builder, group, vertex.subtree.len() as u32, shares);
            collect(builder, &staged);
            builder.end_round();
            group.unwrap(vertex.subtree).for_each(|run| builder.send(staged.of_all(run), [parent]));
        }
    }
}
