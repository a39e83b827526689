//! The root publishes once and everybody reads.
//!
//! 1 round. The root writes n bytes for its node, and n for each rank elsewhere. No scratch.

use crate::algorithms::{Algorithm, Group};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm =
    Algorithm::new("flat", |builder, call| bcast(builder, call.team, call.shape.root, builder.output(0..1)))
        .linear()
        .writes(Count::Zero, Count::One);

/// Spreads `data` from the member `root`.
pub fn bcast(builder: &mut Builder, group: Group, root: u32, data: Span) {
    builder.under_topic(0, |builder| match group.index() == root {
        true => builder.send(data, group.peers()),
        false => builder.receive(group.rank(root), data),
    });
}
