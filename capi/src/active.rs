//! Active messages.

use crate::arguments::{self, required, unknown};
use crate::boundary::{enter, enter_from_callback};
use crate::handles::Handle;
use crate::messages::{Side, element_of};
use crate::objects::{Member, call_back};
use allhands_engine::message::Active;
use allhands_engine::{Error, Result};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

type Function = unsafe extern "C" fn(c_int, *const u8, usize, *mut c_void) -> c_int;

thread_local! {
    /// The message whose handler this thread is running, or null.
    static RUNNING: Cell<*mut Active> = const { Cell::new(null_mut()) };
}

struct Context {
    address: *mut c_void,
    release: Option<unsafe extern "C" fn(*mut c_void)>,
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the user vouches for the function.
            unsafe { release(self.address) }
        }
    }
}

fn handler_number(number: c_int) -> Result<u32> {
    number.try_into().map_err(|_| unknown(number, "a handler's number; they count from 0"))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_set_handler(
    team: Handle,
    number: c_int,
    datatype: i64,
    function: Option<Function>,
    address: *mut c_void,
    release: Option<unsafe extern "C" fn(*mut c_void)>,
) -> c_int {
    let context = Context { address, release };
    enter(|| {
        let (function, element) = (required("function", function)?, element_of(datatype)?);
        let handler = move |message: &mut Active| {
            let (context, from, data) = (&context, message.rank as c_int, message.data);
            let count = message.bytes / element.bytes();
            RUNNING.set(message);
            // SAFETY: the message holds so many elements, and the user vouches for the function.
            let status = call_back(|| unsafe { function(from, data, count, context.address) });
            RUNNING.set(null_mut());
            if status == 0 { Ok(()) } else { Err(format!("it returned {status}")) }
        };
        // A clone, since releasing the context that this replaces may free any handle.
        let team = team.with(|Member { team, .. }| Ok(team.clone()))?;
        team.set_handler(handler_number(number)?, element, Box::new(handler))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_send_active(
    team: Handle,
    data: *const u8,
    count: usize,
    datatype: i64,
    rank: c_int,
    number: c_int,
) -> c_int {
    enter(|| {
        handler_number(number)?;
        let half = Side { data, count, rank }.half(element_of(datatype)?, number)?;
        // SAFETY: the header's contract.
        team.with(|Member { team, .. }| half.map_or(Ok(()), |half| unsafe { team.send_active(&half) }))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_reply(data: *const u8, count: usize, datatype: i64, number: c_int) -> c_int {
    enter_from_callback(|| {
        // SAFETY: it is set only while a handler has the message, and that handler's caller is not using it meanwhile.
        let message = unsafe { RUNNING.get().as_mut() };
        let message = message.ok_or_else(|| Error::argument("only a handler can reply; use ah_send_active"))?;
        let element = element_of(datatype)?;
        // SAFETY: the header's contract.
        unsafe {
            let bytes = arguments::array("data", data, arguments::bytes(count, element.bytes())?)?;
            message.reply(handler_number(number)?, element, bytes.as_ptr(), bytes.len())
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_flush_active(team: Handle) -> c_int {
    enter(|| team.with(|Member { team, .. }| team.flush_active()))
}

#[unsafe(no_mangle)]
extern "C" fn ah_poll(team: Handle) -> c_int {
    enter(|| team.with(|Member { team, .. }| team.poll()))
}
