//! The loops between a buffer with gaps and its packed bytes. `PACK` says which way the bytes go.
//!
//! Each function needs what [`Pattern::pack`](super::Pattern::pack) does of the bytes that it is told to move. The
//! arithmetic on addresses wraps, because a base may be null and the step after the last item may leave the buffer.

use super::run::Run;
use crate::copy::{self, AHEAD, SHORT, both_ends, claim, exactly};

/// How many packed bytes of a list's items are moved part by part, so that they stay in the first cache meanwhile.
const BATCH: usize = 2048;

/// Where an item is in the buffer and among the packed bytes.
#[derive(Clone, Copy)]
struct Position {
    buffer: *mut u8,
    packed: *mut u8,
}

/// How far the next item is, in the buffer and among the packed bytes.
#[derive(Clone, Copy)]
struct Step(isize, usize);

impl Position {
    #[inline(always)]
    fn after(self, count: usize, Step(buffer, packed): Step) -> Self {
        Self {
            buffer: self.buffer.wrapping_offset(buffer.wrapping_mul(count as isize)),
            packed: self.packed.wrapping_add(packed * count),
        }
    }

    #[inline(always)]
    fn source_and_target<const PACK: bool>(self) -> (*const u8, *mut u8) {
        if PACK { (self.buffer, self.packed) } else { (self.packed, self.buffer) }
    }
}

/// As [`range`], claiming the packed lines a step ahead: they are often a slot that another core has just read.
pub(super) unsafe fn pack(run: &Run, base: *mut u8, skip: usize, packed: *mut u8, bytes: usize) {
    claim(packed, bytes.min(AHEAD));
    let mut done = 0;
    while done < bytes {
        let end = bytes.min(done + AHEAD);
        claim(packed.wrapping_add(end), AHEAD.min(bytes - end));
        // SAFETY: the steps divide `bytes` between them.
        unsafe { range::<true>(run, base, skip + done, packed.add(done), end - done) };
        done = end;
    }
}

/// Moves `bytes` of the run's packed bytes, after the first `skip`: the end of an item, whole ones, the start of one.
pub(super) unsafe fn range<const PACK: bool>(run: &Run, base: *mut u8, skip: usize, packed: *mut u8, mut bytes: usize) {
    if bytes == 0 {
        return;
    }
    let step = Step(run.stride, run.bytes);
    let mut at = Position { buffer: base.wrapping_offset(run.offset), packed };
    // SAFETY: the three moves divide `bytes` between them.
    unsafe {
        if run.parts.is_none() && run.stride == run.bytes as isize {
            return adjacent::<PACK>(at.after(skip, Step(1, 0)), bytes);
        }
        if skip != 0 {
            at = at.after(skip / run.bytes, Step(run.stride, 0));
            let skip = skip % run.bytes;
            if skip != 0 {
                let head = bytes.min(run.bytes - skip);
                within_item::<PACK>(run, at, skip, head);
                (at, bytes) = (at.after(1, Step(run.stride, head)), bytes - head);
            }
        }
        let (count, tail) = (bytes / run.bytes, bytes % run.bytes);
        items::<PACK>(run, at, count, step);
        if tail != 0 {
            within_item::<PACK>(run, at.after(count, step), 0, tail);
        }
    }
}

/// Moves `bytes` of one item's packed bytes, after the first `skip`.
#[inline(never)]
unsafe fn within_item<const PACK: bool>(run: &Run, at: Position, skip: usize, bytes: usize) {
    let Some(parts) = &run.parts else {
        // SAFETY: the item's bytes are adjacent.
        return unsafe { adjacent::<PACK>(at.after(skip, Step(1, 0)), bytes) };
    };
    let first = parts.partition_point(|part| part.before <= skip) - 1;
    let (mut skip, mut done) = (skip - parts[first].before, 0);
    for part in &parts[first..] {
        let share = (part.size() - skip).min(bytes - done);
        // SAFETY: the share lies within both the part and `bytes`.
        unsafe {
            if part.count == 1 {
                adjacent::<PACK>(at.after(1, Step(part.offset + skip as isize, done)), share);
            } else {
                range::<PACK>(part, at.buffer, skip, at.packed.add(done), share);
            }
        }
        (skip, done) = (0, done + share);
        if done == bytes {
            break;
        }
    }
}

/// Moves `count` whole items like the run's.
#[inline(always)]
unsafe fn items<const PACK: bool>(run: &Run, at: Position, count: usize, step: Step) {
    // SAFETY: the contract is the same.
    unsafe {
        match &run.parts {
            None => strided::<PACK>(run.bytes, at, count, step),
            Some(parts) => lists::<PACK>(parts, (BATCH >> run.bytes.ilog2()).max(1), at, count, step),
        }
    }
}

/// Moves `count` items that are lists, `batch` at a time. Of the loop over a batch and the loop over a part's own items,
/// the longer is the inner one: so an array of small structures goes field by field, with no decision for each.
#[inline(never)]
unsafe fn lists<const PACK: bool>(parts: &[Run], batch: usize, mut at: Position, mut count: usize, step: Step) {
    while count > 0 {
        let batch = batch.min(count);
        for part in parts {
            let at = at.after(1, Step(part.offset, part.before));
            let (across, along) = ((batch, step), (part.count, Step(part.stride, part.bytes)));
            let (outer, inner) = if batch > part.count { (along, across) } else { (across, along) };
            // SAFETY: in either order the loops visit each of the part's items in each item of the batch.
            unsafe {
                if inner.0 == 1 {
                    adjacent::<PACK>(at, part.bytes);
                } else {
                    (0..outer.0).for_each(|index| items::<PACK>(part, at.after(index, outer.1), inner.0, inner.1));
                }
            }
        }
        (at, count) = (at.after(batch, step), count - batch);
    }
}

/// Moves `count` items of `bytes` adjacent bytes, in a loop that is compiled for their length.
#[inline(never)]
unsafe fn strided<const PACK: bool>(bytes: usize, at: Position, count: usize, step: Step) {
    macro_rules! each {
        ($copy:expr $(, $bytes:ident)?) => {{
            let mut at = at;
            for _ in 0..count {
                let (from, into) = at.source_and_target::<PACK>();
                // SAFETY: each arm's copy moves exactly `bytes`.
                unsafe { $copy(from, into $(, $bytes)?) };
                at = at.after(1, step);
            }
        }};
    }
    match bytes {
        1 => each!(exactly::<1>),
        2 => each!(exactly::<2>),
        3 => each!(exactly::<3>),
        4 => each!(exactly::<4>),
        5..8 => each!(both_ends::<4>, bytes),
        8 => each!(exactly::<8>),
        9..16 => each!(both_ends::<8>, bytes),
        16 => each!(exactly::<16>),
        17..=32 => each!(both_ends::<16>, bytes),
        33..=64 => each!(both_ends::<32>, bytes),
        65..=SHORT => each!(both_ends::<64>, bytes),
        _ => {
            let lines = copy::ordinary();
            each!(lines, bytes)
        }
    }
}

#[inline(always)]
unsafe fn adjacent<const PACK: bool>(at: Position, bytes: usize) {
    let (from, into) = at.source_and_target::<PACK>();
    // SAFETY: the contract is the same.
    unsafe { if bytes <= SHORT { copy::short(from, into, bytes) } else { long(from, into, bytes) } }
}

/// Keeps the choice of an instruction set out of the callers' loops.
#[inline(never)]
unsafe fn long(from: *const u8, into: *mut u8, bytes: usize) {
    // SAFETY: the contract is the same.
    unsafe { copy::ordinary()(from, into, bytes) }
}
