//! Collectives between the two groups of an inter-team, with the meaning of MPI's intercommunicators.
//!
//! Data only crosses from one group to the other, and never in place. A buffer of many blocks holds those of the
//! *other* group, and block `r` is still team rank `r`'s. Sizes may differ between the two directions. A reduction
//! follows the summation tree over the contributing group's own numbering.

pub(super) mod flat;
pub(super) mod tree;

use super::{Call, Group};
use crate::shape::Rank;
use std::ops::Range;

/// A rank's part in a rooted call.
enum Side {
    Root,
    /// In the group that the root is not in.
    Facing,
    /// In the root's group. It is not told which rank the root is, and moves no data.
    Bystander,
}

fn side(call: &Call) -> Side {
    match groups(call).1.contains(&call.shape.root) {
        true => Side::Facing,
        false if call.is_root() => Side::Root,
        false => Side::Bystander,
    }
}

/// This rank's group, and the ranks of the other.
fn groups(call: &Call) -> (Group<'static>, Range<Rank>) {
    let (local, remote) = call.placement.groups(call.rank).expect("the algorithm applies only to inter-teams");
    (Group::range(local, call.rank), remote)
}
