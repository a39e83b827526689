//! Opening, poisoning and closing channels.
//!
//! Opening is local: every rank derives the same identifier, and finds its peers when it first needs them. Closing is
//! a barrier that runs like any other call, so it exposes a mismatch that no later call would, and when it is over no
//! message of the channel is left in flight.

use super::channel::{Channel, Standing};
use super::executor::Executor;
use super::history::Depth;
use super::members::Members;
use super::planner::{Destination, Planner};
use super::signature::{Purpose, mix};
use super::{CallId, ChannelId, Engine};
use crate::call::Call;
use crate::{Error, Result};
use allhands_coll::placement::Placement;
use allhands_coll::selection::Selector;
use allhands_coll::shape::Collective;
use allhands_transport::network::Access;
use allhands_transport::{WorldRank, link};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

impl Engine {
    /// The members of a team of these world ranks, one of which is this rank. With `first_group` it is an inter-team.
    pub fn members(&self, world: Vec<WorldRank>, first_group: Option<u32>) -> Result<Members> {
        let mut sorted = world.clone();
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::argument(format_args!("world rank {} is listed twice", pair[0])));
        } else if let Some(last) = sorted.last().filter(|last| last.0 as usize >= self.seats.len()) {
            return Err(Error::argument(format_args!("the job has {} ranks, so no rank {last}", self.seats.len())));
        } else if first_group.is_some_and(|size| size == 0 || size as usize >= world.len()) {
            return Err(Error::argument("each group of an inter-team needs a rank"));
        }
        let rank = world.iter().position(|&rank| rank == self.rank);
        let rank = rank.ok_or_else(|| Error::argument("this rank is not among the team's ranks"))? as u32;
        let placement = Placement::new(world.iter().map(|rank| self.seats[rank.0 as usize]));
        let placement = if let Some(size) = first_group { placement.with_first_group(size) } else { placement };
        Ok(Members { rank, world, placement })
    }

    /// The number of ranks in the job.
    pub fn world_size(&self) -> u32 {
        self.seats.len() as u32
    }

    /// Opens a team's channel. All members give the same `key`, which they have never given for these members.
    pub fn open(&mut self, members: Arc<Members>, key: u64, name: String) -> Result<ChannelId> {
        let id = mix(mix(self.key, key), members.digest()).max(1);
        let lane_bytes = self.lane_bytes(&members, false);
        self.open_as(id, members, lane_bytes, name)
    }

    /// A key and a name for a channel made from this one: the same on all its ranks, and new after each of its calls.
    pub fn next_child(&self, id: ChannelId) -> (u64, String) {
        let parent = &self.channels[id.0];
        (mix(parent.id, parent.entered), format!("{}.{}", parent.name, parent.entered))
    }

    /// What messages call a channel.
    pub fn identifier(&self, id: ChannelId) -> u64 {
        self.channels[id.0].id
    }

    /// What errors call a team.
    pub fn name(&mut self, id: ChannelId) -> &mut String {
        &mut self.channels[id.0].name
    }

    /// The size of the network lanes of a team, or of one of its persistent calls.
    pub fn lane_bytes(&self, members: &Members, is_persistent: bool) -> usize {
        let pins = self.devices.link.as_ref().is_some_and(|link| !link.limits().cheap_registration);
        link::lane_bytes(members.world.len(), pins || is_persistent).min(self.config.max_lane_bytes)
    }

    /// Whether another channel can be opened.
    pub fn has_room(&mut self) -> bool {
        self.devices.lanes.has_room()
    }

    fn open_as(&mut self, id: u64, members: Arc<Members>, lane_bytes: usize, name: String) -> Result<ChannelId> {
        let on_node = self.node().ranks();
        let index_on_node =
            |&mate: &u32| on_node.binary_search(&members.world[mate as usize]).expect("seats name nodes");
        let mates = members.placement.node_mates(members.rank).iter().map(index_on_node).collect();
        // SAFETY: the engine owns both the lanes and the channel, and a channel does nothing when it is dropped.
        let lane = unsafe { self.devices.lanes.open(id, mates) }?;
        let selector = Selector::new(self.config.policy.clone(), self.conditions.clone());
        let depth = if members.placement.nodes().len() > 1 { Depth::DEEP } else { Depth::SHALLOW };
        Ok(ChannelId(self.channels.insert(Channel {
            id,
            name,
            planner: Planner::new(members, selector),
            cache: Default::default(),
            executor: Executor::new(lane, lane_bytes),
            queue: VecDeque::new(),
            entered: 0,
            hash: id,
            depth,
            next_slot: self.config.first_slot,
            standing: None,
            failure: None,
            is_closing: false,
            is_awaited: false,
            is_held: true,
            is_listed: false,
            vigil: Default::default(),
        })))
    }

    /// Gives a call a channel of its own, so that ranks may [restart](Engine::restart) such calls in different orders.
    /// It counts as a call of the team, but waits for nobody. With `register`, its buffers are registered once, if
    /// the network has a use for that and the locked memory for it.
    ///
    /// # Safety
    /// With `register`, the buffers stay mapped until the channel is released.
    pub unsafe fn persist(&mut self, team: ChannelId, call: &Call, register: bool) -> Result<ChannelId> {
        let refused = |error: Error| error.within(call.shape.collective);
        let checked = self.plan(team, call)?;
        checked.layout.check_memory(call.input, call.output).map_err(refused)?;
        let (id, parent) = (mix(self.next_child(team).0, !0).max(1), &self.channels[team.0]);
        let (members, name) =
            (parent.planner.members.clone(), format!("{}.{} (persistent)", parent.name, parent.entered + 1));
        let lane_bytes = self.lane_bytes(&members, true);
        let origin = (parent.id, parent.entered);
        let child = self.open_as(id, members, lane_bytes, name)?;
        (self.channels[child.0].vigil.parent, self.channels[child.0].depth) = (Some(origin), Depth::SHALLOW);

        let parent = &mut self.channels[team.0];
        parent.enter(checked, call.input.start, call.output.start, Purpose::Persist);
        let destination = Destination { channel: id, lane_bytes, link: self.devices.link.as_mut() };
        let plan = parent.planner.plan(call, &self.config, destination).map_err(refused);
        let plan = Rc::new(plan.inspect_err(|_| self.release(child))?);
        let mut regions = Vec::new();
        if let Some(link) = self.devices.link.as_mut().filter(|link| register && !link.limits().cheap_registration) {
            for (memory, bytes) in [(call.input, plan.layout.needs[0]), (call.output, plan.layout.needs[1])] {
                // Bounce buffers serve what is not registered, so a refusal costs only a copy.
                if plan.uses_network
                    && bytes > lane_bytes / 4
                    && link.registered(memory.start, bytes, Some(id)).is_none()
                {
                    // SAFETY: the caller's promise.
                    let region = unsafe { link.register(memory.start, bytes, Access::RemoteWrite, Some(id)) };
                    regions.extend(region.ok().map(|region| (memory.start, region.id)));
                }
            }
        }
        self.channels[child.0].standing =
            Some(Standing { plan, input: call.input.start, output: call.output.start, regions });
        Ok(child)
    }

    /// Starts the channel's last call, unless that has been done. `None` means that it is over.
    pub fn close(&mut self, id: ChannelId) -> Result<Option<CallId>> {
        self.channels[id.0].is_awaited = true;
        self.begin_closing(id)
    }

    fn begin_closing(&mut self, id: ChannelId) -> Result<Option<CallId>> {
        let channel = &self.channels[id.0];
        if channel.is_closing {
            return Ok(Some(CallId(channel.entered.saturating_sub(1))));
        }
        // SAFETY: a barrier has no buffers.
        let started = unsafe { self.start_for(id, &Call::new(Collective::Barrier), Purpose::Free, 0) };
        let channel = &mut self.channels[id.0];
        channel.is_closing = true;
        channel.cache.clear();
        started
    }

    /// Gives up the right to name a channel. It closes in the background, after the calls that it still has.
    pub fn release(&mut self, id: ChannelId) {
        // The holder has been told of a failure so far, or did not ask.
        let was_sound = self.channels[id.0].failure.is_none();
        if let Err(error) = self.begin_closing(id)
            && was_sound
        {
            self.unheard.get_or_insert(error);
        }
        let channel = &mut self.channels[id.0];
        channel.is_held = false;
        for (start, region) in channel.standing.take().map(|standing| standing.regions).unwrap_or_default() {
            self.devices.link().deregister(start, region);
        }
        if !channel.is_listed {
            self.tidy(id.0);
        }
    }

    /// Starts to close every channel.
    pub fn close_all(&mut self) {
        self.watch.is_finishing = true;
        let open: Vec<usize> = self.channels.iter().map(|(index, _)| index).collect();
        for index in open {
            if self.channels[index].failure.is_none()
                && let Err(error) = self.begin_closing(ChannelId(index))
            {
                self.unheard.get_or_insert(error);
            }
        }
    }

    /// The first failure that no call has returned: that of a channel that was closing.
    pub fn take_unheard(&mut self) -> Option<Error> {
        self.unheard.take()
    }

    /// Whether any channel has failed.
    pub fn has_failed(&self) -> bool {
        self.channels.iter().any(|(_, channel)| channel.failure.is_some())
    }

    /// Frees what a channel with no call left does not need.
    #[inline]
    pub(super) fn tidy(&mut self, index: usize) {
        let channel = &mut self.channels[index];
        // Only calls that cannot be sliced exceed the bound by more than the padding between their buffers.
        if channel.executor.scratch.bytes() > 2 * self.config.scratch_bytes && !channel.vigil.holds_buffers {
            channel.executor.scratch = Default::default();
        }
        // A failed channel keeps its lanes for good: a peer may still write to them, or ask why it failed.
        if !channel.is_held && channel.failure.is_none() {
            self.remove(index);
        }
    }

    #[cold]
    fn remove(&mut self, index: usize) {
        let channel = self.channels.remove(index);
        self.devices.lanes.close(channel.executor.lane);
        self.windows.reclaim(ChannelId(index), self.devices.lanes.node(), self.devices.link.as_mut());
        if let Some(link) = &mut self.devices.link {
            link.close(channel.id);
        }
    }

    /// Poisons a channel because of its oldest call.
    #[cold]
    pub(super) fn fail(&mut self, index: usize, error: Error) {
        let channel = &self.channels[index];
        let error = match channel.queue.front() {
            Some(run) => error.within(format_args!("{}, {}", channel.describe(run.number), run.signature)),
            None => error.within(format_args!("team {}", channel.name)),
        };
        self.poison(index, error);
    }

    /// Ends a channel's calls, now and later, with `error`. They are over once nothing touches their buffers.
    #[cold]
    pub(super) fn poison(&mut self, index: usize, error: Error) {
        let channel = &mut self.channels[index];
        if channel.failure.is_some() {
            return;
        }
        let first = channel.queue.front().map_or(channel.entered, |run| run.number);
        let error = self.announce(index, first, error);
        let channel = &mut self.channels[index];
        channel.executor.lane.mark_failed();
        if channel.is_closing && !channel.is_awaited {
            self.unheard.get_or_insert_with(|| error.clone());
        }
        channel.failure = Some((first, error));
        channel.queue.clear();
        self.record_progress(index);
    }

    /// Poisons a channel that this rank will make no more calls on.
    pub fn give_up(&mut self, id: ChannelId, reason: &str) {
        self.fail(id.0, Error::new(crate::ErrorKind::Lost, reason));
    }

    /// Poisons every channel. On return nothing touches their buffers.
    #[cold]
    pub fn fail_all(&mut self, error: &Error) {
        let all: Vec<usize> = self.channels.iter().map(|(index, _)| index).collect();
        all.into_iter().for_each(|index| self.fail(index, error.clone()));
        self.release_buffers(true);
    }
}
