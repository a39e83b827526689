//! Finding ranks that wait for each other's messages.
//!
//! A rank that has been blocked for a while asks the ranks that it waits for what they are doing. The answer follows
//! all that they have sent, so if the asker is still blocked it knows for good: *my wait cannot end before that wait of
//! theirs does*. A search then follows such facts from rank to rank, after Chandy, Misra and Haas (1983). If it comes to
//! an end, no wait that it has passed can ever end, and each of them fails.

use super::waits::Pending;
use crate::engine::channel::Phase;
use crate::engine::messages::{Role, State};
use crate::engine::{ChannelId, Engine, mix};
use crate::executor::What;
use crate::message::record::{Context, Control, Kind, Search, Standing, Waiter, clip};
use crate::message::{MAX_TAG, MessageId};
use crate::{Error, ErrorKind};
use allhands_coll::shape::Collective::{Allgather, Allreduce, Alltoall, Barrier};
use allhands_transport::WorldRank;

/// The most ranks that a search lists. A longer one goes on only through waits that are for one rank each.
const MAX_LISTED: usize = 16;
/// The most questions that a peer may leave unanswered.
const MAX_QUESTIONS: u8 = 4;

impl Engine {
    /// Whether only its own end lets a wait's rank do more on its teams. With several threads, those must be one.
    fn is_blocking(&mut self, wait: usize) -> bool {
        let pending = self.watch.waits.list[wait].pending.clone();
        let team = pending[0].0;
        let is_alone =
            pending.iter().all(|it| it.0 == team) && !self.watch.waits.shared.contains(&self.plain_context(team));
        (is_alone || !self.watch.is_threaded) && !pending.into_iter().any(|(team, pending)| self.is_over(team, pending))
    }

    /// The peers, each with a team, of which one must act for a wait to end, if that is so and they are few.
    fn awaited(&mut self, wait: usize) -> Option<Vec<(usize, Context)>> {
        let halves: Vec<MessageId> = self.halves(wait).collect();
        (self.is_blocking(wait) && halves.len() == self.watch.waits.list[wait].pending.len()).then_some(())?;
        let mut awaited = Vec::new();
        for id in halves {
            let operation = &self.messages.operations[id.index];
            let (team, members) = (operation.context.plain(), self.channels[operation.team.0].members.clone());
            match (operation.state, operation.peer) {
                (State::Posted | State::Offered, Some(peer)) => awaited.push((peer, team)),
                (State::Posted, None) if members.partners().len() <= MAX_LISTED => {
                    for rank in members.partners().filter(|&rank| rank != members.rank || members.size() == 1) {
                        awaited.push((self.peer(members.world_rank(rank)).ok()?, team));
                    }
                }
                _ => return None,
            }
        }
        awaited.retain(|&(peer, _)| self.messages.peers[peer].loss.is_none());
        awaited.sort_unstable();
        awaited.dedup();
        Some(awaited).filter(|awaited| (1..=MAX_LISTED).contains(&awaited.len()))
    }

    /// The same, with what each has said, if all of them are stuck.
    fn standings(&mut self, wait: usize) -> Option<Vec<(usize, Standing)>> {
        let awaited = self.awaited(wait)?;
        let of = |key: (usize, Context)| Some((key.0, self.watch.waits.list[wait].standings.get(&key)?.clone()));
        awaited.into_iter().map(of).collect()
    }

    pub(super) fn ask_awaited(&mut self, wait: usize) {
        for (peer, team) in self.awaited(wait).unwrap_or_default() {
            if self.messages.peers[peer].questions < MAX_QUESTIONS {
                self.messages.peers[peer].questions += 1;
                self.tell_peer(peer, &Control::Question { team, wait: self.watch.waits.list[wait].number });
            }
        }
    }

    /// Acts on a peer's record about waits.
    pub(in crate::engine) fn hear_about_waits(&mut self, peer: usize, control: Control) {
        let find = |number: u64| self.watch.waits.list.iter().position(|wait| wait.number == number);
        match control {
            Control::Question { team, wait } => {
                let standing = self.standing(self.messages.peers[peer].rank, team);
                self.tell_peer(peer, &Control::Answer { team, wait, standing });
            }
            Control::Answer { team, wait, standing } => {
                let (wait, questions) = (find(wait), &mut self.messages.peers[peer].questions);
                *questions = questions.saturating_sub(1);
                if let Some(wait) = wait.filter(|_| self.is_stuck(&standing)) {
                    self.watch.waits.list[wait].standings.insert((peer, team), standing);
                    self.search(wait, Search::default());
                }
            }
            Control::Search { wait, search } => {
                find(wait).into_iter().for_each(|wait| self.search(wait, search.clone()))
            }
            Control::Verdict { wait, search } => {
                find(wait).into_iter().for_each(|wait| self.conclude_search(wait, &search))
            }
            _ => unreachable!("the other records are about messages"),
        }
    }

    /// What this rank tells one that waits for it on a team.
    fn standing(&mut self, asker: WorldRank, team: Context) -> Standing {
        let channel = self.channels.iter().find(|(index, _)| self.is_team_of(ChannelId(*index), team));
        if self.has_runnable() {
            return Standing::Busy;
        } else if channel
            .map_or(self.watch.is_finishing || self.has_dropped(team), |(_, it)| it.phase == Phase::Closing)
        {
            return Standing::Gone;
        }
        let is_relevant =
            |wait: &super::waits::Wait| !self.watch.is_threaded || self.is_team_of(wait.pending[0].0, team);
        let Some(wait) = self.watch.waits.list.iter().position(is_relevant).filter(|&wait| self.is_blocking(wait))
        else {
            return Standing::Busy;
        };
        let [(ChannelId(index), Pending::Call(_))] = self.watch.waits.list[wait].pending[..] else {
            return Standing::Waits(self.watch.waits.list[wait].number);
        };
        let channel = &mut self.channels[index];
        let (needs, rank) = (channel.needs(&mut self.devices), channel.members.rank_of(asker));
        let Some((run, rank)) = channel.oldest().zip(rank) else { return Standing::Busy };
        let needs_everyone = match run.signature.collective() {
            _ if channel.members.placement.is_inter() => false,
            Some(Barrier) => true,
            Some(Allreduce | Allgather | Alltoall) => run.signature.size > 0,
            _ => false,
        };
        if !needs_everyone && !needs.iter().any(|need| need.rank == rank && need.what == What::Data) {
            return Standing::Busy;
        }
        let call = clip(format_args!("{}, {}", channel.describe(run.number), run.signature));
        Standing::InCall { channel: channel.id(), number: run.number, call }
    }

    fn is_stuck(&self, standing: &Standing) -> bool {
        match *standing {
            Standing::Busy => false,
            Standing::Waits(_) | Standing::Gone => true,
            Standing::InCall { channel, number, .. } => {
                self.channels.iter().any(|(_, it)| it.id() == channel && it.entered <= number)
            }
        }
    }

    /// Takes a search through one of this rank's waits, and passes it on or ends it.
    fn search(&mut self, wait: usize, mut search: Search) {
        let Some(standings) = self.standings(wait) else { return };
        let own = self.waiter(wait);
        let first = search.passed.first().map_or(own.rank, |first| first.rank);
        // Of the ranks on a long cycle only one takes a search all the way round.
        let is_long = search.passed.len() == MAX_LISTED;
        if is_long
            && (standings.len() > 1
                || mix(0, own.rank.into()) >= mix(0, first.into())
                || search.length > self.world_size())
        {
            return;
        }
        search.length += 1;
        search.passed.extend((!is_long).then_some(own));
        for (peer, standing) in &standings {
            let (rank, &Standing::Waits(number)) = (self.messages.peers[*peer].rank.0, standing) else { continue };
            let mut known = search.passed.iter().map(|it| (it.rank, it.wait)).chain(search.ahead.iter().copied());
            match known.find(|known| known.0 == rank) {
                Some((_, other)) if other != number => return,
                Some(_) => search.is_cycle |= rank == first,
                None => search.ahead.push((rank, number)),
            }
        }
        match search.ahead.pop() {
            Some((rank, wait)) => self.peer(WorldRank(rank)).into_iter().for_each(|peer| {
                self.tell_peer(peer, &Control::Search { wait, search: search.clone() });
            }),
            // A rank that only waits for a cycle waits on, since those on it may yet send when they have had their errors.
            None if search.is_cycle && own.rank != first => {
                let verdict = Control::Verdict { wait: search.passed[0].wait, search };
                self.peer(WorldRank(first)).into_iter().for_each(|peer| self.tell_peer(peer, &verdict));
            }
            None if search.length == 1 => self.conclude_search(wait, &search),
            None => {}
        }
    }

    fn waiter(&self, wait: usize) -> Waiter {
        let operation = &self.messages.operations[self.halves(wait).next().expect("the wait is for messages").index];
        Waiter {
            rank: self.rank.0,
            wait: self.watch.waits.list[wait].number,
            is_send: operation.role == Role::Send,
            peer: operation.peer.map(|peer| self.messages.peers[peer].rank.0),
            tag: Some(operation.half.tag).filter(|&tag| tag <= MAX_TAG && operation.context.is(Kind::Plain)),
        }
    }

    /// Fails a wait that can never end, and tells the ranks that it waits for.
    fn conclude_search(&mut self, wait: usize, search: &Search) {
        let Some(standings) = self.standings(wait) else { return };
        let mut parts: Vec<String> = search.passed.iter().map(describe).collect();
        let unlisted = (search.length as usize).saturating_sub(search.passed.len());
        parts.extend((unlisted > 0).then(|| format!("and so on through {unlisted} more ranks")));
        let (culprit, is_deadlock) =
            (self.messages.peers[standings[0].0].rank, standings.iter().any(|it| it.1 != Standing::Gone));
        for (peer, standing) in standings {
            let rank = self.messages.peers[peer].rank;
            match standing {
                Standing::Waits(wait) => self.tell_peer(peer, &Control::Verdict { wait, search: search.clone() }),
                Standing::InCall { call, .. } => {
                    parts.push(format!("world rank {rank} waits for world rank {} to enter {call}", self.rank))
                }
                Standing::Gone | Standing::Busy => {
                    parts.push(format!("world rank {rank} has freed the team or finalized"))
                }
            }
        }
        let mend = "reorder the calls, start them without blocking, or use an exchange";
        let error = match is_deadlock {
            true => Error::new(ErrorKind::Deadlock, format_args!("deadlock: {}; {mend}", parts.join("; "))),
            false => Error::new(
                ErrorKind::Mismatch,
                format_args!("{} without matching it", parts[parts.len().min(1)..].join(", ")),
            ),
        };
        self.fail_wait(wait, &error.blaming(culprit));
    }
}

/// `world rank 0 waits to receive tag 7 from world rank 1`.
fn describe(&Waiter { rank, is_send, peer, tag, .. }: &Waiter) -> String {
    let (verb, direction) = if is_send { ("send", "to") } else { ("receive", "from") };
    let tag = tag.map_or(String::new(), |tag| format!(" tag {tag}"));
    let peer = peer.map_or("any rank".to_owned(), |peer| format!("world rank {peer}"));
    format!("world rank {rank} waits to {verb}{tag} {direction} {peer}")
}
