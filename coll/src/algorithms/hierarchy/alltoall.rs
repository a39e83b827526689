//! Everything that one node has for another crosses the network as one message. A node's ranks share the work: each is
//! the *agent* for every m-th other node, collects its mates' blocks for that node, swaps them with the agent there,
//! and deals out what it got. Meanwhile, blocks that stay in the node go straight to their owners.
//!
//! N (N − 1) messages on the network instead of P (P − m), in up to 6 rounds on a rank. On even nodes a rank needs
//! about 2 P b of scratch, and P b more unless the ranks are placed in blocks.

use super::packing::{Packed, own_position};
use super::tiers;
use crate::algorithms::alltoall::partners;
use crate::algorithms::{Algorithm, Call, Group};
use crate::placement::{Placement, Tier};
use crate::schedule::{Builder, Count, Span};
use crate::shape::{Rank, Shape};
use std::ops::Range;

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("hierarchical", alltoall)
    .linear()
    .scratch(scratch_bound)
    .writes(Count::EachMate, Count::Zero)
    .hierarchical();

fn scratch_bound(_: &Shape, placement: &Placement) -> u64 {
    // A rank of a node of m serves up to N / m + 1 nodes, each with two tables of m rows.
    let (nodes, largest) = (placement.nodes().len() as u64, u64::from(placement.hierarchy().node_sizes().1));
    if nodes == 1 { 0 } else { 2 * u64::from(placement.size()) + 2 * (nodes + largest) * largest }
}

/// Another node, as this rank sees it.
struct Remote {
    positions: Range<u32>,
    /// The ranks, here and there, that speak for the two nodes.
    near_agent: Rank,
    far_agent: Rank,
}

/// What an agent holds for one remote node: a row of that node's blocks for each mate, and its transpose.
struct Tables {
    by_mate: Span,
    by_remote: Span,
}

fn alltoall(builder: &mut Builder, call: &Call) {
    let (hierarchy, (input, output)) = (tiers(call), call.blocks(builder));
    let (home, home_number) = (hierarchy.domain(Tier::Node, call.rank), call.placement.seat(call.rank).node);
    let mates: Vec<Rank> = home.clone().map(|position| hierarchy.rank(position)).collect();
    let group = Group::list(&mates, own_position(call).start - home.start);
    let nodes = (0..).zip(hierarchy.bounds(Tier::Node, 0..call.team.size()).windows(2));
    let remotes: Vec<Remote> = (nodes.filter(|&(number, _)| number != home_number))
        .map(|(number, node)| Remote {
            positions: node[0]..node[1],
            near_agent: group.rank(number),
            far_agent: hierarchy.rank(node[0] + home_number % (node[1] - node[0])),
        })
        .collect();
    let row = |table: Span, mate: u32| {
        table.slice(mate * table.blocks / group.size()..(mate + 1) * table.blocks / group.size())
    };

    let parcels: Vec<_> =
        remotes.iter().map(|remote| Packed::view(builder, call, input, remote.positions.clone())).collect();
    parcels.iter().for_each(|parcel| parcel.pack(builder, call, input));
    builder.end_round();

    let mut served = Vec::new();
    for (remote, parcel) in remotes.iter().zip(parcels) {
        if remote.near_agent != call.rank {
            builder.send(parcel.span, [remote.near_agent]);
            continue;
        }
        let mut table = || builder.scratch(std::iter::repeat_n(input.slice(0..parcel.span.blocks), mates.len()));
        let tables = Tables { by_mate: table(), by_remote: table() };
        builder.copy(parcel.span, row(tables.by_mate, group.index()));
        group.others().for_each(|mate| builder.receive(group.rank(mate), row(tables.by_mate, mate)));
        served.push((remote, tables));
    }
    builder.end_round();

    served.iter().for_each(|(remote, tables)| builder.send(tables.by_mate, [remote.far_agent]));
    swap_with_mates(builder, call, group);
    served.iter().for_each(|(remote, tables)| builder.receive(remote.far_agent, tables.by_remote));
    builder.end_round();

    for (_, Tables { by_mate, by_remote }) in &served {
        for (block, width) in (0..by_remote.blocks).map(|block| (block, by_remote.blocks / group.size())) {
            builder.copy(by_remote.block(block), by_mate.block(block % group.size() * width + block / group.size()));
        }
    }
    builder.end_round();

    let (mut served, mut arrivals) = (served.iter(), Vec::new());
    for remote in &remotes {
        let arrival = Packed::view(builder, call, output, remote.positions.clone());
        if remote.near_agent == call.rank {
            let (_, tables) = served.next().expect("an agent has tables for each of its nodes");
            group.others().for_each(|mate| builder.send(row(tables.by_mate, mate), [group.rank(mate)]));
            builder.copy(row(tables.by_mate, group.index()), arrival.span);
        } else {
            builder.receive(remote.near_agent, arrival.span);
        }
        arrivals.push(arrival);
    }
    builder.end_round();
    arrivals.into_iter().for_each(|arrival| arrival.unpack(builder, call, output));
}

/// Swaps blocks with each mate, in the order that working in place needs.
fn swap_with_mates(builder: &mut Builder, call: &Call, mates: Group) {
    let (input, output) = call.blocks(builder);
    builder.copy(input.block(call.rank), output.block(call.rank));
    for partner in partners(mates).map(|mate| mates.rank(mate)) {
        builder.send(input.block(partner), [partner]);
        builder.receive(partner, output.block(partner));
    }
}
