//! Sums and dot products of `f64` with one rounding, at the very end.
//!
//! Every `f64`, and every product of two, is a whole multiple of 2^-2148. So the sum is one long integer, and integer
//! addition gives the same answer in any order, on any number of ranks.
//!
//! Adding each term to that integer is slow, so long inputs are first summed in one bin per exponent. The two levels
//! are the small and large superaccumulators of Radford Neal's "Fast exact summation using small and large
//! superaccumulators" (2015).
//!
//! ```
//! use allhands_kernels::exact::{Accumulator, round};
//!
//! let (mut here, mut there) = (Accumulator::new(), Accumulator::new());
//! here.add(&[1e300, 1.0]);
//! there.add(&[-1e300]);
//! let (here, there) = (here.state(), there.state());
//! // An allreduce does this in a job.
//! let total = std::array::from_fn(|word| here[word] + there[word]);
//! assert_eq!(round(&total), 1.0);
//! ```

#[cfg(test)]
mod tests;

/// Half of each word, which leaves the other half for the carries of [`MAX_STATES`] additions.
const DIGIT_BITS: usize = 32;

/// Products span 2 × (1074 + 1024) bits, and 2^64 terms add 64 more.
const DIGITS: usize = (2 * (1074 + 1024) + 64usize).div_ceil(DIGIT_BITS);

/// The bit of the long integer that stands for the least `f64`, 2^-1074.
const LEAST_POSITION: usize = 1074;

const FRACTION_BITS: usize = 52;

/// The number of values of an exponent field.
const EXPONENTS: usize = 2048;

/// The exponent field of infinities and NaNs.
const NOT_FINITE: usize = EXPONENTS - 1;

/// Below this many terms, clearing and scanning the bins costs more than they save.
const MIN_BINNED_TERMS: usize = 512;

/// A product has 106 bits, so a bin holds this many with room to spare.
const MAX_BINNED_PRODUCTS: usize = 1 << 20;

/// The length of a [`State`].
pub const STATE_WORDS: usize = DIGITS + size_of::<Seen>();

/// How many states may be added together.
pub const MAX_STATES: usize = 1 << 31;

/// A sum as integers. Adding states word by word gives the state of all their terms together.
pub type State = [i64; STATE_WORDS];

/// Which kinds of term have occurred that the long integer cannot show.
#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    nan: bool,
    positive_infinity: bool,
    negative_infinity: bool,
    any_term: bool,
    other_than_negative_zero: bool,
}

/// The exact sum of the terms added so far.
#[derive(Clone, Debug)]
pub struct Accumulator {
    /// Least significant first, and wide enough that carries can wait until the end.
    digits: [i128; DIGITS],
    seen: Seen,
}

impl Default for Accumulator {
    fn default() -> Self {
        Self::new()
    }
}

impl Accumulator {
    /// A sum of no terms.
    pub fn new() -> Self {
        Self { digits: [0; DIGITS], seen: Seen::default() }
    }

    /// Adds each term.
    pub fn add(&mut self, terms: &[f64]) {
        self.seen.any_term |= !terms.is_empty();
        self.seen.other_than_negative_zero |= terms.iter().any(|&term| !is_zero(term) || term.is_sign_positive());
        if terms.len() < MIN_BINNED_TERMS {
            return terms.iter().for_each(|&term| self.add_one(term));
        }
        // A bin for each sign and exponent leaves one unsigned addition per term.
        let mut bins = [0u64; 2 * EXPONENTS];
        for &term in terms {
            let bin = (term.to_bits() >> FRACTION_BITS) as usize;
            let (sum, overflowed) = bins[bin].overflowing_add(significand(term));
            if overflowed {
                self.deposit_bin(bin, bins[bin]);
                bins[bin] = significand(term);
            } else {
                bins[bin] = sum;
            }
        }
        for (bin, &sum) in bins.iter().enumerate().filter(|&(_, &sum)| sum != 0) {
            if bin % EXPONENTS == NOT_FINITE {
                terms.iter().filter(|term| !term.is_finite()).for_each(|&term| self.note(term));
            }
            self.deposit_bin(bin, sum);
        }
    }

    /// Adds each `left[i] * right[i]`, unrounded even where an `f64` would overflow or underflow.
    ///
    /// # Panics
    /// If the lengths differ.
    pub fn add_products(&mut self, left: &[f64], right: &[f64]) {
        assert_eq!(left.len(), right.len(), "the factors of a dot product differ in length");
        self.seen.any_term |= !left.is_empty();
        self.seen.other_than_negative_zero |= left.iter().zip(right).any(|(&left, &right)| {
            !(is_zero(left) || is_zero(right)) || left.is_sign_positive() == right.is_sign_positive()
        });
        if left.len() < MIN_BINNED_TERMS {
            return self.for_each_product(left, right, Self::deposit);
        }
        for (left, right) in left.chunks(MAX_BINNED_PRODUCTS).zip(right.chunks(MAX_BINNED_PRODUCTS)) {
            let mut bins = [0; 2 * EXPONENTS];
            self.for_each_product(left, right, |_, value, position| bins[position] += value);
            for (position, &value) in bins.iter().enumerate().filter(|&(_, &value)| value != 0) {
                self.deposit(value, position);
            }
        }
    }

    /// The sum, ready to be added to other ranks' and then given to [`round`].
    pub fn state(&self) -> State {
        let Seen { nan, positive_infinity, negative_infinity, any_term, other_than_negative_zero } = self.seen;
        let counts = [nan, positive_infinity, negative_infinity, any_term, other_than_negative_zero].map(i64::from);
        let mut state = [0; STATE_WORDS];
        state[..DIGITS].copy_from_slice(&carried(|index| self.digits[index]));
        state[DIGITS..].copy_from_slice(&counts);
        state
    }

    fn add_one(&mut self, term: f64) {
        match split(term) {
            Some((value, scale)) => self.deposit(value.into(), LEAST_POSITION + scale),
            None => self.note(term),
        }
    }

    /// Hands `add` each finite product as a value and its position, and notes the others.
    #[inline]
    fn for_each_product(&mut self, left: &[f64], right: &[f64], mut add: impl FnMut(&mut Self, i128, usize)) {
        for (&left, &right) in left.iter().zip(right) {
            match (split(left), split(right)) {
                (Some(left), Some(right)) => add(self, i128::from(left.0) * i128::from(right.0), left.1 + right.1),
                _ => self.note(left * right),
            }
        }
    }

    /// Adds a sum of significands whose sign and exponent are `bin`. Those of terms that are not finite do no harm,
    /// because [`round`] then ignores the digits.
    #[cold]
    fn deposit_bin(&mut self, bin: usize, sum: u64) {
        let value = if bin < EXPONENTS { i128::from(sum) } else { -i128::from(sum) };
        self.deposit(value, LEAST_POSITION + (bin % EXPONENTS).saturating_sub(1));
    }

    /// Adds `value << position`.
    #[inline]
    fn deposit(&mut self, value: i128, position: usize) {
        // The top piece carries the sign.
        let piece = |index: usize| value >> (index * DIGIT_BITS);
        let pieces: [i64; 4] =
            [(piece(0) as u32).into(), (piece(1) as u32).into(), (piece(2) as u32).into(), piece(3) as i64];
        for (digit, piece) in self.digits[position / DIGIT_BITS..][..pieces.len()].iter_mut().zip(pieces) {
            *digit += i128::from(piece << (position % DIGIT_BITS));
        }
    }

    #[cold]
    fn note(&mut self, special: f64) {
        self.seen.nan |= special.is_nan();
        self.seen.positive_infinity |= special == f64::INFINITY;
        self.seen.negative_infinity |= special == f64::NEG_INFINITY;
    }
}

/// The `f64` nearest to the sum that `state` holds, with ties to even.
///
/// A NaN term, or infinite terms of both signs, give the canonical NaN. A finite sum too large for an `f64` gives an
/// infinity. An exact zero is -0 only if there were terms and all of them were -0.
pub fn round(state: &State) -> f64 {
    let [nan, positive_infinity, negative_infinity, any_term, other_than_negative_zero] =
        std::array::from_fn(|index| state[DIGITS + index] != 0);
    if nan || (positive_infinity && negative_infinity) {
        f64::from_bits(0x7ff8 << 48)
    } else if positive_infinity {
        f64::INFINITY
    } else if negative_infinity {
        f64::NEG_INFINITY
    } else if any_term && !other_than_negative_zero {
        -0.0
    } else {
        match carried(|index| state[index].into()) {
            [.., ..0] => -round_magnitude(&carried(|index| -i128::from(state[index]))),
            digits => round_magnitude(&digits),
        }
    }
}

fn round_magnitude(digits: &[i64; DIGITS]) -> f64 {
    let Some(top) = digits.iter().rposition(|&digit| digit > 0) else { return 0.0 };
    let leading = top * DIGIT_BITS + digits[top].ilog2() as usize;
    // The position of the result's last bit, which subnormal numbers pin.
    let last = leading.saturating_sub(FRACTION_BITS).max(LEAST_POSITION);
    let scale = last - LEAST_POSITION;
    if scale + 1 >= NOT_FINITE {
        return f64::INFINITY;
    }
    // Three digits hold the result's 53 bits and the one below them.
    let (first, shift) = ((last - 1) / DIGIT_BITS, (last - 1) % DIGIT_BITS);
    let window = digits[first..first + 3].iter().rfold(0, |window, &digit| window << DIGIT_BITS | digit as u128);
    let (kept, half) = ((window >> (shift + 1)) as u64, window >> shift & 1 == 1);
    let beyond_half = window & ((1 << shift) - 1) != 0 || digits[..first].iter().any(|&digit| digit != 0);
    let up = half && (beyond_half || kept & 1 == 1);
    // The leading bit and any carry from rounding spill into the exponent field, as they should, up to infinity.
    f64::from_bits(((scale as u64) << FRACTION_BITS) + kept + u64::from(up))
}

/// The same number with each digit in `0..2^32`, except that the last has the sign.
fn carried(digit: impl Fn(usize) -> i128) -> [i64; DIGITS] {
    let mut carry = 0;
    std::array::from_fn(|index| {
        let value = digit(index) + carry;
        carry = value >> DIGIT_BITS;
        if index == DIGITS - 1 { value as i64 } else { (value as u32).into() }
    })
}

/// A finite number as `(integer, scale)`, which means `integer` × 2^(`scale` - 1074).
#[inline]
fn split(number: f64) -> Option<(i64, usize)> {
    let bits = number.to_bits() as i64;
    let exponent = (bits >> FRACTION_BITS) as usize % EXPONENTS;
    // Signs are often random, so a branch on them would be mispredicted.
    let sign = bits >> 63;
    (exponent != NOT_FINITE).then_some(((significand(number) as i64 ^ sign) - sign, exponent.saturating_sub(1)))
}

/// The fraction, with the leading bit that every exponent but zero implies.
#[inline]
fn significand(number: f64) -> u64 {
    const LEADING: u64 = 1 << FRACTION_BITS;
    let magnitude = number.abs().to_bits();
    magnitude.min(magnitude % LEADING + LEADING)
}

/// By its bits, because a processor told to flush subnormal numbers compares them equal to zero.
fn is_zero(number: f64) -> bool {
    number.to_bits() << 1 == 0
}
