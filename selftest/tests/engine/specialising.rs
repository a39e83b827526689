//! The specialised copies of the step function change no bit.

use crate::{faults, force, run_once, simulate};
use allhands_coll::algorithms::variants;
use allhands_coll::shape::{Collective, Order};
use allhands_engine::engine::Config;
use allhands_selftest::{Case, Trial};

/// Reductions sum ill-conditioned floats, also by the algorithms whose bits the reference cannot predict.
#[test]
fn every_algorithm_gives_the_same_bits_with_and_without_them() {
    for (seed, nodes) in (0..).zip(["AA", "AAAAA", "ABC", "AABBAB"]) {
        let jobs = [true, false]
            .map(|specialises| simulate(seed, nodes, faults(seed), &Config { specialises, ..Config::default() }));
        let placement = &jobs[0].ranks[0].members().placement;
        for collective in Collective::ALL {
            for variant in variants(collective, placement) {
                for (count, in_place) in [(0, false), (1, true), (11, false), (100, true), (200, false)] {
                    let mut case = Case { variant: Some(variant), in_place, ..Case::new(collective, count, seed) };
                    let keeps_order = variant.applies(&case.shape, placement).is_ok();
                    if !keeps_order {
                        case.shape.order = Order::Any;
                    }
                    let [with, without] = jobs.each_ref().map(|job| {
                        force(&job.ranks, &case);
                        let trials = run_once(job, &job.ranks, &case);
                        assert!(!keeps_order || trials.iter().all(|it| it.verify().is_ok()), "{nodes}: {case}");
                        trials.iter().map(Trial::output).collect::<Vec<_>>()
                    });
                    assert!(with == without, "{nodes}: {case}");
                }
            }
        }
    }
}
