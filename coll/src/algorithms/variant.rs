//! Naming an algorithm with its parameter.

use super::algorithm::{Algorithm, Takes};
use super::{Topology, registry};
use crate::placement::Placement;
use crate::shape::{Collective, Shape};
use std::fmt;

/// From this radix or arity up, a schedule counts as linear.
const WIDE: u32 = 1024;

/// What tunes an algorithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    /// Nothing does.
    None,
    /// How many ranks meet in a round; at least 2.
    Radix(u32),
    /// The tree that it follows.
    Tree(Topology),
}

impl Parameter {
    /// The radix, which is 2 unless given.
    pub fn radix(self) -> u32 {
        if let Self::Radix(radix) = self { radix } else { 2 }
    }

    /// The tree, which is binomial unless given.
    pub fn topology(self) -> Topology {
        if let Self::Tree(topology) = self { topology } else { Topology::BINOMIAL }
    }
}

/// A registered algorithm with its parameter, written `ring`, `knomial:3`, `tree-eager` or `tree-eager:2-ary`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Variant {
    collective: Collective,
    index: u8,
    parameter: Parameter,
}

/// Every algorithm for this kind of team, with a sample of its parameters. Not all [apply](Variant::applies) to every
/// call.
pub fn variants(collective: Collective, placement: &Placement) -> Vec<Variant> {
    use Topology::*;
    // A radix beyond the team's size only repeats a smaller one.
    let radices = || [2, 3, 4, 8, 16].into_iter().filter(|&radix| radix <= placement.size().max(2));
    let mut variants = Vec::new();
    for (index, algorithm) in (0..).zip(registry::algorithms(collective)) {
        let parameters: Vec<Parameter> = match algorithm.takes {
            _ if algorithm.is_inter != placement.is_inter() => continue,
            Takes::Nothing => vec![Parameter::None],
            Takes::Radix => radices().map(Parameter::Radix).collect(),
            Takes::Tree => radices().map(Knomial).chain([Kary(2), Kary(3), Chain, Flat]).map(Parameter::Tree).collect(),
        };
        variants.extend(parameters.into_iter().map(|parameter| Variant { collective, index, parameter }));
    }
    variants
}

impl Variant {
    /// Reads `NAME` or `NAME:PARAMETER`, in any letter case and with `_` or a space for `-`.
    pub fn parse(collective: Collective, text: &str) -> Result<Self, String> {
        let plain = |text: &str| text.to_lowercase().replace(|c: char| c.is_whitespace() || c == '-' || c == '_', "");
        let (name, given) = text.split_once(':').map_or((text, None), |(name, given)| (name, Some(given)));
        // What recursive doubling sends towards a root is the binomial tree.
        let is_alias = collective == Collective::Reduce && plain(name) == "recursivedoubling";
        let name = if is_alias { "tree" } else { name };
        let algorithms = registry::algorithms(collective);
        let Some((index, algorithm)) = (0..).zip(algorithms).find(|(_, known)| plain(known.name) == plain(name)) else {
            let names: Vec<_> = algorithms.iter().map(|algorithm| algorithm.name).collect();
            return Err(format!("{:?} is no {collective} algorithm; choose from {}", name.trim(), names.join(", ")));
        };
        // A minus sign is no separator.
        let given = given.map(|given| if given.trim_start().starts_with('-') { given.into() } else { plain(given) });
        let radix = |text: &str| text.parse().ok().filter(|&radix: &u32| radix >= 2);
        let parameter = match (algorithm.takes, given.as_deref()) {
            (Takes::Nothing, None) => Ok(Parameter::None),
            (Takes::Nothing, Some(_)) => Err("no parameter"),
            (Takes::Radix, given) => radix(given.unwrap_or("2")).map(Parameter::Radix).ok_or("a radix of 2 or more"),
            (Takes::Tree, given) => match given.unwrap_or("binomial") {
                "flat" => Some(Topology::Flat),
                "chain" => Some(Topology::Chain),
                "binomial" => Some(Topology::BINOMIAL),
                "binary" => Some(Topology::Kary(2)),
                tree => match tree.strip_suffix("ary") {
                    Some(arity) => radix(arity).map(Topology::Kary),
                    None => radix(tree.strip_suffix("nomial").unwrap_or(tree)).map(Topology::Knomial),
                },
            }
            .map(Parameter::Tree)
            .ok_or("a tree: flat, chain, K-ary or K-nomial (or just K), with K a number of 2 or more"),
        };
        parameter.map(|parameter| Self { collective, index, parameter }).map_err(|wanted| {
            format!("in {:?}, the {collective} algorithm {} takes {wanted}", text.trim(), algorithm.name)
        })
    }

    /// The collective that it performs.
    pub fn collective(self) -> Collective {
        self.collective
    }

    /// The algorithm's name, without the parameter.
    pub fn name(self) -> &'static str {
        self.algorithm().name
    }

    /// The parameter.
    pub fn parameter(self) -> Parameter {
        self.parameter
    }

    /// A number that differs between any two variants, and is the same in every process of one release.
    pub fn digest(self) -> u64 {
        let (kind, number) = match self.parameter {
            Parameter::None => (0, 0),
            Parameter::Radix(radix) | Parameter::Tree(Topology::Knomial(radix)) => (0, radix),
            Parameter::Tree(Topology::Kary(arity)) => (1, arity),
            Parameter::Tree(Topology::Chain) => (2, 0),
            Parameter::Tree(Topology::Flat) => (3, 0),
        };
        u64::from(self.index) | (self.collective as u64) << 8 | kind << 14 | u64::from(number) << 16
    }

    /// Whether some rank's schedule, or the path through all of them, grows in proportion to the team.
    pub fn is_linear(self) -> bool {
        use {Parameter::*, Topology::*};
        self.algorithm().is_linear
            || matches!(self.parameter, Radix(WIDE..) | Tree(Flat | Chain | Kary(WIDE..) | Knomial(WIDE..)))
    }

    /// How many ranks or nodes its radix or tree joins.
    pub fn members(self, placement: &Placement) -> u32 {
        if self.algorithm().is_hierarchical { placement.nodes().len() as u32 } else { placement.size() }
    }

    /// Whether it can serve this call, and if not, why.
    pub fn applies(self, shape: &Shape, placement: &Placement) -> Result<(), String> {
        let algorithm = self.algorithm();
        match (algorithm.is_inter, placement.is_inter()) {
            _ if shape.collective != self.collective => Err(format!("it performs {}", self.collective)),
            (true, false) => Err("it serves only inter-teams".into()),
            (false, true) => Err("it does not serve inter-teams".into()),
            _ => (algorithm.applies)(self.parameter, shape, placement),
        }
        .map_err(|reason| format!("{self} cannot serve this {}: {reason}", shape.collective))
    }

    /// Whether it serves inter-teams, and only them.
    pub fn is_inter(self) -> bool {
        self.algorithm().is_inter
    }

    /// Whether its only scratch is a table, so that any call of it can run in slices.
    pub fn is_relay(self) -> bool {
        self.algorithm().is_relay
    }

    /// The most blocks of scratch that any rank's schedule needs.
    pub fn scratch_bound(self, shape: &Shape, placement: &Placement) -> u64 {
        (self.algorithm().scratch)(shape, placement)
    }

    pub(super) fn algorithm(self) -> &'static Algorithm {
        &registry::algorithms(self.collective)[usize::from(self.index)]
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name();
        formatter.pad(&match self.parameter {
            Parameter::None | Parameter::Tree(Topology::BINOMIAL) => name.into(),
            Parameter::Radix(radix) | Parameter::Tree(Topology::Knomial(radix)) => format!("{name}:{radix}"),
            Parameter::Tree(Topology::Kary(arity)) => format!("{name}:{arity}-ary"),
            Parameter::Tree(Topology::Chain) => format!("{name}:chain"),
            Parameter::Tree(Topology::Flat) => format!("{name}:flat"),
        })
    }
}

impl fmt::Debug for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={self}", self.collective)
    }
}
