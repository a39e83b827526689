//! Driving messages on a team, for the Rust and C interfaces to wrap.

use super::Team;
use crate::call::{Call, Memory};
use crate::engine::{Begun, Engine, Pending, Purpose};
use crate::message::{Arrived, Element, Half, Handler, Message, MessageId, Outcome};
use crate::{Error, Result};
use allhands_coll::shape::Collective;

impl Team {
    /// Sends and receives, and waits until both are over.
    ///
    /// # Safety
    /// The buffers are valid, and nothing else writes them or reads what is received, until it returns.
    #[inline(always)]
    pub unsafe fn run_message(&self, message: &Message) -> Outcome {
        // SAFETY: the caller's promise.
        match unsafe { self.begin_message(message, Some(self.spins)) }? {
            Begun::Over(arrived) => Ok(arrived),
            Begun::Running(id) => self.wait_message(id),
        }
    }

    /// Starts a message without waiting for any peer. `None` means that it is over, and received nothing.
    ///
    /// # Safety
    /// As for [`Team::run_message`], until its outcome has been taken.
    #[inline(always)]
    pub unsafe fn start_message(&self, message: &Message) -> Result<Option<MessageId>> {
        // SAFETY: the caller's promise.
        let Begun::Running(id) = unsafe { self.begin_message(message, None) }? else { return Ok(None) };
        self.runtime().wake_progress();
        Ok(Some(id))
    }

    /// # Safety
    /// As for [`Team::start_message`].
    #[inline(always)]
    unsafe fn begin_message(&self, message: &Message, spins: Option<u32>) -> Result<Begun> {
        /// Most callers know which halves they have, and so reach a copy of this that has no tests for the other.
        #[inline(always)]
        unsafe fn begin(team: &Team, halves: [Option<&Half>; 2], spins: Option<u32>) -> Result<Begun> {
            team.shared.try_with(
                #[inline(always)]
                // SAFETY: the caller's promise, here and below.
                |engine| unsafe { engine.start_message(team.channel, halves, spins) },
            )
        }
        #[inline(never)]
        unsafe fn send(team: &Team, half: &Half) -> Result<Begun> {
            // SAFETY: as above.
            unsafe { begin(team, [Some(half), None], None) }
        }
        #[inline(never)]
        unsafe fn receive(team: &Team, half: &Half, spins: Option<u32>) -> Result<Begun> {
            // SAFETY: as above.
            unsafe { begin(team, [None, Some(half)], spins) }
        }
        #[inline(never)]
        unsafe fn any(team: &Team, message: &Message, spins: Option<u32>) -> Result<Begun> {
            // SAFETY: as above.
            unsafe { begin(team, message.halves(), spins) }
        }
        // SAFETY: as above.
        unsafe {
            match message.halves() {
                [Some(half), None] => send(self, half),
                [None, Some(half)] => receive(self, half, spins),
                _ => any(self, message, spins),
            }
        }
    }

    /// Waits until a message is over, and takes its outcome.
    #[inline(never)]
    pub fn wait_message(&self, id: MessageId) -> Outcome {
        self.runtime().wait_for(
            &[(self.channel, Pending::Message(id))],
            #[inline(always)]
            |engine| engine.take_outcome(id),
        )
    }

    /// Takes a message's outcome if it is over, after advancing this rank's calls once if it was not.
    pub fn test_message(&self, id: MessageId) -> Option<Outcome> {
        let outcome = |engine: &mut Engine| engine.take_outcome(id);
        self.runtime().with(outcome).or_else(|| self.runtime().test(outcome))
    }

    /// Waits for a collective or a message.
    #[inline(always)]
    pub fn wait_pending(&self, pending: Pending) -> Outcome {
        match pending {
            Pending::Call(call) => self.wait(call).map(|()| None),
            Pending::Message(id) => self.wait_message(id),
        }
    }

    /// Tests a collective or a message.
    #[inline(always)]
    pub fn test_pending(&self, pending: Pending) -> Option<Outcome> {
        match pending {
            Pending::Call(call) => self.test(call).map(|outcome| outcome.map(|()| None)),
            Pending::Message(id) => self.test_message(id),
        }
    }

    /// Whether a message is over. It advances nothing.
    pub fn is_message_over(&self, id: MessageId) -> bool {
        self.runtime().with(|engine| engine.is_message_over(id))
    }

    /// Ends a receive that no message has matched, and says whether it was one. Its outcome is still to be taken.
    pub fn cancel(&self, id: MessageId) -> bool {
        self.runtime().with(|engine| engine.cancel(id))
    }

    /// Waits for a message that a receive with this rank and tag would take, and leaves it to be received.
    pub fn probe(&self, rank: u32, tag: u32) -> Result<Arrived> {
        let id = self.runtime().try_with(|engine| engine.start_probe(self.channel, rank, tag))?;
        Ok(self.wait_message(id)?.expect("nobody else can cancel the probe"))
    }

    /// The same if such a message has arrived, after advancing this rank's calls once.
    pub fn try_probe(&self, rank: u32, tag: u32) -> Result<Option<Arrived>> {
        let id = self.runtime().try_with(|engine| engine.start_probe(self.channel, rank, tag))?;
        self.test_message(id).unwrap_or_else(|| {
            self.cancel(id);
            self.wait_message(id)
        })
    }

    /// Sends each of `sends`, whose tags are ignored, and receives all that other ranks send here. It is a call of the
    /// team. `room` is told what has arrived, in the order of the senders' ranks, and returns where each is to go.
    ///
    /// It follows Hoefler, Siebert and Lumsdaine (2010): a rank enters a barrier once its sends have arrived. Long ones
    /// have only been offered by then, so their data goes straight to its room.
    ///
    /// # Safety
    /// The sends' data, and the room for each message's bytes, are valid and otherwise untouched until it returns.
    pub unsafe fn sparse_exchange(
        &self,
        sends: &[Half],
        element: Element,
        room: impl FnOnce(&[Arrived]) -> Result<Vec<*mut u8>>,
    ) -> Result<()> {
        let (runtime, mut started) = (self.runtime(), Vec::new());
        let exchange = || {
            // SAFETY: the caller's promise, and all that is started is waited for below.
            let (tag, flushes) =
                runtime.try_with(|engine| unsafe { engine.start_sparse(self.channel, sends, &mut started) })?;
            let failed = |error: Error| runtime.with(|engine| engine.fail_team(self.channel, error));
            self.wait_for_all(flushes, Ok(())).map_err(failed)?;
            // SAFETY: a barrier has no buffers.
            unsafe { self.run_for(&Call::new(Collective::Barrier), Purpose::Sparse) }?;
            let arrivals = runtime.with(|engine| engine.sparse_arrivals(self.channel, tag));
            // Without room the receives fail, which is what tells the senders.
            let (room, outcome) = room(&arrivals).map_or_else(|error| (Vec::new(), Err(error)), |room| (room, Ok(())));
            for (index, &Arrived { rank, bytes, .. }) in arrivals.iter().enumerate() {
                let memory = room.get(index).map_or(Memory::NONE, |&start| Memory { start, bytes });
                let half = Half { memory, pattern: None, element, rank, tag };
                // SAFETY: as above.
                started.push(runtime.try_with(|engine| unsafe { engine.receive_sparse(self.channel, &half) })?);
            }
            outcome
        };
        let outcome = exchange();
        self.wait_for_all(started, outcome)
    }

    /// Waits for messages and returns the first error. If `outcome` is one already, it gives up on them first.
    fn wait_for_all(&self, messages: Vec<MessageId>, outcome: Result<()>) -> Result<()> {
        if let Err(error) = &outcome {
            messages.iter().for_each(|&id| self.runtime().with(|engine| engine.give_up_on(id, error)));
        }
        messages.into_iter().fold(outcome, |outcome, id| outcome.and(self.wait_message(id).map(drop)))
    }

    /// Sets what runs, on this thread, for this team's active messages with this number.
    pub fn set_handler(&self, number: u32, element: Element, handler: Handler) -> Result<()> {
        // A handler may own a team, so none is dropped inside the engine.
        let replaced =
            self.runtime().try_with(|engine| Ok(engine.set_handler(self.channel, number, element, handler)))?;
        replaced.map(drop).map_err(|(error, _)| error)
    }

    /// Sends an active message, whose tag is its handler's number, and waits until its data may be changed.
    ///
    /// # Safety
    /// The data is valid and unchanged until it returns.
    pub unsafe fn send_active(&self, half: &Half) -> Result<()> {
        // SAFETY: the caller's promise.
        let started = self.shared.try_with(|engine| unsafe { engine.start_active(self.channel, half) })?;
        started.map_or(Ok(()), |id| self.wait_message(id).map(drop))
    }

    /// Waits until all the active messages that this rank has sent on the team have run, and their replies too.
    pub fn flush_active(&self) -> Result<()> {
        let settling = self.runtime().try_with(|engine| Ok(engine.start_settling(self.channel)))?;
        self.wait_for_all(settling, Ok(()))?;
        self.runtime().wait(|engine| match engine.has_replies(self.channel) {
            Ok(true) => None,
            done => Some(done.and_then(|_| engine.take_handler_failure(self.channel))),
        })
    }

    /// Advances this rank's calls once, which runs the active messages that have arrived.
    pub fn poll(&self) -> Result<()> {
        self.runtime().try_with(|_| Ok(()))?;
        if !self.runtime().with(|engine| engine.progress(0)) {
            self.runtime().give_way();
        }
        self.runtime().with(|engine| engine.take_handler_failure(self.channel))
    }

    /// Readies the team to move to another thread.
    pub fn leave_thread(&self) -> Result<()> {
        self.runtime().try_with(|engine| {
            if engine.has_handlers(self.channel) {
                return Err(Error::argument(
                    "a team with handlers cannot leave their thread; set them after moving it",
                ));
            } else if std::sync::Arc::strong_count(&self.handle) > 1 {
                engine.set_shared(self.channel);
            }
            Ok(())
        })
    }
}
