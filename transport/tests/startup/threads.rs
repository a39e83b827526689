//! Ranks as threads, started by an allgather.

use crate::{assert_mentions, greet, join};
use allhands_transport::job::{Bootstrap, Job};
use allhands_transport::settings::Environment;
use allhands_transport::{Error, Result};
use std::sync::{Barrier, Mutex};

pub(crate) fn start(size: u32, rank_main: impl Fn(u32, Bootstrap) -> Result<Job> + Sync) -> Vec<Result<Job>> {
    let (blocks, barrier) = (Mutex::new(vec![Vec::new(); size as usize]), Barrier::new(size as usize));
    let run = |rank: u32| {
        let mut allgather = |own: &[u8], all: &mut [u8]| {
            blocks.lock().unwrap()[rank as usize] = own.to_vec();
            barrier.wait();
            all.copy_from_slice(&blocks.lock().unwrap().concat());
            barrier.wait();
            Ok(())
        };
        rank_main(rank, Bootstrap::Allgather { rank, size, allgather: &mut allgather }).inspect(greet)
    };
    std::thread::scope(|scope| {
        let ranks: Vec<_> = (0..size).map(|rank| scope.spawn(move || run(rank))).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

/// Starts four ranks with `common` variables, which `odd` overrides on rank 2.
fn start_with(common: &[(&str, &str)], odd: &[(&str, &str)]) -> Vec<Result<Job>> {
    start(4, |rank, bootstrap| {
        let pairs = common.iter().chain(odd.iter().filter(|_| rank == 2)).copied();
        join(bootstrap, Environment::from_pairs(pairs), &[])
    })
}

fn common_error(outcomes: Vec<Result<Job>>) -> Error {
    let mut errors: Vec<_> = outcomes.into_iter().map(|outcome| outcome.err().expect("a rank started")).collect();
    errors.dedup();
    assert_eq!(errors.len(), 1, "{errors:?}");
    errors.remove(0)
}

#[test]
fn ranks_are_laid_on_a_pretend_machine() {
    for (machine, expected) in [
        ("pack:2 l3:2 core:4 pu:2", [(0, 0), (0, 1), (1, 2), (1, 3)]),
        ("Pack:1  L3:1 NUMA:2 Core:1 PU:1\r\n", [(0, 0), (0, 0), (1, 1), (1, 1)]),
        ("pack:1 l3:2 core:2 pu:1", [(0, 0), (0, 0), (0, 1), (0, 1)]),
    ] {
        for job in start_with(&[("ALLHANDS_TOPOLOGY", machine)], &[]) {
            let seats: Vec<_> = job.unwrap().seats.iter().map(|seat| (seat.package, seat.cache)).collect();
            assert_eq!(seats, expected, "{machine}");
        }
    }
}

#[test]
fn one_rank_that_cannot_pull_decides_for_its_node() {
    let common = [("ALLHANDS_RANKS_PER_NODE", "2"), ("ALLHANDS_TRANSPORT", "ofi:tcp")];
    let jobs: Vec<_> =
        start_with(&common, &[("ALLHANDS_SINGLE_COPY", "off")]).into_iter().map(Result::unwrap).collect();
    let found: Vec<_> = jobs.iter().map(|job| (job.node.can_pull(), job.all_can_pull)).collect();
    assert_eq!(found, [(true, false), (true, false), (false, false), (false, false)]);
}

#[test]
fn ranks_on_one_processor_are_crowded() {
    let processor = allhands_topology::affinity().unwrap().iter().take(1).collect();
    for (size, is_crowded) in [(1, false), (2, true)] {
        for job in start(size, |_, bootstrap| {
            allhands_topology::bind(None, &processor).unwrap();
            join(bootstrap, Environment::default(), &[])
        }) {
            let job = job.unwrap();
            assert_eq!((job.node.is_crowded(), job.any_crowded), (is_crowded, is_crowded));
        }
    }
}

#[test]
fn a_failure_or_a_difference_is_everyones_error() {
    for (odd, parts) in [
        (("ALLHANDS_TRANSPROT", "ofi"), &["on world rank 2:", "ALLHANDS_TRANSPORT"][..]),
        (("ALLHANDS_GID_INDEX", "300"), &["on world rank 2:", "ALLHANDS_GID_INDEX", "300"]),
        (("ALLHANDS_TOPOLOGY", "/no/such.xml"), &["on world rank 2:", "ALLHANDS_TOPOLOGY", "No such file"]),
        (("ALLHANDS_NODES", "ABA"), &["places 3 ranks", "has 4"]),
        (("ALLHANDS_NODES", "5"), &["5 nodes", "has 4"]),
        (("ALLHANDS_NODES", "2"), &["differ in ALLHANDS_NODES", "rank 0 has it unset", "rank 2 has \"2\""]),
    ] {
        assert_mentions(common_error(start_with(&[], &[odd])), parts);
    }
    let two_nodes = [("ALLHANDS_NODES", "2"), ("ALLHANDS_TRANSPORT", "ofi:tcp")];
    assert_mentions(common_error(start_with(&two_nodes, &[("ALLHANDS_DEVICE", "nosuch0")])), &["rank 2:", "nosuch0"]);
    let tuning =
        |rank, bootstrap: Bootstrap| join(bootstrap, Environment::default(), &[("tuning", format!("t{}", rank / 2))]);
    assert_mentions(common_error(start(3, tuning)), &["differ in tuning", "rank 0 has t0", "rank 2 has t1"]);
}

#[test]
fn spellings_of_one_value_agree() {
    let odd = [("ALLHANDS_PARTITION_KEY", "32769\r\n"), ("ALLHANDS_TRANSPORT", " AUTO")];
    for job in start_with(&[("ALLHANDS_PARTITION_KEY", "0X8001")], &odd) {
        assert_eq!(job.unwrap().node.size(), 4);
    }
}

#[test]
fn a_broken_allgather_is_named() {
    let attempt = |rank, outcome: std::result::Result<(), String>| {
        let allgather = &mut |_: &[u8], _: &mut [u8]| outcome.clone();
        join(Bootstrap::Allgather { rank, size: 2, allgather }, Environment::default(), &[]).err().unwrap()
    };
    assert_mentions(attempt(0, Err("no route".into())), &["allgather", "no route"]);
    assert_mentions(attempt(0, Ok(())), &["allgather", "rank order"]);
    assert_mentions(attempt(2, Ok(())), &["rank 2", "2 ranks"]);
}
