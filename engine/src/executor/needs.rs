//! What a call that stands still lacks, and from whom.

use super::{Devices, Executor};
use crate::members::Members;
use crate::plan::{Far, Run, Source, Target};
use allhands_coll::shape::Rank;
use allhands_transport::link::EdgeId;
use allhands_transport::shm::ring::Found;

/// Something that only a peer can give.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub(crate) rank: Rank,
    pub(crate) what: What,
    /// The piece's edge and stamp, where it crosses the network.
    pub(crate) piece: Option<(EdgeId, u64)>,
    /// The length of the piece's message according to this rank, and according to the peer if it has said.
    pub(crate) bytes: u64,
    theirs: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum What {
    /// A piece.
    Data,
    /// Room for a bulk piece.
    Grant,
    /// That it takes what it has been sent.
    Attention,
}

impl Need {
    fn attention(rank: Rank) -> Self {
        Self { rank, what: What::Attention, piece: None, bytes: 0, theirs: None }
    }

    /// Finds out the length that a rank of another node has given the message. That means searching a whole lane.
    pub(crate) fn look_up_length(&mut self, devices: &mut Devices) {
        if let Some((edge, stamp)) = self.piece {
            self.theirs = devices.link().length_at_peer(edge, stamp, self.what == What::Data);
        }
    }

    /// The length that the peer gives the message, if that differs.
    pub(crate) fn other_length(&self) -> Option<u64> {
        self.theirs.filter(|&theirs| theirs != self.bytes)
    }

    /// Whether the piece has arrived after all, and only queues behind another.
    pub(crate) fn is_met(&self) -> bool {
        self.what == What::Data && self.theirs == Some(self.bytes)
    }
}

impl Executor {
    /// What the oldest call lacks in its current round.
    pub(crate) fn needs(&mut self, whole: &Run, members: &Members, devices: &mut Devices) -> Vec<Need> {
        let ((run, frame), lowered) = (self.current_pass(whole, std::ptr::null_mut()), &*whole.plan.lowered);
        let round = match self.round.clone() {
            // With views, a call that has begun is always in a round.
            round if round.is_empty() && lowered.views.is_none() && self.next < lowered.instructions.len() => {
                lowered.round_of(self.next)
            }
            round => round,
        };
        let cursor = |index: u32| match self.workspace.as_ref().filter(|_| !self.round.is_empty()) {
            Some(workspace) => workspace.cursors[index as usize - round.start],
            None => self.cursor(&run, &frame, index as usize),
        };
        let cursors: Vec<_> = (round.start as u32..round.end as u32).map(cursor).collect();
        let cursor = |index: u32| cursors[index as usize - round.start];

        let (ports, mut needs, mut lacks_readers) = (&mut self.ports, Vec::new(), false);
        for index in (round.start as u32..round.end as u32).filter(|&index| cursor(index).done < cursor(index).pieces) {
            let (instruction, before) = (&lowered.instructions[index as usize], needs.len());
            let piece = frame.piece(cursor(index).done, cursor(index).total);
            let (bytes, is_eager) = (piece.total as u64, piece.total.min(frame.chunk) <= ports.eager_limit);
            let far_need = |far: Far, edge: Option<EdgeId>, what| {
                let piece = edge.map(|edge| (edge, piece.stamp(&run, far.message)));
                Need { rank: far.rank, what, piece, bytes, theirs: None }
            };
            needs.extend(instruction.terms.iter().filter_map(|&(source, _)| match source {
                Source::Local(_) => None,
                Source::Near(mate, message) => {
                    let theirs =
                        match devices.lanes.inspect(&mut ports.lane, mate as usize, &piece.label(&run, message)) {
                            Found::Nothing => None,
                            Found::WrongLength(theirs) => Some(theirs),
                            Found::Piece(..) => return None,
                        };
                    Some(Need {
                        rank: members.rank_of_mate(mate as usize),
                        what: What::Data,
                        piece: None,
                        bytes,
                        theirs,
                    })
                }
                Source::Far(far) => {
                    let link = devices.link();
                    let need = far_need(far, ports.edge(far, link).ok(), What::Data);
                    let found = need.piece.and_then(|(edge, stamp)| match is_eager {
                        true => link.look_eager(edge, stamp, piece.bytes, piece.total),
                        false => link.look_bulk(edge, stamp),
                    });
                    found.is_none().then_some(need)
                }
            }));
            let (pieces, done) = (|it| cursor(it).pieces, |it| cursor(it).done);
            if needs.len() == before && lowered.program.may_advance(index, piece.number, pieces, done) {
                match instruction.target {
                    Target::Local(_) => {}
                    Target::Near(_) => lacks_readers = true,
                    Target::Far(far) if is_eager => needs.push(Need::attention(far.rank)),
                    Target::Far(far) => needs.push(far_need(far, ports.edge(far, devices.link()).ok(), What::Grant)),
                }
            }
        }

        // With every piece done, a round still waits to get its memory back, and a call for its sends to leave.
        if needs.is_empty() && !lacks_readers {
            lacks_readers = ports.lent_near.is_some();
            let unsettled = lowered.far_targets.iter().filter(|far| !ports.is_settled(far, devices.link()));
            needs.extend(unsettled.map(|far| Need::attention(far.rank)));
        }
        if lacks_readers {
            needs.extend(ports.lane.laggards().into_iter().map(|mate| Need::attention(members.rank_of_mate(mate))));
        }
        needs
    }
}
