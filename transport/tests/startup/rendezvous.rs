//! A start with no launcher, on threads.

use crate::{assert_mentions, greet, join, wait_until};
use allhands_transport::Result;
use allhands_transport::job::{Bootstrap, Job};
use allhands_transport::settings::Environment;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::thread::{JoinHandle, sleep, spawn};
use std::time::Duration;

const SECRET: &str = "correct horse battery staple";

/// A listener on a loopback address that no other test has, so that its port stays free when it is dropped.
fn listener() -> (TcpListener, String) {
    let listener = TcpListener::bind((Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), 1), 0)).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

fn start(address: &str, rank: u32, ranks: u32, more: &[(&str, &str)]) -> JoinHandle<Result<Job>> {
    let (rank, ranks) = (format!(" {rank}\r\n"), ranks.to_string());
    let own = [
        ("ALLHANDS_RENDEZVOUS", address),
        ("ALLHANDS_RANK", &rank),
        ("ALLHANDS_RANKS", &ranks),
        ("ALLHANDS_SECRET", SECRET),
    ];
    let environment = Environment::from_pairs(own.iter().chain(more).copied());
    spawn(move || join(Bootstrap::Launcher, environment, &[]))
}

fn assert_joined(ranks: impl IntoIterator<Item = JoinHandle<Result<Job>>>, order: &[u32]) {
    let jobs: Vec<_> = ranks.into_iter().map(|rank| rank.join().unwrap().unwrap()).collect();
    for (job, &rank) in jobs.iter().zip(order) {
        assert_eq!((job.rank.0, job.size, job.launcher.kind()), (rank, order.len() as u32, "rendezvous"));
    }
    std::thread::scope(|scope| jobs.into_iter().for_each(|job| drop(scope.spawn(move || greet(&job)))));
}

#[track_caller]
fn assert_refused(rank: JoinHandle<Result<Job>>, parts: &[&str]) {
    let error = rank.join().unwrap().err().expect("the rank has joined").to_string();
    assert!(!error.contains(SECRET), "{error}");
    assert_mentions(error, parts);
}

fn call(address: &str) -> TcpStream {
    let mut stream = None;
    wait_until("rank 0 listens", || {
        stream = TcpStream::connect(address).ok();
        stream.is_some()
    });
    stream.unwrap()
}

#[test]
fn ranks_start_in_any_order() {
    for order in [&[0][..], &[0, 1, 2], &[3, 1, 2, 0], &[1, 0, 2]] {
        let (_, address) = listener();
        let ranks = order.iter().map(|&rank| {
            sleep(Duration::from_millis(30));
            start(&address, rank, order.len() as u32, &[])
        });
        assert_joined(ranks.collect::<Vec<_>>(), order);
    }
}

#[test]
fn all_hear_who_is_missing_or_doubled_or_wrongly_set() {
    let soon = [("ALLHANDS_TIMEOUT", "2")];
    let cases = [
        (&[(0, 4), (2, 4)][..], &["rank 1 is missing; rank 3 is missing", "ALLHANDS_TIMEOUT"]),
        (&[(0, 3), (1, 3), (1, 3)], &["rank 1 is doubled", "rank 2 is missing"]),
        (&[(0, 2), (2, 3)], &["differ in ALLHANDS_RANKS", "rank 2 has 3"]),
        (&[(1, 2)], &["rank 0 is missing", "ALLHANDS_RENDEZVOUS"]),
    ];
    let jobs = cases.map(|(ranks, parts)| {
        let (_, address) = listener();
        (ranks.iter().map(|&(rank, ranks)| start(&address, rank, ranks, &soon)).collect::<Vec<_>>(), parts)
    });
    for (ranks, parts) in jobs {
        ranks.into_iter().for_each(|rank| assert_refused(rank, parts));
    }
    let (_, address) = listener();
    for rank in [start(&address, 0, 2, &[]), start(&address, 1, 2, &[("ALLHANDS_RAILS", "many")])] {
        assert_refused(rank, &["ALLHANDS_RAILS"]);
    }
}

#[test]
fn strangers_neither_join_nor_hold_the_job_up() {
    let (_, address) = listener();
    let host = start(&address, 0, 2, &[]);
    let mut strangers: Vec<_> = (0..200).map(|_| call(&address)).collect();
    for (stranger, bytes) in strangers.iter_mut().rev().zip([1, 55, 56, 5000]) {
        stranger.write_all(&vec![0; bytes]).unwrap();
    }
    assert_refused(start(&address, 1, 2, &[("ALLHANDS_SECRET", "a guess")]), &["another ALLHANDS_SECRET"]);
    assert_refused(start(&address, 0, 2, &[]), &["rank 0 is doubled"]);
    assert_joined([host, start(&address, 1, 2, &[])], &[0, 1]);
}

#[test]
fn what_a_rank_sends_neither_shows_the_secret_nor_serves_twice() {
    let ((relay, relayed), (_, address)) = (listener(), listener());
    let ranks = [start(&address, 0, 2, &[]), start(&relayed, 1, 2, &[])];
    let (guest, host) = (relay.accept().unwrap().0, call(&address));
    let copy = |mut from: TcpStream, mut to: TcpStream| {
        spawn(move || {
            let (mut seen, mut part) = (Vec::new(), [0; 4096]);
            while let Ok(bytes @ 1..) = from.read(&mut part) {
                seen.extend(&part[..bytes]);
                to.write_all(&part[..bytes]).unwrap();
            }
            _ = to.shutdown(Shutdown::Write);
            seen
        })
    };
    let copies = [copy(guest.try_clone().unwrap(), host.try_clone().unwrap()), copy(host, guest)];
    assert_joined(ranks, &[0, 1]);
    let [asked, answered] = copies.map(|copy| copy.join().unwrap());
    let shown = [&asked, &answered].map(|seen| String::from_utf8_lossy(seen).contains("horse"));
    assert!(asked.len() > 100 && shown == [false; 2]);

    let (_, address) = listener();
    let host = start(&address, 0, 2, &[("ALLHANDS_TIMEOUT", "2")]);
    let mut replay = call(&address);
    replay.write_all(&asked).unwrap();
    assert_refused(host, &["rank 1 is missing", "1 callers lacked ALLHANDS_SECRET"]);
}

#[test]
fn a_listener_without_the_secret_is_not_taken_for_rank_0() {
    for (greeting, cause) in [(b"allhands meet 1\n", "another ALLHANDS_SECRET"), (b"220 mail ready\r\n", "not rank 0")]
    {
        let (listener, address) = listener();
        let guest = start(&address, 1, 2, &[]);
        let mut stream = listener.accept().unwrap().0;
        stream.write_all(&[greeting.as_slice(), &[0; 100]].concat()).unwrap();
        assert_refused(guest, &[cause]);
    }
}

#[test]
fn a_bad_or_absent_variable_is_named() {
    for (name, value) in [
        ("ALLHANDS_RENDEZVOUS", "node1"),
        ("ALLHANDS_RENDEZVOUS", "tcp://node1:80"),
        ("ALLHANDS_RANK", "2"),
        ("ALLHANDS_RANK", "-1"),
        ("ALLHANDS_RANKS", "0"),
        ("ALLHANDS_RANKS", "5000"),
    ] {
        assert_refused(start(&listener().1, 0, 2, &[(name, value)]), &[name, value]);
    }
    let variables = [("ALLHANDS_RENDEZVOUS", &*listener().1), ("ALLHANDS_RANK", "0"), ("ALLHANDS_RANKS", "2")];
    let error = join(Bootstrap::Launcher, Environment::from_pairs(variables), &[]).err().unwrap();
    assert_mentions(error, &["ALLHANDS_SECRET is not"]);
}
