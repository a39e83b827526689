//! Seeded runs of random messages, with delays, reordering, full queues, pauses and deaths. One thread steps all ranks.
//!
//! `CAMPAIGN_RUNS` sets their number and `CAMPAIGN_SEED` the first seed.

use crate::{LONG, words};
use allhands_coll::placement::Seat;
use allhands_engine::ErrorKind;
use allhands_engine::call::Memory;
use allhands_engine::engine::Config;
use allhands_engine::message::{ANY, Element, Half, Message, MessageId};
use allhands_engine::team::simulation::Simulation;
use allhands_kernels::reduce::Datatype;
use allhands_transport::WorldRank;
use allhands_transport::network::simulated::Faults;
use fastrand::Rng;
use std::time::{Duration, Instant};

/// What a buffer is overwritten with once it is the caller's again.
const RECLAIMED: u64 = 0x5afe;

/// One end of a message.
struct End {
    is_send: bool,
    peer: usize,
    tag: u32,
    /// Whether a receive gives any rank. Its tag is then its own.
    is_wild: bool,
    expected: Vec<u64>,
    buffer: Vec<u64>,
    running: Option<MessageId>,
}

/// Each rank's ends in the order in which it starts them, which keeps the order of each pair and tag.
fn script(random: &mut Rng, ranks: usize, sizes: &[usize], has_wild: bool) -> Vec<Vec<End>> {
    let mut scripts: Vec<Vec<End>> = (0..ranks).map(|_| Vec::new()).collect();
    for number in 0..random.usize(1..150) {
        let (from, to, is_wild) = (random.usize(..ranks), random.usize(..ranks), has_wild && random.u8(..5) == 0);
        let tag = if is_wild { 10 + number as u32 } else { random.u32(..3) };
        let expected = words(number, *random.choice(sizes).unwrap());
        for (rank, peer, is_send) in [(from, to, true), (to, from, false)] {
            let buffer = if is_send { expected.clone() } else { vec![RECLAIMED; expected.len() + random.usize(..3)] };
            let last = scripts[rank].iter().rposition(|it| (it.is_send, it.peer, it.tag) == (is_send, peer, tag));
            let place = random.usize(last.map_or(0, |last| last + 1)..=scripts[rank].len());
            scripts[rank]
                .insert(place, End { is_send, peer, tag, is_wild, expected: expected.clone(), buffer, running: None });
        }
    }
    scripts
}

/// Says whether a message failed.
fn run(seed: u64) -> bool {
    let random = &mut Rng::with_seed(seed);
    let (ranks, nodes) = (random.usize(1..=5), random.u32(1..=4));
    let seats: Vec<Seat> = (0..ranks).map(|_| Seat { node: random.u32(..nodes), ..Seat::default() }).collect();
    let config = Config { stall: None, strict: random.u8(..8) == 0, ..Config::default() };
    let (config, sizes) = if random.bool() {
        (config.minimal(), [0, 1, 12, 50, 58, 59, 300])
    } else {
        (config, [0, 1, 13, 1000, 1031, 9000, LONG])
    };
    let faults = if random.bool() { Faults::verbs_like() } else { Faults::tcp_like() };
    let faults = Faults {
        max_delay: random.u32(..6),
        busy_percent: random.u8(..40),
        queue_depth: 1 << random.u32(1..7),
        ..faults
    };
    let death = random.bool().then(|| (random.usize(..ranks), random.u64(1..300) >> random.u32(..5)));
    let mut scripts = script(random, ranks, &sizes, death.is_none());
    let job = Simulation::new(seed, &seats, faults, &config).unwrap();

    let (mut started, mut away, mut has_failed, origin) = (vec![0; ranks], vec![0; ranks], false, Instant::now());
    let is_dead = |rank, now| death.is_some_and(|death| death.0 == rank && death.1 <= now);
    for now in 0.. {
        if let Some((rank, _)) = death.filter(|death| death.1 == now) {
            job.fabric.kill(WorldRank(rank as u32));
            job.ranks[rank].runtime().with(|engine| engine.node().mark_dead(engine.node().index()));
        }
        let mut is_over = true;
        for (rank, team) in job.ranks.iter().enumerate().filter(|(rank, _)| !is_dead(*rank, now)) {
            is_over &= started[rank] == scripts[rank].len() && scripts[rank].iter().all(|end| end.running.is_none());
            away[rank] = away[rank].max(if random.u8(..50) == 0 { now + random.u64(..40) } else { 0 });
            if away[rank] > now {
                continue;
            }
            team.runtime().with(|engine| _ = (engine.progress(0), engine.watch(origin + Duration::from_millis(now))));
            let (old, new) = (started[rank], scripts[rank].len().min(started[rank] + random.usize(..4)));
            started[rank] = new;
            for (index, end) in scripts[rank][..new].iter_mut().enumerate() {
                let outcome = match end.running {
                    Some(id) => team.runtime().with(|engine| engine.take_outcome(id)),
                    None if index < old => continue,
                    None => {
                        let memory = Memory { start: end.buffer.as_mut_ptr().cast(), bytes: 8 * end.buffer.len() };
                        let peer = if end.is_wild && !end.is_send { ANY } else { end.peer as u32 };
                        let half = Some(Half {
                            memory,
                            pattern: None,
                            element: Element::builtin(Datatype::U64),
                            rank: peer,
                            tag: end.tag,
                        });
                        let message = if end.is_send {
                            Message { send: half, receive: None }
                        } else {
                            Message { send: None, receive: half }
                        };
                        // SAFETY: the scripts outlive the job.
                        match unsafe { team.start_message(&message) } {
                            Ok(Some(id)) => end.running.replace(id).map(|_| unreachable!()),
                            outcome => Some(outcome.map(|_| None)),
                        }
                    }
                };
                match outcome {
                    None => continue,
                    Some(Ok(arrived)) => {
                        let (data, rest) = end.buffer.split_at(end.expected.len());
                        assert!(
                            data == end.expected && rest.iter().all(|&it| it == RECLAIMED),
                            "rank {rank} has wrong data from {} at {now}: {arrived:?}, {:?} for {:?} of {}",
                            end.peer,
                            end.buffer.first(),
                            end.expected.first(),
                            data.len()
                        );
                        let expected = (!end.is_send).then_some((end.peer as u32, end.tag, 8 * data.len()));
                        assert_eq!(arrived.map(|it| (it.rank, it.tag, it.bytes)), expected);
                    }
                    // Only what is to or from the dead rank may fail.
                    Some(Err(error)) => {
                        assert!(
                            is_dead(end.peer, now) && (error.kind(), error.peer()) == (ErrorKind::Lost, Some(end.peer)),
                            "{rank}: {error}"
                        );
                        has_failed = true;
                    }
                }
                end.running = None;
                end.buffer.fill(RECLAIMED);
            }
        }
        assert!(now < 60_000, "a rank still waits");
        if is_over {
            let living = scripts.iter().enumerate().filter(|(rank, _)| !is_dead(*rank, now)).flat_map(|it| it.1);
            assert!(
                living.flat_map(|end| &end.buffer).all(|&it| it == RECLAIMED),
                "a buffer was written after its end"
            );
            break;
        }
    }
    has_failed
}

#[test]
fn every_message_arrives_whole_unless_one_of_its_ends_has_died() {
    let variable = |name, default| std::env::var(name).map_or(default, |text| text.trim().parse::<u64>().unwrap());
    let (first, runs) = (variable("CAMPAIGN_SEED", 0), variable("CAMPAIGN_RUNS", 200));
    let play = |seed| {
        std::panic::catch_unwind(|| run(seed)).unwrap_or_else(|_| panic!("with CAMPAIGN_SEED={seed} CAMPAIGN_RUNS=1"))
    };
    let failed = (first..first + runs).filter(|&seed| play(seed)).count() as u64;
    assert!(runs < 100 || (runs / 10..runs / 2).contains(&failed), "{failed} of {runs} runs met a death");
}

#[test]
fn a_short_message_between_nodes_is_one_put() {
    let seats = [0, 1].map(|node| Seat { node, ..Seat::default() });
    let job = Simulation::new(0, &seats, Faults::verbs_like().calm(), &Config::default()).unwrap();
    let mut word = 0u64;
    let memory = Memory { start: (&raw mut word).cast(), bytes: 8 };
    let half = |rank: usize| {
        Some(Half { memory, pattern: None, element: Element::builtin(Datatype::U64), rank: rank as u32, tag: 0 })
    };
    let posted_after = |messages: usize| {
        for from in [0, 1].into_iter().cycle().take(messages) {
            let ends = [
                (from, Message { send: half(1 - from), receive: None }),
                (1 - from, Message { send: None, receive: half(from) }),
            ];
            for (rank, message) in ends {
                // SAFETY: each end is over before the next begins.
                let Some(id) = unsafe { job.ranks[rank].start_message(&message) }.unwrap() else { continue };
                while job.ranks[rank].test_message(id).transpose().unwrap().is_none() {
                    job.step();
                }
            }
        }
        job.fabric.edges().iter().fold([0; 2], |sum, (.., it)| [sum[0] + it.puts, sum[1] + it.controls + it.fetches])
    };
    let (warm, later) = (posted_after(10), posted_after(1000));
    assert_eq!([later[0] - warm[0], later[1] - warm[1]], [1000, 0]);
}
