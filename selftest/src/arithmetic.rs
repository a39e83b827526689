//! The elements that cases use, with arithmetic that shares no code with the kernels.

use allhands_engine::call::UserOperator;
use allhands_kernels::reduce::{Datatype, Operator};
use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use fastrand::Rng;

/// A type of element and, for reductions, an operator on it.
#[derive(Clone, Copy, Debug)]
pub struct Element {
    /// What reports call it.
    pub name: &'static str,
    /// Its size.
    pub bytes: usize,
    /// Its names in the engine, unless the operator is a user's.
    pub(super) builtin: Option<(Datatype, Operator)>,
    /// Whether every order of the operands gives the same bits.
    pub(super) reorders: bool,
    pub(super) draw: fn(&mut Rng, &mut [u8]),
    /// Replaces the second operand by the result.
    pub(super) combine: fn(&[u8], &mut [u8]),
}

fn combine_each<T: Pod>(left: &[u8], right: &mut [u8], combine: fn(T, T) -> T) {
    for (left, right) in left.chunks_exact(size_of::<T>()).zip(right.chunks_exact_mut(size_of::<T>())) {
        right.copy_from_slice(bytes_of(&combine(pod_read_unaligned(left), pod_read_unaligned(right))));
    }
}

fn draw_each<T: Pod>(random: &mut Rng, bytes: &mut [u8], draw: fn(&mut Rng) -> T) {
    bytes.chunks_exact_mut(size_of::<T>()).for_each(|element| element.copy_from_slice(bytes_of(&draw(random))));
}

macro_rules! element {
    ($name:literal, $type:ty, $builtin:expr, reorders: $reorders:literal, $draw:expr, $combine:expr) => {
        Element {
            name: $name,
            bytes: size_of::<$type>(),
            builtin: $builtin,
            reorders: $reorders,
            draw: |random, bytes| draw_each::<$type>(random, bytes, $draw),
            combine: |left, right| combine_each::<$type>(left, right, $combine),
        }
    };
}

/// Signs and magnitudes so mixed that another bracketing of a sum gives other bits.
fn ill_conditioned(random: &mut Rng) -> f64 {
    (random.f64() - 0.5) * f64::from(1 << random.u32(..12))
}

/// The product of triangular matrices `[a b; 0 c]`, which is associative and does not commute.
fn multiply([a, b, c]: [u32; 3], [d, e, f]: [u32; 3]) -> [u32; 3] {
    [a.wrapping_mul(d), a.wrapping_mul(e).wrapping_add(b.wrapping_mul(f)), c.wrapping_mul(f)]
}

use {Datatype::*, Operator::*};

/// What reductions are tried on.
#[rustfmt::skip]
pub(super) const REDUCED: &[Element] = &[
    element!("f64 sum", f64, Some((F64, Sum)), reorders: false, ill_conditioned, |a, b| a + b),
    element!("i32 sum", i32, Some((I32, Sum)), reorders: true, |it| it.i32(..), i32::wrapping_add),
    element!("user's matrix product", [u32; 3], None, reorders: false,
        |it| [it.u32(..) | 1, it.u32(..), it.u32(..) | 1], multiply),
    element!("u8 bitxor", u8, Some((U8, BitXor)), reorders: true, |it| it.u8(..), |a, b| a ^ b),
    element!("f32 sum", f32, Some((F32, Sum)), reorders: false, |it| ill_conditioned(it) as f32, |a, b| a + b),
    element!("i64 product", i64, Some((I64, Product)), reorders: true, |it| it.i64(..) | 1, i64::wrapping_mul),
    element!("u16 max", u16, Some((U16, Max)), reorders: true, |it| it.u16(..), u16::max),
    element!("complex64 sum", [f64; 2], Some((Complex64, Sum)), reorders: false,
        |it| [ill_conditioned(it), ill_conditioned(it)], |a, b| [a[0] + b[0], a[1] + b[1]]),
    element!("f64 sum of whole numbers", f64, Some((F64, Sum)), reorders: true, |it| it.i32(..).into(), |a, b| a + b),
    element!("i32 minloc", [i32; 2], Some((I32I32, MinLoc)), reorders: true, |it| [it.i32(-2..2), it.i32(0..)], Ord::min),
];

const fn moved(name: &'static str, bytes: usize) -> Element {
    let combine = |_: &[u8], _: &mut [u8]| unreachable!("the element is only moved");
    Element { name, bytes, builtin: None, reorders: true, draw: |random, bytes| random.fill(bytes), combine }
}

/// What the other collectives are tried on.
pub(super) const MOVED: &[Element] = &[moved("1 byte", 1), moved("8 bytes", 8), moved("3 bytes", 3)];

impl UserOperator for Element {
    unsafe fn apply(&self, left: *const u8, right: *mut u8, bytes: usize) -> Result<(), String> {
        if !bytes.is_multiple_of(self.bytes) {
            return Err(format!("the operator got {bytes} bytes, which is no whole number of elements"));
        }
        // SAFETY: the caller's promise.
        unsafe {
            (self.combine)(std::slice::from_raw_parts(left, bytes), std::slice::from_raw_parts_mut(right, bytes))
        };
        Ok(())
    }

    fn commutes(&self) -> bool {
        self.reorders
    }
}
