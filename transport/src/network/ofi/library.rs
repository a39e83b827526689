//! Loading libfabric, and reading its statuses.

use crate::network::names;
use crate::{Error, Result};
use allhands_sys::fabric::Library;
use std::sync::OnceLock;

pub(super) fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();
    LIBRARY.get_or_init(load).as_ref().map_err(Error::clone)
}

/// What this host's devices need and libfabric takes only from the environment, and only while it loads.
fn defaults() -> Vec<(&'static str, &'static str)> {
    let (devices, native) = (names::rdma_devices(), names::native_providers());
    let mut defaults = Vec::new();
    if !devices.is_empty() || !native.is_empty() {
        // Its cache of registrations hooks the allocator, and keeps a key alive after deregistration.
        defaults.push(("FI_MR_CACHE_MAX_COUNT", "0"));
    }
    if native.contains(&"psm2") {
        // It connects inside the first transfer, and ends the process if the peer does not poll within this time.
        defaults.push(("FI_PSM2_CONN_TIMEOUT", "7200"));
    }
    if devices.iter().any(|device| device.starts_with("rxe")) {
        // Completion queues grow with this number, and the default asks for more than soft-RoCE has.
        defaults.push(("FI_UNIVERSE_SIZE", "64"));
    }
    defaults.retain(|(name, _)| std::env::var_os(name).is_none());
    defaults
}

fn load() -> Result<Library> {
    let defaults = defaults();
    for (name, value) in &defaults {
        // SAFETY: only C code reading the environment on another thread could race with this. Loading libfabric
        // already rules that out, because its providers set variables themselves.
        unsafe { std::env::set_var(name, value) };
    }
    let library = Library::open().map_err(|error| Error::Unavailable(error.to_string()));
    for (name, _) in defaults {
        // SAFETY: as above.
        unsafe { std::env::remove_var(name) };
    }
    library
}

pub(super) fn describe(status: isize) -> String {
    library().map_or_else(|error| error.to_string(), |library| library.describe(status))
}

/// Turns a negative status into an error that names the call.
pub(super) fn check(call: &str, status: isize) -> Result<()> {
    if status < 0 {
        let cause = describe(status);
        return Err(Error::System(format!("libfabric's {call} failed: {cause}; FI_LOG_LEVEL=warn shows more")));
    }
    Ok(())
}
