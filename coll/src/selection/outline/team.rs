//! A team, as far as an outline looks at it: the first node stands for all.

use super::stage::Messages;
use crate::placement::{Placement, Tier};
use crate::selection::Distance;

/// How many ranks of the first node are asked where their partners sit.
const ASKED: usize = 8;

/// The counts of a placement.
pub(in crate::selection) struct Counts<'a> {
    pub(super) placement: &'a Placement,
    pub(super) ranks: u32,
    pub(super) nodes: u32,
    /// The ranks of the fullest node.
    pub(super) mates: u32,
    /// The packages of a node, and its caches.
    pub(super) packages: u32,
    pub(super) caches: u32,
    /// The runs of consecutive ranks that a node's ranks form.
    pub(super) runs: u32,
}

impl<'a> Counts<'a> {
    pub(in crate::selection) fn new(placement: &'a Placement) -> Self {
        let hierarchy = placement.hierarchy();
        let count = |tier| hierarchy.bounds(tier, hierarchy.domain(Tier::Node, 0)).len() as u32 - 1;
        Self {
            placement,
            ranks: placement.size(),
            nodes: placement.nodes().len() as u32,
            mates: hierarchy.node_sizes().1,
            packages: count(Tier::Package),
            caches: count(Tier::Cache),
            runs: placement.nodes()[0].chunk_by(|one, other| one + 1 == *other).count() as u32,
        }
    }

    /// How far from rank 0 a rank sits.
    pub(super) fn distance_to(&self, rank: u32) -> Distance {
        Distance::between(self.placement, 0, rank.min(self.ranks - 1))
    }

    /// How far the average message goes between any two node mates.
    pub(super) fn usual_distance(&self) -> Distance {
        if self.caches > 1 { Distance::Package } else { Distance::Cache }
    }

    /// How far from rank 0 the last rank of its node sits.
    pub(super) fn farthest_mate(&self) -> Distance {
        self.distance_to(self.placement.nodes()[0].last().copied().unwrap_or(0))
    }

    /// All other ranks.
    pub(super) fn others(&self) -> Messages {
        Messages { near: f64::from(self.mates - 1), far: f64::from(self.ranks - self.mates) }
    }

    /// How many ranks of a node have the rank `stride` ahead on another node, and how many in another package.
    pub(super) fn leaving(&self, stride: u32) -> (f64, f64) {
        let mates = &self.placement.nodes()[0];
        let (asked, mut far, mut across) = (mates.len().min(ASKED), 0u32, 0u32);
        for rank in (0..asked).map(|index| mates[index * mates.len() / asked]) {
            let distance = Distance::between(self.placement, rank, (rank + stride) % self.ranks);
            far += u32::from(distance == Distance::Network);
            across += u32::from(distance == Distance::Node);
        }
        let [far, across] = [far, across].map(|count| f64::from(count * self.mates) / asked as f64);
        // Even where no rank that was asked leaves, those at the end of a run do.
        let last = |domains: u32| {
            if domains > 1 && self.runs == 1 { f64::from(stride.min(self.mates / 2).max(1)) } else { 0.0 }
        };
        (if far > 0.0 { far } else { last(self.nodes) }, if far + across > 0.0 { across } else { last(self.packages) })
    }
}
