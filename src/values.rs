//! Collectives that return their results: of single values, and of vectors whose lengths only their senders know.

use crate::data::{bits_of, checked, room};
use crate::{Call, Data, Operator, Result, Root, Team};
use std::slice::{from_mut, from_ref};

/// Each of these is the collective of its name, on one element.
///
/// ```
/// use allhands::Op;
///
/// # let world = allhands::init()?;
/// let particles = 1000;
/// let total = world.allreduce_value(particles, Op::Sum)?;
/// let first = world.exscan_value(particles, Op::Sum)?.unwrap_or(0);
/// let all_done = world.allreduce_value(first < total, Op::And)?;
/// assert!(all_done);
/// # Ok::<(), allhands::Error>(())
/// ```
impl Team {
    /// The combination of all ranks' values.
    #[inline]
    pub fn allreduce_value<'a, T: Data>(&self, value: T, op: impl Operator<'a, T>) -> Result<T> {
        let mut result = value;
        self.allreduce(from_ref(&value), from_mut(&mut result), op)?;
        Ok(result)
    }

    /// The combination of all ranks' values on the root, and nothing elsewhere.
    pub fn reduce_value<'a, T: Data>(
        &self,
        value: T,
        op: impl Operator<'a, T>,
        root: impl Into<Root>,
    ) -> Result<Option<T>> {
        let (mut result, root) = (value, root.into());
        self.reduce(from_ref(&value), from_mut(&mut result), op, root)?;
        Ok(self.is_root(root).then_some(result))
    }

    /// The combination of the values of all ranks before this one, and nothing on rank 0.
    pub fn exscan_value<'a, T: Data>(&self, value: T, op: impl Operator<'a, T>) -> Result<Option<T>> {
        let mut result = value;
        self.exscan(from_ref(&value), from_mut(&mut result), op)?;
        Ok((self.rank() > 0).then_some(result))
    }

    /// The root's value.
    #[inline]
    pub fn bcast_value<T: Data>(&self, mut value: T, root: impl Into<Root>) -> Result<T> {
        self.bcast(from_mut(&mut value), root)?;
        Ok(value)
    }

    /// Every rank's value, in rank order.
    pub fn allgather_value<T: Data>(&self, value: T) -> Result<Vec<T>> {
        let mut all = vec![value; self.partners()];
        self.allgather(from_ref(&value), &mut all)?;
        Ok(all)
    }
}

/// Each of these makes two calls: one for the lengths, and one for the elements.
///
/// ```
/// # let world = allhands::init()?;
/// let mine = vec![0.5; world.rank()];
/// let all = world.allgather_vecs(&mine)?;
/// assert!(all.iter().enumerate().all(|(rank, theirs)| theirs.len() == rank));
/// # Ok::<(), allhands::Error>(())
/// ```
impl Team {
    /// Makes every other rank's `data` a copy of the root's, whatever its length was.
    pub fn bcast_vec<T: Data>(&self, data: &mut Vec<T>, root: impl Into<Root>) -> Result<()> {
        let root = root.into();
        let count = self.bcast_value(data.len(), root)?;
        if self.is_root(root) || root == Root::Bystander {
            return self.bcast(data, root);
        }
        let mut arrived = room(count)?;
        self.bcast(&mut arrived, root)?;
        checked::<T>(&arrived)?.clone_into(data);
        Ok(())
    }

    /// Every rank's elements in rank order on the root, and nothing elsewhere.
    pub fn gather_vecs<T: Data>(&self, mine: &[T], root: impl Into<Root>) -> Result<Option<Vec<Vec<T>>>> {
        let root = root.into();
        let mut counts = vec![0; if self.is_root(root) { self.partners() } else { 0 }];
        self.gather([mine.len()], &mut counts, root)?;
        let all = collect(&counts, |room| self.run(Call::gatherv(bits_of(mine), room, &counts, root)))?;
        Ok(self.is_root(root).then_some(all))
    }

    /// Every rank's elements, in rank order.
    pub fn allgather_vecs<T: Data>(&self, mine: &[T]) -> Result<Vec<Vec<T>>> {
        let counts = self.allgather_value(mine.len())?;
        collect(&counts, |room| self.run(Call::allgatherv(bits_of(mine), room, &counts)))
    }

    /// The number of ranks whose data this one gets.
    fn partners(&self) -> usize {
        self.remote_size().unwrap_or(self.size())
    }

    pub(crate) fn is_root(&self, root: Root) -> bool {
        root == if self.remote_size().is_some() { Root::Here } else { Root::Rank(self.rank()) }
    }
}

/// The blocks that `gather` puts one after another.
fn collect<T: Data>(counts: &[usize], gather: impl FnOnce(&mut [T::Bits]) -> Result<()>) -> Result<Vec<Vec<T>>> {
    let mut arrived = room(counts.iter().fold(0, |total, &count| count.saturating_add(total)))?;
    gather(&mut arrived)?;
    let mut rest = checked::<T>(&arrived)?;
    Ok(counts.iter().map(|&count| rest.split_off(..count).expect("the counts add up").to_vec()).collect())
}
