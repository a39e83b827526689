//! What messages need of the watch: finding the peers that are lost, and the waits that stall or time out.
//!
//! A receive may rightly stay posted for the whole job, so only one that a thread is blocked on can stall.

use crate::engine::messages::{Operation, Owner, State};
use crate::engine::standstill::{LOOK_INTERVAL, Limit, Standstill};
use crate::engine::{CallId, ChannelId, Engine, Episode};
use crate::message::MessageId;
use crate::message::record::{Context, Standing};
use crate::{Error, ErrorKind};
use allhands_coll::shape::Rank;
use allhands_transport::WorldRank;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::time::Duration;

/// How many ranks of other nodes a receive from any rank probes at a time.
const PROBED_AT_ONCE: usize = 32;

/// Something that a thread can wait for, on a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pending {
    /// A collective.
    Call(CallId),
    /// A message.
    Message(MessageId),
}

/// A thread that does nothing until one of some things is over.
pub(super) struct Wait {
    pub(super) number: u64,
    pub(super) pending: Vec<(ChannelId, Pending)>,
    standstill: Standstill,
    /// What the report and the trace know it by, if it is for a message.
    episode: Option<(ChannelId, Episode)>,
    /// What the peers that it waits for have last said, by team.
    pub(super) standings: FxHashMap<(usize, Context), Standing>,
}

#[derive(Default)]
pub(super) struct Waits {
    pub(super) list: Vec<Wait>,
    made: u64,
    /// Times the looks for lost peers.
    losses: Standstill,
    /// Where in a team the last probes for a receive from any rank ended.
    probed: usize,
    /// The losses that a receive from any rank has returned, by team.
    pub(super) returned: FxHashSet<(Context, WorldRank)>,
    /// The teams that several threads may be using.
    pub(super) shared: FxHashSet<Context>,
}

impl Engine {
    /// Whether something is over. If it is not, the next [`Engine::progress`] attends to it.
    #[inline(always)]
    pub fn is_over(&mut self, channel: ChannelId, pending: Pending) -> bool {
        match pending {
            Pending::Call(call) => self.outcome(channel, call).is_some(),
            Pending::Message(id) => self.is_message_over(id),
        }
    }

    /// Tells the watch that a thread has `waited` and is blocked until one of these is over, and returns that wait's number.
    pub(crate) fn begin_wait(&mut self, pending: &[(ChannelId, Pending)], waited: Duration) -> u64 {
        let episode = match pending {
            &[(team, Pending::Message(id))] => self.episode_of_wait(id, waited).map(|episode| (team, episode)),
            _ => None,
        };
        episode.into_iter().for_each(|(team, episode)| self.record_unfinished(team, episode));
        let (waits, clock) = (&mut self.watch.waits, self.watch.clock);
        waits.made += 1;
        let (number, standstill) = (waits.made, Standstill::new((0, 0), clock));
        waits.list.push(Wait {
            number,
            pending: pending.to_vec(),
            standstill,
            episode,
            standings: FxHashMap::default(),
        });
        number
    }

    pub(crate) fn end_wait(&mut self, number: u64) {
        let ended = self.watch.waits.list.extract_if(.., |wait| wait.number == number).next();
        if let Some((team, episode)) = ended.and_then(|wait| wait.episode) {
            self.record_wait(team, episode, false);
        }
    }

    /// Says that more than one thread may use a team, so that a wait on it shows no deadlock.
    pub fn set_shared(&mut self, team: ChannelId) {
        self.watch.waits.shared.insert(self.plain_context(team));
    }

    /// The unfinished halves of a wait's messages.
    pub(super) fn halves(&self, wait: usize) -> impl Iterator<Item = MessageId> {
        self.watch.waits.list[wait].pending.iter().filter_map(|&(_, pending)| match pending {
            Pending::Message(id) => self.unfinished_half(id),
            Pending::Call(_) => None,
        })
    }

    pub(super) fn look_at_messages(&mut self) {
        if !self.messages.operations.is_empty() {
            self.look_for_lost_peers();
        }
        for wait in 0..self.watch.waits.list.len() {
            // A message whose data is moving is a call, and is looked into as one.
            let Some(id) = self.halves(wait).find(|id| self.messages.operations[id.index].state != State::Moving)
            else {
                continue;
            };
            let (timeout, source) = self.timeout_of(self.messages.operations[id.index].team.0);
            let (clock, standstill) = (self.watch.clock, &mut self.watch.waits.list[wait].standstill);
            let Some(look) = standstill.look((0, 0), clock, LOOK_INTERVAL) else { continue };
            let limit = standstill.limit(look.waited, self.config.stall, timeout);
            standstill.is_reported |= limit.is_some();
            if look.asks {
                self.ask_awaited(wait);
            }
            let peer = self.messages.operations[id.index].peer.map(|peer| self.messages.peers[peer].rank);
            let whom = || peer.map_or("any rank".to_owned(), |peer| self.name_world_rank(peer));
            match limit {
                Some(Limit::Stall) => {
                    let (seconds, what) =
                        (self.config.stall.unwrap_or_default().as_secs_f64(), self.describe_operation(id.index));
                    let (own, whom) = (self.rank, whom());
                    self.report_stall(format!(
                        "allhands: world rank {own}: {what} has waited {seconds} s for {whom}, and waits on\n"
                    ));
                }
                Some(Limit::Timeout) => {
                    let seconds = timeout.unwrap_or_default().as_secs_f64();
                    let text = format!("gave up after {seconds} s of waiting for {}, as {source} asks", whom());
                    self.fail_wait(wait, &peer.into_iter().fold(Error::new(ErrorKind::Timeout, text), Error::blaming));
                }
                None => {}
            }
        }
    }

    /// `world rank 2 (host node17, pid 4711)`.
    fn name_world_rank(&self, peer: WorldRank) -> String {
        match self.watch.launcher.as_ref().and_then(|launcher| launcher.identity(peer).ok()) {
            Some(identity) => format!("world rank {peer} (host {}, pid {})", identity.host, identity.pid),
            None => format!("world rank {peer}"),
        }
    }

    pub(super) fn fail_wait(&mut self, wait: usize, error: &Error) {
        for (_, pending) in self.watch.waits.list[wait].pending.clone() {
            if let Pending::Message(id) = pending {
                self.give_up_on(id, error);
            }
        }
    }

    /// Fails the operations, awaited or not, whose peers were gone at the last look too.
    fn look_for_lost_peers(&mut self) {
        let Some(look) = self.watch.waits.losses.look((0, 0), self.watch.clock, LOOK_INTERVAL) else { return };
        let is_waiting = |it: &Operation| !matches!(it.state, State::Moving | State::Done);
        let waiting = self.messages.ids(|it| is_waiting(it) && (it.is_running() || it.owner == Owner::Team));
        // For each peer, or for any rank, a team to know it by.
        let mut subjects = BTreeMap::new();
        for operation in waiting.iter().map(|id| &self.messages.operations[id.index]) {
            if self.is_team_of(operation.team, operation.context) {
                subjects.insert(operation.peer.ok_or(operation.team.0), operation.team.0);
            }
        }
        let mut losses = BTreeMap::new();
        for (subject, team) in subjects {
            let members = self.channels[team].members.clone();
            let ranks: Vec<Rank> = match subject {
                Ok(peer) => members.rank_of(self.messages.peers[peer].rank).into_iter().collect(),
                Err(_) => members.partners().collect(),
            };
            let others = ranks.iter().filter(|&&rank| rank != members.rank);
            let lost = others.filter_map(|&rank| Some((members.world_rank(rank).0, self.loss(team, rank)?)));
            // A rank that finalized without opening the team answers questions, which tell more.
            losses.extend(lost.filter(|(_, loss)| loss.kind() == ErrorKind::Lost));
            if look.probes {
                let first = self.watch.waits.probed;
                self.watch.waits.probed += if subject.is_err() { PROBED_AT_ONCE } else { 0 };
                for at in 0..ranks.len().min(PROBED_AT_ONCE) {
                    let rank = ranks[(first + at) % ranks.len()];
                    if self.channels[team].is_far(rank) {
                        self.probe(members.world_rank(rank));
                    }
                }
            }
        }
        for loss in self.watch.waits.losses.confirm(losses.into_iter().collect()) {
            if let Some(Ok(peer)) = loss.peer().map(|rank| self.peer(WorldRank(rank as u32))) {
                while self.read_from(peer) {}
                self.lose_peer(peer, &loss);
            }
        }
        self.return_losses(&waiting);
    }

    /// A receive from any rank may have been waiting for the very rank that is lost. So each loss fails those that are
    /// posted, once, and later ones wait for the living.
    fn return_losses(&mut self, waiting: &[MessageId]) {
        let mut by_team: BTreeMap<usize, Vec<MessageId>> = BTreeMap::new();
        for &id in waiting {
            if let Some(operation) = self.messages.running(id).filter(|it| it.peer.is_none()) {
                by_team.entry(operation.team.0).or_default().push(id);
            }
        }
        for (team, receives) in by_team {
            let (context, members) = (self.plain_context(ChannelId(team)), self.channels[team].members.clone());
            let is_partner = |peer| members.rank_of(peer).is_some_and(|rank| members.partners().contains(&rank));
            let lost = self.messages.peers.iter().filter_map(|peer| Some((peer.rank, peer.loss.clone()?)));
            let lost: Vec<(WorldRank, Error)> = lost.filter(|(peer, _)| is_partner(*peer)).collect();
            let are_all_lost = lost.len() + usize::from(!members.placement.is_inter()) >= members.partners().len();
            let is_due =
                |(peer, _): &(WorldRank, Error)| self.watch.waits.returned.insert((context, *peer)) || are_all_lost;
            if let Some((_, loss)) = lost.into_iter().find(is_due) {
                receives.into_iter().for_each(|id| self.give_up_on(id, &loss));
            }
        }
    }
}
