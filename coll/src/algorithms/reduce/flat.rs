//! The root reduces straight from everybody's message, in one pass.
//!
//! 1 round. The root reads (P − 1) n bytes. No scratch.

use crate::algorithms::{Algorithm, Group, vectors};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("flat", |builder, call| {
    let (input, output) = vectors(builder, 1);
    reduce(builder, call.team, call.shape.root, input, output);
})
.linear()
.writes(Count::One, Count::Zero);

/// Reduces the members' `input` into `output` at the member `root`.
pub fn reduce(builder: &mut Builder, group: Group, root: u32, input: Span, output: Span) {
    match group.index() == root {
        true => builder.reduce(group.sum(0..group.size(), input), output),
        false => builder.send(input, [group.rank(root)]),
    }
}
