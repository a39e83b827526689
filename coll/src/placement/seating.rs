//! The tables behind a placement, kept once for all teams that are seated alike.
//!
//! Programs make thousands of teams, but few differ once their nodes are renumbered: the rows of a grid are all seated
//! alike, and so are its columns.

use super::Seat;
use super::hierarchy::Hierarchy;
use crate::shape::Rank;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, PoisonError};

/// The seatings that no team uses any more are dropped whenever new ones of this many ranks have been made.
const MAX_UNUSED_RANKS: usize = 1 << 14;
/// A small seating counts as this many ranks.
const LEAST_RANKS: usize = 256;

#[derive(Debug)]
pub(super) struct Seating {
    pub(super) number: u64,
    pub(super) seats: Vec<Seat>,
    pub(super) nodes: Vec<Vec<Rank>>,
    pub(super) hierarchy: Hierarchy,
    pub(super) nodes_only: Option<Hierarchy>,
}

struct Known {
    /// Not a hash map, whose table a leak checker takes for lost, since it points into the middle of it.
    by_digest: BTreeMap<u64, Arc<Seating>>,
    made: u64,
    new_ranks: usize,
}

static KNOWN: Mutex<Known> = Mutex::new(Known { by_digest: BTreeMap::new(), made: 0, new_ranks: 0 });

impl Seating {
    pub(super) fn shared(mut seats: Vec<Seat>) -> Arc<Self> {
        renumber_nodes(&mut seats);
        let digest = FxBuildHasher.hash_one(&seats);
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(seating) = known.by_digest.get(&digest).filter(|seating| seating.seats == seats) {
            return seating.clone();
        }
        if known.new_ranks > MAX_UNUSED_RANKS {
            known.by_digest.retain(|_, seating| Arc::strong_count(seating) > 1);
            known.new_ranks = 0;
        }
        known.new_ranks += seats.len().max(LEAST_RANKS);
        known.made += 1;
        let seating = Arc::new(Self::new(known.made, seats));
        known.by_digest.insert(digest, seating.clone());
        seating
    }

    fn new(number: u64, seats: Vec<Seat>) -> Self {
        let mut nodes: Vec<Vec<Rank>> = Vec::new();
        for (rank, seat) in (0..).zip(&seats) {
            nodes.resize_with(nodes.len().max(seat.node as usize + 1), Vec::new);
            nodes[seat.node as usize].push(rank);
        }
        let hierarchy = Hierarchy::new(&seats, &nodes);
        let is_mixed_only_in_nodes = !hierarchy.is_in_rank_order() && seats.is_sorted_by_key(|seat| seat.node);
        let nodes_only = (is_mixed_only_in_nodes && nodes.len() > 1).then(|| {
            let plain: Vec<Seat> = seats.iter().map(|seat| Seat { node: seat.node, ..Seat::default() }).collect();
            Hierarchy::new(&plain, &nodes)
        });
        Self { number, seats, nodes, hierarchy, nodes_only }
    }
}

fn renumber_nodes(seats: &mut [Seat]) {
    let mut numbers = FxHashMap::default();
    for run in seats.chunk_by_mut(|one, other| one.node == other.node) {
        let next = numbers.len() as u32;
        let number = *numbers.entry(run[0].node).or_insert(next);
        run.iter_mut().for_each(|seat| seat.node = number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_nodes(nodes: impl Iterator<Item = u32>) -> Arc<Seating> {
        Seating::shared(nodes.map(|node| Seat { node, package: 77, cache: 0 }).collect())
    }

    #[test]
    fn teams_seated_alike_share_tables_and_unused_tables_go() {
        let row = on_nodes([4, 4, 9].into_iter());
        let unused = Arc::downgrade(&on_nodes([4, 9, 4].into_iter()));
        assert_ne!(unused.as_ptr(), Arc::as_ptr(&row));
        (4..200).for_each(|size| drop(on_nodes(0..size)));
        assert!(unused.upgrade().is_none());
        assert!(Arc::ptr_eq(&row, &on_nodes([2, 2, 1].into_iter())));
    }
}
