//! A map from the host's handles that is read without a lock.

use crate::host::Handle;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

const BUCKETS: usize = 1024;

/// What a node holds in place of a handle while it has no value, and while it is getting one. Neither is a pointer, nor
/// an `int`.
const VACANT: Handle = 1 << 63;
const CLAIMED: Handle = VACANT + 1;

struct Key {
    handle: AtomicUsize,
    /// It does not change once the node is published.
    next: AtomicPtr<Key>,
}

/// The end of every chain. Thanks to it a look-up that succeeds at once makes a single comparison.
static END: Key = Key { handle: AtomicUsize::new(CLAIMED), next: AtomicPtr::new(null_mut()) };

#[repr(C)]
struct Node<T> {
    key: Key,
    value: UnsafeCell<MaybeUninit<T>>,
}

/// Nodes are never freed, which is what spares readers a lock. A removed entry leaves its node to the next one in its
/// bucket, and hosts reuse their handles, so the nodes stay about as many as the objects that were alive at once.
pub(crate) struct Directory<T>([AtomicPtr<Key>; BUCKETS], PhantomData<T>);

impl<T> Default for Directory<T> {
    fn default() -> Self {
        Self([const { AtomicPtr::new((&raw const END).cast_mut()) }; BUCKETS], PhantomData)
    }
}

impl<T> Directory<T> {
    #[inline(always)]
    fn bucket(&self, handle: Handle) -> &AtomicPtr<Key> {
        &self.0[((handle as u32).wrapping_mul(0x9e37_79b9) >> (32 - BUCKETS.ilog2())) as usize]
    }

    /// The first node in the bucket of `handle` that is `wanted`, which [`END`] must never be.
    #[inline(always)]
    fn find(&self, handle: Handle, wanted: impl Fn(&AtomicUsize) -> bool) -> Option<&Node<T>> {
        // Pairs with the Release in `insert`.
        let mut key = self.bucket(handle).load(Acquire);
        // SAFETY: every key but `END` starts a node, which lives as long as the directory.
        unsafe {
            while !wanted(&(*key).handle) {
                key = (*key).next.load(Relaxed);
                if key.is_null() {
                    return None;
                }
            }
            Some(&*key.cast())
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, handle: Handle) -> Option<&T> {
        // Pairs with the last Release in `insert`.
        let node = self.find(handle, |key| key.load(Acquire) == handle)?;
        // SAFETY: a node that has a handle has a value.
        Some(unsafe { (*node.value.get()).assume_init_ref() })
    }

    /// Adds an entry for a handle that has none.
    pub(crate) fn insert(&self, handle: Handle, value: T) -> &T {
        // Acquire pairs with the Release in `remove`.
        let claim = |key: &AtomicUsize| key.compare_exchange(VACANT, CLAIMED, Acquire, Relaxed).is_ok();
        let node = self.find(handle, claim).unwrap_or_else(|| {
            let key = Key { handle: CLAIMED.into(), next: AtomicPtr::default() };
            let node = Box::into_raw(Box::new(Node::<T> { key, value: MaybeUninit::uninit().into() }));
            // SAFETY: the node lives as long as the directory.
            let shared = unsafe { &*node };
            // Release pairs with the Acquire in `find`.
            _ = self.bucket(handle).fetch_update(Release, Relaxed, |first| {
                shared.key.next.store(first, Relaxed);
                Some(node.cast())
            });
            shared
        });
        // SAFETY: this thread has claimed the node.
        let value = unsafe { &*(*node.value.get()).write(value) };
        node.key.handle.store(handle, Release);
        value
    }

    /// # Safety
    /// No thread is looking the handle up, or has a reference to its value.
    pub(crate) unsafe fn remove(&self, handle: Handle) -> Option<T> {
        let node = self.find(handle, |key| key.load(Acquire) == handle)?;
        // SAFETY: a node that has a handle has a value, and the caller's promise.
        let value = unsafe { (*node.value.get()).assume_init_read() };
        node.key.handle.store(VACANT, Release);
        Some(value)
    }
}

impl<T> Drop for Directory<T> {
    fn drop(&mut self) {
        for bucket in &mut self.0 {
            let mut key = *bucket.get_mut();
            while !std::ptr::eq(key, &END) {
                // SAFETY: `insert` boxed the node, and nothing borrows the directory any more.
                let mut node = unsafe { Box::from_raw(key.cast::<Node<T>>()) };
                if *node.key.handle.get_mut() != VACANT {
                    // SAFETY: it has a handle, and so a value.
                    unsafe { node.value.get_mut().assume_init_drop() };
                }
                key = *node.key.next.get_mut();
            }
        }
    }
}
