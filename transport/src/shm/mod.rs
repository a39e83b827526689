//! Lanes in shared memory: each rank writes one per channel, and all its node mates read it.
//!
//! A lane is about 15 KiB: its slots (`ring`), which carry short messages themselves, and its owner's notes. Longer
//! pieces go through room that all of the rank's lanes share (`pool`), or are read from the caller's buffer (`lend`).
//! Opening a lane is local. A mate looks it up (`directory`) when it first needs to, so setting a channel up sends no
//! message and waits for nobody. Messages between two ranks have lanes of their own (`pair`).

mod abandon;
mod cache;
mod directory;
pub mod header;
mod lane;
mod lend;
pub mod mailbox;
pub mod pair;
mod pool;
mod read;
pub mod ring;
pub mod split;
pub mod words;
mod write;

pub use cache::{APART_BYTES, linger, prefetch};
pub use directory::segment_bytes;
pub use lane::{CLEARED_NOTE_WORDS, Lane, NOTE_WORDS};
pub use read::{Arrival, Holder};
pub use write::Room;

use crate::node::fork::Unshared;
use crate::node::{Extent, Mapping, Node};
use crate::{Error, Result};
use cache::prefetch_to_write;
use directory::Directory;
use lane::{NOTES_AT, SPLIT_AT, State};
use mailbox::Mailboxes;
use pool::Pool;
use ring::{Geometry, MAX_READERS, Words};
use std::collections::{BTreeMap, VecDeque};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{self, Relaxed};

/// How many closed lanes are looked at before a new one is made.
const RECYCLING_TRIES: usize = 2;

/// Mapped memory that some rank of the node owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct View(NonNull<u8>);

impl View {
    #[inline(always)]
    fn new(start: *mut u8) -> Self {
        Self(NonNull::new(start).expect("nothing is mapped at zero"))
    }

    #[inline(always)]
    fn at(self, offset: usize) -> *mut u8 {
        self.0.as_ptr().wrapping_add(offset)
    }

    #[inline(always)]
    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: views point into mappings that outlive them, and every offset used is aligned and within a lane or
        // the directory.
        unsafe { AtomicU64::from_ptr(self.at(offset).cast()) }
    }
}

impl Words for View {
    #[inline(always)]
    fn load(&self, offset: usize, order: Ordering) -> u64 {
        self.word(offset).load(order)
    }

    #[inline(always)]
    fn store(&self, offset: usize, value: u64, order: Ordering) {
        self.word(offset).store(value, order);
    }
}

/// This rank's lanes, and the way to its mates'.
pub struct Lanes {
    directory: Directory,
    /// How many lanes it may make.
    limit: usize,
    geometry: Geometry,
    pool: Pool,
    /// Every lane that has been made, by its number. Each is a leaked box.
    states: Vec<NonNull<State>>,
    free: Vec<Lane>,
    /// Closed lanes that a mate may still be reading, oldest first.
    closing: VecDeque<Lane>,
    /// The same for channels that have failed.
    abandoned: VecDeque<Lane>,
    /// The word that mates set when they have sent this rank mail.
    bell: View,
    mailboxes: Mailboxes,
    /// The buffers that this rank has allocated in shared memory, by their addresses.
    buffers: BTreeMap<usize, (Extent, Unshared, Mapping)>,
    /// For each rank of the node, the extents of its that were last read here, newest first.
    mapped: Vec<Vec<(Extent, Mapping)>>,
}

// SAFETY: the pointers lead to shared mappings, which belong to no thread, and to the states that this owns.
unsafe impl Send for Lanes {}

impl Lanes {
    /// Lays out a node whose segments have [`segment_bytes`] for `capacity` lanes.
    pub fn new(node: Node, capacity: usize, geometry: Geometry) -> Self {
        let mapped = std::iter::repeat_with(Vec::new).take(node.size()).collect();
        let (states, free, closing, abandoned, mailboxes, buffers) = Default::default();
        let (directory, pool) = (Directory::new(node, capacity), Pool::new(geometry));
        let bell = View::new(directory.bell(directory.node.index()).as_ptr().cast());
        Self {
            directory,
            limit: capacity,
            geometry,
            pool,
            states,
            free,
            closing,
            abandoned,
            bell,
            mailboxes,
            buffers,
            mapped,
        }
    }

    /// The node.
    #[inline]
    pub fn node(&self) -> &Node {
        &self.directory.node
    }

    /// Allows one more lane, for a channel that the library opens on its own behalf.
    pub fn widen(&mut self) {
        self.limit = (self.limit + 1).min(self.directory.capacity);
    }

    /// Takes back lanes that all mates have closed, and says whether another can be opened.
    pub fn has_room(&mut self) -> bool {
        let may_grow = self.states.len() < self.limit;
        if !self.abandoned.is_empty() {
            self.recycle_abandoned(if may_grow { RECYCLING_TRIES } else { usize::MAX });
        }
        for _ in 0..self.closing.len().min(if may_grow { RECYCLING_TRIES } else { usize::MAX }) {
            if !self.free.is_empty() {
                break;
            }
            let mut lane = self.closing.pop_front().expect("the loop counted it");
            if self.has_left(&mut lane) && lane.state().views.iter().all(|view| is_closed(view, lane.state().id)) {
                self.recycle(lane);
            } else {
                self.closing.push_back(lane);
            }
        }
        may_grow || !self.free.is_empty()
    }

    /// Opens this rank's lane of channel `id`, which is not zero. `mates` are the channel's ranks on this node as
    /// indices into [`Node::ranks`], in an order that they share, and this rank is the `own`-th of them.
    ///
    /// # Safety
    /// The lane is used only while `self` lives, on the thread that has `self`, and with no other `Lanes`.
    pub unsafe fn open(&mut self, id: u64, mates: &[u32], own: usize) -> Result<Lane> {
        if mates.len() > MAX_READERS {
            let limit = format!("a team may have {MAX_READERS} ranks on a node; set ALLHANDS_RANKS_PER_NODE lower");
            return Err(Error::Setting(limit));
        } else if !self.has_room() {
            let (limit, advice) =
                (self.directory.capacity - directory::OWN_LANES, "free some or raise ALLHANDS_MAX_TEAMS");
            let cause = format!("{limit} teams and persistent calls are open, which is the limit; {advice}");
            return Err(Error::Setting(cause));
        }
        let mut lane = self.free.pop().map_or_else(|| self.add(), Ok)?;
        // Mates have read all three, so each is a cache miss, and the stores would take them one after another.
        self.directory.prepare_chain(id);
        prefetch_to_write(lane.own.at(0));
        lane.prepare_slot(0, 0);
        let state = lane.state_mut();
        (state.id, state.is_open, state.last_in_ring) = (id, true, self.geometry.first_ticket);
        mates.clone_into(&mut state.mates);
        state.views.clear();
        state.views.resize(mates.len(), None);
        state.views[own] = Some(state.own);
        header::open(&state.own, id);
        let cleared = (0..CLEARED_NOTE_WORDS).map(|word| NOTES_AT + word * 8);
        [SPLIT_AT].into_iter().chain(cleared).for_each(|at| state.own.store(at, 0, Relaxed));
        state.writer.start(&state.own, own, mates.len());
        self.directory.list(state.number, state.own, id);
        Ok(lane)
    }

    /// Gives up a lane whose mates have all opened theirs, and have read all that did not fit a slot. It is reused once
    /// they have closed theirs.
    pub fn close(&mut self, mut lane: Lane) {
        self.has_left(&mut lane);
        self.closing.push_back(lane);
    }

    /// Gives up a lane that was never written, and that no mate has a reason to read.
    pub fn discard(&mut self, mut lane: Lane) {
        lane.state_mut().is_open = false;
        header::close(&lane.own);
        self.recycle(lane);
    }

    /// A mate's notes, if it has opened its lane of the same channel.
    pub fn notes_of(&self, lane: &Lane, mate: usize) -> Option<&[AtomicU64; NOTE_WORDS]> {
        let find = || self.directory.find(lane.node_index(mate), lane.state().id).ok()?;
        // SAFETY: as in `Lane::notes`, and lanes stay mapped for as long as `self` lives.
        Some(unsafe { &*lane.state().views[mate].or_else(find)?.at(NOTES_AT).cast() })
    }

    /// Shows the node that this rank's program has ended, and so will open no more lanes.
    pub fn mark_finalized(&self) {
        self.directory.mark_finalized();
    }

    /// Whether the rank at this index of the node has [said so](Lanes::mark_finalized).
    pub fn has_finalized(&self, rank: usize) -> bool {
        self.directory.has_finalized(rank)
    }

    #[cold]
    fn add(&mut self) -> Result<Lane> {
        let own = self.directory.add(self.states.len())?;
        let state = NonNull::from(Box::leak(Box::new(State::new(self.states.len(), own, self.geometry))));
        self.states.push(state);
        Ok(Lane { state, own })
    }

    /// Tells the mates that this rank reads their lanes no more. First it finds them all, to learn the same of them.
    fn has_left(&mut self, lane: &mut Lane) -> bool {
        let state = lane.state_mut();
        self.pool.give_back(state);
        if state.is_open && (0..state.mates.len()).all(|mate| matches!(state.view(mate, &self.directory), Ok(Some(_))))
        {
            state.is_open = false;
            header::close(&state.own);
        }
        !state.is_open
    }

    fn recycle(&mut self, lane: Lane) {
        self.directory.unlist(lane.state().number, lane.state().id);
        self.free.push(lane);
    }
}

fn is_closed(lane: &Option<View>, id: u64) -> bool {
    lane.is_some_and(|lane| header::is_closed(&lane, id))
}

impl Drop for Lanes {
    fn drop(&mut self) {
        // SAFETY: `add` leaked each, and no lane is used after this.
        self.states.iter().for_each(|state| drop(unsafe { Box::from_raw(state.as_ptr()) }));
    }
}
