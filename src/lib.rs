//! Collectives and one-sided transport for HPC codes.
//!
//! Every rank of a job runs the same program and makes the same calls on a [`Team`]. Start the ranks with
//! `allhands run -n 4`, `srun` or an MPI's launcher; with no launcher the program is a job of one rank.
//!
//! ```
//! use allhands::Op;
//!
//! let world = allhands::init()?;
//! let total = world.allreduce_value(world.rank() + 1, Op::Sum)?;
//! assert_eq!(total, world.size() * (world.size() + 1) / 2);
//! # Ok::<(), allhands::Error>(())
//! ```
//!
//! A [`Call`] describes one collective or message, and there are three ways to drive it:
//!
//! | form | how | buffers |
//! | --- | --- | --- |
//! | blocking | [`Team::run`], or the method named after the collective | borrowed |
//! | non-blocking | [`Team::start`], or [`Scope::start`] inside [`scope`] | owned, or borrowed for the scope |
//! | persistent | [`Team::persist`] | owned |
//!
//! To test a program on several ranks under `cargo test`, see [`simulate()`].
//! Floating-point reductions give the same bits whatever the algorithm, transport or placement: see [`Order`].
//! For buffers with gaps, see [`Strides`]. For one-sided puts, gets and atomics, see [`Window`].

mod active;
mod any;
mod buffers;
mod call;
mod collectives;
mod data;
mod element;
mod ends;
mod held;
mod init;
mod message;
mod neighbourhood;
mod persistent;
mod recovery;
mod registered;
mod request;
#[cfg(feature = "serde")]
mod serialized;
mod simulate;
mod strides;
mod team;
mod values;
mod window;
mod window_transfer;

pub use active::Sender;
pub use allhands_coll::shape::{Mode, Order};
pub use allhands_derive::AnyBitPattern;
pub use allhands_engine::team::{Level, Threads};
pub use allhands_engine::{Error, ErrorKind, Result};
pub use allhands_kernels::reduce::Operator as Op;
pub use any::{Waitable, wait_any};
pub use buffers::{Blocks, InPlace, Input, Output};
pub use bytemuck;
pub use call::{Call, Root};
pub use data::Data;
pub use element::{Element, Located, Operator, UserOp};
pub use ends::{Any, Peer, Received, Tag};
pub use half::{bf16, f16};
pub use init::{Options, init};
pub use num_complex::Complex;
pub use persistent::Persistent;
pub use registered::{Registered, Unregistered};
pub use request::{Request, Scope, scope};
pub use simulate::{simulate, simulate_on};
pub use strides::Strides;
pub use team::{SendTeam, Team};
pub use traits::*;
pub use window::Window;
pub use window_transfer::Transfer;

/// Bytemuck has a trait and a derive macro of this name. Through a glob, the macro gives way to this crate's own.
mod traits {
    #[doc(inline)]
    pub use bytemuck::AnyBitPattern;
}

#[cfg(doctest)]
#[doc = include_str!("../tests/compile_fail/buffers.md")]
struct BuffersInFlight;
