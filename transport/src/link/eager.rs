//! Eager pieces: one put into a ring at the receiver, with no round trip first.
//!
//! A lane serves one directed edge and is made when its sender first needs it. Credits are absolute counts of bytes,
//! so a late one does no harm. They ride on pieces that go the other way, or leave on their own at the first
//! poll after half a window.

use super::early::EARLY_PIECES;
use super::pool::Block;
use super::wire::{Control, HEADER_BYTES, Header, Signal, UNIT};
use super::{Edge, EdgeId, Link, Payload, Staged, Transfer};
use crate::Result;
use crate::network::{Completion, Local, Posted, Put, Remote};
use std::mem::MaybeUninit;

/// The longest header and message that are put together on the stack.
const MAX_AT_ONCE: usize = 512;

/// The bytes of lanes that a channel aims to hold, while its algorithms are logarithmic.
const LANE_BUDGET: usize = 256 << 10;
const MIN_LANE_BYTES: usize = 8 << 10;
const MAX_COSTLY_LANE_BYTES: usize = 32 << 10;

/// The size of the lanes of a channel of `ranks`. A lane `is_costly` if it pins memory or serves one persistent call.
pub fn lane_bytes(ranks: usize, is_costly: bool) -> usize {
    let most = if is_costly { MAX_COSTLY_LANE_BYTES } else { LANE_BUDGET };
    (LANE_BUDGET / (ranks - 1).next_power_of_two()).clamp(MIN_LANE_BYTES, most)
}

/// The longest eager piece in a lane of this size. With a quarter of the ring at most, and as much skipped at its
/// end, a piece always fits in the half window that credits guarantee.
#[inline]
pub fn eager_limit(lane_bytes: usize) -> usize {
    lane_bytes / 4 - HEADER_BYTES
}

/// Where a piece goes after `position`, and the position after it. Pieces never wrap.
#[inline]
fn place(position: u64, bytes: usize, lane_bytes: usize) -> (usize, u64) {
    let size = (HEADER_BYTES + bytes).next_multiple_of(UNIT);
    let offset = position as usize & (lane_bytes - 1);
    match offset + size > lane_bytes {
        true => (0, position.wrapping_add((lane_bytes - offset + size) as u64)),
        false => (offset, position.wrapping_add(size as u64)),
    }
}

/// The sender's end of a lane.
#[derive(Debug, Default)]
pub(super) enum Outgoing {
    #[default]
    Unused,
    Requested(usize),
    Open {
        edge: u32,
        ring: Remote,
        lane_bytes: usize,
        written: u64,
        consumed: u64,
    },
    /// The channel has failed at one end.
    Stopped,
}

impl Outgoing {
    pub(super) fn credit(&mut self, count: u64) {
        if let Self::Open { written, consumed, .. } = self
            && count.wrapping_sub(*consumed) <= written.wrapping_sub(*consumed)
        {
            *consumed = count;
        }
    }
}

impl Edge {
    /// The header, signal and target of the next eager piece, if the lane is open and has room for it.
    #[inline(always)]
    fn address(&self, bytes: usize, stamp: u64, total: usize, first_position: u64) -> Option<(Header, Signal, Remote)> {
        let Outgoing::Open { edge, ring, lane_bytes, written, consumed } = self.outgoing else { return None };
        let (offset, end) = place(written, bytes, lane_bytes);
        let credit = self.incoming.as_ref().map_or(first_position, |lane| lane.consumed);
        let header = Header { stamp, total: total as u64, credit, padding: 0 };
        (end.wrapping_sub(consumed) <= lane_bytes as u64)
            .then(|| (header, Signal::Eager { edge, unit: (offset / UNIT) as u32 }, ring.offset(offset)))
    }

    /// Notes that the piece has left, with its credit.
    #[inline(always)]
    fn count_sent(&mut self, bytes: usize) {
        if let Outgoing::Open { lane_bytes, written, .. } = &mut self.outgoing {
            *written = place(*written, bytes, *lane_bytes).1;
        }
        self.sent.eager += 1;
        self.incoming.iter_mut().for_each(|lane| lane.reported = lane.consumed);
    }
}

/// The receiver's end of a lane.
#[derive(Debug)]
pub(super) struct Incoming {
    pub(super) ring: Block,
    consumed: u64,
    reported: u64,
    /// How many pieces have ever arrived.
    pub(super) pieces: u64,
    /// A bit for each unit at which an unconsumed piece starts. Puts may land in any order.
    arrived: Vec<u64>,
}

impl Incoming {
    pub(super) fn new(ring: Block, position: u64) -> Self {
        let arrived = vec![0; (ring.size / UNIT).div_ceil(64)];
        Self { arrived, ring, consumed: position, reported: position, pieces: 0 }
    }

    fn owes_credit(&self) -> bool {
        self.consumed.wrapping_sub(self.reported) >= self.ring.size as u64 / 2
    }

    /// Notes an arrival, and returns its header unless the signal makes no sense.
    pub(super) fn arrive(&mut self, unit: usize) -> Option<Header> {
        (unit < self.ring.size / UNIT).then(|| self.arrived[unit / 64] |= 1 << (unit % 64))?;
        self.pieces += 1;
        self.header(unit)
    }

    #[inline]
    fn header(&self, unit: usize) -> Option<Header> {
        // SAFETY: the unit is in the ring, and its signal says that the NIC has finished writing it.
        (self.arrived[unit / 64] >> (unit % 64) & 1 == 1).then(|| unsafe { *self.ring.start.add(unit * UNIT).cast() })
    }

    /// The length of the next piece, if it has arrived. It starts where the last one ended, or else the ring does.
    #[inline]
    pub(super) fn length_of_next(&self, stamp: u64) -> Option<usize> {
        let units = [(self.consumed as usize & (self.ring.size - 1)) / UNIT, 0];
        let header = units.into_iter().filter_map(|unit| self.header(unit)).find(|header| header.stamp == stamp)?;
        Some(header.total as usize)
    }

    /// The headers of the pieces that have arrived and not been consumed.
    pub(super) fn waiting(&self) -> impl Iterator<Item = Header> {
        (0..self.ring.size / UNIT).filter_map(|unit| self.header(unit))
    }
}

impl Link {
    /// Stages an eager piece, if the lane is open and has room. The first call asks the peer for the lane.
    pub fn stage_eager(&mut self, id: EdgeId, bytes: usize, lane_bytes: usize) -> Result<Option<Staged>> {
        match self.edges[id.0].outgoing {
            Outgoing::Open { written, consumed, .. } => {
                if place(written, bytes, lane_bytes).1.wrapping_sub(consumed) <= lane_bytes as u64 {
                    let block = self.pool.take(self.network.as_mut(), HEADER_BYTES + bytes)?;
                    return Ok(Some(Staged { data: block.start.wrapping_add(HEADER_BYTES), block, bytes }));
                }
            }
            Outgoing::Requested(_) | Outgoing::Stopped => {}
            Outgoing::Unused => {
                self.edges[id.0].outgoing = Outgoing::Requested(lane_bytes);
                self.send_about(id, Control::WantLane(lane_bytes as u64))?;
            }
        }
        Ok(None)
    }

    /// Sends the piece that was last staged for this edge.
    pub fn send_eager(&mut self, id: EdgeId, staged: Staged, stamp: u64, total: usize) -> Result<()> {
        let edge = &mut self.edges[id.0];
        let addressed = edge.address(staged.bytes, stamp, total, self.geometry.first_position);
        let (header, signal, target) = addressed.expect("a piece was staged, so the lane has room");
        edge.count_sent(staged.bytes);
        // SAFETY: the block is ours, aligned, and has room for a header before the data.
        unsafe { staged.block.start.cast::<Header>().write(header) };
        let source = staged.block.local(HEADER_BYTES + staged.bytes);
        self.statistics.eager_pieces += 1;
        self.submit(Transfer { edge: id, source, target, signal, payload: Payload::Eager(staged.block) })
    }

    /// Sends a whole message and rings the doorbell, if nothing stands in the way. Otherwise it returns false, and the
    /// message is to be [staged](Link::stage_eager), which also opens the lane and finds any error.
    ///
    /// # Safety
    /// `data` is readable for `bytes`.
    pub unsafe fn send_at_once(&mut self, id: EdgeId, stamp: u64, data: *const u8, bytes: usize) -> bool {
        let (edge, length) = (&mut self.edges[id.0], HEADER_BYTES + bytes);
        if matches!(edge.outgoing, Outgoing::Unused) && edge.early_sent < EARLY_PIECES {
            // SAFETY: the caller's promise. A message of no bytes may have no address.
            let data = if bytes > 0 { unsafe { std::slice::from_raw_parts(data, bytes) } } else { &[] };
            return self.send_early(id, stamp, data);
        } else if length > self.limits.max_inline.min(MAX_AT_ONCE) {
            // SAFETY: the caller's promise.
            return unsafe { self.send_staged(id, stamp, data, bytes) };
        }
        let Some((header, signal, target)) = edge.address(bytes, stamp, bytes, self.geometry.first_position) else {
            return false;
        };
        let mut message = MaybeUninit::<[u64; MAX_AT_ONCE / 8]>::uninit();
        let (start, signal) = (message.as_mut_ptr().cast::<u8>(), Some(signal.encode()));
        let source = Local { start, bytes: length, region: None };
        // SAFETY: the message is aligned and long enough, and an inline put has copied it when it returns.
        let posted = unsafe {
            start.cast::<Header>().write(header);
            data.copy_to_nonoverlapping(start.add(HEADER_BYTES), bytes);
            self.network.put(Put { peer: edge.peer, source, target, signal, completion: Completion::Inline })
        };
        if !matches!(posted, Ok(Posted::Yes)) {
            return false;
        }
        // An endpoint that fails here fails again when the call drains it.
        _ = self.network.flush();
        edge.count_sent(bytes);
        self.statistics.eager_pieces += 1;
        true
    }

    /// # Safety
    /// As for [`Link::send_at_once`].
    #[inline(never)]
    unsafe fn send_staged(&mut self, id: EdgeId, stamp: u64, data: *const u8, bytes: usize) -> bool {
        let Outgoing::Open { lane_bytes, .. } = self.edges[id.0].outgoing else { return false };
        let Ok(Some(staged)) = self.stage_eager(id, bytes, lane_bytes) else { return false };
        // SAFETY: the caller's promise, and the room is as long.
        unsafe { data.copy_to_nonoverlapping(staged.data, bytes) };
        if let Err(error) = self.send_eager(id, staged, stamp, bytes).and_then(|()| self.network.flush()) {
            self.error = Some(error);
        }
        true
    }

    /// Polls up to `polls` times for a whole message, for as long as the link [is quiet](Link::is_quiet).
    #[inline]
    pub fn wait_for_eager(&mut self, id: EdgeId, stamp: u64, bytes: usize, mut polls: u32) -> Option<*const u8> {
        loop {
            if let Some(data) = self.look_eager(id, stamp, bytes, bytes) {
                return Some(data);
            }
            polls = polls.checked_sub(1).filter(|_| self.poll_quietly())?;
        }
    }

    /// The next piece of the lane, if it has arrived and is the one expected.
    #[inline]
    pub fn look_eager(&self, id: EdgeId, stamp: u64, bytes: usize, total: usize) -> Option<*const u8> {
        if let Some(early) = self.edges[id.0].early.iter().find(|early| early.stamp == stamp) {
            return (early.bytes == total && bytes == total).then(|| early.start());
        }
        let lane = self.edges[id.0].incoming.as_ref().filter(|lane| bytes <= eager_limit(lane.ring.size))?;
        let (offset, _) = place(lane.consumed, bytes, lane.ring.size);
        let header = lane.header(offset / UNIT)?;
        let is_expected = header.stamp == stamp && header.total == total as u64;
        is_expected.then(|| lane.ring.start.wrapping_add(offset + HEADER_BYTES).cast_const())
    }

    /// Frees the piece that [`Link::look_eager`] found.
    #[inline]
    pub fn consume_eager(&mut self, id: EdgeId, stamp: u64, bytes: usize) {
        let edge = &mut self.edges[id.0];
        if edge.early.extract_if(.., |early| early.stamp == stamp).next().is_some() {
            return;
        }
        let lane = edge.incoming.as_mut().expect("a piece was found, so the lane is open");
        let offset;
        (offset, lane.consumed) = place(lane.consumed, bytes, lane.ring.size);
        lane.arrived[offset / UNIT / 64] &= !(1 << (offset / UNIT % 64));
        if lane.owes_credit() && !self.owing.contains(&id) {
            self.owing.push(id);
        }
    }

    /// Sends the credits that no piece has carried. A sender that lacks one waits for a receiver that has yet to take
    /// its piece, and so will poll; and polling is when the receiver has time to spare.
    pub(super) fn pay_credits(&mut self) -> Result<()> {
        while let Some(id) = self.owing.pop() {
            if let Some(lane) = self.edges.get_mut(id.0).and_then(|edge| edge.incoming.as_mut())
                && lane.owes_credit()
            {
                lane.reported = lane.consumed;
                let credit = Control::Credit(lane.consumed);
                self.send_about(id, credit)?;
            }
        }
        Ok(())
    }
}
