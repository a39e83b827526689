//! Reduce-scatter, with equal blocks or not: everybody gets its block of the reduction.

pub mod circulant;
pub mod flat;
pub mod halving;
pub mod ring;

use crate::algorithms::Call;
use crate::schedule::{Builder, Span};
use crate::shape::Collective;

/// Runs a `pattern` whose last round reads the input while it writes the result to the span that it is given.
///
/// In place with equal blocks, the result lies exactly over block 0, and follows the step that reads that block piece by
/// piece. With a count per rank it may lie across several blocks, so it waits in `spare` until the input has been read.
fn into_output(
    builder: &mut Builder,
    call: &Call,
    spare: impl FnOnce(&mut Builder) -> Span,
    pattern: impl FnOnce(&mut Builder, Span),
) {
    let output = call.own_output(builder);
    let must_wait = builder.is_overlaid() && call.shape.collective == Collective::ReduceScatter && call.rank > 0;
    let result = if must_wait { spare(builder) } else { output };
    pattern(builder, result);
    if must_wait {
        builder.end_round();
        builder.copy(result, output);
    }
}
