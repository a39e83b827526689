//! Everybody publishes its vector once to the ranks above it, and reduces straight from the messages of those below.
//!
//! 1 round. Rank r reads r n bytes. No scratch.

use crate::algorithms::{Algorithm, Group, vectors};
use crate::schedule::{Builder, Count, Span};
use crate::shape::Collective;

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("flat", |builder, call| {
    let (input, output) = vectors(builder, 1);
    scan(builder, call.team, call.shape.collective == Collective::Scan, input, output);
})
.linear()
.writes(Count::Zero, Count::One);

/// Reduces into `output` the `input` of the members before this one, and its own if `inclusive`.
pub fn scan(builder: &mut Builder, group: Group, inclusive: bool, input: Span, output: Span) {
    builder.under_topic(0, |builder| {
        builder.send(input, group.peers().skip(group.index() as usize));
        let operands = 0..group.index() + u32::from(inclusive);
        if !operands.is_empty() {
            builder.reduce(group.sum(operands, input), output);
        }
    });
}
