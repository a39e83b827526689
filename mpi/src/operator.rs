//! The host's operators. A predefined one has its kernels with the datatype, and the program's own is called from here.
//!
//! Ranks may lay one type signature out differently, so elements travel packed. Each rank's function then sees its
//! operands in that rank's own layout. It runs only on the thread that made the call, with that thread's stack and
//! variables.

use crate::datatype::{Datatype, Direction, Layout};
use crate::host::Handle;
use crate::staging::{ALIGNMENT, Arena, Room};
use allhands_engine::call::UserOperator;
use allhands_kernels::reduce;
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Arc;

/// Elements with gaps are unpacked in batches of about this many bytes, gaps included.
const BATCH_BYTES: usize = 1024;

/// What an operator's handle stands for.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Operator {
    Predefined(reduce::Operator),
    User(Function),
}

/// What the program gave to `MPI_Op_create`. `shim/core.h` declares the same structure.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Function {
    address: usize,
    /// Which language's arguments it expects. Only the shim looks.
    convention: c_int,
    commutes: bool,
}

unsafe extern "C" {
    fn host_apply(function: &Function, left: *const u8, right: *mut u8, count: c_int, datatype: Handle);
}

/// The function and the datatype of a communicator's blocking call.
struct Binding {
    function: Cell<Function>,
    datatype: Cell<*const Datatype>,
}

// SAFETY: a communicator has one blocking call at a time, and only that call's thread sets the cells or applies them.
unsafe impl Send for Binding {}
// SAFETY: as above.
unsafe impl Sync for Binding {}

impl UserOperator for Binding {
    unsafe fn apply(&self, left: *const u8, right: *mut u8, bytes: usize) -> Result<(), String> {
        // SAFETY: the datatype outlives the call.
        let (function, datatype) = (self.function.get(), unsafe { &*self.datatype.get() });
        let count = c_int::try_from(bytes / datatype.layout.size).map_err(|cause| cause.to_string())?;
        // SAFETY: the caller's promise, and the program's that the function suits the datatype.
        unsafe {
            if !datatype.is_dense {
                return apply_unpacked(&function, datatype, [left.cast_mut(), right], count as usize);
            }
            host_apply(&function, left, right, count, datatype.handle);
        }
        Ok(())
    }

    fn commutes(&self) -> bool {
        self.function.get().commutes
    }

    fn stays_on_its_thread(&self) -> bool {
        true
    }
}

/// Lays packed operands out as `datatype` says, applies the function, and packs the result over the right one.
#[inline(never)]
unsafe fn apply_unpacked(
    function: &Function,
    datatype: &Datatype,
    packed: [*mut u8; 2],
    count: usize,
) -> Result<(), String> {
    let Layout { size, lower, extent, first, end } = datatype.layout;
    // A function may assign whole structures, so an element gets all of its extent as well as its bytes.
    let (low, high) = (first.min(lower), end.max(lower + extent));
    // Elements that reach into each other might share bytes, so those go one by one.
    let batch = if extent < end - first { 1 } else { (BATCH_BYTES / extent as usize).clamp(1, count.max(1)) };
    let low = low & !(ALIGNMENT as isize - 1);
    let bytes = (high - low) as usize + (batch - 1) * extent.unsigned_abs();

    let mut room = Room::new();
    // SAFETY: the room outlives the arena.
    let mut arena = unsafe { Arena::within(&mut room) };
    let mut origin = || match arena.allocate(bytes) {
        Some(start) => Ok(start.wrapping_offset(-low)),
        None => Err(format!("there is no memory for the {bytes} bytes that an operand's datatype spans")),
    };
    let (left, right) = (origin()?, origin()?);
    for done in (0..count).step_by(batch) {
        let count = batch.min(count - done);
        // SAFETY: the caller's promise, and each operand has room for a batch.
        unsafe {
            let convert = |direction, elements, packed: *mut u8| {
                let outcome = datatype.convert(datatype.handle, direction, (elements, count), packed.add(done * size));
                outcome.map_err(|cause| cause.to_string())
            };
            convert(Direction::Unpack, left, packed[0])?;
            convert(Direction::Unpack, right, packed[1])?;
            host_apply(function, left, right, count as c_int, datatype.handle);
            convert(Direction::Pack, right, packed[1])?;
        }
    }
    Ok(())
}

/// A communicator's operators for the engine, which its blocking calls use again and again. The engine may remember
/// whether an operator commutes, so there is one for each answer.
#[derive(Default)]
pub(crate) struct UserOperators([Option<Shared>; 2]);

/// One binding, as the layer and as the engine know it.
type Shared = (Arc<Binding>, Arc<dyn UserOperator>);

impl UserOperators {
    /// An operator that applies `function` to packed elements of `datatype`, if one is prepared.
    ///
    /// # Safety
    /// The call that it is for blocks, and the datatype outlives that.
    #[inline(always)]
    pub(crate) unsafe fn bind(&mut self, function: &Function, datatype: &Datatype) -> Option<&Arc<dyn UserOperator>> {
        let (binding, operator) = self.0[usize::from(function.commutes)].as_ref()?;
        binding.function.set(*function);
        binding.datatype.set(datatype);
        Some(operator)
    }

    /// Makes sure that [`UserOperators::bind`] has an operator for `function`.
    pub(crate) fn prepare(&mut self, function: &Function) {
        self.0[usize::from(function.commutes)].get_or_insert_with(|| {
            let binding = Arc::new(Binding { function: Cell::new(*function), datatype: Cell::new(std::ptr::null()) });
            (binding.clone(), binding)
        });
    }
}
