//! What the shim calls. `shim/core.h` documents each function.
//!
//! All of them rely on the program's promise to keep MPI's rules for the call that it made. A panic here aborts.

use crate::arguments::Arguments;
use crate::communicator::{Communicator, Inheritance};
use crate::datatype::{Kind, Predefined};
use crate::host::{self, Constants, Function, Handle, Layout};
use crate::layer::Layer;
use crate::report::{self, Reason, Refusal, Result, say};
use crate::request::{Request, State};
use crate::translate::Translation;
use allhands_coll::shape::Collective;
use allhands_kernels::reduce::Operator;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const SUCCESS: c_int = 0;
/// Tells the shim to make the call on the host.
const PASS: c_int = -1;

/// Counts a call that is passed on, or raises a failure on the communicator. Returns the code for the shim.
#[cold]
unsafe fn refuse(refusal: Refusal, communicator: Handle) -> c_int {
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

fn running() -> &'static Layer {
    Layer::get().expect("requests exist only while the layer runs")
}

/// Where a request's errors are raised.
fn handler_of(request: &Request) -> Handle {
    let live = request.communicator.as_ref().filter(|communicator| !communicator.is_freed.load(Relaxed));
    live.map_or(running().constants.world, |communicator| communicator.handle)
}

#[unsafe(no_mangle)]
extern "C" fn core_find(handle: Handle) -> *mut Request {
    Layer::get().map_or(std::ptr::null_mut(), |layer| layer.requests.find(handle))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_restart(request: &mut Request) -> c_int {
    report::count_handled(running().is_threaded);
    // SAFETY: the program's promise.
    unsafe { request.start(running()).map_or_else(|refusal| refuse(refusal, handler_of(request)), |()| SUCCESS) }
}

/// `enum phase` in the shim.
#[repr(C)]
enum Phase {
    Inactive,
    Running,
    Over,
}

#[unsafe(no_mangle)]
extern "C" fn core_phase(request: &mut Request) -> Phase {
    request.settle(running(), false);
    match request.state {
        State::Inactive => Phase::Inactive,
        State::Running(_) | State::Arrived => Phase::Running,
        State::Over(_) => Phase::Over,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_complete(request: *mut Request, frees: bool, is_gone: &mut bool) -> c_int {
    // SAFETY: the program's promise that no other thread uses the request.
    let (layer, request) = (running(), unsafe { &mut *request });
    if let Some(ticket) = request.plain_wait() {
        *is_gone = true;
        let outcome = ticket.map_or(Ok(()), |ticket| layer.progress.wait(request.team(), ticket));
        if let Err(error) = outcome {
            request.state = State::Over(Err(error.into()));
        } else {
            layer.requests.give_back(request);
            return SUCCESS;
        }
    }
    // SAFETY: the same.
    unsafe { complete_any(layer, request, frees, is_gone) }
}

#[inline(never)]
unsafe fn complete_any(layer: &Layer, request: &mut Request, frees: bool, is_gone: &mut bool) -> c_int {
    request.settle(layer, true);
    let failure = match std::mem::take(&mut request.state) {
        State::Over(Err(refusal)) => Some((refusal, handler_of(request))),
        _ => None,
    };
    *is_gone = frees || request.persistent.is_none();
    if *is_gone {
        layer.requests.give_back(request);
    }
    // SAFETY: the communicator is live.
    failure.map_or(SUCCESS, |(refusal, communicator)| unsafe { refuse(refusal, communicator) })
}

#[unsafe(no_mangle)]
extern "C" fn core_advance() -> bool {
    Layer::get().is_some_and(|layer| layer.progress.advance())
}

#[unsafe(no_mangle)]
extern "C" fn core_load() {
    crate::progress::can_spare_lock();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_start(constants: &Constants, is_threaded: bool) {
    // SAFETY: the shim calls this once the host has started.
    unsafe { Layer::start(*constants, is_threaded) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_finish(world: Handle) {
    // SAFETY: the shim calls this at the start of `MPI_Finalize`, when the world still exists.
    _ = unsafe { Layer::finish().map_err(|error| refuse(error.into(), world)) };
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

#[unsafe(no_mangle)]
unsafe extern "C" fn core_adopt(communicator: Handle, parent: Handle) {
    if let Some(layer) = Layer::get().filter(|layer| communicator != layer.constants.null_communicator) {
        // SAFETY: the program has not seen the communicator yet, and is in a collective call on the parent.
        unsafe { layer.adopt(communicator, parent) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_bequeath(parent: Handle) -> Option<Box<Inheritance>> {
    // SAFETY: the program is in a collective call on the parent.
    unsafe { Layer::get()?.bequeath(parent) }
}

#[unsafe(no_mangle)]
extern "C" fn core_discard(inheritance: Option<Box<Inheritance>>) {
    if let Some((layer, mut inheritance)) = Layer::get().zip(inheritance) {
        inheritance.settle(layer);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_forget(communicator: Handle) {
    // SAFETY: the host is freeing the communicator.
    _ = Layer::get().map(|layer| unsafe { layer.forget(communicator) });
}
