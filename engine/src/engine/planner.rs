//! From a call to its plan: check the arguments, choose an algorithm, wire its schedule, lower it to bytes.

use super::combine::Combiner;
use super::config::Config;
use super::layout::Layout;
use super::members::Members;
use super::plan::{Cover, Earlier, From, Lowering, Plan, To};
use super::signature::Signature;
use crate::call::{Call, ROOT_BYSTANDER, Reduction};
use crate::{Error, ErrorKind, Result};
use allhands_coll::algorithms::{self, Variant};
use allhands_coll::schedule::{Buffer, Program, Route};
use allhands_coll::selection::Selector;
use allhands_coll::shape::{Collective, Mode, Order, Shape};
use allhands_transport::link::{Link, eager_limit};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

/// The largest element of a reduction. A piece holds at least one.
pub const MAX_ELEMENT_BYTES: usize = 64 << 10;

/// Makes a team's plans, and remembers its programs.
pub(super) struct Planner {
    pub(super) members: Arc<Members>,
    pub(super) selector: Selector,
    programs: HashMap<(Variant, Shape, bool), Rc<Program>>,
    cached_ops: usize,
}

/// The channel that a plan is for.
pub(super) struct Destination<'a> {
    pub(super) channel: u64,
    pub(super) lane_bytes: usize,
    pub(super) link: Option<&'a mut Link>,
}

impl Planner {
    pub(super) fn new(members: Arc<Members>, selector: Selector) -> Self {
        Self { members, selector, programs: HashMap::new(), cached_ops: 0 }
    }

    pub(super) fn plan(&mut self, call: &Call, config: &Config, mut destination: Destination) -> Result<Plan> {
        let (members, collective) = (self.members.clone(), call.shape.collective);
        let is_inter = members.placement.is_inter();
        if is_inter && collective as u8 >= Collective::ReduceScatterBlock as u8 {
            return Err(Error::argument("an inter-team has no such collective"));
        }
        let reduction = if collective.reduces() { call.reduction } else { Reduction::None };
        let combiner = Combiner::new(call)?;
        let root = if collective.is_rooted() { members.resolve_root(call.shape.root)? } else { 0 };
        let shape = Shape { root, order: order(call.shape.order, reduction, config), ..call.shape };
        let layout = Layout::new(call, root, &members)?;
        let builtin =
            if let Reduction::Builtin(datatype, operator) = reduction { Some((datatype, operator)) } else { None };
        let knows_root = collective.is_rooted() && call.shape.root != ROOT_BYSTANDER;
        let signature = Signature::new(shape, knows_root, layout.shared_size(), builtin);
        let shape = if config.strict { strictly(shape, layout.shared_size().is_none()) } else { shape };

        let size = (!is_inter && !collective.has_private_counts()).then(|| layout.largest());
        let choice = self.selector.choose(&shape, &members.placement, size);
        let choice = choice.map_err(|reason| Error::new(ErrorKind::Setting, reason))?;
        let program = self.program(choice.variant, shape, layout.in_place(), config);

        let grain = if collective.reduces() { call.element_bytes } else { 1 };
        let max_transfer = destination.link.as_ref().map_or(usize::MAX, |link| link.limits().max_transfer);
        let chunk = (choice.chunk.min(config.max_chunk).min(max_transfer) / grain).max(1) * grain;
        let mut edge = |peer: u32| {
            let link = destination.link.as_mut().expect("a job on several nodes has a network");
            Ok(link.edge(destination.channel, members.world[peer as usize])?)
        };
        let mut lowering = Lowering {
            program: &program,
            layout: &layout,
            members: &members,
            kernel: combiner.kernel(),
            grain,
            chunk,
            eager_limit: eager_limit(destination.lane_bytes),
            min_pull: if choice.pull && !collective.reduces() { config.min_pull } else { usize::MAX },
            edge: &mut edge,
        };

        // All ranks must slice alike, so the declared bound decides and not this rank's own need.
        let blocks = choice.variant.scratch_bound(&shape, &members.placement) as usize;
        let (bytes, parts) = (layout.largest(), if collective.is_elementwise() { program.parts as usize } else { 1 });
        let fitting = (config.scratch_bytes / blocks.max(1) / grain).max(1) * grain * parts;
        let whole = if collective.is_elementwise() { Cover::Vector(bytes) } else { Cover::Blocks };
        let (earlier, last) = if blocks == 0 || bytes <= fitting || size.is_none() || collective.is_vector() {
            (None, lowering.pass(whole)?)
        } else {
            let slice = if collective.is_elementwise() { fitting } else { fitting.min(chunk) };
            let cover = if collective.is_elementwise() { Cover::Vector } else { Cover::Slices };
            let count = (bytes - 1) / slice;
            let earlier = Earlier { pass: lowering.pass(cover(slice))?, count: count as u64, slice };
            (Some(Box::new(earlier)), lowering.pass(cover(bytes - count * slice))?)
        };

        let far_targets: Box<[_]> = (last.instructions.iter())
            .filter_map(|it| if let To::Eager(far) | To::Bulk(far) = it.target { Some(far) } else { None })
            .collect();
        let mut sources = last.instructions.iter().flat_map(|it| &it.sources);
        let uses_network = !far_targets.is_empty() || sources.any(|it| matches!(it.0, From::Eager(_) | From::Bulk(_)));
        let hashed = if is_inter { signature.without_root() } else { signature };
        let digest = hashed.digest();
        let prepared_bytes = last.prepared_bytes();
        Ok(Plan {
            is_brief: last.is_simple && earlier.is_none() && prepared_bytes == 0,
            prepared_bytes,
            slots: u64::from(program.slots) * earlier.as_ref().map_or(1, |earlier| earlier.count + 1),
            program,
            last,
            earlier,
            layout,
            combiner,
            signature,
            digest,
            choice,
            far_targets,
            uses_network,
            epilogue: None,
        })
    }

    fn program(&mut self, variant: Variant, shape: Shape, in_place: bool, config: &Config) -> Rc<Program> {
        if let Some(program) = self.programs.get(&(variant, shape, in_place)) {
            return program.clone();
        }
        let Members { rank, placement, .. } = &*self.members;
        let mut program = algorithms::program(variant, &shape, placement, *rank, in_place);
        if in_place && shape.collective.overlays() {
            // Both of its buffers are the caller's output, in which the result is block 0.
            let routes = program
                .ops
                .iter_mut()
                .flat_map(|op| op.sources.iter_mut().map(|source| &mut source.route).chain([&mut op.target]));
            for route in routes {
                match route {
                    Route::Local(span) if span.buffer == Buffer::Output => span.start = 0,
                    Route::Local(span) if span.buffer == Buffer::Input => span.buffer = Buffer::Output,
                    _ => {}
                }
            }
        }
        let program = Rc::new(program);
        if self.cached_ops > config.cached_ops {
            self.programs.clear();
            self.cached_ops = 0;
        }
        self.cached_ops += 1 + program.ops.len();
        self.programs.insert((variant, shape, in_place), program.clone());
        program
    }
}

/// Nobody gets through a barrier unless all hashes agree. Lengths that the hash leaves out hold up only the ranks that
/// exchange them, so it takes a second barrier to hold up the others.
fn strictly(shape: Shape, has_private_lengths: bool) -> Shape {
    Shape { entry: Mode::All, exit: if has_private_lengths { Mode::All } else { shape.exit }, ..shape }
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
