//! Jobs of real processes, for the test binaries beside this folder: `#[path = "../support/mod.rs"] mod support;`.
//!
//! A test is its own ranks' program. [`Job::run`] starts the test binary again under `allhands run`, and there the same
//! test runs the body instead of starting a job. A rank runs the first body that it meets, so a test has one body, which
//! it may run in many jobs.

// Each test binary uses its own part of this.
#![allow(dead_code)]

use std::process::{Command, Output};

/// The command under test.
pub(crate) const ALLHANDS: &str = env!("CARGO_BIN_EXE_allhands");
/// Set in a rank.
const IS_RANK: &str = "TEST_IS_RANK";
/// What a rank prints when its body has returned, so that a job that ran nothing cannot pass.
const FINISHED: &str = "the body of the test has returned";
/// Seconds after which a job counts as hung.
const PATIENCE: &str = "300";

/// Reaches beneath the public interface.
pub(crate) trait Internal {
    /// The engine's handle on the team.
    fn engine_team(&self) -> &allhands_engine::team::Team;
}

impl Internal for allhands::Team {
    fn engine_team(&self) -> &allhands_engine::team::Team {
        // SAFETY: no test takes a single-threaded job to another thread, or releases a channel through this.
        unsafe { self.internal() }
    }
}

/// A job that is yet to start.
pub(crate) struct Job {
    ranks: usize,
    command: Command,
}

impl Job {
    /// Ranks on one node, free of the caller's settings.
    pub(crate) fn new(ranks: usize) -> Self {
        let mut command = Command::new("timeout");
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ALLHANDS_")) {
            command.env_remove(name);
        }
        // Tests run side by side, so their ranks must not all be bound to the first cores.
        command.args(["--foreground", PATIENCE, ALLHANDS, "run", "--bind", "none", "-n", &ranks.to_string()]);
        Self { ranks, command }
    }

    /// A rank for each letter, which names its node. Nodes talk over TCP on loopback, or over `TEST_TRANSPORT`.
    pub(crate) fn on(nodes: &str) -> Self {
        let job = Self::new(nodes.len()).set("ALLHANDS_NODES", nodes);
        match std::env::var("TEST_TRANSPORT") {
            Ok(transport) => job.set("ALLHANDS_TRANSPORT", &transport),
            Err(_) => job.set("ALLHANDS_TRANSPORT", "ofi:tcp").set("ALLHANDS_DEVICE", "lo"),
        }
    }

    /// Sets a variable in every rank.
    pub(crate) fn set(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// Passes an option to `allhands run`.
    pub(crate) fn option(mut self, option: &str) -> Self {
        self.command.arg(option);
        self
    }

    /// Runs a program as the ranks.
    pub(crate) fn program(mut self, program: &[&str]) -> Finished {
        let output = self.command.args(program).output().unwrap();
        Finished::new(format!("{:?}", self.command), output)
    }

    /// Runs `body` on every rank, and says how the job ended.
    pub(crate) fn attempt(self, body: impl FnOnce() -> allhands::Result<()>) -> Finished {
        if std::env::var_os(IS_RANK).is_some() {
            body().unwrap();
            println!("{FINISHED}");
            std::process::exit(0);
        }
        let (program, thread) = (std::env::current_exe().unwrap(), std::thread::current());
        let test = thread.name().expect("the harness names a test's thread after it");
        let program = [program.to_str().unwrap(), test, "--exact", "--nocapture", "--include-ignored", "--quiet"];
        self.set(IS_RANK, "1").program(&program)
    }

    /// Runs `body` on every rank, and demands that it succeeds on all.
    #[track_caller]
    pub(crate) fn run(self, body: impl FnOnce() -> allhands::Result<()>) -> Finished {
        let ranks = self.ranks;
        let finished = self.attempt(body).succeeded();
        assert_eq!(finished.stdout.matches(FINISHED).count(), ranks, "{finished}");
        finished
    }
}

/// What a job did.
pub(crate) struct Finished {
    command: String,
    /// 124 if the job hung.
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    fn new(command: String, output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { command, status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Demands success.
    #[track_caller]
    pub(crate) fn succeeded(self) -> Self {
        assert!(self.status == Some(0), "{self}");
        self
    }

    /// Demands a failure that is no hang, and whose report has all these parts.
    #[track_caller]
    pub(crate) fn failed_with(self, parts: &[&str]) -> Self {
        assert!(!matches!(self.status, Some(0 | 124)), "{self}");
        assert_mentions(&self.stderr, parts);
        self
    }
}

impl std::fmt::Display for Finished {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} ended with {:?}\n{}{}", self.command, self.status, self.stdout, self.stderr)
    }
}

/// Demands that a message has all these parts.
#[track_caller]
pub(crate) fn assert_mentions(message: impl std::fmt::Display, parts: &[&str]) {
    let text = message.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "one of {parts:?} is missing from: {text}");
}
