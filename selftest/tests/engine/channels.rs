//! Many teams and calls at once.

use crate::{faults, is_over, open, pass, settle, simulate, start, statistics};
use allhands_coll::shape::Collective;
use allhands_engine::engine::Config;
use allhands_selftest::{Case, Form, Trial};
use allhands_transport::WorldRank;
use fastrand::Rng;

fn draw(random: &mut Rng, ranks: usize) -> Case {
    let most = [10, 100, 700][random.usize(..3)];
    let count = random.usize(..most);
    let mut case = Case::new(Collective::ALL[random.usize(..16)], count, random.u64(..));
    case.shape.root = if case.shape.collective.is_rooted() { random.u32(..ranks as u32) } else { 0 };
    Case { in_place: random.bool(), ..case }
}

/// No algorithm is forced and nothing settles between calls, so any two patterns may meet in a lane.
#[test]
fn thousands_of_calls_begun_in_different_orders_all_finish() {
    for (seed, nodes) in (0..).zip(["AABAB", "ABCDE", "AAAAA", "AAABB"]) {
        let (job, mut random) =
            (simulate(seed, nodes, faults(seed), &Config::default().minimal()), Rng::with_seed(seed));
        let lists: [&[u32]; 4] = [&[0, 1, 2, 3, 4], &[4, 2, 0], &[1, 3, 2, 4], &[0, 1, 2, 3, 4]];
        let teams: Vec<_> = (1..).zip(lists).map(|(key, ranks)| open(&job, ranks, None, key)).collect();
        // A queue for each rank of each team.
        let mut queues = Vec::new();
        for team in &teams {
            let cases: Vec<_> = (0..500).map(|_| draw(&mut random, team.len())).collect();
            queues.extend(team.iter().map(|rank| (rank, cases.clone().into_iter())));
        }
        let mut trials = Vec::new();
        while !queues.is_empty() {
            let index = random.usize(..queues.len());
            let (rank, cases) = &mut queues[index];
            for case in cases.take(random.usize(..200)) {
                trials.push((case, Trial::new(&case, rank.members(), 0)));
                let call_id = start(rank, &mut trials.last_mut().unwrap().1);
                _ = random.u8(..8) == 0 && is_over(rank, call_id);
            }
            queues.retain(|(_, cases)| cases.len() > 0);
        }
        settle(&job);
        trials.iter().for_each(|(case, trial)| assert_eq!(trial.verify(), Ok(()), "{nodes}: {case}"));
    }
}

/// Each team is dropped while its credits and its last barrier are in flight, and the next one takes its lanes.
#[test]
fn a_late_message_never_reaches_a_newer_team() {
    for (seed, nodes) in (0..).zip(["ABAB", "ABCA"]) {
        let config = Config { max_channels: 16, ..Config::default().minimal() };
        let (job, mut random) = (simulate(seed, nodes, faults(seed), &config), Rng::with_seed(seed));
        let mut registered = Vec::new();
        for key in 1..=1000 {
            let form = if random.bool() { Form::NonBlocking } else { Form::Persistent };
            let team = open(&job, &[0, 1, 2, 3], None, key);
            pass(&team, &Case { form, ..Case::new(Collective::Allreduce, random.usize(1..99), key) });
            if key % 4 == 0 {
                drop(team);
                settle(&job);
                assert!(job.ranks.iter().all(|rank| statistics(rank).lane_bytes == 0));
                registered.push(job.fabric.registered_bytes(WorldRank(0)));
            }
        }
        assert_eq!(registered[registered.len() / 2], registered[registered.len() - 1]);
    }
}
