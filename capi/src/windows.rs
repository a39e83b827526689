//! Windows.

use crate::arguments::{self, Out, required, sized, unknown};
use crate::boundary::enter;
use crate::call::{NO_STRIDES, Options};
use crate::handles::{self, Handle};
use crate::objects::{Member, Request};
use crate::strides;
use allhands_engine::Result;
use allhands_engine::window::{Atomic, Gaps, Pending, Window};
use std::ffi::c_int;
use std::ptr::NonNull;

/// Runs the body of a function that names a window and one of its ranks.
#[inline(always)]
fn towards(window: Handle, rank: c_int, body: impl FnOnce(&Window, usize) -> Result<()>) -> c_int {
    enter(|| {
        let rank = usize::try_from(rank).map_err(|_| unknown(rank, "a rank; ranks count from 0"))?;
        window.with(|window| body(window, rank))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_window_create(team: Handle, bytes: usize, made: Out<Handle>) -> c_int {
    enter(|| {
        let made = required("made", made)?;
        *made = Handle::NULL;
        handles::check_room()?;
        team.with(|Member { team, .. }| {
            *made = Handle::new(Window::allocate(team, arguments::bytes(bytes, 1)?, 1)?, Some(team.runtime()));
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_window_part(window: Handle, rank: c_int, start: Out<*mut u8>, bytes: Out<usize>) -> c_int {
    towards(window, rank, |window, rank| {
        let length = window.bytes(rank)?;
        if let Some(start) = start {
            *start = window.address(rank)?.unwrap_or_default();
        }
        if let Some(bytes) = bytes {
            *bytes = length;
        }
        Ok(())
    })
}

fn end(window: Out<Handle>, close: impl FnOnce(&Window) -> Result<()>) -> c_int {
    enter(|| {
        let window = required("window", window)?;
        let outcome = window.with(|window: &Window| Ok(close(window)))?;
        window.remove();
        outcome
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_window_free(window: Out<Handle>) -> c_int {
    end(window, Window::free)
}

#[unsafe(no_mangle)]
extern "C" fn ah_window_release(window: Out<Handle>) -> c_int {
    end(window, |_| Ok(()))
}

/// Starts a put or a get, and waits for it or gives it a handle.
///
/// # Safety
/// The header's contract.
#[inline(always)]
unsafe fn transfer(
    window: &Window,
    data: *const u8,
    bytes: usize,
    options: *const Options,
    is_put: bool,
    begin: impl FnOnce(*mut u8, Option<&Gaps>) -> Result<Option<Pending>>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (request, handles) = unsafe {
        sized(options)?.map_or(Ok((None, NO_STRIDES)), |it| it.for_transfer().map(|request| (request, it.strides)))
    }?;
    let gaps =
        (handles != NO_STRIDES).then(|| strides::find(handles)).transpose()?.map(|[input, output]| match is_put {
            true => Gaps { local: input, remote: output },
            false => Gaps { local: output, remote: input },
        });
    let begin = |data| begin(data, gaps.as_ref());
    let data = required("data", NonNull::new(data.cast_mut()).or((bytes == 0).then(NonNull::dangling)))?.as_ptr();
    let Some(request) = request else { return begin(data)?.map_or(Ok(()), |pending| window.wait(pending)) };
    handles::check_room()?;
    let handle = |pending| Handle::new(Request::Transfer(window.clone(), pending), Some(window.team().runtime()));
    *request = begin(data)?.map_or(Handle::OVER, handle);
    Ok(())
}

macro_rules! transfers {
    ($($name:ident = $method:ident($($signal:literal)?), $is_put:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            window: Handle,
            rank: c_int,
            offset: usize,
            data: *const u8,
            bytes: usize,
            options: *const Options,
        ) -> c_int {
            // SAFETY: the header's contract.
            towards(window, rank, |window, rank| unsafe {
                transfer(window, data, bytes, options, $is_put, |data, gaps| {
                    window.$method(rank, offset, data, bytes, gaps $(, $signal)?)
                })
            })
        }
    )*};
}

transfers! {
    ah_put = put(false), true;
    ah_put_signal = put(true), true;
    ah_get = get(), false;
}

#[unsafe(no_mangle)]
extern "C" fn ah_wait_signal(window: Handle, from: c_int) -> c_int {
    towards(window, from, |window, from| window.wait_signal(Some(from)).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn ah_test_signal(window: Handle, from: c_int, has_come: Out<c_int>) -> c_int {
    towards(window, from, |window, from| {
        let has_come = required("has_come", has_come)?;
        *has_come = window.test_signal(Some(from))?.is_some().into();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_wait_any_signal(window: Handle, from: Out<c_int>) -> c_int {
    enter(|| {
        let from = required("from", from)?;
        *from = window.with(|window: &Window| window.wait_signal(None))? as c_int;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_test_any_signal(window: Handle, from: Out<c_int>, has_come: Out<c_int>) -> c_int {
    enter(|| {
        let (from, has_come) = (required("from", from)?, required("has_come", has_come)?);
        let signaller = window.with(|window: &Window| window.test_signal(None))?;
        (*from, *has_come) = (signaller.map_or(-1, |rank| rank as c_int), signaller.is_some().into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_flush(window: Handle, rank: c_int) -> c_int {
    towards(window, rank, |window, rank| window.flush(Some(rank)))
}

#[unsafe(no_mangle)]
extern "C" fn ah_flush_all(window: Handle) -> c_int {
    enter(|| window.with(|window: &Window| window.flush(None)))
}

fn atomic(window: Handle, rank: c_int, offset: usize, atomic: Atomic, old: Out<u64>) -> c_int {
    towards(window, rank, |window, rank| {
        let mut word = 0;
        // SAFETY: `word` is not touched until the transfer has let go of it.
        unsafe { window.atomic(rank, offset, atomic, &raw mut word) }?
            .map_or(Ok(()), |pending| window.wait(pending))?;
        if let Some(old) = old {
            *old = word;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_fetch_add(window: Handle, rank: c_int, offset: usize, value: u64, old: Out<u64>) -> c_int {
    atomic(window, rank, offset, Atomic::Add(value), old)
}

#[unsafe(no_mangle)]
extern "C" fn ah_swap(window: Handle, rank: c_int, offset: usize, value: u64, old: Out<u64>) -> c_int {
    atomic(window, rank, offset, Atomic::Swap(value), old)
}

#[unsafe(no_mangle)]
extern "C" fn ah_compare_swap(
    window: Handle,
    rank: c_int,
    offset: usize,
    expected: u64,
    new: u64,
    old: Out<u64>,
) -> c_int {
    atomic(window, rank, offset, Atomic::CompareSwap { expected, new }, old)
}
