//! Everybody signals everybody: inside a node, one write and P − 1 reads.
//!
//! 1 round, no scratch.

use crate::algorithms::{Algorithm, Group};
use crate::schedule::{Builder, Count};

pub(in crate::algorithms) const ALGORITHM: Algorithm =
    Algorithm::new("flat", |builder, call| barrier(builder, call.team)).linear().writes(Count::Zero, Count::One);

/// Waits until every member has come.
pub fn barrier(builder: &mut Builder, group: Group) {
    builder.under_topic(0, |builder| {
        builder.signal(group.peers());
        group.peers().for_each(|peer| builder.await_signal(peer));
    });
}
