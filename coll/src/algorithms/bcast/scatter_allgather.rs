//! Van de Geijn's bcast: the root scatters parts down a binomial tree, and an allgather, here by dissemination,
//! completes everybody else's vector.
//!
//! 2 log P hops at any P. A rank sends under 2 n bytes. No scratch.

use crate::algorithms::group::strides;
use crate::algorithms::{Algorithm, Group, Shares, Topology, evenly, vectors};
use crate::schedule::{Builder, Span};
use std::ops::Range;

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("scatter-allgather", |builder, call| {
    let (_, data) = vectors(builder, call.team.size());
    bcast(builder, call.team, call.shape.root, data);
});

/// Spreads `data`, which needs a block or more for each member, from the member `root`.
pub fn bcast(builder: &mut Builder, group: Group, root: u32, data: Span) {
    // Parts are numbered from the root, so that a subtree's lie together.
    let (me, size, parts) = (group.behind(root), group.size(), evenly(data, group.size()));
    let parts_of = |subtree: &Range<u32>| parts.of_all(subtree.start - root..subtree.end - root);
    let vertex = Topology::BINOMIAL.vertex(group, root);
    if let Some(parent) = vertex.parent {
        builder.receive(group.rank(parent), parts_of(&vertex.subtree));
        builder.end_round();
    }
    vertex.children.iter().for_each(|child| builder.send(parts_of(child), [group.rank(child.start)]));

    // The root has everything already, and its buffer is only to be read.
    for held in strides(size, 2) {
        builder.end_round();
        let wanted = held.min(size - held);
        for run in group.unwrap(me..me + wanted).filter(|_| group.behind(held) != root) {
            builder.send(parts.of_all(run), [group.rank(group.behind(held))]);
        }
        for run in group.unwrap(me + held..me + held + wanted).filter(|_| group.index() != root) {
            builder.receive(group.rank(group.ahead(held)), parts.of_all(run));
        }
    }
}
