//! A program lowered to bytes: flat instructions that the executor runs without looking anything up.

use super::combine::Combiner;
use super::fused::Fused;
use super::layout::Layout;
use super::members::Members;
use super::signature::Signature;
use crate::Result;
use allhands_coll::schedule::{Buffer, Message, Op, Program, Route, Span};
use allhands_coll::selection::Choice;
use allhands_coll::shape::Rank;
use allhands_kernels::reduce::Kernel;
use allhands_transport::link::EdgeId;
use allhands_transport::shm::ring::MAX_SHORT_BYTES;
use smallvec::SmallVec;
use std::ops::Range;
use std::rc::Rc;

/// Scratch buffers start on cache lines.
const ALIGNMENT: usize = 64;

/// The most of its ring that a rank makes ready for its next call. More gained nothing.
const MAX_PREPARED_BYTES: usize = 32 << 10;

/// About what a core's own caches hold.
const CACHED_BYTES: usize = 1 << 20;

/// Local memory: piece `n` starts `offset + n * stride` bytes into a buffer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    /// 0 for the input, 1 for the output, 2 for scratch.
    pub(super) buffer: u8,
    pub(super) offset: usize,
    pub(super) stride: usize,
}

/// A message to or from another node.
#[derive(Clone, Copy, Debug)]
pub(super) struct Far {
    pub(super) peer: Rank,
    pub(super) edge: EdgeId,
    pub(super) message: u32,
}

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(super) enum From {
    Local(Place),
    Node { mate: u32, message: Message },
    Eager(Far),
    Bulk(Far),
}

#[derive(Clone, Debug)]
#[repr(u8)]
pub(super) enum To {
    Local(Place),
    Node { mates: Box<[u32]>, message: Message },
    Eager(Far),
    Bulk(Far),
}

/// An operation of the program, at the same index.
#[derive(Clone, Debug)]
pub(super) struct Instruction {
    /// The operands, each with the combinations that follow it.
    pub(super) sources: Box<[(From, u8)]>,
    pub(super) target: To,
    pub(super) bytes: usize,
    pub(super) pieces: u64,
    /// Whether the peers may read the caller's memory, or write it, instead of a copy being made.
    pub(super) is_direct: bool,
    /// Whether it takes a node mate's message to contiguous memory that nothing else in the round touches.
    pub(super) may_pull_ahead: bool,
}

impl Instruction {
    /// Whether it only shows node mates where its operand is.
    pub(super) fn is_loan(&self) -> bool {
        self.is_direct && matches!(self.target, To::Node { .. })
    }

    /// Whether it copies more within this rank than stays in the cache.
    pub(super) fn is_long_copy(&self) -> bool {
        self.bytes > CACHED_BYTES && matches!((&self.sources[..], &self.target), ([(From::Local(_), _)], To::Local(_)))
    }
}

/// One run of the program over the data, or over a slice of it.
#[derive(Debug)]
pub(super) struct Pass {
    pub(super) instructions: Box<[Instruction]>,
    pub(super) chunk: usize,
    pub(super) scratch_bytes: usize,
    /// Whether every instruction is one piece that waits for no grant and lends nothing, so that running them in
    /// order is all there is to do.
    pub(super) is_simple: bool,
    /// If it is simple, the instructions again.
    pub(super) fused: Box<[Fused]>,
    /// The plan's epilogue, where a barrier must follow it, with the barrier's first instruction.
    pub(super) interlude: Option<(usize, Range<usize>)>,
}

impl Pass {
    /// A rank that only sends long pieces through the ring is done well before its readers. It spends that time on
    /// the cache misses that would otherwise hold up its next call's first pieces.
    pub(super) fn prepared_bytes(&self) -> usize {
        let mut sources = self.instructions.iter().flat_map(|it| &it.sources);
        let is_long =
            |it: &&Instruction| matches!(it.target, To::Node { .. }) && !it.is_direct && it.bytes > MAX_SHORT_BYTES;
        let sent: usize = self.instructions.iter().filter(is_long).map(|it| it.bytes).sum();
        if sources.all(|it| matches!(it.0, From::Local(_))) { sent.min(MAX_PREPARED_BYTES) } else { 0 }
    }
}

/// All that a call needs but its addresses.
pub(super) struct Plan {
    pub(super) program: Rc<Program>,
    /// The last pass, which is mostly the only one.
    pub(super) last: Pass,
    /// The passes before it.
    pub(super) earlier: Option<Box<Earlier>>,
    pub(super) layout: Layout,
    pub(super) combiner: Combiner,
    pub(super) signature: Signature,
    pub(super) digest: u64,
    pub(super) choice: Choice,
    /// The edges that it sends on, and whether it has any either way.
    pub(super) far_targets: Box<[Far]>,
    pub(super) uses_network: bool,
    /// Whether it is one simple pass and nothing else, so that it can start with no more ado.
    pub(super) is_brief: bool,
    /// How much of the ring to make ready for the next call, once this one is over.
    pub(super) prepared_bytes: usize,
    /// How far it moves the lanes on.
    pub(super) slots: u64,
    pub(super) epilogue: Option<Range<usize>>,
}

/// Equal passes, each `slice` bytes further into the vector or into every block.
#[derive(Debug)]
pub(super) struct Earlier {
    pub(super) pass: Pass,
    pub(super) count: u64,
    pub(super) slice: usize,
}

impl Plan {
    /// How many of the allowed polls to spend on unfused pieces, which do not poll the network: none if it is used.
    #[inline(always)]
    pub(super) fn spins(&self, allowed: u32) -> u32 {
        if self.uses_network { 0 } else { allowed }
    }

    #[inline(always)]
    pub(super) fn pass(&self, number: u64) -> &Pass {
        self.earlier.as_ref().filter(|earlier| number < earlier.count).map_or(&self.last, |earlier| &earlier.pass)
    }

    #[inline(always)]
    pub(super) fn passes(&self) -> u64 {
        self.earlier.as_ref().map_or(1, |earlier| earlier.count + 1)
    }
}

/// How much of the data a pass covers.
#[derive(Clone, Copy)]
pub(super) enum Cover {
    /// This many bytes of the vector, split into the program's parts.
    Vector(usize),
    /// All of every block.
    Blocks,
    /// This many bytes of every block. A span of the caller's is then not contiguous, so each block is one piece.
    Slices(usize),
}

/// What lowering needs to know.
pub(super) struct Lowering<'a> {
    pub(super) program: &'a Program,
    pub(super) layout: &'a Layout,
    pub(super) members: &'a Members,
    pub(super) kernel: Option<Kernel>,
    /// Pieces and parts are multiples of this.
    pub(super) grain: usize,
    pub(super) chunk: usize,
    pub(super) eager_limit: usize,
    /// Pieces this long are lent to node mates.
    pub(super) min_pull: usize,
    pub(super) edge: &'a mut dyn FnMut(Rank) -> Result<EdgeId>,
}

impl Lowering<'_> {
    pub(super) fn pass(&mut self, cover: Cover) -> Result<Pass> {
        // For each scratch buffer, the offset of every block and of its end.
        let mut scratch: Vec<SmallVec<[usize; 4]>> = Vec::with_capacity(self.program.scratch.len());
        let mut scratch_bytes = 0usize;
        for runs in &self.program.scratch {
            let mut offsets = SmallVec::new();
            for (buffer, block) in runs.iter().flat_map(|run| run.range().map(|block| (run.buffer, block))) {
                offsets.push(scratch_bytes);
                scratch_bytes =
                    scratch_bytes.saturating_add(self.bytes(Span { buffer, start: block, blocks: 1 }, cover));
            }
            offsets.push(scratch_bytes);
            scratch.push(offsets);
            scratch_bytes = scratch_bytes.saturating_add(ALIGNMENT - 1) & !(ALIGNMENT - 1);
        }
        let chunk = if let Cover::Slices(slice) = cover { slice } else { self.chunk };
        let program = self.program;
        let instructions: Box<[Instruction]> =
            program.ops.iter().map(|op| self.instruction(op, cover, chunk, &scratch)).collect::<Result<_>>()?;
        let is_plain = |it: &Instruction| {
            let waits = matches!(it.target, To::Bulk(_)) || it.sources.iter().any(|it| matches!(it.0, From::Bulk(_)));
            it.pieces == 1 && !it.is_direct && !waits
        };
        let is_simple = instructions.iter().all(is_plain) && program.ops.iter().all(|op| op.lag == 0);
        let fused = Fused::all(if is_simple { &instructions } else { &[] }, self.kernel, program.slots);
        Ok(Pass { instructions, chunk, scratch_bytes, is_simple, fused, interlude: None })
    }

    /// Where a part of a vector of `bytes` starts.
    fn part_offset(&self, part: u32, bytes: usize) -> usize {
        let (elements, parts, part) = (bytes / self.grain, self.program.parts as usize, part as usize);
        (elements / parts * part + part.min(elements % parts)) * self.grain
    }

    /// The length of a span of the caller's buffers.
    fn bytes(&self, span: Span, cover: Cover) -> usize {
        match cover {
            Cover::Vector(bytes) => self.part_offset(span.range().end, bytes) - self.part_offset(span.start, bytes),
            Cover::Blocks => span.range().map(|block| self.layout.block_bytes(span.buffer, block)).sum(),
            Cover::Slices(slice) => slice * span.blocks as usize,
        }
    }

    fn instruction(
        &mut self,
        op: &Op,
        cover: Cover,
        chunk: usize,
        scratch: &[SmallVec<[usize; 4]>],
    ) -> Result<Instruction> {
        let bytes = match op.extent {
            Span { buffer: Buffer::Scratch(index), start, blocks } => {
                scratch[index as usize][(start + blocks) as usize] - scratch[index as usize][start as usize]
            }
            span => self.bytes(span, cover),
        };
        let is_eager = bytes.min(chunk) <= self.eager_limit;
        let mut sources = Vec::with_capacity(op.sources.len());
        for source in &op.sources {
            let from = match &source.route {
                Route::Local(span) => From::Local(self.place(*span, cover, chunk, scratch)),
                Route::Node(writer, message) => From::Node { mate: self.members.mate(writer[0]), message: *message },
                Route::Network(peer, message) if is_eager => From::Eager(self.far(*peer, *message)?),
                Route::Network(peer, message) => From::Bulk(self.far(*peer, *message)?),
            };
            sources.push((from, source.merges));
        }
        let target = match &op.target {
            Route::Local(span) => To::Local(self.place(*span, cover, chunk, scratch)),
            Route::Node(readers, message) => {
                To::Node { mates: readers.iter().map(|&reader| self.members.mate(reader)).collect(), message: *message }
            }
            Route::Network(peer, message) if is_eager => To::Eager(self.far(*peer, *message)?),
            Route::Network(peer, message) => To::Bulk(self.far(*peer, *message)?),
        };
        let is_direct = match (&sources[..], &target) {
            ([(From::Local(_), _)], To::Node { .. }) => !op.followed && bytes.min(chunk) >= self.min_pull,
            ([(From::Local(_), _)], To::Bulk(_)) => !op.followed,
            ([(From::Bulk(_), _)], To::Local(_)) => op.after.is_empty(),
            _ => false,
        };
        let may_pull_ahead = matches!((&sources[..], &target), ([(From::Node { .. }, _)], To::Local(into)) if into.stride == chunk)
            && chunk >= self.min_pull
            && op.after.is_empty()
            && !op.followed;
        Ok(Instruction {
            may_pull_ahead,
            sources: sources.into(),
            target,
            bytes,
            pieces: bytes.div_ceil(chunk).max(1) as u64,
            is_direct,
        })
    }

    fn place(&self, span: Span, cover: Cover, chunk: usize, scratch: &[SmallVec<[usize; 4]>]) -> Place {
        let buffer = match span.buffer {
            Buffer::Input => 0,
            Buffer::Output => 1,
            Buffer::Scratch(index) => {
                return Place { buffer: 2, offset: scratch[index as usize][span.start as usize], stride: chunk };
            }
        };
        match cover {
            _ if span.blocks == 0 => Place { buffer, offset: 0, stride: 0 },
            Cover::Vector(bytes) => Place { buffer, offset: self.part_offset(span.start, bytes), stride: chunk },
            Cover::Blocks => Place { buffer, offset: self.layout.offset(span), stride: chunk },
            Cover::Slices(_) => Place { buffer, offset: self.layout.offset(span), stride: self.layout.largest() },
        }
    }

    fn far(&mut self, peer: Rank, message: Message) -> Result<Far> {
        Ok(Far { peer, edge: (self.edge)(peer)?, message: message.number })
    }
}
