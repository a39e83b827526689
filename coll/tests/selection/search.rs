//! Outlines against played programs, and the search against playing everything.

use super::{blocks, conditions};
use allhands_coll::placement::{Placement, Seat};
use allhands_coll::selection::{Conditions, Model, Policy};
use allhands_coll::shape::{Collective, Order, Shape};

fn two_sockets(nodes: u32, each: u32) -> Placement {
    let seat = |rank| Seat { node: rank / each, package: rank % each * 2 / each, cache: rank % each / 8 };
    Placement::new((0..nodes * each).map(seat))
}

fn playing_whole(conditions: &Conditions) -> Model {
    let mut model = Policy::default().model(conditions);
    model.whole_up_to = u32::MAX;
    model
}

fn calls() -> impl Iterator<Item = (Shape, usize)> {
    let shapes = Collective::ALL.into_iter().filter(|collective| !collective.has_private_counts()).map(Shape::new);
    let shapes = shapes.flat_map(|shape| [shape, Shape { order: Order::Any, ..shape }]);
    let shapes = shapes.filter(|shape| shape.collective.reduces() || shape.order == Order::Fixed);
    shapes.flat_map(|shape| [32, 8 << 10, 1 << 20].map(|bytes| (shape, bytes)))
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

#[test]
fn outlines_are_near_played_times_and_lead_to_nearly_the_best_choice() {
    let (model, mut errors, mut losses) = (playing_whole(&conditions()), Vec::new(), Vec::new());
    for placement in [two_sockets(1, 32), blocks(37, 1), blocks(5, 12), two_sockets(4, 16)] {
        for (shape, bytes) in calls() {
            let case = format!("{} of {bytes} on {} in {:?} order", shape.collective, placement.size(), shape.order);
            let candidates = model.candidates(&shape, &placement, Some(bytes));
            let prices: Vec<_> = candidates.into_iter().filter_map(|candidate| candidate.price.ok()).collect();
            for price in &prices {
                let variant = price.choice.variant;
                let ratio = model.estimate(variant, &shape, &placement, bytes).nanoseconds / price.nanoseconds;
                assert!((0.2..5.0).contains(&ratio), "the outline of {variant} is off by {ratio} in {case}");
                errors.push(ratio.max(1.0 / ratio));
            }
            let chosen = model.choose(&shape, &placement, Some(bytes)).unwrap().variant;
            let paid = prices.iter().find(|price| price.choice.variant == chosen).unwrap();
            let loss = paid.nanoseconds / prices[0].nanoseconds;
            assert!(loss < 2.0, "{chosen} loses {loss} to {} in {case}", prices[0].choice.variant);
            losses.push(loss);
        }
    }
    let (error, loss) = (geometric_mean(&errors), geometric_mean(&losses));
    let worst = losses.iter().copied().fold(1.0, f64::max);
    println!("outlines are off by {error:.3}; {} choices lose {loss:.3}, at worst {worst:.2}", losses.len());
    assert!(error < 1.3 && loss < 1.04);
}

#[test]
fn a_small_team_gets_what_playing_everything_finds() {
    for (ranks, crowded) in [(2, false), (3, false), (4, false), (8, false), (8, true)] {
        let (model, placement) = (playing_whole(&Conditions { crowded, ..conditions() }), blocks(1, ranks));
        for (shape, bytes) in calls() {
            let best = model.candidates(&shape, &placement, Some(bytes)).remove(0).price.unwrap();
            let chosen = model.choose(&shape, &placement, Some(bytes)).unwrap().variant;
            let loss = model.price(chosen, &shape, &placement, bytes).unwrap().nanoseconds / best.nanoseconds;
            assert!(loss < 1.1, "{chosen:?} loses {loss} to {} at {bytes} on {ranks}", best.choice.variant);
        }
    }
}

#[test]
fn a_chunk_suits_the_ring_unless_pulling_is_wished() {
    let model = Policy::default().model(&conditions());
    for placement in [blocks(1, 2), blocks(1, 128), blocks(1, 4).with_first_group(2)] {
        let choice = model.choose(&Shape::new(Collective::Alltoall), &placement, Some(4 << 20)).unwrap();
        assert!(choice.pull && choice.chunk <= 64 << 10, "{choice:?}");
    }
}
