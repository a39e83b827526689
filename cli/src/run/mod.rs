//! `allhands run`: starts the ranks of a job on this machine and stays until nothing of it is left.

mod guard;
mod output;
mod pmi;
mod processes;
mod signals;
mod spawn;
mod supervisor;

use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// More than any one machine has cores for, and few enough that a slip of the finger does not bring it down.
const MAX_RANKS: usize = 4096;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The number of ranks
    #[arg(short = 'n', long, value_name = "N", value_parser = parse_count, allow_negative_numbers = true)]
    ranks: usize,
    /// Treat this machine as K nodes, which talk through the network transport only
    #[arg(long, value_name = "K", value_parser = parse_count, allow_negative_numbers = true)]
    nodes: Option<usize>,
    /// The transport between nodes: auto, verbs, ofi or ofi:PROVIDER
    #[arg(long, value_name = "T")]
    transport: Option<String>,
    /// The network device, such as mlx5_0, mlx5_0:1 or lo
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// What each rank is bound to [default: core, unless ranks outnumber cores]
    #[arg(long, value_name = "core|none", value_parser = parse_binding)]
    bind: Option<Binding>,
    /// When a rank fails or the job is asked to end, let the ranks take as long as they need. The job succeeds if
    /// the survivors do
    #[arg(long)]
    keep_going: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_names = ["PROGRAM", "ARG"], num_args = 1..)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Binding {
    Core,
    None,
}

fn parse_count(text: &str) -> Result<usize, String> {
    let count = text.trim().parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("expected a whole number from 1 to {MAX_RANKS}"))
}

fn parse_binding(text: &str) -> Result<Binding, String> {
    allhands_transport::settings::parse_word(text, &[("core", Binding::Core), ("none", Binding::None)])
}

pub(crate) fn main(arguments: Arguments) -> Result<ExitCode> {
    let plan = spawn::Plan::new(&arguments)?;
    guard::guarded(|guard, signals| supervisor::supervise(&plan, arguments.keep_going, guard, signals))
}

/// Waits until some descriptors can be read or have closed, and returns their positions: none after the deadline.
fn readable(descriptors: &[Option<BorrowedFd>], deadline: Option<Instant>) -> io::Result<Vec<usize>> {
    let mut polled: Vec<_> = descriptors.iter().flatten().map(|file| PollFd::new(file, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref())
    })?;
    let positions = (0..descriptors.len()).filter(|&position| descriptors[position].is_some());
    Ok(positions.zip(&polled).filter(|(_, file)| !file.revents().is_empty()).map(|(position, _)| position).collect())
}
