//! Finding the first call in which two ranks differ.
//!
//! Rolling hashes that have parted stay apart. So one comparison says whether two ranks differ anywhere up to a call,
//! and bisection finds where, however far an eager sender has run on since.

use super::message::{Answer, MAX_AWAITED, Message, Offer, Question};
use crate::engine::Engine;
use crate::engine::channel::Channel;
use crate::engine::findings::{Cause, Search};
use crate::executor::{Disagreement, Need, What};
use crate::notes::Entry;
use crate::signature::{Purpose, Signature};
use crate::{Error, ErrorKind};
use allhands_coll::shape::Rank;
use allhands_transport::WorldRank;

impl Search {
    /// Starts one if the two differ by call `number`.
    fn new(own: &Channel, rank: Rank, number: u64, theirs: Option<Entry>) -> Option<Self> {
        let (mine, theirs) = own.entry(number).zip(theirs)?;
        let (low, signatures) = (own.first_remembered().min(number), [mine.signature, theirs.signature]);
        // An inter-team's bystanders do not know the root, so its hashes leave that out.
        let roots_differ = match signatures.map(Signature::root) {
            [Some(mine), Some(theirs)] => mine != theirs,
            [Some(root), None] => root == rank,
            [None, root] => root == Some(own.members.rank),
        };
        (mine.hash != theirs.hash || roots_differ).then_some(Self { rank, low, high: number, signatures })
    }

    /// The call to compare next, unless the search is over.
    fn next(&self) -> Option<u64> {
        (self.low < self.high).then(|| self.low.midpoint(self.high))
    }

    fn narrow(&mut self, own: &Channel, number: u64, theirs: Option<Entry>) {
        match Self::new(own, self.rank, number, theirs) {
            Some(earlier) => (self.high, self.signatures) = (number, earlier.signatures),
            None => self.low = number + 1,
        }
    }
}

impl Channel {
    /// `call 812 on team world: rank 2 called this, rank 0 called that`. The higher rank leads, so that both say the same.
    fn mismatch(&self, number: u64, mut sides: [(Rank, String); 2]) -> Error {
        let rank = sides[usize::from(sides[0].0 == self.members.rank)].0;
        sides.sort();
        let [low, high] = sides.map(|(rank, call)| format!("rank {rank} called {call}"));
        let text = format!("{}: {high}, {low}", self.describe(number));
        Error::new(ErrorKind::Mismatch, text).blaming(self.world_rank(rank))
    }

    /// The same for the oldest call, whose ranks agree on all but the length of one block.
    pub(in crate::engine) fn length_mismatch(&self, disagreement: Disagreement) -> Error {
        let Disagreement { sender, sent, receiver, expected } = disagreement;
        let run = self.oldest().expect("only a call has blocks");
        let sends = format!("{} sending {sent} bytes to rank {receiver}", run.signature);
        let expects = format!("{} expecting {expected} bytes from rank {sender}", run.signature);
        self.mismatch(run.number, [(sender, sends), (receiver, expects)])
    }

    fn verdict(&self, search: &Search) -> Error {
        let Search { rank, high, signatures, .. } = *search;
        let (call, own) = (self.describe(high), self.members.rank);
        if signatures[0].differs_only_in_algorithm(signatures[1]) {
            let (low, high, signature) = (own.min(rank), own.max(rank), signatures[0]);
            let text = format!(
                "{call}, {signature}: ranks {high} and {low} would run it differently, because their elements differ \
                 in size or they force different algorithms; give all ranks the same"
            );
            return Error::new(ErrorKind::Mismatch, text).blaming(self.world_rank(rank));
        } else if signatures[0] != signatures[1] {
            let mut calls = signatures.map(|it| it.to_string());
            for (call, _) in calls.iter_mut().zip(signatures).filter(|(_, it)| it.purpose() == Some(Purpose::Free)) {
                call.push_str(" (it freed the team or finalized without making the call)");
            }
            let [mine, theirs] = calls;
            return self.mismatch(high, [(own, mine), (rank, theirs)]);
        }
        let text = format!(
            "{call}: ranks {own} and {rank} made different calls before this one, too long ago to say which; \
             ALLHANDS_STRICT=1 reports them at once"
        );
        Error::new(ErrorKind::Mismatch, text).blaming(self.world_rank(rank))
    }
}

/// The bulk message that waits for `rank` to grant room.
fn offer_to(rank: Rank, needs: &[Need]) -> Option<Offer> {
    let need = needs.iter().find(|need| need.rank == rank && need.what == What::Grant)?;
    need.piece.map(|(_, stamp)| Offer { stamp, bytes: need.bytes })
}

impl Engine {
    /// Compares the calls up to `number` with those of every node mate.
    pub(super) fn compare_with_mates(&mut self, index: usize, number: u64) {
        let own = &self.channels[index];
        let searches = self.mates(index).filter_map(|(rank, history)| {
            let history = history?;
            let last = number.min(history.entered().checked_sub(1)?);
            // One of the two may have forgotten that call, but not the one that the mate waits in.
            let mut numbers = [last].into_iter().chain(history.pinned());
            let mut search = numbers.find_map(|number| Search::new(own, rank, number, history.entry(number)))?;
            while let Some(middle) = search.next() {
                search.narrow(own, middle, history.entry(middle));
            }
            Some(search)
        });
        if let Some(search) = searches.min_by_key(|search| search.high) {
            self.conclude(index, &search);
        }
    }

    fn conclude(&mut self, index: usize, search: &Search) {
        let cause = Cause::new(search.high, &self.channels[index].verdict(search), self.rank);
        self.learn(index, cause, None);
    }

    /// Asks a rank of another node about call `number`, unless it still owes an answer.
    pub(super) fn ask(&mut self, index: usize, rank: Rank, number: u64) {
        let channel = &self.channels[index];
        if !self.watch.asked.contains(&(channel.id(), channel.world_rank(rank))) {
            let offer = offer_to(rank, &self.channels[index].needs(&mut self.devices));
            self.question(index, rank, Question { channel: self.channels[index].id(), number, offer, claim: None });
        }
    }

    pub(super) fn question(&mut self, index: usize, rank: Rank, question: Question) {
        let peer = self.channels[index].world_rank(rank);
        self.watch.asked.insert((question.channel, peer));
        self.send(peer, &Message::Question(question));
    }

    /// The channel and the rank that a message is about and from, if this rank has such a channel with that peer.
    pub(super) fn locate(&self, id: u64, peer: WorldRank) -> Option<(usize, Rank)> {
        let index = *self.far_channels.get(&id)?;
        let channel = &self.channels[index];
        Some((index, channel.members.rank_of(peer).filter(|&rank| channel.is_far(rank))?))
    }

    pub(super) fn answer(&mut self, peer: WorldRank, question: &Question) {
        let mut answer = Answer { channel: question.channel, ..Answer::default() };
        if let Some((index, rank)) = self.locate(question.channel, peer) {
            let channel = &mut self.channels[index];
            let needs = channel.needs(&mut self.devices);
            answer.entered = channel.entered;
            answer.number = question.number.min(channel.entered.saturating_sub(1));
            answer.entry = channel.entry(answer.number);
            answer.offer = offer_to(rank, &needs);
            answer.awaited = needs.iter().map(|need| need.rank).take(MAX_AWAITED).collect();
            if let Some(number) = question.claim {
                channel.note_claim(rank, number);
            }
            self.check_offer(index, rank, question.offer);
            // Whoever asks about a failed channel has not heard yet.
            self.tell(index, peer);
        }
        self.send(peer, &Message::Answer(answer));
    }

    pub(super) fn take_answer(&mut self, peer: WorldRank, answer: Answer) {
        self.watch.asked.remove(&(answer.channel, peer));
        let Some((index, rank)) = self.locate(answer.channel, peer) else { return };
        self.check_offer(index, rank, answer.offer);
        let channel = &mut self.channels[index];
        channel.count_answer(rank, &answer);

        let (own, mut search) = (&*channel, channel.watch.search);
        match &mut search {
            Some(search) if search.rank == rank && search.next() == Some(answer.number) => {
                search.narrow(own, answer.number, answer.entry);
            }
            Some(search) if search.rank == rank => {}
            // A search whose peer has stopped answering must not shut others out.
            Some(search) if rank > search.rank && !self.watch.news.is_lost(channel.world_rank(search.rank)) => return,
            _ => match Search::new(own, rank, answer.number, answer.entry) {
                Some(new) => search = Some(new),
                None => return,
            },
        }
        channel.watch.search = search;
        match search.map(|search| (search, search.next())) {
            Some((_, Some(middle))) => self.ask(index, rank, middle),
            Some((search, None)) => self.conclude(index, &search),
            None => {}
        }
    }

    fn check_offer(&mut self, index: usize, rank: Rank, offer: Option<Offer>) {
        let Some(Offer { stamp, bytes }) = offer else { return };
        let needs = self.channels[index].needs(&mut self.devices);
        let is_offered = |need: &&Need| need.rank == rank && need.piece.is_some_and(|piece| piece.1 == stamp);
        if let Some(need) = needs.iter().filter(is_offered).find(|need| need.what == What::Data && need.bytes != bytes)
        {
            self.fail_on_length(index, need, bytes);
        }
    }

    /// Fails the oldest call, whose ranks agree on all but the length of a message between two of them.
    pub(super) fn fail_on_length(&mut self, index: usize, need: &Need, theirs: u64) {
        let channel = &self.channels[index];
        let (own, mine) = (channel.members.rank, need.bytes);
        let disagreement = match need.what {
            What::Data => Disagreement { sender: need.rank, sent: theirs, receiver: own, expected: mine },
            What::Grant | What::Attention => {
                Disagreement { sender: own, sent: mine, receiver: need.rank, expected: theirs }
            }
        };
        self.poison(index, channel.length_mismatch(disagreement));
    }
}
