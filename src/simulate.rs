//! A job inside one process, for a program's tests.

use crate::{Result, Team};
use allhands_coll::placement::Seat;
use allhands_engine::team::simulation::Simulation;
use allhands_engine::team::{self, Settings};
use allhands_transport::WorldRank;
use allhands_transport::network::simulated::{Fabric, Faults};
use allhands_transport::settings::Environment;
use std::any::Any;
use std::thread;

/// Each rank is a thread that polls.
const MAX_RANKS: usize = 256;
/// What the main thread of a real rank usually has.
const STACK_BYTES: usize = 8 << 20;

/// Runs `body` on `ranks` ranks, each a thread of this process, and returns their results in rank order. It needs no
/// launcher, so it works in an ordinary `cargo test`, and any number of these jobs may run at once.
///
/// The ranks run the real engine, and honour variables such as `ALLHANDS_ALGORITHM` and `ALLHANDS_TIMEOUT`.
///
/// ```
/// let totals = allhands::simulate(4, |world| world.allreduce_value(world.rank(), allhands::Op::Sum));
/// assert_eq!(totals, [6; 4]);
/// ```
///
/// # Panics
/// If any rank panics or returns an error, or the job ends with a mistake that no call has returned. The message has
/// every such rank's own. Ranks that wait for one that has ended get an error, so the test does not hang. A job has
/// 1 to 256 ranks.
#[track_caller]
pub fn simulate<R: Send>(ranks: usize, body: impl Fn(Team) -> Result<R> + Sync) -> Vec<R> {
    run(std::iter::repeat_n(0, ranks), &body)
}

/// As [`simulate`], with a rank for each letter of `nodes`, which names its node. The link between nodes delays and
/// reorders what it carries, as far as an RDMA network may.
///
/// ```
/// let mates = allhands::simulate_on("AAB", |world| Ok(world.split_by(allhands::Level::Node)?.size()));
/// assert_eq!(mates, [2, 2, 1]);
/// ```
#[track_caller]
pub fn simulate_on<R: Send>(nodes: &str, body: impl Fn(Team) -> Result<R> + Sync) -> Vec<R> {
    let letters: Vec<char> = nodes.chars().filter(|letter| !letter.is_whitespace()).collect();
    run(letters.into_iter().map(u32::from), &body)
}

#[track_caller]
fn run<R: Send>(nodes: impl ExactSizeIterator<Item = u32>, body: &(impl Fn(Team) -> Result<R> + Sync)) -> Vec<R> {
    let size = nodes.len();
    assert!((1..=MAX_RANKS).contains(&size), "a simulated job has 1 to {MAX_RANKS} ranks, not {size}");
    let ranks = match start(nodes.collect()) {
        Ok(ranks) => ranks,
        Err(error) => panic!("the simulated job cannot start: {error}"),
    };
    let outcomes: Vec<_> = thread::scope(|scope| {
        let spawn = |(index, rank): (usize, Rank)| {
            let builder = thread::Builder::new().name(format!("rank {index}")).stack_size(STACK_BYTES);
            builder.spawn_scoped(scope, move || rank.run(body)).expect("a rank needs a thread")
        };
        let threads: Vec<_> = ranks.into_iter().enumerate().map(spawn).collect();
        threads.into_iter().map(thread::ScopedJoinHandle::join).collect()
    });

    let (mut results, mut failures) = (Vec::new(), Vec::new());
    for (rank, outcome) in outcomes.into_iter().enumerate() {
        match outcome {
            Ok(Ok(result)) => results.push(result),
            Ok(Err(error)) => failures.push(format!("rank {rank} failed: {error}")),
            Err(panic) => failures.push(format!("rank {rank} panicked: {}", message_of(&*panic))),
        }
    }
    assert!(failures.is_empty(), "{} of {size} ranks did not succeed\n{}", failures.len(), failures.join("\n"));
    results
}

fn start(nodes: Vec<u32>) -> Result<Vec<Rank>> {
    let mut environment = Environment::from_process();
    let config = Settings::read(&mut environment)?.engine;
    environment.reject_misspelt()?;
    // A job's nodes are numbered in the order of their lowest ranks.
    let mut names = Vec::new();
    let seat = |name: u32| {
        let node = names.iter().position(|&known| known == name).unwrap_or(names.len());
        names.extend((node == names.len()).then_some(name));
        Seat { node: node as u32, ..Seat::default() }
    };
    let seats: Vec<Seat> = nodes.into_iter().map(seat).collect();
    let mut job = Simulation::new(1, &seats, Faults::default(), &config)?;
    let rank = |(rank, world): (u32, team::Team)| {
        let die = Box::new(world.runtime().with(|engine| engine.node().killer()));
        Rank { world, process: Process { rank: WorldRank(rank), fabric: job.fabric.clone(), die } }
    };
    Ok((0..).zip(std::mem::take(&mut job.ranks)).map(rank).collect())
}

/// In this order, so that the team is given up before the process ends.
struct Rank {
    world: team::Team,
    process: Process,
}

/// Dropping it is the rank's end, which its peers then see as they would a real process's.
struct Process {
    rank: WorldRank,
    fabric: Fabric,
    die: Box<dyn Fn() + Send>,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.fabric.kill(self.rank);
        (self.die)();
    }
}

impl Rank {
    fn run<R>(self, body: impl Fn(Team) -> Result<R>) -> Result<R> {
        let (_process, runtime) = (self.process, self.world.runtime().clone());
        let result = body(Team::new(self.world));
        let ending = runtime.finish();
        result.and_then(|result| ending.map(|()| result))
    }
}

fn message_of(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("(with no message)")
}
