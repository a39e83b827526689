//! Joining a job, and running the command.

use crate::error::{Result, refuse};
use crate::team::Team;
use crate::wait;
use allhands_engine::team::{self, Runtime, Threads};
use allhands_transport::job::Bootstrap;
use allhands_transport::settings::Environment;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::ffi::OsString;
use std::process::ExitCode;

fn world(bootstrap: Bootstrap, progress: bool) -> allhands_engine::Result<team::Team> {
    let threads = if progress { Threads::Progress } else { Threads::Multiple };
    // SAFETY: at both levels any thread may call.
    let runtime = unsafe { Runtime::join(bootstrap, Environment::from_process(), threads) }?;
    runtime.call_while_sleeping(wait::look_for_signals);
    team::Team::world(runtime)
}

#[pyfunction]
pub(crate) fn join(py: Python, progress: bool) -> Result<Team> {
    Ok(Team(py.detach(|| world(Bootstrap::Launcher, progress))?))
}

/// `allgather` takes this rank's bytes, and returns all ranks' in their order.
#[pyfunction]
pub(crate) fn join_with(py: Python, rank: u32, size: u32, allgather: Py<PyAny>, progress: bool) -> Result<Team> {
    if rank >= size {
        refuse!("a job of {size} ranks cannot have rank {rank}");
    }
    let mut raised = None;
    let joined = py.detach(|| {
        let gather = |py: Python, mine: &[u8], all: &mut [u8]| {
            let gathered = allgather.call1(py, (mine,))?.extract::<Vec<Vec<u8>>>(py)?;
            if gathered.len() != size as usize || gathered.iter().any(|theirs| theirs.len() != mine.len()) {
                return Err(PyValueError::new_err(format!("allgather must return the bytes of each of {size} ranks")));
            }
            all.copy_from_slice(&gathered.concat());
            Ok(())
        };
        let allgather = &mut |mine: &[u8], all: &mut [u8]| {
            Python::attach(|py| gather(py, mine, all).map_err(|error| raised.insert(error).to_string()))
        };
        world(Bootstrap::Allgather { rank, size, allgather }, progress)
    });
    raised.map_or_else(|| Ok(Team(joined?)), |error| Err(error.into()))
}

/// Runs the `allhands` command, and returns its exit status.
#[pyfunction]
pub(crate) fn command(py: Python, words: Vec<OsString>) -> u8 {
    let code = py.detach(|| allhands_cli::main(&words));
    // Rust flushes only when a `main` of its own returns, and an `ExitCode` does not tell its number.
    _ = std::io::Write::flush(&mut std::io::stdout());
    (0..=u8::MAX).find(|&status| ExitCode::from(status) == code).unwrap_or(1)
}
