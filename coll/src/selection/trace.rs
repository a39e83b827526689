//! A modelled call in a form that can be drawn.

use super::Distance;
use super::picks::{readers, senders};
use super::sample::Sample;
use super::timeline::Timeline;
use crate::shape::Rank;
use std::ops::Range;

/// What the model expects some ranks to do in a call. Times are nanoseconds from its start.
#[derive(Clone, Debug)]
pub struct Trace {
    /// The team's size, or the size of its first nodes if only those were played.
    pub team_size: u32,
    /// The sampled ranks, ascending, each with its rounds.
    pub ranks: Vec<(Rank, Vec<TracedRound>)>,
    /// The messages between those ranks.
    pub messages: Vec<TracedMessage>,
}

/// One round of one rank.
#[derive(Clone, Debug)]
pub struct TracedRound {
    /// When it starts and ends.
    pub time: Range<f64>,
    /// Whom it reads from, ascending.
    pub senders: Vec<Rank>,
    /// Whom it sends to, ascending.
    pub readers: Vec<Rank>,
}

/// A message's first piece.
#[derive(Clone, Debug)]
pub struct TracedMessage {
    /// Its sender.
    pub from: Rank,
    /// Its reader.
    pub to: Rank,
    /// When it has been sent, and when it has been read.
    pub time: Range<f64>,
    /// How far it goes.
    pub distance: Distance,
}

impl Trace {
    pub(super) fn new(sample: &Sample, timeline: &Timeline, team_size: u32) -> Self {
        let distinct = |mut peers: Vec<Rank>| {
            peers.sort_unstable();
            peers.dedup();
            peers
        };
        let ops: Vec<_> = sample.picks.programs.iter().flat_map(|(_, program)| &program.ops).collect();
        let round = |round: usize| {
            let ops = || ops[sample.rounds[round].tasks.clone()].iter().copied();
            let (senders, readers) = (ops().flat_map(senders).collect(), ops().flat_map(readers).collect());
            TracedRound { time: timeline.round(round), senders: distinct(senders), readers: distinct(readers) }
        };
        let ranks = sample.actors.iter().map(|actor| (actor.rank, actor.rounds.clone().map(round).collect())).collect();
        let mut messages = Vec::new();
        for (index, task) in sample.tasks.iter().enumerate() {
            messages.extend(task.seen_inputs().map(|(distance, from)| TracedMessage {
                from: sample.rank_of(from),
                to: sample.rank_of(index),
                time: timeline.first_piece(from)..timeline.first_piece(index),
                distance,
            }));
        }
        Self { team_size, ranks, messages }
    }
}
