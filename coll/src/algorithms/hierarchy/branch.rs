//! The tree through all tiers.

use super::tiers;
use crate::algorithms::topology::aligned;
use crate::algorithms::{Call, Group, Parameter, Topology};
use crate::placement::Tier;
use crate::shape::Rank;
use std::ops::Range;

/// Inside a node the tree is flat at each tier, up to this many members.
pub(crate) const NODE_RADIX: u32 = 16;

/// A child, and the [positions](crate::placement::Hierarchy) of it and all below it.
pub(super) struct Child {
    pub(super) rank: Rank,
    pub(super) subtree: Range<u32>,
}

/// This rank's place in a tree that enters each node, package and cache once.
///
/// A subtree has consecutive positions. They go round the end of the team only if the network's tree is not k-nomial.
pub(super) struct Branch {
    pub(super) parent: Option<Rank>,
    pub(super) subtree: Range<u32>,
    /// The farthest first.
    pub(super) children: Vec<Child>,
}

impl Branch {
    /// The tree over the team, with the call's own kind of tree or radix between the nodes.
    pub(super) fn of_team(call: &Call, root: Rank) -> Self {
        Self::new(call, Tier::Team, root)
    }

    /// The tree over this rank's node.
    pub(super) fn of_node(call: &Call, root: Rank) -> Self {
        Self::new(call, Tier::Node, root)
    }

    pub(super) fn child_ranks(&self) -> impl Iterator<Item = Rank> {
        self.children.iter().map(|child| child.rank)
    }

    fn new(call: &Call, top: Tier, root: Rank) -> Self {
        use Tier::{Cache, Node, Package};
        let (hierarchy, rank) = (tiers(call), call.rank);
        let between_nodes = match call.parameter {
            Parameter::Radix(radix) => Topology::Knomial(radix),
            other => other.topology(),
        };
        // A domain is entered where the root sits in its node. So whoever is root, a rank keeps its few lanes.
        let offset = hierarchy.position(root) - hierarchy.domain(Node, root).start;
        let (mut domain, mut head) = (hierarchy.domain(top, rank), root);
        let mut branch = Self { parent: None, subtree: domain.clone(), children: Vec::new() };
        for tier in [Node, Package, Cache, Tier::Rank].into_iter().filter(|&tier| tier < top) {
            let bounds = hierarchy.bounds(tier, domain.clone());
            let size = bounds.len() as u32 - 1;
            let index_of = |rank| bounds.partition_point(|&start| start <= hierarchy.position(rank)) as u32 - 1;
            let (me, top) = (index_of(rank), index_of(head));
            let bound = |index: u32| bounds[(index % size) as usize] + index / size * (domain.end - domain.start);
            let positions = |members: Range<u32>| bound(members.start)..bound(members.end);
            let head_of = |index: u32| match positions(index % size..index % size + 1) {
                _ if index % size == top => head,
                member => hierarchy.rank(member.start + offset % (member.end - member.start)),
            };
            if head_of(me) == rank {
                let topology = if tier == Node { between_nodes } else { Topology::Knomial(NODE_RADIX) };
                let mut add =
                    |members, head| branch.children.push(Child { rank: head_of(head), subtree: positions(members) });
                if let Some((parent, members)) = within_tier(topology, size, me, top, &mut add) {
                    (branch.parent, branch.subtree) = (Some(head_of(parent)), positions(members));
                }
            }
            (head, domain) = (head_of(me), positions(me..me + 1));
        }
        branch
    }
}

/// Member `me`'s parent and subtree in the tree of one tier. `add` gets each child's subtree, and the child.
fn within_tier(
    topology: Topology,
    size: u32,
    me: u32,
    root: u32,
    mut add: impl FnMut(Range<u32>, u32),
) -> Option<(u32, Range<u32>)> {
    let Topology::Knomial(radix) = topology else {
        let vertex = topology.vertex(Group::range(0..size, me), root);
        vertex.children.into_iter().for_each(|child| add(child.clone(), child.start));
        return Some((vertex.parent?, vertex.subtree));
    };
    let mut above = None;
    for split in aligned(size, radix, me, root) {
        if split.head == me {
            split.runs().filter(|&(_, head)| head != me).for_each(|(run, head)| add(run, head));
        } else {
            above = Some((split.head, split.run_of(me).0));
        }
    }
    above
}
