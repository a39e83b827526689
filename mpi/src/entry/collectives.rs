//! The three forms of a collective.
//!
//! A blocking or non-blocking call first tries the short path of its collective, and takes the long one if that gives
//! up. An error handler may throw a C++ exception, so these entries let one pass.

use super::SUCCESS;
use crate::arguments::{Arguments, Form};
use crate::communicator::Communicator;
use crate::host::{self, Handle};
use crate::layer::Layer;
use crate::report::{self, Reason, Refusal, Result, say};
use crate::staging::{Room, Staging};
use crate::translate::{Copies, Translation};
use allhands_coll::shape::Collective;
use allhands_engine::call::Call;
use allhands_engine::{Error, ErrorKind};
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// Tells the shim to make the call on the host.
const PASS: c_int = -1;

/// `$short` for each `enum collective` of the shim's. Alltoallw and the neighbourhood collectives have only `$long`.
macro_rules! paths {
    ($short:ident, $long:expr) => {
        paths!($short, $long; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($short:ident, $long:expr; $($number:literal)+) => {
        [$($short::<$number>,)+ $long, $long]
    };
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn core_run(arguments: &Arguments) -> c_int {
    static PATHS: [unsafe extern "C-unwind" fn(&Arguments) -> c_int; 18] = paths!(run_short, run_long);
    // SAFETY: the shim gives an `enum collective`, and the rest is the program's promise.
    unsafe { PATHS.get_unchecked(arguments.number())(arguments) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn core_begin(arguments: &Arguments, token: &mut Handle) -> c_int {
    static PATHS: [unsafe extern "C-unwind" fn(&Arguments, &mut Handle) -> c_int; 18] = paths!(begin_short, begin_long);
    // SAFETY: as in `core_run`.
    unsafe { PATHS.get_unchecked(arguments.number())(arguments, token) }
}

/// The call, if its communicator has a team already.
#[inline(always)]
unsafe fn on_team(arguments: &Arguments, number: usize, form: Form) -> Option<(Translation<'_>, &Arc<Communicator>)> {
    let layer = Layer::get()?;
    // SAFETY: the program's promise.
    let communicator = unsafe { layer.served(arguments.communicator) }?;
    Some((Translation { layer, communicator, arguments, collective: Collective::ALL[number], form }, communicator))
}

unsafe extern "C-unwind" fn run_short<const NUMBER: usize>(arguments: &Arguments) -> c_int {
    let mut irregular = MaybeUninit::uninit();
    // SAFETY: the program's promise.
    unsafe {
        if let Some((translation, communicator)) = on_team(arguments, NUMBER, Form::Blocking)
            && let Some(call) = translation.short(&mut irregular)
        {
            let layer = translation.layer;
            if let Err(error) = layer.progress.enter(|_| communicator.team.run(&call)) {
                return run(arguments, Some(error));
            }
            report::count_handled(layer.is_threaded);
            return SUCCESS;
        }
        run(arguments, None)
    }
}

unsafe extern "C-unwind" fn begin_short<const NUMBER: usize>(arguments: &Arguments, token: &mut Handle) -> c_int {
    let mut irregular = MaybeUninit::uninit();
    // SAFETY: the program's promise.
    unsafe {
        if let Some((translation, communicator)) = on_team(arguments, NUMBER, Form::NonBlocking)
            && let Some(call) = translation.short(&mut irregular)
            && let layer = translation.layer
            && let Ok(request) = layer.requests.take(communicator)
        {
            let request = &mut *request;
            return match layer.progress.enter(|_| communicator.team.start(&call)) {
                Ok(ticket) => {
                    *token = request.token;
                    request.started(layer, ticket);
                    report::count_handled(layer.is_threaded);
                    SUCCESS
                }
                Err(error) => {
                    layer.requests.give_back(request);
                    begin(arguments, token, Some(error))
                }
            };
        }
        begin(arguments, token, None)
    }
}

unsafe extern "C-unwind" fn run_long(arguments: &Arguments) -> c_int {
    // SAFETY: the program's promise.
    unsafe { run(arguments, None) }
}

unsafe extern "C-unwind" fn begin_long(arguments: &Arguments, token: &mut Handle) -> c_int {
    // SAFETY: the program's promise.
    unsafe { begin(arguments, token, None) }
}

/// Where the long path starts, given what the engine said to the short one. Only a call that it refused for its
/// arguments has not started, and may be tried again.
#[inline(always)]
fn first_copies(failure: Option<Error>) -> Result<Copies> {
    match failure {
        None => Ok(Copies::None),
        Some(error) if error.kind() == ErrorKind::Argument => Ok(Copies::Input),
        Some(error) => Err(error.into()),
    }
}

#[inline(never)]
unsafe fn run(arguments: &Arguments, failure: Option<Error>) -> c_int {
    let mut room = Room::new();
    // SAFETY: the program's promise, and the stages outlive the call.
    unsafe {
        dispatch(arguments, Form::Blocking, |translation, communicator| {
            let (layer, mut staging) = (translation.layer, Staging::within(&mut room));
            let run = |call: &Call| layer.progress.enter(|_| communicator.team.run(call));
            translation.launch(&mut staging, first_copies(failure)?, run)?;
            report::count_handled(layer.is_threaded);
            staging.drain()
        })
    }
}

#[inline(never)]
unsafe fn begin(arguments: &Arguments, token: &mut Handle, failure: Option<Error>) -> c_int {
    // SAFETY: the program's promise, and the request keeps the stages until the call is over.
    unsafe {
        dispatch(arguments, Form::NonBlocking, |translation, communicator| {
            let (layer, copies, mut staging) = (translation.layer, first_copies(failure)?, Staging::lasting());
            let request = &mut *layer.requests.take(communicator)?;
            let start = |call: &Call| layer.progress.enter(|_| communicator.team.start(call));
            let launched = translation.launch(&mut staging, copies, start);
            let ticket = launched.inspect_err(|_| layer.requests.give_back(request))?;
            (*token, request.staging) = (request.token, staging.boxed());
            request.started(layer, ticket);
            report::count_handled(layer.is_threaded);
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn core_persist(arguments: &Arguments, token: &mut Handle) -> c_int {
    // SAFETY: the program's promise, and the request keeps the stages for as long as the channel.
    unsafe {
        dispatch(arguments, Form::Persistent, |translation, communicator| {
            // A rank that has made a mistake may try again, so it must not have joined the agreement.
            translation.check()?;
            let (layer, mut staging) = (translation.layer, Staging::lasting());
            let seat = layer.agree_within(communicator)?.ok_or(Refusal::Pass(Reason::TooMany))?;
            let persist = |call: &Call| layer.progress.enter(|_| communicator.team.persist(call, true));
            let persistent = seat.occupy(translation.launch(&mut staging, Copies::None, persist)?);
            let request = &mut *layer.requests.take(communicator)?;
            (*token, request.persistent, request.staging) = (request.token, Some(persistent), staging.boxed());
            Ok(())
        })
    }
}

/// Runs `serve` if the call is the layer's to serve.
#[inline(always)]
unsafe fn dispatch(
    arguments: &Arguments,
    form: Form,
    serve: impl FnOnce(Translation, &Arc<Communicator>) -> Result<()>,
) -> c_int {
    // MPI makes the creation of a persistent call non-local, so that too may wait for the other ranks.
    let may_wait = form != Form::NonBlocking;
    let outcome = match (Layer::get(), arguments.collective()) {
        (None, _) => Err(Refusal::Pass(Reason::NotRunning)),
        (_, None) => Err(Refusal::Pass(Reason::Neighbourhood)),
        // SAFETY: the program's promise.
        (Some(layer), Some(collective)) => match unsafe { layer.communicator(arguments.communicator, may_wait) } {
            Ok(communicator) => serve(Translation { layer, communicator, arguments, collective, form }, communicator),
            Err(refusal) => Err(refusal),
        },
    };
    // SAFETY: the program's promise.
    outcome.map_or_else(
        |refusal| unsafe { refuse(arguments.name(form).explain(refusal), arguments.communicator) },
        |()| SUCCESS,
    )
}

/// Counts a call that is passed on, or raises a failure on the communicator. Returns the code for the shim.
#[cold]
pub(super) unsafe fn refuse(refusal: Refusal, communicator: Handle) -> c_int {
    match refusal {
        Refusal::Pass(reason) => {
            report::count_passed(reason);
            PASS
        }
        Refusal::Fail(class, error) => {
            say(error);
            // SAFETY: the caller gives a live communicator.
            unsafe { host::host_raise(communicator, class) }
        }
    }
}
