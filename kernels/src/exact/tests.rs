//! The exact sum against rational arithmetic.

use num_rational::BigRational;
use num_traits::{ToPrimitive, Zero};

use super::*;

const LEAST: f64 = f64::from_bits(1);

fn state(terms: &[f64]) -> State {
    let mut sum = Accumulator::new();
    sum.add(terms);
    sum.state()
}

fn dot_state(left: &[f64], right: &[f64]) -> State {
    let mut sum = Accumulator::new();
    sum.add_products(left, right);
    sum.state()
}

fn allreduce(states: impl Iterator<Item = State>) -> State {
    states.fold([0; STATE_WORDS], |total, state| std::array::from_fn(|word| total[word] + state[word]))
}

/// A dot product in rationals. One common denominator spares a reduction at each step.
fn rational_dot(left: &[f64], right: &[f64]) -> f64 {
    let scaled = |number: f64| {
        let (numerator, denominator) = BigRational::from_float(number).unwrap().into_raw();
        numerator << (1075 - denominator.bits())
    };
    let numerator = left.iter().zip(right).map(|(&left, &right)| scaled(left) * scaled(right)).sum();
    let total = BigRational::new_raw(numerator, scaled(1.0) * scaled(1.0));
    if total.is_zero() { 0.0 } else { total.to_f64().unwrap() }
}

/// Numbers from a random band of exponents. Short fractions make ties likely.
fn numbers(count: usize, random: &mut fastrand::Rng) -> Vec<f64> {
    let width = [1, 3, 60, 2047][random.usize(..4)];
    let lowest = [0, 2047 - width, random.u64(..=2047 - width)][random.usize(..3)];
    let kept = u64::MAX << [0, 50][random.usize(..2)];
    let number = |_| {
        let magnitude = ((lowest + random.u64(..width)) << 52 | random.u64(..1 << 52) & kept).max(1);
        f64::from_bits(u64::from(random.bool()) << 63 | magnitude)
    };
    (0..count).map(number).collect()
}

#[test]
fn sums_and_dot_products_are_correctly_rounded_however_they_are_split() {
    let mut random = fastrand::Rng::with_seed(2);
    for case in 0..1500 {
        let count = if case % 25 == 0 { MIN_BINNED_TERMS + random.usize(..200) } else { random.usize(1..8) };
        let (mut left, mut right) = (numbers(count, &mut random), numbers(count, &mut random));
        if random.bool() {
            // All but a few terms of some other size cancel.
            left.extend(left.clone().iter().map(|term| -term).chain(numbers(3, &mut random)));
            right.extend(right.clone().into_iter().chain(numbers(3, &mut random)));
        }
        let (sum, dot) = (rational_dot(&left, &vec![1.0; left.len()]), rational_dot(&left, &right));
        for share in [left.len(), random.usize(1..=left.len())] {
            let sums = left.chunks(share).map(state);
            assert_eq!(round(&allreduce(sums)).to_bits(), sum.to_bits(), "sum {case}");
            let dots = left.chunks(share).zip(right.chunks(share)).map(|(left, right)| dot_state(left, right));
            assert_eq!(round(&allreduce(dots)).to_bits(), dot.to_bits(), "dot product {case}");
        }
    }
}

#[test]
fn edges_of_the_sum() {
    let (half_ulp, half_ulp_of_max) = (f64::EPSILON / 2.0, 2f64.powi(970));
    let (infinity, nan) = (f64::INFINITY, f64::from_bits(0x7ff8 << 48));
    let cases: &[(&[f64], f64)] = &[
        (&[], 0.0),
        (&[-0.0, -0.0], -0.0),
        (&[-0.0, 0.0], 0.0),
        (&[-1.0, 1.0, -0.0], 0.0),
        (&[1.0, half_ulp], 1.0),
        (&[1.0, half_ulp, LEAST], 1.0 + f64::EPSILON),
        (&[1.0 + f64::EPSILON, half_ulp], 1.0 + 2.0 * f64::EPSILON),
        (&[f64::MIN_POSITIVE, -LEAST], f64::MIN_POSITIVE - LEAST),
        (&[f64::MAX, f64::MAX, -f64::MAX], f64::MAX),
        (&[f64::MAX, half_ulp_of_max], infinity),
        (&[f64::MAX, half_ulp_of_max, -LEAST], f64::MAX),
        (&[-f64::MAX, -f64::MAX], -infinity),
        (&[f64::MAX, f64::MAX, -infinity], -infinity),
        (&[infinity, -infinity], nan),
        (&[infinity, -f64::NAN], nan),
    ];
    for &(terms, expected) in cases {
        assert_eq!(round(&state(terms)).to_bits(), expected.to_bits(), "{terms:?}");
        let ranks = terms.chunks(1).chain([&[][..]]).map(state);
        assert_eq!(round(&allreduce(ranks)).to_bits(), expected.to_bits(), "{terms:?} on a rank each");
        if !terms.is_empty() {
            let binned = [terms, &[-0.0; MIN_BINNED_TERMS]].concat();
            assert_eq!(round(&state(&binned)).to_bits(), expected.to_bits(), "{terms:?} in bins");
        }
    }
}

#[test]
fn edges_of_the_dot_product() {
    let cases: &[(&[f64], &[f64], f64)] = &[
        (&[f64::MAX, f64::MAX, 3.0], &[f64::MAX, -f64::MAX, 1.0], 3.0),
        (&[LEAST], &[0.5], 0.0),
        (&[LEAST, LEAST], &[0.5, LEAST], LEAST),
        (&[LEAST], &[-LEAST], -0.0),
        (&[LEAST, LEAST], &[-LEAST, LEAST], 0.0),
        (&[0.0, -2.0], &[-1.0, 0.0], -0.0),
        (&[-0.0], &[-1.0], 0.0),
        (&[f64::INFINITY], &[-LEAST], f64::NEG_INFINITY),
        (&[f64::INFINITY], &[-0.0], f64::from_bits(0x7ff8 << 48)),
    ];
    for &(left, right, expected) in cases {
        assert_eq!(round(&dot_state(left, right)).to_bits(), expected.to_bits(), "{left:?} . {right:?}");
    }
}

#[test]
fn neither_bins_nor_words_overflow() {
    let full = 2.0 - f64::EPSILON;
    let terms = vec![full; 4 * MAX_BINNED_PRODUCTS];
    assert_eq!(round(&dot_state(&terms, &terms)), full * full * terms.len() as f64);
    assert_eq!(round(&state(&[f64::INFINITY; 1 << 13])), f64::INFINITY);
    for term in [full, -full, -LEAST] {
        assert_eq!(round(&state(&[term; 1 << 13])), term * 8192.0);
        let total = state(&[term]).map(|word| word.checked_mul(MAX_STATES as i64).unwrap());
        assert_eq!(round(&total), term * MAX_STATES as f64);
    }
}
