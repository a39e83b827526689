//! Ending the edges of a channel that has failed, without costing a living peer its connection.
//!
//! Each end of an edge sends one `Stop`, when its channel fails or when it gets the other's. With it, it promises to
//! put nothing more, and says how many pieces it has put. Once those have arrived, the peer touches no memory here.

use super::bulk::Granted;
use super::eager::Outgoing;
use super::wire::{Control, Counts};
use super::{Edge, EdgeId, Link, Payload};
use crate::{Result, WorldRank};

/// How many retired channels are remembered, so that a late message does not open an edge that nobody will free.
const REMEMBERED_CHANNELS: usize = 1024;

impl Edge {
    fn is_stopped(&self) -> bool {
        matches!(self.outgoing, Outgoing::Stopped)
    }
}

impl Link {
    /// Sends no more pieces of a channel, and asks its peers to do the same.
    pub fn stop(&mut self, channel: u64) {
        for id in self.edges_of(channel) {
            if let Err(error) = self.stop_edge(id) {
                self.error = Some(error);
            }
        }
    }

    /// The peers that may still touch callers' memory on behalf of a channel, and are not lost.
    pub fn holders(&self, channel: u64) -> Vec<WorldRank> {
        let edges = self.edges_of(channel).into_iter().map(|id| &self.edges[id.0]);
        edges.filter(|it| self.holds_memory(it) && !self.lost.contains_key(&it.peer)).map(|it| it.peer).collect()
    }

    /// Ends all access to callers' memory on behalf of a failed channel. On some networks that cuts off the peers
    /// that could still touch it.
    pub fn abandon(&mut self, channel: u64) {
        self.stop(channel);
        for id in self.edges_of(channel) {
            let edge = &self.edges[id.0];
            if self.holds_memory(edge) {
                let has_target = self.may_be_written(edge);
                self.network.take_back(edge.loan(), has_target);
            }
            for &landing in &self.edges[id.0].landings {
                if let Granted::Final(_, region) = &mut self.landings[landing].room {
                    region.take().into_iter().for_each(|region| self.network.deregister(region));
                }
            }
        }
        self.network.end_loans(channel);
    }

    /// Frees the edges of an [abandoned](Link::abandon) channel, each as soon as no piece can come to it any more.
    pub fn retire_channel(&mut self, channel: u64) {
        if self.retired.len() == REMEMBERED_CHANNELS {
            self.retired.pop_front();
        }
        self.retired.push_back(channel);
        self.stop(channel);
        self.draining.extend(self.edges_of(channel));
        self.free_drained();
    }

    /// Whether a message is for an edge that is gone for good, or that takes no more.
    pub(super) fn is_late(&self, channel: u64, peer: WorldRank) -> bool {
        match self.names.get(&(channel, peer)) {
            Some(id) => self.edges[id.0].is_stopped(),
            None => self.retired.contains(&channel),
        }
    }

    pub(super) fn take_stop(&mut self, peer: WorldRank, channel: u64, counts: Counts) -> Result<()> {
        let is_new = !self.names.contains_key(&(channel, peer));
        let id = self.edge(channel, peer)?;
        if is_new {
            // If the peer has a lane for it after all, the edge has closed in good order and its count is forgotten.
            self.edges[id.0].sent.eager = u64::MAX;
            self.draining.extend(self.retired.contains(&channel).then_some(id));
        }
        self.edges[id.0].final_counts = Some(counts);
        self.stop_edge(id)
    }

    fn stop_edge(&mut self, id: EdgeId) -> Result<()> {
        let edge = &mut self.edges[id.0];
        if edge.is_stopped() {
            return Ok(());
        }
        edge.outgoing = Outgoing::Stopped;
        edge.grants.clear();
        let (refused, others) = self.backlog.iter().partition(|&&transfer| self.transfers[transfer].edge == id);
        self.backlog = others;
        for transfer in refused {
            let edge = &mut self.edges[id.0];
            edge.unsettled -= 1;
            match self.transfers[transfer].payload {
                Payload::Eager(_) => edge.sent.eager -= 1,
                Payload::Bounce(_) | Payload::Lent => edge.sent.bulk -= 1,
            }
            self.retire(transfer);
        }
        self.send_about(id, Control::Stop(self.edges[id.0].sent))?;
        // The network would otherwise hold back the completions of eager pieces, and so their buffers.
        self.network.hasten()
    }

    fn has_all_bulk(&self, edge: &Edge) -> bool {
        let waiting = edge.landings.iter().filter(|&&landing| self.landings[landing].has_arrived).count();
        waiting == edge.landings.len()
            || edge.final_counts.is_some_and(|counts| counts.bulk == edge.bulk_consumed + waiting as u64)
    }

    fn holds_memory(&self, edge: &Edge) -> bool {
        edge.unsettled > 0 || self.may_be_written(edge)
    }

    fn may_be_written(&self, edge: &Edge) -> bool {
        let mut landings = edge.landings.iter().map(|&landing| &self.landings[landing]);
        landings.any(|it| !it.has_arrived && matches!(it.room, Granted::Final(..))) && !self.has_all_bulk(edge)
    }

    /// Frees the edges of retired channels that are done with. A peer that is lost but may be alive keeps its edge.
    pub(super) fn free_drained(&mut self) {
        for id in std::mem::take(&mut self.draining) {
            let edge = &self.edges[id.0];
            let has_all = edge.final_counts.is_some_and(|counts| {
                self.has_all_bulk(edge) && edge.incoming.as_ref().is_none_or(|lane| lane.pieces == counts.eager)
            });
            if self.is_settled(id) && (has_all || self.lost.contains_key(&edge.peer) && !self.is_cut_off(edge.peer)) {
                self.free_edge(id);
            } else {
                self.draining.push(id);
            }
        }
    }

    /// Whether a peer that is lost may be alive.
    pub fn is_cut_off(&self, peer: WorldRank) -> bool {
        self.network.is_cut_off(peer)
    }
}
