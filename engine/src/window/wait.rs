//! Waiting on a window. Every wait is for one rank, so a wait that cannot end has a rank to name.

use super::message::Message;
use super::traffic::{Peer, send};
use super::{Handle, Pending, Window};
use crate::engine::Engine;
use crate::{Error, ErrorKind, Result};
use std::io::Write;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::{Duration, Instant};

/// A wait reads the clock at every this many fruitless checks.
const CHECKS_PER_READING: u32 = 32;
/// The time between two looks at a rank that is waited for.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// How long a wait stands still before it sends anything, and the time between two probes.
const PATIENCE: Duration = Duration::from_millis(500);
/// A longer gap between two looks counts as this. A rank that was away, or stopped, may itself have been the delay.
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// A time in which nothing has moved between this rank and another.
pub(super) struct Vigil {
    pieces_done: u64,
    last_look: Instant,
    waited: Duration,
    last_probe: Duration,
    /// A loss takes two looks, between which the rank's last data and last words can come in.
    is_suspect: bool,
    is_reported: bool,
}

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
        member
            .near
            .as_ref()
            .is_some_and(|&(_, place)| self.take_signal(from, self.own.signals_from(place).load(Acquire)))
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
        let (mut checks, mut vigil) = (0u32, None);
        self.team.runtime().wait(|engine| {
            checks = checks.wrapping_add(1);
            self.outcome(engine, rank, goal).or_else(|| {
                let is_due = checks.is_multiple_of(CHECKS_PER_READING);
                let error = is_due.then(|| self.look(engine, rank, Some(goal), &mut vigil))??;
                Some(Err(self.fail(engine, error)))
            })
        })
    }

    /// A test finds a lost rank too. It never times out, since the caller may rightly expect nothing.
    fn test(&self, rank: usize, goal: Goal) -> Option<Result<()>> {
        let outcome = self.team.runtime().test(|engine| {
            self.outcome(engine, rank, goal).or_else(|| {
                let mut vigil = self.peer(engine, rank).vigil.take();
                let error = self.look(engine, rank, None, &mut vigil);
                self.peer(engine, rank).vigil = vigil;
                Some(Err(self.fail(engine, error?)))
            })
        });
        if outcome.is_none() {
            self.team.runtime().give_way();
        }
        outcome
    }

    /// Looks, if that is due, for a reason why a wait for `rank` will never end.
    #[cold]
    fn look(
        &self,
        engine: &mut Engine,
        rank: usize,
        goal: Option<Goal>,
        vigil: &mut Option<Box<Vigil>>,
    ) -> Option<Error> {
        let (now, pieces_done) = (Instant::now(), self.peer(engine, rank).pieces_done);
        vigil.take_if(|vigil| vigil.pieces_done != pieces_done);
        let vigil = vigil.get_or_insert_with(|| {
            let (waited, last_probe, is_suspect, is_reported) = Default::default();
            Box::new(Vigil { pieces_done, last_look: now, waited, last_probe, is_suspect, is_reported })
        });
        if now < vigil.last_look + LOOK_INTERVAL {
            return None;
        }
        vigil.waited += LONGEST_GAP.min(now - std::mem::replace(&mut vigil.last_look, now));
        if let Some(trouble) = engine.trouble_with(self.team.channel(), rank as u32)
            && std::mem::replace(&mut vigil.is_suspect, true)
        {
            return Some(trouble);
        }
        let world_rank = self.team.members().world_rank(rank as u32);
        if vigil.waited >= vigil.last_probe + PATIENCE && self.members[rank].near.is_none() {
            vigil.last_probe = vigil.waited;
            let peer = self.peer(engine, rank);
            let question = Message::Question { number: peer.number };
            let asks = goal == Some(Goal::Signal) && !std::mem::replace(&mut peer.is_asked, true);
            let link = engine.link().expect("the window spans nodes");
            // Polling reports what it finds.
            _ = link.network().probe(world_rank);
            if asks {
                send(link, world_rank, question);
            }
        }

        let who = format!("rank {rank} (world rank {world_rank})");
        let lack = match goal? {
            Goal::Signal if self.will_not_signal(engine, rank) => {
                let cause =
                    format!("this rank waits for a signal from {who}, which freed the window without sending it");
                return Some(Error::new(ErrorKind::Mismatch, cause).blaming(world_rank));
            }
            Goal::Signal => format!("a signal from {who}"),
            Goal::Transfer(_) | Goal::Flush => format!("a transfer with {who}, which may have to call the library"),
        };
        let (seconds, config) = (vigil.waited.as_secs_f64(), engine.config());
        if config.timeout.is_some_and(|limit| vigil.waited >= limit) {
            let cause = format!("ALLHANDS_TIMEOUT ran out after {seconds:.1} s of waiting for {lack}");
            return Some(Error::new(ErrorKind::Timeout, cause).blaming(world_rank));
        }
        if config.stall.is_some_and(|limit| vigil.waited >= limit) && !std::mem::replace(&mut vigil.is_reported, true) {
            let (name, own) = (engine.name(self.team.channel()), self.team.members().rank);
            let report = format!("allhands: team {name}: rank {own} has waited {seconds:.1} s for {lack}\n");
            // A closed stderr is no reason to fail a job.
            _ = std::io::stderr().write_all(report.as_bytes());
        }
        None
    }

    /// Whether a rank has freed the window, and all its signals have been taken.
    fn will_not_signal(&self, engine: &mut Engine, rank: usize) -> bool {
        let member = &self.members[rank];
        let last_signal = match &member.near {
            // Acquire pairs with the Release in `withdraw`.
            Some((part, place)) => {
                (part.is_freed().load(Acquire) != 0).then(|| self.own.signals_from(*place).load(Relaxed))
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
