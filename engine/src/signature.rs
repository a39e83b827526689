//! What all ranks of a call must agree on, and the rolling hash that makes sure of it.

use allhands_coll::shape::{Collective, Mode, Order, Rank, Shape};
use allhands_kernels::reduce::{Datatype, Operator};
use std::fmt;
use std::ops::Range;

/// Folds `value` into `hash`. For either argument fixed it is a bijection, so hashes that have parted stay apart.
#[inline(always)]
pub fn mix(hash: u64, value: u64) -> u64 {
    let product = (hash ^ value).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 29
}

/// The stamp of one piece of one message in the pass of a call whose hash is `hash`.
#[inline(always)]
pub(crate) fn stamp(hash: u64, message: u32, piece: u64) -> u64 {
    hash.wrapping_add(piece << 32).wrapping_add(message.into())
}

/// Why a channel's ranks meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Purpose {
    /// For the collective itself.
    Call,
    /// To make a persistent form of it.
    Persist,
    /// To make a team.
    MakeTeam,
    /// To free the channel.
    Free,
    /// To make or free a window.
    Window,
    /// To move the data of a long message.
    Message,
    /// To agree on whether a step has succeeded.
    Agree,
    /// To end a sparse exchange.
    Sparse,
}

/// The size of a call whose ranks do not all know one.
pub(crate) const UNSHARED: u64 = u64::MAX;

/// The bits of a signature's head.
const COLLECTIVE: Range<u32> = 0..5;
const PURPOSE: Range<u32> = 5..8;
const ENTRY: Range<u32> = 8..10;
const EXIT: Range<u32> = 10..12;
const ORDER: Range<u32> = 12..13;
/// One more than the number of the built-in operator and type, or zero.
const OPERATOR: Range<u32> = 13..18;
const DATATYPE: Range<u32> = 18..24;
/// A digest of the algorithm and of how it cuts the data into pieces.
const ALGORITHM: Range<u32> = 24..40;
const ROOT: Range<u32> = 40..64;
const NO_ROOT: u64 = 0xff_ffff;

const _: () = assert!(Operator::ALL.len() < 1 << 5 && Datatype::ALL.len() < 1 << 6);

/// What the ranks of a call share, packed so that it can be compared, hashed, stored and sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Signature {
    /// All but the size.
    pub(crate) head: u64,
    /// The bytes of the vector or of a block, or a digest of counts that all ranks know, or [`UNSHARED`].
    pub(crate) size: u64,
}

impl Signature {
    /// The signature of calls that share no size. `algorithm` is any digest.
    pub(crate) fn new(shape: Shape, knows_root: bool, builtin: Option<(Datatype, Operator)>, algorithm: u64) -> Self {
        let (datatype, operator) = builtin.map_or((0, 0), |(it, operator)| (it as u64 + 1, operator as u64 + 1));
        let fields = [
            (COLLECTIVE, shape.collective as u64),
            (ENTRY, shape.entry as u64),
            (EXIT, shape.exit as u64),
            (ORDER, shape.order as u64),
            (OPERATOR, operator),
            (DATATYPE, datatype),
            (ALGORITHM, mix(algorithm, 0) >> (64 - ALGORITHM.len())),
            (ROOT, if knows_root { u64::from(shape.root) & NO_ROOT } else { NO_ROOT }),
        ];
        Self { head: fields.into_iter().fold(0, |head, (bits, value)| head | value << bits.start), size: UNSHARED }
    }

    /// The same collective, met for another reason.
    #[inline(always)]
    pub(crate) fn for_purpose(self, purpose: Purpose) -> Self {
        Self { head: self.head | (purpose as u64) << PURPOSE.start, ..self }
    }

    /// The root, if the call has one and this rank knows it.
    pub(crate) fn root(self) -> Option<Rank> {
        Some(self.field(ROOT) as Rank).filter(|&root| u64::from(root) != NO_ROOT)
    }

    /// A digest of the head. That of an inter-team leaves out the root, which bystanders do not know.
    pub(crate) fn head_digest(self, is_inter: bool) -> u64 {
        mix(mix(0, if is_inter { self.head | NO_ROOT << ROOT.start } else { self.head }), 0)
    }

    /// Whether the two differ in nothing but how they run.
    pub(crate) fn differs_only_in_algorithm(self, other: Self) -> bool {
        let difference = self.head ^ other.head;
        self.size == other.size && difference != 0 && difference & !(0xffff << ALGORITHM.start) == 0
    }

    fn field(self, bits: Range<u32>) -> usize {
        (self.head >> bits.start & ((1 << bits.len()) - 1)) as usize
    }

    /// Why the ranks meet, unless the signature is garbage.
    pub(crate) fn purpose(self) -> Option<Purpose> {
        use Purpose::*;
        [Call, Persist, MakeTeam, Free, Window, Message, Agree, Sparse].get(self.field(PURPOSE)).copied()
    }

    /// The collective, unless the signature is garbage.
    pub(crate) fn collective(self) -> Option<Collective> {
        Collective::NUMBERED.get(self.field(COLLECTIVE)).copied()
    }
}

/// `allreduce(1000 x f32, sum)`. A peer may have sent the words, so every value of them prints.
impl fmt::Display for Signature {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(collective) = self.collective() else { return formatter.write_str("an unknown collective") };
        match self.purpose() {
            Some(Purpose::Persist) => formatter.write_str("persistent ")?,
            Some(Purpose::MakeTeam) => return formatter.write_str("a constructor of teams"),
            Some(Purpose::Agree) => return formatter.write_str("agree"),
            Some(Purpose::Free) => return formatter.write_str("free"),
            Some(Purpose::Window) => return formatter.write_str("a collective on a window"),
            Some(Purpose::Message) => return write!(formatter, "a message of {} bytes", self.size),
            Some(Purpose::Sparse) => return formatter.write_str("a sparse exchange"),
            Some(Purpose::Call) | None => {}
        }
        let datatype = self.field(DATATYPE).checked_sub(1).and_then(|index| Datatype::ALL.get(index));
        let operator = self.field(OPERATOR).checked_sub(1).and_then(|index| Operator::ALL.get(index));
        let (size, mut words) = (self.size, Vec::new());
        match datatype {
            _ if size == UNSHARED || collective == Collective::Barrier => {
                words.extend(datatype.map(|it| it.to_string()))
            }
            _ if collective.is_vector() => {
                words.push(format!("counts with digest {:04x}", size as u16));
                words.extend(datatype.map(|it| it.to_string()));
            }
            Some(datatype) => words.push(format!("{} x {datatype}", size / datatype.bytes() as u64)),
            None => words.push(format!("{size} bytes")),
        }
        words.extend(collective.reduces().then(|| operator.map_or("a user operator".to_owned(), |it| it.to_string())));
        words.extend(self.root().map(|root| format!("root {root}")));
        for (side, mode) in [("entry", self.field(ENTRY)), ("exit", self.field(EXIT))] {
            let name = if mode == Mode::All as usize { "all" } else { "none" };
            words.extend((mode != Mode::Mine as usize).then(|| format!("{side} {name}")));
        }
        let may_differ = collective.reduces() && datatype.is_none_or(|it| it.is_float());
        words.extend((may_differ && self.field(ORDER) == Order::Any as usize).then(|| "any order".to_owned()));
        write!(formatter, "{collective}({})", words.join(", "))
    }
}
