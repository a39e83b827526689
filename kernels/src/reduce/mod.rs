//! What a reduction computes: element types, operators and the kernels that combine two buffers.
//!
//! `docs/arithmetic.md` specifies the results.

mod kernels;
mod rules;
#[cfg(test)]
mod tests;
mod types;

pub use kernels::{InstructionSet, Kernel, kernel};
pub use types::{Datatype, Operator};
