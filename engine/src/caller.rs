//! What a reduction that waits in a queue keeps of the thread that started it.
//!
//! Any thread may go on with such a call, and at any later time. It still rounds as its caller did when it started, so
//! its bits do not depend on who adds. Only the caller's own thread takes floating-point traps.

use std::arch::asm;

/// A number that no other living thread has, and that is not zero.
#[inline(always)]
pub(crate) fn this_thread() -> usize {
    thread_local!(static MARKER: u8 = const { 0 });
    MARKER.with(|marker| std::ptr::from_ref(marker).addr())
}

/// A thread, and its floating-point controls at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    thread: usize,
    controls: u64,
}

impl Caller {
    #[inline]
    pub(crate) fn now() -> Self {
        Self { thread: this_thread(), controls: controls() }
    }

    #[inline]
    pub(crate) fn is_this_thread(&self) -> bool {
        self.thread == this_thread()
    }

    /// Runs `action` with the caller's rounding.
    #[inline(always)]
    pub(crate) fn round_alike<R>(&self, action: impl FnOnce() -> R) -> R {
        let own = controls();
        let traps = if own & TRAPS == NO_TRAPS || self.is_this_thread() { own & TRAPS } else { NO_TRAPS };
        let wanted = own & !(ROUNDING | TRAPS) | self.controls & ROUNDING | traps;
        if wanted != own {
            set_controls(wanted);
        }
        let result = action();
        if wanted != own {
            set_controls(own);
        }
        result
    }
}

/// The low half is MXCSR, with its modes for subnormal numbers. The high half is the x87 control word, for `long double`.
#[cfg(target_arch = "x86_64")]
const ROUNDING: u64 = 0xe040 | 0x0f00 << 32;
#[cfg(target_arch = "x86_64")]
const TRAPS: u64 = 0x1f80 | 0x003f << 32;
/// A set bit masks its trap.
#[cfg(target_arch = "x86_64")]
const NO_TRAPS: u64 = TRAPS;

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn controls() -> u64 {
    let (mut vector, mut x87) = (0u32, 0u16);
    // SAFETY: it only stores to the two variables.
    unsafe { asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut vector, in(reg) &raw mut x87, options(nostack)) };
    u64::from(vector) | u64::from(x87) << 32
}

#[cfg(target_arch = "x86_64")]
#[cold]
fn set_controls(controls: u64) {
    let (vector, x87) = (controls as u32, (controls >> 32) as u16);
    // SAFETY: both are values that the registers have held, but for bits that may have any value. The engine's own
    // arithmetic only chooses among ways, and the kernels are opaque calls. An x87 flag that is left set would trap as
    // soon as it is unmasked, so those are cleared.
    unsafe { asm!("ldmxcsr [{}]", "fnclex", "fldcw [{}]", in(reg) &vector, in(reg) &x87, options(nostack)) };
}

/// In FPCR: the rounding mode, and the modes for subnormal numbers and for NaN.
#[cfg(target_arch = "aarch64")]
const ROUNDING: u64 = 0x03c8_0003;
#[cfg(target_arch = "aarch64")]
const TRAPS: u64 = 0x9f00;
#[cfg(target_arch = "aarch64")]
const NO_TRAPS: u64 = 0;

#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn controls() -> u64 {
    let controls;
    // SAFETY: it only reads the register.
    unsafe { asm!("mrs {}, fpcr", out(reg) controls, options(nostack, preserves_flags)) };
    controls
}

#[cfg(target_arch = "aarch64")]
#[cold]
fn set_controls(controls: u64) {
    // SAFETY: the engine's own arithmetic only chooses among ways, and the kernels are opaque calls.
    unsafe { asm!("msr fpcr, {}", in(reg) controls, options(nostack, preserves_flags)) };
}
