//! Working with the processor's caches, which the standard library has no words for.

/// The shortest cache line. It is a stride for prefetches, which on longer lines only repeat themselves.
pub(super) const LINE_BYTES: usize = 64;

/// How far apart words lie that different ranks write often. On x86-64 lines are fetched in pairs, and on aarch64 they
/// are up to 256 bytes long.
pub const APART_BYTES: usize = if cfg!(target_arch = "aarch64") { 256 } else { 128 };

/// Passes some 70 cycles, in which a cache line can change hands, without touching memory.
///
/// A reader that polls without a break takes the line back before its writer has stored the flag, and the writer must
/// then fetch it again. The pause instruction will not do: it takes from 1 to 140 cycles, depending on the processor.
#[inline(always)]
pub fn linger() {
    let mut product = 1u64;
    for _ in 0..24 {
        // SAFETY: it changes one register. Each product takes three cycles, and needs the one before.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("imul {0}, {0}", inout(reg) product, options(nostack, nomem));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("mul {0}, {0}, {0}", inout(reg) product, options(nostack, nomem, preserves_flags));
        }
    }
    // SAFETY: it only keeps later loads from starting early.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("lfence /* {} */", in(reg) product, options(nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("isb /* {} */", in(reg) product, options(nostack, preserves_flags));
    }
}

/// Asks for these bytes, without waiting for them.
#[inline]
pub fn prefetch(start: *const u8, bytes: usize) {
    (0..bytes).step_by(LINE_BYTES).for_each(|at| prefetch_to_read(start.wrapping_add(at)));
}

#[inline(always)]
pub(super) fn prefetch_to_read(address: *const u8) {
    // SAFETY: a prefetch has no effect but on caches, whatever the address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
}

#[inline(always)]
pub(super) fn prefetch_to_write(address: *const u8) {
    // SAFETY: a prefetch has no effect but on caches, whatever the address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
}
