//! Every kernel against a scalar reference that shares no code with it.

use std::cmp::Ordering;

use half::{bf16, f16};

use super::Datatype::*;
use super::Operator::*;
use super::{Datatype, InstructionSet, Operator, kernel};

/// An element's fields, as types and offsets.
fn fields(datatype: Datatype) -> Vec<(Datatype, usize)> {
    let (first, second) = match datatype {
        Complex32 | F32F32 => (F32, F32),
        Complex64 | F64F64 => (F64, F64),
        F32I32 => (F32, I32),
        F64I32 => (F64, I32),
        I16I32 => (I16, I32),
        I32I32 => (I32, I32),
        I64I32 => (I64, I32),
        scalar => return vec![(scalar, 0)],
    };
    vec![(first, 0), (second, datatype.bytes() / 2)]
}

fn integer(datatype: Datatype, bits: u64) -> i128 {
    let unused = 64 - 8 * datatype.bytes();
    if matches!(datatype, I8 | I16 | I32 | I64) { ((bits << unused) as i64 >> unused).into() } else { bits.into() }
}

fn float(datatype: Datatype, bits: u64) -> f64 {
    match datatype {
        F16 => f16::from_bits(bits as u16).to_f64_const(),
        Bf16 => bf16::from_bits(bits as u16).to_f64_const(),
        F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

fn rounded(datatype: Datatype, value: f64) -> u64 {
    match (datatype, value.is_nan()) {
        (F16, true) => 0x7e00,
        (Bf16, true) => 0x7fc0,
        (F32, true) => 0x7fc0_0000,
        (_, true) => 0x7ff8 << 48,
        (F16, _) => f16::from_f32_const(value as f32).to_bits().into(),
        (Bf16, _) => bf16::from_f32_const(value as f32).to_bits().into(),
        (F32, _) => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

fn scalar(datatype: Datatype, operator: Operator, left: u64, right: u64) -> Option<u64> {
    if datatype.is_float() {
        let (left, right) = (float(datatype, left), float(datatype, right));
        let result = match operator {
            Sum => left + right,
            Product => left * right,
            Min | Max if left.is_nan() || right.is_nan() => f64::NAN,
            Min => std::cmp::min_by(left, right, f64::total_cmp),
            Max => std::cmp::max_by(left, right, f64::total_cmp),
            _ => return None,
        };
        return Some(rounded(datatype, result));
    }
    let (left, right) = (integer(datatype, left), integer(datatype, right));
    let result = match operator {
        Sum => left + right,
        Product => left.wrapping_mul(right),
        Min => left.min(right),
        Max => left.max(right),
        BitAnd => left & right,
        BitOr => left | right,
        BitXor => left ^ right,
        And => (left != 0 && right != 0).into(),
        Or => (left != 0 || right != 0).into(),
        Xor => ((left != 0) != (right != 0)).into(),
        _ => return None,
    };
    Some(result as u64)
}

fn complex(part: Datatype, operator: Operator, left: &[u64], right: &[u64]) -> Option<Vec<u64>> {
    let add = |left, right| scalar(part, Sum, left, right);
    let times = |i: usize, j: usize| scalar(part, Product, left[i], right[j]);
    let sign = 1 << (8 * part.bytes() - 1);
    match operator {
        Sum => Some(vec![add(left[0], right[0])?, add(left[1], right[1])?]),
        Product => Some(vec![add(times(0, 0)?, times(1, 1)? ^ sign)?, add(times(0, 1)?, times(1, 0)?)?]),
        _ => None,
    }
}

fn located(value: Datatype, index: Datatype, operator: Operator, left: &[u64], right: &[u64]) -> Option<Vec<u64>> {
    let (extreme, winning) = match operator {
        MinLoc => (Min, Ordering::Less),
        MaxLoc => (Max, Ordering::Greater),
        _ => return None,
    };
    let order = if value.is_float() {
        let (left, right) = (float(value, left[0]), float(value, right[0]));
        left.partial_cmp(&right).unwrap_or(match (left.is_nan(), right.is_nan()) {
            (true, true) => Ordering::Equal,
            (true, false) => winning,
            (false, _) => winning.reverse(),
        })
    } else {
        integer(value, left[0]).cmp(&integer(value, right[0]))
    };
    let (first, second) = match order {
        Ordering::Equal => (left[1], right[1]),
        _ if order == winning => (left[1], left[1]),
        _ => (right[1], right[1]),
    };
    Some(vec![scalar(value, extreme, left[0], right[0])?, scalar(index, Min, first, second)?])
}

fn reference(datatype: Datatype, operator: Operator, left: &[u8], right: &[u8]) -> Option<Vec<u8>> {
    let fields = fields(datatype);
    let read = |element: &[u8]| -> Vec<u64> {
        let field = |&(field, offset): &(Datatype, usize)| {
            element[offset..][..field.bytes()].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
        };
        fields.iter().map(field).collect()
    };
    let (left, right) = (read(left), read(right));
    let results = match fields[..] {
        [(part, _), _] if datatype.is_float() => complex(part, operator, &left, &right)?,
        [(value, _), (index, _)] => located(value, index, operator, &left, &right)?,
        _ => vec![scalar(datatype, operator, left[0], right[0])?],
    };
    let mut element = vec![0; datatype.bytes()];
    for ((field, offset), bits) in fields.into_iter().zip(results) {
        element[offset..][..field.bytes()].copy_from_slice(&bits.to_le_bytes()[..field.bytes()]);
    }
    Some(element)
}

/// Random elements, rich in zeros, ties, extremes, subnormals, infinities and NaNs with payloads.
fn elements(datatype: Datatype, count: usize, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = vec![0; count * datatype.bytes()];
    random.fill(&mut bytes);
    for element in bytes.chunks_mut(datatype.bytes()) {
        for (field, offset) in fields(datatype) {
            let sign = 1u64 << (8 * field.bytes() - 1);
            let (infinity, ordinary) = (rounded(field, f64::INFINITY), rounded(field, random.f64() * 4.0));
            let choices = [0, 1, sign - 1, infinity, infinity - 1, infinity + 1, ordinary, ordinary, random.u64(..)];
            let bits = choices[random.usize(..choices.len())] ^ if random.bool() { sign } else { 0 };
            element[offset..][..field.bytes()].copy_from_slice(&bits.to_le_bytes()[..field.bytes()]);
        }
    }
    bytes
}

fn check(set: &InstructionSet, datatype: Datatype, operator: Operator, count: usize, random: &mut fastrand::Rng) {
    const GUARD: usize = 64;
    let kernel = set.kernel(datatype, operator).unwrap();
    let (left, right) = (elements(datatype, count, random), elements(datatype, count, random));
    let pairs = left.chunks(datatype.bytes()).zip(right.chunks(datatype.bytes()));
    let expected: Vec<u8> =
        pairs.flat_map(|(left, right)| reference(datatype, operator, left, right).unwrap()).collect();
    let bytes = expected.len();

    // Three areas of one buffer, at random alignments: the two operands and a separate result.
    let starts = [0, 1, 2].map(|area| area * (bytes + 2 * GUARD) + GUARD + random.usize(..GUARD));
    let mut before = vec![0xa5; 3 * (bytes + 2 * GUARD) + GUARD];
    before[starts[0]..][..bytes].copy_from_slice(&left);
    before[starts[1]..][..bytes].copy_from_slice(&right);
    for into in starts {
        for (first, second) in [(starts[0], starts[1]), (starts[1], starts[0])] {
            let (mut memory, mut after) = (before.clone(), before.clone());
            after[into..][..bytes].copy_from_slice(&expected);
            let base = memory.as_mut_ptr();
            // SAFETY: the areas lie within `memory`, and any two are equal or disjoint.
            unsafe { kernel(base.add(into), base.add(first), base.add(second), bytes) };
            let wrong = memory.iter().zip(&after).position(|(got, wanted)| got != wanted);
            assert_eq!(wrong, None, "{} {operator} of {count} x {datatype} at {into}", set.name());
        }
    }
}

#[test]
fn every_kernel_matches_the_reference_at_any_length_alignment_and_aliasing() {
    let mut random = fastrand::Rng::with_seed(1);
    for set in InstructionSet::available() {
        for &datatype in Datatype::ALL {
            for &operator in Operator::ALL {
                let meaningful = reference(datatype, operator, &[0; 16], &[0; 16]).is_some();
                assert_eq!(set.kernel(datatype, operator).is_some(), meaningful, "{operator} of {datatype}");
                for count in (0..18).chain([31, 32, 33, 63, 64, 65, 127, 129, 2001]).filter(|_| meaningful) {
                    check(set, datatype, operator, count, &mut random);
                }
            }
        }
    }
}

#[test]
fn documented_cases() {
    fn apply<T: bytemuck::Pod>(datatype: Datatype, operator: Operator, mut left: T, right: T) -> T {
        let into = (&raw mut left).cast();
        // SAFETY: both are whole elements, and `into` equals the left operand.
        unsafe { kernel(datatype, operator).unwrap()(into, into, (&raw const right).cast(), size_of::<T>()) };
        left
    }
    assert_eq!(apply(I8, Sum, 127i8, 1), -128);
    assert_eq!(apply(U8, Max, 200u8, 100), 200);
    assert_eq!(apply(I32, And, 2, 4), 1);
    assert_eq!(apply(F64, Min, 0.0f64, -0.0).to_bits(), 1 << 63);
    assert_eq!(apply(F64, Max, -0.0f64, 0.0).to_bits(), 0);
    assert_eq!(apply(F32, Max, -f32::NAN, 1.0).to_bits(), 0x7fc0_0000);
    assert_eq!(apply(I32I32, MaxLoc, [5, 9], [5, 3]), [5, 3]);
    assert_eq!(apply(Complex64, Product, [1.0, 2.0], [3.0, 4.0]), [-5.0, 10.0]);
}

#[test]
fn lists_follow_the_discriminants() {
    assert!(Datatype::ALL.iter().enumerate().all(|(position, &datatype)| datatype as usize == position));
    assert!(Operator::ALL.iter().enumerate().all(|(position, &operator)| operator as usize == position));
}
