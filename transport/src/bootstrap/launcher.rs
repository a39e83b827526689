//! Finding the launcher that started this process, or the signs of one that cannot be spoken to.

use super::{Launched, pmi, pmix, variable};
use crate::{Error, Result};
use std::sync::atomic::{AtomicBool, Ordering};

const RENDEZVOUS: &str = "set ALLHANDS_RENDEZVOUS, ALLHANDS_RANK, ALLHANDS_RANKS and ALLHANDS_SECRET";

/// Connects to the launcher, if one speaks PMI or PMIx, and names the protocol.
pub(super) fn connect() -> Result<Option<(&'static str, Launched)>> {
    static IS_JOINED: AtomicBool = AtomicBool::new(false);
    // PMI-1 comes first, because `allhands run` inside another launcher's job inherits that one's variables.
    let (kind, connect): (_, fn() -> Result<Launched>) = if variable("PMI_FD").is_some() {
        ("pmi", pmi::connect)
    } else if variable("PMIX_NAMESPACE").is_some() {
        ("pmix", pmix::connect)
    } else {
        return Ok(None);
    };
    if IS_JOINED.swap(true, Ordering::Relaxed) {
        return Err(Error::Launcher("a process can join its launcher's job only once: keep the first handle".into()));
    }
    connect().map(|launched| Some((kind, launched)))
}

/// Several processes that cannot find each other must not each run as a job of one rank.
pub(super) fn refuse_siblings() -> Result<()> {
    const SRUN: &str = "start it with `srun --mpi=pmix` or `srun --mpi=pmi2`";
    const TORCH: &str = "use the PyTorch backend (`import allhands.torch`), or start it with `allhands run`";
    const PALS: &str = "start it with `mpiexec --pmi=pmix` or with PALS_PMI=pmix, or from an MPI with `init_with`";
    const OTHER: &str = "start it with `allhands run`, `mpiexec`, `mpirun` or `srun --mpi=pmix`";
    let number = |name| variable(name).and_then(|text| text.parse::<u64>().ok());
    if let Some(name) = ["ALLHANDS_RANKS", "ALLHANDS_RANK"].into_iter().find(|name| variable(name).is_some()) {
        return Err(Error::Setting(format!("{name} is set, but rank 0's address is not: {RENDEZVOUS}")));
    }
    let refuse = |sign: String, mend| {
        Err(Error::Launcher(format!(
            "{sign}, but its launcher offers neither PMI nor PMIx: {mend}. Without a launcher, {RENDEZVOUS}. To run \
             alone, set ALLHANDS_RANKS=1"
        )))
    };
    // A step of one task may run inside an allocation of many.
    let tasks = if variable("SLURM_STEP_NUM_TASKS").is_some() { "SLURM_STEP_NUM_TASKS" } else { "SLURM_NTASKS" };
    // Cray's PALS gives no size, except in PMI_SIZE at some sites.
    if let Some(rank) = variable("PALS_RANKID").filter(|_| number("PMI_SIZE") != Some(1)) {
        return refuse(format!("PALS_RANKID says that this process is rank {rank} of a job"), PALS);
    }
    let sizes = [("WORLD_SIZE", TORCH), ("LOCAL_WORLD_SIZE", TORCH), (tasks, SRUN)].into_iter();
    let others = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "JSM_NAMESPACE_SIZE", "FLUX_JOB_SIZE"];
    for (name, mend) in sizes.chain(others.map(|name| (name, OTHER))) {
        if let Some(size @ 2..) = number(name) {
            return refuse(format!("{name} says that this process is one of {size}"), mend);
        }
    }
    for name in ["PMI_RANK", "PMIX_RANK", "ALPS_APP_PE"] {
        if let Some(rank @ 1..) = number(name) {
            return refuse(format!("{name} says that this process is rank {rank} of a job"), OTHER);
        }
    }
    match variable("PMI_PORT") {
        Some(_) => Err(Error::Launcher("the launcher offers PMI on a port only: leave out `-pmi-port`".into())),
        None => Ok(()),
    }
}
