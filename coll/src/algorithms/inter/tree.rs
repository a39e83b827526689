//! Data crosses between the groups once, at their first ranks, and follows a tree within a group. The barrier is a tree
//! over both.
//!
//! A tree's depth in hops plus one, or two depths where there is no root. The gathers and the scatter need a group's
//! blocks of scratch. The reductions reorder, unless the tree is flat or k-nomial with k a power of two.

use super::{Side, groups, side};
use crate::algorithms::{Algorithm, Call, Takes, barrier, bcast, gather, reduce, scatter};
use crate::placement::Placement;
use crate::schedule::{Builder, Count, Span};
use crate::shape::{Rank, Shape};

const fn tree(build: fn(&mut Builder, &Call)) -> Algorithm {
    Algorithm::new("inter-tree", build).takes(Takes::Tree).inter().writes(Count::One, Count::One)
}

pub(in crate::algorithms) const BARRIER: Algorithm = tree(barrier::tree::ALGORITHM.build);

pub(in crate::algorithms) const BCAST: Algorithm = tree(|builder, call| match side(call) {
    Side::Root => builder.send(builder.output(0..1), [far_leader(call)]),
    Side::Facing => spread_from(builder, call, call.shape.root, builder.output(0..1)),
    Side::Bystander => {}
});

pub(in crate::algorithms) const REDUCE: Algorithm = tree(|builder, call| match side(call) {
    Side::Root => builder.receive(far_leader(call), builder.output(0..1)),
    Side::Facing => reduce_to(builder, call, call.shape.root),
    Side::Bystander => {}
})
.reorders();

pub(in crate::algorithms) const ALLREDUCE: Algorithm = tree(|builder, call| {
    reduce_to(builder, call, far_leader(call));
    swap_and_spread(builder, call, builder.output(0..1));
})
.reorders();

pub(in crate::algorithms) const GATHER: Algorithm = tree(|builder, call| match side(call) {
    Side::Root => builder.receive(far_leader(call), builder.output(groups(call).1)),
    Side::Facing => gather_to(builder, call, call.shape.root),
    Side::Bystander => {}
})
.scratch(larger_group);

pub(in crate::algorithms) const SCATTER: Algorithm = tree(|builder, call| match side(call) {
    Side::Root => builder.send(builder.input(groups(call).1), [far_leader(call)]),
    Side::Facing => scatter_from(builder, call, call.shape.root),
    Side::Bystander => {}
})
.scratch(larger_group);

pub(in crate::algorithms) const ALLGATHER: Algorithm = tree(|builder, call| {
    gather_to(builder, call, far_leader(call));
    swap_and_spread(builder, call, builder.output(groups(call).1));
})
.scratch(larger_group);

fn far_leader(call: &Call) -> Rank {
    groups(call).1.start
}

fn larger_group(_: &Shape, placement: &Placement) -> u64 {
    placement.groups(0).map_or(0, |(first, second)| first.len().max(second.len()) as u64)
}

fn spread_from(builder: &mut Builder, call: &Call, source: Rank, data: Span) {
    let (local, _) = groups(call);
    if local.index() == 0 {
        builder.receive(source, data);
    }
    bcast::tree::pipelined(builder, local, 0, call.parameter.topology(), data);
}

/// The leaders must receive in the round in which they send, or each would wait for the other.
fn swap_and_spread(builder: &mut Builder, call: &Call, data: Span) {
    let (local, _) = groups(call);
    if local.index() == 0 {
        builder.receive(far_leader(call), data);
    }
    builder.end_round();
    bcast::tree::pipelined(builder, local, 0, call.parameter.topology(), data);
}

fn reduce_to(builder: &mut Builder, call: &Call, destination: Rank) {
    let input = builder.input(0..1);
    if let Some(total) = reduce::tree::total(builder, groups(call).0, 0, call.parameter.topology(), input) {
        builder.reduce_and_send(total, input, destination);
    }
}

fn gather_to(builder: &mut Builder, call: &Call, destination: Rank) {
    let (local, _) = groups(call);
    let sizes = builder.input(local.rank(0)..local.rank(0) + local.size());
    let all = if local.index() == 0 { builder.scratch([sizes]) } else { sizes };
    gather::tree::gather(builder, local, 0, call.parameter.topology(), call.own_input(builder), &all);
    if local.index() == 0 {
        builder.end_round();
        builder.send(all, [destination]);
    }
}

fn scatter_from(builder: &mut Builder, call: &Call, source: Rank) {
    let (local, _) = groups(call);
    let sizes = builder.output(local.rank(0)..local.rank(0) + local.size());
    let all = if local.index() == 0 { builder.scratch([sizes]) } else { sizes };
    if local.index() == 0 {
        builder.receive(source, all);
        builder.end_round();
    }
    scatter::tree::scatter(builder, local, 0, call.parameter.topology(), &all, call.own_output(builder));
}
