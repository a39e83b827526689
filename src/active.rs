//! Active messages.

use crate::data::checked;
use crate::element::element_of;
use crate::{Data, Error, Peer, Result, Team};
use allhands_engine::call::Memory;
use allhands_engine::message::{self, ANY, Half};

/// The largest alignment that a payload has.
const ALIGNMENT: usize = 16;

/// The rank that an active message came from, as its handler sees it.
pub struct Sender<'a>(&'a mut message::Active);

impl Sender<'_> {
    /// Its number in the team, or in the other group of an inter-team.
    pub fn rank(&self) -> usize {
        self.0.rank as usize
    }

    /// Sends it an active message, which leaves once the handler has returned. A reply cannot be replied to.
    pub fn reply<T: Data>(&mut self, handler: u32, payload: &[T]) -> Result<()> {
        // SAFETY: the slice holds so many bytes.
        unsafe { self.0.reply(handler, element_of::<T>()?, payload.as_ptr().cast(), size_of_val(payload)) }
    }
}

/// Active messages: a function runs at the target with the payload, and the target need not receive anything.
///
/// ```
/// use std::{cell::Cell, rc::Rc};
///
/// const ADD: u32 = 0;
/// let totals = allhands::simulate(3, |world| {
///     let total = Rc::new(Cell::new(0));
///     let mine = total.clone();
///     world.set_handler(ADD, move |terms: &[u64], _sender| Ok(mine.set(mine.get() + terms[0])))?;
///     world.send_active(&[10u64], 0, ADD)?;
///     world.flush_active()?;
///     world.barrier()?;
///     Ok(total.get())
/// });
/// assert_eq!(totals, [30, 0, 0]);
/// ```
impl Team {
    /// Sets what runs for this team's active messages with this number, from 0 to 65,535. No other rank takes part, and
    /// a message that comes before its handler waits for it.
    ///
    /// Handlers run on this thread, whenever it waits for or tests any call, and in [`Team::poll`]. One sender's
    /// messages run in order. A handler must not call the library, other than to reply. If it fails or panics, the next
    /// [`Team::flush_active`] says so, both here and on the sender.
    pub fn set_handler<T: Data>(
        &self,
        number: u32,
        mut handler: impl FnMut(&[T], &mut Sender) -> Result<()> + 'static,
    ) -> Result<()> {
        if align_of::<T>() > ALIGNMENT {
            return Err(Error::argument(format_args!("a handler's type may be aligned to {ALIGNMENT} bytes at most")));
        }
        let run = move |message: &mut message::Active| {
            let count = message.bytes / size_of::<T>();
            // SAFETY: the payload is aligned and lasts for the call, and any bits are a `T::Bits`.
            let bits = if count > 0 { unsafe { std::slice::from_raw_parts(message.data.cast(), count) } } else { &[] };
            checked::<T>(bits)
                .and_then(|payload| handler(payload, &mut Sender(message)))
                .map_err(|error| error.to_string())
        };
        self.inner.set_handler(number, element_of::<T>()?, Box::new(run))
    }

    /// Has a rank run its handler of this number on `payload`. It returns as [`Team::send`] does.
    pub fn send_active<T: Data>(&self, payload: &[T], to: usize, handler: u32) -> Result<()> {
        let memory = Memory { start: payload.as_ptr().cast_mut().cast(), bytes: size_of_val(payload) };
        let rank = Peer::Rank(to).number()?.unwrap_or(ANY);
        // SAFETY: the payload is borrowed until it returns.
        unsafe {
            self.inner.send_active(&Half { memory, pattern: None, element: element_of::<T>()?, rank, tag: handler })
        }
    }

    /// Waits until all the active messages that this rank has sent on the team have run, and their replies too. If every
    /// rank then enters a barrier, none is left anywhere.
    pub fn flush_active(&self) -> Result<()> {
        self.inner.flush_active()
    }

    /// Advances every call of this rank once, and runs the active messages that have arrived.
    pub fn poll(&self) -> Result<()> {
        self.inner.poll()
    }
}
