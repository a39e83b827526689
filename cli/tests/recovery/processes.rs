//! Real processes, on shared memory and over TCP or `TEST_TRANSPORT`.

use crate::calls::{Arguments, LARGE, Prepared};
use crate::support::{Internal, assert_mentions};
use crate::{die, job, lines, variable};
use allhands::{ErrorKind, Op, Result, Team};
use fastrand::Rng;
use std::thread::sleep;
use std::time::Duration;

pub(crate) fn sum_ranks(team: &Team, count: usize) -> Result<()> {
    let mut sum = vec![0; count];
    team.allreduce(vec![team.rank(); count], &mut sum, Op::Sum)?;
    assert!(sum.iter().all(|&it| it == team.size() * (team.size() - 1) / 2));
    Ok(())
}

/// `KILL_RUNS` sets the number of jobs. Each loses two of its five ranks, the second often during the recovery.
#[test]
fn kills_at_random_moments_leave_one_working_team() {
    let is_far_only = std::env::var_os("TEST_TRANSPORT").is_some();
    let layouts = ["aaaaa", "abcde", "aaaaa", "aabbc"].into_iter().filter(|it| !is_far_only || it.contains('b'));
    let first = variable("CAMPAIGN_SEED", 0);
    for (seed, nodes) in (0..).zip(layouts.cycle()).skip(first as usize).take(variable("KILL_RUNS", 4) as usize) {
        let finished = job(nodes).set("SEED", &u64::to_string(&seed)).attempt(|| {
            let (mut team, random) = (allhands::init()?, &mut Rng::with_seed(variable("SEED", 0)));
            let (victims, start) = (random.choose_multiple(0..5, 2), random.u64(..50_000));
            let moments = [start, start + (random.u64(..800_000) >> random.u32(..8))];
            let _spare = team.duplicate()?;
            if let Some(index) = victims.iter().position(|&victim| victim == team.rank()) {
                std::thread::spawn(move || {
                    sleep(Duration::from_micros(moments[index]));
                    die()
                });
            }
            let (mut history, mut salt, mut good_steps) = (Vec::new(), 0, 0);
            while good_steps < 3 {
                salt += 1;
                let calls: Vec<_> = (0..4).map(|_| Arguments::random(random, team.size(), 5 * LARGE)).collect();
                let step = calls.into_iter().try_for_each(|arguments| {
                    let mut call = Prepared::new(arguments, team.rank(), team.size(), salt);
                    // SAFETY: the buffers stay until the call has returned.
                    call.with(|call| unsafe { team.engine_team().run(call) }).map(|()| assert!(call.is_right()))
                });
                if team.agree(step.is_ok())? {
                    good_steps += u32::from(team.size() <= 3);
                } else {
                    let lost;
                    (team, lost) = team.shrink()?;
                    history.push((salt, lost));
                }
            }
            println!("history: {history:?}");
            Ok(())
        });
        let histories = lines(&finished, "history: ");
        assert!(histories.len() == 3 && histories.iter().all(|it| *it == histories[0]), "{finished}");
    }
}

#[test]
fn a_whole_node_may_go_with_rank_0() {
    let finished = job("aaabb").attempt(|| {
        let world = allhands::init()?;
        let halves = world.inter(&[0, 3], &[1, 2, 4])?.unwrap();
        assert!(world.agree(true)? && !world.agree(world.rank() != 4)?);
        if world.rank() < 3 {
            die();
        }
        assert_eq!(sum_ranks(&world, 1).unwrap_err().kind(), ErrorKind::Lost);
        assert!(!world.agree(true)?);
        let ((team, lost), (pair, _)) = (world.shrink()?, halves.shrink()?);
        assert_eq!((team.rank(), team.size(), pair.size(), pair.remote_size()), (world.rank() - 3, 2, 1, Some(1)));
        println!("lost: {lost:?}");
        sum_ranks(&team, LARGE).and(pair.barrier()).and(world.free()).and(team.free())
    });
    assert_eq!(lines(&finished, "lost: "), ["[0, 1, 2]"; 2]);
    assert_mentions(&finished.stderr, &["lost ranks 0, 1, 2"]);
}

#[test]
fn a_mismatch_loses_nobody() {
    for nodes in ["aaa", "abc"] {
        let finished = job(nodes).run(|| {
            let world = allhands::init()?;
            let error = sum_ranks(&world, 10 * LARGE + world.rank()).unwrap_err();
            let (team, lost) = world.shrink()?;
            assert_eq!((error.kind(), lost, team.rank()), (ErrorKind::Mismatch, vec![], world.rank()));
            sum_ranks(&team, 10 * LARGE)?;

            // One rank leaves its step early, for a reason of its own.
            let step = if team.rank() == 1 { Ok(()) } else { team.barrier() };
            step.iter().for_each(|()| assert_eq!(team.rank(), 1));
            step.inspect_err(|error| assert_mentions(error, &["rank 1 called agree"])).ok();
            assert!(!team.agree(team.rank() != 1)?);
            sum_ranks(&team.shrink()?.0, 1)
        });
        lines(&finished, "");
    }
}

#[test]
fn shrinking_ends_the_calls_that_others_wait_in() {
    let finished = job("aab").run(|| {
        let world = allhands::init()?;
        if world.rank() != 2 {
            assert_mentions(world.barrier().unwrap_err(), &["world rank 2", "has been shrunk"]);
        }
        let (team, lost) = world.shrink()?;
        assert!(lost.is_empty() && world.barrier().is_err());
        sum_ranks(&team, 1)
    });
    lines(&finished, "");
}

#[test]
fn a_rank_that_ends_its_job_is_not_waited_for() {
    for nodes in ["aaa", "abc"] {
        job(nodes).run(|| {
            let world = allhands::init()?;
            if world.rank() > 0 {
                let (team, lost) = world.shrink()?;
                assert_eq!(lost, [0]);
                sum_ranks(&team, 1)?;
            }
            Ok(())
        });
    }
}

/// The late rank wakes only once the others have gone on, which they show by a file.
#[test]
fn a_rank_that_is_counted_out_is_fenced() {
    for nodes in ["aaa", "abc"] {
        let folder = tempfile::tempdir().unwrap();
        let job = job(nodes).set("ALLHANDS_TIMEOUT", "3").set("SIGN", folder.path().join("on").to_str().unwrap());
        let finished = job.run(|| {
            let (world, sign) = (allhands::init()?, std::env::var("SIGN").unwrap());
            let other = world.duplicate()?;
            if world.rank() == 0 {
                while !std::fs::exists(&sign).unwrap() {
                    sleep(Duration::from_millis(20));
                }
                let error = world.shrink().unwrap_err();
                assert_eq!((error.kind(), error.peer()), (ErrorKind::Lost, Some(0)));
                assert_mentions(error, &["this rank, world rank 0, was counted out"]);
                assert!(other.barrier().is_err() && other.agree(true).is_err());
                return Ok(());
            }
            assert_eq!(world.barrier().unwrap_err().kind(), ErrorKind::Timeout);
            let (team, lost) = world.shrink()?;
            std::fs::write(sign, "").unwrap();
            assert_eq!((lost, other.barrier().unwrap_err().peer()), (vec![0], Some(0)));
            sum_ranks(&team, LARGE)
        });
        lines(&finished, "");
    }
}
