//! The start and the end of the layer and of communicators.

use super::collectives::refuse;
use crate::communicator::Inheritance;
use crate::host::{Constants, Handle};
use crate::layer::Layer;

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
