//! Prices every algorithm for a call, each with its best chunk.

use super::policy::Wish;
use super::sample::Sample;
use super::timeline::{Setting, Timeline};
use super::{Choice, Conditions, Fabric, MAX_CHUNK, MAX_SCRATCH, MIN_PULL, Machine, Trace, Transfer};
use crate::algorithms::{Variant, variants};
use crate::placement::Placement;
use crate::shape::{Collective, Shape};
use allhands_transport::link::{eager_limit, lane_bytes};

/// The chunks that are tried. Of those that cost the same, the first wins.
const CHUNKS: [usize; 4] = [16 << 10, 32 << 10, 64 << 10, MAX_CHUNK];
/// From how many ranks of other nodes a rank should receive. Each costs it a lane for as long as the team lives.
const MAX_LANES: usize = 24;
/// Linear schedules are built for at most this many ranks or nodes, whichever is more.
const LINEAR_RANKS: usize = 512;
const LINEAR_NODES: usize = 8;
/// Where sizes are unknown, the algorithm is chosen for short blocks and the chunk for long ones.
const UNKNOWN_BYTES: [usize; 2] = [1 << 10, 1 << 20];

/// The cost model.
#[derive(Clone, Debug)]
pub struct Model {
    /// The machine's figures.
    pub machine: Machine,
    /// A team of up to this many ranks is priced from all their schedules, and a larger one from a sample.
    pub whole_up_to: u32,
    conditions: Conditions,
}

/// An algorithm, and what the model makes of it.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The algorithm.
    pub variant: Variant,
    /// Its price, or why it is out of the question.
    pub price: Result<Price, String>,
}

/// What a call costs with one algorithm.
#[derive(Clone, Copy, Debug)]
pub struct Price {
    /// The algorithm with its best chunk.
    pub choice: Choice,
    /// The modelled time from when all ranks enter until the last one leaves.
    pub nanoseconds: f64,
    /// Whether the time is scaled up from the team's first nodes.
    pub is_scaled: bool,
    /// Whether some rank would hold too many lanes, which makes it a last resort.
    pub is_too_wide: bool,
}

impl Model {
    /// A model of this machine under these conditions.
    pub fn new(machine: Machine, conditions: &Conditions) -> Self {
        Self { machine, whole_up_to: 12, conditions: conditions.clone() }
    }

    /// Every algorithm for a call, the best first. `bytes` is as for [`super::Selector::choose`].
    pub fn candidates(&self, shape: &Shape, placement: &Placement, bytes: Option<usize>) -> Vec<Candidate> {
        self.rank(shape, placement, bytes, Wish::default())
    }

    /// The price of one algorithm.
    pub fn price(&self, variant: Variant, shape: &Shape, placement: &Placement, bytes: usize) -> Result<Price, String> {
        self.rank(shape, placement, Some(bytes), Wish { variant: Some(variant), ..Wish::default() }).remove(0).price
    }

    /// The time of a call that runs exactly so.
    pub fn nanoseconds(
        &self,
        choice: Choice,
        shape: &Shape,
        placement: &Placement,
        bytes: usize,
    ) -> Result<f64, String> {
        let wish = Wish { variant: Some(choice.variant), chunk: Some(choice.chunk), pull: Some(choice.pull) };
        self.rank(shape, placement, Some(bytes), wish).remove(0).price.map(|price| price.nanoseconds)
    }

    /// The course of a call, as if its scratch had no bound.
    pub fn trace(&self, choice: Choice, shape: &Shape, placement: &Placement, bytes: Option<usize>) -> Trace {
        let Choice { variant, chunk, pull, .. } = choice;
        let part = miniature(placement).filter(|part| variant.is_linear() && variant.applies(shape, part).is_ok());
        let sample = Sample::new(variant, shape, part.as_ref().unwrap_or(placement), self.whole_up_to);
        let block_bytes = block_bytes(shape.collective, &sample, bytes.unwrap_or(UNKNOWN_BYTES[0]));
        Trace::new(&sample, &self.play(&sample, block_bytes, Transfer { chunk, pull }))
    }

    pub(super) fn choose(
        &self,
        shape: &Shape,
        placement: &Placement,
        bytes: Option<usize>,
        wish: Wish,
    ) -> Result<Choice, String> {
        let collective = shape.collective;
        let none = || format!("no algorithm serves {collective} on this kind of team");
        // An inter-team's schedules depend on the root, which its bystanders do not know, so nothing is priced.
        if placement.is_inter() {
            let serves = |variant: &Variant| {
                variant.applies(shape, placement).is_ok() && unsliced_scratch(*variant, shape, placement, None) == 0
            };
            let is_wide = placement.size() as usize > MAX_LANES;
            let serving = variants(collective, placement).into_iter().filter(serves);
            let best = serving.min_by_key(|variant| variant.is_linear() == is_wide);
            let variant = wish.variant.or(best).ok_or_else(none)?;
            let pull = self.may_pull(collective, placement) && wish.pull.unwrap_or(true);
            let chunk = wish.chunk.unwrap_or(if pull || placement.nodes().len() > 1 { MAX_CHUNK } else { CHUNKS[0] });
            return Ok(Choice { variant, chunk, pull, is_pull_wished: wish.pull.is_some() });
        }
        let best = self.rank(shape, placement, bytes, wish).into_iter().next().ok_or_else(none)?;
        best.price.map(|price| price.choice).map_err(|reason| format!("{}: {reason}", none()))
    }

    fn rank(&self, shape: &Shape, placement: &Placement, bytes: Option<usize>, wish: Wish) -> Vec<Candidate> {
        let miniature = miniature(placement);
        // Trees and exchanges serve these at any size, so on a large team a linear algorithm is not worth a look.
        let can_be_logarithmic = shape.collective.is_elementwise() || shape.collective == Collective::Barrier;
        let price = |variant: Variant| {
            variant.applies(shape, placement)?;
            let part = miniature.as_ref().filter(|part| variant.is_linear() && variant.applies(shape, part).is_ok());
            if wish.variant.is_none() {
                if variant.is_linear() && miniature.is_some() && can_be_logarithmic {
                    return Err("linear in the number of ranks".to_owned());
                }
                if unsliced_scratch(variant, shape, placement, bytes) > MAX_SCRATCH {
                    return Err(format!("may need over {} MiB of scratch", MAX_SCRATCH >> 20));
                }
            }
            let mut price = self.best_transfer(variant, shape, part.unwrap_or(placement), bytes, wish);
            if let Some(part) = part {
                price.nanoseconds *= f64::from(placement.size()) / f64::from(part.size());
                price.is_scaled = true;
            }
            Ok(price)
        };
        let variants = wish.variant.map_or_else(|| variants(shape.collective, placement), |variant| vec![variant]);
        let mut candidates: Vec<_> =
            variants.into_iter().map(|variant| Candidate { variant, price: price(variant) }).collect();
        candidates.sort_by_key(|candidate| match &candidate.price {
            Ok(price) => (u8::from(price.is_too_wide), price.nanoseconds as u64),
            Err(_) => (u8::MAX, 0),
        });
        candidates
    }

    fn best_transfer(
        &self,
        variant: Variant,
        shape: &Shape,
        placement: &Placement,
        bytes: Option<usize>,
        wish: Wish,
    ) -> Price {
        let collective = shape.collective;
        let sample = Sample::new(variant, shape, placement, self.whole_up_to);
        let scratch_blocks = if collective.is_vector() { 0 } else { variant.scratch_bound(shape, placement) };
        let time = |block_bytes: f64, transfer: Transfer| {
            // What does not fit the scratch runs slice by slice.
            let mut slices = (scratch_blocks as f64 * block_bytes / MAX_SCRATCH as f64).ceil().max(1.0);
            if slices > 1.0 && !collective.is_elementwise() {
                slices = slices.max((block_bytes / transfer.chunk as f64).ceil());
            }
            slices * self.play(&sample, block_bytes / slices, transfer).nanoseconds()
        };

        let [short, long] =
            bytes.map_or(UNKNOWN_BYTES, |bytes| [bytes; 2]).map(|bytes| block_bytes(collective, &sample, bytes));
        let longest = long * f64::from(sample.tasks.iter().map(|task| task.op.extent.blocks).max().unwrap_or(0));
        let may_pull = self.may_pull(collective, placement);
        let mut transfers = Vec::new();
        // The kernel pipelines a piece that goes by TCP, and each further piece costs two system calls.
        let chunks = if self.is_tcp() && placement.nodes().len() > 1 { &[MAX_CHUNK] } else { &CHUNKS[..] };
        for chunk in wish.chunk.as_ref().map_or(chunks, std::slice::from_ref).iter().copied() {
            // A chunk that cuts no step differently from the one before it changes nothing.
            let differs = transfers.is_empty() || longest > transfers.last().map_or(0, |it: &Transfer| it.chunk) as f64;
            for pull in [false, true].into_iter().filter(|&pull| differs && (may_pull || !pull)) {
                let is_wanted = match wish.pull {
                    Some(wanted) => pull == (wanted && may_pull),
                    None if pull => longest.min(chunk as f64) >= MIN_PULL as f64,
                    // A piece that fills the ring makes its writer and its readers take turns.
                    None => chunk < MAX_CHUNK || wish.chunk.is_some() || placement.nodes().len() > 1,
                };
                transfers.extend(is_wanted.then_some(Transfer { chunk, pull }));
            }
        }
        let timed = transfers.into_iter().map(|transfer| (time(long, transfer), transfer));
        let (nanoseconds, transfer) =
            timed.min_by_key(|timed| timed.0 as u64).expect("the first chunk is always tried");
        Price {
            choice: Choice { variant, chunk: transfer.chunk, pull: transfer.pull, is_pull_wished: wish.pull.is_some() },
            nanoseconds: if bytes.is_some() { nanoseconds } else { time(short, transfer) },
            is_scaled: false,
            // Long blocks of an all-to-all can only go directly.
            is_too_wide: sample.lanes > MAX_LANES
                && !matches!(collective, Collective::Alltoall | Collective::Alltoallv),
        }
    }

    fn play<'a>(&'a self, sample: &'a Sample, block_bytes: f64, transfer: Transfer) -> Timeline<'a> {
        let crowded = self.conditions.crowded;
        let eager_bytes = eager_limit(lane_bytes(sample.team_size as usize, !self.is_tcp())) as f64;
        Timeline::play(sample, Setting { machine: &self.machine, crowded, eager_bytes, block_bytes, transfer })
    }

    fn is_tcp(&self) -> bool {
        Fabric::of_transport(self.conditions.network.as_deref().unwrap_or_default()).name == "tcp"
    }

    fn may_pull(&self, collective: Collective, placement: &Placement) -> bool {
        self.conditions.can_pull && !collective.reduces() && placement.nodes().len() < placement.size() as usize
    }
}

fn block_bytes(collective: Collective, sample: &Sample, bytes: usize) -> f64 {
    bytes as f64 / if collective.is_elementwise() { f64::from(sample.parts) } else { 1.0 }
}

/// The scratch of a call that cannot be run in slices, since its blocks differ in size. A single block counts as none:
/// a reduce-scatter in place cannot do with less.
pub(super) fn unsliced_scratch(variant: Variant, shape: &Shape, placement: &Placement, bytes: Option<usize>) -> u64 {
    let blocks = if shape.collective.is_vector() { variant.scratch_bound(shape, placement) } else { 0 };
    if blocks > 1 { blocks.saturating_mul(bytes.map_or(u64::MAX, |bytes| bytes as u64)) } else { 0 }
}

/// The first nodes of a team that is too large for its linear schedules to be built.
fn miniature(placement: &Placement) -> Option<Placement> {
    let mut ranks = Vec::new();
    for (taken, node) in placement.nodes().iter().enumerate() {
        if taken >= LINEAR_NODES && ranks.len() >= LINEAR_RANKS {
            ranks.sort_unstable();
            return Some(Placement::new(ranks.into_iter().map(|rank| placement.seat(rank))));
        }
        ranks.extend_from_slice(node);
    }
    None
}
