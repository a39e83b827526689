//! Finding the provider and the device.

use super::{check, library};
use crate::network::{Options, names::nearest};
use crate::{Error, Result};
use allhands_sys::fabric::*;
use std::ffi::{CStr, CString, c_char};
use std::net::IpAddr;
use std::ptr;

/// The providers that are tried unasked. The others stay on one host, or are slower than TCP.
pub(super) const PREFERRED: [&str; 6] = ["cxi", "efa", "opx", "psm2", "verbs", "tcp"];

/// One way to open an endpoint: an `fi_info` that we own.
pub(super) struct Offer {
    library: &'static Library,
    pub(super) raw: *mut fi_info,
}

impl Offer {
    /// # Safety
    /// `original` is a valid description, or null for a blank one.
    unsafe fn copy(original: *const fi_info) -> Result<Self> {
        let library = library()?;
        // SAFETY: the caller's promise.
        let raw = unsafe { (library.fi_dupinfo)(original) };
        check("fi_dupinfo", if raw.is_null() { STATUS_NOMEM } else { 0 })?;
        Ok(Self { library, raw })
    }

    pub(super) fn info(&self) -> &fi_info {
        // SAFETY: we own it.
        unsafe { &*self.raw }
    }

    pub(super) fn domain(&self) -> &fi_domain_attr {
        // SAFETY: libfabric fills every attribute of a description.
        unsafe { &*self.info().domain_attr }
    }

    pub(super) fn max_transfer(&self) -> usize {
        // SAFETY: as in `domain`.
        unsafe { (*self.info().ep_attr).max_msg_size }
    }

    /// The longest transfer that the provider copies before the call returns, if asked to.
    pub(super) fn max_inject(&self) -> usize {
        // SAFETY: as in `domain`.
        unsafe { (*self.info().tx_attr).inject_size }
    }

    fn text(&self, string: *const c_char) -> &str {
        // SAFETY: the callers pass this description's own strings.
        if string.is_null() { "" } else { unsafe { CStr::from_ptr(string) }.to_str().unwrap_or("") }
    }

    /// The provider with its layers, such as `verbs;ofi_rxm`.
    pub(super) fn provider(&self) -> &str {
        // SAFETY: as in `domain`.
        self.text(unsafe { (*self.info().fabric_attr).prov_name })
    }

    /// The provider as users name it.
    pub(super) fn family(&self) -> &str {
        family(self.provider())
    }

    pub(super) fn device(&self) -> &str {
        self.text(self.domain().name)
    }

    /// The endpoint's IP address, if it has one.
    pub(super) fn host(&self) -> Option<IpAddr> {
        let info = self.info();
        let is_socket = matches!(info.addr_format, FORMAT_SOCKADDR | FORMAT_SOCKADDR_IN | FORMAT_SOCKADDR_IN6);
        if !is_socket || info.src_addr.is_null() {
            return None;
        }
        // SAFETY: a socket address starts with its family, which says what follows.
        unsafe {
            match i32::from(*info.src_addr.cast::<libc::sa_family_t>()) {
                libc::AF_INET => {
                    Some((*info.src_addr.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into())
                }
                libc::AF_INET6 => Some((*info.src_addr.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into()),
                _ => None,
            }
        }
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        // SAFETY: it came from `fi_dupinfo`.
        unsafe { (self.library.fi_freeinfo)(self.raw) }
    }
}

fn family(provider: &str) -> &str {
    match provider.split(';').next().unwrap_or(provider) {
        "net" => "tcp",
        core => core,
    }
}

/// What a provider, or every provider, offers that has the capabilities and can live with what we obey.
fn query(provider: Option<&str>, capabilities: u64, loopback: bool) -> Result<Vec<Offer>> {
    let Ok(provider) = provider.map(CString::new).transpose() else { return Ok(Vec::new()) };
    let (node, flags) = if loopback { (c"127.0.0.1".as_ptr(), FLAG_SOURCE) } else { (ptr::null(), 0) };
    // SAFETY: a blank description has all its attributes, and frees its name with `free`. The list is valid until freed.
    unsafe {
        let hints = Offer::copy(ptr::null())?;
        let wanted = &mut *hints.raw;
        wanted.caps = FLAG_MSG | FLAG_RMA | capabilities;
        wanted.mode = FLAG_CONTEXT | FLAG_CONTEXT2 | FLAG_RX_CQ_DATA;
        (*wanted.ep_attr).type_ = FI_EP_RDM;
        let domain = &mut *wanted.domain_attr;
        domain.mr_mode = MEMORY_LOCAL | MEMORY_VIRT_ADDR | MEMORY_ALLOCATED | MEMORY_PROV_KEY | MEMORY_ENDPOINT;
        domain.threading = FI_THREAD_DOMAIN;
        domain.data_progress = FI_PROGRESS_MANUAL;
        domain.resource_mgmt = FI_RM_ENABLED;
        if let Some(provider) = provider {
            (*wanted.fabric_attr).prov_name = libc::strdup(provider.as_ptr());
        }

        let mut list = ptr::null_mut();
        match (hints.library.fi_getinfo)(VERSION, node, ptr::null(), flags, hints.raw, &mut list) as isize {
            STATUS_NODATA => return Ok(Vec::new()),
            status => check("fi_getinfo", status)?,
        }
        let offers =
            std::iter::successors(list.as_ref(), |info| info.next.as_ref()).map(|info| Offer::copy(info)).collect();
        (hints.library.fi_freeinfo)(list);
        offers
    }
}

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
pub(super) fn candidates(provider: Option<&str>, options: &Options) -> Result<Vec<Offer>> {
    let mut chosen = Vec::new();
    let mut passed_over = Vec::new();
    for name in provider.as_ref().map_or(&PREFERRED[..], std::slice::from_ref) {
        let over_sockets = matches!(family(name), "tcp" | "udp" | "sockets");
        let (matching, others): (Vec<_>, Vec<_>) =
            offers(name, over_sockets && options.one_host && options.device.is_none())?.into_iter().partition(
                |offer| options.device.as_ref().is_none_or(|device| device.trim().eq_ignore_ascii_case(offer.device())),
            );
        let best = best(matching, options);
        if let Some(offer) = best.as_ref().filter(|offer| offer.host().is_some_and(|host| host.is_loopback()))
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
fn best(mut offers: Vec<Offer>, options: &Options) -> Option<Offer> {
    let distance = |offer: &Offer| {
        options.device_distances.iter().find(|(device, _)| device == offer.device()).map(|&(_, distance)| distance)
    };
    let cost = |offer: &Offer| {
        let host = offer.host();
        let link_local = matches!(host, Some(IpAddr::V6(host)) if host.is_unicast_link_local());
        let loopback = host.is_some_and(|host| host.is_loopback());
        (loopback, link_local, distance(offer).unwrap_or(u32::MAX), !host.is_some_and(|host| host.is_ipv4()))
    };
    let least = offers.iter().map(cost).min()?;
    offers.retain(|offer| cost(offer) == least);
    // Interfaces that hwloc does not know as NICs may lie on networks that do not meet, so all ranks take the first.
    let devices = distinct(&offers, Offer::device);
    let turn = if distance(&offers[0]).is_some() { options.host_index % devices.len() } else { 0 };
    offers.into_iter().find(|offer| offer.device() == devices[turn])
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
