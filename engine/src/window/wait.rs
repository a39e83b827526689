//! Waiting on a window. Every wait is for one rank, so a wait that cannot end has a rank to name.

use super::{Handle, Pending, Window};
use crate::engine::{Awaited, Engine};
use crate::traffic::Peer;
use crate::{Error, ErrorKind, Result};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::Instant;

/// A wait reads the clock at every this many fruitless checks.
const CHECKS_PER_READING: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Signal,
    Transfer(u64),
    Flush,
}

impl Window {
    /// Waits until a transfer has let go of its caller's memory, as it has after an error too.
    pub fn wait(&self, pending: Pending) -> Result<()> {
        self.0.wait(pending.rank, Goal::Transfer(pending.serial))
    }

    /// Advances everything once, and says how a transfer ended if it has.
    pub fn test(&self, pending: Pending) -> Option<Result<()>> {
        self.0.test(pending.rank, Goal::Transfer(pending.serial))
    }

    /// Whether a transfer still holds its caller's memory. It advances nothing.
    pub fn holds(&self, pending: Pending) -> bool {
        self.0.team.runtime().with(|engine| engine.traffic().0.holds(pending.serial))
    }

    /// Waits until all that this rank has started towards a rank, or towards any, is over and visible there.
    pub fn flush(&self, rank: Option<usize>) -> Result<()> {
        rank.map(|rank| self.0.member(rank)).transpose()?;
        self.0.flush(rank)
    }

    /// Waits for a rank's next signal, and takes it.
    #[inline]
    pub fn wait_signal(&self, from: usize) -> Result<()> {
        self.0.locate("wait for a signal", from, 0, 0)?;
        let is_early = (0..=self.0.team.runtime().spins()).any(|_| self.0.take_near_signal(from));
        if is_early { Ok(()) } else { self.0.wait(from, Goal::Signal) }
    }

    /// Advances everything once, and takes a rank's next signal if it has come.
    pub fn test_signal(&self, from: usize) -> Result<bool> {
        self.0.locate("test for a signal", from, 0, 0)?;
        Ok(self.0.test(from, Goal::Signal).transpose()?.is_some())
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
                let unsettled = &engine.traffic().0.window(self.number).unsettled;
                Ok::<_, Error>(only.map_or(unsettled.first(), |rank| unsettled.get(&rank)).copied())
            })?;
            let Some(rank) = unsettled else { return Ok(()) };
            self.wait(rank, Goal::Flush)?;
        }
    }

    #[inline]
    fn take_near_signal(&self, from: usize) -> bool {
        let member = &self.members[from];
        // Acquire pairs with the Release in `put`.
        member.near.as_ref().is_some_and(|&(_, mate)| self.take_signal(from, self.own.signals_from(mate).load(Acquire)))
    }

    #[inline]
    fn take_signal(&self, from: usize, arrived: u64) -> bool {
        let taken = &self.members[from].taken;
        (arrived > taken.load(Relaxed)).then(|| taken.store(taken.load(Relaxed) + 1, Relaxed)).is_some()
    }

    fn peer<'a>(&self, engine: &'a mut Engine, rank: usize) -> &'a mut Peer {
        &mut engine.traffic().0.window(self.number).peers[rank]
    }

    fn outcome(&self, engine: &mut Engine, rank: usize, goal: Goal) -> Option<Result<()>> {
        if let Err(error) = self.check_sound(engine) {
            return Some(Err(error));
        }
        let is_reached = match goal {
            Goal::Signal => self.take_near_signal(rank) || self.take_signal(rank, self.peer(engine, rank).signals_seen),
            Goal::Transfer(serial) => !engine.traffic().0.holds(serial),
            Goal::Flush => !engine.traffic().0.window(self.number).unsettled.contains(&rank),
        };
        is_reached.then_some(Ok(()))
    }

    fn wait(&self, rank: usize, goal: Goal) -> Result<()> {
        let (mut checks, awaited) = (0u64, if goal == Goal::Signal { Awaited::Signal } else { Awaited::Transfer });
        self.team.runtime().wait(|engine| {
            checks += 1;
            self.outcome(engine, rank, goal).or_else(|| {
                if checks == CHECKS_PER_READING {
                    engine.restart_wait(self.team.channel(), rank as u32);
                }
                checks.is_multiple_of(CHECKS_PER_READING).then(|| self.look(engine, rank, awaited))?
            })
        })
    }

    fn test(&self, rank: usize, goal: Goal) -> Option<Result<()>> {
        let check = |engine: &mut Engine| {
            self.outcome(engine, rank, goal).or_else(|| self.look(engine, rank, Awaited::Nothing))
        };
        let outcome = self.team.runtime().test(check);
        if outcome.is_none() {
            self.team.runtime().give_way();
        }
        outcome
    }

    /// Fails the window if the wait for `rank` will never end.
    #[cold]
    fn look(&self, engine: &mut Engine, rank: usize, awaited: Awaited) -> Option<Result<()>> {
        engine.watch(Instant::now());
        let error = if awaited == Awaited::Signal && self.will_not_signal(engine, rank) {
            let peer = self.team.members().world_rank(rank as u32);
            let who = format!("rank {rank} (world rank {peer})");
            let cause = format!("this rank waits for a signal from {who}, which freed the window without sending it");
            Error::new(ErrorKind::Mismatch, cause).blaming(peer)
        } else {
            engine.look_at_wait(self.team.channel(), self.number, rank as u32, awaited)?
        };
        Some(Err(self.fail(engine, error)))
    }

    /// Whether a rank has freed the window, and all its signals have been taken.
    fn will_not_signal(&self, engine: &mut Engine, rank: usize) -> bool {
        let member = &self.members[rank];
        let last_signal = match &member.near {
            // Acquire pairs with the Release in `withdraw`.
            Some((part, mate)) => {
                (part.is_freed().load(Acquire) != 0).then(|| self.own.signals_from(*mate).load(Relaxed))
            }
            None => self.peer(engine, rank).last_signal,
        };
        last_signal.is_some_and(|last| last <= member.taken.load(Relaxed))
    }

    /// Returns the window's failure, if it has one, once nothing touches its callers' memory.
    pub(super) fn check_sound(&self, engine: &mut Engine) -> Result<()> {
        let failure = engine.failure(self.team.channel());
        match failure.or_else(|| engine.traffic().0.window(self.number).failure.clone()) {
            Some(error) => Err(self.fail(engine, error)),
            None => Ok(()),
        }
    }

    #[cold]
    fn fail(&self, engine: &mut Engine, error: Error) -> Error {
        self.is_over.store(true, Relaxed);
        let error = engine.fail_team(self.team.channel(), error);
        if let (traffic, Some(link)) = engine.traffic() {
            traffic.cancel(link, self.number, &error);
        }
        error
    }
}
