//! The description of a collective call, and its translation for the engine.

use crate::data::{Staging, is_plain};
use crate::ends::Ends;
use crate::{Blocks, Data, Error, Input, Mode, Op, Order, Output, Result, Strides};
use allhands_coll::shape::{Collective, Holds, Shape};
use allhands_engine::call::{self, Irregular, Memory, ROOT_BYSTANDER, ROOT_SELF, Reduction};
use allhands_engine::engine::Members;
use allhands_engine::strides;
use std::marker::PhantomData;

/// The root of a rooted call. A `usize` converts to [`Root::Rank`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Root {
    /// A rank of the team, or of an inter-team's other group.
    Rank(usize),
    /// This rank: how the root of a call on an inter-team names itself.
    Here,
    /// Another rank of this rank's own group in an inter-team. This rank moves no data.
    Bystander,
}

impl From<usize> for Root {
    #[inline(always)]
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

/// One collective call or [message](Call::send) on elements of type `T`, with input `I` and output `O`.
///
/// The buffers' lengths give the counts. A buffer that means nothing on this rank, such as the output of a gather off
/// its root, is ignored.
///
/// ```
/// use allhands::{Call, Mode};
///
/// # let world = allhands::init()?;
/// let mut step = [0.25];
/// world.run(Call::bcast(&mut step, 0).exit(Mode::All))?;
/// assert_eq!(step, [0.25]);
/// # Ok::<(), allhands::Error>(())
/// ```
#[must_use = "a call does nothing until a team runs it"]
pub struct Call<'a, T, I, O> {
    pub(crate) arguments: Arguments<'a>,
    pub(crate) buffers: (I, O),
    pub(crate) element: PhantomData<fn(T) -> T>,
}

impl<'a, T, I, O> Call<'a, T, I, O> {
    /// Sets how far the call synchronises before data moves. All ranks must give the same.
    pub fn entry(mut self, mode: Mode) -> Self {
        self.arguments.shape.entry = mode;
        self
    }

    /// Sets how far the call synchronises before it is over. All ranks must give the same.
    pub fn exit(mut self, mode: Mode) -> Self {
        self.arguments.shape.exit = mode;
        self
    }

    /// Sets how a reduction may order its operands. All ranks must give the same.
    pub fn order(mut self, order: Order) -> Self {
        self.arguments.shape.order = order;
        self
    }

    /// Reads only these elements of the input. A call that reduces takes no strides, and a bcast has only an output.
    pub fn input_strides(mut self, strides: &'a Strides<T>) -> Self {
        self.arguments.strides[0] = Some(&strides.0);
        self
    }

    /// Uses only these elements of the output. A call that reduces takes no strides.
    pub fn output_strides(mut self, strides: &'a Strides<T>) -> Self {
        self.arguments.strides[1] = Some(&strides.0);
        self
    }
}

/// All of a call but its buffers.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a> {
    pub(crate) shape: Shape,
    /// A message has these, and no collective.
    pub(crate) ends: Option<Ends>,
    pub(crate) root: Root,
    pub(crate) reduction: Reduction<'a>,
    pub(crate) blocks: [Option<Blocks<'a>>; 2],
    pub(crate) strides: [Option<&'a strides::Strides>; 2],
}

impl Arguments<'_> {
    #[inline(always)]
    pub(crate) fn new(collective: Collective) -> Self {
        Self {
            shape: Shape::new(collective),
            ends: None,
            root: Root::Rank(0),
            reduction: Reduction::None,
            blocks: [None; 2],
            strides: [None; 2],
        }
    }

    /// Works out the counts, and passes the engine's form of the call to `drive`. Its output is in `staging`, if
    /// the type needs that.
    #[inline(always)]
    pub(crate) fn describe<T: Data, I: Input<T>, O: Output<T>, R>(
        &self,
        (input, output): &mut (I, O),
        staging: &mut Staging,
        members: &Members,
        drive: impl FnOnce(&call::Call) -> Result<R>,
    ) -> Result<R> {
        let (input, output, collective) = (input.elements(), output.elements_mut(), self.shape.collective);
        if !is_plain::<T>() && matches!(self.reduction, Reduction::Builtin(_, Op::Sum)) {
            return Err(Error::argument(format_args!(
                "{collective}: a sum of bools is no bool; use Op::Or, or count with integers"
            )));
        }
        let is_inter = members.placement.is_inter();
        let root = match self.root {
            Root::Rank(rank) if rank < ROOT_BYSTANDER as usize => rank as u32,
            Root::Rank(rank) => return Err(Error::argument(format_args!("{collective}: no team has root {rank}"))),
            Root::Here => ROOT_SELF,
            Root::Bystander => ROOT_BYSTANDER,
        };
        let is_root = root == ROOT_SELF || !is_inter && root == members.rank;
        let [reads, writes] = collective.buffers(is_root, !is_inter || root < ROOT_BYSTANDER, members.rank == 0);

        // From here on, a buffer's length is the number of its elements that the call uses.
        let (mut lengths, mut patterns) = ([input.len(), output.len()], [None; 2]);
        let is_used =
            if I::IN_PLACE { [false, writes.or(reads).is_some()] } else { [reads.is_some(), writes.is_some()] };
        for (side, name) in [(0, "input"), (1, "output")] {
            let Some(strides) = self.strides[side] else { continue };
            let pattern = strides.pattern(collective, side == 0, size_of::<T>())?;
            (lengths[side], patterns[side]) = match is_used[side] {
                false => (0, None),
                true if strides.span() <= lengths[side] => (strides.count(), pattern),
                true => return Err(beyond(collective, name, lengths[side], strides.span())),
            };
        }

        let count = |holds, side: usize| match holds {
            Some(Holds::Many) if collective.is_vector() => Ok(None),
            Some(Holds::Many) => match members.blocks(collective)?[side] {
                0 => Ok(None),
                blocks if lengths[side].is_multiple_of(blocks) => Ok(Some(lengths[side] / blocks)),
                blocks => Err(uneven(collective, ["input", "output"][side], lengths[side], blocks)),
            },
            holds => Ok(holds.map(|_| lengths[side])),
        };
        let (read, written) = match I::IN_PLACE {
            true => (None, count(if reads == Some(Holds::Many) { reads } else { writes.or(reads) }, 1)?),
            false => (count(reads, 0)?, count(writes, 1)?),
        };
        let counts = [read.or(written).unwrap_or(0), written.or(read).unwrap_or(0)];
        if counts[0] != counts[1] && (!is_inter || collective.is_elementwise()) {
            return Err(unequal(collective, lengths[0], lengths[1], counts));
        }
        let blocks = |side: usize| self.blocks[side].map_or(call::Blocks::Equal(counts[side]), |blocks| blocks.0);
        let irregular = (collective.is_vector() || counts[0] != counts[1])
            .then(|| Irregular { input: blocks(0), output: blocks(1) });
        drive(&call::Call {
            shape: Shape { root, ..self.shape },
            in_place: I::IN_PLACE,
            input: Memory { start: input.as_ptr().cast_mut().cast(), bytes: lengths[0] * size_of::<T>() },
            output: Memory { bytes: lengths[1] * size_of::<T>(), start: staging.place(output) },
            element_bytes: size_of::<T>(),
            count: counts[0],
            irregular: irregular.as_ref(),
            reduction: self.reduction,
            patterns,
        })
    }
}

#[cold]
fn uneven(collective: Collective, name: &str, length: usize, ranks: usize) -> Error {
    Error::argument(format_args!(
        "{collective}: the {name} has {length} elements, which is too short or too long for {ranks} equal blocks"
    ))
}

#[cold]
fn unequal(collective: Collective, input: usize, output: usize, [read, written]: [usize; 2]) -> Error {
    let fault = if written < read { "short" } else { "long" };
    Error::argument(format_args!("{collective}: an output of {output} elements is too {fault} for an input of {input}"))
}

#[cold]
fn beyond(collective: Collective, name: &str, length: usize, span: usize) -> Error {
    Error::argument(format_args!("{collective}: the {name} has {length} elements, but its strides span {span}"))
}
