//! `ALLHANDS_REPORT` and `ALLHANDS_TRACE`.

use crate::calls::{Arguments, SMALL};
use crate::processes::sum_ranks;
use crate::stage::{Stage, Step::*};
use crate::support::{Job, assert_mentions};
use allhands_coll::shape::Collective::*;
use allhands_engine::engine::Config;
use serde_json::Value;
use std::path::Path;
use std::time::Duration;

fn events(folder: &Path, rank: usize) -> Vec<Value> {
    serde_json::from_slice(&std::fs::read(folder.join(format!("rank-{rank}.json"))).unwrap()).unwrap()
}

#[test]
fn the_report_and_the_trace_show_the_calls_and_the_straggler() {
    const NAME: &str = "a \"quoted\"\\ name\n";
    for nodes in ["aaaaa", "aabbc"] {
        // The ranks run this too, and must leave no folder behind.
        let folder = std::env::var_os("ALLHANDS_TRACE").is_none().then(|| tempfile::tempdir().unwrap());
        let traces = folder.as_ref().map(|it| it.path().join("new folder")).unwrap_or_default();
        let job = Job::on(nodes).set("ALLHANDS_REPORT", "on").set("ALLHANDS_TRACE", traces.to_str().unwrap());
        let finished = job.run(|| {
            let world = allhands::init()?;
            world.set_name(NAME);
            for _ in 0..5 {
                std::thread::sleep(Duration::from_millis(if world.rank() == 3 { 150 } else { 0 }));
                sum_ranks(&world, 10)?;
            }
            world.bcast(&mut [0], 0)
        });
        let rows: Vec<Vec<&str>> = finished.stderr.lines().map(|line| line.split_whitespace().collect()).collect();
        let count = |words: &[&str]| rows.iter().filter(|row| row.starts_with(words)).count();
        assert_eq!(
            [count(&["allhands:", "allreduce", "5"]), count(&["allhands:", "bcast", "1"])],
            [1, 1],
            "{finished}"
        );
        let most = finished.stderr.lines().find(|line| line.contains("others waited"));
        assert!(most.is_some_and(|line| line.contains("for rank 3,")), "{finished}");

        for rank in 0..5 {
            let events = events(&traces, rank);
            let named = |name: &'static str| events.iter().filter(move |event| event["name"] == name);
            assert!(named("thread_name").any(|event| event["args"]["name"] == format!("team {NAME}")));
            assert_eq!(named("allreduce").filter(|event| event["args"]["algorithm"].is_string()).count(), 5);
            let waited: f64 = named("wait").map(|event| event["dur"].as_f64().unwrap()).sum();
            assert!(rank == 3 || waited > 100e3, "rank {rank} waited {waited} us");
        }
    }
}

#[test]
fn the_report_and_the_trace_show_a_window() {
    for nodes in ["aa", "ab"] {
        let folder = std::env::var_os("ALLHANDS_TRACE").is_none().then(|| tempfile::tempdir().unwrap());
        let traces = folder.as_ref().map(|it| it.path().to_owned()).unwrap_or_default();
        let job = Job::on(nodes).set("ALLHANDS_REPORT", "on").set("ALLHANDS_TRACE", traces.to_str().unwrap());
        let finished = job.run(|| {
            let world = allhands::init()?;
            let (window, other) = (world.window::<u64>(2)?, 1 - world.rank());
            for _ in 0..3 {
                std::thread::sleep(Duration::from_millis(100 * world.rank() as u64));
                window.put_signal(other, 0, &[1, 2])?;
                window.wait_any_signal()?;
            }
            assert!(window.put(other, 2, &[3]).is_err());
            window.get(other, 0, &mut [0])?;
            window.fetch_add(other, 1, 1)?;
            window.flush(other)?;
            window.free()
        });
        let rows: Vec<Vec<&str>> = finished.stderr.lines().map(|line| line.split_whitespace().collect()).collect();
        let events = events(&traces, 0);
        for (name, calls) in [("put", 3), ("wait_signal", 3), ("get", 1), ("atomic", 1), ("flush", 1)] {
            assert!(rows.iter().any(|row| row.starts_with(&["allhands:", name, &calls.to_string()])), "{finished}");
            assert_eq!(events.iter().filter(|event| event["name"] == name).count(), calls, "{name}");
        }
        assert!(events.iter().any(|it| it["name"] == "put" && it["args"]["rank"] == 1 && it["args"]["bytes"] == 16));
        assert!(events.iter().any(|event| event["name"] == "wait" && event["args"]["for ranks"][0] == 1));
        assert_mentions(&finished.stderr, &["for rank 1,"]);
    }
}

#[test]
fn a_trace_is_bounded_and_whole_after_a_failure() {
    let folder = tempfile::tempdir().unwrap();
    let config = Config { trace: Some(folder.path().into()), trace_bytes: 20_000, ..Config::default() };
    let barrier = Call(Arguments::new(Barrier, 0));
    Stage::new(0, "ab", &config).script(|_| vec![barrier; 500]).play(u64::MAX);
    assert!(std::fs::metadata(folder.path().join("rank-0.json")).unwrap().len() < 21_000);
    assert_eq!(events(folder.path(), 0).last().unwrap()["name"], "the trace is full");

    let mut stage = Stage::new(0, "aa", &config).script(|rank| vec![Call(Arguments::new(Allreduce, SMALL + rank))]);
    stage.play(250);
    assert_eq!(events(folder.path(), 1).last().unwrap()["args"]["error"], stage.error(1).to_string());
}

#[test]
fn a_folder_that_cannot_be_made_is_refused() {
    let job = Job::new(2).set("ALLHANDS_TRACE", "/dev/null/traces");
    job.run(|| {
        assert_mentions(allhands::init().err().unwrap(), &["ALLHANDS_TRACE", "/dev/null/traces", "name a folder"]);
        Ok(())
    });
}
