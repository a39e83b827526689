//! Loops over memory.
//!
//! This crate is internal to `allhands`: its interface may change in any release.

pub mod exact;
pub mod reduce;
