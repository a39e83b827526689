//! What windows need of the watch. They wait outside any call, but fail through their teams.

use crate::engine::channel::Phase;
use crate::engine::findings::Cause;
use crate::engine::standstill::{LOOK_INTERVAL, Limit, Look, PATIENCE, Standstill};
use crate::engine::{ChannelId, Engine};
use crate::{Error, ErrorKind};
use allhands_coll::shape::Rank;

/// What stands for the rank in a wait for any.
const ANY_RANK: Rank = Rank::MAX;
/// The most ranks of other nodes that such a wait disturbs at one look.
const MAX_DISTURBED: usize = 64;

/// What a window waits for.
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

    /// Forgets how long a window has waited for `rank`, or for any, because a new wait begins.
    pub(crate) fn restart_wait(&mut self, id: ChannelId, rank: Option<Rank>) {
        self.channels[id.0].watch.waits.remove(&rank.unwrap_or(ANY_RANK));
    }

    /// Looks, if that is due, for a reason why window `number` of this team waits in vain for `rank`, or for any.
    #[cold]
    pub(crate) fn look_at_wait(
        &mut self,
        id: ChannelId,
        number: u32,
        rank: Option<Rank>,
        awaited: Awaited,
    ) -> Option<Error> {
        let moved = rank.map_or(0, |rank| self.windows.window(number).peers[rank as usize].fragments_done);
        let (channel, clock, mark, key) =
            (&mut self.channels[id.0], self.watch.clock, (awaited as u64, moved), rank.unwrap_or(ANY_RANK));
        let (peer, ranks) = (
            rank.map(|rank| channel.world_rank(rank)),
            rank.map_or(0..channel.members.placement.size(), |rank| rank..rank + 1),
        );
        let standstill = channel.watch.waits.entry(key).or_insert_with(|| Standstill::new(mark, clock));
        let look = standstill.look(mark, clock, LOOK_INTERVAL)?;

        self.gather_cause(id.0);
        let peers = &self.windows.window(number).peers;
        let ranks: Vec<Rank> = ranks.filter(|&rank| peers[rank as usize].loss.is_none()).collect();
        let troubles = match self.channels[id.0].watch.cause.as_ref().map(Cause::error) {
            Some(error) if error.lost_rank().is_none() => vec![(key, error)],
            cause => {
                let members = &self.channels[id.0].members;
                let told = |rank| cause.clone().filter(|it| it.lost_rank() == Some(members.world_rank(rank)));
                let others = ranks.iter().copied().filter(|&rank| rank != members.rank);
                others.filter_map(|rank| Some((rank, self.loss(id.0, rank).or_else(|| told(rank))?))).collect()
            }
        };
        if look.probes {
            let far = ranks.into_iter().filter(|&rank| self.channels[id.0].is_far(rank)).collect::<Vec<_>>();
            self.disturb(id, number, &far, look, awaited);
        }
        let channel = &mut self.channels[id.0];
        let standstill = channel.watch.waits.get_mut(&key)?;
        if let Some(trouble) = standstill.confirm(troubles).next() {
            return Some(trouble);
        }

        let limit = standstill.limit(look.waited, self.config.stall, self.config.timeout)?;
        let who = peer.map_or("any rank".to_owned(), |peer| format!("rank {key} (world rank {peer})"));
        let seconds = look.waited.as_secs_f64();
        let lack = match awaited {
            Awaited::Signal => format!("a signal from {who}"),
            Awaited::Transfer => format!("a transfer with {who}, which may have to call the library"),
            Awaited::Nothing => return None,
        };
        if let Limit::Timeout = limit {
            let cause = format!("ALLHANDS_TIMEOUT ran out after {seconds:.1} s of waiting for {lack}");
            return Some(peer.into_iter().fold(Error::new(ErrorKind::Timeout, cause), Error::blaming));
        }
        standstill.is_reported = true;
        let (name, own) = (&channel.name, channel.members.rank);
        let report = format!("allhands: team {name}: rank {own} has waited {seconds:.1} s for {lack}\n");
        self.report_stall(report);
        None
    }

    /// Probes some of the awaited ranks of other nodes, in turn, and asks some whether a signal can still come.
    fn disturb(&mut self, id: ChannelId, number: u32, far: &[Rank], look: Look, awaited: Awaited) {
        let turn = (look.waited.as_millis() / PATIENCE.as_millis()) as usize;
        for &rank in far.chunks(MAX_DISTURBED).cycle().nth(turn).unwrap_or_default() {
            self.probe(self.channels[id.0].world_rank(rank));
        }
        if look.asks && awaited == Awaited::Signal {
            let peers = &self.windows.window(number).peers;
            let present = far.iter().map(|&rank| rank as usize).filter(|&rank| peers[rank].last_signal.is_none());
            for rank in present.take(MAX_DISTURBED).collect::<Vec<_>>() {
                self.windows.ask_about_signals(self.devices.link(), number, rank);
            }
        }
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
