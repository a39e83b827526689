//! Outlines of the patterns that follow a tree.

use super::stage::{Messages, Outline, Overlap, Stage, Traffic};
use super::team::Counts;
use crate::algorithms::{NODE_RADIX, Topology};
use crate::selection::Distance;

/// The children that a rank on the longest path has at one depth.
#[derive(Clone, Copy, Default)]
struct Fork {
    /// How many such forks follow each other.
    times: f64,
    children: Messages,
    /// With the children that the same rank has further down.
    all_children: Messages,
    /// How far the path's hop goes, and how far the near ones do.
    distance: Distance,
    near: Distance,
    /// The ranks of the largest child's subtree, and of all subtrees below the rank.
    subtree: f64,
    below: f64,
    /// How many ranks of the team fork so.
    parents: f64,
    /// How many of them share the busiest NIC.
    nic_sharers: f64,
    /// How many messages a reduction in the fixed order takes from each child.
    partials: f64,
}

/// The longest path of a tree, from a leaf up.
pub(super) struct Path {
    forks: Vec<Fork>,
    /// How many such trees there are, each with its own leaders.
    trees: f64,
}

impl Path {
    /// A tree over the ranks in their order.
    pub(super) fn of_ranks(team: &Counts, topology: Topology) -> Self {
        let mut path = Self { forks: Vec::new(), trees: 1.0 };
        match topology {
            Topology::Flat => {
                let (children, below) = (team.others(), team.others().all());
                let (distance, near) = (team.distance_to(team.ranks - 1), team.farthest_mate());
                let fork =
                    Fork { times: 1.0, subtree: 1.0, parents: 1.0, nic_sharers: 1.0, partials: 1.0, ..Fork::default() };
                path.forks.push(Fork { children, all_children: children, distance, near, below, ..fork });
            }
            Topology::Chain => {
                let far = if team.runs > 1 { team.ranks - 1 } else { team.nodes - 1 };
                path.add_tier(team, topology, team.ranks - far, 1, |_| Distance::Cache);
                path.add_tier(team, topology, far + 1, 1, |_| Distance::Network);
                path.forks
                    .iter_mut()
                    .for_each(|fork| (fork.all_children, fork.nic_sharers) = (fork.children, team.runs.into()));
            }
            // These subtrees start anywhere, so the edge of a domain is nearer for some than it is for rank 0.
            Topology::Kary(_) => {
                path.add_tier(team, topology, team.ranks, 1, |member| team.distance_to(2 * member - 1));
                // Each first child is its parent's neighbour, so the first node has a parent at every depth.
                for fork in path.forks.iter_mut().filter(|_| team.mates > 1) {
                    fork.nic_sharers = fork.nic_sharers.max(1.0);
                }
            }
            Topology::Knomial(_) => path.add_tier(team, topology, team.ranks, 1, |member| team.distance_to(member)),
        }
        path
    }

    /// Trees over the caches and packages of each node and, given a topology, over the nodes.
    pub(super) fn of_tiers(team: &Counts, between_nodes: Option<Topology>, trees: u32) -> Self {
        let (mut path, inside) = (Self { forks: Vec::new(), trees: trees.into() }, Topology::Knomial(NODE_RADIX));
        let (cache, package) = (team.mates.div_ceil(team.caches), team.mates.div_ceil(team.packages));
        path.add_tier(team, inside, cache, 1, |_| Distance::Cache);
        path.add_tier(team, inside, team.caches.div_ceil(team.packages), cache, |_| Distance::Package);
        path.add_tier(team, inside, team.packages, package, |_| Distance::Node);
        if let Some(topology) = between_nodes {
            path.add_tier(team, topology, team.nodes, team.mates, |_| Distance::Network);
        }
        path
    }

    /// Adds a tree over `members` of `each` ranks.
    fn add_tier(&mut self, team: &Counts, tree: Topology, members: u32, each: u32, distance: impl Fn(u32) -> Distance) {
        let lower = self.forks.last().map_or(Messages::default(), |fork| fork.all_children);
        let mut add = |times: u32, run: u32, subtree: u32, offsets: &mut dyn Iterator<Item = u32>, stacks: bool| {
            let mut fork = Fork { times: times.into(), subtree: (subtree * each).into(), ..Fork::default() };
            for distance in offsets.map(&distance) {
                fork.children = fork.children.plus(Messages::at(distance, 1.0));
                fork.distance = fork.distance.max(distance);
                fork.near = if distance == Distance::Network { fork.near } else { fork.near.max(distance) };
            }
            let before = self.forks.last().filter(|_| stacks).map_or(lower, |fork| fork.all_children);
            (fork.all_children, fork.below) = (fork.children.plus(before), f64::from(run * each - 1));
            fork.parents = f64::from(team.ranks) / f64::from(run * each);
            // Where ranks are dealt round the nodes, evenly spaced parents may all be on a few of them.
            let is_dealt = each == 1 && team.runs > 1;
            let homes = team.nodes / if is_dealt { common_divisor(run, team.nodes) } else { 1 };
            fork.nic_sharers = fork.parents / f64::from(homes);
            fork.partials = match fork.distance {
                Distance::Network if each > 1 && team.runs > 1 => {
                    f64::from(team.runs * if tree.keeps_order() { 1 } else { subtree })
                }
                _ if tree.keeps_order() || subtree == 1 => each.count_ones().min(2).into(),
                _ => f64::from(subtree.ilog2() + each.count_ones().min(2)),
            };
            self.forks.push(fork);
        };
        match tree {
            _ if members == 1 => {}
            Topology::Flat => add(1, members, 1, &mut (1..members), false),
            Topology::Chain => add(members - 1, 2, members / 2, &mut (1..2), false),
            Topology::Kary(arity) => {
                let width = |run: u32| (run - 1).div_ceil(arity);
                let runs = std::iter::successors(Some(members), |&run| Some(width(run)).filter(|&run| run > 1));
                for run in runs.collect::<Vec<_>>().into_iter().rev() {
                    add(1, run, width(run), &mut (1..run).step_by(width(run) as usize), false);
                }
            }
            Topology::Knomial(radix) => {
                let strides = std::iter::successors(Some(1u32), |stride| stride.checked_mul(radix));
                for stride in strides.take_while(|&stride| stride < members) {
                    let run = members.min(stride.saturating_mul(radix));
                    add(1, run, stride.min(run - stride), &mut (stride..run).step_by(stride as usize), true);
                }
            }
        }
    }
}

fn common_divisor(one: u32, other: u32) -> u32 {
    if other == 0 { one } else { common_divisor(other, one % other) }
}

/// What travels along a tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    /// Signals, towards the root.
    FanIn,
    /// Partial results, of which a child sends several if they must keep to the summation tree.
    Reduce { keeps_order: bool },
    /// The same data for all, forwarded piece by piece or only once it is whole.
    Bcast { is_pipelined: bool },
    /// Each subtree's blocks, towards the root.
    Gather,
    /// Each subtree's blocks, from the root.
    Scatter,
}

impl Outline {
    /// Adds a tree's longest path. Where each rank has a block, `blocks` is that block, and otherwise the whole.
    pub(super) fn tree(&mut self, team: &Counts, path: &Path, flow: Flow, blocks: f64) {
        let (trees, first) = (path.trees, self.stages.len());
        let far_edges = |fork: &Fork| fork.children.far * fork.nic_sharers;
        let all_far_edges: f64 = path.forks.iter().map(far_edges).sum();
        for fork in &path.forks {
            let (hop, partials) = (Messages::at(fork.distance, 1.0), fork.partials);
            // With several trees, a leader in one is a leaf in the others.
            let relayed = hop.plus(Messages { near: trees - 1.0, far: 0.0 });
            let traffic = |written: Messages, read: Messages, edges: f64| Traffic {
                written,
                read,
                through_nic: trees * written.far.max(read.far).max(edges),
            };
            let (few, all, edges) = (fork.children, fork.all_children, far_edges(fork));
            let (first, later) = match flow {
                Flow::FanIn | Flow::Gather => (traffic(hop, few, edges), traffic(hop, few, edges)),
                Flow::Reduce { keeps_order } => {
                    let extra = if keeps_order { partials - 1.0 } else { 0.0 };
                    let all = all.plus(few.times(extra));
                    let mut first = traffic(relayed.plus(hop.times(extra)), all, edges * (1.0 + extra));
                    first.through_nic = trees * (1.0 + extra) * few.far.max(edges);
                    (first, traffic(first.written, all, all_far_edges * (1.0 + extra)))
                }
                Flow::Bcast { is_pipelined } => {
                    let later = traffic(all.published(), relayed, if is_pipelined { all_far_edges } else { edges });
                    (traffic(few.published(), relayed, edges), later)
                }
                // The pieces for all children take turns, so the longest message ends last.
                Flow::Scatter => {
                    (traffic(few, hop, edges), traffic(few.times(fork.below / fork.subtree / few.all()), hop, edges))
                }
            };
            let has_blocks = matches!(flow, Flow::Gather | Flow::Scatter);
            let is_pipelined = matches!(flow, Flow::Reduce { .. } | Flow::Bcast { is_pipelined: true });
            let is_spread = matches!(flow, Flow::Bcast { .. }) && fork.near > Distance::Cache;
            let caches = if is_spread { all.near.min(team.caches.into()) } else { 1.0 };
            let readers = if is_spread { few.near.min(caches) } else { few.near };
            let crosses = team.packages > 1 && (fork.near == Distance::Node || few.near >= f64::from(team.mates - 1));
            let share_of_ranks = (trees * fork.parents / f64::from(team.ranks)).min(1.0 / fork.times);
            let parents = (share_of_ranks * f64::from(team.mates)).max(1.0);
            let children = (parents * few.near).clamp(1.0, f64::from(team.mates) * trees);
            self.stages.push(Stage {
                touched: match flow {
                    Flow::Bcast { .. } | Flow::Scatter => [parents, children],
                    _ => [children, parents],
                },
                times: fork.times,
                blocks: if has_blocks { blocks * fork.subtree } else { blocks / trees },
                first,
                later,
                overlap: if is_pipelined { Overlap::Pipeline } else { Overlap::Ends },
                near: fork.near,
                caches,
                fan: few.all(),
                crossing: if crosses { trees * (readers / 2.0).max(1.0) } else { 0.0 },
                is_words: false,
                is_folded: matches!(flow, Flow::Reduce { .. }),
                share_of_ranks,
            });
            if !matches!(flow, Flow::Bcast { .. } | Flow::Scatter) {
                self.lanes = self.lanes.max(all.far);
            }
        }
        if let Some(stage) = self.stages.get_mut(first).filter(|stage| stage.overlap == Overlap::Pipeline) {
            stage.overlap = Overlap::FirstOfPipeline;
        }
        // Every rank but the root waits on the way down, and only parents do on the way up.
        let parents = path.forks.first().map_or(0.0, |fork| fork.parents / f64::from(team.ranks));
        self.waits += if matches!(flow, Flow::Bcast { .. } | Flow::Scatter) { 1.0 } else { parents };
    }

    /// The root hands each other leader its part, or takes it from that leader.
    pub(super) fn hand_over(&mut self, team: &Counts, leaders: u32) {
        let (near, others) = (team.usual_distance(), f64::from(leaders - 1));
        let traffic = Traffic { written: Messages::at(near, others), read: Messages::at(near, 1.0), through_nic: 0.0 };
        let (overlap, crossing) = (Overlap::Pipeline, if team.packages > 1 { 2.0 } else { 0.0 });
        self.stages.push(Stage {
            times: 1.0,
            blocks: 1.0,
            first: traffic,
            later: traffic,
            overlap,
            near,
            crossing,
            ..Stage::default()
        });
    }
}
