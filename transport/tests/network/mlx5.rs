//! What mlx5 does and soft-RoCE forgives, on the stand-in for libibverbs.

use crate::harness::{Job, control, noise, put};
use crate::stand_in::{self, StandIn};
use allhands_transport::WorldRank;
use allhands_transport::network::{Access, Completion, Event, Token};
use rustix::process::{Resource, getrlimit};
use std::time::{Duration, Instant};

pub(crate) fn on_mlx5(settings: &[(&str, &str)], body: impl FnOnce()) -> Option<StandIn> {
    stand_in::on(&["verbs"], settings, body)
}

#[test]
fn verbs_keeps_the_networks_promises() {
    StandIn::new(&["verbs"], &[("TEST_NETWORKS", "verbs")]).run_tests(&["conformance::"]);
}

#[test]
fn a_move_to_rtr_that_times_out_is_repeated() {
    let body = || {
        let mut job = Job::open("verbs", 2, |_| {});
        job.send(0, 1, b"hello");
        job.expect(1, control(0, b"hello"));
        job.expect_nothing_more();
    };
    let Some(network) = on_mlx5(&[("STAND_IN_RTR_TIMEOUTS", "4")], body) else { return };
    assert_eq!(network.counts("closed", "timed_out_moves"), [4, 4]);
}

#[test]
fn a_move_to_rtr_that_never_works_ends_after_the_link_timeout() {
    on_mlx5(&[("STAND_IN_RTR_TIMEOUTS", "1000000")], || {
        let (link_timeout, start) = (Duration::from_millis(300), Instant::now());
        let mut job = Job::open("verbs", 2, |options| options.link_timeout = link_timeout);
        job.probe_until_lost(0, 1);
        assert!(start.elapsed() >= link_timeout);
        assert!(format!("{:?}", job.events).contains("cannot connect to it"), "{:?}", job.events);
    });
}

/// Sends a message into an outage of at most `outage`, and says whether the peer was then lost.
fn is_lost_in(outage: Duration, link_timeout: Duration) -> bool {
    let mut job = Job::open("verbs", 2, |options| options.link_timeout = link_timeout);
    job.send(0, 1, b"before");
    job.expect(1, control(0, b"before"));
    std::fs::write(stand_in::file("outage"), "").unwrap();
    let start = Instant::now();
    job.send(0, 1, b"during");
    job.until(|job| {
        std::thread::sleep(Duration::from_millis(1));
        job.losses(0, 1) > 0 || start.elapsed() > outage
    });
    std::fs::remove_file(stand_in::file("outage")).unwrap();
    if job.losses(0, 1) > 0 {
        assert!(start.elapsed() >= link_timeout && job.network(0).is_cut_off(WorldRank(1)));
        return true;
    }
    job.expect(1, control(0, b"during"));
    false
}

#[test]
fn a_connection_rides_out_an_outage_for_the_link_timeout() {
    on_mlx5(&[], || {
        assert!(!is_lost_in(Duration::from_millis(2500), Duration::from_secs(20)));
        assert!(is_lost_in(Duration::from_secs(30), Duration::from_millis(200)));
    });
}

#[test]
fn a_peer_that_has_ended_does_not_count_as_cut_off() {
    on_mlx5(&[("STAND_IN_DEVICES", "2")], || {
        let mut job = Job::open("verbs", 3, |_| {});
        job.send(0, 1, b"hello");
        job.expect(1, control(0, b"hello"));
        for peer in [1, 2] {
            job.exit(peer);
            job.probe_until_lost(0, peer);
            assert!(!job.network(0).is_cut_off(WorldRank(peer)));
        }
    });
}

#[test]
fn delivered_puts_are_in_memory_and_share_their_reads() {
    const PUTS: usize = 40;
    let body = || {
        let mut job = Job::open("verbs", 2, |_| {});
        let (source, target) =
            (job.memory(0, PUTS * 512, Access::Local), job.memory(1, PUTS * 512, Access::RemoteWrite));
        source.write(0, &noise(1, PUTS * 512));
        for index in 0..PUTS {
            let completion = Completion::Delivered(Token(index as u64));
            job.put(0, put(1, source.local(index * 512, 512), target.remote(index * 512), None, completion));
        }
        for index in 0..PUTS {
            job.expect(0, Event::Done(Token(index as u64)));
            assert!(target.read(index * 512, 512) == source.read(index * 512, 512), "put {index}");
        }
    };
    let Some(network) = on_mlx5(&[], body) else { return };
    assert_eq!(network.counts("closed", "reads").iter().sum::<u64>(), 2);
}

#[test]
fn a_rank_that_does_not_poll_takes_as_many_signals_as_locked_memory_allows() {
    let receives = getrlimit(Resource::Memlock).current.map_or(4096, |bytes| (bytes >> 13).clamp(256, 4096));
    let body = || {
        let mut job = Job::open("verbs", 2, |_| {});
        let (source, target) = (job.memory(0, 8, Access::Local), job.memory(1, 8, Access::RemoteWrite));
        job.send(0, 1, b"hello");
        job.expect(1, control(0, b"hello"));
        // Receives go back to the NIC 16 at a time.
        for signal in 0..receives - 16 {
            job.put(0, put(1, source.local(0, 8), target.remote(0), Some(0), Completion::Sent(Token(signal))));
            job.poll(0);
            assert_eq!(job.events[0].pop(), Some(Event::Done(Token(signal))));
        }
    };
    let Some(network) = on_mlx5(&[], body) else { return };
    assert_eq!(network.counts("closed", "most_receives"), [receives; 2]);
}

#[test]
fn callers_regions_have_relaxed_ordering_and_the_word_that_is_read_back_has_not() {
    let body = || {
        let mut job = Job::open("verbs", 1, |_| {});
        _ = [Access::Local, Access::RemoteWrite, Access::RemoteAll].map(|access| job.memory(0, 64, access));
    };
    let Some(network) = on_mlx5(&[], body) else { return };
    assert_eq!(network.counts("closed", "relaxed_regions"), [3]);
}
