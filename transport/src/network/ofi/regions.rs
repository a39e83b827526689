//! Registered memory, under whatever rules the provider sets.

use super::endpoint::{Endpoint, Object};
use super::library::{check, describe};
use super::offer::Offer;
use super::slots::Span;
use crate::network::{Access, Local, Region, RegionId, Remote};
use crate::{Error, Result};
use allhands_sys::fabric::*;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ptr::null_mut;

/// How often a random key may turn out to be taken.
const MAX_KEY_DRAWS: usize = 64;

/// A region that peers may write.
struct Writable {
    id: RegionId,
    start: usize,
    bytes: usize,
    /// What peers call its first byte.
    address: u64,
}

/// The registrations of one endpoint. An empty region has a place here and none in the provider.
pub(super) struct Regions {
    table: Vec<Object<fid_mr>>,
    vacant: Vec<RegionId>,
    /// By key, for the puts that come in messages.
    writable: HashMap<u64, Writable>,
    mode: i32,
    key_mask: u64,
    /// Hashing a counter under a secret gives keys that peers cannot guess, without a system call.
    secret: RandomState,
    draws: u64,
}

impl Regions {
    pub(super) fn new(offer: &Offer) -> Self {
        let domain = offer.domain();
        let key_mask = u64::MAX >> (64 - 8 * domain.mr_key_size.clamp(1, 8));
        Self {
            table: Vec::new(),
            vacant: Vec::new(),
            writable: HashMap::new(),
            mode: domain.mr_mode,
            key_mask,
            secret: RandomState::new(),
            draws: 0,
        }
    }

    pub(super) fn has_mode(&self, bits: i32) -> bool {
        self.mode & bits != 0
    }

    /// # Safety
    /// The memory stays mapped until it is removed.
    pub(super) unsafe fn add(
        &mut self,
        endpoint: &Endpoint,
        start: *mut u8,
        bytes: usize,
        access: Access,
    ) -> Result<Region> {
        let mut region = Object(null_mut());
        let mut remote = Remote::default();
        if bytes > 0 && endpoint.is_open() {
            // SAFETY: the caller's promise, and the objects are open.
            unsafe {
                region = self.register(endpoint, start, bytes, access)?;
                if self.has_mode(MEMORY_ENDPOINT) {
                    let fid = region.fid();
                    check("fi_mr_bind", call!(fid, ops => bind(fid, endpoint.port.fid(), 0)))?;
                    check("fi_mr_enable", call!(fid, ops => control(fid, COMMAND_ENABLE, null_mut())))?;
                }
                remote.key = (*region.0).key;
            }
            remote.address = if self.has_mode(MEMORY_VIRT_ADDR) { start as u64 } else { 0 };
        }
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.table.push(Object(null_mut()));
            RegionId(self.table.len() as u32 - 1)
        });
        if !region.0.is_null() && access != Access::Local {
            let start = start.expose_provenance();
            self.writable.insert(remote.key, Writable { id, start, bytes, address: remote.address });
        }
        self.table[id.0 as usize] = region;
        Ok(Region { id, remote })
    }

    unsafe fn register(
        &mut self,
        endpoint: &Endpoint,
        start: *mut u8,
        bytes: usize,
        access: Access,
    ) -> Result<Object<fid_mr>> {
        let remote_rights = match access {
            Access::Local => 0,
            Access::RemoteWrite => FLAG_REMOTE_WRITE,
            Access::RemoteAll => FLAG_REMOTE_WRITE | FLAG_REMOTE_READ,
        };
        let rights = FLAG_SEND | FLAG_RECV | FLAG_READ | FLAG_WRITE | remote_rights;
        let (domain, mut region, mut status) = (&endpoint.domain, null_mut(), STATUS_NOKEY);
        for _ in 0..MAX_KEY_DRAWS {
            self.draws += 1;
            let key = if self.has_mode(MEMORY_PROV_KEY) { 0 } else { self.secret.hash_one(self.draws) & self.key_mask };
            // SAFETY: the domain is open and the memory mapped.
            status = unsafe {
                call!(domain.0, mr => reg(domain.fid(), start.cast(), bytes, rights, 0, key, 0, &mut region, null_mut()))
            };
            if status != STATUS_NOKEY {
                break;
            }
        }
        if status < 0 {
            let mend = if status == STATUS_NOMEM { "; raise the limit on locked memory (ulimit -l)" } else { "" };
            return Err(Error::system(&format!("register {bytes} bytes with libfabric"), describe(status) + mend));
        }
        Ok(Object(region))
    }

    pub(super) fn remove(&mut self, id: RegionId) {
        let region = &mut self.table[id.0 as usize];
        // SAFETY: an entry is null or an open registration.
        if let Some(key) = unsafe { region.0.as_ref() }.map(|region| region.key)
            && self.writable.get(&key).is_some_and(|writable| writable.id == id)
        {
            self.writable.remove(&key);
        }
        region.close();
        self.vacant.push(id);
    }

    /// Ends every registration. Their identifiers stay valid.
    pub(super) fn close_all(&mut self) {
        self.table.iter_mut().for_each(Object::close);
        self.writable.clear();
    }

    /// Does a peer's put as a NIC would, and says whether it was allowed.
    pub(super) fn store(&self, address: u64, key: u64, data: &[u8]) -> bool {
        let Some(region) = self.writable.get(&key) else { return false };
        let offset = address.wrapping_sub(region.address) as usize;
        let fits = region.bytes.checked_sub(data.len()).is_some_and(|last| offset <= last);
        if fits {
            let target = std::ptr::with_exposed_provenance_mut::<u8>(region.start + offset);
            // SAFETY: it lies in memory that was registered for peers to write.
            unsafe { target.copy_from_nonoverlapping(data.as_ptr(), data.len()) };
        }
        fits
    }

    pub(super) fn span(&self, local: Local) -> Span {
        assert!(local.region.is_some() || !self.has_mode(MEMORY_LOCAL), "this provider needs a local region");
        // SAFETY: an entry is null or an open registration.
        let region = local.region.and_then(|id| unsafe { self.table[id.0 as usize].0.as_ref() });
        Span { start: local.start, bytes: local.bytes, descriptor: region.map_or(null_mut(), |region| region.mem_desc) }
    }
}
