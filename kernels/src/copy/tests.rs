//! Every copy at every alignment, with untouched bytes on both sides.

use super::{InstructionSet, LINE};

#[test]
fn copies_are_exact_at_any_length_and_alignment() {
    let mut random = fastrand::Rng::with_seed(1);
    let source: Vec<u8> = (0..10_000).map(|_| random.u8(1..)).collect();
    for set in InstructionSet::available() {
        for copy in [set.ordinary, set.streaming] {
            for bytes in (0..6 * LINE).chain([1000, 1024, 2049, 4095, 4096, 9001]) {
                for start in LINE..2 * LINE {
                    let from = &source[random.usize(..LINE)..][..bytes];
                    let mut target = vec![0; bytes + 3 * LINE];
                    let mut expected = target.clone();
                    expected[start..][..bytes].copy_from_slice(from);
                    // SAFETY: the two vectors are distinct, and hold `bytes` from these addresses.
                    unsafe { copy(from.as_ptr(), target[start..].as_mut_ptr(), bytes) };
                    assert!(target == expected, "{}: {bytes} bytes at {start}", set.name);
                }
            }
        }
    }
}
