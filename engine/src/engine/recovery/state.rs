//! What a rank remembers of its agreements.

use super::letter::{Assembly, Letter, Subject};
use crate::Error;
use crate::agreement::{Agreement, Outcome, Reason};
use crate::engine::findings::Cause;
use crate::members::Members;
use allhands_coll::shape::Rank;
use allhands_transport::WorldRank;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

/// The bits of a vote. A decision has those of all survivors.
pub(crate) mod vote {
    pub(crate) const YES: u8 = 1;
    pub(crate) const NO: u8 = 2;
    /// The rank is in `shrink`, not in `agree`.
    pub(crate) const SHRINK: u8 = 4;
    /// It has no room for a new team.
    pub(crate) const FULL: u8 = 8;
}

/// How many teams are remembered after they are freed, for ranks that have yet to hear how they ended.
const MAX_FORMER_TEAMS: usize = 1024;

#[derive(Default)]
pub(in crate::engine) struct Recovery {
    /// Whether the inbox, the backlog or the leavers may have something.
    pub(in crate::engine) has_work: bool,
    /// The teams that have ended an agreement, or have failed and been freed, by their identifiers.
    pub(super) records: BTreeMap<u64, Record>,
    former: VecDeque<u64>,
    pub(super) open: BTreeMap<u64, Open>,
    pub(super) inbox: Vec<(WorldRank, Letter)>,
    /// Letters for agreements that this rank has not entered.
    pub(super) early: Vec<(WorldRank, Letter)>,
    pub(super) assembly: Assembly,
    /// Fragments that did not fit a node mate's queue, each with that mate's index. A round adds a few.
    pub(super) backlog: Vec<(usize, Vec<u8>)>,
    /// Failed channels that no handle names, and that are not free yet.
    pub(super) leavers: Vec<usize>,
    /// The ranks that have been counted out of any team, and so of the job.
    pub(super) fenced: BTreeMap<WorldRank, Reason>,
    /// Why this rank takes no more part in the job, and the others' reason if that is because it was counted out.
    pub(super) failure: Option<Error>,
    pub(super) counted_out: Option<Reason>,
}

#[derive(Default)]
pub(super) struct Record {
    /// How many agreements have ended here, and how and when the last did.
    pub(super) ended: u64,
    pub(super) last: Option<(Outcome, Duration)>,
    pub(super) is_freed: bool,
    /// Why it had failed when it was freed.
    pub(super) cause: Option<Cause>,
}

/// An agreement that has not ended here.
pub(super) struct Open {
    pub(super) channel: usize,
    pub(super) serial: u64,
    /// Whether it only finds out that the living have all freed a window. Nobody waits for that, or is fenced by it.
    pub(super) frees_window: bool,
    pub(super) agreement: Agreement,
    pub(super) waits: BTreeMap<Rank, Wait>,
}

impl Open {
    pub(super) fn subject(&self, team: u64, members: &Members, to: Rank) -> Subject {
        Subject { team, serial: self.serial, frees_window: self.frees_window, from: members.rank, to }
    }
}

/// An agreement's wait for one rank, in times of the watch's clock.
pub(super) struct Wait {
    pub(super) last_probe: Duration,
    pub(super) has_probed: bool,
    /// When it was asked whether it has entered, if it has not answered.
    pub(super) asked: Option<Duration>,
    /// Whether it has said that it is busy in the library.
    pub(super) is_busy: bool,
    pub(super) is_reported: bool,
}

impl Recovery {
    /// Notes that a channel is gone, if anybody may still ask about it.
    pub(in crate::engine) fn note_freed(&mut self, id: u64, cause: Option<Cause>) {
        if cause.is_some() || self.records.contains_key(&id) {
            let record = self.records.entry(id).or_default();
            (record.is_freed, record.cause) = (true, cause);
            self.former.push_back(id);
            if self.former.len() > MAX_FORMER_TEAMS {
                self.records.remove(&self.former.pop_front().expect("there are many"));
            }
        }
        self.review_early();
    }

    /// Why a channel that has been freed had failed.
    pub(in crate::engine) fn former_cause(&self, id: u64) -> Option<&Cause> {
        self.records.get(&id)?.cause.as_ref()
    }

    /// Has the early letters read again, because this rank has entered an agreement or never will.
    #[inline]
    pub(in crate::engine) fn review_early(&mut self) {
        if !self.early.is_empty() {
            self.inbox.append(&mut self.early);
            self.has_work = true;
        }
    }
}
