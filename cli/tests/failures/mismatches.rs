//! Ranks that make different calls, on the simulated link.

use crate::calls::{Arguments, LARGE, Mistake, Prepared, SMALL};
use crate::stage::{Stage, Step::*, case};
use crate::support::assert_mentions;
use allhands_coll::shape::Collective::*;
use allhands_engine::ErrorKind;
use allhands_engine::call::{Memory, ROOT_BYSTANDER, ROOT_SELF};
use allhands_engine::engine::Config;
use allhands_engine::team::Team;
use allhands_transport::WorldRank;
use allhands_transport::network::simulated::Faults;

fn assert_all_are_told(nodes: &str, config: &Config, mistakes: impl Iterator<Item = Mistake>, deadline: u64) {
    for (seed, mistake) in (0..).zip(mistakes) {
        case((seed, nodes, mistake), || {
            let script = |rank| vec![Call(Arguments::new(Barrier, 0)), Call(mistake.on(rank)), Free];
            let mut stage = Stage::new(seed, nodes, config).script(script);
            stage.play(deadline);
            for (rank, actor) in stage.actors.iter().enumerate() {
                mistake.assert_shown_by(stage.error(rank), "call 2 on team world", nodes.len());
                assert!(actor.calls <= if config.strict { 1 } else { 2 }, "rank {rank} ended {}", actor.calls);
            }
        });
    }
}

#[test]
fn every_mistake_on_one_node_is_shown_to_all_within_a_quarter_second() {
    assert_all_are_told("aaaa", &Config::default(), Mistake::matrix(4).into_iter(), 250);
}

#[test]
fn every_mistake_between_nodes_is_shown_to_all_within_two_seconds() {
    assert_all_are_told("abcd", &Config::default(), Mistake::matrix(4).into_iter(), 2000);
    assert_all_are_told("aabab", &Config::default(), Mistake::matrix(5).into_iter().step_by(3), 2000);
}

#[test]
fn strict_mode_fails_the_same_call_on_every_rank() {
    let config = Config { strict: true, ..Config::default() };
    assert_all_are_told("aabc", &config, Mistake::matrix(4).into_iter(), 2000);
}

#[test]
fn the_cause_crosses_a_team_too_large_to_tell_directly() {
    let nodes: String = (b'0'..b'0' + 48).map(char::from).collect();
    assert_all_are_told(
        &nodes,
        &Config::default(),
        Mistake::all_in(Arguments::new(Bcast, SMALL), 37, 48).into_iter(),
        2000,
    );
}

#[test]
fn roots_that_both_run_far_ahead_are_shown_their_first_difference() {
    for nodes in ["aa", "ab", "aab"] {
        let usual = Arguments::new(Bcast, 1);
        let mistake = Mistake { odd_rank: 1, usual, odd: Arguments { root: 1, ..usual } };
        let script = |rank| [vec![Call(usual); 811], vec![Call(mistake.on(rank)); 6000]].concat();
        let mut stage = Stage::with_faults(0, nodes, &Config::default(), Faults::tcp_like().calm()).script(script);
        stage.play(2000);
        assert!(stage.actors[1].calls >= 811 + 64);
        (0..nodes.len()).for_each(|rank| mistake.assert_shown_by(stage.error(rank), "call 812 on team world", 3));
    }
}

#[test]
fn a_mate_that_has_left_still_shows_its_side() {
    let mistake = Mistake { odd_rank: 0, usual: Arguments::new(Bcast, 4), odd: Arguments::new(Bcast, 5) };
    let start = Call(Arguments::new(Barrier, 0));
    let script = |rank| vec![start, Compute(50 * rank as u64), Call(mistake.on(rank)), Exit];
    let mut stage = Stage::new(0, "aa", &Config::default()).script(script);
    stage.play(250);
    mistake.assert_shown_by(stage.error(1), "call 2 on team world", 2);
}

#[test]
fn a_mate_that_comes_late_hears_the_cause_from_ranks_that_have_left() {
    let mistake = Mistake::all_in(Arguments::new(Allreduce, SMALL), 1, 4)[1];
    let script = |rank| vec![Compute(if rank == 3 { 5000 } else { 0 }), Call(mistake.on(rank))];
    let mut stage = Stage::new(0, "aaaa", &Config::default()).script(script);
    stage.play(5100);
    assert!(stage.actors[0].failure.as_ref().is_some_and(|(_, time)| *time < 250));
    mistake.assert_shown_by(stage.error(3), "call 1 on team world", 4);
}

#[test]
fn a_mistake_is_found_under_more_queued_calls_than_are_remembered() {
    for nodes in ["aa", "ab"] {
        let mut stage = Stage::new(0, nodes, &Config::default());
        let mistake = Mistake::all_in(Arguments::new(Allreduce, SMALL), 1, 2)[1];
        let mut calls = [0, 1].map(|rank| Prepared::new(mistake.on(rank), rank, 2, 0));
        for (team, call) in stage.simulation.ranks.iter().zip(&mut calls) {
            // SAFETY: the call is over before its buffers are dropped, and a barrier has none.
            unsafe {
                call.with(|call| team.start(call)).unwrap();
                (0..9000).for_each(|_| _ = team.start(&allhands_engine::call::Call::new(Barrier)).unwrap());
            }
        }
        stage = stage.script(|_| vec![Free]);
        stage.play(2000);
        (0..2).for_each(|rank| mistake.assert_shown_by(stage.error(rank), "call 1 on team world", 2));
    }
}

#[test]
fn persistent_calls_that_were_made_differently_fail_when_started() {
    for (seed, nodes, count) in [(0, "aaa", SMALL), (1, "abc", SMALL), (2, "aab", LARGE)] {
        for (skips, mistake) in [false, true].into_iter().zip(Mistake::all_in(Arguments::new(Allreduce, count), 2, 3)) {
            let mut stage = Stage::new(seed, nodes, &Config::default());
            let mut calls = [0, 1, 2].map(|rank| Prepared::new(mistake.on(rank), rank, 3, 0));
            let mut started = Vec::new();
            for (rank, (team, call)) in stage.simulation.ranks.iter().zip(&mut calls).enumerate() {
                // SAFETY: every call is over before its buffers are dropped.
                unsafe {
                    if skips && rank == 2 {
                        // Its persistent call then has another number, and so is on a channel of its own.
                        team.start(&allhands_engine::call::Call::new(Barrier)).unwrap();
                    }
                    let persistent = call.with(|call| team.persist(call, false)).unwrap();
                    started.push((persistent.start().unwrap().unwrap(), persistent));
                }
            }
            (0..2000).for_each(|_| stage.step());
            for (call_id, persistent) in &started {
                let error = persistent.team().test(*call_id).expect("the call is over").unwrap_err();
                let odd = if skips {
                    "rank 2 called barrier()".to_owned()
                } else {
                    format!("rank 2 called persistent {}(", mistake.odd.collective)
                };
                assert_eq!(error.kind(), ErrorKind::Mismatch);
                assert_mentions(
                    error,
                    &["call 1 on team world: ", &odd, &format!("persistent allreduce({count} x u32")],
                );
            }
        }
    }
}

#[test]
fn an_inter_team_that_disagrees_on_the_root_is_shown_both_roots() {
    // Ranks 0 and 1 are one group, and the root is rank 0. Rank 2 names rank 1 instead.
    for nodes in ["aaa", "abc"] {
        let mut stage = Stage::new(0, nodes, &Config::default());
        for team in &mut stage.simulation.ranks {
            *team =
                Team::open(team.runtime().clone(), [0, 1, 2].map(WorldRank).into(), Some(2), 1, "both".into()).unwrap();
        }
        let mut data = [[0u8; 4]; 3];
        for ((team, root), data) in stage.simulation.ranks.iter().zip([ROOT_SELF, ROOT_BYSTANDER, 1]).zip(&mut data) {
            let mut call = allhands_engine::call::Call::new(Bcast);
            (call.shape.root, call.count, call.output) = (root, 4, Memory::unbounded(data.as_mut_ptr()));
            // SAFETY: the call is over before its buffer is dropped.
            unsafe { team.start(&call) }.unwrap();
        }
        stage = stage.script(|_| vec![Free]);
        stage.play(2000);
        (0..3).for_each(|rank| {
            assert_mentions(stage.error(rank), &["call 1 on team both: rank 2 called bcast(root 1), rank "])
        });
    }
}

#[test]
fn a_wait_of_under_half_a_second_sends_nothing() {
    let mut stage = Stage::new(0, "abc", &Config::default());
    let barrier = Call(Arguments::new(Barrier, 0));
    // An edge's first pieces travel as control messages, and then it asks for its lane.
    stage = stage.script(|_| vec![barrier; 3]);
    stage.play(1000);
    let controls = |stage: &Stage| stage.simulation.fabric.edges().iter().map(|edge| edge.2.controls).sum::<u64>();
    let before = controls(&stage);
    stage = stage.script(|rank| vec![Compute(if rank == 0 { 400 } else { 0 }), barrier]);
    stage.play(2000);
    assert_eq!(controls(&stage), before);
    stage = stage.script(|rank| vec![Compute(if rank == 0 { 700 } else { 0 }), barrier]);
    stage.play(3000);
    assert!(controls(&stage) > before);
}
