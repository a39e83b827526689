//! Ending the job: on request, or at the first error if the program has asked for that.

use allhands_engine::team::{self, Team};
use allhands_transport::job::Launcher;
use std::ffi::c_int;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

/// This process's world rank and its launcher. They are kept apart from the handles, since the error may be a bad one.
static JOB: Mutex<Option<(u32, Option<Launcher>)>> = Mutex::new(None);

/// Makes this the job that an abort ends, unless there is one already and this one has no launcher.
pub(crate) fn note_job(world: &Team, is_launched: bool) {
    let mut job = JOB.lock().unwrap_or_else(PoisonError::into_inner);
    if is_launched || job.is_none() {
        *job = Some((world.members().rank, world.runtime().launcher().cloned()));
    }
}

pub(crate) fn abort(status: c_int, message: Option<&str>) -> ! {
    let (rank, launcher) = JOB.lock().unwrap_or_else(PoisonError::into_inner).clone().unzip();
    if let Some(message) = message {
        let place = rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
        // One write, so that ranks' lines do not mix. A closed stderr must not prevent the abort.
        _ = std::io::stderr().write_all(format!("allhands: {place}{message}\n").as_bytes());
    }
    team::abort(launcher.flatten().as_ref(), status)
}

#[unsafe(no_mangle)]
extern "C" fn ah_abort(status: c_int) -> ! {
    abort(status, None)
}
