//! The handlers of active messages, and what they are given.

use super::{Element, Storage};
use crate::{Error, Result};
use rustc_hash::FxHashMap;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::ThreadId;

/// The largest number of a handler.
pub const MAX_HANDLER: u32 = 0xffff;
/// An active message's tag is its handler's number, with this added for a reply.
pub(crate) const REPLY: u32 = MAX_HANDLER + 1;
/// The tag of a message of no bytes that is granted in its turn, and so shows that all before it have run.
pub(crate) const SETTLE_TAG: u32 = u32::MAX - 2;

/// What runs when an active message arrives. It must not call the library, other than to reply.
pub type Handler = Box<dyn FnMut(&mut Active) -> Result<(), String>>;

/// An active message at its target.
pub struct Active {
    /// Its sender.
    pub rank: u32,
    /// Its payload, which is aligned to 16 bytes and lasts until the handler returns.
    pub data: *const u8,
    /// The length of that.
    pub bytes: usize,
    pub(crate) tag: u32,
    pub(crate) replies: Vec<(u32, Element, Storage)>,
}

impl Active {
    /// Sends an active message back. It is copied, and leaves once the handler has returned.
    ///
    /// # Safety
    /// `data` holds `bytes`.
    pub unsafe fn reply(&mut self, handler: u32, element: Element, data: *const u8, bytes: usize) -> Result<()> {
        check_handler(handler)?;
        if self.tag >= REPLY {
            return Err(Error::argument("a reply cannot be replied to; send a new active message after the handler"));
        }
        // SAFETY: the caller's promise.
        self.replies.push((handler + REPLY, element, unsafe { Storage::copy_of(data, bytes) }?));
        Ok(())
    }
}

pub(crate) fn check_handler(number: u32) -> Result<()> {
    match number {
        ..=MAX_HANDLER => Ok(()),
        _ => Err(Error::argument(format_args!("handlers are numbered from 0 to {MAX_HANDLER}, so none is {number}"))),
    }
}

/// A team's handlers. They need not be `Send`, so only their own thread runs or drops them.
pub(crate) struct Handlers {
    /// None where all threads count as one.
    thread: Option<ThreadId>,
    by_number: ManuallyDrop<FxHashMap<u32, (Element, Handler)>>,
}

impl Handlers {
    pub(crate) fn new(is_threaded: bool) -> Self {
        Self { thread: is_threaded.then(|| std::thread::current().id()), by_number: ManuallyDrop::default() }
    }

    pub(crate) fn are_this_threads(&self) -> bool {
        self.thread.is_none_or(|thread| thread == std::thread::current().id())
    }

    /// Sets one, and returns the one that it replaces.
    pub(crate) fn set(&mut self, number: u32, element: Element, handler: Handler) -> Option<Handler> {
        self.by_number.insert(number, (element, handler)).map(|(_, old)| old)
    }

    /// The type that the handler for this tag takes, if there is one.
    pub(crate) fn element(&self, tag: u32) -> Option<Element> {
        self.by_number.get(&(tag % REPLY)).map(|(element, _)| *element)
    }

    /// Runs a message's handler, which exists and is this thread's.
    pub(crate) fn run(&mut self, message: &mut Active) -> Result<(), String> {
        let (_, handler) = self.by_number.get_mut(&(message.tag % REPLY)).expect("the handler exists");
        catch_unwind(AssertUnwindSafe(|| handler(message))).unwrap_or_else(|_| Err("it panicked".to_owned()))
    }
}

impl Drop for Handlers {
    fn drop(&mut self) {
        if self.are_this_threads() {
            // SAFETY: they are not used again.
            unsafe { ManuallyDrop::drop(&mut self.by_number) };
        }
    }
}
