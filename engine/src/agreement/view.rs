//! Who is gone from a team, as one rank sees it, and the tree over the rest.

use allhands_coll::shape::Rank;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Why a rank is counted out. Where ranks give different reasons, the later in this list stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    /// It said that it has freed the team, or is ending its job.
    Left,
    /// It has not answered for `ALLHANDS_TIMEOUT`.
    Silent,
    /// Its process has ended.
    Ended,
    /// The network cannot reach it, so it may be alive and counting out others.
    CutOff,
}

/// The ranks that are counted out. It only grows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View(BTreeMap<Rank, Reason>);

impl View {
    /// The ranks, ascending.
    pub fn gone(&self) -> impl Iterator<Item = (Rank, Reason)> {
        self.0.iter().map(|(&rank, &reason)| (rank, reason))
    }

    /// How many they are. One rank's views are nested, so this tells them apart.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Why a rank is counted out, if it is.
    pub fn reason(&self, rank: Rank) -> Option<Reason> {
        self.0.get(&rank).copied()
    }

    /// Says whether the rank is new to the view.
    pub(super) fn add(&mut self, rank: Rank, reason: Reason) -> bool {
        let known = self.reason(rank);
        self.0.insert(rank, known.map_or(reason, |known| known.max(reason)));
        known.is_none()
    }

    /// The ranks of a team of `size` that are not counted out, ascending.
    pub fn living(&self, size: Rank) -> impl Iterator<Item = Rank> {
        (0..size).filter(|rank| !self.0.contains_key(rank))
    }

    /// Whether the rest may decide. Of the two sides of a cut link, at most one may.
    pub(super) fn has_quorum(&self, size: Rank) -> bool {
        let (gone, size) = (2 * self.count(), size as usize);
        gone < size || gone == size && self.reason(0).is_none() || self.gone().all(|(_, it)| it != Reason::CutOff)
    }

    /// A rank's nearest living ancestor in the team's binomial tree, or else the lowest living rank, which is the root.
    /// So a death changes only the edges of the dead rank, and two neighbours stay neighbours while both live.
    pub(super) fn parent(&self, rank: Rank) -> Option<Rank> {
        let ancestors = std::iter::successors(Some(rank), |&rank| Some(rank & rank.checked_sub(1)?)).skip(1);
        ancestors.chain(0..rank).find(|&other| self.reason(other).is_none())
    }

    /// The ranks whose parent is `rank`.
    pub(super) fn children(&self, rank: Rank, size: Rank) -> Vec<Rank> {
        let adopts_orphans = rank > 0 && self.parent(rank).is_none();
        let (mut unvisited, mut children) = (if adopts_orphans { vec![rank, 0] } else { vec![rank] }, Vec::new());
        while let Some(above) = unvisited.pop() {
            let below = (0..above.trailing_zeros()).map(|bit| above + (1 << bit)).take_while(|&child| child < size);
            for child in below.filter(|&child| child != rank) {
                if self.reason(child).is_some() { unvisited.push(child) } else { children.push(child) }
            }
        }
        children
    }
}
