//! What makes an algorithm hierarchical, beyond being right.

use allhands_coll::algorithms::{self, Variant, variants};
use allhands_coll::checker::{check_variant, sweep};
use allhands_coll::placement::{Placement, Seat};
use allhands_coll::schedule::Target;
use allhands_coll::shape::Collective::{self, *};
use allhands_coll::shape::{Order, Rank, Shape};

fn lettered(nodes: &str) -> Placement {
    Placement::of_nodes(nodes.bytes().map(u32::from))
}

fn placements() -> Vec<Placement> {
    let mut random = fastrand::Rng::with_seed(4);
    let generated = (0..6).map(|_| sweep::random_placement(random.u32(8..28), &mut random));
    let dealt_to_packages =
        Placement::new((0..20).map(|rank| Seat { node: rank / 8, package: rank % 2, cache: rank % 4 }));
    generated.chain(["AAABBBB", "ABBAABAB", "ABCABCABCABC"].map(lettered)).chain([dealt_to_packages]).collect()
}

fn hierarchical(collective: Collective, placement: &Placement) -> impl Iterator<Item = Variant> + use<> {
    variants(collective, placement).into_iter().filter(|variant| variant.name().starts_with("hierarchical"))
}

/// Every message of the team, as its sender and its receiver.
fn messages(name: &str, shape: &Shape, placement: &Placement) -> Vec<(Rank, Rank)> {
    let variant = Variant::parse(shape.collective, name).unwrap();
    let mut messages = Vec::new();
    for rank in 0..placement.size() {
        for step in algorithms::schedule(variant, shape, placement, rank, false).rounds.into_iter().flatten() {
            if let Target::Peers(peers) = step.target {
                messages.extend(peers.into_iter().map(|peer| (rank, peer)));
            }
        }
    }
    messages
}

/// For each node, how many messages enter it and how many leave.
fn crossings(name: &str, shape: &Shape, placement: &Placement) -> Vec<(usize, usize)> {
    let mut counts = vec![(0, 0); placement.nodes().len()];
    for (from, to) in messages(name, shape, placement).into_iter().filter(|&(from, to)| !placement.same_node(from, to))
    {
        counts[placement.seat(to).node as usize].0 += 1;
        counts[placement.seat(from).node as usize].1 += 1;
    }
    counts
}

#[test]
fn a_bcast_enters_each_node_package_and_cache_once() {
    let domains: [fn(Seat) -> Seat; 3] =
        [|seat| Seat { package: 0, cache: 0, ..seat }, |seat| Seat { cache: 0, ..seat }, |seat| seat];
    for placement in placements() {
        for root in 0..placement.size() {
            for name in ["hierarchical", "hierarchical:3", "hierarchical:2-ary", "hierarchical:chain"] {
                let messages = messages(name, &Shape { root, ..Shape::new(Bcast) }, &placement);
                for (domain, rank) in domains.iter().flat_map(|domain| (0..placement.size()).map(move |r| (domain, r)))
                {
                    let is_inside = |other| domain(placement.seat(other)) == domain(placement.seat(rank));
                    let entries = messages.iter().filter(|&&(from, to)| !is_inside(from) && is_inside(to)).count();
                    assert_eq!(entries, usize::from(!is_inside(root)), "{name}, root {root}, {placement:?}");
                }
            }
        }
    }
}

#[test]
fn a_node_sends_one_message_towards_the_root() {
    for placement in placements() {
        for collective in [Gather, Reduce] {
            let shape = Shape { root: 5, order: Order::Any, ..Shape::new(collective) };
            for (node, (_, leaving)) in (0..).zip(crossings("hierarchical", &shape, &placement)) {
                assert_eq!(leaving, usize::from(node != placement.seat(5).node), "{collective}, {placement:?}");
            }
        }
    }
}

#[test]
fn in_the_fixed_order_a_node_forwards_its_whole_subtrees() {
    // Ranks 4 to 7; rank 3 and ranks 4 to 6; ranks 1, 2, 5 and 7.
    for (nodes, partials) in [("AAAABBBB", 1), ("AAABBBB", 2), ("ABBAABAB", 4)] {
        assert_eq!(crossings("hierarchical", &Shape::new(Reduce), &lettered(nodes)), [(partials, 0), (0, partials)]);
    }
}

#[test]
fn an_alltoall_on_many_nodes_has_one_message_for_each_pair() {
    for placement in ["AABBBCDDD", "ABCDABCDABCDE"].map(lettered) {
        let others = placement.nodes().len() - 1;
        assert_eq!(crossings("hierarchical", &Shape::new(Alltoall), &placement), vec![(others, others); others + 1]);
    }
}

#[test]
fn the_compositions_pass_on_uneven_and_shuffled_nodes() {
    let mut random = fastrand::Rng::with_seed(7);
    for placement in placements() {
        for variant in Collective::ALL.into_iter().flat_map(|collective| hierarchical(collective, &placement)) {
            let mut shapes = sweep::shapes(variant.collective(), placement.size());
            shapes.retain(|shape| variant.applies(shape, &placement).is_ok());
            let shape = random.choice(shapes).expect("a composition serves every placement in some order");
            if let Err(fault) = check_variant(variant, &shape, &placement) {
                panic!("{}", sweep::Failure { variant, shape, placement, fault });
            }
        }
    }
}

#[test]
fn a_split_allreduce_passes_on_any_runs_of_ranks_and_crosses_between_packages_twice() {
    let variant = Variant::parse(Allreduce, "hierarchical-split").unwrap();
    let sockets = |nodes: u32, each: u32| {
        Placement::new((0..8 * nodes).map(|rank| Seat { node: rank / 8, package: rank % 8 / each, cache: 0 }))
    };
    let runs = ["AAABBBCCCDDDEEE", "AAAAAAABBBBBBBBCCCCCCCDDDDDDDD", "AABBBBBCCDDEEEEEFF"].map(lettered);
    for placement in runs.into_iter().chain([sockets(1, 4), sockets(3, 4), sockets(5, 2)]) {
        for shape in sweep::shapes(Allreduce, placement.size()) {
            assert_eq!(check_variant(variant, &shape, &placement), Ok(()), "{placement:?}");
        }
    }
    let crosses = |&(from, to): &(Rank, Rank)| from / 4 != to / 4;
    let messages = messages("hierarchical-split", &Shape::new(Allreduce), &sockets(1, 4));
    assert_eq!(messages.into_iter().filter(crosses).count(), 2 * 8, "each rank sends its part there and back");
}

#[test]
fn schedules_stay_short_at_a_million_ranks() {
    let seat = |rank: u32| Seat { node: rank / 128, package: rank % 2, cache: rank % 16 };
    let placement = Placement::new((0..1 << 20).map(seat));
    for collective in Collective::ALL {
        let shape = Shape { root: if collective.is_rooted() { 777_777 } else { 0 }, ..Shape::new(collective) };
        for variant in hierarchical(collective, &placement).filter(|variant| !variant.is_linear()) {
            for rank in [0, 128, 777_777, (1 << 20) - 1] {
                let steps: usize =
                    algorithms::schedule(variant, &shape, &placement, rank, false).rounds.iter().map(Vec::len).sum();
                // These packages hold no two neighbours, so in the fixed order a leader takes a step for each mate.
                assert!((1..512).contains(&steps), "{variant:?} has {steps} steps on rank {rank}");
            }
        }
    }
}
