//! The description of an element, and the rules that keep it short.
//!
//! [`Pattern`](super::Pattern) has checked that every size, every offset and the distance between any two bytes fit an
//! `isize`.

use std::sync::Arc;

/// `count` items, `stride` apart. An item is either adjacent bytes, or a list of further runs.
///
/// A list within a list is always repeated, so the size doubles at each level and there are fewer than 64.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Run {
    /// Where the first item's first packed byte lies, from the first packed byte of the item that holds this run.
    pub(super) offset: isize,
    /// The packed bytes of the runs before this one in its list.
    pub(super) before: usize,
    pub(super) count: usize,
    /// Zero if there is one item.
    pub(super) stride: isize,
    /// The packed bytes of one item.
    pub(super) bytes: usize,
    pub(super) parts: Option<Arc<[Run]>>,
}

impl Run {
    pub(super) fn adjacent(offset: isize, bytes: usize) -> Self {
        Self { offset, before: 0, count: 1, stride: 0, bytes, parts: None }
    }

    /// The list as one run.
    pub(super) fn of(mut runs: Vec<Self>) -> Self {
        if runs.len() <= 1 {
            return runs.pop().unwrap_or(Self::adjacent(0, 0));
        }
        let (offset, mut bytes) = (runs[0].offset, 0);
        for run in &mut runs {
            (run.offset, run.before) = (run.offset - offset, bytes);
            bytes += run.size();
        }
        Self { parts: Some(runs.into()), ..Self::adjacent(offset, bytes) }
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.count * self.bytes
    }

    /// The offset of a packed byte, and the bytes from it to the end of its innermost item.
    pub(super) fn locate(&self, packed: usize) -> (isize, usize) {
        let (item, within) = (self.offset + (packed / self.bytes) as isize * self.stride, packed % self.bytes);
        let Some(parts) = &self.parts else { return (item + within as isize, self.bytes - within) };
        let part = &parts[parts.partition_point(|part| part.before <= within) - 1];
        let (offset, bytes) = part.locate(within - part.before);
        (item + offset, bytes)
    }

    /// This run again and again, `stride` apart. The count of the result is left at this run's own, if the repeats
    /// continue it, or else at one.
    pub(super) fn endless(&self, stride: isize) -> Self {
        if self.count == 1 {
            Self { stride, ..self.clone() }
        } else if self.stride.checked_mul(self.count as isize) == Some(stride) {
            self.clone()
        } else {
            let parts = Some([Self { offset: 0, ..self.clone() }].into());
            Self { stride, parts, ..Self::adjacent(self.offset, self.size()) }
        }
    }

    /// This run `count` times, `stride` apart.
    pub(super) fn repeat(&self, count: usize, stride: isize) -> Self {
        if count == 1 {
            return self.clone();
        }
        let mut run = self.endless(stride);
        run.count *= count;
        if run.parts.is_none() && run.stride == run.bytes as isize {
            Self::adjacent(run.offset, run.size())
        } else {
            run
        }
    }

    /// Adds this run, moved by `offset`, to the end of a list.
    pub(super) fn append_to(&self, runs: &mut Vec<Self>, offset: isize) {
        let offset = offset + self.offset;
        if let (1, Some(parts)) = (self.count, &self.parts) {
            return parts.iter().for_each(|part| part.append_to(runs, offset));
        }
        let mut run = Self { offset, before: 0, ..self.clone() };
        // What has merged may now continue the run before it.
        while let Some(merged) = runs.last().and_then(|last| last.followed_by(&run)) {
            runs.pop();
            run = merged;
        }
        runs.push(run);
    }

    /// The one run that is this one and then `next`, if there is one.
    fn followed_by(&self, next: &Self) -> Option<Self> {
        let distance = next.offset - self.offset;
        let single = |run: &Self| run.count == 1 && run.parts.is_none();
        if single(self) && single(next) && distance == self.bytes as isize {
            return Some(Self::adjacent(self.offset, self.bytes + next.bytes));
        }
        let stride = if self.count == 1 { distance } else { self.stride };
        let continues = stride.checked_mul(self.count as isize) == Some(distance)
            && (next.count == 1 || next.stride == stride)
            && (self.bytes, &self.parts) == (next.bytes, &next.parts);
        continues.then(|| Self { count: self.count + next.count, stride, ..self.clone() })
    }
}
