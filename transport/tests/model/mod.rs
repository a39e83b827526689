//! Shared memory under loom, which tries every interleaving and every stale value that the memory model allows.
//!
//! [`check`] also plants a fault in each ordering of the code under test, one at a time. So a model cannot pass by
//! looking at too little.

// Each test binary uses its own part of this.
#![allow(dead_code)]

use allhands_transport::shm::ring::Words;
use allhands_transport::shm::words::Atomics;
use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{Location, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed};

type Site = &'static Location<'static>;

// Loom runs all its threads on the caller's.
thread_local! {
    /// Where the code has asked for more than `Relaxed`, and the one place where it does not get that.
    static SITES: RefCell<BTreeSet<Site>> = const { RefCell::new(BTreeSet::new()) };
    static WEAKENED: Cell<Option<Site>> = const { Cell::new(None) };
}

#[track_caller]
fn granted(order: Ordering) -> Ordering {
    let site = Location::caller();
    if order != Relaxed {
        SITES.with_borrow_mut(|sites| sites.insert(site));
    }
    if WEAKENED.get() == Some(site) { Relaxed } else { order }
}

/// Zeroed words, and one cell of plain data that reports a race. Clones are the same memory.
#[derive(Clone)]
pub(crate) struct Memory(Rc<(BTreeMap<usize, AtomicU64>, UnsafeCell<u64>)>);

impl Memory {
    /// It has only the words at these byte offsets.
    pub(crate) fn new(offsets: impl IntoIterator<Item = usize>) -> Self {
        Self(Rc::new((offsets.into_iter().map(|offset| (offset, AtomicU64::new(0))).collect(), UnsafeCell::new(0))))
    }

    pub(crate) fn read(&self) -> u64 {
        // SAFETY: the cell panics before it hands out a pointer that races.
        self.0.1.with(|cell| unsafe { *cell })
    }

    pub(crate) fn write(&self, value: u64) {
        // SAFETY: as above.
        self.0.1.with_mut(|cell| unsafe { *cell = value });
    }
}

impl Words for Memory {
    #[track_caller]
    fn load(&self, offset: usize, order: Ordering) -> u64 {
        self.0.0[&offset].load(granted(order))
    }

    #[track_caller]
    fn store(&self, offset: usize, value: u64, order: Ordering) {
        self.0.0[&offset].store(value, granted(order));
    }
}

impl Atomics for Memory {
    #[track_caller]
    fn add(&self, offset: usize, value: u64, order: Ordering) {
        self.0.0[&offset].fetch_add(value, granted(order));
    }

    #[track_caller]
    fn fence(&self, order: Ordering) {
        if granted(order) != Relaxed {
            loom::sync::atomic::fence(order);
        }
    }
}

/// Runs two ranks side by side. Each has a clone of what they share.
pub(crate) fn race<Shared: Clone + 'static>(shared: Shared, one: fn(Shared), other: fn(Shared)) {
    let theirs = shared.clone();
    let (one, other) = (loom::thread::spawn(move || one(shared)), loom::thread::spawn(move || other(theirs)));
    one.join().and(other.join()).unwrap();
}

/// Demands that the models hold, and that some model fails when any one ordering that they reach is made `Relaxed`.
/// There must be `orderings` of those.
#[track_caller]
pub(crate) fn check(orderings: usize, models: &[fn()]) {
    let run = |model: fn()| loom::model::Builder::new().check(model);
    models.iter().copied().for_each(run);
    let sites = SITES.take();
    let is_missed = |&site: &Site| {
        WEAKENED.set(Some(site));
        models.iter().all(|&model| catch_unwind(|| run(model)).is_ok())
    };
    let missed: Vec<String> = sites.iter().copied().filter(is_missed).map(|site| site.to_string()).collect();
    // Again, so that no failure above was only what an earlier one had left behind.
    WEAKENED.set(None);
    models.iter().copied().for_each(run);
    assert!(missed.is_empty(), "no model needs the orderings at {missed:?}");
    assert_eq!(sites.len(), orderings, "{sites:?}");
}
