//! What wrong programs are told.

use crate::support::assert_mentions;
use crate::{LONG, PAIRS, words};
use allhands::{Any, Call, ErrorKind, InPlace, Mode, Result, Strides, simulate, simulate_on};
use std::time::Duration;

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_mentions(error, parts);
}

#[test]
fn a_message_that_does_not_fit_names_both_sides_and_spoils_nothing() {
    for nodes in PAIRS {
        simulate_on(nodes, |world| {
            let too_long = ["rank 0 sent 40000 x u64 with tag 2", "rank 1 has room for only 39999 x u64"];
            let other_type = ["rank 0 sent 40000 x u64 with tag 2", "rank 1 receives 40000 x f64"];
            if world.rank() == 0 {
                (0..3).try_for_each(|_| world.send(&[1u64, 2], 1, 1))?;
                assert_fails(world.send(&words(0, LONG), 1, 2), ErrorKind::Mismatch, &too_long);
                assert_fails(world.send(&words(0, LONG), 1, 2), ErrorKind::Mismatch, &other_type);
                world.send(&words(1, LONG), 1, 2)?;
            } else {
                let mut room = [7u64];
                assert_fails(
                    world.receive(&mut room, 0, 1),
                    ErrorKind::Mismatch,
                    &["sent 2 x u64", "only 1 x u64", "team world"],
                );
                assert_fails(
                    world.receive(&mut [0i64; 2], Any, Any),
                    ErrorKind::Mismatch,
                    &["rank 0 sent 2 x u64", "2 x i64"],
                );
                assert_fails(
                    world.receive_vec::<[u8; 3]>(0, 1),
                    ErrorKind::Mismatch,
                    &["2 x u64", "a type of 3 bytes"],
                );
                assert_fails(world.receive(&mut words(0, LONG - 1), 0, 2), ErrorKind::Mismatch, &too_long);
                assert_fails(world.receive(&mut vec![0.0; LONG], 0, 2), ErrorKind::Mismatch, &other_type);
                assert_eq!((room, world.receive_vec::<u64>(0, 2)?.0), ([7], words(1, LONG)));
            }
            world.barrier()
        });
    }
}

#[test]
fn wrong_arguments_are_refused_before_anything_is_sent() {
    simulate(2, |world| {
        let refused = |outcome: Result<()>, part| assert_fails(outcome, ErrorKind::Argument, &[part]);
        refused(world.send(&[0u8], 2, 0), "the rank is 2, but the team has ranks 0 to 1");
        refused(world.send(&[0u8], usize::MAX, 0), "no team has rank");
        refused(world.send(&[0u8], Any, 0), "only a receive may name any rank");
        refused(world.send(&[0u8], 0, 1 << 31), "tags go from 0 to 2147483647");
        refused(world.receive(&mut [0u8], 0, u32::MAX).map(drop), "tags go from 0");
        refused(world.send(&[()], 0, 0), "an element has 0 bytes");
        refused(world.exchange(&[0u8], 0, &mut [0], 5, 0).map(drop), "the rank is 5");
        refused(world.run(Call::exchange(InPlace, 0, &mut [0u8], 0, 0)), "in place");
        refused(world.run(Call::send(&[0u8], 0, 0).exit(Mode::All)), "modes");
        refused(world.run(Call::send(&[0u8; 3], 0, 0).input_strides(&Strides::new(&[(2, 3)])?)), "strides span 4");
        refused(
            world.run(Call::send(&[0u8; 4], 0, 0).output_strides(&Strides::new(&[(2, 3)])?)),
            "a buffer that the message lacks",
        );
        refused(world.sparse_exchange([(0, [0u8]), (2, [0])]).map(drop), "the rank is 2");
        refused(world.send_active(&[0u8], 0, 1 << 16), "0 to 65535");
        assert_eq!(world.sparse_exchange::<u8, [u8; 0]>([])?, []);
        world.free()
    });
}

#[test]
fn every_rank_of_a_cycle_is_told_the_cycle_and_can_go_on() {
    for nodes in ["A", "AA", "AB", "ABAC"] {
        simulate_on(nodes, |world| {
            let (size, next) = (world.size(), (world.rank() + 1) % world.size());
            let steps: Vec<_> = (0..size)
                .map(|it| format!("world rank {it} waits to receive tag 7 from world rank {}", (it + 1) % size))
                .collect();
            assert_fails(
                world.receive(&mut [0u8], next, 7),
                ErrorKind::Deadlock,
                &steps.iter().map(|it| &it[..]).collect::<Vec<_>>(),
            );
            world.barrier()?;
            let step = format!("world rank {} waits to send tag 8 to world rank {next}", world.rank());
            assert_fails(world.send(&words(0, LONG), next, 8), ErrorKind::Deadlock, &[&step]);
            world.barrier()?;
            let mut room = words(9, LONG);
            world.exchange(&words(1, LONG), next, &mut room, Any, 9)?;
            assert_eq!(room, words(1, LONG));
            Ok(())
        });
    }
}

#[test]
fn a_cycle_too_long_to_list_is_found() {
    simulate_on(&"AB".repeat(10), |world| {
        let outcome = world.receive(&mut [0u8], (world.rank() + 1) % 20, 0);
        assert_fails(outcome, ErrorKind::Deadlock, &["and so on through 4 more ranks"]);
        world.barrier()
    });
}

#[test]
fn ranks_that_all_wait_for_any_rank_are_told() {
    simulate_on("AAB", |world| {
        assert_fails(world.probe(Any, 3), ErrorKind::Deadlock, &["world rank 2 waits to receive tag 3 from any rank"]);
        world.barrier()
    });
}

#[test]
fn a_receive_from_a_rank_that_waits_in_a_collective_is_told() {
    for nodes in ["AAAA", "ABCD"] {
        simulate_on(nodes, |world| {
            if world.rank() == 0 {
                let part = "world rank 3 waits for world rank 0 to enter call 1 on team world, barrier";
                assert_fails(world.receive(&mut [0u8], 3, 0), ErrorKind::Deadlock, &[part]);
            }
            world.barrier()
        });
    }
}

/// Rank 0 waits for a cycle without being on it, and ranks 3 and 4 wait in a chain whose end is only slow.
#[test]
fn a_rank_that_is_on_no_cycle_waits_on() {
    simulate_on("AABAB", |world| {
        match world.rank() {
            0 => _ = world.receive(&mut [0u8], 1, 1)?,
            1 | 2 => {
                assert_fails(world.receive(&mut [0u8], 3 - world.rank(), 0), ErrorKind::Deadlock, &[]);
                std::thread::sleep(Duration::from_millis(1200));
                world.send(&[0u8], if world.rank() == 1 { 0 } else { 3 }, 1)?;
            }
            3 => world.receive(&mut [0u8], Any, 1).and_then(|_| world.send(&[0u8], 4, 1))?,
            _ => _ = world.receive(&mut [0u8], 3, 1)?,
        }
        world.barrier()
    });
}

#[test]
fn a_wait_for_a_rank_that_has_freed_the_team_fails() {
    for nodes in PAIRS {
        simulate_on(nodes, |world| {
            let team = world.duplicate()?;
            if world.rank() == 0 {
                let parts = ["receive from rank 1 with tag 5", "world rank 1 has freed the team or finalized"];
                assert_fails(team.receive(&mut [0u8], 1, 5), ErrorKind::Mismatch, &parts);
                assert_fails(world.send(&words(0, LONG), 1, 5), ErrorKind::Mismatch, &parts[1..]);
            }
            Ok(())
        });
    }
}

#[test]
fn a_message_that_nobody_received_is_reported_when_its_team_is_freed() {
    for nodes in PAIRS {
        simulate_on(nodes, |world| {
            for _ in 0..20 {
                let team = world.duplicate()?;
                if world.rank() == 0 {
                    (0..2).try_for_each(|_| team.send(&[1.0f32; 3], 1, 6))?;
                    team.free()?;
                } else {
                    assert_fails(
                        team.free(),
                        ErrorKind::Mismatch,
                        &["never received: 3 x f32 from rank 0 with tag 6, and 1 more"],
                    );
                }
            }
            Ok(())
        });
    }
}

#[test]
#[should_panic(expected = "never received: 1 x u8 from rank 0 with tag 6")]
fn or_when_the_job_ends_if_the_team_was_only_dropped() {
    simulate_on("AB", |world| world.send(&[0u8], Some(1).filter(|_| world.rank() == 0), 6));
}

#[test]
fn a_sparse_exchange_is_compared_like_any_call() {
    for nodes in PAIRS {
        simulate_on(nodes, |world| {
            let (typed, other) = (world.duplicate()?, world.duplicate()?);
            let parts = ["a sparse exchange", "barrier"];
            if world.rank() == 0 {
                typed.sparse_exchange([(1, [0u32])])?;
                assert_fails(other.sparse_exchange([(1, words(0, LONG))]), ErrorKind::Mismatch, &parts);
            } else {
                assert_fails(
                    typed.sparse_exchange::<f32, [f32; 0]>([]),
                    ErrorKind::Mismatch,
                    &["1 x u32 in a sparse exchange", "f32"],
                );
                assert_fails(other.barrier(), ErrorKind::Mismatch, &parts);
            }
            Ok(())
        });
    }
}
