//! What the watches of different nodes say to each other.

use crate::engine::findings::Cause;
use crate::notes::Entry;
use allhands_coll::shape::Rank;
use serde::{Deserialize, Serialize};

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

impl Message {
    pub(super) fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("a vector has room for any message")
    }

    /// The message, if the bytes are one that could be passed on.
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok().filter(|message| match message {
            Self::Notice { cause, .. } => cause.fits_a_message(),
            Self::Answer(answer) => answer.awaited.len() <= MAX_AWAITED,
            Self::Question(_) | Self::Receipt { .. } => true,
        })
    }
}
