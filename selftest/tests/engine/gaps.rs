//! Buffers with gaps, through every algorithm that only moves data.

use crate::{SMALL, faults, open, pass, run_once, settle, simulate};
use allhands_coll::algorithms::variants;
use allhands_coll::shape::{Collective, Collective::*};
use allhands_engine::engine::Config;
use allhands_engine::way::Way;
use allhands_selftest::{Buffers, Case};

fn moving() -> impl Iterator<Item = Collective> {
    Collective::ALL.into_iter().filter(|&it| it != Barrier && !it.reduces())
}

#[test]
fn in_every_way_and_over_both_networks() {
    let in_a_node = Way::ALL.map(|(_, way)| (Some(way), "AAA", None));
    let others = [(None, "ABC", None), (None, "ABCD", None), (None, "AABAB", None), (None, "AABAB", Some(2))];
    for (seed, (copy, nodes, first_group)) in (0..).zip(in_a_node.into_iter().chain(others)) {
        let job = simulate(seed, nodes, faults(seed), &Config { copy, ..Config::default().minimal() });
        let team = open(&job, &Vec::from_iter(0..nodes.len() as u32), first_group, 1);
        for case in moving().flat_map(|it| allhands_selftest::cases(&team[0], it, seed, SMALL)) {
            pass(&team, &Case { buffers: Buffers::WithGaps, ..case });
        }
        settle(&job);
    }
}

/// The first configuration slices every call that needs scratch. The second has pieces longer than a tile.
#[test]
fn in_long_calls() {
    for (config, count) in [(Config::default().minimal(), 4500), (Config::default(), 70_000)] {
        for (seed, copy, nodes) in [(0, Way::Streaming, "AAA"), (1, Way::Pull, "AAA"), (2, Way::Split, "AABB")] {
            let job = simulate(seed, nodes, faults(seed), &Config { copy: Some(copy), ..config.clone() });
            let algorithms = moving().flat_map(|it| {
                variants(it, &job.ranks[0].members().placement).into_iter().map(move |variant| (it, Some(variant)))
            });
            for (turn, (collective, variant)) in (seed..).zip(algorithms) {
                let (in_place, buffers) = (turn % 2 == 0, Buffers::WithGaps);
                pass(&job.ranks, &Case { variant, in_place, buffers, ..Case::new(collective, count, turn) });
            }
            settle(&job);
        }
    }
}

#[test]
fn a_write_to_a_gap_is_seen() {
    let job = simulate(0, "A", faults(0), &Config::default());
    let seen = (0..8).filter(|&seed| {
        let case = Case { buffers: Buffers::WithGaps, ..Case::new(Allgather, 3000, seed) };
        let trial = &mut run_once(&job, &job.ranks, &case)[0];
        assert_eq!(trial.verify(), Ok(()));
        // SAFETY: the first gap lies in the buffer.
        let gap = trial.with_call(|call| call.patterns[1].map(|it| unsafe { *call.output.start.add(it.size()) ^= 1 }));
        assert_eq!(trial.verify().is_err(), gap.is_some());
        gap.is_some()
    });
    assert!(seen.count() > 0);
}
