//! Checking a call's counts, and measuring it.

use super::blocks::{measure, refuse_overlap};
use super::marks::{Listing, sums_of};
use super::neighbourhood;
use crate::call::{Blocks, Call, Irregular};
use crate::members::Members;
use crate::{Error, Result};
use allhands_coll::shape::{Collective, Collective::*, Holds, Rank};

/// So many blocks of up to this size as a team can have ranks still fit the address space.
const SURELY_FITS: usize = 1 << 38;

/// What the caller's two buffers are for on this rank.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sides {
    pub(super) collective: Collective,
    /// A team rank, or zero where there is none.
    pub(super) root: Rank,
    /// What the schedule's input and output hold, where it has them.
    pub(super) holds: [Option<Holds>; 2],
    /// Whether the caller's output is the only buffer.
    pub(super) in_place: bool,
}

impl Sides {
    #[inline(always)]
    pub(super) fn new(call: &Call, members: &Members) -> Result<Self> {
        let collective = call.shape.collective;
        let root = if collective.is_rooted() { members.resolve_root(call.shape.root)? } else { 0 };
        let (is_root, faces_root) = (root == members.rank, members.partners().contains(&root));
        let mut holds = collective.buffers(is_root, faces_root, members.rank == 0 && !call.in_place);
        let in_place = call.in_place && !matches!(collective, Barrier | Bcast);
        if collective.is_neighbourhood() {
            holds = neighbourhood::neighbours(call, members).map(|_| [Some(Holds::Many); 2])?;
        } else if in_place && members.placement.is_inter() {
            return Err(Error::argument("an inter-team cannot work in place; give an input and an output"));
        } else if in_place && collective.is_rooted() && !is_root {
            return Err(Error::argument("only the root may work in place; give the other ranks their own buffer"));
        } else if in_place && !collective.overlays() {
            holds = [None, if matches!(collective, Scatter | Scatterv) { holds[0] } else { holds[1] }];
        }
        Ok(Self { collective, root, holds, in_place })
    }

    /// The buffer whose listed blocks give their sizes to those of the input or of the output.
    pub(super) fn sizes_of(&self, is_output: bool) -> usize {
        let own = usize::from(is_output);
        if self.holds[own] == Some(Holds::Many) { own } else { 1 - own }
    }
}

/// What a call's counts come to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    /// The bytes of the vector or of the largest block. All ranks agree on it unless the counts are private.
    pub(crate) bytes: usize,
    /// The sizes that all ranks must share, as one number, if the collective has any.
    pub(super) shared: u64,
    /// If the blocks are listed in the call's marks, the bytes that the input and the output must have.
    pub(super) listed: Option<[usize; 2]>,
}

impl Size {
    /// Measures a call. If its blocks are not all alike, they are listed in `marks`.
    #[inline(always)]
    pub(crate) fn of(call: &Call, members: &Members, marks: &mut Vec<usize>) -> Result<Self> {
        let collective = call.shape.collective;
        match call.count.checked_mul(if collective == Barrier { 0 } else { call.element_bytes }) {
            Some(bytes @ ..=SURELY_FITS) if call.irregular.is_none() && !collective.is_vector() => {
                Ok(Self { bytes, shared: bytes as u64, listed: None })
            }
            _ => Self::of_any(call, members, marks),
        }
    }

    #[inline(never)]
    fn of_any(call: &Call, members: &Members, marks: &mut Vec<usize>) -> Result<Self> {
        if call.shape.collective.is_neighbourhood() {
            let (bytes, needs) = neighbourhood::measure_both(call, members, marks)?;
            return Ok(Self { bytes, shared: 0, listed: Some(needs) });
        }
        let (sides, listing, ranks) = (Sides::new(call, members)?, Listing::by_rank(members), members.size());
        let (collective, is_inter) = (sides.collective, members.placement.is_inter());
        let equal = Irregular { input: Blocks::Equal(call.count), output: Blocks::Equal(call.count) };
        let Irregular { input, output } = call.irregular.unwrap_or(&equal);
        let is_listed = (collective.is_vector() || is_inter) && sides.holds.contains(&Some(Holds::Many));
        if is_listed && marks.len() < sums_of(2, ranks) {
            marks.resize(sums_of(2, ranks), 0);
        }

        let (holds, mut output) = (sides.holds, output);
        let mut output_holds = holds[1];
        if sides.in_place && matches!(collective, Scatter | Scatterv) {
            output = input;
        } else if sides.in_place && collective.overlays() {
            // The result is as long as this rank's block of the input.
            output_holds = None;
        }
        let input = measure::<0>(call, holds[0], input, is_listed, (members.rank, &listing), &[], marks)?;
        let output = measure::<1>(call, output_holds, output, is_listed, (members.rank, &listing), &[], marks)?;
        if !output.ascends {
            refuse_overlap(marks, &listing, "ranks")?;
        }
        if let (Some(sent), Some(received)) = (input.own, output.own)
            && sent != received
            && (!is_inter || collective == Allreduce)
        {
            return Err(unequal(sent, received));
        }
        if is_listed && is_inter {
            list_own_group(marks, &sides, members, [input.largest, output.largest]);
        }

        let bytes = input.largest.max(output.largest);
        let shared = match collective {
            Allgatherv => output.digest >> 1,
            ReduceScatter => input.digest >> 1,
            _ => bytes as u64,
        };
        Ok(Self { bytes, shared, listed: is_listed.then_some([input.reach, output.reach]) })
    }
}

#[cold]
fn unequal(sent: usize, received: usize) -> Error {
    Error::argument(format_args!("this rank's own block is {sent} bytes in the input but {received} in the output"))
}

/// An inter-team's schedules also name the blocks of this rank's own group, which are as long as its own.
#[cold]
fn list_own_group(marks: &mut [usize], sides: &Sides, members: &Members, largest: [usize; 2]) {
    let (group, ranks) = (members.own_group(), members.size());
    let one = sides.holds.iter().position(|holds| *holds == Some(Holds::One));
    for buffer in (0..2).filter(|&buffer| sides.holds[buffer] == Some(Holds::Many)) {
        let (sums, each) = (&mut marks[sums_of(buffer, ranks)..][..=ranks], largest[one.unwrap_or(buffer)]);
        let (first, end) = (group.start as usize, group.end as usize);
        let base = if first == 0 { 0 } else { sums[first] };
        let total = each.saturating_mul(group.len());
        sums[end + 1..].iter_mut().for_each(|sum| *sum = sum.saturating_add(total));
        (0usize..)
            .zip(&mut sums[first..=end])
            .for_each(|(index, sum)| *sum = base.saturating_add(index.saturating_mul(each)));
    }
}
