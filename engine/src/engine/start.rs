//! Starting a call: from its plan to its end, or else to its place in the queue.
//!
//! A brief call on an idle channel runs its fused instructions at once. Whatever is left of it, and any other call,
//! goes to the executor, and joins the queue only if that is held up.

use super::executor::{Patience, Run};
use super::fused::{self, Fused};
use super::plan::Plan;
use super::planner::Destination;
use super::{Bookmark, CallId, ChannelId, Engine, Purpose};
use crate::Result;
use crate::call::{Call, Memory};
use std::rc::Rc;

impl Engine {
    /// Starts a call, polling shared memory up to `spins` times if it is held up. `None` means that it is over.
    ///
    /// # Safety
    /// The call's buffers stay valid, and nothing else writes them or reads the output, until the call is over.
    #[inline(always)]
    pub unsafe fn start(&mut self, id: ChannelId, call: &Call, spins: u32) -> Result<Option<CallId>> {
        let plan = self.channels[id.0].cache.get(call).filter(|it| it.layout.plainly_fits(call.input, call.output));
        // SAFETY: the caller's promise, and the buffers were just checked.
        unsafe {
            match plan.cloned() {
                Some(plan) => self.start_planned(id.0, &plan, [call.input.start, call.output.start], spins),
                None => self.start_for(id, call, Purpose::Call, spins),
            }
        }
    }

    /// A bookmark for [`Engine::start_again`], if the call's plan is cached.
    pub fn bookmark(&self, id: ChannelId, call: &Call) -> Option<Bookmark> {
        self.channels[id.0].cache.bookmark(call)
    }

    /// As [`Engine::start`], for the call that was bookmarked on this channel, with another input and output. `None`
    /// means that it has not started and must be made in full: the plan is forgotten, or the buffers need a look.
    ///
    /// # Safety
    /// As for [`Engine::start`], the bookmark is this channel's, and the buffers are long enough.
    #[inline(always)]
    pub unsafe fn start_again(
        &mut self,
        id: ChannelId,
        bookmark: Bookmark,
        buffers: [*mut u8; 2],
        spins: u32,
    ) -> Option<Result<Option<CallId>>> {
        let [input, output] = buffers.map(|start| Memory::unbounded(start));
        // SAFETY: the caller's promise, and the rest is checked. Starting a call does not empty the cache, so the
        // plan outlasts that without a reference of its own.
        unsafe {
            let plan: *const _ =
                self.channels[id.0].cache.at(bookmark).filter(|it| it.layout.plainly_fits(input, output))?;
            Some(self.start_planned(id.0, &*plan, buffers, spins))
        }
    }

    /// # Safety
    /// The input and output are as the plan needs them, until the call is over.
    #[inline(always)]
    unsafe fn start_planned(
        &mut self,
        index: usize,
        plan: &Rc<Plan>,
        [input, output]: [*mut u8; 2],
        spins: u32,
    ) -> Result<Option<CallId>> {
        let channel = &mut self.channels[index];
        // SAFETY: the caller's promise.
        unsafe {
            if channel.is_ready_for(plan, self.direct_calls) {
                let run = channel.run_briefly(plan, input, output, &mut self.devices, spins);
                run.map_or(Ok(None), |run| self.go_on(index, run, spins))
            } else {
                self.enter_and_launch(index, plan.clone(), [input, output], Purpose::Call, spins)
            }
        }
    }

    /// # Safety
    /// As for [`Engine::start_planned`].
    #[inline(never)]
    unsafe fn enter_and_launch(
        &mut self,
        index: usize,
        plan: Rc<Plan>,
        [input, output]: [*mut u8; 2],
        purpose: Purpose,
        spins: u32,
    ) -> Result<Option<CallId>> {
        self.channels[index].admit()?;
        let run = self.channels[index].enter(plan, input, output, purpose);
        // SAFETY: the caller's promise.
        unsafe { self.launch(index, run, spins) }
    }

    /// Takes over a brief call where its fused instructions stopped.
    ///
    /// # Safety
    /// As for [`Engine::launch`].
    #[inline(never)]
    unsafe fn go_on(&mut self, index: usize, run: Run, spins: u32) -> Result<Option<CallId>> {
        let next = run.plan.last.fused.get(self.channels[index].executor.next);
        if !matches!(next, None | Some(Fused::Unfused | Fused::SendFar { .. })) {
            // It is held up, and has had its spins.
            return self.enqueue(index, run, Ok(false));
        }
        // SAFETY: the caller's promise.
        unsafe { self.launch(index, run, spins) }
    }

    /// As [`Engine::start`], for any purpose.
    ///
    /// # Safety
    /// As for [`Engine::start`].
    #[inline(never)]
    pub unsafe fn start_for(
        &mut self,
        id: ChannelId,
        call: &Call,
        purpose: Purpose,
        spins: u32,
    ) -> Result<Option<CallId>> {
        let plan = self.plan(id, call)?;
        plan.layout.check_memory(call.input, call.output).map_err(|error| error.within(call.shape.collective))?;
        // SAFETY: the caller's promise, and the buffers were checked against the plan.
        unsafe { self.enter_and_launch(id.0, plan, [call.input.start, call.output.start], purpose, spins) }
    }

    /// Starts a persistent call again. `None` means that it is over.
    ///
    /// # Safety
    /// As for [`Engine::start`], with the buffers that [`Engine::persist`] was given.
    #[inline]
    pub unsafe fn restart(&mut self, id: ChannelId, spins: u32) -> Result<Option<CallId>> {
        let channel = &self.channels[id.0];
        channel.admit()?;
        let standing = channel.standing.as_ref().expect("the channel is a persistent call's");
        let (plan, buffers) = (standing.plan.clone(), [standing.input, standing.output]);
        // SAFETY: the caller's promise, and the buffers were checked when the call was made.
        unsafe { self.start_planned(id.0, &plan, buffers, spins) }
    }

    /// # Safety
    /// The run's buffers are as its plan needs them, until it is over.
    unsafe fn launch(&mut self, index: usize, run: Run, spins: u32) -> Result<Option<CallId>> {
        let channel = &mut self.channels[index];
        let patience = Patience { spins, looks_ahead: false };
        let is_direct = channel.queue.len() < self.direct_calls;
        // SAFETY: the caller's promise.
        let outcome = is_direct.then(|| unsafe { channel.executor.advance(&run, &mut self.devices, patience) });
        if let Some(Ok(true)) = outcome
            && channel.executor.scratch.bytes() <= 2 * self.config.scratch_bytes
        {
            return Ok(None);
        }
        self.enqueue(index, run, outcome.unwrap_or(Ok(false)))
    }

    #[inline(never)]
    fn enqueue(&mut self, index: usize, run: Run, outcome: Result<bool>) -> Result<Option<CallId>> {
        let (channel, ticket, uses_network) = (&mut self.channels[index], CallId(run.number), run.plan.uses_network);
        if let Ok(true) = outcome {
            self.tidy(index);
            return Ok(None);
        }
        channel.queue.push_back(run);
        if !std::mem::replace(&mut channel.is_listed, true) {
            self.listed.push(index);
        }
        let outcome = if self.recorder.is_some() { self.start_recorded(index) } else { outcome };
        let flushed = outcome.and_then(|_| Ok(uses_network && self.devices.link().drain()?));
        match flushed {
            Ok(_) => Ok(Some(ticket)),
            Err(error) => {
                self.fail(index, error);
                self.channels[index].outcome(ticket.0).map_or(Ok(Some(ticket)), |outcome| outcome.map(|()| None))
            }
        }
    }

    /// A call's plan, from the cache or into it.
    pub(super) fn plan(&mut self, id: ChannelId, call: &Call) -> Result<Rc<Plan>> {
        let channel = &mut self.channels[id.0];
        channel.admit()?;
        if let Some(plan) = channel.cache.get(call) {
            return Ok(plan.clone());
        }
        let (lane_bytes, link) = (channel.executor.lane_bytes, self.devices.link.as_mut());
        let plan = channel.planner.plan(call, &self.config, Destination { channel: channel.id, lane_bytes, link });
        let plan = Rc::new(plan.map_err(|error| error.within(call.shape.collective))?);
        channel.cache.insert(call, plan.clone(), channel.planner.members.world.len(), self.config.cached_ops);
        // A call may first be held up long after it is warm, and must not allocate then.
        channel.executor.cursors.reserve(plan.last.instructions.len());
        channel.queue.reserve(1);
        self.devices.gathered.reserve(plan.last.instructions.iter().map(|it| it.sources.len()).max().unwrap_or(0));
        self.listed.reserve(1);
        self.devices.tiles.reserve(fused::FOLD_TILE_BYTES)?;
        Ok(plan)
    }
}
