//! Outlines of relaying blocks through dispatchers and landers, and of the tally.

use super::exchanges::{Partners, round};
use super::stage::{Messages, Outline, Overlap, Stage};
use super::team::Counts;
use super::trees::{Flow, Path};
use crate::algorithms::{Topology, district_count};
use crate::selection::Distance::Network;
use crate::selection::setting::TALLY_WORDS;
use crate::shape::Collective::{self, Gatherv, Scatterv};

impl Outline {
    /// Up to each node's leader, between the leaders, and down again.
    pub(super) fn tally(&mut self, team: &Counts) {
        let (first, near) = (self.stages.len(), team.usual_distance());
        let [one, all] = [1, team.mates - 1].map(|count| Messages::at(near, count.min(team.mates - 1).into()));
        let share_of_ranks = 1.0 / f64::from(team.mates);
        self.stages.push(Stage { near, is_folded: true, share_of_ranks, ..round(team, one, all, 0.0) });
        let nodes = 1 << team.nodes.ilog2();
        self.exchange(&Counts { nodes, ..*team }, Partners::Leaders(1), 2, |_| 1.0);
        if nodes < team.nodes {
            let one = Messages::at(Network, 1.0);
            self.stages.push(Stage { times: 2.0, share_of_ranks, ..round(team, one, one, 1.0) });
        }
        self.stages.push(Stage { near, caches: team.caches.into(), ..round(team, one, one, 0.0) });
        self.stages[first..].iter_mut().for_each(|stage| (stage.blocks, stage.is_words) = (TALLY_WORDS, true));
        self.waits += 1.0;
    }

    pub(super) fn relay(&mut self, team: &Counts, collective: Collective) {
        if team.nodes == 1 {
            return match collective {
                Gatherv => self.tree(team, &Path::of_ranks(team, Topology::Flat), Flow::Gather, 1.0),
                Scatterv => self.tree(team, &Path::of_ranks(team, Topology::Flat), Flow::Scatter, 1.0),
                _ => _ = self.all_pairs(team, 1.0, false),
            };
        }
        let [first, between, last] = if collective.is_rooted() { with_root(team) } else { without_root(team) };
        if collective.has_private_counts() {
            self.stages.extend([first, last].map(|stage| Stage { is_words: true, ..stage }));
            self.tally(team);
        }
        for mut stage in [first, between, last] {
            if collective == Scatterv {
                (stage.first.written, stage.first.read) = (stage.first.read, stage.first.written);
                stage.later = stage.first;
            }
            self.viewed_blocks += stage.blocks * (stage.first.written.all() + stage.first.read.all());
            self.stages.push(stage);
        }
        if !collective.is_rooted() {
            self.among(team, Messages { far: 0.0, ..team.others() }, 1.0, false);
            // A rank that is its own dispatcher or lander copies what another would send.
            self.copy(team, 3.0, 1.0 + first.blocks + last.blocks);
        }
        self.waits += 2.0;
    }
}

/// The three hops of an alltoall.
fn without_root(team: &Counts) -> [Stage; 3] {
    let (mates, others, near) = (team.mates, team.nodes - 1, team.usual_distance());
    let districts = district_count(Collective::Alltoall, team.placement);
    let (members, messages) = (mates.div_ceil(districts), others * districts);
    let (dispatched, landed) = (messages.div_ceil(mates), others.div_ceil(members));
    let [collected, dealt] = [mates - 1, members - 1].map(|count| Messages::at(near, count.into()));
    let [sent, received] = [dispatched, landed].map(|count| Messages::at(Network, count.into()));
    let crossing = f64::from(mates) * collected.near * (1.0 - 1.0 / f64::from(team.packages));
    let dealt_across = if districts < team.packages { crossing } else { 0.0 };
    [
        Stage { blocks: (dispatched * members).into(), near, crossing, ..round(team, collected, collected, 0.0) },
        Stage { blocks: (mates * members).into(), ..round(team, sent, received, messages.into()) },
        Stage { blocks: (landed * mates).into(), near, crossing: dealt_across, ..round(team, dealt, dealt, 0.0) },
    ]
}

/// Those of a gatherv. A scatterv's are the same with their ends swapped.
fn with_root(team: &Counts) -> [Stage; 3] {
    let (mates, others, near) = (team.mates, team.nodes - 1, team.usual_distance());
    let landed = others.div_ceil(mates);
    let hop = |distance, count: u32, blocks: u32, through_nic: u32| {
        let [one, all] = [1, count].map(|count| Messages::at(distance, count.into()));
        let stage = round(team, one, all, through_nic.into());
        let (touched, share_of_ranks) = ([1.0; 2], 1.0 / f64::from(mates));
        Stage { blocks: blocks.into(), near, overlap: Overlap::Ends, touched, share_of_ranks, ..stage }
    };
    [
        hop(near, mates - 1, 1, 0),
        hop(Network, landed, mates, others),
        hop(near, others.min(mates - 1), landed * mates, 0),
    ]
}
