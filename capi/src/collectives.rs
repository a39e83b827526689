//! The collectives: each is its list of arguments.

use crate::arguments::{array, required};
use crate::boundary::enter;
use crate::call::{Arguments, Options};
use crate::handles::Handle;
use crate::objects::Member;
use allhands_coll::shape::Collective;
use std::ffi::c_int;

type Input = *const u8;
type Output = *mut u8;
type Sizes = *const usize;

macro_rules! collectives {
    ($($name:ident = $collective:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(team: Handle, $($argument: $type,)* options: *const Options) -> c_int {
            let arguments = Arguments { $($argument,)* ..Arguments::NONE };
            // SAFETY: the header's contract.
            enter(#[inline(always)] || unsafe { arguments.call(Collective::$collective, team, options) })
        }
    )*};
}

collectives! {
    ah_barrier = Barrier();
    ah_bcast = Bcast(output: Output, count: usize, datatype: i64, root: c_int);
    ah_reduce = Reduce(input: Input, output: Output, count: usize, datatype: i64, op: i64, root: c_int);
    ah_allreduce = Allreduce(input: Input, output: Output, count: usize, datatype: i64, op: i64);
    ah_gather = Gather(input: Input, output: Output, count: usize, datatype: i64, root: c_int);
    ah_gatherv = Gatherv(
        input: Input, count: usize,
        output: Output, output_counts: Sizes, output_displacements: Sizes,
        datatype: i64, root: c_int
    );
    ah_scatter = Scatter(input: Input, output: Output, count: usize, datatype: i64, root: c_int);
    ah_scatterv = Scatterv(
        input: Input, input_counts: Sizes, input_displacements: Sizes,
        output: Output, count: usize,
        datatype: i64, root: c_int
    );
    ah_allgather = Allgather(input: Input, output: Output, count: usize, datatype: i64);
    ah_allgatherv = Allgatherv(
        input: Input, count: usize,
        output: Output, output_counts: Sizes, output_displacements: Sizes,
        datatype: i64
    );
    ah_alltoall = Alltoall(input: Input, output: Output, count: usize, datatype: i64);
    ah_alltoallv = Alltoallv(
        input: Input, input_counts: Sizes, input_displacements: Sizes,
        output: Output, output_counts: Sizes, output_displacements: Sizes,
        datatype: i64
    );
    ah_reduce_scatter_block = ReduceScatterBlock(input: Input, output: Output, count: usize, datatype: i64, op: i64);
    ah_reduce_scatter = ReduceScatter(input: Input, output: Output, input_counts: Sizes, datatype: i64, op: i64);
    ah_neighbor_allgather = NeighborAllgather(input: Input, output: Output, count: usize, datatype: i64);
    ah_neighbor_allgatherv = NeighborAllgatherv(
        input: Input, count: usize,
        output: Output, output_counts: Sizes, output_displacements: Sizes,
        datatype: i64
    );
    ah_neighbor_alltoall = NeighborAlltoall(input: Input, output: Output, count: usize, datatype: i64);
    ah_neighbor_alltoallv = NeighborAlltoallv(
        input: Input, input_counts: Sizes, input_displacements: Sizes,
        output: Output, output_counts: Sizes, output_displacements: Sizes,
        datatype: i64
    );
    ah_scan = Scan(input: Input, output: Output, count: usize, datatype: i64, op: i64);
    ah_exscan = Exscan(input: Input, output: Output, count: usize, datatype: i64, op: i64);
}

/// `total` may be one of the terms, so it is a pointer until they have been read.
///
/// # Safety
/// `total` is null or valid.
unsafe fn exactly(team: Handle, total: *mut f64, sum: impl FnOnce(allhands::Team) -> allhands::Result<f64>) -> c_int {
    enter(|| {
        let total = required("total", std::ptr::NonNull::new(total))?;
        let sum = team.with(|member: &Member| sum(member.safe()))?;
        // SAFETY: the caller's promise.
        unsafe { total.write_unaligned(sum) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_exact_sum(team: Handle, terms: *const f64, count: usize, total: *mut f64) -> c_int {
    // SAFETY: the header's contract.
    unsafe { exactly(team, total, |team| team.exact_sum(array("terms", terms, count)?)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_exact_dot(
    team: Handle,
    left: *const f64,
    right: *const f64,
    count: usize,
    total: *mut f64,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { exactly(team, total, |team| team.exact_dot(array("left", left, count)?, array("right", right, count)?)) }
}
