//! The datatypes and the operators that collectives name. `shim/datatypes.h` documents each function.

use crate::datatype::Kind;
use crate::host::Handle;
use crate::layer::Layer;
use crate::operator::{Function, Operator};
use allhands_kernels::reduce;

#[unsafe(no_mangle)]
unsafe extern "C" fn core_define_datatype(datatype: Handle, kind: Kind) {
    // SAFETY: a predefined datatype is live, or null where the host lacks it.
    _ = Layer::get().map(|layer| unsafe { layer.datatypes.define(datatype, kind) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_forget_datatype(datatype: Handle) {
    // SAFETY: the host is freeing the datatype.
    _ = Layer::get().map(|layer| unsafe { layer.datatypes.forget(datatype) });
}

#[unsafe(no_mangle)]
extern "C" fn core_define_operator(operator: Handle, index: usize) {
    _ = Layer::get().map(|layer| layer.operators.insert(operator, Operator::Predefined(reduce::Operator::ALL[index])));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_define_function(operator: Handle, function: Option<&Function>) {
    let Some(Layer { operators, .. }) = Layer::get() else { return };
    // A program may try to free a predefined operator, which the host refuses.
    if let Some(Operator::User(_)) = operators.get(operator) {
        // SAFETY: the program is making or freeing the operator, so it starts no call with it.
        unsafe { operators.remove(operator) };
    }
    _ = function.map(|&function| operators.insert(operator, Operator::User(function)));
}
