//! Start-up: from separate processes to a job whose ranks share memory inside a node and have a network between.
//!
//! It takes two rounds. In the first, ranks say where they run, and get the layout. Each then meets its node and opens
//! the network. In the second they say how that went, and publish their addresses. A rank that fails still attends
//! the next round, so nobody waits for it in vain.
//!
//! No rank keeps another's card or address: it looks up the few that it needs, in the launcher or in its node's table.

mod agreement;
mod card;
mod layout;
mod preview;
mod settings;

pub use crate::bootstrap::Bootstrap;
pub use preview::{Preview, preview};
pub use settings::{PretendNodes, Settings};

use crate::bootstrap::{Archive, Distinct, Rounds, decode, encode};
use crate::network::{self, Network, Nic, Opened, Options};
use crate::node::{Meeting, Node};
use crate::settings::Environment;
use crate::{Error, Result, WorldRank, random};
use agreement::{Terms, agree, differ};
use card::{Binding, Card, Site};
use layout::{Layout, View};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::io::Write;

const CARD_ROUND: &str = "card";
const READY_ROUND: &str = "ready";
/// The keys under which a rank publishes the name of its [`Meeting`], and its [`Contact`].
const MEETING: &str = "meeting";
const CONTACT: &str = "contact";

/// The most notices that start-up prints.
const MAX_NOTICES: usize = 8;

/// One rank's share of a started job.
pub struct Job {
    /// This rank.
    pub rank: WorldRank,
    /// The number of ranks.
    pub size: u32,
    /// A random number that the job's ranks share.
    pub key: u64,
    /// Where each world rank sits.
    pub seats: Vec<Seat>,
    /// Whether [`Node::is_crowded`] holds on any node. The same on all ranks.
    pub any_crowded: bool,
    /// Whether [`Node::can_pull`] holds on every node. The same on all ranks.
    pub all_can_pull: bool,
    /// The ranks that share memory with this one.
    pub node: Node,
    /// The way to the other nodes, if there are any.
    pub network: Option<Box<dyn Network>>,
    /// This rank's NICs on it.
    pub nics: Vec<Nic>,
    /// The least [`Nic::peer_budget`] of any rank. The same on all ranks.
    pub peer_budget: Option<u32>,
    /// What started the job.
    pub launcher: Launcher,
}

/// Where a rank sits. Each level is numbered from 0 in the order of its lowest rank, and nests in the one above.
///
/// The ranks of a node that are not bound to one package, or to one cache of a package, share a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Seat {
    /// Its node.
    pub node: u32,
    /// Its socket or NUMA domain, whichever is finer, numbered within the node.
    pub package: u32,
    /// Its L3 cache, numbered within the node.
    pub cache: u32,
}

/// The process behind a rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Its host's name.
    pub host: String,
    /// Its pid there.
    pub pid: u32,
}

/// A handle on whatever started the job. Clones share one connection.
#[derive(Clone)]
pub struct Launcher {
    kind: &'static str,
    archive: Archive,
}

impl Launcher {
    /// `pmi`, `pmix`, `allgather`, `rendezvous` or `none`.
    pub fn kind(&self) -> &'static str {
        self.kind
    }

    /// Looks a rank up, which may take a round trip to the launcher.
    pub fn identity(&self, rank: WorldRank) -> Result<Identity> {
        let Contact { host, pid, .. } = decode(&self.archive.look_up(CONTACT, rank)?)?;
        Ok(Identity { host, pid })
    }

    /// Asks the launcher, if there is one, to end the whole job with `status`.
    pub fn abort(&self, status: i32) {
        self.archive.abort(status);
    }

    /// Tells `allhands run` that the job goes on without a rank, whose status then says nothing about the job.
    pub fn count_out(&self, rank: WorldRank) {
        self.archive.count_out(rank);
    }

    /// Tells the launcher that this rank has ended in good order: most take an exit without this for a crash.
    ///
    /// Addresses and identities may be out of reach afterwards. Repeating it does nothing.
    pub fn finish(&self) -> Result<()> {
        self.archive.finish()
    }
}

/// What is looked up about a rank while the job runs.
#[derive(Serialize, Deserialize)]
struct Contact {
    host: String,
    pid: u32,
    address: Vec<u8>,
}

/// What a rank hands in to the second round. It is alike on most ranks, and is then held once.
#[derive(Serialize, Deserialize)]
struct Ready {
    can_pull: bool,
    network: String,
    peer_budget: Option<u32>,
    notices: Vec<String>,
}

/// The second round's decision.
#[derive(Serialize, Deserialize)]
struct Start {
    nodes_without_pull: BTreeSet<u32>,
    peer_budget: Option<u32>,
    notices: BTreeSet<String>,
}

/// Joins the job. Every rank calls this, and either all succeed or all get the same error.
///
/// Ranks must agree on `segment_bytes`, on the shared settings that `environment` has recorded, and on the named values
/// in `agreed`. A rank that has `failed` already, say on a bad setting, still calls this so that the others hear of it.
pub fn join(
    bootstrap: Bootstrap<'_>,
    settings: &Settings,
    environment: &Environment,
    segment_bytes: usize,
    agreed: &[(&str, String)],
    failed: Option<Error>,
) -> Result<Job> {
    settings.start_log();
    let mut rounds = Rounds::begin(bootstrap, environment)?;
    let (rank, size, archive) = (rounds.rank, rounds.size, rounds.archive.clone());
    let terms = Terms::new(environment, agreed, segment_bytes);

    let meeting = failed.map_or_else(|| Meeting::prepare(segment_bytes, random()?, random()?), Err);
    let name = meeting.as_ref().map(Meeting::name).map_err(Error::clone);
    let names = rounds.publish(MEETING, &encode(name.as_ref().unwrap_or(&0)), Some(Box::new(Vec::new())))?;
    let card = name.and(names).and_then(|()| card::of_this_rank(settings, rank.0, size));
    let layout = agree(&mut rounds, CARD_ROUND, &terms, card, |sites: Distinct<Site>, bindings: Distinct<Binding>| {
        let cards = sites.iter().zip(bindings.iter()).map(|(site, binding)| Card { site, binding });
        Ok(Layout::of(&cards.collect::<Vec<_>>()))
    })?;
    let view = layout.view(rank.0, size)?;

    let node_of = |rank: u32| view.seats[rank as usize].node;
    let neighbours: Vec<_> = (0..size).filter(|&peer| node_of(peer) == node_of(rank.0)).map(WorldRank).collect();
    let index = neighbours.partition_point(|&peer| peer < rank);
    let name_of = |peer| decode(&archive.look_up(MEETING, peer)?);
    let parts = meeting.and_then(|meeting| meeting.hold(layout.key, &neighbours, index, &name_of)).and_then(|met| {
        let is_needed = neighbours.len() < size as usize;
        let opened = is_needed.then(|| open_network(settings, &layout, &view, &met.node, &archive)).transpose()?;
        Ok((met, opened))
    });
    archive.forget(MEETING);

    let opened = parts.as_ref().ok().and_then(|(_, opened)| opened.as_ref());
    let address = opened.map(|opened| opened.network.address()).unwrap_or_default();
    let nics = opened.map(|opened| opened.nics.clone()).unwrap_or_default();
    let contact = Contact { host: card::host_name(), pid: std::process::id(), address };
    let contacts = rounds.publish(CONTACT, &encode(&contact), parts.as_ref().ok().map(|(met, _)| met.node.table()))?;
    let ready = contacts.and(parts.as_ref().map_err(Error::clone)).map(|(met, _)| Ready {
        can_pull: settings.single_copy && met.prove_pull(),
        network: opened.map(|opened| opened.network.name().to_owned()).unwrap_or_default(),
        peer_budget: nics.iter().filter_map(|nic| nic.peer_budget).min(),
        notices: opened.map(|opened| opened.notices.clone()).unwrap_or_default(),
    });
    let ready = ready.map(|ready| (ready, ()));
    let start = agree(&mut rounds, READY_ROUND, &terms, ready, |all, _| Start::of(&all, &view.seats))?;

    let (mut node, network) = parts.map(|(met, opened)| (met.node, opened.map(|opened| opened.network)))?;
    node.set_can_pull(!start.nodes_without_pull.contains(&node_of(rank.0)));
    node.set_crowded(view.is_crowded);
    for notice in start.notices.iter().filter(|_| rank.0 == 0) {
        // A closed stderr is no reason to fail a job.
        let _ = std::io::stderr().write_all(format!("allhands: {notice}\n").as_bytes());
    }
    tracing::info!(
        %rank, size, launcher = rounds.kind, seat = ?view.seats[rank.0 as usize], can_pull = node.can_pull(),
        is_crowded = node.is_crowded(), network = network.as_ref().map(|network| network.name()), "joined"
    );
    Ok(Job {
        rank,
        size,
        key: layout.key,
        seats: view.seats,
        any_crowded: view.any_crowded,
        all_can_pull: start.nodes_without_pull.is_empty(),
        node,
        network,
        nics,
        peer_budget: start.peer_budget,
        launcher: Launcher { kind: rounds.kind, archive },
    })
}

fn open_network(settings: &Settings, layout: &Layout, view: &View, node: &Node, archive: &Archive) -> Result<Opened> {
    let options = Options {
        rank: node.ranks()[node.index()],
        ranks: view.seats.len() as u32,
        job_key: layout.key,
        one_host: layout.one_host,
        host_index: view.host_index,
        host_ranks: view.host_ranks,
        device_distances: card::device_distances(settings, node.index(), node.size())?,
        ..settings.network.clone()
    };
    let archive = archive.clone();
    let directory = move |peer| decode(&archive.look_up(CONTACT, peer)?).map(|contact: Contact| contact.address);
    network::open(&settings.transport, &options, Box::new(directory))
}

impl Start {
    fn of(all: &Distinct<Ready>, seats: &[Seat]) -> Result<Self> {
        let first = &all.values[0];
        if let Some((rank, odd)) = all.iter().enumerate().find(|(_, ready)| ready.network != first.network) {
            let name = "the network that they opened, which ALLHANDS_TRANSPORT can name";
            return Err(differ(name, &first.network, rank, &odd.network));
        }
        let refusing = all.iter().zip(seats).filter(|(ready, _)| !ready.can_pull);
        let nodes_without_pull = refusing.map(|(_, seat)| seat.node).collect();
        let notices: BTreeSet<_> = all.values.iter().flat_map(|ready| &ready.notices).collect();
        let peer_budget = all.values.iter().filter_map(|ready| ready.peer_budget).min();
        Ok(Self { nodes_without_pull, peer_budget, notices: notices.into_iter().take(MAX_NOTICES).cloned().collect() })
    }
}
