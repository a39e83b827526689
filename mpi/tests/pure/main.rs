//! The parts of the layer that need no MPI. The library links only with the shim, so their source is included here.
#![expect(dead_code, reason = "the rest of the layer uses what these tests do not")]

#[path = "../../src/operation.rs"]
mod operation;

#[path = "../../src/routing"]
mod routing {
    pub(crate) mod pass;
}

#[path = "../../src/compare"]
mod compare {
    pub(crate) mod estimate;
    pub(crate) mod summary;
    pub(crate) mod turns;
}

mod comparison;
mod pass_list;

fn named(name: &str) -> operation::Operation {
    operation::Operation::all().find(|operation| operation.name() == name).unwrap()
}
