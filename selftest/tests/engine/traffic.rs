//! What goes over the network, counted.

use crate::{forced, pass, simulate, statistics};
use allhands_coll::shape::Collective::*;
use allhands_engine::engine::Config;
use allhands_engine::team::simulation::Simulation;
use allhands_selftest::{Case, Form};
use allhands_transport::network::simulated::Faults;

fn calm(nodes: &str) -> Simulation {
    simulate(0, nodes, Faults::verbs_like().calm(), &Config::default())
}

/// The puts, and the messages of every other kind.
fn messages(job: &Simulation) -> [u64; 2] {
    let edges = job.fabric.edges();
    [edges.iter().map(|edge| edge.2.puts).sum(), edges.iter().map(|edge| edge.2.controls + edge.2.fetches).sum()]
}

#[test]
fn an_eager_hop_on_an_established_lane_is_one_put_and_nothing_else() {
    let cases = [
        (forced(Bcast, "tree-eager", 1000), 7),
        (forced(Allreduce, "recursive-doubling", 1), 8 * 3),
        (forced(Barrier, "dissemination", 0), 8 * 3),
        (forced(Gather, "flat", 8), 7),
    ];
    for (case, hops) in cases {
        let job = calm("ABCDEFGH");
        // An edge's first pieces travel without a lane.
        (0..2).for_each(|_| pass(&job.ranks, &case));
        let [puts, others] = messages(&job);
        // A case is two calls.
        pass(&job.ranks, &case);
        assert_eq!(messages(&job), [puts + 2 * hops, others], "{case}");
    }
}

#[test]
fn credits_ride_on_the_data_that_comes_back() {
    let (job, case) = (calm("AB"), forced(Allreduce, "recursive-doubling", 100));
    (0..2).for_each(|_| pass(&job.ranks, &case));
    let [_, others] = messages(&job);
    (0..500).for_each(|_| pass(&job.ranks, &case));
    assert_eq!(messages(&job)[1], others);
}

#[test]
fn registered_bulk_data_is_not_copied() {
    let mut cases = [Bcast, Gather, Scatter, Allgather, Alltoall].map(|it| Case::new(it, 1 << 20, 1)).to_vec();
    cases.extend([forced(Bcast, "tree-pipelined", 1 << 20), forced(Allgather, "ring", 1 << 20)]);
    for case in cases {
        let job = calm("ABC");
        let bounced = || job.ranks.iter().map(|rank| statistics(rank).bounced_bytes).sum::<u64>();
        pass(&job.ranks, &Case { form: Form::Persistent, ..case });
        assert_eq!(bounced(), 0, "{case}");
        pass(&job.ranks, &case);
        assert!(bounced() >= 1 << 20, "unregistered data needs bounce buffers on this network");
    }
}

#[test]
fn a_hierarchical_bcast_enters_each_node_once() {
    const BYTES: u64 = 100_000;
    for nodes in ["AAABBBB", "ABBAABAB", "ABCABCCCDA"] {
        for root in 0..nodes.len() {
            let (job, mut case) = (calm(nodes), forced(Bcast, "hierarchical", BYTES as usize));
            case.shape.root = root as u32;
            pass(&job.ranks, &case);
            for node in nodes.bytes() {
                let entering =
                    job.fabric.edges().into_iter().filter(|edge| nodes.as_bytes()[edge.1.0 as usize] == node);
                let copies = entering.map(|edge| edge.2.bytes).sum::<u64>() / (2 * BYTES);
                assert_eq!(copies, u64::from(node != nodes.as_bytes()[root]), "{nodes}, root {root}");
            }
        }
    }
}
