//! Everybody publishes its vector once, and reduces straight from the others' messages: two steps in all.
//!
//! 1 round. A rank reads (P − 1) n bytes. No scratch.

use crate::algorithms::{Algorithm, Group, vectors};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("flat", |builder, call| {
    let (input, output) = vectors(builder, 1);
    allreduce(builder, call.team, input, output);
})
.linear()
.writes(Count::Zero, Count::One);

/// Reduces the members' `input` into everybody's `output`.
pub fn allreduce(builder: &mut Builder, group: Group, input: Span, output: Span) {
    builder.under_topic(0, |builder| {
        builder.send(input, group.peers());
        builder.reduce(group.sum(0..group.size(), input), output);
    });
}
