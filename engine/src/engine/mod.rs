//! The engine: one rank's channels, and the stepping of their calls.
//!
//! A call finds its plan in its team's group (`groups`). At its `start` it enters its `channel`'s hash and history, and
//! the executor runs it as far as it can. What is left waits in the channel's queue for `progress`, and the `watch`
//! looks into calls that do not move. After a failure, `recovery` finds out who is left. Sends and receives are apart from all that, in `messages`.
//!
//! The engine never waits and takes no lock: `team` does those.

mod activity;
mod channel;
mod findings;
mod groups;
mod interim;
mod lifecycle;
mod messages;
mod progress;
mod recovery;
mod report;
mod standstill;
mod start;
mod trace;
mod watch;

pub use crate::config::Config;
pub use crate::members::Members;
pub use crate::plan::MAX_ELEMENT_BYTES;
pub use crate::signature::{Purpose, mix};
pub(crate) use activity::Episode;
pub(crate) use interim::Activity;
pub use interim::{begin_interim_reports_with, print_interim_report};
pub use messages::Begun;
pub(crate) use recovery::vote;
pub use report::Summary;
pub(crate) use watch::Awaited;
pub use watch::Pending;

use crate::call::Call;
use crate::executor::Devices;
use crate::notes::Entry;
use crate::traffic::Traffic;
use crate::{Error, Result};
use allhands_coll::placement::Seat;
use allhands_coll::selection::{Choice, Conditions};
use allhands_transport::WorldRank;
use allhands_transport::job::Launcher;
use allhands_transport::link::Link;
use allhands_transport::network::Network;
use allhands_transport::node::Node;
use allhands_transport::shm::Lanes;
use channel::Channel;
use groups::Group;
use rustc_hash::FxHashMap;
use slab::Slab;
use std::collections::VecDeque;
use std::sync::Arc;

/// What start-up hands to the engine.
pub struct World {
    /// This rank.
    pub rank: WorldRank,
    /// A random number that the job's ranks share.
    pub key: u64,
    /// Every rank's seat. The ranks of a simulation share one list.
    pub seats: Arc<[Seat]>,
    /// What selection may rely on.
    pub conditions: Conditions,
    /// This rank's node, whose segments have [`Config::segment_bytes`].
    pub node: Node,
    /// The way to the other nodes, if there are any.
    pub network: Option<Box<dyn Network>>,
}

/// Names a channel until it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChannelId(usize);

/// Names a call that has started, within its channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallId(u64);

/// One rank's state.
pub struct Engine {
    /// First, so that the NIC has stopped before any scratch is freed.
    devices: Devices,
    windows: Traffic,
    messages: messages::Messages,
    channels: Slab<Channel>,
    /// The channels of teams on several nodes, by the identifiers that messages call them.
    far_channels: FxHashMap<u64, usize>,
    /// The history of the last of those to close, since the allocator would map and unmap one for each.
    spare_history: Option<Vec<Entry>>,
    groups: Slab<Group>,
    /// The groups that any team may join, by the digests of their members. Some have no team, oldest first.
    shared_groups: FxHashMap<u64, usize>,
    unused_groups: VecDeque<usize>,
    /// The marks of the call that is starting, and spare tables for those of calls that have to wait.
    marks: Vec<usize>,
    tables: Vec<Vec<usize>>,
    /// A call joins its channel's queue unstarted if this many are there: one, or zero while there is a recorder.
    queue_from: usize,
    /// The channels that may have unfinished calls, and where in that list the last turn ended.
    listed: Vec<usize>,
    turn: usize,
    /// The channel that somebody waits for.
    awaited: Option<usize>,
    /// How many channels have had their turn since anything moved.
    fruitless: usize,
    /// How often any channel has had its turn.
    turns_taken: u64,
    /// The first failure of a channel that no handle names any more.
    unheard: Option<Error>,
    /// Whether any channel has ever failed.
    has_failed: bool,
    watch: watch::Watch,
    recovery: recovery::Recovery,
    recorder: Option<Box<report::Recorder>>,
    config: Config,
    rank: WorldRank,
    key: u64,
    seats: Arc<[Seat]>,
    conditions: Conditions,
}

// SAFETY: every `Rc` and every pointer to a caller's buffer stays inside the engine, and moves with it.
unsafe impl Send for Engine {}

impl Engine {
    /// An engine with no channel yet.
    pub fn new(world: World, config: Config) -> Self {
        let World { rank, key, seats, conditions, node, network } = world;
        let lanes = Lanes::new(node, config.max_channels, config.node);
        Self {
            devices: Devices::new(lanes, network.map(|it| Link::new(it, config.link)), &config),
            windows: Traffic::default(),
            messages: messages::Messages::default(),
            channels: Slab::new(),
            far_channels: FxHashMap::default(),
            spare_history: None,
            groups: Slab::new(),
            shared_groups: FxHashMap::default(),
            unused_groups: VecDeque::new(),
            marks: vec![0],
            tables: Vec::new(),
            queue_from: 1,
            listed: Vec::new(),
            turn: 0,
            awaited: None,
            fruitless: 0,
            turns_taken: 0,
            unheard: None,
            has_failed: false,
            watch: watch::Watch::default(),
            recovery: recovery::Recovery::default(),
            recorder: None,
            config,
            rank,
            key,
            seats,
            conditions,
        }
    }

    /// Lets reports name the host and pid of a rank.
    pub fn set_launcher(&mut self, launcher: Option<Launcher>) {
        self.watch.launcher = launcher;
    }

    /// Says whether several threads may wait at once.
    pub(crate) fn set_threaded(&mut self, is_threaded: bool) {
        self.watch.is_threaded = is_threaded;
    }

    /// The settings and bounds.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The number of ranks in the job.
    pub fn world_size(&self) -> u32 {
        self.seats.len() as u32
    }

    /// This rank's node.
    pub fn node(&self) -> &Node {
        self.devices.lanes.node()
    }

    /// The lanes inside the node, and the buffers that node mates can map.
    pub fn lanes(&mut self) -> &mut Lanes {
        &mut self.devices.lanes
    }

    /// The lanes to other nodes, if the job has any.
    pub fn link(&mut self) -> Option<&mut Link> {
        self.devices.link.as_mut()
    }

    /// What windows have to do with the network, and the way to it.
    pub(crate) fn traffic(&mut self) -> (&mut Traffic, Option<&mut Link>) {
        (&mut self.windows, self.devices.link.as_mut())
    }

    /// How many long calls have sent to node mates in each of the [ways](crate::way::Way::ALL).
    pub fn ways_used(&self) -> [u64; crate::way::Way::ALL.len()] {
        self.devices.ways_used
    }

    /// How often [`Engine::progress`] has looked at a channel: the work that waits and tests have done.
    pub fn turns_taken(&self) -> u64 {
        self.turns_taken
    }

    /// The algorithm that a call would run.
    pub fn choice(&mut self, id: ChannelId, call: &Call) -> Result<Choice> {
        Ok(self.plan(id, call)?.0.choice)
    }
}
