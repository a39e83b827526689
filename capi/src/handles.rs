//! The table behind every handle.
//!
//! A handle is a slot's index and a serial number that is never used again, so a stale or made-up one is noticed and
//! never followed. An object of a single-threaded job has an owner. Only that thread can free it, so that thread uses
//! it without a lock or a count of references, and it lies in its slot. Any other object is cloned under the table's lock.

use crate::objects::{Buffer, Member, Request, UserFunction};
use allhands_engine::strides::Strides;
use allhands_engine::team::Runtime;
use allhands_engine::window::Window;
use allhands_engine::{Error, ErrorKind, Result};
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

/// The slots. Their pages cost nothing until they are used.
const SLOTS: usize = 1 << 18;
/// The most handles at once. The other slots serve threads that pass [`check_room`] together.
const MAX_HANDLES: usize = 250_000;

/// The owner of a free slot, and of an object that any thread may use.
const ANYONE: usize = 0;
/// The owner of what a forked child has inherited.
const PARENT: usize = 1;

/// A handle as C holds it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Handle(pub(crate) u64);

const _: () = assert!(size_of::<Handle>() == size_of::<*const ()>(), "the header's handles are pointers");

/// What a handle can name.
pub(crate) trait Kind: Sized {
    const NAME: &str;
    fn wrap(self) -> Object;
    fn find(object: &Object) -> Option<&Self>;
}

macro_rules! kinds {
    ($($kind:ident = $name:literal),*) => {
        pub(crate) enum Object {
            $($kind($kind)),*
        }

        $(impl Kind for $kind {
            const NAME: &str = $name;

            fn wrap(self) -> Object {
                Object::$kind(self)
            }

            #[inline(always)]
            fn find(object: &Object) -> Option<&Self> {
                if let Object::$kind(found) = object { Some(found) } else { None }
            }
        })*
    };
}

kinds!(
    Member = "team",
    Request = "request",
    UserFunction = "operator",
    Window = "window",
    Buffer = "buffer",
    Strides = "ah_strides"
);

/// What a slot holds. An empty one is all zeros, which keeps the table out of the library's file.
#[repr(u8)]
enum Content {
    Empty = 0,
    Owned(Object),
    Shared(Arc<Object>),
}

impl Content {
    #[inline(always)]
    fn object(&self) -> Option<&Object> {
        match self {
            Self::Empty => None,
            Self::Owned(object) => Some(object),
            Self::Shared(object) => Some(object),
        }
    }
}

struct Slot {
    /// Written under the lock. A thread that reads its own name here wrote it, so no ordering is needed.
    owner: AtomicUsize,
    handle: AtomicU64,
    /// The address of the object's runtime, or zero.
    job: AtomicUsize,
    object: UnsafeCell<Content>,
}

// SAFETY: `object` is written under the lock, by its owner if it has one, and read under the lock or by its owner.
unsafe impl Sync for Slot {}

static TABLE: [Slot; SLOTS] = [const {
    Slot {
        owner: AtomicUsize::new(0),
        handle: AtomicU64::new(0),
        job: AtomicUsize::new(0),
        object: UnsafeCell::new(Content::Empty),
    }
}; SLOTS];

struct Ledger {
    free: Vec<usize>,
    serial: u64,
}

static LEDGER: Mutex<Ledger> = Mutex::new(Ledger { free: Vec::new(), serial: 0 });
/// How many slots have ever been used, and how many are in use. Both are written under the lock.
static TOUCHED: AtomicUsize = AtomicUsize::new(0);
static LIVE: AtomicUsize = AtomicUsize::new(0);

fn lock() -> MutexGuard<'static, Ledger> {
    LEDGER.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline(always)]
fn this_thread() -> usize {
    // SAFETY: it has no precondition.
    unsafe { libc::pthread_self() as usize }
}

/// Refuses, before anything has started, a call whose handle would not fit.
#[inline]
pub(crate) fn check_room() -> Result<()> {
    if LIVE.load(Relaxed) < MAX_HANDLES {
        return Ok(());
    }
    let cause = format_args!("this process holds {MAX_HANDLES} handles; wait for its requests or free some");
    Err(Error::new(ErrorKind::System, cause))
}

/// A child shares its parent's lanes, and one call there would corrupt them.
extern "C" fn disown_in_child() {
    let inherited = TABLE[..TOUCHED.load(Relaxed)].iter().filter(|slot| slot.job.load(Relaxed) != 0);
    inherited.for_each(|slot| slot.owner.store(PARENT, Relaxed));
}

/// Frees the chosen handles of a job that this thread may use.
pub(crate) fn remove_all(job: &Runtime, chosen: impl Fn(&Object) -> bool) {
    let mut ledger = lock();
    let is_chosen = |&index: &usize| {
        let slot = &TABLE[index];
        // SAFETY: the ledger is locked.
        let object = unsafe { (*slot.object.get()).object() };
        slot.job.load(Relaxed) == std::ptr::from_ref(job).addr() && object.is_some_and(&chosen)
    };
    let objects: Vec<_> = (0..TOUCHED.load(Relaxed)).filter(is_chosen).map(|index| ledger.vacate(index)).collect();
    drop(ledger);
    drop(objects);
}

impl Ledger {
    /// The caller has checked that this thread may use the slot.
    #[inline(always)]
    fn vacate(&mut self, index: usize) -> Content {
        let slot = &TABLE[index];
        slot.owner.store(ANYONE, Relaxed);
        slot.handle.store(0, Relaxed);
        slot.job.store(0, Relaxed);
        self.free.push(index);
        LIVE.store(LIVE.load(Relaxed) - 1, Relaxed);
        // SAFETY: the ledger is locked, and no other thread owns the slot.
        unsafe { slot.object.get().replace(Content::Empty) }
    }
}

impl Handle {
    pub(crate) const NULL: Self = Self(0);
    /// The request of a call that was over at once. It needs no slot, and unlike a null one `ah_wait_any` reports it.
    /// No other handle is so small, since serial numbers start at 1.
    pub(crate) const OVER: Self = Self(SLOTS as u64 - 1);

    /// Enters an object, which belongs to `job` if it has one.
    #[inline(always)]
    pub(crate) fn new(object: impl Kind, job: Option<&Runtime>) -> Self {
        static WATCH_FORKS: Once = Once::new();
        // SAFETY: the handler only loads and stores atomics, which a forked child may do.
        WATCH_FORKS.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(disown_in_child)) });

        let (is_shared, mut ledger) = (job.is_none_or(Runtime::is_threaded), lock());
        let index = ledger.free.pop().unwrap_or_else(|| TOUCHED.fetch_add(1, Relaxed));
        ledger.serial += 1;
        let (slot, handle) = (&TABLE[index], ledger.serial * SLOTS as u64 + index as u64);
        // SAFETY: the ledger is locked, and a free slot has no owner and is empty.
        unsafe {
            match is_shared {
                true => slot.object.get().write(Content::Shared(Arc::new(object.wrap()))),
                false => slot.object.get().write(Content::Owned(object.wrap())),
            }
        }
        slot.handle.store(handle, Relaxed);
        slot.job.store(job.map_or(0, |job| std::ptr::from_ref(job).addr()), Relaxed);
        slot.owner.store(if is_shared { ANYONE } else { this_thread() }, Relaxed);
        LIVE.store(LIVE.load(Relaxed) + 1, Relaxed);
        Self(handle)
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.0 as usize % SLOTS
    }

    /// Runs `action` on the object. It must not remove this handle.
    #[inline(always)]
    pub(crate) fn with<K: Kind, R>(self, action: impl FnOnce(&K) -> Result<R>) -> Result<R> {
        let (slot, mut shared) = (&TABLE[self.index()], None);
        let object = if slot.owner.load(Relaxed) == this_thread() && slot.handle.load(Relaxed) == self.0 {
            // SAFETY: this thread owns the slot. It frees nothing during `action`, since operators cannot call in.
            unsafe { (*slot.object.get()).object() }
        } else {
            Some(&**shared.insert(self.share(K::NAME)?))
        };
        action(object.and_then(K::find).ok_or_else(|| self.refuse(K::NAME))?)
    }

    #[inline(never)]
    fn share(self, name: &str) -> Result<Arc<Object>> {
        // A forked child is refused before the lock, which one of its parent's threads may have held.
        self.check(name)?;
        let _ledger = lock();
        self.check(name)?;
        // SAFETY: the ledger is locked.
        match unsafe { &*TABLE[self.index()].object.get() } {
            Content::Shared(object) => Ok(object.clone()),
            _ => Err(self.refuse(name)),
        }
    }

    #[inline(always)]
    fn check(self, name: &str) -> Result<()> {
        let slot = &TABLE[self.index()];
        let owner = slot.owner.load(Relaxed);
        let is_usable = slot.handle.load(Relaxed) == self.0 && (owner == ANYONE || owner == this_thread());
        if is_usable && self != Self::NULL { Ok(()) } else { Err(self.refuse(name)) }
    }

    #[cold]
    fn refuse(self, name: &str) -> Error {
        let slot = &TABLE[self.index()];
        Error::argument(match slot.owner.load(Relaxed) {
            _ if self == Self::NULL => format!("the {name} is null"),
            _ if slot.handle.load(Relaxed) != self.0 => format!("the {name} has been freed, or was never made"),
            PARENT => format!("the {name} belongs to the process that this one was forked from"),
            owner if owner == ANYONE || owner == this_thread() => format!("the {name} is a handle of another kind"),
            _ => format!("the {name} belongs to the thread that called ah_init; start with AH_THREADS_MULTIPLE"),
        })
    }

    /// Frees a handle that [`Handle::with`] has accepted, and makes it null.
    pub(crate) fn remove(&mut self) {
        let mut ledger = lock();
        // Another thread may have freed it meanwhile.
        let object = if self.check("handle").is_ok() { ledger.vacate(self.index()) } else { Content::Empty };
        drop(ledger);
        *self = Self::NULL;
        drop(object);
    }
}
