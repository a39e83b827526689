//! What is chosen on large teams: how near it is to the best possible, and how many connections it needs.

use super::{blocks, conditions};
use allhands_coll::algorithms::{Variant, program, variants};
use allhands_coll::checker::sweep::random_placement;
use allhands_coll::placement::{Placement, Seat};
use allhands_coll::schedule::Route;
use allhands_coll::selection::{Conditions, Policy, Selector, far_peers};
use allhands_coll::shape::{Collective, Collective::*, Order, Rank, Shape};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The most ranks of other nodes that the program of one of `ranks` names.
fn contacted(variant: Variant, shape: &Shape, placement: &Placement, ranks: impl Iterator<Item = Rank>) -> u32 {
    let of_rank = |rank| {
        let ops = program(variant, shape, placement, rank, false).ops;
        let routes = ops.iter().flat_map(|op| op.sources.iter().map(|source| &source.route).chain([&op.target]));
        let peers = routes.filter_map(|route| if let Route::Network(peer, _) = route { Some(peer) } else { None });
        peers.collect::<BTreeSet<_>>().len() as u32
    };
    ranks.map(of_rank).max().unwrap()
}

#[test]
fn no_algorithm_contacts_more_ranks_than_selection_reckons_with() {
    let mut random = fastrand::Rng::with_seed(14);
    let generated = [9, 30, 47].map(|ranks| random_placement(ranks, &mut random));
    for placement in generated.into_iter().chain([blocks(45, 1), blocks(19, 3), blocks(3, 16), blocks(2, 1)]) {
        for variant in Collective::ALL.into_iter().flat_map(|collective| variants(collective, &placement)) {
            for order in [Order::Fixed, Order::Any] {
                let root = if variant.collective().is_rooted() { random.u32(..placement.size()) } else { 0 };
                let shape = Shape { root, order, ..Shape::new(variant.collective()) };
                if variant.applies(&shape, &placement).is_ok() {
                    let found = contacted(variant, &shape, &placement, 0..placement.size());
                    let bound = far_peers(variant, &shape, &placement);
                    assert!(found <= bound, "{variant:?} on {}: {found} > {bound}", placement.size());
                }
            }
        }
    }
}

#[test]
fn no_default_algorithm_exceeds_the_budget_of_connections() {
    // The second is what a NIC with 131,072 queue pairs leaves each of 128 ranks.
    for (placement, budget) in [(blocks(12, 8), 24), (blocks(1024, 128), 900), (blocks(100, 96), 40)] {
        let mut selector = Selector::new(Arc::default(), Conditions { peer_budget: Some(budget), ..conditions() });
        let (size, mut checked) = (placement.size(), Vec::new());
        for (collective, order) in Collective::ALL.into_iter().flat_map(|it| [(it, Order::Fixed), (it, Order::Any)]) {
            let shape =
                Shape { root: if collective.is_rooted() { size / 3 } else { 0 }, order, ..Shape::new(collective) };
            for bytes in [8, 1 << 10, 64 << 10, 16 << 20] {
                let bytes = (!collective.has_private_counts()).then_some(bytes);
                let variant = selector.choose(&shape, &placement, bytes).unwrap().variant;
                assert!(far_peers(variant, &shape, &placement) <= budget, "{variant:?} of {bytes:?} on {size}");
                // A ring's program is long, and its peers are plain.
                if !checked.contains(&variant) && variant.name() != "ring" {
                    let ranks = [0, 1, size / 3, size / 2 - 1, size - 1].into_iter();
                    assert!(contacted(variant, &shape, &placement, ranks) <= budget, "{variant:?} on {size}");
                    checked.push(variant);
                }
            }
        }
    }
}

#[test]
fn short_blocks_are_relayed_between_a_thousand_nodes() {
    let (model, placement) = (Policy::default().model(&conditions()), blocks(1024, 128));
    for (collective, bytes) in [(Alltoall, Some(64)), (Alltoallv, None), (Gatherv, None), (Scatterv, None)] {
        let choice = model.choose(&Shape::new(collective), &placement, bytes).unwrap();
        assert_eq!(choice.variant.name(), "hierarchical", "{collective}");
    }
}

#[test]
fn a_long_allreduce_is_within_twice_its_lower_bound() {
    let (model, shape, bytes) = (Policy::default().model(&conditions()), Shape::new(Allreduce), 1 << 20);
    let powers = (10..=20).step_by(2).map(|power| blocks(1 << (power - 7), 128));
    let uneven = Placement::of_nodes((0..1_000_000u64).map(|rank| (rank * 7813 / 1_000_000) as u32));
    let seat = |rank: u32| Seat { node: rank / 128, package: rank / 64 % 2, cache: rank / 8 % 16 };
    let two_sockets = Placement::new((0..1024 * 128).map(seat));
    // Other nodes are no subtrees of the summation tree, and must send partial sums too.
    let plain = powers
        .chain([blocks(9, 128), blocks(1000, 128), blocks(64, 192), two_sockets])
        .map(|placement| (placement, 2.0));
    for (placement, most) in plain.chain([(blocks(100, 96), 2.5), (uneven, 2.5)]) {
        let (nodes, mates) = (placement.nodes().len() as f64, placement.nodes()[0].len() as f64);
        // Every input is read and every output written, and all but a node's own share leaves it and comes back.
        let in_memory = 2.0 * mates / model.machine.memory_gigabytes_per_second;
        let on_nic = 2.0 * (nodes - 1.0) / nodes / model.machine.network.gigabytes_per_second;
        let bound = bytes as f64 * in_memory.max(on_nic);
        let chosen = model.choose(&shape, &placement, Some(bytes)).unwrap().variant;
        let played = model.price(chosen, &shape, &placement, bytes).unwrap();
        let ratios = [played, model.estimate(chosen, &shape, &placement, bytes)].map(|it| it.nanoseconds / bound);
        println!("{nodes} x {mates}: {chosen}, played and estimated at {ratios:.2?} times the bound");
        assert!(ratios.iter().all(|ratio| (1.0..=most).contains(ratio)), "{chosen} on {nodes} x {mates}: {ratios:?}");
    }
}
