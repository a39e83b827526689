//! What rank 0 of a large team spends on starting calls, on the simulated link.
//!
//! Run with `cargo bench -p allhands-selftest --bench starting`. Every time is a median.

use allhands_coll::placement::Seat;
use allhands_coll::selection::Conditions;
use allhands_coll::shape::Collective;
use allhands_engine::call::{Blocks, Call, Irregular, Memory, Reduction};
use allhands_engine::engine::{ChannelId, Config, Engine, Purpose, World};
use allhands_engine::team::simulation::Simulation;
use allhands_kernels::reduce::{Datatype, Operator};
use allhands_transport::WorldRank;
use allhands_transport::network::simulated::{Fabric, Faults};
use allhands_transport::node::Node;
use std::time::Instant;

/// Nodes, and the ranks on each.
const TEAMS: [(u32, u32); 5] = [(1, 128), (128, 1), (8, 128), (32, 128), (128, 128)];
const COUNTS: [usize; 3] = [1, 2 << 10, 2 << 20];

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Nanoseconds.
fn time<R>(action: impl FnOnce() -> R) -> f64 {
    let start = Instant::now();
    let _result = std::hint::black_box(action());
    start.elapsed().as_secs_f64() * 1e9
}

/// Rank 0 of a job whose other ranks never come. Its nodes have two sockets, and 8 ranks to an L3 cache.
fn first_rank(nodes: u32, each: u32) -> (Engine, ChannelId) {
    let (config, rank, ranks) = (Config::default(), WorldRank(0), Vec::from_iter((0..nodes * each).map(WorldRank)));
    let seat = |rank| Seat { node: rank / each, package: rank % each / 64, cache: rank % each / 8 };
    let seats = (0..nodes * each).map(seat).collect();
    let node = Node::in_process(&ranks[..each as usize], config.segment_bytes()).unwrap().swap_remove(0);
    let network = Some(Fabric::new(0, nodes * each, Faults::verbs_like().calm()).endpoint(rank));
    let conditions = Conditions { network: Some("verbs".to_owned()), can_pull: true, ..Conditions::default() };
    let mut engine = Engine::new(World { rank, key: 1, seats, conditions, node, network }, config);
    let members = engine.members(ranks, None).unwrap();
    let channel = engine.open(members, 0, "world".to_owned()).unwrap();
    (engine, channel)
}

/// Passes an alltoallv of 1 to 8 words a peer to `drive`. Each turn has other counts.
fn with_alltoallv<R>(rank: usize, turn: usize, buffer: &mut [u64], drive: impl FnOnce(&Call) -> R) -> R {
    let ranks = buffer.len() / 16;
    let counts = Vec::from_iter(
        (0..ranks).map(|peer| fastrand::Rng::with_seed(((rank + peer) << 20 | turn) as u64).usize(1..=8)),
    );
    let displacements = Vec::from_iter((0..ranks).map(|peer| 8 * peer));
    let blocks = Blocks::Each { counts: &counts, displacements: Some(&displacements) };
    let start = buffer.as_mut_ptr();
    let [input, output] = [0, 8 * ranks].map(|at| Memory::unbounded(start.wrapping_add(at).cast()));
    let irregular = Some(&Irregular { input: blocks, output: blocks });
    drive(&Call { input, output, element_bytes: 8, irregular, ..Call::new(Collective::Alltoallv) })
}

/// The call queues behind a barrier, so this is all that comes before the first send: checking the counts, finding the
/// plan and filling the offsets. It also has the copy of those that a queued call keeps, in newly allocated memory.
fn without_sends(ranks: u32) -> f64 {
    let mut buffer = vec![0; 16 * ranks as usize];
    let (mut engine, channel) = first_rank(ranks, 1);
    // SAFETY: the barrier never ends, so no buffer is touched.
    let mut start = |call: &Call| time(|| unsafe { engine.start(channel, call, Purpose::Call, 0) }.unwrap());
    start(&Call::new(Collective::Barrier));
    median((0..101).map(|turn| with_alltoallv(0, turn, &mut buffer, &mut start)).collect()) / f64::from(ranks)
}

/// One thread starts the call on every rank. The time has the sends, and so the simulated link's own work.
fn with_sends(ranks: u32) -> f64 {
    let seats = Vec::from_iter((0..ranks).map(|node| Seat { node, ..Seat::default() }));
    let mut buffers = vec![vec![0; 16 * ranks as usize]; ranks as usize];
    let job = Simulation::new(0, &seats, Faults::verbs_like().calm(), &Config::default()).unwrap();
    let mut call = |turn| {
        let start = |(rank, buffer): (usize, &mut Vec<u64>)| {
            // SAFETY: the buffers stay until every rank is idle.
            with_alltoallv(rank, turn, buffer, |call| time(|| unsafe { job.ranks[rank].start(call) }.unwrap()))
        };
        let times = Vec::from_iter(buffers.iter_mut().enumerate().map(start));
        while !job.step() {}
        times[0]
    };
    median((0..11).map(&mut call).collect()) / f64::from(ranks)
}

/// Choosing, wiring, lowering and making room, in an engine that knows no earlier choice.
fn first_call(nodes: u32, each: u32, collective: Collective, count: usize) -> f64 {
    let sum = Reduction::Builtin(Datatype::F64, Operator::Sum);
    let reduction = if collective.reduces() { sum } else { Reduction::None };
    let call = Call { element_bytes: 8, count, reduction, ..Call::new(collective) };
    let run = |_| {
        let (mut engine, channel) = first_rank(nodes, each);
        time(|| engine.choice(channel, &call).unwrap())
    };
    median((0..3).map(run).collect())
}

fn main() {
    println!("starting an alltoallv with new counts, in nanoseconds a peer");
    for ranks in [128, 4096] {
        println!("{ranks:6} ranks: {:6.1} without the sends", without_sends(ranks));
    }
    println!("{:6} ranks: {:6.1} with the sends, on the simulated link", 128, with_sends(128));

    print!("\nthe first call of a kind, in microseconds at the slowest of three sizes\n{:22}", "nodes x ranks");
    TEAMS.iter().for_each(|(nodes, each)| print!("{:>10}", format!("{nodes}x{each}")));
    for collective in Collective::ALL {
        print!("\n{collective:22}");
        for (nodes, each) in TEAMS {
            let times = COUNTS.map(|count| first_call(nodes, each, collective, count));
            print!("{:10.0}", times.into_iter().fold(0.0, f64::max) / 1e3);
        }
    }
    println!();
}
