//! The engine that runs schedules, and teams and windows on top of it.
//!
//! This crate is internal to `allhands`: its interface may change in any release.

pub mod call;
pub mod engine;
mod error;
pub mod team;
pub mod window;

pub use error::{Error, ErrorKind, Result};
