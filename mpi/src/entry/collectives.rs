//! The three forms of a collective, and the datatypes and operators that they name.

use super::SUCCESS;
use crate::arguments::Arguments;
use crate::communicator::Communicator;
use crate::datatype::{Kind, Predefined};
use crate::host::{self, Function, Handle, Layout};
use crate::layer::Layer;
use crate::report::{self, Reason, Refusal, Result, say};
use crate::translate::Translation;
use allhands_coll::shape::Collective;
use allhands_kernels::reduce::Operator;
use std::ffi::c_int;
use std::sync::Arc;

/// Tells the shim to make the call on the host.
const PASS: c_int = -1;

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

/// Runs `serve` if the call is the layer's to serve.
unsafe fn dispatch(
    arguments: &Arguments,
    may_wait: bool,
    serve: impl FnOnce(&Layer, &Arc<Communicator>, Collective) -> Result<()>,
) -> c_int {
    let outcome = match (Layer::get(), arguments.collective()) {
        (None, _) => Err(Refusal::Pass(Reason::NotRunning)),
        (_, None) => Err(Refusal::Pass(Reason::Neighbourhood)),
        // SAFETY: the program's promise.
        (Some(layer), Some(collective)) => match unsafe { layer.communicator(arguments.communicator, may_wait) } {
            Ok(communicator) => serve(layer, communicator, collective),
            Err(refusal) => Err(refusal),
        },
    };
    // SAFETY: the program's promise.
    outcome.map_or_else(|refusal| unsafe { refuse(refusal, arguments.communicator) }, |()| SUCCESS)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_run(arguments: &Arguments) -> c_int {
    // SAFETY: the program's promise, and the stages outlive the call.
    unsafe {
        dispatch(arguments, true, |layer, communicator, collective| {
            let translation = Translation::new(layer, communicator, arguments, collective, false)?;
            let ((), staging) =
                translation.launch(true, |call| layer.progress.enter(|_| communicator.team.run(call)))?;
            report::count_handled(layer.is_threaded);
            staging.map_or(Ok(()), |mut staging| staging.drain())
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_begin(arguments: &Arguments, token: &mut Handle) -> c_int {
    // SAFETY: the program's promise, and the request keeps the stages until the call is over.
    unsafe {
        dispatch(arguments, false, |layer, communicator, collective| {
            let translation = Translation::new(layer, communicator, arguments, collective, true)?;
            let request = &mut *layer.requests.take(communicator)?;
            let launched = translation.launch(true, |call| layer.progress.enter(|_| communicator.team.start(call)));
            let (ticket, staging) = launched.inspect_err(|_| layer.requests.give_back(request))?;
            (*token, request.staging) = (request.token, staging);
            request.started(layer, ticket);
            report::count_handled(layer.is_threaded);
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_persist(arguments: &Arguments, token: &mut Handle) -> c_int {
    // SAFETY: the program's promise, and the request keeps the stages for as long as the channel.
    unsafe {
        // MPI makes these calls non-local, so they may wait for the other ranks.
        dispatch(arguments, true, |layer, communicator, collective| {
            let translation = Translation::new(layer, communicator, arguments, collective, true)?;
            let seat = layer.agree_within(communicator)?.ok_or(Refusal::Pass(Reason::TooMany))?;
            let (persistent, staging) =
                translation.launch(false, |call| layer.progress.enter(|_| communicator.team.persist(call, true)))?;
            let persistent = seat.occupy(persistent);
            let request = &mut *layer.requests.take(communicator)?;
            (*token, request.persistent, request.staging) = (request.token, Some(persistent), staging);
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_define_datatype(datatype: Handle, kind: Kind) {
    let mut layout = Layout::default();
    // SAFETY: a predefined datatype is live, or null where the host lacks it.
    if let Some(layer) = Layer::get().filter(|_| unsafe { host::host_layout(datatype, &mut layout) }) {
        layer.datatypes.insert(datatype, Predefined::new(kind, layout));
    }
}

#[unsafe(no_mangle)]
extern "C" fn core_define_operator(operator: Handle, index: usize) {
    _ = Layer::get().map(|layer| layer.operators.insert(operator, Operator::ALL[index]));
}

#[unsafe(no_mangle)]
extern "C" fn core_define_function(operator: Handle, function: Option<&Function>) {
    if let Some(layer) = Layer::get() {
        let created = &mut layer.functions.lock().expect("no holder panics").created;
        _ = if let Some(function) = function { created.insert(operator, *function) } else { created.remove(&operator) };
    }
}
