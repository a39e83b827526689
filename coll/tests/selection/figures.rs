//! What the built-in choices lose on nodes whose figures are not the built-in ones.

use super::{blocks, conditions};
use allhands_coll::placement::{Placement, Seat};
use allhands_coll::selection::{Choice, Hop, Machine, Model, Policy};
use allhands_coll::shape::{Collective::*, Shape};

type Scale = fn(&mut Machine, f64);

fn shared_memory(machine: &mut Machine) -> [&mut Hop; 3] {
    [&mut machine.cache, &mut machine.package, &mut machine.node]
}

const FIGURES: [(&str, Scale); 9] = [
    ("step_ns", |it, by| it.core.step_ns *= by),
    ("the core's rate", |it, by| it.core.gigabytes_per_second *= by),
    ("overhead_ns", |it, by| shared_memory(it).into_iter().for_each(|hop| hop.overhead_ns *= by)),
    ("latency_ns", |it, by| shared_memory(it).into_iter().for_each(|hop| hop.latency_ns *= by)),
    ("the lanes' rate", |it, by| shared_memory(it).into_iter().for_each(|hop| hop.gigabytes_per_second *= by)),
    ("latency between packages", |it, by| it.node.latency_ns *= by),
    ("rate between packages", |it, by| it.node.gigabytes_per_second *= by),
    ("pull's overhead_ns", |it, by| it.pull.overhead_ns *= by),
    ("pull's rate", |it, by| it.pull.gigabytes_per_second *= by),
];

/// Each call's time with the built-in algorithm and chunk over that with the machine's own, and the case. Either gets
/// the better of the ring and pulling, since the engine measures that.
fn losses(placement: &Placement) -> Vec<(f64, String)> {
    let built_in = Policy::default().model(&conditions());
    let mut losses = Vec::new();
    for collective in [Barrier, Bcast, Reduce, Allreduce, Gather, Scatter, Allgather, Alltoall, ReduceScatterBlock] {
        for bytes in [32, 1 << 10, 16 << 10, 256 << 10, 4 << 20] {
            let shape = Shape::new(collective);
            let choose = |model: &Model| model.choose(&shape, placement, Some(bytes)).unwrap();
            let usual = choose(&built_in);
            for ((figure, scale), factor) in FIGURES.into_iter().flat_map(|figure| [0.25, 4.0].map(|by| (figure, by))) {
                let mut model = built_in.clone();
                scale(&mut model.machine, factor);
                let time = |choice| {
                    let way = |pull| model.nanoseconds(Choice { pull, ..choice }, &shape, placement, bytes).unwrap();
                    way(false).min(way(true))
                };
                let own = choose(&model);
                let is_same = (own.variant, own.chunk) == (usual.variant, usual.chunk);
                let loss = if is_same { 1.0 } else { (time(usual) / time(own)).max(1.0) };
                losses.push((
                    loss,
                    format!("{:?} at {bytes} bytes to {} with {figure} times {factor}", usual.variant, own.variant),
                ));
            }
        }
    }
    losses
}

#[test]
fn built_in_choices_lose_little_on_other_nodes() {
    let sockets =
        |each: u32| Placement::new((0..each).map(|rank| Seat { node: 0, package: rank * 2 / each, cache: rank / 8 }));
    let teams =
        [(blocks(1, 2), 1.01), (blocks(1, 8), 1.01), (sockets(32), 1.05), (sockets(128), 1.05), (blocks(8, 16), 1.03)];
    for (placement, most_mean) in teams {
        let mut losses = losses(&placement);
        losses.sort_by(|one, other| other.0.total_cmp(&one.0));
        let mean = losses.iter().map(|loss| loss.0).sum::<f64>() / losses.len() as f64;
        let (notable, (worst, case)) = (losses.iter().filter(|loss| loss.0 > 1.1).count(), &losses[0]);
        let team = format!("{} ranks on {} nodes", placement.size(), placement.nodes().len());
        println!("{team}: mean {mean:.3}, {notable} of {} over 1.1, worst {worst:.2} for {case}", losses.len());
        assert!(mean < most_mean && 10 * notable < losses.len() && *worst < 3.5, "{team}");
    }
}
