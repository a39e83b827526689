//! What all ranks of a call must agree on, and the rolling hash that makes sure of it.

use allhands_coll::shape::{Collective, Mode, Order, Rank, Shape};
use allhands_kernels::reduce::{Datatype, Operator};
use std::fmt;

/// Folds `value` into `hash`. For either argument fixed it is a bijection, so hashes that have parted stay apart.
#[inline(always)]
pub fn mix(hash: u64, value: u64) -> u64 {
    let product = (hash ^ value).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 29
}

/// The stamp of one piece of one message in the pass of a call whose hash is `hash`.
#[inline(always)]
pub(super) fn stamp(hash: u64, message: u32, piece: u64) -> u64 {
    hash.wrapping_add(piece << 24).wrapping_add(message.into())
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
}

/// What the ranks of a call share, packed so that it can be compared, hashed, stored and sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Signature(pub [u64; 2]);

const UNSHARED: u64 = u64::MAX;
const NO_ROOT: u64 = 0xff_ffff;

impl Signature {
    /// `size` is the bytes of the vector or of a block, or a digest of counts that all ranks know, or absent.
    pub(super) fn new(shape: Shape, root: bool, size: Option<u64>, builtin: Option<(Datatype, Operator)>) -> Self {
        let (datatype, operator) = builtin.map_or((0, 0), |(it, operator)| (it as u64 + 1, operator as u64 + 1));
        let modes = shape.entry as u64 | (shape.exit as u64) << 2 | (shape.order as u64) << 4;
        let root = if root { u64::from(shape.root) & NO_ROOT } else { NO_ROOT };
        let head = shape.collective as u64 | modes << 8 | datatype << 16 | operator << 24 | root << 40;
        Self([head, size.unwrap_or(UNSHARED)])
    }

    /// The same collective, met for another reason.
    pub(super) fn for_purpose(self, purpose: Purpose) -> Self {
        Self([self.0[0] | (purpose as u64) << 32, self.0[1]])
    }

    /// The root, if the call has one and this rank knows it.
    pub(super) fn root(self) -> Option<Rank> {
        Some(self.0[0] >> 40).filter(|&root| root != NO_ROOT).map(|root| root as Rank)
    }

    /// What the bystanders of an inter-team know of the call too.
    pub(super) fn without_root(self) -> Self {
        Self([self.0[0] | NO_ROOT << 40, self.0[1]])
    }

    #[inline(always)]
    pub(super) fn digest(self) -> u64 {
        mix(self.0[0].rotate_left(23), mix(0, self.0[1]))
    }

    fn byte(self, index: u32) -> usize {
        usize::from((self.0[0] >> (8 * index)) as u8)
    }

    /// Whether the program asked for the collective, rather than the library for ends of its own.
    pub(super) fn is_users(self) -> bool {
        self.byte(4) == Purpose::Call as usize
    }

    /// The collective, unless the signature is garbage.
    pub fn collective(self) -> Option<Collective> {
        Collective::ALL.get(self.byte(0)).copied()
    }
}

/// `allreduce(1000 x f32, sum)`. A peer may have sent the words, so every value of them prints.
impl fmt::Display for Signature {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(collective) = self.collective() else { return formatter.write_str("an unknown collective") };
        match self.byte(4) {
            purpose if purpose == Purpose::Persist as usize => formatter.write_str("persistent ")?,
            purpose if purpose == Purpose::MakeTeam as usize => return formatter.write_str("a constructor of teams"),
            purpose if purpose == Purpose::Free as usize => return formatter.write_str("free"),
            purpose if purpose == Purpose::Window as usize => return formatter.write_str("a collective on a window"),
            _ => {}
        }
        let datatype = self.byte(2).checked_sub(1).and_then(|index| Datatype::ALL.get(index));
        let operator = self.byte(3).checked_sub(1).and_then(|index| Operator::ALL.get(index));
        let (modes, size) = (self.byte(1), self.0[1]);
        let mut words = Vec::new();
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
        for (side, mode) in [("entry", modes & 3), ("exit", modes >> 2 & 3)] {
            let name = if mode == Mode::All as usize { "all" } else { "none" };
            words.extend((mode != Mode::Mine as usize).then(|| format!("{side} {name}")));
        }
        let may_differ = collective.reduces() && datatype.is_none_or(|it| it.is_float());
        words.extend((may_differ && modes >> 4 == Order::Any as usize).then(|| "any order".to_owned()));
        write!(formatter, "{collective}({})", words.join(", "))
    }
}
