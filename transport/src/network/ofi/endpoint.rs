//! libfabric's objects and the calls on them.

use super::library::{check, library};
use super::offer::Offer;
use super::slots::{RECEIVES, Span, TRANSFERS};
use crate::Result;
use crate::network::{Atomic, Remote};
use allhands_sys::fabric::*;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{self, null_mut};

/// Room for the completions of all transfers and receives, and as many again for signals.
const QUEUE_ENTRIES: usize = 2 * (TRANSFERS + RECEIVES);

/// The peers for which TCP's address vector has room at first. It grows, which those of other providers may not.
const FIRST_ADDRESSES: u32 = 1024;

/// The longest endpoint name that we accept from a provider.
const MAX_NAME_BYTES: usize = 256;

/// An object of libfabric, closed when dropped. Every such structure starts with its `fid`.
pub(super) struct Object<Kind>(pub(super) *mut Kind);

// SAFETY: `FI_THREAD_DOMAIN` lets any thread call, one at a time, and one owner holds all of a domain's objects.
unsafe impl<Kind> Send for Object<Kind> {}

impl<Kind> Object<Kind> {
    fn open(call: &str, open: impl FnOnce(*mut *mut Kind) -> isize) -> Result<Self> {
        let mut raw = null_mut();
        check(call, open(&mut raw))?;
        Ok(Self(raw))
    }

    pub(super) fn fid(&self) -> *mut fid {
        self.0.cast()
    }

    pub(super) fn close(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the object is open, and is forgotten below.
            let status = unsafe { call!(self.fid(), ops => close(self.fid())) };
            if let Err(error) = check("fi_close", status) {
                tracing::warn!("{error}");
            }
            self.0 = null_mut();
        }
    }
}

impl<Kind> Drop for Object<Kind> {
    fn drop(&mut self) {
        self.close();
    }
}

impl Object<fid_ep> {
    pub(super) fn name(&self) -> Result<Vec<u8>> {
        assert!(!self.0.is_null(), "a closed endpoint has no name");
        let mut name = vec![0; MAX_NAME_BYTES];
        let mut bytes = name.len();
        // SAFETY: the endpoint is open, and the buffer has that length.
        check("fi_getname", unsafe { call!(self.0, cm => getname(self.fid(), name.as_mut_ptr().cast(), &mut bytes)) })?;
        name.truncate(bytes);
        Ok(name)
    }
}

/// What every transfer names. Its methods need the endpoint open, and its memory and context valid until it ends.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) port: *mut fid_ep,
    pub(super) peer: fi_addr_t,
    pub(super) local: Span,
    pub(super) context: *mut c_void,
    pub(super) flags: u64,
}

impl Request {
    pub(super) unsafe fn send(mut self) -> isize {
        let message = fi_msg {
            msg_iov: &libc::iovec { iov_base: self.local.start.cast(), iov_len: self.local.bytes },
            desc: &mut self.local.descriptor,
            iov_count: 1,
            addr: self.peer,
            context: self.context,
            data: 0,
        };
        // SAFETY: the caller's promise.
        unsafe { call!(self.port, msg => sendmsg(self.port, &message, self.flags)) }
    }

    /// `fi_writedata` in the form that takes flags, since its default may wait for an acknowledgement.
    pub(super) unsafe fn write(mut self, target: Remote, signal: Option<u32>) -> isize {
        self.flags |= signal.map_or(0, |_| FLAG_REMOTE_CQ_DATA);
        // SAFETY: the caller's promise.
        with_message(self, target, signal.unwrap_or(0), |message| unsafe {
            call!(self.port, rma => writemsg(self.port, message, self.flags))
        })
    }

    pub(super) unsafe fn read(self, from: Remote) -> isize {
        // SAFETY: the caller's promise.
        with_message(self, from, 0, |message| unsafe {
            call!(self.port, rma => readmsg(self.port, message, FLAG_COMPLETION))
        })
    }

    /// The local memory is 16 aligned bytes of room for the operands.
    pub(super) unsafe fn atomic(self, at: Remote, op: Atomic, old: Span) -> isize {
        let Request { peer, local: Span { start, descriptor, .. }, context, .. } = self;
        let (port, operands) = (self.port, start.cast::<u64>());
        // SAFETY: the caller's promise.
        unsafe {
            match op {
                Atomic::Add(term) => {
                    operands.write(term);
                    call!(port, atomic => readwrite(
                        port, operands.cast(), 1, descriptor, old.start.cast(), old.descriptor,
                        peer, at.address, at.key, FI_UINT64, FI_SUM, context,
                    ))
                }
                Atomic::CompareSwap { expected, new } => {
                    operands.cast::<[u64; 2]>().write([new, expected]);
                    call!(port, atomic => compwrite(
                        port, operands.cast(), 1, descriptor, operands.add(1).cast(), descriptor,
                        old.start.cast(), old.descriptor, peer, at.address, at.key, FI_UINT64, FI_CSWAP, context,
                    ))
                }
            }
        }
    }
}

/// An enabled endpoint with its parents, in the order in which they close.
///
/// The unsafe methods need it open.
pub(super) struct Endpoint {
    pub(super) port: Object<fid_ep>,
    queue: Object<fid_cq>,
    addresses: Object<fid_av>,
    pub(super) domain: Object<fid_domain>,
    _fabric: Object<fid_fabric>,
}

impl Endpoint {
    pub(super) fn open(offer: &Offer, ranks: u32) -> Result<Self> {
        let library = library()?;
        let mut queue_shape =
            fi_cq_attr { size: QUEUE_ENTRIES, format: FI_CQ_FORMAT_DATA, wait_obj: FI_WAIT_NONE, ..Default::default() };
        let count = if offer.is_plain_tcp() { ranks.min(FIRST_ADDRESSES) } else { ranks } as usize;
        let mut table_shape = fi_av_attr { type_: offer.domain().av_type, count, ..Default::default() };
        // SAFETY: each call gets open objects, and attributes that outlive it.
        unsafe {
            let fabric = Object::open("fi_fabric", |out| {
                (library.fi_fabric)(offer.info().fabric_attr, out, null_mut()) as isize
            })?;
            let domain =
                Object::open("fi_domain", |out| call!(fabric.0, ops => domain(fabric.0, offer.raw, out, null_mut())))?;
            let parent = domain.0;
            let addresses = Object::open(
                "fi_av_open",
                |out| call!(parent, ops => av_open(parent, &mut table_shape, out, null_mut())),
            )?;
            let queue = Object::open(
                "fi_cq_open",
                |out| call!(parent, ops => cq_open(parent, &mut queue_shape, out, null_mut())),
            )?;
            let mut endpoint = Self { port: Object(null_mut()), queue, addresses, domain, _fabric: fabric };
            endpoint.port = endpoint.open_another(offer)?;
            Ok(endpoint)
        }
    }

    /// Opens an endpoint that shares this one's domain, addresses and queue, and must be closed before they are.
    pub(super) fn open_another(&self, offer: &Offer) -> Result<Object<fid_ep>> {
        let parent = self.domain.0;
        // SAFETY: each call gets open objects.
        unsafe {
            let port =
                Object::open("fi_endpoint", |out| call!(parent, ops => endpoint(parent, offer.raw, out, null_mut())))?;
            let fid = port.fid();
            check("fi_ep_bind", call!(fid, ops => bind(fid, self.addresses.fid(), 0)))?;
            check("fi_ep_bind", call!(fid, ops => bind(fid, self.queue.fid(), FLAG_SEND | FLAG_RECV)))?;
            check("fi_enable", call!(fid, ops => control(fid, COMMAND_ENABLE, null_mut())))?;
            Ok(port)
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.port.0.is_null()
    }

    /// Asks the endpoint, because a provider may advertise atomics that it lacks.
    pub(super) unsafe fn has_atomics(&self, offer: &Offer) -> bool {
        let (port, mut count) = (self.port.0, 0);
        // SAFETY: the table exists where it is not null.
        unsafe {
            offer.info().caps & FLAG_ATOMIC != 0
                && !(*port).atomic.is_null()
                && call!(port, atomic => readwritevalid(port, FI_UINT64, FI_SUM, &mut count)) == 0
                && call!(port, atomic => compwritevalid(port, FI_UINT64, FI_CSWAP, &mut count)) == 0
        }
    }

    pub(super) fn insert(&self, name: &[u8]) -> Option<fi_addr_t> {
        // The provider reads as many bytes as its format has, whatever the peer published.
        let mut padded = [0_u64; MAX_NAME_BYTES / 8 + 1];
        bytemuck::cast_slice_mut(&mut padded).get_mut(..name.len())?.copy_from_slice(name);
        let (table, mut address) = (self.addresses.0, 0);
        // SAFETY: the table is open as long as `self`, and the buffer holds any name.
        let inserted =
            unsafe { call!(table, ops => insert(table, padded.as_ptr().cast(), 1, &mut address, 0, null_mut())) };
        (inserted == 1).then_some(address)
    }

    pub(super) unsafe fn receive(&self, into: Span, context: *mut c_void) -> isize {
        let (port, anyone) = (self.port.0, fi_addr_t::MAX);
        // SAFETY: the caller's promise.
        unsafe { call!(port, msg => recv(port, into.start.cast(), into.bytes, into.descriptor, anyone, context)) }
    }

    /// Drives the provider, and returns how many entries it filled or a status.
    pub(super) fn completions(&self, entries: &mut [MaybeUninit<fi_cq_data_entry>]) -> isize {
        // SAFETY: the queue is open as long as `self`, and has this format.
        unsafe { call!(self.queue.0, ops => read(self.queue.0, entries.as_mut_ptr().cast(), entries.len())) }
    }

    pub(super) fn failure(&self) -> Option<fi_cq_err_entry> {
        // Later versions of the structure are longer, and the second entry is room for that.
        let mut entries = [fi_cq_err_entry::default(); 2];
        // SAFETY: the queue is open as long as `self`.
        (unsafe { call!(self.queue.0, ops => readerr(self.queue.0, entries.as_mut_ptr(), 0)) } > 0)
            .then_some(entries[0])
    }
}

fn with_message(mut request: Request, remote: Remote, data: u32, post: impl FnOnce(&fi_msg_rma) -> isize) -> isize {
    let bytes = request.local.bytes;
    post(&fi_msg_rma {
        msg_iov: &libc::iovec { iov_base: request.local.start.cast(), iov_len: bytes },
        desc: ptr::from_mut(&mut request.local.descriptor),
        iov_count: 1,
        addr: request.peer,
        rma_iov: &fi_rma_iov { addr: remote.address, len: bytes, key: remote.key },
        rma_iov_count: 1,
        context: request.context,
        data: data.into(),
    })
}
