//! The engine that runs schedules, and teams and windows on top of it.
//!
//! Modules import only from later ones in this list: `any`, `window`, `team`, `engine`, `traffic`, `message`,
//! `executor`, `plan`, the rest.
//!
//! This crate is internal to `allhands`: its interface may change in any release.

pub mod agreement;
pub mod any;
pub mod call;
mod caller;
mod config;
pub mod engine;
mod error;
mod executor;
mod members;
pub mod message;
#[cfg(test)]
#[path = "../../transport/tests/model/mod.rs"]
mod model;
mod notes;
mod plan;
mod signature;
pub mod strides;
pub mod team;
mod traffic;
pub mod way;
pub mod window;

pub use error::{Error, ErrorKind, Result};
