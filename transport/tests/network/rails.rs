//! Ranks with several NICs.

use crate::harness::{Job, control, noise, put};
use crate::host;
use crate::mlx5::on_mlx5;
use crate::stand_in::{self, StandIn};
use allhands_transport::network::*;
use allhands_transport::{Error, WorldRank};

const FOUR: (&str, &str) = ("STAND_IN_DEVICES", "4");
const APART: (&str, &str) = ("STAND_IN_SEPARATE_RAILS", "1");
const PIECE: usize = 64 << 10;
const PIECES: usize = 16;

/// Puts a rank near these devices, and far from the others.
fn place(options: &mut Options, near: &[usize]) {
    options.device_distances =
        (0..8).map(|device| (format!("mlx5_{device}"), !near.contains(&device) as u32)).collect();
}

/// Rank 0 puts pieces to rank 1 and gets them back, many times, so that connecting is a small part.
fn transfer(job: &mut Job) {
    let bytes = PIECES * PIECE;
    let [source, echo] = [0; 2].map(|rank| job.memory(rank, bytes, Access::Local));
    let target = job.memory(1, bytes, Access::RemoteAll);
    for round in 0..8 {
        source.write(0, &noise(round, bytes));
        for piece in 0..PIECES {
            let (offset, token) = (piece * PIECE, Token(piece as u64));
            job.put(0, put(1, source.local(offset, PIECE), target.remote(offset), Some(7), Completion::Sent(token)));
            job.expect(1, Event::Signal(7));
            job.expect(0, Event::Done(token));
        }
        for offset in (0..bytes).step_by(PIECE) {
            // SAFETY: the memory lives as long as the job.
            job.post(0, |it| unsafe {
                it.get(WorldRank(1), target.remote(offset), echo.local(offset, PIECE), Token(0))
            });
            job.expect(0, Event::Done(Token(0)));
        }
        assert!(echo.read(0, bytes) == noise(round, bytes));
    }
    job.send(1, 0, b"thanks");
    job.expect(0, control(1, b"thanks"));
    job.expect_nothing_more();
}

/// Demands that these of the devices have sent about equal shares of the pieces, and the others none.
#[track_caller]
fn assert_senders(network: Option<StandIn>, expected: &[usize]) {
    let Some(network) = network else { return };
    let sent = |device| match format!("mlx5_{device} ") {
        name if network.log().contains(&name) => network.counts(&name, "bytes").iter().sum::<u64>() as usize / PIECE,
        _ => 0,
    };
    let (pieces, share) = (Vec::from_iter((0..8).map(sent)), 16 * PIECES / expected.len());
    for (device, &sent) in pieces.iter().enumerate() {
        assert!(if expected.contains(&device) { sent >= share * 3 / 4 } else { sent == 0 }, "{pieces:?}");
    }
}

#[test]
fn several_rails_keep_the_networks_promises() {
    for apart in ["0", "1"] {
        let settings = [("TEST_NETWORKS", "verbs"), ("STAND_IN_DEVICES", "2"), (APART.0, apart)];
        StandIn::new(&["verbs"], &settings).run_tests(&["conformance::"]);
    }
}

fn transfer_between(near: [&[usize]; 2]) {
    transfer(&mut Job::open("verbs", 2, |options| place(options, near[options.rank.0 as usize])));
}

#[test]
fn long_transfers_are_striped_over_the_near_rails_only() {
    assert_senders(on_mlx5(&[FOUR], || transfer_between([&[2, 3], &[0, 1]])), &[2, 3]);
}

#[test]
fn rails_that_do_not_meet_are_striped_like_to_like() {
    assert_senders(on_mlx5(&[FOUR, APART], || transfer_between([&[2, 3], &[2, 3]])), &[2, 3]);
}

#[test]
fn ranks_near_different_rails_that_do_not_meet_use_each_others() {
    assert_senders(on_mlx5(&[FOUR, APART], || transfer_between([&[1], &[3]])), &[1, 3]);
}

#[test]
fn of_eight_rails_that_do_not_meet_all_ranks_have_the_first() {
    assert_senders(on_mlx5(&[("STAND_IN_DEVICES", "8"), APART], || transfer_between([&[1, 2, 3], &[5, 6, 7]])), &[0]);
}

#[test]
fn a_rank_with_one_rail_talks_to_a_rank_with_several() {
    let one_for_the_first = |options: &mut Options| options.rails = [1, 4][options.rank.0 as usize];
    assert_senders(on_mlx5(&[FOUR, APART], || transfer(&mut Job::open("verbs", 2, one_for_the_first))), &[0]);
}

#[test]
fn the_users_list_of_devices_is_used() {
    let list = |options: &mut Options| {
        let [first, second] = if options.rank.0 == 0 { ["mlx5_1", "mlx5_2"] } else { ["mlx5_2", "mlx5_1"] };
        (options.device, options.further_devices) = (Some(first.into()), vec![(second.into(), Some(1))]);
    };
    assert_senders(on_mlx5(&[FOUR, APART], || transfer(&mut Job::open("verbs", 2, list))), &[1, 2]);
}

#[test]
fn a_device_that_only_one_rank_names_is_an_error_where_rails_do_not_meet() {
    on_mlx5(&[FOUR, APART], || {
        let mut job = Job::open("verbs", 2, |options| options.device = (options.rank.0 == 0).then(|| "mlx5_2".into()));
        let refusal = job.network(0).send_control(WorldRank(1), b"");
        assert!(matches!(&refusal, Err(Error::Setting(text)) if text.contains("ALLHANDS_DEVICE")), "{refusal:?}");
    });
}

#[test]
fn libfabrics_four_domains_are_striped_too() {
    let body = || transfer(&mut Job::open("ofi:cxi", 2, |_| {}));
    let Some(network) = stand_in::on(&["fabric"], &host::with("cxi"), body) else { return };
    let crossings = network.counts("closed", "crossings");
    assert_eq!(crossings.iter().filter(|&&crossings| crossings >= 4 * PIECES as u64).count(), 4, "{crossings:?}");
}

#[test]
fn short_messages_need_one_connection() {
    let body = || {
        let mut job = Job::open("verbs", 2, |_| {});
        let (source, target) = (job.memory(0, 4096, Access::Local), job.memory(1, 4096, Access::RemoteWrite));
        for _ in 0..20 {
            job.put(0, put(1, source.local(0, 4096), target.remote(0), Some(1), Completion::Sent(Token(0))));
            job.expect(1, Event::Signal(1));
        }
    };
    let Some(network) = on_mlx5(&[FOUR], body) else { return };
    assert_eq!(network.counts("closed", "connections").iter().sum::<u64>(), 2);
}
