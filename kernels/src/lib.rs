//! Loops over memory.
//!
//! This crate is internal to `allhands`: its interface may change in any release.

pub mod copy;
pub mod exact;
pub mod pack;
pub mod reduce;
