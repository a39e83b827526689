//! Checking and measuring the blocks of one buffer, and listing them in a call's marks.

use super::marks::{Listing, sums_of};
use crate::call::{Blocks, Call};
use crate::signature::mix;
use crate::{Error, Result};
use allhands_coll::shape::{Collective, Collective::ReduceScatter, Holds, Rank};
use std::ops::Range;

#[inline(always)]
fn product(count: usize, factor: usize) -> Result<usize> {
    count.checked_mul(factor).filter(|&bytes| bytes <= isize::MAX as usize).ok_or_else(|| overflow(count, factor))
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
    pub(super) own: Option<usize>,
    /// The end of the block that ends last.
    pub(super) reach: usize,
    /// Of its listed blocks: whether each starts where the earlier ones have ended or later, and their lengths' digest.
    pub(super) ascends: bool,
    pub(super) digest: u64,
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
