//! What the ranks of an agreement say to each other.

use super::view::{Reason, View};
use allhands_coll::shape::Rank;
use serde::{Deserialize, Serialize};

/// What is agreed on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    /// The bitwise or of the votes of all ranks that are not lost.
    pub votes: u8,
    /// The ranks that are counted out.
    pub lost: View,
}

/// The first four carry their sender's view.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// To every neighbour: the sender has begun a round.
    Begin(View),
    /// Up the tree: a subtree's votes.
    Report(View, u8),
    /// Down the tree.
    Propose(View, Decision),
    /// Up the tree: the whole subtree has accepted.
    Accept(View),
    /// Down the tree, and to whoever asks later.
    Decide(Decision),
    /// The sender has counted the receiver out.
    CountOut(Reason),
    /// The sender takes no part, and decides nothing.
    Resign(Reason),
}

impl Message {
    /// Whether its sender waits for the receiver, and so must be told if that is in vain.
    pub fn wants_answer(&self) -> bool {
        self.view().is_some()
    }

    pub(super) fn view(&self) -> Option<&View> {
        match self {
            Self::Begin(view) | Self::Report(view, _) | Self::Propose(view, _) | Self::Accept(view) => Some(view),
            Self::Decide(_) | Self::CountOut(_) | Self::Resign(_) => None,
        }
    }

    /// Whether it names only ranks of a team of `size`.
    pub fn fits(&self, size: Rank) -> bool {
        let decision = match self {
            Self::Propose(_, decision) | Self::Decide(decision) => Some(decision),
            _ => None,
        };
        self.view().into_iter().chain(decision.map(|it| &it.lost)).flat_map(View::gone).all(|(rank, _)| rank < size)
    }
}
