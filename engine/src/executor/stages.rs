//! The course of a call with [views](allhands_coll::schedule::View): lengths, the tally, and then each slice of the data.

use super::driver::Executor;
use super::tally::{Disagreement, Search, Verdict};
use super::{Cursor, Devices};
use crate::plan::{Run, Views};
use crate::{Error, ErrorKind, Result};

/// How far such a call is.
#[derive(Default)]
pub(super) enum Stage {
    #[default]
    Lengths,
    Tally(Search),
    Data,
    Failed(Disagreement),
}

impl Executor {
    /// Between two rounds, does what the next one needs, or goes back for another tally or slice. Each going back is a
    /// new pass, so that no two pieces share a stamp.
    #[inline(never)]
    pub(super) fn between_rounds(&mut self, run: &Run, views: &Views, devices: &mut Devices) -> Result<()> {
        let walker = match &mut self.ports.walker {
            Some(walker) => walker,
            none => none.insert(devices.lend_walker(run)?),
        };
        let tally = views.tally.clone().unwrap_or(0..0);
        match &mut walker.stage {
            Stage::Lengths if views.tally.is_none() => walker.stage = Stage::Data,
            Stage::Lengths if self.next == tally.start => {
                let (slices, search) = (walker.sum_lengths(run), Search::default());
                walker.memory.set_tally(search.tally(run, views, slices));
                walker.stage = Stage::Tally(search);
            }
            Stage::Tally(search) if self.next == tally.end => {
                match search.judge(walker.memory.tally(), views.placement.size()) {
                    Verdict::Agreed => {
                        (walker.stage, walker.slices) = (Stage::Data, walker.memory.tally().slices as usize)
                    }
                    Verdict::Undecided => {
                        walker.memory.set_tally(search.tally(run, views, 1));
                        (self.pass, self.next) = (self.pass + 1, tally.start);
                    }
                    Verdict::Disagreed(disagreement) => {
                        walker.stage = Stage::Failed(disagreement);
                        return Err(Error::new(ErrorKind::Mismatch, "two ranks disagree on a count"));
                    }
                }
            }
            Stage::Data if self.next == run.plan.lowered.instructions.len() && walker.slice + 1 < walker.slices => {
                (walker.slice, self.pass, self.next) = (walker.slice + 1, self.pass + 1, tally.end);
            }
            _ => {}
        }
        Ok(())
    }

    /// The cursor of an instruction whose round begins. Once a tally has shown that both ends of a message give it the
    /// same length, an empty one has no piece at all.
    pub(super) fn cursor_with_views(&self, run: &Run, views: &Views, index: usize) -> Cursor {
        let total = self.ports.walker().measure(run, views, index);
        let is_spared = views.tally.is_some() && run.plan.lowered.program.ops[index].extent.blocks > 0;
        Cursor { total, pieces: total.div_ceil(run.plan.chunk).max((!is_spared).into()) as u64, ..Cursor::default() }
    }

    /// The mistake that has made the oldest call fail, if a tally found one.
    pub(crate) fn disagreement(&self) -> Option<Disagreement> {
        if let Stage::Failed(disagreement) = self.ports.walker.as_ref()?.stage { Some(disagreement) } else { None }
    }
}
