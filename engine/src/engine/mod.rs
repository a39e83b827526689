//! The engine: one rank's channels, and the stepping of their calls.
//!
//! A call becomes a *plan* (`planner`, `layout`, `plan`), which is remembered (`cache`). At its `start` it enters its
//! `channel`'s hash and `history`, and the `executor` runs it `piece` by piece, or `fused` where it is small. The
//! `watch` looks into calls that do not move.
//!
//! The engine never waits, takes no lock and, unless asked for a `report`, reads no clock: [`crate::team`] does those.

mod cache;
mod channel;
mod combine;
mod config;
mod executor;
mod fused;
mod history;
mod layout;
mod lifecycle;
mod members;
mod piece;
mod plan;
mod planner;
mod report;
mod signature;
mod start;
mod trace;
mod watch;

pub use cache::Bookmark;
pub use config::Config;
pub use members::Members;
pub use planner::MAX_ELEMENT_BYTES;
pub use report::Summary;
pub use signature::{Purpose, Signature, mix};

use crate::call::Call;
use crate::window::Traffic;
use crate::{Error, Result};
use allhands_coll::algorithms::Variant;
use allhands_coll::placement::Seat;
use allhands_coll::selection::{Choice, Conditions};
use allhands_coll::shape::Collective;
use allhands_transport::WorldRank;
use allhands_transport::job::Launcher;
use allhands_transport::link::Link;
use allhands_transport::network::Network;
use allhands_transport::node::Node;
use allhands_transport::shm::Lanes;
use channel::Channel;
use executor::Patience;
use piece::Devices;
use slab::Slab;

/// What start-up hands to the engine.
pub struct World {
    /// This rank.
    pub rank: WorldRank,
    /// A random number that the job's ranks share.
    pub key: u64,
    /// Every rank's seat.
    pub seats: Vec<Seat>,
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
    channels: Slab<Channel>,
    /// The channels that may have unfinished calls.
    listed: Vec<usize>,
    /// The first failure of a channel that no handle names any more.
    unheard: Option<Error>,
    watch: watch::Watch,
    recorder: Option<Box<report::Recorder>>,
    /// A call starts without queueing if fewer than this are queued: one, or zero while there is a recorder.
    direct_calls: usize,
    config: Config,
    rank: WorldRank,
    key: u64,
    seats: Vec<Seat>,
    conditions: Conditions,
}

// SAFETY: every `Rc` and every pointer to a caller's buffer stays inside the engine, and moves with it.
unsafe impl Send for Engine {}

impl Engine {
    /// An engine with no channel yet.
    pub fn new(world: World, config: Config) -> Self {
        let World { rank, key, seats, conditions, node, network } = world;
        let lanes = Lanes::new(node, config.max_channels, config.node);
        let link = network.map(|it| Link::new(it, config.link));
        let devices = Devices { lanes, link, tiles: Default::default(), gathered: Default::default() };
        let (channels, listed, unheard, watch, recorder) = Default::default();
        Self {
            devices,
            windows: Traffic::default(),
            channels,
            listed,
            unheard,
            watch,
            recorder,
            direct_calls: 1,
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

    /// The settings and bounds.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// This rank's node.
    pub fn node(&self) -> &Node {
        self.devices.lanes.node()
    }

    /// The lanes to other nodes, if the job has any.
    pub fn link(&mut self) -> Option<&mut Link> {
        self.devices.link.as_mut()
    }

    /// What windows have to do with the network, and the way to it.
    pub(crate) fn traffic(&mut self) -> (&mut Traffic, Option<&mut Link>) {
        (&mut self.windows, self.devices.link.as_mut())
    }

    /// How a call ended, if it has.
    #[inline(always)]
    pub fn outcome(&self, id: ChannelId, ticket: CallId) -> Option<Result<()>> {
        self.channels[id.0].outcome(ticket.0)
    }

    /// Advances every channel, and says whether anything moved. If only one has work, it is polled up to `spins` times.
    #[inline]
    pub fn progress(&mut self, spins: u32) -> bool {
        let mut moved = self.devices.link.is_some() && self.poll_network();
        let patience = Patience { spins: if self.listed.len() == 1 { spins } else { 0 }, looks_ahead: true };
        let mut place = 0;
        while let Some(&index) = self.listed.get(place) {
            let channel = &mut self.channels[index];
            let before = channel.executor.pieces;
            let outcome = channel.advance(&mut self.devices, patience);
            moved |= channel.executor.pieces != before;
            if let Err(error) = outcome {
                self.fail(index, error);
            }
            if self.recorder.is_some() {
                self.record_progress(index);
            }
            if self.channels[index].queue.is_empty() {
                self.channels[index].is_listed = false;
                self.listed.swap_remove(place);
                self.tidy(index);
                moved = true;
            } else {
                place += 1;
            }
        }
        if moved && let Some(Err(error)) = self.devices.link.as_mut().map(Link::drain) {
            self.fail_all(&error.into());
        }
        moved
    }

    #[inline(never)]
    fn poll_network(&mut self) -> bool {
        let link = self.devices.link();
        match link.poll() {
            Ok(happened) => {
                if !link.is_quiet() {
                    link.take_others().into_iter().for_each(|event| self.hear(event));
                }
                self.windows.advance(self.devices.link());
                happened
            }
            Err(error) => {
                self.fail_all(&error.into());
                true
            }
        }
    }

    /// Whether no call is unfinished.
    pub fn is_idle(&self) -> bool {
        self.listed.is_empty() && !self.holds_buffers()
    }

    /// The algorithm that a call would run.
    pub fn choice(&mut self, id: ChannelId, call: &Call) -> Result<Choice> {
        Ok(self.plan(id, call)?.choice)
    }

    /// Forces an algorithm on a team's later calls, or stops doing so. Every rank must do the same.
    pub fn force(&mut self, id: ChannelId, collective: Collective, variant: Option<Variant>) {
        let channel = &mut self.channels[id.0];
        channel.planner.selector.force(collective, variant);
        channel.cache.clear();
    }
}
