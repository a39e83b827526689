//! Calls that do not reduce. They are described in bytes, which is all that MPI requires to match.

use super::{READ, Translation, Vector, Vectors, count, product};
use crate::arguments::{Arguments, Buffer};
use crate::host::{self, Class, Handle, Layout};
use crate::report::{Refusal, Result};
use crate::staging::{Access, Piece, Staging};
use allhands_coll::shape::{Collective::Bcast, Holds};
use allhands_engine::call::{Blocks, Call, Irregular, Memory};

impl Translation<'_> {
    pub(super) unsafe fn transfer<R>(
        &self,
        Vectors([sent, received]): &mut Vectors,
        staging: &mut Option<Box<Staging>>,
        copies_input: bool,
        then: impl FnOnce(&Call, &mut Option<Box<Staging>>) -> Result<R>,
    ) -> Result<R> {
        let (Arguments { send, receive, .. }, collective) = (self.arguments, self.shape.collective);
        let sends_output = collective == Bcast && self.is_root;
        let access = Access { reads: self.in_place || sends_output, writes: !sends_output };
        let [has_input, has_output] = self.significant();
        let [input_holds, output_holds] = self.holds.map(|holds| holds.unwrap_or(Holds::One));
        // SAFETY: the program's promise.
        let (input, output) = unsafe {
            let input =
                has_input.then(|| self.blocks(send, input_holds, READ, copies_input, sent, staging)).transpose()?;
            (
                input,
                has_output.then(|| self.blocks(receive, output_holds, access, false, received, staging)).transpose()?,
            )
        };
        let absent = (Memory::NONE, Blocks::Equal(0));
        let (input, output) = (input.or(output).unwrap_or(absent), output.or(input).unwrap_or(absent));
        let irregular = Irregular { input: input.1, output: output.1 };
        let (count, irregular) = match irregular {
            Irregular { input: Blocks::Equal(sent), output: Blocks::Equal(received) } if sent == received => {
                (sent, None)
            }
            _ => (0, Some(&irregular)),
        };
        let call = Call { shape: self.shape, in_place: self.in_place, count, irregular, ..Call::new(collective) };
        then(&Call { input: input.0, output: output.0, ..call }, staging)
    }

    /// Describes a buffer in bytes, staging it if it `must_copy` or is not dense.
    unsafe fn blocks<'v>(
        &self,
        buffer: &Buffer,
        holds: Holds,
        access: Access,
        must_copy: bool,
        vector: &'v mut Vector,
        staging: &mut Option<Box<Staging>>,
    ) -> Result<(Memory, Blocks<'v>)> {
        let blocks = if holds == Holds::Many { self.communicator.partners() } else { 1 };
        if holds == Holds::Many && self.shape.collective.is_vector() {
            // SAFETY: the program's promise.
            return unsafe { self.vector_blocks(buffer, access, must_copy, vector, staging) };
        } else if buffer.count == 0 {
            return Ok((Memory::NONE, Blocks::Equal(0)));
        }
        // SAFETY: the program's promise.
        let (each, layout) = (count(buffer.count)?, unsafe { self.layer.layout(buffer.datatype) }?);
        let bytes = product(each, layout.size as usize)?;
        let start = if bytes == 0 || layout.is_dense && !must_copy {
            buffer.address.wrapping_offset(layout.first as isize)
        } else {
            let (staging, total) = (staging.get_or_insert_default(), product(bytes, blocks)?);
            // SAFETY: the program's promise.
            let piece = unsafe { self.piece(buffer.address, each * blocks, buffer.datatype, layout, staging) }?;
            staging.add(total, vec![piece], access)?
        };
        Ok((Memory::unbounded(start), Blocks::Equal(bytes)))
    }

    unsafe fn vector_blocks<'v>(
        &self,
        buffer: &Buffer,
        access: Access,
        must_copy: bool,
        Vector { counts, displacements }: &'v mut Vector,
        staging: &mut Option<Box<Staging>>,
    ) -> Result<(Memory, Blocks<'v>)> {
        let (arguments, is_typed) = (self.arguments, self.arguments.is_alltoallw());
        if buffer.counts.is_null() || buffer.displacements.is_null() || is_typed && buffer.datatypes.is_null() {
            return Err(Refusal::fail(Class::Argument, "an array of counts, displacements or datatypes is null"));
        }
        let mut known: Option<(Handle, Layout)> = None;
        // SAFETY: the program's promise that the arrays have an entry for each partner. Empty blocks need no type.
        let mut block = |index: usize| unsafe {
            let count @ 1.. = count(arguments.number(buffer.counts, index))? else { return Ok(None) };
            let typed = || host::host_datatype_at(buffer.datatypes, index, arguments.is_fortran);
            let datatype = if is_typed { typed() } else { buffer.datatype };
            let layout = match known {
                Some((last, layout)) if last == datatype => layout,
                _ => known.insert((datatype, self.layer.layout(datatype)?)).1,
            };
            let unit = if is_typed { 1 } else { layout.extent };
            let offset = arguments.number(buffer.displacements, index).wrapping_mul(unit);
            Result::Ok((layout.size > 0).then_some((
                buffer.address.wrapping_offset(offset as isize),
                count,
                datatype,
                layout,
            )))
        };

        counts.clear();
        displacements.clear();
        let (mut lowest, mut is_dense) = (usize::MAX, !must_copy);
        for index in 0..self.communicator.partners() {
            let (start, bytes) = match block(index)? {
                None => (0, 0),
                Some((address, count, _, layout)) => {
                    let start = (address as usize).wrapping_add_signed(layout.first as isize);
                    (lowest, is_dense) = (lowest.min(start), is_dense & layout.is_dense);
                    (start, product(count, layout.size as usize)?)
                }
            };
            counts.push(bytes);
            displacements.push(start);
        }
        if is_dense {
            // MPI's displacements may be negative, and the engine's may not.
            displacements.iter_mut().for_each(|start| *start = start.saturating_sub(lowest));
            return Ok((
                Memory::unbounded(lowest as *mut u8),
                Blocks::Each { counts, displacements: Some(displacements) },
            ));
        }
        let (staging, mut pieces, mut offset) = (staging.get_or_insert_default(), Vec::new(), 0usize);
        for (index, bytes) in counts.iter().enumerate() {
            if let Some((address, count, datatype, layout)) = block(index)? {
                // SAFETY: the program's promise.
                pieces.push(Piece { offset, ..unsafe { self.piece(address, count, datatype, layout, staging) }? });
            }
            offset = offset.saturating_add(*bytes);
        }
        Ok((Memory::unbounded(staging.add(offset, pieces, access)?), Blocks::Each { counts, displacements: None }))
    }
}
