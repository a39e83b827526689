//! The NICs that a rank would open, found without joining its job: a launcher lets each task join only once.

use super::{PretendNodes, Settings, card};
use crate::network::{self, Nic, Options};
use crate::{Error, Result, WorldRank, random};

/// What a rank would open.
pub struct Preview {
    /// The rank that the launcher has given this process, or 0.
    pub rank: u32,
    /// The network's name and its NICs.
    pub opened: Result<(String, Vec<Nic>)>,
}

/// Opens the network as this process would in a job of several nodes, and closes it again.
pub fn preview(settings: &Settings) -> Preview {
    // Slurm's come last, because another launcher may run inside its allocation. Its counts may go on, as in `4(x2),3`.
    let number = |names: &[&str]| {
        let text = names.iter().find_map(|name| std::env::var(name).ok())?;
        text.split(['(', ',']).next()?.parse::<u32>().ok()
    };
    let rank = number(&["PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID"]).unwrap_or(0);
    let index = number(&["MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID", "SLURM_LOCALID"]);
    let count = number(&["MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE", "PMI_SIZE"]);
    let host_index = index.unwrap_or(rank);
    let host_ranks = count.unwrap_or(1).max(host_index.saturating_add(1));
    Preview { rank, opened: open(settings, host_index, host_ranks) }
}

fn open(settings: &Settings, host_index: u32, host_ranks: u32) -> Result<(String, Vec<Nic>)> {
    let nodes = if host_ranks == 1 { &PretendNodes::None } else { &settings.pretend_nodes };
    let own = nodes.node_of(host_index, host_ranks).ok();
    let mates = |below| (0..below).filter(|&rank| nodes.node_of(rank, host_ranks).ok() == own).count();
    let options = Options {
        rank: WorldRank(0),
        job_key: random()?,
        host_index: host_index as usize,
        host_ranks: host_ranks as usize,
        device_distances: card::device_distances(settings, mates(host_index), mates(host_ranks))?,
        ..settings.network.clone()
    };
    let no_peers = Box::new(|_| Err(Error::Launcher("a preview has no peers".into())));
    network::open(&settings.transport, &options, no_peers).map(|opened| (opened.network.name().to_owned(), opened.nics))
}
