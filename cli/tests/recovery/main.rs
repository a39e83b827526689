//! Going on after a failure: `agree` and `shrink` on the simulated link and among real processes, and the example.

#[allow(dead_code)]
#[path = "../failures/calls.rs"]
mod calls;
mod campaign;
mod example;
mod processes;
mod resources;
#[path = "../support/mod.rs"]
mod support;
mod windows;

/// The number in a variable, if it is set.
fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.trim().parse().expect("the variable holds a number"))
}

fn die() -> ! {
    _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    unreachable!("the process was killed")
}

/// A job whose ranks may die. Each letter is a rank, and names its node.
fn job(nodes: &str) -> support::Job {
    support::Job::on(nodes).option("--keep-going")
}

/// Demands that a job succeeded with no word from the library, and returns the lines that start with `tag`, without it.
#[track_caller]
fn lines<'a>(finished: &'a support::Finished, tag: &str) -> Vec<&'a str> {
    let is_expected = |line: &str| line.contains(" lost") && !line.contains(" is lost") || line.contains("was killed");
    assert!(finished.status == Some(0) && finished.stderr.lines().all(is_expected), "{finished}");
    finished.stdout.lines().filter_map(|line| line.strip_prefix(tag)).collect()
}
