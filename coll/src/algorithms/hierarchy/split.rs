//! An allreduce for long vectors, in which all of a node's ranks work. The vector has a *share* for each. A share's
//! *owner* reduces it straight from its mates' messages, runs Rabenseifner's allreduce on it with the owners on the
//! other nodes, and publishes the result. So each rank reads its input once and writes its output once.
//!
//! In the fixed order the exchange must be between whole subtrees of the summation tree. The ranks are therefore cut
//! into *stretches* of 2^k, at least as long as a node. The node on which a stretch starts *hosts* it, and the others
//! that reach into it send that node their partial sums. Where nodes hold 2^k ranks, or in any order, each is its own
//! stretch.
//!
//! Where a node has several packages that are subtrees themselves, each package shares the vector out on its own, and
//! takes the place of a node in the exchange. So about one vector crosses between packages each way, and not m / 2.
//!
//! 2 log N + 2 rounds, or 3 more with partial sums. A node sends under 2 n bytes, and n for each partial sum, of which
//! it has at most log m + 1. Scratch: n / m for each of those, and for a ghost.

use super::nodes_reduce_whole;
use super::partial::subtrees;
use crate::algorithms::allreduce::reduce_scatter_allgather;
use crate::algorithms::{Algorithm, Call, Group, vectors};
use crate::placement::{Placement, Tier};
use crate::schedule::{Builder, Count, Span, Tree};
use crate::shape::{Order, Rank, Shape};
use std::ops::Range;

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm {
    applies: |_, shape, placement| applies(shape, placement),
    ..Algorithm::new("hierarchical-split", allreduce)
        .scratch(scratch)
        .writes(Count::EachMate, Count::One)
        .hierarchical()
};

fn applies(shape: &Shape, placement: &Placement) -> Result<(), String> {
    let is_run = |mates: &Vec<Rank>| (mates[mates.len() - 1] - mates[0]) as usize == mates.len() - 1;
    if shape.order == Order::Any || placement.nodes().iter().all(is_run) {
        return Ok(());
    }
    Err("in the fixed order it needs nodes of consecutive ranks; allow any order (ALLHANDS_ORDER=any, for commutative \
         operators) or choose the algorithm \"hierarchical\""
        .into())
}

/// The ranks of a stretch, unless each node is one.
pub(crate) fn stretch(shape: &Shape, placement: &Placement) -> Option<u32> {
    nodes_reduce_whole(shape, placement).is_err().then(|| placement.hierarchy().node_sizes().1.next_power_of_two())
}

/// The ranks of a package, if all nodes have 2^j packages of 2^k consecutive ranks, and neither number is one.
pub(crate) fn package_size(placement: &Placement) -> Option<u32> {
    let (hierarchy, (fewest, most)) = (placement.hierarchy(), placement.hierarchy().node_sizes());
    let bounds = hierarchy.bounds(Tier::Package, 0..placement.size());
    let is_subtree =
        |package: &[u32]| package[1] - package[0] == bounds[1] && hierarchy.is_block(package[0]..package[1]);
    let is_even = fewest == most && most.is_power_of_two() && (2..most).contains(&bounds[1]);
    (is_even && bounds.windows(2).all(is_subtree)).then_some(bounds[1])
}

/// How many owners of a share take part in the exchange.
pub(crate) fn host_count(stretch: Option<u32>, placement: &Placement) -> u32 {
    stretch
        .or_else(|| package_size(placement))
        .map_or(placement.nodes().len() as u32, |ranks| placement.size().div_ceil(ranks))
}

fn scratch(shape: &Shape, placement: &Placement) -> u64 {
    let (stretch, (fewest, most)) = (stretch(shape, placement), placement.hierarchy().node_sizes());
    let partial_sums = stretch.map_or(0, |ranks| {
        let of_node = most.min(2 * ranks.ilog2());
        of_node + ranks.min(ranks.div_ceil(fewest) * of_node)
    });
    u64::from(1 + partial_sums) * u64::from(host_count(stretch, placement).next_power_of_two())
}

fn allreduce(builder: &mut Builder, call: &Call) {
    let (placement, stretch) = (call.placement, stretch(call.shape, call.placement));
    let package = package_size(placement);
    let (shares, blocks) =
        (package.unwrap_or(placement.hierarchy().node_sizes().0), host_count(stretch, placement).next_power_of_two());
    let (input, output) = vectors(builder, shares * blocks);
    let part = |vector: Span, share: u32| vector.slice(share * blocks..(share + 1) * blocks);
    let owners = |share| Owners { call, share, shares, package };
    let mates = match package {
        Some(ranks) => Group::range(call.rank / ranks * ranks..(call.rank / ranks + 1) * ranks, call.rank),
        None => Group::list(placement.node_mates(call.rank), placement.index_on_node(call.rank)),
    };
    let (own, others): (Vec<u32>, Vec<u32>) = (0..shares).partition(|&it| owners(it).beside(call.rank) == call.rank);

    // An owner needs a piece from everybody at once, and a lane may hold only one: all must serve owners in one order.
    others.iter().for_each(|&share| builder.send(part(input, share), [owners(share).beside(call.rank)]));
    for &share in &own {
        let (input, output) = (part(input, share), part(output, share));
        if let Some(ranks) = stretch {
            owners(share).reduce_by_stretches(builder, ranks, mates, input, output);
            continue;
        }
        builder.reduce(mates.sum(0..mates.size(), input), output);
        let (leaders, node) = (placement.hierarchy().leaders().iter().copied(), placement.seat(call.rank).node);
        match package {
            Some(ranks) => owners(share).exchange(
                builder,
                (0..placement.size()).step_by(ranks as usize),
                call.rank / ranks,
                output,
            ),
            None => owners(share).exchange(builder, leaders, node, output),
        }
    }
    builder.end_phase();
    builder.under_topic(0, |builder| {
        own.iter().for_each(|&share| builder.send(part(output, share), mates.peers()));
        others.iter().for_each(|&share| builder.receive(owners(share).beside(call.rank), part(output, share)));
    });
}

/// The owners of one share.
#[derive(Clone, Copy)]
struct Owners<'a> {
    call: &'a Call<'a>,
    share: u32,
    shares: u32,
    package: Option<u32>,
}

impl Owners<'_> {
    /// The one on `rank`'s node, or in its package.
    fn beside(self, rank: Rank) -> Rank {
        if let Some(ranks) = self.package {
            return rank - rank % ranks + self.share;
        }
        let mates = self.call.placement.node_mates(rank);
        mates[self.share as usize * mates.len() / self.shares as usize]
    }

    /// Reduces `data` between the owners beside some ranks, of which this is number `index`.
    fn exchange(self, builder: &mut Builder, ranks: impl Iterator<Item = Rank>, index: u32, data: Span) {
        let owners: Vec<Rank> = ranks.map(|rank| self.beside(rank)).collect();
        builder.end_round();
        reduce_scatter_allgather::allreduce(builder, Group::list(&owners, index), data, data);
    }

    /// The subtrees of the summation tree that `rank`'s node holds.
    fn partial_sums(self, rank: Rank) -> Vec<Range<Rank>> {
        subtrees(self.call, self.call.placement.hierarchy().domain(Tier::Node, rank))
    }

    fn reduce_by_stretches(self, builder: &mut Builder, stretch: u32, mates: Group, input: Span, output: Span) {
        let (placement, first) = (self.call.placement, mates.rank(0));
        let (start, end) = (first.next_multiple_of(stretch), first + mates.size());
        let mut sums = Vec::new();
        for ranks in self.partial_sums(first) {
            let sum = builder.scratch([input]);
            builder.reduce(mates.sum(ranks.start - first..ranks.end - first, input), sum);
            sums.push((ranks, sum));
        }
        builder.end_round();
        let earlier_host = self.beside(first - first % stretch);
        sums.extract_if(.., |(ranks, _)| ranks.start < start).for_each(|(_, sum)| builder.send(sum, [earlier_host]));
        if start >= end {
            builder.end_round();
            return builder.receive(earlier_host, output);
        }

        let hosted = start..placement.size().min(start + stretch);
        let later = &placement.nodes()[placement.seat(first).node as usize + 1..];
        let guests = || later.iter().take_while(|guest| guest[0] < hosted.end);
        for guest in guests() {
            for ranks in self.partial_sums(guest[0]).into_iter().filter(|ranks| ranks.start < hosted.end) {
                let sum = builder.scratch([input]);
                builder.receive(self.beside(guest[0]), sum);
                sums.push((ranks, sum));
            }
        }
        builder.end_round();
        builder.reduce(put_together(hosted.clone(), &sums), output);
        self.exchange(builder, (0..placement.size()).step_by(stretch as usize), start / stretch, output);
        builder.end_round();
        // A guest that reaches into the next stretch hosts that, and has the result already.
        let waiting = guests().filter(|guest| guest[guest.len() - 1] < hosted.end);
        waiting.for_each(|guest| builder.send(output, [self.beside(guest[0])]));
    }
}

/// The summation tree over `ranks`, from the sums of its subtrees.
fn put_together(ranks: Range<Rank>, sums: &[(Range<Rank>, Span)]) -> Tree {
    if let Some((_, sum)) = sums.iter().find(|sum| sum.0 == ranks) {
        return Tree::local(*sum);
    }
    let middle = ranks.start + (1 << (ranks.len() - 1).ilog2());
    put_together(ranks.start..middle, sums).join(put_together(middle..ranks.end, sums))
}
