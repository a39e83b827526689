//! The host's operators. A predefined one has a [kernel](predefined), and the program's own is [called back](user).

mod predefined;
mod user;

pub(crate) use predefined::Kernels;
pub(crate) use user::{Function, UserOperators};

use allhands_kernels::reduce;

/// What an operator's handle stands for.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Operator {
    Predefined(reduce::Operator),
    User(Function),
}
