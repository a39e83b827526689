//! Who a message is for or from, and what has arrived.

use crate::{Error, Result};
use allhands_engine::message::{ANY, Arrived, MAX_TAG};

/// As the rank or the tag of a receive or a probe: any.
#[derive(Clone, Copy, Debug)]
pub struct Any;

/// The other end of a message. A `usize` converts to a rank, [`Any`] to any rank, and `None` to nobody.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Peer {
    /// A rank of the team, or of an inter-team's other group.
    Rank(usize),
    /// Whichever rank's message comes first.
    Any,
    /// No rank, as beyond the edge of a grid. The send or the receive does nothing.
    Nobody,
}

impl From<usize> for Peer {
    #[inline(always)]
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

impl From<Option<usize>> for Peer {
    #[inline(always)]
    fn from(rank: Option<usize>) -> Self {
        rank.map_or(Self::Nobody, Self::Rank)
    }
}

impl From<Any> for Peer {
    #[inline(always)]
    fn from(_: Any) -> Self {
        Self::Any
    }
}

impl Peer {
    /// The engine's name for it.
    #[inline(always)]
    pub(crate) fn number(self) -> Result<Option<u32>> {
        match self {
            Self::Rank(rank) if rank < ANY as usize => Ok(Some(rank as u32)),
            Self::Rank(rank) => Err(Error::argument(format_args!("no team has rank {rank}; for nobody, give None"))),
            Self::Any => Ok(Some(ANY)),
            Self::Nobody => Ok(None),
        }
    }
}

/// The tag that a receive or a probe asks for. A `u32` up to `i32::MAX` converts to it, and so does [`Any`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(Option<u32>);

impl From<u32> for Tag {
    #[inline(always)]
    fn from(tag: u32) -> Self {
        Self(Some(tag))
    }
}

impl From<Any> for Tag {
    #[inline(always)]
    fn from(_: Any) -> Self {
        Self(None)
    }
}

impl Tag {
    #[inline(always)]
    pub(crate) fn number(self) -> Result<u32> {
        match self.0 {
            Some(ANY) => Err(Error::argument(format_args!("the tag is {ANY}, but tags go from 0 to {MAX_TAG}"))),
            tag => Ok(tag.unwrap_or(ANY)),
        }
    }
}

/// A message that has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Received {
    /// Its sender.
    pub rank: usize,
    /// Its tag.
    pub tag: u32,
    /// How many elements it has.
    pub count: usize,
}

impl Received {
    #[inline(always)]
    pub(crate) fn new(Arrived { rank, tag, bytes, element }: Arrived) -> Self {
        Self { rank: rank as usize, tag, count: bytes / element.bytes() }
    }
}

/// What a call that is a message has in place of a collective.
#[derive(Clone, Copy)]
pub(crate) struct Ends {
    /// Where its input goes, and where its output comes from.
    pub(crate) peers: [Peer; 2],
    pub(crate) tag: Tag,
}
