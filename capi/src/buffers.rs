//! Registered buffers.

use crate::arguments::{self, Out, required};
use crate::boundary::enter;
use crate::handles::{self, Handle};
use crate::objects::{Buffer, Member};
use allhands_engine::Result;
use allhands_engine::team::Runtime;
use allhands_engine::window::{Allocation, Registration};
use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::Arc;

fn make(
    team: Handle,
    bytes: usize,
    made: Out<Handle>,
    construct: impl FnOnce(&Arc<Runtime>) -> Result<Buffer>,
) -> c_int {
    enter(|| {
        let made = required("made", made)?;
        *made = Handle::NULL;
        arguments::bytes(bytes, 1)?;
        handles::check_room()?;
        team.with(|Member { team, .. }| {
            *made = Handle::new(construct(team.runtime())?, Some(team.runtime()));
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_buffer_allocate(team: Handle, bytes: usize, start: Out<*mut u8>, made: Out<Handle>) -> c_int {
    make(team, bytes, made, |runtime| {
        let (start, memory) = (required("start", start)?, Allocation::new(runtime, bytes)?);
        *start = memory.start();
        Ok(Buffer::Library { _memory: memory })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_buffer_register(team: Handle, start: *mut u8, bytes: usize, made: Out<Handle>) -> c_int {
    make(team, bytes, made, |runtime| {
        if bytes > 0 {
            required("start", NonNull::new(start))?;
        }
        // SAFETY: the header's contract.
        Ok(Buffer::Program { _registration: unsafe { Registration::new(runtime, start, bytes) }? })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_buffer_free(buffer: Out<Handle>) -> c_int {
    enter(|| {
        let buffer = required("buffer", buffer)?;
        buffer.with(|_: &Buffer| Ok(()))?;
        buffer.remove();
        Ok(())
    })
}
