//! What the core asks of the host MPI. `shim/` implements it, and `shim/core.h` documents each function.
//!
//! Only the program's own threads may call these.

use std::ffi::c_int;

/// A C handle of the host's, whether that is a pointer or an integer.
pub(crate) type Handle = usize;

/// The values that differ between MPIs.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Constants {
    pub(crate) world: Handle,
    /// `MPI_COMM_SELF`.
    pub(crate) alone: Handle,
    pub(crate) null_communicator: Handle,
    pub(crate) in_place: *mut u8,
    pub(crate) root: c_int,
    pub(crate) no_process: c_int,
}

/// A communicator's sizes.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Groups {
    pub(crate) rank: c_int,
    pub(crate) size: c_int,
    /// Zero unless it is an intercommunicator.
    pub(crate) remote_size: c_int,
}

/// The classes of MPI error that the layer raises.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) enum Class {
    Argument,
    Buffer,
    Count,
    Datatype,
    Root,
    Request,
    Truncate,
    NotSame,
    NoMemory,
    Other,
}

// An error handler may throw a C++ exception.
unsafe extern "C-unwind" {
    pub(crate) fn host_raise(communicator: Handle, class: Class) -> c_int;
}

unsafe extern "C" {
    pub(crate) safe fn host_poke();
    pub(crate) fn host_allgather(mine: *const u8, bytes: c_int, all: *mut u8) -> c_int;
    pub(crate) fn host_maximum(communicator: Handle, values: &mut [u64; 2]) -> c_int;
    pub(crate) fn host_groups(communicator: Handle) -> Groups;
    pub(crate) fn host_world_ranks(communicator: Handle, is_remote: bool, ranks: *mut u32) -> bool;
    pub(crate) fn host_name(communicator: Handle, name: *mut u8, bytes: usize) -> usize;
    pub(crate) fn host_watch(communicator: Handle);
    pub(crate) safe fn host_new_token(token: &mut Handle) -> bool;
    pub(crate) fn host_free_token(token: Handle);
}
