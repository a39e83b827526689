//! The types that reduce, and the operators that reduce them.

use crate::{AnyBitPattern, Complex, Op, bf16, f16};
use allhands_engine::call::{Reduction, UserOperator};
use allhands_engine::message;
use allhands_kernels::reduce::Datatype;
use std::any::TypeId;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

pub(crate) mod sealed {
    pub trait Element {
        const DATATYPE: super::Datatype;
    }

    pub trait Operator<'a, T> {
        fn reduction(self) -> super::Reduction<'a>;
    }
}

/// A type that the built-in operators know.
pub trait Element: AnyBitPattern + sealed::Element {}

macro_rules! elements {
    ($($type:ty => $datatype:expr),* $(,)?) => {$(
        impl Element for $type {}
        impl sealed::Element for $type {
            const DATATYPE: Datatype = { use Datatype::*; $datatype };
        }
    )*
        /// What messages compare of a type. The optimiser makes this a constant.
        #[inline(always)]
        pub(crate) fn element_of<T: 'static>() -> crate::Result<message::Element> {
            $(if TypeId::of::<T>() == TypeId::of::<$type>() {
                return Ok(message::Element::builtin(<$type as sealed::Element>::DATATYPE));
            })*
            message::Element::opaque(size_of::<T>())
        }
    };
}

elements! {
    i8 => I8, i16 => I16, i32 => I32, i64 => I64, isize => if isize::BITS == 64 { I64 } else { I32 },
    u8 => U8, u16 => U16, u32 => U32, u64 => U64, usize => if usize::BITS == 64 { U64 } else { U32 },
    f16 => F16, bf16 => Bf16, f32 => F32, f64 => F64, Complex<f32> => Complex32, Complex<f64> => Complex64,
    Located<f32> => F32I32, Located<f64> => F64I32,
    Located<i16> => I16I32, Located<i32> => I32I32, Located<i64> => I64I32,
}

/// A value and where it was found, for [`Op::MinLoc`] and [`Op::MaxLoc`]. A tie goes to the lower index.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Located<T> {
    /// What is compared.
    pub value: T,
    /// The caller's name for its place: often a rank.
    pub index: i32,
}

// SAFETY: both fields may be zero.
unsafe impl<T: AnyBitPattern> bytemuck::Zeroable for Located<T> {}
// SAFETY: both fields may have any bits, and the trait allows padding.
unsafe impl<T: AnyBitPattern> AnyBitPattern for Located<T> {}

/// What reduces elements of type `T`: an [`Op`] for an [`Element`] or a `bool`, or a reference to a [`UserOp`].
pub trait Operator<'a, T>: sealed::Operator<'a, T> {}
impl<'a, T, O: sealed::Operator<'a, T>> Operator<'a, T> for O {}

impl<'a, T: Element> sealed::Operator<'a, T> for Op {
    #[inline(always)]
    fn reduction(self) -> Reduction<'a> {
        Reduction::Builtin(T::DATATYPE, self)
    }
}

impl<'a> sealed::Operator<'a, bool> for Op {
    #[inline(always)]
    fn reduction(self) -> Reduction<'a> {
        Reduction::Builtin(Datatype::U8, self)
    }
}

impl<'a, T> sealed::Operator<'a, T> for &'a UserOp<T> {
    fn reduction(self) -> Reduction<'a> {
        Reduction::User(&self.0)
    }
}

/// An associative operator of the program's own, on elements of up to 64 KiB. Make it once and use it often.
///
/// It must not call the library. If it panics, the call fails and poisons its team.
///
/// ```
/// # let world = allhands::init()?;
/// // Composing maps x -> a x + b does not commute.
/// let compose = allhands::UserOp::new(|[a, b]: [i64; 2], [c, d]| [c * a, c * b + d]);
/// let mut map = [[0; 2]];
/// world.scan(&[[2, 1]], &mut map, &compose)?;
/// assert_eq!(map[0][0], 2 << world.rank());
/// # Ok::<(), allhands::Error>(())
/// ```
pub struct UserOp<T>(Arc<dyn UserOperator>, PhantomData<fn(T) -> T>);

impl<T: AnyBitPattern> UserOp<T> {
    /// An operator that always gets the lower ranks' operand first.
    pub fn new(function: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self(Arc::new(Function { function, commutes: false, element: PhantomData }), PhantomData)
    }

    /// An operator whose operands may be swapped when a call asks for [`Order::Any`](crate::Order::Any).
    pub fn commutative(function: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self(Arc::new(Function { function, commutes: true, element: PhantomData }), PhantomData)
    }
}

struct Function<T, F> {
    function: F,
    commutes: bool,
    element: PhantomData<fn(T) -> T>,
}

impl<T: AnyBitPattern, F: Fn(T, T) -> T + Send + Sync> UserOperator for Function<T, F> {
    unsafe fn apply(&self, left: *const u8, right: *mut u8, bytes: usize) -> Result<(), String> {
        let (left, right) = (left.cast::<T>(), right.cast::<T>());
        let apply = || {
            for index in 0..bytes / size_of::<T>() {
                // SAFETY: the caller vouches for the elements, and any bits are a `T`.
                unsafe {
                    let result = (self.function)(left.add(index).read_unaligned(), right.add(index).read_unaligned());
                    right.add(index).write_unaligned(result);
                }
            }
        };
        catch_unwind(AssertUnwindSafe(apply)).map_err(|_| "the user's operator panicked".to_owned())
    }

    fn commutes(&self) -> bool {
        self.commutes
    }
}
