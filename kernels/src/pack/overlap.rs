//! Whether a run holds some byte twice.

use std::ops::Range;

use super::run::Run;
use super::spread;

pub(super) fn overlaps(run: &Run) -> bool {
    if span_if_apart(run).is_some() {
        return false;
    }
    let mut ranges = Vec::new();
    list(run, 0, &mut ranges);
    span_of_disjoint(ranges).is_none()
}

/// The offsets that the run touches, if no item and no part of one reaches in between the bytes of another.
fn span_if_apart(run: &Run) -> Option<Range<isize>> {
    let item = match &run.parts {
        None => 0..run.bytes as isize,
        Some(parts) => span_of_disjoint(parts.iter().map(span_if_apart).collect::<Option<_>>()?)?,
    };
    if run.count > 1 && run.stride.unsigned_abs() < item.len() {
        return None;
    }
    spread(&(run.offset + item.start..run.offset + item.end), run.count, run.stride)
}

fn span_of_disjoint(mut ranges: Vec<Range<isize>>) -> Option<Range<isize>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.is_sorted_by(|low, high| low.end <= high.start).then_some(ranges.first()?.start..ranges.last()?.end)
}

fn list(run: &Run, base: isize, ranges: &mut Vec<Range<isize>>) {
    for index in 0..run.count as isize {
        let item = base + run.offset + index * run.stride;
        match &run.parts {
            None => ranges.push(item..item + run.bytes as isize),
            Some(parts) => parts.iter().for_each(|part| list(part, item, ranges)),
        }
    }
}
