//! libfabric with real processes and links that fail.

use crate::harness::{Job, put};
use allhands_transport::WorldRank;
use allhands_transport::network::{Access, Completion, Directory, Event, Options, Token, ofi};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const LINK_TIMEOUT: Duration = Duration::from_secs(1);

/// Makes the test play the peer.
const PEER_VARIABLE: &str = "TEST_NETWORK_PEER";

fn open(rank: u32, directory: Directory) -> Job {
    let options = Options { link_timeout: LINK_TIMEOUT, ..Options::new(WorldRank(rank), 2, 1) };
    Job::new([ofi::open(Some("tcp"), &options, directory).unwrap().network])
}

struct Peer(Child);

impl Drop for Peer {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn a_stopped_process_lives_and_a_killed_one_is_lost() {
    if std::env::var_os(PEER_VARIABLE).is_some() {
        let mut job = open(1, Box::new(|_| unreachable!("the peer sends nothing")));
        println!("\naddress {}", job.network(0).address().iter().map(u8::to_string).collect::<Vec<_>>().join(" "));
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["a_stopped_process_lives", "--nocapture"]).env(PEER_VARIABLE, "1");
    let mut peer = Peer(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(peer.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let line = lines.find(|line| line.starts_with("address ")).unwrap();
    let address: Vec<u8> = line.split(' ').skip(1).map(|byte| byte.parse().unwrap()).collect();
    let mut job = open(0, Box::new(move |_| Ok(address.clone())));

    kill_process(Pid::from_child(&peer.0), Signal::STOP).unwrap();
    let start = Instant::now();
    job.until(|job| {
        job.network(0).probe(WorldRank(1)).unwrap();
        std::thread::sleep(Duration::from_millis(5));
        start.elapsed() > 3 * LINK_TIMEOUT
    });
    job.expect_nothing_more();

    drop(peer);
    job.probe_until_lost(0, 1);
}

#[test]
fn a_library_that_does_not_load_is_named_with_its_package() {
    if std::env::var_os(PEER_VARIABLE).is_some() {
        return println!("{}", ofi::providers().unwrap_err());
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("libfabric.so.1"), "").unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["a_library_that_does_not_load", "--nocapture"]).env(PEER_VARIABLE, "1");
    let output = String::from_utf8(command.env("LD_LIBRARY_PATH", folder.path()).output().unwrap().stdout).unwrap();
    assert!(output.contains("cannot load libfabric.so.1") && output.contains("package libfabric1"), "{output}");
}

#[test]
#[ignore = "needs the right to make a network namespace; ci/cluster/libfabric-link-cut runs it"]
fn a_cut_link_is_named_where_only_loopback_is_left() {
    // SAFETY: a network namespace of this thread's own changes nothing for the other threads.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.unwrap();
    assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
    let options = Options { one_host: false, ..Options::new(WorldRank(0), 2, 1) };
    let refusal = ofi::open(Some("tcp"), &options, Box::new(|_| unreachable!())).err().unwrap();
    assert!(refusal.to_string().contains("finds only loopback"), "{refusal}");
}

#[test]
#[ignore = "needs the right to make a network namespace; ci/cluster/libfabric-link-cut runs it"]
fn a_cut_link_is_found_and_its_transfers_come_back() {
    // SAFETY: a network namespace of this thread's own changes nothing for the other threads.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.unwrap();
    let set_link = |state| assert!(Command::new("ip").args(["link", "set", "lo", state]).status().unwrap().success());
    for already_watching in [false, true] {
        set_link("up");
        let mut job = Job::open("ofi:tcp", 2, |options| options.link_timeout = LINK_TIMEOUT);
        let (source, target) = (job.memory(0, 8, Access::Local), job.memory(1, 8, Access::RemoteWrite));
        let write = |token| put(1, source.local(0, 8), target.remote(0), None, Completion::Delivered(Token(token)));
        job.put(0, write(1));
        job.expect(0, Event::Done(Token(1)));
        if already_watching {
            job.network(0).probe(WorldRank(1)).unwrap();
            std::thread::sleep(Duration::from_millis(20));
            job.poll(0);
        }
        set_link("down");
        job.put(0, write(2));
        job.probe_until_lost(0, 1);
        assert!(matches!(&job.events[0][0], Event::Lost { reason, .. } if reason.contains("not answered")));
        job.network(0).sever(WorldRank(1));
        job.expect(0, Event::Abandoned(Token(2)));
    }
}
