//! Bringing the ranks' samples together at the end, over the host.

use super::estimate::{Table, Visit};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ffi::c_int;

/// About the most samples of one row and side that rank 0 receives.
const MAX_SAMPLES_PER_ROW: usize = 1 << 16;

unsafe extern "C" {
    fn host_exchange_counts(sent: *const c_int, received: *mut c_int);
    fn host_exchange(sent: *const u8, sent_counts: *const c_int, received: *mut u8, received_counts: *const c_int);
}

/// Gives each rank one of the parts, and returns those that it got.
unsafe fn exchange<T: Serialize + DeserializeOwned>(parts: &[T]) -> Vec<T> {
    let parts: Vec<Vec<u8>> = parts.iter().map(|it| postcard::to_allocvec(it).expect("a vector grows")).collect();
    let sent_counts: Vec<c_int> = parts.iter().map(|part| part.len() as c_int).collect();
    let mut counts = vec![0; parts.len()];
    // SAFETY: the caller's promise that all ranks are here, and each buffer is as long as its counts say.
    let received = unsafe {
        host_exchange_counts(sent_counts.as_ptr(), counts.as_mut_ptr());
        let mut received = vec![0; counts.iter().map(|&count| count as usize).sum()];
        host_exchange(parts.concat().as_ptr(), sent_counts.as_ptr(), received.as_mut_ptr(), counts.as_ptr());
        received
    };
    let mut rest = &received[..];
    let mut next = || {
        let part;
        (part, rest) = postcard::take_from_bytes(rest).expect("all ranks run the same layer");
        part
    };
    parts.iter().map(|_| next()).collect()
}

/// Returns on rank 0 the table of all calls, and the sum of `inside`. Each rank works out an equal share of the costs.
///
/// # Safety
/// All `ranks` of the world make this call.
pub(super) unsafe fn collect(visits: Vec<Visit>, inside: i64, ranks: usize) -> (Table, f64) {
    let mut shares = vec![Vec::new(); ranks];
    visits.into_iter().for_each(|visit| shares[(visit.call % ranks as u64) as usize].push(visit));
    // SAFETY: the caller's promise.
    let mut visits = unsafe { exchange(&shares) }.concat();
    visits.sort_unstable_by_key(|visit| visit.call);

    let mut share = Table::default();
    // A call lacks a rank that had run out of room for samples, or on which it failed.
    let calls = visits.chunk_by(|one, other| one.call == other.call).filter(|it| it.len() == it[0].ranks as usize);
    calls.for_each(|visits| share.add_call(visits));
    // They are in the order of a hash, so the first ones are a fair sample.
    let limit = MAX_SAMPLES_PER_ROW.div_ceil(ranks);
    share.0.values_mut().flat_map(|row| &mut row.samples).for_each(|samples| samples.truncate(limit));

    let mut parts = vec![(share, inside)];
    parts.resize_with(ranks, Default::default);
    let (mut table, mut inside) = (Table::default(), 0.0);
    // SAFETY: the caller's promise.
    for (share, time) in unsafe { exchange(&parts) } {
        share.0.into_iter().for_each(|(key, row)| table.add_row(key, row));
        inside += time as f64;
    }
    (table, inside)
}
