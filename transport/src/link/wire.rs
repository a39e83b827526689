//! What travels over the network: signals, eager headers and control messages. Ranks of a job share a byte order.

use crate::network::Remote;
use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

/// Eager pieces start at multiples of this within their lane.
pub const UNIT: usize = 64;
/// The largest lane whose every unit a signal can name.
pub const MAX_LANE_BYTES: usize = UNIT << 12;
/// The most edges that signals can name.
pub const MAX_EDGES: usize = 1 << 18;

/// The 32 bits that announce a put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// An eager piece is in a lane.
    Eager {
        /// The receiver's number for the edge.
        edge: u32,
        /// Where in the lane, in units.
        unit: u32,
    },
    /// A bulk piece has filled the landing with this number.
    Bulk(u32),
    /// Thirty bits that belong to a layer above.
    Other(u32),
}

impl Signal {
    /// The bits.
    pub fn encode(self) -> u32 {
        match self {
            Self::Eager { edge, unit } => edge << 12 | unit,
            Self::Bulk(landing) => 1 << 30 | landing,
            Self::Other(bits) => 2 << 30 | bits,
        }
    }

    /// What the bits mean.
    pub fn decode(bits: u32) -> Self {
        let rest = bits & ((1 << 30) - 1);
        match bits >> 30 {
            0 => Self::Eager { edge: rest >> 12, unit: rest & 0xfff },
            1 => Self::Bulk(rest),
            _ => Self::Other(rest),
        }
    }
}

/// What precedes an eager piece.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// The digest of the call and of the piece's place in it.
    pub stamp: u64,
    /// The length of the whole message.
    pub total: u64,
    /// The bytes that the sender has consumed of the lane that runs the other way.
    pub credit: u64,
    /// Keeps the payload aligned for any element.
    pub padding: u64,
}

/// The length of a [`Header`].
pub const HEADER_BYTES: usize = size_of::<Header>();

/// A control message about the edge between its sender and its receiver in one channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Asks for a lane of this many bytes.
    WantLane(u64),
    /// Gives one.
    Lane {
        /// What signals must call the edge.
        edge: u32,
        /// The lane.
        ring: Remote,
    },
    /// The bytes of the lane that have been consumed, ever.
    Credit(u64),
    /// Gives room for one bulk piece.
    Grant(Grant),
    /// The channel has failed, and the sender puts no more than these pieces.
    Stop(Counts),
}

/// How many pieces have been put on an edge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Into its lane.
    pub eager: u64,
    /// Into granted room.
    pub bulk: u64,
}

/// Room for one bulk piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    /// The piece.
    pub stamp: u64,
    /// The length that the receiver expects of the whole message.
    pub total: u64,
    /// What the signal must carry.
    pub landing: u32,
    /// The room.
    pub target: Remote,
}

/// The first byte of a control message that carries a whole short message, after an [`EarlyHeader`].
pub const EARLY: u8 = 0xfe;

/// What precedes a message that travels as a control message.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct EarlyHeader {
    /// Its channel.
    pub channel: u64,
    /// As in a [`Header`].
    pub stamp: u64,
}

/// The first byte of a control message that belongs to a layer above.
pub const OTHER: u8 = 0xff;

impl Control {
    /// The message, for a channel: six words, and one more for each further NIC of the sender.
    pub fn encode(self, channel: u64) -> SmallVec<[u8; 96]> {
        let (kind, number, first, second, remote) = match self {
            Self::WantLane(bytes) => (0, 0, bytes, 0, Remote::default()),
            Self::Lane { edge, ring } => (1, edge, 0, 0, ring),
            Self::Credit(consumed) => (2, 0, consumed, 0, Remote::default()),
            Self::Grant(grant) => (3, grant.landing, grant.stamp, grant.total, grant.target),
            Self::Stop(counts) => (9, 0, counts.eager, counts.bulk, Remote::default()),
        };
        let words = [kind | u64::from(number) << 32, channel, first, second, remote.address, remote.key];
        let further = remote.further_keys.iter().rposition(|&key| key != 0).map_or(0, |last| last + 1);
        let mut bytes = SmallVec::from_slice(bytemuck::cast_slice(&words.map(u64::to_le)));
        remote.further_keys[..further].iter().for_each(|key| bytes.extend_from_slice(&key.to_le_bytes()));
        bytes
    }

    /// The channel and the message, unless the bytes are none.
    pub fn decode(bytes: &[u8]) -> Option<(u64, Self)> {
        let (words, further) = bytes.split_at_checked(size_of::<[u64; 6]>())?;
        let words: [u64; 6] = bytemuck::pod_read_unaligned(words);
        let [head, channel, first, second, address, key] = words.map(u64::from_le);
        let (number, mut remote) = ((head >> 32) as u32, Remote::new(address, key));
        let (further, []) = further.as_chunks() else { return None };
        for (key, &bytes) in remote.further_keys.get_mut(..further.len())?.iter_mut().zip(further) {
            *key = u64::from_le_bytes(bytes);
        }
        let control = match head as u32 {
            0 if first.is_power_of_two() && (4 * UNIT..=MAX_LANE_BYTES).contains(&(first as usize)) => {
                Self::WantLane(first)
            }
            1 if (number as usize) < MAX_EDGES => Self::Lane { edge: number, ring: remote },
            2 => Self::Credit(first),
            3 if number < 1 << 30 => {
                Self::Grant(Grant { stamp: first, total: second, landing: number, target: remote })
            }
            9 => Self::Stop(Counts { eager: first, bulk: second }),
            _ => return None,
        };
        Some((channel, control))
    }
}
