//! What one rank says to another about messages. A record is an [`Envelope`] and its body.

use super::{Element, MessageId};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The longest body of a [`Control`] record, which every lane takes.
pub(crate) const MAX_CONTROL_BYTES: usize = 464;
/// The length of an [`Envelope`].
pub(crate) const ENVELOPE_BYTES: usize = size_of::<Envelope>();

/// The tag of a message of no bytes that is granted on arrival, and so shows that all before it have arrived.
pub(crate) const FLUSH_TAG: u32 = u32::MAX - 1;

/// Which of a team's three kinds of message is meant. Each kind is matched apart from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Plain,
    Sparse,
    Active,
}

/// A team and a [`Kind`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable, Serialize, Deserialize)]
#[repr(transparent)]
pub(crate) struct Context(u64);

impl Context {
    #[inline(always)]
    pub(crate) fn new(team: u64, kind: Kind) -> Self {
        Self(team << 2 | (kind as u64 + 1))
    }

    pub(crate) fn all_of(team: u64) -> [Self; 3] {
        [Kind::Plain, Kind::Sparse, Kind::Active].map(|kind| Self::new(team, kind))
    }

    #[inline(always)]
    pub(crate) fn is(self, kind: Kind) -> bool {
        self.0 & 3 == kind as u64 + 1
    }

    /// The same team's plain messages.
    pub(crate) fn plain(self) -> Self {
        Self::new(self.0 >> 2, Kind::Plain)
    }
}

/// What a message is matched and checked by. A [`Control`] record's is all zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub(crate) struct Envelope {
    pub(crate) context: Context,
    pub(crate) tag: u32,
    element: u32,
}

impl Envelope {
    #[inline(always)]
    pub(crate) fn new(context: Context, tag: u32, element: Element) -> Self {
        Self { context, tag, element: element.0 }
    }

    #[inline(always)]
    pub(crate) fn element(self) -> Element {
        Element(self.element)
    }
}

/// A message whose data stays with its sender until it is granted.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Offer {
    /// The sender's name for it.
    pub(crate) id: MessageId,
    /// Whether the sender would like to close the channel that carries it.
    pub(crate) is_last: bool,
}

/// A record that carries no data.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Control {
    Offer {
        envelope: Envelope,
        bytes: usize,
        offer: Offer,
    },
    /// An offer has been matched. Its data is to be the next call of the pair's channel of this number.
    Grant {
        id: MessageId,
        channel: u64,
        is_last: bool,
    },
    /// An offer will never be granted.
    Refusal {
        id: MessageId,
        reason: String,
    },
    /// The sender has given up on an offer.
    Withdrawal {
        id: MessageId,
        context: Context,
    },
    /// So many bytes of eager messages have been received.
    Credit(usize),
    /// The sender has given up on the job.
    Farewell(String),
    /// Will you do anything more on this team? `wait` is the asker's.
    Question {
        team: Context,
        wait: u64,
    },
    Answer {
        team: Context,
        wait: u64,
        standing: Standing,
    },
    /// A search for a deadlock, for the receiver's wait of this number.
    Search {
        wait: u64,
        search: Search,
    },
    /// The receiver's wait of this number is part of a deadlock.
    Verdict {
        wait: u64,
        search: Search,
    },
}

/// What a rank is doing, when all that it has sent so far has arrived.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    /// Anything.
    Busy,
    /// Nothing, until its wait of this number ends.
    Waits(u64),
    /// Nothing, until the asker has entered this call of this channel.
    InCall { channel: u64, number: u64, call: String },
    /// It has freed the team.
    Gone,
}

/// A walk over ranks that wait for each other.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Search {
    /// The first waits that it has passed, and how many it has passed in all.
    pub(crate) passed: Vec<Waiter>,
    pub(crate) length: u32,
    /// The world ranks and waits that it has yet to pass.
    pub(crate) ahead: Vec<(u32, u64)>,
    /// Whether any of them waits for the first.
    pub(crate) is_cycle: bool,
}

/// One wait, in world ranks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Waiter {
    pub(crate) rank: u32,
    pub(crate) wait: u64,
    pub(crate) is_send: bool,
    pub(crate) peer: Option<u32>,
    pub(crate) tag: Option<u32>,
}

/// The body of a [`Control`] record.
pub(crate) type Encoded = SmallVec<[u8; 64]>;

impl Control {
    pub(crate) fn encode(&self) -> Encoded {
        postcard::to_extend(self, Encoded::new()).expect("a vector grows")
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// As much of a text as a record has room for.
pub(crate) fn clip(text: impl ToString) -> String {
    let mut text = text.to_string();
    while text.len() > MAX_CONTROL_BYTES - 64 {
        text.pop();
    }
    text
}
