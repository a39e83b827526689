//! Prices against closed forms, and samples against whole teams.

use super::{blocks, conditions};
use allhands_coll::algorithms::Variant;
use allhands_coll::placement::{Placement, Seat};
use allhands_coll::selection::{Core, Hop, LaneSizes, Machine, Model, Policy};
use allhands_coll::shape::{Collective, Collective::*, Order, Shape};

/// A machine on which only the network costs anything.
fn only_network(latency_ns: f64, gigabytes_per_second: f64) -> Model {
    let free = Hop { latency_ns: 0.0, overhead_ns: 0.0, gigabytes_per_second: 1e12 };
    let core = Core { call_ns: 0.0, step_ns: 0.0, switch_ns: 0.0, gigabytes_per_second: 1e12 };
    let network = Hop { latency_ns, overhead_ns: 0.0, gigabytes_per_second };
    let machine = Machine {
        core,
        cache: free,
        package: free,
        node: free,
        pull: free,
        network,
        memory_gigabytes_per_second: 1e12,
        nic_million_messages_per_second: 1e12,
    };
    Model::new(machine, LaneSizes::default(), &conditions())
}

fn time(model: &Model, collective: Collective, name: &str, placement: &Placement, bytes: usize) -> f64 {
    let shape = Shape { order: Order::Any, ..Shape::new(collective) };
    model.price(Variant::parse(collective, name).unwrap(), &shape, placement, bytes).unwrap().nanoseconds
}

#[track_caller]
fn assert_near(what: &str, got: f64, expected: f64, tolerance: f64) {
    assert!((got / expected - 1.0).abs() <= tolerance, "{what}: {got} is not {expected}");
}

#[test]
fn latency_is_paid_once_for_each_hop_of_the_longest_path() {
    let model = only_network(1000.0, 1e12);
    for (collective, name, ranks, hops) in [
        (Barrier, "dissemination:2", 8, 3),
        (Barrier, "dissemination:4", 4096, 6),
        (Bcast, "tree-eager", 8, 3),
        (Bcast, "tree-eager", 65536, 16),
        (Bcast, "tree-eager:2-ary", 1023, 9),
        (Bcast, "tree-eager:chain", 400, 399),
        (Bcast, "flat", 300, 1),
        (Reduce, "tree", 65536, 16),
        (Allreduce, "tree", 1024, 20),
        (Allreduce, "recursive-doubling", 65536, 16),
        (Allgather, "ring", 100, 99),
    ] {
        let got = time(&model, collective, name, &blocks(ranks, 1), 0);
        assert_near(&format!("{collective}={name} on {ranks}"), got, f64::from(hops) * 1000.0, 0.001);
    }
}

#[test]
fn bandwidth_is_paid_for_the_busiest_link() {
    let (model, bytes) = (only_network(0.0, 1.0), 4 << 20);
    for (collective, name, vectors) in [
        (Bcast, "flat", 7.0),
        (Bcast, "tree-pipelined", 3.0),
        (Bcast, "tree-pipelined:chain", 1.0),
        (Gather, "flat", 7.0),
        (Allreduce, "recursive-doubling", 3.0),
        (Allreduce, "ring", 1.75),
    ] {
        assert_near(name, time(&model, collective, name, &blocks(8, 1), bytes), vectors * bytes as f64, 0.05);
    }
}

#[test]
fn the_ranks_of_a_node_share_its_nic() {
    let model = only_network(0.0, 1.0);
    for each in [4, 64] {
        let time = |name: &str| time(&model, Allreduce, name, &blocks(2, each), 1 << 20);
        assert_near("all ranks cross", time("recursive-doubling"), f64::from(each << 20), 0.05);
        assert_near("one rank crosses", time("tree"), f64::from(2 << 20), 0.05);
    }
}

#[test]
fn the_ranks_of_a_node_share_its_message_rate() {
    let mut model = only_network(0.0, 1e12);
    model.machine.nic_million_messages_per_second = 1.0;
    assert_near("a message a rank", time(&model, Allreduce, "recursive-doubling", &blocks(2, 8), 8), 8000.0, 0.05);
}

#[test]
fn the_ranks_of_a_node_share_its_memory() {
    let (mut model, bytes) = (only_network(0.0, 1e12), 1 << 20);
    model.machine.memory_gigabytes_per_second = 1.0;
    // Halving reads the vector twice and writes it once, and the allgather reads and writes it again.
    for (name, passes) in [("hierarchical-split", 2.0), ("reduce-scatter-allgather", 5.0)] {
        assert_near(name, time(&model, Allreduce, name, &blocks(2, 64), bytes), passes * 64.0 * bytes as f64, 0.06);
    }
}

#[test]
fn the_ranks_of_a_node_share_the_link_between_its_packages() {
    let seats = Placement::new((0..128).map(|rank| Seat { node: 0, package: rank / 64, cache: rank / 8 }));
    let (model, bytes) = (Policy::default().model(&conditions()), 1 << 20);
    // Half of every rank's vector crosses, and the link carries what eight cores do.
    let on_link = 64.0 * bytes as f64 / (8.0 * model.machine.node.gigabytes_per_second);
    assert!(time(&model, Allreduce, "flat-split", &seats, bytes) > on_link);
    assert!(time(&model, Allreduce, "flat-split", &blocks(1, 128), bytes) < on_link);
    let best = |collective, bytes| model.candidates(&Shape::new(collective), &seats, Some(bytes))[0].variant.name();
    assert_ne!(best(Bcast, bytes), "flat", "it crosses once for each cache");
    assert_ne!(best(Allgather, 16 << 10), "knomial", "its last round crosses once for each rank");
}

/// Splitting was measured to be slower, up to 8 KiB in a bcast and 32 KiB in a reduction.
#[test]
fn two_ranks_do_not_split_what_fits_one_piece() {
    let model = Policy::default().model(&conditions());
    for (collective, last) in [(Bcast, 13), (Reduce, 15), (Allreduce, 15)] {
        for bytes in (5..=last).map(|power| 1 << power) {
            let best = model.candidates(&Shape::new(collective), &blocks(1, 2), Some(bytes))[0].variant;
            assert_eq!(best.name(), "flat", "{collective} of {bytes} bytes");
        }
    }
}

#[test]
fn a_short_bcast_is_not_read_from_one_line_by_many_caches() {
    let seats = Placement::new((0..128).map(|rank| Seat { node: 0, package: rank / 64, cache: rank / 8 }));
    let best = Policy::default().model(&conditions()).candidates(&Shape::new(Bcast), &seats, Some(32))[0].variant;
    assert!(!best.is_linear(), "{best}");
}

#[test]
fn a_choice_from_samples_is_nearly_as_good_as_one_from_all_ranks() {
    let sampled = Policy::default().model(&conditions());
    let mut whole = sampled.clone();
    whole.whole_up_to = u32::MAX;
    let mut losses = Vec::new();
    for placement in [blocks(1, 24), blocks(37, 1), blocks(5, 12), Placement::of_nodes((0..48).map(|rank| rank % 4))] {
        for collective in [Barrier, Bcast, Reduce, Allreduce, Gather, Allgather, Alltoall, ReduceScatterBlock, Scan] {
            for bytes in [32, 256 << 10] {
                let shape = Shape::new(collective);
                let chosen = sampled.choose(&shape, &placement, Some(bytes)).unwrap().variant;
                let best = whole.candidates(&shape, &placement, Some(bytes)).remove(0);
                let paid = whole.price(chosen, &shape, &placement, bytes).unwrap();
                let loss = paid.nanoseconds / best.price.unwrap().nanoseconds;
                assert!(loss < 2.0, "{chosen:?} loses {loss} to {} at {bytes} on {}", best.variant, placement.size());
                losses.push(loss);
            }
        }
    }
    let mean = losses.iter().sum::<f64>() / losses.len() as f64;
    println!("the mean of {losses:.2?} is {mean}");
    assert!(mean < 1.05);
}

#[test]
fn short_vectors_on_full_nodes_go_through_the_hierarchy() {
    let model = Policy::default().model(&conditions());
    let best = model.candidates(&Shape::new(Allreduce), &blocks(1024, 128), Some(32))[0].variant;
    assert!(best.name().starts_with("hierarchical"), "{best}");
}

#[test]
fn a_huge_team_refuses_linear_algorithms_unless_it_needs_one() {
    let (model, placement) = (Policy::default().model(&conditions()), blocks(4096, 16));
    let candidates = model.candidates(&Shape::new(Allreduce), &placement, Some(1 << 20));
    assert!(candidates.iter().any(|candidate| candidate.variant.is_linear()));
    assert!(candidates.iter().all(|candidate| !candidate.variant.is_linear() || candidate.price.is_err()));
    assert!(!candidates[0].price.as_ref().unwrap().is_too_wide);

    let best = model.candidates(&Shape::new(Alltoallv), &placement, None).remove(0);
    assert!(best.price.unwrap().is_estimated);
}
