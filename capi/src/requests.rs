//! Non-blocking and persistent calls, once they have a handle.

use crate::arguments::{self, Out, required};
use crate::boundary::enter;
use crate::handles::Handle;
use crate::objects::{PersistentMessage, Place, Received, Request, Run};
use allhands_engine::any::{Running, wait_any};
use allhands_engine::engine::CallId;
use allhands_engine::message::MessageId;
use allhands_engine::team::Team;
use allhands_engine::window::{Pending, Window};
use allhands_engine::{Error, Result};
use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard};

fn lock<Id>(run: &Mutex<Run<Id>>) -> Result<MutexGuard<'_, Run<Id>>> {
    run.try_lock().map_err(|_| Error::argument("another thread is using the request"))
}

/// The outcome of a run, if `look` finds it over.
fn conclude<Id: Copy>(run: &Mutex<Run<Id>>, look: impl FnOnce(Id) -> Option<Result<()>>) -> Result<Option<Result<()>>> {
    let mut run = lock(run)?;
    let outcome = if let Run::Running(id) = *run { look(id) } else { Some(Ok(())) };
    if outcome.is_some() {
        *run = Run::Idle;
    }
    Ok(outcome)
}

#[inline(always)]
fn attend_to_message(team: &Team, id: MessageId, received: Place, waits: bool) -> Option<Result<()>> {
    let outcome = if waits { team.wait_message(id) } else { team.test_message(id)? };
    // SAFETY: the header has `received` exist until the call is found over.
    Some(unsafe { Received::fill(received.0, outcome) })
}

/// Waits for a request's call or tests it, and returns its outcome if it is over.
#[inline(always)]
fn attend(handle: &mut Handle, waits: bool) -> Result<Option<Result<()>>> {
    let look = |team: &Team, call_id| if waits { Some(team.wait(call_id)) } else { team.test(call_id) };
    if [Handle::NULL, Handle::OVER].contains(handle) {
        *handle = Handle::NULL;
        return Ok(Some(Ok(())));
    }
    let (outcome, is_persistent) = handle.with(|request| match request {
        Request::Once(team, call_id) => Ok((look(team, *call_id), false)),
        Request::Transfer(window, pending) if waits => Ok((Some(window.wait(*pending)), false)),
        Request::Transfer(window, pending) => Ok((window.test(*pending), false)),
        Request::Persistent(call, run) => Ok((conclude(run, |call_id| look(call.team(), call_id))?, true)),
        Request::Message(team, id, received) => Ok((attend_to_message(team, *id, *received, waits), false)),
        Request::PersistentMessage(it) => {
            Ok((conclude(&it.run, |id| attend_to_message(&it.team, id, it.received, waits))?, true))
        }
    })?;
    if outcome.is_some() && !is_persistent {
        handle.remove();
    }
    Ok(outcome)
}

/// The outer error is the handle's, and the inner one the call's.
fn wait(handle: &mut Handle) -> Result<Result<()>> {
    Ok(attend(handle, true)?.unwrap_or(Ok(())))
}

#[unsafe(no_mangle)]
extern "C" fn ah_wait(request: Out<Handle>) -> c_int {
    enter(|| wait(required("request", request)?)?)
}

#[unsafe(no_mangle)]
extern "C" fn ah_test(request: Out<Handle>, is_over: Out<c_int>) -> c_int {
    enter(|| {
        let is_over = required("is_over", is_over)?;
        // A loop that looks only at the flag must end on a bad handle too.
        *is_over = 1;
        let outcome = attend(required("request", request)?, false)?;
        *is_over = outcome.is_some().into();
        outcome.unwrap_or(Ok(()))
    })
}

/// A call that a request has started, apart from the request's handle.
enum Started {
    Call(Team, CallId),
    Message(Team, MessageId),
    Transfer(Window, Pending),
}

impl Started {
    fn of(handle: Handle) -> Result<Run<Self>> {
        match handle {
            Handle::NULL => Ok(Run::Idle),
            Handle::OVER => Ok(Run::Over),
            _ => handle.with(|request| {
                Ok(match request {
                    Request::Once(team, call_id) => Run::Running(Self::Call(team.clone(), *call_id)),
                    Request::Transfer(window, pending) => Run::Running(Self::Transfer(window.clone(), *pending)),
                    Request::Persistent(call, run) => lock(run)?.map(|id| Self::Call(call.team().clone(), id)),
                    Request::Message(team, id, _) => Run::Running(Self::Message(team.clone(), *id)),
                    Request::PersistentMessage(it) => lock(&it.run)?.map(|id| Self::Message(it.team.clone(), id)),
                })
            }),
        }
    }

    fn running(&self) -> Running<'_> {
        match self {
            Self::Call(team, call_id) => Running::Call(team, *call_id),
            Self::Message(team, id) => Running::Message(team, *id),
            Self::Transfer(window, pending) => Running::Transfer(window, *pending),
        }
    }
}

/// The index of a request that is over and has not been waited for, unless none is left.
fn first_over(requests: &[Handle]) -> Result<Option<usize>> {
    let mut started = Vec::new();
    for (index, &handle) in requests.iter().enumerate() {
        match Started::of(handle)? {
            Run::Idle => {}
            Run::Over => return Ok(Some(index)),
            Run::Running(call) => started.push((index, call)),
        }
    }
    let running: Vec<_> = started.iter().map(|(_, call)| call.running()).collect();
    Ok(wait_any(&running).map(|position| started[position].0))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_wait_any(requests: *mut Handle, count: usize, index: Out<usize>) -> c_int {
    enter(|| {
        let index = required("index", index)?;
        *index = count;
        // SAFETY: the header's contract.
        let Some(found) = first_over(unsafe { arguments::array("requests", requests, count) }?)? else { return Ok(()) };
        *index = found;
        // SAFETY: as above, and it is one of them.
        wait(unsafe { &mut *requests.add(found) })?
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_cancel(request: Handle, is_cancelled: Out<c_int>) -> c_int {
    enter(|| {
        let mut unread = 0;
        let is_cancelled = is_cancelled.unwrap_or(&mut unread);
        *is_cancelled = 0;
        if let Run::Running(Started::Message(team, id)) = Started::of(request)? {
            *is_cancelled = team.cancel(id).into();
        }
        Ok(())
    })
}

fn restart<Id>(run: &Mutex<Run<Id>>, start: impl FnOnce() -> Result<Option<Id>>) -> Result<()> {
    let mut run = lock(run)?;
    if let Run::Running(_) = *run {
        return Err(Error::argument("the persistent call is running; wait for it before starting it again"));
    }
    *run = start()?.map_or(Run::Over, Run::Running);
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_start(request: Handle) -> c_int {
    let refuse = || Err(Error::argument("only a request made with AH_PERSISTENT can be started"));
    let start = |request: &Request| match request {
        // SAFETY: the header's contract.
        Request::Persistent(call, run) => restart(run, || unsafe { call.start() }),
        Request::PersistentMessage(request) => {
            let PersistentMessage { team, message, run, received } = &**request;
            // SAFETY: the header's contract.
            restart(run, || unsafe { Received::fill(received.0, Ok(None)).and_then(|()| team.start_message(message)) })
        }
        _ => refuse(),
    };
    enter(|| if request == Handle::OVER { refuse() } else { request.with(start) })
}

#[unsafe(no_mangle)]
extern "C" fn ah_request_free(request: Out<Handle>) -> c_int {
    enter(|| {
        let request = required("request", request)?;
        let outcome = wait(request)?;
        request.remove();
        outcome
    })
}
