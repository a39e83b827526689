//! Every message goes straight from its source to its destination in the other group.
//!
//! 1 round. A root, or without one every rank, has a message for or from each rank of the other group. No scratch.

use super::{Side, groups, side};
use crate::algorithms::{Algorithm, Call, barrier, vectors};
use crate::schedule::{Builder, Count, Tree};

const fn flat(build: fn(&mut Builder, &Call)) -> Algorithm {
    Algorithm::new("inter-flat", build).linear().inter().writes(Count::Zero, Count::One)
}

pub(in crate::algorithms) const BARRIER: Algorithm = flat(|builder, call| barrier::flat::barrier(builder, call.team));

pub(in crate::algorithms) const BCAST: Algorithm = flat(|builder, call| {
    builder.under_topic(0, |builder| match side(call) {
        Side::Root => builder.send(builder.output(0..1), groups(call).1),
        Side::Facing => builder.receive(call.shape.root, builder.output(0..1)),
        Side::Bystander => {}
    });
});

pub(in crate::algorithms) const REDUCE: Algorithm = flat(|builder, call| match side(call) {
    Side::Root => builder.reduce(Tree::fixed(groups(call).1.map(Tree::peer)), builder.output(0..1)),
    Side::Facing => builder.send(builder.input(0..1), [call.shape.root]),
    Side::Bystander => {}
});

pub(in crate::algorithms) const ALLREDUCE: Algorithm = flat(|builder, call| {
    let ((input, output), (_, remote)) = (vectors(builder, 1), groups(call));
    builder.under_topic(0, |builder| {
        builder.send(input, remote.clone());
        builder.reduce(Tree::fixed(remote.map(Tree::peer)), output);
    });
});

pub(in crate::algorithms) const GATHER: Algorithm = flat(|builder, call| match side(call) {
    Side::Root => receive_blocks(builder, call),
    Side::Facing => builder.send(call.own_input(builder), [call.shape.root]),
    Side::Bystander => {}
});

pub(in crate::algorithms) const SCATTER: Algorithm = flat(|builder, call| match side(call) {
    Side::Root => send_blocks(builder, call),
    Side::Facing => builder.receive(call.shape.root, call.own_output(builder)),
    Side::Bystander => {}
})
.writes(Count::EachMate, Count::Zero);

pub(in crate::algorithms) const ALLGATHER: Algorithm = flat(|builder, call| {
    builder.under_topic(0, |builder| {
        builder.send(call.own_input(builder), groups(call).1);
        receive_blocks(builder, call);
    });
});

pub(in crate::algorithms) const ALLTOALL: Algorithm = flat(|builder, call| {
    send_blocks(builder, call);
    receive_blocks(builder, call);
})
.writes(Count::EachMate, Count::Zero);

fn send_blocks(builder: &mut Builder, call: &Call) {
    groups(call).1.for_each(|peer| builder.send(builder.input(peer..peer + 1), [peer]));
}

fn receive_blocks(builder: &mut Builder, call: &Call) {
    groups(call).1.for_each(|peer| builder.receive(peer, builder.output(peer..peer + 1)));
}
