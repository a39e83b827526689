//! The sparse exchange, whose result is one block of C's heap.

use crate::arguments::{Out, array, required};
use crate::boundary::enter;
use crate::handles::Handle;
use crate::messages::{Side, element_of};
use crate::objects::Member;
use allhands_engine::message::Arrived;
use allhands_engine::{Error, ErrorKind, Result};
use std::ffi::c_int;
use std::ptr::null_mut;

/// Where the elements start.
const ALIGNMENT: usize = 64;

/// `ah_parcel`.
#[repr(C)]
struct Parcel {
    data: *const u8,
    count: usize,
    rank: c_int,
}

/// Parcels followed by their elements. It is freed unless it is handed to the caller.
struct Block {
    parcels: *mut Parcel,
    count: usize,
}

impl Block {
    const EMPTY: Self = Self { parcels: null_mut(), count: 0 };

    /// Allocates it, and returns where each parcel's elements go.
    fn lay_out(&mut self, arrivals: &[Arrived]) -> Result<Vec<*mut u8>> {
        if arrivals.is_empty() {
            return Ok(Vec::new());
        }
        let mut offset = (arrivals.len() * size_of::<Parcel>()).next_multiple_of(ALIGNMENT);
        let bytes = arrivals.iter().fold(offset, |total, arrived| total.saturating_add(arrived.bytes));
        let mut start = null_mut();
        // SAFETY: the alignment is a power of two, and a multiple of a pointer's size.
        if unsafe { libc::posix_memalign(&mut start, ALIGNMENT, bytes) } != 0 {
            return Err(Error::new(ErrorKind::System, format_args!("there is no memory for the {bytes} bytes sent")));
        }
        (self.parcels, self.count) = (start.cast(), arrivals.len());
        // SAFETY: the block has room for every parcel, and then for all their bytes.
        let place = |(index, arrived): (usize, &Arrived)| unsafe {
            let (data, count) = (start.cast::<u8>().add(offset), arrived.bytes / arrived.element.bytes());
            self.parcels.add(index).write(Parcel { data, count, rank: arrived.rank as c_int });
            offset += arrived.bytes;
            data
        };
        Ok(arrivals.iter().enumerate().map(place).collect())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it is null, or from C's heap and nobody else's.
        unsafe { libc::free(self.parcels.cast()) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_sparse_exchange(
    team: Handle,
    parcels: *const Parcel,
    count: usize,
    datatype: i64,
    arrived: Out<*mut Parcel>,
    arrivals: Out<usize>,
) -> c_int {
    enter(|| {
        let (arrived, arrivals) = (required("arrived", arrived)?, required("arrivals", arrivals)?);
        (*arrived, *arrivals) = (null_mut(), 0);
        let element = element_of(datatype)?;
        let half = |&Parcel { data, count, rank }| Side { data, count, rank }.half(element, 0).transpose();
        // SAFETY: the header's contract.
        let sends = unsafe { array("parcels", parcels, count) }?.iter().filter_map(half).collect::<Result<Vec<_>>>()?;
        let mut block = Block::EMPTY;
        // SAFETY: the header's contract, and the block has the room that it names.
        team.with(|Member { team, .. }| unsafe { team.sparse_exchange(&sends, element, |it| block.lay_out(it)) })?;
        (*arrived, *arrivals) = (std::mem::replace(&mut block.parcels, null_mut()), block.count);
        Ok(())
    })
}
