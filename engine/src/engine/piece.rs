//! One piece of one instruction: find its operands, find room for its result, compute, publish, release.
//!
//! This moves a collective's data whatever the algorithm, the form or the transport. Its commonest cases are also
//! [fused](super::fused).

use super::combine::{Combiner, Scratch};
use super::fused::Site;
use super::plan::{Far, From, Instruction, Place, To};
use super::signature::stamp;
use crate::{Error, ErrorKind, Result};
use allhands_coll::schedule::Message;
use allhands_transport::link::{Link, Staged};
use allhands_transport::node::Node;
use allhands_transport::shm::Lane;
use allhands_transport::shm::ring::{Found, Label, Room};

/// The most pieces that are read from a node mate's memory in one system call.
const PULLED_AT_ONCE: u64 = 8;

/// What all channels share.
pub(super) struct Devices {
    pub(super) lanes: allhands_transport::shm::Lanes,
    pub(super) link: Option<Link>,
    pub(super) tiles: Scratch,
    pub(super) gathered: Gathered,
}

impl Devices {
    #[inline(always)]
    pub(super) fn link(&mut self) -> &mut Link {
        self.link.as_mut().expect("a plan that crosses nodes has a network")
    }
}

/// Where a pass of a call happens, and in what pieces.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub(super) site: Site,
    pub(super) chunk: usize,
    pub(super) lane_bytes: usize,
}

impl Frame {
    #[inline(always)]
    pub(super) fn address(&self, place: &Place, piece: u64) -> *mut u8 {
        self.site.start_of(place).wrapping_add(piece as usize * place.stride)
    }

    #[inline(always)]
    pub(super) fn piece_bytes(&self, instruction: &Instruction, piece: u64) -> usize {
        self.chunk.min(instruction.bytes - piece as usize * self.chunk)
    }

    #[inline(always)]
    pub(super) fn label(&self, instruction: &Instruction, message: Message, piece: u64) -> Label {
        Label {
            slot: self.site.first_slot.wrapping_add(u64::from(message.number) + piece * u64::from(message.stride)),
            stamp: stamp(self.site.hash, message.number, piece),
            bytes: self.piece_bytes(instruction, piece),
            total: instruction.bytes,
        }
    }

    #[inline(always)]
    pub(super) fn stamp(&self, far: &Far, piece: u64) -> u64 {
        stamp(self.site.hash, far.message, piece)
    }
}

/// An operand that is there.
#[derive(Clone, Copy)]
struct Operand {
    /// In this process, unless the operand is lent.
    data: *const u8,
    is_lent: bool,
    ticket: u64,
}

/// The operands of a fold, kept from piece to piece so that none allocates.
#[derive(Default)]
pub(super) struct Gathered {
    /// Where each is, with the combinations that follow it.
    terms: Vec<(*const u8, u8)>,
    tickets: Vec<u64>,
}

impl Gathered {
    pub(super) fn reserve(&mut self, operands: usize) {
        self.terms.reserve(operands);
        self.tickets.reserve(operands);
    }
}

/// Runs pieces of one pass.
pub(super) struct Mover<'a> {
    pub(super) frame: &'a Frame,
    pub(super) combiner: &'a Combiner,
    pub(super) lane: &'a mut Lane,
    pub(super) devices: &'a mut Devices,
    /// The ticket of the last piece that was lent to node mates.
    pub(super) lent: &'a mut Option<u64>,
}

impl Mover<'_> {
    /// Does the piece whole, or does nothing and returns false.
    ///
    /// # Safety
    /// The frame's buffers are as long as the instruction's plan needs, and the program allows the piece now.
    pub(super) unsafe fn try_piece(&mut self, instruction: &Instruction, piece: u64) -> Result<bool> {
        let bytes = self.frame.piece_bytes(instruction, piece);
        match (&instruction.sources[..], self.combiner.kernel()) {
            ([(from, _)], _) => {
                let Some(operand) = self.look(instruction, from, piece) else { return Ok(false) };
                if operand.is_lent || instruction.is_direct {
                    // SAFETY: the caller's promise.
                    return unsafe { self.try_direct(instruction, operand, piece, bytes) };
                }
                // SAFETY: both are valid for the piece, and the checker has shown that they are apart.
                let copy = |into, _: &mut Devices| unsafe {
                    copy(operand.data, into, bytes);
                    Ok(())
                };
                if !self.produce(instruction, piece, copy)? {
                    return Ok(false);
                }
                self.release(from, operand.ticket, piece, bytes);
            }
            ([(first, _), (second, _)], Some(kernel)) => {
                let both = (self.look(instruction, first, piece), self.look(instruction, second, piece));
                let (Some(left), Some(right)) = both else { return Ok(false) };
                if left.is_lent | right.is_lent {
                    return Err(lent_operand());
                }
                // SAFETY: all are valid for the piece, and the result is an operand or apart from both.
                let reduce = |into, _: &mut Devices| unsafe {
                    kernel(into, left.data, right.data, bytes);
                    Ok(())
                };
                if !self.produce(instruction, piece, reduce)? {
                    return Ok(false);
                }
                self.release(first, left.ticket, piece, bytes);
                self.release(second, right.ticket, piece, bytes);
            }
            // SAFETY: the caller's promise.
            _ => return unsafe { self.try_fold(instruction, piece) },
        }
        Ok(true)
    }

    /// # Safety
    /// As for [`Mover::try_piece`].
    #[inline(never)]
    unsafe fn try_fold(&mut self, instruction: &Instruction, piece: u64) -> Result<bool> {
        let mut is_lent = false;
        self.devices.gathered.terms.clear();
        self.devices.gathered.tickets.clear();
        // Looking at all of them, and not only up to the first that is missing, lets their cache misses overlap.
        for (from, merges) in &instruction.sources {
            if let Some(operand) = self.look(instruction, from, piece) {
                self.devices.gathered.terms.push((operand.data, *merges));
                self.devices.gathered.tickets.push(operand.ticket);
                is_lent |= operand.is_lent;
            }
        }
        if self.devices.gathered.terms.len() < instruction.sources.len() {
            return Ok(false);
        } else if is_lent {
            return Err(lent_operand());
        }
        let (combiner, bytes) = (self.combiner, self.frame.piece_bytes(instruction, piece));
        // SAFETY: all are valid for the piece, and the result is an operand or apart from all.
        let fold = |into, it: &mut Devices| unsafe { combiner.fold(into, &it.gathered.terms, bytes, &mut it.tiles) };
        if !self.produce(instruction, piece, fold)? {
            return Ok(false);
        }
        for (index, (from, _)) in instruction.sources.iter().enumerate() {
            self.release(from, self.devices.gathered.tickets[index], piece, bytes);
        }
        Ok(true)
    }

    /// As [`Mover::try_piece`], but lent pieces that lie end to end are read in one system call. `pulled` counts the
    /// pieces whose data is here; each is still released in its turn.
    ///
    /// # Safety
    /// As for [`Mover::try_piece`], and the instruction [may pull ahead](Instruction::may_pull_ahead).
    pub(super) unsafe fn try_pulling_ahead(
        &mut self,
        instruction: &Instruction,
        piece: u64,
        pulled: &mut u64,
    ) -> Result<bool> {
        let (from, chunk) = (&instruction.sources[0].0, self.frame.chunk);
        let Some(operand) = self.look(instruction, from, piece).filter(|it| it.is_lent) else {
            // SAFETY: the caller's promise.
            return unsafe { self.try_piece(instruction, piece) };
        };
        let start = piece.max(*pulled);
        if start == piece {
            let ahead = (instruction.pieces - piece).min(PULLED_AT_ONCE) - 1;
            let adjoins = |it: Operand| it.is_lent && it.data == operand.data.wrapping_add(ahead as usize * chunk);
            *pulled =
                piece + 1 + if self.look(instruction, from, piece + ahead).is_some_and(adjoins) { ahead } else { 0 };
        }
        let [first, end] = [start, *pulled].map(|piece| instruction.bytes.min(piece as usize * chunk));
        // SAFETY: the caller's promise. A lane's pieces are published in order, so those in between are lent too.
        unsafe { self.try_direct(instruction, operand, piece, end - first) }
    }

    /// A piece that one side leaves in the caller's memory for the other to move, as `bytes` from its start.
    ///
    /// # Safety
    /// As for [`Mover::try_piece`].
    #[inline(never)]
    unsafe fn try_direct(
        &mut self,
        instruction: &Instruction,
        operand: Operand,
        piece: u64,
        bytes: usize,
    ) -> Result<bool> {
        let from = &instruction.sources[0].0;
        match (from, &instruction.target) {
            (From::Local(_), To::Node { mates, message }) => {
                let label = self.frame.label(instruction, *message, piece);
                let Some((room, _)) = self.lane.reserve(&label, true) else { return Ok(false) };
                *self.lent = Some(self.lane.publish(&label, room, Some(operand.data as u64), mates));
                return Ok(true);
            }
            (From::Local(_), To::Bulk(far)) => {
                let (link, stamp) = (self.devices.link(), self.frame.stamp(far, piece));
                if !link.is_granted(far.edge, stamp, instruction.bytes) {
                    return Ok(false);
                }
                // SAFETY: no later step of the round writes the operand, and the round waits for the edge to settle.
                if unsafe { link.lend_bulk(far.edge, stamp, operand.data, bytes) }? {
                    return Ok(true);
                }
            }
            _ => {}
        }
        let lender =
            if let (From::Node { mate, .. }, true) = (from, operand.is_lent) { Some(*mate as usize) } else { None };
        let index = lender.map(|mate| self.lane.node_index(mate));
        let fetch = |into: *mut u8, devices: &mut Devices| {
            let node: &Node = devices.lanes.node();
            match index {
                // SAFETY: the target is valid for the piece, and the kernel checks the lender's address.
                Some(index) => unsafe { node.pull(index, operand.data as u64, into, bytes) }?,
                None if into.cast_const() == operand.data => {}
                // SAFETY: both are valid for the piece.
                None => unsafe { copy(operand.data, into, bytes) },
            }
            Ok(())
        };
        let produced = self.produce(instruction, piece, fetch);
        // A lender that has given up may have changed its buffer, or unmapped it and so made the read fail.
        if let Some((mate, index)) = lender.zip(index)
            && self.lane.has_failed(mate)
        {
            let peer = self.devices.lanes.node().ranks()[index];
            let cause = format!("world rank {peer} gave up on the call while its data was being read");
            return Err(Error::new(ErrorKind::Lost, cause).blaming(peer));
        }
        if !produced? {
            return Ok(false);
        }
        self.release(from, operand.ticket, piece, bytes);
        Ok(true)
    }

    /// An operand, if it has arrived. One of the wrong length never does; the watch finds out why.
    #[inline(always)]
    fn look(&mut self, instruction: &Instruction, from: &From, piece: u64) -> Option<Operand> {
        let here = |data| Operand { data, is_lent: false, ticket: 0 };
        match from {
            From::Local(place) => Some(here(self.frame.address(place, piece))),
            From::Node { mate, message } => {
                match self.lane.look(*mate as usize, &self.frame.label(instruction, *message, piece)) {
                    Found::Data { offset, ticket } => {
                        Some(Operand { ticket, ..here(self.lane.data(*mate as usize, offset)) })
                    }
                    Found::Lent { address, ticket } => {
                        Some(Operand { data: address as *const u8, is_lent: true, ticket })
                    }
                    Found::Nothing | Found::WrongLength(_) => None,
                }
            }
            From::Eager(far) => {
                let (stamp, bytes) = (self.frame.stamp(far, piece), self.frame.piece_bytes(instruction, piece));
                self.devices.link().look_eager(far.edge, stamp, bytes, instruction.bytes).map(here)
            }
            From::Bulk(far) => self.devices.link().look_bulk(far.edge, self.frame.stamp(far, piece)).map(here),
        }
    }

    #[inline(always)]
    fn release(&mut self, from: &From, ticket: u64, piece: u64, bytes: usize) {
        match from {
            From::Local(_) => {}
            From::Node { mate, .. } => self.lane.acknowledge(*mate as usize, ticket),
            From::Eager(far) => self.devices.link().consume_eager(far.edge, bytes),
            From::Bulk(far) => self.devices.link().consume_bulk(far.edge, self.frame.stamp(far, piece)),
        }
    }

    /// Has `write` put the result straight where it must go, if there is room, and sends it.
    #[inline(always)]
    fn produce(
        &mut self,
        instruction: &Instruction,
        piece: u64,
        write: impl FnOnce(*mut u8, &mut Devices) -> Result<()>,
    ) -> Result<bool> {
        match &instruction.target {
            To::Local(place) => write(self.frame.address(place, piece), self.devices)?,
            To::Node { mates, message } => {
                let label = self.frame.label(instruction, *message, piece);
                let Some((room, into)): Option<(Room, _)> = self.lane.reserve(&label, false) else { return Ok(false) };
                write(into, self.devices)?;
                self.lane.publish(&label, room, None, mates);
            }
            To::Eager(_) | To::Bulk(_) => {
                let Some(staged) = self.stage(instruction, piece)? else { return Ok(false) };
                write(staged.data, self.devices)?;
                self.send(instruction, piece, staged)?;
            }
        }
        Ok(true)
    }

    #[inline(never)]
    fn stage(&mut self, instruction: &Instruction, piece: u64) -> Result<Option<Staged>> {
        let (link, bytes) = (self.devices.link(), self.frame.piece_bytes(instruction, piece));
        Ok(match &instruction.target {
            To::Eager(far) => link.stage_eager(far.edge, bytes, self.frame.lane_bytes)?,
            To::Bulk(far) if link.is_granted(far.edge, self.frame.stamp(far, piece), instruction.bytes) => {
                link.stage_bulk(far.edge, bytes)?
            }
            _ => None,
        })
    }

    #[inline(never)]
    fn send(&mut self, instruction: &Instruction, piece: u64, staged: Staged) -> Result<()> {
        let link = self.devices.link();
        match &instruction.target {
            To::Eager(far) => link.send_eager(far.edge, staged, self.frame.stamp(far, piece), instruction.bytes)?,
            To::Bulk(far) => link.send_bulk(far.edge, staged, self.frame.stamp(far, piece))?,
            To::Local(_) | To::Node { .. } => unreachable!("only network pieces are staged"),
        }
        Ok(())
    }
}

#[cold]
fn lent_operand() -> Error {
    Error::new(ErrorKind::Mismatch, "a peer lent its memory to a reduction, which the protocol forbids")
}

/// Copies, without a call for the lengths that matter most.
///
/// # Safety
/// Both are valid for `bytes`, and apart.
#[inline(always)]
pub(super) unsafe fn copy(from: *const u8, into: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise, and each use is for `width` to twice as many bytes.
    let both_ends = |width: usize| unsafe {
        from.copy_to_nonoverlapping(into, width);
        from.add(bytes - width).copy_to_nonoverlapping(into.add(bytes - width), width);
    };
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            8..=16 => both_ends(8),
            0 => {}
            17..=32 => both_ends(16),
            33..=64 => both_ends(32),
            _ => from.copy_to_nonoverlapping(into, bytes),
        }
    }
}
