//! Calls that overlap, and ranks that are late.

use crate::pass;
use crate::support::{Internal, Job};
use allhands::{Call, Mode, Op, Options, Threads};
use allhands_coll::shape::Collective;
use allhands_engine::engine::mix;
use allhands_selftest::{Case, Form, Trial};
use std::time::Duration;

/// The numbers below `count`, in an order that the seed decides.
fn shuffled(count: usize, seed: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_key(|&index| mix(mix(0, seed as u64), index as u64));
    order
}

#[test]
fn thousands_of_calls_begun_and_awaited_in_different_orders_finish() {
    for nodes in ["AAAA", "ABAB"] {
        Job::on(nodes).run(|| {
            let world = allhands::init()?;
            let (rank, mut requests) = (world.rank(), Vec::new());
            let teams = [world.duplicate()?, world.split(Some(0), -(rank as i64))?.unwrap(), world.duplicate()?];
            for team in shuffled(teams.len(), rank) {
                for call in 0..1500 {
                    let (tag, count) = (team << 16 | call, if call % 100 == 0 { 20_000 } else { 1 + call % 20 });
                    let request = teams[team].start(Call::allreduce(vec![tag + rank; count], vec![0; count], Op::Sum));
                    requests.push(Some((request, vec![4 * tag + 6; count])));
                }
            }
            for index in shuffled(requests.len(), rank) {
                let (request, expected) = requests[index].take().unwrap();
                assert!(request.wait()?.1 == expected);
            }
            Ok(())
        });
    }
}

#[test]
fn persistent_calls_start_in_any_order_with_changed_input() {
    for nodes in ["AAA", "ABA"] {
        Job::on(nodes).run(|| {
            let world = allhands::init()?;
            let persist = |count| world.persist(Call::allreduce(vec![0; count], vec![0; count], Op::Sum));
            let mut calls = (0..16).map(|power| persist(1usize << power)).collect::<Result<Vec<_>, _>>()?;
            for round in 0..10 {
                for index in shuffled(calls.len(), 3 * round + world.rank()) {
                    calls[index].input_mut()?.fill(100 * round + index + world.rank());
                    calls[index].start()?;
                }
                for index in shuffled(calls.len(), 99 + world.rank()) {
                    assert!(calls[index].output()?.iter().all(|&sum| sum == 3 * (100 * round + index) + 3));
                }
            }
            Ok(())
        });
    }
}

#[test]
fn the_modes_wait_for_a_late_rank() {
    for nodes in ["AAAA", "ABAB"] {
        Job::on(nodes).run(|| {
            let world = allhands::init()?;
            let other = world.duplicate()?;
            let team = other.engine_team();
            for (collective, late) in Collective::ALL.into_iter().flat_map(|it| [(it, 0), (it, 3)]) {
                for (entry, exit) in [(Mode::All, Mode::Mine), (Mode::Mine, Mode::All)] {
                    let mut case = Case::new(collective, 10, 1);
                    (case.shape.entry, case.shape.exit) = (entry, exit);
                    let mut trial = Trial::new(&case, team.members(), 0);
                    // SAFETY: the trial outlives the call, and under entry *all* the buffers are not in use yet.
                    let start = |trial: &mut Trial| trial.with_call(|call| unsafe { team.start(call) });
                    let early =
                        if world.rank() == late { None } else { Some(start(&mut trial)?.expect("it is not over")) };
                    // Every wait advances every team, so the call gets as far as it can.
                    (0..8).try_for_each(|_| world.barrier())?;
                    assert!(early.is_none_or(|call_id| team.test(call_id).is_none()), "{case} ended early");
                    if entry == Mode::All {
                        trial.refill(1);
                    }
                    world.barrier()?;
                    let call_id = if world.rank() == late { start(&mut trial)? } else { early };
                    call_id.map_or(Ok(()), |call_id| team.wait(call_id))?;
                    assert_eq!(trial.verify(), Ok(()), "{case}");
                }
            }
            Ok(())
        });
    }
}

#[test]
fn threads_use_their_own_teams_at_once() {
    for (nodes, progress) in [("AAA", ""), ("ABA", ""), ("ABA", "1")] {
        Job::on(nodes).set("TEST_PROGRESS", progress).run(|| {
            let has_progress = std::env::var("TEST_PROGRESS").is_ok_and(|it| it == "1");
            let world =
                Options::new().threads(if has_progress { Threads::Progress } else { Threads::Multiple }).init()?;
            let teams = (0..3).map(|_| world.duplicate()?.into_send()).collect::<Result<Vec<_>, _>>()?;
            std::thread::scope(|scope| {
                for (seed, team) in (0..).zip(teams) {
                    scope.spawn(move || {
                        let team = team.into_team().duplicate().unwrap();
                        for call in shuffled(96, seed) {
                            let form = [Form::Blocking, Form::NonBlocking, Form::Persistent][call % 3];
                            let case = Case::new(Collective::ALL[call % 16], 1 << (call / 6), seed as u64);
                            pass(&team, &Case { form, ..case });
                        }
                    });
                }
            });
            Ok(())
        });
    }
}

#[test]
fn the_progress_thread_finishes_a_call_while_its_callers_sleep() {
    for nodes in ["AA", "AB"] {
        Job::on(nodes).run(|| {
            let world = Options::new().threads(Threads::Progress).init()?;
            let count = (8 << 20) / size_of::<f64>();
            let request =
                world.start(Call::allreduce(vec![world.rank() as f64 + 1.0; count], vec![0.0; count], Op::Sum));
            // Unlike a test of the request, this advances nothing.
            while !world.engine_team().runtime().with(|engine| engine.is_idle()) {
                std::thread::sleep(Duration::from_millis(20));
            }
            assert!(request.wait()?.1.iter().all(|&sum| sum == 3.0));
            Ok(())
        });
    }
}
