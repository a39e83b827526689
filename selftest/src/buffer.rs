//! A caller's buffer: misaligned, between guards, and with gaps between its blocks.

use super::reference::{Block, Contents};
use allhands_engine::call::{Blocks, Memory};
use fastrand::Rng;

/// The bytes on each side of a buffer that nothing may touch.
const GUARD: usize = 64;
/// What guards, gaps and outputs hold before a call.
const FILLER: u8 = 0xa5;

#[derive(Clone)]
pub(super) struct Buffer {
    storage: Vec<u8>,
    start: usize,
    element_bytes: usize,
    counts: Vec<usize>,
    displacements: Vec<usize>,
    /// Whether the call is told each block's count, and whether its displacement too.
    is_listed: bool,
    is_displaced: bool,
}

fn blocks(contents: &Contents) -> &[Block] {
    match contents {
        Contents::Nothing => &[],
        Contents::One(block) => std::slice::from_ref(block),
        Contents::Many(blocks) => blocks,
    }
}

impl Buffer {
    /// Room for `contents`.
    pub(super) fn new(
        contents: &Contents,
        element_bytes: usize,
        lists: bool,
        displaces: bool,
        random: &mut Rng,
    ) -> Self {
        let counts: Vec<usize> = blocks(contents).iter().map(|block| block.count).collect();
        let is_listed = lists && matches!(contents, Contents::Many(_));
        let is_displaced = is_listed && displaces && random.u8(..4) > 0;
        let mut order: Vec<usize> = (0..counts.len()).collect();
        if is_displaced {
            random.shuffle(&mut order);
        }
        let (mut displacements, mut end) = (vec![0; counts.len()], 0);
        for block in order {
            displacements[block] = end + if is_displaced { random.usize(..3) } else { 0 };
            end = displacements[block] + counts[block];
        }
        let start = GUARD + random.usize(..GUARD);
        let storage = vec![FILLER; start + end * element_bytes + GUARD];
        Self { storage, start, element_bytes, counts, displacements, is_listed, is_displaced }
    }

    pub(super) fn memory(&mut self) -> Memory {
        let bytes = self.storage.len() - self.start - GUARD;
        let start = self.storage.as_mut_ptr().wrapping_add(self.start);
        if self.counts.is_empty() { Memory::NONE } else { Memory { start, bytes } }
    }

    /// How a call describes it, unless this rank lacks it.
    pub(super) fn blocks(&self) -> Option<Blocks<'_>> {
        let displacements = self.is_displaced.then_some(&self.displacements[..]);
        let each = Blocks::Each { counts: &self.counts, displacements };
        self.counts.first().map(|&count| if self.is_listed { each } else { Blocks::Equal(count) })
    }

    /// Holds `contents` from block `first` on, and filler elsewhere.
    pub(super) fn fill(&mut self, contents: &Contents, first: usize) {
        self.storage.fill(FILLER);
        for (block, displacement) in blocks(contents).iter().zip(&self.displacements[first..]) {
            let room = &mut self.storage[self.start + displacement * self.element_bytes..];
            for part in room[..block.count * self.element_bytes].chunks_mut(block.period.len().max(1)) {
                part.copy_from_slice(&block.period[..part.len()]);
            }
        }
    }

    /// Demands that what lies beyond the elements of `result` is still as it was filled with `contents`.
    pub(super) fn verify_beyond(&self, result: &Contents, contents: &Contents) -> Result<(), String> {
        let mut before = self.clone();
        before.fill(contents, 0);
        let end = self.start + blocks(result).iter().map(|block| block.count * self.element_bytes).sum::<usize>();
        match self.storage[end..].iter().zip(&before.storage[end..]).position(|(now, then)| now != then) {
            Some(at) => Err(format!("byte {}, which is beyond the result, was written", end + at - self.start)),
            None => Ok(()),
        }
    }

    /// Demands that it starts with `contents`, and has filler in its guards and gaps.
    pub(super) fn verify(&self, contents: &Contents) -> Result<(), String> {
        for (index, (block, displacement)) in blocks(contents).iter().zip(&self.displacements).enumerate() {
            let held =
                &self.storage[self.start + displacement * self.element_bytes..][..block.count * self.element_bytes];
            let mut parts = held.chunks(block.period.len().max(1));
            if parts.all(|part| *part == block.period[..part.len()]) {
                continue;
            }
            let expected = block.period.chunks(self.element_bytes).cycle();
            let mut pairs = held.chunks(self.element_bytes).zip(expected).enumerate();
            let (element, (held, expected)) = pairs.find(|(_, pair)| pair.0 != pair.1).expect("a part differed");
            return Err(format!("element {element} of block {index} is {held:02x?} instead of {expected:02x?}"));
        }
        let mut used: Vec<_> =
            self.displacements.iter().zip(&self.counts).map(|(at, count)| (*at, at + count)).collect();
        used.sort_unstable();
        let offset = |element: usize| self.start + element * self.element_bytes;
        let starts = [0].into_iter().chain(used.iter().map(|block| offset(block.1)));
        let ends = used.iter().map(|block| offset(block.0)).chain([self.storage.len()]);
        match starts.zip(ends).flat_map(|(start, end)| start..end).find(|&at| self.storage[at] != FILLER) {
            Some(at) => Err(format!("byte {}, which is in no block, was written", at as isize - self.start as isize)),
            None => Ok(()),
        }
    }
}
