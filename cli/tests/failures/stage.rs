//! Ranks that each follow a script on the simulated link, stepped by one thread under a clock of its own.

use crate::calls::{Arguments, Prepared};
use allhands_coll::placement::Seat;
use allhands_engine::engine::{CallId, Config};
use allhands_engine::team::simulation::Simulation;
use allhands_engine::{Error, Result};
use allhands_transport::WorldRank;
use allhands_transport::network::simulated::Faults;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// What a failed call's output is overwritten with, to show that nothing writes it afterwards.
const RECLAIMED: u32 = 0x5afe_5afe;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    /// A blocking call, whose result is checked.
    Call(Arguments),
    /// Stays outside the library for this many milliseconds.
    Compute(u64),
    /// Frees the team.
    Free,
    /// Ends the process without a word.
    Exit,
}

#[derive(Default)]
pub(crate) struct Actor {
    script: VecDeque<Step>,
    awaited: Option<CallId>,
    call: Option<Prepared>,
    away_until: u64,
    is_dead: bool,
    /// How many calls have ended well.
    pub(crate) calls: u32,
    /// The error that ended the script, and the millisecond at which it did.
    pub(crate) failure: Option<(Error, u64)>,
}

pub(crate) struct Stage {
    /// First, so that the link has stopped before the buffers are freed.
    pub(crate) simulation: Simulation,
    pub(crate) actors: Vec<Actor>,
    /// In milliseconds. Each step takes one.
    pub(crate) now: u64,
    /// Whether a rank exits as soon as a call has failed.
    pub(crate) exits_on_failure: bool,
    pub(crate) stall_reports: Vec<String>,
    origin: Instant,
}

impl Stage {
    /// A rank for each letter, which names its node.
    pub(crate) fn new(seed: u64, nodes: &str, config: &Config) -> Self {
        Self::with_faults(
            seed,
            nodes,
            config,
            if seed.is_multiple_of(2) { Faults::verbs_like() } else { Faults::tcp_like() },
        )
    }

    pub(crate) fn with_faults(seed: u64, nodes: &str, config: &Config, faults: Faults) -> Self {
        let seats: Vec<Seat> = nodes.bytes().map(|node| Seat { node: node.into(), ..Seat::default() }).collect();
        let simulation = Simulation::new(seed, &seats, faults, config).unwrap();
        let actors = seats.iter().map(|_| Actor::default()).collect();
        Self { simulation, actors, now: 0, exits_on_failure: true, stall_reports: Vec::new(), origin: Instant::now() }
    }

    /// Adds to each rank's script.
    pub(crate) fn script(mut self, steps: impl Fn(usize) -> Vec<Step>) -> Self {
        self.actors.iter_mut().enumerate().for_each(|(rank, actor)| actor.script.extend(steps(rank)));
        self
    }

    pub(crate) fn kill(&mut self, rank: usize) {
        self.actors[rank].is_dead = true;
        self.simulation.fabric.kill(WorldRank(rank as u32));
        self.simulation.ranks[rank].runtime().with(|engine| engine.node().mark_dead(engine.node().index()));
    }

    /// Keeps a rank from running for a while, wherever it is, as a debugger does.
    pub(crate) fn stop(&mut self, rank: usize, milliseconds: u64) {
        self.actors[rank].away_until = self.now + milliseconds;
    }

    pub(crate) fn step(&mut self) {
        self.now += 1;
        for rank in 0..self.actors.len() {
            if !self.actors[rank].is_dead && self.actors[rank].away_until <= self.now {
                self.act(rank);
            }
        }
    }

    fn act(&mut self, rank: usize) {
        let (team, ranks, now) = (self.simulation.ranks[rank].clone(), self.actors.len(), self.now);
        let time = self.origin + Duration::from_millis(now);
        let outcome = team.runtime().with(|engine| {
            engine.progress(0);
            engine.watch(time);
            self.stall_reports.extend(engine.take_stall_report());
            self.actors[rank].awaited.map(|call_id| engine.outcome(team.channel(), call_id))
        });
        match outcome {
            Some(None) => return,
            Some(Some(outcome)) => self.settle(rank, outcome.map(|()| None)),
            None => {}
        }
        while self.actors[rank].awaited.is_none() {
            let actor = &mut self.actors[rank];
            let started = match actor.script.pop_front() {
                Some(Step::Call(arguments)) => {
                    let call = actor.call.insert(Prepared::new(arguments, rank, ranks, actor.calls));
                    // SAFETY: the actor keeps the buffers until the call is over.
                    call.with(|call| unsafe { team.start(call) })
                }
                Some(Step::Free) => team.runtime().with(|engine| engine.close(team.channel())),
                Some(Step::Compute(milliseconds)) => return self.stop(rank, milliseconds),
                Some(Step::Exit) => return self.kill(rank),
                None => return,
            };
            self.settle(rank, started);
        }
    }

    fn settle(&mut self, rank: usize, state: Result<Option<CallId>>) {
        let actor = &mut self.actors[rank];
        actor.awaited = None;
        match state {
            Ok(Some(call_id)) => actor.awaited = Some(call_id),
            Ok(None) => {
                if let Some(call) = actor.call.take() {
                    assert!(call.is_right(), "call {} gave rank {rank} a wrong result", actor.calls + 1);
                    actor.calls += 1;
                }
            }
            Err(error) => {
                actor.call.iter_mut().for_each(|call| call.output.fill(RECLAIMED));
                actor.failure = Some((error, self.now));
                actor.script = self.exits_on_failure.then_some(Step::Exit).into_iter().collect();
            }
        }
    }

    /// Plays until every script has ended, which must be by millisecond `deadline`.
    #[track_caller]
    pub(crate) fn play(&mut self, deadline: u64) {
        let is_busy = |actor: &Actor| !actor.is_dead && (actor.awaited.is_some() || !actor.script.is_empty());
        while let Some(rank) = self.actors.iter().position(is_busy) {
            let failures = || self.actors.iter().map(|it| (it.calls, &it.failure)).collect::<Vec<_>>();
            assert!(self.now < deadline, "rank {rank} still waits after {deadline} ms: {:#?}", failures());
            self.step();
        }
        for call in self.actors.iter().filter(|it| it.failure.is_some()).filter_map(|it| it.call.as_ref()) {
            assert!(call.output.iter().all(|&it| it == RECLAIMED), "an output was written after its call had failed");
        }
    }

    #[track_caller]
    pub(crate) fn error(&self, rank: usize) -> &Error {
        &self.actors[rank].failure.as_ref().unwrap_or_else(|| panic!("rank {rank} saw no error")).0
    }

    #[track_caller]
    pub(crate) fn assert_no_errors(&self) {
        assert_eq!(self.actors.iter().find_map(|actor| actor.failure.as_ref()), None);
    }
}

/// Runs one case of many, and names it if it fails.
pub(crate) fn case(name: impl std::fmt::Debug, body: impl FnOnce()) {
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_ok(), "in the case {name:?}");
}
