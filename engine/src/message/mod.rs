//! Messages between two ranks: the one description of a transfer, from which every language and every form starts.
//!
//! All that one rank says to another is one ordered `stream` of `record`s, whatever the team. A reader always takes
//! them, and keeps in a `mailbox` the messages that no receive is waiting for. The rules are in `engine::messages`.

mod active;
pub(crate) mod mailbox;
pub(crate) mod record;
pub(crate) mod stream;

pub use active::{Active, Handler, MAX_HANDLER};
pub(crate) use active::{Handlers, REPLY, SETTLE_TAG, check_handler};

use crate::call::Memory;
use crate::{Error, ErrorKind, Result};
use allhands_kernels::copy;
use allhands_kernels::pack::Pattern;
use allhands_kernels::reduce::Datatype;
use std::fmt;
use std::sync::Arc;

/// As the rank or the tag of a receive: any.
pub const ANY: u32 = u32::MAX;
/// The largest tag, which every language's default integer holds.
pub const MAX_TAG: u32 = i32::MAX as u32;

/// The type of a message's elements, as far as ranks can compare it: a built-in type, or else a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element(u32);

impl Element {
    const BUILTIN: u32 = 1 << 23;

    /// A built-in type.
    #[inline(always)]
    pub const fn builtin(datatype: Datatype) -> Self {
        Self(Self::BUILTIN | datatype as u32)
    }

    /// Any other type of this size.
    #[inline(always)]
    pub fn opaque(bytes: usize) -> Result<Self> {
        match bytes {
            1..0x80_0000 => Ok(Self(bytes as u32)),
            _ => {
                Err(Error::argument(format_args!("an element has {bytes} bytes, but a message's have 1 to 8,388,607")))
            }
        }
    }

    #[inline(always)]
    fn datatype(self) -> Option<Datatype> {
        Datatype::ALL.get((self.0 ^ Self::BUILTIN) as usize).copied()
    }

    /// The size of one.
    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.datatype().map_or(self.0.max(1) as usize, Datatype::bytes)
    }

    /// `1000 x f64`, for so many bytes.
    pub(crate) fn times(self, bytes: usize) -> String {
        format!("{} x {self}", bytes / self.bytes())
    }
}

impl fmt::Display for Element {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.datatype() {
            Some(datatype) => datatype.fmt(formatter),
            None => write!(formatter, "a type of {} bytes", self.0),
        }
    }
}

/// A send or a receive.
#[derive(Clone, Debug)]
pub struct Half {
    /// The data, or the room for it. With a pattern, its start is the pattern's base and its length counts packed bytes.
    pub memory: Memory,
    /// Where the bytes lie, if they have gaps.
    pub pattern: Option<Arc<Pattern>>,
    /// The type of the elements.
    pub element: Element,
    /// The other rank, of the other group on an inter-team. A receive may give [`ANY`].
    pub rank: u32,
    /// At most [`MAX_TAG`]. A receive may give [`ANY`].
    pub tag: u32,
}

impl Half {
    /// One of no bytes.
    pub(crate) fn empty(rank: u32, tag: u32) -> Self {
        Self { memory: Memory::NONE, pattern: None, element: Element::builtin(Datatype::U8), rank, tag }
    }

    /// Copies `bytes` of the data, from `offset` on.
    ///
    /// # Safety
    /// The memory holds them, and `into` has room for them.
    #[inline(always)]
    pub(crate) unsafe fn read(&self, offset: usize, into: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.pattern {
                None => copy_plain(self.memory.start.wrapping_add(offset), into, bytes),
                Some(pattern) => pattern.pack(self.memory.start, offset, into, bytes),
            }
        }
    }

    /// Fills `bytes` of the room, from `offset` on.
    ///
    /// # Safety
    /// The memory has room for them, and `from` holds them.
    #[inline(always)]
    pub(crate) unsafe fn write(&self, offset: usize, from: *const u8, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.pattern {
                None => copy_plain(from, self.memory.start.wrapping_add(offset), bytes),
                Some(pattern) => pattern.unpack(from, self.memory.start, offset, bytes),
            }
        }
    }
}

/// # Safety
/// Both are valid for `bytes`, and apart.
#[inline(always)]
pub(crate) unsafe fn copy_plain(from: *const u8, into: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { if bytes <= copy::SHORT { copy::short(from, into, bytes) } else { copy::ordinary()(from, into, bytes) } }
}

/// Bytes of the library's own, which are aligned for any element and stay where they are when this moves.
#[derive(Debug)]
pub(crate) struct Storage {
    words: Vec<u128>,
    bytes: usize,
}

impl Storage {
    /// Room that is not initialised.
    #[inline]
    pub(crate) fn new(bytes: usize) -> Result<Self> {
        let mut words = Vec::new();
        let refused = |_| Error::new(ErrorKind::System, format_args!("no memory for a message of {bytes} bytes"));
        words.try_reserve_exact(bytes.div_ceil(size_of::<u128>())).map_err(refused)?;
        Ok(Self { words, bytes })
    }

    /// # Safety
    /// `from` holds `bytes`.
    #[inline]
    pub(crate) unsafe fn copy_of(from: *const u8, bytes: usize) -> Result<Self> {
        let mut storage = Self::new(bytes)?;
        // SAFETY: the caller's promise, and the room is as long.
        unsafe { copy_plain(from, storage.memory().start, bytes) };
        Ok(storage)
    }

    #[inline]
    pub(crate) fn memory(&mut self) -> Memory {
        Memory { start: self.words.as_mut_ptr().cast(), bytes: self.bytes }
    }
}

/// A send, a receive, both at once, or neither.
#[derive(Clone, Debug, Default)]
pub struct Message {
    /// What to send.
    pub send: Option<Half>,
    /// What to receive.
    pub receive: Option<Half>,
}

impl Message {
    /// The send and the receive.
    #[inline(always)]
    pub fn halves(&self) -> [Option<&Half>; 2] {
        [self.send.as_ref(), self.receive.as_ref()]
    }
}

/// A message that has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrived {
    /// Its sender.
    pub rank: u32,
    /// Its tag.
    pub tag: u32,
    /// Its length.
    pub bytes: usize,
    /// The type of its elements.
    pub element: Element,
}

/// Names a send, receive or probe that is not over, or whose outcome has not been taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct MessageId {
    pub(crate) index: usize,
    pub(crate) serial: u64,
}

/// How a [`Message`] ended: with what arrived, unless it received nothing or was cancelled.
pub type Outcome = Result<Option<Arrived>>;
