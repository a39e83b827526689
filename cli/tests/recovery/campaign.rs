//! Seeded runs of the real engine on the simulated link, stepped by one thread under a clock of its own.
//!
//! Every rank makes a few calls, agrees after each, and shrinks its team until the call has succeeded everywhere.
//! `CAMPAIGN_RUNS` sets the number of runs and `CAMPAIGN_SEED` the first seed, so `CAMPAIGN_RUNS=1` replays one.

use crate::calls::{Arguments, LARGE, Prepared};
use crate::variable;
use allhands_coll::placement::Seat;
use allhands_engine::engine::{CallId, Config};
use allhands_engine::team::Team;
use allhands_engine::team::simulation::Simulation;
use allhands_engine::{Error, ErrorKind, Result};
use allhands_transport::WorldRank;
use allhands_transport::network::simulated::Faults;
use fastrand::Rng;
use std::time::{Duration, Instant};

const CALLS: u32 = 4;
/// What a failed call's output is overwritten with, to show that nothing writes it afterwards.
const RECLAIMED: u32 = 0x5afe_5afe;

/// What goes wrong besides deaths.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    Nothing,
    /// This rank makes another call than the rest.
    Mistake(usize),
    /// This rank stops for longer than the timeout.
    Absence(usize),
    Cut(usize, usize),
    /// The nodes up to this one are cut off from the rest.
    Partition(u32),
}

enum State {
    Ready,
    Calling(CallId),
    Agreeing,
    Shrinking,
    Done,
    Failed(Error),
    Dead,
}

struct Actor {
    team: Team,
    state: State,
    /// How many calls have succeeded everywhere.
    calls: u32,
    call: Option<Prepared>,
    failed_calls: Vec<Prepared>,
    /// Whether it goes straight from an error to `shrink`, while others may `agree` first.
    is_hasty: bool,
    errs: bool,
    /// The world ranks of each of its teams after the first, and the calls before that one.
    history: Vec<(u32, Vec<WorldRank>)>,
}

impl Actor {
    fn act(&mut self, seed: u64, most: usize) -> Result<()> {
        let (team, members) = (&self.team.clone(), self.team.members());
        let (runtime, id) = (team.runtime(), team.channel());
        match self.state {
            State::Ready if self.calls == CALLS => self.state = State::Done,
            State::Ready => {
                let salt = self.calls + CALLS * self.history.len() as u32;
                let mut arguments =
                    Arguments::random(&mut Rng::with_seed(seed ^ u64::from(salt) << 32), members.size(), most);
                if std::mem::take(&mut self.errs) && members.size() > 1 {
                    (arguments.root, arguments.count) = ((arguments.root + 1) % members.size(), arguments.count + 1);
                }
                let call = self.call.insert(Prepared::new(arguments, members.rank as usize, members.size(), salt));
                // SAFETY: the actor keeps the buffers until the run is over.
                match call.with(|call| unsafe { team.start(call) }) {
                    Ok(Some(call)) => self.state = State::Calling(call),
                    outcome => self.settle(outcome.is_ok())?,
                }
            }
            State::Calling(call) => {
                if let Some(outcome) = runtime.with(|engine| engine.outcome(id, call)) {
                    self.settle(outcome.is_ok())?;
                }
            }
            State::Agreeing | State::Shrinking => {
                let Some((decision, key)) = runtime.with(|engine| engine.decision(id)).transpose()? else {
                    return Ok(());
                };
                if decision.is_success() {
                    (self.calls, self.state) = (self.calls + 1, State::Ready);
                } else if let Some(survivors) = team.survivors(&decision, key)? {
                    self.history.push((self.calls, survivors.members().world_ranks().collect()));
                    (self.team, self.state) = (survivors, State::Ready);
                } else {
                    runtime.with(|engine| engine.begin_shrinking(id))?;
                    self.state = State::Shrinking;
                }
            }
            State::Done | State::Failed(_) | State::Dead => {}
        }
        Ok(())
    }

    fn settle(&mut self, has_succeeded: bool) -> Result<()> {
        let (mut call, id) = (self.call.take().expect("a call has ended"), self.team.channel());
        if !has_succeeded {
            call.output.fill(RECLAIMED);
            self.failed_calls.push(call);
        } else if !call.is_right() {
            self.history.push((u32::MAX, Vec::new()));
        }
        self.state = if self.is_hasty && !has_succeeded { State::Shrinking } else { State::Agreeing };
        self.team.runtime().with(|engine| match self.state {
            State::Shrinking => engine.begin_shrinking(id),
            _ => engine.begin_agreeing(id, has_succeeded),
        })
    }
}

/// Returns how many ranks were counted out alive, and whether any shrank.
fn run(seed: u64) -> (usize, bool) {
    let random = &mut Rng::with_seed(seed);
    let (ranks, nodes) = (random.usize(2..=8), random.u32(1..=8));
    let seats: Vec<Seat> = (0..ranks).map(|_| Seat { node: random.u32(..nodes), ..Seat::default() }).collect();
    let trouble = match (random.u8(..8), random.usize(..ranks)) {
        (0, rank) => Trouble::Mistake(rank),
        (1 | 2, rank) => Trouble::Absence(rank),
        (3, rank) => Trouble::Cut(rank, random.usize(..ranks)),
        (4, _) => Trouble::Partition(random.u32(..nodes)),
        _ => Trouble::Nothing,
    };
    let timeout = matches!(trouble, Trouble::Absence(_)).then_some(Duration::from_secs(2));
    let config = Config { stall: None, timeout, max_channels: 8, ..Config::default() };
    let (config, most) = if random.bool() { (config.minimal(), 300) } else { (config, LARGE) };
    let faults = if random.bool() { Faults::verbs_like() } else { Faults::tcp_like() };
    let faults = Faults { max_delay: random.u32(..6), busy_percent: random.u8(..40), ..faults };
    // Some deaths come while the first is being dealt with, which takes longer across nodes.
    let first = random.u64(..400) >> random.u32(..6);
    let moment = |random: &mut Rng| first + [0, 20, 600][random.usize(..3)] + random.u64(..60);
    let deaths: Vec<_> =
        (0..random.usize(1..=3).min(ranks - 1)).map(|_| (random.usize(..ranks), moment(random))).collect();
    let (trouble_at, absence) = (moment(random), random.u64(1000..8000));

    // The buffers must outlive the link.
    let mut actors: Vec<Actor>;
    let simulation = Simulation::new(seed, &seats, faults, &config).unwrap();
    let actor = |(rank, world): (usize, &Team)| Actor {
        team: world.open_like(1, "first".to_owned()).unwrap(),
        state: State::Ready,
        calls: 0,
        call: None,
        failed_calls: Vec::new(),
        is_hasty: random.bool(),
        errs: trouble == Trouble::Mistake(rank),
        history: Vec::new(),
    };
    actors = simulation.ranks.iter().enumerate().map(actor).collect();
    let is_cut = |one: usize, other: usize| match trouble {
        Trouble::Cut(from, to) => (from, to) == (one, other) && seats[one].node != seats[other].node,
        Trouble::Partition(last) => seats[one].node <= last && seats[other].node > last,
        _ => false,
    };
    let origin = Instant::now();
    for now in 0.. {
        for (rank, actor) in actors.iter_mut().enumerate() {
            let runtime = simulation.ranks[rank].runtime();
            if now == trouble_at {
                let far = (0..ranks).filter(|&other| is_cut(rank, other));
                far.for_each(|other| simulation.fabric.cut(WorldRank(rank as u32), WorldRank(other as u32)));
            }
            if deaths.contains(&(rank, now)) {
                actor.state = State::Dead;
                simulation.fabric.kill(WorldRank(rank as u32));
                runtime.with(|engine| engine.node().mark_dead(engine.node().index()));
            }
            let is_absent = trouble == Trouble::Absence(rank) && (trouble_at..trouble_at + absence).contains(&now);
            if !is_absent && !matches!(actor.state, State::Dead) {
                runtime.with(|engine| (engine.progress(0), engine.watch(origin + Duration::from_millis(now))));
                actor.act(seed, most).unwrap_or_else(|error| actor.state = State::Failed(error));
            }
        }
        let is_busy = |actor: &Actor| !matches!(actor.state, State::Done | State::Failed(_) | State::Dead);
        let Some(rank) = actors.iter().position(is_busy) else { break };
        assert!(now < 60_000, "rank {rank} hangs: {seats:?}, {trouble:?} at {trouble_at}, deaths {deaths:?}");
    }
    let counted_out = judge(&actors, trouble);
    assert_eq!(simulation.fabric.violations(), Vec::<String>::new());
    (counted_out, actors.iter().any(|actor| !actor.history.is_empty()))
}

fn judge(actors: &[Actor], trouble: Trouble) -> usize {
    let (mut agreed, mut counted_out) = (None, 0);
    for (rank, actor) in actors.iter().enumerate() {
        assert!(actor.history.iter().all(|it| it.0 != u32::MAX), "rank {rank} got a wrong result");
        let outputs = actor.failed_calls.iter().flat_map(|call| &call.output);
        assert!(outputs.into_iter().all(|&it| it == RECLAIMED), "an output was written after its call had failed");
        match &actor.state {
            State::Done => assert_eq!(*agreed.get_or_insert(&actor.history), &actor.history, "{trouble:?}"),
            State::Failed(error) => {
                let may_be_out = matches!(trouble, Trouble::Cut(..) | Trouble::Partition(_));
                assert!(may_be_out || trouble == Trouble::Absence(rank), "{trouble:?}, rank {rank}: {error}");
                assert_eq!((error.kind(), error.peer()), (ErrorKind::Lost, Some(rank)), "{error}");
                counted_out += 1;
            }
            _ => {}
        }
    }
    counted_out
}

#[test]
fn survivors_agree_and_get_right_results() {
    let (first, runs) = (variable("CAMPAIGN_SEED", 0), variable("CAMPAIGN_RUNS", 300));
    let (mut shrunk, mut counted_out) = (0, 0);
    for seed in first..first + runs {
        let outcome = std::panic::catch_unwind(|| run(seed));
        let (out, has_shrunk) = outcome.unwrap_or_else(|_| panic!("replay with CAMPAIGN_SEED={seed} CAMPAIGN_RUNS=1"));
        (shrunk, counted_out) = (shrunk + u64::from(has_shrunk), counted_out + out);
    }
    println!("{runs} runs, of which {shrunk} shrank; {counted_out} living ranks were counted out, and told so");
    assert!(runs < 300 || shrunk > runs / 3 && counted_out > 0, "the faults mostly miss the runs");
}
