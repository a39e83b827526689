//! What surrounds a collective while `ALLHANDS_PASS` or `ALLHANDS_COMPARE` is set. See `shim/routing.h`.

use crate::arguments::Arguments;
use crate::compare::{self, Side};
use crate::operation::{Form, Operation};
use crate::routing;

#[derive(Default)]
#[repr(C)]
struct Route {
    to_host: bool,
    is_timed: bool,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_route(arguments: &Arguments, form: Form) -> Route {
    let Some(operation) = Operation::from_number(arguments.collective) else { return Route::default() };
    // SAFETY: the program's promise.
    if unsafe { routing::passes(operation, form, arguments) } {
        return Route { to_host: true, is_timed: false };
    }
    // SAFETY: the same.
    let side = unsafe { compare::enter(operation, form, arguments) };
    Route { to_host: side == Some(Side::Host), is_timed: side.is_some() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_returned(arguments: &Arguments, succeeded: bool) {
    // SAFETY: the program's promise.
    unsafe { compare::leave(arguments, succeeded) }
}
