//! Watches a running job: serves its start-up, passes signals on, and decides when and how it ends.

use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

use super::guard::Guard;
use super::output::Output;
use super::pmi::{Incident, Server};
use super::signals::{self, ENDING, Received, Signals};
use super::spawn::Plan;
use super::{processes, readable};

/// From a rank's failure to `SIGTERM`. The library notices a death within a second, so the others can say why.
const AFTER_FAILURE: Duration = Duration::from_millis(1500);

/// From the last rank's exit to `SIGTERM` for what it left, such as a `tee` that is still writing.
const AFTER_LAST_RANK: Duration = Duration::from_millis(500);

/// From the launcher's own `SIGTERM` to `SIGKILL`.
const AFTER_TERMINATION: Duration = Duration::from_secs(1);

/// From a forwarded request to end to `SIGKILL`.
const AFTER_REQUEST: Duration = Duration::from_secs(5);

struct Supervisor {
    /// The process of each rank that is still running.
    ranks: Vec<Option<Pid>>,
    server: Server,
    output: Output,
    keep_going: bool,
    /// The first failing status.
    failure: Option<u8>,
    /// The ranks that have failed, each with whether it was killed unasked, and whether anything else has.
    failed_ranks: Vec<(usize, bool)>,
    has_other_failure: bool,
    /// The signal with which the job was asked to end, by the user or the launcher.
    ending: Option<Signal>,
    /// Whether that was the user.
    interrupted: bool,
    terminate_at: Option<Instant>,
    kill_at: Option<Instant>,
}

pub(super) fn supervise(plan: &Plan, keep_going: bool, guard: Guard, signals: Signals) -> Result<ExitCode> {
    let started = plan.start(signals.original_mask).inspect_err(|_| processes::kill_descendants(&[]))?;
    // The ranks stay in the user's process group, where the terminal reaches them. The supervisor leaves it, to
    // outlive a `SIGKILL` of the whole group.
    process::setpgid(None, None).context("cannot leave the process group")?;
    let mut supervisor = Supervisor {
        ranks: started.processes.into_iter().map(Some).collect(),
        server: Server::new(started.sockets),
        output: Output::forward(started.pipes).context("cannot forward output")?,
        keep_going,
        failure: None,
        failed_ranks: Vec::new(),
        has_other_failure: false,
        ending: None,
        interrupted: false,
        terminate_at: None,
        kill_at: None,
    };
    let watched = supervisor.watch(&guard, &signals);
    processes::kill_descendants(&[]);
    watched?;
    supervisor.forgive_losses();
    supervisor.finish(&guard)
}

impl Supervisor {
    /// Returns when no process is left, or those that are left must be killed.
    fn watch(&mut self, guard: &Guard, signals: &Signals) -> Result<()> {
        while processes::has_children() {
            let mut descriptors = self.server.sockets();
            descriptors.extend([Some(guard.as_fd()), Some(signals.as_fd())]);
            for index in readable(&descriptors, self.terminate_at.into_iter().chain(self.kill_at).min())? {
                if index < self.ranks.len() {
                    self.server.serve(index);
                } else if index == self.ranks.len() {
                    let Some(received) = guard.relayed() else { return Ok(()) };
                    self.on_signal(received);
                } else {
                    std::iter::from_fn(|| signals.next()).for_each(|received| self.on_signal(received));
                }
                self.report_incidents();
            }
            let now = Instant::now();
            if self.terminate_at.take_if(|deadline| *deadline <= now).is_some() && self.ending.is_none() {
                self.terminate();
            }
            if self.kill_at.is_some_and(|deadline| deadline <= now) {
                if let Some(rank) = self.ranks.iter().position(Option::is_some) {
                    self.output.note(&format!("rank {rank} did not end when asked: killing what is left of the job"));
                    self.fail(128 + self.ending.unwrap_or(Signal::KILL).as_raw() as u8);
                }
                break;
            }
        }
        Ok(())
    }

    fn on_signal(&mut self, Received { signal, sender, typed }: Received) {
        if signal == Signal::CHILD {
            // When several ranks have ended, the signal names the first, whose failure caused the others'.
            let first = sender.and_then(|pid| process::waitpid(Some(pid), WaitOptions::NOHANG).ok()?);
            let others = std::iter::from_fn(|| process::wait(WaitOptions::NOHANG).ok()?);
            first.into_iter().chain(others).for_each(|(pid, status)| self.on_exit(pid, status));
        } else if ENDING.contains(&signal) {
            (self.ending, self.interrupted) = (Some(signal), true);
            if !typed {
                // As from a terminal, it also reaches a program behind a wrapper script.
                processes::signal_all(processes::descendants(&[]), signal);
            }
            if !self.keep_going {
                self.kill_at.get_or_insert(Instant::now() + AFTER_REQUEST);
            }
        } else {
            processes::signal_all(self.ranks.iter().flatten().copied(), signal);
        }
    }

    fn on_exit(&mut self, pid: Pid, status: WaitStatus) {
        let Some(rank) = self.ranks.iter().position(|&process| process == Some(pid)) else { return };
        self.ranks[rank] = None;
        // Its last words may be an abort, whose status comes first.
        self.server.serve(rank);
        self.report_incidents();
        self.server.depart(rank);

        let (code, how) = match (status.terminating_signal(), status.exit_status().unwrap_or(0)) {
            (Some(signal), _) => (128 + signal, format!("was killed by {}", signals::describe(signal))),
            (None, code) => (code, format!("exited with status {code}")),
        };
        if code != 0 {
            if self.failure.is_none() || (self.ending.is_none() && (self.keep_going || status.signaled())) {
                self.output.note(&format!("rank {rank} (pid {}) {how}", pid.as_raw_nonzero()));
            }
            self.failed_ranks.push((rank, status.signaled() && self.ending.is_none()));
            self.note_failure(code as u8);
        }
        if self.ranks.iter().all(Option::is_none) {
            self.terminate_within(AFTER_LAST_RANK);
            self.kill_at.get_or_insert(Instant::now() + AFTER_REQUEST);
        }
    }

    fn report_incidents(&mut self) {
        for incident in self.server.take_incidents() {
            match incident {
                Incident::Abort { rank, code } => {
                    self.output.note(&format!("rank {rank} aborted the job with status {code}"));
                    // An abort never looks like success, not even with a multiple of 256.
                    self.fail((code as u8).max(1));
                    self.terminate_within(Duration::ZERO);
                }
                Incident::Garbled { rank, reason } => {
                    self.output.note(&format!("rank {rank} broke the PMI-1 protocol: {reason}"));
                    self.fail(1);
                }
                Incident::Deserted { rank } if self.failure.is_none() => {
                    self.output.note(&format!("rank {rank} left while other ranks were waiting for it to start up"));
                }
                Incident::Deserted { .. } => {}
            }
        }
    }

    /// Lets a job that may keep going succeed, if it has survivors and all that failed was ranks that are lost.
    fn forgive_losses(&mut self) {
        let is_lost = |&(rank, was_killed): &(usize, bool)| was_killed || self.server.is_counted_out(rank);
        let (lost, survivors) = (self.failed_ranks.len(), self.ranks.len() - self.failed_ranks.len());
        if self.keep_going
            && lost > 0
            && survivors > 0
            && !self.has_other_failure
            && self.failed_ranks.iter().all(is_lost)
        {
            self.failed_ranks.sort_unstable();
            let ranks: Vec<String> = self.failed_ranks.iter().map(|(rank, _)| rank.to_string()).collect();
            let (noun, ranks) = (if lost == 1 { "rank" } else { "ranks" }, ranks.join(", "));
            self.output.note(&format!("the job lost {noun} {ranks}; the other {survivors} ended well"));
            self.failure = None;
        }
    }

    fn fail(&mut self, status: u8) {
        self.has_other_failure = true;
        self.note_failure(status);
    }

    fn note_failure(&mut self, status: u8) {
        self.failure.get_or_insert(status);
        if !self.keep_going {
            self.terminate_within(AFTER_FAILURE);
        }
    }

    fn terminate_within(&mut self, delay: Duration) {
        self.terminate_at = self.terminate_at.into_iter().chain([Instant::now() + delay]).min();
    }

    fn terminate(&mut self) {
        self.ending = Some(Signal::TERM);
        processes::signal_all(processes::descendants(&[]), Signal::TERM);
        self.kill_at = Some(Instant::now() + AFTER_TERMINATION);
    }

    /// Waits for the last output to be read, unless the user has lost interest.
    fn finish(self, guard: &Guard) -> Result<ExitCode> {
        self.output.close();
        let mut deadline = None;
        let mut interruption = self.ending.filter(|_| self.interrupted);
        loop {
            deadline = deadline.or(interruption.map(|_| Instant::now() + AFTER_TERMINATION));
            let signal = match readable(&[Some(self.output.as_fd()), Some(guard.as_fd())], deadline)?.first() {
                Some(0) => break,
                Some(_) => guard.relayed().map(|received| received.signal),
                None => None,
            };
            let Some(signal) = signal else {
                let status = 128 + interruption.unwrap_or(Signal::KILL).as_raw() as u8;
                return Ok(self.failure.unwrap_or(status).into());
            };
            interruption = interruption.or(ENDING.contains(&signal).then_some(signal));
        }
        match (self.output.join(), self.failure) {
            (Err(cause), _) if cause.kind() != ErrorKind::BrokenPipe => {
                crate::complain(format_args!("output was lost: {cause}"));
                return Ok(self.failure.unwrap_or(1).into());
            }
            (Err(_), Some(_)) => crate::complain("the job's output was closed by its reader, so ranks could not write"),
            _ => {}
        }
        Ok(self.failure.unwrap_or(0).into())
    }
}
