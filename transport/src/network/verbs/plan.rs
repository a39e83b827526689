//! Which of its usable ports a rank opens, and why. Pure.

use super::port::{Choice, Fabric};
use crate::network::{Apart, Options};

/// A port to open.
pub(super) struct Planned {
    pub(super) choice: Choice,
    pub(super) reason: String,
    pub(super) apart: Option<Apart>,
}

/// The rank's rails, and the ports to fall back on if none of those opens. `choices` are in the order of merit, or in
/// the user's. `meet` finds out whether ports reach each other.
pub(super) fn plan(
    mut choices: Vec<Choice>,
    options: &Options,
    meet: impl FnOnce(&[Choice]) -> bool,
) -> (Vec<Planned>, Vec<Planned>) {
    let (usable, is_listed) = (choices.len(), !options.further_devices.is_empty());
    let alike = choices.iter().take_while(|choice| is_listed || choice.class() == choices[0].class()).count();
    let mut spare = choices.split_off(alike);
    let nearest = choices[0].distance(options);
    let is_near = |choice: &Choice| is_listed || choice.distance(options) == nearest;
    let near = choices.iter().filter(|choice| is_near(choice)).count();
    let mut by_name = choices.clone();
    by_name.sort_by(|one, other| (&one.port.device, one.port.number).cmp(&(&other.port.device, other.port.number)));
    let are_apart = alike > 1 && !meet(&by_name);
    if are_apart && !is_listed {
        // Every rank opens the host's first port, so any two ranks have a rail in common.
        choices.sort_by_key(|choice| *choice != by_name[0]);
    }
    let count = options.rails.min(if are_apart { alike } else { near });
    spare.splice(..0, choices.split_off(count));

    let reason = |choice: &Choice| {
        let kind = if alike == usable { "usable ports" } else { "ports of the best kind and rate" };
        let why = match near {
            _ if options.device.is_some() => "ALLHANDS_DEVICE names it".to_owned(),
            _ if usable == 1 => "it is the only usable port".to_owned(),
            _ if alike == 1 => format!("it is of the best kind and rate among {usable} usable ports"),
            _ if !is_near(choice) => "it is far from this rank, but near some of its peers".to_owned(),
            1 => format!("it is the nearest of {alike} {kind}"),
            _ if near == alike => format!("it is one of {alike} equally near {kind}, which ranks take in turn"),
            _ => format!("it is one of the {near} nearest of {alike} {kind}, which ranks take in turn"),
        };
        if are_apart {
            format!("{why}; the ports do not reach each other, so each talks only to its like")
        } else {
            why
        }
    };
    let planned = |choice: Choice, reason| {
        let position = by_name.iter().position(|named| *named == choice).filter(|_| are_apart);
        let apart = |position| Apart { subnet: subnet(&choice), position: position as u8, is_near: is_near(&choice) };
        Planned { apart: position.map(apart), choice, reason }
    };
    let rails = choices.into_iter().map(|choice| (reason(&choice), choice));
    let spare = spare.into_iter().map(|choice| planned(choice, "no better port would open".to_owned()));
    (rails.map(|(reason, choice)| planned(choice, reason)).collect(), spare.collect())
}

/// A GID carries no netmask, so this takes the usual ones: 24 bits of IPv4, and 64 of any other address.
fn subnet(choice: &Choice) -> Vec<u8> {
    match choice.gid.value.to_ipv4_mapped().filter(|_| choice.gid.fabric != Fabric::InfiniBand) {
        Some(address) => address.octets()[..3].to_vec(),
        None => choice.gid.value.octets()[..8].to_vec(),
    }
}
