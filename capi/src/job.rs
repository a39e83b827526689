//! Joining and leaving a job.

use crate::abort::note_job;
use crate::arguments::{Growing, Out, constant, required, sized};
use crate::boundary::enter;
use crate::handles::{self, Handle, Object};
use crate::objects::{Member, Request};
use allhands_engine::team::Threads;
use allhands_engine::{Error, Result};
use std::ffi::{c_int, c_void};

impl Member {
    pub(crate) fn into_handle(self) -> Handle {
        let runtime = self.team.runtime().clone();
        Handle::new(self, Some(&runtime))
    }

    /// The team in the Rust interface, for what is not on the warm path.
    pub(crate) fn safe(&self) -> allhands::Team {
        // SAFETY: at the single level the handles keep the job on its thread, and a team closes with its last clone.
        unsafe { allhands::Team::wrap(self.team.clone()) }
    }
}

/// `ah_init_options`.
#[repr(C)]
struct InitOptions {
    size: usize,
    allgather: Option<unsafe extern "C" fn(*const u8, *mut u8, usize, *mut c_void) -> c_int>,
    context: *mut c_void,
    rank: c_int,
    ranks: c_int,
    threads: c_int,
    reserved: c_int,
}

// SAFETY: it holds only numbers and pointers that may be null.
unsafe impl Growing for InitOptions {
    const NAME: &str = "ah_init_options";
    const FIRST_BYTES: usize = size_of::<Self>();
}

impl InitOptions {
    /// # Safety
    /// The allgather does what the header says.
    unsafe fn join(&self) -> Result<allhands::Team> {
        let levels = [Threads::Single, Threads::Multiple, Threads::Progress];
        let options = allhands::Options::new().threads(constant(self.threads, 0, &levels, "an AH_THREADS_ level")?);
        let (rank, ranks) = (self.rank, self.ranks);
        match self.allgather {
            _ if self.reserved != 0 => Err(Error::argument("`reserved` is not zero; start from AH_INIT_OPTIONS")),
            None if (rank, ranks) == (0, 0) => options.init(),
            None => Err(Error::argument("`rank` and `ranks` are set, but `allgather` is null")),
            Some(_) if !(0..ranks).contains(&rank) => {
                Err(Error::argument(format_args!("a job of {ranks} ranks cannot have rank {rank}")))
            }
            Some(allgather) => options.init_with(rank as usize, ranks as usize, |mine, all| {
                // SAFETY: the caller's promise, and `all` has room for every rank's `mine`.
                match unsafe { allgather(mine.as_ptr(), all.as_mut_ptr(), mine.len(), self.context) } {
                    0 => Ok(()),
                    status => Err(format!("it returned {status}")),
                }
            }),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_init(options: *const InitOptions, world: Out<Handle>) -> c_int {
    enter(|| {
        let world = required("world", world)?;
        *world = Handle::NULL;
        handles::check_room()?;
        // SAFETY: the header's contract.
        let options = unsafe { sized(options) }?;
        // SAFETY: as above.
        let team = options.as_ref().map_or_else(allhands::init, |options| unsafe { options.join() })?;
        // SAFETY: at the single level the handles keep the job on this thread, as the Rust interface's types would.
        let team = unsafe { team.internal() }.clone();
        note_job(&team, options.is_none_or(|options| options.allgather.is_none()));
        *world = Member { team, is_world: true }.into_handle();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_finalize(world: Out<Handle>) -> c_int {
    enter(|| {
        let world = required("world", world)?;
        let runtime = world.with(|member: &Member| match member.is_world {
            true => Ok(member.team.runtime().clone()),
            false => {
                Err(Error::argument("ah_finalize takes the team that ah_init made; free others with ah_team_free"))
            }
        })?;
        // Windows must flush before their teams close, but buffers must outlast the calls that are still running.
        handles::remove_all(&runtime, |it| matches!(it, Object::Window(_) | Object::Request(Request::Transfer(..))));
        let outcome = runtime.finish();
        handles::remove_all(&runtime, |_| true);
        *world = Handle::NULL;
        outcome
    })
}
