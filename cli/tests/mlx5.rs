//! Whole jobs over verbs, on the stand-in for libibverbs.

#[path = "../../stand-ins/harness.rs"]
mod stand_in;
mod support;

use stand_in::StandIn;
use support::{ALLHANDS, Job, assert_mentions};

const TWO: (&str, &str) = ("STAND_IN_DEVICES", "2");
const APART: (&str, &str) = ("STAND_IN_SEPARATE_RAILS", "1");
/// Two sockets of two cores, with `mlx5_0` on the first and `mlx5_1` on the second.
const A_NIC_A_SOCKET: (&str, &str) =
    ("ALLHANDS_TOPOLOGY", concat!(env!("CARGO_MANIFEST_DIR"), "/../stand-ins/verbs/two-sockets.xml"));

/// A rank for each letter, which names its node.
fn job(nodes: &str, settings: &[(&str, &str)]) -> (Job, StandIn) {
    let network = StandIn::new(&["verbs"], settings);
    let job = Job::new(nodes.len()).set("ALLHANDS_NODES", nodes).set("ALLHANDS_TRANSPORT", "verbs");
    (network.variables.iter().fold(job, |job, (name, value)| job.set(name, value)), network)
}

fn check(job: Job) -> String {
    let report = job.program(&[ALLHANDS, "check", "--quick"]).succeeded().stdout;
    assert_mentions(&report, &["verbs,", "sections passed"]);
    report
}

#[test]
fn check_passes_although_moves_time_out_and_ends_with_a_block_for_bug_reports() {
    let (job, _network) = job("AAAB", &[("STAND_IN_RTR_TIMEOUTS", "2"), A_NIC_A_SOCKET]);
    let report = check(job);
    let (_, block) = report.split_once("For a bug report").unwrap();
    assert_mentions(block, &[env!("CARGO_PKG_VERSION"), "libibverbs.so", "ALLHANDS_NODES=\"AAAB\"", "locked memory"]);
    assert_mentions(block, &["rank 3         device mlx5_0:1: it is the only usable port", "max_qp 131072"]);
    let measured = Vec::from_iter(block.lines().filter_map(|line| line.split_once(" latency ")));
    assert_eq!(
        Vec::from_iter(measured.iter().map(|(level, _)| level.trim())),
        ["in a cache", "in a node", "between nodes"]
    );
    assert!(measured.iter().all(|(_, rest)| rest.split(' ').next().unwrap().parse::<f64>().unwrap() > 0.0), "{block}");
}

#[test]
fn check_passes_on_rails_that_do_not_meet() {
    let (job, _network) = job("AABB", &[TWO, APART, A_NIC_A_SOCKET]);
    assert_mentions(check(job), &["do not reach each other"]);
}

#[test]
fn check_passes_with_fewer_queue_pairs_than_peers() {
    let (job, network) = job("ABCD", &[("STAND_IN_MAX_QP", "14")]);
    check(job);
    assert_eq!(network.counts("closed", "refused_pairs"), [0; 4]);
    assert_eq!(network.counts("closed", "most_pairs"), [3; 4]);
}

#[test]
fn a_default_alltoall_stays_within_the_budget() {
    const CALLS: usize = 10;
    // A rank has six peers on other nodes, and four connections.
    let (job, network) = job("AAABBBCCC", &[("STAND_IN_MAX_QP", "52")]);
    job.run(|| {
        let world = allhands::init()?;
        let (sent, mut received) = (vec![world.rank(); 9 * 4096], vec![0; 9 * 4096]);
        (0..CALLS).try_for_each(|_| world.alltoall(&sent, &mut received))?;
        assert!(received.chunks(4096).zip(0..).all(|(block, rank)| block == [rank; 4096]));
        Ok(())
    });
    // No connection had to be made twice.
    let connections = network.counts("closed", "connections");
    assert!(connections.iter().all(|&connections| connections <= 6), "{connections:?}");
}

#[test]
fn messages_to_more_peers_than_the_budget_arrive_in_order() {
    let (job, network) = job("ABCDEFG", &[("STAND_IN_MAX_QP", "24")]);
    job.run(|| {
        let world = allhands::init()?;
        let (rank, size) = (world.rank(), world.size());
        // Short ones, and one that waits for a grant.
        let block = |from: usize, to: usize, round: usize| vec![from * 100 + to * 10 + round; [1, 40_000, 3][round]];
        for round in 0..3 {
            for step in 1..size {
                let (to, from) = ((rank + step) % size, (rank + size - step) % size);
                let mut received = vec![0; block(from, rank, round).len()];
                world.exchange(&block(rank, to, round), to, &mut received, from, 0)?;
                assert!(received == block(from, rank, round));
            }
        }
        let received = world.sparse_exchange((0..size).map(|to| (to, block(rank, to, 2))))?;
        assert_eq!(received, Vec::from_iter((0..size).map(|from| (from, block(from, rank, 2)))));
        // The others leave as soon as they have theirs.
        match rank {
            0 => (1..size).try_for_each(|to| world.send(&[to], to, 1)),
            _ => world.receive_vec::<usize>(0, 1).map(|(received, _)| assert_eq!(received, [rank])),
        }
    });
    assert_eq!(network.counts("closed", "most_pairs"), [3; 7]);
}

#[test]
fn a_bcast_and_a_put_are_each_striped() {
    const BYTES: usize = 16 << 20;
    for operation in ["bcast", "put"] {
        let (job, network) = job("AB", &[TWO, APART, ("TEST_OPERATION", operation)]);
        job.run(|| {
            let world = allhands::init()?;
            let expected = Vec::from_iter(0..BYTES as u64 / 8);
            let mut data = if world.rank() == 0 { expected.clone() } else { vec![0; BYTES / 8] };
            if std::env::var("TEST_OPERATION").unwrap() == "bcast" {
                world.bcast(&mut data, 0)?;
            } else {
                let window = world.window::<u64>(BYTES / 8)?;
                if world.rank() == 0 {
                    window.put_signal(1, 0, &data)?;
                } else {
                    window.wait_signal(0)?;
                    window.get(1, 0, &mut data)?;
                }
                window.free()?;
            }
            assert!(data == expected);
            Ok(())
        });
        for device in ["mlx5_0", "mlx5_1"] {
            let bytes: u64 = network.counts(device, "bytes").iter().sum();
            assert!(bytes > BYTES as u64 / 4, "{operation}: {}", network.log());
        }
    }
}

#[test]
fn info_names_each_ranks_nic_and_why() {
    let info = |settings: &[(&str, &str)]| {
        let (job, _network) = job("AABB", settings);
        job.program(&[ALLHANDS, "info"]).succeeded().stdout
    };
    let report = info(&[TWO, A_NIC_A_SOCKET]);
    assert_eq!(report.matches("  uses ").count(), 4, "{report}");
    for rank in 0..4 {
        assert_mentions(
            &report,
            &[&format!("rank {rank}  uses mlx5_{}:1 over verbs: it is the nearest of 2", rank % 2)],
        );
    }
    assert_mentions(
        info(&[TWO, ("ALLHANDS_RAILS", "1")]),
        &["rank 3  uses mlx5_1:1 over verbs: it is one of 2 equally"],
    );
    assert_mentions(
        info(&[TWO, ("ALLHANDS_DEVICE", "mlx5_1, MLX5_0:1")]),
        &["rank 2  uses mlx5_0:1 over verbs: ALLHANDS_DEVICE"],
    );
    assert_mentions(info(&[("ALLHANDS_DEVICE", "mlx5_1")]), &["rank 1  uses no NIC", "is not the chosen device"]);
}
