//! Calls that reduce, which are described in elements.

use super::{READ, Translation, Vector, Vectors, count, product};
use crate::host::{self, Class};
use crate::report::{Reason, Refusal, Result};
use crate::staging::{Access, Piece, Staging};
use allhands_coll::shape::{Collective::*, Shape};
use allhands_engine::call::{Blocks, Call, Irregular, Memory, Reduction};
use allhands_engine::engine::MAX_ELEMENT_BYTES;

impl Translation<'_> {
    /// MPI requires all ranks of a reduction to give the same datatype and operator, so these may decide to pass it on.
    pub(super) unsafe fn reduce<R>(
        &self,
        Vectors([Vector { counts, .. }, _]): &mut Vectors,
        staging: &mut Option<Box<Staging>>,
        copies_input: bool,
        then: impl FnOnce(&Call, &mut Option<Box<Staging>>) -> Result<R>,
    ) -> Result<R> {
        let (layer, arguments, collective) = (self.layer, self.arguments, self.shape.collective);
        let (datatype, predefined) = (arguments.receive.datatype, layer.datatypes.get(arguments.receive.datatype));
        // SAFETY: the program's promise.
        let layout = unsafe { layer.layout(datatype) }?;
        let extent = layout.extent as usize;
        let builtin = layer.operators.get(arguments.operator).and_then(|&it| Some((predefined?.element(it)?, it)));
        let user;
        let reduction = if let Some((element, operator)) = builtin {
            Reduction::Builtin(element, operator)
        } else {
            let functions = || layer.functions.lock().expect("no holder panics");
            let function = functions().find(arguments.operator, datatype).ok_or(Refusal::Pass(Reason::Operator))?;
            if layout.first < 0 || layout.end > layout.extent || !(1..=MAX_ELEMENT_BYTES).contains(&extent) {
                return Err(Refusal::Pass(Reason::Element));
            }
            // SAFETY: the program's promise.
            let fortran_datatype = unsafe {
                if self.may_vanish(datatype) {
                    staging.get_or_insert_default().hold(datatype);
                }
                host::host_fortran_datatype(datatype)
            };
            user = functions().bind(function, datatype, fortran_datatype, extent);
            Reduction::User(&user)
        };

        // The elements of the whole vector, and the first and the number of those that this rank receives.
        let (rank, size) = (self.communicator.groups.rank as usize, self.communicator.groups.size as usize);
        let (total, first, own) = match collective {
            ReduceScatter if arguments.receive.counts.is_null() => {
                return Err(Refusal::fail(Class::Argument, "the array of counts is null"));
            }
            ReduceScatter => {
                counts.clear();
                for index in 0..size {
                    // SAFETY: the program's promise.
                    counts.push(count(unsafe { arguments.number(arguments.receive.counts, index) })?);
                }
                let sum = |counts: &[usize]| counts.iter().fold(0usize, |sum, &count| sum.saturating_add(count));
                (sum(counts), sum(&counts[..rank]), counts[rank])
            }
            ReduceScatterBlock => {
                count(arguments.receive.count).and_then(|it| Ok((product(it, size)?, it * rank, it)))?
            }
            _ => count(arguments.receive.count).map(|count| (count, 0, count))?,
        };
        let bytes = product(total, extent)?;

        // Between two groups a reduce-scatter is an allreduce of which each rank keeps its part.
        let keeps_part = self.communicator.is_inter() && matches!(collective, ReduceScatter | ReduceScatterBlock);
        // The padding of a predefined pair belongs to its elements, but the gaps of a derived type are the program's.
        let has_gaps = predefined.is_none() && layout.size != layout.extent;
        let mut stage = |address, count, offset, bytes, access| {
            let staging = staging.get_or_insert_default();
            // SAFETY: the program's promise.
            let piece = unsafe { self.piece(address, count, datatype, layout, staging) }?;
            staging.add(bytes, vec![Piece { offset, keeps_gaps: !layout.is_dense, ..piece }], access)
        };
        let [mut input, mut output] = self.addresses();
        if !self.in_place && self.holds[0].is_some() && (has_gaps || copies_input) {
            input = stage(input, total, 0, bytes, READ)?;
        }
        let access = Access { reads: self.in_place, writes: true };
        if keeps_part {
            output = stage(output, own, first * extent, bytes, access)?;
        } else if has_gaps && self.holds[1].is_some() {
            let count = if self.in_place { total } else { own };
            output = stage(output, count, 0, count * extent, access)?;
        }

        let irregular = Irregular { input: Blocks::Each { counts, displacements: None }, output: Blocks::Equal(own) };
        let call = Call {
            shape: if keeps_part { Shape::new(Allreduce) } else { self.shape },
            in_place: self.in_place,
            input: Memory::unbounded(input),
            output: Memory::unbounded(output),
            element_bytes: extent,
            count: if keeps_part { total } else { own },
            irregular: (collective == ReduceScatter && !keeps_part).then_some(&irregular),
            reduction,
        };
        then(&call, staging)
    }
}
