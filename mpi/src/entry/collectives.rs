//! The three forms of a collective.
//!
//! A blocking or non-blocking call first tries the short path of its collective, and takes the long one if that gives
//! up. An error handler may throw a C++ exception, so these entries let one pass.

use super::SUCCESS;
use crate::arguments::{Arguments, Form, NUMBERS};
use crate::communicator::Communicator;
use crate::host::{self, Handle};
use crate::layer::Layer;
use crate::pairs;
use crate::quota::Need;
use crate::report::{self, Reason, Refusal, Result, say};
use crate::staging::{Room, Staging};
use crate::translate::{Copies, Translation};
use allhands_engine::call::Call;
use allhands_engine::{Error, ErrorKind};
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// Tells the shim to make the call on the host.
const PASS: c_int = -1;

/// `$path` for each `enum collective` of the shim's.
macro_rules! paths {
    ($path:ident) => {
        paths!($path; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21)
    };
    ($path:ident; $($number:literal)+) => {
        [$($path::<$number>),+]
    };
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn core_run(arguments: &Arguments) -> c_int {
    static PATHS: [unsafe extern "C-unwind" fn(&Arguments) -> c_int; NUMBERS] = paths!(run_short);
    // SAFETY: the shim gives an `enum collective`, and the rest is the program's promise.
    unsafe { PATHS.get_unchecked(arguments.number())(arguments) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn core_begin(arguments: &Arguments, token: &mut Handle) -> c_int {
    static PATHS: [unsafe extern "C-unwind" fn(&Arguments, &mut Handle) -> c_int; NUMBERS] = paths!(begin_short);
    // SAFETY: as in `core_run`.
    unsafe { PATHS.get_unchecked(arguments.number())(arguments, token) }
}

/// The call, if its communicator has a team already.
#[inline(always)]
unsafe fn on_team(arguments: &Arguments, number: usize, form: Form) -> Option<(Translation<'_>, &Arc<Communicator>)> {
    let layer = Layer::get()?;
    // SAFETY: the program's promise.
    let communicator = unsafe { layer.served(arguments.communicator) }?;
    Some((Translation::new(layer, communicator, arguments, number, form), communicator))
}

#[inline(always)]
unsafe fn run(layer: &Layer, communicator: &Communicator, call: &Call) -> allhands_engine::Result<()> {
    layer.progress.enter(
        #[inline(always)]
        // SAFETY: the program's promise.
        |_| unsafe { communicator.team.run(call) },
    )
}

unsafe extern "C-unwind" fn run_short<const NUMBER: usize>(arguments: &Arguments) -> c_int {
    let mut irregular = MaybeUninit::uninit();
    // SAFETY: the program's promise.
    unsafe {
        if let Some((translation, communicator)) = on_team(arguments, NUMBER, Form::Blocking)
            && let Some((mut call, pairs)) = translation.short(&mut irregular)
        {
            let layer = translation.layer;
            let outcome = match pairs {
                None => run(layer, communicator, &call),
                Some(layout) => pairs::run_staged(&mut call, layout, |call| run(layer, communicator, call)),
            };
            if let Err(error) = outcome {
                return run_long(arguments, Some(error));
            }
            layer.count_handled();
            return SUCCESS;
        }
        run_long(arguments, None)
    }
}

unsafe extern "C-unwind" fn begin_short<const NUMBER: usize>(arguments: &Arguments, token: &mut Handle) -> c_int {
    let mut irregular = MaybeUninit::uninit();
    // SAFETY: the program's promise.
    unsafe {
        if let Some((translation, communicator)) = on_team(arguments, NUMBER, Form::NonBlocking)
            && let Some((call, _)) = translation.short(&mut irregular)
            && let layer = translation.layer
            && let Ok(request) = layer.requests.take(communicator, arguments.name(Form::NonBlocking))
        {
            let request = &mut *request;
            return match layer.progress.enter(|_| communicator.team.start(&call)) {
                Ok(call_id) => {
                    *token = request.token;
                    request.started(&layer.progress, call_id);
                    layer.count_handled();
                    SUCCESS
                }
                Err(error) => {
                    layer.requests.give_back(request);
                    begin_long(arguments, token, Some(error))
                }
            };
        }
        begin_long(arguments, token, None)
    }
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
unsafe fn run_long(arguments: &Arguments, failure: Option<Error>) -> c_int {
    let mut room = Room::new();
    // SAFETY: the program's promise, and the stages outlive the call.
    unsafe {
        dispatch(arguments, Form::Blocking, |translation, communicator| {
            let (layer, mut staging) = (translation.layer, Staging::within(&mut room));
            translation.launch(&mut staging, first_copies(failure)?, |call| run(layer, communicator, call))?;
            layer.count_handled();
            staging.drain()
        })
    }
}

#[inline(never)]
unsafe fn begin_long(arguments: &Arguments, token: &mut Handle, failure: Option<Error>) -> c_int {
    // SAFETY: the program's promise, and the request keeps the stages until the call is over.
    unsafe {
        dispatch(arguments, Form::NonBlocking, |translation, communicator| {
            let (layer, copies, mut staging) = (translation.layer, first_copies(failure)?, Staging::lasting());
            let request = &mut *layer.requests.take(communicator, arguments.name(Form::NonBlocking))?;
            let start = |call: &Call| layer.progress.enter(|_| communicator.team.start(call));
            let launched = translation.launch(&mut staging, copies, start);
            let call_id = launched.inspect_err(|_| layer.requests.give_back(request))?;
            (*token, request.staging) = (request.token, staging.boxed());
            request.started(&layer.progress, call_id);
            layer.count_handled();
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
            let permit = layer.communicators.quota.permit(communicator.handle, Need::Now)?;
            let persist = |call: &Call| layer.progress.enter(|_| communicator.team.persist(call, true));
            let persistent = permit.spend_on(translation.launch(&mut staging, Copies::None, persist)?);
            let request = &mut *layer.requests.take(communicator, arguments.name(Form::Persistent))?;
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
    let (may_wait, number) = (form != Form::NonBlocking, arguments.number());
    let outcome = match Layer::get() {
        None => Err(Refusal::Pass(Reason::NotRunning)),
        // SAFETY: the program's promise.
        Some(layer) => match unsafe { layer.communicator(arguments.communicator, may_wait) } {
            Ok(communicator) => serve(Translation::new(layer, communicator, arguments, number, form), communicator),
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
