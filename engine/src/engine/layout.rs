//! From blocks to bytes: the sizes and places that a call's counts give to a schedule's blocks.

use super::members::Members;
use super::signature::mix;
use crate::call::{Blocks, Call, Irregular, Memory};
use crate::{Error, Result};
use allhands_coll::schedule::{Buffer, Span};
use allhands_coll::shape::{Collective, Collective::*, Holds, Rank};
use std::ops::Range;

/// One of the caller's buffers, in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Side {
    Absent,
    /// The whole vector, or this rank's own block.
    One(usize),
    /// A block of this size for each partner.
    Equal(usize),
    /// Each partner's block.
    Each(Vec<Range<usize>>),
}

impl Side {
    fn block(&self, index: usize) -> Range<usize> {
        match self {
            Self::Absent => 0..0,
            Self::One(bytes) => 0..*bytes,
            Self::Equal(bytes) => index * bytes..(index + 1) * bytes,
            Self::Each(blocks) => blocks[index].clone(),
        }
    }
}

/// A call's two buffers, checked.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    collective: Collective,
    in_place: bool,
    rank: Rank,
    partners: Range<Rank>,
    is_inter: bool,
    input: Side,
    output: Side,
    /// The bytes that the input and the output must have.
    pub(super) needs: [usize; 2],
}

fn product(count: usize, factor: usize) -> Result<usize> {
    count.checked_mul(factor).filter(|&bytes| bytes <= isize::MAX as usize).ok_or_else(|| {
        Error::argument(format_args!("a size overflows: {count} times {factor} bytes is more than memory can hold"))
    })
}

impl Layout {
    /// `root` is a team rank.
    pub(super) fn new(call: &Call, root: Rank, members: &Members) -> Result<Self> {
        let (collective, partners, is_inter) =
            (call.shape.collective, members.partners(), members.placement.is_inter());
        let (is_root, faces_root) = (root == members.rank, partners.contains(&root));
        let [mut input, mut output] = collective.buffers(is_root, faces_root, members.rank == 0 && !call.in_place);
        let equal = Irregular { input: Blocks::Equal(call.count), output: Blocks::Equal(call.count) };
        let mut blocks = *call.irregular.unwrap_or(&equal);
        let in_place = call.in_place && !matches!(collective, Barrier | Bcast);
        if in_place {
            if is_inter {
                return Err(Error::argument("an inter-team cannot work in place; give an input and an output"));
            } else if collective.is_rooted() && !is_root {
                return Err(Error::argument("only the root may work in place; give the other ranks their own buffer"));
            } else if input == Some(Holds::Many) && output == Some(Holds::One) {
                (output, blocks.output) = (input, blocks.input);
            }
            input = None;
        }

        let side = |name: &str, holds: Option<Holds>, blocks: Blocks| match (holds, blocks) {
            (None, _) => Ok(Side::Absent),
            (Some(Holds::One), Blocks::Equal(count)) => product(count, call.element_bytes).map(Side::One),
            (Some(Holds::Many), Blocks::Equal(count)) => product(count, call.element_bytes).map(Side::Equal),
            (_, Blocks::Each { displacements: Some(_), .. }) if collective == ReduceScatter => {
                Err(Error::argument("it takes counts but no displacements"))
            }
            (Some(Holds::Many), Blocks::Each { counts, displacements }) if collective.is_vector() => {
                place_blocks(name, counts, displacements, partners.len(), call.element_bytes).map(Side::Each)
            }
            _ => Err(Error::argument(format_args!("the {name} takes one count, not one for each rank"))),
        };
        let (input, output) = (side("input", input, blocks.input)?, side("output", output, blocks.output)?);
        let need = |side: &Side| match side {
            Side::Equal(bytes) => product(partners.len(), *bytes),
            Side::Each(blocks) => Ok(blocks.iter().map(|block| block.end).max().unwrap_or(0)),
            side => Ok(side.block(0).end),
        };
        let needs = [need(&input)?, need(&output)?];
        let layout = Self { collective, in_place, rank: members.rank, partners, is_inter, input, output, needs };
        layout.check_blocks()?;
        Ok(layout)
    }

    fn check_blocks(&self) -> Result<()> {
        if self.input != Side::Absent && self.output != Side::Absent && (!self.is_inter || self.collective == Allreduce)
        {
            let [sent, received] = [&self.input, &self.output].map(|side| side.block(self.rank as usize).len());
            if sent != received {
                let cause = format!("this rank's own block is {sent} bytes in the input but {received} in the output");
                return Err(Error::argument(cause));
            }
        }
        if let Side::Each(blocks) = &self.output {
            let mut order: Vec<usize> = (0..blocks.len()).filter(|&rank| !blocks[rank].is_empty()).collect();
            order.sort_by_key(|&rank| blocks[rank].start);
            if let Some(pair) = order.windows(2).find(|pair| blocks[pair[0]].end > blocks[pair[1]].start) {
                let cause = format!("the output blocks of ranks {} and {} overlap", pair[0], pair[1]);
                return Err(Error::argument(cause + "; mend their counts or displacements"));
            }
        }
        Ok(())
    }

    /// Whether a schedule must treat input and output as one buffer.
    pub(super) fn in_place(&self) -> bool {
        self.in_place
    }

    /// Whether the buffers are long enough, and apart at first sight.
    #[inline(always)]
    pub(super) fn plainly_fits(&self, input: Memory, output: Memory) -> bool {
        let (from, to) = (input.start as usize, output.start as usize);
        let [read, written] = self.needs;
        (read == 0 || input.bytes >= read && from != 0 && from.wrapping_sub(to) >= written)
            && (written == 0 || output.bytes >= written && to != 0 && to.wrapping_sub(from) >= read)
    }

    /// Refuses buffers that are null, short or overlapping.
    pub(super) fn check_memory(&self, input: Memory, output: Memory) -> Result<()> {
        if self.plainly_fits(input, output) { Ok(()) } else { self.examine_memory(input, output) }
    }

    #[cold]
    fn examine_memory(&self, input: Memory, output: Memory) -> Result<()> {
        for (name, memory, need) in [("input", input, self.needs[0]), ("output", output, self.needs[1])] {
            if memory.bytes < need {
                let cause = format!("the {name} is too short: it has {} bytes and the call needs {need}", memory.bytes);
                return Err(Error::argument(cause));
            } else if memory.start.is_null() && need > 0 {
                return Err(Error::argument(format_args!("the {name} is null, but the call needs {need} bytes of it")));
            }
        }
        // Displaced blocks of one buffer may rightly lie in the gaps of the other.
        let mut blocks: Vec<(usize, usize, bool)> = Vec::new();
        for (side, memory, is_output) in [(&self.input, input, false), (&self.output, output, true)] {
            let at = |offset: usize| (memory.start as usize).saturating_add(offset);
            let all = (0..self.partners.len()).map(|index| side.block(index)).filter(|block| !block.is_empty());
            blocks.extend(all.map(|block| (at(block.start), at(block.end), is_output)));
        }
        blocks.sort_unstable();
        let mut reach = [0; 2];
        for (start, end, is_output) in blocks {
            if start < reach[usize::from(!is_output)] {
                return Err(Error::argument("the input and the output overlap; separate them, or work in place"));
            }
            reach[usize::from(is_output)] = reach[usize::from(is_output)].max(end);
        }
        Ok(())
    }

    /// The bytes of the vector or of the largest block. All ranks agree on it unless the counts are private.
    pub(super) fn largest(&self) -> usize {
        let largest = |side: &Side| match side {
            Side::Each(blocks) => blocks.iter().map(Range::len).max().unwrap_or(0),
            side => side.block(0).len(),
        };
        largest(&self.input).max(largest(&self.output))
    }

    /// The sizes that all ranks must share, as one number.
    pub(super) fn shared_size(&self) -> Option<u64> {
        if self.collective.has_private_counts() || (self.is_inter && self.collective != Allreduce) {
            return None;
        }
        let sizes = self.partners.clone().map(|block| self.block_bytes(Buffer::Output, block) as u64);
        Some(if self.collective.is_vector() { sizes.fold(0, mix) >> 1 } else { self.largest() as u64 })
    }

    /// The size of a rank's block, which need not be in this rank's buffer.
    pub(super) fn block_bytes(&self, buffer: Buffer, block: Rank) -> usize {
        let sides = if buffer == Buffer::Input { [&self.input, &self.output] } else { [&self.output, &self.input] };
        let many = sides.into_iter().find(|side| matches!(side, Side::Equal(_) | Side::Each(_)));
        let one = sides.into_iter().find(|side| matches!(side, Side::One(_)));
        match many {
            Some(many) if self.partners.contains(&block) => many.block((block - self.partners.start) as usize).len(),
            _ => one.or(many).map_or(0, |side| side.block(0).len()),
        }
    }

    /// Where a span of one of the caller's buffers starts.
    pub(super) fn offset(&self, span: Span) -> usize {
        let side = if span.buffer == Buffer::Input { &self.input } else { &self.output };
        side.block(span.start.saturating_sub(self.partners.start) as usize).start
    }
}

fn place_blocks(
    name: &str,
    counts: &[usize],
    displacements: Option<&[usize]>,
    ranks: usize,
    element_bytes: usize,
) -> Result<Vec<Range<usize>>> {
    for (what, given) in [("counts", counts.len()), ("displacements", displacements.map_or(ranks, <[_]>::len))] {
        if given != ranks {
            return Err(Error::argument(format_args!(
                "the {name} has {given} {what}; give one for each of {ranks} ranks"
            )));
        }
    }
    let mut next = 0;
    let place = |(rank, &count): (usize, &usize)| {
        let first = displacements.map_or(next, |displacements| if count == 0 { 0 } else { displacements[rank] });
        next = first.saturating_add(count);
        Ok(product(first, element_bytes)?..product(next, element_bytes)?)
    };
    counts.iter().enumerate().map(place).collect()
}
