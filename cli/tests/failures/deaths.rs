//! Ranks that die, leave or merely pause, on the simulated link.

use crate::calls::{Arguments, LARGE, SMALL};
use crate::stage::{Stage, Step::*, case};
use crate::support::assert_mentions;
use allhands_coll::shape::Collective::{self, *};
use allhands_engine::ErrorKind;
use allhands_engine::engine::Config;
use allhands_engine::way::Way;
use allhands_transport::WorldRank;

#[test]
fn every_survivor_names_the_dead_rank() {
    let calls = Collective::ALL.into_iter().flat_map(|it| [SMALL, LARGE].map(|count| Arguments::new(it, count)));
    for (seed, call) in (0..).zip(calls) {
        for (nodes, bound) in [("aaaa", 1000), ("abcd", 2000), ("abab", 2000)] {
            let dead = seed as usize / 2 % 4;
            case((call, nodes, dead), || {
                let script = |rank| vec![Call(call), Compute(200), if rank == dead { Exit } else { Call(call) }, Free];
                let mut stage = Stage::new(seed / 3, nodes, &Config::default()).script(script);
                while stage.actors[dead].calls == 0 {
                    stage.step();
                }
                stage.play(stage.now + 200 + bound);
                for error in (0..4).filter(|&rank| rank != dead).map(|rank| stage.error(rank)) {
                    assert_eq!((error.kind(), error.peer()), (ErrorKind::Lost, Some(dead)), "{error}");
                    assert_mentions(error, &[" on team world", &format!("world rank {dead} is lost")]);
                }
            });
        }
    }
}

/// The stage checks that a call which ends well is right, and that nothing writes the output of one that has failed.
#[test]
fn a_death_in_mid_copy_gives_the_buffers_back_in_every_way() {
    for (name, way) in Way::ALL {
        for (collective, dead) in [(Bcast, 0), (Bcast, 1), (Alltoall, 2), (Allreduce, 1)] {
            case((name, collective, dead), || {
                let config = Config { copy: Some(way), ..Config::default().minimal() };
                let call = Call(Arguments::new(collective, LARGE));
                let mut stage = Stage::new(0, "aaa", &config).script(|_| vec![call, Free]);
                (0..5).for_each(|_| stage.step());
                assert!(stage.actors.iter().all(|actor| actor.calls == 0), "the call is over too soon");
                stage.kill(dead);
                stage.play(3000);
                for error in (0..3).filter(|&rank| rank != dead).map(|rank| stage.error(rank)) {
                    assert_eq!((error.kind(), error.peer()), (ErrorKind::Lost, Some(dead)), "{error}");
                }
            });
        }
    }
}

#[test]
fn a_dead_mate_is_found_behind_a_slow_one() {
    let call = Call(Arguments::new(Bcast, SMALL));
    let script = |rank| vec![[Compute(9000), Exit, Compute(0)][rank], call];
    let mut stage = Stage::new(0, "aaa", &Config::default()).script(script);
    (0..1000).for_each(|_| stage.step());
    assert_eq!(stage.error(2).peer(), Some(1));
}

#[test]
fn a_cut_link_fails_every_rank() {
    for seed in 0..4 {
        let call = Call(Arguments::new(Alltoallv, [SMALL, LARGE][seed as usize / 2]));
        let mut stage = Stage::new(seed, "abcd", &Config::default()).script(|_| vec![call, Free]);
        stage.simulation.fabric.cut(WorldRank(1), WorldRank(2));
        stage.play(2000);
        for error in (0..4).map(|rank| stage.error(rank)) {
            assert!(error.kind() == ErrorKind::Lost && matches!(error.peer(), Some(1 | 2)), "{error}");
        }
    }
}

#[test]
fn a_rank_that_did_its_part_and_left_is_not_blamed() {
    for nodes in ["aaaa", "abcd", "aabb"] {
        for collective in [Gather, Gatherv, Reduce] {
            let call = Call(Arguments::new(collective, SMALL));
            let script = |rank| match rank {
                1 => vec![call, call, Compute(500), Exit],
                2 => vec![call, Compute(5000), call],
                _ => vec![call, call],
            };
            let mut stage = Stage::new(0, nodes, &Config::default()).script(script);
            stage.play(7000);
            stage.assert_no_errors();
        }
    }
}

#[test]
fn a_rank_that_is_stopped_in_a_call_stays_alive() {
    for (seed, nodes) in [(0, "aaa"), (0, "abc"), (1, "abc"), (1, "aab")] {
        let call = Call(Arguments::new(Allreduce, 10 * LARGE));
        let mut stage = Stage::new(seed, nodes, &Config::default()).script(|_| vec![call, Free]);
        stage.step();
        stage.stop(1, 30_000);
        stage.play(40_000);
        stage.assert_no_errors();
        assert!(stage.now > 30_000 && stage.stall_reports.is_empty());
    }
}
