//! A caller's buffer: its blocks, which may be out of order and apart.

use super::reference::{Block, Contents};
use super::storage::{FILLER, Storage, first_written};
use allhands_engine::call::{Blocks, Memory};
use fastrand::Rng;

pub(super) struct Buffer {
    pub(super) storage: Storage,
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
        has_gaps: bool,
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
        let storage = Storage::new(end * element_bytes, has_gaps && !counts.is_empty(), random);
        Self { storage, element_bytes, counts, displacements, is_listed, is_displaced }
    }

    pub(super) fn memory(&mut self) -> Memory {
        let (start, bytes) = (self.storage.start(), self.storage.len());
        if self.counts.is_empty() { Memory::NONE } else { Memory { start, bytes } }
    }

    /// How a call describes it, unless this rank lacks it.
    pub(super) fn blocks(&self) -> Option<Blocks<'_>> {
        let displacements = self.is_displaced.then_some(&self.displacements[..]);
        let each = Blocks::Each { counts: &self.counts, displacements };
        self.counts.first().map(|&count| if self.is_listed { each } else { Blocks::Equal(count) })
    }

    /// The data that has `contents` from block `first` on, and filler elsewhere.
    fn data_with(&self, contents: &Contents, first: usize) -> Vec<u8> {
        let mut data = vec![FILLER; self.storage.len()];
        for (block, displacement) in blocks(contents).iter().zip(&self.displacements[first..]) {
            let room = &mut data[displacement * self.element_bytes..];
            for part in room[..block.count * self.element_bytes].chunks_mut(block.period.len().max(1)) {
                part.copy_from_slice(&block.period[..part.len()]);
            }
        }
        data
    }

    /// Holds `contents` from block `first` on, and filler elsewhere.
    pub(super) fn fill(&mut self, contents: &Contents, first: usize) {
        self.storage.write(&self.data_with(contents, first));
    }

    /// Demands that what lies beyond the elements of `result` is still as it was filled with `contents`.
    pub(super) fn verify_beyond(&self, result: &Contents, contents: &Contents) -> Result<(), String> {
        let (now, before) = (self.storage.read(), self.data_with(contents, 0));
        let end = blocks(result).iter().map(|block| block.count * self.element_bytes).sum::<usize>();
        match (end..now.len()).find(|&at| now[at] != before[at]) {
            Some(at) => Err(format!("byte {at}, which is beyond the result, was written")),
            None => Ok(()),
        }
    }

    /// Demands that it starts with `contents`, and has filler in its guards and gaps.
    pub(super) fn verify(&self, contents: &Contents) -> Result<(), String> {
        let data = self.storage.read();
        for (index, (block, displacement)) in blocks(contents).iter().zip(&self.displacements).enumerate() {
            let held = &data[displacement * self.element_bytes..][..block.count * self.element_bytes];
            let mut parts = held.chunks(block.period.len().max(1));
            if parts.all(|part| *part == block.period[..part.len()]) {
                continue;
            }
            let expected = block.period.chunks(self.element_bytes).cycle();
            let mut pairs = held.chunks(self.element_bytes).zip(expected).enumerate();
            let (element, (held, expected)) = pairs.find(|(_, pair)| pair.0 != pair.1).expect("a part differed");
            return Err(format!("element {element} of block {index} is {held:02x?} instead of {expected:02x?}"));
        }
        let blocks = self.displacements.iter().zip(&self.counts);
        let mut used: Vec<_> =
            blocks.map(|(at, count)| at * self.element_bytes..(at + count) * self.element_bytes).collect();
        used.sort_unstable_by_key(|block| (block.start, block.end));
        match first_written(&data, used.into_iter()).map(|at| at as isize).or_else(|| self.storage.stray_byte()) {
            Some(at) => Err(format!("byte {at}, which is in no block, was written")),
            None => Ok(()),
        }
    }
}
