//! The core of `liballhands_mpi.so`, which serves an unchanged MPI program's collectives.
//!
//! All that depends on `mpi.h` is in `shim/`, so one build of this crate fits every MPI. The shim calls [`entry`], and
//! is called through [`host`]. A collective finds its team in [`registry`], becomes a `Call` in [`translate`], with
//! [`staging`] for data that has gaps. If it does not block, it lives on as a [`request`], which [`progress`] keeps
//! moving.

mod arguments;
mod communicator;
mod compare;
mod datatype;
mod directory;
mod entry;
mod host;
mod layer;
mod operation;
mod operator;
mod pairs;
mod progress;
mod quota;
mod registry;
mod report;
mod request;
mod routing;
mod staging;
mod topology;
mod translate;
mod workspace;
