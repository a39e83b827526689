//! Finding the provider and the device.

use super::offer::{Offer, family, query};
use crate::network::{Nic, Options, names::nearest};
use crate::{Error, Result};
use allhands_sys::fabric::FLAG_ATOMIC;
use std::net::IpAddr;

/// The providers that are tried unasked. The others stay on one host, or are slower than TCP.
pub(super) const PREFERRED: [&str; 6] = ["cxi", "efa", "opx", "psm2", "verbs", "tcp"];

/// What a provider offers through its fastest stack of layers.
pub(super) fn offers(provider: &str, loopback: bool) -> Result<Vec<Offer>> {
    // Before libfabric 1.18 the fast TCP provider is called `net`. It has no atomics, and asking adds a slow layer.
    let attempts = match provider {
        "tcp" | "net" => [("net", 0), ("tcp", 0)],
        _ => [(provider, FLAG_ATOMIC), (provider, 0)],
    };
    for (name, capabilities) in attempts {
        let mut offers = query(Some(name), capabilities, loopback)?;
        offers.retain(|offer| !loopback || offer.host().is_some_and(|host| host.is_loopback()));
        let cost = |offer: &Offer| (offer.provider().contains("ofi_rxd"), offer.provider().contains(';'));
        if let Some(least) = offers.iter().map(cost).min() {
            offers.retain(|offer| cost(offer) == least);
            return Ok(offers);
        }
    }
    Ok(Vec::new())
}

/// The offers to try in turn, at most one for each provider and never none.
pub(super) fn candidates(provider: Option<&str>, options: &Options) -> Result<Vec<(Offer, Nic)>> {
    let mut chosen = Vec::new();
    let mut passed_over = Vec::new();
    for name in provider.as_ref().map_or(&PREFERRED[..], std::slice::from_ref) {
        let over_sockets = matches!(family(name), "tcp" | "udp" | "sockets");
        let (matching, others): (Vec<_>, Vec<_>) =
            offers(name, over_sockets && options.one_host && options.device.is_none())?
                .into_iter()
                .partition(|offer| options.device.as_ref().is_none_or(|device| offer.is_on(device)));
        let best = best(matching, options);
        if let Some((offer, _)) = best.as_ref().filter(|(offer, _)| offer.host().is_some_and(|host| host.is_loopback()))
            && !options.one_host
            && options.device.is_none()
            && chosen.is_empty()
        {
            return Err(Error::Unavailable(format!(
                "libfabric's {} provider finds only loopback, which the job's other hosts cannot reach; bring up a \
                 network interface on this host",
                offer.family()
            )));
        }
        chosen.extend(best);
        passed_over.extend(others);
    }
    if let (Some(device), true, false) = (&options.device, chosen.is_empty(), passed_over.is_empty()) {
        let devices = distinct(&passed_over, Offer::device);
        let providers = distinct(&passed_over, Offer::family).join(" or ");
        let advice = advise(device, &devices);
        return Err(Error::Setting(format!("libfabric's {providers} provider has no device {device:?}{advice}")));
    }
    if let Some(port) = options.port.filter(|&port| port != 1) {
        return Err(Error::Setting(format!(
            "libfabric cannot choose port {port} of a device; use the verbs transport"
        )));
    }
    match provider {
        _ if !chosen.is_empty() => Ok(chosen),
        None => Err(no_provider()),
        Some(name) => {
            let advice = advise(name, &distinct(&query(None, 0, false)?, Offer::family));
            let message = format!("libfabric has no provider {name:?} that works on this host{advice}");
            Err(if PREFERRED.contains(&name) { Error::Unavailable(message) } else { Error::Setting(message) })
        }
    }
}

/// The nearest device that other hosts can reach. A host's ranks take equally near NICs in turn.
fn best(mut offers: Vec<Offer>, options: &Options) -> Option<(Offer, Nic)> {
    let distance = |offer: &Offer| {
        let pci_address = offer.pci_address();
        let is_meant = |name: &String| pci_address.as_ref() == Some(name) || offer.is_on(name);
        // An interface's card says nothing about the network that it is on.
        let known =
            options.device_distances.iter().filter(|_| offer.family() != "tcp").find(|(name, _)| is_meant(name));
        known.map(|&(_, distance)| distance)
    };
    let cost = |offer: &Offer| {
        let host = offer.host();
        let link_local = matches!(host, Some(IpAddr::V6(host)) if host.is_unicast_link_local());
        let loopback = host.is_some_and(|host| host.is_loopback());
        (loopback, link_local, distance(offer).unwrap_or(u32::MAX), !host.is_some_and(|host| host.is_ipv4()))
    };
    let (least, all) = (offers.iter().map(cost).min()?, distinct(&offers, Offer::device).len());
    offers.retain(|offer| cost(offer) == least);
    let (mut devices, is_placed) = (distinct(&offers, Offer::device), distance(&offers[0]).is_some());
    // Interfaces that hwloc does not know as NICs may lie on networks that do not meet, so all ranks take the first.
    if !is_placed && offers[0].host().is_some() {
        devices.truncate(1);
    }
    let equals = devices.len();
    let reason = match (equals, is_placed) {
        _ if options.device.is_some() => "ALLHANDS_DEVICE names it".to_owned(),
        _ if all == 1 => "it is the only one".to_owned(),
        (1, true) => format!("it is the nearest of {all}"),
        (1, false) => format!("it is the first of {all} interfaces that other hosts may reach"),
        (_, true) => format!("it is one of the {equals} nearest of {all}, which the host's ranks take in turn"),
        (_, false) => format!("hwloc cannot place the {equals} NICs, so the host's ranks take them in turn"),
    };
    let name = devices.swap_remove((options.host_index + options.rail) % equals);
    let offer = offers.into_iter().find(|offer| offer.device() == name)?;
    let place = offer.pci_address().map(|address| format!(", PCI {address}")).unwrap_or_default();
    let (version, provider, longest) = (offer.library.version, offer.provider(), offer.max_transfer());
    let details = format!("libfabric {version}, provider {provider}{place}, transfers of up to {longest} bytes");
    (options.rail < equals).then(|| (offer, Nic { name, reason, details, equals, ..Nic::default() }))
}

/// One name of each offer, in order and without repeats.
pub(super) fn distinct(offers: &[Offer], name: fn(&Offer) -> &str) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    offers.iter().map(name).filter(|name| seen.insert(*name)).map(str::to_owned).collect()
}

fn advise(typed: &str, known: &[String]) -> String {
    let guess = nearest(typed, known.iter().map(String::as_str)).map(|name| format!(" (did you mean {name}?)"));
    let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
    format!("{}; it has {known}", guess.unwrap_or_default())
}

pub(super) fn no_provider() -> Error {
    let tried = PREFERRED.join(", ");
    Error::Unavailable(format!("none of libfabric's providers {tried} works on this host; does FI_PROVIDER hide them?"))
}
