//! A time in which a wait has not moved, and when to do what about it. Calls and windows both go by this.

use crate::Error;
use allhands_coll::shape::Rank;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How long a wait stands still before the first look.
const FIRST_LOOK: Duration = Duration::from_millis(10);
/// The time between later looks.
pub(super) const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// How long a wait stands still before it sends anything, and the time between two probes of a peer.
pub(super) const PATIENCE: Duration = Duration::from_millis(500);
/// Questions wake their receivers, so they thin out to this as a wait goes on.
const LONGEST_QUESTION_INTERVAL: Duration = Duration::from_secs(8);

/// Its times count from its start.
#[derive(Default)]
pub(super) struct Standstill {
    /// What is waited for, and a count of what has moved. Neither has changed.
    pub(super) mark: (u64, u64),
    start: Duration,
    last_look: Option<Duration>,
    /// Whether the next look comes as soon as the first did.
    is_hurried: bool,
    last_probe: Duration,
    last_question: Duration,
    /// The ranks that seemed gone at the last look.
    suspects: Vec<Rank>,
    /// Whether some rank reports this stall, or has.
    pub(super) is_reported: bool,
    pub(super) census: Option<Census>,
}

/// What the ranks of other nodes have said about a call.
pub(super) struct Census {
    pub(super) end: Duration,
    /// Whether it leads to a report. Otherwise it leads to a timeout.
    pub(super) is_claim: bool,
    /// Whether a lower rank has claimed the report too.
    pub(super) is_outranked: bool,
    /// How many calls each has entered.
    pub(super) entered: BTreeMap<Rank, u64>,
    /// The ranks that they wait for.
    pub(super) awaited: BTreeSet<Rank>,
}

/// What is to be done at one look.
#[derive(Clone, Copy)]
pub(super) struct Look {
    pub(super) waited: Duration,
    pub(super) is_first: bool,
    /// Whether to probe the awaited ranks of other nodes, and whether to question them too.
    pub(super) probes: bool,
    pub(super) asks: bool,
}

/// What a wait has outlasted.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    /// `ALLHANDS_STALL`.
    Stall,
    /// `ALLHANDS_TIMEOUT`.
    Timeout,
}

impl Standstill {
    /// One that starts at `clock`.
    pub(super) fn new(mark: (u64, u64), clock: Duration) -> Self {
        Self { mark, start: clock, ..Self::default() }
    }

    /// Takes a look, if one is due. A `mark` that has changed starts the standstill afresh.
    pub(super) fn look(&mut self, mark: (u64, u64), clock: Duration, interval: Duration) -> Option<Look> {
        if self.mark != mark {
            *self = Self::new(mark, clock);
        }
        let waited = clock - self.start;
        let interval = if self.is_hurried { FIRST_LOOK } else { interval };
        if waited < self.last_look.map_or(FIRST_LOOK, |last| last + interval) {
            return None;
        }
        self.is_hurried = false;
        let probes = waited >= self.last_probe + PATIENCE;
        let asks = probes && waited >= self.last_question + (waited / 4).clamp(PATIENCE, LONGEST_QUESTION_INTERVAL);
        if probes {
            self.last_probe = waited;
        }
        if asks {
            self.last_question = waited;
        }
        Some(Look { waited, is_first: self.last_look.replace(waited).is_none(), probes, asks })
    }

    /// Brings the next look forward, because it is likely to find something.
    pub(super) fn hurry(&mut self) {
        self.is_hurried = true;
    }

    /// Those of the ranks' `losses` that the last look found too. Between the two, a rank's last messages can come in.
    pub(super) fn confirm(&mut self, losses: Vec<(Rank, Error)>) -> impl Iterator<Item = Error> + use<> {
        let earlier = std::mem::replace(&mut self.suspects, losses.iter().map(|(rank, _)| *rank).collect());
        losses.into_iter().filter(move |(rank, _)| earlier.contains(rank)).map(|(_, loss)| loss)
    }

    /// The limit to act on after waiting this long. A stall is reported once.
    pub(super) fn limit(&self, waited: Duration, stall: Option<Duration>, timeout: Option<Duration>) -> Option<Limit> {
        let is_over = |limit: Option<Duration>| limit.is_some_and(|limit| waited >= limit);
        if is_over(stall) && !self.is_reported {
            Some(Limit::Stall)
        } else {
            is_over(timeout).then_some(Limit::Timeout)
        }
    }
}
