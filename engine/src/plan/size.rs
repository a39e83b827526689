//! Checking a call's counts, and measuring it.

use super::marks::{Listing, sums_of};
use super::neighbourhood;
use crate::call::{Blocks, Call, Irregular};
use crate::members::Members;
use crate::signature::mix;
use crate::{Error, Result};
use allhands_coll::shape::{Collective, Collective::*, Holds, Rank};
use std::ops::Range;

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
            return neighbourhood::size_of(call, members, marks);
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

#[inline(always)]
fn product(count: usize, factor: usize) -> Result<usize> {
    count.checked_mul(factor).filter(|&bytes| bytes <= isize::MAX as usize).ok_or_else(|| overflow(count, factor))
}

#[cold]
fn unequal(sent: usize, received: usize) -> Error {
    Error::argument(format_args!("this rank's own block is {sent} bytes in the input but {received} in the output"))
}

#[cold]
fn overflow(count: usize, factor: usize) -> Error {
    Error::argument(format_args!("a size overflows: {count} times {factor} bytes is more than memory can hold"))
}

/// The running sums of the partners' blocks in a buffer, of which there is one more, and their starts.
#[inline(always)]
fn columns<'a>(
    marks: &'a mut [usize],
    buffer: usize,
    ranks: usize,
    partners: &Range<Rank>,
) -> (&'a mut [usize], &'a mut [usize]) {
    let (sums, starts) = marks[sums_of(buffer, ranks)..].split_at_mut(ranks + 1);
    let (first, end) = (partners.start as usize, partners.end as usize);
    (&mut sums[first..=end], &mut starts[first..end])
}

/// The listed blocks of a buffer that are not empty.
pub(super) fn listed_blocks(marks: &[usize], buffer: usize, listing: &Listing) -> impl Iterator<Item = Range<usize>> {
    let (width, blocks) = (listing.width, listing.blocks[buffer].clone());
    blocks.map(move |block| listed_block(marks, buffer, width, block as usize)).filter(|block| !block.is_empty())
}

pub(super) fn listed_block(marks: &[usize], buffer: usize, ranks: usize, rank: usize) -> Range<usize> {
    let (sums, starts) = marks[sums_of(buffer, ranks)..].split_at(ranks + 1);
    starts[rank]..starts[rank] + (sums[rank + 1] - sums[rank])
}

/// What one buffer's counts come to, in bytes.
pub(super) struct Measure {
    pub(super) largest: usize,
    /// This rank's own block, if the buffer exists.
    own: Option<usize>,
    /// The end of the block that ends last.
    pub(super) reach: usize,
    /// Of its listed blocks: whether each starts where the earlier ones have ended or later, and their lengths' digest.
    pub(super) ascends: bool,
    digest: u64,
}

/// Measures the input or the output, and lists its blocks if it holds many and the call `is_listed`. A displaced block
/// that `neighbours` has as missing is empty, whatever its count.
#[inline(always)]
pub(super) fn measure<const BUFFER: usize>(
    call: &Call,
    holds: Option<Holds>,
    blocks: &Blocks,
    is_listed: bool,
    (own, listing): (Rank, &Listing),
    neighbours: &[Option<Rank>],
    marks: &mut [usize],
) -> Result<Measure> {
    let (collective, element_bytes, partners) =
        (call.shape.collective, call.element_bytes, listing.blocks[BUFFER].clone());
    match (holds, *blocks) {
        (None, _) => Ok(Measure { largest: 0, own: None, reach: 0, ascends: true, digest: 0 }),
        (Some(holds), Blocks::Equal(count)) => {
            let bytes = product(count, element_bytes)?;
            let reach = if holds == Holds::Many { product(partners.len(), bytes)? } else { bytes };
            let is_listed = is_listed && holds == Holds::Many;
            let digest =
                if is_listed { list_equal(columns(marks, BUFFER, listing.width, &partners), bytes) } else { 0 };
            Ok(Measure { largest: bytes, own: Some(bytes), reach, ascends: true, digest })
        }
        (Some(Holds::Many), Blocks::Each { counts, displacements })
            if collective.is_vector()
                && counts.len() == partners.len()
                && displacements.is_none_or(|it| it.len() == counts.len() && collective != ReduceScatter) =>
        {
            let (sums, starts) = columns(marks, BUFFER, listing.width, &partners);
            // In elements. The products may wrap, but then so does the one that is checked at the end.
            let (mut total, mut largest, mut reach, mut ascends, mut digest) = (0usize, 0, 0, true, 0);
            sums[0] = 0;
            for (rank, ((&count, sum), start)) in counts.iter().zip(&mut sums[1..]).zip(starts).enumerate() {
                let count = if displacements.is_some() && neighbours.get(rank) == Some(&None) { 0 } else { count };
                let first = if count == 0 { reach } else { displacements.map_or(total, |it| it[rank]) };
                ascends &= first >= reach;
                (total, largest) = (total.saturating_add(count), largest.max(count));
                reach = reach.max(first.saturating_add(count));
                (*sum, *start) = (total.wrapping_mul(element_bytes), first.wrapping_mul(element_bytes));
                digest = add_to_digest(digest, rank, *sum);
            }
            product(total.max(reach), element_bytes)?;
            let own = counts.get(own as usize).map(|count| count.wrapping_mul(element_bytes));
            Ok(Measure { largest: largest * element_bytes, own, reach: reach * element_bytes, ascends, digest })
        }
        (Some(holds), _) => Err(wrong_counts(BUFFER, collective, holds, blocks, partners.len())),
    }
}

/// The terms are summed and not chained, so that the processor overlaps their products.
#[inline(always)]
fn add_to_digest(digest: u64, rank: usize, sum: usize) -> u64 {
    digest.wrapping_add(mix(mix((rank as u64) << 40, sum as u64), 0))
}

#[inline(never)]
fn list_equal((sums, starts): (&mut [usize], &mut [usize]), bytes: usize) -> u64 {
    (0..).zip(&mut *sums).chain((0..).zip(starts)).for_each(|(index, mark)| *mark = index * bytes);
    sums[1..].iter().enumerate().fold(0, |digest, (rank, &sum)| add_to_digest(digest, rank, sum))
}

#[cold]
fn wrong_counts(buffer: usize, collective: Collective, holds: Holds, blocks: &Blocks, ranks: usize) -> Error {
    let name = ["input", "output"][buffer];
    let (what, given) = match *blocks {
        Blocks::Each { displacements: Some(_), .. } if collective == ReduceScatter => {
            return Error::argument("it takes counts but no displacements");
        }
        Blocks::Each { counts, displacements } if holds == Holds::Many && collective.is_vector() => displacements
            .filter(|_| counts.len() == ranks)
            .map_or(("counts", counts.len()), |it| ("displacements", it.len())),
        _ => return Error::argument(format_args!("the {name} takes one count, not one for each rank")),
    };
    let owners = if collective.is_neighbourhood() { ["destinations", "sources"][buffer] } else { "ranks" };
    Error::argument(format_args!("the {name} has {given} {what}; give one for each of {ranks} {owners}"))
}

/// Sorts the output's blocks in the spare end of the table, which spares an allocation.
#[cold]
pub(super) fn refuse_overlap(marks: &mut Vec<usize>, listing: &Listing, owners: &str) -> Result<()> {
    let (ranks, partners) = (listing.width, &listing.blocks[1]);
    marks.resize(marks.len().max(sums_of(2, ranks) + ranks), 0);
    let (marks, order) = marks.split_at_mut(sums_of(2, ranks));
    let block = |rank: &usize| listed_block(marks, 1, ranks, *rank);
    let filled = partners.clone().map(|rank| rank as usize).filter(|rank| !block(rank).is_empty());
    let count = order.iter_mut().zip(filled).map(|(entry, rank)| *entry = rank).count();
    order[..count].sort_unstable_by_key(|rank| (block(rank).start, *rank));
    let Some(pair) = order[..count].windows(2).find(|pair| block(&pair[0]).end > block(&pair[1]).start) else {
        return Ok(());
    };
    let [one, other] = [pair[0], pair[1]].map(|rank| rank - partners.start as usize);
    let cause = format!("the output blocks of {owners} {one} and {other} overlap; mend their counts or displacements");
    Err(Error::argument(cause))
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
