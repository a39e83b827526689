//! The result of a [`Step`]: finding room for it where it must go, and sending it.

use super::Cursor;
use super::frame::{Piece, Step};
use super::operand::{Operand, Storage};
use crate::Result;
use crate::plan::{Instruction, Operands, Source, Target};
use crate::way::Way;

/// The most pieces of one message that have room granted at a time.
const GRANT_DEPTH: u64 = 4;
/// The same where the room is the final buffer, and so costs nothing.
const DIRECT_GRANT_DEPTH: u64 = 16;

impl Step<'_> {
    /// Has `write` put the result straight where it must go, and sends it. Returns false, having done nothing, if a
    /// lane is full or a grant is lacking.
    #[inline(always)]
    pub(super) fn produce<const SHORT: bool>(
        &mut self,
        instruction: &Instruction,
        target: Target,
        piece: Piece,
        write: impl FnOnce(&mut Self, *mut u8, Storage) -> Result<()>,
    ) -> Result<bool> {
        match target {
            Target::Local(local) => {
                let (into, storage) = self.locate::<SHORT>(local, piece);
                write(self, into, storage)?;
            }
            Target::Near(message) => {
                let label = piece.label(self.run, message);
                if !SHORT && self.frame.way == Way::Rotating {
                    self.devices.lanes.rotate(&mut self.ports.lane)?;
                }
                let Some(room) = self.devices.lanes.reserve(&mut self.ports.lane, &label)? else {
                    if SHORT && piece.spins > 0 {
                        self.devices.lanes.pause_for_readers();
                    }
                    return Ok(false);
                };
                write(self, room.data, Storage::Plain)?;
                self.devices.lanes.publish(&mut self.ports.lane, &label, room, &instruction.readers);
                if SHORT && !label.is_inline() {
                    self.devices.lanes.prepare_ring(&self.ports.lane, piece.bytes);
                }
            }
            Target::Far(far) => {
                let (is_eager, stamp) = (self.is_eager(piece.total), piece.stamp(self.run, far.message));
                let link = self.devices.link();
                let edge = self.ports.edge(far, link)?;
                let staged = match is_eager {
                    true => link.stage_eager(edge, piece.bytes, self.ports.lane_bytes)?,
                    false if link.is_granted(edge, stamp, piece.total) => link.stage_bulk(edge, piece.bytes)?,
                    false => None,
                };
                let Some(staged) = staged else { return Ok(false) };
                write(self, staged.data, Storage::Plain)?;
                match is_eager {
                    true => self.devices.link().send_eager(edge, staged, stamp, piece.total)?,
                    false => self.devices.link().send_bulk(edge, staged, stamp)?,
                }
            }
        }
        Ok(true)
    }

    /// Has the transport take a piece of this rank's memory from where it is. Says whether that is done or must wait,
    /// or with `None` that the piece is to be copied.
    ///
    /// # Safety
    /// The operand is valid for the rest of its instruction.
    #[inline(always)]
    pub(super) unsafe fn hand_over<const SHORT: bool>(
        &mut self,
        instruction: &Instruction,
        Operand { data, storage, .. }: Operand,
        target: Target,
        piece: Piece,
    ) -> Result<Option<bool>> {
        // What is lent must not change before the round has it back, so no later instruction may follow this one.
        let may_lend = !SHORT && instruction.is_last && matches!(storage, Storage::Plain);
        match target {
            Target::Near(message) if may_lend && self.frame.way.lends() && piece.total >= self.devices.min_pull => {
                let is_whole = instruction.is_first && self.frame.block.is_none();
                let ready = if is_whole { piece.total - piece.start } else { piece.bytes };
                if !self.run.plan.may_pull && !self.devices.lanes.is_mapped(data, piece.bytes) {
                    return Ok(None);
                }
                let (label, is_split) = (piece.label(self.run, message), self.frame.way == Way::Split);
                let lane = &mut self.ports.lane;
                let ticket = self.devices.lanes.lend(lane, &label, (data, ready), is_split, &instruction.readers)?;
                self.ports.lent_near = ticket.or(self.ports.lent_near);
                Ok(Some(ticket.is_some()))
            }
            Target::Far(far) if SHORT || may_lend && !self.is_eager(piece.total) => {
                let (link, stamp) = (self.devices.link(), piece.stamp(self.run, far.message));
                let edge = self.ports.edge(far, link)?;
                if SHORT {
                    // SAFETY: the caller's promise.
                    return Ok(unsafe { link.send_at_once(edge, stamp, data, piece.bytes) }.then_some(true));
                } else if !link.is_granted(edge, stamp, piece.total) {
                    return Ok(Some(false));
                }
                // SAFETY: the caller's promise, and the round waits for the edge to settle.
                let is_lent = unsafe { link.lend_bulk(edge, stamp, data, piece.bytes) }?;
                self.ports.has_lent_far |= is_lent;
                Ok(is_lent.then_some(true))
            }
            _ => Ok(None),
        }
    }

    /// Grants room for the next bulk pieces that an instruction reads: for one always, and for more while that is cheap.
    ///
    /// # Safety
    /// The frame's buffers are as the instruction needs them.
    pub(super) unsafe fn grant(&mut self, instruction: &Instruction, total: usize, cursor: &mut Cursor) -> Result<()> {
        if self.is_eager(total) || !instruction.terms.iter().any(|(source, _)| matches!(source, Source::Far(_))) {
            return Ok(());
        }
        while cursor.ahead < cursor.pieces {
            let (piece, ahead) = (self.frame.piece(cursor.ahead, total), cursor.ahead.saturating_sub(cursor.done));
            let into = match (instruction.operands, instruction.target) {
                (Operands::One(_), Target::Local(local)) if instruction.is_first => {
                    Some(self.locate::<false>(local, piece))
                }
                _ => None,
            };
            let into = into.filter(|(_, storage)| matches!(storage, Storage::Plain)).map(|(data, _)| data);
            let link = self.devices.link();
            let is_enough = match into.is_some() && link.limits().cheap_registration {
                true => ahead == DIRECT_GRANT_DEPTH,
                false => ahead == GRANT_DEPTH || ahead > 0 && !link.has_spare_buffers(),
            };
            if is_enough {
                break;
            }
            for (source, _) in &instruction.terms {
                let &Source::Far(far) = source else { continue };
                let (edge, stamp) = (self.ports.edge(far, link)?, piece.stamp(self.run, far.message));
                // SAFETY: nothing earlier in the round touches a direct target, and what is later follows this piece.
                unsafe { link.grant(edge, stamp, piece.bytes, total, into) }?;
            }
            cursor.ahead += 1;
        }
        Ok(())
    }
}
