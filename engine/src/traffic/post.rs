//! Cutting operations into fragments for the network, and taking the fragments back.
//!
//! A network keeps no order, so order is made here: whatever must follow the puts to a rank is not posted until they
//! have been delivered. That covers the last fragment of a put with a signal, too.
//!
//! A network moves only adjacent bytes. Gaps in the caller's memory are packed away in bounce buffers, and each gap in
//! the part ends a fragment, so that the target's processor need not take part.

use super::message::Message;
use super::part::Atomic;
use super::{Action, Carrier, Exposed, Fragment, Operation, Traffic, loan};
use crate::Result;
use allhands_transport::link::wire::Signal;
use allhands_transport::link::{Link, OTHER_TOKEN};
use allhands_transport::network::{self, Completion, Local, Posted, Put, Token};

/// A put this short is copied, which costs less than waiting for its delivery.
const MAX_COPIED_PUT_BYTES: usize = 8 << 10;
/// The longest fragment that goes through a bounce buffer.
const BOUNCE_BYTES: usize = 64 << 10;
/// The most fragments that a window has in flight to one rank.
const MAX_FRAGMENTS_IN_FLIGHT: u32 = 64;

impl Traffic {
    /// Queues an operation, posts what can be posted, and returns its serial number.
    ///
    /// # Safety
    /// The local memory stays valid and untouched while it [is held](Traffic::holds).
    pub(crate) unsafe fn submit(&mut self, link: &mut Link, rank: usize, operation: Operation) -> u64 {
        let (serial, number) = (self.next_serial, operation.number);
        self.next_serial += 1;
        self.operations.insert(serial, Operation { rank, ..operation });
        self.window(number).unsettled.insert(rank);
        self.window(number).peers[rank].queue.push_back(serial);
        if self.post_queue(link, number, rank) {
            self.queued.insert((number, rank));
        }
        serial
    }

    /// Posts what the network refused before, or what had to wait its turn.
    #[inline]
    pub(crate) fn advance(&mut self, link: &mut Link) {
        if !self.queued.is_empty() {
            let mut queued = std::mem::take(&mut self.queued);
            queued.retain(|&(number, rank)| self.post_queue(link, number, rank));
            self.queued = queued;
        }
    }

    /// Says whether something is left to post.
    fn post_queue(&mut self, link: &mut Link, number: u32, rank: usize) -> bool {
        if self.windows.get(&number).is_none_or(|window| window.failure.is_some()) {
            return false;
        }
        let mut post_all = || {
            while self.post_fragment(link, number, rank)? == Posted::Yes {}
            Ok(link.network().flush()?)
        };
        let outcome: Result<()> = post_all();
        let window = self.window(number);
        // The operations for a lost rank stand still, until whoever waits for them finds the loss.
        let is_lost = outcome.as_ref().is_err_and(|error| error.peer().is_some());
        window.failure = outcome.err().filter(|_| !is_lost);
        !is_lost && !window.peers[rank].queue.is_empty()
    }

    fn post_fragment(&mut self, link: &mut Link, number: u32, rank: usize) -> Result<Posted> {
        let window = self.windows.get_mut(&number).expect("the caller found it");
        let (world_rank, peer, limits) = (window.world[rank], &mut window.peers[rank], link.limits());
        let Some(&serial) = peer.queue.front() else { return Ok(Posted::Busy) };
        let operation = self.operations.get_mut(&serial).expect("a queued operation is held");
        let (action, start, left) =
            (operation.action, operation.local.wrapping_add(operation.posted), operation.bytes - operation.posted);

        let done = operation.posted;
        let (skipped, adjacent) = operation.remote_gaps.as_ref().map_or((done as isize, left), |it| it.run_at(done));

        let region = link.registered(start, left, None).map(|region| region.id);
        let must_bounce = operation.bounce.is_some()
            || operation.local_gaps.is_some()
            || match action {
                Action::Atomic(_) => window.has_nic_atomics,
                Action::Put { .. } if operation.bytes <= MAX_COPIED_PUT_BYTES => true,
                Action::Put { .. } | Action::Get => region.is_none() && limits.needs_local_region,
            };
        let lent = match action {
            _ if must_bounce => None,
            Action::Atomic(_) => Some(Local { start, bytes: left, region }),
            _ => link.network().lend_source(loan(window.channel, world_rank), Local { start, bytes: left, region }),
        };
        let is_bounced = lent.is_none();
        let bytes = left.min(adjacent).min(limits.max_transfer).min(if is_bounced { BOUNCE_BYTES } else { usize::MAX });
        let (is_put, signals) =
            (matches!(action, Action::Put { .. }), action == Action::Put { signal: true } && bytes == left);
        if peer.fragments_in_flight == MAX_FRAGMENTS_IN_FLIGHT || (signals || !is_put) && peer.undelivered_puts > 0 {
            return Ok(Posted::Busy);
        }
        if is_bounced && operation.bounce.is_none() {
            // Each rank may have one buffer whatever the others hold, so an absent rank delays nobody else.
            if peer.fragments_in_flight > 0 && !link.has_spare_buffers() {
                return Ok(Posted::Busy);
            }
            let bounce = operation.bounce.insert(link.borrow_buffer(bytes)?);
            if is_put {
                // SAFETY: the operation holds its source, and the buffer has room for the fragment.
                unsafe {
                    match &operation.local_gaps {
                        None => std::ptr::copy_nonoverlapping(start, bounce.data, bytes),
                        Some(gaps) => gaps.pack(operation.local, done, bounce.data, bytes),
                    }
                }
            }
        }

        let local = match &operation.bounce {
            Some(bounce) => bounce.local(),
            None => Local { bytes, ..lent.expect("what is not lent is bounced") },
        };
        let (index, target) = (self.fragments.vacant_key(), peer.remote.offset(operation.offset + skipped as usize));
        let (token, mut carrier) = (Token(OTHER_TOKEN | index as u64), Carrier::Lent);
        let posted = match action {
            Action::Put { .. } => {
                let (signal, completion) =
                    (signals.then(|| Signal::Other(peer.number).encode()), Completion::Delivered(token));
                // SAFETY: the fragment keeps its buffer, or the caller's memory held, until its token returns.
                unsafe { link.network().put(Put { peer: world_rank, source: local, target, signal, completion }) }?
            }
            // SAFETY: as above.
            Action::Get => unsafe { link.network().get(world_rank, target, local, token) }?,
            Action::Atomic(atomic) if window.has_nic_atomics => {
                let atomic = match atomic {
                    Atomic::Add(value) => network::Atomic::Add(value),
                    Atomic::Swap(new) => network::Atomic::CompareSwap { expected: operation.guess, new },
                    Atomic::CompareSwap { expected, new } => network::Atomic::CompareSwap { expected, new },
                };
                // SAFETY: as above, and bounce buffers are aligned.
                unsafe { link.network().atomic(world_rank, target, atomic, local, token) }?
            }
            Action::Atomic(atomic) => {
                let request =
                    Message::Request { number: peer.number, fragment: index, offset: operation.offset, atomic };
                link.send_other(world_rank, &request.encode())?;
                carrier = Carrier::Message;
                Posted::Yes
            }
        };
        if posted == Posted::Busy {
            return Ok(posted);
        }

        let carrier = operation.bounce.take().map_or(carrier, Carrier::Bounce);
        let fragment = Fragment { number, rank, peer: world_rank, serial, action, start: done, carrier };
        operation.holds += u32::from(fragment.holds_memory());
        operation.posted += bytes;
        self.fragments.insert(fragment);
        peer.fragments_in_flight += 1;
        peer.undelivered_puts += u32::from(is_put);
        peer.signals_sent += u64::from(signals);
        if bytes == left {
            peer.queue.pop_front();
            self.let_go(serial);
        }
        Ok(posted)
    }

    fn let_go(&mut self, serial: u64) {
        let operation = self.operations.get_mut(&serial).expect("the operation is held");
        operation.holds -= 1;
        if operation.holds == 0 {
            self.operations.remove(&serial);
        }
    }

    /// Ends a fragment. `reply` is the old value that a message brought.
    pub(crate) fn complete(&mut self, link: &mut Link, index: usize, reply: Option<u64>) {
        let fragment = self.fragments.remove(index);
        // Otherwise the caller may have its memory back already.
        let is_wanted = |window: &Exposed| window.failure.is_none() && window.peers[fragment.rank].loss.is_none();
        if self.windows.get(&fragment.number).is_some_and(is_wanted) {
            self.settle(&fragment, reply);
        }
        if let Carrier::Bounce(bounce) = fragment.carrier {
            link.return_buffer(bounce);
        }
    }

    fn settle(&mut self, fragment: &Fragment, reply: Option<u64>) {
        let window = self.windows.get_mut(&fragment.number).expect("the caller found it");
        let peer = &mut window.peers[fragment.rank];
        let old = match (fragment.action, &fragment.carrier) {
            (Action::Put { .. }, _) => {
                peer.undelivered_puts -= 1;
                None
            }
            (Action::Get, Carrier::Bounce(bounce)) => {
                let (Operation { local, local_gaps, .. }, bytes) =
                    (&self.operations[&fragment.serial], bounce.local().bytes);
                // SAFETY: the fragment holds the caller's room, and the network is done with the buffer.
                unsafe {
                    match local_gaps {
                        None => std::ptr::copy_nonoverlapping(bounce.data, local.add(fragment.start), bytes),
                        Some(gaps) => gaps.unpack(bounce.data, *local, fragment.start, bytes),
                    }
                }
                None
            }
            // SAFETY: the network has written a word there.
            (Action::Atomic(_), Carrier::Bounce(bounce)) => Some(unsafe { bounce.data.cast::<u64>().read() }),
            _ => reply,
        };
        if let Some(old) = old {
            let operation = self.operations.get_mut(&fragment.serial).expect("the fragment holds it");
            if window.has_nic_atomics
                && matches!(fragment.action, Action::Atomic(Atomic::Swap(_)))
                && old != operation.guess
            {
                (operation.guess, operation.posted, operation.holds) = (old, 0, operation.holds + 1);
                peer.queue.push_back(fragment.serial);
                self.queued.insert((fragment.number, fragment.rank));
            } else {
                // SAFETY: the fragment holds the caller's word.
                unsafe { operation.local.cast::<u64>().write_unaligned(old) };
            }
        }
        peer.fragments_in_flight -= 1;
        peer.fragments_done += 1;
        if peer.fragments_in_flight == 0 && peer.queue.is_empty() {
            window.unsettled.remove(&fragment.rank);
        }
        if fragment.holds_memory() {
            self.let_go(fragment.serial);
        }
    }
}

impl Fragment {
    fn holds_memory(&self) -> bool {
        !matches!((self.action, &self.carrier), (Action::Put { .. }, Carrier::Bounce(_)))
    }
}
