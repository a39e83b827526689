//! The network over libfabric: one reliable datagram endpoint for each rank.
//!
//! A signal is a write's remote completion data. Where a provider has none, it is a message sent once the write has
//! been delivered. libfabric cannot drop one peer, so [`Network::sever`] closes the endpoint unless that peer's
//! process is known to be gone.

/// Calls through an object's table, as libfabric's inline functions do.
macro_rules! call {
    ($object:expr, $($table:ident).+ => $function:ident($($argument:expr),* $(,)?)) => {
        ((*(*$object).$($table).+).$function.expect("providers fill their tables"))($($argument),*) as isize
    };
}

mod address;
mod discovery;
mod endpoint;
mod failure;
mod loss;
mod progress;
mod regions;
mod slots;
mod transfers;

use super::{Directory, Network, Options, names};
use crate::{Error, Result};
use allhands_sys::fabric::Library;
use discovery::Offer;
use std::sync::OnceLock;

/// Opens an endpoint of the named provider, or of the best one that works.
pub fn open(provider: Option<&str>, options: &Options, directory: Directory) -> Result<Box<dyn Network>> {
    let mut failure = None;
    for offer in discovery::candidates(provider, options)? {
        match endpoint::Endpoint::open(&offer, options.ranks) {
            Ok(endpoint) => return Ok(Box::new(transfers::Ofi::new(endpoint, &offer, options, directory)?)),
            Err(error) => {
                tracing::warn!("cannot use {} on {}: {error}", offer.provider(), offer.device());
                failure.get_or_insert(error);
            }
        }
    }
    Err(failure.expect("there is a candidate, or discovery fails"))
}

/// The providers from which [`open`] picks when none is named, best first, each with its devices.
pub fn providers() -> Result<Vec<(String, Vec<String>)>> {
    let mut found = Vec::new();
    for provider in discovery::PREFERRED {
        let offers = discovery::offers(provider, false)?;
        if !offers.is_empty() {
            found.push((provider.to_owned(), discovery::distinct(&offers, Offer::device)));
        }
    }
    if found.is_empty() { Err(discovery::no_provider()) } else { Ok(found) }
}

fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();
    LIBRARY.get_or_init(load).as_ref().map_err(Error::clone)
}

/// libfabric takes two settings that RDMA devices need only from the environment, and only while it loads.
fn load() -> Result<Library> {
    let devices = names::rdma_devices();
    let mut defaults = Vec::new();
    if !devices.is_empty() {
        // Its cache of registrations hooks the allocator, and keeps a key alive after deregistration.
        defaults.push(("FI_MR_CACHE_MAX_COUNT", "0"));
    }
    if devices.iter().any(|device| device.starts_with("rxe")) {
        // Completion queues grow with this number, and the default asks for more than soft-RoCE has.
        defaults.push(("FI_UNIVERSE_SIZE", "64"));
    }
    defaults.retain(|(name, _)| std::env::var_os(name).is_none());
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

fn describe(status: isize) -> String {
    library().map_or_else(|error| error.to_string(), |library| library.describe(status))
}

/// Turns a negative status into an error that names the call.
fn check(call: &str, status: isize) -> Result<()> {
    if status < 0 {
        let cause = describe(status);
        return Err(Error::System(format!("libfabric's {call} failed: {cause}; FI_LOG_LEVEL=warn shows more")));
    }
    Ok(())
}
