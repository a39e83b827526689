//! Collective algorithms as schedules, the checker that verifies them and the model that chooses among them.
//!
//! This crate only describes: it moves no data and knows no transport. It is internal to `allhands`, so its interface
//! may change in any release.

#![forbid(unsafe_code)]

pub mod algorithms;
pub mod checker;
pub mod placement;
pub mod schedule;
pub mod selection;
pub mod shape;
