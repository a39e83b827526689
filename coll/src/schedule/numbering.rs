//! How the writer of a message in shared memory and its readers come to the same number for it, each from its own
//! schedule alone.
//!
//! A message without a topic is known by how far its reader is from its writer among the node's ranks, and by how many
//! such messages went between the two before it. A message with a topic is known by that. Either way no other message
//! of that writer in the call has its number, and so none has its stamp.
//!
//! The number's low bits pick the message's slot in the writer's lane. They are only a matter of speed: pieces that meet
//! in a slot wait for each other, and the checker shows that a program finishes even in a lane of one slot.

/// The topics of one phase.
pub(super) const TOPICS: u32 = 32;
/// The slots that a number tells apart. A lane may have any power of two of them.
const SLOTS: u32 = 64;
/// Two messages to one reader start about this many pieces apart, in case they share a round.
const PIECES_APART: u32 = 5;

/// How both ends name a message, within one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message {
    /// On the network, its place among the messages of its lane. Inside a node, a number that no other message of its
    /// writer has, and that is its first piece's slot, counted from the call's first and going round.
    pub number: u32,
    /// Inside a node, the slots between two of its pieces.
    pub stride: u32,
}

/// A number that may grow with the ranks of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Count {
    /// None.
    #[default]
    Zero,
    /// One.
    One,
    /// Up to four.
    Few,
    /// One for each of the distances 1, 2, 4, ...
    Logarithm,
    /// One for each other rank.
    EachMate,
}

impl Count {
    fn among(self, ranks: u32) -> u32 {
        match self {
            Self::Zero => 0,
            Self::One => 1,
            Self::Few => ranks.min(4),
            Self::Logarithm => ranks.next_power_of_two().ilog2(),
            Self::EachMate => ranks - 1,
        }
    }
}

/// What an algorithm's ranks write inside a node, which tells how many slots to set aside. A poor guess costs only time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Writes {
    /// The mates that a rank sends messages without a topic.
    pub readers: Count,
    /// Its messages with a topic.
    pub topics: Count,
}

/// The numbers of one call on one node.
#[derive(Clone, Copy)]
pub(super) struct Numbering {
    ranks: u32,
    readers: u32,
    topics: u32,
}

impl Numbering {
    /// For a node of `ranks`.
    pub(super) fn new(writes: Writes, ranks: u32) -> Self {
        Self { ranks, readers: writes.readers.among(ranks).min(ranks - 1), topics: writes.topics.among(ranks) }
    }

    /// The slots of a call.
    pub(super) fn slots(self) -> u32 {
        (self.readers + self.topics).max(1)
    }

    /// The message without a topic that follows `earlier` ones from the node's rank number `writer` to number `reader`.
    pub(super) fn of_pair(self, writer: u32, reader: u32, earlier: u32) -> Message {
        let distance = if reader > writer { reader - writer } else { reader + self.ranks - writer };
        let first_slot = match self.readers {
            0 | 1 => 0,
            readers if readers == self.ranks - 1 => distance - 1,
            readers => distance.min(self.ranks - distance).next_power_of_two().ilog2() % readers,
        };
        // The step is odd, so the slot tells apart the messages of one lap of the lane.
        let slot = first_slot + earlier % SLOTS * ((PIECES_APART * self.stride()) | 1);
        self.message(2 * (u64::from(earlier / SLOTS) * u64::from(self.ranks) + u64::from(distance)), slot)
    }

    /// The message with this topic.
    pub(super) fn of_topic(self, topic: u32) -> Message {
        self.message(2 * u64::from(topic) + 1, self.readers + topic % TOPICS % self.topics.max(1))
    }

    /// An odd stride takes a message's pieces through every slot.
    fn stride(self) -> u32 {
        if self.slots() > 2 { self.slots() | 1 } else { self.slots() }
    }

    fn message(self, name: u64, slot: u32) -> Message {
        let number = u32::try_from(name * u64::from(SLOTS) + u64::from(slot % SLOTS));
        Message { number: number.expect("a call has too many messages between two ranks"), stride: self.stride() }
    }
}

#[cfg(test)]
mod tests {
    use super::{Count::*, *};
    use std::collections::BTreeSet;

    #[test]
    fn no_two_messages_of_a_writer_share_a_number() {
        for (ranks, readers) in [(2, One), (3, Zero), (7, Logarithm), (65, EachMate), (128, Few)] {
            let numbering = Numbering::new(Writes { readers, topics: Logarithm }, ranks);
            let to = |reader| (0..3 * SLOTS).map(move |earlier| numbering.of_pair(1, reader, earlier));
            let topics = (0..3 * TOPICS).map(|topic| numbering.of_topic(topic));
            let all: Vec<Message> = (0..ranks).filter(|&reader| reader != 1).flat_map(to).chain(topics).collect();
            assert_eq!(all.iter().map(|message| message.number).collect::<BTreeSet<_>>().len(), all.len());
        }
    }
}
