//! What a call that stands still lacks, and from whom.

use crate::engine::channel::Channel;
use crate::engine::executor::round_of;
use crate::engine::piece::Devices;
use crate::engine::plan::{Far, From, To};
use allhands_coll::shape::Rank;
use allhands_transport::link::EdgeId;
use allhands_transport::shm::ring::Found;

/// Something that only a peer can give.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Need {
    pub(in crate::engine) rank: Rank,
    pub(super) what: What,
    /// The piece, where it crosses the network.
    pub(super) piece: Option<(EdgeId, u64)>,
    /// The length of the piece's message according to this rank, and according to the peer if it has said.
    pub(super) bytes: u64,
    theirs: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum What {
    /// A piece.
    Data,
    /// Room for a bulk piece.
    Grant,
    /// That it opens the channel, or takes what it has been sent.
    Attention,
}

impl Need {
    fn attention(rank: Rank) -> Self {
        Self { rank, what: What::Attention, piece: None, bytes: 0, theirs: None }
    }

    /// The length that the peer gives the message, if that differs.
    pub(super) fn other_length(&self) -> Option<u64> {
        self.theirs.filter(|&theirs| theirs != self.bytes)
    }

    /// Whether the piece has arrived after all, and only queues behind another.
    pub(super) fn is_met(&self) -> bool {
        self.what == What::Data && self.theirs == Some(self.bytes)
    }
}

impl Channel {
    /// What the oldest call lacks in its current round.
    pub(in crate::engine) fn needs(&mut self, devices: &mut Devices) -> Vec<Need> {
        let Some(run) = self.queue.front() else { return Vec::new() };
        let (executor, members, plan) = (&self.executor, &self.planner.members, &*run.plan);
        if let Some(mate) = executor.lane.missing_mate() {
            return vec![Need::attention(members.rank_of_mate(mate))];
        }
        let (instructions, frame) = (&plan.pass(executor.pass).instructions, executor.frame(run, std::ptr::null_mut()));
        let round = if executor.next < instructions.len() { round_of(plan, executor.next) } else { 0..0 };
        let round = if executor.round.is_empty() { round } else { executor.round.clone() };
        let pieces = |index: u32| instructions[index as usize].pieces;
        let done = |index: u32| match index as usize {
            index if executor.round.is_empty() => u64::from(index < executor.next),
            index => executor.cursors[index - round.start].done,
        };

        let (mut needs, mut lacks_readers) = (Vec::new(), false);
        for index in (round.start as u32..round.end as u32).filter(|&index| done(index) < pieces(index)) {
            let (instruction, piece, before) = (&instructions[index as usize], done(index), needs.len());
            let (bytes, link) = (instruction.bytes as u64, devices.link.as_ref());
            let stamp = |far: &Far| frame.stamp(far, piece);
            let far_need = |far: &Far, what| Need {
                rank: far.peer,
                what,
                piece: Some((far.edge, stamp(far))),
                bytes,
                theirs: None,
            };
            needs.extend(instruction.sources.iter().filter_map(|(from, _)| match from {
                From::Local(_) => None,
                From::Node { mate, message } => {
                    let theirs = match executor.lane.look(*mate as usize, &frame.label(instruction, *message, piece)) {
                        Found::Nothing => None,
                        Found::WrongLength(theirs) => Some(theirs),
                        Found::Data { .. } | Found::Lent { .. } => return None,
                    };
                    let rank = members.rank_of_mate(*mate as usize);
                    Some(Need { rank, what: What::Data, piece: None, bytes, theirs })
                }
                From::Eager(far) => {
                    let length = frame.piece_bytes(instruction, piece);
                    let found = link?.look_eager(far.edge, stamp(far), length, instruction.bytes);
                    found.is_none().then(|| far_need(far, What::Data))
                }
                From::Bulk(far) => link?.look_bulk(far.edge, stamp(far)).is_none().then(|| far_need(far, What::Data)),
            }));
            if needs.len() == before && plan.program.may_advance(index, piece, pieces, done) {
                match &instruction.target {
                    To::Local(_) => {}
                    To::Node { .. } => lacks_readers = true,
                    To::Eager(far) => needs.push(Need::attention(far.peer)),
                    To::Bulk(far) => needs.push(far_need(far, What::Grant)),
                }
            }
        }

        // With every piece done, a round still waits to get its memory back, and a call for its sends to leave.
        if needs.is_empty() && !lacks_readers {
            lacks_readers = executor.lent.is_some();
            let unsettled = plan.far_targets.iter().filter(|far| !devices.link().is_settled(far.edge));
            needs.extend(unsettled.map(|far| Need::attention(far.peer)));
        }
        if lacks_readers {
            needs.extend(self.executor.lane.laggards().map(|mate| Need::attention(members.rank_of_mate(mate))));
        }
        needs
    }

    /// The same, with the lengths that other nodes have given. Finding those means searching whole lanes.
    pub(super) fn needs_in_detail(&mut self, devices: &mut Devices) -> Vec<Need> {
        let mut needs = self.needs(devices);
        for need in &mut needs {
            if let Some((edge, stamp)) = need.piece {
                need.theirs = devices.link().length_at_peer(edge, stamp, need.what == What::Data);
            }
        }
        needs
    }
}
