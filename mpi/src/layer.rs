//! The layer's state, its start inside `MPI_Init` and its end inside `MPI_Finalize`.

use crate::communicator::Communicator;
use crate::datatype::Datatypes;
use crate::directory::Directory;
use crate::host::{self, Constants, Handle};
use crate::operator::Operator;
use crate::progress::{self, Progress};
use crate::quota::DEFAULT_MAX_TEAMS;
use crate::registry::Registry;
use crate::report::{self, say};
use crate::request::Requests;
use crate::{compare, routing};
use allhands_engine::engine::Config;
use allhands_engine::team::{Runtime, Threads};
use allhands_transport::job::Bootstrap;
use allhands_transport::settings::Environment;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// With one of these loaded, a buffer may be in a device's memory.
const GPU_RUNTIMES: [&str; 5] =
    ["libcuda.so", "libcudart.so", "libamdhip64.so", "libhsa-runtime64.so", "libze_loader.so"];

/// A wait keeps the host moving, but a program's collectives may never have to wait. So one in this many does too.
const CALLS_PER_POKE: u64 = 256;

/// Null unless allhands is running. MPI orders its own start and end with every other call.
static LAYER: AtomicPtr<Layer> = AtomicPtr::new(null_mut());
static PRINTS_REPORT: AtomicBool = AtomicBool::new(false);

pub(crate) struct Layer {
    pub(crate) constants: Constants,
    /// Whether several of the program's threads may call at once.
    pub(crate) is_threaded: bool,
    pub(crate) progress: Arc<Progress>,
    pub(crate) requests: Requests,
    pub(crate) communicators: Registry,
    pub(crate) datatypes: Datatypes,
    pub(crate) operators: Directory<Operator>,
}

impl Layer {
    #[inline(always)]
    pub(crate) fn get() -> Option<&'static Self> {
        // SAFETY: the layer lives until `MPI_Finalize`, which no other call may overlap.
        unsafe { LAYER.load(Relaxed).as_ref() }
    }

    /// See [`Registry::communicator`].
    #[inline(always)]
    pub(crate) unsafe fn communicator(&self, handle: Handle, may_wait: bool) -> report::Result<&Arc<Communicator>> {
        // SAFETY: the caller's promise.
        unsafe { self.communicators.communicator(handle, may_wait) }
    }

    /// See [`Registry::served`].
    #[inline(always)]
    pub(crate) unsafe fn served(&self, handle: Handle) -> Option<&Arc<Communicator>> {
        // SAFETY: the caller's promise.
        unsafe { self.communicators.served(handle) }
    }

    /// Notes a call that the layer has served.
    #[inline(always)]
    pub(crate) fn count_handled(&self) {
        if report::count_handled(self.is_threaded).is_multiple_of(CALLS_PER_POKE) {
            host::host_poke();
        }
    }

    /// Starts allhands on every rank of the world, or on none.
    ///
    /// # Safety
    /// The host has just started, with the thread level that `is_threaded` says.
    pub(crate) unsafe fn start(constants: Constants, is_threaded: bool) {
        // SAFETY: the world exists.
        let rank = unsafe { host::host_groups(constants.world) }.rank;
        let environment = Environment::from_process().or("ALLHANDS_MAX_TEAMS", DEFAULT_MAX_TEAMS.to_string());
        // `join` reads the same variables again, and tells every rank if one is wrong.
        let config = Config::read(&mut environment.clone()).unwrap_or_default();
        PRINTS_REPORT.store(rank == 0 && config.report, Relaxed);
        allhands_engine::engine::begin_interim_reports_with(report::write);

        let since = compare::host_now();
        // SAFETY: the caller's promise.
        let joined = match unsafe { routing::start(constants.world) } {
            Ok(settings) if settings.pass.is_all => return,
            // SAFETY: the same.
            agreed => agreed.and_then(|_| unsafe { join(constants, environment, is_threaded) }),
        };
        let progress = match joined {
            Ok(runtime) => Progress::new(runtime),
            Err(cause) if rank == 0 => return say(format_args!("leaving this job's collectives to its MPI: {cause}")),
            Err(_) => return,
        };
        let layer = Box::new(Self {
            constants,
            is_threaded,
            // SAFETY: every rank is here, and nothing else uses the world yet.
            communicators: unsafe { Registry::new(constants, config.max_channels, progress.clone()) },
            progress,
            requests: Requests::new(is_threaded),
            datatypes: Datatypes::default(),
            operators: Directory::default(),
        });
        LAYER.store(Box::into_raw(layer), Relaxed);
        // SAFETY: every rank is here.
        unsafe { compare::begin(since) };
    }

    /// Reports, waits for the other ranks and frees everything. Returns a failure that no call has raised.
    ///
    /// # Safety
    /// No other call is being made.
    pub(crate) unsafe fn finish() -> allhands_engine::Result<()> {
        if PRINTS_REPORT.load(Relaxed) {
            report::print();
        }
        let Some(layer) = Self::get() else { return Ok(()) };
        layer.progress.stop();
        let outcome = layer.progress.enter(|runtime| runtime.finish());
        // SAFETY: every rank is here.
        unsafe { compare::finish(layer.constants.world) };
        // SAFETY: `start` boxed it, and the caller's promise.
        drop(unsafe { Box::from_raw(LAYER.swap(null_mut(), Relaxed)) });
        outcome
    }
}

unsafe fn join(constants: Constants, environment: Environment, is_threaded: bool) -> Result<Arc<Runtime>, String> {
    let mut gpu = [loaded_gpu_runtime().map_or(0, |index| index as u64 + 1), 0];
    // SAFETY: every rank of the world is here.
    let (code, groups) = unsafe { (host::host_maximum(constants.world, &mut gpu), host::host_groups(constants.world)) };
    let checked = |code| if code == 0 { Ok(()) } else { Err(format!("the host's collective failed with code {code}")) };
    checked(code)?;
    if let Some(index) = gpu[0].checked_sub(1) {
        return Err(format!("{} is loaded, so buffers may be on a GPU", GPU_RUNTIMES[index as usize]));
    }
    let allgather = &mut |mine: &[u8], all: &mut [u8]| {
        let bytes = c_int::try_from(mine.len()).map_err(|cause| cause.to_string())?;
        // SAFETY: `all` has room for every rank's bytes.
        checked(unsafe { host::host_allgather(mine.as_ptr(), bytes, all.as_mut_ptr()) })
    };
    let bootstrap = Bootstrap::Allgather { rank: groups.rank as u32, size: groups.size as u32, allgather };
    let threads = if !is_threaded && progress::can_spare_lock() { Threads::Single } else { Threads::Multiple };
    // SAFETY: `Progress::enter` surrounds every use of the runtime.
    let runtime = unsafe { Runtime::join(bootstrap, environment, threads) }.map_err(|error| error.to_string())?;
    runtime.call_while_waiting(|| host::host_poke());
    Ok(runtime)
}

/// An index into [`GPU_RUNTIMES`].
fn loaded_gpu_runtime() -> Option<usize> {
    unsafe extern "C" fn examine(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, whose name is a string.
        let path = unsafe { CStr::from_ptr((*object).dlpi_name) }.to_string_lossy();
        let name = path.rsplit('/').next().unwrap_or_default();
        GPU_RUNTIMES.iter().position(|runtime| name.starts_with(runtime)).map_or(0, |index| index as c_int + 1)
    }
    // SAFETY: the callback uses no data. The walk ends with its first result that is not zero.
    (unsafe { libc::dl_iterate_phdr(Some(examine), null_mut()) } as usize).checked_sub(1)
}
