//! The size of a call: the bytes of a bcast or a reduction, and otherwise of the mean block that one rank gives another.

use crate::arguments::{Arguments, Buffer, collective, is_alltoallw};
use crate::datatype::{Datatypes, host_datatype_at};
use allhands_coll::shape::Collective::*;
use allhands_engine::engine::Members;

/// The size as this rank sees it, or None if the arguments are not valid. It reads only those that MPI makes
/// significant here, whether or not the call is in place.
///
/// # Safety
/// The arguments are those of a call that is being made on an intracommunicator of these members.
pub(crate) unsafe fn of(datatypes: &Datatypes, members: &Members, arguments: &Arguments) -> Option<u64> {
    let (collective, is_root) = (collective(arguments.number()), arguments.root as u32 == members.rank);
    let sources = if collective.is_neighbourhood() { Some(&members.neighbours()?.sources) } else { None };
    let senders = (0..sources.map_or(members.size(), |it| it.len()))
        .filter(|&block| sources.is_none_or(|it| it[block].is_some()));
    let bytes = |count: i64, datatype| match u64::try_from(count).ok()? {
        0 => Some(0),
        // SAFETY: the caller's promise.
        count => count.checked_mul(unsafe { datatypes.describe(datatype) }?.layout.size as u64),
    };
    let one = |buffer: &Buffer| bytes(buffer.count, buffer.datatype);
    // SAFETY: the caller's promise; the arrays have an entry for each block.
    let mean = |buffer: &Buffer| unsafe {
        if buffer.counts.is_null() || is_alltoallw(arguments.number()) && buffer.datatypes.is_null() {
            return None;
        }
        let block = |rank| match arguments.entry(buffer.counts, rank) {
            count if is_alltoallw(arguments.number()) => {
                bytes(count, host_datatype_at(buffer.datatypes, rank, arguments.is_fortran))
            }
            count => bytes(count, buffer.datatype),
        };
        Some(
            senders.clone().try_fold(0, |sum: u64, rank| sum.checked_add(block(rank)?))?
                / senders.clone().count() as u64,
        )
    };
    match collective {
        Barrier => Some(0),
        _ if senders.clone().next().is_none() => Some(0),
        Gather | Gatherv if !is_root => one(&arguments.send),
        Scatter if is_root => one(&arguments.send),
        Scatterv if is_root => mean(&arguments.send),
        Gatherv | Allgatherv | Alltoallv | ReduceScatter | NeighborAllgatherv | NeighborAlltoallv => {
            mean(&arguments.receive)
        }
        _ => one(&arguments.receive),
    }
}
