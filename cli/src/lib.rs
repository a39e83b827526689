//! The `allhands` command. Each subcommand is a module with its `Arguments` and its `main`.
//!
//! It is a library so that the Python package can carry it. Its interface may change in any release.

mod bench;
mod check;
mod explain;
mod info;
mod internal;
mod manual;
mod run;
mod tune;
mod verify;
mod words;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;
use nix::sys::signal::{SigHandler, Signal, signal};

/// Launch, inspect and measure jobs that use the allhands collectives.
#[derive(Parser)]
#[command(name = "allhands", version)]
enum Command {
    /// Run a program as the ranks of a job on this machine
    Run(run::Arguments),
    /// Time the collectives and check their results; start it as the ranks' program
    Bench(bench::Arguments),
    /// Check the schedules of every algorithm against what its collective must do
    Verify(verify::Arguments),
    /// Try every collective on a job and report; start it as the ranks' program
    Check(check::Arguments),
    /// Show this machine's topology, its transports and the settings in force
    Info(info::Arguments),
    /// Show which algorithm a call would get, with the modelled times of all and a picture of its rounds
    Explain(explain::Arguments),
    /// Measure this machine for the cost model, and write a tuning file
    Tune(tune::Arguments),
    /// Write the man pages and shell completions, for `make install`
    #[command(hide = true)]
    Manual(manual::Arguments),
}

/// Runs the command. The first of `words` is the name that started it, by which it can start itself again.
pub fn main(words: &[OsString]) -> ExitCode {
    let command = match Command::try_parse_from(words) {
        Ok(command) => command,
        Err(help) if !help.use_stderr() || help.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            help.exit()
        }
        Err(mistake) => {
            complain(mistake.to_string().trim_start_matches("error: ").trim_end());
            return ExitCode::from(2);
        }
    };
    if !matches!(command, Command::Run(_)) {
        // A reader such as `head` has seen enough. A rank that returned an error instead would end its job in good order,
        // and the others would see a call that it failed to make.
        // SAFETY: the default runs no code in this process.
        _ = unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) };
    }
    let outcome: anyhow::Result<ExitCode> = match command {
        Command::Run(arguments) => run::main(arguments),
        Command::Bench(arguments) => bench::main(arguments),
        Command::Verify(arguments) => verify::main(arguments),
        Command::Check(arguments) => check::main(arguments),
        Command::Info(arguments) => info::main(arguments),
        Command::Explain(arguments) => explain::main(arguments),
        Command::Tune(arguments) => tune::main(arguments, words),
        Command::Manual(arguments) => manual::main(arguments),
    };
    outcome.unwrap_or_else(|error| {
        complain(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// Prints an error in one write, so that other ranks' lines cannot cut into it.
fn complain(message: impl Display) {
    let _ = io::stderr().write_all(format!("allhands: {message}\n").as_bytes());
}
