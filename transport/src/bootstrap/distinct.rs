//! A value from every rank of a job, kept once for all the ranks that give the same.

use crate::Result;
use std::collections::HashMap;
use std::hash::Hash;

/// It takes four bytes a rank, and each distinct value once.
#[derive(Debug)]
pub(crate) struct Distinct<T> {
    /// In the order of the lowest rank that gave each.
    pub(crate) values: Vec<T>,
    of_rank: Vec<u32>,
}

impl<T> Distinct<T> {
    /// Every rank's value.
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &T> + Clone {
        self.of_rank.iter().map(|&number| &self.values[number as usize])
    }

    pub(crate) fn try_map<U>(self, convert: impl FnMut(T) -> Result<U>) -> Result<Distinct<U>> {
        Ok(Distinct { values: self.values.into_iter().map(convert).collect::<Result<_>>()?, of_rank: self.of_rank })
    }
}

impl Distinct<Vec<u8>> {
    /// No bytes from each of `ranks`.
    pub(super) fn empty(ranks: u32) -> Self {
        Self { values: vec![Vec::new()], of_rank: vec![0; ranks as usize] }
    }

    /// Lengthens each rank's value by its `more`.
    pub(super) fn append<'a>(&mut self, more: impl Iterator<Item = &'a [u8]>) {
        let mut pairs = Sorter::default();
        self.of_rank.iter().zip(more).for_each(|(&number, more)| pairs.push((number, more)));
        let Distinct { values, of_rank } = pairs.finish();
        let joined = |(number, more): (u32, &[u8])| [&self.values[number as usize], more].concat();
        *self = Self { values: values.into_iter().map(joined).collect(), of_rank };
    }
}

/// Takes the ranks' values one by one.
pub(super) struct Sorter<T> {
    numbers: HashMap<T, u32>,
    of_rank: Vec<u32>,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        Self { numbers: HashMap::new(), of_rank: Vec::new() }
    }
}

impl<T: Eq + Hash> Sorter<T> {
    pub(super) fn push(&mut self, value: T) {
        let next = self.numbers.len() as u32;
        self.of_rank.push(*self.numbers.entry(value).or_insert(next));
    }

    pub(super) fn finish(self) -> Distinct<T> {
        let mut values: Vec<_> = self.numbers.into_iter().collect();
        values.sort_unstable_by_key(|&(_, number)| number);
        Distinct { values: values.into_iter().map(|(value, _)| value).collect(), of_rank: self.of_rank }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_come_in_pieces_are_whole_and_kept_once() {
        let mut random = fastrand::Rng::with_seed(1);
        let given: Vec<[u8; 6]> = (0..500).map(|_| std::array::from_fn(|_| random.u8(..2))).collect();
        let mut all = Distinct::empty(500);
        [0..1, 1..4, 4..6].into_iter().for_each(|piece| all.append(given.iter().map(|it| &it[piece.clone()])));
        assert!(all.iter().eq(&given));
        assert_eq!(all.values.len(), given.iter().collect::<std::collections::BTreeSet<_>>().len());
    }
}
