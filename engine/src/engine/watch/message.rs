//! What the watches of different nodes say to each other.

use crate::notes::Entry;
use crate::{Error, ErrorKind};
use allhands_coll::shape::Rank;
use allhands_transport::WorldRank;
use serde::{Deserialize, Serialize};

/// The longest text of a cause, which leaves room in a control message for its numbers.
const MAX_TEXT_BYTES: usize = 440;
/// The most awaited ranks that an answer lists.
pub(super) const MAX_AWAITED: usize = 32;

/// Its first byte is the variant's number, and so below those of the windows' messages.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Message {
    Question(Question),
    Answer(Answer),
    /// A channel has failed.
    Notice {
        channel: u64,
        cause: Cause,
    },
    /// A notice has arrived.
    Receipt {
        channel: u64,
    },
}

/// What did you call, as your call `number` or else as your last?
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Question {
    pub(super) channel: u64,
    pub(super) number: u64,
    pub(super) offer: Option<Offer>,
    /// The call whose stall the asker offers to report.
    pub(super) claim: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) channel: u64,
    pub(super) entered: u64,
    /// The call that `entry` is about.
    pub(super) number: u64,
    /// Absent if the call is forgotten, or there has been none.
    pub(super) entry: Option<Entry>,
    pub(super) offer: Option<Offer>,
    /// The ranks that the sender waits for itself.
    pub(super) awaited: Vec<Rank>,
}

/// A message that its sender holds back until the receiver grants room. A receiver that expects a short one never will.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Offer {
    pub(super) stamp: u64,
    pub(super) bytes: u64,
}

/// Why a channel failed, in words that are true on every rank.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Cause {
    /// The first call that is known to be spoilt.
    pub(super) call: u64,
    kind: Kind,
    culprit: Option<u32>,
    text: String,
}

/// The kinds of error that concern a whole team.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Kind {
    Mismatch,
    Lost,
    Timeout,
}

impl Cause {
    /// What the others should hear of an error on rank `origin`.
    pub(super) fn new(call: u64, error: &Error, origin: WorldRank) -> Self {
        let culprit = error.peer().map(|rank| rank as u32);
        let (kind, culprit, mut text) = match error.kind() {
            ErrorKind::Mismatch => (Kind::Mismatch, culprit, error.to_string()),
            ErrorKind::Timeout => (Kind::Timeout, culprit, error.to_string()),
            ErrorKind::Lost if culprit.is_some() => (Kind::Lost, culprit, error.to_string()),
            _ => (Kind::Lost, Some(origin.0), format!("world rank {origin} gave up: {error}")),
        };
        if text.len() > MAX_TEXT_BYTES {
            let end = (0..=MAX_TEXT_BYTES - 3).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
            text.replace_range(end.., "...");
        }
        Self { call, kind, culprit, text }
    }

    pub(super) fn error(&self) -> Error {
        let kind = match self.kind {
            Kind::Mismatch => ErrorKind::Mismatch,
            Kind::Lost => ErrorKind::Lost,
            Kind::Timeout => ErrorKind::Timeout,
        };
        self.culprit.into_iter().fold(Error::new(kind, &self.text), |error, rank| error.blaming(WorldRank(rank)))
    }
}

impl Message {
    pub(super) fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("a vector has room for any message")
    }

    /// The message, if the bytes are one that could be passed on.
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok().filter(|message| match message {
            Self::Notice { cause, .. } => cause.text.len() <= MAX_TEXT_BYTES,
            Self::Answer(answer) => answer.awaited.len() <= MAX_AWAITED,
            Self::Question(_) | Self::Receipt { .. } => true,
        })
    }
}
