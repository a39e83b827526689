//! What the registry knows of an algorithm.

use super::{Group, Parameter, Topology};
use crate::placement::Placement;
use crate::schedule::{Builder, Count, Span, Writes};
use crate::shape::{Order, Rank, Shape};

/// One rank's call, as an algorithm sees it.
pub(super) struct Call<'a> {
    pub(super) shape: &'a Shape,
    pub(super) placement: &'a Placement,
    /// All ranks, so that an index is a team rank.
    pub(super) team: Group<'static>,
    pub(super) rank: Rank,
    pub(super) parameter: Parameter,
}

impl Call<'_> {
    pub(super) fn is_root(&self) -> bool {
        self.rank == self.shape.root
    }

    /// This rank's own block of the input.
    pub(super) fn own_input(&self, builder: &Builder) -> Span {
        builder.input(self.rank..self.rank + 1)
    }

    /// This rank's own block of the output.
    pub(super) fn own_output(&self, builder: &Builder) -> Span {
        builder.output(self.rank..self.rank + 1)
    }

    /// The input and the output, each as a block per rank.
    pub(super) fn blocks(&self, builder: &Builder) -> (Span, Span) {
        (builder.input(0..self.team.size()), builder.output(0..self.team.size()))
    }
}

/// Splits an elementwise collective's vector, and gives its input and output.
pub(super) fn vectors(builder: &mut Builder, parts: u32) -> (Span, Span) {
    builder.split(parts);
    (builder.input(0..parts), builder.output(0..parts))
}

/// The parameter that an algorithm takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Takes {
    Nothing,
    Radix,
    Tree,
}

/// An entry of the registry.
pub(super) struct Algorithm {
    pub(super) name: &'static str,
    pub(super) build: fn(&mut Builder, &Call),
    pub(super) takes: Takes,
    /// Why it cannot serve a call, if so.
    pub(super) applies: fn(Parameter, &Shape, &Placement) -> Result<(), String>,
    /// The most blocks of scratch that any rank needs.
    pub(super) scratch: fn(&Shape, &Placement) -> u64,
    pub(super) writes: Writes,
    /// Whether its parameter applies between nodes, and not between ranks.
    pub(super) is_hierarchical: bool,
    /// Whether some rank's schedule grows in proportion to the team.
    pub(super) is_linear: bool,
    /// Whether it serves inter-teams, and only them.
    pub(super) is_inter: bool,
    /// Whether its only scratch is a table, which stays within bounds for any counts.
    pub(super) is_relay: bool,
}

impl Algorithm {
    /// A logarithmic algorithm with no parameter, no scratch and no topic, which serves every call on an ordinary team.
    pub(super) const fn new(name: &'static str, build: fn(&mut Builder, &Call)) -> Self {
        Self {
            name,
            build,
            takes: Takes::Nothing,
            applies: |_, _, _| Ok(()),
            scratch: |_, _| 0,
            writes: Writes { readers: Count::Logarithm, topics: Count::Zero },
            is_hierarchical: false,
            is_linear: false,
            is_inter: false,
            is_relay: false,
        }
    }

    /// See [`Writes`].
    pub(super) const fn writes(self, readers: Count, topics: Count) -> Self {
        Self { writes: Writes { readers, topics }, ..self }
    }

    pub(super) const fn hierarchical(self) -> Self {
        Self { is_hierarchical: true, ..self }
    }

    pub(super) const fn takes(self, takes: Takes) -> Self {
        Self { takes, ..self }
    }

    pub(super) const fn scratch(self, scratch: fn(&Shape, &Placement) -> u64) -> Self {
        Self { scratch, ..self }
    }

    pub(super) const fn linear(self) -> Self {
        Self { is_linear: true, ..self }
    }

    pub(super) const fn inter(self) -> Self {
        Self { is_inter: true, ..self }
    }

    /// Marks a reduction that departs from the summation tree, unless it takes a tree that keeps to it.
    pub(super) const fn reorders(self) -> Self {
        Self {
            applies: |parameter, shape, _| match parameter {
                _ if shape.order == Order::Any => Ok(()),
                Parameter::Tree(topology) if Topology::keeps_order(topology) => Ok(()),
                _ => Err("it reorders the operands, and this reduction's order is fixed; allow any order \
                          (ALLHANDS_ORDER=any, for commutative operators) or choose another algorithm"
                    .into()),
            },
            ..self
        }
    }
}
