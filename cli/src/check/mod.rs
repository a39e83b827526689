//! `allhands check`: tries everything on the job that it is started in, and prints a report.

mod bug_report;
mod messages;
mod neighbourhood;
mod trial;
mod windows;

use crate::internal::Internal;
use std::collections::HashSet;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use allhands::Team;
use allhands_coll::shape::Collective;
use allhands_selftest::{Effort, Failure, Fault};
use anyhow::{Result, bail};

use crate::words::{counted, describe};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Try each algorithm at three sizes instead of all
    #[arg(long)]
    quick: bool,
    /// Decides the data, and which sizes meet which roots, types and modes
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

/// What a section did on this rank, or what was wrong here. An error means that the job cannot go on.
type Verdict = Result<std::result::Result<String, String>>;

pub(crate) fn main(Arguments { quick, seed }: Arguments) -> Result<ExitCode> {
    let (world, start) = (allhands::init()?, Instant::now());
    let effort = if quick { Effort::QUICK } else { Effort::FULL };
    let mut report = Report { world: &world, sections: 0, failed: 0 };
    report.line(format_args!("allhands {}: {}, seed {seed}", env!("CARGO_PKG_VERSION"), describe(&world)))?;

    for collective in Collective::ALL {
        report.section(collective.name(), || collectives(&world, &[collective], seed, effort))?;
    }
    if world.size() > 1 {
        // The same for every rank, since the seed is.
        let mut ranks: Vec<usize> = (0..world.size()).collect();
        ranks.sort_by_key(|&rank| allhands_engine::engine::mix(seed, rank as u64));
        let (first, second) = ranks.split_at(world.size().div_ceil(3));
        let inter = world.inter(first, second)?.expect("every rank is listed");
        report.section("inter-teams", || collectives(&inter, &Collective::ALL, seed, effort))?;
    }
    report.section("neighbourhoods", || Ok(neighbourhood::run(&world, seed, quick)?))?;
    report.section("messages", || Ok(messages::run(&world, seed)?))?;
    report.section("windows", || Ok(windows::run(&world, seed, quick)?))?;

    if world.size() == 1 {
        report.line(format_args!(
            "no transport was checked, since one rank sends nothing; try `allhands run -n 4 --nodes 2 allhands check`, \
             or start it with your launcher on several nodes"
        ))?;
    }
    for line in bug_report::lines(&world, quick)? {
        report.line(format_args!("{line}"))?;
    }
    let Report { sections, failed, .. } = report;
    match failed {
        0 => report.line(format_args!("all {sections} sections passed in {:.1} s", start.elapsed().as_secs_f64()))?,
        _ => report.line(format_args!("{failed} of {sections} sections FAILED"))?,
    }
    // A rank that fails ends the job, so none leaves before the report is out.
    world.barrier()?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn collectives(team: &Team, collectives: &[Collective], seed: u64, effort: Effort) -> Verdict {
    let (mut cases, mut wrong) = (Vec::new(), None);
    for &collective in collectives {
        match allhands_selftest::run(std::slice::from_ref(team.engine_team()), collective, seed, effort)
            .map_err(|it| *it)
        {
            Ok(passed) => cases.extend(passed),
            Err(failure @ Failure { fault: Fault::Call(_), .. }) => bail!("{failure}"),
            Err(failure) => _ = wrong.get_or_insert(failure.to_string()),
        }
    }
    let algorithms: HashSet<_> = cases.iter().filter_map(|case| case.variant).collect();
    Ok(wrong.map_or_else(|| Ok(format!("{}, {} cases", counted(algorithms.len(), "algorithm"), cases.len())), Err))
}

/// What rank 0 prints.
struct Report<'a> {
    world: &'a Team,
    sections: usize,
    failed: usize,
}

impl Report<'_> {
    fn line(&self, line: std::fmt::Arguments) -> io::Result<()> {
        if self.world.rank() == 0 { writeln!(io::stdout(), "{line}") } else { Ok(()) }
    }

    /// Runs a section on every rank, and prints what it did or what the lowest rank with a fault found.
    fn section(&mut self, name: &str, section: impl FnOnce() -> Verdict) -> Result<()> {
        let (world, verdict) = (self.world, section()?);
        // Every rank's own word, in case reductions are what is broken.
        let mut lengths = vec![0; world.size()];
        world.allgather([verdict.as_ref().err().map_or(0, |fault| fault.len().max(1))], &mut lengths)?;
        self.sections += 1;
        let Some(reporter) = lengths.iter().position(|&length| length > 0) else {
            return match verdict {
                Ok(summary) => Ok(self.line(format_args!("{name:<21} ok: {summary}"))?),
                Err(fault) => bail!("{name}: {fault}"),
            };
        };
        self.failed += 1;
        let mut fault = verdict.err().unwrap_or_default().into_bytes();
        fault.resize(lengths[reporter], b' ');
        world.bcast(&mut fault, reporter)?;
        let ranks = counted(lengths.iter().filter(|&&length| length > 0).count(), "rank");
        Ok(self.line(format_args!("{name:<21} FAILED on {ranks}: {}", String::from_utf8_lossy(&fault)))?)
    }
}
