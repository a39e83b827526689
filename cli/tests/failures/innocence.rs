//! No living rank is counted dead and no dead one alive, and an error names its true cause.

use crate::calls::SMALL;
use crate::processes::{given, lines, sum_ranks};
use crate::support::{ALLHANDS, Job, assert_mentions};
use allhands::ErrorKind;
use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::process::{Pid, Resource, Rlimit, Signal, getpid, getrlimit, kill_process, setrlimit};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

fn use_up_descriptors() -> Vec<File> {
    setrlimit(Resource::Nofile, Rlimit { current: Some(256), ..getrlimit(Resource::Nofile) }).unwrap();
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

/// `ci/cluster/failures-small-backlog` runs it where the kernel queues hardly any connection.
#[test]
fn a_rank_that_is_busy_or_stopped_stays_alive_however_often_it_is_asked() {
    let job = Job::on("abcdef").set("ALLHANDS_LINK_TIMEOUT", "1").set("ALLHANDS_ALGORITHM", "allreduce=flat");
    job.run(|| {
        let world = allhands::init()?;
        let mut pids = vec![0; world.size()];
        world.allgather([getpid().as_raw_pid()], &mut pids)?;
        sum_ranks(&world, SMALL)?;
        world.barrier()?;
        match world.rank() {
            0 => {
                let signal = |signal| kill_process(Pid::from_raw(pids[1]).unwrap(), signal).unwrap();
                // Rank 1 must have seen the others through the barrier.
                sleep(Duration::from_millis(300));
                signal(Signal::STOP);
                sleep(Duration::from_secs(5));
                signal(Signal::CONT);
            }
            1 => sleep(Duration::from_secs(1)),
            _ => {}
        }
        sum_ranks(&world, SMALL)
    });
}

#[test]
fn a_death_is_found_behind_a_forked_child_and_without_descriptors() {
    for (forks, starves) in [("1", "0"), ("0", "1")] {
        let job = Job::on("abc").option("--keep-going").set("ALLHANDS_TIMEOUT", "30");
        let finished = job.set("FORKS", forks).set("STARVES", starves).attempt(|| {
            let world = allhands::init()?;
            // Connects every pair.
            world.alltoall([0; 3], &mut [0; 3])?;
            // SAFETY: the child only sleeps. The launcher ends it with the job.
            if world.rank() == 1 && given("FORKS") == 1 && unsafe { libc::fork() } == 0 {
                // SAFETY: neither call has a precondition.
                unsafe { libc::_exit(libc::sleep(60) as i32) }
            }
            let _hoard = (given("STARVES") == 1).then(use_up_descriptors);
            world.barrier()?;
            if world.rank() == 1 {
                sleep(Duration::from_millis(200));
                kill_process(getpid(), Signal::KILL).unwrap();
            }
            let error = world.barrier().unwrap_err();
            println!("blamed: {:?} {:?}\n{error}", error.kind(), error.peer());
            Ok(())
        });
        assert_eq!(lines(&finished, "blamed: "), ["Lost Some(1)"; 2], "{finished}");
    }
}

#[test]
fn a_rank_that_cannot_connect_for_want_of_descriptors_blames_itself() {
    // As the first to send, as the first to receive, and as both.
    for (starved, root) in [("0", "0"), ("1", "0"), ("1", "3")] {
        let job = Job::on("abc").option("--keep-going").set("ALLHANDS_TIMEOUT", "30");
        let finished = job.set("STARVED", starved).set("ROOT", root).attempt(|| {
            let (world, root) = (allhands::init()?, given("ROOT") as usize);
            let is_starved = world.rank() as u64 == given("STARVED");
            let _hoard = is_starved.then(use_up_descriptors);
            sleep(Duration::from_millis(if is_starved { 0 } else { 200 }));
            let first = if root < world.size() { world.bcast(&mut [0], root) } else { Ok(()) };
            let error = first.and_then(|()| sum_ranks(&world, SMALL)).unwrap_err();
            if is_starved {
                assert_eq!((error.kind(), error.peer()), (ErrorKind::System, None), "{error}");
                assert_mentions(error, &["too many open files", "ulimit -n"]);
            } else {
                assert_eq!(error.peer(), Some(given("STARVED") as usize), "{error}");
            }
            println!("judged");
            Ok(())
        });
        assert_eq!(lines(&finished, "judged").len(), 3, "{finished}");
    }
}

#[test]
fn a_rank_that_ends_before_it_joins_is_named_in_plain_words() {
    for status in ["0", "3"] {
        let finished = Job::new(3).option("--keep-going").set("STATUS", status).attempt(|| {
            if given("PMI_RANK") == 1 {
                std::process::exit(given("STATUS") as i32);
            }
            let error = allhands::init().err().unwrap();
            println!("error: {:?} {error}", error.peer());
            Ok(())
        });
        let expected = "Some(1) world rank 1 is lost: it ended before it had joined the job";
        assert_eq!(lines(&finished, "error: "), [expected; 2], "{finished}");
    }
}

#[test]
fn a_closed_output_pipe_is_no_mismatch() {
    for program in [&["bench", "--csv"][..], &["check"]] {
        let mut command = Command::new(ALLHANDS);
        command.args(["run", "-n", "2", "--bind", "none", ALLHANDS]).args(program);
        let mut job = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(job.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let output = job.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(128 + Signal::PIPE.as_raw()), "{stderr}");
        assert!(stderr.contains("output was closed") && !stderr.contains(" called ") && !stderr.contains("finalized"));
    }
}

#[test]
fn a_pipe_in_place_of_a_file_is_refused_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("rank-0.json");
    mknodat(CWD, &pipe, FileType::Fifo, Mode::RWXU, 0).unwrap();
    for (variable, path) in
        [("ALLHANDS_TUNING", &*pipe), ("ALLHANDS_TOPOLOGY", &pipe), ("ALLHANDS_TRACE", folder.path())]
    {
        let job = Job::new(1).set(variable, path.to_str().unwrap());
        job.program(&[ALLHANDS, "check", "--quick"]).failed_with(&[variable, "no regular file"]);
    }
}
