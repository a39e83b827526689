//! The control messages of windows. A `number` names a window at the receiver, and the sender's rank in it.

use super::part::Atomic;
use serde::{Deserialize, Serialize};

/// The first byte. Those below it are the watch's.
const TAG: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Message {
    /// Asks the target's processor for an atomic operation, where some NIC has none.
    Request { number: u32, fragment: usize, offset: usize, atomic: Atomic },
    /// The word's old value, or none if there is no such word.
    Reply { fragment: usize, old: Option<u64> },
    /// Asks whether a signal can still come.
    Question { number: u32 },
    /// The count of all the signals that the sender sent to the receiver, if it has freed the window.
    Answer { number: u32, last_signal: Option<u64> },
}

impl Message {
    pub(super) fn encode(self) -> Vec<u8> {
        postcard::to_extend(&self, vec![TAG]).expect("a vector grows")
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(&[TAG])?).ok()
    }
}
