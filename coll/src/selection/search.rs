//! Finds the cheapest algorithm for a call without playing them all.
//!
//! Every algorithm is estimated from its outline. The best few are then played, as many as a fixed amount of work
//! allows. Work is counted and never timed, so all ranks stop at the same point.

use super::pricer::{CHUNKS, MAX_LANES, Price, Pricer, unsliced_scratch};
use super::{Choice, MAX_CHUNK};
use crate::algorithms::{Parameter, Topology, Variant, variants};
use crate::placement::Placement;

/// The work that may go into playing for one choice: see [`Pricer::estimate`].
const MAX_WORK: f64 = 6000.0;
/// An algorithm is played if its estimate is at most this many times the best.
const MARGIN: f64 = 1.6;

/// The choice for the pricer's call, if any algorithm serves it.
pub(super) fn choose(pricer: &Pricer) -> Option<Choice> {
    if pricer.placement.is_inter() {
        return for_inter_team(pricer);
    }
    let candidates = pricer.wish.variant.map_or_else(|| distinct_variants(pricer), |variant| vec![variant]);
    let mut estimates: Vec<_> = candidates.into_iter().map(|variant| pricer.estimate(variant)).enumerate().collect();
    estimates.sort_by_key(|(_, (estimate, _))| estimate.key());
    let (_, (best, _)) = *estimates.first()?;

    let is_close = |estimate: &Price| {
        (estimate.excess_peers, estimate.is_too_wide) == (best.excess_peers, best.is_too_wide)
            && estimate.nanoseconds <= best.nanoseconds * MARGIN
    };
    let mut work = 0.0;
    let affordable = estimates.iter().take_while(|(_, (estimate, more))| {
        work += more;
        is_close(estimate) && work <= MAX_WORK
    });
    // Of equal prices, the first in the registry wins.
    let played = affordable.map(|(number, (estimate, _))| (pricer.price_whole(estimate.choice.variant), number));
    Some(played.min_by_key(|(price, number)| (price.key(), *number)).map_or(best, |(price, _)| price).choice)
}

/// An inter-team's schedules depend on the root, which its bystanders do not know, so nothing is priced.
fn for_inter_team(pricer: &Pricer) -> Option<Choice> {
    let Pricer { shape, placement, wish, .. } = *pricer;
    let serves = |variant: &Variant| {
        variant.applies(shape, placement).is_ok() && unsliced_scratch(*variant, shape, placement, None) == 0
    };
    let is_wide = placement.size() as usize > MAX_LANES;
    let serving = variants(shape.collective, placement).into_iter().filter(serves);
    let variant = wish.variant.or(serving.min_by_key(|variant| variant.is_linear() == is_wide))?;
    let pull = pricer.may_pull() && wish.pull.unwrap_or(true);
    let avoids_ring = pull && wish.pull.is_some() || placement.nodes().len() > 1;
    let chunk = wish.chunk.unwrap_or(if avoids_ring { MAX_CHUNK } else { CHUNKS[0] });
    Some(Choice { variant, chunk, pull, is_pull_wished: wish.pull.is_some() })
}

/// The algorithms that the model admits, less those whose parameter makes no difference on this team.
fn distinct_variants(pricer: &Pricer) -> Vec<Variant> {
    let mut kept: Vec<Variant> = Vec::new();
    for variant in variants(pricer.shape.collective, pricer.placement) {
        let is_like = |earlier: &Variant| earlier.name() == variant.name() && is_flat(*earlier, pricer.placement);
        let repeats = is_flat(variant, pricer.placement) && kept.iter().any(is_like);
        if !repeats && pricer.admits(variant).is_ok() {
            kept.push(variant);
        }
    }
    kept
}

/// Whether a radix or a tree joins all its members at one go, as then do all wider ones.
fn is_flat(variant: Variant, placement: &Placement) -> bool {
    let members = variant.members(placement);
    match variant.parameter() {
        Parameter::None => false,
        Parameter::Radix(radix) | Parameter::Tree(Topology::Knomial(radix)) => radix >= members,
        Parameter::Tree(topology) => topology.depth(members) <= 1,
    }
}
