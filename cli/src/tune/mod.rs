//! `allhands tune`: measures the figures of the cost model and writes them to a tuning file.

mod file;
mod measure;
mod probes;

use crate::internal::Internal;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use allhands::{InPlace, Op, Team};
use allhands_coll::selection::Conditions;
use allhands_engine::engine::Config;
use allhands_transport::settings::Environment;
use anyhow::{Context, Result, ensure};

use file::TuningFile;
use probes::Probe;

/// The simplest algorithms, in which each figure shows most plainly.
const ALGORITHMS: &str = "barrier=flat,bcast=flat,allreduce=flat,alltoall=flat,pull=on";

#[derive(clap::Args)]
#[command(after_help = "Alone, it starts 2 ranks on this machine. As the program of a job, such as \
    `srun --nodes 2 allhands tune`, it measures each kind of link between rank 0 and the other ranks.")]
pub(crate) struct Arguments {
    /// The tuning file. If it exists, its rules, its comments and the figures that are not measured are kept
    #[arg(long, value_name = "FILE", default_value = "allhands-tuning.toml")]
    output: PathBuf,
}

pub(crate) fn main(Arguments { output }: Arguments, words: &[OsString]) -> Result<ExitCode> {
    // SAFETY: the process has no other thread yet.
    unsafe {
        std::env::set_var("ALLHANDS_ALGORITHM", ALGORITHMS);
        std::env::remove_var("ALLHANDS_TUNING");
    }
    let world = allhands::init()?;
    if world.size() == 1 {
        drop(world);
        let mut launcher = Command::new(&words[0]);
        launcher.args(["run", "-n", "2"]).args(words);
        return Err(launcher.exec()).context("cannot start the ranks");
    }

    let mut conditions = world.engine_team().runtime().with(|engine| Conditions {
        network: engine.link().map(|link| link.network().name().to_owned()),
        crowded: engine.node().is_crowded(),
        can_pull: engine.node().can_pull(),
        ..Conditions::default()
    });
    // The engine goes by the worst node.
    let mut anywhere = [u8::from(conditions.crowded), u8::from(!conditions.can_pull)];
    world.allreduce(InPlace, &mut anywhere, Op::Max)?;
    (conditions.crowded, conditions.can_pull) = (anywhere[0] == 1, anywhere[1] == 0);
    let opened = (world.rank() == 0).then(|| {
        ensure!(!conditions.crowded, "ranks outnumber cores, so the times would be the scheduler's: start fewer ranks");
        TuningFile::open(&output)
    });
    // Rank 0 alone says what is wrong, and the others leave with it.
    let mut refused = [u8::from(matches!(opened, Some(Err(_))))];
    world.bcast(&mut refused, 0)?;
    let file = opened.transpose()?;
    if refused == [1] {
        return Ok(ExitCode::SUCCESS);
    }

    let probes = probes::plan(&world.engine_team().members().placement, conditions.can_pull);
    let times = measure_all(&world, &probes)?;
    world.free()?;
    if let Some(file) = file {
        let policy = Config::read(&mut Environment::from_process())?.policy;
        let figures = probes::fit(&probes, &times, policy, conditions)?;
        file.update(&figures)?;
        figures.iter().filter_map(|(figure, value)| figure.warning(*value)).for_each(crate::complain);
        let mut stdout = io::stdout().lock();
        for (figure, value) in figures {
            writeln!(stdout, "{figure} = {value}")?;
        }
        writeln!(stdout, "Wrote {}. To use it, set ALLHANDS_TUNING to its full path.", output.display())?;
    }
    Ok(ExitCode::SUCCESS)
}

/// On rank 0, the nanoseconds of each probe's call.
fn measure_all(world: &Team, probes: &[Probe]) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for (done, probe) in (1..).zip(probes) {
        if let Some(team) = world.subset(&probe.ranks)? {
            times.push(measure::nanoseconds(&team, probe.collective, probe.bytes)?);
        }
        world.barrier()?;
        // Launchers pass on whole lines only, so the bar cannot be redrawn in place.
        if world.rank() == 0 {
            let (bar, all) = ("#".repeat(done), probes.len());
            let _ = io::stderr().write_all(format!("[{bar:-<all$}] {done}/{all} {}\n", probe.figure).as_bytes());
        }
    }
    Ok(times)
}
