//! Sends, receives and probes.

use crate::arguments::{self, Out, required, sized, unknown};
use crate::boundary::enter;
use crate::call::{Form, IN_PLACE, NO_STRIDES, Options};
use crate::handles::{self, Handle};
use crate::objects::{Member, NO_NEIGHBOR, PersistentMessage, Place, Received, Request, Run};
use crate::operators::Element;
use crate::strides;
use allhands_engine::call::Memory;
use allhands_engine::message::{self, ANY, Arrived, Half, Message};
use allhands_engine::team::Team;
use allhands_engine::{Error, Result};
use std::ffi::c_int;

/// `AH_ANY`. It is not -1, which a careless `rank - 1` would give.
const ANY_IN_C: c_int = -103;

/// A rank or a tag. The engine refuses `ANY` where it has no meaning.
#[inline(always)]
fn number(value: c_int, family: &str) -> Result<u32> {
    match value {
        0.. => Ok(value as u32),
        ANY_IN_C => Ok(ANY),
        _ => Err(unknown(value, family)),
    }
}

/// `None` is nobody.
#[inline(always)]
fn rank_of(rank: c_int) -> Result<Option<u32>> {
    (rank != NO_NEIGHBOR).then(|| number(rank, "a rank; ranks count from 0")).transpose()
}

#[inline(always)]
fn tag_of(tag: c_int) -> Result<u32> {
    number(tag, "a tag; tags count from 0")
}

#[inline(always)]
pub(crate) fn element_of(datatype: i64) -> Result<message::Element> {
    let Element { bytes, datatype } = Element::new(datatype)?;
    datatype.map_or_else(|| message::Element::opaque(bytes), |datatype| Ok(message::Element::builtin(datatype)))
}

/// One direction of a message, as C gives it.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub(crate) data: *const u8,
    pub(crate) count: usize,
    pub(crate) rank: c_int,
}

impl Side {
    const NONE: Self = Self { data: std::ptr::null(), count: 0, rank: NO_NEIGHBOR };

    #[inline(always)]
    pub(crate) fn half(self, element: message::Element, tag: c_int) -> Result<Option<Half>> {
        let (Some(rank), tag) = (rank_of(self.rank)?, tag_of(tag)?) else { return Ok(None) };
        let memory = Memory { start: self.data.cast_mut(), bytes: arguments::bytes(self.count, element.bytes())? };
        match self.data.addr() {
            IN_PLACE if self.count > 0 => Err(Error::argument("only a collective takes AH_IN_PLACE")),
            _ => Ok(Some(Half { memory, pattern: None, element, rank, tag })),
        }
    }
}

/// Gives the halves the patterns of their strides.
#[inline(never)]
fn add_gaps(message: &mut Message, handles: [Handle; 2]) -> Result<()> {
    for (half, strides) in [&mut message.send, &mut message.receive].into_iter().zip(strides::find(handles)?) {
        let (Some(half), Some(strides)) = (half, strides) else { continue };
        let element_bytes = half.element.bytes();
        let count = half.memory.bytes / element_bytes;
        let (picked, made) = (strides.count(), strides.element_bytes());
        if made != element_bytes {
            let cause =
                format_args!("the strides were made for elements of {made} bytes, but the type has {element_bytes}");
            return Err(Error::argument(cause));
        } else if count > picked {
            return Err(Error::argument(format_args!("the count is {count}, but the strides pick {picked} elements")));
        }
        half.pattern = strides.gaps().cloned();
    }
    Ok(())
}

/// # Safety
/// The header's contract.
#[inline(always)]
unsafe fn transfer(
    team: Handle,
    [sent, room]: [Side; 2],
    (datatype, tag): (i64, c_int),
    received: *mut Received,
    options: *const Options,
) -> Result<()> {
    // SAFETY: the caller's promise, here and below.
    let (later, strides) = match unsafe { sized(options) }? {
        None => (None, NO_STRIDES),
        // SAFETY: as above.
        Some(options) => (unsafe { options.without_modes("a message") }?, options.strides),
    };
    let element = element_of(datatype)?;
    let mut message = Message { send: sent.half(element, tag)?, receive: room.half(element, tag)? };
    if strides != NO_STRIDES {
        add_gaps(&mut message, strides)?;
    }
    team.with(
        #[inline(always)]
        // SAFETY: as above.
        |Member { team, .. }| unsafe {
            match later {
                None => Received::fill(received, team.run_message(&message)),
                Some((Form::Persistent, handle)) => persist(team, &message, Place(received), handle),
                Some((_, handle)) => begin(team, &message, Place(received), handle),
            }
        },
    )
}

/// # Safety
/// The buffers and `received` last until the request is found over.
#[inline(always)]
unsafe fn begin(team: &Team, message: &Message, received: Place, handle: &mut Handle) -> Result<()> {
    handles::check_room()?;
    // SAFETY: the caller's promise.
    let Some(id) = unsafe { team.start_message(message) }? else {
        *handle = Handle::OVER;
        // SAFETY: the caller's promise.
        return unsafe { Received::fill(received.0, Ok(None)) };
    };
    *handle = Handle::new(Request::Message(team.clone(), id, received), Some(team.runtime()));
    Ok(())
}

#[inline(never)]
fn persist(team: &Team, message: &Message, received: Place, handle: &mut Handle) -> Result<()> {
    handles::check_room()?;
    let request = PersistentMessage { team: team.clone(), message: message.clone(), run: Run::Idle.into(), received };
    *handle = Handle::new(Request::PersistentMessage(Box::new(request)), Some(team.runtime()));
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_send(
    team: Handle,
    data: *const u8,
    count: usize,
    datatype: i64,
    rank: c_int,
    tag: c_int,
    options: *const Options,
) -> c_int {
    let sides = [Side { data, count, rank }, Side::NONE];
    // SAFETY: the header's contract.
    enter(|| unsafe { transfer(team, sides, (datatype, tag), std::ptr::null_mut(), options) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_receive(
    team: Handle,
    data: *mut u8,
    count: usize,
    datatype: i64,
    rank: c_int,
    tag: c_int,
    received: *mut Received,
    options: *const Options,
) -> c_int {
    // SAFETY: the header's contract.
    enter(|| unsafe { transfer(team, [Side::NONE, Side { data, count, rank }], (datatype, tag), received, options) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ah_exchange(
    team: Handle,
    input: *const u8,
    input_count: usize,
    to: c_int,
    output: *mut u8,
    output_count: usize,
    from: c_int,
    datatype: i64,
    tag: c_int,
    received: *mut Received,
    options: *const Options,
) -> c_int {
    let sides =
        [Side { data: input, count: input_count, rank: to }, Side { data: output, count: output_count, rank: from }];
    // SAFETY: the header's contract.
    enter(|| unsafe { transfer(team, sides, (datatype, tag), received, options) })
}

/// Says whether a receive would be over at once, as one from nobody is.
fn probe(
    team: Handle,
    (from, tag): (c_int, c_int),
    next: Out<Received>,
    look: impl FnOnce(&Team, u32, u32) -> Result<Option<Arrived>>,
) -> Result<bool> {
    let (next, from, tag) = (required("next", next)?, rank_of(from)?, tag_of(tag)?);
    let arrived = team.with(|Member { team, .. }| from.map_or(Ok(None), |from| look(team, from, tag)))?;
    *next = arrived.into();
    Ok(arrived.is_some() || from.is_none())
}

#[unsafe(no_mangle)]
extern "C" fn ah_probe(team: Handle, from: c_int, tag: c_int, next: Out<Received>) -> c_int {
    enter(|| probe(team, (from, tag), next, |team, from, tag| team.probe(from, tag).map(Some)).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn ah_try_probe(team: Handle, from: c_int, tag: c_int, next: Out<Received>, has_come: Out<c_int>) -> c_int {
    enter(|| {
        let has_come = required("has_come", has_come)?;
        *has_come = 0;
        *has_come = probe(team, (from, tag), next, Team::try_probe)?.into();
        Ok(())
    })
}
