//! What outlines are made of.

use crate::selection::Distance;

/// A number of messages inside a node, and between nodes.
#[derive(Clone, Copy, Default)]
pub(in crate::selection) struct Messages {
    pub near: f64,
    pub far: f64,
}

impl Messages {
    /// `count` messages that go so far.
    pub(super) fn at(distance: Distance, count: f64) -> Self {
        if distance == Distance::Network { Self { near: 0.0, far: count } } else { Self { near: count, far: 0.0 } }
    }

    pub(in crate::selection) fn all(self) -> f64 {
        self.near + self.far
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self { near: self.near + other.near, far: self.far + other.far }
    }

    pub(super) fn times(self, factor: f64) -> Self {
        Self { near: self.near * factor, far: self.far * factor }
    }

    /// What it takes to write one message for all these readers.
    pub(super) fn published(self) -> Self {
        Self { near: self.near.min(1.0), ..self }
    }
}

/// Messages of one length.
#[derive(Clone, Copy, Default)]
pub(in crate::selection) struct Traffic {
    pub written: Messages,
    pub read: Messages,
    /// Those that pass through the busiest NIC, in one direction.
    pub through_nic: f64,
}

/// How a stage's later pieces overlap.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::selection) enum Overlap {
    /// The same ranks write and read, and the stage ends before the next begins.
    #[default]
    None,
    /// Some ranks write while others read, and the stage ends before the next begins.
    Ends,
    /// It starts a pipeline, in which the busiest stage sets the pace.
    FirstOfPipeline,
    /// It goes on with one.
    Pipeline,
}

/// One hop of the critical path.
#[derive(Clone, Copy, Default)]
pub(in crate::selection) struct Stage {
    /// How often it is repeated.
    pub times: f64,
    /// The length of each message.
    pub blocks: f64,
    /// What the first piece waits for, and what the busiest rank does for each further piece.
    pub first: Traffic,
    pub later: Traffic,
    pub overlap: Overlap,
    /// How far the near messages go.
    pub near: Distance,
    /// How many ranks are at the other end, if that is in a tree.
    pub fan: f64,
    /// How many L3 caches read one of them.
    pub caches: f64,
    /// How many messages pass between the packages of a node.
    pub crossing: f64,
    /// How many blocks as long as a message a node's memory passes while one is written, and while one is read.
    pub touched: [f64; 2],
    /// Whether its blocks are words of lengths or of a tally.
    pub is_words: bool,
    /// Whether all that is read is reduced in one step.
    pub is_folded: bool,
    /// The part of the team's ranks that is as busy as the one on the path.
    pub share_of_ranks: f64,
}

/// A call's critical path.
#[derive(Default)]
pub(in crate::selection) struct Outline {
    pub stages: Vec<Stage>,
    /// See [`crate::schedule::Schedule::parts`].
    pub parts: f64,
    /// The steps on the path that copy within a rank, and their blocks in all.
    pub copies: f64,
    pub copied_blocks: f64,
    /// How many blocks a node's memory passes meanwhile.
    pub touched_blocks: f64,
    /// The blocks of views that the path walks.
    pub viewed_blocks: f64,
    /// In how many rounds the average rank waits for a message.
    pub waits: f64,
    /// The most ranks of other nodes that one rank receives from.
    pub lanes: f64,
}
