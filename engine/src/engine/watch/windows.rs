//! What windows need of the watch. They wait outside any call, but fail through their teams.

use crate::engine::channel::Phase;
use crate::engine::findings::Cause;
use crate::engine::standstill::{LOOK_INTERVAL, Limit, Standstill};
use crate::engine::{ChannelId, Engine};
use crate::{Error, ErrorKind};
use allhands_coll::shape::Rank;

/// What a window waits for from one rank.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Awaited {
    Signal,
    Transfer,
    /// The caller only tests, and may rightly expect nothing. So it learns of a loss, but never stalls.
    Nothing,
}

impl Engine {
    /// Why a team has failed, if it has.
    pub(crate) fn failure(&self, id: ChannelId) -> Option<Error> {
        self.channels[id.0].failure.as_ref().map(|(_, error)| error.clone())
    }

    /// Whether a team has begun to close, as all do when the job finishes.
    pub(crate) fn is_closing(&self, id: ChannelId) -> bool {
        self.channels[id.0].phase == Phase::Closing
    }

    /// Forgets how long a window has waited for `rank`, because a new wait begins.
    pub(crate) fn restart_wait(&mut self, id: ChannelId, rank: Rank) {
        self.channels[id.0].watch.waits.remove(&rank);
    }

    /// Looks, if that is due, for a reason why window `number` of this team waits for `rank` in vain.
    #[cold]
    pub(crate) fn look_at_wait(&mut self, id: ChannelId, number: u32, rank: Rank, awaited: Awaited) -> Option<Error> {
        let mark = (awaited as u64, self.windows.window(number).peers[rank as usize].fragments_done);
        let (channel, clock) = (&mut self.channels[id.0], self.watch.clock);
        let (peer, is_far) = (channel.world_rank(rank), channel.is_far(rank));
        let standstill = channel.watch.waits.entry(rank).or_insert_with(|| Standstill::new(mark, clock));
        let look = standstill.look(mark, clock, LOOK_INTERVAL)?;

        self.gather_cause(id.0);
        let trouble = self.channels[id.0].watch.cause.as_ref().map(Cause::error).or_else(|| self.loss(id.0, rank));
        if look.probes && is_far {
            self.probe(peer);
        }
        if look.asks && is_far && awaited == Awaited::Signal {
            self.windows.ask_about_signals(self.devices.link(), number, rank as usize);
        }
        let channel = &mut self.channels[id.0];
        let standstill = channel.watch.waits.get_mut(&rank)?;
        if let Some(trouble) = standstill.confirm(Vec::from_iter(trouble.map(|it| (rank, it)))).next() {
            return Some(trouble);
        }

        let limit = standstill.limit(look.waited, self.config.stall, self.config.timeout)?;
        let (who, seconds) = (format!("rank {rank} (world rank {peer})"), look.waited.as_secs_f64());
        let lack = match awaited {
            Awaited::Signal => format!("a signal from {who}"),
            Awaited::Transfer => format!("a transfer with {who}, which may have to call the library"),
            Awaited::Nothing => return None,
        };
        if let Limit::Timeout = limit {
            let cause = format!("ALLHANDS_TIMEOUT ran out after {seconds:.1} s of waiting for {lack}");
            return Some(Error::new(ErrorKind::Timeout, cause).blaming(peer));
        }
        standstill.is_reported = true;
        let (name, own) = (&channel.name, channel.members.rank);
        let report = format!("allhands: team {name}: rank {own} has waited {seconds:.1} s for {lack}\n");
        self.report_stall(report);
        None
    }

    /// Poisons a team, and returns the error that it gives from now on.
    pub(crate) fn fail_team(&mut self, id: ChannelId, error: Error) -> Error {
        match self.channels[id.0].watch.cause.as_ref().map(Cause::error) {
            Some(cause) => self.poison(id.0, cause),
            None => self.fail(id.0, error),
        }
        self.failure(id).expect("the team is poisoned")
    }
}
