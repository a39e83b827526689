//! Where providers differ in ways that their attributes do not tell.

use super::offer::Offer;
use allhands_sys::fabric::*;

/// How transfers are posted on one provider.
#[derive(Clone, Copy)]
pub(super) struct Habits {
    /// Whether a signal is a message, and not a write's completion data.
    pub(super) signals_by_send: bool,
    /// Whether a write's completion data uses up a posted receive.
    pub(super) signals_use_receives: bool,
    /// The kind of completion after which a transfer arrives even if its sender stops polling, or closes.
    pub(super) sent: u64,
    /// Transfers up to this long are injected: TCP then sends them in one piece with its header, which is faster.
    pub(super) max_inject: usize,
}

impl Habits {
    pub(super) fn of(offer: &Offer) -> Self {
        let drops_completion_data = match offer.family() {
            // It has them on messages, but on writes only in some versions and on request.
            "cxi" => true,
            // It reports them in every version, drops them before 2.1, and has faults in that path until 2.3.
            "opx" => offer.library.version < Version(2, 3),
            _ => offer.domain().cq_data_size < size_of::<u32>(),
        };
        Self {
            signals_by_send: drops_completion_data,
            signals_use_receives: offer.info().mode & FLAG_RX_CQ_DATA != 0,
            // What TCP has injected is with the kernel. Others may have only copied it, to send it when polled.
            sent: if offer.family() == "tcp" { FLAG_INJECT_COMPLETE } else { FLAG_TRANSMIT_COMPLETE },
            max_inject: if offer.is_plain_tcp() { offer.max_inject() } else { 0 },
        }
    }
}
