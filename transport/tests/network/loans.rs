//! Taking memory back from TCP in the middle of a transfer, while other transfers go on.

use crate::harness::{Job, Memory, control, noise, put};
use allhands_transport::WorldRank;
use allhands_transport::network::*;
use std::time::Duration;

/// More than the kernel buffers, so that a transfer stops half way.
const BYTES: usize = 16 << 20;
const FAILING: u64 = 1;
const HEALTHY: u64 = 2;

fn loan(peer: u32, owner: u64) -> Loan {
    Loan { peer: WorldRank(peer), owner }
}

/// Starts a put between two loans of one owner, and returns its source and target.
fn start(job: &mut Job, (from, to): (u32, u32), owner: u64, bytes: usize, number: u32) -> (Memory, Memory) {
    let (source, target) = (job.memory(from, bytes, Access::Local), job.memory(to, bytes, Access::RemoteWrite));
    source.write(0, &noise(number as usize, bytes));
    let local = job.network(from).lend_source(loan(to, owner), source.local(0, bytes)).unwrap();
    let remote = job.network(to).lend_target(loan(from, owner), target.remote(0)).unwrap();
    job.put(from, put(to, local, remote, Some(number), Completion::Sent(Token(number.into()))));
    (source, target)
}

#[test]
fn taking_back_stops_one_loan_and_loses_and_repeats_nothing_else() {
    for (network, taker) in [("ofi:tcp", 0), ("ofi:tcp", 1), ("ofi:tcp+send", 0), ("ofi:tcp+send", 1)] {
        let mut job = Job::open(network, 3, |_| {});
        let pairs = [(0, 1), (1, 0), (0, 2), (2, 0), (1, 2), (2, 1)];
        // Connecting needs polls, which must not finish the transfers below.
        for (pair, owner) in pairs.map(|pair| (pair, HEALTHY)).into_iter().chain([((0, 1), FAILING)]) {
            start(&mut job, pair, owner, 1024, 99);
            job.expect(pair.1, Event::Signal(99));
            job.expect(pair.0, Event::Done(Token(99)));
            job.send(pair.0, pair.1, b"");
            job.expect(pair.1, control(pair.0, b""));
        }
        let (source, target) = start(&mut job, (0, 1), FAILING, BYTES, 50);
        job.poll(1);
        let healthy = Vec::from_iter((0..).zip(pairs).map(|(number, (from, to))| {
            job.send(from, to, b"on its way");
            start(&mut job, (from, to), HEALTHY, if number < 2 { BYTES } else { 4096 }, number).1
        }));
        assert!(target.read(0, 8) != [0; 8] && target.read(BYTES - 8, 8) == [0; 8], "the put is not half way");

        job.network(taker).take_back(loan(1 - taker, FAILING), taker == 1);
        [source, target][taker as usize].write(0, &vec![2; BYTES]);
        job.expect(0, Event::Abandoned(Token(50)));
        for ((number, (from, to)), target) in (0..).zip(pairs).zip(healthy) {
            job.expect(to, control(from, b"on its way"));
            job.expect(to, Event::Signal(number));
            job.expect(from, Event::Done(Token(number.into())));
            let bytes = if number < 2 { BYTES } else { 4096 };
            assert!(target.read(0, bytes) == noise(number as usize, bytes));
        }
        job.expect_nothing_more();
        match taker {
            0 => assert!(target.read(BYTES - 8, 8) == [0; 8]),
            _ => assert!(target.read(0, BYTES) == vec![2; BYTES]),
        }
        assert!((0..3).all(|rank| job.network(rank).is_drained()));
    }
}

#[test]
fn a_put_that_starts_after_its_target_was_taken_back_is_abandoned() {
    let mut job = Job::open("ofi:tcp", 2, |_| {});
    let (source, target) = (job.memory(0, 4096, Access::Local), job.memory(1, 4096, Access::RemoteWrite));
    source.write(0, &[1; 4096]);
    let remote = job.network(1).lend_target(loan(0, FAILING), target.remote(0)).unwrap();
    job.network(1).take_back(loan(0, FAILING), true);
    job.put(0, put(1, source.local(0, 4096), remote, Some(1), Completion::Sent(Token(1))));
    job.expect(0, Event::Abandoned(Token(1)));
    start(&mut job, (0, 1), HEALTHY, 4096, 2);
    job.expect(1, Event::Signal(2));
    job.expect(0, Event::Done(Token(2)));
    job.expect_nothing_more();
    assert_eq!(target.read(0, 4096), [0; 4096]);
}

#[test]
fn loans_are_bounded_and_an_ended_one_makes_room() {
    let mut job = Job::open("ofi:tcp", 3, |_| {});
    let mut lend = |peer, owner| job.network(0).lend_target(loan(peer, owner), Remote::default());
    let first = lend(1, 0);
    let refused = (1..=256).find(|&owner| lend(1, owner).is_none()).unwrap();
    assert_eq!((lend(1, 0), lend(2, 0)), (first, None));

    job.network(0).end_loans(0);
    job.network(0).end_loans(1);
    assert_eq!(job.network(0).lend_target(loan(1, refused), Remote::default()), first);
    assert!(job.network(0).lend_target(loan(2, refused), Remote::default()).is_some());
}

#[test]
fn a_lost_peer_returns_its_loans_and_spares_the_others() {
    let mut job = Job::open("ofi:tcp", 3, |_| {});
    start(&mut job, (0, 1), FAILING, BYTES, 1);
    job.exit(1);
    job.probe_until_lost(0, 1);
    job.expect(0, Event::Abandoned(Token(1)));
    job.network(0).take_back(loan(1, FAILING), false);
    start(&mut job, (0, 2), FAILING, 4096, 2);
    job.expect(2, Event::Signal(2));
    assert_eq!(job.losses(0, 2), 0);
}

/// Taking it for dead would let both sides of a broken connection go on, each without the other.
#[test]
fn a_living_peer_to_which_a_transfer_fails_is_cut_off_and_not_dead() {
    let mut job = Job::open("ofi:tcp", 3, |options| options.link_timeout = Duration::from_millis(300));
    let _memory = start(&mut job, (0, 1), FAILING, 1024, 1);
    job.expect(1, Event::Signal(1));
    (10..).take_while(|&owner| job.network(1).lend_target(loan(2, owner), Remote::default()).is_some()).count();
    let _memory = start(&mut job, (0, 1), FAILING, BYTES, 2);
    // The next loan takes the place of the one that has ended, and nobody is told.
    job.network(1).end_loans(FAILING);
    job.network(1).lend_target(loan(2, HEALTHY), Remote::default()).unwrap();
    job.probe_until_lost(0, 1);
    assert!(job.network(0).is_cut_off(WorldRank(1)));

    job.send(0, 2, b"");
    job.expect(2, control(0, b""));
    job.exit(2);
    job.probe_until_lost(0, 2);
    assert!(!job.network(0).is_cut_off(WorldRank(2)));
}
