//! Making the plans of the teams that have the same ranks, and finding them again.

use super::lower::lower;
use super::marks::Listing;
use super::size::{Sides, Size};
use super::{Lowered, Plan, Tally, Ways};
use crate::call::{Call, ROOT_BYSTANDER, Reduction};
use crate::config::Config;
use crate::members::Members;
use crate::signature::{Signature, UNSHARED, mix};
use crate::way::{Chooser, Way};
use crate::{Error, ErrorKind, Result};
use allhands_coll::algorithms::{self, Variant};
use allhands_coll::selection::{Choice, Conditions, Selector, size_class};
use allhands_coll::shape::{Collective, Holds, Mode, Order, Shape};
use allhands_kernels::reduce::{Kernel, kernel};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

/// The largest element of a reduction. A piece holds at least one.
pub const MAX_ELEMENT_BYTES: usize = 64 << 10;

/// The size classes, from the shortest long message on, for which a plan without a class of its own measures ways.
const MEASURED_CLASSES: usize = 10;

/// All that a plan depends on: the shape, and the rest.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key(u64, u64);

/// What a lowered program depends on: also whether the call is in place, and whether its blocks are listed.
type ProgramKey = (Variant, Shape, bool, bool);

pub(crate) struct Planner {
    pub(crate) members: Arc<Members>,
    plans: FxHashMap<Key, Rc<Plan>>,
    /// The sizes at which the tuning file's rules part a size class.
    boundaries: Box<[usize]>,
    selector: Selector,
    lowered: FxHashMap<ProgramKey, Rc<Lowered>>,
    /// The instructions of those, and one for each plan.
    weight: usize,
    can_pull: bool,
    /// The longest piece that every transport of the job takes.
    max_chunk: usize,
}

impl Planner {
    pub(crate) fn new(members: Arc<Members>, config: &Config, conditions: &Conditions, max_transfer: usize) -> Self {
        Self {
            members,
            plans: FxHashMap::default(),
            boundaries: config.policy.boundaries().into(),
            selector: Selector::new(config.policy.clone(), conditions.clone()),
            lowered: FxHashMap::default(),
            weight: 0,
            can_pull: conditions.can_pull,
            max_chunk: config.max_chunk.min(max_transfer),
        }
    }

    /// Forces an algorithm on later calls, or stops doing so.
    pub(crate) fn force(&mut self, collective: Collective, variant: Option<Variant>) {
        self.selector.force(collective, variant);
        self.weight -= self.plans.extract_if(|_, plan| plan.sides.collective == collective).count();
    }

    #[inline(always)]
    fn key(&self, call: &Call, size: Size) -> Key {
        let shape = call.shape;
        let modes = [shape.collective as u8, shape.entry as u8, shape.exit as u8, shape.order as u8];
        let reduction = match call.reduction {
            Reduction::None => 0,
            Reduction::Builtin(datatype, operator) => 1 | (datatype as u64) << 2 | (operator as u64) << 9,
            Reduction::User(operator) => 2 + u64::from(operator.commutes()),
        };
        let bytes = if shape.collective.has_private_counts() { 0 } else { size.bytes };
        let mut class = u64::from((bytes.saturating_sub(1) | 31).ilog2());
        if !self.boundaries.is_empty() {
            class |= (self.boundaries.partition_point(|&boundary| boundary <= bytes) as u64) << 6;
        }
        let element = call.element_bytes.min(MAX_ELEMENT_BYTES + 1) as u64;
        let flags = u64::from(call.in_place) | u64::from(size.listed.is_some()) << 1;
        let rest = flags | reduction << 2 | element << 16 | class << 33;
        Key(u64::from(shape.root) | u64::from(u32::from_le_bytes(modes)) << 32, rest)
    }

    /// A call's plan, if it has been made.
    #[inline(always)]
    pub(crate) fn get(&self, call: &Call, size: Size) -> Option<&Rc<Plan>> {
        self.plans.get(&self.key(call, size))
    }

    /// Makes a call's plan: checks its arguments, chooses an algorithm and lowers that one's program. The plan is kept once
    /// `provide` has made room for its calls.
    #[cold]
    pub(crate) fn make(
        &mut self,
        call: &Call,
        size: Size,
        config: &Config,
        provide: impl FnOnce(&Plan) -> Result<()>,
    ) -> Result<Rc<Plan>> {
        let (members, collective) = (self.members.clone(), call.shape.collective);
        let is_inter = members.placement.is_inter();
        if is_inter && collective as u8 >= Collective::ReduceScatterBlock as u8 {
            return Err(Error::argument("an inter-team has no such collective"));
        }
        let reduction = if collective.reduces() { call.reduction } else { Reduction::None };
        let (kernel, sides) = (kernel_of(call)?, Sides::new(call, &members)?);
        let asked = Shape { root: sides.root, order: order(call.shape.order, reduction, config), ..call.shape };
        let shares_size = !collective.has_private_counts() && (!is_inter || collective == Collective::Allreduce);
        let shape = if config.strict { strictly(asked, shares_size) } else { asked };

        let known = (!is_inter && !collective.has_private_counts()).then_some(size.bytes);
        let choice =
            self.selector.choose_for(&shape, &members.placement, known, matches!(reduction, Reduction::User(_)));
        let choice = choice.map_err(|reason| Error::new(ErrorKind::Setting, reason))?;
        if self.weight > config.cached_ops + config.cached_ops / 1024 * members.size() {
            self.forget_some();
        }
        let lowered = self.lowered(choice.variant, shape, sides, size.listed.is_some());

        let grain = if collective.reduces() { call.element_bytes } else { 1 };
        let chunk = (choice.chunk.min(self.max_chunk) / grain).max(1) * grain;
        // All ranks must slice alike, so the declared bound decides and not this rank's own need.
        let blocks = choice.variant.scratch_bound(&shape, &members.placement) as usize;
        let fitting = (config.scratch_bytes / blocks.max(1) / grain).max(1) * grain * lowered.recipe.parts;
        // The slices of listed blocks do not lie end to end, so only an algorithm that names one block at a time will do.
        let is_sliceable =
            !collective.is_vector() || collective == Collective::ReduceScatter && choice.variant.name() == "flat";
        // A call with views cuts its slices as it runs.
        let has_views = lowered.views.is_some();
        let unsliced = if blocks == 0 || known.is_none() || !is_sliceable || has_views { usize::MAX } else { fitting };
        let is_any_size = has_views && known.is_none();
        let longest_part =
            if is_any_size { usize::MAX } else { size_class(size.bytes).div_ceil(lowered.recipe.parts) + grain };
        let has_tally = lowered.views.as_ref().is_some_and(|views| views.tally.is_some());
        let kernel = if has_tally { Some(Tally::combine as Kernel) } else { kernel };
        let has_lag = lowered.program.ops.iter().any(|op| op.lag > 0);
        let lent_from = if lowered.uses_node { config.min_pull } else { usize::MAX };
        let short_below = if has_lag || has_views { 0 } else { chunk.min(unsliced).min(lent_from - 1) + 1 };
        let is_simple = config.specialises && !lowered.uses_network && lowered.scratch_end().is_none();

        let builtin = if let Reduction::Builtin(it, operator) = reduction { Some((it, operator)) } else { None };
        let knows_root = collective.is_rooted() && call.shape.root != ROOT_BYSTANDER;
        let algorithm = mix(mix(choice.variant.digest(), chunk as u64), grain as u64);
        let signature = Signature::new(asked, knows_root, builtin, algorithm);
        let may_pull = self.can_pull && !collective.reduces();
        let listing = Listing::of(collective, &members);
        let count_of = |buffer: usize, holds| if holds == Holds::Many { listing.blocks[buffer].len() } else { 1 };
        let plan = Rc::new(Plan {
            ways: ways(&choice, &lowered, known, may_pull, config),
            may_pull,
            lowered,
            choice,
            sides,
            blocks: [0, 1].map(|buffer| sides.holds[buffer].map_or(0, |holds| count_of(buffer, holds))),
            signature: Signature { size: if shares_size { 0 } else { UNSHARED }, ..signature },
            head_digest: signature.head_digest(is_inter),
            kernel,
            grain,
            chunk,
            short_below,
            simple_below: if is_simple { short_below } else { 0 },
            unsliced,
            slice: if collective.is_elementwise() || collective.is_vector() || has_views {
                fitting
            } else {
                fitting.min(chunk)
            },
            scratch_bytes: longest_part.saturating_mul(blocks).min(config.scratch_bytes),
        });
        provide(&plan)?;
        self.weight += 1;
        self.plans.insert(self.key(call, size), plan.clone());
        Ok(plan)
    }

    fn lowered(&mut self, variant: Variant, shape: Shape, sides: Sides, is_listed: bool) -> Rc<Lowered> {
        let make = || {
            let Members { rank, placement, .. } = &*self.members;
            let program = algorithms::program(variant, &shape, placement, *rank, sides.in_place);
            self.weight += program.ops.len();
            Rc::new(lower(program, &self.members, sides, is_listed))
        };
        self.lowered.entry((variant, shape, sides.in_place, is_listed)).or_insert_with(make).clone()
    }

    /// Forgets every plan. Calls that are under way keep theirs.
    pub(crate) fn forget_all(&mut self) {
        self.plans.clear();
        self.lowered.clear();
        self.weight = 0;
    }

    /// Forgets about half of the plans. Which half changes from one time to the next.
    fn forget_some(&mut self) {
        let mut coin = self.weight as u64;
        self.plans.retain(|_, _| {
            coin = mix(coin, 0);
            coin >> 63 == 0
        });
        self.lowered.retain(|_, lowered| Rc::strong_count(lowered) > 1);
        self.weight = self.plans.len() + self.lowered.values().map(|it| it.instructions.len()).sum::<usize>();
    }
}

/// `known` is the size, unless calls of all sizes share the plan.
fn ways(choice: &Choice, lowered: &Lowered, known: Option<usize>, may_pull: bool, config: &Config) -> Ways {
    let classes = known.map_or(MEASURED_CLASSES, |bytes| usize::from(size_class(bytes) >= config.min_pull));
    let wish = choice.is_pull_wished.then_some(choice.pull);
    // For the caller's own buffers, for those of a sender that is busy elsewhere too, and for the library's.
    let last = match (config.copy, wish) {
        (Some(way), _) => return Ways::Forced(way),
        (None, Some(true)) => return Ways::Forced(Way::Pull),
        _ if lowered.last_reader.is_none() || classes == 0 => return Ways::Forced(Way::Ring),
        (None, Some(false)) => [Way::Streaming; 3],
        (None, None) if !may_pull => [Way::Streaming, Way::Streaming, Way::Pull],
        // A sender that also receives has no time to spare for half of its reader's work.
        (None, None) => [if lowered.only_sends { Way::Split } else { Way::Pull }, Way::Pull, Way::Pull],
    };
    Ways::Measured((0..classes).map(|_| last.map(|last| Cell::new(Chooser::new(last)))).collect())
}

/// The built-in kernel of a call that has one. A call that reduces has been refused if it lacks a sound operator.
fn kernel_of(call: &Call) -> Result<Option<Kernel>> {
    let element = call.element_bytes;
    match call.reduction {
        _ if !call.shape.collective.reduces() => Ok(None),
        Reduction::None => Err(Error::argument("a reduction needs an operator")),
        Reduction::Builtin(datatype, operator) => {
            assert_eq!(datatype.bytes(), element, "the element's size contradicts its type");
            let undefined = || Error::argument(format_args!("{operator} is not defined on {datatype}"));
            kernel(datatype, operator).ok_or_else(undefined).map(Some)
        }
        Reduction::User(_) if (1..=MAX_ELEMENT_BYTES).contains(&element) => Ok(None),
        Reduction::User(_) => Err(Error::argument(format_args!(
            "an element has {element} bytes, but a reduction takes 1 to {MAX_ELEMENT_BYTES}"
        ))),
    }
}

/// Nobody gets through a barrier unless all hashes agree. Lengths that the hash leaves out hold up only the ranks that
/// exchange them, so it takes a second barrier to hold up the others.
fn strictly(shape: Shape, shares_size: bool) -> Shape {
    Shape { entry: Mode::All, exit: if shares_size { shape.exit } else { Mode::All }, ..shape }
}

/// The order that a schedule must keep.
fn order(asked: Order, reduction: Reduction, config: &Config) -> Order {
    let (shows, may_reorder) = match reduction {
        Reduction::None => (false, true),
        Reduction::Builtin(datatype, _) => (datatype.is_float(), true),
        Reduction::User(operator) => (true, operator.commutes()),
    };
    if !shows || may_reorder && (asked == Order::Any || config.order == Order::Any) { Order::Any } else { Order::Fixed }
}
