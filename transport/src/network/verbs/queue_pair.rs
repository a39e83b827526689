//! Making queue pairs and taking them through their states.

use super::address::Route;
use super::bounds::{GREETING_RECEIVES, GREETING_SENDS, MAX_INLINE, SEND_DEPTH};
use super::handle::{Handle, check};
use super::nic::{Nic, refused_queue_pair};
use super::receive::SharedReceives;
use crate::Result;
use crate::network::Access;
use allhands_sys::verbs::*;
use std::io;
use std::time::Duration;

/// A packet is sent again after this time, doubled as often as its connection's timeout says.
const TIMEOUT_UNIT: Duration = Duration::from_nanos(4096);
/// 4 ms. A shorter timeout would mistake a full switch for a cut link.
const SHORTEST_TIMEOUT: u8 = 10;
const LONGEST_TIMEOUT: u8 = 31;
/// One short of the most, which soft-RoCE takes to mean for ever.
const RETRIES: u8 = 6;
/// For ever: a peer that has no receive left is alive, and only not polling.
const RECEIVER_NOT_READY_RETRIES: u8 = 7;
/// The code for 0.64 ms between those retries.
const RECEIVER_NOT_READY_PAUSE: u8 = 12;

/// The shortest timeout whose attempts outlast `link_timeout`: 20 for 20 s, which makes 30 s in all.
pub(super) fn timeout(link_timeout: Duration) -> u8 {
    let outlasts = |&timeout: &u8| TIMEOUT_UNIT * (1 << timeout) * u32::from(RETRIES + 1) >= link_timeout;
    (SHORTEST_TIMEOUT..LONGEST_TIMEOUT).find(outlasts).unwrap_or(LONGEST_TIMEOUT)
}

pub(super) struct QueuePair(pub(super) Handle<ibv_qp>);

impl QueuePair {
    /// The longest inline data that the NIC grants. Only making a queue pair tells.
    pub(super) fn inline_limit(nic: &Nic, receives: &SharedReceives) -> Result<usize> {
        match [MAX_INLINE, 128, 96, 64, 48, 32].into_iter().find(|&bytes| Self::reliable(nic, receives, bytes).is_ok())
        {
            Some(bytes) => Ok(bytes),
            None => Self::reliable(nic, receives, 0).map(|_| 0),
        }
    }

    /// One end of a connection, which takes no packets until [`QueuePair::pair`].
    pub(super) fn reliable(nic: &Nic, receives: &SharedReceives, inline: usize) -> Result<Self> {
        let cap = ibv_qp_cap {
            max_send_wr: SEND_DEPTH,
            max_send_sge: 1,
            max_inline_data: inline as u32,
            ..Default::default()
        };
        let request = ibv_qp_init_attr { qp_type: IBV_QPT_RC, srq: receives.queue.raw(), cap, ..Default::default() };
        let rights = ibv_qp_attr { qp_access_flags: nic.remote_rights(Access::RemoteAll), ..Default::default() };
        Self::initialised(nic, request, rights, IBV_QP_ACCESS_FLAGS)
            .map_err(refused_queue_pair("make a queue pair", nic))
    }

    /// A working datagram queue pair, which takes only packets that carry `qkey`.
    pub(super) fn datagram(nic: &Nic, qkey: u32) -> Result<Self> {
        let cap = ibv_qp_cap {
            max_send_wr: GREETING_SENDS as u32,
            max_recv_wr: GREETING_RECEIVES as u32,
            max_send_sge: 1,
            max_recv_sge: 1,
            max_inline_data: 0,
        };
        let request = ibv_qp_init_attr { qp_type: IBV_QPT_UD, cap, ..Default::default() };
        let start = || {
            let pair = Self::initialised(nic, request, ibv_qp_attr { qkey, ..Default::default() }, IBV_QP_QKEY)?;
            pair.enter(nic, IBV_QPS_RTR, ibv_qp_attr::default(), 0)?;
            pair.enter(nic, IBV_QPS_RTS, ibv_qp_attr::default(), IBV_QP_SQ_PSN)?;
            Ok(pair)
        };
        start().map_err(refused_queue_pair("make a datagram queue pair", nic))
    }

    fn initialised(nic: &Nic, mut request: ibv_qp_init_attr, extra: ibv_qp_attr, mask: u32) -> io::Result<Self> {
        (request.send_cq, request.recv_cq) = (nic.completions.raw(), nic.completions.raw());
        let inline = request.cap.max_inline_data;
        // SAFETY: the domain and the queues outlive every queue pair.
        let pair = Self(unsafe {
            Handle::new((nic.library.ibv_create_qp)(nic.domain.raw(), &mut request), nic.library.ibv_destroy_qp)
        }?);
        // Omni-Path's driver accepts any request for inline data, and answers that it has granted none.
        if request.cap.max_inline_data < inline {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let attributes =
            ibv_qp_attr { port_num: nic.choice.port.number, pkey_index: nic.choice.partition_index, ..extra };
        pair.enter(nic, IBV_QPS_INIT, attributes, mask | IBV_QP_PORT | IBV_QP_PKEY_INDEX)?;
        Ok(pair)
    }

    pub(super) fn number(&self) -> u32 {
        self.0.qp_num
    }

    /// Binds this end to the peer's. Both count packets from `first_packet`.
    pub(super) fn pair(
        &self,
        nic: &Nic,
        route: &Route,
        other: u32,
        reads: u8,
        first_packet: u32,
        link_timeout: Duration,
    ) -> io::Result<()> {
        let attributes = ibv_qp_attr {
            ah_attr: nic.address_vector(route),
            path_mtu: route.mtu.into(),
            dest_qp_num: other,
            rq_psn: first_packet,
            sq_psn: first_packet,
            max_dest_rd_atomic: nic.reads,
            max_rd_atomic: nic.reads.min(reads),
            min_rnr_timer: RECEIVER_NOT_READY_PAUSE,
            timeout: timeout(link_timeout),
            retry_cnt: RETRIES,
            rnr_retry: RECEIVER_NOT_READY_RETRIES,
            ..Default::default()
        };
        let path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        let receiving = IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        self.enter(nic, IBV_QPS_RTR, attributes, path | receiving)?;
        let sending = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        self.enter(nic, IBV_QPS_RTS, attributes, sending)
    }

    /// Stops taking packets, and fails every request that is still queued.
    pub(super) fn halt(&self, nic: &Nic) -> io::Result<()> {
        self.enter(nic, IBV_QPS_ERR, ibv_qp_attr::default(), 0)
    }

    fn enter(&self, nic: &Nic, state: ibv_qp_state, mut attributes: ibv_qp_attr, mask: u32) -> io::Result<()> {
        attributes.qp_state = state;
        // SAFETY: the queue pair is live, and the attributes are only read.
        check(unsafe { (nic.library.ibv_modify_qp)(self.0.raw(), &mut attributes, mask | IBV_QP_STATE) })
    }
}
