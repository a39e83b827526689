//! Sets of hardware threads.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

/// Hardware threads, by the kernel's numbers. It prints as `taskset -c` reads: `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CpuSet(BTreeSet<u32>);

impl CpuSet {
    /// Reads a list of the kernel's, which is written as a set prints.
    pub(crate) fn parse(list: &str) -> Option<Self> {
        let mut members = BTreeSet::new();
        for range in list.trim().split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            members.extend(first.parse::<u32>().ok()?..=last.parse().ok()?);
        }
        Some(Self(members))
    }

    /// The members, ascending.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().copied()
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it holds all of `other`.
    pub fn includes(&self, other: &Self) -> bool {
        self.0.is_superset(&other.0)
    }

    /// Whether it holds any of `other`.
    pub fn meets(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    /// What both hold.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(members: I) -> Self {
        Self(members.into_iter().collect())
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members: Vec<_> = self.iter().collect();
        let range = |run: &[u32]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        };
        let ranges: Vec<_> = members.chunk_by(|left, right| left + 1 == *right).map(range).collect();
        formatter.pad(&ranges.join(","))
    }
}
