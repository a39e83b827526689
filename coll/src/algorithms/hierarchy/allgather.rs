//! Each node gathers to its leader, the leaders run the k-nomial exchange on shares as unequal as their nodes, and the
//! whole goes down inside each node piece by piece. Each block enters each node once, but for the exchange's proxies.
//!
//! log_k N rounds on the network. A leader needs P b of scratch unless the ranks are placed in blocks. With
//! displacements every rank does, to unpack the whole.

use super::bcast::descend;
use super::branch::Branch;
use super::gather::{collect, pass_up};
use super::packing::Packed;
use super::{leaders, own_leader, tiers};
use crate::algorithms::allgather::{knomial, unpack};
use crate::algorithms::{Algorithm, Call, Takes};
use crate::placement::Tier;
use crate::schedule::{Builder, Count, Viewed};
use std::ops::Range;

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("hierarchical", allgather)
    .takes(Takes::Radix)
    .scratch(|_, placement| placement.size().into())
    .writes(Count::One, Count::One)
    .hierarchical();

pub(in crate::algorithms) const VECTOR: Algorithm = Algorithm::new("hierarchical", allgatherv)
    .takes(Takes::Radix)
    .linear()
    .scratch(|_, placement| 2 * u64::from(placement.size()))
    .writes(Count::One, Count::One)
    .hierarchical();

fn allgather(builder: &mut Builder, call: &Call) {
    let (branch, (_, output)) = (Branch::of_node(call, own_leader(call)), call.blocks(builder));
    if branch.parent.is_some() {
        pass_up(builder, call, &branch, output);
    } else {
        let all = Packed::view(builder, call, output, 0..call.team.size());
        exchange(builder, call, &branch, all);
        builder.end_round();
        all.unpack(builder, call, output);
    }
    builder.end_round();
    descend(builder, &branch, 0, output);
}

fn allgatherv(builder: &mut Builder, call: &Call) {
    let (branch, (_, output)) = (Branch::of_node(call, own_leader(call)), call.blocks(builder));
    let all = Packed::scratch(builder, call, output, 0..call.team.size());
    if branch.parent.is_some() {
        pass_up(builder, call, &branch, output)
    } else {
        exchange(builder, call, &branch, all)
    }
    builder.end_round();
    descend(builder, &branch, 0, all.span);
    builder.end_round();
    unpack(builder, call, all.span, Viewed::Positions(output.buffer));
}

/// A leader collects everybody's block in `all`.
fn exchange(builder: &mut Builder, call: &Call, branch: &Branch, all: Packed) {
    collect(builder, call, branch, all);
    builder.end_round();
    let bounds = tiers(call).bounds(Tier::Node, 0..call.team.size());
    let shares = |nodes: Range<u32>| all.of(bounds[nodes.start as usize]..bounds[nodes.end as usize]);
    let leaders = leaders(call).expect("the root of a node's tree is its leader");
    knomial::allgather(builder, leaders, call.parameter.radix(), all.of(branch.subtree.clone()), &shares);
}
