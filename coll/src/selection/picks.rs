//! The ranks whose programs stand for a team.
//!
//! A small team is taken whole. Of a large one the picks are the last rank and its partners, some ranks of the
//! first node, and two walks from rank 0 that always turn to the busiest peer: one against the flow of data and one
//! with it. In a tree those are the longest paths. The walks pass over exchanges, in which a rank reads while it sends
//! of its own accord: there all ranks do alike, and any few will do.

use super::Distance;
use crate::algorithms::{Parameter, Topology, Variant, program};
use crate::placement::Placement;
use crate::schedule::{Op, Program, Route};
use crate::shape::{Rank, Shape};
use smallvec::SmallVec;

/// A walk stops once it has added this many operands and peers.
const WALK_WEIGHT: usize = 20_000;
/// How many ranks tell how busy a node's NIC is, besides the node's first and last.
const MATES: usize = 6;

/// Some ranks' programs, and what they tell of the first node.
pub(super) struct Picks {
    /// The programs to be played, by ascending rank.
    pub programs: Vec<(Rank, Program)>,
    /// The network traffic of the first node over that of its busiest rank.
    pub nic_share: f64,
    /// The same for what its ranks read from their buffers and write to them.
    pub memory_share: f64,
    /// The blocks that pass between the packages of the first node.
    pub crossing_blocks: f64,
}

impl Picks {
    /// Takes all ranks of a team of up to `whole_up_to`.
    pub(super) fn new(variant: Variant, shape: &Shape, placement: &Placement, whole_up_to: u32) -> Self {
        let mut picker = Picker { variant, shape, placement, programs: Vec::new() };
        let size = placement.size();
        // Every rank of a chain is on its longest path.
        let is_whole = size <= whole_up_to || variant.parameter() == Parameter::Tree(Topology::Chain);
        if is_whole {
            picker.programs.reserve(size as usize);
            (0..size).for_each(|rank| _ = picker.program(rank));
        } else {
            picker.walk(|op, peers| peers.extend(senders(op)));
            picker.walk(|op, peers| peers.extend(readers(op)));
            // Where the size is no power of the radix, the last rank has extra work, which holds up its partners.
            let last = picker.program(size - 1);
            let partners = if variant.is_linear() { Vec::new() } else { last.ops.iter().flat_map(readers).collect() };
            ends(partners).into_iter().for_each(|rank| _ = picker.program(rank));
        }
        let nic_share = picker.nic_share(is_whole);
        let few = picker.few_mates(is_whole);
        let (touched, crossing) = (picker.on_first_node(&few, |_, it| local_blocks(it)), picker.crossing_blocks(&few));
        let memory_share = touched.iter().sum::<u64>() as f64 / touched.into_iter().fold(1, u64::max) as f64;
        Self { nic_share, memory_share, crossing_blocks: crossing, programs: picker.programs }
    }
}

struct Picker<'a> {
    variant: Variant,
    shape: &'a Shape,
    placement: &'a Placement,
    programs: Vec<(Rank, Program)>,
}

impl Picker<'_> {
    fn find(&self, rank: Rank) -> Result<usize, usize> {
        self.programs.binary_search_by_key(&rank, |program| program.0)
    }

    fn program(&mut self, rank: Rank) -> &Program {
        let index = self.find(rank).unwrap_or_else(|index| {
            self.programs.insert(index, (rank, program(self.variant, self.shape, self.placement, rank, false)));
            index
        });
        &self.programs[index].1
    }

    fn walk(&mut self, neighbours: fn(&Op, &mut Vec<Rank>)) {
        let (mut rank, mut seen, mut added) = (0, vec![0], 0);
        for _ in 0..2 * self.placement.size().ilog2() + 4 {
            let mut peers = Vec::new();
            one_way_ops(self.program(rank)).for_each(|op| neighbours(op, &mut peers));
            peers.retain(|peer| !seen.contains(peer));
            peers.dedup();
            let (near, far) = peers.into_iter().partition(|&peer| self.placement.same_node(rank, peer));
            let next = [ends(far), ends(near)].concat();
            seen.extend(&next);
            let weighed = next.into_iter().map(|peer| (weight(self.program(peer)), std::cmp::Reverse(peer)));
            match weighed.inspect(|(weight, _)| added += weight).max() {
                Some((_, busiest)) if added < WALK_WEIGHT => rank = busiest.0,
                _ => return,
            }
        }
    }

    fn nic_share(&mut self, is_whole: bool) -> f64 {
        let nodes = self.placement.nodes();
        let &[first, ref inner @ .., last] = &nodes[0][..] else { return 1.0 };
        if nodes.len() == 1 {
            return 1.0;
        }
        // An odd stride does not fall in step with trees of radix two.
        let stride = if is_whole { 1 } else { (inner.len() / MATES) | 1 };
        let ends = [first, last].map(|rank| network_blocks(self.program(rank)));
        let rest: Vec<_> = inner.iter().step_by(stride).map(|&rank| network_blocks(self.program(rank))).collect();
        let stands_for = inner.len() as f64 / rest.len().max(1) as f64;
        let total =
            |way: usize| ends[0][way] + ends[1][way] + stands_for * rest.iter().map(|blocks| blocks[way]).sum::<f64>();
        let busiest = ends.iter().chain(&rest).flatten().fold(1.0, |most: f64, &blocks| most.max(blocks));
        (total(0).max(total(1)) / busiest).max(1.0)
    }

    /// Some ranks that stand for those of the first node that were not picked. They are not played, so that they change
    /// no other part of the price.
    fn few_mates(&self, is_whole: bool) -> Vec<(Rank, Program)> {
        let Self { variant, shape, placement, .. } = *self;
        let mates = &placement.nodes()[0];
        let few = mates.iter().skip(1).step_by((mates.len() / MATES) | 1).filter(|_| !is_whole);
        few.map(|&rank| (rank, program(variant, shape, placement, rank, false))).collect()
    }

    /// A count for each rank of the first node. Those that were not picked get the median of a `few`, which the rare
    /// leader among those does not move.
    fn on_first_node(&self, few: &[(Rank, Program)], count: impl Fn(Rank, &Program) -> u64) -> Vec<u64> {
        let mut few: Vec<u64> = few.iter().map(|(rank, program)| count(*rank, program)).collect();
        few.sort_unstable();
        let of_rank =
            |&rank: &Rank| self.find(rank).map_or_else(|_| few[few.len() / 2], |at| count(rank, &self.programs[at].1));
        self.placement.nodes()[0].iter().map(of_rank).collect()
    }

    /// A message crosses once for each cache of another package that reads it.
    fn crossing_blocks(&self, few: &[(Rank, Program)]) -> f64 {
        let placement = self.placement;
        let mates = &placement.nodes()[0];
        if mates.iter().all(|&mate| placement.seat(mate).package == placement.seat(0).package) {
            return 0.0;
        }
        let sent = |rank: Rank, program: &Program| -> u64 {
            let is_across = |&peer: &Rank| Distance::between(placement, rank, peer) == Distance::Node;
            let copies = |op: &Op| count_caches(placement, readers(op).filter(is_across)) as u64;
            program.ops.iter().map(|op| copies(op) * u64::from(op.extent.blocks)).sum()
        };
        self.on_first_node(few, sent).iter().sum::<u64>() as f64
    }
}

/// The blocks that a rank reads from its own memory and writes to it.
fn local_blocks(program: &Program) -> u64 {
    let of_op = |op: &Op| {
        let routes = op.sources.iter().map(|source| &source.route).chain([&op.target]);
        routes.filter(|route| matches!(route, Route::Local(_))).count() as u64 * u64::from(op.extent.blocks)
    };
    program.ops.iter().map(of_op).sum()
}

/// The blocks that a rank receives and sends over the network. A signal counts as one.
fn network_blocks(program: &Program) -> [f64; 2] {
    let far = |route: &Route| f64::from(u8::from(matches!(route, Route::Network(..))));
    program.ops.iter().fold([0.0; 2], |[received, sent], op| {
        let blocks = f64::from(op.extent.blocks.max(1));
        let operands: f64 = op.sources.iter().map(|source| far(&source.route)).sum();
        [received + blocks * operands, sent + blocks * far(&op.target)]
    })
}

/// The deepest subtree is at one end of a list of children, or next to it where the team's size cuts that one short.
fn ends(mut peers: Vec<Rank>) -> Vec<Rank> {
    if peers.len() > 4 {
        peers.drain(2..peers.len() - 2);
    }
    peers
}

/// The L3 caches that these ranks of one node sit under.
pub(super) fn count_caches(placement: &Placement, ranks: impl Iterator<Item = Rank>) -> usize {
    let mut caches = SmallVec::<[_; 16]>::new();
    for seat in ranks.map(|rank| placement.seat(rank)) {
        if !caches.iter().rev().any(|&known| known == seat) {
            caches.push(seat);
        }
    }
    caches.len()
}

/// How much there is to a program: its operands and readers.
fn weight(program: &Program) -> usize {
    program.ops.iter().map(|op| op.sources.len() + peers(&op.target).len()).sum()
}

/// The operations of the rounds that are no exchange.
fn one_way_ops(program: &Program) -> impl Iterator<Item = &Op> {
    let starts = [0].iter().chain(&program.round_ends);
    let rounds = starts.zip(&program.round_ends).map(|(&start, &end)| &program.ops[start as usize..end as usize]);
    let reads = |op: &Op| senders(op).next().is_some();
    let sends_at_once = move |op: &Op| !peers(&op.target).is_empty() && op.after.is_empty() && !reads(op);
    rounds.filter(move |ops| !(ops.iter().any(reads) && ops.iter().any(sends_at_once))).flatten()
}

fn peers(route: &Route) -> &[Rank] {
    match route {
        Route::Local(_) => &[],
        Route::Node(peers, _) => peers,
        Route::Network(peer, _) => std::slice::from_ref(peer),
    }
}

pub(super) fn senders(op: &Op) -> impl Iterator<Item = Rank> {
    op.sources.iter().filter_map(|source| peers(&source.route).first().copied())
}

pub(super) fn readers(op: &Op) -> impl Iterator<Item = Rank> {
    peers(&op.target).iter().copied()
}
