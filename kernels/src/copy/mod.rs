//! Copies for data that crosses cores.
//!
//! The C library's `memcpy` is tuned for one core. Past a few KiB it changes to `rep movsb`, which on some processors
//! takes twice as long as a vector loop when the lines are in another core's cache. These loops never call it.

mod lines;
#[cfg(test)]
mod tests;

use std::arch::asm;
use std::mem::MaybeUninit;

use lines::{LINE, Lines};

/// Copies `bytes` bytes.
///
/// # Safety
/// Both pointers are valid for `bytes` bytes, at any alignment, and the two ranges do not overlap.
pub type Copy = unsafe fn(from: *const u8, into: *mut u8, bytes: usize);

/// The fastest copy for this processor that leaves the target in this core's cache.
#[inline]
pub fn ordinary() -> Copy {
    InstructionSet::best().ordinary
}

/// The fastest copy for this processor whose stores go past the caches. It ends with a fence, so a release store that
/// follows publishes the bytes as it would any others.
#[inline]
pub fn streaming() -> Copy {
    InstructionSet::best().streaming
}

/// The copies for an instruction set that this processor has.
#[derive(Debug)]
pub struct InstructionSet {
    /// `sse2`, `avx2`, `avx512` or `neon`.
    pub name: &'static str,
    /// See [`ordinary`].
    pub ordinary: Copy,
    /// See [`streaming`].
    pub streaming: Copy,
}

impl InstructionSet {
    /// The set that [`ordinary`] and [`streaming`] use.
    #[inline]
    pub fn best() -> &'static Self {
        Self::available().next().unwrap_or(&lines::BASELINE)
    }

    /// Every set that suits this processor, fastest first.
    #[inline]
    pub fn available() -> impl Iterator<Item = &'static Self> {
        let sets = [
            // The processors from before VBMI2 lower their clock after any 512-bit instruction.
            #[cfg(target_arch = "x86_64")]
            (is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vbmi2")).then_some(&lines::AVX512),
            #[cfg(target_arch = "x86_64")]
            is_x86_feature_detected!("avx2").then_some(&lines::AVX2),
            Some(&lines::BASELINE),
        ];
        sets.into_iter().flatten()
    }
}

/// The body of a [`Copy`](tyalias@Copy), under the same contract. All but the ends go as whole lines of the target, so that no store
/// straddles two lines and no line gets both kinds of store.
#[inline(always)]
unsafe fn copy<L: Lines, const STREAMING: bool>(from: *const u8, into: *mut u8, bytes: usize) {
    // SAFETY: the head, the whole lines and the tail divide `bytes` between them.
    unsafe {
        if bytes <= SHORT {
            return short(from, into, bytes);
        }
        let mut done = into.addr().wrapping_neg() % LINE;
        if done != 0 {
            short(from, into, done);
        }
        let line = |at: usize| {
            if STREAMING {
                L::stream(from.add(at), into.add(at))
            } else {
                L::store(from.add(at), into.add(at))
            }
            // The compiler would otherwise recognise the loop, and call `memcpy` instead.
            asm!("", options(nostack, preserves_flags));
        };
        if !STREAMING {
            claim(into.add(done), AHEAD.min(bytes - done));
        }
        while bytes - done >= 2 * LINE {
            if !STREAMING && bytes - done >= AHEAD + 2 * LINE {
                claim(into.add(done + AHEAD), 2 * LINE);
            }
            line(done);
            line(done + LINE);
            done += 2 * LINE;
        }
        if bytes - done >= LINE {
            line(done);
            done += LINE;
        }
        if done != bytes {
            short(from.add(done), into.add(done), bytes - done);
        }
        if STREAMING {
            L::fence();
        }
    }
}

/// How far ahead of its stores a copy claims its target: about as many lines as a core can wait for at once.
pub(crate) const AHEAD: usize = 16 * LINE;

/// Asks for lines that are about to be written. Stores complete in order, so left to themselves they take a line from
/// another core only a few at a time. Loads need no such help.
#[inline(always)]
pub(crate) fn claim(start: *mut u8, bytes: usize) {
    for offset in (0..bytes).step_by(LINE) {
        // SAFETY: a prefetch changes nothing and never faults.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("prefetchw [{}]", in(reg) start.wrapping_add(offset), options(nostack, preserves_flags, readonly));
            #[cfg(target_arch = "aarch64")]
            asm!("prfm pstl1keep, [{}]", in(reg) start.wrapping_add(offset), options(nostack, preserves_flags, readonly));
        }
    }
}

/// The most that [`short`] copies.
pub const SHORT: usize = 2 * LINE;

/// A [`Copy`](tyalias@Copy) of at most [`SHORT`] bytes, with no call and no loop.
///
/// # Safety
/// As for [`Copy`](tyalias@Copy).
#[inline(always)]
pub unsafe fn short(from: *const u8, into: *mut u8, bytes: usize) {
    debug_assert!(bytes <= SHORT);
    // SAFETY: each arm's lengths are from one to two of its width.
    unsafe {
        match bytes {
            8..=16 => both_ends::<8>(from, into, bytes),
            17..=32 => both_ends::<16>(from, into, bytes),
            33..=64 => both_ends::<32>(from, into, bytes),
            65.. => both_ends::<64>(from, into, bytes),
            4..8 => both_ends::<4>(from, into, bytes),
            2..4 => both_ends::<2>(from, into, bytes),
            1 => exactly::<1>(from, into),
            0 => {}
        }
    }
}

/// A [`Copy`](tyalias@Copy) of `WIDTH` to `2 * WIDTH` bytes, as two moves that may overlap.
#[inline(always)]
pub(crate) unsafe fn both_ends<const WIDTH: usize>(from: *const u8, into: *mut u8, bytes: usize) {
    // SAFETY: both moves lie within `bytes`.
    unsafe {
        exactly::<WIDTH>(from, into);
        exactly::<WIDTH>(from.add(bytes - WIDTH), into.add(bytes - WIDTH));
    }
}

/// A [`Copy`](tyalias@Copy) of `WIDTH` bytes, through the widest registers that the caller was compiled for.
#[inline(always)]
pub(crate) unsafe fn exactly<const WIDTH: usize>(from: *const u8, into: *mut u8) {
    // SAFETY: the array needs no alignment, and may hold a structure's padding.
    unsafe { *into.cast::<MaybeUninit<[u8; WIDTH]>>() = *from.cast() }
}
