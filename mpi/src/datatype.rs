//! The host's datatypes. The predefined ones are described once, at start-up.

use crate::host::{self, Class, Handle, Layout};
use crate::layer::Layer;
use crate::report::{Refusal, Result};
use allhands_kernels::reduce::{Datatype, Datatype::*, Operator, kernel};

/// What a predefined datatype holds. Its width is the host's to say.
#[derive(Clone, Copy)]
#[repr(C)]
#[expect(dead_code, reason = "the shim makes them")]
pub(crate) enum Kind {
    Signed,
    Unsigned,
    Real,
    Complex,
    SignedWithInt,
    RealWithInt,
    TwoReals,
    Opaque,
}

pub(crate) struct Predefined {
    pub(crate) layout: Layout,
    /// For each operator, the element type if there is a kernel for the two.
    elements: [Option<Datatype>; Operator::ALL.len()],
}

impl Predefined {
    pub(crate) fn new(kind: Kind, layout: Layout) -> Self {
        let element = match (kind, layout.size) {
            (Kind::Signed, 1) => Some(I8),
            (Kind::Signed, 2) => Some(I16),
            (Kind::Signed, 4) => Some(I32),
            (Kind::Signed, 8) => Some(I64),
            (Kind::Unsigned, 1) => Some(U8),
            (Kind::Unsigned, 2) => Some(U16),
            (Kind::Unsigned, 4) => Some(U32),
            (Kind::Unsigned, 8) => Some(U64),
            (Kind::Real, 4) => Some(F32),
            (Kind::Real, 8) => Some(F64),
            (Kind::Complex, 8) => Some(Complex32),
            (Kind::Complex, 16) => Some(Complex64),
            (Kind::SignedWithInt, 6) => Some(I16I32),
            (Kind::SignedWithInt, 8) => Some(I32I32),
            (Kind::SignedWithInt, 12) => Some(I64I32),
            (Kind::RealWithInt, 8) => Some(F32I32),
            (Kind::RealWithInt, 12) => Some(F64I32),
            (Kind::TwoReals, 8) => Some(F32F32),
            (Kind::TwoReals, 16) => Some(F64F64),
            _ => None,
        };
        let element = element.filter(|element| element.bytes() as i64 == layout.extent);
        let elements = std::array::from_fn(|index| element.filter(|&it| kernel(it, Operator::ALL[index]).is_some()));
        Self { layout, elements }
    }

    /// The element type, if a kernel applies `operator` to it.
    #[inline(always)]
    pub(crate) fn element(&self, operator: Operator) -> Option<Datatype> {
        self.elements[operator as usize]
    }
}

impl Layer {
    /// # Safety
    /// `datatype` is live or null.
    #[inline(always)]
    pub(crate) unsafe fn layout(&self, datatype: Handle) -> Result<Layout> {
        if let Some(predefined) = self.datatypes.get(datatype) {
            return Ok(predefined.layout);
        }
        let mut layout = Layout::default();
        // SAFETY: the caller's promise.
        let is_valid = unsafe { host::host_layout(datatype, &mut layout) };
        if is_valid { Ok(layout) } else { Err(Refusal::fail(Class::Datatype, "a datatype is null or invalid")) }
    }
}

/// A stand-in for a derived datatype, which keeps that alive when the program frees it before its call is over.
pub(crate) struct Held(pub(crate) Handle);

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the handle came from `host_hold`.
        unsafe { host::host_release(self.0) }
    }
}
