//! What the shim calls. `shim/core.h` documents each function.
//!
//! All of them rely on the program's promise to keep MPI's rules for the call that it made. A panic here aborts.

mod collectives;
mod datatypes;
mod lifecycle;
mod requests;
mod routing;

use std::ffi::c_int;

const SUCCESS: c_int = 0;
