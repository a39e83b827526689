//! Real processes under PMI-1.

use crate::launcher::{DONE, as_child, assert_done, command, launch};
use crate::{assert_mentions, greet, wait_until, word};
use allhands_transport::bootstrap::pmi::{Line, MAX_LINE_BYTES};
use allhands_transport::job::{Bootstrap, Job};
use allhands_transport::network::{Event, Posted};
use allhands_transport::node::Extent;
use allhands_transport::settings::Environment;
use allhands_transport::{Error, Result, WorldRank};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};
use std::sync::atomic::Ordering::{Acquire, Release};

fn join() -> Result<Job> {
    crate::join(Bootstrap::Launcher, Environment::from_process(), &[])
}

fn limit(resource: Resource, limit: u64) {
    setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) }).unwrap();
}

#[test]
fn one_node_starts_without_a_network_library_or_reading_every_card() {
    as_child(|rank| {
        let job = join().unwrap();
        assert_eq!((job.rank.0, job.size, job.node.size(), job.launcher.kind()), (rank, 7, 7, "pmi"));
        greet(&job);
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(
            job.network.is_none()
                && !["libfabric", "libibverbs", "libpmix", "/dev/shm"].iter().any(|name| maps.contains(name))
        );
        assert_eq!(job.launcher.identity(WorldRank(2)).unwrap().pid, job.node.pid(2));
        assert_mentions(join().err().unwrap(), &["only once"]);
        job.launcher.finish().unwrap();
        job.launcher.finish().unwrap();
    });
    let ranks = launch("processes::one_node_starts_without_a_network_library_or_reading_every_card", 7, &[]);
    assert_done(&ranks);
    for rank in &ranks[1..] {
        let values_read = rank.requests.iter().filter(|line| line.starts_with("cmd=get ") && line.ends_with("-0"));
        assert_eq!(values_read.count(), 4, "two verdicts, the leader's card and one identity");
        assert_eq!(rank.requests.iter().filter(|line| *line == "cmd=finalize").count(), 1);
    }
}

#[test]
fn nodes_find_each_other_and_the_notice_is_printed_once() {
    as_child(|rank| {
        let mut job = join().unwrap();
        greet(&job);
        assert_eq!(job.node.ranks(), [[0, 3], [1, 2], [1, 2], [0, 3]][rank as usize].map(WorldRank));
        let (network, peer) = (job.network.as_mut().unwrap(), WorldRank(rank ^ 1));
        let (mut events, mut is_sent) = (Vec::new(), false);
        wait_until("messages cross", || {
            is_sent = is_sent || network.send_control(peer, &[rank as u8]).unwrap() == Posted::Yes;
            network.poll(&mut events).unwrap();
            is_sent && network.is_drained() && !events.is_empty()
        });
        assert_eq!(events[0], Event::Control { peer, bytes: [peer.0 as u8][..].into() });
    });
    let variables = [("ALLHANDS_NODES", "abba"), ("ALLHANDS_DEVICE", "lo")];
    let ranks = launch("processes::nodes_find_each_other_and_the_notice_is_printed_once", 4, &variables);
    assert_done(&ranks);
    assert_eq!(ranks.iter().map(|rank| rank.stderr.matches("using TCP").count()).collect::<Vec<_>>(), [1, 0, 0, 0]);
}

#[test]
fn a_peer_is_read_while_stopped_and_lost_once_killed() {
    as_child(|rank| {
        let Job { node, .. } = join().unwrap();
        if rank == 1 {
            let extent = node.allocate(5000).unwrap();
            // SAFETY: the mapping is 5000 bytes long.
            unsafe { node.map(1, extent).unwrap().start().add(4999).write(9) };
            word(&node, 1).store(&raw const extent as u64, Release);
            // SAFETY: the child makes only calls that are safe after a fork. It holds every descriptor of this rank
            // until it is killed, and must not make the rank look alive.
            unsafe {
                match libc::fork() {
                    0 => libc::_exit(libc::sleep(60) as i32),
                    child => word(&node, 0).store(child as u64, Release),
                }
            }
            wait_until("this rank is killed", || false);
        }
        wait_until("the peer is ready", || word(&node, 0).load(Acquire) != 0);
        let signal = |pid: u64, signal| kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
        let pid = u64::from(node.pid(1));
        signal(pid, Signal::STOP);
        wait_until("it stops", || std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T "));
        assert!(node.is_alive(1));
        let mut extent = Extent { offset: node.segment_bytes() as u64, bytes: 0 };
        // SAFETY: `extent` is 16 bytes of plain data.
        let mut pull =
            || unsafe { node.pull(1, word(&node, 1).load(Acquire), (&raw mut extent).cast(), 16) }.map(|()| extent);
        // Whether the system allows it varies, but the node must know.
        assert_eq!(pull().ok().map(|extent| extent.bytes), node.can_pull().then_some(5000));
        signal(pid, Signal::KILL);
        wait_until("it is seen dead", || !node.is_alive(1));
        signal(word(&node, 0).load(Acquire), Signal::KILL);
        assert!(matches!(pull(), Err(Error::Lost { peer: WorldRank(1), .. })));
        // SAFETY: the mapping is 5000 bytes long.
        assert_eq!(unsafe { node.map(1, Extent { bytes: 5000, ..extent }).unwrap().start().add(4999).read() }, 9);
    });
    assert_done(&launch("processes::a_peer_is_read_while_stopped_and_lost_once_killed", 2, &[])[..1]);
}

#[test]
fn a_tight_limit_on_one_rank_is_everyones_error() {
    as_child(|rank| {
        let case = std::env::var("CASE").unwrap();
        let (odd, mend) = case.split_once(' ').unwrap();
        match mend {
            _ if rank.to_string() != odd => {}
            "ulimit -n" => limit(Resource::Nofile, 10),
            "ulimit -f" => limit(Resource::Fsize, 1 << 20),
            _ => limit(Resource::As, 3 << 30),
        }
        assert_mentions(join().err().unwrap(), &[&format!("on world rank {odd}:"), mend]);
    });
    for case in ["0 ulimit -n", "3 ulimit -n", "2 ulimit -f", "1 ulimit -v"] {
        assert_done(&launch("processes::a_tight_limit_on_one_rank_is_everyones_error", 6, &[("CASE", case)]));
    }
}

#[test]
fn a_death_at_any_moment_of_start_up_leaves_nobody_waiting() {
    as_child(|rank| {
        let moment: u64 = std::env::var("MOMENT").unwrap().parse().unwrap();
        if u64::from(rank) == moment % 3 {
            std::thread::spawn(move || {
                std::thread::sleep(std::time::Duration::from_millis(moment));
                kill_process(rustix::process::getpid(), Signal::KILL)
            });
            let _job = join();
            wait_until("this rank is killed", || false);
        }
        match join() {
            Ok(job) => wait_until("the death is seen", || !job.node.is_alive(moment as usize % 3)),
            Err(error) => assert!(matches!(error, Error::Launcher(_) | Error::Lost { .. }), "{error}"),
        }
    });
    for moment in (0..40).step_by(2) {
        let test = "processes::a_death_at_any_moment_of_start_up_leaves_nobody_waiting";
        let mut ranks = launch(test, 3, &[("MOMENT", &moment.to_string())]);
        ranks.remove(moment % 3);
        assert_done(&ranks);
    }
}

#[test]
fn a_node_may_have_more_descriptors_than_fit_in_one_message() {
    as_child(|_| greet(&join().unwrap()));
    assert_done(&launch("processes::a_node_may_have_more_descriptors_than_fit_in_one_message", 70, &[]));
}

#[test]
fn signals_do_not_disturb_start_up() {
    extern "C" fn ignore(_: i32) {}
    as_child(|_| {
        // SAFETY: the handler does nothing, and the signalled thread outlives the process's other threads.
        unsafe {
            let action = libc::sigaction { sa_sigaction: ignore as *const () as usize, ..std::mem::zeroed() };
            assert_eq!(libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut()), 0);
            let thread = libc::pthread_self();
            std::thread::spawn(move || {
                while libc::pthread_kill(thread, libc::SIGUSR1) == 0 {
                    std::thread::sleep(std::time::Duration::from_micros(200));
                }
            });
        }
        let job = join().unwrap();
        greet(&job);
        job.node.allocate(16 << 20).unwrap();
    });
    assert_done(&launch("processes::signals_do_not_disturb_start_up", 4, &[]));
}

#[test]
fn abort_tells_the_launcher() {
    as_child(|_| {
        join().unwrap().launcher.abort(7);
        std::process::exit(7)
    });
    let rank = launch("processes::abort_tells_the_launcher", 1, &[]).remove(0);
    assert_eq!((rank.status.code(), rank.requests.last().unwrap().as_str()), (Some(7), "cmd=abort exitcode=7"));
}

#[test]
fn without_a_launcher_a_process_is_alone_unless_it_has_siblings() {
    as_child(|_| match join() {
        Ok(job) => eprintln!("alone: {} of {}", job.rank, job.size),
        Err(error) => eprintln!("{error}"),
    });
    for (variables, expected) in [
        (&[][..], "alone: 0 of 1"),
        (&[("ALLHANDS_LOG", " INFO\n")], "joined"),
        (&[("ALLHANDS_TRANSPORT", "vebrs")], "vebrs"),
        (&[("SLURM_NTASKS", "4")], "--mpi="),
        (&[("SLURM_NTASKS", "4"), ("SLURM_STEP_NUM_TASKS", "1")], "alone: 0 of 1"),
        (&[("OMPI_COMM_WORLD_SIZE", "2")], "neither PMI nor PMIx"),
        (&[("RANK", "0"), ("WORLD_SIZE", "2")], "allhands.torch"),
        (&[("RANK", "0"), ("WORLD_SIZE", "1")], "alone: 0 of 1"),
        (&[("WORLD_SIZE", "2"), ("ALLHANDS_RANKS", "1")], "alone: 0 of 1"),
        (&[("PALS_RANKID", "0")], "--pmi=pmix"),
        (&[("ALPS_APP_PE", "1")], "ALLHANDS_RENDEZVOUS"),
        (&[("ALLHANDS_RANK", "0"), ("ALLHANDS_RANKS", "2")], "rank 0's address is not"),
        (&[("PMI_FD", "900"), ("PMI_RANK", "0"), ("PMI_SIZE", "2")], "PMI_FD=900"),
        (&[("PMI_FD", "0"), ("PMI_RANK", "2"), ("PMI_SIZE", "2")], "PMI_RANK"),
    ] {
        let mut child = command("processes::without_a_launcher_a_process_is_alone_unless_it_has_siblings", "");
        let output = child.envs(variables.iter().copied()).output().unwrap();
        assert_mentions(String::from_utf8_lossy(&output.stderr), &[expected]);
        assert_eq!(output.status.code(), Some(DONE));
    }
}

/// Slurm's pmi2 does either to the second library in a task.
#[test]
fn a_launcher_that_ignores_a_session_or_hangs_up_is_explained() {
    as_child(|_| assert_mentions(join().err().unwrap(), &["only one library", "init_with"]));
    for hangs_up in [true, false] {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
        let _open = (!hangs_up).then_some(ours);
        let mut child = command("processes::a_launcher_that_ignores_a_session_or_hangs_up_is_explained", "");
        child.envs([("PMI_FD", "0"), ("PMI_RANK", "0"), ("PMI_SIZE", "2")]).stdin(std::os::fd::OwnedFd::from(theirs));
        let output = child.output().unwrap();
        assert_eq!(output.status.code(), Some(DONE), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn lines_are_read_by_name() {
    let line = Line::parse(b" rc=-1  cmd=get_result msg=no such key value=a=b\r\n").unwrap();
    assert_eq!((line.command(), line.get("rc"), line.get("value")), ("get_result", Some("-1"), Some("a=b")));
    assert_eq!(line.get("key"), None);
    let long = format!("cmd=put value={}", "0".repeat(MAX_LINE_BYTES));
    for (bytes, reason) in [(&b"\n"[..], "no command"), (b"cmd=\xff", "not text"), (long.as_bytes(), "too long")] {
        assert_mentions(Line::parse(bytes).unwrap_err(), &[reason]);
    }
}
