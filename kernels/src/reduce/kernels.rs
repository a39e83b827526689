//! The loop over a buffer, compiled once per rule and instruction set, and the tables that hand it out.
//!
//! Dispatch crates choose an instruction set inside each call. The engine wants to choose once and keep a plain
//! function pointer, which the standard library's feature detection gives directly.

use half::{bf16, f16};
use num_complex::Complex;

use super::rules::{And, BitAnd, BitOr, BitXor, Located, Max, Min, Or, Product, Rule, Sum, WithLocation, Xor};
use super::{Datatype, Operator};

/// Sets `into[i] = left[i] operator right[i]` for each element in `bytes` bytes.
///
/// # Safety
/// `bytes` is a multiple of the element's size, and each pointer is valid for that many bytes, at any alignment.
/// `into` either equals an operand or does not overlap it.
pub type Kernel = unsafe fn(into: *mut u8, left: *const u8, right: *const u8, bytes: usize);

/// The fastest kernel for this processor, or `None` if the operator means nothing for the type.
#[inline]
pub fn kernel(datatype: Datatype, operator: Operator) -> Option<Kernel> {
    InstructionSet::best().kernel(datatype, operator)
}

/// The kernels for an instruction set that this processor has. All sets give the same bits.
#[derive(Debug)]
pub struct InstructionSet {
    name: &'static str,
    kernels: [[Option<Kernel>; Operator::ALL.len()]; Datatype::ALL.len()],
}

static BASELINE: InstructionSet = InstructionSet::new::<Baseline>("baseline");
#[cfg(target_arch = "x86_64")]
static AVX2: InstructionSet = InstructionSet::new::<avx2::Avx2>("avx2");

impl InstructionSet {
    /// The set that [`kernel`] uses.
    #[inline]
    pub fn best() -> &'static Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c") {
            return &AVX2;
        }
        &BASELINE
    }

    /// Every set that this processor can run, slowest first.
    pub fn available() -> Vec<&'static Self> {
        let mut sets = vec![&BASELINE, Self::best()];
        sets.dedup_by_key(|set| set.name);
        sets
    }

    /// `baseline` or `avx2`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// This set's kernel, or `None` if the operator means nothing for the type.
    #[inline]
    pub fn kernel(&self, datatype: Datatype, operator: Operator) -> Option<Kernel> {
        self.kernels[datatype as usize][operator as usize]
    }

    const fn new<C: Compile>(name: &'static str) -> Self {
        let mut kernels = [[None; Operator::ALL.len()]; Datatype::ALL.len()];
        let mut row = 0;
        while row < Datatype::ALL.len() {
            let mut column = 0;
            while column < Operator::ALL.len() {
                kernels[row][column] = select::<C>(Datatype::ALL[row], Operator::ALL[column]);
                column += 1;
            }
            row += 1;
        }
        Self { name, kernels }
    }
}

const fn select<C: Compile>(datatype: Datatype, operator: Operator) -> Option<Kernel> {
    macro_rules! among {
        ($($element:ty: $($rule:ident)+),+) => {
            match operator {
                $($(Operator::$rule => Some(C::run::<$element, $rule> as Kernel),)+)+
                _ => None,
            }
        };
    }
    // Only order depends on the sign, so signed types share the other kernels of the unsigned ones.
    macro_rules! integer {
        ($ordered:ty, $unsigned:ty) => {
            among!($ordered: Min Max, $unsigned: Sum Product BitAnd BitOr BitXor And Or Xor)
        };
    }
    type MinLoc = WithLocation<Min>;
    type MaxLoc = WithLocation<Max>;
    match datatype {
        Datatype::I8 => integer!(i8, u8),
        Datatype::I16 => integer!(i16, u16),
        Datatype::I32 => integer!(i32, u32),
        Datatype::I64 => integer!(i64, u64),
        Datatype::U8 => integer!(u8, u8),
        Datatype::U16 => integer!(u16, u16),
        Datatype::U32 => integer!(u32, u32),
        Datatype::U64 => integer!(u64, u64),
        Datatype::F16 => match operator {
            Operator::Sum => Some(C::run_f16::<Sum>),
            Operator::Product => Some(C::run_f16::<Product>),
            Operator::Min => Some(C::run_f16::<Min>),
            Operator::Max => Some(C::run_f16::<Max>),
            _ => None,
        },
        Datatype::Bf16 => among!(bf16: Sum Product Min Max),
        Datatype::F32 => among!(f32: Sum Product Min Max),
        Datatype::F64 => among!(f64: Sum Product Min Max),
        Datatype::Complex32 => among!(Complex<f32>: Sum Product),
        Datatype::Complex64 => among!(Complex<f64>: Sum Product),
        Datatype::F32I32 => among!(Located<f32, i32>: MinLoc MaxLoc),
        Datatype::F64I32 => among!(Located<f64, i32>: MinLoc MaxLoc),
        Datatype::I16I32 => among!(Located<i16, i32>: MinLoc MaxLoc),
        Datatype::I32I32 => among!(Located<i32, i32>: MinLoc MaxLoc),
        Datatype::I64I32 => among!(Located<i64, i32>: MinLoc MaxLoc),
        Datatype::F32F32 => among!(Located<f32, f32>: MinLoc MaxLoc),
        Datatype::F64F64 => among!(Located<f64, f64>: MinLoc MaxLoc),
    }
}

/// Compiles the loop for one instruction set. Both functions are [`Kernel`]s, and need that set.
trait Compile {
    unsafe fn run<T: Copy, R: Rule<T>>(into: *mut u8, left: *const u8, right: *const u8, bytes: usize);

    /// Apart from the rest because the compiler does not find the vector conversions by itself.
    unsafe fn run_f16<R: Rule<f32>>(into: *mut u8, left: *const u8, right: *const u8, bytes: usize);
}

/// The body of a [`Kernel`], under the same contract.
///
/// The compiler guards a vector loop with a test for overlap, which every in-place call would fail. So those get a
/// copy of the loop in which it can see that two of the pointers are one.
#[inline(always)]
unsafe fn combine<T: Copy, R: Rule<T>>(into: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
    // SAFETY: the contract is the same, and every rule is commutative.
    unsafe {
        if bytes == size_of::<T>() {
            combine_one::<T, R>(into, left, right);
        } else if left == into || right == into {
            combine_each::<T, R>(into, into, if left == into { right } else { left }, bytes);
        } else {
            combine_each::<T, R>(into, left, right, bytes);
        }
    }
}

/// A [`Kernel`] as a plain loop.
#[inline(always)]
unsafe fn combine_each<T: Copy, R: Rule<T>>(into: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
    for index in 0..bytes / size_of::<T>() {
        let offset = index * size_of::<T>();
        // SAFETY: `offset` is the start of an element within `bytes`.
        unsafe { combine_one::<T, R>(into.add(offset), left.add(offset), right.add(offset)) }
    }
}

/// A [`Kernel`] for exactly one element.
#[inline(always)]
unsafe fn combine_one<T: Copy, R: Rule<T>>(into: *mut u8, left: *const u8, right: *const u8) {
    // SAFETY: each pointer is valid for one element, and both reads precede the write.
    unsafe { R::store(into.cast(), R::combine(left.cast::<T>().read_unaligned(), right.cast::<T>().read_unaligned())) }
}

/// What every processor of the target has: SSE2 on x86-64, Neon on AArch64.
struct Baseline;

impl Compile for Baseline {
    unsafe fn run<T: Copy, R: Rule<T>>(into: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
        // SAFETY: the contract is the same.
        unsafe { combine::<T, R>(into, left, right, bytes) }
    }

    unsafe fn run_f16<R: Rule<f32>>(into: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
        // SAFETY: the contract is the same.
        unsafe { combine::<f16, R>(into, left, right, bytes) }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{__m128i, _MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

    use super::{Baseline, Compile, Rule, combine};

    pub(super) struct Avx2;

    impl Compile for Avx2 {
        #[target_feature(enable = "avx2")]
        unsafe fn run<T: Copy, R: Rule<T>>(into: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
            // SAFETY: the contract is the same.
            unsafe { combine::<T, R>(into, left, right, bytes) }
        }

        #[target_feature(enable = "avx2,f16c")]
        unsafe fn run_f16<R: Rule<f32>>(into: *mut u8, left: *const u8, right: *const u8, bytes: usize) {
            let mut done = 0;
            // SAFETY: whole vectors within `bytes` are accessed without assuming alignment; then the rest is passed on.
            unsafe {
                while bytes - done >= size_of::<__m128i>() {
                    let widen = |operand: *const u8| -> [f32; 8] {
                        bytemuck::cast(_mm256_cvtph_ps(operand.add(done).cast::<__m128i>().read_unaligned()))
                    };
                    let (mut lanes, others) = (widen(left), widen(right));
                    for (lane, other) in lanes.iter_mut().zip(others) {
                        *lane = R::combine(*lane, other);
                    }
                    let narrow = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(bytemuck::cast(lanes));
                    into.add(done).cast::<__m128i>().write_unaligned(narrow);
                    done += size_of::<__m128i>();
                }
                Baseline::run_f16::<R>(into.add(done), left.add(done), right.add(done), bytes - done);
            }
        }
    }
}
