//! A quick proof that a run holds no byte twice.

use std::ops::Range;

use super::run::Run;
use super::spread;

/// The offsets that the run touches, if the proof holds.
///
/// Runs that each hold only the next are the axes of an array, and their order does not change which bytes it has. From
/// the smallest stride up, each must step past all that those before it span.
pub(super) fn span_if_apart(mut run: &Run) -> Option<Range<isize>> {
    let (offset, mut axes) = (run.offset, vec![(run.count, run.stride)]);
    while let Some([only]) = run.parts.as_deref() {
        run = only;
        axes.push((run.count, run.stride));
    }
    let item = match &run.parts {
        None => 0..run.bytes as isize,
        Some(parts) => span_of_disjoint(parts.iter().map(span_if_apart).collect::<Option<_>>()?)?,
    };
    axes.sort_unstable_by_key(|(_, stride)| stride.unsigned_abs());
    axes.into_iter().try_fold(offset + item.start..offset + item.end, |span, (count, stride)| {
        spread(&span, count, stride).filter(|_| count == 1 || stride.unsigned_abs() >= span.len())
    })
}

fn span_of_disjoint(mut ranges: Vec<Range<isize>>) -> Option<Range<isize>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.is_sorted_by(|low, high| low.end <= high.start).then_some(ranges.first()?.start..ranges.last()?.end)
}
