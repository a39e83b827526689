//! Sends and receives, as [`Call`]s.

use crate::call::Arguments;
use crate::data::{Staging, checked_vec, room};
use crate::element::element_of;
use crate::ends::{Ends, Peer, Received, Tag};
use crate::{Call, Data, Error, Input, Output, Result, Team};
use allhands_coll::shape::Collective;
use allhands_engine::call::Memory;
use allhands_engine::message::{ANY, Arrived, Half, Message};
use std::marker::PhantomData;

impl<T: Data, I: Input<T>> Call<'static, T, I, ()> {
    /// Sends `input` to a rank, with a tag from 0 to `i32::MAX`. It is over when `input` may be changed, which for a long
    /// message is only once the rank has begun to receive it.
    #[inline(always)]
    pub fn send(input: I, to: impl Into<Peer>, tag: u32) -> Self {
        Self::message((input, ()), [to.into(), Peer::Nobody], tag.into())
    }
}

impl<T: Data, O: Output<T>> Call<'static, T, (), O> {
    /// Receives the oldest message with this tag from a rank, into the start of `output`. Either may be [`Any`](crate::Any).
    ///
    /// A message that is longer than `output`, or of another type, is dropped, and the call fails.
    #[inline(always)]
    pub fn receive(output: O, from: impl Into<Peer>, tag: impl Into<Tag>) -> Self {
        Self::message(((), output), [Peer::Nobody, from.into()], tag.into())
    }
}

impl<T: Data, I: Input<T>, O: Output<T>> Call<'static, T, I, O> {
    /// Sends and receives at once, with one tag, as `MPI_Sendrecv` does. Ranks that exchange cannot block each other.
    #[inline(always)]
    pub fn exchange(input: I, to: impl Into<Peer>, output: O, from: impl Into<Peer>, tag: u32) -> Self {
        Self::message((input, output), [to.into(), from.into()], tag.into())
    }

    #[inline(always)]
    fn message(buffers: (I, O), peers: [Peer; 2], tag: Tag) -> Self {
        let mut arguments = Arguments::new(Collective::Barrier);
        arguments.ends = Some(Ends { peers, tag });
        Self { arguments, buffers, element: PhantomData }
    }
}

impl Arguments<'_> {
    /// The engine's form of a call that is a message. Its output is in `staging`, if the type needs that.
    #[inline(always)]
    pub(crate) fn message<T: Data, I: Input<T>, O: Output<T>>(
        &self,
        ends: Ends,
        (input, output): &mut (I, O),
        staging: &mut Staging,
    ) -> Result<Message> {
        if I::IN_PLACE || self.shape != Arguments::new(Collective::Barrier).shape {
            return Err(Error::argument(
                "only a collective works in place, or takes modes or an order; a message does not",
            ));
        }
        let (input, output, element, tag) =
            (input.elements(), output.elements_mut(), element_of::<T>()?, ends.tag.number()?);
        let half = |side: usize, start: *mut u8, length: usize| {
            let Some(rank) = ends.peers[side].number()? else { return Ok(None) };
            let (count, pattern) = match self.strides[side] {
                None => (length, None),
                Some(strides) if strides.span() <= length => (strides.count(), strides.gaps().cloned()),
                Some(strides) => return Err(beyond(["input", "output"][side], length, strides.span())),
            };
            Ok(Some(Half { memory: Memory { start, bytes: count * size_of::<T>() }, pattern, element, rank, tag }))
        };
        if ends.peers.iter().zip(self.strides).any(|(&peer, strides)| peer == Peer::Nobody && strides.is_some())
            && (self.strides[0].is_some() && input.is_empty() || self.strides[1].is_some() && output.is_empty())
        {
            return Err(Error::argument(
                "the strides are for a buffer that the message lacks; a send has an input, a receive an output",
            ));
        }
        let length = output.len();
        Ok(Message {
            send: half(0, input.as_ptr().cast_mut().cast(), input.len())?,
            receive: half(1, staging.place(output), length)?,
        })
    }
}

#[cold]
fn beyond(name: &str, length: usize, span: usize) -> Error {
    Error::argument(format_args!("the message's {name} has {length} elements, but its strides span {span}"))
}

/// Messages. Those of one sender and tag arrive in order, and a failure does not poison the team.
///
/// ```
/// use allhands::Any;
///
/// allhands::simulate(3, |world| {
///     if world.rank() > 0 {
///         return world.send(&vec![0.5; world.rank()], 0, 7);
///     }
///     for _ in 1..world.size() {
///         let (values, message) = world.receive_vec::<f64>(Any, 7)?;
///         assert_eq!(values, vec![0.5; message.rank]);
///     }
///     Ok(())
/// });
/// ```
impl Team {
    /// Makes a [`Call::send`].
    #[inline(always)]
    pub fn send<T: Data>(&self, input: &[T], to: impl Into<Peer>, tag: u32) -> Result<()> {
        self.run(Call::send(input, to, tag))
    }

    /// Makes a [`Call::receive`], and says what arrived. For a peer that may be nobody, use [`Team::run`].
    #[inline(always)]
    pub fn receive<T: Data>(&self, output: &mut [T], from: impl Into<Peer>, tag: impl Into<Tag>) -> Result<Received> {
        self.run_message(Call::receive(output, from, tag))?.ok_or_else(from_nobody)
    }

    /// Makes a [`Call::exchange`], and says what arrived, unless it was to come from nobody.
    #[inline(always)]
    pub fn exchange<T: Data>(
        &self,
        input: &[T],
        to: impl Into<Peer>,
        output: &mut [T],
        from: impl Into<Peer>,
        tag: u32,
    ) -> Result<Option<Received>> {
        self.run_message(Call::exchange(input, to, output, from, tag))
    }

    #[inline(always)]
    pub(crate) fn run_message<T: Data, I: Input<T>, O: Output<T>>(
        &self,
        mut call: Call<'_, T, I, O>,
    ) -> Result<Option<Received>> {
        let (mut staging, ends) = (Staging::default(), call.arguments.ends.expect("the call is a message"));
        let message = call.arguments.message(ends, &mut call.buffers, &mut staging)?;
        // SAFETY: `call` holds its buffers in place, and the engine has let go of them when it returns.
        unsafe {
            let arrived = self.inner.run_message(&message)?;
            staging.deliver().map(|()| arrived.map(Received::new))
        }
    }

    /// Receives a message of any length.
    pub fn receive_vec<T: Data>(&self, from: impl Into<Peer>, tag: impl Into<Tag>) -> Result<(Vec<T>, Received)> {
        let element = element_of::<T>()?;
        let Arrived { rank, tag, bytes, .. } = self.arrival(from.into(), tag.into())?;
        let mut bits = room::<T::Bits>(bytes / size_of::<T>())?;
        let memory = Memory { start: bits.as_mut_ptr().cast(), bytes: size_of_val(&bits[..]) };
        let receive = Some(Half { memory, pattern: None, element, rank, tag });
        // SAFETY: the room is not touched until the call returns.
        let arrived = unsafe { self.inner.run_message(&Message { send: None, receive }) }?;
        let received = Received::new(arrived.expect("nobody can cancel the receive"));
        bits.truncate(received.count);
        Ok((checked_vec(bits)?, received))
    }

    /// Waits for a message that a receive with these arguments would take, and leaves it to be received.
    pub fn probe(&self, from: impl Into<Peer>, tag: impl Into<Tag>) -> Result<Received> {
        self.arrival(from.into(), tag.into()).map(Received::new)
    }

    fn arrival(&self, from: Peer, tag: Tag) -> Result<Arrived> {
        self.inner.probe(from.number()?.ok_or_else(from_nobody)?, tag.number()?)
    }

    /// As [`Team::probe`] if such a message has arrived, after advancing every call of this rank once.
    pub fn try_probe(&self, from: impl Into<Peer>, tag: impl Into<Tag>) -> Result<Option<Received>> {
        let Some(rank) = from.into().number()? else { return Ok(None) };
        Ok(self.inner.try_probe(rank, tag.into().number()?)?.map(Received::new))
    }

    /// Sends each block to its rank, and returns the blocks that were sent to this rank, in the order of their senders'
    /// ranks. Every rank of the team calls it, and none needs to know who will send to it.
    ///
    /// It costs a barrier and the messages, however large the team is. Blocks for one rank stay apart, and in order.
    ///
    /// ```
    /// let received = allhands::simulate(4, |world| world.sparse_exchange([(world.rank() / 2, [world.rank()])]));
    /// assert_eq!(received[1], [(2, vec![2]), (3, vec![3])]);
    /// assert_eq!(received[3], []);
    /// ```
    pub fn sparse_exchange<T: Data, B: AsRef<[T]>>(
        &self,
        blocks: impl IntoIterator<Item = (usize, B)>,
    ) -> Result<Vec<(usize, Vec<T>)>> {
        let (blocks, element): (Vec<(usize, B)>, _) = (blocks.into_iter().collect(), element_of::<T>()?);
        let half = |(rank, block): &(usize, B)| {
            let (rank, block) = (Peer::Rank(*rank).number()?.unwrap_or(ANY), block.as_ref());
            let memory = Memory { start: block.as_ptr().cast_mut().cast(), bytes: size_of_val(block) };
            Ok(Half { memory, pattern: None, element, rank, tag: 0 })
        };
        let (sends, mut received) = (blocks.iter().map(half).collect::<Result<Vec<Half>>>()?, Vec::new());
        let make_room = |arrivals: &[Arrived]| {
            let room_for = |arrived: &Arrived| {
                let mut bits = room::<T::Bits>(arrived.bytes.div_ceil(size_of::<T>()))?;
                let start = bits.as_mut_ptr().cast();
                received.push((arrived.rank as usize, bits));
                Ok(start)
            };
            arrivals.iter().map(room_for).collect()
        };
        // SAFETY: neither the blocks nor the rooms are touched until it returns.
        unsafe { self.inner.sparse_exchange(&sends, element, make_room) }?;
        received.into_iter().map(|(rank, bits)| Ok((rank, checked_vec(bits)?))).collect()
    }
}

#[cold]
fn from_nobody() -> Error {
    Error::argument(
        "no message comes from nobody; name a rank, or use Team::run(Call::receive(..)), which then does nothing",
    )
}
