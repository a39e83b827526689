//! The commonest instructions, fused: one piece that stays inside the node, or crosses the network eagerly.
//!
//! Between seeing a peer's flag and raising its own, a rank is on every other rank's critical path, so each
//! instruction there counts. Lowering therefore settles once what [`super::piece`] finds out each time: the kinds of
//! the operands and of the target. Whatever has no fused form, or takes an unusual turn, stops the loop here and is
//! done there.

use super::piece::{Devices, copy};
use super::plan::{Far, From, Instruction, Place, To};
use super::signature::stamp;
use allhands_kernels::reduce::Kernel;
use allhands_transport::link::Link;
use allhands_transport::shm::Lane;
use allhands_transport::shm::ring::{Label, MAX_INLINE, MAX_SHORT_BYTES};
use std::mem::MaybeUninit;

/// The longest operands of a fused fold, and the deepest bracketing.
const FOLD_BYTES: usize = 256;
const FOLD_DEPTH: usize = 10;
/// The tiles that such a fold needs if it is held up, and so is finished unfused.
pub(super) const FOLD_TILE_BYTES: usize = (FOLD_DEPTH + 1) * FOLD_BYTES;

/// A poll of the network takes about as long as this many of a slot.
const SPINS_PER_POLL: u32 = 4;

/// A node mate's message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Near {
    mate: u32,
    message: u32,
    /// The number of this rank's own next message. After its last, that is the first of the next call. A fold gives
    /// none, and asks for that slot itself once it has all its operands.
    reply: Option<u32>,
}

#[derive(Clone, Debug)]
#[repr(u8)]
pub(super) enum Fused {
    Send {
        from: Place,
        bytes: usize,
        message: u32,
        mates: Box<[u32]>,
    },
    SendFar {
        from: Place,
        bytes: usize,
        to: Far,
    },
    Receive {
        from: Near,
        bytes: usize,
        into: Place,
    },
    /// With `own`, the message is combined with that operand, which is the left one if so marked.
    ReceiveFar {
        from: Far,
        own: Option<(Place, bool, Kernel)>,
        bytes: usize,
        into: Place,
    },
    Copy {
        from: Place,
        bytes: usize,
        into: Place,
    },
    Combine {
        own: Place,
        other: Near,
        own_is_left: bool,
        bytes: usize,
        into: Place,
        kernel: Kernel,
    },
    Fold {
        sources: Box<[(From, u8)]>,
        reply: u32,
        bytes: usize,
        into: Place,
        kernel: Kernel,
    },
    Unfused,
}

impl Fused {
    /// Fuses instructions that are one piece each and lend nothing. `slots` is their program's.
    pub(super) fn all(instructions: &[Instruction], kernel: Option<Kernel>, slots: u32) -> Box<[Self]> {
        let mut reply = slots;
        let mut fused: Box<[Self]> = (instructions.iter().rev())
            .map(|instruction| {
                if let To::Node { message, .. } = instruction.target {
                    reply = message.number;
                }
                Self::new(instruction, kernel, reply)
            })
            .collect();
        fused.reverse();
        fused
    }

    fn new(instruction: &Instruction, kernel: Option<Kernel>, reply: u32) -> Self {
        let (sources, bytes) = (&instruction.sources[..], instruction.bytes);
        let near = |from: &From| match *from {
            From::Node { mate, message } => Some(Near { mate, message: message.number, reply: Some(reply) }),
            _ => None,
        };
        let into = match (sources, &instruction.target) {
            (&[(From::Local(from), _)], To::Node { mates, message }) => {
                return Self::Send { from, bytes, message: message.number, mates: mates.clone() };
            }
            (&[(From::Local(from), _)], &To::Eager(to)) => return Self::SendFar { from, bytes, to },
            (&[(From::Eager(from), _)], &To::Local(into)) => return Self::ReceiveFar { from, own: None, bytes, into },
            (
                &[(From::Local(own), _), (From::Eager(from), _)] | &[(From::Eager(from), _), (From::Local(own), _)],
                &To::Local(into),
            ) => {
                let own = kernel.map(|kernel| (own, matches!(sources[0].0, From::Local(_)), kernel));
                return own.map_or(Self::Unfused, |own| Self::ReceiveFar { from, own: Some(own), bytes, into });
            }
            (_, &To::Local(into)) if sources.iter().all(|it| matches!(it.0, From::Local(_) | From::Node { .. })) => {
                into
            }
            _ => return Self::Unfused,
        };
        match (sources, kernel) {
            (&[(From::Local(from), _)], _) => Self::Copy { from, bytes, into },
            ([(from, _)], _) => near(from).map_or(Self::Unfused, |from| Self::Receive { from, bytes, into }),
            (&[(From::Local(own), _), (other @ From::Node { .. }, _)], Some(kernel))
            | (&[(other @ From::Node { .. }, _), (From::Local(own), _)], Some(kernel)) => {
                let (other, own_is_left) = (near(&other).expect("it is a mate's"), near(&sources[0].0).is_none());
                Self::Combine { own, other, own_is_left, bytes, into, kernel }
            }
            (_, Some(kernel)) if bytes <= FOLD_BYTES && super::combine::depth(sources) <= FOLD_DEPTH => {
                Self::Fold { sources: sources.into(), reply, bytes, into, kernel }
            }
            _ => Self::Unfused,
        }
    }
}

/// Where a pass happens and under which name: the part of a frame that fused instructions need.
#[derive(Clone, Copy)]
pub(super) struct Site {
    /// The input, the output and scratch. The fourth saves a bounds check.
    pub(super) buffers: [*mut u8; 4],
    pub(super) hash: u64,
    pub(super) first_slot: u64,
}

impl Site {
    #[inline(always)]
    pub(super) fn start_of(&self, place: &Place) -> *mut u8 {
        self.buffers[usize::from(place.buffer & 3)].wrapping_add(place.offset)
    }

    #[inline(always)]
    fn slot(&self, message: u32) -> u64 {
        self.first_slot.wrapping_add(message.into())
    }

    #[inline(always)]
    fn label(&self, message: u32, bytes: usize) -> Label {
        Label { slot: self.slot(message), stamp: stamp(self.hash, message, 0), bytes, total: bytes }
    }

    /// A mate's message and its ticket, if it comes within `spins` polls.
    #[inline(always)]
    fn receive(&self, lane: &Lane, from: Near, bytes: usize, spins: u32) -> Option<(*const u8, u64)> {
        lane.wait_for(from.mate as usize, &self.label(from.message, bytes), from.reply.map(|it| self.slot(it)), spins)
    }
}

/// Does the first instruction if it sends what fits a slot or crosses the network, and says whether it did. Most calls
/// begin so.
///
/// # Safety
/// As for [`run`].
#[inline(always)]
pub(super) unsafe fn send_first(instructions: &[Fused], site: &Site, lane: &mut Lane, devices: &mut Devices) -> bool {
    match instructions {
        // SAFETY: the caller's promise.
        [first @ (Fused::Send { bytes: ..=MAX_INLINE, .. } | Fused::SendFar { .. }), ..] => unsafe {
            step(first, site, lane, devices, 0).is_some()
        },
        _ => false,
    }
}

/// Runs instructions in order, and returns how many it did before one was held up or had no fused form.
///
/// # Safety
/// The site's buffers are as the instructions' plan needs them.
#[inline(always)]
pub(super) unsafe fn run(
    instructions: &[Fused],
    site: &Site,
    lane: &mut Lane,
    devices: &mut Devices,
    spins: u32,
) -> usize {
    let mut rest = instructions.iter();
    while let Some(instruction) = rest.next() {
        // SAFETY: the caller's promise.
        if unsafe { step(instruction, site, lane, devices, spins) }.is_none() {
            return instructions.len() - rest.len() - 1;
        }
    }
    instructions.len()
}

/// # Safety
/// As for [`run`].
#[inline(always)]
unsafe fn step(instruction: &Fused, site: &Site, lane: &mut Lane, devices: &mut Devices, spins: u32) -> Option<()> {
    // SAFETY: every operand and target is valid for `bytes`. The checker has shown that a target is apart from each
    // operand, or for a combination that it is one of them.
    unsafe {
        match instruction {
            Fused::Send { from, bytes: bytes @ ..=MAX_INLINE, message, mates } => {
                send(site.start_of(from), site.label(*message, *bytes), mates, lane)?
            }
            Fused::Send { from, bytes, message, mates } => {
                send_through_ring(site.start_of(from), site.label(*message, *bytes), mates, lane)?
            }
            Fused::SendFar { from, bytes, to } => {
                let stamp = stamp(site.hash, to.message, 0);
                devices.link().send_at_once(to.edge, stamp, site.start_of(from), *bytes).then_some(())?;
            }
            Fused::Receive { from, bytes, into } => {
                let (data, ticket) = site.receive(lane, *from, *bytes, spins)?;
                copy(data, site.start_of(into), *bytes);
                lane.acknowledge(from.mate as usize, ticket);
            }
            Fused::ReceiveFar { from, own, bytes, into } => {
                receive_far(from, own, *bytes, site.start_of(into), site, devices.link(), spins)?
            }
            Fused::Copy { from, bytes, into } => copy(site.start_of(from), site.start_of(into), *bytes),
            Fused::Combine { own, other, own_is_left, bytes, into, kernel } => {
                let (own, into) = (site.start_of(own).cast_const(), site.start_of(into));
                let (data, ticket) = site.receive(lane, *other, *bytes, spins)?;
                let (left, right) = if *own_is_left { (own, data) } else { (data, own) };
                kernel(into, left, right, *bytes);
                lane.acknowledge(other.mate as usize, ticket);
            }
            Fused::Fold { sources, reply, bytes, into, kernel } => {
                fold((sources, *reply), *bytes, site.start_of(into), *kernel, site, lane, spins)?
            }
            Fused::Unfused => return None,
        }
    }
    Some(())
}

/// # Safety
/// `data` is readable for the label's length.
#[inline(always)]
unsafe fn send(data: *const u8, label: Label, mates: &[u32], lane: &mut Lane) -> Option<()> {
    let (room, into) = lane.reserve(&label, false)?;
    // SAFETY: the caller's promise, and the room is as long.
    unsafe { copy(data, into, label.bytes) };
    lane.publish(&label, room, None, mates);
    Some(())
}

/// Apart from [`step`], so that a message that fits its slot pays for none of this.
///
/// # Safety
/// As for [`send`].
#[inline(never)]
unsafe fn send_through_ring(data: *const u8, label: Label, mates: &[u32], lane: &mut Lane) -> Option<()> {
    // SAFETY: the caller's promise.
    unsafe { send(data, label, mates, lane) }?;
    if label.bytes <= MAX_SHORT_BYTES {
        lane.prepare_ring(label.bytes);
    }
    Some(())
}

/// # Safety
/// `own` and `into` are valid for `bytes`.
#[inline(never)]
unsafe fn receive_far(
    from: &Far,
    own: &Option<(Place, bool, Kernel)>,
    bytes: usize,
    into: *mut u8,
    site: &Site,
    link: &mut Link,
    spins: u32,
) -> Option<()> {
    let data = link.wait_for_eager(from.edge, stamp(site.hash, from.message, 0), bytes, spins / SPINS_PER_POLL)?;
    // SAFETY: the caller's promise, and the message is as long.
    unsafe {
        match own {
            None => copy(data, into, bytes),
            Some((own, true, kernel)) => kernel(into, site.start_of(own), data, bytes),
            Some((own, false, kernel)) => kernel(into, data, site.start_of(own), bytes),
        }
    }
    link.consume_eager(from.edge, bytes);
    Some(())
}

/// Combines short operands as they come. Only the last combination has an effect, so it may be given up until then.
///
/// # Safety
/// The operands and `into` are valid for `bytes`, and within the bounds of a fused fold.
#[inline(never)]
unsafe fn fold(
    (sources, reply): (&[(From, u8)], u32),
    bytes: usize,
    into: *mut u8,
    kernel: Kernel,
    site: &Site,
    lane: &Lane,
    spins: u32,
) -> Option<()> {
    let mates = || {
        sources.iter().filter_map(|source| match source.0 {
            From::Node { mate, message } => Some(Near { mate, message: message.number, reply: None }),
            _ => None,
        })
    };
    // Asking for every slot first lets the cache misses overlap.
    mates().for_each(|from| lane.prefetch(from.mate as usize, &site.label(from.message, bytes)));
    let mut tiles = MaybeUninit::<[[u64; FOLD_BYTES / 8]; FOLD_DEPTH]>::uninit();
    let (tiles, mut stack, mut height) = (tiles.as_mut_ptr().cast::<u8>(), [std::ptr::null(); FOLD_DEPTH], 0);
    for (index, &(from, merges)) in sources.iter().enumerate() {
        let mut right = match from {
            From::Local(place) => site.start_of(&place).cast_const(),
            From::Node { mate, message } => {
                site.receive(lane, Near { mate, message: message.number, reply: None }, bytes, spins)?.0
            }
            From::Eager(_) | From::Bulk(_) => unreachable!("a fused fold stays inside the node"),
        };
        for _ in 0..merges {
            height -= 1;
            let is_last = height == 0 && index + 1 == sources.len();
            let result = if is_last { into } else { tiles.wrapping_add(height * FOLD_BYTES) };
            // SAFETY: the caller's promise, and a tile overlaps nothing but the left operand that it is.
            unsafe { kernel(result, stack[height], right, bytes) };
            right = result;
        }
        stack[height] = right;
        height += 1;
    }
    lane.prepare_slot(site.slot(reply), bytes);
    for from in mates() {
        let (_, ticket) = site.receive(lane, from, bytes, 0).expect("a piece stays until it is acknowledged");
        lane.acknowledge(from.mate as usize, ticket);
    }
    Some(())
}
