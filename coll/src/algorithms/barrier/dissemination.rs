//! Each round, a rank signals k − 1 ranks ahead of it and hears from as many behind, so those it knows to have come
//! grow k-fold.
//!
//! log_k P rounds at any P, no scratch.

use crate::algorithms::group::strides;
use crate::algorithms::{Algorithm, Group, Takes};
use crate::schedule::{Builder, Count};

pub(in crate::algorithms) const ALGORITHM: Algorithm =
    Algorithm::new("dissemination", |builder, call| barrier(builder, call.team, call.parameter.radix()))
        .takes(Takes::Radix)
        .writes(Count::Zero, Count::Logarithm);

/// Waits until every member has come.
pub fn barrier(builder: &mut Builder, group: Group, radix: u32) {
    for (round, stride) in (0..).zip(strides(group.size(), radix)) {
        if stride > 1 {
            builder.end_round();
        }
        let distances = (stride..group.size().min(stride.saturating_mul(radix))).step_by(stride as usize);
        builder.under_topic(round, |builder| {
            builder.signal(distances.clone().map(|distance| group.rank(group.ahead(distance))));
            distances.for_each(|distance| builder.await_signal(group.rank(group.behind(distance))));
        });
    }
}
