//! Waiting on a window, and finding out why a wait cannot end.

use super::{Handle, Pending, Window};
use crate::Result;
use crate::engine::{Activity, Awaited, Engine, Episode};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::time::Instant;

/// A wait reads the clock at every this many fruitless checks.
const CHECKS_PER_READING: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// From this rank, or from any.
    Signal(Option<usize>),
    Transfer(Pending),
    Flush(usize),
}

impl Goal {
    fn rank(self) -> Option<usize> {
        match self {
            Self::Signal(from) => from,
            Self::Transfer(Pending { rank, .. }) | Self::Flush(rank) => Some(rank),
        }
    }

    /// A wait for it that begins now.
    fn episode(self) -> Episode {
        let activity = match self {
            Self::Signal(_) => Activity::WaitSignal,
            Self::Transfer(pending) => pending.activity,
            Self::Flush(_) => Activity::Flush,
        };
        Episode { activity, start: Instant::now(), peer: self.rank().map(|rank| rank as u32) }
    }
}

impl Window {
    /// Waits until a transfer has let go of its caller's memory, as it has after an error too.
    pub fn wait(&self, pending: Pending) -> Result<()> {
        self.0.wait(Goal::Transfer(pending)).map(drop)
    }

    /// Advances everything once, and says how a transfer ended if it has.
    pub fn test(&self, pending: Pending) -> Option<Result<()>> {
        self.0.test(Goal::Transfer(pending)).map(|outcome| outcome.map(drop))
    }

    /// Whether a transfer still holds its caller's memory. It advances nothing.
    pub fn holds(&self, pending: Pending) -> bool {
        self.0.team.runtime().with(|engine| engine.traffic().0.holds(pending.serial))
    }

    /// Waits until all that this rank has started towards a rank, or towards any, is over and visible there.
    pub fn flush(&self, rank: Option<usize>) -> Result<()> {
        rank.map(|rank| self.0.member(rank)).transpose()?;
        self.0.recorded(Activity::Flush, rank, 0, || self.0.flush(rank))
    }
}

impl Handle {
    pub(super) fn flush(&self, only: Option<usize>) -> Result<()> {
        self.check_usable()?;
        // Makes the copies into node mates' parts visible before whatever this rank does next.
        fence(SeqCst);
        loop {
            let unsettled = self.team.runtime().with(|engine| {
                self.check_sound(engine)?;
                let window = engine.traffic().0.window(self.number);
                let unsettled = only.map_or(window.unsettled.first(), |rank| window.unsettled.get(&rank)).copied();
                if unsettled.is_some() {
                    return Ok(unsettled);
                }
                let loss = only.and_then(|rank| window.peers[rank].loss.clone());
                let unflushed = window.unflushed.take_if(|error| only.is_none() || loss.as_ref() == Some(error));
                loss.or(unflushed).map_or(Ok(None), Err)
            })?;
            let Some(rank) = unsettled else { return Ok(()) };
            // The next turn finds whatever goes wrong, after the other ranks have been flushed.
            _ = self.wait(Goal::Flush(rank));
        }
    }

    /// The rank with which the goal has been reached, if it has.
    fn outcome(&self, engine: &mut Engine, goal: Goal) -> Option<Result<usize>> {
        if let Err(error) = self.check_sound(engine) {
            return Some(Err(error));
        }
        let loss = goal.rank().and_then(|rank| engine.traffic().0.window(self.number).peers[rank].loss.clone());
        let rank = match goal {
            Goal::Signal(from) => self.take_any_that_came(engine, from),
            _ if loss.is_some() => None,
            Goal::Transfer(Pending { rank, serial, .. }) => (!engine.traffic().0.holds(serial)).then_some(rank),
            Goal::Flush(rank) => (!engine.traffic().0.window(self.number).unsettled.contains(&rank)).then_some(rank),
        };
        rank.map(Ok).or(loss.map(Err))
    }

    pub(super) fn wait(&self, goal: Goal) -> Result<usize> {
        let awaited = if let Goal::Signal(_) = goal { Awaited::Signal } else { Awaited::Transfer };
        let (mut checks, channel, episode) = (0u64, self.team.channel(), self.is_recorded.then(|| goal.episode()));
        self.team.runtime().wait(|engine| {
            checks += 1;
            let outcome = self.outcome(engine, goal).or_else(|| {
                if checks == CHECKS_PER_READING {
                    engine.restart_wait(channel, goal.rank().map(|rank| rank as u32));
                }
                checks.is_multiple_of(CHECKS_PER_READING).then(|| {
                    episode.into_iter().for_each(|episode| engine.record_unfinished(channel, episode));
                    self.look(engine, goal.rank(), awaited)
                })?
            })?;
            if let Some(episode) = episode {
                let peer = outcome.as_ref().map_or(episode.peer, |&rank| Some(rank as u32));
                // The other waits lie inside the activity that they serve, which has their time already.
                engine.record_wait(channel, Episode { peer, ..episode }, matches!(goal, Goal::Transfer(_)));
            }
            Some(outcome)
        })
    }

    pub(super) fn test(&self, goal: Goal) -> Option<Result<usize>> {
        let check = |engine: &mut Engine| {
            self.outcome(engine, goal).or_else(|| self.look(engine, goal.rank(), Awaited::Nothing))
        };
        let outcome = self.team.runtime().test(check);
        if outcome.is_none() {
            self.team.runtime().give_way();
        }
        outcome
    }

    /// The error of a wait for `rank`, or for any, that will never end.
    #[cold]
    fn look(&self, engine: &mut Engine, rank: Option<usize>, awaited: Awaited) -> Option<Result<usize>> {
        engine.watch(Instant::now());
        let error = (awaited == Awaited::Signal).then(|| self.lack_of_senders(engine, rank)).flatten();
        let rank = rank.map(|rank| rank as u32);
        let error = error.or_else(|| engine.look_at_wait(self.team.channel(), self.number, rank, awaited))?;
        Some(Err(self.suffer(engine, error)))
    }
}
