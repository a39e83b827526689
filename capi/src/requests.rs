//! Non-blocking and persistent calls, once they have a handle.

use crate::arguments::{Out, required};
use crate::boundary::enter;
use crate::handles::Handle;
use crate::objects::Request;
use allhands_engine::engine::CallId;
use allhands_engine::team::Team;
use allhands_engine::{Error, Result};
use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard};

fn running(run: &Mutex<Option<CallId>>) -> Result<MutexGuard<'_, Option<CallId>>> {
    run.try_lock().map_err(|_| Error::argument("another thread is using the request"))
}

/// Waits for a request's call or tests it, and returns its outcome if it is over.
fn attend(handle: &mut Handle, waits: bool) -> Result<Option<Result<()>>> {
    let look = |team: &Team, call_id| if waits { Some(team.wait(call_id)) } else { team.test(call_id) };
    if *handle == Handle::NULL {
        return Ok(Some(Ok(())));
    }
    let (outcome, is_persistent) = handle.with(|request| match request {
        Request::Once(team, call_id) => Ok((look(team, *call_id), false)),
        Request::Transfer(window, pending) if waits => Ok((Some(window.wait(*pending)), false)),
        Request::Transfer(window, pending) => Ok((window.test(*pending), false)),
        Request::Persistent(call, run) => {
            let mut run = running(run)?;
            let outcome = run.map_or(Some(Ok(())), |call_id| look(call.team(), call_id));
            run.take_if(|_| outcome.is_some());
            Ok((outcome, true))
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

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_start(request: Handle) -> c_int {
    enter(|| {
        request.with(|request| {
            let Request::Persistent(call, run) = request else {
                return Err(Error::argument("only a request made with AH_PERSISTENT can be started"));
            };
            let mut run = running(run)?;
            if run.is_some() {
                return Err(Error::argument("the persistent call is running; wait for it before starting it again"));
            }
            // SAFETY: the header's contract.
            *run = unsafe { call.start() }?;
            Ok(())
        })
    })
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
