//! 1,024 ranks. `benches/scale.rs` runs 16,384.

use crate::large::Large;
use crate::{force, forced, pass, statistics};
use allhands_coll::placement::Seat;
use allhands_coll::shape::{Collective, Collective::*};
use allhands_engine::engine::Config;
use allhands_engine::team::simulation::Simulation;
use allhands_transport::network::simulated::Faults;
use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};

fn logarithmic_algorithms_are_right_and_hold_few_lanes(ranks_per_node: u32, faults: Faults, algorithms: [&str; 3]) {
    // Each node takes a descriptor.
    setrlimit(Nofile, Rlimit { current: getrlimit(Nofile).maximum, ..getrlimit(Nofile) }).unwrap();
    let seats: Vec<_> = (0..1024).map(|rank| Seat { node: rank / ranks_per_node, ..Seat::default() }).collect();
    let job = Simulation::new(7, &seats, faults, &Config { max_channels: 4, ..Config::default() }).unwrap();
    let [bcast, reduce, allreduce] = algorithms;
    let mut cases = vec![forced(Barrier, "dissemination", 0), forced(Scan, "recursive-doubling", 2)];
    cases.extend([forced(Allreduce, allreduce, 5), forced(Bcast, bcast, 100), forced(Reduce, reduce, 5)]);
    for mut case in cases {
        for root in if case.shape.collective.is_rooted() { &[0, 341, 1023][..] } else { &[0] } {
            case.shape.root = *root;
            pass(&job.ranks, &case);
        }
    }
    let most = job.ranks.iter().map(|rank| statistics(rank).lane_bytes).max().unwrap();
    assert!((1..256 << 10).contains(&most), "a rank holds {most} bytes of lanes");
    assert_eq!(job.fabric.violations(), [""; 0]);
}

#[test]
fn a_rank_on_each_node() {
    logarithmic_algorithms_are_right_and_hold_few_lanes(
        1,
        Faults::verbs_like(),
        ["tree-eager", "tree", "recursive-doubling"],
    );
}

#[test]
fn twelve_ranks_on_each_node() {
    logarithmic_algorithms_are_right_and_hold_few_lanes(12, Faults::tcp_like(), ["hierarchical"; 3]);
}

#[test]
fn every_collective_is_right_with_few_connections_and_little_memory() {
    let large = Large::new(32, 32);
    // At this size the default would still send their blocks directly, which at 16,384 ranks it does not.
    let relayed = [Gatherv, Scatterv, Alltoallv].map(|collective| forced(collective, "hierarchical", 0));
    relayed.iter().for_each(|case| force(&large.job.ranks, case));
    for collective in Collective::ALL {
        let (variant, costs) = large.run(collective);
        // Most of that is the scratch of a call whose counts are private, which is reserved whole.
        assert!(costs.iter().all(|cost| cost.bytes < 5 << 20 && !cost.planning.is_zero()), "{variant:?}");
    }
    force(&large.job.ranks, &forced(Allreduce, "hierarchical-split", 0));
    large.run(Allreduce);
    assert!(large.most_peers() <= 64, "a rank has sent to {} others", large.most_peers());
}
