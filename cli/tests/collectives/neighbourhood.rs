//! Grids and graphs: the self-test where lanes are least and links misbehave, and what a mistake leads to.

#[path = "../../src/check/neighbourhood.rs"]
mod trial;

use crate::support::{Job, assert_mentions};
use allhands::{Blocks, Call, ErrorKind, InPlace, Mode, Result, Team, simulate, simulate_on};
use allhands_coll::placement::Seat;
use allhands_engine::engine::Config;
use allhands_engine::team::simulation::Simulation;
use allhands_transport::network::simulated::Faults;
use std::fmt::Debug;

#[track_caller]
fn refused<T: Debug>(outcome: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_mentions(&error, parts);
}

#[test]
fn every_case_is_right_with_the_least_lanes_on_faulty_links() {
    for (seed, nodes) in (0..).zip(["AA", "AAA", "AB", "ABAC"]) {
        let seats: Vec<_> = nodes.bytes().map(|node| Seat { node: (node - b'A').into(), ..Seat::default() }).collect();
        let faults = if seed % 2 == 0 { Faults::verbs_like() } else { Faults::tcp_like() };
        let job = Simulation::new(seed, &seats, faults, &Config::default().minimal()).unwrap();
        std::thread::scope(|threads| {
            for rank in &job.ranks {
                // SAFETY: a simulation takes calls from any thread, and only keeps its own handle.
                threads.spawn(|| trial::run(&unsafe { Team::wrap(rank.clone()) }, seed, true).unwrap().unwrap());
            }
        });
        assert_eq!(job.fabric.violations(), Vec::<String>::new(), "seed {seed} on {nodes}");
    }
}

#[test]
fn every_case_is_right_in_every_way_and_when_strict() {
    let ways = ["ring", "streaming", "pull", "split"].map(|way| Job::new(3).set("ALLHANDS_COPY", way));
    for job in ways.into_iter().chain([Job::on("AAB").set("ALLHANDS_STRICT", "1")]) {
        job.run(|| trial::run(&allhands::init()?, 7, true).map(|verdict| _ = verdict.unwrap()));
    }
}

#[test]
fn more_edges_between_two_ranks_than_a_lane_has_slots_keep_their_order() {
    simulate_on("AAB", |world| {
        let (rank, edges) = (world.rank(), 200);
        let graph = world.graph(&vec![(rank + 2) % 3; edges], &vec![(rank + 1) % 3; edges])?;
        let (sent, mut got) = (Vec::from_iter(0..edges), vec![0; edges]);
        graph.run(Call::neighbor_alltoall(&sent, &mut got).entry(Mode::All).exit(Mode::All))?;
        assert_eq!(got, sent);
        graph.neighbor_allgather([rank], &mut got)?;
        assert_eq!(got, vec![(rank + 2) % 3; edges]);
        Ok(())
    });
}

/// Their plans differ, although their ranks do not.
#[test]
fn teams_of_the_same_ranks_keep_their_own_neighbours() {
    simulate(3, |world| {
        let rank = world.rank();
        let shifts = [1, 2].map(|shift| world.graph(&[(rank + shift) % 3], &[(rank + 3 - shift) % 3]).unwrap());
        for (shift, team) in [(1, &shifts[0]), (2, &shifts[1]), (1, &shifts[0].duplicate()?)] {
            let mut got = [0];
            team.neighbor_alltoall([rank], &mut got)?;
            assert_eq!(got, [(rank + shift) % 3]);
        }
        assert!(shifts[0].split(Some(0), 0)?.unwrap().sources().is_empty() && world.duplicate()?.sources().is_empty());
        Ok(())
    });
}

#[test]
fn a_rank_waits_only_for_its_sources() {
    simulate_on("AAB", |world| {
        let other = [vec![1], vec![0], vec![]][world.rank()].clone();
        let (graph, mut got) = (world.graph(&other, &other)?, other.clone());
        let mut calls = || (0..500).try_for_each(|_| graph.neighbor_allgather([world.rank()], &mut got));
        if world.rank() == 2 {
            world.barrier().and_then(|()| calls())
        } else {
            calls().and_then(|()| world.barrier())
        }?;
        assert_eq!(got, other);
        graph.free()
    });
}

#[test]
fn every_rank_hears_of_an_edge_or_a_grid_that_ranks_disagree_on() {
    simulate_on("ABAB", |world| {
        let (sources, destinations): (&[usize], &[usize]) = match world.rank() {
            1 => (&[], &[3, 3]),
            3 => (&[1], &[]),
            _ => (&[], &[]),
        };
        let words = ["from rank 1 to rank 3", "2 times among the destinations", "once among the sources"];
        refused(world.graph(sources, destinations), ErrorKind::Mismatch, &words);
        refused(
            world.grid(&[2, 2], &[true, world.rank() == 2]),
            ErrorKind::Mismatch,
            &["sizes [2, 2]", "another grid"],
        );
        let mixed = if world.rank() == 0 { world.graph(&[], &[]) } else { world.grid(&[4], &[false]) };
        refused(mixed, ErrorKind::Mismatch, &["a graph"]);
        world.grid(&[2, 2], &[true, true])?.free()
    });
}

#[test]
fn a_count_that_the_ends_of_an_edge_disagree_on_is_named_and_nothing_is_delivered() {
    for nodes in ["AA", "AB"] {
        for (sent, expected) in [(0, 1), (2, 1), (3, 50_000), (50_000, 3), (50_000, 50_001)] {
            simulate_on(nodes, |world| {
                let (ring, rank) = (world.grid(&[2], &[true])?, world.rank());
                let (counts, mut got) = ([1, if rank == 0 { expected } else { 1 }], vec![7u8; 60_000]);
                let outcome =
                    ring.neighbor_alltoallv(vec![0; 60_000], &[if rank == 1 { sent } else { 1 }, 1], &mut got, &counts);
                let words =
                    [format!("sending {sent} bytes to rank 0"), format!("expecting {expected} bytes from rank 1")];
                assert!(rank == 1 || outcome.is_err() && got[1..].iter().all(|&byte| byte == 7));
                refused(
                    outcome.and_then(|()| ring.barrier()),
                    ErrorKind::Mismatch,
                    &[&words[0], &words[1], "neighbor_alltoallv"],
                );
                world.barrier()
            });
        }
    }
}

#[test]
fn wrong_arguments_are_refused_and_the_team_goes_on() {
    simulate(1, |world| {
        let (ring, mut got) = (world.grid(&[1], &[true])?, [0; 4]);
        let argument = |outcome: Result<()>, part| refused(outcome, ErrorKind::Argument, &[part]);
        argument(world.neighbor_alltoall([1, 2], &mut got), "neighbor_alltoall: the team has no neighbours");
        argument(world.neighbor_allgatherv([1], &mut got, &[1]), "no neighbours");
        argument(world.grid(&[2], &[true]).map(drop), "do not multiply");
        argument(world.grid(&[1, 0], &[true; 2]).map(drop), "do not multiply");
        argument(world.grid(&[1], &[]).map(drop), "1 sizes");
        argument(world.graph(&[0], &[1]).map(drop), "rank 1 is among the destinations");
        argument(ring.neighbor_alltoall(InPlace, &mut got), "in place");
        argument(ring.neighbor_alltoall([1, 2, 3], &mut got), "2 equal blocks");
        argument(ring.neighbor_allgather([1], &mut got), "too long");
        argument(ring.neighbor_allgatherv([1], &mut got, &[1]), "each of 2 sources");
        argument(
            ring.neighbor_alltoallv([1, 2, 3], &[1, 2], &mut got, &[1, 2]),
            "4 bytes from block 0 of the input, but expects 8 in block 1",
        );
        argument(
            ring.neighbor_allgatherv([1, 2], &mut got, Blocks::displaced(&[2, 2], &[1, 0])),
            "sources 1 and 0 overlap",
        );
        argument(ring.neighbor_allgatherv([1, 2], &mut got, Blocks::displaced(&[2, 2], &[0, 3])), "too short");
        ring.neighbor_alltoallv([1, 2, 3], &[1, 2], &mut got, &[2, 1])?;
        assert_eq!(got, [2, 3, 1, 0]);
        Ok(())
    });
}
