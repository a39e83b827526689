//! Active messages. They wait in a mailbox like any others, and the library receives them there for their handlers.

use super::{Owner, Role};
use crate::engine::{ChannelId, Engine};
use crate::message::mailbox::{Body, Held};
use crate::message::record::{Context, Control, Kind, clip};
use crate::message::{Active, Element, Half, Handler, Handlers, MessageId, REPLY, SETTLE_TAG, Storage, check_handler};
use crate::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What a team has for active messages besides their mailbox.
struct Inbox {
    team: ChannelId,
    handlers: Option<Handlers>,
    /// The first message that could not be run, until this rank has heard of it, and for each sender until it has.
    failure: Option<Error>,
    failures: FxHashMap<usize, Error>,
}

#[derive(Default)]
pub(super) struct Inboxes {
    by_context: FxHashMap<Context, Inbox>,
    /// The contexts that have messages.
    woken: Vec<Context>,
}

impl Inboxes {
    pub(super) fn wake(&mut self, context: Context) {
        if !self.woken.contains(&context) {
            self.woken.push(context);
        }
    }

    #[inline(always)]
    pub(super) fn has_work(&self) -> bool {
        !self.woken.is_empty()
    }

    /// Forgets a context, and returns the failure that this rank has not heard of. Its handlers have been taken.
    pub(super) fn remove(&mut self, context: Context) -> Option<Error> {
        self.woken.retain(|&woken| woken != context);
        let inbox = self.by_context.get_mut(&context)?;
        let failure = inbox.failure.take();
        if inbox.handlers.is_none() {
            self.by_context.remove(&context);
        }
        failure
    }

    fn element(&self, context: Context, tag: u32) -> Option<Element> {
        self.by_context.get(&context)?.handlers.as_ref()?.element(tag)
    }
}

impl Engine {
    /// Sets a team's handler of this number, and returns the one that it replaces, to be dropped outside the engine.
    pub fn set_handler(
        &mut self,
        team: ChannelId,
        number: u32,
        element: Element,
        handler: Handler,
    ) -> Result<Option<Handler>, (Error, Handler)> {
        let (context, is_threaded) = (self.context(team, Kind::Active), self.watch.is_threaded);
        let new = || Inbox { team, handlers: None, failure: None, failures: FxHashMap::default() };
        let inbox = self.messages.active.by_context.entry(context).or_insert_with(new);
        let handlers = inbox.handlers.get_or_insert_with(|| Handlers::new(is_threaded));
        match check_handler(number) {
            Err(error) => Err((error, handler)),
            Ok(()) if handlers.are_this_threads() => Ok(handlers.set(number, element, handler)),
            Ok(()) => {
                Err((Error::argument("a team's handlers must all be set by one thread, which runs them"), handler))
            }
        }
    }

    /// Whether a team has a handler.
    pub fn has_handlers(&self, team: ChannelId) -> bool {
        self.messages.active.by_context.contains_key(&self.context(team, Kind::Active))
    }

    /// Takes a team's handlers, to be dropped outside the engine.
    pub(crate) fn take_handlers(&mut self, team: ChannelId) -> Option<Handlers> {
        let context = self.context(team, Kind::Active);
        self.messages.active.by_context.get_mut(&context)?.handlers.take()
    }

    /// The first active message of a team that could not be run here, once.
    pub fn take_handler_failure(&mut self, team: ChannelId) -> Result<()> {
        let context = self.context(team, Kind::Active);
        self.messages.active.by_context.get_mut(&context).and_then(|inbox| inbox.failure.take()).map_or(Ok(()), Err)
    }

    /// Starts to send an active message, whose tag is its handler's number. `None` means that it is over.
    ///
    /// # Safety
    /// Its data stays valid and unchanged until it is over.
    pub unsafe fn start_active(&mut self, team: ChannelId, half: &Half) -> Result<Option<MessageId>> {
        check_handler(half.tag)?;
        // SAFETY: the caller's promise.
        unsafe { self.send_in(team, self.context(team, Kind::Active), half) }
    }

    /// Starts a wait for each rank that has not shown that it has run this one's active messages.
    pub fn start_settling(&mut self, team: ChannelId) -> Vec<MessageId> {
        self.flush_context(team, self.context(team, Kind::Active), SETTLE_TAG)
    }

    /// Whether a reply has arrived on a team and not been run. It is an error if it waits for a handler to be set.
    pub fn has_replies(&self, team: ChannelId) -> Result<bool> {
        let context = self.context(team, Kind::Active);
        let Some(mailbox) = self.messages.mailboxes.get(&context) else { return Ok(false) };
        let is_reply = |held: &Held| (REPLY..2 * REPLY).contains(&held.envelope.tag);
        let Some(peer) = mailbox.senders().find(|&peer| mailbox.held(peer).any(is_reply)) else { return Ok(false) };
        match mailbox.held(peer).next().map(|held| held.envelope.tag).filter(|&tag| !self.can_run(context, tag)) {
            None => Ok(true),
            Some(tag) => {
                let (rank, number) = (self.rank_in(team, peer), tag % REPLY);
                let cause =
                    format!("rank {rank} has sent a message for handler {number}, which this thread has not set");
                Err(Error::argument(format_args!("flush of the active messages: {cause}; set it first")))
            }
        }
    }

    fn can_run(&self, context: Context, tag: u32) -> bool {
        let handlers = self.messages.active.by_context.get(&context).and_then(|inbox| inbox.handlers.as_ref());
        tag == SETTLE_TAG || handlers.is_some_and(|it| it.element(tag).is_some() && it.are_this_threads())
    }

    /// Whether an active message waits here for anything but its handler to be set.
    pub(in crate::engine) fn has_runnable(&self) -> bool {
        let active = &self.messages.active;
        active.woken.iter().filter_map(|context| Some((*context, self.messages.mailboxes.get(context)?))).any(
            |(context, mailbox)| {
                let mut firsts =
                    mailbox.senders().filter_map(|peer| mailbox.held(peer).next()).map(|held| held.envelope.tag);
                firsts.any(|tag| tag == SETTLE_TAG || active.element(context, tag).is_some())
            },
        )
    }

    /// Runs the active messages that this thread can, each sender's in order, and says whether there were any.
    #[inline(never)]
    pub(super) fn run_handlers(&mut self) -> bool {
        let mut moved = false;
        for context in SmallVec::<[Context; 4]>::from_slice(&self.messages.active.woken) {
            let senders: SmallVec<[usize; 8]> = self.messages.mailbox(context).senders().collect();
            for peer in senders {
                while self.run_next(context, peer) {
                    moved = true;
                }
            }
            if self.messages.mailbox(context).senders().len() == 0 {
                self.messages.active.woken.retain(|&woken| woken != context);
            }
        }
        moved
    }

    /// Takes one step with a peer's oldest message, if one can be taken.
    fn run_next(&mut self, context: Context, peer: usize) -> bool {
        let Some(&mut Held { envelope, bytes, ref body }) = self.messages.mailbox(context).get((peer, 0)) else {
            return false;
        };
        let arriving = if let Body::Arriving(id) = *body { Some(id) } else { None };
        if !self.can_run(context, envelope.tag) || arriving.is_some_and(|id| self.messages.running(id).is_some()) {
            return false;
        }
        let mut held = self.messages.mailbox(context).take((peer, 0));
        self.messages.peers[peer].held -= 1;
        let Some(element) = self.messages.active.element(context, envelope.tag).filter(|_| envelope.tag != SETTLE_TAG)
        else {
            self.settle(context, peer, held);
            return true;
        };
        let team = self.messages.active.by_context[&context].team;
        let outcome = match held.body {
            _ if element != envelope.element() => {
                let cause = format!(
                    "it is {}, but the handler takes {element}; give both the same type",
                    envelope.element().times(bytes)
                );
                self.discard(peer, held, &cause);
                Err(Error::new(ErrorKind::Mismatch, cause))
            }
            Body::Here(ref mut storage) => {
                self.credit(peer, bytes);
                self.run_handler(context, peer, envelope.tag, storage)
            }
            Body::Arriving(id) => {
                let mut storage = self.messages.operations[id.index].storage.take().expect("it has its own room");
                let outcome = self.take_outcome(id).expect("it is not running");
                outcome.and_then(|_| self.run_handler(context, peer, envelope.tag, &mut storage))
            }
            Body::AtSender(offer) => match Storage::new(bytes) {
                Ok(mut storage) => {
                    let half = Half {
                        memory: storage.memory(),
                        element,
                        ..Half::empty(self.rank_in(team, peer), envelope.tag)
                    };
                    let id = self.add_operation(Role::Receive, team, context, Some(peer), &half);
                    self.messages.operations[id.index].storage = Some(storage);
                    self.accept_offer(id.index, peer, envelope, bytes, offer);
                    self.messages.mailbox(context).put_back(peer, Held { envelope, bytes, body: Body::Arriving(id) });
                    self.messages.peers[peer].held += 1;
                    Ok(())
                }
                Err(error) => {
                    self.discard(peer, held, &error.to_string());
                    Err(error)
                }
            },
        };
        if let Err(error) = outcome {
            let (from, channel) = (self.rank_in(team, peer), &self.channels[team.0]);
            let (own, number) = (channel.members.rank - channel.members.own_group().start, envelope.tag % REPLY);
            let place = format!(
                "an active message from rank {from} for handler {number} of rank {own} on team {}",
                channel.name
            );
            let (inbox, error) =
                (self.messages.active.by_context.get_mut(&context).expect("it has a handler"), error.within(place));
            inbox.failure.get_or_insert_with(|| error.clone());
            inbox.failures.entry(peer).or_insert(error);
        }
        true
    }

    /// Tells a peer that its earlier messages have run, or why one has not.
    fn settle(&mut self, context: Context, peer: usize, held: Held) {
        let Body::AtSender(offer) = held.body else { return };
        match self.messages.active.by_context.get_mut(&context).and_then(|inbox| inbox.failures.remove(&peer)) {
            Some(error) => self.tell_peer(peer, &Control::Refusal { id: offer.id, reason: clip(error) }),
            None => self.grant_nothing(peer, offer.id),
        }
    }

    fn run_handler(&mut self, context: Context, peer: usize, tag: u32, payload: &mut Storage) -> Result<()> {
        let (team, memory) = (self.messages.active.by_context[&context].team, payload.memory());
        let rank = self.rank_in(team, peer);
        let mut message = Active { rank, data: memory.start, bytes: memory.bytes, tag, replies: Vec::new() };
        let inbox = self.messages.active.by_context.get_mut(&context);
        let outcome = inbox.and_then(|inbox| inbox.handlers.as_mut()).expect("it has a handler").run(&mut message);
        for (tag, element, mut storage) in message.replies {
            let half = Half { memory: storage.memory(), element, ..Half::empty(rank, tag) };
            // SAFETY: the send keeps the storage.
            let id = unsafe { self.queue_send(team, context, peer, &half) };
            self.messages.operations[id.index].storage = Some(storage);
            self.disown(id, Owner::Nobody);
        }
        outcome.map_err(|cause| Error::new(ErrorKind::Operator, format_args!("the handler failed: {cause}")))
    }
}
