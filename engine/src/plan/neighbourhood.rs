//! Measuring a call along the edges of a grid or a graph, in time that grows with this rank's degree alone.

use super::blocks::{listed_block, measure, refuse_overlap};
use super::marks::{Listing, sums_of};
use crate::call::{Blocks, Call, Irregular};
use crate::members::Members;
use crate::{Error, Result};
use allhands_coll::placement::Neighbours;
use allhands_coll::shape::{Collective::*, Holds};

/// The neighbours of a call, if its team has any and it is not in place.
pub(super) fn neighbours<'a>(call: &Call, members: &'a Members) -> Result<&'a Neighbours> {
    match call.in_place {
        true => Err(Error::argument("it cannot work in place; give an input and an output")),
        false => members.require_neighbours(),
    }
}

/// Lists the blocks of both buffers, even the one block of an allgather's input, which no source's is as long as.
/// Returns the bytes of the largest block, and those that the input and the output must have.
#[inline(never)]
pub(super) fn measure_both(call: &Call, members: &Members, marks: &mut Vec<usize>) -> Result<(usize, [usize; 2])> {
    let (neighbours, collective) = (neighbours(call, members)?, call.shape.collective);
    let (listing, is_gather) =
        (Listing::of(collective, members), matches!(collective, NeighborAllgather | NeighborAllgatherv));
    marks.resize(marks.len().max(sums_of(2, listing.width)), 0);
    let equal = Irregular { input: Blocks::Equal(call.count), output: Blocks::Equal(call.count) };
    let Irregular { input, output } = call.irregular.unwrap_or(&equal);
    let (holds, destinations) = (Some(Holds::Many), if is_gather { &[][..] } else { &neighbours.destinations });
    let input = measure::<0>(call, holds, input, true, (members.rank, &listing), destinations, marks)?;
    let output = measure::<1>(call, holds, output, true, (members.rank, &listing), &neighbours.sources, marks)?;
    if !output.ascends {
        refuse_overlap(marks, &listing, "sources")?;
    }
    for (from, to) in neighbours.loops(members.rank) {
        let from = if is_gather { 0 } else { from };
        let [sent, received] = [(0, from), (1, to)]
            .map(|(buffer, block)| listed_block(marks, buffer, listing.width, block as usize).len());
        if sent != received {
            return Err(Error::argument(format_args!(
                "this rank sends itself {sent} bytes from block {from} of the input, but expects {received} in block \
                 {to} of the output"
            )));
        }
    }
    Ok((input.largest.max(output.largest), [input.reach, output.reach]))
}
