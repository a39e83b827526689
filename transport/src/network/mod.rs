//! The network between nodes: one-sided writes, and the little else that protocols need.
//!
//! A network offers only what a NIC does. Lanes, credits and bounce buffers live above it. Nothing here waits: a
//! full queue or a connection still forming is [`Posted::Busy`], and the caller polls and tries again.
//!
//! The only order promised is that *a signal seen means that put's data is visible*. Puts, signals and control
//! messages may otherwise overtake each other. Each arrives exactly once, unless its peer is reported lost.

mod choice;
mod liveness;
mod names;
mod nic;
pub mod ofi;
mod options;
mod rails;
pub mod simulated;
pub mod verbs;

pub use choice::{Choice, Finding, open, survey};
pub use nic::{Apart, MAX_RAILS, Nic};
pub use options::{Directory, Options};

use crate::{Result, WorldRank};
use smallvec::SmallVec;

/// An open network.
pub struct Opened {
    /// The endpoint.
    pub network: Box<dyn Network>,
    /// What the user should be told once, such as a fall back to TCP.
    pub notices: Vec<String>,
    /// The NICs behind it, of which there is at least one.
    pub nics: Vec<Nic>,
}

/// The longest control message.
pub const MAX_CONTROL_BYTES: usize = 480;

/// What a network can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The longest put or get. Callers split longer ones.
    pub max_transfer: usize,
    /// A put this short may go without a token: its source is copied before the call returns.
    pub max_inline: usize,
    /// Whether the local side of a put with a token, a get or an atomic must lie in a registered region.
    pub needs_local_region: bool,
    /// Whether registering pins no pages and makes no system call, so that it pays for a single transfer.
    pub cheap_registration: bool,
    /// Whether [`Network::atomic`] works.
    pub atomics: bool,
    /// Whether a put lands, and a get is served, only while the target polls.
    pub target_must_poll: bool,
}

/// What peers may do to a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nothing: the region is the local side of transfers.
    Local,
    /// Put into it.
    RemoteWrite,
    /// Put, get and, where the network has them, atomics.
    RemoteAll,
}

/// Names a registration to the network that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegionId(pub u32);

/// Registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// For local use.
    pub id: RegionId,
    /// How peers name the region's first byte.
    pub remote: Remote,
}

/// A byte in a peer's registered memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Remote {
    /// A virtual address or an offset, as the network wants it.
    pub address: u64,
    /// The region's key.
    pub key: u64,
    /// Its keys on its owner's further NICs, and zeros where there are none.
    pub further_keys: [u64; MAX_RAILS - 1],
}

impl Remote {
    /// A byte that one NIC knows.
    pub fn new(address: u64, key: u64) -> Self {
        Self { address, key, further_keys: [0; MAX_RAILS - 1] }
    }

    /// The place `bytes` further on in the same region.
    pub fn offset(self, bytes: usize) -> Self {
        Self { address: self.address.wrapping_add(bytes as u64), ..self }
    }
}

/// The local side of a transfer.
#[derive(Clone, Copy, Debug)]
pub struct Local {
    /// The first byte.
    pub start: *mut u8,
    /// The length, which may be zero.
    pub bytes: usize,
    /// The region that holds it: see [`Limits::needs_local_region`].
    pub region: Option<RegionId>,
}

/// The callers' memory that one owner, such as a channel, lends to the network for its transfers with one peer. Unlike
/// the library's own buffers, it has to be given back at once if the owner fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loan {
    /// The other end of the transfers.
    pub peer: WorldRank,
    /// Any number that tells the owner from the others.
    pub owner: u64,
}

/// The caller's name for a transfer, returned exactly once in [`Event::Done`] or [`Event::Abandoned`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(pub u64);

/// When the sender hears that a put is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// Never. The put is at most [`Limits::max_inline`] long, and its source is free on return.
    Inline,
    /// When the source is free. The network may hold the event back to share a completion among several puts, but
    /// only until [`Network::hasten`].
    Eventually(Token),
    /// As soon as the source is free.
    Sent(Token),
    /// When the data is visible at the target.
    Delivered(Token),
}

/// A write into a peer's memory.
#[derive(Clone, Copy, Debug)]
pub struct Put {
    /// The target.
    pub peer: WorldRank,
    /// The data.
    pub source: Local,
    /// Where it goes.
    pub target: Remote,
    /// A value that the target receives as [`Event::Signal`] once the data is visible there.
    pub signal: Option<u32>,
    /// What the sender hears.
    pub completion: Completion,
}

/// An operation on an aligned 64-bit word, which returns the word's old value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    /// Adds, wrapping.
    Add(u64),
    /// Stores `new` if the word holds `expected`.
    CompareSwap {
        /// The value that the word must hold.
        expected: u64,
        /// Its replacement.
        new: u64,
    },
}

/// Whether the network took an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Posted {
    /// It did.
    Yes,
    /// It did nothing. Poll, then try again.
    Busy,
}

/// What polling finds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A peer's put has landed.
    Signal(u32),
    /// A transfer is over.
    Done(Token),
    /// A transfer failed with its peer, or its [`Loan`] was taken back at either end. Its local memory is free.
    Abandoned(Token),
    /// A control message.
    Control {
        /// The sender.
        peer: WorldRank,
        /// The message, unchecked.
        bytes: SmallVec<[u8; 64]>,
    },
    /// A peer died or its link is cut. Reported once; later operations on it fail with [`crate::Error::Lost`].
    Lost {
        /// The peer.
        peer: WorldRank,
        /// The evidence.
        reason: String,
    },
}

/// One rank's endpoint. It connects to a peer when it first has something for it.
pub trait Network: Send {
    /// `verbs`, `ofi:PROVIDER` or `simulated`.
    fn name(&self) -> &str;

    /// What it can do.
    fn limits(&self) -> Limits;

    /// The one address that this rank publishes at start-up.
    fn address(&self) -> Vec<u8>;

    /// Registers memory.
    ///
    /// # Safety
    /// The memory stays mapped and writable until it is deregistered or the network is dropped.
    unsafe fn register(&mut self, start: *mut u8, bytes: usize, access: Access) -> Result<Region>;

    /// Ends a registration that no local transfer still uses.
    fn deregister(&mut self, region: RegionId);

    /// Starts a put. It may be held back until [`Network::flush`], to share a doorbell.
    ///
    /// # Safety
    /// The source stays valid and unchanged until the put's [`Completion`].
    unsafe fn put(&mut self, put: Put) -> Result<Posted>;

    /// Starts to read a peer's memory.
    ///
    /// # Safety
    /// `into` stays valid and untouched until the token returns.
    unsafe fn get(&mut self, peer: WorldRank, from: Remote, into: Local, token: Token) -> Result<Posted>;

    /// Starts an atomic operation, whose result goes to the 8 aligned bytes of `old`.
    ///
    /// # Safety
    /// `old` stays valid and untouched until the token returns.
    unsafe fn atomic(&mut self, peer: WorldRank, at: Remote, op: Atomic, old: Local, token: Token) -> Result<Posted>;

    /// Sends at most [`MAX_CONTROL_BYTES`], copied before the call returns. The peer need not expect them.
    fn send_control(&mut self, peer: WorldRank, bytes: &[u8]) -> Result<Posted>;

    /// Hands the NIC whatever was held back.
    fn flush(&mut self) -> Result<()>;

    /// Asks for the completions of [`Completion::Eventually`] puts, because their sources are needed.
    fn hasten(&mut self) -> Result<()>;

    /// Flushes, advances connections and appends what has happened. An error means that the endpoint itself is dead.
    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()>;

    /// Whether all that was accepted has left this process, so that it arrives even if this rank stops polling.
    fn is_drained(&self) -> bool;

    /// Looks for evidence that a silent peer is dead; polling reports it. A peer that is only slow, stopped or busy
    /// outside the library is never reported. Cheap to repeat.
    fn probe(&mut self, peer: WorldRank) -> Result<()>;

    /// Cuts a peer off. On return no transfer to or from it touches this rank's memory, and polling reports it lost.
    /// A network that cannot cut one peer cuts them all.
    fn sever(&mut self, peer: WorldRank);

    /// Whether the evidence against a lost peer is only that it cannot be reached, so that it may be alive. A network
    /// that cannot tell says no.
    fn is_cut_off(&self, _peer: WorldRank) -> bool {
        false
    }

    /// Has polling report a peer lost, at no cost to the others. Its transfers may go on until it is severed.
    fn give_up(&mut self, peer: WorldRank) {
        self.sever(peer);
    }

    /// Makes the local side of a put or a get part of a loan, and returns what to post in its place. If the network can
    /// take no further loan, the caller uses a buffer of its own.
    fn lend_source(&mut self, _loan: Loan, source: Local) -> Option<Local> {
        Some(source)
    }

    /// Does the same for the target of a peer's put, and returns what to tell that peer.
    fn lend_target(&mut self, _loan: Loan, target: Remote) -> Option<Remote> {
        Some(target)
    }

    /// Ends a loan, which `has_target` if the peer may yet write to it. On return nothing touches its memory, and each
    /// of its transfers has arrived or never will. Where the network has no gentler way, it severs the peer.
    fn take_back(&mut self, loan: Loan, _has_target: bool) {
        self.sever(loan.peer);
    }

    /// Says that an owner will lend no more, and that no transfer of its loans is still wanted.
    fn end_loans(&mut self, _owner: u64) {}
}
