//! `allhands._native`, the compiled half of the Python package. `allhands/_native.pyi` describes it.
//!
//! No Python code runs inside the engine, so a thread may take the engine's lock while it holds the GIL.

#![cfg(feature = "extension")]

mod buffer;
mod collective;
mod element;
mod error;
mod job;
mod message;
mod request;
mod team;
mod wait;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        buffer::Region,
        job::{command, join, join_with},
        request::{Received, Request, wait_any},
        team::Team,
    };
    use allhands_coll::shape::Collective;
    use pyo3::prelude::*;

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
        Collective::NUMBERED.iter().try_for_each(|&it| module.add(it.name().to_uppercase(), it as u8))
    }
}
