//! Who relays which blocks between two nodes.
//!
//! A node's ranks form *districts*: one, or on a team of few nodes as many as it takes to give every rank work. All that
//! a node has for a district is one message, from a *dispatcher* of that node to a *lander* in the district. A node's
//! ranks take equal runs of the other nodes' districts to dispatch, and a district's ranks equal runs of the other nodes
//! to land.
//!
//! Ranks are named by their positions here. Runs of nodes, and of their positions, start after the node that they are
//! seen from and count on past the end of the team, so that each is one range.

use crate::algorithms::shares::{rescale, sharer};
use crate::placement::{Placement, Tier};
use crate::shape::{Collective, Shape};
use std::ops::Range;

/// How many districts each node has.
pub(crate) fn district_count(collective: Collective, placement: &Placement) -> u32 {
    let ((fewest, most), nodes) = (placement.hierarchy().node_sizes(), placement.nodes().len() as u32);
    if collective.is_rooted() { 1 } else { most.div_ceil((nodes - 1).max(1)).min(fewest) }
}

/// A node's number, and one position on it.
type Root = (u32, u32);

pub(super) struct Districts<'a> {
    /// Where each node starts, and then the team's size.
    bounds: &'a [u32],
    each: u32,
    /// The only rank that sends, and the only one that receives, unless all do.
    sender: Option<Root>,
    receiver: Option<Root>,
}

/// A district of some node.
#[derive(Clone, Copy)]
pub(super) struct District {
    pub(super) node: u32,
    number: u32,
}

impl<'a> Districts<'a> {
    pub(super) fn new(shape: &Shape, placement: &'a Placement) -> Self {
        let hierarchy = placement.hierarchy_for_blocks();
        let root = (placement.seat(shape.root).node, hierarchy.position(shape.root));
        Self {
            bounds: hierarchy.bounds(Tier::Node, 0..placement.size()),
            each: district_count(shape.collective, placement),
            sender: (shape.collective == Collective::Scatterv).then_some(root),
            receiver: (shape.collective == Collective::Gatherv).then_some(root),
        }
    }

    fn nodes(&self) -> u32 {
        self.bounds.len() as u32 - 1
    }

    pub(super) fn mates(&self, node: u32) -> Range<u32> {
        let (laps, node) = (node / self.nodes() * self.bounds[self.nodes() as usize], (node % self.nodes()) as usize);
        laps + self.bounds[node]..laps + self.bounds[node + 1]
    }

    /// The ranks of a node that play a part which all do, or only the root.
    fn players(&self, node: u32, only: Option<Root>) -> Range<u32> {
        let mates = self.mates(node);
        match only {
            None => mates,
            Some((home, _)) if home != node % self.nodes() => mates.start..mates.start,
            Some((home, position)) => {
                let position = mates.start + position - self.bounds[home as usize];
                position..position + 1
            }
        }
    }

    pub(super) fn senders(&self, node: u32) -> Range<u32> {
        self.players(node, self.sender)
    }

    pub(super) fn receivers(&self, node: u32) -> Range<u32> {
        self.players(node, self.receiver)
    }

    /// The number that `node` has as seen from `home`.
    fn after(&self, home: u32, node: u32) -> u32 {
        home + (node % self.nodes() + self.nodes() - home) % self.nodes()
    }

    /// The other nodes that have ranks which play the part `theirs`, if `home` has one that plays `ours`.
    fn opposite(&self, home: u32, ours: Option<Root>, theirs: Option<Root>) -> Range<u32> {
        match theirs {
            _ if self.players(home, ours).is_empty() => 0..0,
            None => home + 1..home + self.nodes(),
            Some((node, _)) if node == home => 0..0,
            Some((node, _)) => self.after(home, node)..self.after(home, node) + 1,
        }
    }

    /// The nodes that `home` sends to, and those that it receives from.
    fn targets(&self, home: u32) -> Range<u32> {
        self.opposite(home, self.sender, self.receiver)
    }

    fn sources(&self, home: u32) -> Range<u32> {
        self.opposite(home, self.receiver, self.sender)
    }

    fn part(&self, district: District, ranks: Range<u32>) -> Range<u32> {
        let part = rescale(district.number..district.number + 1, self.each, ranks.len() as u32);
        ranks.start + part.start..ranks.start + part.end
    }

    /// The district of the rank at a position of `node`.
    pub(super) fn of(&self, node: u32, position: u32) -> District {
        let mates = self.mates(node);
        District { node, number: sharer(position - mates.start, self.each, mates.len() as u32) }
    }

    /// A district's ranks, and those of them that receive.
    pub(super) fn members(&self, district: District) -> Range<u32> {
        self.part(district, self.mates(district.node))
    }

    pub(super) fn addressees(&self, district: District) -> Range<u32> {
        self.part(district, self.receivers(district.node))
    }

    /// The districts that the rank at a position of `home` dispatches to.
    pub(super) fn dispatched(&self, home: u32, position: u32) -> impl DoubleEndedIterator<Item = District> + Clone {
        let (mates, targets, each) = (self.mates(home), self.targets(home), self.each);
        let index = position - mates.start;
        let run = rescale(index..index + 1, mates.len() as u32, targets.len() as u32 * each);
        run.map(move |index| District { node: targets.start + index / each, number: index % each })
    }

    /// The nodes whose blocks the rank at a position of a district lands.
    pub(super) fn landed(&self, district: District, position: u32) -> Range<u32> {
        let (members, sources) = (self.members(district), self.sources(district.node));
        let index = position - members.start;
        let run = rescale(index..index + 1, members.len() as u32, sources.len() as u32);
        sources.start + run.start..sources.start + run.end
    }

    /// The two ends of the message from `node` to a district.
    pub(super) fn ends(&self, node: u32, District { node: target, number }: District) -> [u32; 2] {
        let (source, target) = (node % self.nodes(), target % self.nodes());
        let (mates, targets) = (self.mates(source), self.targets(source));
        let index = (self.after(source, target) - targets.start) * self.each + number;
        let dispatcher = mates.start + sharer(index, mates.len() as u32, targets.len() as u32 * self.each);
        let (members, sources) = (self.members(District { node: target, number }), self.sources(target));
        let index = self.after(target, source) - sources.start;
        [dispatcher, members.start + sharer(index, members.len() as u32, sources.len() as u32)]
    }
}
