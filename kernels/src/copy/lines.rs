//! How each instruction set moves one cache line.
//!
//! The streaming stores are assembly because the intrinsics take integers, and a user's bytes may be padding.

use std::arch::asm;

use super::{InstructionSet, copy, exactly};

pub(super) const LINE: usize = 64;

/// In both moves the pointers are valid for [`LINE`] bytes, and `into` is aligned to as many.
pub(super) trait Lines {
    #[inline(always)]
    unsafe fn store(from: *const u8, into: *mut u8) {
        // SAFETY: both are valid for a line.
        unsafe { exactly::<LINE>(from, into) }
    }

    unsafe fn stream(from: *const u8, into: *mut u8);

    /// Orders the streaming stores before any later release store.
    #[inline(always)]
    fn fence() {
        // SAFETY: every x86-64 processor has the instruction. On AArch64 the release store orders them by itself.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            asm!("sfence", options(nostack, preserves_flags));
        }
    }
}

/// Defines an [`InstructionSet`] from the instructions that stream one line through the named scratch registers.
macro_rules! instruction_set {
    ($set:ident, $name:literal, $feature:literal, $class:ident: $($register:ident)+, $($instruction:literal),+) => {
        pub(super) static $set: InstructionSet = {
            struct Set;

            impl Lines for Set {
                #[inline]
                #[target_feature(enable = $feature)]
                unsafe fn stream(from: *const u8, into: *mut u8) {
                    // SAFETY: the instructions read the line at `from` and write the aligned one at `into`.
                    unsafe {
                        asm!($($instruction),+, from = in(reg) from, into = in(reg) into, $($register = out($class) _,)+
                            options(nostack, preserves_flags));
                    }
                }
            }

            #[target_feature(enable = $feature)]
            unsafe fn run<const STREAMING: bool>(from: *const u8, into: *mut u8, bytes: usize) {
                // SAFETY: the contract is the same.
                unsafe { copy::<Set, STREAMING>(from, into, bytes) }
            }

            InstructionSet { name: $name, ordinary: run::<false>, streaming: run::<true> }
        };
    };
}

#[cfg(target_arch = "x86_64")]
instruction_set!(
    BASELINE, "sse2", "sse2", xmm_reg: a b c d,
    "movups {a}, [{from}]", "movups {b}, [{from} + 16]", "movups {c}, [{from} + 32]", "movups {d}, [{from} + 48]",
    "movntps [{into}], {a}", "movntps [{into} + 16], {b}", "movntps [{into} + 32], {c}", "movntps [{into} + 48], {d}"
);

#[cfg(target_arch = "x86_64")]
instruction_set!(
    AVX2, "avx2", "avx2", ymm_reg: a b,
    "vmovups {a}, [{from}]", "vmovups {b}, [{from} + 32]", "vmovntps [{into}], {a}", "vmovntps [{into} + 32], {b}"
);

#[cfg(target_arch = "x86_64")]
instruction_set!(AVX512, "avx512", "avx512f", zmm_reg: a, "vmovups {a}, [{from}]", "vmovntps [{into}], {a}");

#[cfg(target_arch = "aarch64")]
instruction_set!(
    BASELINE, "neon", "neon", vreg: a b c d,
    "ldp {a:q}, {b:q}, [{from}]", "ldp {c:q}, {d:q}, [{from}, #32]",
    "stnp {a:q}, {b:q}, [{into}]", "stnp {c:q}, {d:q}, [{into}, #32]"
);
