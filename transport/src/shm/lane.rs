//! One rank's lane of a channel, and what it can do without the rest of the rank's lanes.

use super::View;
use super::cache::{LINE_BYTES, prefetch_to_read, prefetch_to_write};
use super::directory::Directory;
use super::header;
use super::ring::{self, Geometry, Label, Writer};
use crate::Result;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

/// The line in which the owner asks a mate to write half of a message.
pub(super) const SPLIT_AT: usize = 64;
pub(super) const NOTES_AT: usize = 128;
/// The words of a lane that its owner may fill as it likes, for its mates to read.
pub const NOTE_WORDS: usize = (ring::SLOTS_AT - NOTES_AT) / 8;
/// Those of them that start out as zero. The others hold what an earlier channel left.
pub const CLEARED_NOTE_WORDS: usize = 8;

/// The private side of a lane. It serves one channel after another.
#[derive(Debug)]
pub(super) struct State {
    pub(super) number: usize,
    pub(super) own: View,
    pub(super) id: u64,
    pub(super) is_open: bool,
    /// How far into the rank's rings the one is that it has borrowed.
    pub(super) ring: Option<usize>,
    /// The ticket of the last piece that it put there.
    pub(super) last_in_ring: u64,
    /// What that was when the lane got its ring.
    pub(super) last_before_ring: u64,
    /// Each mate's index in the node, and its lane once that has been found.
    pub(super) mates: Vec<u32>,
    pub(super) views: Vec<Option<View>>,
    pub(super) writer: Writer,
}

impl State {
    pub(super) fn new(number: usize, own: View, geometry: Geometry) -> Self {
        let (mates, views, writer) = (Vec::new(), Vec::new(), Writer::new(geometry));
        Self {
            number,
            own,
            id: 0,
            is_open: false,
            ring: None,
            last_in_ring: 0,
            last_before_ring: 0,
            mates,
            views,
            writer,
        }
    }

    /// A mate's lane, if it has opened it.
    pub(super) fn view(&mut self, mate: usize, directory: &Directory) -> Result<Option<View>> {
        if self.views[mate].is_none() {
            self.views[mate] = directory.find(self.mates[mate] as usize, self.id)?;
        }
        Ok(self.views[mate])
    }

    /// Looks for the lanes of the mates that have pieces to read, where their acknowledgements are.
    #[cold]
    pub(super) fn find_readers(&mut self, directory: &Directory) -> Result<()> {
        for mate in self.writer.laggards() {
            if self.views[mate].is_none() {
                self.views[mate] = directory.find(self.mates[mate] as usize, self.id)?;
            }
        }
        Ok(())
    }

    /// Whether every piece up to `ticket` has been read.
    pub(super) fn has_been_read(&mut self, ticket: u64, directory: &Directory) -> Result<bool> {
        if self.views.contains(&None) {
            self.find_readers(directory)?;
        }
        Ok(self.writer.has_been_read(&self.views, ticket))
    }
}

/// One rank's lane of a channel. A mate is named by its place in the channel's list.
#[derive(Debug)]
pub struct Lane {
    /// [`Lanes`](super::Lanes) owns it, and touches it only inside its own methods.
    pub(super) state: NonNull<State>,
    pub(super) own: View,
}

// SAFETY: a lane moves between threads only together with its `Lanes`.
unsafe impl Send for Lane {}

impl Lane {
    #[inline(always)]
    pub(super) fn state(&self) -> &State {
        // SAFETY: the promise made to `Lanes::open`, whose methods take the lane along or leave no borrow behind.
        unsafe { self.state.as_ref() }
    }

    #[inline(always)]
    pub(super) fn state_mut(&mut self) -> &mut State {
        // SAFETY: as for `state`, and no other handle names it.
        unsafe { self.state.as_mut() }
    }

    /// A mate's index in [`Node::ranks`](crate::node::Node::ranks).
    #[inline(always)]
    pub fn node_index(&self, mate: usize) -> usize {
        self.state().mates[mate] as usize
    }

    /// The mates that had pieces left to read when last asked.
    pub fn laggards(&self) -> Vec<usize> {
        self.state().writer.laggards().collect()
    }

    /// Asks for the slot of a piece of `mate`'s, without waiting for it.
    #[inline(always)]
    pub fn prefetch(&self, mate: usize, label: &Label) {
        if let Some(view) = self.state().views[mate] {
            prefetch_to_read(view.at(self.state().writer.geometry().slot_offset(label.slot)));
        }
    }

    /// Starts to take ownership of a slot that this rank is about to write. Its readers are polling it by now, so
    /// that takes as long as passing the line, and can overlap whatever the rank does first.
    #[inline(always)]
    pub fn prepare_slot(&self, slot: u64, bytes: usize) {
        let start = self.own.at(self.state().writer.geometry().slot_offset(slot));
        prefetch_to_write(start);
        if fills_second_line(bytes) {
            prefetch_to_write(start.wrapping_add(LINE_BYTES));
        }
    }

    /// Lets `mate` reuse its pieces up to `ticket`.
    #[inline(always)]
    pub fn acknowledge(&self, mate: usize, ticket: u64) {
        debug_assert!(mate < self.state().mates.len());
        ring::acknowledge(&self.own, mate, ticket);
    }

    /// Takes back whatever this rank has lent, and shows its mates that it has given up.
    pub fn mark_failed(&self) {
        header::mark_failed(&self.own);
    }

    /// Whether `mate` has given up. A lent piece is good only if this is false after it was read.
    pub fn has_failed(&self, mate: usize) -> bool {
        self.state().views[mate].is_some_and(|view| header::has_failed(&view))
    }

    /// This rank's notes.
    #[inline(always)]
    pub fn notes(&self) -> &[AtomicU64; NOTE_WORDS] {
        // SAFETY: the notes lie within the lane, are aligned, and are only ever accessed as atomics.
        unsafe { &*self.own.at(NOTES_AT).cast() }
    }
}

/// Whether a message lies in both cache lines of its slot.
#[inline(always)]
pub(super) fn fills_second_line(bytes: usize) -> bool {
    (LINE_BYTES - ring::HEADER_BYTES + 1..=ring::MAX_INLINE).contains(&bytes)
}
