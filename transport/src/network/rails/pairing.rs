//! What a rank with several NICs publishes, and which of its rails talk to which of a peer's. Pure.

use super::super::{Apart, MAX_RAILS};
use serde::{Deserialize, Serialize};

/// Opens the address of a rank with several rails. A rank with one publishes that rail's own address.
const MAGIC: &[u8] = b"rails";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Rail {
    pub(super) address: Vec<u8>,
    pub(super) name: String,
    pub(super) apart: Option<Apart>,
}

/// A rank's rails, of which there is at least one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Card {
    pub(super) rails: Vec<Rail>,
    /// The rank's index on its host.
    pub(super) turn: usize,
}

impl Card {
    pub(super) fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, MAGIC.to_vec()).expect("plain data can be encoded")
    }

    pub(super) fn decode(address: Vec<u8>) -> Self {
        let several = address.strip_prefix(MAGIC).and_then(|rest| postcard::from_bytes::<Self>(rest).ok());
        let several = several.filter(|card| (1..=MAX_RAILS).contains(&card.rails.len()));
        several.unwrap_or_else(|| Self { rails: vec![Rail { address, ..Rail::default() }], turn: 0 })
    }

    pub(super) fn is_apart(&self) -> bool {
        self.rails.len() > 1 && self.rails[0].apart.is_some()
    }

    /// The subnet of a rail, if no other rail here has it.
    fn own_subnet(&self, rail: usize) -> Option<&[u8]> {
        let wanted = self.rails[rail].subnet()?;
        (self.rails.iter().filter(|other| other.subnet() == Some(wanted)).count() == 1).then_some(wanted)
    }
}

impl Rail {
    fn subnet(&self) -> Option<&[u8]> {
        Some(&self.apart.as_ref()?.subnet)
    }

    fn is_near(&self) -> bool {
        self.apart.as_ref().is_none_or(|apart| apart.is_near)
    }

    fn position(&self) -> Option<u8> {
        Some(self.apart.as_ref()?.position)
    }
}

/// The pairs of rails that carry the traffic between two ranks, the one for short messages first. No rail is in two
/// pairs. Both ranks get the same answer, because both put the lower rank's card first.
pub(super) fn pairs(lower: &Card, higher: &Card) -> Vec<(usize, usize)> {
    let common = lower.rails.len().min(higher.rails.len());
    if common == 1 || !(lower.is_apart() || higher.is_apart()) {
        return (0..common).map(|rail| (rail, rail)).collect();
    }
    let (ours, theirs) = (&lower.rails, &higher.rails);
    // The signs that two ports are on one network, surest first. Separate InfiniBand subnets often keep the default
    // prefix, so a subnet that several of a host's ports share says nothing.
    let signs: [&dyn Fn(usize, usize) -> bool; 3] = [
        &|one, other| lower.own_subnet(one).is_some_and(|subnet| higher.own_subnet(other) == Some(subnet)),
        &|one, other| ours[one].name == theirs[other].name,
        &|one, other| ours[one].position() == theirs[other].position(),
    ];
    let all = || (0..ours.len()).flat_map(|one| (0..theirs.len()).map(move |other| (one, other)));
    let mut matches = signs.iter().map(|sign| Vec::from_iter(all().filter(|&(one, other)| sign(one, other))));
    let Some(mut found) = matches.find(|found| !found.is_empty()) else { return vec![(0, 0)] };
    let nearness = |&(one, other): &(usize, usize)| u8::from(ours[one].is_near()) + u8::from(theirs[other].is_near());
    let best = found.iter().map(nearness).max();
    found.retain(|pair| Some(nearness(pair)) == best);
    found.sort_by_key(|&(one, _)| ours[one].position());
    let turn = lower.turn % found.len();
    found.rotate_left(turn);
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each rail is a name, a subnet and whether it is near.
    fn apart(turn: usize, rails: &[(&str, u8, bool)]) -> Card {
        let rail = |(position, &(name, subnet, is_near)): (u8, &(&str, u8, bool))| Rail {
            address: vec![position],
            name: name.to_owned(),
            apart: Some(Apart { subnet: vec![subnet], position, is_near }),
        };
        Card { rails: (0..).zip(rails).map(rail).collect(), turn }
    }

    fn meeting(names: &[&str]) -> Card {
        Card { rails: names.iter().map(|&name| Rail { name: name.to_owned(), ..Rail::default() }).collect(), turn: 3 }
    }

    #[test]
    fn rails_that_meet_pair_in_each_ranks_own_order() {
        assert_eq!(pairs(&meeting(&["a", "b", "c"]), &meeting(&["b", "a"])), [(0, 0), (1, 1)]);
        assert_eq!(pairs(&Card::decode(b"one rail".to_vec()), &meeting(&["b", "a"])), [(0, 0)]);
    }

    #[test]
    fn rails_that_are_apart_pair_by_subnet_then_by_name_then_by_position() {
        let ours = apart(0, &[("a", 1, true), ("b", 2, true)]);
        assert_eq!(pairs(&ours, &apart(0, &[("a", 2, true), ("b", 1, true)])), [(0, 1), (1, 0)], "swapped cables");
        assert_eq!(pairs(&ours, &apart(0, &[("b", 7, true), ("c", 8, true)])), [(1, 0)], "a port is down");
        assert_eq!(pairs(&ours, &apart(0, &[("x", 1, true), ("y", 1, true)])), [(0, 0), (1, 1)]);
        assert_eq!(pairs(&ours, &meeting(&["b", "a"])), [(0, 1), (1, 0)]);
    }

    #[test]
    fn the_nearest_common_rails_are_taken_in_turn() {
        let near = |turn, near: [bool; 4]| {
            apart(turn, &Vec::from_iter(["a", "b", "c", "d"].into_iter().zip(near).map(|(name, near)| (name, 0, near))))
        };
        let (left, right) = ([true, true, false, false], [false, false, true, true]);
        assert_eq!(pairs(&near(0, right), &near(0, right)), [(2, 2), (3, 3)]);
        assert_eq!(pairs(&near(1, right), &near(0, right)), [(3, 3), (2, 2)]);
        assert_eq!(pairs(&near(2, left), &near(0, right)), [(2, 2), (3, 3), (0, 0), (1, 1)]);
    }

    #[test]
    fn a_card_survives_the_launcher() {
        let card = apart(5, &[("a", 1, true), ("b", 2, false)]);
        assert_eq!(Card::decode(card.encode()), card);
    }
}
