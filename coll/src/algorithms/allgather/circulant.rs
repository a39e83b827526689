//! Dissemination on a circulant graph: the blocks held count up through P halved again and again, rounding up. Its
//! edges are those of Träff's reduce-scatter, reversed.
//!
//! log P rounds at any P. A rank sends (P − 1) b bytes. No scratch, but an allgatherv packs the blocks in P b.

use super::{bruck, packed};
use crate::algorithms::{Algorithm, Group, Shares};
use crate::schedule::{Builder, Span};

pub(in crate::algorithms) const ALGORITHM: Algorithm = Algorithm::new("circulant", |builder, call| {
    allgather(builder, call.team, call.own_input(builder), &call.blocks(builder).1);
});

pub(in crate::algorithms) const VECTOR: Algorithm =
    Algorithm::new("circulant", |builder, call| packed(builder, call, allgather))
        .linear()
        .scratch(|_, placement| placement.size().into());

/// Collects the members' `own` in everybody's `shares`.
pub fn allgather(builder: &mut Builder, group: Group, own: Span, shares: &impl Shares) {
    let rounds = group.size().next_power_of_two().ilog2();
    let counts = (0..rounds).rev().map(|halvings| group.size().div_ceil(1 << halvings));
    bruck::disseminate(builder, group, own, shares, counts);
}
