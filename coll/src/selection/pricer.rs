//! Prices an algorithm for one call, with its best chunk.

use super::outline::{Counts, Outline};
use super::peers::far_peers;
use super::picks::Picks;
use super::sample::Sample;
use super::setting::Setting;
use super::timeline::Timeline;
use super::wish::Wish;
use super::{Choice, LaneSizes, MAX_CHUNK, MAX_SCRATCH, MIN_PULL, Machine, Transfer};
use crate::algorithms::Variant;
use crate::placement::Placement;
use crate::shape::{Collective, Shape};
use smallvec::SmallVec;

/// The chunks that are tried. Of those that cost the same, the first wins.
pub(super) const CHUNKS: [usize; 4] = [16 << 10, 32 << 10, 64 << 10, MAX_CHUNK];
/// From how many ranks of other nodes a rank should receive. Each costs it a lane for as long as the team lives.
pub(super) const MAX_LANES: usize = 24;
/// The same where blocks must go from rank to rank, so that nothing logarithmic serves long ones.
const MAX_DIRECT_LANES: u32 = 1024;
/// Assumed: a call whose vector, or whose blocks together, are shorter than this finds its data in the caches.
const CACHED_BYTES: f64 = (256 << 10) as f64;
/// Linear schedules are built for at most this many ranks or nodes, whichever is more.
const LINEAR_RANKS: usize = 512;
const LINEAR_NODES: usize = 8;
/// Where sizes are unknown, the algorithm is chosen for short blocks and the chunk for long ones.
pub(super) const UNKNOWN_BYTES: [usize; 2] = [1 << 10, 1 << 20];

/// The work of building a rank's program, and each of its operations, where playing an operation once is 1.
const WORK_PER_RANK: f64 = 12.0;
const WORK_PER_OPERATION: f64 = 3.0;

/// What a call costs with one algorithm.
#[derive(Clone, Copy, Debug)]
pub struct Price {
    /// The algorithm with its best chunk.
    pub choice: Choice,
    /// The modelled time from when all ranks enter until the last one leaves.
    pub nanoseconds: f64,
    /// Whether the time comes from the algorithm's outline, and not from playing its programs.
    pub is_estimated: bool,
    /// Whether some rank would hold too many lanes, which makes it a last resort.
    pub is_too_wide: bool,
    /// By how many ranks it may exceed the [budget](super::Conditions::peer_budget). Fewer beat any price.
    pub excess_peers: u32,
}

impl Price {
    /// The least is the best.
    pub(super) fn key(&self) -> (u32, bool, u64) {
        (self.excess_peers, self.is_too_wide, self.nanoseconds as u64)
    }
}

/// All that prices depend on besides the call.
#[derive(Clone, Copy)]
pub(super) struct Basis<'a> {
    pub machine: &'a Machine,
    pub lanes: &'a LaneSizes,
    pub whole_up_to: u32,
    pub is_crowded: bool,
    pub can_pull: bool,
    pub is_tcp: bool,
    pub peer_budget: Option<u32>,
}

/// Prices algorithms for one call.
pub(super) struct Pricer<'a> {
    pub basis: Basis<'a>,
    pub shape: &'a Shape,
    pub placement: &'a Placement,
    pub wish: Wish,
    bytes: Option<usize>,
    counts: Counts<'a>,
    is_huge: bool,
}

/// What a price is worked out from, be that an outline or a sample.
struct Subject<Time: Fn(Setting) -> f64> {
    variant: Variant,
    parts: f64,
    longest_blocks: f64,
    lanes: f64,
    time: Time,
}

impl<'a> Pricer<'a> {
    pub(super) fn new(
        basis: Basis<'a>,
        shape: &'a Shape,
        placement: &'a Placement,
        bytes: Option<usize>,
        wish: Wish,
    ) -> Self {
        let is_huge = linear_nodes(placement) < placement.nodes().len();
        Self { basis, shape, placement, wish, bytes, counts: Counts::new(placement), is_huge }
    }

    /// Why the model would not choose an algorithm at any price, if so.
    pub(super) fn admits(&self, variant: Variant) -> Result<(), String> {
        let Self { shape, placement, .. } = *self;
        variant.applies(shape, placement)?;
        // Trees and exchanges serve these at any size, so on a large team a linear algorithm is not worth a look.
        let can_be_logarithmic = shape.collective.is_elementwise() || shape.collective == Collective::Barrier;
        if can_be_logarithmic && self.is_huge && variant.is_linear() {
            return Err("linear in the number of ranks".to_owned());
        }
        // Only the flat reduce-scatter does without, and that may need too many connections.
        let needs_scratch =
            shape.collective.reduces() && self.excess(placement.size() - placement.hierarchy().node_sizes().0) > 0;
        if unsliced_scratch(variant, shape, placement, self.bytes) > MAX_SCRATCH && !needs_scratch {
            return Err(format!("may need over {} MiB of scratch", MAX_SCRATCH >> 20));
        }
        Ok(())
    }

    fn excess(&self, peers: u32) -> u32 {
        self.basis.peer_budget.map_or(0, |budget| peers.saturating_sub(budget))
    }

    /// The price from playing the algorithm's programs, unless they are too long to be built.
    pub(super) fn price(&self, variant: Variant) -> Price {
        if self.is_huge && variant.is_linear() {
            return self.estimate(variant).0;
        }
        self.play(variant, self.basis.whole_up_to)
    }

    /// The price from playing every rank's program.
    pub(super) fn price_whole(&self, variant: Variant) -> Price {
        self.play(variant, u32::MAX)
    }

    fn play(&self, variant: Variant, whole_up_to: u32) -> Price {
        let sample = Sample::new(Picks::new(variant, self.shape, self.placement, whole_up_to), self.placement);
        self.with_best_transfer(Subject {
            variant,
            parts: sample.parts().into(),
            longest_blocks: sample.tasks.iter().fold(0.0, |most: f64, task| most.max(task.blocks)),
            lanes: sample.lanes as f64,
            time: |setting| Timeline::play(&sample, setting).nanoseconds(),
        })
    }

    /// The price from the algorithm's outline, and the work of [playing it whole](Self::price_whole).
    pub(super) fn estimate(&self, variant: Variant) -> (Price, f64) {
        let outline = Outline::new(variant, self.shape, &self.counts);
        let (parts, longest_blocks, lanes) = (outline.parts, outline.longest(), outline.lanes);
        let time = |setting: Setting| outline.nanoseconds(&setting);
        let price = self.with_best_transfer(Subject { variant, parts, longest_blocks, lanes, time });
        let plays = self.transfers(self.bytes.unwrap_or(UNKNOWN_BYTES[1]) as f64 / parts * longest_blocks).len();
        let work = WORK_PER_RANK + outline.operations() * (WORK_PER_OPERATION + plays as f64);
        (Price { is_estimated: true, ..price }, work * f64::from(self.placement.size()))
    }

    pub(super) fn may_pull(&self) -> bool {
        let has_mates = self.placement.nodes().len() < self.placement.size() as usize;
        self.basis.can_pull && !self.shape.collective.reduces() && has_mates
    }

    /// For one of the `slices` of a call of `bytes`, whose vector has `parts`.
    pub(super) fn setting(&self, bytes: f64, parts: f64, slices: f64, transfer: Transfer) -> Setting<'a> {
        let (Basis { machine, lanes, is_crowded, is_tcp, .. }, ranks) = (self.basis, self.placement.size());
        let eager_bytes = (lanes.eager)(ranks, !is_tcp) as f64;
        let whole = if self.shape.collective.is_elementwise() { bytes } else { bytes * f64::from(ranks) };
        let (is_cached, block_bytes) = (whole < CACHED_BYTES, bytes / parts / slices);
        Setting { machine, lanes, ranks, is_crowded, is_cached, eager_bytes, block_bytes, slices, transfer }
    }

    fn with_best_transfer(&self, subject: Subject<impl Fn(Setting) -> f64>) -> Price {
        let (Self { shape, placement, bytes, wish, .. }, variant) = (self, subject.variant);
        let collective = shape.collective;
        let is_sliced = !collective.is_vector() || variant.is_relay();
        let scratch_blocks = if is_sliced { variant.scratch_bound(shape, placement) } else { 0 };
        let time = |bytes: f64, transfer: Transfer| {
            let block_bytes = bytes / subject.parts;
            // What does not fit the scratch runs slice by slice.
            let mut slices = (scratch_blocks as f64 * block_bytes / MAX_SCRATCH as f64).ceil().max(1.0);
            if slices > 1.0 && !collective.is_elementwise() && !variant.is_relay() {
                slices = slices.max((block_bytes / transfer.chunk as f64).ceil());
            }
            slices * (subject.time)(self.setting(bytes, subject.parts, slices, transfer))
        };

        let [short, long] = bytes.map_or(UNKNOWN_BYTES, |bytes| [bytes; 2]).map(|bytes| bytes as f64);
        let transfers = self.transfers(long / subject.parts * subject.longest_blocks).into_iter();
        let timed: SmallVec<[_; 8]> = transfers.map(|transfer| (time(long, transfer), transfer)).collect();
        let best = |may_pull: bool| {
            let allowed = timed.iter().filter(|timed| may_pull || !timed.1.pull);
            *allowed.min_by_key(|timed| timed.0 as u64).expect("the first chunk is always tried")
        };
        // Left to itself the engine tries both ways with one chunk. It pulls several pieces at once, so the ring decides.
        let ((nanoseconds, transfer), is_pull_wished) = (best(true), wish.pull.is_some());
        let peers = far_peers(variant, shape, placement);
        // A butterfly with ghosts takes two lanes for each bit of the team's size.
        let most_lanes = MAX_LANES.max(2 * placement.size().ilog2() as usize) as f64;
        let is_direct = collective == Collective::Alltoall || collective.has_private_counts();
        Price {
            choice: Choice { variant, chunk: best(is_pull_wished).1.chunk, pull: transfer.pull, is_pull_wished },
            nanoseconds: if bytes.is_some() { nanoseconds } else { time(short, transfer) },
            is_estimated: false,
            is_too_wide: if is_direct { peers > MAX_DIRECT_LANES } else { subject.lanes > most_lanes },
            excess_peers: self.excess(peers),
        }
    }

    /// The chunks worth trying, pulled or not, where the longest step has this many bytes.
    fn transfers(&self, longest: f64) -> SmallVec<[Transfer; 8]> {
        let Self { basis, placement, wish, .. } = *self;
        let may_pull = self.may_pull();
        let mut transfers = SmallVec::<[Transfer; 8]>::new();
        // The kernel pipelines a piece that goes by TCP, and each further piece costs two system calls.
        let chunks = if basis.is_tcp && placement.nodes().len() > 1 { &[MAX_CHUNK] } else { &CHUNKS[..] };
        for chunk in wish.chunk.as_ref().map_or(chunks, std::slice::from_ref).iter().copied() {
            // A chunk that cuts no step differently from the one before it changes nothing.
            let differs = transfers.last().is_none_or(|before| longest > before.chunk as f64);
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
        transfers
    }
}

/// The scratch of a call that cannot be run in slices, since its blocks differ in size. A single block counts as none:
/// a reduce-scatter in place cannot do with less.
pub(super) fn unsliced_scratch(variant: Variant, shape: &Shape, placement: &Placement, bytes: Option<usize>) -> u64 {
    let blocks =
        if shape.collective.is_vector() && !variant.is_relay() { variant.scratch_bound(shape, placement) } else { 0 };
    if blocks > 1 { blocks.saturating_mul(bytes.map_or(u64::MAX, |bytes| bytes as u64)) } else { 0 }
}

/// For how many of a team's nodes linear schedules are built.
fn linear_nodes(placement: &Placement) -> usize {
    let before = placement.nodes().iter().scan(0, |ranks, node| Some(std::mem::replace(ranks, *ranks + node.len())));
    before.enumerate().take_while(|&(taken, ranks)| taken < LINEAR_NODES || ranks < LINEAR_RANKS).count()
}

/// The first nodes of a team that is too large for its linear schedules to be built.
pub(super) fn first_nodes(placement: &Placement) -> Option<Placement> {
    let mut ranks = placement.nodes()[..linear_nodes(placement)].concat();
    ranks.sort_unstable();
    (ranks.len() < placement.size() as usize)
        .then(|| Placement::new(ranks.into_iter().map(|rank| placement.seat(rank))))
}
