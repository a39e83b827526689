//! Agreeing on a few votes, and on who is gone, while ranks die. It is a state machine with no I/O and no clock.
//!
//! A *round* belongs to a [`View`], and is four waves through the tree of the ranks that the view leaves: reports go
//! up, the root's proposal down, acceptances up, and the decision down. A rank that learns of another loss, from its
//! own evidence or from a neighbour's view, begins a new round. A round therefore ends only if all its ranks share it.
//!
//! **No two ranks decide differently**, not even if one of them dies just after. A decision was accepted by every rank
//! of its round, and so by the root of any later round, and a root that has accepted a proposal proposes it again. Two
//! rounds that share a rank are one after the other, since its views are nested. Of two on either side of a cut link,
//! only one has a quorum.
//!
//! Being counted out is final, whether it was right or not: such a rank is not listened to, and stops when it hears.
//!
//! The tree that mends itself is that of ULFM's agreement (Herault and others, 2015). That one saves two waves, but
//! there a rank that has returned must stay reachable. Here it may end its process at once.

mod message;
mod view;

pub use message::{Decision, Message};
pub use view::{Reason, View};

use allhands_coll::shape::Rank;
use std::collections::BTreeSet;

/// How an agreement ended on one rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is among the survivors.
    Decided(Decision),
    /// Another rank has counted it out.
    CountedOut(Reason),
    /// It is cut off from too many ranks to know that they will not go on without it.
    Outnumbered,
}

impl Outcome {
    /// What to tell a rank that still waits for this one.
    pub fn answer(&self) -> Message {
        match self {
            Self::Decided(decision) => Message::Decide(decision.clone()),
            Self::CountedOut(reason) => Message::Resign(*reason),
            Self::Outnumbered => Message::Resign(Reason::CutOff),
        }
    }
}

/// What a rank has sent last in a round.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sent {
    Nothing,
    Begin,
    Report,
    Proposal,
    Acceptance,
}

struct Round {
    parent: Option<Rank>,
    children: Vec<Rank>,
    sent: Sent,
    /// The children that owe a report, or later an acceptance.
    owing: Vec<Rank>,
    votes: u8,
    /// The parent's proposal, until it is passed on.
    proposal: Option<Decision>,
}

/// One rank's part in one agreement. Give it what has happened, and then [`Agreement::advance`] it.
pub struct Agreement {
    rank: Rank,
    size: Rank,
    vote: u8,
    view: View,
    /// The last proposal that this rank has accepted, which may therefore have been decided.
    accepted: Option<Decision>,
    /// None from a change of the view until the round is needed.
    round: Option<Round>,
    /// The ranks that may be waiting for this one.
    contacts: BTreeSet<Rank>,
    outcome: Option<Outcome>,
}

impl Agreement {
    /// Enters an agreement of `size` ranks.
    pub fn new(rank: Rank, size: Rank, vote: u8) -> Self {
        let (view, contacts) = Default::default();
        Self { rank, size, vote, view, accepted: None, round: None, contacts, outcome: None }
    }

    /// How it has ended. From then on it only answers those who ask.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.outcome.as_ref()
    }

    /// Whom this rank counts out so far.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// The ranks that it waits for since it last advanced. Its caller must find out if one of them is lost.
    pub fn awaited(&self) -> &[Rank] {
        match self.round.as_ref().filter(|_| self.outcome.is_none()) {
            Some(round) if round.owing.is_empty() => round.parent.as_slice(),
            Some(round) => &round.owing,
            None => &[],
        }
    }

    /// Counts another rank out.
    pub fn suspect(&mut self, rank: Rank, reason: Reason) {
        if rank != self.rank && self.view.add(rank, reason) {
            self.round = None;
        }
    }

    /// Takes a message that [fits](Message::fits) the team. Messages may come in any order.
    pub fn receive(&mut self, from: Rank, message: Message) {
        if message.wants_answer() {
            self.contacts.insert(from);
        } else {
            self.contacts.remove(&from);
        }
        if self.outcome.is_some() || message.wants_answer() && self.view.reason(from).is_some() {
            return;
        }
        if let Some(view) = message.view() {
            view.gone().for_each(|(rank, reason)| self.suspect(rank, reason));
            // Its view now lies within this rank's, so it is the same or the message belongs to an earlier round.
            if view.count() < self.view.count() {
                return;
            }
        }
        match message {
            Message::Begin(_) => {}
            Message::Report(_, votes) => {
                let round = self.round();
                round.owing.retain(|&child| child != from);
                round.votes |= votes;
            }
            Message::Propose(_, decision) => self.round().proposal = Some(decision),
            Message::Accept(_) => self.round().owing.retain(|&child| child != from),
            Message::Decide(decision) => self.decide(decision),
            Message::CountOut(reason) => self.outcome = Some(Outcome::CountedOut(reason)),
            Message::Resign(reason) => self.suspect(from, reason),
        }
    }

    /// Does all that can be done now, and appends the messages to send.
    pub fn advance(&mut self, outbox: &mut Vec<(Rank, Message)>) {
        if self.outcome.is_none() && !self.view.has_quorum(self.size) {
            self.outcome = Some(Outcome::Outnumbered);
        }
        if self.outcome.is_none() {
            self.contacts.retain(|&rank| {
                let reason = self.view.reason(rank);
                // Even one that seems to have ended: a connection may break while both its ends live.
                let may_be_waiting = |&reason: &Reason| reason != Reason::Left;
                outbox.extend(reason.filter(may_be_waiting).map(|reason| (rank, Message::CountOut(reason))));
                reason.is_none()
            });
            self.advance_round(outbox);
        }
        if let Some(outcome) = &self.outcome {
            outbox.extend(std::mem::take(&mut self.contacts).into_iter().map(|rank| (rank, outcome.answer())));
        }
    }

    fn round(&mut self) -> &mut Round {
        self.round.get_or_insert_with(|| {
            let (parent, children) = (self.view.parent(self.rank), self.view.children(self.rank, self.size));
            Round { parent, owing: children.clone(), children, sent: Sent::Nothing, votes: self.vote, proposal: None }
        })
    }

    fn advance_round(&mut self, outbox: &mut Vec<(Rank, Message)>) {
        self.round();
        let (round, view) = (self.round.as_mut().expect("it was just made"), &self.view);
        if round.sent == Sent::Nothing {
            self.contacts.extend(round.parent.iter().chain(&round.children));
            // A report that leaves at once says as much.
            let parent = round.parent.filter(|_| !round.owing.is_empty());
            outbox.extend(parent.iter().chain(&round.children).map(|&rank| (rank, Message::Begin(view.clone()))));
            round.sent = Sent::Begin;
        }
        if round.sent == Sent::Begin && round.owing.is_empty() {
            let fresh = || Decision { votes: round.votes, lost: view.clone() };
            match round.parent {
                Some(parent) => outbox.push((parent, Message::Report(view.clone(), round.votes))),
                None => round.proposal = Some(self.accepted.clone().unwrap_or_else(fresh)),
            }
            round.sent = Sent::Report;
        }
        if let Some(decision) = round.proposal.take() {
            outbox.extend(round.children.iter().map(|&rank| (rank, Message::Propose(view.clone(), decision.clone()))));
            self.accepted = Some(decision);
            round.owing.clone_from(&round.children);
            round.sent = Sent::Proposal;
        }
        if round.sent == Sent::Proposal && round.owing.is_empty() {
            round.sent = Sent::Acceptance;
            match round.parent {
                Some(parent) => outbox.push((parent, Message::Accept(view.clone()))),
                None => self.decide(self.accepted.clone().expect("the root has accepted its proposal")),
            }
        }
    }

    fn decide(&mut self, decision: Decision) {
        self.outcome = Some(decision.lost.reason(self.rank).map_or(Outcome::Decided(decision), Outcome::CountedOut));
    }
}
