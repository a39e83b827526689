//! Calls that reduce, which are described in elements.

use super::{Attempt, LOWEST_ADDRESS, Obstacle, Result, Side, product};
use crate::datatype::{Datatype, Layout};
use crate::operator::{Operator, UserOperators};
use crate::pairs;
use crate::report::Reason;
use crate::staging::{Access, Staged};
use crate::workspace::Workspace;
use allhands_coll::shape::{Collective::*, Shape};
use allhands_engine::call::{Blocks, Call, Irregular, Memory, Reduction};
use allhands_engine::engine::MAX_ELEMENT_BYTES;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// The elements of a reduction as the engine sees them.
#[derive(Clone, Copy)]
struct Elements<'a> {
    datatype: &'a Arc<Datatype>,
    bytes: usize,
    is_dense: bool,
    /// Whether they are predefined pairs with their padding. Others are packed.
    is_padded: bool,
}

/// The elements of the whole vector, and the first and the number of those that this rank receives.
#[derive(Clone, Copy)]
struct Share {
    total: usize,
    first: usize,
    own: usize,
}

impl<'a, const IS_SHORT: bool> Attempt<'a, '_, IS_SHORT> {
    #[inline(always)]
    pub(super) unsafe fn reduce(
        &mut self,
        blocks: bool,
        Workspace { numbers, operators, .. }: &'a mut Workspace,
        irregular: &'a mut MaybeUninit<Irregular<'a>>,
    ) -> Result<(Call<'a>, Option<&'a Layout>)> {
        let (arguments, collective, groups) = (self.arguments, self.shape.collective, self.communicator.groups);
        // SAFETY: the program's promise.
        let (reduction, elements) = unsafe { self.operator(blocks, operators) }?;

        let (rank, size, mut counts) = (groups.rank as usize, groups.size as usize, &[][..]);
        let share = if collective == ReduceScatter {
            // SAFETY: the program's promise.
            counts = unsafe { self.counts(numbers) }?;
            let sum = |counts: &[usize]| counts.iter().fold(0usize, |sum, &count| sum.saturating_add(count));
            Share { total: sum(counts), first: sum(&counts[..rank]), own: counts[rank] }
        } else {
            let own = self.count(arguments.receive.count)?;
            let (parts, before) = if collective == ReduceScatterBlock { (size, rank) } else { (1, 0) };
            Share { total: own.saturating_mul(parts), first: own.saturating_mul(before), own }
        };

        // Between two groups a reduce-scatter is an allreduce of which each rank keeps its part.
        let keeps_part = self.is_inter && matches!(collective, ReduceScatter | ReduceScatterBlock);
        let (mut input, mut output) = (arguments.send.address, arguments.receive.address);
        let mut pairs = None;
        if IS_SHORT {
            let marker = self.layer.constants.in_place;
            if output == marker || collective.is_rooted() && !self.in_place && input == marker {
                return Err(Obstacle::Unusual);
            } else if !elements.is_dense {
                let is_few = elements.is_padded && blocks && collective.is_elementwise() && share.own <= pairs::FEW;
                pairs = self.holds[1].map(|_| &elements.datatype.layout);
                if !is_few || pairs.is_some() && output.addr() < LOWEST_ADDRESS {
                    return Err(Obstacle::Unusual);
                }
            }
        } else if share.total > 0 {
            // SAFETY: the program's promise.
            unsafe {
                if !self.in_place && self.holds[0].is_some() {
                    input = self.reduction_input(elements, share.total)?;
                }
                if self.holds[1].is_some() {
                    output = self.reduction_output(elements, share, keeps_part)?;
                }
            }
        }

        let is_irregular = collective == ReduceScatter && !keeps_part;
        let blocks =
            Irregular { input: Blocks::Each { counts, displacements: None }, output: Blocks::Equal(share.own) };
        let call = Call {
            patterns: [None; 2],
            shape: if keeps_part { Shape::new(Allreduce) } else { self.shape },
            in_place: self.in_place,
            input: Memory::unbounded(input),
            output: Memory::unbounded(output),
            element_bytes: elements.bytes,
            count: if keeps_part { share.total } else { share.own },
            irregular: is_irregular.then(|| &*irregular.write(blocks)),
            reduction,
        };
        Ok((call, pairs))
    }

    /// A call may go to the host only for a reason that holds on all ranks. MPI requires them to give the same
    /// predefined operator and datatype, but of the datatype of a user's operator only the type signature is the same.
    #[inline(always)]
    unsafe fn operator(
        &mut self,
        blocks: bool,
        operators: &'a mut UserOperators,
    ) -> Result<(Reduction<'a>, Elements<'a>)> {
        let operator = self.layer.operators.get(self.arguments.operator).ok_or(Obstacle::Pass(Reason::Operator))?;
        // SAFETY: the program's promise.
        let datatype = unsafe { self.datatype(self.arguments.receive.datatype) }?;
        let is_dense = datatype.is_dense;
        match *operator {
            Operator::Predefined(operator) => {
                let reduction = match datatype.kernels.element(operator) {
                    Some(element) => Reduction::Builtin(element, operator),
                    None if IS_SHORT => return Err(Obstacle::Unusual),
                    None => {
                        Reduction::User(datatype.kernels.extended(operator).ok_or(Obstacle::Pass(Reason::Operator))?)
                    }
                };
                let bytes = datatype.layout.extent as usize;
                Ok((reduction, Elements { datatype, bytes, is_dense, is_padded: !is_dense }))
            }
            // The helper thread would have to run it while the program is away.
            Operator::User(_) if !blocks => Err(Obstacle::Pass(Reason::Deferred)),
            Operator::User(ref function) => {
                let bytes @ 1..=MAX_ELEMENT_BYTES = datatype.layout.size else {
                    return Err(Obstacle::Pass(Reason::Element));
                };
                if !IS_SHORT {
                    operators.prepare(function);
                }
                // SAFETY: the call blocks.
                let operator = unsafe { operators.bind(function, datatype) }.ok_or(Obstacle::Unusual)?;
                Ok((Reduction::User(operator), Elements { datatype, bytes, is_dense, is_padded: false }))
            }
        }
    }

    #[inline(always)]
    unsafe fn reduction_input(&mut self, elements: Elements, count: usize) -> Result<*mut u8> {
        let Elements { datatype, is_padded, .. } = elements;
        let (address, bytes) = (self.arguments.send.address, product(count, elements.bytes)?);
        self.check_address(Side::Send, address, address, datatype)?;
        // Reading padding does no harm.
        let usable = if is_padded {
            (!self.must_copy(Side::Send)).then_some(address)
        } else {
            self.usable(Side::Send, address, datatype, bytes)
        };
        if let Some(start) = usable {
            return Ok(start);
        }
        let stage = self.new_stage(bytes)?;
        // SAFETY: the program's promise.
        unsafe { self.stage(Staged { elements: address, count, stage, access: Access::READ, is_padded }, datatype) };
        Ok(stage)
    }

    #[inline(always)]
    unsafe fn reduction_output(&mut self, elements: Elements, share: Share, keeps_part: bool) -> Result<*mut u8> {
        let Elements { datatype, is_padded, .. } = elements;
        let address = self.arguments.receive.address;
        let bytes = product(if self.in_place || keeps_part { share.total } else { share.own }, elements.bytes)?;
        if self.in_place || share.own > 0 {
            self.check_address(Side::Receive, address, address, datatype)?;
        }
        if !is_padded
            && !keeps_part
            && let Some(start) = self.usable(Side::Receive, address, datatype, bytes)
        {
            return Ok(start);
        }
        let stage = self.new_stage(bytes)?;
        let staged = |count, stage, access| Staged { elements: address, count, stage, access, is_padded };
        let has_result = share.own > 0 && (self.shape.collective != Exscan || self.communicator.groups.rank > 0);
        let result = if keeps_part { stage.wrapping_add(share.first * elements.bytes) } else { stage };
        // SAFETY: the program's promise.
        unsafe {
            if self.in_place {
                self.stage(staged(share.total, stage, Access::READ), datatype);
            }
            if has_result {
                self.stage(staged(share.own, result, Access::WRITE), datatype);
            }
        }
        Ok(stage)
    }
}
