//! Which calls to try. Every rank draws the same ones from the seed.

use super::Effort;
use super::arithmetic::{Element, MOVED, REDUCED};
use allhands_coll::algorithms::{self, Variant};
use allhands_coll::shape::{Collective, Mode, Order, Shape};
use allhands_engine::team::Team;
use allhands_transport::link::eager_limit;
use allhands_transport::shm::ring::{HEADER_BYTES, MAX_INLINE};
use fastrand::Rng;
use std::fmt;

/// Longer buffers are always the program's own and have no gaps, since the library's may be locked memory.
const MAX_UNUSUAL_BYTES: usize = 320 << 10;

/// How a call is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Form {
    Blocking,
    NonBlocking,
    Persistent,
}

/// What kind of memory a call is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffers {
    /// The program's own.
    Own,
    /// The library's, which node mates read in place.
    Allocated,
    /// The program's own, most of them with gaps. A reduction takes none.
    WithGaps,
}

/// One call, as all ranks see it.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// The root is a team rank, on an inter-team too.
    pub shape: Shape,
    /// The algorithm, unless selection chooses.
    pub variant: Option<Variant>,
    /// How it is driven.
    pub form: Form,
    /// Whether the ranks that may work in place do.
    pub in_place: bool,
    /// Its memory.
    pub buffers: Buffers,
    /// What it moves or reduces.
    pub element: Element,
    /// The elements of the vector or of a block. Where blocks differ, of the largest.
    pub count: usize,
    /// Decides the data, the uneven counts, the displacements and the alignments.
    pub seed: u64,
}

impl Case {
    /// A blocking call with root 0 and the default algorithm, on bytes or, if it reduces, on ill-conditioned `f64`.
    pub fn new(collective: Collective, count: usize, seed: u64) -> Self {
        let element = if collective.reduces() { REDUCED[0] } else { MOVED[0] };
        Self {
            shape: Shape::new(collective),
            variant: None,
            form: Form::Blocking,
            in_place: false,
            buffers: Buffers::Own,
            element,
            count,
            seed,
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shape: Shape { root, collective, entry, exit, order }, variant, form, element, count, .. } = self;
        let algorithm = variant.map_or("the default".to_owned(), |variant| variant.to_string());
        let place = if self.in_place { ", in place" } else { "" };
        write!(formatter, "{collective} by {algorithm}, {count} x {}, {form:?}{place}, root {root}, ", element.name)?;
        write!(formatter, "entry {entry:?}, exit {exit:?}, order {order:?}, buffers {:?}", self.buffers)
    }
}

/// A size to try, before the element is known.
#[derive(Clone, Copy)]
enum Size {
    Elements(usize),
    /// The most elements that fit in this many bytes, and so many more.
    Bytes(usize, usize),
    /// The same for each rank's share of a vector.
    Shares(usize, usize),
    /// The most elements that the algorithm takes without slicing, and so many more.
    Unsliced(usize),
}

/// Zero, one, and both sides of each length at which the engine changes its ways.
fn sizes(team: &Team, collective: Collective, effort: Effort) -> Vec<Size> {
    let mut thresholds = team.runtime().with(|engine| {
        let config = engine.config();
        // The first is what shares the stamp's cache line. Selection's chunks are powers of two.
        let mut thresholds = vec![64 - HEADER_BYTES, MAX_INLINE, config.min_pull - 1, config.max_chunk];
        thresholds.extend((12..config.max_chunk.ilog2()).map(|power| 1 << power));
        if team.members().placement.nodes().len() > 1 {
            thresholds.extend([false, true].map(|persists| eager_limit(engine.lane_bytes(team.members(), persists))));
        }
        thresholds
    });
    thresholds.sort_unstable();
    thresholds.dedup();
    let mut sizes = vec![Size::Elements(0), Size::Elements(1)];
    if collective == Collective::Barrier {
        return sizes.repeat(2);
    }
    sizes.extend([Size::Unsliced(0), Size::Unsliced(1), Size::Bytes(3 * thresholds[thresholds.len() - 1], 5)]);
    for &bytes in thresholds.iter().filter(|&&bytes| bytes < effort.max_bytes) {
        sizes.extend([Size::Bytes(bytes, 0), Size::Bytes(bytes, 1)]);
        // Parts on both sides of a threshold at once.
        sizes.extend(collective.is_elementwise().then_some(Size::Shares(bytes, 1)));
    }
    sizes
}

/// The most elements that fit in the scratch of one pass.
fn unsliced(team: &Team, variant: Variant, shape: &Shape, element: Element) -> Option<usize> {
    let placement = &team.members().placement;
    let blocks = variant.scratch_bound(shape, placement) as usize;
    let is_split = shape.collective.is_elementwise();
    let parts = if is_split { algorithms::schedule(variant, shape, placement, 0, false).parts as usize } else { 1 };
    Some(team.runtime().with(|engine| engine.config().scratch_bytes).checked_div(blocks)? / element.bytes * parts)
}

/// The cases of one collective: the default choice and every algorithm, each on sizes, roots and forms in rotation.
pub fn cases(team: &Team, collective: Collective, seed: u64, effort: Effort) -> Vec<Case> {
    let placement = &team.members().placement;
    let variants = algorithms::variants(collective, placement);
    if variants.is_empty() {
        return Vec::new();
    }
    let mut random = Rng::with_seed(seed ^ (collective as u64) << 56);
    let mut sizes = sizes(team, collective, effort);
    random.shuffle(&mut sizes);
    let keeps_order = team.runtime().with(|engine| engine.config().order == Order::Fixed);
    // Allocating is slow, and only a long message is read in place.
    let lent_from = team.runtime().with(|engine| engine.config().min_pull);
    let elements = if collective.reduces() { REDUCED } else { MOVED };
    let blocks = if collective.is_elementwise() { 1 } else { placement.size() as usize };
    let (mut cases, mut turn) = (Vec::new(), random.usize(..1 << 16));
    for variant in [None].into_iter().chain(variants.into_iter().map(Some)) {
        let shape_for = |element: &Element| {
            let order = if element.reorders { Order::Any } else { Order::Fixed };
            Shape { order, ..Shape::new(collective) }
        };
        let mut elements: Vec<Element> = (elements.iter().copied())
            .filter(|element| keeps_order || element.reorders || element.builtin.is_none())
            .filter(|element| variant.is_none_or(|it| it.applies(&shape_for(element), placement).is_ok()))
            .collect();
        // Every algorithm that promises the summation tree is held to it, however few its cases.
        random.shuffle(elements.get_mut(1..).unwrap_or_default());
        let first_form = random.usize(..3);
        for &element in elements.iter().cycle().take(sizes.len().min(effort.sizes_per_algorithm)) {
            turn += 1;
            let mut mode = || [Mode::Mine, Mode::Mine, Mode::Mine, Mode::None, Mode::All][random.usize(..5)];
            let root = if collective.is_rooted() { turn as u32 % placement.size() } else { 0 };
            let shape = Shape { root, entry: mode(), exit: mode(), ..shape_for(&element) };
            let most = (effort.max_bytes / blocks / element.bytes).max(1);
            let count = match sizes[turn % sizes.len()] {
                Size::Elements(count) => Some(count),
                Size::Bytes(bytes, more) => Some(bytes / element.bytes + more),
                Size::Shares(bytes, more) => Some(bytes / element.bytes * placement.size() as usize + more),
                Size::Unsliced(more) => variant.and_then(|it| unsliced(team, it, &shape, element)).map(|it| it + more),
            };
            // A size beyond the effort gives way to a small one that is at no threshold.
            let count = count.filter(|&count| count <= most).unwrap_or_else(|| random.usize(1..=most.min(999)));
            let seed = random.u64(..);
            let is_modest = count * element.bytes * blocks <= MAX_UNUSUAL_BYTES;
            let buffers = match seed % 8 {
                0 if is_modest && count * element.bytes >= lent_from => Buffers::Allocated,
                1 | 2 if is_modest && !collective.reduces() => Buffers::WithGaps,
                _ => Buffers::Own,
            };
            cases.push(Case {
                shape,
                variant,
                form: [Form::Blocking, Form::NonBlocking, Form::Persistent][(first_form + cases.len()) % 3],
                in_place: !placement.is_inter() && (turn + turn / sizes.len()).is_multiple_of(2),
                element,
                buffers,
                count,
                seed,
            });
        }
    }
    cases
}
