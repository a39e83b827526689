//! What surrounds a collective while `ALLHANDS_PASS` or `ALLHANDS_COMPARE` is set. See `shim/routing.h`.

use crate::arguments::Arguments;
use crate::compare::{self, Side};
use crate::layer::Layer;
use crate::operation::{Form, Operation};
use crate::report::{self, Reason};
use crate::routing::{self, size};

#[derive(Default)]
#[repr(C)]
struct Route {
    to_host: bool,
    is_timed: bool,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_route(arguments: &Arguments, form: Form) -> Route {
    let Some(settings) = routing::settings() else { return Route::default() };
    let operation = Operation::from_number(arguments.collective);
    // SAFETY: the program's promise. The layer would look the communicator up in the same way to serve the call.
    let shared_size = || unsafe {
        let layer = Layer::get()?;
        let on = layer.communicator(arguments.communicator, form != Form::NonBlocking).ok()?;
        // The idle ranks of an intercommunicator do not know the size.
        (operation.has_shared_size() && !on.is_inter())
            .then(|| size::of(&layer.datatypes, on.team.members(), arguments))?
    };
    if settings.pass.contains(operation, form, shared_size) {
        report::count_passed(Reason::Listed);
        return Route { to_host: true, is_timed: false };
    }
    // SAFETY: the program's promise.
    let side = settings.compares.then(|| unsafe { take_turn(arguments, operation, form) }).flatten();
    Route { to_host: side == Some(Side::Host), is_timed: side.is_some() }
}

/// Whose turn it is, unless the call is not compared.
unsafe fn take_turn(arguments: &Arguments, operation: Operation, form: Form) -> Option<Side> {
    let layer = Layer::get()?;
    // SAFETY: the program's promise, by which this thread alone uses the communicator's turns.
    unsafe {
        let on = layer.communicator(arguments.communicator, form != Form::NonBlocking).ok()?;
        if form != Form::Blocking || on.is_inter() || on.groups.size == 1 {
            compare::count_uncompared();
            return None;
        }
        // Without a size the layer refuses the call on this rank alone, and it counts as never made.
        let bytes = size::of(&layer.datatypes, on.team.members(), arguments)?;
        Some((*on.turns.get()).enter(on.key, on.groups.size as u32, operation, bytes))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_returned(arguments: &Arguments, succeeded: bool) {
    let left = compare::host_now();
    // SAFETY: as in `take_turn`.
    unsafe {
        if let Some(on) = Layer::get().and_then(|layer| layer.served(arguments.communicator)) {
            (*on.turns.get()).leave(left, succeeded);
        }
    }
}
