//! What ranks say to each other about going on, and how that is cut to the size of a control message.

use crate::agreement::{Message, Reason};
use allhands_coll::shape::Rank;
use allhands_transport::WorldRank;
use allhands_transport::network::MAX_CONTROL_BYTES;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The first byte of a fragment.
pub(in crate::engine) const TAG: u8 = 0x7f;
/// This leaves room for the link's byte, the tag and a fragment's numbers.
const FRAGMENT_BYTES: usize = MAX_CONTROL_BYTES - 32;
/// The most fragments of a letter: enough for a million lost ranks.
const MAX_FRAGMENTS: usize = 1 << 15;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Letter {
    About(Subject, Body),
    /// The receiver has been counted out of the job.
    CountedOut(Reason),
    /// The sender has.
    Withdrawn(Reason),
}

/// One of a team's agreements.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Subject {
    pub(super) team: u64,
    pub(super) serial: u64,
    pub(super) frees_window: bool,
    /// The team ranks of the two ends. One that has freed the team no longer knows them.
    pub(super) from: Rank,
    pub(super) to: Rank,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Body {
    Message(Message),
    /// Have you entered it? A rank that waits for others sends nothing else, and must not be taken for silent.
    Question,
    Answer,
    /// Not yet, but it is in the library. It may be waiting for a rank that is silent, until its own time runs out.
    Busy,
}

#[derive(Serialize, Deserialize)]
struct Fragment<'a> {
    letter: u32,
    index: usize,
    count: usize,
    bytes: &'a [u8],
}

/// Cuts letters into fragments, and puts together those that arrive, in any order.
#[derive(Default)]
pub(super) struct Assembly {
    letters_cut: u32,
    partial: BTreeMap<(WorldRank, u32), BTreeMap<usize, Vec<u8>>>,
}

impl Assembly {
    pub(super) fn cut(&mut self, letter: &Letter) -> Vec<Vec<u8>> {
        let whole = postcard::to_allocvec(letter).expect("a vector grows");
        self.letters_cut = self.letters_cut.wrapping_add(1);
        let (letter, count) = (self.letters_cut, whole.len().div_ceil(FRAGMENT_BYTES));
        let encode = |(index, bytes)| postcard::to_extend(&Fragment { letter, index, count, bytes }, vec![TAG]);
        whole.chunks(FRAGMENT_BYTES).enumerate().map(|it| encode(it).expect("a vector grows")).collect()
    }

    /// The letter that a fragment completes, if it does.
    pub(super) fn add(&mut self, peer: WorldRank, fragment: &[u8]) -> Option<Letter> {
        let Fragment { letter, index, count, bytes } = postcard::from_bytes(fragment.strip_prefix(&[TAG])?).ok()?;
        (index < count && count <= MAX_FRAGMENTS).then_some(())?;
        let parts = self.partial.entry((peer, letter)).or_default();
        parts.insert(index, bytes.to_vec());
        (parts.len() >= count).then_some(())?;
        let whole: Vec<u8> = self.partial.remove(&(peer, letter))?.into_values().flatten().collect();
        postcard::from_bytes(&whole).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agreement::Agreement;

    #[test]
    fn long_letters_arrive_whole_in_any_order() {
        let (mut agreement, mut assembly) = (Agreement::new(0, 100_000, 0), Assembly::default());
        (1..100_000).step_by(20).for_each(|rank| agreement.suspect(rank, Reason::Ended));
        let subject = Subject { team: !0, serial: !0, frees_window: false, from: 0, to: 2 };
        let letter = Letter::About(subject, Body::Message(Message::Begin(agreement.view().clone())));
        let mut fragments = [assembly.cut(&letter), assembly.cut(&letter)].concat();
        assert!(fragments.len() > 50 && fragments.iter().all(|it| it.len() < MAX_CONTROL_BYTES));
        fastrand::Rng::with_seed(0).shuffle(&mut fragments);
        let arrived: Vec<Letter> = fragments.iter().filter_map(|it| assembly.add(WorldRank(0), it)).collect();
        assert_eq!(arrived, [letter.clone(), letter]);
    }
}
