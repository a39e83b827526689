//! What the watch remembers of a channel.

use super::standstill::Standstill;
use crate::signature::Signature;
use crate::{Error, ErrorKind};
use allhands_coll::shape::Rank;
use allhands_transport::WorldRank;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// The longest text of a cause, which leaves room in a control message for its numbers.
const MAX_TEXT_BYTES: usize = 440;

#[derive(Default)]
pub(super) struct Findings {
    /// For a persistent call: the index and identifier of its team's channel, and the call there that made it.
    pub(super) parent: Option<(usize, u64, u64)>,
    /// Whether it was opened after the program had ended, so that ranks that have finalized may yet enter its calls.
    pub(super) is_late: bool,
    /// Why the team failed, as far as this rank has heard. Its own calls may not have come to that yet.
    pub(super) cause: Option<Cause>,
    /// Whether the channel has failed but the network may still touch its callers' buffers.
    pub(super) holds_buffers: bool,
    /// Whether the program knows that it has failed, by an agreement, so that closing it is no error.
    pub(super) is_excused: bool,
    /// The team's own timeout, which replaces `ALLHANDS_TIMEOUT`.
    pub(super) timeout: Option<Duration>,
    pub(super) search: Option<Search>,
    /// The last call that each rank offered to report the stall of.
    pub(super) claims: BTreeMap<Rank, u64>,
    /// That of its oldest call.
    pub(super) standstill: Option<Standstill>,
    /// On a window's team: that of the last wait for each rank.
    pub(super) waits: BTreeMap<Rank, Standstill>,
}

impl Findings {
    pub(super) fn new(is_late: bool) -> Self {
        Self { is_late, ..Self::default() }
    }
}

/// A bisection of the calls that this rank and one other remember.
#[derive(Clone, Copy)]
pub(super) struct Search {
    pub(super) rank: Rank,
    /// Earlier calls agree, or are forgotten.
    pub(super) low: u64,
    /// The earliest call at which the hashes are known to differ, with this rank's signature and the other's.
    pub(super) high: u64,
    pub(super) signatures: [Signature; 2],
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

    pub(super) fn fits_a_message(&self) -> bool {
        self.text.len() <= MAX_TEXT_BYTES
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
