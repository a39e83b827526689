//! Several NICs as one network.
//!
//! A *rail* is one NIC's endpoint, of verbs or of libfabric. Two ranks pair their rails off ([`pairing`]). The first
//! pair carries all that is short, and long pieces take turns on all pairs ([`striped`]). A rank with one rail uses
//! that rail's endpoint directly, and pays nothing for this module.

mod pairing;
mod striped;

use super::{Directory, Opened, Options};
use crate::{Error, Result, WorldRank};
use pairing::{Card, Rail, pairs};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use striped::Striped;

/// Opens the first rail, and then as many more as that one [has equals](super::Nic::equals) or the user has named.
pub(super) fn open(
    options: &Options,
    directory: Directory,
    mut open_rail: impl FnMut(&Options, Directory) -> Result<Opened>,
) -> Result<Opened> {
    let own = Card { rails: Vec::new(), turn: options.host_index };
    let is_named = options.device.is_some();
    let book = Book(Arc::new(Mutex::new(Pages { directory, rank: options.rank, own, is_named, last: None })));
    let named = options.for_each_device();
    let Opened { network, mut notices, mut nics } = open_rail(&named[0], book.directory_of(0))?;
    let mut networks = vec![network];
    let wanted = if named.len() > 1 { named.len() } else { nics[0].equals };
    for rail in 1..wanted.min(options.rails) {
        let options = named.get(rail).cloned().unwrap_or_else(|| Options { rail, ..options.clone() });
        match open_rail(&options, book.directory_of(networks.len())) {
            Ok(opened) => {
                networks.push(opened.network);
                notices.extend(opened.notices);
                nics.extend(opened.nics);
            }
            Err(error) if named.len() > 1 => return Err(error),
            Err(error) => notices.push(format!("a rank uses one NIC fewer than it could: {error}")),
        }
    }
    let rails = networks.iter().zip(&nics).map(|(network, nic)| Rail {
        address: network.address(),
        name: nic.name.clone(),
        apart: nic.apart.clone(),
    });
    book.pages().own.rails = rails.collect();
    let network =
        if networks.len() == 1 { networks.remove(0) } else { Box::new(Striped::new(networks, book, options.ranks)) };
    Ok(Opened { network, notices, nics })
}

/// The job's directory, which all rails read.
#[derive(Clone)]
struct Book(Arc<Mutex<Pages>>);

struct Pages {
    directory: Directory,
    rank: WorldRank,
    own: Card,
    /// Whether the user chose this rank's devices.
    is_named: bool,
    /// A rail asks for a peer just after the routing has, and each look-up may be a round trip.
    last: Option<(WorldRank, Card)>,
}

impl Book {
    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives one rail the addresses of its counterparts.
    fn directory_of(&self, rail: usize) -> Directory {
        let book = self.clone();
        Box::new(move |peer| {
            let mut pages = book.pages();
            let (pairs, card) = pages.pairs_with(peer)?;
            let (_, theirs) = pairs.into_iter().find(|&(ours, _)| ours == rail).ok_or_else(|| {
                Error::System(format!("world rank {peer} has used a NIC that is not paired with this rank's"))
            })?;
            Ok(card.rails[theirs].address.clone())
        })
    }
}

impl Pages {
    /// This rank's rails, each with its counterpart at the peer, and the peer's card.
    fn pairs_with(&mut self, peer: WorldRank) -> Result<(Vec<(usize, usize)>, &Card)> {
        let card = match self.last.take() {
            Some((last, card)) if last == peer => card,
            _ => Card::decode((self.directory)(peer)?),
        };
        let (_, card) = self.last.insert((peer, card));
        if let ([only], true) = (&self.own.rails[..], self.is_named && card.is_apart())
            && card.rails[1..].iter().any(|rail| rail.name == only.name)
        {
            return Err(Error::Setting(format!(
                "cannot reach world rank {peer}: its NICs do not reach each other, and it expects a rank with one NIC \
                 on {}, not on {}; give all ranks the same ALLHANDS_DEVICE",
                card.rails[0].name, only.name
            )));
        }
        let found = match self.rank <= peer {
            true => pairs(&self.own, card),
            false => pairs(card, &self.own).into_iter().map(|(theirs, ours)| (ours, theirs)).collect(),
        };
        Ok((found, card))
    }
}
