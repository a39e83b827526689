//! The measured choice of way beside each forced one, for long calls between two cores.
//!
//! Two pinned threads are the ranks of one job for each setting of `ALLHANDS_COPY`, and the jobs take turns, since the
//! cost of crossing between cores can change from one second to the next. Buffers are rewritten before each call, and
//! the result is read within its time. A ratio is the median over the turns of `auto` against that turn's best way.

use allhands_coll::placement::Seat;
use allhands_coll::selection::Conditions;
use allhands_coll::shape::Collective::{self, *};
use allhands_engine::call::{Call, Memory, Reduction};
use allhands_engine::engine::{Config, Engine, World};
use allhands_engine::team::{Runtime, Team, Threads};
use allhands_engine::way::Way;
use allhands_kernels::reduce::{Datatype, Operator};
use allhands_transport::WorldRank;
use allhands_transport::node::Node;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::hint::black_box;
use std::time::Instant;

const TURNS: usize = 15;
/// The bytes that each job moves in a turn.
const TURN_BYTES: usize = 8 << 20;

/// Both ranks' engines.
fn job(copy: Option<Way>) -> Vec<Engine> {
    let (config, ranks) = (Config { copy, ..Config::default() }, [0, 1].map(WorldRank));
    let engine = |(node, rank)| {
        let (seats, conditions) = ([Seat::default(); 2].into(), Conditions { can_pull: true, ..Conditions::default() });
        Engine::new(World { rank, key: 1, seats, conditions, node, network: None }, config.clone())
    };
    Node::in_process(&ranks, config.segment_bytes()).unwrap().into_iter().zip(ranks).map(engine).collect()
}

/// The mean microseconds of a call on the slower rank.
fn time(team: &Team, collective: Collective, count: usize, [input, output]: [&mut [f64]; 2]) -> f64 {
    let memory = |buffer: &mut [f64]| Memory { start: buffer.as_mut_ptr().cast(), bytes: size_of_val(buffer) };
    let run = |collective, input, output, count, operator| {
        let reduction = Reduction::Builtin(Datatype::F64, operator);
        // SAFETY: the buffers outlive the call.
        unsafe { team.run(&Call { input, output, count, element_bytes: 8, reduction, ..Call::new(collective) }) }
            .unwrap();
    };
    let [blocks_in, blocks_out] = [collective == Alltoall, matches!(collective, Alltoall | Allgather | Gather)];
    let (read, written) = (count << usize::from(blocks_in), count << usize::from(blocks_out));
    let (calls, mut seconds, is_root) = (TURN_BYTES / (8 * count), [0.0], team.members().rank == 0);
    for call in 0..calls {
        let data = if collective == Bcast && is_root { &mut *output } else { &mut *input };
        data[..read].fill(call as f64);
        run(Barrier, Memory::NONE, Memory::NONE, 0, Operator::Sum);
        let start = Instant::now();
        run(collective, memory(input), memory(output), count, Operator::Sum);
        if !collective.is_rooted() || is_root != (collective == Bcast) {
            output[..written].iter().step_by(8).for_each(|value| _ = black_box(*value));
        }
        seconds[0] += start.elapsed().as_secs_f64();
    }
    let mut slowest = [0.0];
    run(Allreduce, memory(&mut seconds), memory(&mut slowest), 1, Operator::Max);
    slowest[0] * 1e6 / calls as f64
}

fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn rank(engines: Vec<Engine>, core: usize) {
    let mut cores = CpuSet::new();
    cores.set(core);
    sched_setaffinity(None, &cores).unwrap();
    // SAFETY: only this thread uses the runtime.
    let team = |engine| Team::world(unsafe { Runtime::new(engine, None, Threads::Single) }.unwrap()).unwrap();
    let (teams, mut input, mut output) =
        (Vec::from_iter(engines.into_iter().map(team)), vec![0.0; 1 << 19], vec![0.0; 1 << 19]);
    for collective in [Bcast, Reduce, Allreduce, Gather, Allgather, Alltoall] {
        for bytes in [32 << 10, 256 << 10, 2 << 20] {
            let mut turn =
                || Vec::from_iter(teams.iter().map(|it| time(it, collective, bytes / 8, [&mut input, &mut output])));
            let turns: Vec<Vec<f64>> = (0..TURNS).map(|_| turn()).collect();
            let times: String =
                (0..teams.len()).map(|job| format!("{:10.1}", median(turns.iter().map(|it| it[job])))).collect();
            let ratio = median(turns.iter().map(|it| it[0] / it[1..].iter().copied().fold(f64::MAX, f64::min)));
            if teams[0].members().rank == 0 {
                println!("{collective:10}{bytes:8}{times}{ratio:10.2}");
            }
        }
    }
}

fn main() {
    let names: String = Way::ALL.iter().map(|(name, _)| format!("{name:>10}")).collect();
    println!("microseconds{:>16}{names} auto/best", "auto");
    let mut jobs: Vec<_> = [None].into_iter().chain(Way::ALL.map(|(_, way)| Some(way))).map(job).collect();
    let allowed = sched_getaffinity(None).unwrap();
    let cores: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).take(2).collect();
    assert!(cores.len() == 2, "this benchmark needs two cores");
    std::thread::scope(|threads| {
        for core in cores {
            let engines = jobs.iter_mut().map(|job| job.remove(0)).collect();
            threads.spawn(move || rank(engines, core));
        }
    });
}
