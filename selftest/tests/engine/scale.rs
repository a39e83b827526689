//! 1,024 ranks.

use crate::{forced, pass, statistics};
use allhands_coll::placement::Seat;
use allhands_coll::shape::Collective::*;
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
