//! Mistakes, stalls and deaths among real processes, on shared memory and over TCP or `TEST_TRANSPORT`.

use crate::calls::{Arguments, LARGE, Mistake, Prepared, SMALL};
use crate::support::{Finished, Internal, Job, assert_mentions};
use allhands::{Call, ErrorKind, Op, Result, Team};
use allhands_engine::way::Way;
use rustix::process::{Pid, Signal, getpid, kill_process};
use std::thread::sleep;
use std::time::{Duration, SystemTime};

/// The value of a variable that the test set for its ranks.
pub(crate) fn given(name: &str) -> u64 {
    std::env::var(name).unwrap().parse().unwrap()
}

pub(crate) fn sum_ranks(team: &Team, count: usize) -> Result<()> {
    let mut sum = vec![0; count];
    team.allreduce(vec![team.rank(); count], &mut sum, Op::Sum)?;
    assert!(sum.iter().all(|&it| it == team.size() * (team.size() - 1) / 2));
    Ok(())
}

/// The lines of a job's output that start with `tag`, without it.
pub(crate) fn lines<'a>(finished: &'a Finished, tag: &str) -> Vec<&'a str> {
    assert_ne!(finished.status, Some(124), "{finished}");
    finished.stdout.lines().filter_map(|line| line.strip_prefix(tag)).collect()
}

/// Whether a layout is worth running. With `TEST_TRANSPORT`, which may mean a slow guest, one node is not.
fn is_wanted(nodes: &str) -> bool {
    std::env::var_os("TEST_TRANSPORT").is_none() || nodes.contains('b')
}

fn milliseconds() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis()
}

/// Each mistake is made on a team of its own, all at once, so that they share one wait.
#[test]
fn every_mistake_is_shown_to_all() {
    for nodes in ["aaaa", "abcd"].into_iter().filter(|it| is_wanted(it)) {
        Job::on(nodes).set("NODES", if nodes == "aaaa" { "1" } else { "4" }).run(|| {
            let world = allhands::init()?;
            // Taking a large buffer back from a network costs its connection, so those have a test of their own.
            let is_small = |it: &Mistake| it.usual.count.max(it.odd.count) < LARGE;
            let mistakes = Mistake::matrix(4).into_iter().filter(|it| given("NODES") == 1 || is_small(it));
            let stride = std::env::var_os("RXE_GUEST").map_or(1, |_| 13);
            let mut cases = Vec::new();
            for mistake in mistakes.step_by(stride) {
                let team = world.duplicate()?;
                team.set_name("odd");
                cases.push((mistake, team, Prepared::new(mistake.on(world.rank()), world.rank(), 4, 0)));
            }
            for (_, team, call) in &mut cases {
                // SAFETY: the buffers stay until the team is freed.
                _ = call.with(|call| unsafe { team.engine_team().start(call) });
                _ = team.engine_team().runtime().with(|engine| engine.close(team.engine_team().channel()));
            }
            for (mistake, team, _buffers) in cases {
                mistake.assert_shown_by(&team.free().unwrap_err(), "call 1 on team odd", 4);
            }
            sum_ranks(&world, SMALL)
        });
    }
}

#[test]
fn ranks_that_exit_at_once_still_tell_the_others() {
    let cases = [("aaaa", 1000), ("abcd", 1000), ("aabc", 1_000_000)];
    for (nodes, count) in cases.into_iter().filter(|it| is_wanted(it.0)) {
        let finished = Job::on(nodes).option("--keep-going").set("COUNT", &count.to_string()).attempt(|| {
            let world = allhands::init()?;
            world.barrier()?;
            let (count, start) = (given("COUNT") as usize + if world.rank() == 2 { 0 } else { 24 }, milliseconds());
            let error = world.allreduce(vec![1f32; count], &mut vec![0.0; count], Op::Sum).unwrap_err();
            println!("error: {error}\nmilliseconds: {}", milliseconds() - start);
            std::process::exit(3)
        });
        let errors = lines(&finished, "error: call 2 on team world: rank ");
        let sides =
            [format!("2 called allreduce({count} x f32, sum)"), format!("allreduce({} x f32, sum)", count + 24)];
        assert_eq!(errors.len(), 4, "{finished}");
        errors.iter().for_each(|error| assert_mentions(error, &[&sides[0], &sides[1]]));
        println!("{nodes}, {count}: reported after {:?} ms", lines(&finished, "milliseconds: "));
    }
}

#[test]
fn a_rank_of_another_node_that_comes_late_hears_the_cause() {
    Job::on("abc").run(|| {
        let world = allhands::init()?;
        sleep(Duration::from_millis(if world.rank() == 2 { 1800 } else { 0 }));
        let error = world.bcast(&mut vec![0u8; 1 + world.rank() % 2], 0).and_then(|()| world.barrier()).unwrap_err();
        assert_mentions(error, &["call 1 on team world: ", "rank 1 called bcast(2 bytes, root 0)"]);
        Ok(())
    });
}

#[test]
fn what_no_later_call_exposes_is_printed_at_the_end() {
    for nodes in ["aa", "ab"] {
        let finished = Job::on(nodes).attempt(|| {
            let world = allhands::init()?;
            world.bcast(&mut [0u8], world.rank())
        });
        let message =
            "call 1 on team world: rank 1 called bcast(1 bytes, root 1), rank 0 called bcast(1 bytes, root 0)";
        assert_eq!(finished.stderr.matches(message).count(), 2, "{finished}");
    }
}

#[test]
fn a_failure_of_one_team_spares_the_others_and_the_end() {
    for nodes in ["aaaa", "abab"] {
        let job = Job::on(nodes).set("ALLHANDS_STRICT", " Yes ").set("ALLHANDS_REPORT", "1");
        let finished = job.run(|| {
            let world = allhands::init()?;
            let half = world.split(Some(world.rank() as u64 / 2), 0)?.unwrap();
            let outcome = half.bcast(&mut [0], usize::from(world.rank() == 3));
            assert_eq!(outcome.err().map(|error| error.kind()), (world.rank() >= 2).then_some(ErrorKind::Mismatch));
            sum_ranks(&world, SMALL)
        });
        assert_mentions(&finished.stderr, &["allreduce"]);
    }
}

#[test]
fn a_panic_is_everyones_error() {
    let finished = Job::on("aab").option("--keep-going").attempt(|| {
        let world = allhands::init()?;
        world.barrier()?;
        assert_ne!(world.rank(), 1, "on purpose");
        let error = world.barrier().unwrap_err();
        println!("blamed: {:?} {:?}", error.kind(), error.peer());
        Ok(())
    });
    assert_eq!(lines(&finished, "blamed: "), ["Lost Some(1)"; 2], "{finished}");
}

#[test]
fn a_kill_at_a_random_moment_is_named_by_every_survivor() {
    let mut random = fastrand::Rng::with_seed(0);
    for nodes in ["aaaa", "aaaa", "aaaa", "abcd", "abcd", "abab"].into_iter().filter(|it| is_wanted(it)) {
        let (victim, seed) = (random.usize(..4), random.u64(..));
        let job = Job::on(nodes).option("--keep-going").set("VICTIM", &victim.to_string());
        let finished = job.set("SEED", &seed.to_string()).attempt(|| {
            let (world, random) = (allhands::init()?, &mut fastrand::Rng::with_seed(given("SEED")));
            let moment = Duration::from_micros(random.u64(..100_000));
            world.barrier()?;
            if world.rank() as u64 == given("VICTIM") {
                std::thread::spawn(move || {
                    sleep(moment);
                    println!("killed at: {}", milliseconds());
                    kill_process(getpid(), Signal::KILL)
                });
            }
            let error = (0..).find_map(|salt| {
                let mut call = Prepared::new(Arguments::random(random, 4, 5 * LARGE), world.rank(), 4, salt);
                // SAFETY: the buffers stay until the call has returned.
                let outcome = call.with(|call| unsafe { world.engine_team().run(call) });
                outcome.map(|()| assert!(call.is_right())).err()
            });
            let error = error.unwrap();
            println!("found at: {}\nblamed: {:?} {:?}\n{error}", milliseconds(), error.kind(), error.peer());
            Ok(())
        });
        assert_eq!(lines(&finished, "blamed: "), [&format!("Lost Some({victim})"); 3], "{finished}");
        let last = |tag| lines(&finished, tag).iter().map(|it| it.parse::<i64>().unwrap()).max().unwrap();
        println!("{nodes}: the last survivor knew after {} ms", last("found at: ") - last("killed at: "));
    }
}

/// The ranks do nothing but copy, so the kill comes in mid-copy. The victim is in turn a sender and a receiver.
#[test]
fn a_kill_in_mid_copy_gives_the_buffers_back_in_every_way() {
    const WORDS: usize = 1 << 19;
    let cases = Way::ALL.into_iter().flat_map(|(way, _)| [(way, "0", "0"), (way, "1", "0"), (way, "0", "1")]);
    for (way, victim, allocates) in cases.filter(|_| is_wanted("aaa")) {
        let job = Job::new(3).option("--keep-going").set("ALLHANDS_COPY", way).set("VICTIM", victim);
        let finished = job.set("ALLOCATES", allocates).attempt(|| {
            let world = allhands::init()?;
            let (mut own, mut allocated) = (vec![0u64; WORDS], world.allocate::<u64>(WORDS)?);
            let data = if given("ALLOCATES") == 1 { &mut allocated[..] } else { &mut own[..] };
            let error = (1..).find_map(|round| {
                if round == 3 && world.rank() as u64 == given("VICTIM") {
                    std::thread::spawn(|| (sleep(Duration::from_millis(5)), kill_process(getpid(), Signal::KILL)));
                }
                data.fill(if world.rank() == 0 { round } else { 0 });
                world.bcast(&mut *data, 0).map(|()| assert!(data.iter().all(|&word| word == round))).err()
            });
            data.fill(u64::MAX);
            sleep(Duration::from_millis(50));
            let (error, is_untouched) = (error.unwrap(), std::hint::black_box(data).iter().all(|&it| it == u64::MAX));
            println!("blamed: {:?} {:?}, untouched: {is_untouched}\n{error}", error.kind(), error.peer());
            Ok(())
        });
        assert_eq!(lines(&finished, "blamed: "), [&format!("Lost Some({victim}), untouched: true"); 2], "{finished}");
    }
}

#[test]
fn a_kill_during_start_up_leaves_nobody_waiting() {
    for (nodes, moment) in [("aaa", 0), ("aaa", 3), ("aaa", 12), ("abc", 5), ("abc", 40), ("aab", 150)] {
        let finished = Job::on(nodes).option("--keep-going").set("MOMENT", &moment.to_string()).attempt(|| {
            if given("PMI_RANK") == given("MOMENT") % 3 {
                std::thread::spawn(|| {
                    sleep(Duration::from_millis(given("MOMENT")));
                    kill_process(getpid(), Signal::KILL)
                });
            }
            let work = || allhands::init().and_then(|world| (0..).try_for_each(|_: u64| world.barrier()));
            println!("error: {}", work().unwrap_err());
            Ok(())
        });
        assert_eq!(lines(&finished, "error: ").len(), 2, "{finished}");
    }
}

#[test]
fn a_stopped_rank_is_reported_once_and_the_call_goes_on() {
    for nodes in ["aaaa", "abac"].into_iter().filter(|it| is_wanted(it)) {
        let finished = Job::on(nodes).set("ALLHANDS_STALL", "1s").run(|| {
            let world = allhands::init()?;
            let mut pids = [0; 4];
            world.allgather([getpid().as_raw_nonzero().get()], &mut pids)?;
            if world.rank() == 1 {
                println!(
                    "name: rank 1 (host {}, pid {})",
                    rustix::system::uname().nodename().to_string_lossy(),
                    pids[1]
                );
                // SAFETY: it has no preconditions. Unlike a signal to the process, it stops this thread at once.
                unsafe { libc::raise(libc::SIGSTOP) };
            } else if world.rank() == 3 {
                std::thread::spawn(move || {
                    sleep(Duration::from_millis(if std::env::var_os("RXE_GUEST").is_some() { 8000 } else { 3000 }));
                    kill_process(Pid::from_raw(pids[1]).unwrap(), Signal::CONT)
                });
            }
            sum_ranks(&world, 77)
        });
        let reports: Vec<&str> = finished.stderr.lines().filter(|line| line.contains("allreduce(77 x u64")).collect();
        assert!(
            matches!(reports[..], [it] if it.ends_with(&format!(": {}", lines(&finished, "name: ")[0]))),
            "{finished}"
        );
    }
}

#[test]
fn a_caller_that_only_tests_now_and_then_times_out_and_gets_its_buffers_back() {
    Job::on("aab").set("ALLHANDS_TIMEOUT", "1").run(|| {
        let world = allhands::init()?;
        if world.rank() == 1 {
            sleep(Duration::from_secs(3));
            assert_eq!(sum_ranks(&world, SMALL).and_then(|()| world.barrier()).unwrap_err().kind(), ErrorKind::Timeout);
            return Ok(());
        }
        let mut request = world.start(Call::allreduce(vec![7usize; SMALL], vec![0; SMALL], Op::Sum));
        while request.test() == Ok(false) {
            sleep(Duration::from_millis(20));
        }
        let (outcome, (input, _)) = request.finish();
        assert_eq!(outcome.map_err(|error| (error.kind(), error.peer())), Err((ErrorKind::Timeout, Some(1))));
        assert_eq!(input, [7; SMALL]);
        Ok(())
    });
}
