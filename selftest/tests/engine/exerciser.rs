//! The exerciser can fail, and tries what it claims to.

use crate::{faults, forced, settle, simulate, start};
use allhands_coll::algorithms::variants;
use allhands_coll::shape::{Collective, Collective::*, Order};
use allhands_engine::engine::Config;
use allhands_selftest::{Case, Effort, Form, Trial};
use allhands_transport::shm::ring::MAX_INLINE;

#[test]
fn it_sees_a_call_that_did_nothing() {
    let job = simulate(0, "AAA", faults(0), &Config::default());
    for collective in Collective::ALL.into_iter().filter(|&collective| collective != Barrier) {
        for in_place in [false, true] {
            // Several seeds, since one may leave every block empty.
            let mut cases = (0..4).map(|seed| Case { in_place, ..Case::new(collective, 9, seed) });
            let is_wrong = |case| job.ranks.iter().any(|rank| Trial::new(&case, rank.members(), 0).verify().is_err());
            assert!(cases.any(is_wrong), "{collective}");
        }
    }
}

#[test]
fn it_sees_one_stray_byte() {
    let job = simulate(0, "A", faults(0), &Config::default());
    let faults = [
        (true, -1, "in the output, byte -1,"),
        (true, 2400, "in the output, byte 2400,"),
        (true, 2399, "in the output, element 299 "),
        (false, 8, "in the input, element 1 "),
    ];
    for (is_output, offset, report) in faults {
        let mut trial = Trial::new(&Case::new(Allreduce, 300, 1), job.ranks[0].members(), 0);
        assert_eq!(start(&job.ranks[0], &mut trial), None);
        trial.verify().unwrap();
        // SAFETY: the byte is in the buffer or in its guard.
        trial.with_call(|call| unsafe { *if is_output { call.output } else { call.input }.start.offset(offset) ^= 1 });
        assert!(trial.verify().unwrap_err().starts_with(report), "{:?}", trial.verify());
    }
}

#[test]
fn it_sees_floats_summed_in_another_order() {
    let job = simulate(0, "AAAA", faults(0), &Config::default());
    let mut case = forced(Allreduce, "ring", 16);
    case.shape.order = Order::Any;
    assert!(allhands_selftest::run_case(&job.ranks, &case).unwrap_err().to_string().contains("instead of"));
    settle(&job);
}

#[test]
fn it_tries_every_algorithm_in_every_form_and_around_a_threshold() {
    let job = simulate(0, "AABBB", faults(0), &Config::default());
    for collective in Collective::ALL {
        let [quick, full] =
            [Effort::QUICK, Effort::FULL].map(|it| allhands_selftest::cases(&job.ranks[0], collective, 1, it));
        for variant in variants(collective, &job.ranks[0].members().placement) {
            let has = |cases: &[Case], is_so: &dyn Fn(&Case) -> bool| {
                assert!(cases.iter().any(|case| case.variant == Some(variant) && is_so(case)), "{variant:?}");
            };
            [Form::Blocking, Form::NonBlocking, Form::Persistent]
                .into_iter()
                .for_each(|form| has(&quick, &|case| case.form == form));
            [false, true].into_iter().for_each(|in_place| has(&quick, &|case| case.in_place == in_place));
            [0, 1].into_iter().for_each(|count| has(&full, &|case| case.count == count));
            if collective != Barrier {
                [0, 1]
                    .into_iter()
                    .for_each(|more| has(&full, &|case| case.count == MAX_INLINE / case.element.bytes + more));
            }
        }
    }
}
