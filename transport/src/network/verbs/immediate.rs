//! What the immediate of a send says.

/// The immediate of a send is the sender's rank, alone in a control message and otherwise with one of the bits above.
pub(super) const RANK_BITS: u32 = FAREWELL - 1;
/// The sender is closing, and may not acknowledge anything more.
pub(super) const FAREWELL: u32 = 1 << 30;
/// The sender's end of the connection takes packets.
pub(super) const CONFIRMATION: u32 = 1 << 31;
