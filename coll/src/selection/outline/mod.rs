//! Each algorithm's critical path in a few stages, from the counts of a team and without any schedule.
//!
//! Playing an algorithm takes hundreds of microseconds on a large team, and there are dozens. Outlines tell in about one
//! microsecond each which of them are worth playing. A test holds every outline to its algorithm's played time.

mod exchanges;
mod relay;
mod stage;
mod team;
mod trees;

pub(super) use stage::{Outline, Overlap, Stage, Traffic};
pub(super) use team::Counts;

use crate::algorithms::allgather::UNPACKED_ONE_BY_ONE;
use crate::algorithms::{Parameter, Topology, Variant, leader_count, spares_empty_blocks, stretch};
use crate::shape::{Collective::*, Order, Shape};
use exchanges::Partners::{Ahead, Butterfly, Digit, Leaders};
use trees::{Flow, Path};

const PIPELINED: Flow = Flow::Bcast { is_pipelined: true };

impl Outline {
    /// The outline of an algorithm for ordinary teams.
    pub(super) fn new(variant: Variant, shape: &Shape, team: &Counts) -> Self {
        let mut outline = Self { parts: 1.0, stages: Vec::with_capacity(16), ..Self::default() };
        if !variant.is_relay() && spares_empty_blocks(shape, team.placement) {
            outline.tally(team);
        }
        match variant.name().strip_prefix("hierarchical") {
            _ if team.ranks == 1 => {}
            Some(_) if variant.is_relay() => outline.relay(team, shape.collective),
            Some("-split") => outline.split(team, stretch(shape, team.placement)),
            Some(kind) => outline.over_tiers(variant, kind, shape.order, team),
            None => outline.over_ranks(variant, team),
        }
        outline
    }

    fn over_ranks(&mut self, variant: Variant, team: &Counts) {
        let (collective, name, radix) = (variant.collective(), variant.name(), variant.parameter().radix());
        let (ranks, width) = (f64::from(team.ranks), f64::from(team.ranks.next_power_of_two()));
        let path =
            || Path::of_ranks(team, if name == "flat" { Topology::Flat } else { variant.parameter().topology() });
        let reduce = Flow::Reduce { keeps_order: false };
        if collective.is_elementwise() && matches!(name, "flat-split" | "ring" | "circulant" | "scatter-allgather") {
            self.parts = ranks;
        }
        match (collective, name) {
            (Barrier, "flat") => _ = self.all_pairs(team, 0.0, true),
            (Barrier, "dissemination") => self.exchange(team, Ahead, radix, |_| 0.0),
            (Barrier, "recursive-doubling") => {
                self.exchange(team, Digit, 2, |_| 0.0);
                if !team.ranks.is_power_of_two() {
                    self.shift(team, team.ranks / 2, 0.0);
                }
            }
            (Barrier, "tree") => {
                [Flow::FanIn, PIPELINED].into_iter().for_each(|flow| self.tree(team, &path(), flow, 0.0))
            }

            (Bcast, "flat" | "tree-eager") => self.tree(team, &path(), Flow::Bcast { is_pipelined: false }, 1.0),
            (Bcast, "tree-pipelined") => self.tree(team, &path(), PIPELINED, 1.0),
            (Bcast, "double-tree") => {
                self.parts = 2.0;
                self.tree(team, &Path::of_ranks(team, Topology::Kary(2)), PIPELINED, 1.0);
                // The root stands above both trees, and every rank reads from both. A full node has ranks inside both.
                self.stages.extend(self.stages.last().copied().map(|top| Stage { overlap: Overlap::Pipeline, ..top }));
                for Stage { later, .. } in &mut self.stages {
                    later.read = later.read.times(2.0);
                    later.through_nic = later.through_nic.min(2.0) * f64::from(team.mates.min(3));
                }
            }
            (Bcast, "scatter-allgather") => {
                self.tree(team, &path(), Flow::Scatter, 1.0);
                self.exchange(team, Ahead, 2, |held| held.min(ranks - held));
            }

            (Reduce, "flat" | "tree") => self.tree(team, &path(), reduce, 1.0),
            (Allreduce, "tree") => [reduce, PIPELINED].into_iter().for_each(|flow| self.tree(team, &path(), flow, 1.0)),
            (Allreduce | Scan | Exscan, "flat") => {
                let stage = self.all_pairs(team, 1.0, true);
                (stage.is_folded, stage.share_of_ranks) = (true, if collective == Allreduce { 1.0 } else { 0.5 });
            }
            (Reduce | Allreduce, "flat-split") => {
                self.all_pairs(team, 1.0, false).is_folded = true;
                match collective {
                    Reduce => self.tree(team, &Path::of_ranks(team, Topology::Flat), Flow::Gather, 1.0),
                    _ => _ = self.all_pairs(team, 1.0, true),
                }
            }
            (Allreduce, "recursive-doubling") => self.exchange(team, Butterfly, 2, |_| 1.0),
            (Scan | Exscan, "recursive-doubling") => {
                self.exchange(team, Digit, 2, |_| 1.0);
                self.copy(team, 2.0 * self.waits, 4.0 * self.waits);
                // Those are operands of reductions, which are read but not written.
                self.touched_blocks /= 4.0;
            }
            (Reduce, "reduce-scatter-gather") | (Allreduce, "reduce-scatter-allgather") => {
                self.parts = width;
                self.exchange(team, Butterfly, 2, |stride| width / 2.0 / stride);
                let (halving, lanes) = (self.stages.len(), self.lanes);
                self.exchange(team, Digit, 2, |stride| width / 2.0 / stride);
                self.lanes = lanes;
                for stage in self.stages[halving..].iter_mut().filter(|_| collective == Reduce) {
                    // Towards one root, a round of stride s has only s messages.
                    let stride = width / 2.0 / stage.blocks;
                    (stage.overlap, stage.crossing) = (Overlap::Ends, stage.crossing.min(stride));
                    stage.first.through_nic = stage.first.through_nic.min(stride);
                    stage.later = stage.first;
                }
            }
            (Allreduce, "ring") => (0..2).for_each(|_| self.ring(team)),
            (Allreduce, "circulant") => (0..2).for_each(|_| self.circulant(team)),

            (Gather | Gatherv, _) => self.tree(team, &path(), Flow::Gather, 1.0),
            (Scatter | Scatterv, _) => self.tree(team, &path(), Flow::Scatter, 1.0),
            (Allgather | Allgatherv, "flat") => _ = self.all_pairs(team, 1.0, true),
            (Allgather | Allgatherv, "bruck") => self.exchange(team, Ahead, 2, |held| held.min(ranks - held)),
            (Allgather, "knomial") => self.knomial_allgather(team, Digit, radix, team.ranks),
            (_, "ring") => self.ring(team),
            (_, "circulant") => self.circulant(team),

            (Alltoall | Alltoallv, "flat") => _ = self.all_pairs(team, 1.0, false),
            (_, "pairwise") => self.pairwise(team),
            (Alltoall, "bruck") => {
                self.exchange(team, Ahead, 2, |hop| (ranks / 2.0).min(ranks - hop));
                self.copy(team, 3.0 * ranks, (2.0 + self.waits) * ranks);
            }
            (ReduceScatter | ReduceScatterBlock, "flat") => self.all_pairs(team, 1.0, false).is_folded = true,
            (_, "halving") => {
                self.exchange(team, Butterfly, 2, |stride| ranks / 2.0 / stride);
                self.shift(team, team.ranks / 2, 1.0);
            }
            _ => unreachable!("{variant:?} has no outline"),
        }
        if collective == Allgatherv && matches!(name, "bruck" | "circulant") {
            self.unpack(team);
        }
    }

    fn over_tiers(&mut self, variant: Variant, kind: &str, order: Order, team: &Counts) {
        let (collective, ranks) = (variant.collective(), f64::from(team.ranks));
        let leaders = if matches!(kind, "-leaders" | "-halving") { leader_count(team.placement) } else { 1 };
        let between_nodes = match (collective, variant.parameter()) {
            (Barrier | Allgather | Allgatherv, _) | (_, Parameter::None) => None,
            (_, Parameter::Radix(radix)) => Some(Topology::Knomial(radix)),
            (_, Parameter::Tree(topology)) => Some(topology),
        };
        let (path, radix) = (Path::of_tiers(team, between_nodes, leaders), variant.parameter().radix());
        let (reduce, width) = (Flow::Reduce { keeps_order: order == Order::Fixed }, team.nodes.next_power_of_two());
        self.parts = f64::from(if kind == "-halving" { leaders * width } else { leaders });
        match collective {
            Barrier => {
                self.tree(team, &path, Flow::FanIn, 0.0);
                self.exchange(team, Leaders(1), radix, |_| 0.0);
                self.tree(team, &path, PIPELINED, 0.0);
            }
            Bcast | Reduce => {
                self.tree(team, &path, if collective == Bcast { PIPELINED } else { reduce }, self.parts);
                if leaders > 1 {
                    self.hand_over(team, leaders);
                }
            }
            Allreduce => {
                self.tree(team, &path, reduce, self.parts);
                let up = self.stages.len();
                match kind {
                    "-doubling" => self.exchange(team, Leaders(1), 2, |_| 1.0),
                    "-halving" => {
                        (0..2).for_each(|_| {
                            self.exchange(team, Leaders(leaders), 2, |stride| f64::from(width) / 2.0 / stride)
                        });
                        self.lanes /= 2.0;
                    }
                    _ => {}
                }
                self.tree(team, &path, PIPELINED, self.parts);
                if between_nodes.is_some() {
                    self.share_round(up);
                }
            }
            Gather | Scatter => {
                self.tree(team, &path, if collective == Gather { Flow::Gather } else { Flow::Scatter }, 1.0);
                if team.runs > 1 {
                    self.copy(team, f64::from(team.runs * team.nodes), ranks);
                }
            }
            Allgather | Allgatherv => {
                self.tree(team, &path, Flow::Gather, 1.0);
                self.knomial_allgather(team, Leaders(1), radix, team.nodes);
                self.tree(team, &path, PIPELINED, ranks);
                if collective == Allgatherv {
                    self.unpack(team);
                } else if team.runs > 1 {
                    self.copy(team, ranks, ranks);
                }
            }
            ReduceScatter | ReduceScatterBlock => {
                self.tree(team, &path, reduce, ranks);
                self.tree(team, &path, Flow::Scatter, 1.0);
            }
            _ => unreachable!("{variant:?} has no outline"),
        }
    }

    /// Members that are left over hand their blocks to a proxy, and get the whole from it.
    fn knomial_allgather(&mut self, team: &Counts, partners: exchanges::Partners, radix: u32, members: u32) {
        let (ranks, roles) = (f64::from(team.ranks), members - members % radix.pow(members.ilog(radix)));
        self.exchange(team, partners, radix, |stride| stride * ranks / f64::from(roles));
        if roles < members {
            let (neighbour, first) = (team.ranks / members, self.stages.len());
            [f64::from(neighbour), ranks].into_iter().for_each(|blocks| self.shift(team, neighbour, blocks));
            for stage in &mut self.stages[first..] {
                (stage.overlap, stage.crossing) = (Overlap::Ends, 0.0);
                (stage.first.through_nic, stage.later.through_nic) = (stage.first.read.far, stage.first.read.far);
            }
        }
    }

    /// The first `up` stages and the same number after them run in one round, so each rank does the work of both.
    fn share_round(&mut self, up: usize) {
        let (up, down) = self.stages.split_at_mut(up);
        for (up, down) in up.iter_mut().zip(down) {
            up.later.written = up.later.written.plus(down.later.written);
            up.later.read = up.later.read.plus(down.later.read);
            down.overlap = Overlap::Pipeline;
        }
    }

    /// An allgatherv's last round.
    fn unpack(&mut self, team: &Counts) {
        let (ranks, is_viewed) = (f64::from(team.ranks), team.ranks > UNPACKED_ONE_BY_ONE);
        self.viewed_blocks += if is_viewed { ranks } else { 0.0 };
        self.copy(team, if is_viewed { 1.0 } else { ranks }, ranks);
    }

    fn copy(&mut self, team: &Counts, steps: f64, blocks: f64) {
        self.touched_blocks += 2.0 * blocks * f64::from(team.mates);
        (self.copies, self.copied_blocks) = (self.copies + steps, self.copied_blocks + blocks);
    }
}
