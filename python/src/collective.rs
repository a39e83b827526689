//! From a collective's arguments to the engine's [`Call`].

use crate::buffer::{Buffer, require_apart};
use crate::element::Element;
use crate::error::{Result, refuse};
use crate::request::Request;
use crate::wait;
use allhands_coll::shape::{Collective, Holds, Mode, Shape};
use allhands_engine::call::{Blocks, Call, Irregular, Memory};
use allhands_engine::engine::{Pending, Purpose};
use allhands_engine::team::Team;
use pyo3::prelude::*;

/// A count for each block, and perhaps a displacement.
pub(crate) type Listed = Option<(Vec<usize>, Option<Vec<usize>>)>;

const NAMES: [&str; 2] = ["data", "out"];

pub(crate) struct Arguments<'a, 'py> {
    pub(crate) collective: Collective,
    /// The input and the output. Without an input the call works in place.
    pub(crate) arrays: [Option<&'a Bound<'py, PyAny>>; 2],
    pub(crate) operator: &'a str,
    pub(crate) root: i64,
    pub(crate) blocks: [Listed; 2],
    pub(crate) exit: Mode,
}

impl Arguments<'_, '_> {
    /// Makes the call, or only starts it.
    #[inline]
    pub(crate) fn call(&self, py: Python, team: &Team, only_starts: bool) -> Result<Option<Request>> {
        let (collective, members) = (self.collective, team.members());
        if !(0..members.size() as i64).contains(&self.root) {
            refuse!("{collective}: the root is {}, but the team has ranks 0 to {}", self.root, members.size() - 1);
        }
        let shape = Shape { root: self.root as u32, exit: self.exit, ..Shape::new(collective) };
        let is_root = shape.root == members.rank;
        let (in_place, holds, buffers) = self.borrow(is_root, collective.buffers(is_root, true, members.rank == 0))?;
        let element = match &buffers {
            [Some(input), Some(output)] if input.element != output.element => {
                refuse!("{collective}: data holds {}, but out holds {}; give one type", input.element, output.element)
            }
            [Some(buffer), _] | [_, Some(buffer)] => &buffer.element,
            [None, None] => &Element::Bool,
        };
        let mut counts = [None; 2];
        for (side, buffer) in buffers.iter().enumerate() {
            let Some(buffer) = buffer else { continue };
            let (length, name) = (buffer.count(), NAMES[side]);
            counts[side] = match holds[side] {
                Some(Holds::Many) if collective.is_vector() => match self.blocks[side] {
                    Some(_) => None,
                    None => refuse!("{collective}: the counts are None, but this rank needs them for {name}"),
                },
                Some(Holds::Many) => match members.blocks(collective)?[side] {
                    0 => None,
                    blocks if length.is_multiple_of(blocks) => Some(length / blocks),
                    blocks => refuse!("{collective}: {name} has {length} elements, which are no {blocks} equal blocks"),
                },
                _ => Some(length),
            };
        }
        if let [Some(read), Some(written)] = counts
            && read != written
        {
            let [read, written] = buffers.each_ref().map(|buffer| buffer.as_ref().map_or(0, Buffer::count));
            refuse!("{collective}: data has {read} elements, which does not fit the {written} of out");
        }
        let count = counts[0].or(counts[1]).unwrap_or(0);
        let blocks = |side: usize| match &self.blocks[side] {
            Some((counts, displacements)) => Blocks::Each { counts, displacements: displacements.as_deref() },
            None => Blocks::Equal(count),
        };
        let irregular = collective.is_vector().then(|| Irregular { input: blocks(0), output: blocks(1) });
        let [input, output] = buffers.each_ref().map(|buffer| buffer.as_ref().map_or(Memory::NONE, |it| it.memory));
        let mut call = Call {
            shape,
            in_place,
            input,
            output,
            patterns: buffers.each_ref().map(|buffer| buffer.as_ref()?.pattern.as_ref()),
            element_bytes: element.bytes(),
            count,
            irregular: irregular.as_ref(),
            ..Call::new(collective)
        };
        if collective.reduces() {
            call.reduction = element.reduction(self.operator)?;
        }
        if !only_starts {
            // SAFETY: `buffers` holds the arrays.
            return unsafe { run(py, team, &call) }.map(|()| None);
        }
        // SAFETY: the request holds the arrays until the call is over.
        let start = || unsafe { team.start(&call) };
        let started = if is_long(&call) { wait::without_gil(py, start) } else { start() }?;
        Ok(Some(Request::new(py, team, started.map(Pending::Call), buffers)))
    }

    /// Whether the call works in place, what its two buffers then hold, and those that this rank uses.
    #[inline]
    #[allow(clippy::type_complexity)]
    fn borrow(
        &self,
        is_root: bool,
        [reads, writes]: [Option<Holds>; 2],
    ) -> Result<(bool, [Option<Holds>; 2], [Option<Buffer>; 2])> {
        let collective = self.collective;
        let (in_place, holds, arrays, names) = match self.arrays {
            [Some(data), None] if collective == Collective::Bcast => {
                (false, [None, writes], [None, Some(data)], [NAMES[0]; 2])
            }
            [Some(data), None] if collective.is_elementwise() && (is_root || !collective.is_rooted()) => {
                (true, [None, reads], [None, Some(data)], [NAMES[0]; 2])
            }
            [None, Some(out)] if reads.is_some() && writes == Some(Holds::Many) => {
                (true, [None, writes], [None, Some(out)], NAMES)
            }
            arrays => (false, [reads, writes], arrays, NAMES),
        };
        let borrow = |side: usize| {
            let (name, is_written) = (names[side], side == 1 && !(is_root && collective == Collective::Bcast));
            let buffer = match (holds[side], arrays[side]) {
                (None, _) => return Ok(None),
                (Some(_), None) => refuse!("{collective}: {name} is None, but this rank needs an array there"),
                (Some(_), Some(array)) => Buffer::of(array, name, is_written)?,
            };
            if collective.reduces() {
                buffer.require_contiguous(name)?;
            }
            Result::Ok(Some(buffer))
        };
        let buffers = [borrow(0)?, borrow(1)?];
        require_apart(&buffers)?;
        Ok((in_place, holds, buffers))
    }
}

#[inline]
fn is_long(call: &Call) -> bool {
    call.input.bytes.max(call.output.bytes) >= wait::LONG_BYTES
}

/// Makes a blocking call.
///
/// # Safety
/// Its buffers are valid until it returns.
#[inline]
pub(crate) unsafe fn run(py: Python, team: &Team, call: &Call) -> Result<()> {
    if is_long(call) {
        // SAFETY: the caller's promise.
        return wait::on_team(py, team, || unsafe { team.run(call) });
    }
    let runtime = team.runtime();
    // SAFETY: the caller's promise.
    let started =
        runtime.try_with(|engine| unsafe { engine.start(team.channel(), call, Purpose::Call, runtime.spins()) });
    started?.map_or(Ok(()), |id| wait::on_team(py, team, || team.wait(id)))
}
