//! Walks an algorithm over rank counts, placements, roots, modes and orders.
//!
//! Up to [`EXHAUSTIVE_RANKS`] every combination is tried. Beyond, each parameter gets a seeded sample at every rank
//! count, so a sweep is the same each time.

use super::{Fault, check_variant};
use crate::algorithms::{Variant, variants};
use crate::placement::{Axis, Neighbours, Placement, Seat};
use crate::shape::{Collective, Mode, Order, Shape};
use fastrand::Rng;
use std::fmt;

/// Up to this many ranks, every root, mode and order meets every placement.
pub const EXHAUSTIVE_RANKS: u32 = 5;

/// Beyond that, a variant gets about this many cases divided by the rank count, since they grow dearer.
const SAMPLED_RANKS: u32 = 160;

/// However large the team, a variant gets at least this many cases.
const FEWEST_SAMPLES: u32 = 3;

/// A case that the checker rejected.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The algorithm and its parameter.
    pub variant: Variant,
    /// The call.
    pub shape: Shape,
    /// Where the ranks sat.
    pub placement: Placement,
    /// What is wrong.
    pub fault: Fault,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { variant, shape: Shape { root, entry, exit, order, .. }, placement, fault } = self;
        write!(formatter, "{variant:?} on {} ranks (root {root}, ", placement.size())?;
        write!(formatter, "entry {entry:?}, exit {exit:?}, order {order:?}; ")?;
        if let Some((first, _)) = placement.groups(0) {
            write!(formatter, "{} in the first group; ", first.len())?;
        }
        for (rank, it) in (0..placement.size()).filter_map(|rank| Some((rank, placement.neighbours(rank)?))) {
            write!(formatter, "rank {rank} from {:?} to {:?}; ", it.sources, it.destinations)?;
        }
        write!(formatter, "seats as node.package.cache:")?;
        for Seat { node, package, cache } in (0..placement.size()).map(|rank| placement.seat(rank)) {
            write!(formatter, " {node}.{package}.{cache}")?;
        }
        write!(formatter, "): {fault}")
    }
}

/// The name of every registered algorithm, for either kind of team.
pub fn algorithms() -> Vec<(Collective, &'static str)> {
    let pair = Placement::of_nodes([0, 1]);
    let kinds = [pair.clone(), pair.with_first_group(1)];
    let all = Collective::NUMBERED
        .into_iter()
        .flat_map(|collective| kinds.iter().map(move |kind| variants(collective, kind)));
    let mut names: Vec<_> = all.flatten().map(|variant| (variant.collective(), variant.name())).collect();
    names.dedup();
    names
}

/// Uneven nodes with uneven packages and caches, their ranks in blocks, partly mixed or shuffled.
pub fn random_placement(ranks: u32, random: &mut Rng) -> Placement {
    let nodes = random.u32(1..=ranks.div_ceil(2));
    let (packages, caches) = (random.u32(1..=3), random.u32(1..=2));
    let mut seats: Vec<_> =
        (0..ranks).map(|_| (random.u32(..nodes), random.u32(..packages), random.u32(..caches))).collect();
    if random.u8(..3) > 0 {
        seats.sort_unstable();
        for _ in 0..random.u8(..3) {
            seats.swap(random.usize(..ranks as usize), random.usize(..ranks as usize));
        }
    }
    Placement::new(seats.into_iter().map(|(node, package, cache)| Seat {
        node,
        package,
        cache: package * caches + cache,
    }))
}

/// The axes of a grid of `ranks`. Some have one rank or two, where the two neighbours are the same.
pub fn random_grid(mut ranks: u32, random: &mut Rng) -> Vec<Axis> {
    let mut sizes = Vec::new();
    for _ in 0..random.u8(..3) {
        let divisors: Vec<u32> = (1..=ranks).filter(|&size| ranks.is_multiple_of(size)).collect();
        sizes.extend(random.choice(divisors).inspect(|size| ranks /= size));
    }
    sizes.into_iter().chain([ranks]).map(|size| Axis { size, is_periodic: random.u8(..3) > 0 }).collect()
}

/// Every rank's neighbours on a graph with repeated edges, edges from a rank to itself, and perhaps ranks with none.
pub fn random_graph(ranks: u32, random: &mut Rng) -> Vec<Neighbours> {
    let mut lists = vec![[Vec::new(), Vec::new()]; ranks as usize];
    for _ in 0..random.u32(1..=3 * ranks) {
        let (from, to) = (random.u32(..ranks), random.u32(..ranks));
        for _ in 0..[1, 1, 2, 3][random.usize(..4)] {
            lists[from as usize][1].push(Some(to));
            lists[to as usize][0].push(Some(from));
        }
    }
    lists.iter_mut().flatten().for_each(|list| random.shuffle(list));
    lists.into_iter().map(|[sources, destinations]| Neighbours::on_graph(sources.into(), destinations.into())).collect()
}

/// Each placement as two grids and two graphs.
fn with_neighbours(placements: &[Placement], ranks: u32, random: &mut Rng) -> Vec<Placement> {
    let mut all = Vec::new();
    for placement in placements.iter().chain(placements) {
        let axes = random_grid(ranks, random);
        let grid = (0..ranks).map(|rank| Neighbours::on_grid(&axes, rank)).collect();
        all.extend(
            [grid, random_graph(ranks, random)].map(|neighbours| placement.clone().with_neighbours(0, neighbours)),
        );
    }
    all
}

fn placements(collective: Collective, ranks: u32, random: &mut Rng) -> Vec<Placement> {
    let of_nodes = |node: &dyn Fn(u32) -> u32| Placement::of_nodes((0..ranks).map(node));
    let (per_node, nodes) = (random.u32(2..=(ranks / 2).max(2)), random.u32(2..=(ranks / 3).max(2)));
    let two_sockets = |rank| Seat { node: rank / 8, package: rank / 4 % 2, cache: rank / 2 % 4 };
    let mut placements = vec![
        of_nodes(&|_| 0),
        of_nodes(&|rank| rank),
        of_nodes(&|rank| rank / per_node),
        of_nodes(&|rank| rank % nodes),
        Placement::new((0..ranks).map(two_sockets)),
        random_placement(ranks, random),
    ];
    if collective.is_neighbourhood() {
        return with_neighbours(&placements, ranks, random);
    }
    let splits: Vec<u32> = if ranks <= EXHAUSTIVE_RANKS { (1..ranks).collect() } else { vec![1, random.u32(2..ranks)] };
    for (kind, split) in (0..placements.len()).flat_map(|kind| splits.iter().map(move |&split| (kind, split))) {
        placements.push(placements[kind].clone().with_first_group(split));
    }
    placements
}

/// Every call of a collective on a team. [`Mode::None`] asks nothing of a schedule beyond [`Mode::Mine`], so it is
/// tried on both sides at once.
pub fn shapes(collective: Collective, ranks: u32) -> Vec<Shape> {
    use Mode::{All, Mine, None};
    let orders = if collective.reduces() { &[Order::Fixed, Order::Any][..] } else { &[Order::Fixed] };
    let mut shapes = Vec::new();
    for root in 0..if collective.is_rooted() { ranks } else { 1 } {
        for (entry, exit) in [(Mine, Mine), (All, Mine), (Mine, All), (All, All), (None, None)] {
            shapes.extend(orders.iter().map(|&order| Shape { root, collective, entry, exit, order }));
        }
    }
    shapes
}

/// Checks one of the [`algorithms`] at one rank count, and returns the number of cases.
pub fn check_algorithm(collective: Collective, name: &str, ranks: u32) -> Result<u64, Box<Failure>> {
    let mut random = Rng::with_seed(u64::from(ranks) << 8 | collective as u64);
    let (mut placements, mut shapes) = (placements(collective, ranks, &mut random), shapes(collective, ranks));
    let named =
        |placement: &Placement| variants(collective, placement).into_iter().filter(|known| known.name() == name);
    placements.retain(|placement| named(placement).next().is_some());
    let mut cases = 0;
    for variant in placements.first().into_iter().flat_map(named).collect::<Vec<_>>() {
        random.shuffle(&mut placements);
        random.shuffle(&mut shapes);
        // Every pair comes once, in an order whose every stretch varies both the placement and the shape.
        let pairs = (0..shapes.len()).flat_map(|turn| (0..placements.len()).map(move |index| (turn + index, index)));
        let pairs = pairs.map(|(shape, placement)| (shapes[shape % shapes.len()], &placements[placement]));
        let limit = if ranks <= EXHAUSTIVE_RANKS { u32::MAX } else { FEWEST_SAMPLES.max(SAMPLED_RANKS / ranks) };
        let served = pairs.filter(|(shape, placement)| variant.applies(shape, placement).is_ok());
        for (shape, placement) in served.take(limit as usize) {
            check_variant(variant, &shape, placement)
                .map_err(|fault| Box::new(Failure { variant, shape, placement: placement.clone(), fault }))?;
            cases += 1;
        }
    }
    Ok(cases)
}
