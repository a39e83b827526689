//! The real engine on real lanes, with the simulated link between nodes. One thread steps all ranks, so a seed replays.

mod algorithms;
mod allocations;
mod channels;
#[path = "../support/counting.rs"]
mod counting;
mod exerciser;
mod gaps;
#[path = "../support/large.rs"]
mod large;
mod modes;
mod operators;
mod relaying;
mod scale;
mod specialising;
mod teams;
mod traffic;
mod ways;

use allhands_coll::algorithms::Variant;
use allhands_coll::placement::Seat;
use allhands_coll::shape::Collective;
use allhands_engine::engine::{CallId, Config};
use allhands_engine::team::Team;
use allhands_engine::team::simulation::Simulation;
use allhands_selftest::{Case, Effort, Trial};
use allhands_transport::WorldRank;
use allhands_transport::link::Statistics;
use allhands_transport::network::simulated::Faults;

/// More steps than any call here needs.
const PATIENCE: usize = 1_000_000;

/// With the least rings, this reaches every threshold.
const SMALL: Effort = Effort { sizes_per_algorithm: 3, max_bytes: 20 << 10 };

/// A job with a rank for each letter, which names its node.
fn simulate(seed: u64, nodes: &str, faults: Faults, config: &Config) -> Simulation {
    let seats: Vec<_> = nodes.bytes().map(|node| Seat { node: node.into(), ..Seat::default() }).collect();
    Simulation::new(seed, &seats, faults, config).unwrap()
}

/// Both kinds of faulty network, in turn.
fn faults(seed: u64) -> Faults {
    if seed.is_multiple_of(2) { Faults::verbs_like() } else { Faults::tcp_like() }
}

/// Each member's handle on a new team of these world ranks.
fn open(job: &Simulation, ranks: &[u32], first_group: Option<u32>, key: u64) -> Vec<Team> {
    let open = |&rank: &u32| {
        let (runtime, members) = (job.ranks[rank as usize].runtime(), ranks.iter().copied().map(WorldRank));
        Team::open(runtime.clone(), members.collect(), first_group, key, format!("test {key}")).unwrap()
    };
    ranks.iter().map(open).collect()
}

fn forced(collective: Collective, algorithm: &str, count: usize) -> Case {
    Case { variant: Some(Variant::parse(collective, algorithm).unwrap()), ..Case::new(collective, count, 1) }
}

#[track_caller]
fn pass(ranks: &[Team], case: &Case) {
    allhands_selftest::run_case(ranks, case).unwrap_or_else(|failure| panic!("{failure}"));
}

/// Makes a case's call once, without forcing its algorithm, and returns each rank's trial.
#[track_caller]
fn run_once<'a>(job: &Simulation, ranks: &'a [Team], case: &Case) -> Vec<Trial<'a>> {
    let mut trials: Vec<_> = ranks.iter().map(|rank| Trial::on(case, rank, 0).unwrap()).collect();
    ranks.iter().zip(&mut trials).for_each(|(rank, trial)| _ = start(rank, trial));
    settle(job);
    trials
}

/// Has every rank run a case's algorithm from now on.
fn force(ranks: &[Team], case: &Case) {
    for rank in ranks {
        rank.runtime().with(|engine| engine.force(rank.channel(), case.shape.collective, case.variant));
    }
}

/// Starts a trial, which must outlive its call.
fn start(team: &Team, trial: &mut Trial) -> Option<CallId> {
    // SAFETY: every test keeps its trials until their calls are over, or steps no rank again.
    trial.with_call(|call| unsafe { team.start(call) }).unwrap()
}

/// Advances a rank once, and says whether a call is over.
fn is_over(team: &Team, call_id: Option<CallId>) -> bool {
    team.runtime().with(|engine| {
        engine.progress(0);
        call_id.is_none_or(|call_id| engine.outcome(team.channel(), call_id).map(Result::unwrap).is_some())
    })
}

/// Steps a job until no rank has a call left.
#[track_caller]
fn settle(job: &Simulation) {
    let is_idle = |rank: &&Team| rank.runtime().with(|engine| (engine.progress(0), engine.is_idle()).1);
    assert!((0..PATIENCE).any(|_| job.ranks.iter().filter(is_idle).count() == job.ranks.len()), "the job is stuck");
    assert!(job.ranks.iter().all(|rank| !rank.runtime().with(|engine| engine.has_failed())));
    assert_eq!(job.fabric.violations(), [""; 0]);
}

fn statistics(rank: &Team) -> Statistics {
    rank.runtime().with(|engine| engine.link().unwrap().statistics())
}
