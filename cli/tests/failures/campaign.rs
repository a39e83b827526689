//! Seeded runs with delays, reordering, full queues, pauses, mistakes and deaths.
//!
//! `CAMPAIGN_RUNS` sets their number and `CAMPAIGN_SEED` the first seed, so `CAMPAIGN_RUNS=1` replays one.

use crate::calls::{Arguments, LARGE, Mistake};
use crate::stage::{Stage, Step, case};
use allhands_engine::engine::Config;
use allhands_engine::{Error, ErrorKind};
use allhands_transport::network::simulated::Faults;
use fastrand::Rng;

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.trim().parse().expect("the variable holds a number"))
}

/// Every rank's count of good calls, and its error with the time.
type Ending = Vec<(u32, Option<(String, u64)>)>;

fn is_cut_off_by(error: &Error, gave_up: impl Fn(usize) -> bool) -> bool {
    error.to_string().ends_with("its link is cut") && error.peer().is_some_and(gave_up)
}

fn run(seed: u64) -> Ending {
    let random = &mut Rng::with_seed(seed);
    let (ranks, node_count) = (random.usize(2..=7), random.u8(1..=7));
    let nodes: String = (0..ranks).map(|_| char::from(b'a' + random.u8(..node_count))).collect();
    let config = Config { strict: random.u8(..8) == 0, stall: None, ..Config::default() };
    let (config, most) = if random.bool() { (config.minimal(), 300) } else { (config, LARGE) };
    let faults = if random.bool() { Faults::verbs_like() } else { Faults::tcp_like() };
    let (max_delay, busy_percent, queue_depth) = (random.u32(..6), random.u8(..40), 1 << random.u32(1..7));
    let faults = Faults { max_delay, busy_percent, queue_depth, ..faults };

    let calls: Vec<Arguments> = (0..random.usize(1..6)).map(|_| Arguments::random(random, ranks, most)).collect();
    let (culprit, place, fate) = (random.usize(..ranks), random.usize(..calls.len()), random.u8(..3));
    let mistakes = Mistake::all_in(calls[place], culprit, ranks).into_iter().filter(|it| it.odd.count <= most + 1);
    let mistake = random.choice(mistakes.collect::<Vec<_>>()).filter(|_| fate == 1);
    let death = (fate == 2).then(|| random.u64(..400) >> random.u32(..8));
    let script = |rank| {
        let call = |(index, &usual)| Step::Call(mistake.filter(|_| index == place).map_or(usual, |it| it.on(rank)));
        calls.iter().enumerate().map(call).chain([Step::Free]).collect()
    };
    let mut stage = Stage::with_faults(seed, &nodes, &config, faults).script(script);
    // A rank of another node that is away for long hears the cause only from ranks that are still there.
    stage.exits_on_failure = random.bool();
    let (sleeper, pause) = (random.usize(..ranks), random.u64(..if stage.exits_on_failure { 100 } else { 1500 }));
    let pause_at = random.u64(..50);
    for now in 0..=pause_at.max(death.unwrap_or(0)) {
        if now == pause_at {
            stage.stop(sleeper, pause);
        }
        if death == Some(now) {
            stage.kill(culprit);
        }
        stage.step();
    }
    stage.play(60_000);

    for (rank, actor) in stage.actors.iter().enumerate().filter(|&(rank, _)| death.is_none() || rank != culprit) {
        // Peers wait only so long for a stopped rank to hear the cause, and may then cut it off to free their buffers.
        // It passes on what it saw to any rank that has not heard the cause either.
        let gave_up = |peer: usize| stage.actors[peer].failure.is_some();
        let sleeper_saw =
            |error: &Error| stage.actors[sleeper].failure.as_ref().is_some_and(|it| it.0.peer() == error.peer());
        match (&actor.failure, mistake) {
            (Some((error, _)), _) if sleeper_saw(error) && pause > 400 && is_cut_off_by(error, gave_up) => {
                println!("seed {seed}: the stopped rank was cut off before it heard the cause");
            }
            (_, Some(it)) => it.assert_shown_by(stage.error(rank), &format!("call {} on team world", place + 1), ranks),
            (None, None) => assert_eq!(actor.calls as usize, calls.len()),
            (Some((error, _)), None) => {
                assert_eq!((error.kind(), error.peer()), (ErrorKind::Lost, death.map(|_| culprit)), "{rank}: {error}");
            }
        }
    }
    // Errors name pids, but those are the same throughout a process.
    stage
        .actors
        .iter()
        .map(|it| (it.calls, it.failure.as_ref().map(|(error, time)| (error.to_string(), *time))))
        .collect()
}

#[test]
fn every_rank_ends_with_the_right_result_or_the_right_error() {
    let (first, runs) = (variable("CAMPAIGN_SEED", 0), variable("CAMPAIGN_RUNS", 300));
    let mut failed = 0;
    for seed in first..first + runs {
        case(format_args!("CAMPAIGN_SEED={seed} CAMPAIGN_RUNS=1"), || {
            failed += u64::from(run(seed).iter().any(|(_, failure)| failure.is_some()));
        });
    }
    println!("{runs} runs, of which {failed} ended in the right error");
    assert!(runs < 100 || (runs / 4..runs * 3 / 4).contains(&failed), "the runs do not mix results and errors");
}

#[test]
fn a_seed_replays() {
    (0..20).for_each(|seed| assert_eq!(run(seed), run(seed)));
}

/// In each thousand, some rank pauses for long enough that the others look into it.
#[test]
fn a_million_correct_calls_raise_no_false_alarm() {
    let random = &mut Rng::with_seed(variable("CAMPAIGN_SEED", 0));
    for (nodes, count) in [("aaaa", 900_000), ("aabc", 100_000)] {
        let kinds: Vec<Arguments> = (0..64).map(|_| Arguments::random(random, 4, 16)).collect();
        let mut stage = Stage::new(0, nodes, &Config::default());
        for _ in 0..count / 1000 {
            let calls: Vec<Step> = (0..1000).map(|_| Step::Call(*random.choice(&kinds).unwrap())).collect();
            let (late, place, pause) = (random.usize(..4), random.usize(..1000), random.u64(..1200));
            let pause = |rank| Step::Compute(if rank == late { pause } else { 0 });
            stage = stage.script(|rank| [&calls[..place], &[pause(rank)], &calls[place..]].concat());
            stage.play(u64::MAX);
        }
        stage.assert_no_errors();
        assert!(stage.actors.iter().all(|actor| actor.calls == count));
    }
}
