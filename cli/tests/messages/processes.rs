//! Messages between real processes, on shared memory and on the network.

use crate::support::{Job, assert_mentions};
use crate::{LONG, PAIRS, words};
use allhands::{Any, Call, ErrorKind};
use std::time::Duration;

fn resident_bytes() -> usize {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * rustix::param::page_size()
}

/// The receiver is in the library all along, and so reads whatever comes.
#[test]
fn a_sender_that_outruns_its_receiver_waits() {
    for nodes in ["AAA", "ABA"] {
        Job::on(nodes).run(|| {
            let (world, mut block) = (allhands::init()?, words(0, 1000));
            match world.rank() {
                0 => (0..8000).try_for_each(|_| world.send(&block, 1, 0)),
                1 => {
                    world.probe(0, 0)?;
                    let before = resident_bytes();
                    world.exchange(&[0u8], 2, &mut [0], 2, 1)?;
                    assert!(resident_bytes() < before + (8 << 20));
                    (0..8000).try_for_each(|_| world.receive(&mut block, 0, 0).map(drop))
                }
                _ => {
                    world.receive(&mut [0u8], 1, 1)?;
                    std::thread::sleep(Duration::from_millis(700));
                    world.send(&[0u8], 1, 1)
                }
            }
        });
    }
}

#[test]
fn a_stall_names_the_peer_and_the_tag_and_a_timeout_gives_the_buffer_back() {
    for nodes in PAIRS {
        let finished = Job::on(nodes).set("ALLHANDS_STALL", "0.2").set("ALLHANDS_TIMEOUT", "0.5").run(|| {
            let (world, flag) = (
                allhands::init()?,
                std::env::temp_dir().join(format!("woken-{}", std::os::unix::process::parent_id())),
            );
            world.exchange(&[0u8], 1 - world.rank(), &mut [0], Any, 0)?;
            if world.rank() == 0 {
                let error = world.receive(&mut [0u8], 1, 41).unwrap_err();
                assert_eq!((error.kind(), error.peer()), (ErrorKind::Timeout, Some(1)));
                let mut block = words(1, LONG);
                assert_mentions(
                    world.send(&block, 1, 42).unwrap_err(),
                    &["send of 40000 x u64 to rank 1 with tag 42", "ALLHANDS_TIMEOUT"],
                );
                block.fill(0);
                std::fs::write(&flag, "").unwrap();
            } else {
                // It was posted in time to match the offer, so it gets what was sent.
                let request = world.start(Call::receive(vec![0; LONG], 0, 42));
                while std::fs::remove_file(&flag).is_err() {
                    std::thread::sleep(Duration::from_millis(10));
                }
                assert!(request.wait()?.1 == words(1, LONG));
            }
            world.barrier()
        });
        assert_mentions(
            &finished.stderr,
            &["receive from rank 1 with tag 41 on team world has waited 0.2 s for world rank 1 (host"],
        );
    }
}

#[test]
fn a_cycle_through_two_teams_is_found_where_a_rank_has_one_thread() {
    Job::on("AB").run(|| {
        let world = allhands::init()?;
        let teams = [world.duplicate()?, world.duplicate()?];
        let error = teams[world.rank()].receive(&mut [0u8], 1 - world.rank(), 0).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Deadlock, "{error}");
        world.barrier()
    });
}

#[test]
fn a_receive_that_stays_posted_neither_stalls_nor_times_out() {
    let finished = Job::new(2).set("ALLHANDS_STALL", "0.1").set("ALLHANDS_TIMEOUT", "0.2").run(|| {
        let (world, start) = (allhands::init()?, std::time::Instant::now());
        let mut request = world.start(Call::receive(vec![0u8], Any, 0));
        while start.elapsed() < Duration::from_millis(500) {
            assert!(!request.test()?);
        }
        assert!(request.cancel());
        Ok(())
    });
    assert!(!finished.stderr.contains("receive"), "{finished}");
}

#[test]
fn the_report_and_the_trace_show_messages() {
    let folder = tempfile::tempdir().unwrap();
    let job = Job::new(2).set("ALLHANDS_REPORT", "1").set("ALLHANDS_TRACE", folder.path().to_str().unwrap());
    let finished = job.run(|| {
        let world = allhands::init()?;
        [1, 1, LONG].into_iter().try_for_each(|count| {
            world.exchange(&words(0, count), 1 - world.rank(), &mut words(0, count), Any, 5).map(drop)
        })
    });
    let calls = |name: &str| {
        let row = finished.stderr.lines().find_map(|line| line.strip_prefix(&format!("allhands: {name} ")));
        row.and_then(|row| row.split_whitespace().next())
    };
    assert_eq!([calls("send"), calls("receive"), calls("bcast")], [Some("3"), Some("3"), None], "{finished}");
    let trace: Vec<serde_json::Value> =
        serde_json::from_slice(&std::fs::read(folder.path().join("rank-1.json")).unwrap()).unwrap();
    let is_long_receive = |event: &&serde_json::Value| event["name"] == "receive" && event["args"]["bytes"] == 8 * LONG;
    assert_eq!(trace.iter().find(is_long_receive).map(|event| &event["args"]["rank"]), Some(&0.into()));
}
