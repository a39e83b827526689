//! Sends, receives, probes and the sparse exchange.

use crate::buffer::{Buffer, require_apart};
use crate::error::{Result, refuse};
use crate::request::{Received, Request};
use crate::wait;
use allhands_engine::call::Memory;
use allhands_engine::engine::{Begun, Pending};
use allhands_engine::message::{ANY, Arrived, Element, Half, MAX_TAG, Message, MessageId};
use allhands_engine::team::Team;
use allhands_kernels::reduce::Datatype;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

/// `allhands.ANY`. It is not -1, which a rank's left neighbour so easily is by mistake.
pub(crate) const ANY_IN_PYTHON: i64 = -0x414e59;

/// An array, the other rank and the tag.
pub(crate) type End<'py> = Option<(Bound<'py, PyAny>, i64, i64)>;

/// The engine's form of a rank or a tag. It checks their upper bounds itself.
fn number(value: i64, name: &str, may_be_any: bool) -> Result<u32> {
    match u32::try_from(value) {
        Ok(number) if number <= MAX_TAG => Ok(number),
        _ if value == ANY_IN_PYTHON && may_be_any => Ok(ANY),
        _ if value == ANY_IN_PYTHON => refuse!("the {name} of a send cannot be ANY; give a number"),
        _ => refuse!("the {name} is {value}, but must be from 0 to {MAX_TAG}"),
    }
}

/// Sends and receives at once. It returns a request if it `only_starts`, and else what it received.
pub(crate) fn transfer(py: Python, team: &Team, ends: [End; 2], only_starts: bool) -> Result<Py<PyAny>> {
    let (mut buffers, mut halves, mut bytes) = ([None, None], [None, None], 0);
    for (side, end) in ends.iter().enumerate() {
        let Some((array, rank, tag)) = end else { continue };
        let (rank, tag) = (number(*rank, "rank", side == 1)?, number(*tag, "tag", side == 1)?);
        let buffer = Buffer::of(array, ["data", "out"][side], side == 1)?;
        let (memory, pattern, element) = (buffer.memory, buffer.pattern.clone(), buffer.element.of_message()?);
        (halves[side], buffers[side]) = (Some(Half { memory, pattern, element, rank, tag }), Some(buffer));
        bytes += memory.bytes;
    }
    require_apart(&buffers)?;
    let ([send, receive], runtime) = (halves, team.runtime());
    let message = Message { send, receive };
    if only_starts {
        // SAFETY: the request holds the arrays until the message is over.
        let start = || unsafe { team.start_message(&message) };
        let started = if bytes < wait::LONG_BYTES { start() } else { wait::without_gil(py, start) }?;
        return Ok(Request::new(py, team, started.map(Pending::Message), buffers).into_py_any(py)?);
    }
    let (halves, spins) = (message.halves(), Some(runtime.spins()));
    // SAFETY: `buffers` holds the arrays until the message is over.
    let begin = || runtime.try_with(|engine| unsafe { engine.start_message(team.channel(), halves, spins) });
    let arrived = match if bytes < wait::LONG_BYTES { begin() } else { wait::without_gil(py, begin) }? {
        Begun::Over(arrived) => arrived,
        Begun::Running(id) => finish(py, team, id)?,
    };
    Ok(arrived.map(Received::from).into_py_any(py)?)
}

/// Waits for a message. An interruption withdraws it, and leaves the team sound.
fn finish(py: Python, team: &Team, id: MessageId) -> Result<Option<Arrived>> {
    let withdraw = || team.runtime().with(|engine| engine.give_up_on(id, &wait::interruption()));
    wait::interruptibly(py, team, withdraw, || team.wait_message(id))
}

pub(crate) fn probe(py: Python, team: &Team, rank: i64, tag: i64, waits: bool) -> Result<Option<Received>> {
    let (rank, tag) = (number(rank, "rank", true)?, number(tag, "tag", true)?);
    let arrived = match waits {
        true => finish(py, team, team.runtime().try_with(|engine| engine.start_probe(team.channel(), rank, tag))?)?,
        false => wait::without_gil(py, || team.try_probe(rank, tag))?,
    };
    Ok(arrived.map(Received::from))
}

pub(crate) fn sparse_exchange(py: Python, team: &Team, blocks: Vec<(i64, Vec<u8>)>) -> Result<Vec<(u32, Vec<u8>)>> {
    let (element, mut received) = (Element::builtin(Datatype::U8), Vec::new());
    let half = |(rank, block): &(i64, Vec<u8>)| {
        let memory = Memory { start: block.as_ptr().cast_mut(), bytes: block.len() };
        Ok(Half { memory, pattern: None, element, rank: number(*rank, "rank", false)?, tag: 0 })
    };
    let sends = blocks.iter().map(half).collect::<Result<Vec<Half>>>()?;
    let room = |arrivals: &[Arrived]| {
        received.extend(arrivals.iter().map(|arrived| (arrived.rank, vec![0; arrived.bytes])));
        Ok(received.iter_mut().map(|(_, block)| block.as_mut_ptr()).collect())
    };
    // SAFETY: neither the blocks nor the room are touched until it returns.
    wait::on_job(py, team, || unsafe { team.sparse_exchange(&sends, element, room) })?;
    Ok(received)
}
