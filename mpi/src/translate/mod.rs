//! From MPI's arguments to the engine's `Call`.
//!
//! Every function here relies on the program's promise that the arguments which MPI calls significant are valid, and
//! reads no others.

mod reduction;
mod transfer;

use crate::arguments::Arguments;
use crate::communicator::Communicator;
use crate::host::{Class, Handle, Layout};
use crate::layer::Layer;
use crate::report::{Refusal, Result};
use crate::staging::{Access, Piece, Staging};
use allhands_coll::shape::{Collective, Collective::*, Holds, Shape};
use allhands_engine::ErrorKind;
use allhands_engine::call::{Call, ROOT_BYSTANDER, ROOT_SELF};

/// The counts and displacements of one buffer, kept from call to call so that none allocates.
#[derive(Default)]
struct Vector {
    counts: Vec<usize>,
    displacements: Vec<usize>,
}

/// Those of the input and of the output.
#[derive(Default)]
pub(crate) struct Vectors([Vector; 2]);

/// A call whose buffers have not been looked at yet.
pub(crate) struct Translation<'a> {
    layer: &'a Layer,
    communicator: &'a Communicator,
    arguments: &'a Arguments,
    shape: Shape,
    in_place: bool,
    is_root: bool,
    /// What the send and the receive buffer hold, where they are significant.
    holds: [Option<Holds>; 2],
    /// Whether the program may free its datatypes before the call is over.
    is_deferred: bool,
}

const READ: Access = Access { reads: true, writes: false };

fn count(value: i64) -> Result<usize> {
    usize::try_from(value).map_err(|_| Refusal::fail(Class::Count, format_args!("a count is {value}, below zero")))
}

fn product(count: usize, factor: usize) -> Result<usize> {
    let product = count.checked_mul(factor).filter(|&product| product <= isize::MAX as usize);
    product.ok_or_else(|| Refusal::fail(Class::Count, format_args!("{count} times {factor} is more than memory holds")))
}

impl<'a> Translation<'a> {
    pub(crate) fn new(
        layer: &'a Layer,
        communicator: &'a Communicator,
        arguments: &'a Arguments,
        collective: Collective,
        is_deferred: bool,
    ) -> Result<Self> {
        let (constants, is_inter, rank) = (&layer.constants, communicator.is_inter(), communicator.groups.rank);
        let (root, is_root, faces_root) = match arguments.root {
            _ if !collective.is_rooted() => (0, false, false),
            root if (root as usize) < communicator.partners() => (root as u32, !is_inter && root == rank, true),
            root if is_inter && root == constants.root => (ROOT_SELF, true, false),
            root if is_inter && root == constants.no_process => (ROOT_BYSTANDER, false, false),
            root => {
                let last = communicator.partners() - 1;
                return Err(Refusal::fail(Class::Root, format_args!("the root is {root}, but ranks are 0 to {last}")));
            }
        };
        let marked = if matches!(collective, Scatter | Scatterv) { &arguments.receive } else { &arguments.send };
        let in_place = marked.address == constants.in_place && (faces_root || !collective.is_rooted());
        let holds = collective.buffers(is_root, faces_root, rank == 0 && !in_place);
        let shape = Shape { root, ..Shape::new(collective) };
        if in_place && (is_inter || collective.is_rooted() && !is_root) {
            return Err(Refusal::fail(Class::Argument, "MPI_IN_PLACE is not allowed on this rank"));
        }
        Ok(Self { layer, communicator, arguments, shape, in_place, is_root, holds, is_deferred })
    }

    /// Whether the send and the receive arguments of a call that does not reduce mean anything.
    fn significant(&self) -> [bool; 2] {
        let scatters = matches!(self.shape.collective, Scatter | Scatterv);
        if self.in_place { [scatters, !scatters] } else { self.holds.map(|holds| holds.is_some()) }
    }

    /// The input and the output. In place, the engine takes the only buffer as its output.
    fn addresses(&self) -> [*mut u8; 2] {
        let (send, receive) = (self.arguments.send.address, self.arguments.receive.address);
        [send, if self.in_place && matches!(self.shape.collective, Scatter | Scatterv) { send } else { receive }]
    }

    /// Hands the call to `launch`, with its stages made and, if it `starts` now, filled.
    pub(crate) unsafe fn launch<R>(
        &self,
        starts: bool,
        launch: impl Fn(&Call) -> allhands_engine::Result<R>,
    ) -> Result<(R, Option<Box<Staging>>)> {
        let mut copies_input = false;
        loop {
            let mut staging = None;
            let fill_and_launch = |call: &Call, staging: &mut Option<Box<Staging>>| {
                if let Some(staging) = staging.as_mut().filter(|_| starts) {
                    // SAFETY: the program's promise.
                    unsafe { staging.fill() }?;
                }
                Ok(launch(call))
            };
            // SAFETY: the program's promise, which includes that no other thread starts a call on the communicator.
            let outcome = unsafe {
                let vectors = &mut *self.communicator.vectors.get();
                if self.shape.collective.reduces() {
                    self.reduce(vectors, &mut staging, copies_input, fill_and_launch)?
                } else {
                    self.transfer(vectors, &mut staging, copies_input, fill_and_launch)?
                }
            };
            match outcome {
                // MPI forbids an input that overlaps the output, but hosts tolerate it and programs rely on that.
                Err(error) if error.kind() == ErrorKind::Argument && !copies_input => copies_input = true,
                outcome => return Ok((outcome?, staging)),
            }
        }
    }

    unsafe fn piece(
        &self,
        address: *mut u8,
        count: usize,
        datatype: Handle,
        layout: Layout,
        staging: &mut Staging,
    ) -> Result<Piece> {
        // SAFETY: the program's promise.
        let datatype = if self.may_vanish(datatype) { unsafe { staging.hold(datatype) } } else { datatype };
        let packed_bytes = product(count, layout.size as usize)?;
        Ok(Piece { address, count: count as i64, datatype, offset: 0, packed_bytes, keeps_gaps: false })
    }

    fn may_vanish(&self, datatype: Handle) -> bool {
        self.is_deferred && self.layer.datatypes.get(datatype).is_none()
    }
}
