//! Running a channel's oldest call.
//!
//! The `driver` decides which piece comes next, and `step` does it. Nothing here waits beyond the polls that it is
//! allowed, and only the `stopwatch` of a long call reads a clock.

mod combine;
mod copy;
mod driver;
mod frame;
mod needs;
mod operand;
mod round;
mod stages;
mod step;
mod stopwatch;
mod tally;
mod target;
mod walker;

pub(crate) use driver::{Executor, Patience};
pub(crate) use needs::{Need, What};
pub(crate) use tally::Disagreement;

use crate::Result;
use crate::config::Config;
use crate::plan::{Far, Plan, Run};
use crate::way::Way;
use allhands_kernels::copy::{Copy, ordinary, streaming};
use allhands_transport::link::{EdgeId, Link};
use allhands_transport::shm::{Lane, Lanes};
use combine::{Scratch, Tiles};
use rustc_hash::FxHashMap;
use walker::Walker;

/// How many workspaces are kept for later calls.
const SPARE_WORKSPACES: usize = 4;
/// And how many walkers, each of which may hold a whole table.
const SPARE_WALKERS: usize = 2;

/// What all channels share.
pub(crate) struct Devices {
    /// First, so that the NIC has stopped before any memory is freed.
    pub(crate) link: Option<Link>,
    pub(crate) lanes: Lanes,
    /// How many long calls have sent to node mates in each way.
    pub(crate) ways_used: [u64; Way::ALL.len()],
    copy: Copy,
    stream: Copy,
    tiles: Tiles,
    /// The tickets of a fold's operands, and whether each lies in its writer's own buffer.
    tickets: Vec<(u64, bool)>,
    /// A call borrows one from the top for as long as it needs scratch or runs a round side by side.
    #[expect(clippy::vec_box, reason = "they move in and out of channels, which are kept small")]
    workspaces: Vec<Box<Workspace>>,
    /// A call with views borrows one of these too.
    #[expect(clippy::vec_box, reason = "as for workspaces")]
    walkers: Vec<Box<Walker>>,
    /// These repeat the [`Config`].
    min_pull: usize,
    scratch_bytes: usize,
    specialises: bool,
    clock: fn() -> u64,
}

#[derive(Default)]
struct Workspace {
    scratch: Scratch,
    cursors: Vec<Cursor>,
}

/// How far one instruction of the current round is.
#[derive(Clone, Copy, Default)]
struct Cursor {
    /// Its length, and the pieces that this makes.
    total: usize,
    pieces: u64,
    done: u64,
    /// The pieces that have room granted, or that have been pulled.
    ahead: u64,
}

impl Devices {
    pub(crate) fn new(lanes: Lanes, link: Option<Link>, config: &Config) -> Self {
        let Config { min_pull, scratch_bytes, specialises, clock, .. } = *config;
        let (ways_used, tiles, tickets) = Default::default();
        let (copy, stream, workspaces) = (ordinary(), streaming(), Vec::with_capacity(SPARE_WORKSPACES));
        Self {
            link,
            lanes,
            ways_used,
            copy,
            stream,
            tiles,
            tickets,
            workspaces,
            walkers: Vec::new(),
            min_pull,
            scratch_bytes,
            specialises,
            clock,
        }
    }

    #[inline(always)]
    pub(crate) fn link(&mut self) -> &mut Link {
        self.link.as_mut().expect("a plan that crosses nodes has a network")
    }

    /// Makes room for all that a new plan's calls may need. A call may first be held up, or first have its longest
    /// counts, long after the program is warm, and must not allocate then.
    pub(crate) fn provide_for(&mut self, plan: &Plan) -> Result<()> {
        let instructions = &plan.lowered.instructions;
        let terms = instructions.iter().map(|it| it.terms.len()).max().unwrap_or(0);
        self.tickets.reserve(terms.saturating_sub(self.tickets.len()));
        self.tiles.provide_for(instructions, plan.grain)?;
        let mut workspace = self.workspaces.pop().unwrap_or_default();
        workspace.cursors.clear();
        workspace.cursors.reserve(instructions.len());
        // Without the memory, the call fails once it has started, which tells the other ranks.
        _ = plan.lowered.scratch_end().map(|_| workspace.scratch.reserve(plan.scratch_bytes));
        self.workspaces.push(workspace);
        if plan.lowered.views.is_some() {
            // What is pulled into scattered blocks goes through a tile.
            self.tiles.for_copying(plan.chunk, plan.may_pull)?;
            let mut walker = self.walkers.pop().unwrap_or_default();
            _ = walker.provide_for(plan);
            self.walkers.push(walker);
        }
        Ok(())
    }

    fn lend_walker(&mut self, run: &Run) -> Result<Box<Walker>> {
        let mut walker = self.walkers.pop().unwrap_or_default();
        walker.begin(run).map(|()| walker)
    }

    /// Frees what no call has borrowed. Plans that were made before are no longer provided for.
    pub(crate) fn free_spares(&mut self) {
        self.workspaces.clear();
        self.walkers.clear();
    }

    fn take_back(&mut self, mut workspace: Box<Workspace>) {
        // Only calls that cannot be sliced exceed the bound, and only one workspace keeps as much as that.
        let kept: usize = self.workspaces.iter().map(|it| it.scratch.bytes()).sum();
        if kept + workspace.scratch.bytes() > 2 * self.scratch_bytes {
            workspace.scratch = Scratch::default();
        }
        if self.workspaces.len() < SPARE_WORKSPACES {
            self.workspaces.push(workspace);
        }
    }
}

/// A channel's ends: its lane in the node, and its edges to other nodes.
pub(crate) struct Ports {
    /// The same on all the channel's ranks, and never used again.
    pub(crate) id: u64,
    pub(crate) lane: Lane,
    /// The size of its lanes between nodes, and the longest piece that goes through one.
    lane_bytes: usize,
    eager_limit: usize,
    /// By the peer's rank, as far as they have been used.
    edges: FxHashMap<u32, EdgeId>,
    /// The ticket of the last piece that is lent to node mates, and whether any is lent to the network.
    lent_near: Option<u64>,
    has_lent_far: bool,
    /// The oldest call's, if it has views and has begun.
    walker: Option<Box<Walker>>,
}

impl Ports {
    fn walker(&self) -> &Walker {
        self.walker.as_ref().expect("a call with views has a walker")
    }

    #[inline]
    fn edge(&mut self, far: Far, link: &mut Link) -> Result<EdgeId> {
        match self.edges.get(&far.rank) {
            Some(&edge) => Ok(edge),
            None => self.add_edge(far, link),
        }
    }

    #[cold]
    fn add_edge(&mut self, far: Far, link: &mut Link) -> Result<EdgeId> {
        Ok(*self.edges.entry(far.rank).insert_entry(link.edge(self.id, far.peer)?).get())
    }

    /// Whether all that was sent to a peer is with the network, which is done with the memory that it was lent.
    #[inline]
    fn is_settled(&self, far: &Far, link: &Link) -> bool {
        self.edges.get(&far.rank).is_none_or(|&edge| link.is_settled(edge))
    }
}
