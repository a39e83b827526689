//! The `allhands` command, used as from a shell.

mod bench;
mod explain;
mod info;
mod rendezvous;
mod run;
mod tune;

use std::process::{Command, Output};

/// The command under test, free of the caller's settings.
fn allhands(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_allhands"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ALLHANDS_")) {
        command.env_remove(name);
    }
    command.args(arguments);
    command
}

/// What a command did.
#[derive(Debug)]
struct Finished {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

/// Runs a command to its end.
fn finish(command: &mut Command) -> Finished {
    command.output().unwrap().into()
}
