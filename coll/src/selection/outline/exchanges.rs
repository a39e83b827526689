//! Outlines of the patterns in which all ranks do alike.

use super::stage::{Messages, Outline, Stage, Traffic};
use super::team::Counts;
use crate::algorithms::{host_count, package_size};
use crate::selection::Distance;

/// Who exchanges with whom in a round of stride s.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Partners {
    /// Ranks that differ in one digit. Unless the team's size is a power of two, some play a ghost too.
    Butterfly,
    /// The same, with no ghosts.
    Digit,
    /// The ranks s, 2 s, ... ahead.
    Ahead,
    /// So many leaders of each node, with those of the nodes that differ in one digit.
    Leaders(u32),
}

impl Outline {
    /// A round for each stride 1, `radix`, `radix`², ..., whose messages have `blocks(stride)`.
    pub(super) fn exchange(&mut self, team: &Counts, partners: Partners, radix: u32, blocks: impl Fn(f64) -> f64) {
        let members = if let Partners::Leaders(_) = partners { team.nodes } else { team.ranks };
        let strides = std::iter::successors(Some(1u32), |stride| stride.checked_mul(radix));
        for stride in strides.take_while(|&stride| stride < members) {
            let count = members.div_ceil(stride).min(radix) - 1;
            let has_ghosts = radix == 2 && !members.is_power_of_two() && 2 * stride < members;
            let mut stage = match partners {
                Partners::Leaders(leaders) => {
                    // A ghost has nothing to do while all that it meets are ghosts too.
                    let has_ghosts = has_ghosts && !members.is_multiple_of(2 * stride);
                    let read = Messages::at(Distance::Network, if has_ghosts { 2.0 } else { count.into() });
                    Stage { touched: [leaders.into(); 2], ..round(team, read, read, read.far * f64::from(leaders)) }
                }
                _ => among_ranks(team, partners, stride, count, has_ghosts && partners == Partners::Butterfly),
            };
            stage.blocks = blocks(stride.into());
            // A reduction reads its own operand too.
            stage.touched[1] *= if partners == Partners::Butterfly { 2.0 } else { 1.0 };
            self.lanes += stage.first.read.far;
            self.waits += if let Partners::Leaders(_) = partners { 1.0 / f64::from(team.mates) } else { 1.0 };
            self.stages.push(stage);
        }
    }

    /// One round in which each rank passes `blocks` to the rank `stride` ahead.
    pub(super) fn shift(&mut self, team: &Counts, stride: u32, blocks: f64) {
        let stage = Stage { blocks, ..among_ranks(team, Partners::Ahead, stride, 1, false) };
        (self.lanes, self.waits) = (self.lanes + stage.first.read.far, self.waits + 1.0);
        self.stages.push(stage);
    }

    /// A round for each halving of the team's size, in which the far half of the blocks moves.
    pub(super) fn circulant(&mut self, team: &Counts) {
        for held in std::iter::successors(Some(team.ranks), |held| Some(held.div_ceil(2))).take_while(|&held| held > 1)
        {
            self.shift(team, held.div_ceil(2), (held / 2).into());
        }
    }

    /// A block goes once round the team. The ranks at the edges of the nodes set the pace.
    pub(super) fn ring(&mut self, team: &Counts) {
        let ((far, across), times) = (team.leaving(1), f64::from(team.ranks - 1));
        let written = Messages::at(if far > 0.0 { Distance::Network } else { Distance::Cache }, 1.0);
        let near = if far > 0.0 { Distance::Cache } else { team.farthest_mate() };
        let read = Messages::at(team.distance_to(1), 1.0);
        let later = Traffic { written: read, read, through_nic: far };
        self.stages.push(Stage { times, near, later, crossing: across, ..round(team, written, read, far) });
        self.waits += times;
    }

    /// Every rank sends `blocks` to every other: a message for each or, if `is_published`, one for all.
    pub(super) fn all_pairs(&mut self, team: &Counts, blocks: f64, is_published: bool) -> &mut Stage {
        self.among(team, team.others(), blocks, is_published)
    }

    /// The same with only these `others`.
    pub(super) fn among(&mut self, team: &Counts, others: Messages, blocks: f64, is_published: bool) -> &mut Stage {
        let mates = f64::from(team.mates);
        let elsewhere = 1.0 - 1.0 / f64::from(team.packages);
        let (written, readers) = if is_published { (others.published(), team.caches.into()) } else { (others, mates) };
        (self.lanes, self.waits) = (self.lanes.max(others.far), self.waits + 1.0);
        self.stages.push(Stage {
            blocks,
            near: team.usual_distance(),
            caches: if is_published { readers } else { 1.0 },
            crossing: mates * readers * elsewhere,
            ..round(team, written, others, others.far * mates)
        });
        self.stages.last_mut().expect("a stage was just added")
    }

    /// Each rank of a node reduces a share of the vector, swaps it with its like on the other nodes, and publishes it.
    pub(super) fn split(&mut self, team: &Counts, stretch: Option<u32>) {
        let (shares, hosts) = (team.placement.hierarchy().node_sizes().0, host_count(stretch, team.placement));
        // Packages that share the vector out on their own halve it between them before it leaves the node.
        let packages = package_size(team.placement).map_or(1, |ranks| team.mates / ranks);
        let whole = f64::from(hosts.next_power_of_two());
        let (hosts, width) = (hosts / packages, whole / f64::from(packages));
        self.parts = f64::from(shares) * width;
        let mates = Messages { near: (team.mates / packages - 1).into(), far: 0.0 };
        let inside = &if packages > 1 {
            Counts { packages: 1, caches: team.caches / packages, ..*team }
        } else {
            Counts { ..*team }
        };
        self.among(inside, mates, whole, false).is_folded = true;
        for halving in 1..=packages.ilog2() {
            let (one, blocks) = (Messages::at(Distance::Node, 1.0), whole / f64::from(1 << halving));
            let (near, crossing) = (Distance::Node, team.mates.into());
            self.stages.push(Stage { times: 2.0, blocks, near, crossing, ..round(team, one, one, 0.0) });
        }
        if let Some(ranks) = stretch {
            // The node with the most partial sums for an earlier host holds up all.
            let sums = |first: &u32| (first.wrapping_neg() % ranks).count_ones();
            let most = team.placement.hierarchy().leaders().iter().map(sums).max().unwrap_or(0);
            let sums = Messages::at(Distance::Network, most.into());
            self.stages.push(Stage { blocks: width, ..round(team, sums, sums, sums.far * f64::from(shares)) });
            self.copy(team, 2.0, width * (2.0 + sums.far));
        }
        for _ in 0..2 {
            self.exchange(&Counts { nodes: hosts, ..*team }, Partners::Leaders(shares), 2, |stride| {
                width / 2.0 / stride
            });
        }
        self.lanes /= 2.0;
        if hosts < team.nodes {
            let result = Messages::at(Distance::Network, 1.0);
            self.stages.push(Stage { blocks: width, ..round(team, result, result, shares.into()) });
        }
        self.among(inside, mates, whole, true);
    }

    /// Each rank swaps a block with one other at a time.
    pub(super) fn pairwise(&mut self, team: &Counts) {
        let (others, mates, near) = (team.others(), f64::from(team.mates), team.usual_distance());
        let crossing = mates * (1.0 - 1.0 / f64::from(team.packages));
        let [one_near, one_far] = [near, Distance::Network].map(|distance| Messages::at(distance, 1.0));
        self.stages.push(Stage { times: others.near, near, crossing, ..round(team, one_near, one_near, 0.0) });
        self.stages.push(Stage { times: others.far, ..round(team, one_far, one_far, mates) });
        self.waits += others.all();
    }
}

/// A round in which every rank writes and reads these messages of one block.
pub(super) fn round(team: &Counts, written: Messages, read: Messages, through_nic: f64) -> Stage {
    let traffic = Traffic { written, read, through_nic };
    Stage {
        times: 1.0,
        blocks: 1.0,
        first: traffic,
        later: traffic,
        caches: 1.0,
        touched: [team.mates.into(); 2],
        share_of_ranks: 1.0,
        ..Stage::default()
    }
}

/// A round with `count` partners, `stride` apart.
fn among_ranks(team: &Counts, partners: Partners, stride: u32, count: u32, has_ghosts: bool) -> Stage {
    // Partners that differ in one digit stay inside a domain if their whole run fits it evenly.
    let stays = |size: u32| partners != Partners::Ahead && team.runs == 1 && size.is_multiple_of(stride * (count + 1));
    let (mut read, mut near, mut through_nic, mut crossing) = (Messages::default(), Distance::Cache, 0.0, 0.0);
    for offset in (1..=count).map(|partner| partner * stride) {
        let distance = team.distance_to(offset);
        read = read.plus(Messages::at(distance, 1.0));
        near = if distance == Distance::Network { near } else { near.max(distance) };
    }
    if !stays(team.mates / team.packages) {
        let (far, across) = team.leaving(stride * count.div_ceil(2));
        let far = if stays(team.mates) { 0.0 } else { far * f64::from(count) };
        through_nic = far.max(read.far * f64::from(team.mates));
        crossing = if stays(team.mates) { f64::from(team.mates * (count + 1) / 2) } else { across * f64::from(count) };
    }
    // If a good part of a node's ranks wait for the network, so does the longest path.
    if read.far == 0.0 && 4.0 * through_nic >= f64::from(team.mates * count) {
        read = Messages { near: read.near - 1.0, far: 1.0 };
    }
    let padding = if has_ghosts { f64::from(team.ranks.next_power_of_two()) / f64::from(team.ranks) } else { 1.0 };
    let roles = if has_ghosts { 2.0 } else { 1.0 };
    let caches = (stride * (count + 1)).min(team.mates) * team.caches / team.mates;
    let stage =
        round(team, read.published().times(roles), read.times(roles), (through_nic * padding).max(read.far * roles));
    Stage { near, crossing, caches: f64::from(caches.min(count)), ..stage }
}
