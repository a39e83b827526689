//! Starting, testing and completing requests. An error handler may throw a C++ exception through those that raise.

use super::SUCCESS;
use super::collectives::refuse;
use crate::host::Handle;
use crate::layer::Layer;
use crate::report::Refusal;
use crate::request::{Effort, Request, State};
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

/// `enum phase` in the shim.
#[repr(C)]
enum Phase {
    Inactive,
    Running,
    Over,
}

#[inline(always)]
fn running() -> &'static Layer {
    Layer::get().expect("requests exist only while the layer runs")
}

/// A request's failure under the name of its call, and the communicator to raise it on.
#[cold]
fn attribute(refusal: Refusal, request: &Request) -> (Refusal, Handle) {
    let (name, communicator) = (request.name.expect("the token is in use"), request.communicator());
    let is_freed = communicator.is_freed.load(Relaxed);
    (name.explain(refusal), if is_freed { running().constants.world } else { communicator.handle })
}

#[inline(always)]
fn phase_after(effort: Effort, request: &mut Request) -> Phase {
    request.settle(&running().progress, effort);
    match request.state {
        State::Inactive => Phase::Inactive,
        State::Running(_) | State::Arrived => Phase::Running,
        State::Over => Phase::Over,
    }
}

#[unsafe(no_mangle)]
extern "C" fn core_find(handle: Handle) -> *mut Request {
    Layer::get().map_or(std::ptr::null_mut(), |layer| layer.requests.find(handle))
}

#[unsafe(no_mangle)]
extern "C" fn core_is_persistent(request: &Request) -> bool {
    request.persistent.is_some()
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn core_restart(request: &mut Request) -> c_int {
    running().count_handled();
    // SAFETY: the program's promise.
    let failure = unsafe { request.start(&running().progress) }.err().map(|refusal| attribute(refusal, request));
    // SAFETY: the communicator is live.
    failure.map_or(SUCCESS, |(refusal, communicator)| unsafe { refuse(refusal, communicator) })
}

#[unsafe(no_mangle)]
extern "C" fn core_phase(request: &mut Request) -> Phase {
    phase_after(Effort::Look, request)
}

#[unsafe(no_mangle)]
extern "C" fn core_test(request: &mut Request) -> Phase {
    phase_after(Effort::Test, request)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn core_complete(request: *mut Request, frees: bool) -> c_int {
    // SAFETY: the program's promise that no other thread uses the request, until it is given back.
    let (layer, request) = (running(), unsafe { &mut *request });
    request.settle(&layer.progress, Effort::Wait);
    request.state = State::Inactive;
    let is_gone = frees || request.persistent.is_none();
    if request.failure.is_some() {
        // SAFETY: the same.
        return unsafe { complete_failed(request, is_gone) };
    } else if is_gone {
        layer.requests.give_back(request);
    }
    SUCCESS
}

#[cold]
unsafe fn complete_failed(request: &mut Request, is_gone: bool) -> c_int {
    let (refusal, communicator) = attribute(*request.failure.take().expect("it has failed"), request);
    if is_gone {
        running().requests.give_back(request);
    }
    // SAFETY: the communicator is live.
    unsafe { refuse(refusal, communicator) }
}

#[unsafe(no_mangle)]
extern "C" fn core_advance() -> bool {
    Layer::get().is_some_and(|layer| layer.progress.advance())
}
