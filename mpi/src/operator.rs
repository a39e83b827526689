//! Operators that have no kernel: the program's own, and the shim's for `long double`.

use crate::host::{self, Function, Handle};
use allhands_engine::call::UserOperator;
use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::Arc;

/// The most pairs of a function and a datatype that are remembered.
const MAX_BOUND: usize = 256;

/// A function with the datatype that it is told of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Bound {
    function: Function,
    datatype: Handle,
    fortran_datatype: c_int,
    extent: usize,
}

impl UserOperator for Bound {
    unsafe fn apply(&self, left: *const u8, right: *mut u8, bytes: usize) -> Result<(), String> {
        let count = c_int::try_from(bytes / self.extent).map_err(|cause| cause.to_string())?;
        // SAFETY: the caller's promise, and the program's that the function suits the datatype.
        unsafe { host::host_apply(&self.function, left, right, count, self.datatype, self.fortran_datatype) };
        Ok(())
    }

    fn commutes(&self) -> bool {
        self.function.commutes
    }
}

#[derive(Default)]
pub(crate) struct Functions {
    /// What the program gave to `MPI_Op_create`. Calling it directly keeps the helper thread out of MPI.
    pub(crate) created: HashMap<Handle, Function>,
    /// The engine finds its plans by the operator's address.
    bound: HashMap<Bound, Arc<dyn UserOperator>>,
}

impl Functions {
    pub(crate) fn find(&self, operator: Handle, datatype: Handle) -> Option<Function> {
        let mut extended = Function { address: 0, convention: 0, commutes: true };
        (self.created.get(&operator).copied())
            .or_else(|| host::host_extended(datatype, operator, &mut extended).then_some(extended))
    }

    pub(crate) fn bind(
        &mut self,
        function: Function,
        datatype: Handle,
        fortran_datatype: c_int,
        extent: usize,
    ) -> Arc<dyn UserOperator> {
        if self.bound.len() == MAX_BOUND {
            self.bound.clear();
        }
        let bound = Bound { function, datatype, fortran_datatype, extent };
        self.bound.entry(bound).or_insert_with(|| Arc::new(bound)).clone()
    }
}
