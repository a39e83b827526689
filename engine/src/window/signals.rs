//! Taking signals, from one rank or from any.

use super::wait::Goal;
use super::{Handle, Window};
use crate::engine::{Activity, Engine};
use crate::{Error, ErrorKind, Result};
use std::sync::atomic::Ordering::Relaxed;

impl Window {
    /// Waits for the next signal from a rank, or from any, takes it and says whose it was.
    #[inline]
    pub fn wait_signal(&self, from: Option<usize>) -> Result<usize> {
        let handle = &*self.0;
        handle.recorded(Activity::WaitSignal, from, 0, || {
            handle.check_sender("wait for a signal", from)?;
            // Mates that never stop signalling must not keep the ranks of other nodes from their turn.
            let polls = if from.is_none() && handle.spans_nodes { 0 } else { handle.team.runtime().spins() + 1 };
            let early = (0..polls).find_map(|_| handle.near_signaller(from)).map(|rank| handle.take_signal(rank));
            early.map_or_else(|| handle.wait(Goal::Signal(from)), Ok)
        })
    }

    /// Advances everything once, and does as [`Window::wait_signal`] if such a signal has come.
    pub fn test_signal(&self, from: Option<usize>) -> Result<Option<usize>> {
        self.0.check_sender("test for a signal", from)?;
        self.0.test(Goal::Signal(from)).transpose()
    }
}

impl Handle {
    /// One that is lost may still have signals to take.
    #[inline]
    fn check_sender(&self, verb: &str, from: Option<usize>) -> Result<()> {
        self.check_usable()?;
        self.member(from.unwrap_or(0)).map(drop).map_err(|error| error.within(verb))
    }

    #[inline]
    fn has_near_signal(&self, from: usize) -> bool {
        let member = &self.members[from];
        let arrived = member.near.as_ref().map_or(0, |&(_, mate)| self.own.flags().signals_from(mate));
        arrived > member.taken.load(Relaxed)
    }

    /// A node mate with a signal to take: `from`, or else the next one in turn.
    #[inline]
    fn near_signaller(&self, from: Option<usize>) -> Option<usize> {
        if let Some(from) = from {
            return self.has_near_signal(from).then_some(from);
        }
        let (members, next) = (self.team.members(), self.next_signaller.load(Relaxed));
        let mates = members.placement.node_mates(members.rank);
        let (earlier, later) = mates.split_at(mates.partition_point(|&mate| (mate as usize) < next));
        later.iter().chain(earlier).map(|&mate| mate as usize).find(|&mate| self.has_near_signal(mate))
    }

    /// The same for the ranks of other nodes. It looks only at those that have signalled.
    fn far_signaller(&self, engine: &mut Engine, from: Option<usize>) -> Option<usize> {
        let window = engine.traffic().0.window(self.number);
        let has_signal = |rank: usize| window.peers[rank].signals_seen > self.members[rank].taken.load(Relaxed);
        if from.is_some() {
            return from.filter(|&from| has_signal(from));
        }
        loop {
            let next = window.signallers.range(self.next_signaller.load(Relaxed)..).next();
            match *next.or(window.signallers.first())? {
                rank if has_signal(rank) => return Some(rank),
                rank => window.signallers.remove(&rank),
            };
        }
    }

    /// Takes a signal if one has come, and says whose it was. Among several, the ranks take turns.
    pub(super) fn take_any_that_came(&self, engine: &mut Engine, from: Option<usize>) -> Option<usize> {
        let signallers = [self.near_signaller(from), self.far_signaller(engine, from)].into_iter().flatten();
        let next = signallers.min_by_key(|rank| rank.wrapping_sub(self.next_signaller.load(Relaxed)));
        next.map(|rank| self.take_signal(rank))
    }

    #[inline]
    fn take_signal(&self, from: usize) -> usize {
        let taken = &self.members[from].taken;
        taken.store(taken.load(Relaxed) + 1, Relaxed);
        self.next_signaller.store(from + 1, Relaxed);
        from
    }

    /// The error of a wait for a signal that no rank is left to send.
    pub(super) fn lack_of_senders(&self, engine: &mut Engine, from: Option<usize>) -> Option<Error> {
        let members = self.team.members();
        let Some(rank) = from else {
            let mut others = (0..self.members.len()).filter(|&rank| rank != members.rank as usize);
            let cause = "this rank waits for a signal from any rank, but no other rank has the window any more";
            if !others.all(|rank| self.members[rank].is_lost.load(Relaxed) || self.will_not_signal(engine, rank)) {
                return None;
            }
            let loss = engine.traffic().0.window(self.number).peers.iter().find_map(|peer| peer.loss.clone());
            return Some(loss.unwrap_or_else(|| Error::new(ErrorKind::Mismatch, cause)));
        };
        self.will_not_signal(engine, rank).then(|| {
            let peer = members.world_rank(rank as u32);
            let who = format!("rank {rank} (world rank {peer})");
            let cause = format!("this rank waits for a signal from {who}, which freed the window without sending it");
            Error::new(ErrorKind::Mismatch, cause).blaming(peer)
        })
    }

    /// Whether a rank has freed the window, and all its signals have been taken.
    fn will_not_signal(&self, engine: &mut Engine, rank: usize) -> bool {
        let member = &self.members[rank];
        let last_signal = match &member.near {
            Some((part, mate)) => part.flags().is_freed().then(|| self.own.flags().signals_from(*mate)),
            None => engine.traffic().0.window(self.number).peers[rank].last_signal,
        };
        last_signal.is_some_and(|last| last <= member.taken.load(Relaxed))
    }
}
