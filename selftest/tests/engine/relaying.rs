//! Calls with private counts between nodes: relayed or sent directly, with empty blocks, and with counts that differ.

use crate::counting::ALLOCATIONS;
use crate::{faults, force, forced, pass, settle, simulate, statistics};
use allhands_coll::shape::{Collective, Collective::*, Holds};
use allhands_engine::call::{Blocks, Call, Irregular, Memory};
use allhands_engine::engine::{CallId, Config};
use allhands_engine::team::Team;
use allhands_engine::team::simulation::Simulation;
use allhands_engine::{Error, ErrorKind};
use allhands_selftest::{Buffers, Case, Form};
use allhands_transport::network::simulated::Faults;
use fastrand::Rng;
use std::time::{Duration, Instant};

/// The bytes that one rank has for another.
type Counts<'a> = &'a dyn Fn(usize, usize) -> usize;

fn byte(from: usize, to: usize, index: usize) -> u8 {
    (from * 31 + to * 7 + index % 251) as u8 | 1
}

/// One rank's side of a call. A gatherv or a scatterv has root 0.
struct Side {
    collective: Collective,
    counts: [Vec<usize>; 2],
    buffers: [Vec<u8>; 2],
    expected: Vec<u8>,
}

impl Side {
    fn of_all(collective: Collective, ranks: usize, sent: Counts, expected: Counts) -> Vec<Self> {
        let flows = |from, to| (collective != Gatherv || to == 0) && (collective != Scatterv || from == 0);
        let side = |me: usize| {
            let counts = [
                Vec::from_iter((0..ranks).map(|to| if flows(me, to) { sent(me, to) } else { 0 })),
                Vec::from_iter((0..ranks).map(|from| if flows(from, me) { expected(from, me) } else { 0 })),
            ];
            let input = (0..ranks).flat_map(|to| (0..counts[0][to]).map(move |at| byte(me, to, at))).collect();
            let expected =
                Vec::from_iter((0..ranks).flat_map(|from| (0..counts[1][from]).map(move |at| byte(from, me, at))));
            Self { collective, counts, buffers: [input, vec![0; expected.len()]], expected }
        };
        (0..ranks).map(side).collect()
    }

    /// The side must outlive its call.
    fn start(&mut self, team: &Team) -> Option<CallId> {
        let holds = self.collective.buffers(team.members().rank == 0, true, false);
        let [input, output] = [0, 1].map(|buffer| match holds[buffer] {
            Some(Holds::Many) => Blocks::Each { counts: &self.counts[buffer], displacements: None },
            _ => Blocks::Equal(self.counts[buffer][0]),
        });
        let irregular = Irregular { input, output };
        let [input, output] = self.buffers.each_mut().map(|it| Memory { start: it.as_mut_ptr(), bytes: it.len() });
        // SAFETY: every test keeps its sides until their calls are over.
        unsafe { team.start(&Call { input, output, irregular: Some(&irregular), ..Call::new(self.collective) }) }
            .unwrap()
    }
}

/// Makes a sound call, and returns how often the job allocated meanwhile.
#[track_caller]
fn exchange(job: &Simulation, collective: Collective, counts: Counts) -> u64 {
    let mut sides = Side::of_all(collective, job.ranks.len(), counts, counts);
    let before = ALLOCATIONS.get();
    sides.iter_mut().zip(&job.ranks).for_each(|(side, team)| _ = side.start(team));
    settle(job);
    let allocations = ALLOCATIONS.get() - before;
    assert!(sides.iter().all(|side| side.buffers[1] == side.expected));
    allocations
}

fn running(collective: Collective, name: &str, nodes: &str, faults: Faults, config: &Config) -> Simulation {
    let job = simulate(1, nodes, faults, config);
    force(&job.ranks, &forced(collective, name, 0));
    job
}

fn nodes_of(nodes: u8, each: usize) -> String {
    (0..nodes).flat_map(|node| std::iter::repeat_n(char::from(b'0' + node), each)).collect()
}

const PRIVATE: [(Collective, &str); 5] = [
    (Alltoallv, "hierarchical"),
    (Gatherv, "hierarchical"),
    (Scatterv, "hierarchical"),
    (Alltoallv, "flat"),
    (Alltoallv, "pairwise"),
];

#[test]
fn any_blocks_arrive_in_one_slice_and_in_many() {
    let mut random = Rng::with_seed(2);
    let layouts = ["AAAAAABBBBBB", "AABBCCDDEEFFG", "ABCABCABCABCAA", "ABBBBBBBBBCC"];
    for (seed, (nodes, is_tight)) in (0..).zip(layouts.into_iter().flat_map(|it| [(it, false), (it, true)])) {
        let config = if is_tight { Config::default().minimal() } else { Config::default() };
        let job = simulate(seed, nodes, faults(seed / 2), &config);
        for (collective, name) in PRIVATE.into_iter().chain([(Alltoall, "hierarchical")]) {
            for count in [1, 700, if is_tight { 1500 } else { 9000 }] {
                let mut case = Case {
                    seed: random.u64(..),
                    in_place: random.bool(),
                    form: random.choice([Form::Blocking, Form::NonBlocking, Form::Persistent]).unwrap(),
                    buffers: random.choice([Buffers::Own, Buffers::WithGaps]).unwrap(),
                    ..forced(collective, name, count)
                };
                case.shape.root = if collective.is_rooted() { random.u32(..nodes.len() as u32) } else { 0 };
                pass(&job.ranks, &case);
            }
        }
    }
}

#[test]
fn an_allgatherv_of_many_ranks_unpacks_through_a_view() {
    let job = simulate(0, &"ABCDEFG".repeat(10), faults(0), &Config::default().minimal());
    for (seed, name) in (0..).zip(["bruck", "hierarchical", "circulant", "hierarchical"]) {
        let buffers = if seed < 2 { Buffers::Own } else { Buffers::WithGaps };
        pass(&job.ranks, &Case { seed, buffers, in_place: seed == 1, ..forced(Allgatherv, name, 20) });
    }
}

#[test]
fn a_block_far_longer_than_the_scratch_is_relayed() {
    let job = running(Alltoallv, "hierarchical", "AAABBBCCC", Faults::tcp_like().calm(), &Config::default());
    exchange(&job, Alltoallv, &|from, to| if (from, to) == (1, 8) { 9 << 20 } else { (from + to) % 3 });
}

#[test]
fn empty_blocks_send_nothing_and_open_no_lane() {
    for name in ["flat", "pairwise", "hierarchical"] {
        let job = running(Alltoallv, name, &nodes_of(16, 2), Faults::verbs_like().calm(), &Config::default());
        let edges = || job.fabric.edges().len();
        exchange(&job, Alltoallv, &|_, _| 0);
        assert_eq!(edges(), 16 * 4, "by {name}, only the leaders talk, each to one for each bit of its number");
        assert!(job.ranks.iter().skip(1).step_by(2).all(|rank| statistics(rank).lane_bytes == 0));
        exchange(&job, Alltoallv, &|from, to| if (from, to) == (3, 21) { 100 } else { 0 });
        assert_eq!(edges(), 16 * 4 + 2, "by {name}, one block takes one connection");
    }
}

#[test]
fn new_counts_allocate_no_more_than_repeated_ones() {
    // The simulated link allocates, so the same bytes must cross it in both: only their senders within a node change.
    let counts = |turn: usize| move |from: usize, to: usize| ((from + turn) % 3 * 5 + to) % 7 * 300;
    let second_call = |first_turn| {
        let job = running(Alltoallv, "hierarchical", "AAABBBCCC", Faults::tcp_like().calm(), &Config::default());
        let first = exchange(&job, Alltoallv, &counts(first_turn));
        Some(exchange(&job, Alltoallv, &counts(0))).filter(|&second| second < first).unwrap()
    };
    assert_eq!(second_call(1), second_call(0));
}

/// Each rank's error in a call that must fail.
fn errors(job: &Simulation, sides: &mut [Side]) -> Vec<Error> {
    let calls: Vec<_> = sides.iter_mut().zip(&job.ranks).map(|(side, team)| side.start(team).unwrap()).collect();
    let (mut errors, start) = (vec![None; calls.len()], Instant::now());
    for turn in 0..100_000 {
        for ((team, &call), error) in job.ranks.iter().zip(&calls).zip(&mut errors) {
            *error = team.runtime().with(|engine| {
                engine.progress(0);
                engine.watch(start + Duration::from_micros(100) * turn);
                engine.outcome(team.channel(), call).map(Result::unwrap_err)
            });
        }
        if errors.iter().all(Option::is_some) {
            break;
        }
    }
    errors.into_iter().map(|error| error.expect("a rank hangs")).collect()
}

#[test]
fn counts_that_differ_are_named_to_all_before_any_data_moves() {
    let (nodes, mut random) = ("AABBBCDDEEFFG", Rng::with_seed(5));
    for (collective, name) in PRIVATE {
        // In the last, two mistakes cancel in the total between two nodes.
        for (seed, (sent, expected, cancels)) in
            (0..).zip([(0, 8, false), (8, 0, false), (9000, 9001, false), (4, 5, true)])
        {
            let [from, to] = match (collective, random.usize(2..4)) {
                (Gatherv, other) => [other, 0],
                (Scatterv, other) => [0, other],
                (_, other) => [random.usize(5..nodes.len()), other],
            };
            let twin = if collective == Gatherv { (from + 1, to) } else { (from, to + 1) };
            let counts = |[one, other]: [usize; 2]| {
                move |sender: usize, receiver: usize| match (sender, receiver) {
                    pair if pair == (from, to) => one,
                    pair if pair == twin && cancels => other,
                    _ => (sender + receiver) % 4,
                }
            };
            let job = running(collective, name, nodes, faults(seed), &Config::default());
            let mut sides = Side::of_all(collective, nodes.len(), &counts([sent, expected]), &counts([expected, sent]));
            for error in errors(&job, &mut sides) {
                let (text, call) = (error.to_string(), if collective == Alltoallv { "()" } else { "(root 0)" });
                assert!(
                    error.kind() == ErrorKind::Mismatch && text.starts_with("call 1 on team world: rank "),
                    "{text}"
                );
                let sends = format!("rank {from} called {collective}{call} sending {sent} bytes to rank {to}");
                let expects =
                    format!("rank {to} called {collective}{call} expecting {expected} bytes from rank {from}");
                assert!(text.contains(&sends) && text.contains(&expects), "{name}: {text}");
            }
            assert!(sides.iter().flat_map(|side| &side.buffers[1]).all(|&byte| byte == 0));
        }
    }
}
