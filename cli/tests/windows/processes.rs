//! Real processes: on one node, over TCP, and both.

use crate::support::{ALLHANDS, Internal, Job, assert_mentions};
use allhands::{Call, ErrorKind, InPlace, Op, Result, Strides};
use std::fmt::Debug;

#[track_caller]
fn refused<T: Debug>(outcome: Result<T>, kind: ErrorKind, parts: &[&str]) -> allhands::Error {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_mentions(&error, parts);
    error
}

fn near_and_far() -> [Job; 2] {
    [Job::new(2), Job::on("AB")]
}

fn try_every_operation() -> Result<()> {
    let world = allhands::init()?;
    crate::windows::run(&world, 1, false)?.unwrap();
    let reversed = world.split(Some(0), -(world.rank() as i64))?.unwrap();
    crate::windows::run(&reversed, 2, true)?.unwrap();
    Ok(())
}

#[test]
fn every_operation_is_right() {
    for job in [Job::new(1), Job::new(3), Job::on("AB"), Job::on("ABAAC")] {
        job.run(try_every_operation);
    }
}

/// Small enough for an emulated guest.
#[test]
fn two_mates_and_a_far_rank_share_a_window() {
    Job::on("AAB").run(try_every_operation);
}

#[test]
fn wrong_arguments_are_refused_and_change_nothing() {
    for job in near_and_far() {
        job.run(|| {
            let world = allhands::init()?;
            let (other, window) = (1 - world.rank(), world.window::<u64>(4 + world.rank())?);
            let length = window.len_of(other)?;
            assert_eq!(length, 4 + other);
            let part = format!("rank {other}'s part");
            refused(window.put(other, length - 1, &[1, 2]), ErrorKind::Argument, &["put", &part]);
            refused(window.put_signal(other, length + 1, &[]), ErrorKind::Argument, &[&part]);
            refused(window.put(other, 1 << 61, &[1]), ErrorKind::Argument, &[&part]);
            refused(window.get(other, usize::MAX, &mut [0]), ErrorKind::Argument, &["get", &part]);
            refused(window.fetch_add(other, length, 1), ErrorKind::Argument, &["atomic", &part]);
            refused(window.put(2, 0, &[1]), ErrorKind::Argument, &["no rank 2"]);
            refused(window.wait_signal(2), ErrorKind::Argument, &["no rank 2"]);
            refused(window.flush(2), ErrorKind::Argument, &["no rank 2"]);
            refused(window.start_put(other, 0, InPlace).wait(), ErrorKind::Argument, &["in place"]);
            let pair = Strides::new(&[(2, 3)])?;
            refused(window.remote_strides(&pair).put(other, length - 3, &[1, 2]), ErrorKind::Argument, &[&part]);
            refused(window.remote_strides(&pair).put(other, 0, &[1]), ErrorKind::Argument, &["8 bytes", "pick 16"]);
            refused(window.local_strides(&pair).get(other, 0, &mut [0; 3]), ErrorKind::Argument, &["strides span 4"]);
            let (outcome, kept) = window.start_put(other, 0, vec![7; 9]).finish();
            refused(outcome, ErrorKind::Argument, &[&part]);
            assert_eq!(kept, [7; 9]);
            refused(world.allocate::<u64>(usize::MAX), ErrorKind::Argument, &["elements"]);
            refused(world.allocate::<u8>(usize::MAX / 4), ErrorKind::System, &["no memory"]);
            refused(world.inter(&[0], &[1])?.unwrap().window::<u8>(1), ErrorKind::Argument, &["inter-team"]);

            window.flush_all()?;
            world.barrier()?;
            assert!(!window.test_signal(other)?);
            assert_eq!(window.start_get(other, 0, vec![1; length]).wait()?, vec![0; length]);
            window.free()
        });
    }
}

#[test]
fn a_window_that_one_rank_cannot_make_is_an_error_on_all() {
    for job in near_and_far() {
        job.run(|| {
            let world = allhands::init()?;
            let (length, cause) = [(8, "rank 1 could not allocate"), (usize::MAX / 2, "shared memory")][world.rank()];
            refused(world.window::<u64>(length), ErrorKind::System, &[cause]);
            let mixed =
                if world.rank() == 0 { world.window::<u32>(2).map(drop) } else { world.window::<u64>(1).map(drop) };
            refused(mixed, ErrorKind::Mismatch, &["4 bytes on rank 0 and 8 on rank 1"]);
            world.window::<u8>(0)?.free()
        });
    }
}

#[test]
fn a_wait_for_any_signal_fails_once_nobody_is_left_to_send_one() {
    for job in [Job::new(1), Job::on("AAB")] {
        job.run(|| {
            let world = allhands::init()?;
            let window = world.window::<u8>(0)?;
            window.put_signal(0, 0, &[])?;
            if world.rank() == 0 {
                (0..world.size()).try_for_each(|_| window.wait_any_signal().map(drop))?;
                refused(window.wait_any_signal(), ErrorKind::Mismatch, &["from any rank", "no other rank"]);
            }
            drop(window);
            world.barrier()
        });
    }
}

#[test]
fn node_mates_are_reached_directly() {
    Job::on("AAB").run(|| {
        let world = allhands::init()?;
        let window = world.window::<u32>(3)?;
        let reached: Vec<usize> = (0..4).filter(|&rank| window.direct(rank).is_some()).collect();
        assert_eq!(reached, if world.rank() < 2 { vec![0, 1] } else { vec![2] });
        if world.rank() == 0 {
            // SAFETY: no other rank touches the part before the barrier.
            unsafe { window.direct(1).unwrap().as_mut() }.copy_from_slice(&[5, 6, 7]);
        }
        world.barrier()?;
        assert_eq!(window.start_get(1, 0, vec![0; 3]).wait()?, [5, 6, 7]);
        Ok(())
    });
}

/// The holder's release is a request that only the spinning owner can serve.
#[test]
fn a_lock_guards_puts_while_its_owner_spins_on_it() {
    Job::on("AAB").run(|| {
        let world = allhands::init()?;
        let (window, mut count) = (world.window::<u64>(2)?, [0]);
        for _ in 0..20 {
            while window.compare_swap(0, 0, 0, 1)? != 0 {
                std::thread::yield_now();
            }
            window.get(0, 1, &mut count)?;
            window.put(0, 1, &[count[0] + 1])?;
            assert_eq!(window.swap(0, 0, 0)?, 1);
        }
        world.barrier()?;
        window.get(0, 1, &mut count)?;
        assert_eq!(count, [60]);
        Ok(())
    });
}

#[test]
fn a_dropped_window_stays_open_to_the_ranks_that_hold_it() {
    for job in near_and_far() {
        job.run(|| {
            let world = allhands::init()?;
            let window = Some(world.window::<u64>(5000)?).filter(|_| world.rank() == 0);
            let successor = world.window::<u64>(5000)?;
            if let Some(window) = &window {
                window.put_signal(1, 0, &[9; 5000])?;
                assert_eq!(window.fetch_add(1, 4999, 1)?, 9);
            }
            world.barrier()?;
            assert!(!successor.test_signal(0)?);
            assert_eq!(successor.start_get(1, 0, vec![1; 5000]).wait()?, [0; 5000]);
            Ok(())
        });
    }
}

#[test]
fn waiting_for_a_rank_that_has_freed_the_window_is_an_error() {
    for job in near_and_far() {
        job.run(|| {
            let world = allhands::init()?;
            let window = world.window::<u8>(1)?;
            if world.rank() == 0 {
                window.wait_signal(1)?;
                let error = refused(window.wait_signal(1), ErrorKind::Mismatch, &["rank 1", "freed the window"]);
                assert_eq!((error.peer(), window.put(0, 0, &[1])), (Some(1), Err(error.clone())));
            } else {
                window.put_signal(0, 0, &[1])?;
                refused(window.free(), ErrorKind::Mismatch, &["freed the window"]);
            }
            world.barrier()
        });
    }
}

#[test]
fn a_silent_rank_is_reported_and_then_times_out() {
    for job in near_and_far() {
        let finished = job.set("ALLHANDS_STALL", "1").set("ALLHANDS_TIMEOUT", "2").run(|| {
            let world = allhands::init()?;
            let window = world.window::<u8>(1)?;
            // The rank that comes second is told by the first.
            refused(window.wait_signal(1), ErrorKind::Timeout, &["ALLHANDS_TIMEOUT", "a signal from rank 1"]);
            world.barrier()
        });
        assert_mentions(&finished.stderr, &["(window): rank 0 has waited", "for a signal from rank 1"]);
    }
}

#[test]
fn a_rank_that_leaves_is_named() {
    for job in near_and_far() {
        let finished = job.attempt(|| {
            let world = allhands::init()?;
            let window = world.window::<u8>(1)?;
            world.barrier()?;
            if world.rank() == 1 {
                // It leaves the job in good order, so that the launcher lets the other rank find out for itself.
                world.engine_team().runtime().launcher().unwrap().finish()?;
                std::process::exit(0);
            }
            assert_eq!(refused(window.wait_signal(1), ErrorKind::Lost, &["world rank 1"]).peer(), Some(1));
            println!("rank 0 was told");
            std::process::exit(0);
        });
        assert_mentions(&finished, &["rank 0 was told"]);
    }
}

#[test]
fn registered_buffers_serve_every_form_of_call() {
    Job::on("AAB").run(|| {
        let world = allhands::init()?;
        let ones = vec![1u32; 50_000];
        let address = ones.as_ptr();
        let (ones, mut sums) = (world.register(ones)?, world.allocate::<u32>(50_000)?);
        world.allreduce(&ones, &mut sums, Op::Sum)?;
        let (sums, ones) = world.start(Call::allreduce(sums, ones, Op::Sum)).wait()?;
        let ones = ones.into_vec();
        assert_eq!((ones.as_ptr(), &ones[..]), (address, &[9; 50_000][..]));
        let mut standing = world.persist(Call::allreduce(InPlace, sums, Op::Sum))?;
        for expected in [9, 27] {
            standing.start().and_then(|()| standing.wait())?;
            assert_eq!(standing.output_mut()?, [expected; 50_000]);
        }
        Ok(())
    });
}

#[test]
fn bench_times_put_and_get() {
    for job in near_and_far() {
        let finished = job.program(&[ALLHANDS, "bench", "put", " GET", "--max-bytes", "64", "--csv"]).succeeded();
        let rows: Vec<Vec<&str>> = finished.stdout.lines().skip(1).map(|row| row.split(',').collect()).collect();
        let subjects: Vec<_> = rows.iter().map(|row| (row[0], row[1])).collect();
        assert_eq!(subjects, [("put", "8"), ("put", "64"), ("get", "8"), ("get", "64")]);
        assert!(rows.iter().all(|row| row[4].parse::<f64>().unwrap() > 0.0), "{finished}");
    }
}
