//! Looking into calls that do not move.
//!
//! The fast path only makes sure that mismatched data is never consumed, so every failure first shows as a call that
//! *stands still*. A look at such a call works out what it lacks, and then asks in turn:
//!
//! 1. Has somebody already found a cause (`poison`)?
//! 2. Did a peer make different calls (`compare`)?
//! 3. Is a rank gone that has not done its part?
//! 4. Has it lasted long enough to say who is missing (`stall`)?
//!
//! Node mates are looked at through their notes, which costs them nothing. Other ranks are sent a `message`.
//! A wait on a window gets the same looks at the same times (`windows`). So do `waits` for messages, among which the
//! watch also finds a `deadlock`.

mod compare;
mod deadlock;
mod message;
mod poison;
mod stall;
mod waits;
mod windows;

pub use waits::Pending;
pub(crate) use windows::Awaited;

use super::Engine;
use super::channel::{Channel, Phase};
use super::findings::Cause;
use super::standstill::{LOOK_INTERVAL, Look, PATIENCE, Standstill};
use crate::executor::Need;
use crate::notes::{Entry, Notes};
use crate::{Error, ErrorKind};
use allhands_coll::shape::Rank;
use allhands_transport::WorldRank;
use allhands_transport::job::Launcher;
use allhands_transport::network::Event;
use message::Message;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// The shortest time between two rounds of the watch.
const TICK: Duration = Duration::from_millis(2);
/// The time between two looks at a channel that closes in the background, which may rightly take as long as the job.
const BACKGROUND_INTERVAL: Duration = Duration::from_secs(1);
/// A longer gap between two rounds counts as this. A rank that was away, or stopped, may itself have been the delay.
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// What the watch remembers of the whole engine.
#[derive(Default)]
pub(super) struct Watch {
    last_round: Option<Instant>,
    /// The time that has been watched.
    pub(super) clock: Duration,
    /// Unanswered questions by channel. There is never a second one, so an absent peer's queues stay short.
    asked: BTreeSet<(u64, WorldRank)>,
    news: poison::News,
    /// Knows each rank's host and pid.
    pub(super) launcher: Option<Launcher>,
    /// Whether somebody waits for every channel to close.
    pub(super) is_finishing: bool,
    /// Whether several threads may wait at once.
    pub(super) is_threaded: bool,
    waits: waits::Waits,
    last_stall_report: Option<String>,
}

impl Watch {
    /// Drops the questions about a channel that is gone.
    pub(super) fn forget(&mut self, id: u64) {
        self.asked.retain(|&(channel, _)| channel != id);
    }
}

impl Channel {
    fn world_rank(&self, rank: Rank) -> WorldRank {
        self.members.world_rank(rank)
    }

    fn is_far(&self, rank: Rank) -> bool {
        !self.members.placement.same_node(self.members.rank, rank)
    }

    /// Whether its only call is a closing one that nobody waits for.
    fn is_in_background(&self) -> bool {
        self.phase == Phase::Closing && !self.is_awaited && self.queue.len() == 1
    }

    fn standstill(&mut self) -> &mut Standstill {
        self.watch.standstill.get_or_insert_default()
    }
}

impl Engine {
    /// Looks into the calls that have not moved for a while. The engine reads no clock, so waiters pass the time in.
    pub fn watch(&mut self, now: Instant) {
        let gap = self.watch.last_round.map_or(TICK, |last| now.saturating_duration_since(last));
        // A round visits every channel with work, so with very many it is rarer.
        if gap < TICK * (1 + self.listed.len() as u32 / 4096) {
            return;
        }
        self.watch.last_round = Some(now);
        self.watch.clock += gap.min(LONGEST_GAP);
        // By position, since a copy of the list would make a call that waits a little allocate.
        for position in 0..self.listed.len() {
            let Some(&index) = self.listed.get(position) else { break };
            if let Some(look) = self.look_if_due(index) {
                self.look(index, look);
            }
        }
        self.follow_up_news();
        self.watch_agreements(self.watch.clock);
        self.look_at_messages();
    }

    fn look_if_due(&mut self, index: usize) -> Option<Look> {
        let (channel, clock) = (&mut self.channels[index], self.watch.clock);
        let mark = (channel.oldest()?.number, channel.executor.pieces);
        let is_leisurely = channel.is_in_background() && !self.watch.is_finishing;
        let standstill = channel.watch.standstill.get_or_insert_with(|| Standstill::new(mark, clock));
        standstill.look(mark, clock, if is_leisurely { BACKGROUND_INTERVAL } else { LOOK_INTERVAL })
    }

    #[cold]
    fn look(&mut self, index: usize, look: Look) {
        let channel = &mut self.channels[index];
        let run = channel.oldest().expect("a call stands still");
        let (oldest, entry) = (run.number, Entry { hash: run.hash, signature: run.signature });
        channel.notes().pin(oldest, entry);

        // A persistent call that ranks made differently is best explained by its team's calls, so those come first.
        let parent = channel.watch.parent.filter(|&(at, id, _)| self.channels.get(at).is_some_and(|it| it.id() == id));
        let parent = parent.map(|(index, _, number)| (index, number));
        let subjects: Vec<(usize, u64)> = parent.into_iter().chain([(index, oldest)]).collect();
        for &(subject, number) in &subjects {
            self.gather_cause(subject);
            self.compare_with_mates(subject, number);
            // Calls before the one that failed get some time to end well.
            let cause = self.channels[subject].watch.cause.as_ref();
            if let Some(error) = cause.filter(|it| number >= it.call || look.waited >= PATIENCE).map(Cause::error) {
                return self.poison(index, error);
            }
        }

        let mut needs = self.channels[index].needs(&mut self.devices);
        needs.iter_mut().for_each(|need| need.look_up_length(&mut self.devices));
        if let Some((need, theirs)) = needs.iter().find_map(|need| Some((need, need.other_length()?))) {
            return self.fail_on_length(index, need, theirs);
        }
        if let Some(error) = self.cause_that_holds_up(index, &needs) {
            return self.poison(index, error);
        }
        if let Some(loss) = self.confirmed_loss(index, oldest, &needs) {
            return self.fail(index, loss);
        }
        if look.probes {
            self.probe_awaited(index, &needs, if look.asks { &subjects } else { &[] });
        }
        self.look_for_stall(index, &needs, look);
    }

    /// The cause of a later call's failure, once a node mate that an earlier call needs has given up because of it.
    fn cause_that_holds_up(&mut self, index: usize, needs: &[Need]) -> Option<Error> {
        let channel = &mut self.channels[index];
        let error = channel.watch.cause.as_ref()?.error();
        channel.standstill().hurry();
        let mut mates = needs.iter().filter(|need| !channel.is_far(need.rank)).map(|it| channel.members.mate(it.rank));
        mates.any(|mate| channel.executor.ports.lane.has_failed(mate as usize)).then_some(error)
    }

    /// Probes the ranks of other nodes that a call waits for, and asks them about the calls in `subjects`.
    fn probe_awaited(&mut self, index: usize, needs: &[Need], subjects: &[(usize, u64)]) {
        let channel = &self.channels[index];
        let peers: BTreeSet<Rank> = needs.iter().map(|need| need.rank).filter(|&rank| channel.is_far(rank)).collect();
        for rank in peers {
            self.probe(self.channels[index].world_rank(rank));
            for &(subject, number) in subjects {
                self.ask(subject, rank, number);
            }
        }
    }

    /// The loss of a rank without which a call cannot end, or that never entered it. A rank that did its part and left
    /// is no loss.
    fn confirmed_loss(&mut self, index: usize, number: u64, needs: &[Need]) -> Option<Error> {
        let absent = self.mates(index).filter(|(_, history)| history.is_none_or(|it| it.entered() <= number));
        let lacking = needs.iter().filter(|need| !need.is_met()).map(|need| need.rank);
        let ranks: BTreeSet<Rank> = absent.map(|(rank, _)| rank).chain(lacking).collect();
        let losses: Vec<(Rank, Error)> =
            ranks.into_iter().filter_map(|rank| Some((rank, self.loss(index, rank)?))).collect();
        // A node mate has no last words on their way.
        if losses.iter().any(|&(rank, _)| !self.channels[index].is_far(rank)) {
            self.channels[index].standstill().hurry();
        }
        let confirmed = self.channels[index].standstill().confirm(losses);
        // Where cutting off one peer cuts off all, the first to go is the cause.
        confirmed.min_by_key(|loss| self.watch.news.order_among_losses(loss.peer()))
    }

    pub(super) fn loss(&self, index: usize, rank: Rank) -> Option<Error> {
        let channel = &self.channels[index];
        let peer = channel.world_rank(rank);
        if let Some(loss) = self.fenced_loss(peer) {
            return Some(loss);
        } else if channel.is_far(rank) {
            return self.devices.link.as_ref()?.loss(peer).map(Error::from);
        }
        let (lanes, lane, mate) =
            (&self.devices.lanes, &channel.executor.ports.lane, channel.members.mate(rank) as usize);
        let on_node = lane.node_index(mate);
        // One that had opened the channel has entered its last call, which is compared like any other.
        if !channel.watch.is_late && lanes.has_finalized(on_node) && lanes.notes_of(lane, mate).is_none() {
            let cause = format!("world rank {peer} finalized without making the call");
            return Some(Error::new(ErrorKind::Mismatch, cause).blaming(peer));
        }
        let cause = || format!("world rank {peer} is lost: its process {} has ended", self.node().pid(on_node));
        (!self.node().is_alive(on_node)).then(|| Error::new(ErrorKind::Lost, cause()).blaming(peer))
    }

    /// Takes a control message, signal, token or loss that the link left to the layers above it.
    pub(super) fn hear(&mut self, event: Event) {
        match event {
            Event::Control { peer, bytes } if self.intercept(peer, &bytes) => {}
            Event::Control { peer, bytes } if bytes.first().is_some_and(|&tag| tag < 0x80) => {
                self.hear_message(peer, &bytes);
            }
            Event::Lost { peer, .. } => self.hear_loss(peer),
            event => self.windows.hear(self.devices.link(), event),
        }
    }

    fn hear_message(&mut self, peer: WorldRank, bytes: &[u8]) {
        match Message::decode(bytes) {
            Some(Message::Question(question)) => {
                if let Some(cause) = self.recovery.former_cause(question.channel).cloned() {
                    self.send(peer, &Message::Notice { channel: question.channel, cause });
                }
                self.answer(peer, &question);
            }
            Some(Message::Answer(answer)) => self.take_answer(peer, answer),
            Some(Message::Notice { channel, cause }) => self.take_notice(peer, channel, cause),
            Some(Message::Receipt { channel }) => self.take_receipt(peer, channel),
            None => tracing::warn!(%peer, "a malformed control message was dropped"),
        }
    }

    /// A channel's other ranks on this node, each with its notes if it has opened the channel.
    fn mates(&self, index: usize) -> impl Iterator<Item = (Rank, Option<Notes<'_>>)> {
        let channel = &self.channels[index];
        let members = &channel.members;
        let mates = members.placement.node_mates(members.rank).iter().copied().enumerate();
        mates
            .filter(|&(_, rank)| rank != members.rank)
            .map(|(mate, rank)| (rank, self.devices.lanes.notes_of(&channel.executor.ports.lane, mate).map(Notes)))
    }

    /// Polling reports a dead peer or a dead endpoint, so errors need no handling here or in [`Engine::probe`].
    fn send(&mut self, peer: WorldRank, message: &Message) {
        if let Some(link) = &mut self.devices.link {
            _ = link.send_other(peer, &message.encode());
            _ = link.drain();
        }
    }

    pub(super) fn probe(&mut self, peer: WorldRank) {
        _ = self.devices.link().network().probe(peer);
    }
}
