//! What libfabric's providers for Slingshot, EFA and Omni-Path demand, on the stand-in that enforces it.

use crate::harness::{Job, control, noise, put};
use crate::host;
use crate::stand_in::{self, StandIn};
use allhands_transport::WorldRank;
use allhands_transport::network::*;
use std::time::Duration;

#[track_caller]
fn on(provider: &'static str, settings: &[(&str, &str)], body: impl FnOnce()) -> Option<StandIn> {
    stand_in::on(&["fabric"], &[&host::with(provider), settings].concat(), body)
}

/// A job on the stand-in's provider, with one NIC for each rank.
fn open_job(ranks: u32) -> Job {
    Job::open(&format!("ofi:{}", std::env::var("STAND_IN_PROVIDER").unwrap()), ranks, |options| options.rails = 1)
}

fn open_alone(choice: &str, adjust: impl FnOnce(&mut Options)) -> Opened {
    let mut options = Options::new(WorldRank(0), 2, 1);
    adjust(&mut options);
    open(&choice.parse().unwrap(), &options, Box::new(|_| unreachable!("nothing is sent"))).unwrap()
}

#[test]
fn every_provider_keeps_the_promises_of_a_network() {
    for provider in ["cxi", "efa", "opx", "psm2"] {
        let network = format!("ofi:{provider}");
        let settings = [&host::with(provider)[..], &[("TEST_NETWORKS", &network)]].concat();
        StandIn::new(&["fabric"], &settings).run_tests(&["conformance::"]);
    }
}

#[test]
fn opx_signals_with_the_write_only_where_that_arrives() {
    for (version, crossings) in [("200", 3), ("202", 3), ("203", 1)] {
        let Some(network) = on("opx", &[("STAND_IN_VERSION", version)], || {
            let mut job = open_job(2);
            let (source, target) = (job.memory(0, 4096, Access::Local), job.memory(1, 4096, Access::RemoteWrite));
            job.put(0, put(1, source.local(0, 4096), target.remote(0), Some(7), Completion::Sent(Token(0))));
            job.linger();
            assert_eq!(job.events[1], [Event::Signal(7)]);
        }) else {
            return;
        };
        assert_eq!(network.counts("closed", "crossings"), [crossings, 0], "{version}");
    }
}

#[test]
fn ranks_take_the_nearest_domains_in_turn() {
    for provider in ["cxi", "efa"] {
        let ran = on(provider, &[], || {
            let choice = format!("ofi:{}", std::env::var("STAND_IN_PROVIDER").unwrap());
            let taken = |distances: &[(&str, u32)], rails| -> Vec<String> {
                let of_rank = |host_index| {
                    let opened = open_alone(&choice, |options| {
                        options.device_distances = distances.iter().map(|&(name, far)| (name.into(), far)).collect();
                        (options.host_index, options.rails) = (host_index, rails);
                    });
                    let number = |nic: &Nic| nic.details.split("PCI 0000:c").nth(1).unwrap()[..1].to_owned();
                    opened.nics.iter().map(number).collect()
                };
                (0..5).map(of_rank).collect()
            };
            let cards = [("0000:c1:00.0", 3), ("0000:c2:00.0", 0), ("0000:c3:00.0", 2), ("0000:c4:00.0", 0)];
            assert_eq!(taken(&cards, 1), ["2", "4", "2", "4", "2"]);
            assert_eq!(taken(&cards, 4), ["24", "42", "24", "42", "24"]);
            assert_eq!(taken(&[], 1), ["1", "2", "3", "4", "1"]);
        });
        let Some(_) = ran else { return };
    }
}

#[test]
fn an_efa_device_is_named_as_the_kernel_names_it() {
    on("efa", &[], || {
        let opened = open_alone("ofi:efa", |options| options.device = Some(" RDMAP3s0".into()));
        assert_eq!(Vec::from_iter(opened.nics.iter().map(|nic| &nic.name)), ["rdmap3s0-rdm"]);
    });
}

#[test]
fn cxi_closes_its_regions_before_its_endpoint_and_its_transfers_before_both() {
    let network = on("cxi", &[], || {
        let mut job = open_job(2);
        let (source, target) = (job.memory(0, 4096, Access::Local), job.memory(1, 4096, Access::RemoteWrite));
        job.put(0, put(1, source.local(0, 4096), target.remote(0), Some(7), Completion::Sent(Token(0))));
        job.exit(0);
        job.expect(1, Event::Signal(7));
    });
    network.inspect(|network| assert_eq!(network.counts("closed", "dropped"), [0, 0]));
}

#[test]
fn cxi_keeps_no_closed_region_open() {
    on("cxi", &[], || {
        let mut job = open_job(2);
        let (source, target) = (job.memory(0, 8, Access::Local), job.memory(1, 8, Access::RemoteWrite));
        source.write(0, &[1; 8]);
        job.network(1).deregister(target.region.id);
        job.put(0, put(1, source.local(0, 8), target.remote(0), None, Completion::Delivered(Token(0))));
        job.linger();
        assert_eq!(target.read(0, 8), [0; 8]);
    });
}

#[test]
fn the_interface_is_1_18_where_the_library_has_it() {
    for (version, interface) in [("117", 109), ("118", 118), ("203", 118)] {
        let Some(network) = on("efa", &[("STAND_IN_VERSION", version)], || drop(open_job(1))) else { return };
        assert_eq!(network.counts("opened", "interface"), [interface]);
    }
}

#[test]
fn what_opx_calls_drained_needs_no_further_poll() {
    on("opx", &[], || {
        let mut job = open_job(2);
        job.send(0, 1, b"last words");
        while !job.network(0).is_drained() {
            job.poll(0);
        }
        job.poll(1);
        assert_eq!(job.events[1], [control(0, b"last words")]);
    });
}

#[test]
fn psm2_waits_for_a_peer_that_computes() {
    // Its five seconds pass in 50 ms.
    on("psm2", &[("STAND_IN_SPEEDUP", "100")], || {
        let mut job = open_job(2);
        let mut sender = job.take(0);
        let sending = std::thread::spawn(move || assert_eq!(sender.send_control(WorldRank(1), b"hi"), Ok(Posted::Yes)));
        std::thread::sleep(Duration::from_millis(500));
        job.expect(1, control(0, b"hi"));
        sending.join().unwrap();
    });
}

#[test]
fn auto_passes_over_a_verbs_port_for_the_native_provider() {
    for provider in ["cxi", "efa", "opx", "psm2"] {
        let ran = stand_in::on(&["fabric", "verbs"], &host::with(provider), || {
            let wanted = format!("ofi:{}", std::env::var("STAND_IN_PROVIDER").unwrap());
            assert_eq!(open_alone("verbs", |_| {}).network.name(), "verbs");
            let opened = open_alone("auto", |_| {});
            assert_eq!((opened.network.name(), &opened.notices[..]), (&wanted[..], &[][..]));
            assert_eq!(survey(&Options::new(WorldRank(0), 1, 1))[0].name, wanted);
        });
        let Some(_) = ran else { return };
    }
}

#[test]
fn auto_says_so_when_the_native_provider_is_missing() {
    let settings = [&host::with("opx")[..], &[("STAND_IN_PROVIDER", "efa")]].concat();
    stand_in::on(&["fabric", "verbs"], &settings, || {
        let opened = open_alone("auto", |_| {});
        assert_eq!(opened.network.name(), "verbs");
        assert!(opened.notices[0].contains("ofi:opx is made for this host's NICs"), "{:?}", opened.notices);
    });
}

#[test]
fn a_short_put_crosses_cxi_once() {
    let network = on("cxi", &[], || {
        let mut job = open_job(2);
        let bytes = job.network(0).limits().max_inline;
        let (source, target) = (job.memory(0, bytes, Access::Local), job.memory(1, bytes + 1, Access::RemoteWrite));
        source.write(0, &noise(0, bytes));
        job.put(0, put(1, source.local(0, bytes), target.remote(1), Some(7), Completion::Inline));
        job.expect(1, Event::Signal(7));
        assert_eq!(target.read(1, bytes), noise(0, bytes));
    });
    network.inspect(|network| assert_eq!(network.counts("closed", "crossings"), [1, 0]));
}

#[test]
fn a_carried_put_lands_only_where_a_write_could() {
    for (access, offset) in [(Access::RemoteWrite, 57), (Access::RemoteWrite, 1 << 40), (Access::Local, 0)] {
        let mut job = Job::open("ofi:tcp+send", 2, |_| {});
        let (source, target) = (job.memory(0, 8, Access::Local), job.memory(1, 64, access));
        source.write(0, &[1; 8]);
        job.put(0, put(1, source.local(0, 8), target.remote(offset), Some(7), Completion::Inline));
        job.until(|job| job.losses(1, 0) == 1);
        assert!(target.read(0, 64) == [0; 64] && !job.events[1].contains(&Event::Signal(7)));
    }
}

#[test]
fn a_nic_gives_a_source_back_and_a_dead_peer_a_target_at_no_cost_to_others() {
    on("cxi", &[], || {
        let mut job = Job::open("ofi:cxi", 3, |_| {});
        let loan = Loan { peer: WorldRank(1), owner: 1 };
        let (source, target) = (job.memory(0, 4096, Access::Local), job.memory(1, 4096, Access::RemoteWrite));
        job.put(0, put(1, source.local(0, 4096), target.remote(0), None, Completion::Sent(Token(0))));
        job.network(0).take_back(loan, false);
        source.write(0, &[1; 4096]);
        job.expect(0, Event::Done(Token(0)));
        job.expect_nothing_more();
        assert_eq!(target.read(0, 4096), [0; 4096]);

        job.exit(1);
        job.network(0).take_back(loan, true);
        job.send(0, 2, b"still here");
        job.expect(2, control(0, b"still here"));
        assert_eq!((job.losses(0, 1), job.losses(0, 2)), (1, 0));
    });
}
