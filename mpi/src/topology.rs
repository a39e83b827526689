//! A communicator's neighbours, as the host has them.

use crate::host::{self, Handle};
use allhands_coll::placement::{Axis, Dispute, Neighbours};
use std::ffi::c_int;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
#[expect(dead_code, reason = "the shim makes the values")]
enum Kind {
    None,
    Grid,
    Graph,
}

/// `struct topology` in the shim.
#[repr(C)]
struct Topology {
    kind: Kind,
    lengths: [c_int; 2],
}

unsafe extern "C" {
    fn host_topology(communicator: Handle) -> Topology;
    fn host_topology_lists(communicator: Handle, first: *mut c_int, second: *mut c_int, spare: *mut c_int);
    fn host_sum(communicator: Handle, values: &mut [u64; 2]) -> c_int;
}

/// This rank's neighbours, if the communicator has a topology.
///
/// # Safety
/// The handle is a live intracommunicator's.
pub(crate) unsafe fn neighbours(handle: Handle) -> Option<Neighbours> {
    // SAFETY: the caller's promise.
    let Topology { kind, lengths } = Some(unsafe { host_topology(handle) }).filter(|it| it.kind != Kind::None)?;
    let [mut first, mut second, mut spare] =
        [lengths[0], lengths[1], lengths[0] + lengths[1]].map(|length| vec![0; length as usize]);
    // SAFETY: the same, and the lists are as long as the host has said.
    let groups = unsafe {
        host_topology_lists(handle, first.as_mut_ptr(), second.as_mut_ptr(), spare.as_mut_ptr());
        host::host_groups(handle)
    };
    if kind == Kind::Grid {
        let axes = first.iter().zip(second).map(|(&size, period)| Axis { size: size as u32, is_periodic: period != 0 });
        return Some(Neighbours::on_grid(&Vec::from_iter(axes), groups.rank as u32));
    }
    // Besides ranks, hosts take `MPI_PROC_NULL`.
    let ranks = |list: Vec<c_int>| {
        list.into_iter().map(|rank| (0..groups.size).contains(&rank).then_some(rank as u32)).collect()
    };
    Some(Neighbours::on_graph(ranks(first), ranks(second)))
}

/// An edge that its two ends disagree on. Hosts do not look for one, and a collective would wait along it for ever.
///
/// # Safety
/// The handle is a live intracommunicator's, all of whose ranks make this call.
pub(crate) unsafe fn find_dispute(handle: Handle) -> Option<Dispute> {
    // SAFETY: the caller's promise.
    unsafe {
        let groups = host::host_groups(handle);
        let add_up = |mut words| if host_sum(handle, &mut words) == 0 { Ok(words) } else { Err(()) };
        neighbours(handle)?.find_dispute(groups.rank as u32, groups.size as u32, add_up).ok()?
    }
}
