//! `allhands run`, with shell scripts as ranks.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process};

use crate::{Finished, allhands, finish};

/// A PMI-1 client: `ask` sends a request and leaves the answer in `$reply`.
const CLIENT: &str = r#"ask() { echo "cmd=$*" >&$PMI_FD; read -r reply <&$PMI_FD; }"#;

fn job(flags: &str, script: &str) -> Command {
    let mut command = allhands(&["run"]);
    command.args(flags.split(' ')).args(["bash", "-c", &format!("{CLIENT}\n{script}")]);
    command
}

fn sorted_lines(finished: &Finished) -> Vec<&str> {
    let mut lines: Vec<_> = finished.stdout.lines().collect();
    lines.sort_unstable();
    lines
}

/// Starts a job in its own process group, and reads the pids on the first line from each of its two ranks.
fn start_two(script: &str) -> (Child, Vec<Pid>) {
    let mut command = job("-n 2", script);
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut launcher = command.spawn().unwrap();
    let lines: Vec<_> = BufReader::new(launcher.stdout.as_mut().unwrap()).lines().take(2).map(Result::unwrap).collect();
    (launcher, pids(&lines.join(" ")))
}

fn pids(text: &str) -> Vec<Pid> {
    text.split_whitespace().map(|word| Pid::from_raw(word.parse().unwrap()).unwrap()).collect()
}

fn assert_all_end(processes: &[Pid]) {
    assert!(!processes.is_empty());
    let deadline = Instant::now() + Duration::from_secs(20);
    while let Some(alive) = processes.iter().find(|&&pid| test_kill_process(pid).is_ok()) {
        assert!(Instant::now() < deadline, "{alive:?} was left behind");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn ranks_get_their_place_and_the_flags() {
    let script =
        "echo $PMI_RANK/$PMI_SIZE $ALLHANDS_NODES $ALLHANDS_TRANSPORT $ALLHANDS_DEVICE $ALLHANDS_RANKS_PER_NODE";
    let finished =
        finish(job("-n 2 --nodes 2 --transport ofi:tcp --device lo", script).env("ALLHANDS_RANKS_PER_NODE", "2"));
    assert_eq!(sorted_lines(&finished), ["0/2 2 ofi:tcp lo", "1/2 2 ofi:tcp lo"]);
    assert_eq!((finished.status, &*finished.stderr), (Some(0), ""));
}

#[test]
fn arguments_after_the_program_are_its_own() {
    let finished = finish(&mut allhands(&["run", "-n", "1", "printf", "[%s]", "-n", "--help", "--", "a $b", ""]));
    assert_eq!(finished.stdout, "[-n][--help][--][a $b][]");
}

#[test]
fn ranks_exchange_values() {
    let script = r#"
        ask init pmi_version=1 pmi_subversion=1; [[ $reply == *rc=0 ]] || exit 10
        ask get_maxes; [[ $reply == *vallen_max=1024 ]] || exit 11
        ask get_appnum; [[ $reply == "cmd=appnum appnum=0" ]] || exit 12
        ask get_my_kvsname; store=${reply##* }
        ask put $store key=long value=$(printf %01025d 0); [[ $reply == *rc=-1* ]] || exit 13
        ask get $store key=long; [[ $reply == *rc=-1* ]] || exit 14
        sleep 0.$PMI_RANK
        ask put $store key=k$PMI_RANK value=v$PMI_RANK
        ask barrier_in; [[ $reply == cmd=barrier_out ]] || exit 15
        ask get $store key=k$(( (PMI_RANK + 1) % 3 )); echo $PMI_RANK ${reply##* }
        ask finalize; [[ $reply == cmd=finalize_ack ]]"#;
    let finished = finish(&mut job("-n 3", script));
    assert_eq!((finished.status, &*finished.stderr), (Some(0), ""));
    assert_eq!(sorted_lines(&finished), ["0 value=v1", "1 value=v2", "2 value=v0"]);
}

#[test]
fn a_rank_that_leaves_fails_the_barrier() {
    for (leaver, stayer) in [("0", "0.2"), ("0.2", "0")] {
        let script = format!("(( PMI_RANK == 1 )) && exec sleep {leaver}; sleep {stayer}; ask barrier_in; echo $reply");
        let finished = finish(&mut job("-n 3", &script));
        assert_eq!(sorted_lines(&finished), ["cmd=barrier_out rc=-1 msg=rank_1_left_during_start-up"; 2]);
        assert!(finished.stderr.starts_with("allhands: rank 1 left"), "{finished:?}");
    }
}

#[test]
fn an_abort_or_a_garbled_request_ends_the_job() {
    for (request, status, words) in [
        ("abort exitcode=9", 9, "rank 1 aborted"),
        ("abort exitcode=256", 1, "rank 1 aborted"),
        ("dance", 1, "rank 1 broke the PMI-1 protocol"),
    ] {
        let finished = finish(&mut job("-n 2", &format!("(( PMI_RANK )) && ask {request}; exec sleep 600")));
        assert!(finished.status == Some(status) && finished.stderr.contains(words), "{finished:?}");
    }
}

#[test]
fn lines_stay_whole() {
    let script =
        "for i in {1..20}; do printf $PMI_RANK; printf %070000d 0; echo $PMI_RANK; done; printf end; echo e >&2";
    let finished = finish(&mut job("-n 3", script));
    let line = |rank| vec![format!("{rank}{}{rank}", "0".repeat(70_000)); 20];
    assert!(sorted_lines(&finished) == [line(0), line(1), line(2), vec!["end".to_owned(); 3]].concat());
    assert_eq!(finished.stderr, "e\ne\ne\n");
}

#[test]
fn input_reaches_rank_zero_and_its_bytes_come_back_unchanged() {
    let mut command = job("-n 2", "(( PMI_RANK )) && exec tr -c x x; sleep 0.1; cat");
    let mut launcher = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    launcher.stdin.take().unwrap().write_all(b"\xff\0\r\nno end").unwrap();
    assert_eq!(launcher.wait_with_output().unwrap().stdout, b"\xff\0\r\nno end");
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let finished = finish(job("-n 2", "echo result").stdout(File::create("/dev/full").unwrap()));
    assert!(finished.status != Some(0) && finished.stderr.contains("output was lost"), "{finished:?}");

    let (mut launcher, _) = start_two("exec yes $$");
    drop(launcher.stdout.take());
    assert_eq!(launcher.wait().unwrap().code(), Some(128 + Signal::PIPE.as_raw()));
}

#[test]
fn the_first_failure_is_the_status_and_the_others_may_speak() {
    let script = "case $PMI_RANK in
        0) ask barrier_in; echo last words; exit 5;;
        1) sleep 0.2; kill -KILL $$;;
        2) trap '' TERM; exec sleep 600;;
    esac";
    let finished = finish(&mut job("-n 3", script));
    assert_eq!((finished.status, &*finished.stdout), (Some(137), "last words\n"));
    assert!(finished.stderr.starts_with("allhands: rank 1 ") && finished.stderr.contains("SIGKILL"), "{finished:?}");
}

#[test]
fn survivors_are_ended_unless_they_may_keep_going() {
    let script = "(( PMI_RANK )) && exit 3; sleep $NAP; echo saved";
    let ended = finish(job("-n 2", script).env("NAP", "600"));
    assert_eq!((ended.status, &*ended.stdout), (Some(3), ""));
    let spared = finish(job("-n 2 --keep-going", script).env("NAP", "3"));
    assert_eq!((spared.status, &*spared.stdout), (Some(3), "saved\n"));
}

#[test]
fn a_job_that_keeps_going_succeeds_if_its_survivors_do() {
    let script = "(( PMI_RANK % 2 == 0 )) && kill -KILL $$; sleep 0.5; exit $STATUS";
    let finished = finish(job("-n 4 --keep-going", script).env("STATUS", "0"));
    assert!(finished.stderr.contains("the job lost ranks 0, 2; the other 2 ended well"), "{}", finished.stderr);
    assert_eq!(finished.status, Some(0));
    for (options, status) in [("-n 4 --keep-going", "3"), ("-n 1 --keep-going", "0"), ("-n 4", "0")] {
        assert_eq!(finish(job(options, script).env("STATUS", status)).status, Some(137), "{options}");
    }
}

#[test]
fn signals_are_forwarded() {
    for signal in [Signal::TERM, Signal::USR1] {
        let (launcher, _) = start_two("trap 'echo caught; exit 0' TERM USR1; echo $$; while :; do sleep 0.05; done");
        kill_process(Pid::from_child(&launcher), signal).unwrap();
        let finished = Finished::from(launcher.wait_with_output().unwrap());
        assert_eq!((finished.status, &*finished.stdout), (Some(0), "caught\ncaught\n"));
    }
}

#[test]
fn a_stalled_reader_does_not_keep_a_job_from_ending() {
    let (mut launcher, ranks) = start_two("echo $$; ask barrier_in; exec yes $$");
    let _unread = launcher.stdout.take();
    std::thread::sleep(Duration::from_millis(200));
    kill_process(Pid::from_child(&launcher), Signal::TERM).unwrap();
    assert_eq!(launcher.wait().unwrap().code(), Some(143));
    assert_all_end(&ranks);
}

#[test]
fn nothing_outlives_a_job_that_succeeds() {
    let finished = finish(&mut job("-n 2", "trap '' TERM; setsid sleep 600 & echo $!"));
    assert_eq!(finished.status, Some(0));
    assert_all_end(&pids(&finished.stdout));
}

#[test]
fn nothing_outlives_a_killed_launcher() {
    for victim in ["guard", "group", "supervisor"] {
        let (mut launcher, processes) = start_two("setsid bash -c \"echo $PPID $$ \\$\\$; exec sleep 600\" & wait");
        match victim {
            "guard" => kill_process(Pid::from_child(&launcher), Signal::KILL),
            "group" => kill_process_group(Pid::from_child(&launcher), Signal::KILL),
            _ => kill_process(processes[0], Signal::KILL),
        }
        .unwrap();
        assert!(!launcher.wait().unwrap().success());
        // Reaping an orphaned supervisor is up to init, which in a container may never do it.
        assert_all_end(&[&processes[1..3], &processes[4..6]].concat());
    }
}

#[test]
fn ranks_are_bound_to_cores_of_their_own_unless_too_many() {
    let script = "grep Cpus_allowed_list /proc/self/status";
    let all = finish(Command::new("bash").args(["-c", script])).stdout;
    let processors = rustix::thread::sched_getaffinity(None).unwrap().count() as usize;
    assert_eq!(finish(&mut job("-n 2 --bind None", script)).stdout, all.repeat(2));
    assert_eq!(finish(&mut job(&format!("-n {}", processors + 1), script)).stdout, all.repeat(processors + 1));

    let forced = finish(&mut job(&format!("-n {processors} --bind core"), script));
    let mut cores = sorted_lines(&forced);
    cores.dedup();
    assert!(cores.len() > 1 || processors <= 2, "{forced:?}");
    assert_eq!(sorted_lines(&finish(&mut job(&format!("-n {}", cores.len()), script))), cores);
}

#[test]
fn mistakes_are_named() {
    for (arguments, words) in [
        ("-n 2 no-such-program", "\"no-such-program\""),
        ("-n 2 /dev/null", "may execute"),
        ("-n 2", "<PROGRAM>"),
        ("-n 0 true", "from 1 to 4096"),
        ("-n -1 true", "from 1 to 4096"),
        ("-n 99999999999999999999 true", "from 1 to 4096"),
        ("-n 2 --nodes 3 true", "--nodes 3 is more than -n 2"),
        ("-n 2 --transport vrebs true", "did you mean verbs"),
        ("-n 2 --device mlx5_0:x true", "mlx5_0:1"),
        ("-n 2 --bind socket true", "core, none"),
        ("-n 2 --node 2 true", "--nodes"),
    ] {
        let finished = finish(allhands(&["run"]).args(arguments.split(' ')));
        assert!(matches!(finished.status, Some(1 | 2)), "{finished:?}");
        assert!(finished.stderr.starts_with("allhands: ") && finished.stderr.contains(words), "{finished:?}");
    }
}
