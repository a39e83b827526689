//! Registered memory, under whatever rules the provider sets.

use super::discovery::Offer;
use super::endpoint::{Endpoint, Object};
use super::slots::Span;
use super::{check, describe};
use crate::network::{Access, Local, Region, RegionId, Remote};
use crate::{Error, Result};
use allhands_sys::fabric::*;
use std::hash::{BuildHasher, RandomState};
use std::ptr::null_mut;

/// How often a random key may turn out to be taken.
const MAX_KEY_DRAWS: usize = 64;

/// The registrations of one endpoint. An empty region has a place here and none in the provider.
pub(super) struct Regions {
    table: Vec<Object<fid_mr>>,
    vacant: Vec<RegionId>,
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
        self.table[id.0 as usize].close();
        self.vacant.push(id);
    }

    /// Ends every registration. Their identifiers stay valid.
    pub(super) fn close_all(&mut self) {
        self.table.iter_mut().for_each(Object::close);
    }

    pub(super) fn span(&self, local: Local) -> Span {
        assert!(local.region.is_some() || !self.has_mode(MEMORY_LOCAL), "this provider needs a local region");
        // SAFETY: an entry is null or an open registration.
        let region = local.region.and_then(|id| unsafe { self.table[id.0 as usize].0.as_ref() });
        Span { start: local.start, bytes: local.bytes, descriptor: region.map_or(null_mut(), |region| region.mem_desc) }
    }
}
