//! Opening, poisoning and closing channels.
//!
//! Opening is local: every rank derives the same identifier, and finds its peers when it first needs them. Closing is
//! a barrier that runs like any other call, so it exposes a mismatch that no later call would, and when it is over no
//! message of the channel is left in flight.

use super::channel::{Channel, FAR_HISTORY, Persistent, Phase};
use super::findings::Findings;
use super::{CallId, ChannelId, Engine};
use crate::call::Call;
use crate::executor::Executor;
use crate::members::Members;
use crate::plan::Run;
use crate::signature::{Purpose, mix};
use crate::{Error, ErrorKind, Result};
use allhands_coll::shape::Collective;
use allhands_transport::link;
use allhands_transport::network::Access;
use std::collections::VecDeque;
use std::sync::Arc;

impl Engine {
    /// Opens a team's channel. All members give the same `key`, which they have never given for these members.
    pub fn open(&mut self, members: Arc<Members>, key: u64, name: String) -> Result<ChannelId> {
        self.has_room();
        self.open_at_once(members, key, name)
    }

    /// The same from inside [`Engine::progress`], which it does not call.
    pub(super) fn open_at_once(&mut self, members: Arc<Members>, key: u64, name: String) -> Result<ChannelId> {
        let id = mix(mix(self.key, key), members.digest).max(1);
        self.open_as(id, members, false, name)
    }

    /// Says that a team's other ranks open it only for their first call. If this rank makes none, it then closes the
    /// team without them.
    pub fn set_lazy(&mut self, id: ChannelId) {
        self.channels[id.0].is_lazy = true;
    }

    /// A key and a name for a channel made from this one: the same on all its ranks, and new after each of its calls.
    pub fn next_child(&self, id: ChannelId) -> (u64, String) {
        let parent = &self.channels[id.0];
        (mix(parent.id(), parent.entered), format!("{}.{}", parent.name, parent.entered))
    }

    /// What messages call a channel.
    pub fn identifier(&self, id: ChannelId) -> u64 {
        self.channels[id.0].id()
    }

    /// What errors call a team.
    pub fn name(&mut self, id: ChannelId) -> &mut String {
        &mut self.channels[id.0].name
    }

    /// The size of the network lanes of a team, or of one of its persistent calls.
    pub fn lane_bytes(&self, members: &Members, is_persistent: bool) -> usize {
        let pins = self.devices.link.as_ref().is_some_and(|link| !link.limits().cheap_registration);
        link::lane_bytes(members.size(), pins || is_persistent).min(self.config.max_lane_bytes)
    }

    /// Whether another channel can be opened.
    pub fn has_room(&mut self) -> bool {
        // A program whose calls never have to wait would otherwise never finish closing its teams.
        if !self.listed.is_empty() || self.recovery_has_work() {
            self.progress(0);
        }
        self.devices.lanes.has_room()
    }

    fn open_as(&mut self, id: u64, members: Arc<Members>, is_persistent: bool, name: String) -> Result<ChannelId> {
        let group = self.join_group(&members);
        // SAFETY: the engine owns both the lanes and the channel, and a channel does nothing when it is dropped.
        let lane = unsafe { self.devices.lanes.open(id, &self.groups[group].mates, self.groups[group].own) };
        let lane = lane.inspect_err(|_| self.leave_group(group))?;
        let spans_nodes = members.placement.nodes().len() > 1;
        let index = self.channels.insert(Channel {
            executor: Executor::new(id, lane, self.lane_bytes(&members, is_persistent)),
            queue: VecDeque::with_capacity(1),
            senders_done: 0,
            entered: 0,
            hash: id,
            next_slot: self.config.first_slot,
            group,
            failure: None,
            phase: Phase::Open,
            far_history: spans_nodes
                .then(|| self.spare_history.take().unwrap_or_else(|| Vec::with_capacity(FAR_HISTORY))),
            persistent: None,
            members,
            name,
            is_awaited: false,
            is_held: true,
            is_lazy: false,
            is_pair: false,
            flushes: 0,
            listed_at: None,
            watch: Findings::new(self.watch.is_finishing),
        });
        self.listed.reserve(self.channels.len() - self.listed.len());
        if spans_nodes {
            self.far_channels.insert(id, index);
        }
        Ok(ChannelId(index))
    }

    /// Gives a call a channel of its own, so that ranks may [restart](Engine::restart) such calls in different orders.
    /// It counts as a call of the team, but waits for nobody. With `register`, its buffers are registered once, if
    /// the network has a use for that and the locked memory for it.
    ///
    /// # Safety
    /// With `register`, the buffers stay mapped until the channel is released.
    pub unsafe fn persist(&mut self, team: ChannelId, call: &Call, register: bool) -> Result<ChannelId> {
        let (plan, size) = self.plan(team, call)?;
        let parent = &self.channels[team.0];
        let run = Run::new(&plan, call, size, &parent.members, &mut self.marks);
        let run = run.map_err(|error| error.within(call.shape.collective))?;
        let (needs, run) = (run.needs(size), run.save(Vec::new()));
        let (id, origin) = (mix(mix(parent.id(), parent.entered), !0).max(1), (team.0, parent.id(), parent.entered));
        let name = format!("{}.{} (persistent)", parent.name, parent.entered + 1);
        let (members, mut regions) = (parent.members.clone(), Vec::new());
        let shortest = self.lane_bytes(&members, true) / 4;
        self.has_room();
        let child = self.open_as(id, members, true, name)?;
        self.channels[child.0].watch.parent = Some(origin);
        self.channels[team.0].enter(&mut run.run(), Purpose::Persist);

        let is_useful =
            |link: &&mut link::Link| register && plan.lowered.uses_network && !link.limits().cheap_registration;
        if let Some(link) = self.devices.link.as_mut().filter(is_useful) {
            for (buffer, start) in [call.input.start, call.output.start].into_iter().enumerate() {
                let bytes = if call.patterns[buffer].is_none() { needs[buffer] } else { 0 };
                // Bounce buffers serve what is not registered, so a refusal costs only a copy.
                if bytes > shortest && link.registered(start, bytes, Some(id)).is_none() {
                    // SAFETY: the caller's promise.
                    let region = unsafe { link.register(start, bytes, Access::RemoteWrite, Some(id)) };
                    regions.extend(region.ok().map(|region| (start, region.id)));
                }
            }
        }
        self.channels[child.0].persistent = Some(Box::new(Persistent { run, regions }));
        Ok(child)
    }

    /// Counts as a call of a team, so that a rank that makes another call there is found out. It moves no data.
    pub(super) fn enter_without_moving(&mut self, id: ChannelId, purpose: Purpose) -> Result<()> {
        let call = Call::new(Collective::Barrier);
        let (plan, size) = self.plan(id, &call)?;
        let channel = &mut self.channels[id.0];
        channel.enter(&mut Run::new(&plan, &call, size, &channel.members.clone(), &mut self.marks)?, purpose);
        Ok(())
    }

    /// Starts the channel's last call, unless that has been done. `None` means that it is over.
    pub fn close(&mut self, id: ChannelId) -> Result<Option<CallId>> {
        self.channels[id.0].is_awaited = true;
        self.begin_closing(id)
    }

    fn begin_closing(&mut self, id: ChannelId) -> Result<Option<CallId>> {
        let channel = &self.channels[id.0];
        let started = match channel.phase {
            _ if channel.watch.is_excused => Ok(None),
            Phase::Closing => Ok(Some(CallId(channel.entered.saturating_sub(1)))),
            Phase::Open if channel.is_lazy && channel.entered == 0 => Ok(None),
            Phase::Open => self.start_last_call(id),
        };
        self.channels[id.0].phase = Phase::Closing;
        self.recovery.review_early();
        // Without its barrier nothing shows that the peers have read what it sent, so its lane is not closed as usual.
        started.inspect_err(|error| self.poison(id.0, error.clone()))
    }

    fn start_last_call(&mut self, id: ChannelId) -> Result<Option<CallId>> {
        self.channels[id.0].admit()?;
        self.flush_team(id);
        // A call that has to wait for the flushes joins the queue unstarted.
        let queue_from = self.queue_from;
        self.queue_from *= usize::from(self.channels[id.0].flushes == 0);
        // SAFETY: a barrier has no buffers.
        let started = unsafe { self.start_slowly(id, &Call::new(Collective::Barrier), Purpose::Free, 0) };
        self.queue_from = queue_from;
        started
    }

    /// Gives up the right to name a channel. It closes in the background, after the calls that it still has.
    pub fn release(&mut self, id: ChannelId) {
        // The holder has been told of a failure so far, or did not ask.
        let was_sound = self.channels[id.0].failure.is_none() && !self.channels[id.0].is_pair;
        if let Err(error) = self.begin_closing(id)
            && was_sound
        {
            self.unheard.get_or_insert(error);
        }
        let channel = &mut self.channels[id.0];
        channel.is_held = false;
        for (start, region) in channel.persistent.take().map(|it| it.regions).unwrap_or_default() {
            self.devices.link().deregister(start, region);
        }
        if channel.listed_at.is_none() {
            self.remove_if_over(id.0);
        }
    }

    /// Starts to close every channel.
    pub fn close_all(&mut self) {
        self.watch.is_finishing = true;
        self.end_messages();
        let open: Vec<usize> = self.channels.iter().filter(|(_, it)| !it.is_pair).map(|(index, _)| index).collect();
        for index in open {
            if self.channels[index].failure.is_none()
                && let Err(error) = self.begin_closing(ChannelId(index))
            {
                self.unheard.get_or_insert(error);
            }
        }
        self.devices.lanes.mark_finalized();
        self.recovery.review_early();
    }

    /// The first failure that no call has returned: that of a channel that was closing.
    pub fn take_unheard(&mut self) -> Option<Error> {
        self.empty_all_mailboxes();
        self.unheard.take()
    }

    /// Whether any channel has failed.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Frees a channel that has no call left, if no handle names it.
    #[inline]
    pub(super) fn remove_if_over(&mut self, index: usize) {
        match &self.channels[index] {
            Channel { is_held: true, .. } => {}
            Channel { failure: None, .. } => self.remove(index),
            _ => self.remove_failed(index),
        }
    }

    #[inline(never)]
    pub(super) fn remove(&mut self, index: usize) {
        if let Err(error) = self.empty_mailboxes(ChannelId(index)) {
            self.unheard.get_or_insert(error);
        }
        let mut channel = self.channels.remove(index);
        let (id, has_failed) = (channel.id(), channel.failure.is_some());
        if let Some(mut history) = channel.far_history.take() {
            history.clear();
            self.spare_history = Some(history);
            self.far_channels.remove(&id);
            if has_failed {
                self.devices.link().retire_channel(id)
            } else {
                self.devices.link().close(id)
            }
            self.watch.forget(id);
        }
        match channel.entered {
            _ if has_failed => self.devices.lanes.abandon(channel.executor.ports.lane),
            0 => self.devices.lanes.discard(channel.executor.ports.lane),
            _ => self.devices.lanes.close(channel.executor.ports.lane),
        }
        self.recovery.note_freed(id, channel.watch.cause.filter(|_| has_failed));
        self.leave_group(channel.group);
        self.windows.reclaim(id, self.devices.lanes.node(), self.devices.link.as_mut());
    }

    /// Poisons a channel because of its oldest call.
    #[cold]
    pub(super) fn fail(&mut self, index: usize, error: Error) {
        let channel = &self.channels[index];
        if let Some(disagreement) = channel.executor.disagreement() {
            return self.poison(index, channel.length_mismatch(disagreement));
        }
        let error = match channel.oldest() {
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
        let first = channel.oldest().map_or(channel.entered, |run| run.number);
        let error = self.announce(index, first, error);
        let channel = &mut self.channels[index];
        channel.executor.ports.lane.mark_failed();
        if channel.phase == Phase::Closing && !channel.is_awaited && !channel.is_pair && !channel.watch.is_excused {
            self.unheard.get_or_insert_with(|| error.clone());
        }
        channel.failure = Some((first, error));
        channel.queue.clear();
        self.has_failed = true;
        self.release_buffers(false);
        self.record_progress(index);
    }

    /// Poisons a channel that this rank will make no more calls on.
    pub fn give_up(&mut self, id: ChannelId, reason: &str) {
        self.fail(id.0, Error::new(ErrorKind::Lost, reason));
    }

    /// Poisons every channel. On return nothing touches their buffers.
    #[cold]
    pub fn fail_all(&mut self, error: &Error) {
        let all: Vec<usize> = self.channels.iter().map(|(index, _)| index).collect();
        all.into_iter().for_each(|index| self.fail(index, error.clone()));
        self.fail_messages(error);
        self.release_buffers(true);
        self.resign(error);
    }
}
