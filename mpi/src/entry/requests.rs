//! Starting, testing and completing requests.

use super::SUCCESS;
use super::collectives::refuse;
use crate::host::Handle;
use crate::layer::Layer;
use crate::report;
use crate::request::{Request, State};
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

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
