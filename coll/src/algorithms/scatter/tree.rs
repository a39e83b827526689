//! Blocks go down a tree. Each child gets its subtree's as one message, or as two if they go round the end of the team;
//! so the root sends them from where they are.
//!
//! The tree's depth in hops, 2 rounds on a rank. A rank receives b bytes for each rank of its subtree, and between root
//! and leaves needs that much scratch.

use crate::algorithms::shares::staging;
use crate::algorithms::{Algorithm, Group, Shares, Takes, Topology};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("tree", |builder, call| {
    let (input, output) = call.blocks(builder);
    let shares = if call.is_root() { input } else { output };
    scatter(builder, call.team, call.shape.root, call.parameter.topology(), &shares, call.own_output(builder));
})
.takes(Takes::Tree)
.scratch(|_, placement| u64::from(placement.size()) - 1)
.writes(Count::EachMate, Count::Zero);

/// Deals what the member `root` has in `shares` into the members' `own`. Elsewhere, `shares` only gives the sizes.
pub fn scatter(builder: &mut Builder, group: Group, root: u32, topology: Topology, shares: &impl Shares, own: Span) {
    let vertex = topology.vertex(group, root);
    let deal = |builder: &mut Builder, from: &dyn Shares| {
        for child in &vertex.children {
            group.unwrap(child.clone()).for_each(|run| builder.send(from.of_all(run), [group.rank(child.start)]));
        }
        builder.copy(from.of(group.index()), own);
    };
    match vertex.parent.map(|parent| group.rank(parent)) {
        None => deal(builder, shares),
        Some(parent) if vertex.children.is_empty() => builder.receive(parent, own),
        Some(parent) => {
            let staged = staging(builder, group, vertex.subtree.len() as u32, shares);
            group.unwrap(vertex.subtree.clone()).for_each(|run| builder.receive(parent, staged.of_all(run)));
            builder.end_round();
            deal(builder, &staged);
        }
    }
}
