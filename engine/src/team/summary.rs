//! Bringing every rank's share of the report to rank 0.

use super::Runtime;
use crate::Result;
use crate::call::{Call, Memory, Reduction};
use crate::engine::{Engine, Purpose, Summary};
use allhands_coll::shape::Collective;
use allhands_kernels::reduce::{Datatype, Operator};
use allhands_transport::WorldRank;
use std::io::Write;

/// The key of the team that exists for this alone, since the program's teams are closed by now.
const KEY: u64 = u64::from_le_bytes(*b"summary.");

impl Runtime {
    /// Ends the trace, and has rank 0 print the report if one is wanted.
    pub(super) fn report(&self) {
        let Some(mut summary) = self.with(Engine::stop_recording) else { return };
        if let Err(error) = self.add_up(&mut summary) {
            tracing::info!(%error, "the report lacks the waits");
            summary.waits.clear();
        }
        if self.with(|engine| engine.node().ranks()[engine.node().index()]) == WorldRank(0) {
            // A closed stderr is no reason to fail a job.
            _ = std::io::stderr().write_all(summary.text().as_bytes());
        }
    }

    fn add_up(&self, summary: &mut Summary) -> Result<()> {
        let output = Memory { start: summary.waits.as_mut_ptr().cast(), bytes: size_of_val(&summary.waits[..]) };
        let (count, reduction) = (2 * summary.waits.len(), Reduction::Builtin(Datatype::U64, Operator::Sum));
        let sum =
            Call { in_place: true, output, element_bytes: 8, count, reduction, ..Call::new(Collective::Allreduce) };
        let (channel, last) = self.with(|engine| {
            let members = engine.members((0..engine.world_size()).map(WorldRank).collect(), None)?;
            let channel = engine.open(members, KEY, "of the report".to_owned())?;
            // This rank cannot count on the others any more, and they must not wait for it.
            if engine.has_failed() {
                engine.give_up(channel, "a call had failed");
            }
            // SAFETY: the waits are not touched until the call that closes the channel, which follows, is over.
            unsafe { engine.start_slowly(channel, &sum, Purpose::Call, 0) }?;
            engine.close(channel).map(|last| (channel, last))
        })?;
        last.map_or(Ok(()), |call_id| self.wait(|engine| engine.outcome(channel, call_id)))
    }
}
