use crate::assert_mentions;
use allhands::{Op, Result, Team, simulate, simulate_on};
use std::panic::{RefUnwindSafe, catch_unwind};

/// The message with which a job fails its test.
fn failure(nodes: &str, body: impl Fn(Team) -> Result<()> + Sync + RefUnwindSafe) -> String {
    *catch_unwind(|| simulate_on(nodes, &body)).unwrap_err().downcast().unwrap()
}

#[test]
fn results_come_in_rank_order() {
    for ranks in 1..=7 {
        let results = simulate(ranks, |world| Ok((world.rank(), world.allreduce_value(1, Op::Sum)?)));
        assert_eq!(results, (0..ranks).map(|rank| (rank, ranks)).collect::<Vec<_>>());
    }
}

#[test]
fn every_panic_is_shown_and_the_others_do_not_hang() {
    for nodes in ["AAAA", "ABAB", "ABCD"] {
        let message = failure(nodes, |world| {
            assert!(world.rank() % 2 == 0, "odd rank {}", world.rank());
            world.barrier()
        });
        let parts = ["4 of 4 ranks", "rank 1 panicked: odd rank 1", "rank 3 panicked: odd rank 3", "rank 0 failed"];
        assert_mentions(message, &parts);
    }
}

#[test]
fn a_rank_that_panics_without_dropping_its_team_is_lost_too() {
    for nodes in ["AA", "AB"] {
        let message = failure(nodes, |world| {
            let window = world.window::<u8>(1)?;
            if world.rank() == 1 {
                std::mem::forget((window, world));
                panic!("leaked");
            }
            window.wait_signal(1)
        });
        assert_mentions(message, &["rank 1 panicked: leaked", "rank 0 failed"]);
    }
}

#[test]
fn a_rank_that_returns_early_fails_the_test() {
    for nodes in ["AAA", "ABB"] {
        let message = failure(nodes, |world| if world.rank() == 2 { Ok(()) } else { world.barrier() });
        assert_mentions(message, &["rank 0 failed", "barrier"]);
    }
}

#[test]
fn a_mistake_that_no_call_returned_fails_the_test() {
    let message = failure("AA", |world| world.bcast_value(1u8, world.rank()).map(drop));
    assert_mentions(message, &["root 0", "root 1"]);
}

#[test]
fn a_job_of_no_ranks_or_too_many_is_refused() {
    assert_mentions(failure("", |_| Ok(())), &["1 to 256 ranks, not 0"]);
    assert!(catch_unwind(|| simulate(usize::MAX, |_| Ok(()))).is_err());
}
