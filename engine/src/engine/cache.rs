//! A team's recent plans, found in a few instructions.

use super::plan::Plan;
use super::signature::mix;
use crate::call::{Blocks, Call, Irregular, Reduction};
use std::rc::Rc;
use std::sync::Arc;

/// The places in the table. It is emptied when half are taken.
const PLACES: usize = 1024;

/// All that a plan depends on, but for the counts of an irregular call.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    shape: u64,
    count: usize,
    element_bytes: usize,
    /// The built-in type and operator or the address of the user's, over a bit each for irregular and in place.
    reduction: usize,
}

impl Key {
    #[inline(always)]
    fn new(call: &Call) -> Self {
        let shape = call.shape;
        let modes = [shape.collective as u8, shape.entry as u8, shape.exit as u8, shape.order as u8];
        let reduction = match call.reduction {
            Reduction::None => 0,
            Reduction::Builtin(datatype, operator) => 4 | (datatype as usize) << 3 | (operator as usize) << 11,
            Reduction::User(operator) => Arc::as_ptr(operator).addr() << 3,
        };
        Self {
            shape: u64::from(shape.root) | u64::from(u32::from_le_bytes(modes)) << 32,
            count: call.irregular.map_or(call.count, digest),
            element_bytes: call.element_bytes,
            reduction: reduction | usize::from(call.irregular.is_some()) << 1 | usize::from(call.in_place),
        }
    }

    #[inline(always)]
    fn place(&self) -> usize {
        let folded = self.shape ^ (self.count as u64).rotate_left(12) ^ (self.reduction as u64).rotate_left(40);
        (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - PLACES.ilog2())) as usize
    }
}

#[inline(never)]
fn digest(irregular: &Irregular) -> usize {
    let add = |hash, blocks| match blocks {
        Blocks::Equal(count) => mix(hash, count as u64),
        Blocks::Each { counts, .. } => counts.iter().fold(hash, |hash, &count| mix(hash, count as u64)),
    };
    add(add(0, irregular.input), irregular.output) as usize
}

/// A copy of [`Blocks`].
enum Kept {
    Equal(usize),
    Each(Box<[usize]>, Option<Box<[usize]>>),
}

impl Kept {
    fn new(blocks: Blocks) -> Self {
        match blocks {
            Blocks::Equal(count) => Self::Equal(count),
            Blocks::Each { counts, displacements } => Self::Each(counts.into(), displacements.map(Into::into)),
        }
    }

    #[inline(always)]
    fn is(&self, blocks: Blocks) -> bool {
        // The lists are mostly too short to repay a call to `memcmp`.
        let same = |kept: &[usize], given: &[usize]| kept.len() == given.len() && kept.iter().eq(given);
        match (self, blocks) {
            (Self::Equal(kept), Blocks::Equal(count)) => *kept == count,
            (Self::Each(kept, None), Blocks::Each { counts, displacements: None }) => same(kept, counts),
            (Self::Each(kept, Some(starts)), Blocks::Each { counts, displacements: Some(displacements) }) => {
                same(kept, counts) && same(starts, displacements)
            }
            _ => false,
        }
    }
}

struct Entry {
    key: Key,
    irregular: Option<[Kept; 2]>,
    plan: Rc<Plan>,
}

impl Entry {
    #[inline(never)]
    fn has_blocks(&self, given: &Irregular) -> bool {
        self.irregular.as_ref().is_some_and(|[input, output]| input.is(given.input) && output.is(given.output))
    }
}

/// Names a cached plan, for a caller that can tell faster than the cache that a call is a repeat.
#[derive(Clone, Copy, Debug)]
pub struct Bookmark {
    /// Valid while the cache that it came from is in this epoch.
    plan: *const Rc<Plan>,
    epoch: u64,
}

// SAFETY: only the engine follows the pointer.
unsafe impl Send for Bookmark {}

/// An open-addressed table, allocated at first use.
#[derive(Default)]
pub(super) struct Cache {
    places: Vec<Option<Box<Entry>>>,
    entries: usize,
    weight: usize,
    /// How often it has been emptied.
    epoch: u64,
}

impl Cache {
    pub(super) fn bookmark(&self, call: &Call) -> Option<Bookmark> {
        self.get(call).map(|plan| Bookmark { plan, epoch: self.epoch })
    }

    /// The plan, unless it has been forgotten.
    ///
    /// # Safety
    /// The bookmark came from this cache.
    #[inline(always)]
    pub(super) unsafe fn at(&self, bookmark: Bookmark) -> Option<&Rc<Plan>> {
        // SAFETY: an entry is boxed, and stays until the epoch ends.
        (bookmark.epoch == self.epoch).then(|| unsafe { &*bookmark.plan })
    }

    pub(super) fn clear(&mut self) {
        *self = Self { epoch: self.epoch + 1, ..Self::default() };
    }

    #[inline(always)]
    pub(super) fn get(&self, call: &Call) -> Option<&Rc<Plan>> {
        let key = Key::new(call);
        let mut place = key.place();
        loop {
            let entry = self.places.get(place)?.as_ref()?;
            if entry.key == key && call.irregular.is_none_or(|given| entry.has_blocks(given)) {
                return Some(&entry.plan);
            }
            place = (place + 1) % PLACES;
        }
    }

    /// Adds a plan, after forgetting all others if they weigh more than `bound` operations.
    pub(super) fn insert(&mut self, call: &Call, plan: Rc<Plan>, ranks: usize, bound: usize) {
        if self.entries == PLACES / 2 || self.weight > bound {
            self.clear();
        }
        self.places.resize_with(PLACES, || None);
        self.entries += 1;
        self.weight += plan.last.instructions.len() + if call.irregular.is_some() { ranks / 4 } else { 0 };
        let key = Key::new(call);
        let place = (key.place()..).map(|place| place % PLACES).find(|&place| self.places[place].is_none());
        let irregular = call.irregular.map(|it| [Kept::new(it.input), Kept::new(it.output)]);
        self.places[place.expect("half the table is free")] = Some(Box::new(Entry { key, irregular, plan }));
    }
}
