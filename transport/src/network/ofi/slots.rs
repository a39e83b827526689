//! The memory that the provider borrows while an operation is in flight, and the messages that it holds.

use crate::network::{MAX_CONTROL_BYTES, Token};
use crate::{Error, Result, WorldRank};
use allhands_sys::fabric::fi_context2;
use memmap2::{MmapOptions, MmapRaw};
use std::ffi::c_void;
use std::mem::offset_of;

/// Local memory as libfabric names it.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) start: *mut u8,
    pub(super) bytes: usize,
    pub(super) descriptor: *mut std::ffi::c_void,
}

/// The most transfers in flight.
pub(super) const TRANSFERS: usize = 512;

/// The most transfers in flight to one peer, so that a stopped peer leaves slots for the others.
pub(super) const TRANSFERS_PER_PEER: u32 = 128;

/// The receives kept posted for messages.
pub(super) const RECEIVES: usize = 64;

/// The longest put that is copied into its slot.
pub(super) const MAX_INLINE: usize = 512;

/// The longest message.
pub(super) const SLOT_BYTES: usize = (size_of::<Header>() + size_of::<Carried>() + MAX_INLINE).next_multiple_of(64);

const _: () = assert!(size_of::<Header>() + MAX_CONTROL_BYTES <= SLOT_BYTES);

/// What starts every message. libfabric names a sender only if its address is already in our table.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub(super) job_key: u64,
    pub(super) sender: u32,
    pub(super) kind: u32,
}

impl Header {
    /// The caller's bytes follow.
    pub(super) const CONTROL: u32 = 1;
    /// A signal's value follows.
    pub(super) const SIGNAL: u32 = 2;
    /// Means nothing, and makes the provider notice a broken connection.
    pub(super) const PING: u32 = 3;
    /// A [`Carried`] follows, and then the data.
    pub(super) const PUT: u32 = 4;
    /// The port of a door that the sender has closed follows.
    pub(super) const CLOSED: u32 = 5;
}

/// Where a put goes that travels in a message, and its signal.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Carried {
    pub(super) address: u64,
    pub(super) key: u64,
    pub(super) signal: u64,
}

#[repr(C)]
struct Slot {
    /// The provider's own scratch, under `FI_CONTEXT` or `FI_CONTEXT2`.
    context: fi_context2,
    bytes: [u8; SLOT_BYTES],
}

/// What to do when a transfer completes.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) peer: WorldRank,
    pub(super) token: Option<Token>,
    /// A signal to send then.
    pub(super) signal: Option<u32>,
    /// The door through which it leaves.
    pub(super) door: Option<u16>,
    /// The port of the door through which it enters, or zero.
    pub(super) far_door: u16,
}

impl Transfer {
    /// One between the main endpoints, of whose end nobody is told.
    pub(super) fn to(peer: WorldRank) -> Self {
        Self { peer, token: None, signal: None, door: None, far_door: 0 }
    }
}

/// Slots `0..TRANSFERS` serve transfers, and the rest receives.
pub(super) struct Slots {
    pub(super) memory: MmapRaw,
    /// The registration of `memory`, as an address so that the slots can change threads.
    pub(super) descriptor: usize,
    pub(super) transfers: Vec<Option<Transfer>>,
    /// A stack, so that the slot taken next is the one still in the cache.
    pub(super) free: Vec<usize>,
}

impl Slots {
    pub(super) fn new() -> Result<Self> {
        let memory = MmapOptions::new().len((TRANSFERS + RECEIVES) * size_of::<Slot>()).map_anon();
        let memory = memory.map_err(|cause| Error::system("map libfabric's message buffers", cause))?.into();
        Ok(Self { memory, descriptor: 0, transfers: vec![None; TRANSFERS], free: (0..TRANSFERS).rev().collect() })
    }

    pub(super) fn context(&self, slot: usize) -> *mut c_void {
        self.memory.as_mut_ptr().wrapping_add(slot * size_of::<Slot>()).cast()
    }

    /// The slot that a completion names, if any.
    pub(super) fn find(&self, context: *mut c_void) -> Option<usize> {
        let offset = context.addr().wrapping_sub(self.memory.as_ptr().addr());
        (offset < self.memory.len()).then_some(offset / size_of::<Slot>())
    }

    pub(super) fn span(&self, slot: usize, bytes: usize) -> Span {
        assert!(slot < TRANSFERS + RECEIVES && bytes <= SLOT_BYTES);
        let start = self.context(slot).cast::<u8>().wrapping_add(offset_of!(Slot, bytes));
        Span { start, bytes, descriptor: self.descriptor as *mut c_void }
    }

    /// Copies `parts`, end to end, into a slot that the provider does not hold.
    pub(super) fn fill(&mut self, slot: usize, parts: &[&[u8]]) -> Span {
        let span = self.span(slot, parts.iter().map(|part| part.len()).sum());
        let mut next = span.start;
        for part in parts {
            // SAFETY: `span` checked that all the parts fit.
            unsafe { next.copy_from_nonoverlapping(part.as_ptr(), part.len()) };
            next = next.wrapping_add(part.len());
        }
        span
    }

    /// The message in a slot whose receive has completed.
    pub(super) fn message(&self, slot: usize, bytes: usize) -> Option<(Header, &[u8])> {
        let span = self.span(slot, bytes.min(SLOT_BYTES));
        // SAFETY: the span lies in our mapping, and the provider is done with it until it is posted again.
        let message = unsafe { std::slice::from_raw_parts(span.start, span.bytes) };
        let (header, body) = message.split_at_checked(size_of::<Header>())?;
        Some((bytemuck::pod_read_unaligned(header), body))
    }
}
