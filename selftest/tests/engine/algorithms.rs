//! Every algorithm gives right results, whatever the link does.

use crate::{SMALL, faults, forced, open, pass, settle, simulate};
use allhands_coll::checker::sweep::random_placement;
use allhands_coll::shape::Collective;
use allhands_engine::engine::Config;
use allhands_engine::team::simulation::Simulation;
use allhands_selftest::{Case, Effort};
use fastrand::Rng;

/// The seed decides the number of ranks, their seats and order, the network and the cases.
fn exercise(seed: u64, config: &Config, effort: Effort, is_inter: bool) {
    let mut random = Rng::with_seed(seed);
    let size = if is_inter { 2 + seed % 7 } else { 1 + seed % 9 } as u32;
    let placement = random_placement(size, &mut random);
    let mut seats: Vec<_> = (0..size).map(|rank| placement.seat(rank)).collect();
    if seed % 5 == 4 {
        (0..).zip(&mut seats).for_each(|(node, seat)| seat.node = node);
    }
    let job = Simulation::new(seed, &seats, faults(seed), config).unwrap();
    let mut ranks: Vec<u32> = (0..size).collect();
    if random.bool() {
        random.shuffle(&mut ranks);
    }
    let team = open(&job, &ranks, is_inter.then(|| random.u32(1..size)), 1);
    for collective in Collective::ALL {
        if let Err(failure) = allhands_selftest::run(&team, collective, seed, effort) {
            panic!("seed {seed}, ranks {ranks:?} of {seats:?}: {failure}");
        }
    }
    drop(team);
    settle(&job);
}

#[test]
fn with_least_rings_and_counters_about_to_wrap() {
    let config = Config::default().minimal();
    (0..18).for_each(|seed| exercise(seed, &config, SMALL, false));
}

#[test]
fn on_inter_teams() {
    let config = Config::default().minimal();
    (0..14).for_each(|seed| exercise(seed, &config, SMALL, true));
}

#[test]
fn with_default_rings() {
    [4, 5, 14].into_iter().for_each(|seed| exercise(seed, &Config::default(), Effort::QUICK, false));
}

/// In place, the result of one pass lies over blocks whose later slices are still to be read.
#[test]
fn a_reduce_scatter_with_uneven_counts_is_sliced() {
    for (seed, nodes) in (0..).zip(["AA", "AAAAA", "ABC", "AABB"]) {
        let job = simulate(seed, nodes, faults(seed), &Config::default().minimal());
        for seed in 0..12 {
            let case = forced(Collective::ReduceScatter, "flat", 400 + 200 * seed as usize);
            pass(&job.ranks, &Case { in_place: seed % 4 > 0, seed, ..case });
        }
    }
}

#[test]
#[ignore = "slow; ci/cluster/collectives runs it"]
fn at_every_size_on_further_seeds() {
    let config = Config::default().minimal();
    for seed in 100..130 {
        exercise(seed, &config, Effort { sizes_per_algorithm: usize::MAX, ..SMALL }, seed % 4 == 3);
    }
}
