//! The start and the end of the layer and of communicators.

use super::collectives::refuse;
use crate::host::{Constants, Handle};
use crate::layer::Layer;
use crate::registry::Origin;

#[unsafe(no_mangle)]
extern "C" fn core_prepare() {
    crate::progress::can_spare_lock();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_start(constants: &Constants, is_threaded: bool) {
    // SAFETY: the shim calls this once the host has started.
    unsafe { Layer::start(*constants, is_threaded) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn core_finish(world: Handle) {
    // SAFETY: the shim calls this at the start of `MPI_Finalize`, when the world still exists.
    _ = unsafe { Layer::finish().map_err(|error| refuse(error.into(), world)) };
}

#[unsafe(no_mangle)]
extern "C" fn core_abort() {
    allhands_engine::engine::print_interim_report("aborted");
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_record(communicator: Handle, parent: Handle, origin: Origin) {
    // SAFETY: the program has not seen the communicator yet, and is in a collective call on the parent.
    _ = Layer::get().map(|layer| unsafe { layer.communicators.record(communicator, parent, origin) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_forget(communicator: Handle) {
    if let Some(layer) = Layer::get()
        // SAFETY: the communicator is being freed.
        && let Some(communicator) = unsafe { layer.communicators.remove(communicator) }
    {
        layer.requests.keep_while_named(communicator);
    }
}
