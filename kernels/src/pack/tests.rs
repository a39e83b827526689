//! Random patterns against a list of every byte's offset.

use std::collections::HashSet;

use fastrand::Rng;

use super::Pattern;

/// A pattern, and the offset of each packed byte of its first element.
fn random_pattern(random: &mut Rng, depth: u32) -> (Pattern, Vec<isize>) {
    let after = |offsets: &[isize]| offsets.iter().max().map_or(0, |last| last + 1);
    // Mostly distances that let runs merge or only just not.
    let near = |random: &mut Rng, fit: isize| match random.u8(..6) {
        0 | 1 => fit,
        2 => 2 * fit,
        3 => -fit,
        4 => fit + random.isize(1..9),
        _ => random.isize(-40..40),
    };
    match if depth == 0 { 0 } else { random.u8(..5) } {
        0 => {
            let bytes = if random.u8(..4) == 0 { random.usize(..150) } else { 1 << random.u8(..5) };
            (Pattern::bytes(bytes), (0..bytes as isize).collect())
        }
        1 | 2 => {
            let (inner, offsets) = random_pattern(random, depth - 1);
            let fit = if random.bool() { inner.extent() } else { after(&offsets) };
            let (count, stride) = (random.isize(0..7), near(random, fit));
            let all = (0..count).flat_map(|index| offsets.iter().map(move |offset| offset + index * stride));
            (inner.repeat(count as usize, stride).unwrap(), all.collect())
        }
        _ => {
            let (mut parts, mut all) = (Vec::new(), Vec::new());
            let mut part = random_pattern(random, depth - 1);
            for index in 0..random.isize(0..5) {
                if random.bool() {
                    part = random_pattern(random, depth - 1);
                }
                let fit = if random.bool() { index * part.0.extent() } else { after(&all) };
                let at = near(random, fit);
                all.extend(part.1.iter().map(|offset| offset + at));
                parts.push((at, part.0.clone()));
            }
            let extent = near(random, after(&all));
            (Pattern::join(parts, extent).unwrap(), all)
        }
    }
}

#[test]
fn random_patterns_agree_with_a_list_of_offsets() {
    for seed in 0..6000 {
        let random = &mut Rng::with_seed(seed);
        let (pattern, element) = random_pattern(random, 1 + seed as u32 % 4);
        assert_eq!(pattern.size(), element.len(), "seed {seed}");
        let elements = if element.len() < 40 { random.usize(1..300) } else { random.usize(1..4) };
        let shifts = (0..elements as isize).map(|index| index * pattern.extent());
        let offsets: Vec<isize> = shifts.flat_map(|shift| element.iter().map(move |offset| offset + shift)).collect();
        let reach = offsets.iter().min().map_or(0, |low| *low)..offsets.iter().max().map_or(0, |high| high + 1);
        assert_eq!(pattern.reach(offsets.len()), Some(reach.clone()), "seed {seed}");
        let overlaps = offsets.iter().collect::<HashSet<_>>().len() < offsets.len();
        assert!(!(overlaps && pattern.is_surely_apart(elements)), "seed {seed}");
        assert!(offsets.first().is_none_or(|&first| pattern.adjacent(1) == Some(first)), "seed {seed}");
        for bytes in [random.usize(..20).min(offsets.len()), offsets.len()] {
            let is_right = |first: isize| offsets[..bytes].iter().copied().eq(first..first + bytes as isize);
            assert!(pattern.adjacent(bytes).is_none_or(is_right), "seed {seed}");
        }
        if let Some(start) = random.choice(0..offsets.len()) {
            let (first, bytes) = pattern.run_at(start);
            let is_right = offsets[start..].iter().take(bytes).zip(first..).all(|(&offset, next)| offset == next);
            assert!(bytes > 0 && is_right, "seed {seed}");
        }

        let mut buffer = vec![0; reach.len() + 2];
        random.fill(&mut buffer);
        let index = |offset: &isize| (offset - reach.start + 1) as usize;
        for round in 0..4 {
            let start = if round == 0 { 0 } else { random.usize(..=offsets.len()) };
            let chosen = &offsets[start..if round == 0 { offsets.len() } else { random.usize(start..=offsets.len()) }];
            let mut packed = vec![7; chosen.len() + 2];
            let base = buffer.as_ptr().wrapping_offset(1 - reach.start);
            // SAFETY: the buffer covers the reach, and `packed` the chosen bytes.
            unsafe { pattern.pack(base, start, packed[1..].as_mut_ptr(), chosen.len()) };
            let expected = chosen.iter().map(|offset| buffer[index(offset)]);
            assert!(packed.iter().copied().eq([7].into_iter().chain(expected).chain([7])), "seed {seed}");

            // Bytes that lie at one offset get one value, so the order of the stores does not matter.
            let mut expected = buffer.clone();
            let packed: Vec<u8> = chosen.iter().map(|offset| !buffer[index(offset)]).collect();
            chosen.iter().zip(&packed).for_each(|(offset, byte)| expected[index(offset)] = *byte);
            let base = buffer.as_mut_ptr().wrapping_offset(1 - reach.start);
            // SAFETY: as above.
            unsafe { pattern.unpack(packed.as_ptr(), base, start, chosen.len()) };
            assert!(buffer == expected, "seed {seed}");
        }
    }
}

#[test]
fn fields_with_no_gap_are_dense() {
    let fields = |extent| Pattern::join([(0, 8), (8, 4), (12, 4)].map(|(at, n)| (at, Pattern::bytes(n))), extent);
    assert!(fields(16).unwrap().is_dense());
    assert_eq!(fields(16).unwrap().repeat(1000, 16), Some(Pattern::bytes(16_000)));
    let padded = fields(24).unwrap();
    assert_eq!((padded.is_dense(), padded.adjacent(16), padded.adjacent(17)), (false, Some(0), None));
    let shifted = Pattern::join([(8, Pattern::bytes(4))], 4).unwrap();
    assert_eq!((shifted.is_dense(), shifted.adjacent(400)), (false, Some(8)));
}

#[test]
fn regular_patterns_stay_short() {
    let listed = Pattern::join((0..1000).map(|index| (24 * index, Pattern::bytes(8))), 24_000);
    assert_eq!(listed, Pattern::bytes(8).repeat(1000, 24));

    let cube = Pattern::bytes(1).repeat(1 << 15, 2).and_then(|row| row.repeat(1 << 15, 1 << 17));
    let cube = cube.and_then(|plane| plane.repeat(1 << 15, 1 << 33)).unwrap();
    assert!(cube.is_surely_apart(100));
    let (last, mut packed) = ([5u8], 0);
    let base = last.as_ptr().wrapping_offset(1 - cube.reach(1).unwrap().end);
    // SAFETY: the base puts the last packed byte at `last`.
    unsafe { cube.pack(base, cube.size() - 1, &mut packed, 1) };
    assert_eq!(packed, 5);
}

#[test]
fn columns_are_apart_until_they_reach_the_next_row() {
    let fields = Pattern::join([(4, Pattern::bytes(4)), (0, Pattern::bytes(2))], 8).unwrap();
    for element in [Pattern::bytes(8), fields] {
        for row in [800, -800] {
            let column = element.repeat(1 << 30, row).unwrap().with_extent(8);
            assert_eq!([0, 1, 100, 101].map(|columns| column.is_surely_apart(columns)), [true, true, true, false]);
        }
    }
}

#[test]
fn what_does_not_fit_an_address_is_refused() {
    let word = Pattern::bytes(8);
    assert_eq!(word.repeat(1 << 61, 0), None);
    assert_eq!(word.repeat(4, isize::MAX / 2), None);
    assert_eq!(Pattern::join([(isize::MAX, word.clone())], 8), None);
    assert_eq!(Pattern::join([(isize::MIN, word.clone()), (0, word.clone())], 8), None);
    assert_eq!(word.with_extent(1 << 40).reach(1 << 40), None);
}
