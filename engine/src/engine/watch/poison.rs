//! Bringing the cause of a failure to every rank of the team.
//!
//! A rank that learns a cause posts it in its notes, which outlive it, and sends it to its neighbours on other nodes,
//! who do the same. Its own failed calls return once those have confirmed, because the program may then exit at once,
//! and because taking buffers back from the network can mean cutting the very connections that carry the news.

use super::message::Message;
use crate::engine::Engine;
use crate::engine::findings::Cause;
use crate::engine::standstill::PATIENCE;
use crate::{Error, ErrorKind};
use allhands_coll::shape::Rank;
use allhands_transport::WorldRank;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A rank's neighbours are those this near to it, and those a power of two away.
const NEIGHBOURHOOD: u32 = 16;
/// How long failed calls wait for receipts.
const HOLD: Duration = Duration::from_millis(400);
/// How long they wait, after a death, for a living peer that could otherwise only be cut off, and so be lost too.
const HOLD_FOR_THE_LIVING: Duration = Duration::from_secs(30);
/// How long a rank that leaves the job waits for them.
const LINGER: Duration = Duration::from_secs(3);
/// The most causes that are kept for channels which this rank has not opened.
const MAX_EARLY_CAUSES: usize = 1024;

/// The failures that are on their way.
#[derive(Default)]
pub(super) struct News {
    /// The notices without a receipt, by channel.
    unconfirmed: BTreeSet<(u64, WorldRank)>,
    /// When their receivers were last probed.
    last_probe: Option<Duration>,
    /// The channels that hold buffers, each with the time of the watch's first round since.
    holding: Vec<(usize, Option<Duration>)>,
    /// Since when this rank would have left but for the receipts.
    lingers_since: Option<Duration>,
    early: BTreeMap<u64, Cause>,
    /// For each peer that the network has lost, how many went before it.
    losses: BTreeMap<WorldRank, usize>,
}

impl News {
    pub(super) fn is_lost(&self, peer: WorldRank) -> bool {
        self.losses.contains_key(&peer)
    }

    /// Node mates, whose death is certain, come before all.
    pub(super) fn order_among_losses(&self, peer: Option<usize>) -> Option<usize> {
        self.losses.get(&WorldRank(peer? as u32)).copied()
    }

    fn is_confirmed(&self, id: u64) -> bool {
        self.unconfirmed.range((id, WorldRank(0))..=(id, WorldRank(u32::MAX))).next().is_none()
    }
}

impl Engine {
    /// Makes known that a channel fails with `error` from call `first` on, and returns the error that its calls give.
    pub(in crate::engine) fn announce(&mut self, index: usize, first: u64, error: Error) -> Error {
        self.gather_cause(index);
        // Peers that give up or leave because of a failure are not its cause.
        let known = self.channels[index].watch.cause.as_ref();
        let known = known.filter(|_| error.kind() == ErrorKind::Lost && error.peer().is_some());
        let error = known.map_or(error, Cause::error);
        self.learn(index, Cause::new(first, &error, self.rank), None);
        self.devices.link.iter_mut().for_each(|link| link.stop(self.channels[index].id()));
        self.channels[index].watch.holds_buffers = true;
        self.watch.news.holding.push((index, None));
        error
    }

    /// Adopts a cause that a node mate has posted, or that arrived before the channel was opened.
    pub(super) fn gather_cause(&mut self, index: usize) {
        let early = self.watch.news.early.remove(&self.channels[index].id());
        let mut posted = self.mates(index).filter_map(|(_, history)| match Message::decode(&history?.cause()?)? {
            Message::Notice { cause, .. } => Some(cause),
            _ => None,
        });
        let cause = early.or_else(|| posted.next());
        drop(posted);
        if let Some(cause) = cause {
            self.learn(index, cause, None);
        }
    }

    /// Keeps a channel's first cause and passes it on, except to the peer that it came from.
    pub(super) fn learn(&mut self, index: usize, cause: Cause, source: Option<WorldRank>) {
        let channel = &mut self.channels[index];
        if channel.watch.cause.is_some() {
            return;
        }
        channel.watch.cause = Some(cause.clone());
        channel.notes().post_cause(&Message::Notice { channel: channel.id(), cause }.encode());

        let (own, size) = (u64::from(channel.members.rank), channel.members.size() as u64);
        let distances = (1..NEIGHBOURHOOD.into()).chain((NEIGHBOURHOOD.ilog2()..32).map(|power| 1u64 << power));
        let around = distances.filter(|&distance| distance < size).flat_map(|it| [own + it, own + size - it]);
        let far = around.map(|rank| (rank % size) as Rank).filter(|&rank| channel.is_far(rank));
        let peers: BTreeSet<WorldRank> = far.map(|rank| channel.world_rank(rank)).collect();
        peers.into_iter().filter(|&peer| Some(peer) != source).for_each(|peer| self.tell(index, peer));
    }

    /// Sends a channel's cause, if it has one, to a rank of another node.
    pub(super) fn tell(&mut self, index: usize, peer: WorldRank) {
        let (channel, news) = (&self.channels[index], &mut self.watch.news);
        if let Some(cause) = &channel.watch.cause
            && !news.is_lost(peer)
            && news.unconfirmed.insert((channel.id(), peer))
        {
            news.last_probe = None;
            self.send(peer, &Message::Notice { channel: channel.id(), cause: cause.clone() });
        }
    }

    pub(super) fn take_notice(&mut self, peer: WorldRank, id: u64, cause: Cause) {
        self.send(peer, &Message::Receipt { channel: id });
        if let Some((index, _)) = self.locate(id, peer) {
            self.learn(index, cause, Some(peer));
        } else if self.watch.news.early.len() < MAX_EARLY_CAUSES && self.recovery.former_cause(id).is_none() {
            self.watch.news.early.entry(id).or_insert(cause);
        }
        self.take_receipt(peer, id);
    }

    pub(super) fn take_receipt(&mut self, peer: WorldRank, id: u64) {
        self.watch.news.unconfirmed.remove(&(id, peer));
        self.release_buffers(false);
    }

    pub(in crate::engine) fn hear_loss(&mut self, peer: WorldRank) {
        let news = &mut self.watch.news;
        let order = news.losses.len();
        news.losses.entry(peer).or_insert(order);
        news.unconfirmed.retain(|&(_, receiver)| receiver != peer);
        self.release_buffers(false);
    }

    /// Finds out which receivers are dead, and stops waiting for those that are merely elsewhere.
    pub(super) fn follow_up_news(&mut self) {
        let (news, clock) = (&mut self.watch.news, self.watch.clock);
        news.holding.iter_mut().for_each(|(_, since)| _ = since.get_or_insert(clock));
        if !(news.unconfirmed.is_empty() && news.holding.is_empty())
            && news.last_probe.is_none_or(|last| clock >= last + PATIENCE)
        {
            news.last_probe = Some(clock);
            let mut peers: BTreeSet<WorldRank> = news.unconfirmed.iter().map(|&(_, peer)| peer).collect();
            for (link, &(index, _)) in self.devices.link.iter().cycle().zip(&news.holding) {
                peers.extend(link.holders(self.channels[index].id()));
            }
            peers.into_iter().for_each(|peer| self.probe(peer));
        }
        self.release_buffers(false);
    }

    /// Takes back from the network the buffers of failed channels that have waited enough, or of all.
    pub(in crate::engine) fn release_buffers(&mut self, all: bool) {
        for (index, since) in std::mem::take(&mut self.watch.news.holding) {
            let timeout = self.timeout_of(index).0;
            let channel = &mut self.channels[index];
            let has_lasted = |hold| since.is_some_and(|since| self.watch.clock >= since + hold);
            let holder = self.devices.link.as_ref().filter(|link| !link.holders(channel.id()).is_empty());
            let is_death = channel.failure.as_ref().is_some_and(|(_, error)| error.kind() == ErrorKind::Lost);
            let is_over = match holder {
                // A network that registers cheaply takes a buffer back without cutting anybody off.
                Some(link) if is_death && !link.limits().cheap_registration => {
                    has_lasted(HOLD_FOR_THE_LIVING.min(timeout.unwrap_or(Duration::MAX)))
                }
                _ => has_lasted(HOLD) || holder.is_none() && self.watch.news.is_confirmed(channel.id()),
            };
            if all || is_over {
                self.devices.link.iter_mut().for_each(|link| link.abandon(channel.id()));
                channel.watch.holds_buffers = false;
                channel.executor.drop_workspace();
            } else {
                self.watch.news.holding.push((index, since));
            }
        }
    }

    /// Whether some failed call is not over yet.
    pub(in crate::engine) fn holds_buffers(&self) -> bool {
        !self.watch.news.holding.is_empty()
    }

    /// Whether this rank may leave: its neighbours have heard of its failures, or have had their time to.
    pub fn may_leave(&mut self) -> bool {
        let is_ignored = self.is_counted_out();
        let (news, clock) = (&mut self.watch.news, self.watch.clock);
        is_ignored || news.unconfirmed.is_empty() || clock >= *news.lingers_since.get_or_insert(clock) + LINGER
    }
}
