//! Non-blocking puts and gets.

use crate::any::sealed::Progress;
use crate::held::Held;
use crate::request::wait_for_transfer;
use crate::{AnyBitPattern, Error, Input, Output, Result, Scope, Window};
use allhands_engine::any::Running;
use allhands_engine::window::{self, Pending};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

/// A non-blocking put or get, which holds its buffer `B` until it is over.
///
/// A get is over when its data has arrived, and a put when its buffer is free again. It advances as a
/// [`Request`](crate::Request) does. If its arguments are wrong, it is over at once and holds the error. Dropping it
/// waits for it, and prints its error if nobody has seen it.
///
/// ```
/// # let world = allhands::init()?;
/// let window = world.window::<i32>(3)?;
/// let put = window.start_put(world.rank(), 0, vec![7, 8, 9]);
/// let get = window.start_get(world.rank(), 1, vec![0; 2]);
/// // Compute meanwhile.
/// put.wait()?;
/// assert_eq!(get.wait()?, [8, 9]);
/// # Ok::<(), allhands::Error>(())
/// ```
#[must_use = "dropping a transfer waits for it"]
pub struct Transfer<B> {
    running: Option<(window::Window, Pending)>,
    failure: Option<Error>,
    is_seen: bool,
    buffer: Held<B>,
    thread: PhantomData<*const ()>,
}

impl<B> Transfer<B> {
    fn new<T>(window: &Window<T>, mut buffer: Held<B>, begin: impl FnOnce(&mut B) -> Result<Option<Pending>>) -> Self {
        // SAFETY: nothing uses it yet.
        let (running, failure) = match begin(unsafe { buffer.get() }) {
            Ok(pending) => (pending.map(|pending| (window.inner.clone(), pending)), None),
            Err(error) => (None, Some(error)),
        };
        Self { running, failure, is_seen: false, buffer, thread: PhantomData }
    }

    /// # Safety
    /// What the buffer borrows stays borrowed until the transfer is over, even if it is forgotten.
    unsafe fn put<T: AnyBitPattern>(window: &Window<T>, rank: usize, offset: usize, data: B, signal: bool) -> Self
    where
        B: Input<T>,
    {
        Self::new(window, Held::new(data, B::IS_INLINE), |data| match B::IN_PLACE {
            true => Err(Error::argument("put: only a collective can work in place")),
            // SAFETY: the transfer keeps the buffer, whose elements do not move with it.
            false => unsafe { window.begin_put(rank, offset, data.elements(), signal) },
        })
    }

    /// # Safety
    /// As for [`Transfer::put`].
    unsafe fn get<T: AnyBitPattern>(window: &Window<T>, rank: usize, offset: usize, into: B) -> Self
    where
        B: Output<T>,
    {
        // SAFETY: the transfer keeps the buffer, whose elements do not move with it.
        Self::new(window, Held::new(into, B::IS_INLINE), |into| unsafe {
            window.begin_get(rank, offset, into.elements_mut())
        })
    }

    /// Advances every call of this rank once, and says whether this transfer is over.
    pub fn test(&mut self) -> Result<bool> {
        if let Some(outcome) = self.running.as_ref().and_then(|(window, pending)| window.test(*pending)) {
            (self.running, self.failure) = (None, outcome.err());
        }
        self.is_seen = self.failure.is_some();
        self.failure.clone().map_or(Ok(self.running.is_none()), Err)
    }

    /// Waits until the transfer is over, and returns its buffer.
    pub fn wait(self) -> Result<B> {
        let (outcome, buffer) = self.finish();
        outcome.map(|()| buffer)
    }

    /// As [`Transfer::wait`], but returns the buffer even if the transfer failed.
    pub fn finish(mut self) -> (Result<()>, B) {
        let outcome = self.end();
        // SAFETY: the network has let go of the buffer. The destructor is skipped, so it is taken once,
        // and the other fields hold nothing.
        (outcome, unsafe { ManuallyDrop::new(self).buffer.take() })
    }

    fn end(&mut self) -> Result<()> {
        match self.running.take() {
            Some((window, pending)) => wait_for_transfer(&window, pending),
            None => self.failure.take().map_or(Ok(()), Err),
        }
    }
}

impl<B> crate::any::sealed::Waitable for Transfer<B> {
    fn progress(&self) -> Progress<'_> {
        let running = self.running.as_ref().map(|(window, pending)| Running::Transfer(window, *pending));
        running.map_or(Progress::Over, Progress::Running)
    }
}

impl<B> Drop for Transfer<B> {
    fn drop(&mut self) {
        if let (Err(error), false) = (self.end(), self.is_seen) {
            eprintln!("allhands: a transfer that nobody waited for failed: {error}");
        }
        // SAFETY: the network has let go of the buffer, and nothing has taken it.
        drop(unsafe { self.buffer.take() });
    }
}

/// These own their buffers, and wait for no other rank. To borrow buffers instead, see [`scope`](crate::scope).
impl<T: AnyBitPattern> Window<T> {
    /// Starts a [put](Window::put).
    pub fn start_put<I: Input<T> + 'static>(&self, rank: usize, offset: usize, data: I) -> Transfer<I> {
        // SAFETY: the buffer borrows nothing that ends, and forgetting the transfer leaks it.
        unsafe { Transfer::put(self, rank, offset, data, false) }
    }

    /// Starts a [put with a signal](Window::put_signal).
    pub fn start_put_signal<I: Input<T> + 'static>(&self, rank: usize, offset: usize, data: I) -> Transfer<I> {
        // SAFETY: as for `start_put`.
        unsafe { Transfer::put(self, rank, offset, data, true) }
    }

    /// Starts a [get](Window::get).
    pub fn start_get<O: Output<T> + 'static>(&self, rank: usize, offset: usize, into: O) -> Transfer<O> {
        // SAFETY: as for `start_put`.
        unsafe { Transfer::get(self, rank, offset, into) }
    }
}

impl<'env> Scope<'env> {
    /// As [`Window::start_put`], with data that outlives the scope.
    pub fn put<T: AnyBitPattern, I>(&self, window: &Window<T>, rank: usize, offset: usize, data: I) -> Transfer<I>
    where
        I: Input<T> + 'env,
    {
        // SAFETY: the borrow outlasts the scope, which waits for the transfer even if it is forgotten.
        self.adopt(unsafe { Transfer::put(window, rank, offset, data, false) })
    }

    /// As [`Window::start_put_signal`], with data that outlives the scope.
    pub fn put_signal<T: AnyBitPattern, I>(
        &self,
        window: &Window<T>,
        rank: usize,
        offset: usize,
        data: I,
    ) -> Transfer<I>
    where
        I: Input<T> + 'env,
    {
        // SAFETY: as for `put`.
        self.adopt(unsafe { Transfer::put(window, rank, offset, data, true) })
    }

    /// As [`Window::start_get`], with room that outlives the scope.
    pub fn get<T: AnyBitPattern, O>(&self, window: &Window<T>, rank: usize, offset: usize, into: O) -> Transfer<O>
    where
        O: Output<T> + 'env,
    {
        // SAFETY: as for `put`.
        self.adopt(unsafe { Transfer::get(window, rank, offset, into) })
    }

    fn adopt<B>(&self, transfer: Transfer<B>) -> Transfer<B> {
        let mut transfers = self.transfers.borrow_mut();
        // Forgetting those that are over keeps a long scope's list as short as what is running.
        if transfers.len() == transfers.capacity() {
            transfers.retain(|(window, pending)| window.holds(*pending));
        }
        transfers.extend(transfer.running.clone());
        transfer
    }
}
