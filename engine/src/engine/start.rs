//! Starting a call: from its arguments to its end, or else to its place in the channel's queue.

use super::channel::{Channel, Queued};
use super::{CallId, ChannelId, Engine};
use crate::Result;
use crate::call::Call;
use crate::caller::Caller;
use crate::executor::Devices;
use crate::plan::{Plan, Run, Size};
use crate::signature::Purpose;
use std::rc::Rc;

impl Engine {
    /// Starts a call, polling shared memory up to `spins` times if it is held up. `None` means that it is over.
    ///
    /// # Safety
    /// The call's buffers stay valid, and nothing else writes them or reads the output, until the call is over.
    #[inline(always)]
    pub unsafe fn start(&mut self, id: ChannelId, call: &Call, purpose: Purpose, spins: u32) -> Result<Option<CallId>> {
        let refused = |error: crate::Error| error.within(call.shape.collective);
        let channel = &mut self.channels[id.0];
        // If the way here was long, the readers have taken back what the last call prepared.
        channel.executor.ports.lane.prepare_slot(channel.next_slot, 0);
        channel.admit()?;
        let planner = &self.groups[channel.group].planner;
        let size = Size::of(call, &planner.members, &mut self.marks).map_err(refused)?;
        // SAFETY: the caller's promise, and binding checks the buffers against the plan.
        unsafe {
            let Some(plan) = planner.get(call, size) else { return self.plan_and_start(id, call, purpose, spins) };
            let mut run = Run::new(plan, call, size, &planner.members, &mut self.marks).map_err(refused)?;
            channel.enter(&mut run, purpose);
            match channel.launch(&run, &mut self.devices, &mut self.tables, self.queue_from, spins) {
                Ok(true) => Ok(None),
                outcome => self.follow_up(id.0, outcome),
            }
        }
    }

    /// # Safety
    /// As for [`Engine::start`].
    #[cold]
    #[inline(never)]
    unsafe fn plan_and_start(
        &mut self,
        id: ChannelId,
        call: &Call,
        purpose: Purpose,
        spins: u32,
    ) -> Result<Option<CallId>> {
        self.plan(id, call)?;
        // SAFETY: the caller's promise.
        unsafe { self.start_slowly(id, call, purpose, spins) }
    }

    /// As [`Engine::start`], for callers that are in no hurry and share one copy of it.
    ///
    /// # Safety
    /// As for [`Engine::start`].
    #[inline(never)]
    pub(crate) unsafe fn start_slowly(
        &mut self,
        id: ChannelId,
        call: &Call,
        purpose: Purpose,
        spins: u32,
    ) -> Result<Option<CallId>> {
        // SAFETY: the caller's promise.
        unsafe { self.start(id, call, purpose, spins) }
    }

    /// Starts a persistent call again. `None` means that it is over.
    ///
    /// # Safety
    /// As for [`Engine::start`], with the buffers that [`Engine::persist`] was given.
    #[inline]
    pub unsafe fn restart(&mut self, id: ChannelId, spins: u32) -> Result<Option<CallId>> {
        let channel = &mut self.channels[id.0];
        channel.executor.ports.lane.prepare_slot(channel.next_slot, 0);
        channel.admit()?;
        let persistent = channel.persistent.take().expect("the channel is a persistent call's");
        let mut run = persistent.run.run();
        channel.enter(&mut run, Purpose::Call);
        // SAFETY: the caller's promise, and the buffers were checked when the call was made.
        let outcome = unsafe { channel.launch(&run, &mut self.devices, &mut self.tables, self.queue_from, spins) };
        channel.persistent = Some(persistent);
        if let Ok(true) = outcome { Ok(None) } else { self.follow_up(id.0, outcome) }
    }

    /// Deals with a channel's newest call, which has joined its queue.
    #[inline(never)]
    fn follow_up(&mut self, index: usize, outcome: Result<bool>) -> Result<Option<CallId>> {
        let channel = &self.channels[index];
        let (call, uses_network) = (CallId(channel.entered - 1), channel.members.placement.nodes().len() > 1);
        self.list(index);
        let outcome = if self.recorder.is_some() { self.start_recorded(index) } else { outcome };
        let outcome = outcome.and_then(|_| self.channels[index].send_ahead(&mut self.devices));
        match outcome.and_then(|()| Ok(uses_network && self.devices.link().drain()?)) {
            Ok(_) => Ok(Some(call)),
            Err(error) => {
                self.fail(index, error);
                self.channels[index].outcome(call.0).map_or(Ok(Some(call)), |outcome| outcome.map(|()| None))
            }
        }
    }

    /// A call's plan and size. Its listed blocks, if any, are left in the engine's marks.
    pub(super) fn plan(&mut self, id: ChannelId, call: &Call) -> Result<(Rc<Plan>, Size)> {
        let refused = |error: crate::Error| error.within(call.shape.collective);
        let channel = &self.channels[id.0];
        channel.admit()?;
        let planner = &mut self.groups[channel.group].planner;
        let size = Size::of(call, &channel.members, &mut self.marks).map_err(refused)?;
        if let Some(plan) = planner.get(call, size) {
            return Ok((plan.clone(), size));
        }
        let (devices, marks, tables) = (&mut self.devices, &mut self.marks, &mut self.tables);
        let provide = |plan: &Plan| {
            let length = plan.marks();
            marks.resize(marks.len().max(length), 0);
            tables.resize_with(tables.len().max(1), Vec::new);
            tables.iter_mut().rev().take(1).for_each(|table| table.reserve(length.saturating_sub(table.len())));
            devices.provide_for(plan)
        };
        Ok((planner.make(call, size, &self.config, provide).map_err(refused)?, size))
    }
}

impl Channel {
    /// Runs a call that has just entered, if fewer than `queue_from` wait before it, and says whether it is over. If it
    /// is not, or has failed, it joins the queue.
    ///
    /// # Safety
    /// The run's buffers are as its plan needs them, until it is over.
    #[inline(always)]
    unsafe fn launch(
        &mut self,
        run: &Run,
        devices: &mut Devices,
        tables: &mut Vec<Vec<usize>>,
        queue_from: usize,
        spins: u32,
    ) -> Result<bool> {
        let outcome = match self.queue.len() < queue_from {
            // SAFETY: the caller's promise.
            true => unsafe { self.executor.begin(run, devices, spins) },
            false => Ok(false),
        };
        if !matches!(outcome, Ok(true)) {
            self.enqueue(run, tables);
        }
        outcome
    }

    #[inline(never)]
    fn enqueue(&mut self, run: &Run, tables: &mut Vec<Vec<usize>>) {
        let caller = (run.plan.kernel.is_some() || run.operator.is_some()).then(Caller::now);
        self.queue.push_back(Queued { run: run.save(tables.pop().unwrap_or_default()), caller, done: 0 });
    }
}
