//! A map from the host's handles that is read without a lock.

use crate::host::Handle;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

const BUCKETS: usize = 1024;
const CHILDREN: usize = 4;

/// What a node holds in place of a handle while it has no value, and while it is getting one. Neither is a pointer, nor
/// an `int`.
const VACANT: Handle = 1 << 63;
const CLAIMED: Handle = VACANT + 1;

struct Key {
    handle: AtomicUsize,
    /// Each changes once, from [`END`] to a node.
    children: [AtomicPtr<Key>; CHILDREN],
}

impl Key {
    const fn new() -> Self {
        Self {
            handle: AtomicUsize::new(CLAIMED),
            children: [const { AtomicPtr::new((&raw const END).cast_mut()) }; CHILDREN],
        }
    }
}

/// The end of every path. Thanks to it a look-up that succeeds at once makes a single comparison.
static END: Key = Key::new();

#[repr(C)]
struct Node<T> {
    key: Key,
    value: UnsafeCell<MaybeUninit<T>>,
}

/// A trie on the hash of a handle, whose first bits choose a bucket and whose further bits lead down from there. So a
/// path is as long as the logarithm of the entries, and no node ever moves.
///
/// Nodes are never freed, which is what spares readers a lock. A removed entry leaves its node to the next one whose
/// path passes it, and hosts reuse their handles, so the nodes stay about as many as the objects alive at once.
pub(crate) struct Directory<T>([AtomicPtr<Key>; BUCKETS], PhantomData<T>);

impl<T> Default for Directory<T> {
    fn default() -> Self {
        Self([const { AtomicPtr::new((&raw const END).cast_mut()) }; BUCKETS], PhantomData)
    }
}

impl<T> Directory<T> {
    /// The first node on the path of `handle` that is `wanted`, which [`END`] must never be, or else the last link.
    #[inline(always)]
    fn find(&self, handle: Handle, wanted: impl Fn(&AtomicUsize) -> bool) -> Result<&Node<T>, &AtomicPtr<Key>> {
        let mut hash = (handle as u32).wrapping_mul(0x9e37_79b9);
        let mut link = &self.0[(hash >> (32 - BUCKETS.ilog2())) as usize];
        loop {
            // Pairs with the first Release in `insert`.
            let key = link.load(Acquire);
            // SAFETY: every key but `END` starts a node, which lives as long as the directory.
            unsafe {
                if wanted(&(*key).handle) {
                    return Ok(&*key.cast());
                } else if std::ptr::eq(key, &END) {
                    return Err(link);
                }
                hash = hash.rotate_left(CHILDREN.ilog2());
                link = &(*key).children[(hash >> (32 - BUCKETS.ilog2())) as usize % CHILDREN];
            }
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, handle: Handle) -> Option<&T> {
        // Pairs with the last Release in `insert`.
        let node = self.find(handle, |key| key.load(Acquire) == handle).ok()?;
        // SAFETY: a node that has a handle has a value.
        Some(unsafe { (*node.value.get()).assume_init_ref() })
    }

    /// Adds an entry for a handle that has none.
    pub(crate) fn insert(&self, handle: Handle, value: T) -> &T {
        // Acquire pairs with the Release in `remove`.
        let claim = |key: &AtomicUsize| key.compare_exchange(VACANT, CLAIMED, Acquire, Relaxed).is_ok();
        let node = loop {
            let link = match self.find(handle, claim) {
                Ok(vacant) => break vacant,
                Err(link) => link,
            };
            let node = Box::into_raw(Box::new(Node::<T> { key: Key::new(), value: MaybeUninit::uninit().into() }));
            // Release pairs with the Acquire in `find`.
            match link.compare_exchange((&raw const END).cast_mut(), node.cast(), Release, Relaxed) {
                // SAFETY: the node lives as long as the directory.
                Ok(_) => break unsafe { &*node },
                // SAFETY: no other thread has seen it.
                Err(_) => drop(unsafe { Box::from_raw(node) }),
            }
        };
        // SAFETY: this thread has claimed the node.
        let value = unsafe { &*(*node.value.get()).write(value) };
        node.key.handle.store(handle, Release);
        value
    }

    /// # Safety
    /// No thread is looking the handle up, or has a reference to its value.
    pub(crate) unsafe fn remove(&self, handle: Handle) -> Option<T> {
        let node = self.find(handle, |key| key.load(Acquire) == handle).ok()?;
        // SAFETY: a node that has a handle has a value, and the caller's promise.
        let value = unsafe { (*node.value.get()).assume_init_read() };
        node.key.handle.store(VACANT, Release);
        Some(value)
    }
}

impl<T> Drop for Directory<T> {
    fn drop(&mut self) {
        let mut keys: Vec<*mut Key> = self.0.iter_mut().map(|bucket| *bucket.get_mut()).collect();
        while let Some(key) = keys.pop() {
            if !std::ptr::eq(key, &END) {
                // SAFETY: `insert` boxed the node, and nothing borrows the directory any more.
                let mut node = unsafe { Box::from_raw(key.cast::<Node<T>>()) };
                if *node.key.handle.get_mut() != VACANT {
                    // SAFETY: it has a handle, and so a value.
                    unsafe { node.value.get_mut().assume_init_drop() };
                }
                keys.extend(node.key.children.iter_mut().map(|child| *child.get_mut()));
            }
        }
    }
}
