//! Ranks that do not come, on the simulated link.

use crate::calls::{Arguments, SMALL};
use crate::stage::{Stage, Step::*, case};
use crate::support::assert_mentions;
use allhands_coll::shape::Collective::*;
use allhands_engine::ErrorKind;
use allhands_engine::engine::Config;
use allhands_engine::team::Team;
use allhands_transport::WorldRank;
use allhands_transport::settings::Environment;
use std::time::Duration;

fn config(variables: &[(&str, &str)]) -> Config {
    Config::read(&mut Environment::from_pairs(variables.iter().copied())).unwrap()
}

#[test]
fn one_report_names_only_the_ranks_that_have_not_entered() {
    let config = config(&[("ALLHANDS_STALL", "2")]);
    for (seed, nodes) in (0..).zip(["aaaaaaa", "abcdefg", "aabbccd", "abababa"]) {
        for (collective, late) in [(Allreduce, &[0][..]), (Barrier, &[2, 5]), (Gatherv, &[4]), (Bcast, &[0])] {
            case((nodes, collective), || {
                let call = Call(Arguments::new(collective, SMALL));
                // Ranks that are through with the call go on to compute.
                let pause = |rank| Compute(if late.contains(&rank) { 9000 } else { 37 * rank as u64 });
                let script =
                    |rank| vec![call, Call(Arguments::new(Barrier, 0)), pause(rank), call, Compute(9000), Free];
                let mut stage = Stage::new(seed, nodes, &config).script(script);
                (0..8000).for_each(|_| stage.step());
                let [report] = &stage.stall_reports[..] else { panic!("{:?}", stage.stall_reports) };
                let names: Vec<String> = late.iter().map(|rank| format!("rank {rank}")).collect();
                let ending = format!(": {}\n", names.join(", "));
                assert_mentions(report, &[&format!("call 3 on team world, {collective}("), "Not entered", &ending]);
                stage.play(20_000);
                stage.assert_no_errors();
            });
        }
    }
}

#[test]
fn a_root_that_runs_ahead_adds_no_second_report() {
    let call = Call(Arguments::new(Gather, SMALL));
    let script = |rank| [vec![call, Compute(if rank == 2 { 6000 } else { 0 })], vec![call; 200]].concat();
    let mut stage = Stage::new(0, "aaaa", &config(&[("ALLHANDS_STALL", "1")])).script(script);
    stage.play(7000);
    assert!(matches!(&stage.stall_reports[..], [report] if report.ends_with("Not entered: rank 2\n")));
}

#[test]
fn a_timeout_fails_every_rank_and_names_the_missing_one() {
    for nodes in ["aaaa", "abcd", "aabb"] {
        let call = Call(Arguments::new(Allreduce, SMALL));
        let script = |rank| vec![call, Compute(if rank == 2 { 9000 } else { 0 }), call, Free];
        let mut stage = Stage::new(0, nodes, &config(&[("ALLHANDS_TIMEOUT", "1500 MS")])).script(script);
        stage.play(11_000);
        for (rank, actor) in stage.actors.iter().enumerate() {
            let (error, time) = actor.failure.as_ref().unwrap();
            assert_eq!((error.kind(), error.peer()), (ErrorKind::Timeout, Some(2)), "{error}");
            assert_mentions(error, &["call 2 on team world, allreduce(3 x u32, sum)", "1.5 s", ": rank 2"]);
            assert!(rank == 2 || (1500..3000).contains(time), "{time}");
        }
    }
}

#[test]
fn a_team_that_one_rank_drops_early_is_no_stall() {
    let limit = Some(Duration::from_secs(1));
    let mut stage = Stage::new(0, "aab", &Config { stall: limit, timeout: limit, ..Config::default() });
    let open = |it: &Team| Team::open(it.runtime().clone(), [0, 1, 2].map(WorldRank).into(), None, 1, "other".into());
    let mut teams: Vec<Team> = stage.simulation.ranks.iter().map(|world| open(world).unwrap()).collect();
    teams.remove(0);
    (0..5000).for_each(|_| stage.step());
    teams.clear();
    (0..500).for_each(|_| stage.step());
    assert!(stage.stall_reports.is_empty());
    assert!(
        stage.simulation.ranks.iter().all(|it| it.runtime().with(|engine| engine.is_idle() && !engine.has_failed()))
    );
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    for (name, value) in [("ALLHANDS_STALL", "0"), ("ALLHANDS_TIMEOUT", "soon"), ("ALLHANDS_STRICT", "very")] {
        assert_mentions(
            Config::read(&mut Environment::from_pairs([(name, value)])).err().unwrap(),
            &[name, "expected"],
        );
    }
}
