//! Calls that go to the host although the layer could serve them: those in `ALLHANDS_PASS`, and the host's turns under
//! `ALLHANDS_COMPARE`.
//!
//! A call on the layer never matches one on the host, so a decision rests only on what all of a communicator's ranks
//! know: the settings, which they check at the start, and the collective, its form, its size and its place in line.

pub(crate) mod pass;
pub(crate) mod size;

use crate::host::{self, Handle};
use allhands_transport::settings::{Environment, Scope, parse_flag};
use pass::PassList;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Whether either variable is set. Otherwise the shim's test of this is all that they cost.
#[unsafe(export_name = "core_is_routing")]
static IS_ROUTING: AtomicBool = AtomicBool::new(false);
static SETTINGS: OnceLock<Settings> = OnceLock::new();

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) pass: PassList,
    pub(crate) compares: bool,
}

impl Settings {
    fn read(environment: &mut Environment) -> allhands_transport::Result<Self> {
        Ok(Self {
            pass: environment.get("ALLHANDS_PASS", Scope::Shared, "none", PassList::parse)?,
            compares: environment.get("ALLHANDS_COMPARE", Scope::Shared, "0", parse_flag)?,
        })
    }
}

/// Reads both variables. All ranks get the same settings, or else all get an error.
///
/// # Safety
/// Every rank of the world makes this call, before any other on it.
pub(crate) unsafe fn start(world: Handle) -> Result<&'static Settings, String> {
    let settings = Settings::read(&mut Environment::from_process());
    let mut hasher = DefaultHasher::new();
    format!("{:?}", settings.as_ref().ok()).hash(&mut hasher);
    // Some hosts compare unsigned numbers as signed ones.
    let mine = [hasher.finish() >> 1, !hasher.finish() >> 1];
    let mut greatest = mine;
    // SAFETY: the caller's promise.
    let is_agreed = unsafe { host::host_maximum(world, &mut greatest) } == 0 && greatest == mine;
    let settings = settings.map_err(|error| error.to_string())?;
    if !is_agreed {
        return Err(format!(
            "the ranks differ in ALLHANDS_PASS or ALLHANDS_COMPARE, which rank 0 has as {} and {}; have the launcher \
             give both to every rank, as `mpirun -x ALLHANDS_PASS` does",
            settings.pass,
            u8::from(settings.compares)
        ));
    }
    IS_ROUTING.store(settings.compares || settings.pass != PassList::default(), Relaxed);
    Ok(SETTINGS.get_or_init(|| settings))
}

/// The settings, once the ranks have agreed on them.
pub(crate) fn settings() -> Option<&'static Settings> {
    SETTINGS.get()
}
