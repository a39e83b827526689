//! The memory under a buffer: misaligned, between guards, and perhaps with gaps or allocated by the library.

use allhands_engine::Result;
use allhands_engine::team::Team;
use allhands_engine::window::Allocation;
use allhands_kernels::pack::Pattern;
use fastrand::Rng;
use std::ops::Range;
use std::sync::Arc;

/// The bytes on each side of a buffer that nothing may touch.
const GUARD: usize = 64;
/// What guards, gaps and outputs hold before a call.
pub(super) const FILLER: u8 = 0xa5;
/// The bytes between two gaps: less than any element, and more than a slot or the smallest piece.
const RUN_BYTES: [usize; 6] = [1, 5, 8, 24, 130, 1000];

pub(super) struct Storage {
    own: Vec<u8>,
    /// Takes the place of `own`, and is as long.
    allocated: Option<Allocation>,
    start: usize,
    /// The length of the data, without gaps.
    packed: usize,
    /// The data lies in runs of this many bytes, with this many from one's start to the next.
    run: usize,
    stride: usize,
    /// Says the same to the engine, if there are gaps.
    pub(super) pattern: Option<Arc<Pattern>>,
}

impl Storage {
    pub(super) fn new(packed: usize, has_gaps: bool, random: &mut Rng) -> Self {
        let start = GUARD + random.usize(..GUARD);
        let run = if has_gaps { RUN_BYTES[random.usize(..RUN_BYTES.len())] } else { packed.max(1) };
        let stride = if has_gaps { run + random.usize(1..9) } else { run };
        let pattern = has_gaps.then(|| Arc::new(Pattern::bytes(run).with_extent(stride as isize)));
        let own = vec![FILLER; start + packed.div_ceil(run) * stride + GUARD];
        Self { own, allocated: None, start, packed, run, stride, pattern }
    }

    /// Moves to memory of the library's.
    pub(super) fn allocate(&mut self, team: &Team) -> Result<()> {
        let data = self.read();
        self.allocated = Some(Allocation::new(team.runtime(), self.own.len())?);
        self.write(&data);
        Ok(())
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the allocation is as long, and no call is running.
        self.allocated
            .as_ref()
            .map_or(&self.own, |it| unsafe { std::slice::from_raw_parts(it.start(), self.own.len()) })
    }

    fn first_byte(&mut self) -> *mut u8 {
        self.allocated.as_ref().map_or(self.own.as_mut_ptr(), Allocation::start)
    }

    /// Where the data starts.
    pub(super) fn start(&mut self) -> *mut u8 {
        self.first_byte().wrapping_add(self.start)
    }

    /// The length of the data.
    pub(super) fn len(&self) -> usize {
        self.packed
    }

    fn runs(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let Self { start, packed, run, stride, .. } = *self;
        (0..packed.div_ceil(run)).map(move |index| {
            let first = start + index * stride;
            first..first + run.min(packed - index * run)
        })
    }

    /// Holds `data`, and filler around it.
    pub(super) fn write(&mut self, data: &[u8]) {
        // SAFETY: either memory is as long, and no call is using it.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.first_byte(), self.own.len()) };
        bytes.fill(FILLER);
        self.runs().zip(data.chunks(self.run)).for_each(|(run, part)| bytes[run].copy_from_slice(part));
    }

    /// The data, without gaps.
    pub(super) fn read(&self) -> Vec<u8> {
        let mut data = Vec::with_capacity(self.packed);
        self.runs().for_each(|run| data.extend_from_slice(&self.bytes()[run]));
        data
    }

    /// The first byte of a guard or a gap that has been written, counted from the data's start.
    pub(super) fn stray_byte(&self) -> Option<isize> {
        first_written(self.bytes(), self.runs()).map(|at| at as isize - self.start as isize)
    }
}

/// The first byte that is in none of the ascending `used` ranges and is not filler.
pub(super) fn first_written(bytes: &[u8], used: impl Iterator<Item = Range<usize>>) -> Option<usize> {
    let mut end = 0;
    let unused = used.chain(std::iter::once(bytes.len()..bytes.len()));
    unused.flat_map(|range| std::mem::replace(&mut end, range.end)..range.start).find(|&at| bytes[at] != FILLER)
}
