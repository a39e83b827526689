//! Settings, shared memory and start-up, on threads and on real processes.

mod containers;
mod launcher;
mod memory;
mod processes;
mod rendezvous;
mod settings;
mod threads;

use allhands_transport::Result;
use allhands_transport::job::{self, Bootstrap, Job, Settings};
use allhands_transport::node::Node;
use allhands_transport::settings::Environment;
use std::sync::atomic::{AtomicU64, Ordering};

const SEGMENT_BYTES: usize = 1 << 30;

/// Joins as the library does: a bad setting is carried into the job.
fn join(bootstrap: Bootstrap, mut environment: Environment, agreed: &[(&str, String)]) -> Result<Job> {
    let settings =
        Settings::read(&mut environment).and_then(|settings| environment.reject_misspelt().map(|()| settings));
    let failed = settings.as_ref().err().cloned();
    job::join(bootstrap, &settings.unwrap_or_default(), &environment, SEGMENT_BYTES, agreed, failed)
}

/// The last word of a rank's segment.
fn word(node: &Node, index: usize) -> &AtomicU64 {
    // SAFETY: the word is aligned, mapped as long as the node lives, and only ever used atomically.
    unsafe { AtomicU64::from_ptr(node.segment(index).add(node.segment_bytes() - 8).cast()) }
}

fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 60, "gave up waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// Checks that each rank of a node sees what each other writes, at the right index.
fn greet(job: &Job) {
    let greeting = |rank: u32| (job.key ^ u64::from(rank) << 1) | 1;
    word(&job.node, job.node.index()).store(greeting(job.rank.0), Ordering::Relaxed);
    for (index, rank) in job.node.ranks().iter().enumerate() {
        wait_until("a peer writes", || word(&job.node, index).load(Ordering::Relaxed) != 0);
        assert_eq!(word(&job.node, index).load(Ordering::Relaxed), greeting(rank.0));
    }
}

#[track_caller]
fn assert_mentions(error: impl std::fmt::Display, parts: &[&str]) {
    let text = error.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}
