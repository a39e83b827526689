//! Names and costs. Whether the schedules are right is the checker's business.

use super::*;
use crate::schedule::Target;
use crate::shape::{Collective, Order};
use std::collections::BTreeSet;

fn apart(ranks: u32) -> Placement {
    Placement::of_nodes(0..ranks)
}

fn build(collective: Collective, name: &str, placement: &Placement, root: Rank, rank: Rank) -> Schedule {
    let shape = Shape { root, ..Shape::new(collective) };
    schedule(Variant::parse(collective, name).unwrap(), &shape, placement, rank, false)
}

/// Each message's receiver and blocks.
fn messages(schedule: &Schedule) -> Vec<(Rank, u32)> {
    let mut messages = Vec::new();
    for step in schedule.rounds.iter().flatten() {
        if let Target::Peers(peers) = &step.target {
            messages.extend(peers.iter().map(|&peer| (peer, step.extent.blocks)));
        }
    }
    messages
}

#[test]
fn every_variant_reads_back_from_its_name() {
    for collective in Collective::ALL {
        for placement in [apart(20), apart(20).with_first_group(7)] {
            for variant in variants(collective, &placement) {
                assert_eq!(Variant::parse(collective, &variant.to_string()), Ok(variant));
            }
        }
    }
}

#[test]
fn names_are_read_as_people_type_them() {
    for (collective, typed, meant) in [
        (Bcast, " Tree_Eager\r\n", "tree-eager"),
        (Bcast, "tree eager : Binomial", "tree-eager"),
        (Bcast, "tree-pipelined:binary", "tree-pipelined:2-ary"),
        (Reduce, "tree:5-nomial", "tree:5"),
        (Reduce, "Recursive-Doubling", "tree"),
        (Allgather, "K-nomial : 37", "knomial:37"),
        (Allgather, "knomial", "knomial:2"),
    ] {
        assert_eq!(Variant::parse(collective, typed).unwrap().to_string(), meant);
    }
}

#[test]
fn a_bad_name_is_told_what_would_do() {
    for (collective, typed, mend) in [
        (Allgather, "rign", "ring"),
        (Allgather, "", "knomial"),
        (Allgather, "ring:2", "no parameter"),
        (Allgather, "knomial:1", "2 or more"),
        (Allgather, "knomial:-3", "2 or more"),
        (Allgather, "knomial:99999999999", "2 or more"),
        (Bcast, "tree-eager:bush", "K-ary"),
    ] {
        let error = Variant::parse(collective, typed).unwrap_err();
        assert!(error.contains(mend), "{error}");
    }
}

#[test]
fn a_reordering_algorithm_refuses_the_fixed_order() {
    let (fixed, placement) = (Shape::new(Allreduce), apart(6));
    for name in ["ring", "circulant", "tree:3", "tree:chain"] {
        let variant = Variant::parse(Allreduce, name).unwrap();
        assert!(variant.applies(&fixed, &placement).unwrap_err().contains("order is fixed"));
        assert_eq!(variant.applies(&Shape { order: Order::Any, ..fixed }, &placement), Ok(()));
    }
}

#[test]
fn logarithmic_algorithms_stay_small_at_a_million_ranks() {
    for ranks in [1 << 20, (1 << 19) + 1] {
        let placement = Placement::of_nodes((0..ranks).map(|rank| rank / 128));
        for collective in Collective::ALL {
            let root = if collective.is_rooted() { ranks / 3 } else { 0 };
            let shape = Shape { root, entry: Mode::All, exit: Mode::All, ..Shape::new(collective) };
            let mut small = variants(collective, &placement);
            small.retain(|variant| !variant.is_linear());
            let keeps_order = small.iter().any(|variant| variant.applies(&shape, &placement).is_ok());
            assert!(keeps_order || !collective.reduces(), "{collective}");
            for variant in small {
                for rank in [0, 1, root, ranks - 1] {
                    let steps = schedule(variant, &shape, &placement, rank, false).rounds.concat().len();
                    // Sharing a vector out takes a message to each mate, and one from each.
                    let sharing = if variant.name() == "hierarchical-split" { 2 * 128 } else { 0 };
                    assert!(steps <= 16 * 20 + sharing, "{variant:?} has {steps} steps on rank {rank}");
                }
            }
        }
    }
}

#[test]
fn rounds_and_bytes_are_as_stated() {
    for ranks in 2..=40u32 {
        let (placement, log) = (apart(ranks), ranks.next_power_of_two().ilog2() as usize);
        for rank in 0..ranks {
            let cost = |collective, name| {
                let schedule = build(collective, name, &placement, 0, rank);
                (schedule.rounds.len(), messages(&schedule).iter().map(|(_, blocks)| blocks).sum::<u32>())
            };
            assert_eq!(cost(Allgather, "bruck"), (log, ranks - 1));
            assert_eq!(cost(Allgather, "circulant"), (log, ranks - 1));
            assert_eq!(cost(ReduceScatterBlock, "circulant"), (log, ranks - 1));
            assert_eq!(cost(Allreduce, "flat-split"), (1, 2 * (ranks - 1)));
            assert!(cost(Allreduce, "recursive-doubling").0 <= log);
            assert!(cost(Allreduce, "reduce-scatter-allgather").0 <= 2 * log);
            assert!(cost(Bcast, "double-tree").1 <= 2, "rank {rank} of {ranks} has children in both trees");
        }
    }
}

#[test]
fn a_binomial_bcast_uses_the_same_few_lanes_from_every_root() {
    let placement = apart(100);
    let sent = (0..100).flat_map(|root| messages(&build(Bcast, "tree-eager", &placement, root, 10)));
    assert_eq!(sent.map(|(peer, _)| peer - 10).collect::<BTreeSet<_>>(), [1, 2, 4, 8, 16, 32, 64].into());
}

#[test]
fn no_two_variants_share_a_digest() {
    let teams = [apart(20), apart(20).with_first_group(7)];
    let of_team = |team| Collective::ALL.into_iter().flat_map(move |collective| variants(collective, team));
    let digests: Vec<u64> = teams.iter().flat_map(of_team).map(Variant::digest).collect();
    assert_eq!(digests.iter().collect::<BTreeSet<_>>().len(), digests.len());
}

#[test]
fn a_tree_is_as_deep_as_it_says() {
    use Topology::*;
    for topology in [Flat, Chain, Kary(2), Kary(3), Knomial(2), Knomial(3), Knomial(8)] {
        for members in 1..80 {
            let parent = |&member: &u32| topology.vertex(Group::range(0..members, member), 0).parent;
            let hops = |member| std::iter::successors(Some(member), parent).count() as u32 - 1;
            assert_eq!((0..members).map(hops).max(), Some(topology.depth(members)), "{topology:?} of {members}");
        }
    }
}
