//! Shutting a rank out of the job, on both sides of the fence.

use super::letter::Letter;
use crate::agreement::{Decision, Message, Reason};
use crate::engine::Engine;
use crate::{Error, ErrorKind};
use allhands_transport::WorldRank;
use std::collections::BTreeMap;

/// Besides its node mates, this many survivors tell a rank that may be alive that it was counted out.
const TELLERS: usize = 16;

fn loss(peer: WorldRank, reason: Reason) -> Error {
    let why = match reason {
        Reason::Left => "it freed the team, or ended its job",
        Reason::Silent => "it was counted out for not answering",
        Reason::Ended => "its process has ended",
        Reason::CutOff => "it was counted out for being cut off",
    };
    Error::new(ErrorKind::Lost, format_args!("world rank {peer} is lost: {why}")).blaming(peer)
}

impl Engine {
    pub(super) fn is_fenced(&self, peer: WorldRank) -> bool {
        self.recovery.fenced.contains_key(&peer)
    }

    /// The loss of a rank that has been counted out, if it has.
    pub(in crate::engine) fn fenced_loss(&self, peer: WorldRank) -> Option<Error> {
        self.recovery.fenced.get(&peer).map(|&reason| loss(peer, reason))
    }

    /// Why this rank takes no more part in the job: it was counted out, gave up, or lost its network.
    #[inline]
    pub(crate) fn failure_of_job(&self) -> Option<Error> {
        self.recovery.failure.clone()
    }

    /// Whether the others go on without this rank, and so no longer listen to it.
    pub(in crate::engine) fn is_counted_out(&self) -> bool {
        self.recovery.counted_out.is_some()
    }

    /// Acts on the losses of a channel's agreement.
    pub(super) fn enforce(&mut self, index: usize, decision: &Decision) {
        let members = self.channels[index].members.clone();
        let is_teller = decision.lost.living(members.placement.size()).take(TELLERS).any(|it| it == members.rank);
        let mut lost = Vec::new();
        for (rank, reason) in decision.lost.gone() {
            let peer = members.world_rank(rank);
            self.excuse(index, loss(peer, reason));
            if reason != Reason::Left {
                lost.push((peer, reason));
            }
            let may_be_alive = matches!(reason, Reason::Silent | Reason::CutOff);
            if may_be_alive && (is_teller || members.placement.same_node(rank, members.rank)) {
                self.post_letter(peer, &Letter::CountedOut(reason));
            }
        }
        self.fence(&lost);
    }

    /// Stops listening to some ranks, and fails every channel that has one of them.
    pub(super) fn fence(&mut self, lost: &[(WorldRank, Reason)]) {
        let new: BTreeMap<WorldRank, Reason> = lost.iter().copied().filter(|it| !self.is_fenced(it.0)).collect();
        if new.is_empty() {
            return;
        }
        self.recovery.fenced.extend(&new);
        for (&peer, &reason) in &new {
            self.hear_loss(peer);
            // Without room for one more peer, its messages fail when they are waited for.
            self.peer(peer).into_iter().for_each(|index| self.lose_peer(index, &loss(peer, reason)));
        }
        self.unheard.take_if(|error| error.peer().is_some_and(|peer| new.contains_key(&WorldRank(peer as u32))));
        let spoilt = self.channels.iter().filter_map(|(index, channel)| {
            channel.members.world_ranks().find_map(|peer| Some((index, loss(peer, *new.get(&peer)?))))
        });
        spoilt.collect::<Vec<_>>().into_iter().for_each(|(index, error)| self.excuse(index, error));
    }

    /// Fails a channel, unless it has failed, for a cause that the program knows. Freeing it is then no error.
    pub(super) fn excuse(&mut self, index: usize, error: Error) {
        self.channels[index].watch.is_excused = true;
        self.fail(index, error);
    }

    /// If this rank or the peer has been counted out, tells the peer so. Says whether it did.
    pub(super) fn turn_away(&mut self, peer: WorldRank) -> bool {
        let letter = match (self.recovery.counted_out, self.recovery.fenced.get(&peer)) {
            (Some(reason), _) => Letter::Withdrawn(reason),
            (None, Some(&reason)) => Letter::CountedOut(reason),
            (None, None) => return false,
        };
        self.post_letter(peer, &letter);
        true
    }

    /// Leaves the job, because the others have counted this rank out for a `reason`, or else may have.
    pub(super) fn leave_job(&mut self, reason: Option<Reason>) {
        if self.is_counted_out() {
            return;
        }
        let (rank, mend) = (self.rank, "the job goes on without it, so end this process");
        let cause = match reason {
            Some(_) => format!("this rank, world rank {rank}, was counted out as late or cut off; {mend}"),
            None => format!("this rank, world rank {rank}, is cut off from too many of its team to go on"),
        };
        self.fail_all(&Error::new(ErrorKind::Lost, cause).blaming(rank));
        let letter = Letter::Withdrawn(*self.recovery.counted_out.insert(reason.unwrap_or(Reason::CutOff)));
        self.node()
            .ranks()
            .to_vec()
            .into_iter()
            .filter(|&mate| mate != rank)
            .for_each(|mate| self.post_letter(mate, &letter));
    }

    /// Ends this rank's part in all agreements, now and later.
    pub(in crate::engine) fn resign(&mut self, error: &Error) {
        self.recovery.failure.get_or_insert_with(|| error.clone());
        for open in self.recovery.open.values_mut() {
            open.agreement.receive(self.channels[open.channel].members.rank, Message::CountOut(Reason::Left));
        }
        self.recovery.has_work = true;
        self.recovery.review_early();
    }
}
