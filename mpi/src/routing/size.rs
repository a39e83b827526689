//! The size of a call: the bytes of a bcast or a reduction, and otherwise of the mean block that one rank gives another.

use crate::arguments::{Arguments, Buffer};
use crate::datatype::{Datatypes, host_datatype_at};
use crate::host::Groups;
use allhands_coll::shape::Collective::*;

/// The size as this rank sees it, or None if the arguments are not valid. It reads only those that MPI makes
/// significant here, whether or not the call is in place.
///
/// # Safety
/// The arguments are those of a call that is being made on an intracommunicator with these groups.
pub(crate) unsafe fn of(datatypes: &Datatypes, groups: Groups, arguments: &Arguments) -> Option<u64> {
    let (is_root, ranks) = (arguments.root == groups.rank, groups.size as usize);
    let bytes = |count: i64, datatype| match u64::try_from(count).ok()? {
        0 => Some(0),
        // SAFETY: the caller's promise.
        count => count.checked_mul(unsafe { datatypes.describe(datatype) }?.layout.size as u64),
    };
    let one = |buffer: &Buffer| bytes(buffer.count, buffer.datatype);
    // SAFETY: the caller's promise; the arrays have an entry for each rank.
    let mean = |buffer: &Buffer| unsafe {
        if buffer.counts.is_null() || arguments.is_alltoallw() && buffer.datatypes.is_null() {
            return None;
        }
        let block = |rank| match arguments.entry(buffer.counts, rank) {
            count if arguments.is_alltoallw() => {
                bytes(count, host_datatype_at(buffer.datatypes, rank, arguments.is_fortran))
            }
            count => bytes(count, buffer.datatype),
        };
        Some((0..ranks).try_fold(0, |sum: u64, rank| sum.checked_add(block(rank)?))? / ranks as u64)
    };
    match arguments.collective()? {
        Barrier => Some(0),
        Gather | Gatherv if !is_root => one(&arguments.send),
        Scatter if is_root => one(&arguments.send),
        Scatterv if is_root => mean(&arguments.send),
        Gatherv | Allgatherv | Alltoallv | ReduceScatter => mean(&arguments.receive),
        _ => one(&arguments.receive),
    }
}
