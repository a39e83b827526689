//! Where every rank of a job sits, worked out from their cards.
//!
//! Every rank reads the result from the launcher, so it is kept short: on equal nodes filled in blocks or in turn, its
//! length does not grow with their number.

use super::Seat;
use super::card::Card;
use crate::Result;
use crate::bootstrap::garbled;
use allhands_topology::CpuSet;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::hash::Hash;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Layout {
    pub(super) key: u64,
    /// Whether all ranks share a loopback interface.
    pub(super) one_host: bool,
    node_of_rank: Runs,
    host_of_node: Runs,
    shape_of_node: Runs,
    shapes: Vec<Shape>,
}

/// The inside of a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Shape {
    is_crowded: bool,
    /// The package and cache of each of its ranks.
    domains: Vec<(u32, u32)>,
}

/// A layout spelt out for one rank.
pub(super) struct View {
    pub(super) seats: Vec<Seat>,
    /// This rank's index among the ranks of its real host, and their number.
    pub(super) host_index: usize,
    pub(super) host_ranks: usize,
    pub(super) is_crowded: bool,
    pub(super) any_crowded: bool,
}

impl Layout {
    pub(super) fn of(cards: &[Card]) -> Self {
        let node_of_rank = number(cards.iter().map(|card| (&card.site.container, card.site.pretend_node)));
        let host_of_rank = number(cards.iter().map(|card| &card.site.container.boot));
        let crowded: Vec<_> = group(&host_of_rank, cards).iter().map(|host| is_crowded(host)).collect();
        let host_of_node: Vec<_> = group(&node_of_rank, &host_of_rank).iter().map(|hosts| *hosts[0]).collect();
        let shape =
            |(node, &host): (&Vec<&Card>, &u32)| Shape { is_crowded: crowded[host as usize], domains: domains(node) };
        let shapes: Vec<_> = group(&node_of_rank, cards).iter().zip(&host_of_node).map(shape).collect();
        let shape_of_node = number(&shapes);
        let network = |card: &Card| card.site.container.network_namespace;
        Self {
            key: cards[0].site.key,
            one_host: crowded.len() == 1 && cards.iter().all(|card| network(card) == network(&cards[0])),
            node_of_rank: Runs::of(&node_of_rank),
            host_of_node: Runs::of(&host_of_node),
            shapes: group(&shape_of_node, &shapes).iter().map(|alike| alike[0].clone()).collect(),
            shape_of_node: Runs::of(&shape_of_node),
        }
    }

    pub(super) fn view(&self, rank: u32, size: u32) -> Result<View> {
        self.spell_out(rank as usize, size as usize).ok_or_else(garbled)
    }

    fn spell_out(&self, rank: usize, size: usize) -> Option<View> {
        let shape = |number| self.shapes.get(number as usize);
        let shapes: Vec<&Shape> = self.shape_of_node.iter().take(size).map(shape).collect::<Option<_>>()?;
        let hosts: Vec<u32> = self.host_of_node.iter().take(size).collect();
        let mut domains: Vec<_> = shapes.iter().map(|shape| shape.domains.iter()).collect();
        let seat =
            |node: u32| domains.get_mut(node as usize)?.next().map(|&(package, cache)| Seat { node, package, cache });
        let seats: Vec<Seat> = self.node_of_rank.iter().take(size).map(seat).collect::<Option<_>>()?;
        let own = seats.get(rank).filter(|_| seats.len() == size)?.node as usize;
        let on_host =
            |seats: &[Seat]| seats.iter().filter(|seat| hosts.get(seat.node as usize) == hosts.get(own)).count();
        Some(View {
            host_index: on_host(&seats[..rank]),
            host_ranks: on_host(&seats),
            is_crowded: shapes[own].is_crowded,
            any_crowded: shapes.iter().any(|shape| shape.is_crowded),
            seats,
        })
    }
}

/// Each key includes those of the levels above, so that caches nest in packages even where one L3 serves several NUMA
/// domains.
fn domains(node: &[&Card]) -> Vec<(u32, u32)> {
    let locations = || node.iter().enumerate().map(|(index, card)| card.binding.location(index, node.len()));
    let packages = number(locations().map(|location| (location.package, location.numa_domain)));
    packages.into_iter().zip(number(locations())).collect()
}

/// Whether some of a host's ranks must take turns: all of them, those bound alike, or those under one quota.
fn is_crowded(host: &[&Card]) -> bool {
    let usable: CpuSet = host.iter().flat_map(|card| card.binding.affinity.iter()).collect();
    let bound_alike = group(&number(host.iter().map(|card| &card.binding.affinity)), host);
    let under_one_quota = group(&number(host.iter().map(|card| card.site.quota.map(|quota| quota.group))), host);
    let exceed_quota =
        |ranks: &[&&Card]| ranks[0].site.quota.is_some_and(|quota| ranks.len() as f64 > quota.processors.max(1.0));
    host.len() > usable.len()
        || bound_alike.iter().any(|ranks| ranks.len() > ranks[0].binding.affinity.len())
        || under_one_quota.iter().any(|ranks| exceed_quota(ranks))
}

/// Numbers distinct keys from 0, in order of first appearance.
fn number<Key: Eq + Hash>(keys: impl IntoIterator<Item = Key>) -> Vec<u32> {
    let mut seen = HashMap::new();
    let number = |key| {
        let next = seen.len() as u32;
        *seen.entry(key).or_insert(next)
    };
    keys.into_iter().map(number).collect()
}

/// The items of each number.
fn group<'a, Item>(numbers: &[u32], items: &'a [Item]) -> Vec<Vec<&'a Item>> {
    let mut groups = vec![Vec::new(); numbers.iter().max().map_or(0, |&last| last as usize + 1)];
    numbers.iter().zip(items).for_each(|(&number, item)| groups[number as usize].push(item));
    groups
}

/// A sequence as runs `(first, values, repeats)`: consecutive values from `first`, each repeated equally often.
#[derive(Debug, Serialize, Deserialize)]
struct Runs(Vec<(u32, u32, u32)>);

impl Runs {
    fn of(sequence: &[u32]) -> Self {
        let mut runs: Vec<(u32, u32, u32)> = Vec::new();
        for equal in sequence.chunk_by(u32::eq) {
            match runs.last_mut() {
                Some((first, values, repeats)) if (*first + *values, *repeats) == (equal[0], equal.len() as u32) => {
                    *values += 1;
                }
                _ => runs.push((equal[0], 1, equal.len() as u32)),
            }
        }
        Self(runs)
    }

    fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|&(first, values, repeats)| {
            (first..first.saturating_add(values)).flat_map(move |value| std::iter::repeat_n(value, repeats as usize))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bootstrap::encode;
    use crate::job::card::{Binding, Site};
    use allhands_topology::{Location, Quota};

    type Parts = (Site, Binding);

    fn card(host: u32, processors: impl IntoIterator<Item = u32>) -> Parts {
        let mut site = Site::default();
        site.container.boot = host.to_string();
        (site, Binding { affinity: processors.into_iter().collect(), ..Binding::default() })
    }

    fn layout(cards: &[Parts]) -> Layout {
        Layout::of(&cards.iter().map(|(site, binding)| Card { site, binding }).collect::<Vec<_>>())
    }

    #[test]
    fn a_regular_layout_does_not_grow_with_the_nodes() {
        let in_blocks = |rank: u32| (rank / 16, rank % 16);
        let in_turn = |rank: u32| (rank % 1000, rank / 1000);
        for position in [in_blocks, in_turn] {
            let bound = |(host, core): (u32, u32)| {
                let (site, binding) = card(host, [core]);
                let locations = vec![Location { package: Some(core / 8), numa_domain: None, cache: Some(core / 4) }];
                (site, Binding { locations, ..binding })
            };
            let layout = layout(&(0..16_000).map(position).map(bound).collect::<Vec<_>>());
            assert!(encode(&layout).len() < 128 && !layout.one_host);
            let view = layout.view(15_999, 16_000).unwrap();
            let expected =
                (0..16_000).map(position).map(|(node, core)| Seat { node, package: core / 8, cache: core / 4 });
            assert!(view.seats.into_iter().eq(expected));
            assert_eq!((view.host_index, view.host_ranks, view.any_crowded), (15, 16, false));
            assert!(layout.view(0, 16_001).is_err());
        }
    }

    #[test]
    fn any_sequence_survives_as_runs() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..200 {
            let sequence: Vec<u32> = (0..length).map(|_| random.u32(..4)).collect();
            assert!(Runs::of(&sequence).iter().eq(sequence));
        }
    }

    #[test]
    fn containers_are_separate_nodes_that_crowd_one_host() {
        let mut cards = [card(0, [0]), card(1, [0]), card(0, [0])];
        cards[2].0.container.pid_namespace = 1;
        let views = [0, 1, 2].map(|rank| layout(&cards).view(rank, 3).unwrap());
        assert_eq!(views[0].seats.iter().map(|seat| seat.node).collect::<Vec<_>>(), [0, 1, 2]);
        let found = views.map(|view| (view.host_index, view.is_crowded, view.any_crowded));
        assert_eq!(found, [(0, true, true), (0, false, true), (1, true, true)]);
    }

    #[test]
    fn crowding_counts_bindings_and_quotas() {
        let limited = |group, processors| {
            let (site, binding) = card(0, 0..8);
            (Site { quota: Some(Quota { group, processors }), ..site }, binding)
        };
        let is_crowded = |cards: &[Parts]| layout(cards).shapes[0].is_crowded;
        assert!(!is_crowded(&[card(0, [0, 1]), card(0, [0, 1])]));
        assert!(is_crowded(&[card(0, [0]), card(0, [1]), card(0, [0, 1])]));
        assert!(is_crowded(&[card(0, [0]), card(0, [0]), card(0, 1..8)]));
        assert!(is_crowded(&[limited(1, 1.5), limited(1, 1.5)]));
        assert!(!is_crowded(&[limited(1, 1.5), limited(2, 1.5)]));
    }
}
