//! Each operator on one pair of elements, written without branches so that loops over it vectorise.
//!
//! Processors differ in which operand's NaN they pass on, and the compiler may swap operands. So every NaN result
//! is replaced by one fixed NaN, which makes the bits independent of operand order and instruction set.

use std::mem::offset_of;

use half::{bf16, f16};
use num_complex::Complex;

/// An operator on elements of type `T`.
pub(super) trait Rule<T: Copy> {
    fn combine(left: T, right: T) -> T;

    /// Writes every byte of an element.
    ///
    /// # Safety
    /// `into` is valid for writing one element, at any alignment.
    #[inline(always)]
    unsafe fn store(into: *mut T, element: T) {
        // SAFETY: the caller's promise.
        unsafe { into.write_unaligned(element) }
    }
}

pub(super) struct Sum;
pub(super) struct Product;
pub(super) struct Min;
pub(super) struct Max;
pub(super) struct BitAnd;
pub(super) struct BitOr;
pub(super) struct BitXor;
pub(super) struct And;
pub(super) struct Or;
pub(super) struct Xor;

macro_rules! rules {
    ([$($element:ty),+] $table:tt) => { $(rules!($element, $table);)+ };
    ($element:ty, { |$left:ident, $right:ident| $($rule:ty => $result:expr,)+ }) => {
        $(impl Rule<$element> for $rule {
            #[inline(always)]
            fn combine($left: $element, $right: $element) -> $element {
                $result
            }
        })+
    };
}

rules!([i8, i16, i32, i64, u8, u16, u32, u64] { |left, right|
    Min => left.min(right),
    Max => left.max(right),
});

// In two's complement these serve the signed types too.
rules!([u8, u16, u32, u64] { |left, right|
    Sum => left.wrapping_add(right),
    Product => left.wrapping_mul(right),
    BitAnd => left & right,
    BitOr => left | right,
    BitXor => left ^ right,
    And => ((left != 0) & (right != 0)).into(),
    Or => ((left | right) != 0).into(),
    Xor => ((left != 0) ^ (right != 0)).into(),
});

trait Float: Copy {
    /// `self`, or the positive quiet NaN with no payload if either witness is a NaN.
    fn unless_nan(self, first: Self, second: Self) -> Self;

    #[inline(always)]
    fn canonical(self) -> Self {
        self.unless_nan(self, self)
    }
}

macro_rules! float {
    ($float:ty, $nan:literal) => {
        impl Float for $float {
            #[inline(always)]
            fn unless_nan(self, first: Self, second: Self) -> Self {
                Self::from_bits(if first.is_nan() | second.is_nan() { $nan } else { self.to_bits() })
            }
        }

        // Choosing both ways round gives the same value twice, unless the operands are zeros of opposite sign.
        rules!([$float] { |left, right|
            Sum => (left + right).canonical(),
            Product => (left * right).canonical(),
            Min => {
                let one = if left < right { left } else { right };
                let other = if right < left { right } else { left };
                <$float>::from_bits(one.to_bits() | other.to_bits()).unless_nan(left, right)
            },
            Max => {
                let one = if left > right { left } else { right };
                let other = if right > left { right } else { left };
                <$float>::from_bits(one.to_bits() & other.to_bits()).unless_nan(left, right)
            },
        });
    };
}

float!(f32, 0x7fc0_0000);
float!(f64, 0x7ff8_0000_0000_0000);

rules!([Complex<f32>, Complex<f64>] { |left, right|
    Sum => Complex::new((left.re + right.re).canonical(), (left.im + right.im).canonical()),
    Product => Complex::new((left * right).re.canonical(), (left * right).im.canonical()),
});

// An `f32` has more than twice the digits of a 16-bit float, so rounding first to one and then to the other gives
// the correctly rounded result.
impl<R: Rule<f32>> Rule<f16> for R {
    /// The `const` conversions are the ones that do not test for processor features on each call.
    #[inline(always)]
    fn combine(left: f16, right: f16) -> f16 {
        f16::from_f32_const(R::combine(left.to_f32_const(), right.to_f32_const()))
    }
}

impl<R: Rule<f32>> Rule<bf16> for R {
    /// The conversions of `half` branch on NaN, which is needless once the NaN is canonical.
    #[inline(always)]
    fn combine(left: bf16, right: bf16) -> bf16 {
        let widen = |value: bf16| f32::from_bits(u32::from(value.to_bits()) << 16);
        let bits = R::combine(widen(left), widen(right)).to_bits();
        let to_nearest_even = 0x7fff + (bits >> 16 & 1);
        bf16::from_bits((bits.wrapping_add(to_nearest_even) >> 16) as u16)
    }
}

/// A value with its location, laid out as in C.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Located<V, I> {
    value: V,
    index: I,
}

/// `Min` or `Max` of the values, with the lowest index among the operands that attain it.
pub(super) struct WithLocation<R>(R);

impl<V: Copy + PartialOrd, I: Copy, R: Rule<V>> Rule<Located<V, I>> for WithLocation<R>
where
    Min: Rule<I>,
{
    #[inline(always)]
    fn combine(left: Located<V, I>, right: Located<V, I>) -> Located<V, I> {
        let value = R::combine(left.value, right.value);
        // A NaN is the one value with no order, and it always wins.
        let attains = |operand: V| (operand == value) | operand.partial_cmp(&operand).is_none();
        let first = if attains(left.value) { left.index } else { right.index };
        let second = if attains(right.value) { right.index } else { left.index };
        Located { value, index: Min::combine(first, second) }
    }

    /// Padding is zeroed, so that results can be compared as bytes.
    #[inline(always)]
    unsafe fn store(into: *mut Located<V, I>, element: Located<V, I>) {
        // SAFETY: all three writes lie within the one element that the caller vouches for.
        unsafe {
            into.cast::<u8>().write_bytes(0, size_of::<Located<V, I>>());
            into.cast::<V>().write_unaligned(element.value);
            into.byte_add(offset_of!(Located<V, I>, index)).cast::<I>().write_unaligned(element.index);
        }
    }
}
