//! The network over libfabric: one reliable datagram endpoint for each rank.
//!
//! A signal is a write's remote completion data. Where a provider has none, it is a message sent once the write has
//! been delivered, or one that carries a short put's data too. libfabric cannot drop one peer, so
//! [`sever`](super::Network::sever) closes the endpoint unless that peer's process is known to be gone. Over TCP,
//! callers' memory is taken back without that: `doors.rs` says how.

/// Calls through an object's table, as libfabric's inline functions do.
macro_rules! call {
    ($object:expr, $($table:ident).+ => $function:ident($($argument:expr),* $(,)?)) => {
        ((*(*$object).$($table).+).$function.expect("providers fill their tables"))($($argument),*) as isize
    };
}

mod address;
mod closing;
mod discovery;
mod doors;
mod endpoint;
mod failure;
mod habits;
mod library;
mod loans;
mod loss;
mod messages;
mod offer;
mod progress;
mod regions;
mod slots;
mod state;
mod transfers;

use super::{Directory, Opened, Options};
use crate::Result;
use offer::Offer;

/// Opens an endpoint of the named provider, or of the best one that works.
pub fn open(provider: Option<&str>, options: &Options, directory: Directory) -> Result<Opened> {
    let mut failure = None;
    for (offer, nic) in discovery::candidates(provider, options)? {
        match endpoint::Endpoint::open(&offer, options.ranks) {
            Ok(endpoint) => {
                let network = Box::new(state::Ofi::new(endpoint, offer, options, directory)?);
                return Ok(Opened { network, notices: Vec::new(), nics: vec![nic] });
            }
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
