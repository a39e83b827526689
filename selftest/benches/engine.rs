//! The engine's own cost. One thread steps every rank of a node, so no cache line moves between cores.
//!
//! A time is for one call on all ranks. Its elements are the operations of all their programs, so the inverse of a
//! throughput is the cost of a step.

use allhands_coll::algorithms::{Variant, program};
use allhands_coll::placement::Seat;
use allhands_coll::selection::Conditions;
use allhands_coll::shape::Collective;
use allhands_engine::call::{Call, Reduction};
use allhands_engine::engine::{ChannelId, Config, Engine, Purpose, World};
use allhands_selftest::{Case, Trial};
use allhands_transport::WorldRank;
use allhands_transport::node::Node;
use criterion::{Criterion, Throughput};
use std::time::Duration;

fn time(criterion: &mut Criterion, size: u32, collective: Collective, algorithm: &str) {
    let (config, ranks) = (Config::default(), Vec::from_iter((0..size).map(WorldRank)));
    let (case, variant) = (Case::new(collective, 1, 1), Variant::parse(collective, algorithm).unwrap());
    let (mut engines, mut members): (Vec<(Engine, ChannelId)>, _) = (Vec::new(), Vec::new());
    for (node, &rank) in Node::in_process(&ranks, config.segment_bytes()).unwrap().into_iter().zip(&ranks) {
        let (seats, conditions) = (vec![Seat::default(); ranks.len()].into(), Conditions::default());
        let mut engine = Engine::new(World { rank, key: 1, seats, conditions, node, network: None }, config.clone());
        let team = engine.members(ranks.clone(), None).unwrap();
        let channel = engine.open(team.clone(), 0, "world".to_owned()).unwrap();
        engine.force(channel, collective, Some(variant));
        engines.push((engine, channel));
        members.push(team);
    }
    let placement = &members[0].placement;
    let steps = (0..size).map(|rank| program(variant, &case.shape, placement, rank, false).ops.len() as u64);

    let mut trials: Vec<_> = members.iter().map(|members| Trial::new(&case, members, 0)).collect();
    let calls: Vec<_> = trials.iter_mut().map(|trial| trial.with_call(detach)).collect();
    let mut call_on_all_ranks = || {
        for ((engine, channel), call) in engines.iter_mut().zip(&calls) {
            // SAFETY: the trials outlive the calls, which are over when this closure returns.
            unsafe { engine.start(*channel, call, Purpose::Call, 0) }.unwrap();
        }
        while engines.iter_mut().filter(|(engine, _)| !engine.is_idle()).map(|it| it.0.progress(0)).count() > 0 {}
    };
    call_on_all_ranks();
    let mut group = criterion.benchmark_group(format!("engine/{size}"));
    group.throughput(Throughput::Elements(steps.sum()));
    group.bench_function(format!("{variant:?}"), |bencher| bencher.iter(&mut call_on_all_ranks));
    trials.iter().for_each(|trial| trial.verify().unwrap());
}

/// A call with equal blocks and no user's operator borrows nothing.
fn detach(call: &Call) -> Call<'static> {
    let Call { shape, in_place, input, output, element_bytes, count, reduction, .. } = *call;
    let reduction = if let Reduction::Builtin(a, b) = reduction { Reduction::Builtin(a, b) } else { Reduction::None };
    Call { shape, in_place, input, output, element_bytes, count, reduction, ..Call::new(shape.collective) }
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(300))
        .sample_size(20)
        .nresamples(2000)
        .configure_from_args();
    time(&mut criterion, 1, Collective::Allreduce, "flat");
    for size in [2, 8] {
        time(&mut criterion, size, Collective::Barrier, "dissemination");
        time(&mut criterion, size, Collective::Bcast, "flat");
        time(&mut criterion, size, Collective::Allreduce, "flat");
        time(&mut criterion, size, Collective::Allreduce, "recursive-doubling");
        time(&mut criterion, size, Collective::Allgather, "ring");
    }
    criterion.final_summary();
}
