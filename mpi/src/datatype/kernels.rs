//! The predefined operators on a predefined datatype.
//!
//! Only the pairs that MPI defines have a kernel here. Hosts differ in which others they allow, so those go to the host.

use super::host::{Kind, Layout};
use crate::host::Handle;
use allhands_engine::call::UserOperator;
use allhands_kernels::reduce::{Datatype, Datatype::*, Operator, Operator::*, kernel};
use std::sync::Arc;

type ExtendedFunction = unsafe extern "C" fn(left: *const u8, right: *mut u8, count: usize);

unsafe extern "C" {
    safe fn host_extended(datatype: Handle, index: usize) -> Option<ExtendedFunction>;
}

/// The shim's kernel for a type that is built on `long double`, which Rust lacks.
struct Extended {
    function: ExtendedFunction,
    extent: usize,
}

impl UserOperator for Extended {
    unsafe fn apply(&self, left: *const u8, right: *mut u8, bytes: usize) -> Result<(), String> {
        // SAFETY: the caller's promise.
        unsafe { (self.function)(left, right, bytes / self.extent) };
        Ok(())
    }

    fn commutes(&self) -> bool {
        true
    }
}

/// A datatype's kernel for each operator. They work on whole extents, padding included.
#[derive(Default)]
pub(crate) struct Kernels {
    elements: [Option<Datatype>; Operator::ALL.len()],
    extended: [Option<Arc<dyn UserOperator>>; Operator::ALL.len()],
}

impl Kernels {
    pub(crate) fn new(datatype: Handle, kind: Kind, layout: Layout) -> Self {
        let extent = layout.extent as usize;
        let element = element(kind, layout.size).filter(|element| element.bytes() == extent);
        let elements = std::array::from_fn(|index| {
            let operator = Operator::ALL[index];
            element.filter(|&element| allows(kind, operator) && kernel(element, operator).is_some())
        });
        let extended = std::array::from_fn(|index| {
            host_extended(datatype, index).map(|function| Arc::new(Extended { function, extent }) as _)
        });
        Self { elements, extended }
    }

    /// The element type, if the engine has a kernel for it and `operator`.
    #[inline(always)]
    pub(crate) fn element(&self, operator: Operator) -> Option<Datatype> {
        self.elements[operator as usize]
    }

    /// The shim's kernel, if it has one.
    pub(crate) fn extended(&self, operator: Operator) -> Option<&Arc<dyn UserOperator>> {
        self.extended[operator as usize].as_ref()
    }
}

/// MPI's rules, where they are narrower than the kernels'.
fn allows(kind: Kind, operator: Operator) -> bool {
    match kind {
        Kind::FortranInteger => !matches!(operator, And | Or | Xor),
        Kind::Bits => matches!(operator, BitAnd | BitOr | BitXor),
        Kind::Logical => matches!(operator, And | Or | Xor),
        _ => true,
    }
}

fn element(kind: Kind, size: usize) -> Option<Datatype> {
    let sizes: &[_] = match kind {
        Kind::Signed | Kind::FortranInteger => &[(1, I8), (2, I16), (4, I32), (8, I64)],
        Kind::Unsigned | Kind::Bits | Kind::Logical => &[(1, U8), (2, U16), (4, U32), (8, U64)],
        Kind::Real => &[(4, F32), (8, F64)],
        Kind::Complex => &[(8, Complex32), (16, Complex64)],
        Kind::SignedWithInt => &[(6, I16I32), (8, I32I32), (12, I64I32)],
        Kind::RealWithInt => &[(8, F32I32), (12, F64I32)],
        Kind::TwoReals => &[(8, F32F32), (16, F64F64)],
        Kind::LongReal => &[],
    };
    sizes.iter().find(|&&(bytes, _)| bytes == size).map(|&(_, element)| element)
}
