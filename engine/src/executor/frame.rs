//! What a step works on: the buffers of one pass, and one piece of one instruction.

use super::{Devices, Ports};
use crate::plan::Run;
use crate::signature::stamp;
use crate::way::Way;
use allhands_coll::schedule::Message;
use allhands_transport::shm::ring::Label;

/// Where a pass of a call finds its data.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    /// The input, the output and scratch. The fourth saves a bounds check.
    pub(super) buffers: [*mut u8; 4],
    pub(super) chunk: usize,
    /// How far into the vector, or into every block, the pass starts.
    pub(super) shift: usize,
    /// The size of the caller's blocks, if the pass has only a slice of each. Each slice is then one piece.
    pub(super) block: Option<usize>,
    pub(super) way: Way,
}

impl Frame {
    /// The frame of a call that is one pass.
    #[inline(always)]
    pub(super) fn whole(run: &Run, scratch: *mut u8) -> Self {
        let buffers = [run.buffers[0], run.buffers[1], scratch, scratch];
        Self { buffers, chunk: run.plan.chunk, shift: 0, block: None, way: Way::Ring }
    }

    #[inline(always)]
    pub(super) fn piece(&self, number: u64, total: usize) -> Piece {
        let start = number as usize * self.chunk;
        Piece { number, start, bytes: self.chunk.min(total - start), total, spins: 0 }
    }
}

/// A part of an instruction.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) number: u64,
    /// Where it starts in the instruction, its length, and the instruction's.
    pub(super) start: usize,
    pub(super) bytes: usize,
    pub(super) total: usize,
    /// How many more times to poll for each operand that has not come.
    pub(super) spins: u32,
}

impl Piece {
    #[inline(always)]
    pub(super) fn whole(bytes: usize, spins: u32) -> Self {
        Self { number: 0, start: 0, bytes, total: bytes, spins }
    }

    /// How both ends name it inside a node.
    #[inline(always)]
    pub(super) fn label(&self, run: &Run, message: Message) -> Label {
        let slot = run.first_slot.wrapping_add(u64::from(message.number) + self.number * u64::from(message.stride));
        Label { slot, stamp: self.stamp(run, message.number), bytes: self.bytes, total: self.total }
    }

    #[inline(always)]
    pub(super) fn stamp(&self, run: &Run, message: u32) -> u64 {
        stamp(run.hash, message, self.number)
    }
}

/// Runs the pieces of one pass. Where a method is `SHORT`, its instruction is one piece that is copied and not lent,
/// and the call is one pass over buffers without gaps.
pub(super) struct Step<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) frame: &'a Frame,
    pub(super) ports: &'a mut Ports,
    pub(super) devices: &'a mut Devices,
}
