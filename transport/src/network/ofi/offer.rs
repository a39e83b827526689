//! What libfabric says that it can open.

use super::library::{check, library};
use crate::Result;
use allhands_sys::fabric::*;
use std::ffi::{CStr, CString, c_char};
use std::net::IpAddr;
use std::ptr;

/// One way to open an endpoint: an `fi_info` that we own.
pub(super) struct Offer {
    pub(super) library: &'static Library,
    pub(super) raw: *mut fi_info,
}

// SAFETY: it is plain data with one owner, and any thread may free it.
unsafe impl Send for Offer {}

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

    /// Whether it is TCP with no layer on top, whose endpoints cost only a socket.
    pub(super) fn is_plain_tcp(&self) -> bool {
        matches!(self.provider(), "tcp" | "net")
    }

    pub(super) fn device(&self) -> &str {
        self.text(self.domain().name)
    }

    /// Whether its device is called `name`. EFA's domains add their kind to the name that the kernel gives.
    pub(super) fn is_on(&self, name: &str) -> bool {
        [self.device(), self.device().trim_end_matches("-rdm")].iter().any(|own| own.eq_ignore_ascii_case(name.trim()))
    }

    /// Its device's PCI address, in the form `0000:c1:00.0`, if the provider tells.
    pub(super) fn pci_address(&self) -> Option<String> {
        // SAFETY: both pointers are null or the description's own, and the bus's type says what the union holds.
        let pci =
            unsafe { self.info().nic.as_ref()?.bus_attr.as_ref().filter(|bus| bus.bus_type == FI_BUS_PCI)?.attr.pci };
        Some(format!("{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id, pci.bus_id, pci.device_id, pci.function_id))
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

pub(super) fn family(provider: &str) -> &str {
    match provider.split(';').next().unwrap_or(provider) {
        "net" => "tcp",
        core => core,
    }
}

/// What a provider, or every provider, offers that has the capabilities and can live with what we obey.
pub(super) fn query(provider: Option<&str>, capabilities: u64, loopback: bool) -> Result<Vec<Offer>> {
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
        match (hints.library.fi_getinfo)(hints.library.interface(), node, ptr::null(), flags, hints.raw, &mut list)
            as isize
        {
            STATUS_NODATA => return Ok(Vec::new()),
            status => check("fi_getinfo", status)?,
        }
        let offers =
            std::iter::successors(list.as_ref(), |info| info.next.as_ref()).map(|info| Offer::copy(info)).collect();
        (hints.library.fi_freeinfo)(list);
        offers
    }
}
