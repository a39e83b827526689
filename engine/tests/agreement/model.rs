//! Agreements joined by a seeded model of a network that delays and reorders, and of the evidence that ranks get.

use allhands_engine::agreement::{Agreement, Decision, Message, Outcome, Reason};
use fastrand::Rng;
use std::collections::BTreeSet;

/// Something that goes wrong.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Death(u32),
    /// The link between two ranks is cut.
    Cut(u32, u32),
    /// All links between the ranks below this one and the rest are cut.
    Partition(u32),
    /// This rank counts out a living one that it waits for.
    Impatience(u32),
}

/// Rewrites each message, with its sender and its receiver, to plant a bug.
pub(crate) type Bug = fn((u32, u32, Message)) -> (u32, u32, Message);

#[derive(Clone, Copy)]
enum Event {
    Enter(u32),
    /// The first rank finds out that it has lost the second.
    Notice(u32, u32),
}

pub(crate) struct Model {
    random: Rng,
    votes: Vec<u8>,
    ranks: Vec<Option<Agreement>>,
    is_dead: Vec<bool>,
    /// Whether a rank ends its process as soon as it has its outcome.
    exits: Vec<bool>,
    cuts: BTreeSet<(u32, u32)>,
    partition: u32,
    in_flight: Vec<(u32, u32, Message)>,
    /// What has come for each rank before it entered.
    early: Vec<Vec<(u32, Message)>>,
    events: Vec<Event>,
    noticed: BTreeSet<(u32, u32)>,
    /// Whether anything but a death has gone wrong, so that a living rank may rightly be counted out.
    has_doubt: bool,
    bug: Bug,
    pub(crate) sent: Vec<usize>,
    /// How many steps [`Model::play_in_step`] took.
    pub(crate) steps: usize,
}

impl Model {
    pub(crate) fn new(seed: u64, size: u32, bug: Bug) -> Self {
        let (mut random, count) = (Rng::with_seed(seed), size as usize);
        Self {
            votes: (0..size).map(|rank| 1 << (rank % 8)).collect(),
            ranks: (0..size).map(|_| None).collect(),
            is_dead: vec![false; count],
            exits: (0..size).map(|_| random.u8(..4) == 0).collect(),
            cuts: BTreeSet::new(),
            partition: 0,
            in_flight: Vec::new(),
            early: vec![Vec::new(); count],
            events: (0..size).map(Event::Enter).collect(),
            noticed: BTreeSet::new(),
            has_doubt: false,
            bug,
            sent: vec![0; count],
            steps: 0,
            random,
        }
    }

    /// No rank exits early, so that only the faults cause further rounds.
    pub(crate) fn without_exits(mut self) -> Self {
        self.exits.fill(false);
        self
    }

    fn is_cut(&self, one: u32, other: u32) -> bool {
        (one < self.partition) != (other < self.partition) || self.cuts.contains(&(one.min(other), one.max(other)))
    }

    pub(crate) fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::Death(rank) => {
                self.is_dead[rank as usize] = true;
                self.in_flight.retain(|&(from, ..)| from != rank || self.random.bool());
            }
            Fault::Cut(one, other) => _ = self.cuts.insert((one.min(other), one.max(other))),
            Fault::Partition(first) => self.partition = first,
            Fault::Impatience(rank) => {
                let awaited = self.ranks[rank as usize].as_ref().map_or(&[][..], Agreement::awaited);
                // The time allowed is longer than a message takes, and a cut link is found sooner.
                let is_silent = |&peer: &u32| {
                    !self.is_cut(rank, peer) && !self.in_flight.iter().any(|it| (it.0, it.1) == (peer, rank))
                };
                if let Some(peer) = awaited.iter().copied().find(is_silent) {
                    self.act(rank, |agreement| agreement.suspect(peer, Reason::Silent));
                }
            }
        }
        self.has_doubt |= !matches!(fault, Fault::Death(_));
        (0..self.ranks.len() as u32).for_each(|rank| self.probe(rank));
    }

    /// A rank gets evidence only against those that it waits for.
    fn probe(&mut self, rank: u32) {
        for &peer in self.ranks[rank as usize].as_ref().map_or(&[][..], Agreement::awaited) {
            if (self.is_dead[peer as usize] || self.is_cut(rank, peer)) && self.noticed.insert((rank, peer)) {
                self.events.push(Event::Notice(rank, peer));
            }
        }
    }

    fn act(&mut self, rank: u32, action: impl FnOnce(&mut Agreement)) {
        let index = rank as usize;
        let Some(agreement) = self.ranks[index].as_mut().filter(|_| !self.is_dead[index]) else { return };
        let mut outbox = Vec::new();
        action(agreement);
        agreement.advance(&mut outbox);
        let exits = agreement.outcome().is_some() && self.exits[index];
        self.sent[index] += outbox.len();
        self.in_flight.extend(outbox.into_iter().map(|(to, message)| (self.bug)((rank, to, message))));
        if exits { self.inflict(Fault::Death(rank)) } else { self.probe(rank) }
    }

    fn deliver(&mut self, (from, to, message): (u32, u32, Message)) {
        if self.is_cut(from, to) {
        } else if self.ranks[to as usize].is_none() {
            self.early[to as usize].push((from, message));
        } else {
            self.act(to, |agreement| agreement.receive(from, message));
        }
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Enter(rank) => {
                let (index, size) = (rank as usize, self.ranks.len() as u32);
                self.ranks[index] = Some(Agreement::new(rank, size, self.votes[index]));
                let early = std::mem::take(&mut self.early[index]);
                self.act(rank, |it| early.into_iter().for_each(|(from, message)| it.receive(from, message)));
            }
            Event::Notice(rank, peer) => {
                let reason = if self.is_cut(rank, peer) { Reason::CutOff } else { Reason::Ended };
                self.act(rank, |agreement| agreement.suspect(peer, reason));
            }
        }
    }

    /// Lets one thing happen, if any can.
    pub(crate) fn step(&mut self) -> bool {
        let (messages, all) = (self.in_flight.len(), self.in_flight.len() + self.events.len());
        match (all > 0).then(|| self.random.usize(..all)) {
            Some(index) if index < messages => {
                let message = self.in_flight.swap_remove(index);
                self.deliver(message);
            }
            Some(index) => {
                let event = self.events.swap_remove(index - messages);
                self.happen(event);
            }
            None => {}
        }
        all > 0
    }

    /// Plays to the end with every message, and every finding of a loss, taking one step.
    pub(crate) fn play_in_step(&mut self) {
        while !(self.in_flight.is_empty() && self.events.is_empty()) {
            let (messages, events) = (std::mem::take(&mut self.in_flight), std::mem::take(&mut self.events));
            messages.into_iter().for_each(|message| self.deliver(message));
            events.into_iter().for_each(|event| self.happen(event));
            self.steps += 1;
        }
    }

    /// Judges a run in which nothing more can happen. Returns its decision, if any rank reached one.
    pub(crate) fn judge(&self) -> Result<Option<&Decision>, String> {
        let outcome = |rank: u32| self.ranks[rank as usize].as_ref().and_then(Agreement::outcome);
        let (size, mut agreed) = (self.ranks.len() as u32, None);
        for rank in 0..size {
            match outcome(rank) {
                None if !self.is_dead[rank as usize] => return Err(format!("rank {rank} hangs")),
                Some(Outcome::Decided(decision)) => {
                    // Living ranks that were left out of a round cannot know of it once all its ranks have died.
                    let mut round = self.ranks[rank as usize].iter().flat_map(|it| it.view().living(size));
                    let is_known = !self.has_doubt || round.any(|it| !self.is_dead[it as usize]);
                    if is_known && *agreed.get_or_insert(decision) != decision {
                        return Err(format!("rank {rank} decided {decision:?}, another {agreed:?}"));
                    }
                }
                Some(outcome) if !self.has_doubt => return Err(format!("rank {rank} lives, but got {outcome:?}")),
                _ => {}
            }
        }
        let Some(decision) = agreed else { return Ok(None) };
        if let Some((rank, _)) = decision.lost.gone().find(|it| !self.has_doubt && !self.is_dead[it.0 as usize]) {
            return Err(format!("rank {rank} lives, but is lost"));
        }
        match decision.lost.living(size).fold(0, |votes, rank| votes | self.votes[rank as usize]) {
            votes if votes == decision.votes => Ok(agreed),
            votes => Err(format!("the survivors voted {votes:#b}, but the decision is {decision:?}")),
        }
    }
}
