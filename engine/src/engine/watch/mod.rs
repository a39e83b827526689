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

mod compare;
mod message;
mod poison;
mod stall;
mod windows;

use super::Engine;
use super::channel::Channel;
use super::channel::Phase;
use crate::executor::Need;
use crate::notes::{Entry, Notes};
use crate::{Error, ErrorKind};
use allhands_coll::shape::Rank;
use allhands_transport::WorldRank;
use allhands_transport::job::Launcher;
use allhands_transport::network::Event;
use message::{Cause, Message};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// The shortest time between two rounds of the watch.
const TICK: Duration = Duration::from_millis(2);
/// How long a call stands still before the first look.
const FIRST_LOOK: Duration = Duration::from_millis(10);
/// The time between later looks.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// The same for a channel that closes in the background, which may rightly take as long as the job.
const BACKGROUND_INTERVAL: Duration = Duration::from_secs(1);
/// How long a call stands still before it sends anything, and the time between two probes of a peer.
const PATIENCE: Duration = Duration::from_millis(500);
/// Questions wake their receivers, so they thin out to this as a wait goes on.
const LONGEST_QUESTION_INTERVAL: Duration = Duration::from_secs(8);
/// A longer gap between two rounds counts as this. A rank that was away, or stopped, may itself have been the delay.
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// What the watch remembers of the whole engine.
#[derive(Default)]
pub(super) struct Watch {
    last_round: Option<Instant>,
    /// The time that has been watched.
    clock: Duration,
    /// Unanswered questions by channel. There is never a second one, so an absent peer's queues stay short.
    asked: BTreeSet<(u64, WorldRank)>,
    news: poison::News,
    /// Knows each rank's host and pid.
    pub(super) launcher: Option<Launcher>,
    /// Whether somebody waits for every channel to close.
    pub(super) is_finishing: bool,
    last_stall_report: Option<String>,
}

/// What the watch remembers of a channel.
#[derive(Default)]
pub(super) struct ChannelWatch {
    /// For a persistent call: the index and identifier of its team's channel, and the call there that made it.
    pub(super) parent: Option<(usize, u64, u64)>,
    /// Whether it was opened after the program had ended, so that ranks that have finalized may yet enter its calls.
    is_late: bool,
    /// Why the team failed, as far as this rank has heard. Its own calls may not have come to that yet.
    cause: Option<Cause>,
    /// Whether the channel has failed but the network may still touch its callers' buffers.
    pub(super) holds_buffers: bool,
    search: Option<compare::Search>,
    /// The last call that each rank offered to report the stall of.
    claims: BTreeMap<Rank, u64>,
    standstill: Option<Standstill>,
}

/// A time in which a channel has not moved. Its times count from its start.
#[derive(Default)]
struct Standstill {
    /// The oldest call and the count of pieces, neither of which has changed.
    mark: (u64, u64),
    start: Duration,
    last_look: Option<Duration>,
    last_probe: Duration,
    last_question: Duration,
    /// The ranks that seemed gone at the last look.
    suspects: Vec<Rank>,
    /// Whether some rank reports this stall, or has.
    is_reported: bool,
    census: Option<stall::Census>,
}

impl ChannelWatch {
    pub(super) fn new(is_late: bool) -> Self {
        Self { is_late, ..Self::default() }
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
        // By place, since a copy of the list would make a call that waits a little allocate.
        for place in 0..self.listed.len() {
            let Some(&index) = self.listed.get(place) else { break };
            if let Some(waited) = self.time_to_look(index) {
                self.look(index, waited);
            }
        }
        self.follow_up_news();
    }

    /// How long a channel has stood still, if a look at it is due.
    fn time_to_look(&mut self, index: usize) -> Option<Duration> {
        let (channel, clock) = (&mut self.channels[index], self.watch.clock);
        let mark = (channel.oldest()?.number, channel.executor.pieces);
        let is_leisurely = channel.is_in_background() && !self.watch.is_finishing;
        let standstill = channel.watch.standstill.take().filter(|it| it.mark == mark);
        let fresh = || Standstill { mark, start: clock, ..Default::default() };
        let standstill = channel.watch.standstill.insert(standstill.unwrap_or_else(fresh));
        let interval = if is_leisurely { BACKGROUND_INTERVAL } else { LOOK_INTERVAL };
        let waited = clock - standstill.start;
        (waited >= standstill.last_look.map_or(FIRST_LOOK, |last| last + interval)).then_some(waited)
    }

    #[cold]
    fn look(&mut self, index: usize, waited: Duration) {
        let channel = &mut self.channels[index];
        let run = channel.oldest().expect("a call stands still");
        let (oldest, entry) = (run.number, Entry { hash: run.hash, signature: run.signature });
        channel.notes().pin(oldest, entry);
        let is_first = channel.standstill().last_look.replace(waited).is_none();

        // A persistent call that ranks made differently is best explained by its team's calls, so those come first.
        let parent = channel.watch.parent.filter(|&(at, id, _)| self.channels.get(at).is_some_and(|it| it.id() == id));
        let parent = parent.map(|(index, _, number)| (index, number));
        let subjects: Vec<(usize, u64)> = parent.into_iter().chain([(index, oldest)]).collect();
        for &(subject, number) in &subjects {
            self.gather_cause(subject);
            self.compare_with_mates(subject, number);
            // Calls before the one that failed get some time to end well.
            let cause = self.channels[subject].watch.cause.as_ref();
            if let Some(error) = cause.filter(|it| number >= it.call || waited >= PATIENCE).map(Cause::error) {
                return self.poison(index, error);
            }
        }

        let mut needs = self.channels[index].needs(&mut self.devices);
        needs.iter_mut().for_each(|need| need.look_up_length(&mut self.devices));
        if let Some((need, theirs)) = needs.iter().find_map(|need| Some((need, need.other_length()?))) {
            return self.fail_on_length(index, need, theirs);
        }
        if let Some(loss) = self.confirmed_loss(index, oldest, &needs) {
            return self.fail(index, loss);
        }
        self.sound_out(index, &subjects, &needs, waited);
        self.look_for_stall(index, &needs, waited, is_first);
    }

    /// Probes and questions the ranks of other nodes that a call waits for, when that is due.
    fn sound_out(&mut self, index: usize, subjects: &[(usize, u64)], needs: &[Need], waited: Duration) {
        let channel = &mut self.channels[index];
        let standstill = channel.standstill();
        if waited < standstill.last_probe + PATIENCE {
            return;
        }
        standstill.last_probe = waited;
        let asks = waited >= standstill.last_question + (waited / 4).clamp(PATIENCE, LONGEST_QUESTION_INTERVAL);
        if asks {
            standstill.last_question = waited;
        }
        let peers: BTreeSet<Rank> = needs.iter().map(|need| need.rank).filter(|&rank| channel.is_far(rank)).collect();
        for rank in peers {
            self.probe(self.channels[index].world_rank(rank));
            for &(subject, number) in subjects.iter().filter(|_| asks) {
                self.ask(subject, rank, number);
            }
        }
    }

    /// The loss of a rank without which a call cannot end, or that never entered it. A rank that did its part and left
    /// is no loss. It takes two looks, between which the rank's last data and last words can come in.
    fn confirmed_loss(&mut self, index: usize, number: u64, needs: &[Need]) -> Option<Error> {
        let absent = self.mates(index).filter(|(_, history)| history.is_none_or(|it| it.entered() <= number));
        let lacking = needs.iter().filter(|need| !need.is_met()).map(|need| need.rank);
        let ranks: BTreeSet<Rank> = absent.map(|(rank, _)| rank).chain(lacking).collect();
        let losses: Vec<(Rank, Error)> =
            ranks.into_iter().filter_map(|rank| Some((rank, self.loss(index, rank)?))).collect();
        let suspects = losses.iter().map(|(rank, _)| *rank).collect();
        let earlier = std::mem::replace(&mut self.channels[index].standstill().suspects, suspects);
        let confirmed = losses.into_iter().filter(|(rank, _)| earlier.contains(rank));
        // Where cutting off one peer cuts off all, the first to go is the cause.
        confirmed.map(|(_, loss)| loss).min_by_key(|loss| self.watch.news.place_among_losses(loss.peer()))
    }

    fn loss(&self, index: usize, rank: Rank) -> Option<Error> {
        let channel = &self.channels[index];
        let peer = channel.world_rank(rank);
        if channel.is_far(rank) {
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
            Event::Control { peer, bytes } if bytes.first().is_some_and(|&tag| tag < 0x80) => {
                self.hear_message(peer, &bytes);
            }
            Event::Lost { peer, .. } => self.hear_loss(peer),
            event => self.windows.hear(self.devices.link(), event),
        }
    }

    fn hear_message(&mut self, peer: WorldRank, bytes: &[u8]) {
        match Message::decode(bytes) {
            Some(Message::Question(question)) => self.answer(peer, &question),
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

    fn probe(&mut self, peer: WorldRank) {
        _ = self.devices.link().network().probe(peer);
    }
}
