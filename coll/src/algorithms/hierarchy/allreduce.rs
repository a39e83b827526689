//! Two ways to reduce for everybody, each with one leader on a node for short vectors and several for long ones.
//!
//! *Up and down the tree*, in 1 round: results come down while later pieces still go up. It serves every placement.
//! Scratch: none in any order, otherwise at most n log P.
//!
//! *By exchange*: each node reduces to its leaders, which run recursive *doubling*, or recursive *halving* and an
//! allgather, and spread the result. That takes log N hops instead of 2 log N, or sends 2 n bytes from a node, but a
//! node must reduce to one vector. Scratch: n more, on a leader that plays a ghost.

use super::bcast::descend;
use super::branch::Branch;
use super::partial::{ascend, scratch_vectors};
use super::{RETURN_LAG, leader, leader_count, leaders, nodes_reduce_whole, own_leader};
use crate::algorithms::allreduce::{recursive_doubling, reduce_scatter_allgather};
use crate::algorithms::{Algorithm, Call, Group, Takes, vectors};
use crate::placement::{Placement, Tier};
use crate::schedule::{Builder, Count, Span};

pub(in crate::algorithms) const ONE_LEADER: Algorithm =
    Algorithm::new("hierarchical", |builder, call| tree(builder, call, 1))
        .takes(Takes::Tree)
        .scratch(scratch_vectors)
        .writes(Count::One, Count::One)
        .hierarchical();

pub(in crate::algorithms) const SEVERAL_LEADERS: Algorithm =
    Algorithm::new("hierarchical-leaders", |builder, call| tree(builder, call, leader_count(call.placement)))
        .takes(Takes::Tree)
        .scratch(|shape, placement| scratch_vectors(shape, placement) * u64::from(leader_count(placement)))
        .writes(Count::Few, Count::Few)
        .hierarchical();

pub(in crate::algorithms) const DOUBLING: Algorithm = Algorithm {
    applies: |_, shape, placement| nodes_reduce_whole(shape, placement),
    scratch: |shape, placement| 1 + scratch_vectors(shape, placement),
    ..Algorithm::new("hierarchical-doubling", doubling).writes(Count::One, Count::One).hierarchical()
};

pub(in crate::algorithms) const HALVING: Algorithm = Algorithm {
    applies: |_, shape, placement| nodes_reduce_whole(shape, placement),
    scratch: |shape, placement| {
        let (parts, blocks) = halving_split(placement);
        (1 + scratch_vectors(shape, placement)) * u64::from(parts * blocks)
    },
    ..Algorithm::new("hierarchical-halving", halving).writes(Count::Few, Count::Few).hierarchical()
};

fn tree(builder: &mut Builder, call: &Call, parts: u32) {
    let (input, output) = vectors(builder, parts);
    // The parts have their roots on different nodes, since a root's NIC has the most to do.
    let nodes = call.placement.hierarchy().leaders();
    let root = |part: u32| leader(call.placement, nodes[part as usize % nodes.len()], part);
    let trees: Vec<Branch> = (0..parts).map(|part| Branch::of_team(call, root(part))).collect();
    up(builder, call, &trees, input, output);
    builder.lag(RETURN_LAG);
    down(builder, &trees, output);
}

fn doubling(builder: &mut Builder, call: &Call) {
    let (input, output) = vectors(builder, 1);
    let trees = [Branch::of_node(call, own_leader(call))];
    up(builder, call, &trees, input, output);
    if let Some(leaders) = leaders(call).filter(|leaders| leaders.size() > 1) {
        builder.end_round();
        recursive_doubling::allreduce(builder, leaders, output, output);
    }
    builder.end_round();
    down(builder, &trees, output);
}

/// The number of parts, which the smallest node must have distinct leaders for, and of blocks in each.
fn halving_split(placement: &Placement) -> (u32, u32) {
    let nodes = placement.nodes().len() as u32;
    (leader_count(placement).min(placement.hierarchy().node_sizes().0), nodes.next_power_of_two())
}

fn halving(builder: &mut Builder, call: &Call) {
    let (hierarchy, (parts, blocks)) = (call.placement.hierarchy(), halving_split(call.placement));
    let (input, output) = vectors(builder, parts * blocks);
    let head = |start: u32, end: u32, part: u32| hierarchy.rank(start + part * (end - start) / parts);
    let node = hierarchy.domain(Tier::Node, call.rank);
    let trees: Vec<Branch> = (0..parts).map(|part| Branch::of_node(call, head(node.start, node.end, part))).collect();
    up(builder, call, &trees, input, output);
    builder.end_round();
    if let Some(part) = (0..parts).find(|&part| trees[part as usize].parent.is_none()) {
        let nodes = hierarchy.bounds(Tier::Node, 0..call.team.size());
        let heads: Vec<_> = nodes.windows(2).map(|node| head(node[0], node[1], part)).collect();
        let (heads, share) = (Group::list(&heads, call.placement.seat(call.rank).node), share(output, &trees, part));
        reduce_scatter_allgather::allreduce(builder, heads, share, share);
    }
    builder.end_round();
    down(builder, &trees, output);
}

fn share(vector: Span, trees: &[Branch], part: u32) -> Span {
    let blocks = vector.blocks / trees.len() as u32;
    vector.slice(part * blocks..(part + 1) * blocks)
}

/// Reduces an equal share of the vector up each tree.
fn up(builder: &mut Builder, call: &Call, trees: &[Branch], input: Span, output: Span) {
    for (part, branch) in (0..).zip(trees) {
        if let Some(total) = ascend(builder, call, branch, share(input, trees, part)) {
            builder.reduce(total, share(output, trees, part));
        }
    }
}

fn down(builder: &mut Builder, trees: &[Branch], output: Span) {
    (0..).zip(trees).for_each(|(part, branch)| descend(builder, branch, part, share(output, trees, part)));
}
