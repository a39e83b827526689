//! `liballhands`: the functions of `include/allhands.h`, which documents them.
//!
//! Each runs inside `boundary::enter`, which turns errors and panics into statuses, finds its objects through the table
//! of `handles`, and checks its `arguments`. Every unsafe function here has one contract, the header's: a pointer that
//! is not null points to as much as the header says.

mod abort;
mod active;
mod arguments;
mod boundary;
mod buffers;
mod call;
mod collectives;
mod handles;
mod job;
mod messages;
mod neighbourhood;
mod objects;
mod operators;
mod recovery;
mod requests;
mod sparse;
mod strides;
mod teams;
mod windows;
