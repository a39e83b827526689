//! The rule by which the layer and the host take turns.
//!
//! A *series* is one communicator's calls of one collective and size class. Its calls are numbered alike on all ranks,
//! and the rule needs nothing but that number and a seed. Turns come in pairs, one for each side, in an order drawn
//! from the seed so that no period of the program's falls on one side. One call of each turn is a sample. Turns grow
//! with the series, so its samples grow only with the logarithm of its calls.

use serde::{Deserialize, Serialize};

/// Each doubling of a series has this many turns, as a power of two.
const TURNS_PER_DOUBLING_BITS: u32 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Side {
    Host,
    Layer,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    pub(crate) side: Side,
    pub(crate) is_sample: bool,
}

/// What to do with call `number` of a series, counted from zero.
pub(crate) fn turn(seed: u64, number: u64) -> Turn {
    let length_bits = number.max(1).ilog2().saturating_sub(TURNS_PER_DOUBLING_BITS);
    let (length, index) = (1u64 << length_bits, number >> length_bits);
    let draw = mix(seed, (index & !1) << length_bits);
    Turn {
        side: if (draw ^ index) & 1 == 0 { Side::Host } else { Side::Layer },
        // It is in the second half, when the side's code and buffers are in the caches again.
        is_sample: number % length == length / 2 + (draw >> 1) % length.div_ceil(2),
    }
}

/// Sizes within a factor of four share a class. The first class ends below 16 bytes.
pub(crate) fn size_class(bytes: u64) -> u8 {
    (bytes.max(4).ilog2() / 2) as u8
}

/// Hashes two numbers, with the finaliser of Steele, Lea and Flood's SplitMix.
pub(crate) fn mix(seed: u64, value: u64) -> u64 {
    let bits = seed.wrapping_add(value.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
