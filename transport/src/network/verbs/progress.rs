//! From completions to events.

use super::Verbs;
use super::address::Greeting;
use super::bounds::{MOST_COMPLETIONS, POLL_BATCH};
use super::connection::State;
use super::immediate::{FAREWELL, RANK_BITS};
use super::send_queue::Held;
use super::work::Work;
use crate::network::Event;
use crate::{Error, Result, WorldRank};
use allhands_sys::verbs::*;
use smallvec::SmallVec;
use std::mem::MaybeUninit;

impl Verbs {
    /// Takes what is in the completion queue, but no more than it holds, so that a flood cannot keep the caller here.
    #[inline]
    pub(super) fn drain(&mut self, events: &mut Vec<Event>) {
        let mut batch = [const { MaybeUninit::<ibv_wc>::uninit() }; POLL_BATCH];
        for _ in 0..MOST_COMPLETIONS.div_ceil(POLL_BATCH) {
            let (poll, queue) = (self.nic.driver.poll_cq, self.nic.completions.raw());
            // SAFETY: the batch has room for as many as are asked for.
            let count = unsafe { poll(queue, POLL_BATCH as i32, batch.as_mut_ptr().cast()) };
            if count != 0 {
                // SAFETY: the driver has filled `count` entries.
                unsafe { self.complete_batch(&batch, count, events) };
            }
            if count != POLL_BATCH as i32 {
                return;
            }
        }
    }

    /// # Safety
    /// `count` is negative, or that many entries are filled.
    #[inline(never)]
    unsafe fn complete_batch(&mut self, batch: &[MaybeUninit<ibv_wc>], count: i32, events: &mut Vec<Event>) {
        let Ok(count) = usize::try_from(count) else { return self.fail(self.broken("polling failed")) };
        for completion in &batch[..count] {
            // SAFETY: the caller's promise.
            if let Err(error) = self.complete(unsafe { completion.assume_init_ref() }, events) {
                self.fail(error);
            }
        }
    }

    #[inline]
    fn complete(&mut self, completion: &ibv_wc, events: &mut Vec<Event>) -> Result<()> {
        let work = Work::decode(completion.wr_id);
        if completion.status != IBV_WC_SUCCESS {
            return self.complete_failed(work, completion);
        }
        match work {
            Work::Receive(buffer) => {
                // SAFETY: both members of the union are 32-bit integers.
                let immediate = u32::from_be(unsafe { completion.__bindgen_anon_1.imm_data });
                if completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM {
                    events.push(Event::Signal(immediate));
                } else {
                    self.on_message(immediate, buffer, completion, events);
                }
                self.receives.recycle(&self.nic, buffer)
            }
            Work::Send { peer, sequence } => {
                let connection = self.connections.known(peer);
                // A lost peer's requests are all released together.
                if connection.is_sending() {
                    self.outstanding -= connection.sends.retire(sequence, |held| match held {
                        Held::Nothing => {}
                        Held::Token(token) => events.push(Event::Done(token)),
                        Held::Undelivered(token) => connection.delivery.acknowledged.push(token),
                        Held::ReadBack => {
                            connection.delivery.is_reading = false;
                            events.extend(connection.delivery.acknowledged.drain(..).map(Event::Done));
                        }
                        Held::ControlBuffer(buffer) => {
                            connection.control_buffers -= 1;
                            self.free_control_buffers.push(buffer);
                        }
                    });
                    if connection.delivery.owes_read {
                        self.read_back(peer);
                    }
                }
                Ok(())
            }
            Work::GreetingSend(slot) => {
                self.datagrams.sent(slot);
                Ok(())
            }
            Work::GreetingReceive(buffer) => {
                // SAFETY: the buffer is posted again only after parsing.
                let bytes = unsafe { self.datagrams.received(buffer, completion.byte_len) };
                let greeting = Greeting::parse(bytes, self.job_key, self.rank, self.connections.ranks());
                self.datagrams.listen(&self.nic, buffer)?;
                if let Some(greeting) = greeting.filter(|_| self.failure.is_none()) {
                    self.on_greeting(&greeting);
                }
                Ok(())
            }
        }
    }

    fn on_message(&mut self, immediate: u32, buffer: u32, completion: &ibv_wc, events: &mut Vec<Event>) {
        let peer = immediate & RANK_BITS;
        let Some(connection) = self.connections.get(peer).filter(|known| known.uses(completion.qp_num)) else { return };
        if matches!(connection.state, State::Paired) {
            connection.enter(State::Connected);
        }
        connection.departed |= immediate & FAREWELL != 0;
        if immediate == peer {
            // SAFETY: the receive has completed, and the buffer is recycled only after this copy.
            let bytes = unsafe { self.receives.buffers.read(buffer as usize, completion.byte_len as usize) };
            events.push(Event::Control { peer: WorldRank(peer), bytes: SmallVec::from_slice(bytes) });
        }
    }

    #[cold]
    fn complete_failed(&mut self, work: Work, completion: &ibv_wc) -> Result<()> {
        if completion.status == IBV_WC_WR_FLUSH_ERR {
            // The request only suffered from an earlier failure, which an alarm may name.
            self.heed_alarms();
        }
        let reason = self.nic.describe(completion);
        match work {
            // The peer has left, and its connection is being closed.
            Work::Send { peer, .. } if matches!(self.connections.known(peer).state, State::Idle) => Ok(()),
            Work::Send { peer, .. } => {
                self.mark_lost(peer, reason);
                Ok(())
            }
            Work::Receive(buffer) => {
                self.mark_queue_pair_lost(completion.qp_num, &reason);
                self.receives.recycle(&self.nic, buffer)
            }
            Work::GreetingSend(_) | Work::GreetingReceive(_) => Err(self.broken(&format!("for datagrams, {reason}"))),
        }
    }

    #[cold]
    pub(super) fn broken(&self, cause: &str) -> Error {
        Error::System(format!("the RDMA port {} has failed: {cause}; see the kernel's log", self.nic.choice.port))
    }
}
