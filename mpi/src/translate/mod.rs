//! From MPI's arguments to the engine's `Call`.
//!
//! The translation is written once and compiled twice. The *short path* inlines it for one collective and gives it no
//! [`Staging`], so all that remains is the usual call: one whose datatypes are known, and need no stage. It leaves negative
//! counts, null buffers and overlaps for the engine to refuse. Whatever it gives up on, or the engine refuses, is
//! translated again by [`Translation::launch`], which describes datatypes, stages buffers and names mistakes.
//!
//! Every function here relies on the program's promise that the arguments which MPI calls significant are valid, and
//! follows no pointer among the others.

mod obstacle;
mod reduction;
mod transfer;
mod vector;

use crate::arguments::{Arguments, Form, collective, is_alltoallw};
use crate::communicator::Communicator;
use crate::datatype::{Datatype, Layout};
use crate::host::{Class, Handle};
use crate::layer::Layer;
use crate::report::{Reason, Refusal};
use crate::staging::{Staged, Staging};
use allhands_coll::placement::Neighbours;
use allhands_coll::shape::{Collective, Collective::*, Holds, Shape};
use allhands_engine::ErrorKind;
use allhands_engine::call::{Call, Irregular, ROOT_BYSTANDER, ROOT_SELF};
use obstacle::{Obstacle, Side};
use std::mem::MaybeUninit;
use std::sync::Arc;

type Result<T> = std::result::Result<T, Obstacle>;

/// No data lies below this address, so a buffer there is a null pointer and not `MPI_BOTTOM`.
const LOWEST_ADDRESS: usize = 4096;

/// Which buffers are staged although they are dense. MPI forbids buffers and blocks that overlap, and the engine refuses
/// them, but hosts tolerate them and programs rely on that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Copies {
    None,
    Input,
    Both,
}

/// A call as the program made it.
#[derive(Clone, Copy)]
pub(crate) struct Translation<'a> {
    pub(crate) layer: &'a Layer,
    communicator: &'a Communicator,
    arguments: &'a Arguments,
    collective: Collective,
    /// Whether each block has a datatype of its own, and displacements are in bytes.
    is_alltoallw: bool,
    form: Form,
}

/// One attempt at a translation, with this rank's part in the call worked out.
struct Attempt<'a, 's, const IS_SHORT: bool> {
    layer: &'a Layer,
    communicator: &'a Communicator,
    arguments: &'a Arguments,
    shape: Shape,
    is_alltoallw: bool,
    is_inter: bool,
    /// The ranks that the call exchanges data with.
    partners: usize,
    /// In a neighbourhood collective, these stand for them.
    neighbours: Option<&'a Neighbours>,
    is_root: bool,
    in_place: bool,
    /// What the send and the receive buffer hold, where they are significant.
    holds: [Option<Holds>; 2],
    /// Most calls name one datatype twice.
    last_datatype: Option<(Handle, &'a Arc<Datatype>)>,
    copies: Copies,
    /// The short path has none.
    staging: Option<&'s mut Staging>,
}

impl<'a> Translation<'a> {
    /// `number` is that of the `arguments`, which the caller may know as a constant.
    #[inline(always)]
    pub(crate) fn new(
        layer: &'a Layer,
        communicator: &'a Communicator,
        arguments: &'a Arguments,
        number: usize,
        form: Form,
    ) -> Self {
        Self {
            layer,
            communicator,
            arguments,
            collective: collective(number),
            is_alltoallw: is_alltoallw(number),
            form,
        }
    }

    /// The call, if it is a usual one. It may borrow `irregular`. If a blocking call's output is a few
    /// [pairs](crate::pairs), which the caller must stage, their layout comes with it.
    ///
    /// # Safety
    /// The program's promise, which includes that no other thread starts a call on the communicator.
    #[inline(always)]
    pub(crate) unsafe fn short(
        self,
        irregular: &'a mut MaybeUninit<Irregular<'a>>,
    ) -> Option<(Call<'a>, Option<&'a Layout>)> {
        // SAFETY: the caller's promise.
        unsafe { self.attempt::<true>(Copies::None, None, irregular) }.ok()
    }

    /// Hands any call to `launch`, with its stages made and, if it starts now, filled. While the engine refuses the
    /// arguments, it tries again with more `copies`.
    ///
    /// # Safety
    /// As for [`Translation::short`].
    #[inline(always)]
    pub(crate) unsafe fn launch<R>(
        self,
        staging: &mut Staging,
        mut copies: Copies,
        launch: impl Fn(&Call) -> allhands_engine::Result<R>,
    ) -> crate::report::Result<R> {
        self.check_graph()?;
        loop {
            let mut irregular = MaybeUninit::uninit();
            // SAFETY: the caller's promise.
            match unsafe { self.attempt::<false>(copies, Some(staging), &mut irregular) } {
                Err(Obstacle::Overlap) => {}
                Err(obstacle) => return Err(obstacle.into()),
                Ok((call, _)) => {
                    if self.form != Form::Persistent {
                        // SAFETY: the same.
                        unsafe { staging.fill() }?;
                    }
                    match launch(&call) {
                        Err(error) if error.kind() == ErrorKind::Argument && copies < Copies::Both => {}
                        outcome => return Ok(outcome?),
                    }
                }
            }
            staging.clear();
            copies = if copies == Copies::None { Copies::Input } else { Copies::Both };
        }
    }

    /// Finds the mistakes that [`Translation::launch`] would, without the engine.
    ///
    /// # Safety
    /// As for [`Translation::short`].
    pub(crate) unsafe fn check(self) -> crate::report::Result<()> {
        self.check_graph()?;
        let (mut staging, mut irregular) = (Staging::lasting(), MaybeUninit::uninit());
        // SAFETY: the caller's promise.
        match unsafe { self.attempt::<false>(Copies::Both, Some(&mut staging), &mut irregular) } {
            // The call itself may need no stage.
            Ok(_) | Err(Obstacle::NoMemory(_)) => Ok(()),
            Err(obstacle) => Err(obstacle.into()),
        }
    }

    #[inline(always)]
    fn check_graph(self) -> crate::report::Result<()> {
        let dispute = self.communicator.dispute.filter(|_| self.collective.is_neighbourhood());
        dispute.map_or(Ok(()), |dispute| Err(Refusal::fail(Class::NotSame, dispute)))
    }

    #[inline(always)]
    unsafe fn attempt<const IS_SHORT: bool>(
        self,
        copies: Copies,
        staging: Option<&mut Staging>,
        irregular: &'a mut MaybeUninit<Irregular<'a>>,
    ) -> Result<(Call<'a>, Option<&'a Layout>)> {
        let Self { layer, communicator, arguments, collective, is_alltoallw, form } = self;
        let (constants, is_inter, rank) = (&layer.constants, communicator.is_inter(), communicator.groups.rank);
        if collective == Barrier {
            return Ok((Call::new(Barrier), None));
        } else if IS_SHORT && (is_inter || collective.is_neighbourhood() && communicator.dispute.is_some()) {
            return Err(Obstacle::Unusual);
        }
        let partners = communicator.partners();
        let neighbours = match collective.is_neighbourhood() {
            true => Some(communicator.team.members().neighbours().ok_or(Obstacle::Pass(Reason::NoTopology))?),
            false => None,
        };
        let (root, is_root, faces_root) = match arguments.root {
            _ if !collective.is_rooted() => (0, false, false),
            root if (root as usize) < partners => (root as u32, !is_inter && root == rank, true),
            root if is_inter && root == constants.root => (ROOT_SELF, true, false),
            root if is_inter && root == constants.no_process => (ROOT_BYSTANDER, false, false),
            root => return Err(Obstacle::Root { root, ranks: partners }),
        };
        let marked = if matches!(collective, Scatter | Scatterv) { &arguments.receive } else { &arguments.send };
        let may_be_in_place = !is_inter && collective != Bcast && (is_root || !collective.is_rooted());
        let in_place = may_be_in_place && neighbours.is_none() && marked.address == constants.in_place;
        let holds = collective.buffers(is_root, faces_root, rank == 0 && !in_place);
        let shape = Shape { root, ..Shape::new(collective) };
        let mut attempt = Attempt::<IS_SHORT> {
            last_datatype: None,
            layer,
            communicator,
            arguments,
            shape,
            is_alltoallw,
            is_inter,
            partners,
            neighbours,
            is_root,
            in_place,
            holds,
            copies,
            staging,
        };
        // SAFETY: the caller's promise.
        unsafe {
            let workspace = &mut *communicator.workspace.get();
            if collective.reduces() {
                attempt.reduce(form == Form::Blocking, workspace, irregular)
            } else {
                Ok((attempt.transfer(workspace, irregular)?, None))
            }
        }
    }
}

impl<'a, const IS_SHORT: bool> Attempt<'a, '_, IS_SHORT> {
    /// In a neighbourhood collective, whom the blocks of one side go to or come from.
    #[inline(always)]
    fn edges(&self, side: Side) -> Option<&'a [Option<u32>]> {
        self.neighbours.map(|it| if side == Side::Send { &it.destinations[..] } else { &it.sources[..] })
    }

    /// How many blocks a side has, where it holds many.
    #[inline(always)]
    fn blocks(&self, side: Side) -> usize {
        self.edges(side).map_or(self.partners, |edges| edges.len())
    }

    /// Whether one of those is a missing neighbour's, which must not be touched.
    #[inline(always)]
    fn is_missing(&self, side: Side, block: usize) -> bool {
        self.edges(side).is_some_and(|edges| edges[block].is_none())
    }

    /// A datatype that has been described. The handle may be any number.
    #[inline(always)]
    fn known_datatype(&mut self, handle: Handle) -> Option<&'a Arc<Datatype>> {
        let datatype = match self.last_datatype {
            Some((last, datatype)) if last == handle => datatype,
            _ => self.layer.datatypes.get(handle)?,
        };
        self.last_datatype = Some((handle, datatype));
        Some(datatype)
    }

    #[inline(always)]
    unsafe fn datatype(&mut self, handle: Handle) -> Result<&'a Arc<Datatype>> {
        match self.known_datatype(handle) {
            Some(datatype) => Ok(datatype),
            None if IS_SHORT => Err(Obstacle::Unusual),
            // SAFETY: the program's promise.
            None => unsafe { self.layer.datatypes.describe(handle) }.ok_or(Obstacle::Datatype),
        }
    }

    /// On the short path a negative count becomes one that the engine refuses.
    #[inline(always)]
    fn count(&self, count: i64) -> Result<usize> {
        if count < 0 && !IS_SHORT { Err(Obstacle::NegativeCount(count)) } else { Ok(count as usize) }
    }

    /// Refuses an address that is no buffer's, for elements that are not empty.
    #[inline(always)]
    fn check_address(&self, side: Side, buffer: *mut u8, elements: *mut u8, datatype: &Datatype) -> Result<()> {
        if buffer == self.layer.constants.in_place {
            Err(Obstacle::InPlace(side))
        } else if (!IS_SHORT || self.is_alltoallw)
            && elements.addr().wrapping_add_signed(datatype.layout.first) < LOWEST_ADDRESS
        {
            Err(Obstacle::NullBuffer(side))
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    fn must_copy(&self, side: Side) -> bool {
        self.copies >= if side == Side::Send { Copies::Input } else { Copies::Both }
    }

    /// Where the first `bytes` packed bytes of `elements` are, if the engine can use them there.
    #[inline(always)]
    fn usable(&self, side: Side, elements: *mut u8, datatype: &Datatype, bytes: usize) -> Option<*mut u8> {
        if IS_SHORT {
            return datatype.is_dense.then_some(elements);
        }
        datatype.adjacent(bytes).filter(|_| !self.must_copy(side)).map(|offset| elements.wrapping_offset(offset))
    }

    #[inline(always)]
    fn new_stage(&mut self, bytes: usize) -> Result<*mut u8> {
        self.staging.as_mut().ok_or(Obstacle::Unusual)?.arena.allocate(bytes).ok_or(Obstacle::NoMemory(bytes))
    }

    #[inline(always)]
    unsafe fn stage(&mut self, staged: Staged, datatype: &Arc<Datatype>) {
        if let Some(staging) = &mut self.staging {
            // SAFETY: the program's promise that the datatype is live.
            unsafe { staging.add(staged, datatype) }
        }
    }
}

#[inline(always)]
fn product(count: usize, factor: usize) -> Result<usize> {
    count.checked_mul(factor).filter(|&product| product <= isize::MAX as usize).ok_or(Obstacle::Overflow)
}
