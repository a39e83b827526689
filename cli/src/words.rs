//! Phrases that several subcommands print.

use crate::internal::Internal;
use allhands::Team;

/// `1 rank`, or `6 ranks`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `6 ranks on 2 nodes over shm+verbs`.
pub(crate) fn describe(world: &Team) -> String {
    let nodes = world.engine_team().members().placement.nodes().len();
    format!("{} on {} over {}", counted(world.size(), "rank"), counted(nodes, "node"), transport(world))
}

/// `shm`, the network's name, or both joined by `+`.
pub(crate) fn transport(world: &Team) -> String {
    let team = world.engine_team();
    let network = team.runtime().with(|engine| engine.link().map(|link| link.network().name().to_owned()));
    let shares_memory = network.is_none() || team.members().placement.nodes().len() < world.size();
    shares_memory.then(|| "shm".to_owned()).into_iter().chain(network).collect::<Vec<_>>().join("+")
}
