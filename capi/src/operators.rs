//! The numbers of types and operators, and the user's operators.

use crate::arguments::{MAX_BUFFER_BYTES, Out, required, unknown};
use crate::boundary::enter;
use crate::handles::{self, Handle};
use crate::objects::{Combine, Function, UserFunction};
use allhands_engine::call::UserOperator;
use allhands_engine::engine::MAX_ELEMENT_BYTES;
use allhands_engine::{Error, Result};
use allhands_kernels::reduce::Datatype::{self, *};
use allhands_kernels::reduce::Operator::{self, *};
use std::ffi::{c_int, c_void};
use std::sync::Arc;

// The header's numbering, spelt out so that the internal enums stay free to change. The two ranges are apart, so that
// a type and an operator in each other's place are noticed.
const FIRST_TYPE: i64 = 101;
static TYPES: [Datatype; 21] = [
    I8, I16, I32, I64, U8, U16, U32, U64, F16, Bf16, F32, F64, Complex32, Complex64, F32I32, F64I32, I16I32, I32I32,
    I64I32, F32F32, F64F64,
];
const FIRST_OPERATOR: i64 = 201;
static OPERATORS: [Operator; 12] = [Sum, Product, Min, Max, BitAnd, BitOr, BitXor, And, Or, Xor, MinLoc, MaxLoc];

/// What an `ah_type` stands for.
#[derive(Clone, Copy)]
pub(crate) struct Element {
    pub(crate) bytes: usize,
    /// Absent for `AH_BYTES`.
    pub(crate) datatype: Option<Datatype>,
}

impl Element {
    #[inline(always)]
    pub(crate) fn new(number: i64) -> Result<Self> {
        match (TYPES.get(number.wrapping_sub(FIRST_TYPE) as usize), number.unsigned_abs() as usize) {
            (Some(&datatype), _) => Ok(Self { bytes: datatype.bytes(), datatype: Some(datatype) }),
            (None, bytes @ ..=MAX_BUFFER_BYTES) if number < 0 => Ok(Self { bytes, datatype: None }),
            _ => Err(unknown(number, "a type; give one such as AH_F64, or AH_BYTES of a size above 0")),
        }
    }
}

#[inline(always)]
pub(crate) fn builtin(number: i64) -> Option<Operator> {
    OPERATORS.get(number.wrapping_sub(FIRST_OPERATOR) as usize).copied()
}

/// The user's operator that `number` names, if it takes such elements.
pub(crate) fn user(number: i64, element: Element) -> Result<Arc<dyn UserOperator>> {
    if number < 2 * FIRST_OPERATOR {
        return Err(unknown(number, "an operator; give one such as AH_SUM, or one from ah_op_create"));
    }
    Handle(number as u64).with(|UserFunction(function)| match function.element_bytes == element.bytes {
        true => Ok(function.clone() as Arc<dyn UserOperator>),
        false => Err(Error::argument(format_args!(
            "the operator was made for elements of {} bytes, but the type has {}",
            function.element_bytes, element.bytes
        ))),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_op_create(
    function: Option<Combine>,
    context: *mut c_void,
    datatype: i64,
    commutes: c_int,
    made: Out<Handle>,
) -> c_int {
    enter(|| {
        let made = required("made", made)?;
        *made = Handle::NULL;
        let (combine, element_bytes) = (required("function", function)?, Element::new(datatype)?.bytes);
        if element_bytes > MAX_ELEMENT_BYTES {
            let cause = format_args!("an element has {element_bytes} bytes, but an operator takes {MAX_ELEMENT_BYTES}");
            return Err(Error::argument(format_args!("{cause} at most")));
        }
        handles::check_room()?;
        let function = Function { combine, context, element_bytes, commutes: commutes != 0 };
        *made = Handle::new(UserFunction(Arc::new(function)), None);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ah_op_free(op: Out<Handle>) -> c_int {
    enter(|| {
        let op = required("op", op)?;
        if let Some(builtin) = builtin(op.0 as i64) {
            return Err(Error::argument(format_args!("{builtin} is built in, and cannot be freed")));
        }
        op.with(|_: &UserFunction| Ok(()))?;
        op.remove();
        Ok(())
    })
}
