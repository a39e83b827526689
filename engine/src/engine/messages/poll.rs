//! Finding the peers that have sent something, or that this rank still has something for.

use super::{Messages, Peer, Role, Stream};
use crate::engine::Engine;
use allhands_transport::shm::linger;
use allhands_transport::shm::pair::Bell;

/// The bell is tidied after this many polls, if it has more than this many bits set.
const POLLS_PER_TIDYING: u32 = 256;
const UNTIDY_BITS: u32 = 2;
/// A rank that always finds records looks at a lane without a bit once in this many polls.
const POLLS_PER_LOOK: u32 = 32;

#[derive(Default)]
pub(super) struct Polling {
    /// By its index in the node, the peer that each mate is once it has sent something. Those peers are also listed.
    mates: Vec<Option<usize>>,
    near: Vec<usize>,
    next_near: usize,
    polls: u32,
    /// The peers with records, sends or transfers that wait.
    listed: Vec<usize>,
    /// The peers without a bell whose streams were not read to their ends.
    unread: Vec<usize>,
    /// Whether the operation that was last asked about is one that a node mate can end.
    pub(super) awaits_mate: bool,
    /// How many operations are moving their data.
    pub(super) moving: usize,
}

impl Polling {
    pub(super) fn has_unread(&mut self, index: usize, peer: &Peer) {
        if !matches!(peer.stream, Stream::Near { .. }) && peer.loss.is_none() && !self.unread.contains(&index) {
            self.unread.push(index);
        }
    }
}

impl Messages {
    /// Whether a receive waits for its message, or a long one is moving in.
    pub(super) fn is_receiving(&self) -> bool {
        let is_moving_in = |&peer: &usize| self.peers[peer].transfers[Role::Receive as usize].is_busy();
        self.posted > 0 || self.polling.listed.iter().any(is_moving_in)
    }
}

impl Peer {
    #[inline(always)]
    fn has_piece(&self) -> bool {
        matches!(&self.stream, Stream::Near { receiver: Some(receiver), .. } if receiver.has_piece())
    }

    fn has_work(&self) -> bool {
        let has_records = matches!(&self.stream, Stream::Own(records) if !records.is_empty()) && self.loss.is_none();
        has_records
            || !self.outbox.is_empty()
            || !self.leaving.is_empty()
            || self.transfers.iter().any(|it| it.is_busy())
    }
}

impl Engine {
    #[inline(always)]
    fn bell(&self) -> (Bell, usize) {
        // SAFETY: it is used within one call of the engine's.
        (unsafe { self.devices.lanes.bell() }, self.node().size().div_ceil(64))
    }

    /// Advances the messages, and says whether anything moved. If a node mate is awaited and no call is, its lane is
    /// polled up to `spins` times.
    #[inline]
    pub(in crate::engine) fn poll_messages(&mut self, spins: u32) -> bool {
        let (bell, words) = self.bell();
        let has_news = self.devices.link.as_ref().is_some_and(|link| link.has_senders());
        (has_news || !self.messages.peers.is_empty() || (0..words).any(|word| bell.word(word) != 0))
            && self.poll_peers(spins)
    }

    #[inline(never)]
    fn poll_peers(&mut self, spins: u32) -> bool {
        let polling = &mut self.messages.polling;
        let is_patient =
            std::mem::take(&mut polling.awaits_mate) && self.listed.is_empty() && polling.listed.is_empty();
        let spins = if !is_patient {
            0
        } else if self.devices.link.is_some() {
            spins / 8
        } else {
            spins
        };
        let mut moved = self.poll_others();
        for turn in 0..=spins {
            moved |= self.poll_mates();
            if moved || turn == spins {
                break;
            }
            linger();
        }
        let polling = &mut self.messages.polling;
        polling.polls = polling.polls.wrapping_add(1);
        let polls = polling.polls;
        // One more lane, in case its bit was cleared just as its writer found it set. A look at a lane that has just
        // been emptied would take the next slot from its writer, so a busy rank looks less often.
        if (!moved || polls.is_multiple_of(POLLS_PER_LOOK)) && !polling.near.is_empty() {
            polling.next_near = if polling.next_near + 1 < polling.near.len() { polling.next_near + 1 } else { 0 };
            let peer = polling.near[polling.next_near];
            moved |= self.messages.peers[peer].has_piece() && self.read_from(peer);
        }
        if polls.is_multiple_of(POLLS_PER_TIDYING) {
            self.tidy_bell();
        }
        moved | (self.messages.active.has_work() && self.run_handlers())
    }

    /// Reads the lanes whose bits are set.
    #[inline(always)]
    fn poll_mates(&mut self) -> bool {
        let ((bell, words), mut moved) = (self.bell(), false);
        for word in 0..words {
            for mate in bits(word, bell.word(word)) {
                moved |= match self.messages.polling.mates.get(mate) {
                    Some(&Some(peer)) => self.messages.peers[peer].has_piece() && self.read_from(peer),
                    _ => self.meet(mate),
                };
            }
        }
        moved
    }

    /// Finds the lane of a mate that has rung for the first time.
    #[cold]
    fn meet(&mut self, mate: usize) -> bool {
        let Some(Ok(peer)) = self.node().ranks().get(mate).copied().map(|rank| self.peer(rank)) else { return false };
        let (moved, size) = (self.read_from(peer), self.node().size());
        let (polling, found) = (&mut self.messages.polling, &self.messages.peers[peer]);
        if matches!(found.stream, Stream::Near { receiver: Some(_), .. }) || found.loss.is_some() {
            polling.mates.resize(size, None);
            polling.mates[mate] = Some(peer);
            polling.near.push(peer);
        }
        moved
    }

    /// Clears the bits of the mates that have sent nothing since the last time, and that no receive names.
    #[cold]
    fn tidy_bell(&mut self) {
        let (bell, words) = self.bell();
        if (0..words).map(|word| bell.word(word).count_ones()).sum::<u32>() <= UNTIDY_BITS {
            return;
        }
        for word in 0..words {
            let is_idle = |mate: &usize| {
                let known = self.messages.polling.mates.get(*mate).copied().flatten();
                let peer = known.map(|peer| &mut self.messages.peers[peer]);
                peer.is_some_and(|peer| !std::mem::take(&mut peer.is_active) && peer.posted.len() == 0)
            };
            match bits(word, bell.word(word)).filter(is_idle).fold(0, |idle, mate| idle | 1 << (mate % 64)) {
                0 => {}
                idle => bell.clear(word, idle),
            }
        }
    }

    /// Reads what the network has brought, and serves the peers with work.
    #[inline(always)]
    fn poll_others(&mut self) -> bool {
        let mut moved = false;
        for _ in 0..self.messages.polling.unread.len() {
            let peer = self.messages.polling.unread.remove(0);
            moved |= self.read_from(peer);
        }
        while let Some(rank) = self.devices.link.as_mut().and_then(|link| link.next_sender()) {
            moved |= self.peer(rank).is_ok_and(|peer| self.read_from(peer));
        }
        for position in (0..self.messages.polling.listed.len()).rev() {
            let index = self.messages.polling.listed[position];
            let is_own = matches!(self.messages.peers[index].stream, Stream::Own(_));
            moved |= (is_own && self.read_from(index)) | self.push_to(index) | self.end_transfers(index);
            let peer = &mut self.messages.peers[index];
            if !peer.has_work() {
                peer.is_listed = false;
                self.messages.polling.listed.swap_remove(position);
            }
        }
        moved
    }

    /// Puts a peer on the list of those with work, if it has any.
    pub(super) fn list_peer(&mut self, index: usize) {
        let peer = &mut self.messages.peers[index];
        if !peer.is_listed && peer.has_work() {
            peer.is_listed = true;
            self.messages.polling.listed.push(index);
        }
    }

    /// Whether a record is awaited, so that no call should be polled for long.
    #[inline(always)]
    pub(in crate::engine) fn awaits_records(&self) -> bool {
        self.messages.open > self.messages.polling.moving
    }
}

/// The mates whose bits are set in a word of the bell.
#[inline(always)]
fn bits(word: usize, mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(word * 64 + bit)
    })
}
